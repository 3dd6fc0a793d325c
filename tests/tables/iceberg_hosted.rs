//! The `iceberg` sink against Nessie, and against the rules of Glue and Polaris in `hosted.py`.

use std::process::Command;

use serde_json::json;

use crate::iceberg::{COMMITS, configure, ids, site};
use spoolway::harness::catalog::Catalog;
use spoolway::harness::engines::{rows_of, start, tool};
use spoolway::harness::{Minio, Running, Site, files_under, free_port, http_get, metric, wait_for};

const PYTHON: &str = "SPOOLWAY_ICEBERG_PYTHON";
const ID: &str = "columns = [{ name = 'id', type = 'int' }]";
const CHECK: &[&str] = &["check", "--connect"];

/// Starts `hosted.py`, and returns it with its URL.
fn front(catalog: &Catalog, store_port: u16) -> (Running, String) {
    let port = free_port();
    let mut command = Command::new(tool(PYTHON));
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tables/hosted.py"));
    let ports = [port, catalog.port, store_port].map(|port| port.to_string());
    let process = Running::spawn(command.args(ports).env("AWS_EC2_METADATA_DISABLED", "true"));
    wait_for("the front", || http_get(port, "/nonsense/").0 == 200);
    (process, format!("http://127.0.0.1:{port}"))
}

fn with_table(mut site: Site, table: &str) -> Site {
    site.parts = site.parts.map(|parts| parts.replace("'shop.t'", &format!("'{table}'")));
    site
}

#[test]
fn mistakes_in_the_login_are_named() {
    let signing = "catalog.signing_region = 'eu-west-1'\ncatalog.signing_name";
    for (keys, expected) in [
        ("catalog.signing_name = 'glue'".to_owned(), "needs both a `signing_name`"),
        (format!("{signing} = 'glue'\ncatalog.token = 'a'"), "take no `token`"),
        (format!("{signing} = 's3tables'"), "set `rejected_url`"),
        (format!("{signing} = 's3tables'\naudit = true"), "take out `audit`"),
        ("catalog.headers = { 'a b' = 'c' }".to_owned(), "HTTP does not allow"),
        ("location = 's3://lake/t'\ninfer = false".to_owned(), "created from `columns`"),
    ] {
        site("http://127.0.0.1:1", &keys).run(&["check"]).exits(2).says(expected);
    }
    site("http://127.0.0.1:1", ID).run(CHECK).exits(1).says("the catalog at http://127.0.0.1:1");
}

#[test]
#[ignore = "needs Iceberg's jars, pyiceberg and botocore"]
fn requests_are_signed_and_tables_created_as_glue_needs() {
    let catalog = Catalog::start(None);
    let (_front, url) = front(&catalog, 1);
    site(&format!("{url}/nonsense"), ID).run(CHECK).exits(1).says("is not a catalog's");

    let url = format!("{url}/glue");
    let keys = format!(
        "{ID}\ncatalog.signing_name = 'glue'\ncatalog.signing_region = 'eu-west-1'\n\
         catalog.warehouse = 'arn:aws:s3tables:eu-west-1:000000000000:bucket/lake'\n\
         store = {{ access_key_id = 'signer', secret_access_key = 'signing-secret', \
         session_token = 'session-token-of-the-signer' }}"
    );
    let refused = site(&url, &keys.replace("signing-secret", "guess")).run(CHECK).exits(1);
    refused.says("The signature does not match. x-amz-security-token:***");

    let good = site(&url, &keys);
    good.run(CHECK).exits(0);
    good.drop_file("a", "1\n2\n");
    good.once();
    assert_eq!(ids(&catalog.python("scan()")[0]), [1, 2]);

    let once = ["run", "--once", "--timeout", "1s"];
    let bare = with_table(site(&url, &keys), "bare.t");
    bare.drop_file("a", "1\n");
    bare.run(&once).exits(1).says("cannot be null").says("set `location`");
    let folder = catalog.folder.path().join("chosen");
    let keys = format!("{keys}\nlocation = 'file://{}'", folder.display());
    let locked = with_table(site(&url, &keys), "bare.locked");
    locked.drop_file("a", "1\n");
    locked.run(&["run", "--once"]).exits(1).says("409 Conflict \"The table is locked");
    assert_eq!(files_under(&folder.join("data")).len(), 1);
}

#[test]
#[ignore = "needs Iceberg's jars, botocore and MinIO"]
fn the_catalog_s_credentials_are_used_and_renewed_as_polaris_hands_them_out() {
    let minio = Minio::start();
    let catalog = Catalog::start(Some("s3://logs/warehouse"));
    let (_front, url) = front(&catalog, minio.port);
    let url = format!("{url}/polaris");
    // The config's own key is wrong, so only the catalog's keys can write.
    let keys = format!(
        "{ID}\ncatalog.client_id = 'a'\ncatalog.client_secret = 'word'\n\
         catalog.headers = {{ Polaris-Realm = 'shop' }}\ncatalog.vended_credentials = true\n\
         store = {{ endpoint = 'http://127.0.0.1:{}', allow_http = true, \
         access_key_id = 'nobody', secret_access_key = 'nothing' }}",
        minio.port
    );
    site(&url, &keys.replace("'shop'", "'bank'")).run(CHECK).exits(1).says("invalid realm");
    let scoped = site(&url, &format!("{keys}\ncatalog.scope = 'x'"));
    scoped.run(CHECK).exits(1).says("The scope is invalid\"; set `catalog.scope`");

    // The lines are in the channel before the table is loaded, so no later load brings a good key.
    let mut site = site("http://127.0.0.1:1", &keys);
    site.drop_file("a", "1\nx\n");
    site.run(&["run", "--once", "--timeout", "300ms"]).exits(1);
    let port = site.with_admin();
    configure(&mut site, &url, &format!("{keys}\nroll.count = 1"));
    let mut agent = site.daemon();
    agent.wait_for_log("cannot publish");
    wait_for("the commit", || metric(port, COMMITS) == Some(1));
    agent.wait_for_log("rejected events");
    site.run(CHECK).exits(0);
    let table = catalog.request("GET", "/v1/namespaces/shop/tables/t", &json!({}));
    assert_eq!(table["metadata"]["snapshots"][0]["summary"]["total-records"], "1");
}

#[test]
#[ignore = "needs Nessie, Java 21, pyiceberg and MinIO"]
fn nessie_takes_a_new_table_in_new_namespaces() {
    let minio = Minio::start();
    let folder = tempfile::TempDir::new().unwrap();
    let port = free_port();
    let store = format!("http://127.0.0.1:{}", minio.port);
    let own = [
        "quarkus.http.host=127.0.0.1".to_owned(),
        format!("quarkus.http.port={port}"),
        "quarkus.management.host=127.0.0.1".to_owned(),
        format!("quarkus.management.port={}", free_port()),
        "quarkus.otel.sdk.disabled=true".to_owned(),
        "nessie.catalog.default-warehouse=lake".to_owned(),
        "nessie.catalog.warehouses.lake.location=s3://logs/lake".to_owned(),
        format!("key.name={}", Minio::USER),
        format!("key.secret={}", Minio::PASSWORD),
    ];
    let for_s3 = [
        "region=us-east-1",
        &format!("endpoint={store}"),
        &format!("sts-endpoint={store}"),
        "path-style-access=true",
        "access-key=urn:nessie-secret:quarkus:key",
        "client-iam.enabled=true",
        "client-iam.assume-role=arn:aws:iam::000000000000:role/writer",
        "client-iam.role-session-name=test",
    ]
    .map(|setting| format!("nessie.catalog.service.s3.default-options.{setting}"));
    let mut java = Command::new(tool("SPOOLWAY_JAVA21"));
    java.args(["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]);
    java.args(own.iter().chain(&for_s3).map(|setting| format!("-D{setting}")));
    java.arg("-jar").arg(tool("SPOOLWAY_JARS") + "/nessie/nessie-quarkus-0.99.0-runner.jar");
    let mut nessie =
        Running::spawn(java.current_dir(&folder).env("AWS_EC2_METADATA_DISABLED", "true"));
    wait_for("Nessie", || {
        assert!(nessie.is_running());
        http_get(port, "/iceberg/v1/config").0 == 200
    });

    let url = format!("http://127.0.0.1:{port}/iceberg");
    let keys = format!(
        "{ID}\npartition_by = 'bucket(2, id)'\ncatalog.vended_credentials = true\n\
         store = {{ endpoint = '{store}', allow_http = true, \
         access_key_id = 'nobody', secret_access_key = 'nothing' }}"
    );
    let site = with_table(site(&url, &keys), "logs.web.t");
    for lines in ["1\n2\n", "3\n", "4\n"] {
        site.run(CHECK).exits(0);
        site.drop_file(&lines[..1], lines);
        site.once();
    }
    let scan = "show('', catalog.load_table('logs.web.t').scan().to_arrow().to_pylist())";
    let io = json!({ "py-io-impl": "pyiceberg.io.pyarrow.PyArrowFileIO" }).to_string();
    let found = rows_of(start(PYTHON, &["iceberg", &url, scan], &[("ICEBERG_STORE", io)]));
    assert_eq!(ids(&found[0].1), [1, 2, 3, 4]);
}
