//! Data folders that killed builds left, one for each format of the ledger.
//! `tests/fixtures/make.sh` made them. The segments of `killed-v3` are in format 2.
//!
//! Of 500 lines, the first 100 are a file that was finished and the rest a file that is half read.
//! The sinks `lake` and `copy` each have an object that has landed unrecorded, and one whose
//! attempt has not landed. `lake` also has objects that were never tried, an open one, and a
//! bucket that awaits its marker. `copy` reads a group's buffer, and the group has events pending.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crc_fast::CrcAlgorithm::Crc32Iscsi;

use spoolway::harness::{Finished, Running, Site, audit, copy_folder, files_under, free_port};

const HEADER_BYTES: usize = 56;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

fn lines(numbers: Range<u32>) -> Vec<u8> {
    numbers.flat_map(|number| format!("sale {number:03} {:080}\n", 0).into_bytes()).collect()
}

fn killed_site(version: u8) -> Site {
    let mut site = Site::new();
    let fixture = fixtures().join(format!("killed-v{version}"));
    copy_folder(&fixture, site.root());
    let config = fs::read_to_string(fixtures().join("killed.toml")).unwrap();
    site.parts = Some(config.replace("data_dir = \"data\"", ""));

    site.drop_file("half.log", lines(100..500));
    let old = fs::read_to_string(fixture.join("inode")).unwrap().trim().parse().unwrap();
    let new = site.spool.join("half.log").metadata().unwrap().ino();
    let segment = &files_under(&site.data.join("channels/records"))[0];
    replace_inode(segment, version, old, new);
    site
}

/// A cursor knows its file by the inode, which a copy of the file cannot keep. So this writes the
/// copy's inode into the cursors' keys, and corrects the frames' checksums.
fn replace_inode(segment: &Path, version: u8, old: u64, new: u64) {
    let name = segment.file_name().unwrap().to_str().unwrap();
    let channel_id = u64::from_str_radix(name.split('.').nth(1).unwrap(), 16).unwrap();
    let crc = |bytes: &[u8]| (crc_fast::checksum(Crc32Iscsi, bytes) as u32).to_le_bytes();
    let mut bytes = fs::read(segment).unwrap();
    let mut frames = &mut bytes[..];
    while let Some(header) = frames.split_off_mut(..HEADER_BYTES) {
        let number = |at: usize| u32::from_le_bytes(*header[at..].first_chunk().unwrap()) as usize;
        let meta_len = number(44);
        let data_len = number(48);
        let payload = frames.split_off_mut(..meta_len + data_len).unwrap();
        replace_key(&mut payload[..meta_len], version, old, new);
        header[52..].copy_from_slice(&crc(payload));
        let header_crc = crc(&[&channel_id.to_le_bytes(), &header[8..]].concat());
        header[4..8].copy_from_slice(&header_crc);
    }
    fs::write(segment, bytes).unwrap();
}

/// A key is the inode's eight bytes and then eight random ones. Its encoding must keep its length.
fn replace_key(meta: &mut [u8], version: u8, old: u64, new: u64) {
    // Format 2 has a list of numbers, in which those from 128 on need a prefix, and any may have it.
    const PREFIX: u8 = 0xcc;
    let encode = |inode: u64| -> Vec<u8> {
        let has_prefix = |byte: u8| version >= 2 && byte >= 128;
        let number = |byte| if has_prefix(byte) { vec![PREFIX, byte] } else { vec![byte] };
        inode.to_be_bytes().into_iter().flat_map(number).collect()
    };
    let Some(start) = memchr::memmem::find(meta, &encode(old)) else { return };
    let mut end = start + encode(old).len();
    for _ in 0..8 {
        end += if version >= 2 && meta[end] == PREFIX { 2 } else { 1 };
    }
    let prefixed = (end - start) - encode(new).len() - 8;
    let key = [encode(new), [PREFIX, 0].repeat(prefixed), vec![0; 8 - prefixed]].concat();
    meta[start..end].copy_from_slice(&key);
}

/// The stores' paths go through the working folder.
fn run(site: &Site, args: &[&str]) -> Finished {
    Running::spawn(site.command(args).current_dir(site.root())).finish()
}

fn objects_of(site: &Site, sink: &str) -> Vec<Vec<u8>> {
    let mut objects = site.objects();
    objects.retain(|path| path.starts_with(site.out.join(sink)));
    objects.iter().map(|path| fs::read(path).unwrap()).collect()
}

fn assert_drains(version: u8) {
    let site = killed_site(version);
    // The second run finds a folder in which both formats have been written.
    for sent in [lines(0..500), lines(0..600)] {
        run(&site, &["run", "--once"]).exits(0);
        for sink in ["lake", "copy"] {
            audit(&sent, &objects_of(&site, sink));
        }
        assert!(site.out.join("lake/2018/_SUCCESS").exists());
        site.drop_file("more.log", lines(500..600));
    }
    run(&site, &["channel", "verify"]).exits(0);
    let is_old =
        |path: &PathBuf| path.extension().is_some_and(|end| end == "state1" || end == "state2");
    assert!(!files_under(&site.data).iter().any(is_old));
}

#[test]
fn a_killed_format_1_folder_drains_exactly() {
    assert_drains(1);
}

#[test]
fn a_killed_format_2_folder_drains_exactly() {
    assert_drains(2);
}

#[test]
fn a_killed_format_3_folder_drains_exactly() {
    assert_drains(3);
}

/// The old formats store no kind, so this shows that the migration infers it.
#[test]
fn a_sink_with_unfinished_objects_cannot_change_its_kind() {
    for version in [1, 2, 3] {
        let mut site = killed_site(version);
        let config = site.parts.clone().unwrap();
        let lake = config.find("[sinks.lake]").unwrap()..config.find("[sinks.copy]").unwrap();
        let mut changed = config.clone();
        changed.replace_range(lake, "[sinks.lake]\ntype = 'null'\nchannel = 'records'\n");
        site.parts = Some(changed);
        run(&site, &["run", "--once"])
            .exits(1)
            .says("unfinished objects from its time as a sink of the kind `object_store`");

        site.parts = Some(config);
        run(&site, &["run", "--once"]).exits(0);
        audit(&lines(0..500), &objects_of(&site, "lake"));
    }
}

#[test]
fn a_drained_sink_changes_its_kind_and_back_and_keeps_its_position() {
    let mut site = Site::new();
    site.drop_file("first.log", lines(0..10));
    site.once();
    let object_sink = site.parts.replace(format!(
        "[sources.spool0]\ntype = 'spooldir'\ndir = {:?}\nchannels = ['records']\n\
         [channels.records]\n[sinks.lake]\ntype = 'null'\nchannel = 'records'",
        site.spool
    ));
    site.drop_file("discarded.log", lines(10..20));
    site.once();
    site.parts = object_sink;
    site.drop_file("last.log", lines(20..30));
    site.once();
    audit(&[lines(0..10), lines(20..30)].concat(), &site.published());
}

#[test]
fn list_dump_and_verify_read_each_format_and_change_nothing() {
    for version in [1, 2, 3] {
        let site = killed_site(version);
        let content = || {
            let files = files_under(&site.data).into_iter();
            files.map(|path| (fs::read(&path).unwrap(), path)).collect::<Vec<_>>()
        };
        let before = content();
        run(&site, &["channel", "list"])
            .exits(0)
            .says("channel copy.buffer: 100 events")
            .says("source spool0: a place in 1 inputs")
            .says("sink either: up to 364 events undelivered")
            .says("11 objects sealed")
            .says("may have landed: /proc/self/cwd/out/lake/2018/part.");
        run(&site, &["channel", "verify"]).exits(0).says("464 events: sound");
        let dumped = run(&site, &["channel", "dump", "records"]).exits(0).stdout;
        assert!(dumped.as_bytes() == lines(0..464));
        assert!(content() == before);
    }
}

/// `tests/fixtures/make-edge.sh` killed an edge and its collector. The collector had published the
/// first 20 lines, and had acknowledged 30 more, which the edge keeps in its state `unpublished`.
#[test]
fn a_killed_edge_sends_again_what_its_lost_collector_had_not_published() {
    let port = free_port();
    let mut edge = Site::new();
    let fixture = fixtures().join("killed-v3-edge");
    copy_folder(&fixture, &edge.data);
    edge.parts = Some(format!(
        "[sources.spool]\ntype = 'spooldir'\ndir = 'spool'\nchannels = 'records'\n\
         [channels.records]\n[sinks.next]\ntype = 'avro'\nchannel = 'records'\naddress = {port}"
    ));
    let mut collector = Site::new();
    collector.parts = Some(format!(
        "[sources.edges]\ntype = 'avro'\nlisten = {port}\nchannels = 'records'\n\
         [channels.records]\n[sinks.lake]\ntype = 'object_store'\nchannel = 'records'\nurl = 'out'"
    ));
    let agent = collector.daemon();
    edge.drop_file("more.log", lines(50..60));
    edge.once().says("30 events that it had not reported as published");
    agent.terminate().exits(0);
    audit(&lines(20..60), &collector.published());
}

#[test]
fn a_format_1_segment_gets_no_new_frames() {
    let site = killed_site(1);
    let segment = files_under(&site.data.join("channels/records")).remove(0);
    let before = fs::read(&segment).unwrap();
    let kept = site.root().join("kept");
    fs::hard_link(segment, &kept).unwrap();
    run(&site, &["run", "--once"]).exits(0);
    assert!(fs::read(kept).unwrap() == before);
}

#[test]
fn a_damaged_format_1_ledger_is_restored_from_its_twin() {
    let site = killed_site(1);
    fs::remove_file(site.data.join("channels/records/sinks/lake/a.state1")).unwrap();
    run(&site, &["run", "--once"]).exits(1).says("restored from its twin");
    let objects = files_under(&site.out.join("lake/2018")).into_iter();
    let objects = objects.filter(|path| !path.ends_with("_SUCCESS"));
    audit(&lines(0..500), &objects.map(|path| fs::read(path).unwrap()).collect::<Vec<_>>());
}
