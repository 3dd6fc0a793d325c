//! One typed column: its keys in the config, and how text becomes its value.

use std::borrow::Cow;
use std::str::FromStr;

use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::schema::types::Type;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fields::{self, Reason, TimeFormat, TimeReader, Years, scaled, utf8};
use crate::options::Zone;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ColumnOptions {
    /// The column's name in the file.
    pub name: String,
    /// string, binary, boolean, int32, int64, float, double, decimal(P,S), date or timestamp.
    /// A string unless set.
    #[serde(rename = "type")]
    kind: Option<String>,
    /// Its number in a delimited line. Unless set, the one after the column before.
    pub column: Option<fields::Column>,
    /// Its field in a line of JSON, where a dot goes into an object. Unless set, `name`.
    pub field: Option<String>,
    /// Take it from this header instead of the line.
    pub header: Option<String>,
    /// How a date or timestamp is written.
    format: Option<TimeFormat>,
    /// The zone of times that show none.
    time_zone: Option<String>,
    /// An earlier time is rejected.
    min_year: Option<i16>,
    /// A later time is rejected.
    max_year: Option<i16>,
}

#[derive(Debug)]
pub enum Kind {
    String,
    Binary,
    Boolean,
    Int32,
    Int64,
    Float,
    Double,
    Decimal { precision: u32, scale: u32 },
    Date(TimeReader),
    Timestamp(TimeReader),
}

/// A value in one of Parquet's physical types.
pub enum Value<'a> {
    Null,
    Boolean(bool),
    Int32(i32),
    Int64(i64),
    Int128(i128),
    Float(f32),
    Double(f64),
    Bytes(Cow<'a, [u8]>),
}

/// The most digits that always fit in 64 bits.
const INT64_DIGITS: u32 = 18;

impl ColumnOptions {
    pub fn kind(&self) -> Result<Kind, String> {
        let written = self.kind.as_deref().unwrap_or("string");
        let time = || {
            let format = self.format.clone().unwrap_or_default();
            let zone: Zone = self.time_zone.as_deref().unwrap_or("UTC").parse()?;
            let years = Years::for_data(&format).overridden(self.min_year, self.max_year);
            TimeReader::new(&format, &zone.0, years, false)
        };
        let kind = match written.to_lowercase().replace(' ', "").as_str() {
            "date" => return Ok(Kind::Date(time()?)),
            "timestamp" => return Ok(Kind::Timestamp(time()?)),
            "string" | "varchar" | "text" => Kind::String,
            "binary" => Kind::Binary,
            "boolean" | "bool" => Kind::Boolean,
            "int32" | "int" | "integer" => Kind::Int32,
            "int64" | "bigint" | "long" => Kind::Int64,
            "float" | "float32" => Kind::Float,
            "double" | "float64" => Kind::Double,
            other => parse_decimal_type(other).ok_or_else(|| {
                format!(
                    "unknown type {written:?}; choose from: string, binary, boolean, int32, int64, \
                     float, double, date, timestamp, or decimal(P,S) with S ≤ P ≤ 38"
                )
            })?,
        };
        if self.format.is_some()
            || self.time_zone.is_some()
            || self.min_year.or(self.max_year).is_some()
        {
            return Err("only a date or a timestamp has a format, a zone or years".into());
        }
        Ok(kind)
    }
}

fn parse_decimal_type(text: &str) -> Option<Kind> {
    let digits = text.strip_prefix("decimal(")?.strip_suffix(')')?;
    let (precision, scale) = digits.split_once(',').unwrap_or((digits, "0"));
    let (precision, scale) = (precision.parse().ok()?, scale.parse().ok()?);
    ((1..=38).contains(&precision) && scale <= precision)
        .then_some(Kind::Decimal { precision, scale })
}

impl Kind {
    pub fn schema(&self, name: &str) -> parquet::errors::Result<Type> {
        let of = |physical, logical| {
            let field = Type::primitive_type_builder(name, physical);
            field.with_repetition(Repetition::OPTIONAL).with_logical_type(logical)
        };
        match *self {
            Self::String => of(Physical::BYTE_ARRAY, Some(LogicalType::String)),
            Self::Binary => of(Physical::BYTE_ARRAY, None),
            Self::Boolean => of(Physical::BOOLEAN, None),
            Self::Int32 => of(Physical::INT32, None),
            Self::Int64 => of(Physical::INT64, None),
            Self::Float => of(Physical::FLOAT, None),
            Self::Double => of(Physical::DOUBLE, None),
            Self::Date(_) => of(Physical::INT32, Some(LogicalType::Date)),
            Self::Timestamp(_) => {
                of(Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS)))
            }
            Self::Decimal { precision, scale } => {
                let logical = Some(LogicalType::decimal(scale as i32, precision as i32));
                let field = match precision <= INT64_DIGITS {
                    true => of(Physical::INT64, logical),
                    false => of(Physical::FIXED_LEN_BYTE_ARRAY, logical).with_length(16),
                };
                field.with_precision(precision as i32).with_scale(scale as i32)
            }
        }
        .build()
    }

    /// Rounds nothing but a float's digits and a time's nanoseconds.
    #[inline(always)]
    pub fn read<'a>(&self, text: Cow<'a, [u8]>) -> Result<Value<'a>, Reason> {
        let word = text.trim_ascii();
        Ok(match self {
            Self::String if !text.is_ascii() => {
                utf8(&text).map(drop).map(|()| Value::Bytes(text))?
            }
            Self::String | Self::Binary => Value::Bytes(text),
            _ if word.is_empty() || word.eq_ignore_ascii_case(b"null") => Value::Null,
            Self::Boolean => Value::Boolean(boolean(word).ok_or("bad_boolean")?),
            Self::Int32 => Value::Int32(exact(word, 0).ok_or("bad_integer")?),
            Self::Int64 => Value::Int64(exact(word, 0).ok_or("bad_integer")?),
            Self::Float => Value::Float(float(word)?),
            Self::Double => Value::Double(float(word)?),
            Self::Decimal { precision, scale } => {
                let fits = |value: &i128| value.unsigned_abs() < 10u128.pow(*precision);
                let value = decimal(word, *scale).filter(fits).ok_or("bad_decimal")?;
                if *precision <= INT64_DIGITS {
                    Value::Int64(value as i64)
                } else {
                    Value::Int128(value)
                }
            }
            Self::Date(reader) => Value::Int32(reader.read_days(word)?),
            Self::Timestamp(reader) => Value::Int64(reader.read(word, None)?),
        })
    }
}

fn boolean(word: &[u8]) -> Option<bool> {
    let is_among = |all: [&str; 5]| all.iter().any(|one| word.eq_ignore_ascii_case(one.as_bytes()));
    let is_true = is_among(["true", "1", "t", "yes", "y"]);
    (is_true || is_among(["false", "0", "f", "no", "n"])).then_some(is_true)
}

#[inline]
fn exact<T: TryFrom<i128>>(word: &[u8], scale: u32) -> Option<T> {
    scaled(word, scale).filter(|(_, is_exact)| *is_exact)?.0.try_into().ok()
}

/// Integers take no exponent, since that is how a spreadsheet shows an id that it has rounded.
fn decimal(word: &[u8], scale: u32) -> Option<i128> {
    let Some(at) = word.iter().position(|byte| matches!(byte, b'e' | b'E')) else {
        return exact(word, scale);
    };
    let places = scale as i32 + i32::from(exact::<i8>(&word[at + 1..], 0)?);
    let value: i128 = exact(&word[..at], places.max(0) as u32)?;
    let divisor = 10i128.checked_pow(places.min(0).unsigned_abs())?;
    (value % divisor == 0).then_some(value / divisor)
}

fn float<T: FromStr + Copy + Into<f64>>(word: &[u8]) -> Result<T, Reason> {
    // Too many digits would parse as infinity.
    let fits = |value: &T| (*value).into().is_finite() || !word.iter().any(u8::is_ascii_digit);
    utf8(word).ok().and_then(|text| text.parse().ok()).filter(fits).ok_or("bad_number")
}
