//! An Iceberg table that changes while the sink is idle, or while a file waits for its commit.

use std::fs;

use serde_json::{Value, json};

use crate::iceberg::{COMMITS, LOGIN, configure, ids, site};
use crate::readers::{COLUMNS, cases};
use spoolway::harness::catalog::Catalog;
use spoolway::harness::{Site, files_under, metric, wait_for};

pub const TABLE: &str = "/v1/namespaces/shop/tables/t";
const KEYS: &str = "input = 'json'\nroll.idle = '20ms'";

/// Returns a schema. Each column is an id, a name and a type, and `!` ends a required one's name.
fn schema(columns: &[(u32, &str, &str)]) -> Value {
    let fields = columns.iter().map(|(id, name, kind)| {
        let is_required = name.ends_with('!');
        json!({ "id": id, "name": name.trim_end_matches('!'), "type": kind, "required": is_required })
    });
    json!({ "type": "struct", "schema-id": 99, "fields": fields.collect::<Vec<_>>() })
}

fn create(catalog: &Catalog, schema: &Value) {
    let table = json!({ "name": "t", "schema": schema });
    catalog.request("POST", "/v1/namespaces/shop/tables", &table);
}

pub fn start_with(columns: &[(u32, &str, &str)]) -> Catalog {
    let catalog = Catalog::start(None);
    catalog.request("POST", "/v1/namespaces", &json!({ "namespace": ["shop"] }));
    create(&catalog, &schema(columns));
    catalog
}

fn update(catalog: &Catalog, updates: Value) {
    catalog.request("POST", TABLE, &json!({ "requirements": [], "updates": updates }));
}

fn set_schema(catalog: &Catalog, columns: &[(u32, &str, &str)]) {
    let add = json!({ "action": "add-schema", "schema": schema(columns) });
    update(catalog, json!([add, { "action": "set-current-schema", "schema-id": -1 }]));
}

/// Has the sink publish these lines while its commits are refused, and then kills it.
pub fn leave_uncommitted(catalog: &Catalog, site: &mut Site, lines: &str) {
    let (url, faults) = catalog.proxy();
    faults.lock().unwrap().is_refusing = true;
    let parts = site.parts.take().unwrap();
    site.parts = Some(format!("{}\n{LOGIN}", parts.replace(&catalog.url, &url)));
    let mut agent = site.daemon();
    site.drop_file(format!("{:x}", fastrand::u64(..)), lines);
    agent.wait_for_log("cannot commit to shop.t");
    agent.kill();
    site.parts = Some(parts);
}

#[test]
#[ignore = "needs Iceberg's jars and pyiceberg"]
fn rows_reach_a_table_that_changed_while_the_sink_was_idle() {
    let catalog = start_with(&[(1, "id", "long")]);
    let mut site = Site::new();
    let port = site.with_admin();
    configure(&mut site, &catalog.url, KEYS);
    let _agent = site.daemon();
    let send = |id: u64| {
        site.drop_file(id.to_string(), format!("{{\"id\": {id}, \"a\": \"07\", \"b\": true}}\n"));
        wait_for("the commit", || metric(port, COMMITS) == Some(id));
    };
    send(1);
    catalog.request("DELETE", TABLE, &json!({}));
    create(&catalog, &schema(&[(1, "a!", "string"), (2, "id", "long")]));
    send(2);
    set_schema(&catalog, &[(1, "a!", "string"), (2, "id", "long"), (3, "b", "boolean")]);
    send(3);
    let rows = json!([{ "id": 2, "a": "07", "b": null }, { "id": 3, "a": "07", "b": true }]);
    assert_eq!(catalog.python("scan()"), [rows]);
}

#[test]
#[ignore = "needs Iceberg's jars, pyiceberg and DuckDB"]
fn a_waiting_file_is_written_again_if_the_table_cannot_read_it() {
    let catalog = start_with(&[(1, "id", "int"), (2, "n", "string"), (3, "gone", "string")]);
    let warehouse = catalog.folder.path().join("warehouse");
    let data_files = || files_under(&warehouse.join("shop/t/data")).len();
    let mut site = site(&catalog.url, KEYS);

    // Readers cope with a column that is widened, renamed, dropped or added.
    leave_uncommitted(&catalog, &mut site, "{\"id\": 0, \"n\": \"x\", \"gone\": \"y\"}\n");
    set_schema(&catalog, &[(1, "id", "long"), (2, "m", "string"), (4, "new", "int")]);
    site.once();
    assert_eq!(data_files(), 1);
    assert_eq!(catalog.python("scan()"), [json!([{ "id": 0, "m": "x", "new": null }])]);

    // `CREATE OR REPLACE TABLE` empties the table, and keeps its uuid and its columns' ids.
    let lines = "{\"id\": 1, \"m\": \"11\"}\n{\"id\": 2, \"m\": \"two\"}\n{\"id\": 3}\n";
    leave_uncommitted(&catalog, &mut site, lines);
    update(&catalog, json!([{ "action": "remove-snapshot-ref", "ref-name": "main" }]));
    set_schema(&catalog, &[(1, "id", "long"), (2, "n", "long")]);
    site.run(&["run", "--once"]).says("1 rows that no longer fit shop.t");

    leave_uncommitted(&catalog, &mut site, "{\"id\": 4, \"n\": 44}\n{\"n\": 55}\n");
    set_schema(&catalog, &[(1, "id!", "long"), (2, "n", "long")]);
    site.run(&["run", "--once"]).says("1 rows that no longer fit shop.t");
    let kept = files_under(&warehouse.join("shop/t/_rejected"));
    let kept = kept.iter().map(|path| fs::read_to_string(path).unwrap().parse().unwrap());
    let expected = [json!({ "id": 2, "n": "two", "new": null }), json!({ "id": null, "n": 55 })];
    assert_eq!(kept.collect::<Vec<Value>>(), expected);

    leave_uncommitted(&catalog, &mut site, "{\"id\": 6, \"n\": 66}\n{\"id\": 7, \"n\": 77}\n");
    let by_n = json!({ "source-id": 2, "field-id": 1000, "name": "n", "transform": "identity" });
    let moved = warehouse.join("moved");
    update(
        &catalog,
        json!([
            { "action": "add-spec", "spec": { "spec-id": 1, "fields": [by_n] } },
            { "action": "set-default-spec", "spec-id": -1 },
            { "action": "set-location", "location": format!("file://{}", moved.display()) },
        ]),
    );
    site.once();
    assert_eq!(files_under(&moved.join("data/n=77")).len(), 1);

    let found = catalog.python("scan(); query('FROM r.shop.t'); scan('n = 77')");
    let rows = [(1, Some(11)), (3, None), (4, Some(44)), (6, Some(66)), (7, Some(77))];
    let rows = json!(rows.map(|(id, n)| json!({ "id": id, "n": n })));
    assert_eq!([&found[0], &found[1]], [&rows; 2]);
    assert_eq!(ids(&found[2]), [7]);
}

#[test]
#[ignore = "needs Iceberg's jars and DuckDB"]
fn every_type_survives_a_table_that_is_made_anew() {
    let catalog = Catalog::start(None);
    let mut site = site(&catalog.url, &format!("{COLUMNS}\nroll.idle = '20ms'"));
    let mut lines = String::new();
    let mut rows = Vec::new();
    for (line, mut row) in cases(0) {
        lines += &format!("{line}\n");
        row.as_object_mut().unwrap().remove("service");
        rows.push(row);
    }
    leave_uncommitted(&catalog, &mut site, &lines);
    let mut schema = catalog.request("GET", TABLE, &json!({}))["metadata"]["schemas"][0].take();
    catalog.request("DELETE", TABLE, &json!({}));
    // The catalog numbers the columns anew, so each gets the id of another.
    schema["fields"].as_array_mut().unwrap().reverse();
    create(&catalog, &schema);
    site.once();
    assert_eq!(catalog.python("query('FROM r.shop.t')"), [json!(rows)]);
}

#[test]
#[ignore = "needs Iceberg's jars and pyiceberg"]
fn nothing_is_written_or_given_up_while_the_warehouse_is_not_mounted() {
    let catalog = start_with(&[(1, "id", "long")]);
    let mut site = site(&catalog.url, KEYS);
    leave_uncommitted(&catalog, &mut site, "{\"id\": 1}\n");

    // The catalog still sees the warehouse. The agent reaches it by a path that leads nowhere yet.
    let root = catalog.folder.path();
    let url = catalog.rewriting_proxy("/warehouse/", "/mountdir_/");
    site.parts = site.parts.take().map(|parts| parts.replace(&catalog.url, &url));
    let mount_point = root.join("mountdir_");
    fs::create_dir(&mount_point).unwrap();
    site.drop_file("2", "{\"id\": 2}\n");
    site.run(&["check", "--connect"]).exits(1).says("its warehouse is not mounted");
    site.run(&["run", "--once", "--timeout", "1s"]).exits(1).says("its warehouse is not mounted");

    fs::remove_dir(&mount_point).expect("the mount point is empty");
    std::os::unix::fs::symlink(root.join("warehouse"), mount_point).unwrap();
    site.once();
    assert_eq!(ids(&catalog.python("scan()")[0]), [1, 2]);
}

#[test]
#[ignore = "needs Iceberg's jars, pyiceberg and DuckDB"]
fn an_upgraded_table_with_dropped_partitions_takes_commits() {
    let catalog = start_with(&[(1, "id", "long")]);
    catalog.request("DELETE", TABLE, &json!({}));
    let columns = [
        (1, "id", "long"),
        (2, "a", "uuid"),
        (3, "b", "double"),
        (4, "c", "time"),
        (5, "d", "fixed[3]"),
    ];
    let dropped = (2..=5).map(|id| {
        json!({ "source-id": id, "field-id": 998 + id, "name": format!("p{id}"), "transform": "void" })
    });
    let table = json!({
        "name": "t", "schema": schema(&columns), "properties": { "format-version": "1" },
        "partition-spec": { "spec-id": 0, "fields": dropped.collect::<Value>() },
    });
    catalog.request("POST", "/v1/namespaces/shop/tables", &table);
    update(&catalog, json!([{ "action": "upgrade-format-version", "format-version": 2 }]));
    let site = site(&catalog.url, KEYS);
    site.drop_file("a", "{\"id\": 1}\n");
    site.once();
    let found = catalog.python("scan(); query('SELECT id FROM r.shop.t')");
    assert_eq!(found.iter().map(ids).collect::<Vec<_>>(), [[1], [1]]);
}

#[test]
#[ignore = "needs Iceberg's jars"]
fn check_and_reload_agree_with_the_running_sink() {
    let catalog = Catalog::start(None);
    let keys = format!("{KEYS}\ncolumns = [{{ name = 'user', type = 'struct<id:int>' }}]");
    let mut site = Site::new();
    let port = site.with_admin();
    configure(&mut site, &catalog.url, &keys);
    let _agent = site.daemon();
    site.drop_file("1", "{\"user\": {\"id\": 1}}\n");
    wait_for("the commit", || metric(port, COMMITS) == Some(1));

    let mut wider = schema(&[(1, "user", "")]);
    wider["fields"][0]["type"] = schema(&[(2, "id", "long"), (3, "name", "string")]);
    let add = json!({ "action": "add-schema", "schema": wider });
    update(&catalog, json!([add, { "action": "set-current-schema", "schema-id": -1 }]));
    site.run(&["check", "--connect"]).exits(0);

    configure(&mut site, &catalog.url, &keys.replace("}]", "}, { name = 'new' }]"));
    site.run(&["check", "--connect"]).exits(1).says("it has no column \"new\"");
    site.run(&["reload"]).exits(1).says("it has no column \"new\"");
    site.drop_file("2", "{\"user\": {\"id\": 2}}\n");
    wait_for("the next commit", || metric(port, COMMITS) == Some(2));
}

#[test]
#[ignore = "needs Iceberg's jars and pyiceberg"]
fn old_snapshots_expire_where_that_is_wanted_and_tags_and_branches_stay() {
    let catalog = Catalog::start(None);
    let keys = "columns = [{ name = 'id', type = 'int' }]";
    let mut site = site(&catalog.url, keys);
    let mut sent = 0;
    // Each run commits once, and expires what is due after its first commit.
    let mut commit = |site: &Site| {
        sent += 1;
        site.drop_file(sent.to_string(), format!("{sent}\n"));
        site.once();
        catalog.request("GET", TABLE, &json!({}))["metadata"].take()
    };
    let count = |table: Value| table["snapshots"].as_array().unwrap().len();
    for kind in ["tag", "branch"] {
        let id = commit(&site)["current-snapshot-id"].take();
        let set = json!({ "action": "set-snapshot-ref", "ref-name": kind, "type": kind, "snapshot-id": id });
        update(&catalog, json!([set]));
    }
    assert_eq!(count(commit(&site)), 3);
    let retention = json!({
        "history.expire.max-snapshot-age-ms": "1", "history.expire.min-snapshots-to-keep": "2",
    });
    update(&catalog, json!([{ "action": "set-properties", "updates": retention }]));
    for _ in 4..12 {
        assert_eq!(count(commit(&site)), 4);
    }

    // Without the property, the table is like one that another program has created.
    let removals = ["spoolway.expire-snapshots"];
    update(&catalog, json!([{ "action": "remove-properties", "removals": removals }]));
    assert_eq!(count(commit(&site)), 5);
    configure(&mut site, &catalog.url, &format!("{keys}\nexpire_snapshots = true"));
    assert_eq!(count(commit(&site)), 4);

    let found = catalog.python(
        "scan(); t = catalog.load_table('shop.t')\n\
         for name in ['tag', 'branch']: \
         show(name, t.scan(snapshot_id=t.refs()[name].snapshot_id).to_arrow().to_pylist())",
    );
    assert_eq!(
        found.iter().map(ids).collect::<Vec<_>>(),
        [(1..=13).collect(), vec![1], vec![1, 2]]
    );
    // Four lists are left, with the manifests of the first two commits and those from the tenth on.
    let files = files_under(&catalog.folder.path().join("warehouse/shop/t/metadata"));
    let avro = files.iter().filter(|path| path.extension().is_some_and(|it| it == "avro"));
    assert_eq!(avro.count(), 4 + 2 + 4);
}
