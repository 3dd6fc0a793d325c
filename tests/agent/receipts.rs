//! `retire_after = "published"`, and the receipts file.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use spoolway::harness::{LoopDisk, Site, crash_rounds, files_under, free_port, records, wait_for};

const RECEIPTS: &str = "receipts = 'books/receipts.jsonl'";
const DEAD_URL: &str = "agent.toml/not-a-folder";
const QUICK: &str = "path = 'lake'\nroll = { interval = '20ms' }";

fn receipts(site: &Site) -> Vec<Value> {
    let text = fs::read_to_string(site.root().join("books/receipts.jsonl")).unwrap_or_default();
    let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole.map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn counts(published: usize, filtered: usize, rejected: usize) -> Value {
    json!({ "published": published, "filtered": filtered, "rejected": rejected, "missing": 0 })
}

fn source_status(site: &Site) -> Value {
    let status: Value = serde_json::from_str(&site.run(&["status", "--json"]).stdout).unwrap();
    status["sources"][0].clone()
}

#[test]
fn every_line_is_accounted_for_at_every_sink() {
    let mut site = Site::new();
    site.source = format!(
        "{RECEIPTS}\nskip_lines = 1\nmax_line = 20\nmultiline = {{ start = '^[^ ]' }}
        interceptors = [
          {{ type = 'regex_filter', regex = '^#', exclude = true }},
          {{ type = 'columns', count = 2 }},
          {{ type = 'remove_header', names = 'any' }},
        ]"
    );
    site.sink = "format = 'parquet'\ncolumns = [{ name = 'id', type = 'int32' }, { name = 'note' }]
        [sinks.nowhere]\ntype = 'null'\nchannel = 'records'
        [sinks.copy]\ntype = 'object_store'\nchannel = 'records'\nurl = 'copy'\nformat = 'json'
        [sink_groups.any]\nsinks = 'copy'"
        .into();
    let text = b"id,note\n1,a\n and b\n# c\nx,d\n2\n3,this one is far too long\n4,\xff\n5,e";
    site.drop_file("mixed.csv", text);
    site.drop_file("empty.csv", "");
    site.run(&["run", "--once"]).exits(1);

    assert_eq!(
        site.spool_names(),
        ["empty.csv.COMPLETED", "mixed.csv.FAILED", "mixed.csv.FAILED.note"]
    );
    let [mixed, empty] = &receipts(&site)[..] else { panic!("{:?}", receipts(&site)) };
    assert_eq!((&mixed["file"], &mixed["size"]), (&json!("mixed.csv"), &json!(text.len())));
    assert_eq!(mixed["crc32c"], format!("{:08x}", crc_fast::crc32_iscsi(text)));
    assert_eq!(mixed["lines"], 8);
    let expected =
        json!({ "lake": counts(2, 2, 4), "nowhere": counts(4, 2, 2), "any": counts(3, 2, 3) });
    assert_eq!(mixed["sinks"], expected);
    assert_eq!((&empty["lines"], &empty["sinks"]["lake"]), (&json!(0), &counts(0, 0, 0)));
    let copies = files_under(&site.root().join("copy"));
    let copy = copies.iter().find(|path| path.to_string_lossy().ends_with(".jsonl")).unwrap();
    assert!(fs::read_to_string(copy).unwrap().starts_with(r#"{"headers":{},"#));
}

#[test]
fn a_file_stays_until_the_slowest_sink_or_member_has_published_it() {
    for group in ["", "[sink_groups.any]\nsinks = 'lake'"] {
        let mut site = Site::new();
        site.source = "retire_after = 'published'\non_complete = 'delete'".into();
        site.sink =
            format!("{QUICK}\n[sinks.nowhere]\ntype = 'null'\nchannel = 'records'\n{group}");
        site.url = "blocked/out".into();
        let blocked = site.root().join("blocked");
        fs::write(&blocked, "").unwrap();
        let mut agent = site.daemon();
        site.drop_file("a.log", "1\n2\n");
        agent.wait_for_log("cannot publish");
        // By this file's notice, the source has looked at its sinks since they took the first.
        site.drop_file("b.log", "3\n");
        wait_for("both to wait", || source_status(&site).to_string().contains("2 files are read"));
        assert_eq!(site.spool_names(), ["a.log", "b.log"], "{group}");
        fs::remove_file(&blocked).unwrap();
        std::os::unix::fs::symlink(site.root(), &blocked).unwrap();
        wait_for("the files to go", || site.spool_names().is_empty());
        assert_eq!(site.text(), "1\n2\n3\n");
    }
}

#[test]
fn a_file_that_is_taken_away_while_it_waits_still_gets_its_receipt() {
    let mut site = Site::new();
    (site.source, site.sink, site.url) = (RECEIPTS.into(), QUICK.into(), DEAD_URL.into());
    let mut agent = site.daemon();
    site.drop_file("a.log", "1\n2\n");
    agent.wait_for_log("cannot publish");
    agent.kill();
    fs::remove_file(site.spool.join("a.log")).unwrap();
    site.url = "out".into();
    site.once();
    site.once();
    let found: Vec<_> = receipts(&site).iter().map(|it| it["sinks"]["lake"].clone()).collect();
    assert_eq!(found, [counts(2, 0, 0)]);
}

#[test]
fn a_reload_that_mends_the_sink_brings_the_receipt() {
    let mut site = Site::new();
    site.source = format!("{RECEIPTS}\ncsv = {{}}");
    (site.sink, site.url) = (QUICK.into(), DEAD_URL.into());
    let mut agent = site.daemon();
    site.drop_file("a.csv", "id,note\n1,\"two\nlines\"\n2,b\n");
    agent.wait_for_log("cannot publish");
    site.url = "out".into();
    site.run(&["reload"]).exits(0);
    wait_for("the file to be retired", || site.spool.join("a.csv.COMPLETED").exists());
    let found: Vec<_> = receipts(&site).iter().map(|it| it["sinks"]["lake"].clone()).collect();
    assert_eq!(found, [counts(2, 1, 0)]);
}

#[test]
fn a_kept_file_gets_one_receipt_and_another_when_it_grows() {
    let mut site = Site::new();
    site.source = format!("{RECEIPTS}\non_complete = 'keep'\nsettle = 0");
    site.drop_file("a.log", "1\n2\n");
    site.once();
    let path = site.root().join("books/receipts.jsonl");
    let torn = fs::read_to_string(&path).unwrap() + r#"{"id":"00"#;
    fs::write(&path, torn).unwrap();
    site.once();
    fs::write(site.spool.join("a.log"), "1\n2\n3\n").unwrap();
    site.once();
    let found: Vec<_> = receipts(&site).iter().map(|it| it["sinks"]["lake"].clone()).collect();
    assert_eq!(found, [counts(2, 0, 0), counts(3, 0, 0)]);
    fs::remove_file(&path).unwrap();
    site.once();
    assert!(!path.exists(), "a rotated file got its receipts again");
}

#[test]
fn a_receipt_is_not_repeated_when_a_crash_loses_all_that_followed_it() {
    let mut site = Site::new();
    site.source = RECEIPTS.into();
    site.drop_file("a.log", "1\n2\n");
    let books = site.root().join("books");
    let saved = site.root().join("saved");
    fs::write(&books, "").unwrap();
    site.run(&["run", "--once"]).exits(1).says("receipts.jsonl");
    assert_eq!(site.spool_names(), ["a.log"], "it was retired without its receipt");
    assert!(Command::new("cp").arg("-a").args([&site.data, &saved]).status().unwrap().success());
    fs::remove_file(&books).unwrap();
    site.once();

    fs::remove_dir_all(&site.data).unwrap();
    fs::rename(saved, &site.data).unwrap();
    fs::rename(site.spool.join("a.log.COMPLETED"), site.spool.join("a.log")).unwrap();
    site.once();
    assert_eq!((receipts(&site).len(), site.text().as_str()), (1, "1\n2\n"));
    assert_eq!(site.spool_names(), ["a.log.COMPLETED"]);
}

#[test]
fn lines_that_a_peer_refuses_count_as_rejected() {
    let mut peer = Site::new();
    let port = free_port();
    peer.set_source(&format!("type = 'http'\nlisten = {port}\nformat = 'lines'\nmax_request = 64"));
    let _peer = peer.daemon();
    let mut site = Site::new();
    site.source = RECEIPTS.into();
    site.sink =
        format!("[sinks.web]\ntype = 'http'\nchannel = 'records'\nurl = 'http://127.0.0.1:{port}'");
    site.drop_file("a.log", format!("1\n{}\n3\n", "x".repeat(100)));
    site.once();
    assert_eq!(
        receipts(&site)[0]["sinks"],
        json!({ "lake": counts(3, 0, 0), "web": counts(2, 0, 1) })
    );
}

#[test]
fn lines_that_a_full_optional_channel_goes_without_are_missing() {
    let mut site = Site::new();
    site.source = format!("{RECEIPTS}\noptional_channels = 'spare'");
    site.sink = format!(
        "{QUICK}\n[channels.spare]\ncapacity = '64KiB'
        [sinks.copy]\ntype = 'object_store'\nchannel = 'spare'\nurl = '{DEAD_URL}'"
    );
    let parts = site.default_parts().replace("['records']", "['records', 'spare']");
    site.parts = Some(parts.clone());
    let agent = site.daemon();
    site.drop_file("a.log", records(0..2000));
    wait_for("the file to wait", || source_status(&site).to_string().contains("1 file is read"));
    agent.kill();
    site.parts = Some(parts.replace(DEAD_URL, "copy"));
    site.once();
    let copies = files_under(&site.root().join("copy"));
    let copied: usize =
        copies.iter().map(|it| fs::read_to_string(it).unwrap().lines().count()).sum();
    assert!((1..2000).contains(&copied), "{copied}");
    let copy =
        json!({ "published": copied, "filtered": 0, "rejected": 0, "missing": 2000 - copied });
    assert_eq!(receipts(&site)[0]["sinks"], json!({ "lake": counts(2000, 0, 0), "copy": copy }));
}

#[test]
fn once_retires_its_last_files_after_it_has_written_earlier_receipts() {
    let mut site = Site::new();
    site.source = format!("{RECEIPTS}\nsettle = 0");
    site.sink = "path = 'lake'\nroll.count = 2".into();
    (0..20).for_each(|file| drop(site.drop_file(format!("{file}.log"), "1\n2\n")));
    site.drop_file("last.log", "3\n");
    let writer = fs::File::options().append(true).open(site.spool.join("last.log")).unwrap();
    let agent = site.start(&["run", "--once"]);
    wait_for("the first receipts", || receipts(&site).len() == 20);
    drop(writer);
    agent.finish().exits(0);
    assert_eq!(receipts(&site).len(), 21);
    assert!(site.spool.join("last.log.COMPLETED").exists());
}

#[test]
fn a_bad_file_that_is_kept_counts_as_failed_after_a_restart_too() {
    let mut site = Site::new();
    site.source = "on_complete = 'keep'\nmax_line = 4".into();
    site.drop_file("bad.log", "1\ntoo long\n");
    site.drop_file("good.log", "2\n");
    site.run(&["run", "--once"]).exits(1);
    let _agent = site.daemon();
    wait_for("the file to count", || source_status(&site)["files_set_aside"] == 1);
    wait_for("its name", || {
        source_status(&site)["failed_files"] == json!([site.spool.join("bad.log")])
    });
}

#[test]
fn receipts_that_could_not_be_exact_are_refused() {
    let mut site = Site::new();
    let second =
        format!("[sources.b]\ntype = 'spooldir'\ndir = 'out'\nchannels = 'records'\n{RECEIPTS}");
    for (keys, cause) in [
        (format!("{RECEIPTS}\nretire_after = 'synced'"), "retire_after = \"published\""),
        ("receipts = 'spool/receipts.jsonl'".to_owned(), "outside `dir`"),
        (format!("{RECEIPTS}\n{second}"), "a file of its own"),
    ] {
        site.source = keys;
        site.run(&["check"]).exits(2).says(cause);
    }
}

/// The source drops some lines, the sink rejects some, and a second channel lags after a kill.
fn kill_and_audit(site: &mut Site, kills: u32, on_complete: &str, disks: &[LoopDisk]) {
    let lines = 300;
    site.source = format!(
        "{RECEIPTS}\non_complete = '{on_complete}'
        interceptors = [
          {{ type = 'regex_filter', regex = ',ko$', exclude = true }},
          {{ type = 'regex_extractor', regex = ',(?<timestamp>ja)$' }},
        ]"
    );
    site.channel = "capacity = '256KiB'\n[channels.second]\ncapacity = '1MiB'".into();
    site.sink = "path = '%Y'\nroll = { count = 100 }
        [sinks.nowhere]\ntype = 'null'\nchannel = 'second'"
        .into();
    site.parts = Some(site.default_parts().replace("['records']", "['records', 'second']"));
    let sent = crash_rounds(site, kills, lines, |_, rng| {
        if rng.bool() {
            disks.iter().for_each(LoopDisk::cut_power);
        }
    });
    disks.iter().for_each(LoopDisk::cut_power);

    let mut found = receipts(site);
    assert_eq!(found.len(), sent.iter().filter(|byte| **byte == b'\n').count() / lines as usize);
    found
        .sort_by_key(|it| it["file"].as_str().unwrap().replace(".log", "").parse::<u64>().unwrap());
    let mut total = 0;
    for (file, receipt) in (0..).zip(&found) {
        let text = String::from_utf8(records(file * lines..(file + 1) * lines)).unwrap();
        let [filtered, rejected] = [",ko\n", ",ja\n"].map(|end| text.matches(end).count());
        let kept = lines as usize - filtered;
        let lake = counts(kept - rejected, filtered, rejected);
        assert_eq!(receipt["file"], format!("{file}.log"));
        assert_eq!(receipt["sinks"], json!({ "lake": lake, "nowhere": counts(kept, filtered, 0) }));
        total += kept - rejected;
    }
    assert_eq!(site.text().lines().count(), total);
    let left = site.spool_names().iter().filter(|name| name.ends_with(".log")).count();
    assert_eq!(left, if on_complete == "keep" { found.len() } else { 0 });
}

#[test]
fn kills_leave_one_exact_receipt_for_each_file() {
    kill_and_audit(&mut Site::new(), 6, "delete", &[]);
}

#[test]
#[ignore = "needs root and loop devices"]
fn power_cuts_leave_one_exact_receipt_for_each_file() {
    for on_complete in ["rename", "delete", "keep"] {
        let mut site = Site::new();
        let books = site.root().join("books");
        fs::create_dir(&books).unwrap();
        // One each, so that no journal covers for a missing sync on another.
        let disks =
            [&site.spool, &site.data, &site.out, &books].map(|it| LoopDisk::mount_on(it, 32 << 20));
        kill_and_audit(&mut site, 20, on_complete, &disks);
    }
}

#[test]
fn blank_lines_of_json_are_passed_over_and_keys_without_a_column_are_named() {
    let mut site = Site::new();
    site.source = RECEIPTS.into();
    site.sink =
        "format = 'parquet'\ninput = 'json'\ncolumns = [{ name = 'id' }]\nroll.count = 2".into();
    site.drop_file(
        "a.log",
        "\n{\"id\":1,\"more\":2}\n \n{\"id\":2}\n\n{\"id\":3,\"more\":4}\n\n\n",
    );
    site.drop_file("b.log", "\n\n");
    site.once().says("published 3 events").says(r#"no column takes "more" (2 values)"#);
    assert_eq!((site.objects().len(), site.rejected()), (2, Vec::new()));
    let found: Vec<_> =
        receipts(&site).iter().map(|receipt| receipt["sinks"]["lake"].clone()).collect();
    assert_eq!(found, [counts(8, 0, 0), counts(2, 0, 0)]);
}

#[test]
fn events_that_a_script_adds_do_not_hide_those_that_it_drops() {
    let mut site = Site::new();
    let script = "function process(e) if tonumber(e.body) % 2 == 0 then return {e, e, e} end return false end";
    site.source = format!("{RECEIPTS}\ninterceptors = [{{ type = 'lua', script = '{script}' }}]");
    site.drop_file("a.log", (0..100).map(|number| format!("{number}\n")).collect::<String>());
    site.once();
    let [receipt] = &receipts(&site)[..] else { panic!("{:?}", receipts(&site)) };
    let mut expected = counts(150, 50, 0);
    expected["added"] = json!(100);
    assert_eq!((&receipt["lines"], &receipt["sinks"]["lake"]), (&json!(100), &expected));
}
