//! Logs that are edited, mirrored, packed or written anew under their own name.

use std::fs;
use std::process::Command;
use std::time::{Duration, SystemTime};

use crate::site_with;
use crate::taildir::{append, taildir};
use spoolway::harness::{Site, audit, metric, records, wait_for};

const REPEATS: &str = "may have been sent before";

fn shell(site: &Site, script: &str) {
    let status = Command::new("sh").args(["-ec", script]).current_dir(&site.spool).status();
    assert!(status.unwrap().success(), "{script}");
}

/// Returns a site that has read `text` from `app.log`.
fn having_read(text: impl AsRef<[u8]>) -> Site {
    let site = site_with(&taildir("*", ""));
    site.drop_file("app.log", text);
    site.once();
    site
}

#[test]
fn an_edited_or_trimmed_log_is_read_on() {
    for script in [
        "sed -i 1,5d app.log",
        "fallocate --punch-hole --length 4096 app.log",
        "tail -n 500 app.log > ../kept; mv ../kept app.log",
        "tail -n 500 app.log > ../kept; cat ../kept > app.log",
    ] {
        let site = having_read(records(0..1000));
        append(&site, "app.log", records(1000..1010));
        shell(&site, script);
        append(&site, "app.log", records(1010..1020));
        site.once();
        audit(&records(0..1020), &site.published());
    }
}

#[test]
fn a_running_agent_reads_on_after_an_edit_and_counts_what_it_must_repeat() {
    let mut site = site_with(&taildir("*.log", ""));
    let admin = site.with_admin();
    let has_read = |events| metric(admin, "spoolway_source_events_total") == Some(events);
    append(&site, "app.log", records(0..1000));
    let _agent = site.daemon();
    wait_for("the log", || has_read(1000));
    shell(&site, "sed -i 1d app.log");
    append(&site, "app.log", records(1000..1001));
    wait_for("the new line", || has_read(1001));
    assert_eq!(metric(admin, "spoolway_source_possible_repeats_total"), Some(0));
    shell(&site, "tail -n 20 app.log > kept; mv kept app.log");
    wait_for("the repeats", || has_read(1021));
    assert_eq!(metric(admin, "spoolway_source_possible_repeats_total"), Some(20));
}

#[test]
fn a_job_that_writes_the_same_lines_again_is_read_again() {
    for lines in [2, 500] {
        let site = having_read(records(0..lines));
        fs::write(site.spool.join("app.log"), records(0..lines)).unwrap();
        site.once().says(REPEATS);
        site.once();
        assert!(site.published().concat() == records(0..lines).repeat(2));
    }
}

#[test]
fn a_running_agent_tells_a_touch_from_a_rerun() {
    let mut site = site_with(&taildir("*.log", "").replace("'10ms'", "'1h'"));
    let admin = site.with_admin();
    let has_read = |events| metric(admin, "spoolway_source_events_total") == Some(events);
    append(&site, "app.log", "a\nb\n");
    let agent = site.daemon();
    wait_for("the log", || has_read(2));
    shell(&site, "sleep 0.02; touch app.log; sleep 0.02; echo c > other.log");
    wait_for("the other log", || metric(admin, "spoolway_source_events_total") > Some(2));
    agent.terminate().exits(0);
    site.once();
    assert_eq!(site.text(), "a\nb\nc\n");

    shell(&site, "printf 'a\\nb\\n' > app.log; cat app.log > /dev/null; chmod 600 app.log");
    site.once().says(REPEATS);
    assert_eq!(site.text(), "a\nb\nc\na\nb\n");
}

#[test]
fn a_long_log_that_is_written_anew_with_more_lines_is_read_on_with_a_warning() {
    let site = having_read(records(0..1000));
    fs::write(site.root().join("next"), records(0..1010)).unwrap();
    shell(&site, "mv ../next app.log");
    site.once().says("was written anew");
    audit(&records(0..1010), &site.published());
}

#[test]
fn an_old_archive_with_the_banner_of_a_deleted_log_is_read() {
    let banner = "a start-up banner that is longer than half of the archive\n".repeat(3);
    let site = site_with(&taildir("*", ""));
    let live = format!("{banner}{}", "today\n".repeat(20));
    fs::write(site.root().join("app.log.1"), format!("{banner}yesterday\n")).unwrap();
    shell(&site, "touch -d yesterday ../app.log.1");
    append(&site, "app.log", &live);
    site.once();
    shell(&site, "gzip ../app.log.1; mv ../app.log.1.gz .; rm app.log");
    site.once();
    assert_eq!(site.text(), format!("{live}{banner}yesterday\n"));
}

#[test]
fn a_short_mirrored_log_is_read_on_if_it_has_its_originals_time() {
    let site = having_read("a\n");
    let mirror = site.root().join("mirror");
    fs::write(&mirror, "a\nb\n").unwrap();
    let written = SystemTime::now() - Duration::from_secs(5);
    fs::File::open(&mirror).unwrap().set_modified(written).unwrap();
    fs::rename(&mirror, site.spool.join("app.log")).unwrap();
    site.once();
    assert_eq!(site.text(), "a\nb\n");
}

#[test]
fn a_short_copy_that_is_named_like_another_log_is_counted() {
    let site = having_read("a\n");
    shell(&site, "cp app.log other.log; rm app.log");
    site.once().says(REPEATS);
    assert_eq!(site.text(), "a\na\n");
}

#[test]
fn a_copy_under_another_name_that_lacks_the_last_lines_is_counted() {
    let site = having_read("one line\nanother\n");
    shell(&site, "head -n 1 app.log > saved; : > app.log");
    site.once().says(REPEATS);
    assert_eq!(site.text(), "one line\nanother\none line\n");
}

#[test]
fn a_generation_that_no_glob_matches_is_named_if_it_came_while_the_agent_was_stopped() {
    let site = site_with(&taildir("*.log", ""));
    site.drop_file("app.log", "a\n");
    site.once();
    shell(&site, "mv app.log app.log.2; echo b > app.log.1; echo c | tee app.log > app.log.lck");
    let log = site.once().says("app.log.1\" looks like a generation").stderr;
    assert_eq!(log.matches("looks like").count(), 1, "{log}");
}

#[test]
fn a_tarball_is_passed_over() {
    let site = having_read("a\n");
    shell(&site, "tar cf old.tar app.log; tar czf old.tgz app.log");
    site.once().says("old.tar\", which is a tar archive").says("old.tgz\", which is a tar archive");
    assert_eq!(site.text(), "a\n");
}

#[test]
fn an_edit_that_leaves_a_backup_repeats_nothing() {
    let site = having_read(records(0..1000));
    shell(&site, "sed -i.bak 1,5d app.log");
    append(&site, "app.log", records(1000..1010));
    site.once();
    audit(&records(0..1010), &site.published());
}

#[test]
fn a_short_log_that_is_restored_with_its_time_is_not_read_again() {
    let site = having_read("a\n");
    shell(&site, "cp -p app.log ../kept; mv ../kept app.log");
    site.once();
    assert_eq!(site.text(), "a\n");
}

#[test]
fn a_generation_with_the_same_lines_as_the_last_is_read() {
    let site = having_read("backup ok\n");
    shell(&site, "mv app.log app.log.2; echo backup ok > app.log.1; : > app.log");
    site.once();
    assert_eq!(site.text(), "backup ok\n".repeat(2));
}

#[test]
fn jobs_that_share_a_long_banner_are_each_read_whole() {
    let banner = "a line of the banner\n".repeat(800);
    let site = site_with(&taildir("*/out.log", ""));
    let mut logged = String::new();
    for (job, results) in [("a", 300), ("b", 200), ("c", 0), ("d", 1)] {
        shell(&site, &format!("rm -rf ./*; mkdir {job}"));
        let log = format!("{banner}{}", format!("result of {job}\n").repeat(results));
        append(&site, &format!("{job}/out.log"), &log);
        logged += &log;
        site.once();
        assert!(site.text() == logged, "job {job}");
    }
}

#[test]
fn no_log_is_forgotten_while_its_folder_is_missing() {
    let site = site_with(&taildir("disk/*", "forget_after = '1ms'"));
    shell(&site, "mkdir disk; echo a > disk/app.log");
    site.once();
    shell(&site, "mv disk ../away");
    site.once();
    shell(&site, "mv ../away disk");
    site.once();
    assert_eq!(site.text(), "a\n");
}
