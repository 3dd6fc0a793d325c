//! `spoolway replay`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Instant;

use spoolway::harness::{
    Finished, Hdfs, Minio, Site, copy_folder, files_under, free_port, wait_for,
};

const JSON: &str = "rejected_format = 'json'";

fn replay(site: &Site, sink: &str) -> Finished {
    site.run(&["replay", "--sink", sink])
}

/// Each line in the objects below `out/folder`, after the name of its object's folder. Sorted.
fn lines(site: &Site, folder: &str) -> Vec<String> {
    let objects = site.object_names().into_iter().zip(site.published());
    let mut lines = Vec::new();
    for (name, text) in objects.filter(|(name, _)| name.starts_with(folder)) {
        let place = name.rsplit_once('/').unwrap().0;
        lines
            .extend(String::from_utf8(text).unwrap().lines().map(|line| format!("{place} {line}")));
    }
    lines.sort();
    lines
}

/// A source with these keys, and a sink `out/NAME` for each name, channel and further keys.
fn wire(site: &mut Site, source: &str, sinks: &[(&str, &str, &str)]) {
    let mut channels: Vec<_> = sinks.iter().map(|(_, channel, _)| *channel).collect();
    channels.dedup();
    let mut parts = format!(
        "[sources.in]\ntype = 'spooldir'\ndir = 'spool'\nchannels = {channels:?}\n{source}\n"
    );
    parts.extend(channels.iter().map(|name| format!("[channels.{name}]\n")));
    parts.extend(sinks.iter().map(|(name, channel, keys)| {
        format!("[sinks.{name}]\ntype = 'object_store'\nchannel = '{channel}'\nurl = 'out/{name}'\n{JSON}\n{keys}\n")
    }));
    site.parts = Some(parts);
}

#[test]
fn a_replay_gives_what_the_mended_config_gives_from_the_start() {
    let swap = "{ type = 'columns', keep = [2, 1, 3], headers = { shop = 1 } }";
    let number = "{ type = 'columns', numbers = [1] }";
    let mend = "{ type = 'search_replace', regex = 'n/a', replacement = '0' }";
    let double = "{ type = 'search_replace', regex = 'o', replacement = 'oo' }";
    let stamp = |value: &str| format!("{{ type = 'static', key = 'k', value = '{value}' }}");
    let keys = |encoding: &str, chain: &[&str]| {
        format!(
            "skip_lines = 1\nencoding = '{encoding}'\non_undecodable = 'reject'\n\
             basename_header = 'name'\ninterceptors = [{}]",
            chain.join(",")
        )
    };
    let text = b"shop,sum,note\noslo,1,no\nrome,n/a,no\n\xb1\xb1\xbe\xa9,n/a,no\n";
    let mended = keys("gbk", &[swap, mend, number, double, &stamp("new")]);
    let with = |source: &str| {
        let mut site = Site::new();
        (site.source, site.sink) =
            (source.into(), format!("path = '%{{shop}}'\nformat = 'json'\n{JSON}"));
        site.drop_file("a.csv", text);
        site.once();
        site
    };
    let expected = lines(&with(&mended), "");
    assert_eq!(expected.len(), 3);
    for encoding in ["gbk", "utf-8"] {
        let mut site = with(&keys(encoding, &[swap, number, double, &stamp("old")]));
        let kept = site.rejected();
        replay(&site, "lake")
            .exits(0)
            .says("replayed 0 events")
            .says("still rejected as bad_number");
        site.source = mended.clone();
        site.run(&["replay", "--sink", "lake", "--dry-run"]).exits(0).says("would replay 2 events");
        assert_eq!(lines(&site, "").len(), 1);
        replay(&site, "lake").exits(0).says("replayed 2 events");
        replay(&site, "lake").exits(0).says("2 events replayed before");
        site.once();
        let replayed = |all: &[String]| {
            all.iter().filter(|line| !line.starts_with("oslo")).cloned().collect::<Vec<_>>()
        };
        assert_eq!(replayed(&lines(&site, "")), replayed(&expected), "{encoding}");
        assert_eq!(lines(&site, "").len(), 3);
        assert_eq!(site.rejected(), kept);
    }
}

#[test]
fn a_running_agent_gives_events_only_to_the_sink_that_lacked_them() {
    let mut site = Site::new();
    let source = "interceptors = [{ type = 'columns', headers = { timestamp = 1 } }]";
    let plain = ("a", "c", "path = 'all'\nroll.count = 1");
    wire(&mut site, source, &[plain, ("b", "c", "path = '%Y'\nroll.count = 1")]);
    site.drop_file("a.log", "soon\n");
    let agent = site.daemon();
    let kept = || files_under(&site.out.join("b/_rejected"));
    wait_for("the record", || !kept().is_empty());
    // As if it had waited for years.
    let mut record: serde_json::Value =
        serde_json::from_slice(&fs::read(&kept()[0]).unwrap()).unwrap();
    record["arrival_ms"] = 1_000_000_000_000_i64.into();
    fs::write(&kept()[0], record.to_string()).unwrap();

    wire(&mut site, source, &[plain, ("b", "c", "path = '%Y'\ntime = 'arrival'")]);
    replay(&site, "b").exits(1).says("spoolway reload");
    site.run(&["reload"]).exits(0);
    let other = site.run(&["replay", "--sink", "b", "--reason", "other"]).exits(0);
    other.says("replayed 0 events").says("no event is kept as \"other\", only as bad_timestamp");
    site.run(&["replay", "--sink", "b", "--date", "2001-01-01"]).exits(0).says("replayed 0 events");
    site.run(&["replay", "--sink", "b", "--reason", "bad_timestamp"])
        .exits(0)
        .says("replayed 1 event");
    replay(&site, "b").exits(0).says("replayed 0 events");
    agent.terminate().exits(0);
    assert_eq!(lines(&site, ""), ["a/all soon", "b/2001 soon"]);
}

#[test]
fn an_unmapped_event_reaches_its_new_channel_once_though_two_sinks_kept_it() {
    let mut site = Site::new();
    let sinks = [("a", "c", "path = 'x'"), ("b", "c", "path = 'x'"), ("z", "d", "path = 'x'")];
    let source = |mapping: &str| {
        format!(
            "interceptors = [{{ type = 'columns', headers = {{ shop = 1 }} }}]\n\
             selector = {{ header = 'shop', mapping = {{ oslo = 'd' {mapping} }} }}"
        )
    };
    wire(&mut site, &source(""), &sinks);
    site.drop_file("a.log", "oslo\nrome\nbern\n");
    site.once();
    wire(&mut site, &source(", rome = 'd', bern = ['c', 'd']"), &sinks);
    replay(&site, "b").exits(0).says("`--sink a` serves");
    for sink in ["a", "z", "b", "a"] {
        replay(&site, sink).exits(0);
    }
    assert_eq!(lines(&site, ""), ["a/x bern", "b/x bern", "z/x bern", "z/x oslo", "z/x rome"]);
}

#[test]
fn a_selector_that_drops_the_rest_keeps_what_was_rejected_before_it_got_its_header() {
    let mut site = Site::new();
    let source = |count: u32| {
        format!(
            "interceptors = [{{ type = 'columns', count = {count}, headers = {{ shop = 1 }} }}]\n\
             selector = {{ header = 'shop', mapping = {{ oslo = 'c' }}, default = [] }}"
        )
    };
    wire(&mut site, &source(1), &[("a", "c", "path = 'x'")]);
    site.drop_file("a.log", "oslo,1\nrome,2\n");
    site.once();
    wire(&mut site, &source(2), &[("a", "c", "path = 'x'")]);
    replay(&site, "a").exits(0).says("1 event filtered out");
    assert_eq!(lines(&site, ""), ["a/x oslo,1"]);
}

#[test]
fn what_cannot_be_replayed_exactly_is_refused_with_the_cause() {
    let mut site = Site::new();
    let chain = |keep: &str| {
        format!("interceptors = [{{ type = 'columns', keep = {keep} }}, {{ type = 'json' }}]")
    };
    site.source = chain("[2, 1]");
    site.sink += "\nrejected_format = 'text'";
    site.drop_file("a.log", "x,1\n");
    site.once();
    replay(&site, "lake").exits(1).says("kept as text");
    replay(&site, "nowhere").exits(2).says("these do: lake");

    fs::remove_dir_all(site.out.join("_rejected")).unwrap();
    site.sink = site.sink.replace("'text'", "'json'");
    site.drop_file("b.log", "x,1\ny,2\n");
    site.once();
    site.source = chain("[2]");
    replay(&site, "lake").exits(1).says("a `columns` interceptor has already changed them");

    site.source = "interceptors = [{ type = 'columns', keep = [2, 1] }]".into();
    fs::remove_dir_all(&site.data).unwrap();
    replay(&site, "lake").exits(0).says("2 events kept by another sink or agent");
    site.run(&["replay", "--sink", "lake", "--adopt"]).exits(0);
    let path = &files_under(&site.out.join("_rejected"))[0];
    let kept = site.rejected();
    fs::write(path, [&kept[..], &kept].concat()).unwrap();
    site.run(&["replay", "--sink", "lake", "--adopt"]).exits(1).says("lines were added");
    assert_eq!(site.text(), "1,x\n2,y\n");
}

#[test]
fn a_member_of_a_group_replays_what_it_kept() {
    let mut site = Site::new();
    site.sink += &format!("\n{JSON}\n[sink_groups.both]\nsinks = ['lake']");
    site.source = "interceptors = [{ type = 'json' }]".into();
    site.drop_file("a.log", "{}\nplain\n");
    site.once();
    site.source.clear();
    replay(&site, "lake").exits(0).says("replayed 1 event");
    replay(&site, "lake").exits(0).says("replayed 0 events");
    site.once();
    assert_eq!(site.text(), "{}\nplain\n");
}

/// Returns the keys of a source that removes a cookie, and reads times in this format.
fn without_cookie(format: &str) -> String {
    format!(
        "interceptors = [{{ type = 'event_time', field = 't', format = '{format}' }}, \
         {{ type = 'remove_field', names = 'cookie' }}]"
    )
}

const WITH_COOKIE: &str = "{\"t\":1700000000,\"cookie\":\"hunter2\"}\n";
const WITHOUT_COOKIE: &str = "{\"t\":1700000000}\n";

#[test]
fn a_masked_record_needs_the_key_of_the_agent_that_kept_it() {
    let mut site = Site::new();
    site.source = without_cookie("rfc3339");
    site.drop_file("a.log", WITH_COOKIE);
    site.once();
    assert_eq!(site.rejected_bodies(), WITHOUT_COOKIE.as_bytes());
    let key_file = site.data.join("rejected.key");
    assert_eq!(key_file.metadata().unwrap().permissions().mode() & 0o077, 0);
    let key = fs::read_to_string(key_file).unwrap();

    fs::remove_dir_all(&site.data).unwrap();
    site.source = without_cookie("epoch_s");
    let adopt = ["replay", "--sink", "lake", "--adopt"];
    site.run(&adopt).exits(1).says("no key fits");
    site.top = "rejected_key = 'short'".into();
    site.run(&adopt).exits(2).says("16 bytes");
    site.top = format!("rejected_key = ['a newer secret, long enough', '{}']", key.trim());
    site.run(&adopt).exits(0).says("replayed 1 event");
    assert_eq!(site.text(), WITHOUT_COOKIE);
}

#[test]
fn an_edited_body_is_replayed_unless_it_is_a_masked_copy() {
    let mut site = Site::new();
    site.source = without_cookie("epoch_s");
    site.drop_file("a.log", "{\"t\":\"soon\",\"cookie\":1}\n{\"t\":17\n");
    site.once();
    let edit = |change: &dyn Fn(&mut serde_json::Value)| {
        for path in files_under(&site.out.join("_rejected")) {
            let mut record = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
            change(&mut record);
            fs::write(path, record.to_string()).unwrap();
        }
    };
    edit(&|record| record["body"] = WITH_COOKIE.trim().into());
    replay(&site, "lake").exits(1).says("replayed 1 event").says("only a masked copy");
    edit(&|record| drop(record.as_object_mut().unwrap().remove("hidden")));
    replay(&site, "lake").exits(0).says("replayed 1 event");
    assert_eq!(site.text(), WITHOUT_COOKIE.repeat(2));
}

#[test]
fn a_collector_replays_what_an_edge_rejected_through_both_chains() {
    let port = free_port();
    let mut collector = Site::new();
    collector.set_source(&format!(
        "type = 'avro'\nlisten = '127.0.0.1:{port}'\n\
         interceptors = [{{ type = 'search_replace', regex = '17', replacement = '1717' }}]"
    ));
    let mut edge = Site::new();
    let parts = |format: &str| {
        Some(format!(
            "[sources.app]\ntype = 'spooldir'\ndir = 'spool'\nchannels = 'main'\n{}\n[channels.main]\n\
             [sinks.next]\ntype = 'avro'\nchannel = 'main'\naddress = '127.0.0.1:{port}'",
            without_cookie(format)
        ))
    };
    edge.top = "rejected_key = 'a secret of the whole fleet'".into();
    edge.parts = parts("rfc3339");
    edge.drop_file("a.log", WITH_COOKIE);
    let agent = collector.daemon();
    edge.once();
    agent.terminate().exits(0);
    assert_eq!(collector.rejected_bodies(), b"[withheld]\n");

    replay(&collector, "lake").exits(1).says("--edge-config");
    let arguments = ["replay", "--sink", "lake", "--edge-config", edge.config.to_str().unwrap()];
    collector.run(&arguments).exits(0).says("still rejected as bad_time");
    edge.parts = parts("epoch_s");
    edge.write_config();
    collector.run(&arguments).exits(0).says("replayed 1 event");
    collector.run(&arguments).exits(0).says("replayed 0 events");
    assert_eq!(collector.text(), WITHOUT_COOKIE.replace("17", "1717"));
}

/// `tests/fixtures/make-rejected.sh` says what the fixture holds.
#[test]
fn what_release_0_1_0_rejected_is_replayed_where_that_is_exact() {
    let mut site = Site::new();
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let fixture = fixtures.join("rejected-v2");
    copy_folder(&fixture, site.root());
    for source in ["plain", "card", "rails", "parsed"] {
        fs::create_dir(site.spool.join(source)).unwrap();
    }
    let parts = fs::read_to_string(fixtures.join("rejected.toml")).unwrap();
    site.parts = Some(parts.replace("rfc3339", "epoch_s"));
    site.once().says("rejected 4 events");
    let report = replay(&site, "lake").exits(1).says("replayed 4 events");
    report.says("cannot replay 4 events").says("kept only a masked copy");
    let found = lines(&site, "");
    assert_eq!(found[..2], ["all 1700000001 paid with [card]", "all 1700000002 paid with [card]"]);
    assert_eq!(found.len(), 4);
    assert!(found[2..].iter().all(|line| line.contains(r#""item":"tea""#)), "{found:?}");
}

/// Mends half of the rejected lines and then the rest. Kills each replay, or the agent under it,
/// again and again before it may finish.
fn replay_through_kills(
    site: &mut Site,
    lines: u32,
    kills: u32,
    published: impl Fn(&Site) -> Vec<Vec<u8>>,
) {
    let chain = |mends: &str| {
        format!(
            "interceptors = [{{ type = 'event_time', regex = '^[{mends}](\\d+)', format = 'epoch_ms' }}]"
        )
    };
    site.channel = "capacity = '2MiB'".into();
    site.sink += &format!("\n{JSON}");
    site.source = chain("-");
    let mut sent: Vec<_> =
        (0..lines).map(|n| format!("{}17000{n:08}", ["a", "b"][n as usize % 2])).collect();
    site.drop_file("a.log", sent.join("\n"));
    site.once();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut killed = 0;
    for mends in ["a", "ab"] {
        site.source = chain(mends);
        let began = Instant::now();
        site.run(&["replay", "--sink", "lake", "--dry-run"]).exits(0);
        let window = began.elapsed();
        for round in 0..kills {
            let agent = (round % 2 == 1).then(|| site.daemon());
            let replay = site.start(&["replay", "--sink", "lake"]);
            std::thread::sleep(window.mul_f32(rng.f32() * (round + 1) as f32 / kills as f32));
            drop(agent);
            killed += u32::from(replay.kill().code != Some(0));
        }
        replay(site, "lake").exits(0);
    }
    replay(site, "lake").exits(0).says(&format!("{lines} events replayed before"));
    assert!(killed > 0, "no kill came in time");
    let text = String::from_utf8(published(site).concat()).unwrap();
    let mut found: Vec<_> = text.lines().collect();
    found.sort();
    sent.sort();
    assert!(found == sent, "{} lines of {}", found.len(), sent.len());
}

#[test]
#[ignore = "kills the agent many times, which is slow"]
fn kills_in_a_replay_lose_and_repeat_nothing() {
    replay_through_kills(&mut Site::new(), 2500, 4, Site::published);
}

#[test]
#[ignore = "needs MinIO"]
fn kills_in_a_replay_from_s3_lose_and_repeat_nothing() {
    let minio = Minio::start();
    let mut site = Site::new();
    site.url = "s3://logs/shop".into();
    site.sink = format!("roll.count = 5000\n{}", Minio::store_key(minio.port));
    replay_through_kills(&mut site, 12_000, 10, |_| minio.published());
    let kept = minio.objects().into_iter().filter(|(name, _)| name.contains("_rejected"));
    assert_eq!(kept.flat_map(|(_, text)| text).filter(|byte| *byte == b'\n').count(), 12_000);
}

#[test]
#[ignore = "needs Hadoop's jars"]
fn a_replay_reads_hdfs() {
    let hdfs = Hdfs::start();
    let mut site = Site::new();
    site.url = hdfs.url("/shop");
    site.sink += &format!("\n{JSON}");
    replay(&site, "lake").exits(0).says("from 0 files");
    site.source = "interceptors = [{ type = 'json' }]".into();
    site.drop_file("a.log", "plain\n");
    site.once();
    site.source.clear();
    replay(&site, "lake").exits(0).says("replayed 1 event");
    replay(&site, "lake").exits(0).says("replayed 0 events");
    let published = hdfs.files("/shop/lake").into_iter().map(|(_, text)| text);
    assert_eq!(published.collect::<Vec<_>>(), [b"plain\n"]);
}

#[test]
fn a_header_of_a_changed_interceptor_is_set_again_or_the_replay_is_refused() {
    let chain = |first: &str, format: &str| {
        format!(
            "interceptors = [{first}, {{ type = 'event_time', field = 't', format = '{format}' }}]"
        )
    };
    let mut site = Site::new();
    site.sink = "path = '%{site}'".into();
    site.source = chain("{ type = 'json', headers = { site = 'a' } }", "rfc3339");
    let line = "{\"t\":1700000000,\"a\":\"x\",\"b\":\"y\"}";
    site.drop_file("a.log", format!("{line}\n"));
    site.once();
    for first in [
        "{ type = 'json' }",
        "{ type = 'json', headers = { site = 'absent' } }",
        "{ type = 'static', key = 'site', value = 'z' }",
        "{ type = 'remove_field', names = 'a' }, { type = 'json', headers = { site = 'a' } }",
    ] {
        site.source = chain(first, "epoch_s");
        replay(&site, "lake").exits(1).says("does not set those headers again");
    }
    site.source =
        chain("{ type = 'uuid' }, { type = 'json', headers = { site = 'b' } }", "epoch_s");
    replay(&site, "lake").exits(0).says("replayed 1 event");
    assert_eq!(lines(&site, ""), [format!("y {line}")]);
}

#[test]
fn a_misfit_shows_only_what_the_columns_keep_and_is_replayed_whole() {
    for (source, input, text, shown) in [
        ("", "input = 'json'", "{\"n\":\"x\",\"ssn\":\"hunter2\"}\n", "{\"n\":\"x\"}\n"),
        ("csv = {}", "", "ssn,n\nhunter2,x\n", ",x\n"),
    ] {
        let mut site = Site::new();
        site.source = format!(
            "{source}\ninterceptors = [{{ type = 'static', key = 'k', value = 'hunter3' }}]"
        );
        site.sink =
            format!("format = 'parquet'\n{input}\ncolumns = [{{ name = 'n', type = 'int' }}]");
        site.drop_file("a.log", text);
        site.once();
        assert_eq!(site.rejected_bodies(), shown.as_bytes());
        let records = String::from_utf8(site.rejected()).unwrap();
        assert!(!records.contains("hunter") && records.contains(r#"\"x\""#), "{records}");
        site.sink = "format = 'json'".into();
        replay(&site, "lake").exits(0).says("replayed 1 event");
        assert!(site.text().contains("hunter2") && site.text().contains("hunter3"));
    }
}
