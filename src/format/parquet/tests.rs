//! Column chunks, read back by the library and compared with what its own writer says of them.

use bytes::Bytes;
use parquet::column::reader::get_typed_column_reader;
use parquet::data_type::{
    BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int32Type, Int64Type,
};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::properties::ReaderProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::serialized_reader::ReadOptionsBuilder;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::chunk::{Chunk, ChunkOptions};
use super::page_codec::PageCodec;
use super::row::CellSink;
use super::values::Values;
use crate::format::columns::kind::{Level, Value};
use crate::format::compression::{Codec, Compression};

/// Writes the cells as one row group of ours, and as one of the library's.
fn check<T: DataType>(field: &str, cells: &[Option<T::T>], value: fn(&T::T) -> Value<'_>) {
    let schema = parse_message_type(&format!("message m {{ optional {field}; }}")).unwrap();
    let mut file =
        SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    let leaf = file.schema_descr().column(0);
    let mut values = Values::new(&leaf);
    cells
        .iter()
        .for_each(|it| values.push(Level::default(), &it.as_ref().map_or(Value::Null, value)));
    let codecs = [Compression::None, Compression::Snappy, Compression::Gzip, Compression::Zstd];
    let codec = PageCodec::new(Codec::new(codecs[cells.len() % 4], None).unwrap()).unwrap();
    let has_bloom_filter = !field.starts_with("boolean");
    let options = ChunkOptions { codec, allows_delta: true, has_bloom_filter };
    let chunk = Chunk::new(&leaf, values, options).unwrap();
    let mut group = file.next_row_group().unwrap();
    group.append_column(&chunk.bytes, chunk.summary).unwrap();
    group.close().unwrap();

    let present: Vec<_> = cells.iter().flatten().cloned().collect();
    let levels: Vec<_> = cells.iter().map(|cell| i16::from(cell.is_some())).collect();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<T>().write_batch(&present, Some(&levels), None).unwrap();
    column.close().unwrap();
    group.close().unwrap();

    let properties = ReaderProperties::builder().set_read_bloom_filter(true).build();
    let options = ReadOptionsBuilder::new().with_page_index().with_reader_properties(properties);
    let bytes = Bytes::from(file.into_inner().unwrap());
    let file = SerializedFileReader::new_with_options(bytes, options.build()).unwrap();
    if has_bloom_filter {
        let group = file.get_row_group(0).unwrap();
        let filter = group.get_column_bloom_filter(0).unwrap();
        assert!(present.iter().all(|value| filter.check(value)));
        assert!((0..1000).filter(|other| filter.check(&*format!("other {other}"))).count() < 80);
    }
    check_page_index(file.metadata(), cells, value);
    let column = file.get_row_group(0).unwrap().get_column_reader(0).unwrap();
    let mut read = Vec::new();
    let mut read_levels = Vec::new();
    get_typed_column_reader::<T>(column)
        .read_records(usize::MAX, Some(&mut read_levels), None, &mut read)
        .unwrap();
    assert_eq!((format!("{read:?}"), read_levels), (format!("{present:?}"), levels));
    let [ours, theirs] = [0, 1].map(|group| {
        let it = file.metadata().row_group(group).column(0).statistics().unwrap();
        (it.min_bytes_opt(), it.max_bytes_opt(), it.null_count_opt(), it.max_is_exact())
    });
    let has_nan = present.iter().any(|it| matches!(value(it), Value::Double(it) if it.is_nan()));
    assert_eq!(ours, if has_nan { (None, None, theirs.2, false) } else { theirs });
}

/// Checks that each page of integers or texts has bounds that hold its rows.
fn check_page_index<T>(file: &ParquetMetaData, cells: &[Option<T>], value: fn(&T) -> Value<'_>) {
    let pages = file.offset_index().unwrap()[0][0].page_locations();
    for (page, location) in pages.iter().enumerate() {
        let end = pages.get(page + 1).map_or(cells.len(), |next| next.first_row_index as usize);
        let cells = &cells[location.first_row_index as usize..end];
        let Some(index) = file.column_index().map(|all| &all[0][0]) else { return };
        for value in cells.iter().flatten().map(value) {
            match (index, value) {
                (ColumnIndexMetaData::INT64(index), Value::Int64(number)) => {
                    assert!(
                        (index.min_value(page)..=index.max_value(page)).contains(&Some(&number))
                    );
                }
                (ColumnIndexMetaData::BYTE_ARRAY(index), Value::Bytes(text)) => {
                    assert!(
                        (index.min_value(page)..=index.max_value(page)).contains(&Some(&*text))
                    );
                }
                (_, value) => assert!(!matches!(value, Value::Int64(_) | Value::Bytes(_))),
            }
        }
        if !matches!(index, ColumnIndexMetaData::NONE) {
            let nulls = cells.iter().filter(|cell| cell.is_none()).count();
            assert_eq!(index.null_count(page), Some(nulls as i64));
            assert_eq!(index.is_null_page(page), nulls == cells.len());
        }
    }
}

/// With runs, nulls, and few or many distinct values.
fn cells<T: Clone>(seed: u64, make: impl Fn(&mut fastrand::Rng) -> T) -> Vec<Option<T>> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut pick = |all: [usize; 4]| all[rng.usize(..4)];
    let count = pick([1, 9, 600, 3000]);
    let distinct = pick([1, 3, 300, 100_000]);
    let run = pick([1, 1, 10, 40]);
    let null_percent = pick([0, 0, 30, 100]);
    let mut cells = Vec::new();
    while cells.len() < count {
        let value = make(&mut fastrand::Rng::with_seed(seed ^ rng.usize(..distinct) as u64));
        let cell = (rng.usize(..100) >= null_percent).then_some(value);
        cells.extend(std::iter::repeat_n(cell, rng.usize(1..=run)));
    }
    cells
}

#[test]
fn values_and_bounds_read_back_as_the_librarys_own_do() {
    for seed in 0..100 {
        check::<BoolType>("boolean a", &cells(seed, |rng| rng.bool()), |it| Value::Boolean(*it));
        check::<Int64Type>("int64 a", &cells(seed, |rng| rng.i64(..)), |it| Value::Int64(*it));
        // These mostly differ, and lie near enough to one another to be stored as differences.
        let mut rng = fastrand::Rng::with_seed(seed);
        let spread = 1 << (seed % 48);
        let mut near = |at| (rng.u8(..9) > 0).then(|| i64::MIN + at + rng.i64(0..spread));
        let near = Vec::from_iter((0..1200 + seed as i64).map(&mut near));
        check::<Int64Type>("int64 a", &near, |it| Value::Int64(*it));
        let small =
            Vec::from_iter(near.iter().map(|it| it.map(|it| (it as i32).wrapping_sub(600))));
        check::<Int32Type>("int32 a", &small, |it| Value::Int32(*it));
        let double = |rng: &mut fastrand::Rng| {
            [0.0, -0.0, f64::NAN, f64::INFINITY, rng.f64(), -rng.f64()][rng.usize(..6)]
        };
        check::<DoubleType>("double a", &cells(seed, double), |it| Value::Double(*it));
        let text = |rng: &mut fastrand::Rng| {
            let len = rng.choice([0, 3, 9, 70]).unwrap();
            let text: String =
                (0..len).map(|_| rng.choice(['\0', 'a', 'é', '語']).unwrap()).collect();
            ByteArray::from(text.into_bytes())
        };
        let texts = cells(seed, text);
        check::<ByteArrayType>("binary a (UTF8)", &texts, |it| Value::Bytes(it.data().into()));
        check::<ByteArrayType>("binary a", &texts, |it| Value::Bytes(it.data().into()));
    }
}
