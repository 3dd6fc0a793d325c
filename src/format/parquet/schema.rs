//! How each type is stored, in the forms that the oldest readers in use know.

use std::sync::Arc;

use parquet::basic::{
    self, GzipLevel, LogicalType, Repetition, TimeUnit, Type as Physical, ZstdLevel,
};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::{Type, TypePtr};

use crate::format::codec::{Codec, Compression};
use crate::format::kind::Kind;
use crate::format::mistake::Mistake;
use crate::format::options::Timestamps;

/// A column with more distinct values than fit gains little from a dictionary, and pays in time.
const DICTIONARY_BYTES: usize = 128 << 10;

pub fn properties(codec: Codec) -> Result<WriterProperties, Mistake> {
    let compression = match codec.compression {
        Compression::None => Some(basic::Compression::UNCOMPRESSED),
        Compression::Snappy => Some(basic::Compression::SNAPPY),
        Compression::Gzip => GzipLevel::try_new(codec.level).ok().map(basic::Compression::GZIP),
        Compression::Zstd => {
            ZstdLevel::try_new(codec.level as i32).ok().map(basic::Compression::ZSTD)
        }
        Compression::Bzip2 | Compression::Deflate | Compression::Lz4 => None,
        Compression::Lzo | Compression::Lzop => None,
    };
    let message = "Parquet's compressions are: none, snappy, gzip, zstd";
    Ok(WriterProperties::builder()
        .set_compression(compression.ok_or(Mistake("compression", message.into()))?)
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .build())
}

pub fn field(name: &str, kind: &Kind, timestamps: Timestamps) -> Result<TypePtr> {
    let of = |physical, logical| {
        let field = Type::primitive_type_builder(name, physical);
        field.with_repetition(Repetition::OPTIONAL).with_logical_type(logical)
    };
    let primitive = match kind {
        Kind::String => of(Physical::BYTE_ARRAY, Some(LogicalType::String)),
        Kind::Binary => of(Physical::BYTE_ARRAY, None),
        Kind::Boolean => of(Physical::BOOLEAN, None),
        Kind::Int32 => of(Physical::INT32, None),
        Kind::Int64 => of(Physical::INT64, None),
        Kind::Float => of(Physical::FLOAT, None),
        Kind::Double => of(Physical::DOUBLE, None),
        Kind::Date(_) => of(Physical::INT32, Some(LogicalType::Date)),
        Kind::Timestamp(_) if timestamps == Timestamps::Int96 => of(Physical::INT96, None),
        Kind::Timestamp(_) => {
            let micros =
                LogicalType::Timestamp { is_adjusted_to_u_t_c: true, unit: TimeUnit::MICROS };
            of(Physical::INT64, Some(micros))
        }
        // Hive 3 reads no decimal that is stored as an integer.
        &Kind::Decimal { precision, scale } => {
            let length = decimal_bytes(precision) as i32;
            let (precision, scale) = (precision as i32, scale as i32);
            of(Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::Decimal { scale, precision }))
                .with_length(length)
                .with_precision(precision)
                .with_scale(scale)
        }
        Kind::List(element) => {
            let entries = entries("list", vec![field("element", element, timestamps)?])?;
            return group(name, Some(LogicalType::List), vec![entries]);
        }
        Kind::Map(value) => {
            let key = Type::primitive_type_builder("key", Physical::BYTE_ARRAY)
                .with_repetition(Repetition::REQUIRED)
                .with_logical_type(Some(LogicalType::String));
            let pair = vec![Arc::new(key.build()?), field("value", value, timestamps)?];
            return group(name, Some(LogicalType::Map), vec![entries("key_value", pair)?]);
        }
        Kind::Struct(members) => {
            let members = members.iter().map(|(name, kind)| field(name, kind, timestamps));
            return group(name, None, members.collect::<Result<_>>()?);
        }
    };
    primitive.build().map(Arc::new)
}

/// The fewest that hold so many digits and a sign.
fn decimal_bytes(precision: u32) -> u32 {
    (10u128.pow(precision).ilog2() + 2).div_ceil(8)
}

fn group(name: &str, logical: Option<LogicalType>, fields: Vec<TypePtr>) -> Result<TypePtr> {
    let group = Type::group_type_builder(name).with_repetition(Repetition::OPTIONAL);
    group.with_logical_type(logical).with_fields(fields).build().map(Arc::new)
}

fn entries(name: &str, fields: Vec<TypePtr>) -> Result<TypePtr> {
    let group = Type::group_type_builder(name).with_repetition(Repetition::REPEATED);
    group.with_fields(fields).build().map(Arc::new)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_decimal_takes_the_fewest_bytes_that_hold_it() {
        for precision in 1..=38 {
            let holds = |bytes: u32| 10u128.pow(precision) <= 1 << (8 * bytes - 1);
            assert_eq!(Some(super::decimal_bytes(precision)), (1..=16).find(|it| holds(*it)));
        }
    }
}
