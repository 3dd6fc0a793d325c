//! The `iceberg` sink against Iceberg's own catalog, read by pyiceberg, DuckDB and Spark.

use serde_json::{Value, json};

use crate::readers::{COLUMNS, cases};
use spoolway::harness::catalog::Catalog;
use spoolway::harness::engines::{example, rows_of};
use spoolway::harness::{Minio, Site, files_under, metric, wait_for};

pub const LOGIN: &str = "catalog.client_id = 'agent'\ncatalog.client_secret = 'word'";
pub const COMMITS: &str = "spoolway_sink_commits_total";

pub fn configure(site: &mut Site, url: &str, keys: &str) {
    site.sink =
        format!("catalog.url = '{url}'\ntable = 'shop.t'\ncommit_interval = '20ms'\n{keys}");
    let parts = site.default_parts().replace("'object_store'", "'iceberg'");
    site.parts = Some(parts.replace("url = 'out'\n", ""));
}

pub fn site(url: &str, keys: &str) -> Site {
    let mut site = Site::new();
    configure(&mut site, url, keys);
    site
}

pub fn ids(rows: &Value) -> Vec<u64> {
    rows.as_array().unwrap().iter().map(|row| row["id"].as_u64().unwrap()).collect()
}

#[test]
fn mistakes_are_named_and_events_wait_for_the_catalog() {
    let id = "columns = [{ name = 'id', type = 'int' }]";
    for (keys, expected) in [
        (format!("{id}\npartition_by = 'day(id)'"), "cannot be partitioned by day"),
        (format!("{id}\npartition_by = 'bucket(0, id)'"), "bucket(N, COLUMN)"),
        (format!("{id}\npartition_by = 'di'"), "`columns` has no \"di\""),
        (format!("{id}\npartition_by = ['id', 'ID']"), "would be named \"id\""),
        ("partition_by = 'id'".into(), "created from `columns`"),
        ("format = 'json'".into(), "the table decides `format`"),
        ("compression = 'lz4'".into(), "none, snappy"),
        ("catalog.client_id = 'a'".into(), "both `client_id` and `client_secret`"),
    ] {
        site("http://127.0.0.1:1", &keys).run(&["check"]).exits(2).says(expected);
    }
    let site = site("http://127.0.0.1:1", id);
    site.drop_file("a", "1\n2\n");
    (site.run(&["run", "--once", "--timeout", "3s"]).exits(1))
        .says("cannot use the table shop.t: the catalog at http://127.0.0.1:1");
}

#[test]
#[ignore = "needs Iceberg's jars, pyiceberg, DuckDB and Spark"]
fn every_type_and_transform_is_read_back_and_pruned_rightly() {
    let catalog = Catalog::start(None);
    let by = "['bucket(5, id)', 'truncate(1, s)', 'bucket(7, s)', 'b', 'truncate(10, i)', 'price', \
              'bucket(3, wide)', 'truncate(7, long)', 'hour(t)', 'bucket(9, t)', 'month(day)', 'raw']";
    let mut site = site(&catalog.url, &format!("{COLUMNS}\npartition_by = {by}"));
    site.run(&["check", "--connect"]).exits(0);
    let mut lines = String::new();
    let mut rows = Vec::new();
    for (line, mut row) in cases(0).into_iter().chain(cases(3)) {
        lines += &format!("{line}\n");
        row.as_object_mut().unwrap().remove("service");
        rows.push(row);
    }
    site.drop_file("a", lines);
    site.once();

    site.parts = site.parts.take().map(|parts| parts.replace("'shop.t'", "'shop.eu.t'"));
    // Two values that are too long for a folder's name, and differ only at their ends.
    let long = |end: u64| format!("{{\"id\": {end}, \"raw\": \"{}{end}\"}}\n", "A".repeat(399));
    site.drop_file("b", long(8) + &long(9));
    site.once();

    let mut floats = self::site(&catalog.url, "columns = [{ name = 'id', type = 'double' }]");
    floats.parts = floats.parts.take().map(|parts| parts.replace("'shop.t'", "'shop.floats'"));
    floats.drop_file("a", "1.5\nNaN\n");
    floats.once();

    // A filter finds its rows only if the partitions and the bounds are as the reader reckons them.
    let filters = [
        "id = 3",
        "s = '中 \"q\"'",
        "b = true",
        "i = -7",
        "f = 1.5",
        "d = 0.001",
        "price = '-9999999.99'",
        "long = '999999999999999999'",
        "day = '1969-12-31'",
        "wide = '-9999999999999999999999999999999999999.9'",
        "t = '1969-12-31T23:59:59.000001+00:00'",
        "user.home.zip = 5",
        "id = 3 and raw is not null",
    ];
    let found = catalog.python(&format!(
        "scan(); query('FROM r.shop.t')\n\
         for row_filter in {}: scan(row_filter)\n\
         scan('t is null')\n\
         files = catalog.load_table('shop.t').scan('d > 0.002').plan_files()\n\
         show('files', [{{'id': 0}} for _ in files])\n\
         t = catalog.load_table('shop.eu.t')\n\
         assert len({{task.file.partition[11] for task in t.scan().plan_files()}}) == 2\n\
         show('nested', t.scan().to_arrow().to_pylist())",
        json!(filters)
    ));
    let [by_pyiceberg, by_duckdb, filtered @ .., nulls, unpruned, nested] = &found[..] else {
        panic!()
    };
    // Spark drops a whole file if its bounds say that every row matches.
    let by_spark = &rows_of(catalog.spark(&[
        "DELETE FROM r.shop.floats WHERE id < 5",
        "SELECT assert_true(count(*) = 1, 'the NaN is lost') FROM r.shop.floats WHERE isnan(id)",
        "SELECT * FROM r.shop.t",
    ]))[0]
        .1;
    assert_eq!(ids(nested), [8, 9]);
    assert_eq!([by_duckdb, by_spark], [&json!(rows); 2]);
    // pyiceberg makes an empty list of a null list of structs, whoever wrote it.
    rows.iter_mut().filter(|row| row["items"].is_null()).for_each(|row| row["items"] = json!([]));
    assert_eq!(*by_pyiceberg, json!(rows));
    for (found, filter) in filtered.iter().zip(filters) {
        assert_eq!(ids(found), [0, 3][usize::from(filter.starts_with("id"))..], "{filter}");
    }
    assert_eq!((filtered.len(), ids(nulls), ids(unpruned)), (filters.len(), vec![1, 4], vec![]));
}

#[test]
#[ignore = "needs Iceberg's jars and pyiceberg"]
fn the_sink_follows_a_table_that_another_program_keeps() {
    let catalog = Catalog::start(None);
    let (url, mishaps) = catalog.proxy();
    let check = |keys: &str| site(&url, keys).run(&["check", "--connect"]);
    check("catalog.token = 'token-9'").exits(1).says("401 Unauthorized \"not this token\"");
    check(&LOGIN.replace("word", "guess")).exits(1).says("the OAuth login failed");
    check("catalog.token = 'token-0'\ninfer = false").exits(1).says("no such table; create it");
    let create = "from pyiceberg.schema import Schema\nfrom pyiceberg.types import *\n\
        catalog.create_table('shop.t', Schema(NestedField(1, 'id', IntegerType(), True), \
        NestedField(2, 'at', TimestampType()), NestedField(3, 'key', UUIDType()), \
        NestedField(4, 'tags', ListType(5, StringType(), True))))\nscan()";
    catalog.python(&format!("catalog.create_namespace('shop')\n{create}"));
    let listing = |columns: &str| check(&format!("{LOGIN}\ncolumns = [{columns}]"));
    listing("{ name = 'id', type = 'long' }").exits(1).says("\"id\" is int there, and long in");
    listing("{ name = 'di' }").exits(1).says("it has no column \"di\"");
    listing("{ name = 'at' }").exits(1).says("it requires the column \"id\"");
    listing("{ name = 'key' }, { name = 'id' }").exits(1).says("uuid");

    let mut site = Site::new();
    let port = site.with_admin();
    let keys = format!("{LOGIN}\ninput = 'json'\nroll.idle = '50ms'\nrejected_format = 'json'");
    configure(&mut site, &url, &keys);
    let mut agent = site.daemon();
    let unfit = "{\"at\": \"2024-03-05\"}\n{\"id\": 9, \"tags\": [null]}\n{\"id\": 5000000000}\n";
    site.drop_file(
        "1",
        format!("{{\"id\": 1, \"at\": \"2024-03-05T01:02:03Z\", \"tags\": []}}\n{unfit}"),
    );
    wait_for("the commit", || metric(port, COMMITS) == Some(1));
    wait_for("the rejections", || metric(port, "spoolway_sink_kept_aside_total") == Some(3));

    catalog.python(
        "from pyiceberg.types import *\nfrom pyiceberg.transforms import *\n\
         t = catalog.load_table('shop.t')\n\
         with t.transaction() as it:\n \
             it.update_schema().add_column('n', DoubleType()).update_column('id', LongType()).commit()\n \
             it.update_spec().add_field('at', DayTransform(), 'day').commit()\n\
         scan()",
    );
    site.drop_file("2", "{\"id\": 2}\n");
    agent.wait_for_log("shop.t has changed");
    site.drop_file("3", "{\"id\": 3, \"n\": 0.5, \"at\": \"2024-03-06\"}\n");
    wait_for("the commits", || metric(port, COMMITS) == Some(3));
    site.run(&["replay", "--sink", "lake", "--reason", "bad_integer"]).exits(0);
    wait_for("the replay", || metric(port, COMMITS) == Some(4));
    let found = catalog.python("scan(); scan(\"at >= '2024-03-06T00:00:00'\")");
    assert_eq!(ids(&found[0]), [1, 2, 3, 5_000_000_000]);
    let third =
        json!({ "id": 3, "at": "2024-03-06 00:00:00.000000", "key": null, "tags": null, "n": 0.5 });
    assert_eq!(found[1], json!([third]));

    // Files that wait for their commit keep the sink from being removed, and outlast their table.
    mishaps.lock().unwrap().is_refusing = true;
    site.drop_file("4", "{\"id\": 4}\n");
    agent.wait_for_log("cannot commit to shop.t");
    wait_for("the lag to end", || metric(port, "spoolway_sink_lag_events") == Some(0));
    let good = site.parts.clone().unwrap();
    let before = agent.log().len();
    site.parts = Some(good.replace("sinks.lake", "sinks.pond"));
    site.run(&["reload"]).exits(2).says("sink `lake` has up to 1 undelivered");
    (site.parts, site.sink) = (None, String::new());
    site.run(&["reload"]).exits(1).says("leave its `type` as it is");
    assert!(!agent.kill().stderr[before..].contains("stopping for the reload"));
    site.parts = Some(good.replace("sinks.lake", "sinks.pond"));
    site.run(&["run", "--once"]).exits(2).says("sink `lake` has up to 1 undelivered");
    site.parts = Some(good);
    mishaps.lock().unwrap().is_refusing = false;
    catalog.python(&format!("catalog.drop_table('shop.t')\n{create}"));
    site.drop_file("5", "{\"id\": 5}\n");
    site.once().says("are written again");
    assert_eq!(ids(&catalog.python("scan()")[0]), [4, 5]);
}

#[test]
#[ignore = "needs Iceberg's jars, pyiceberg and MinIO"]
fn manifests_are_merged_in_a_table_on_s3() {
    let minio = Minio::start();
    let mut catalog = Catalog::start(Some("s3://logs/warehouse"));
    catalog.store = json!({
        "s3.endpoint": format!("http://127.0.0.1:{}", minio.port), "s3.region": "us-east-1",
        "s3.access-key-id": Minio::USER, "s3.secret-access-key": Minio::PASSWORD,
        "py-io-impl": "pyiceberg.io.pyarrow.PyArrowFileIO",
    })
    .to_string();
    let mut site = Site::new();
    let port = site.with_admin();
    let keys = "columns = [{ name = 'id', type = 'int' }]\npartition_by = 'truncate(10, id)'\nroll.count = 1";
    configure(&mut site, &catalog.url, &format!("{keys}\n{}", Minio::store_key(minio.port)));
    let _agent = site.daemon();
    for id in 0..23 {
        site.drop_file(id.to_string(), format!("{id}\n"));
        wait_for("the commit", || metric(port, COMMITS) == Some(id + 1));
    }
    let found = catalog.python(
        "scan(); scan('id = 12'); t = catalog.load_table('shop.t')\n\
         show('entries', [{'id': entry.sequence_number} for manifest in t.current_snapshot().manifests(t.io) \
         for entry in manifest.fetch_manifest_entry(t.io)])\n\
         show('manifests', [{'id': it.added_files_count + it.existing_files_count} \
         for it in t.current_snapshot().manifests(t.io)])",
    );
    let found: Vec<_> = found.iter().map(ids).collect();
    assert_eq!(found, [(0..23).collect(), vec![12], (1..24).collect(), vec![1, 1, 1, 10, 10]]);
}

#[test]
#[ignore = "needs Iceberg's jars, pyiceberg, DuckDB and Spark"]
fn each_row_is_there_once_through_kills_lost_replies_compaction_and_expiry() {
    let catalog = Catalog::start(None);
    let (url, mishaps) = catalog.proxy();
    let keys = format!(
        "{LOGIN}\ncolumns = [{{ name = 'id', type = 'long' }}]\npartition_by = 'bucket(2, id)'\n\
         roll.idle = '20ms'"
    );
    let sites: Vec<_> = (0..5).map(|_| site(&url, &keys)).collect();
    let mut sent = 0;
    let mut send = |site: &Site| {
        site.drop_file(
            sent.to_string(),
            (sent..sent + 20).map(|id| format!("{id}\n")).collect::<String>(),
        );
        sent += 20;
    };
    for site in &sites {
        send(site);
        site.once();
    }
    mishaps.lock().unwrap().is_faulty = true;
    let upkeep = [
        "CALL r.system.rewrite_data_files(table => 'shop.t', options => map('rewrite-all', 'true'))",
        "CALL r.system.expire_snapshots('shop.t', TIMESTAMP '2100-01-01 00:00:00', 3)",
    ];
    let patience = "ALTER TABLE r.shop.t SET TBLPROPERTIES ('commit.retry.num-retries' = 100, \
                    'commit.retry.max-wait-ms' = 500)";
    let mut spark =
        catalog.spark(&[&[patience], &upkeep[..], &upkeep, &["SELECT 0 AS id"]].concat());
    let mut agents: Vec<_> = sites.iter().map(|site| Some(site.daemon())).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut kills = 0;
    let has_suffered = || {
        let mishaps = mishaps.lock().unwrap();
        mishaps.lost_replies >= 3 && mishaps.late_requests >= 3
    };
    while spark.is_running() || kills < 20 || !has_suffered() {
        assert!(kills < 1000, "Spark never ends, or nothing is committed");
        let at = kills % sites.len();
        send(&sites[at]);
        // Not a wait: the kill is to fall anywhere in the work on this file.
        std::thread::sleep(std::time::Duration::from_millis(random.u64(..1200)));
        agents[at].take().unwrap().kill();
        agents[at] = Some(sites[at].daemon());
        kills += 1;
    }
    rows_of(spark);
    drop(agents);
    mishaps.lock().unwrap().is_faulty = false;
    sites.iter().for_each(|site| drop(site.once()));

    let mut found = catalog.python("scan(); query('FROM r.shop.t')");
    found.push(rows_of(catalog.spark(&["SELECT * FROM r.shop.t"])).remove(0).1);
    found.iter().for_each(|rows| assert_eq!(ids(rows), (0..sent).collect::<Vec<_>>()));
    let files = files_under(&catalog.folder.path().join("warehouse/shop/t/data"));
    let is_ours = |path: &&std::path::PathBuf| path.to_string_lossy().contains("/spoolway-");
    let ours = files.iter().filter(is_ours).count();
    let drops = sent as usize / 20;
    assert!(ours < 2 * drops, "Spark has replaced no file");
    println!("{kills} kills, {sent} rows, {ours} of our files left");
}

#[test]
#[ignore = "needs Iceberg's jars and the examples' Python"]
fn the_web_log_example_fills_a_table() {
    example("iceberg_catalog", &Catalog::start(None).url);
}
