//! The `object_store` source, over a local folder.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, SystemTime};

use crate::{by_folder, site_with};
use spoolway::harness::{BY_COUNT, Site, audit, crash_rounds, files_under, records, wait_for};

const SOURCE: &str = "type = 'object_store'\nurl = 'spool'";

fn put(site: &Site, name: &str, body: impl AsRef<[u8]>) {
    fs::create_dir_all(site.spool.join(name).parent().unwrap()).unwrap();
    site.drop_file(name, body);
}

fn sorted_lines(site: &Site) -> Vec<String> {
    let mut lines: Vec<_> = site.text().lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

#[test]
fn kills_lose_and_repeat_no_line_of_an_object() {
    let mut site = site_with(&format!("{SOURCE}\nremember = 2"));
    let sent = crash_rounds(&mut site, 6, 5000, |_, _| {});
    audit(&sent, &site.published());
}

#[test]
fn only_data_is_read_and_the_store_stays_as_it_is() {
    let keys = "include = '2027-01-0[2-3]'\nexclude = '*.md'\nbasename_header = 'name'";
    let mut site = Site::new();
    site.sink = "path = '%{name}'".to_owned();
    site.set_source(&format!("{SOURCE}\n{keys}"));
    put(&site, "2027-01-02/a", "\u{feff}one\r\ntwo");
    put(&site, "2027-01-03/_hour=1/b", "three\n");
    put(&site, "2027-01-03/empty", "");
    for name in ["_SUCCESS", "_rejected/a", "_audit/a", ".a.crc", "a.tmp", "a._COPYING_", "a.md"] {
        put(&site, &format!("2027-01-02/{name}"), "no data\n");
    }
    put(&site, "2027-01-04/a", "another day\n");
    let before = site.spool_names();
    site.run(&["check", "--connect"]).exits(0).says("source records: connected");
    site.once().says("read 3 events from 2 files");
    site.once().says("read 0 events");
    let expected = [("a", "one\ntwo\n"), ("b", "three\n")];
    assert_eq!(by_folder(&site), expected.map(|(name, text)| (name.to_owned(), text.to_owned())));
    assert_eq!(site.spool_names(), before);
}

/// Returns the extension and the content of the object that a sink with these keys makes of `text`.
fn published_with(keys: &str, text: &[u8]) -> (String, Vec<u8>) {
    let mut writer = Site::new();
    writer.sink = keys.to_owned();
    writer.drop_file("a.log", text);
    writer.once();
    let extension = writer.objects()[0].extension().unwrap().to_str().unwrap().to_owned();
    (extension, writer.published().remove(0))
}

#[test]
fn what_the_sink_packs_is_unpacked_and_a_cut_copy_is_mended() {
    let site = site_with(SOURCE);
    let mut sent = Vec::new();
    let mut whole_copies = Vec::new();
    for (number, codec) in (0..).zip(["gzip", "zstd", "bzip2", "deflate", "snappy", "lz4"]) {
        let text = records(number * 2000..(number + 1) * 2000);
        let (extension, packed) = published_with(&format!("compression = '{codec}'"), &text);
        // Firehose gives a packed object no extension.
        let name = if codec == "gzip" { "a".to_owned() } else { format!("a.{extension}") };
        put(&site, &name, &packed[..packed.len() * 3 / 4]);
        whole_copies.push((name, packed));
        sent.extend(text);
    }
    site.run(&["run", "--once"]).exits(1).says("6 files FAILED").says("cannot be read");
    whole_copies.iter().for_each(|(name, packed)| put(&site, name, packed));
    site.once();
    audit(&sent, &site.published());
}

#[test]
fn what_is_not_text_is_named_once_and_the_rest_flows() {
    let site = site_with(&format!("{SOURCE}\nmax_line = 20"));
    let columns = "columns = [{ name = 'a', type = 'string' }]";
    put(&site, "a", published_with(&format!("format = 'parquet'\n{columns}"), b"x\n").1);
    put(&site, "b", published_with("format = 'avro'", b"x\n").1);
    put(&site, "c", published_with("compression = 'lzop'", b"x\n").1);
    put(&site, "d", "PAR1 is text\na line of more than twenty bytes\n");
    site.drop_file(OsStr::from_bytes(b"caf\xe9"), "unreachable\n");
    let mut run = site.run(&["run", "--once"]).exits(1);
    for words in ["a Parquet file", "an Avro container", "lzop", "not UTF-8", "`max_line`"] {
        run = run.says(words);
    }
    site.once();
    assert_eq!(site.text(), "PAR1 is text\n");
    assert_eq!(site.rejected_bodies(), b"a line of more than \n");
}

#[test]
fn a_new_version_gives_only_what_is_new_and_a_writer_is_waited_for() {
    let site = site_with(&format!("{SOURCE}\npoll_interval = '20ms'"));
    for name in ["touched", "grown", "replaced"] {
        put(&site, name, format!("{name} 1\n"));
    }
    site.once();
    let mut writer = File::create(site.spool.join("slow")).unwrap();
    writer.write_all(b"slow").unwrap();
    put(&site, "touched", "touched 1\n");
    put(&site, "grown", "grown 1\ngrown 2\n");
    put(&site, "replaced", "replaced 2\n");
    let agent = site.daemon();
    let channel_has = |text: &str| {
        let contents = files_under(&site.data).into_iter().flat_map(fs::read);
        contents.into_iter().any(|bytes| memchr::memmem::find(&bytes, text.as_bytes()).is_some())
    };
    wait_for("the replacement", || channel_has("replaced 2"));
    writer.write_all(b" 1\n").unwrap();
    drop(writer);
    agent.terminate().exits(0);
    site.once();
    let expected = ["grown 1", "grown 2", "replaced 1", "replaced 2", "slow 1", "touched 1"];
    assert_eq!(sorted_lines(&site), expected);
}

#[test]
fn an_old_store_is_read_whole_and_an_arrival_behind_the_horizon_is_counted() {
    let site = site_with(&format!("{SOURCE}\nremember = 4"));
    let mut sent = Vec::new();
    for number in 0..30 {
        sent.extend(site.drop_file(format!("log.{number}"), records(number..number + 1)));
    }
    site.once().says("from 30 files");
    fs::remove_file(site.spool.join("log.9")).unwrap();
    let late = site.spool.join("late");
    let date = |age| File::open(&late).unwrap().set_modified(SystemTime::now() - age).unwrap();
    fs::write(&late, "late\n").unwrap();
    date(Duration::from_secs(86_400));
    site.run(&["run", "--once"]).exits(1).says("are not read: 1 in all");
    site.once().says("read 0 events");
    date(Duration::ZERO);
    site.once();
    sent.extend(b"late\n");
    audit(&sent, &site.published());
}

#[test]
fn a_source_may_not_read_what_is_made_of_its_own_events() {
    let mut site = Site::new();
    site.sink = "path = 'table/%Y-%m-%d'".to_owned();
    let yesterday = (jiff::Timestamp::now() - Duration::from_secs(86_400)).strftime("%Y-%m-%d");
    for (keys, code) in [
        ("url = 'out'".to_owned(), 2),
        (format!("url = 'out/table/{yesterday}'"), 2),
        (format!("url = 'out'\ninclude = 'table/{yesterday}'"), 2),
        ("url = 'out/raw'".to_owned(), 0),
        ("url = 'out'\nexclude = 'table'".to_owned(), 0),
    ] {
        site.set_source(&format!("type = 'object_store'\n{keys}"));
        let run = site.run(&["check"]).exits(code);
        assert_eq!(run.stderr.contains("again and again"), code == 2, "{keys}");
    }
    let stage = |from: &str, to: &str| {
        format!(
            "[sources.{from}]\ntype = 'object_store'\nurl = '{from}'\nchannels = '{from}'\n\
             [channels.{from}]\n\
             [sinks.{to}]\ntype = 'object_store'\nchannel = '{from}'\nurl = '{to}'\n{BY_COUNT}\n"
        )
    };
    site.parts = Some(stage("raw", "clean") + &stage("clean", "table"));
    site.run(&["check"]).exits(0);
    site.parts = Some(stage("raw", "clean") + &stage("clean", "raw"));
    site.run(&["check"]).exits(2).says("again and again");
}

#[test]
fn the_line_rules_of_files_apply_to_objects() {
    let site = site_with(&format!("{SOURCE}\njson = {{ array = 'Records' }}"));
    put(&site, "trail.json", "{\"Records\": [{\"a\":1},\n{\"a\":2}]}");
    site.once();
    assert_eq!(site.text(), "{\"a\":1}\n{\"a\":2}\n");
}

#[test]
fn a_json_array_that_ends_between_two_elements_fails_until_it_is_whole() {
    let site = site_with(&format!("{SOURCE}\njson = {{}}"));
    put(&site, "a.json", "[{\"a\":1},");
    site.run(&["run", "--once"]).exits(1).says("its JSON is cut short");
    put(&site, "a.json", "[{\"a\":1},{\"a\":2}]");
    site.once();
    assert_eq!(sorted_lines(&site), ["{\"a\":1}", "{\"a\":2}"]);
}

#[test]
fn a_missing_folder_fails_the_check() {
    let site = site_with("type = 'object_store'\nurl = 'nowhere'");
    site.run(&["check", "--connect"]).exits(1).says("no such folder");
}

#[test]
fn a_bucket_is_marked_once_every_object_is_read() {
    let mut site = Site::new();
    site.source = "interceptors = [{ type = 'event_time', column = 4, format = 'epoch_s' }]".into();
    site.sink = "success = { grace = '0s' }".to_owned();
    site.set_source(SOURCE);
    put(&site, "a", records(0..1));
    site.once();
    assert!(files_under(&site.out).iter().any(|file| file.ends_with("_SUCCESS")));
}

#[test]
fn a_line_that_an_earlier_version_had_cut_is_read_whole() {
    let site = site_with(SOURCE);
    let versions = [
        ("cut", "p,1\nq,1", "p,1\nq,100\nr,2\n"),
        ("lf", "a", "a\nb"),
        ("crlf", "c\r\nd", "c\r\nd\r\ne\r\n"),
        ("same", "f", "f"),
    ];
    versions.iter().for_each(|(name, first, _)| put(&site, name, first));
    site.once();
    versions.iter().for_each(|(name, _, second)| put(&site, name, second));
    site.run(&["run", "--once"]).says("in the middle of line 2");
    site.once().says("read 0 events");
    assert_eq!(sorted_lines(&site), ["a", "b", "c", "d", "e", "f", "p,1", "q,1", "q,100", "r,2"]);
}

#[test]
fn a_json_element_that_was_cut_is_read_from_the_whole_copy_and_the_audit_recovers() {
    let mut site = Site::new();
    site.sink = "path = 'lake'\naudit = true".into();
    site.set_source(&format!("{SOURCE}\njson = {{}}"));
    put(&site, "a.json", "[{\"a\":1},{\"a\":2");
    site.run(&["run", "--once"]).exits(1);
    site.once().says("cannot be read to their end: 1");
    assert_eq!(site.books(&[]).fail_for(&["lost", "rejected"]).sum("broken_files"), 1);
    put(&site, "a.json", "[{\"a\":1},{\"a\":22},{\"a\":3}]");
    site.once();
    assert_eq!(site.rejected_bodies(), b"{\"a\":2\n");
    site.books(&[]).fail_for(&["rejected"]).show(&[("read", 4), ("published", 3), ("rejected", 1)]);
    let day = files_under(&site.out.join("lake")).into_iter().flat_map(fs::read_to_string);
    assert_eq!(day.collect::<String>(), "{\"a\":1}\n{\"a\":22}\n{\"a\":3}\n");
}

#[test]
fn a_file_is_read_once_however_many_links_lead_to_it() {
    let site = site_with(SOURCE);
    put(&site, "day/a.gz", "unpacked\n");
    put(&site, "..data/b", "hidden\n");
    for (link, target) in
        [("current", "day"), ("latest", "day/a.gz"), ("b", "..data/b"), ("day/up", "..")]
    {
        std::os::unix::fs::symlink(target, site.spool.join(link)).unwrap();
    }
    site.once();
    assert_eq!(sorted_lines(&site), ["hidden", "unpacked"]);
}

#[test]
fn globs_that_select_nothing_are_pointed_out() {
    let site = site_with(&format!("{SOURCE}\ninclude = '2027-13-01'"));
    put(&site, "2027-01-13/a", "one\n");
    site.once().says("selects none of the 1 objects");
}
