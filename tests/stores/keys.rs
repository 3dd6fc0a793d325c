//! What `check` says about URLs and `store` keys.

use crate::support::{Finished, Site};

fn check(url: &str, store: &str) -> Finished {
    let mut site = Site::new();
    (site.url, site.sink) = (url.to_owned(), format!("store = {{ {store} }}"));
    site.run(&["check"])
}

#[test]
fn each_form_of_url_is_taken() {
    for url in
        ["hdfs://127.0.0.1:8020/a", "hdfs://lake/a", "hdfs:///a", "hdfs://[::1]:8020", "gs://b/a"]
    {
        check(url, "").exits(0).says(&format!("such as {url}/"));
    }
    check("AZ://logs/a/", "account = 'shop'")
        .exits(0)
        .says("at https://shop.blob.core.windows.net");
}

#[test]
fn mistakes_are_named_without_the_secret() {
    for (url, store, complaint) in [
        ("hdfs://etl@lake/a", "", "a user name goes under `store`"),
        ("hdfs://lake:port/a", "", "hdfs://host:8020/path"),
        ("hdfs://lake/a", "kerberos_keytab = 'k'", "needs `kerberos_principal`"),
        ("hdfs://lake/a", "staging_dir = 'tmp'", "a path in HDFS"),
        ("az://logs/a", "", "name the storage account"),
        ("az://logs/a", "account = 'a', account_key = 'hunter2!'", "not Base64"),
        ("az://logs/a", "account = 'a', sas_token = 'hunter2!'", "not a URL's query"),
    ] {
        assert!(!check(url, store).exits(2).says(complaint).stderr.contains("hunter2"));
    }
}
