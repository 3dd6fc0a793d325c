//! `_SUCCESS` markers.

use std::fs;

use crate::support::{Site, wait_for};

/// A file's name is its events' time.
fn site(grace: &str) -> Site {
    let mut site = Site::new();
    site.source = "basename_header = 'timestamp'".into();
    site.sink = format!(
        "path = 'year=%Y/'\nroll = {{ interval = '1d' }}\nsuccess = {{ grace = '{grace}' }}"
    );
    site
}

const IN_2024: &str = "1709622489123";
const IN_2100: &str = "4107542400000";

#[test]
fn once_marks_the_buckets_that_have_ended() {
    let site = site("1h");
    site.drop_file(IN_2024, "past\n");
    site.drop_file(IN_2100, "future\n");
    site.once().says("2 events in 2 objects");
    assert_eq!(fs::read(site.out.join("year=2024/_SUCCESS")).unwrap(), b"");
    assert!(!site.out.join("year=2100/_SUCCESS").exists());

    site.drop_file(IN_2024, "late\n");
    site.once();
    assert_eq!(site.text(), "past\nlate\nfuture\n");
}

#[test]
fn a_marker_follows_its_objects_and_waits_across_a_restart() {
    let mut site = site("1h");
    let agent = site.daemon();
    site.drop_file(IN_2024, "past\n");
    wait_for("the file to be read", || site.spool_names()[0].ends_with(".COMPLETED"));
    agent.terminate().exits(0);
    let marker = site.out.join("year=2024/_SUCCESS");
    assert!(site.text() == "past\n" && !marker.exists(), "marked within the grace period");

    site.sink = site.sink.replace("'1h'", "'100ms'");
    let _agent = site.daemon();
    wait_for("the marker", || marker.exists());
    site.drop_file("1609622489123", "older\n");
    wait_for("the second marker", || site.out.join("year=2021/_SUCCESS").exists());
    assert_eq!(site.text(), "older\npast\n");
}

#[test]
fn no_marker_while_an_object_of_the_bucket_fails() {
    let mut site = site("0");
    site.sink += "\nfile_prefix = 'blocked/part'";
    fs::create_dir(site.out.join("year=2024")).unwrap();
    fs::write(site.out.join("year=2024/blocked"), "").unwrap();
    site.drop_file(IN_2024, "past\n");
    site.run(&["run", "--once", "--timeout", "1s"]).exits(1);
    assert!(!site.out.join("year=2024/_SUCCESS").exists());
    fs::remove_file(site.out.join("year=2024/blocked")).unwrap();
    site.once();
    assert!(site.text() == "past\n" && site.out.join("year=2024/_SUCCESS").exists());
}
