//! Inferred columns in the real binary.

use std::fs;
use std::path::Path;

use spoolway::harness::drift::{self, normal_form};
use spoolway::harness::{
    Running, Site, copy_folder, crash_rounds_with, files_under, metric, wait_for,
};

fn site(keys: &str) -> Site {
    let mut site = Site::new();
    site.sink = format!("format = 'parquet'\n{keys}");
    site
}

fn rows(site: &Site) -> Vec<drift::RebuiltRow> {
    site.published().iter().flat_map(|file| drift::rows(file)).collect()
}

#[test]
fn one_run_gives_every_object_of_a_drifting_log_the_same_columns() {
    let site = site("path = 'day=%Y-%m-%d'\nroll.count = 500\nsuccess = {}");
    let padding = "x".repeat(200);
    let mut log: String = (0..6000)
        .map(|id| format!(r#"{{"id":{id},"price":5,"tags":null,"day":1,"p":"{padding}"}}"#) + "\n")
        .collect();
    log += "{\"id\":\"last\",\"price\":5.25,\"tags\":[\"a\"]}\nnot JSON\n";
    site.drop_file("api.log", log);
    site.run(&["ddl", "--sink", "lake"]).exits(2).says("run the sink first");
    site.once()
        .says(r#"new columns: "id" int64, "price" double, "tags[]" string, "day_field" int64"#)
        .says(r#"in _rest: "id" (1 value), since they do not fit their column's type"#);
    let files = site.published();
    assert_eq!(files.len(), 13);
    assert!(files.iter().all(|file| drift::leaves(file) == drift::leaves(&files[12])));
    assert_eq!(rows(&site).iter().filter(|row| row.rest.is_some()).count(), 1);
    assert_eq!(files_under(&site.out.join("_schema")), [site.out.join("_schema/1.json")]);
    assert_eq!(site.rejected_bodies(), b"not JSON\n");
    site.run(&["ddl", "--sink", "lake"])
        .exits(0)
        .says("`tags` array<string>,")
        .says("`_rest` string");
    site.run(&["check", "--connect"]).exits(0);
    site.run(&["replay", "--sink", "lake"]).says("not_json");
}

#[test]
fn a_running_sink_adds_columns_and_its_status_shows_them() {
    let mut site = site("roll.count = 1");
    site.source = "csv = {}".into();
    site.drop_file("1.csv", "id,zip\n1,007\n");
    site.once();
    let port = site.with_admin();
    let agent = site.daemon();
    site.drop_file("2.csv", "Zip,total,id\n123,9.5,two\n");
    wait_for("the second object", || site.objects().len() == 2);
    site.run(&["status"])
        .says(r#"new columns: "total" double"#)
        .says(r#"in _rest: "id" (1 value)"#);
    assert_eq!(metric(port, "spoolway_sink_values_misfit_total"), Some(1));
    agent.terminate().exits(0);
    assert_eq!(rows(&site)[1].line(), normal_form(r#"{"id":"two","zip":"123","total":9.5}"#));

    site.sink += "\ninfer = true\ncolumns = [{ name = 'Total', type = 'decimal(9,2)' }]";
    site.run(&["check", "--connect"]).exits(1).says(r#"has the column "total" as double"#);
    site.sink = site.sink.replace("decimal(9,2)", "double").replace("Total", "total");
    site.run(&["check", "--connect"]).exits(0);

    // The latest schema counts even if earlier ones have expired, and a damaged one is never replaced.
    fs::remove_file(site.out.join("_schema/1.json")).unwrap();
    site.run(&["ddl", "--sink", "lake"]).exits(0).says("`total` double");
    fs::write(site.out.join("_schema/2.json"), "{").unwrap();
    site.run(&["check", "--connect"]).exits(1).says("2.json is damaged");
}

#[test]
fn try_shows_the_columns_that_a_parser_gives() {
    let mut site = site("");
    site.source = "interceptors = [{ type = 'logfmt' }]".into();
    let sample = site.root().join("sample.log");
    fs::write(&sample, "level=info msg=hello\n").unwrap();
    site.run(&["try", "--json", sample.to_str().unwrap()]).exits(0).says(r#""_rest":null"#);
    assert!(files_under(&site.out).is_empty());
}

#[test]
fn a_growing_schema_survives_kills() {
    let mut site = site("roll.count = 70");
    let mut rng = fastrand::Rng::with_seed(1);
    let file = |number: u64| {
        let ids = number * 200..(number + 1) * 200;
        ids.map(|id| drift::line(&mut rng, id, number) + "\n").collect::<String>().into_bytes()
    };
    let sent = String::from_utf8(crash_rounds_with(&mut site, 8, file, |_, _| {})).unwrap();
    let mut sent: Vec<_> = sent.lines().map(|line| normal_form(line).to_string()).collect();
    let mut found: Vec<_> = rows(&site).iter().map(|row| row.line().to_string()).collect();
    sent.sort();
    found.sort();
    assert!(found == sent, "{} rows for {} lines", found.len(), sent.len());
    let files = site.published();
    let last = drift::leaves(files.last().unwrap());
    assert!(last.len() > drift::leaves(&files[0]).len());
    for (path, kind) in files.iter().flat_map(|file| drift::leaves(file)) {
        assert_eq!(last.get(&path), Some(&kind), "{path:?}");
    }
}

#[test]
fn a_rejected_event_keeps_the_fields_that_inference_would() {
    let site = site("input = 'json'\ninfer = true\ncolumns = [{ name = 'id', required = true }]");
    let sent = site.drop_file("api.log", "{\"note\":\"no id\"}\n");
    site.once();
    assert_eq!(site.rejected_bodies(), sent);
}

#[test]
#[ignore = "takes a quarter of a minute without optimisation"]
fn a_million_distinct_keys_stay_within_128_mib() {
    const LINES: usize = 200_000;
    let site = site("");
    // A key with many digits would be taken for an id at once, so these have letters instead.
    let key = |number: usize| number.to_string().bytes().map(|it| char::from(it + 49)).collect();
    let line = |id: usize| {
        let [top, outer, inner, member, item]: [String; 5] =
            std::array::from_fn(|at| key(id * 5 + at));
        format!(
            r#"{{"n":{id},"_{top}":1,"_{outer}":{{"{inner}":1}},"by":{{"{member}":"x"}},"l":[{{"{item}":1}}]}}"#
        )
    };
    site.drop_file("api.log", (0..LINES).map(|id| line(id) + "\n").collect::<String>());
    let mut agent = site.start(&["run", "--once"]);
    let mut peak_bytes = 0;
    while agent.is_running() {
        peak_bytes = peak_bytes.max(agent.status_bytes("VmHWM:"));
        // Not a wait: the peak can be read only while the process lives.
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    agent.finish().exits(0);
    println!("peak resident memory: {} MiB", peak_bytes >> 20);
    assert!((1..=128 << 20).contains(&peak_bytes));
    let rows = rows(&site);
    assert_eq!(rows.len(), LINES);
    assert_eq!(rows[LINES - 1].line(), normal_form(&line(LINES - 1)));
}

/// `make-books.sh` made the fixture. Of two objects in a bucket, the first's 20 lines are published
/// and recorded. The second's 30 are in an open object, and have a key that has no column yet.
#[test]
fn a_killed_release_with_a_schema_and_books_drains_and_balances() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let fixture = fixtures.join("killed-v3-books");
    let mut site = Site::new();
    copy_folder(&fixture, site.root());
    site.parts = Some(fs::read_to_string(fixtures.join("killed-books.toml")).unwrap());
    let run = |args| Running::spawn(site.command(args).current_dir(site.root())).finish();
    run(&["run", "--once"]).exits(0).says("read 0 events").says(r#"new columns: "shop" string"#);
    let line = |id| format!(r#"{{"id":{id}{}}}"#, if id < 20 { "" } else { r#","shop":"rome""# });
    let expected: Vec<_> = (0..50).map(|id| normal_form(&line(id))).collect();
    assert_eq!(rows(&site).iter().map(|row| row.line()).collect::<Vec<_>>(), expected);
    run(&["audit", "--sink", "lake", "--deep"]).exits(0).says("PASSED: the books balance.");
}
