//! Typed columns.

use serde_json::{Value, json};

use spoolway::harness::readers::{COLUMNS, assert_same_records, read};
use spoolway::harness::{Site, records};

fn site(keys: &str) -> Site {
    let mut site = Site::new();
    site.sink = format!("path = 'lake'\nformat = 'parquet'\n{keys}");
    site
}

fn rows(site: &Site) -> Value {
    let rows = read("pyarrow", site.objects());
    rows.lines().map(|row| serde_json::from_str::<Value>(row).unwrap()).collect()
}

#[test]
#[ignore = "needs pyarrow and DuckDB"]
fn every_type_reads_back_with_every_compression() {
    for compression in ["none", "snappy", "gzip", "zstd"] {
        let mut site = site(&format!(
            "compression = '{compression}'
            columns = [
                {{ name = 's' }}, {{ name = 'raw', type = 'binary' }}, {{ name = 'b', type = 'boolean' }},
                {{ name = 'file', header = 'file' }}, {{ name = 'absent', header = 'absent' }},
                {{ name = 'i', type = 'int' }}, {{ name = 'l', type = 'int64' }},
                {{ name = 'f', type = 'float' }}, {{ name = 'd', type = 'double' }},
                {{ name = 'price', type = 'decimal(6,2)' }}, {{ name = 'wide', type = 'decimal(30,1)' }},
                {{ name = 'day', type = 'date', format = '%d.%m.%Y' }},
                {{ name = 't', type = 'timestamp', time_zone = 'Asia/Shanghai' }},
            ]"
        ));
        site.source = "basename_header = 'file'".into();
        let header = "S,Raw,B,I,L,F,D,Price,Wide,Day,T\n";
        let full = "\"中, \"\"q\"\"\",ab,YES,-7,-9223372036854775808,1.5,1e-3,-1.25E1,\
                    -12345678901234567890123,31.12.1969,2018-04-27 09:34:01.25\r\n";
        site.drop_file("a.csv", format!("{header}\n{full},\\N,,NULL,,,,,,,\n"));
        site.once();
        assert_eq!(
            rows(&site),
            json!([
                { "s": "中, \"q\"", "raw": "6162", "b": true, "file": "a.csv", "absent": null, "i": -7,
                  "l": i64::MIN, "f": 1.5, "d": 0.001, "price": "-12.50", "wide": "-12345678901234567890123.0",
                  "day": "1969-12-31", "t": "2018-04-27 01:34:01.250000+00:00" },
                { "s": "", "raw": null, "b": null, "file": "a.csv", "absent": null, "i": null, "l": null,
                  "f": null, "d": null, "price": null, "wide": null, "day": null, "t": null },
            ])
        );
        let query = format!(
            "SELECT epoch_ms(t), price FROM '{}' WHERE wide < 0",
            site.objects()[0].display()
        );
        assert_eq!(read("duckdb", [query]), "[1524792841250, \"-12.50\"]\n");
        assert_eq!(site.rejected_bodies(), format!("\n{header}").as_bytes());
    }
}

#[test]
#[ignore = "needs pyarrow"]
fn columns_are_picked_by_field_or_by_number() {
    let from_json = site(
        "input = 'json'\ncolumns = [{ name = 'id', type = 'int64' }, { name = 'tags' },
            { name = 't', field = 'at.ms', type = 'timestamp', format = 'epoch_ms' }]",
    );
    let bad = "{\"id\": 1.5}\n{\"id\": 3, \"at\": {\"ms\": 1524792841}}\n[1]\n{\"id\": 4\n";
    from_json.drop_file("a", format!("{{\"at\": {{\"ms\": 1524792841000}}, \"tags\": [\"a\"], \"id\": \"1\"}}\n{bad}{{\"id\": 2}}\n"));
    from_json.once();
    assert_eq!(
        rows(&from_json),
        json!([{ "id": 1, "tags": "[\"a\"]", "t": "2018-04-27 01:34:01+00:00" }, { "id": 2, "tags": null, "t": null }])
    );
    // No column takes the item of the list, so the record does not show it.
    assert_eq!(from_json.rejected_bodies(), bad.replace("[1]", "[]").as_bytes());

    let by_number = site(
        "delimiter = '---'\ncolumns = [{ name = 'c', column = 3 }, { name = 'd' }, { name = 'a', column = 1 }]",
    );
    by_number.drop_file("a", "1---2---3---4---5\n");
    by_number.once();
    assert_eq!(rows(&by_number), json!([{ "c": "3", "d": "4", "a": "1" }]));
}

#[test]
#[ignore = "needs DuckDB"]
fn an_object_of_several_row_groups_holds_every_row() {
    let site = site(COLUMNS);
    site.drop_file("a.log", records(0..240_000));
    site.once();
    let object = site.objects()[0].display().to_string();
    let groups =
        read("duckdb", [format!("SELECT num_row_groups FROM parquet_file_metadata('{object}')")]);
    assert_eq!(groups, "[3]\n");
    assert_same_records(&object, &format!("{}/*", site.spool.display()));
}
