//! The status page, in a real browser.

use std::process::Command;

use crate::status;
use crate::support::{Running, Site, http_get, records, wait_for};

/// The page's markup once its script has run.
fn render(site: &Site, port: u16) -> String {
    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--virtual-time-budget=1000",
        "--dump-dom",
    ]);
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", site.root().join("browser").display()));
    Running::spawn(chromium.arg(format!("http://127.0.0.1:{port}/"))).finish().exits(0).stdout
}

#[test]
#[ignore = "needs chromium"]
fn it_draws_the_flow_and_keeps_names_as_text() {
    let mut site = Site::new();
    let port = site.with_admin();
    site.source = "max_line = 200".into();
    site.sink = "path = '<u>'\nroll = { count = 1000 }".into();
    std::fs::write(site.root().join("a-file"), "").unwrap();
    let broken = "[sinks.'<em>']\ntype = 'object_store'\nchannel = 'records'\nurl = 'a-file/<s>'\n\
                  roll = { count = 1000 }";
    site.parts = Some(site.default_parts() + broken);
    let _agent = site.daemon();
    site.drop_file("<img src=x>.log", [records(0..1234), vec![b'x'; 300]].concat());
    wait_for("something of each kind to show", || {
        let status = status(port);
        status["sources"][0]["files_set_aside"] == 1
            && status["healthy"] == false
            && status["sinks"][1]["lag_events"] == 234
            && http_get(port, "/history").1.contains(",234]")
    });

    let page = render(&site, port);
    for text in [
        ">Failing<",
        "1,234 read",
        "1,000 published",
        "lag 234",
        "1 rejected (line_too_long)",
        "&lt;img src=x&gt;.log.FAILED<",
        "<h3 class=\"\">&lt;em&gt;</h3>",
        "/&lt;u&gt;/events-",
        "a-file/&lt;s&gt;",
    ] {
        assert!(page.contains(text), "no {text:?} in {page}");
    }
    for tag in ["</em>", "</u>", "</s>", "<img src=\"x\""] {
        assert!(!page.contains(tag), "{tag} in {page}");
    }
    // A link for the source and each sink; a rate for each of those, and a lag for each sink.
    assert_eq!((page.matches("<path ").count(), page.matches("<polyline ").count()), (3, 5));
    assert!(!page.contains("NaN") && !page.contains("undefined"), "{page}");
}
