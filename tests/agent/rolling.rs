//! Names, roll rules and several parts in one agent.

use std::fs;
use std::path::Path;

use spoolway::harness::{Running, Site, audit, files_under, records, spoolway, wait_for};

fn line_counts(site: &Site) -> Vec<usize> {
    site.published().iter().map(|body| memchr::memchr_iter(b'\n', body).count()).collect()
}

#[test]
fn rolls_by_count_across_files_in_arrival_order() {
    let site = Site::new();
    let sent = [
        site.drop_file("z.log", records(0..12_500)),
        site.drop_file("a.log", records(12_500..13_224)),
    ]
    .concat();
    site.once().says("published 13224 events in 14 objects");
    assert!(site.published().concat() == sent);
    assert_eq!(line_counts(&site), [vec![1000; 13], vec![224]].concat());
    assert_eq!(site.spool_names(), ["a.log.COMPLETED", "z.log.COMPLETED"]);
    site.once().says("published 0 events");
    assert_eq!(site.objects().len(), 14);
}

#[test]
fn size_counts_bodies_and_the_crossing_event_stays() {
    let mut site = Site::new();
    site.sink = "path = ''\nroll = { size = 10 }".into();
    site.drop_file("a.log", "12345\n67890\nabcdefghi\nXYZ\nend\n");
    site.once();
    assert_eq!(site.published(), [&b"12345\n67890\n"[..], b"abcdefghi\nXYZ\n", b"end\n"]);
}

#[test]
fn names_follow_the_example() {
    let mut site = Site::new();
    site.source =
        "interceptors = [{ type = 'static', key = 'timestamp', value = '1524792841496' }]".into();
    site.sink = "path = '%Y-%m-%d/%H%M'\nround = '10m'\ntime_zone = 'local'\nfile_prefix = 'transaction_log'".into();
    site.drop_file("a.log", "sale\n");
    Running::spawn(site.command(&["run", "--once"]).env("TZ", "Asia/Shanghai")).finish().exits(0);
    let name = regex::Regex::new(r"^2018-04-27/0930/transaction_log\.\d{13}$").unwrap();
    assert!(name.is_match(&site.object_names().concat()), "{:?}", site.object_names());
}

#[test]
fn the_end_of_a_bucket_seals_its_object() {
    let mut site = Site::new();
    site.sink = "path = '%s'\nround = '1s'\nroll = { interval = 0 }".into();
    let _agent = site.daemon();
    site.drop_file("a.log", "sale\n");
    wait_for("the bucket to end", || site.text() == "sale\n");
}

#[test]
fn an_unusable_timestamp_is_rejected_and_kept() {
    let mut site = Site::new();
    site.source = "basename_header = 'timestamp'".into();
    site.sink = "path = '%Y'".into();
    site.drop_file("soon", "bad\n");
    site.drop_file("1709622489123", "good\n");
    site.once().says("rejected 1 event as bad_timestamp");
    assert_eq!((site.text(), site.rejected_bodies()), ("good\n".to_owned(), b"bad\n".to_vec()));
    assert!(site.object_names()[0].starts_with("2024/"));
}

#[test]
fn a_channel_smaller_than_any_roll_rule_still_drains() {
    for roll in ["{ size = '1GiB', interval = '1d' }", "{ count = 0, size = 0, interval = 0 }"] {
        let mut site = Site::new();
        (site.channel, site.sink) =
            ("capacity = '64KiB'".into(), format!("path = ''\nroll = {roll}"));
        let sent = [
            site.drop_file("a.log", records(0..3000)),
            site.drop_file("b.log", [vec![b'x'; 200_000], vec![b'\n']].concat()),
        ];
        site.once();
        audit(&sent.concat(), &site.published());
    }
}

#[test]
fn each_sink_of_each_channel_gets_every_event() {
    let mut site = Site::new();
    fs::create_dir(site.root().join("more")).unwrap();
    let sink = |name, channel| {
        format!(
            "[sinks.{name}]\ntype = 'object_store'\nchannel = '{channel}'\nurl = 'out/{name}'\n"
        )
    };
    site.parts = Some(format!(
        "[sources.one]\ntype = 'spooldir'\ndir = 'spool'\nchannels = ['a', 'b']\n\
         [sources.two]\ntype = 'spooldir'\ndir = 'more'\nchannels = 'b'\nsettle = 0\n\
         [channels.a]\n[channels.b]\n{}{}{}",
        sink("first", "a"),
        sink("second", "a"),
        sink("both", "b")
    ));
    let one = site.drop_file("a.log", records(0..2000));
    fs::write(site.root().join("more/b.log"), records(2000..3000)).unwrap();
    site.once();
    let read = |name| {
        files_under(&site.out.join(name))
            .iter()
            .map(|path| fs::read(path).unwrap())
            .collect::<Vec<_>>()
    };
    audit(&one, &read("first"));
    audit(&one, &read("second"));
    audit(&records(0..3000), &read("both"));
}

#[test]
fn the_quickstart_ships_its_samples_once() {
    let site = Site::new();
    let own = Path::new(env!("CARGO_MANIFEST_DIR")).join("config");
    fs::create_dir(site.root().join("config")).unwrap();
    fs::copy(own.join("quickstart.toml"), site.root().join("config/quickstart.toml")).unwrap();
    std::os::unix::fs::symlink(own.join("samples"), site.root().join("config/samples")).unwrap();
    let run = || {
        let arguments = ["run", "--config", "config/quickstart.toml", "--once"];
        Running::spawn(spoolway().args(arguments).current_dir(site.root())).finish().exits(0)
    };
    run().says("published 3500 events").says("quickstart-output/lake/");
    run().says("published 0 events");
    let read = |folder: &Path| {
        let mut files = files_under(folder);
        files.retain(|path| !path.starts_with(folder.join("_audit")));
        files.iter().map(|path| fs::read(path).unwrap()).collect::<Vec<_>>()
    };
    audit(&read(&own.join("samples")).concat(), &read(&site.root().join("quickstart-output/lake")));
    let arguments = ["audit", "--config", "config/quickstart.toml", "--sink", "lake"];
    let books = Running::spawn(spoolway().args(arguments).current_dir(site.root())).finish();
    assert!(books.exits(0).stdout.contains("3,500"));
}

#[test]
fn too_many_buckets_in_turn_are_named_as_the_cause_of_small_objects() {
    let mut site = Site::new();
    site.source = "interceptors = [{ type = 'regex_extractor', regex = '(?<user>.+)' }]".into();
    site.sink = "path = '%{user}'".into();
    // Nothing needs to be published.
    site.url = "agent.toml/not-a-folder".into();
    site.drop_file("a.log", (0..21_000).map(|user| format!("{user}\n")).collect::<String>());
    site.daemon().wait_for_log("events go to 20000 or more buckets in turn");
}
