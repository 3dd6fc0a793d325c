//! `tests/formats` reads each format back with other people's readers.

use std::cell::RefCell;
use std::io::Read;
use std::path::Path;

use super::*;
use crate::event::{Batch, HeaderBuf, Layout};

fn format(keys: &str) -> Result<Format, Problem> {
    let table = toml::de::DeTable::parse(keys)?.into_inner();
    let warnings = RefCell::default();
    Section::root(table, Path::new("/"), &warnings).parse::<super::FormatOptions>()
}

fn encode<'a>(format: &Format, batches: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut out = Vec::new();
    let mut common = HeaderBuf::default();
    common.set("a", b"1");
    common.set("b", b"\"");
    let mut encoder = format.encoder(&mut out).unwrap();
    for lines in batches {
        encoder
            .write(&Batch::new(Layout::Lines, lines.to_vec().into(), common.clone()), 7)
            .unwrap();
    }
    encoder.finish().unwrap();
    out
}

/// More than two blocks.
fn many_lines() -> Vec<u8> {
    (0..9000).flat_map(|number| format!("{number},{:250}\n", number * 7).into_bytes()).collect()
}

#[test]
fn plain_text_is_stored_as_the_first_release_stored_it() {
    const STORED: &str = r#"{"format":"text","compression":"none"}"#;
    assert_eq!(serde_json::to_string(&format("").unwrap()).unwrap(), STORED);
    assert_eq!(encode(&Format::default().revive(STORED).unwrap(), [&b"x\n"[..]]), b"x\n");
}

#[test]
fn a_parquet_column_is_stored_as_the_first_release_stored_it() {
    const STORED: &str = r#"{"format":"parquet","compression":"snappy","columns":[{"name":"t","type":"date","column":2,"field":null,"header":null,"format":"%F","time_zone":null,"min_year":null,"max_year":null}]}"#;
    let read = Format::default().revive(STORED).unwrap();
    assert_eq!(serde_json::to_string(&read).unwrap(), STORED);
}

#[test]
fn lines_are_laid_out_as_flume_lays_them_out() {
    for (keys, expected) in [
        ("append_newline = false", "x\ty"),
        ("format = 'header_and_text'", "{a=1, b=\"} x\t\n{a=1, b=\"} y\n"),
    ] {
        assert_eq!(encode(&format(keys).unwrap(), [&b"x\t\ny\n"[..]]), expected.as_bytes());
    }
}

#[test]
fn a_rebuild_from_the_stored_format_and_other_batches_gives_the_same_bytes() {
    let lines = many_lines();
    for keys in [
        "format = 'json'\ncompression = 'gzip'\ncompression_level = 1",
        "format = 'avro'\ncompression = 'deflate'",
        "format = 'sequence_file'\nsequence_value = 'text'",
        "format = 'parquet'\ntrim = false\ncolumns = [{ name = 'id', type = 'decimal(20,1)' }, { name = 'b' }, \
         { name = 'a', header = 'a', type = 'date', format = 'epoch_s', min_year = 1970, time_zone = '-01:00' }]",
    ] {
        let first = format(keys).unwrap();
        let again = first.revive(&serde_json::to_string(&first).unwrap()).unwrap();
        let one_by_one = lines.split_inclusive(|byte| *byte == b'\n');
        assert!(encode(&first, [&lines[..]]) == encode(&again, one_by_one), "{keys}");
    }
}

#[test]
fn gzip_and_deflate_are_one_stream_at_any_length() {
    let lines = many_lines();
    let [gzip, deflate] =
        ["gzip", "deflate"].map(|name| format(&format!("compression = '{name}'")).unwrap());
    for len in [1, 1 << 20, (1 << 20) + 1, lines.len()] {
        let text = [&lines[..len - 1], b"\n"].concat();
        let mut read = Vec::new();
        flate2::read::GzDecoder::new(&encode(&gzip, [&text[..]])[..])
            .read_to_end(&mut read)
            .unwrap();
        flate2::read::ZlibDecoder::new(&encode(&deflate, [&text[..]])[..])
            .read_to_end(&mut read)
            .unwrap();
        assert!(read == text.repeat(2), "{len} bytes");
    }
}

#[test]
fn what_a_column_cannot_hold_exactly_is_screened_out() {
    for (kind, line, expected) in [
        ("int32", "2147483647", Ok(())),
        ("int32", "2147483648", Err("bad_integer")),
        ("bigint", " 5.0 ,", Ok(())),
        ("bigint", "5.1", Err("bad_integer")),
        ("bigint", "5,1", Err("column_count")),
        ("bigint", "Order ID", Err("header_row")),
        ("string", "order_id", Err("header_row")),
        ("string", " , ,", Err("blank_line")),
        ("string", "\"a", Err("bad_quoting")),
        ("decimal(4, 2)", "-99.990", Ok(())),
        ("decimal(4,2)", "100", Err("bad_decimal")),
        ("decimal(4,2)", "1.005", Err("bad_decimal")),
        ("decimal(4,2)", "9.999E+1", Ok(())),
        ("decimal(4,2)", "1e2", Err("bad_decimal")),
        ("decimal(4,2)", "10e-3", Ok(())),
        ("decimal(4,2)", "11e-3", Err("bad_decimal")),
        ("bigint", "1.23457E+16", Err("bad_integer")),
        ("float", "1e39", Err("bad_number")),
        ("double", "-Infinity", Ok(())),
        ("boolean", "maybe", Err("bad_boolean")),
        ("date", "9999-12-31", Ok(())),
        ("date", "04/27/2018", Err("bad_time")),
    ] {
        let keys =
            format!("format = 'parquet'\ncolumns = [{{ name = 'order_id', type = '{kind}' }}]");
        let event = Event { body: line.as_bytes(), ..Event::default() };
        let screened = format(&keys).unwrap().screen(&event).map_err(|why| why.reason);
        assert_eq!(screened, expected, "{line} as {kind}");
    }
}

#[test]
fn mistakes_in_the_config_are_explained() {
    let parquet = |columns: &str| format!("format = 'parquet'\ncolumns = [{columns}]");
    for (keys, expected) in [
        ("format = 'parquet'\ninfer = false".into(), "needs the columns"),
        (parquet(""), "needs the columns"),
        ("format = 'parquet'\nmax_columns = 0".into(), "1 to 10000"),
        (parquet("{ name = 'a' }") + "\nmax_columns = 5", "only for inferred columns"),
        (parquet("{ name = '_Rest', on_error = 'rest' }"), "adds this column itself"),
        ("delimiter = '|'".into(), "only for Parquet"),
        ("format = 'avro'\ncompression = 'gzip'".into(), "none, deflate"),
        ("compression = 'gzip'\ncompression_level = 10".into(), "from 1 to 9"),
        (parquet("{ name = 'a' }") + "\ncompression = 'lz4'", "none, snappy"),
        (parquet("{ name = 'a' }, { name = 'A' }"), "a name of its own"),
        (parquet("{ name = 'a', type = 'decimal(39,0)' }"), "unknown type"),
        (parquet("{ name = 'a', type = 'map<int,int>' }"), "keys are strings"),
        (parquet("{ name = 'a', type = 'struct<a:int,A:int>' }"), "a name of its own"),
        (parquet("{ name = 'a', type = 'struct<>' }"), "NAME:TYPE"),
        (parquet("{ name = 'a', type = 'list<int' }"), "unknown type"),
        (parquet("{ name = 'a', rest = true }"), "`rest` goes with"),
        (parquet("{ name = 'a', body = true, header = 'a' }"), "only one of"),
        (parquet("{ name = 'a', field = 'b' }"), "input = \"json\""),
        (parquet("{ name = 'a', format = 'epoch_s' }"), "only a date"),
        (parquet("{ name = 'a', type = 'date', format = '%b %e' }"), "a whole date"),
    ] {
        let message = format(&keys).unwrap_err().message;
        assert!(message.contains(expected), "{message}");
    }
}
