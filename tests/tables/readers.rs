//! Every type and codec, in every reader, through the statement that `ddl` prints.

use std::fs;

use serde_json::{Value, json};

use crate::metastore::{Metastore, PORT, isolate_network, jars};
use spoolway::harness::Site;
use spoolway::harness::engines::{NEW, NEW_SPARK, OLD, ddl, read};

const CODECS: [&str; 4] = ["none", "snappy", "gzip", "zstd"];
/// Each character that Hive escapes, and some that it does not.
const SERVICE: &str = "a/b:c=d#e%f'g\"h*i?j\\k{l[m]n^o p+é";

const KEYS: &str = "format = 'parquet'\npath = 'lake/service=%{service}'";
pub const COLUMNS: &str = "input = 'json'\ncolumns = [
    { name = 'id', type = 'int64' }, { name = 's' }, { name = 'raw', type = 'binary' },
    { name = 'b', type = 'boolean' }, { name = 'i', type = 'int' }, { name = 'f', type = 'float' },
    { name = 'd', type = 'double' }, { name = 'price', type = 'decimal(9,2)' },
    { name = 'long', type = 'decimal(18,0)' }, { name = 'wide', type = 'decimal(38,1)' },
    { name = 'day', type = 'date' }, { name = 't', type = 'timestamp' },
    { name = 'grid', type = 'list<list<int>>' }, { name = 'sums', type = 'map<string,list<bigint>>' },
    { name = 'items', type = 'list<struct<sku:string, cost:decimal(4,2)>>' },
    { name = 'user', type = 'struct<name:string, home:struct<zip:int>>' },
    { name = 'others', rest = true, type = 'map<string,string>' },
]";

/// Lines, and the rows that they should become. The second has no service.
pub fn cases(first_id: usize) -> [(Value, Value); 3] {
    let full = json!({
        "id": first_id, "s": "中 \"q\"", "b": true, "i": -7, "f": 1.5, "d": 0.001,
        "price": "-9999999.99", "long": "999999999999999999",
        "wide": "-9999999999999999999999999999999999999.9", "day": "1969-12-31",
        "t": "1969-12-31 23:59:59.000001", "grid": [[1, null], [], null, [2]],
        "sums": { "a": [1, 2], "b": [], "c": null },
        "items": [{ "sku": "x", "cost": "1.50" }, null, { "sku": null, "cost": "-0.01" }],
        "user": { "name": "n", "home": { "zip": 5 } },
    });
    let with = |row: &Value, more: Value| {
        let mut row = row.as_object().unwrap().clone();
        row.extend(more.as_object().unwrap().clone());
        Value::Object(row)
    };
    let line = with(&full, json!({ "raw": "ab", "service": SERVICE, "x": [1] }));
    let others = json!({ "service": SERVICE, "x": "[1]" });
    let row = with(&full, json!({ "raw": "6162", "others": others, "service": SERVICE }));
    let nulls = row.as_object().unwrap().keys().map(|key| (key.clone(), Value::Null)).collect();
    let bare = json!({ "id": first_id + 1 });
    let empty = json!({
        "id": first_id + 2, "service": "web", "grid": [], "sums": {}, "items": [],
        "user": { "name": null, "home": null }, "t": "2018-04-27 01:34:01.250000",
    });
    let empty_row = with(&with(&nulls, empty.clone()), json!({ "others": { "service": "web" } }));
    [(line, row), (bare.clone(), with(&nulls, bare)), (empty, empty_row)]
}

/// Writes the cases with each codec, and gives their rows.
fn write_all(site: &mut Site, codecs: &[&str], more_keys: &str) -> Vec<Value> {
    site.source = "interceptors = [{ type = 'json', headers = { service = 'service' } }]".into();
    let mut rows = Vec::new();
    for codec in codecs {
        site.sink = format!("compression = '{codec}'\n{KEYS}\n{COLUMNS}\n{more_keys}");
        let cases = cases(rows.len());
        site.drop_file(
            codec,
            cases.iter().map(|(line, _)| format!("{line}\n")).collect::<String>(),
        );
        site.once();
        rows.extend(cases.map(|(_, row)| row));
    }
    assert_eq!(site.rejected(), b"");
    rows
}

/// Older Polars has no maps, and gives their entries as a list.
fn without_entry_lists(value: &mut Value, name: &str) {
    if let Some(entries) = value[name].as_array() {
        let pair = |it: &Value| (it["key"].as_str().unwrap().to_owned(), it["value"].clone());
        value[name] = entries.iter().map(pair).collect();
    }
}

#[track_caller]
fn assert_read(python: &str, args: &[&str], expected: &[Value]) {
    for (reader, mut rows) in read(python, args) {
        let rows = rows.as_array_mut().unwrap();
        assert_eq!(rows.len(), expected.len(), "{reader} of {python}");
        for (row, mut expected) in rows.iter_mut().zip(expected.iter().cloned()) {
            ["sums", "others"].iter().for_each(|name| without_entry_lists(row, name));
            if args[0] == "files" {
                expected.as_object_mut().unwrap().remove("service");
            }
            assert_eq!(*row, expected, "{reader} of {python}");
        }
    }
}

#[test]
#[ignore = "needs DuckDB, Polars and pyarrow, old and new"]
fn duckdb_polars_and_pyarrow_read_every_type_and_codec() {
    for timestamps in ["micros", "int96"] {
        let mut site = Site::new();
        let rows = write_all(&mut site, &CODECS, &format!("timestamps = '{timestamps}'"));
        for python in [NEW, OLD] {
            assert_read(python, &["files", site.out.to_str().unwrap()], &rows);
            assert_read(python, &["duckdb", &ddl(&site, "duckdb"), "FROM lake"], &rows);
        }
    }
}

/// Writes one file with several pages in each column, with differences and with bloom filters.
/// Returns its rows, of which those whose id ends in 3 have a trace.
fn write_pages(site: &mut Site) -> Vec<Value> {
    site.sink = "format = 'parquet'\npath = 'lake'\ninput = 'json'\nbloom_filters = ['trace', 'n']
        columns = [{ name = 'id', type = 'int64' }, { name = 'n', type = 'int' }, { name = 'trace' },
            { name = 't', type = 'timestamp' }, { name = 'sizes', type = 'list<bigint>' }]"
        .into();
    let mut rng = fastrand::Rng::with_seed(1);
    let rows = Vec::from_iter((0..20_000).map(|id| {
        let trace = (id % 10 == 3 || rng.bool()).then(|| format!("{:032x}", rng.u128(..)));
        let sizes = Vec::from_iter((0..rng.u8(..4)).map(|_| rng.i64(-(1 << 46)..1 << 46)));
        let n = (id % 10 == 3 || rng.bool()).then(|| rng.i32(-(1 << 22)..1 << 22));
        let time = format!("2027-01-02 03:04:05.{:06}", id * 37);
        json!({ "id": id, "n": n, "trace": trace, "t": time, "sizes": sizes })
    }));
    site.drop_file("a", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    site.once();
    assert_eq!(site.objects().len(), 1);
    rows
}

/// Returns a query for three rows, each of which is found by another column, and those rows.
fn lookups(table: &str, rows: &[Value]) -> (String, [Value; 3]) {
    let wanted = [3, 10_003, 19_993].map(|id| rows[id].clone());
    let conditions = [
        format!("trace = '{}'", wanted[0]["trace"].as_str().unwrap()),
        format!("n = {}", wanted[1]["n"]),
        format!("id = {}", wanted[2]["id"]),
    ];
    (conditions.map(|it| format!("SELECT * FROM {table} WHERE {it}")).join(" UNION ALL "), wanted)
}

#[test]
#[ignore = "needs DuckDB, Polars, pyarrow and Spark, old and new"]
fn every_reader_takes_pages_differences_and_bloom_filters() {
    let mut site = Site::new();
    let rows = write_pages(&mut site);
    let path = site.objects()[0].display().to_string();
    let (query, wanted) = lookups(&format!("'{path}'"), &rows);
    for python in [NEW, OLD] {
        assert_read(python, &["files", site.out.to_str().unwrap()], &rows);
        assert_read(python, &["duckdb", &format!("FROM '{path}'")], &rows);
        assert_read(python, &["duckdb", &query], &wanted);
    }
    let (query, wanted) = lookups(&format!("parquet.`{path}`"), &rows);
    for python in [NEW_SPARK, OLD] {
        assert_read(python, &["spark", &query], &wanted);
    }
}

#[test]
#[ignore = "needs Spark, old and new"]
fn spark_reads_every_type_and_codec() {
    for (python, timestamps) in [(NEW_SPARK, "int96"), (OLD, "micros")] {
        let mut site = Site::new();
        let rows = write_all(&mut site, &CODECS, &format!("timestamps = '{timestamps}'"));
        let create = ddl(&site, "spark");
        assert_read(
            python,
            &["spark", &create, "MSCK REPAIR TABLE lake", "SELECT * FROM lake"],
            &rows,
        );
    }
}

#[test]
#[ignore = "needs DuckDB, Polars and Spark"]
fn duckdb_polars_and_spark_read_a_table_whose_inferred_schema_has_grown() {
    let mut site = Site::new();
    site.sink = "format = 'parquet'\npath = 'service=web'".into();
    for (name, line) in [
        ("first", r#"{"id":1,"user":{"name":"ann"},"items":[{"sku":"a"}]}"#),
        (
            "grown",
            r#"{"id":2,"user":{"name":7,"age":30},"items":[{"cost":1.5}],"t":"2027-01-02T03:04:05Z"}"#,
        ),
    ] {
        site.drop_file(name, format!("{line}\n"));
        site.once();
    }
    let rows = [
        json!({
            "id": 1, "user": { "name": "ann", "age": null }, "items": [{ "sku": "a", "cost": null }],
            "t": null, "_rest": null, "service": "web",
        }),
        json!({
            "id": 2, "user": { "name": null, "age": 30 }, "items": [{ "sku": null, "cost": 1.5 }],
            "t": "2027-01-02 03:04:05.000000", "_rest": r#"{"user":{"name":7}}"#, "service": "web",
        }),
    ];
    assert_read(NEW, &["duckdb", &ddl(&site, "duckdb"), "FROM lake"], &rows);
    assert_read(NEW, &["polars", site.out.to_str().unwrap()], &rows);
    let create = ddl(&site, "spark");
    assert_read(
        NEW_SPARK,
        &["spark", &create, "MSCK REPAIR TABLE lake", "SELECT * FROM lake"],
        &rows,
    );
}

#[test]
#[ignore = "needs root, Java 8 and Hive's jars"]
fn hive_3_reads_every_type_without_a_repair() {
    isolate_network();
    let mut metastore = Metastore::new(jars("hive3"), &[], &[]);
    let mut site = Site::new();
    metastore.start();
    let keys =
        format!("timestamps = 'int96'\nhive = {{ metastore = '127.0.0.1:{PORT}', table = 't' }}");
    site.sink = format!("{KEYS}\n{COLUMNS}\n{keys}");
    metastore.sql(&[&ddl(&site, "hive")]);
    site.run(&["check", "--connect"]).exits(0);
    // For zstd it needs Hadoop's native library.
    write_all(&mut site, &CODECS[..3], &keys);
    let printed = metastore.sql(&["SELECT * FROM t"]);
    let mut rows: Vec<_> = printed.lines().map(|row| row.split_once('\t').unwrap()).collect();
    rows.sort_by_key(|(id, _)| id.parse::<u32>().unwrap());
    let service = json!(SERVICE);
    let nulls = |count| "NULL|".repeat(count);
    let full = [
        r#"中 "q"|ab|true|-7|1.5|0.001|-9999999.99|999999999999999999"#,
        "-9999999999999999999999999999999999999.9|1969-12-31|1969-12-31 23:59:59.000001",
        r#"[[1,null],[],null,[2]]|{"a":[1,2],"b":[],"c":null}"#,
        r#"[{"sku":"x","cost":1.5},null,{"sku":null,"cost":-0.01}]|{"name":"n","home":{"zip":5}}"#,
        &format!(r#"{{"service":{service},"x":"[1]"}}|{SERVICE}"#),
    ];
    let empty =
        r#"2018-04-27 01:34:01.25|[]|{}|[]|{"name":null,"home":null}|{"service":"web"}|web"#;
    let expected = [full.join("|"), nulls(16) + "__HIVE_DEFAULT_PARTITION__", nulls(10) + empty];
    let found: Vec<_> = rows.iter().map(|(_, rest)| rest.replace('\t', "|")).collect();
    assert_eq!(found, [&expected[..]; 3].concat());
}

#[test]
#[ignore = "needs DuckDB, Polars, pyarrow and Spark"]
fn a_folder_with_files_of_the_first_release_is_one_table() {
    let mut site = Site::new();
    site.sink = "path = 'lake'\nformat = 'parquet'\ncolumns = [
        { name = 'id', type = 'int64' }, { name = 'price', type = 'decimal(9,2)' },
        { name = 'wide', type = 'decimal(30,1)' }, { name = 'ratio', type = 'double' },
        { name = 't', type = 'timestamp' }]"
        .into();
    // The first release wrote the fixture from this line, with the id 1.
    site.drop_file("a", "2,-12.50,-12345678901234567890123,0.25,2018-04-27T01:34:01.25Z\n");
    site.once();
    let old = include_bytes!("../fixtures/integer-decimals.parquet");
    fs::write(site.out.join("lake/old.parquet"), old).unwrap();
    let rows = [1, 2].map(|id| {
        json!({ "id": id, "price": "-12.50", "wide": "-12345678901234567890123.0", "ratio": 0.25,
                "t": "2018-04-27 01:34:01.250000" })
    });
    assert_read(NEW, &["files", site.out.to_str().unwrap()], &rows);
    assert_read(NEW, &["duckdb", &ddl(&site, "duckdb"), "FROM lake"], &rows);
    assert_read(NEW_SPARK, &["spark", &ddl(&site, "spark"), "SELECT * FROM lake"], &rows);
}
