//! Iceberg tables whose columns are inferred.

use serde_json::{Value, json};

use crate::iceberg::{LOGIN, configure, site};
use crate::iceberg_changes::{TABLE, leave_uncommitted, start_with};
use spoolway::harness::Site;
use spoolway::harness::catalog::Catalog;
use spoolway::harness::drift::normal_form;
use spoolway::harness::engines::rows_of;

/// Returns rows without their nulls, and with `_rest` as an object.
fn compact(rows: &Value) -> Value {
    let mut rows = rows.clone();
    for row in rows.as_array_mut().unwrap() {
        let row = row.as_object_mut().unwrap();
        row.retain(|_, value| !value.is_null());
        if let Some(rest) = row.get_mut("_rest") {
            *rest = rest.as_str().unwrap().parse().unwrap();
        }
    }
    rows
}

fn schema_count(catalog: &Catalog) -> usize {
    catalog.request("GET", TABLE, &json!({}))["metadata"]["schemas"].as_array().unwrap().len()
}

#[test]
#[ignore = "needs Iceberg's jars, pyiceberg, DuckDB and Spark"]
fn engines_read_a_table_that_the_sink_has_created_and_grown() {
    let catalog = Catalog::start(None);
    let site = site(&catalog.url, "audit = true");
    site.run(&["check", "--connect"]).exits(0);
    let first = json!({
        "id": 1, "at": "2024-03-05T01:02:03Z", "user": { "name": "Ann" }, "log.level": "info",
        "items": [{ "sku": "a" }],
    });
    site.drop_file("1", format!("{first}\n"));
    site.once().says("\"id\" int64");
    // Iceberg would refuse `log.level` a second time, and a column that is named like a member.
    let second = json!({
        "id": 2, "at": "noon", "user": { "name": "Bo", "age": 7 }, "items": [{ "sku": "b", "n": 1.5 }],
        "log": { "level": "warn", "file": "a.c" }, "user.name": "Cy", "ok": true, "ID": 9,
    });
    site.drop_file("2", format!("{second}\n"));
    site.once();

    // The owner partitions by an inferred column, and adds one of a type that is never inferred.
    catalog.python(
        "from pyiceberg.types import *\nfrom pyiceberg.transforms import *\n\
         t = catalog.load_table('shop.t')\n\
         t.update_schema().add_column('price', DecimalType(9, 2)).commit()\n\
         t.update_spec().add_field('at', DayTransform(), 'day').commit()\nscan()",
    );
    let third =
        json!({ "id": 3, "at": "2024-03-06T00:00:00Z", "price": "1.50", "day": 4, "z": "z" });
    site.drop_file("3", format!("{third}\n"));
    site.once();
    site.books(&["--deep"]).pass().show(&[("read", 3), ("published", 3)]);

    let expected = json!([
        {
            "id": 1, "at": "2024-03-05 01:02:03.000000", "user": { "name": "Ann", "age": null },
            "log.level": "info", "items": [{ "sku": "a", "n": null }],
        },
        {
            "id": 2, "user": { "name": "Bo", "age": 7 }, "items": [{ "sku": "b", "n": 1.5 }],
            "log": { "file": "a.c" }, "ok": true,
            "_rest": { "at": "noon", "log": { "level": "warn" }, "user.name": "Cy", "ID": 9 },
        },
        { "id": 3, "at": "2024-03-06 00:00:00.000000", "price": "1.50", "z": "z", "_rest": { "day": 4 } },
    ]);
    let spark = catalog.spark(&["SELECT * FROM r.shop.t"]);
    let mut found = catalog.python("scan(); query('FROM r.shop.t')");
    found.push(rows_of(spark).remove(0).1);
    // pyiceberg turns a null list of structs into an empty one. DuckDB and Spark show the null.
    if found[0][2]["items"] == json!([]) {
        found[0][2]["items"] = Value::Null;
    }
    found.iter().for_each(|rows| assert_eq!(compact(rows), expected));
}

#[test]
#[ignore = "needs Iceberg's jars and pyiceberg"]
fn another_program_s_table_gets_columns_only_when_asked() {
    let catalog = start_with(&[(1, "id!", "int"), (2, "userid", "string"), (3, "key", "uuid")]);
    let mut site = site(&catalog.url, "input = 'json'");
    site.drop_file("1", "{\"id\": 1, \"new\": 5}\n");
    site.once();
    configure(&mut site, &catalog.url, "infer = true");
    site.run(&["check", "--connect"]).exits(0);
    assert_eq!(schema_count(&catalog), 1);

    site.drop_file("2", "{\"id\": \"2\", \"userId\": \"u\", \"key\": \"k\", \"new\": 6}\n");
    site.once().says("in _rest: \"key\"");
    site.source = "csv = {}".to_owned();
    let listed = "infer = true\ncolumns = [{ name = 'price', type = 'decimal(9,2)' }]";
    configure(&mut site, &catalog.url, listed);
    site.drop_file("3", "zip,price,new,ID\n007,1.5,x,3\n");
    site.once();
    let expected = json!([
        { "id": 1 },
        { "id": 2, "userid": "u", "new": 6, "_rest": { "key": "k" } },
        { "id": 3, "zip": "007", "price": "1.50", "_rest": { "new": "x" } },
    ]);
    assert_eq!(compact(&catalog.python("scan()")[0]), expected);
}

#[test]
#[ignore = "needs Iceberg's jars and pyiceberg"]
fn a_waiting_file_keeps_every_value_in_a_table_that_is_made_anew() {
    let catalog = Catalog::start(None);
    let mut site = site(&catalog.url, "roll.idle = '20ms'");
    let line = r#"{"id":1,"user":{"name":"Ann","big":123456789012345678901234567890},"x":[0.1]}"#;
    // The columns come first, since the catalog will then refuse every change to the table.
    site.drop_file("earlier", format!("{line}\n"));
    site.once();
    leave_uncommitted(&catalog, &mut site, &format!("{line}\n"));
    catalog.request("DELETE", TABLE, &json!({}));
    site.once().says("are written again");
    let found = catalog.python(
        "rows = catalog.load_table('shop.t').scan().to_arrow().to_pylist()\n\
         show('rows', [{'id': 0, **row} for row in rows])",
    );
    assert_eq!(found[0].as_array().unwrap().len(), 1);
    assert_eq!(normal_form(found[0][0]["_rest"].as_str().unwrap()), normal_form(line));
}

#[test]
#[ignore = "needs Iceberg's jars and pyiceberg"]
fn writers_that_are_killed_agree_on_types_and_add_each_row_once() {
    let catalog = Catalog::start(None);
    let (url, faults) = catalog.proxy();
    let sites: Vec<_> =
        (0..3).map(|_| site(&url, &format!("{LOGIN}\nroll.idle = '20ms'"))).collect();
    sites[0].once();
    faults.lock().unwrap().is_faulty = true;
    let mut agents: Vec<_> = sites.iter().map(Site::daemon).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut sent = Vec::new();
    for round in 0..9 {
        // Each writer has another type for the round's new key.
        for (site, value) in sites.iter().zip([json!(5), json!("five"), json!([true])]) {
            let line = json!({ "id": sent.len(), format!("key_{round}"): value });
            site.drop_file(round.to_string(), format!("{line}\n"));
            sent.push(line);
        }
        // Not a wait: the kill is to fall anywhere in the work on these files.
        std::thread::sleep(std::time::Duration::from_millis(random.u64(..1200)));
        agents.remove(0).kill();
        agents.push(sites[round % 3].daemon());
    }
    drop(agents);
    faults.lock().unwrap().is_faulty = false;
    sites.iter().for_each(|site| drop(site.once()));

    let mut found = compact(&catalog.python("scan()")[0]);
    let mut rests = 0;
    for row in found.as_array_mut().unwrap() {
        let row = row.as_object_mut().unwrap();
        if let Some(Value::Object(rest)) = row.remove("_rest") {
            row.extend(rest);
            rests += 1;
        }
    }
    assert_eq!(found, json!(sent));
    assert_eq!(rests, 2 * 9, "one writer's type is to win for each key");
}
