//! `taildir`, one case at a time.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt, symlink};

use crate::{by_folder, site_with};
use spoolway::harness::{Running, Site, audit, metric, records, wait_for, with_descriptors};

pub fn taildir(glob: &str, keys: &str) -> String {
    format!("type = 'taildir'\npaths = 'spool/{glob}'\npoll_interval = '10ms'\n{keys}")
}

pub fn append(site: &Site, name: &str, bytes: impl AsRef<[u8]>) {
    let file = fs::File::options().append(true).create(true).open(site.spool.join(name));
    file.unwrap().write_all(bytes.as_ref()).unwrap();
}

/// Opens a log for writing, so that its unfinished line waits for as long as the result lives.
fn open_for_writing(site: &Site, name: &str) -> fs::File {
    fs::File::options().append(true).create(true).open(site.spool.join(name)).unwrap()
}

fn rename(site: &Site, from: &str, to: &str) {
    fs::rename(site.spool.join(from), site.spool.join(to)).unwrap();
}

fn truncate(site: &Site, name: &str) {
    fs::write(site.spool.join(name), "").unwrap();
}

fn gzip(text: &str) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap()
}

fn wait_for_events(admin: u16, events: u64) {
    wait_for("the events", || metric(admin, "spoolway_source_events_total") >= Some(events));
}

fn holds_a_log(agent: &Running, site: &Site) -> bool {
    let handles = fs::read_dir(format!("/proc/{}/fd", agent.pid())).unwrap().flatten();
    let mut targets = handles.filter_map(|handle| fs::read_link(handle.path()).ok());
    targets.any(|target| target.parent() == Some(&site.spool))
}

#[test]
fn half_a_line_waits_across_restarts_until_it_is_finished_or_its_writer_has_gone() {
    let mut site = Site::new();
    site.sink = "path = 'partial=%{partial}'".into();
    site.set_source(&taildir("*.log", ""));
    let writer = open_for_writing(&site, "app.log");
    append(&site, "app.log", "\u{FEFF}one\r\ntw");
    site.once().says("the last 2 bytes of").says("wait for their writer");
    assert_eq!(site.text(), "one\n");
    append(&site, "app.log", "o\nend");
    drop(writer);
    site.once();
    append(&site, "app.log", "\nnext\n");
    site.once();
    let folders = by_folder(&site);
    let (partial, whole): (Vec<_>, Vec<_>) =
        folders.into_iter().partition(|(folder, _)| folder == "partial=true");
    assert_eq!(partial[0].1, "end\n");
    assert_eq!(whole.into_iter().map(|(_, text)| text).collect::<String>(), "one\ntwo\nnext\n");
}

#[test]
fn a_renamed_file_is_drained_before_its_successor() {
    for glob in ["*.log", "*.log*"] {
        let site = site_with(&taildir(glob, ""));
        append(&site, "app.log", records(0..10));
        site.once();
        append(&site, "app.log", records(10..30_000));
        rename(&site, "app.log", "app.log.1");
        append(&site, "app.log", records(30_000..30_010));
        site.once();
        site.once();
        assert!(site.published().concat() == records(0..30_010), "{glob}");
    }
}

#[test]
fn a_truncation_is_seen_although_the_file_has_regrown_and_the_copy_is_drained() {
    for glob in ["*.log", "*.log*"] {
        let site = site_with(&taildir(glob, ""));
        append(&site, "app.log", "title\na\n");
        site.once();
        append(&site, "app.log", "b\n");
        fs::copy(site.spool.join("app.log"), site.spool.join("app.log.1")).unwrap();
        truncate(&site, "app.log");
        append(&site, "app.log", "title\nc\nd\ne\n");
        site.once();
        site.once();
        assert_eq!(site.text(), "title\na\nb\ntitle\nc\nd\ne\n", "{glob}");
    }
}

#[test]
fn a_copy_that_ends_before_the_cursor_repeats_nothing() {
    let mut site = site_with(&taildir("*.log*", ""));
    let admin = site.with_admin();
    append(&site, "app.log", "a\n");
    let mut copy = fs::File::create(site.spool.join("app.log.1")).unwrap();
    copy.write_all(b"a\n").unwrap();
    append(&site, "app.log", "b\n");
    let agent = site.daemon();
    wait_for_events(admin, 2);
    agent.terminate().exits(0);
    truncate(&site, "app.log");
    drop(copy);
    append(&site, "app.log", "c\n");
    site.once();
    site.once();
    assert_eq!(site.text(), "a\nb\nc\n");
}

#[test]
fn what_was_compressed_while_stopped_is_read_from_the_archives() {
    let site = site_with(&taildir("*.log*", ""));
    append(&site, "app.log", "a\n");
    site.once();
    fs::remove_file(site.spool.join("app.log")).unwrap();
    append(&site, "app.log.2.gz", gzip("a\nb\n"));
    append(&site, "app.log.1.gz", gzip("c\n"));
    append(&site, "app.log", "d\n");
    site.once();
    site.once();
    spoolway::harness::audit(b"a\nb\nc\nd\n", &site.published());
}

#[test]
fn files_with_the_same_lines_are_each_read_and_a_link_is_not() {
    let site = site_with(&taildir("**/*.log", "exclude = 'debug*'"));
    fs::create_dir_all(site.spool.join("x/y")).unwrap();
    for name in ["a.log", "x/y/b.log", "debug.log", ".hidden.log"] {
        append(&site, name, "same\n");
    }
    symlink("a.log", site.spool.join("current.log")).unwrap();
    site.once();
    assert_eq!(site.text(), "same\nsame\n");
}

#[test]
fn a_deleted_file_is_drained_and_then_released() {
    let mut site = site_with(&taildir("*.log", ""));
    let admin = site.with_admin();
    let mut writer = fs::File::create(site.spool.join("app.log")).unwrap();
    writer.write_all(b"a\n").unwrap();
    let agent = site.daemon();
    wait_for_events(admin, 1);
    assert!(holds_a_log(&agent, &site));
    fs::remove_file(site.spool.join("app.log")).unwrap();
    writer.write_all(b"b\nlast").unwrap();
    drop(writer);
    wait_for("the handle to go", || !holds_a_log(&agent, &site));
    agent.terminate().exits(0);
    assert_eq!(site.text(), "a\nb\nlast\n");
}

#[test]
fn a_backlog_starves_no_other_file() {
    let site = site_with(&taildir("*.log", ""));
    site.drop_file("busy.log", records(0..40_000));
    site.drop_file("calm.log", "calm\n");
    site.once();
    assert!(site.text().lines().position(|line| line == "calm").unwrap() < 10_000);
}

#[test]
fn only_the_very_first_start_skips_and_takes_over_from_flume() {
    let site = site_with(&taildir("*.log", "start = 'end'\nflume_position_file = 'flume.json'"));
    let _writer = open_for_writing(&site, "old.log");
    append(&site, "old.log", "skipped\nhal");
    append(&site, "known.log", "sent\nunsent\n");
    let known = site.spool.join("known.log");
    let json =
        format!(r#"[{{"inode":{},"pos":5,"file":{known:?}}}]"#, known.metadata().unwrap().ino());
    fs::write(site.root().join("flume.json"), json).unwrap();
    site.once();
    append(&site, "old.log", "f\n");
    append(&site, "new.log", "new\n");
    site.once();
    assert_eq!(site.text(), "unsent\nhalf\nnew\n");
}

#[test]
fn a_file_that_is_empty_at_the_very_first_start_is_read_whole() {
    let mut site = site_with(&taildir("*.log", "start = 'end'"));
    let admin = site.with_admin();
    append(&site, "app.log", "");
    let agent = site.daemon();
    append(&site, "app.log", "first\n");
    wait_for_events(admin, 1);
    agent.terminate().exits(0);
    assert_eq!(site.text(), "first\n");
}

#[test]
fn a_long_line_is_kept_aside_as_far_as_it_fits_and_a_hole_is_left_out() {
    let site = site_with(&taildir("*.log", "max_line = 8"));
    site.drop_file("app.log", [&[0; 100_000][..], b"a\n0123456789abc"].concat());
    let _writer = open_for_writing(&site, "app.log");
    site.once();
    append(&site, "app.log", "def\nb\n");
    site.run(&["run", "--once"]).exits(1).says("rejected 1 event as line_too_long");
    assert_eq!(site.text(), "a\nb\n");
    let rejected = String::from_utf8(site.rejected()).unwrap();
    assert!(rejected.contains("01234567") && !rejected.contains("012345678"), "{rejected}");
}

#[test]
fn a_file_in_utf_32_is_refused_and_the_others_are_read() {
    let site = site_with(&taildir("*.log", ""));
    let wide = "\u{FEFF}a\nb\n".chars().flat_map(|letter| u32::from(letter).to_le_bytes());
    site.drop_file("wide.log", wide.collect::<Vec<_>>());
    site.drop_file("plain.log", "c\n");
    site.run(&["run", "--once"]).exits(1).says("wide.log").says("UTF-32");
    assert_eq!(site.text(), "c\n");
}

#[test]
fn a_csv_keeps_its_names_after_copytruncate() {
    // A writer without O_APPEND leaves a hole where the old content was.
    for hole in [0, 100_000] {
        let keys = "csv = {}\ninterceptors = [{ type = 'columns', keep = ['name', 'id'] }]";
        let site = site_with(&taildir("*.csv", keys));
        site.drop_file("app.csv", "id,name\n1,a\n");
        site.once();
        let log = site.spool.join("app.csv");
        std::fs::copy(&log, site.spool.join("app.csv.1")).unwrap();
        std::fs::write(&log, [&vec![0; hole][..], b"2,b\n3,c\n"].concat()).unwrap();
        let written = std::time::SystemTime::now() - std::time::Duration::from_secs(60);
        std::fs::File::open(&log).unwrap().set_modified(written).unwrap();
        site.once();
        assert_eq!(site.text(), "a,1\nb,2\nc,3\n");
    }
}

#[test]
fn a_stack_trace_is_one_event_with_its_groups_headers_and_its_offset() {
    let mut site = Site::new();
    site.sink = "path = '%{kind}/%{name}/%{at}'".into();
    let keys = "type = 'taildir'\nmultiline = { start = '^\\d' }\nmultiline_timeout = '100ms'\n\
        basename_header = 'name'\noffset_header = 'at'\n\
        groups = [{ dir = 'spool', name_regex = 'a+', headers = { kind = 'java' } }]";
    site.set_source(keys);
    append(&site, "aa", "1 failed\n  at x\n2 fine\n");
    append(&site, "aab", "3 other\n");
    site.once();
    let expected = [("java/aa/0", "1 failed\n  at x\n"), ("java/aa/16", "2 fine\n")];
    assert_eq!(by_folder(&site), expected.map(|(folder, text)| (folder.into(), text.into())));
}

#[test]
fn spooldir_joins_lines_too() {
    let mut site = Site::new();
    site.source = "multiline = { start = '^\\d' }".into();
    site.drop_file("a.log", "1 failed\r\n  at x\r\n2 fine");
    site.once().says("read 2 events");
    assert_eq!(site.text(), "1 failed\n  at x\n2 fine\n");
}

#[test]
fn more_files_than_descriptors_are_all_followed() {
    const FILES: u64 = 1500;
    let site = site_with(&taildir("*.log", ""));
    for round in 0..2 {
        for file in 0..FILES {
            let line = round * FILES + file;
            append(&site, &format!("{file}.log"), records(line..line + 1));
        }
        let mut command = site.command(&["run", "--once"]);
        Running::spawn(with_descriptors(&mut command, 256)).finish().exits(0);
    }
    audit(&records(0..2 * FILES), &site.published());
}

#[test]
fn an_archive_is_known_by_its_content_under_any_name() {
    let site = site_with(&taildir("*", ""));
    append(&site, "app.log", "a\n");
    site.once();
    fs::remove_file(site.spool.join("app.log")).unwrap();
    append(&site, "0001.tmp", gzip("a\nb\n"));
    append(&site, "plain.gz", "c\n");
    append(&site, "other.log", b"\xfd7zXZ\0 and more\n");
    site.once().says("other.log\", which is compressed with xz");
    rename(&site, "0001.tmp", "archive");
    site.once();
    assert_eq!(site.text(), "a\nb\nc\n");
}

#[test]
fn generations_with_one_long_banner_are_each_read() {
    let site = site_with(&taildir("*.log*", ""));
    let generation = |lines| "#".repeat(1500) + "\n" + str::from_utf8(&records(lines)).unwrap();
    append(&site, "app.log", generation(0..10));
    site.once();
    fs::remove_file(site.spool.join("app.log")).unwrap();
    append(&site, "app.log.2.gz", gzip(&generation(0..20)));
    append(&site, "app.log.1.gz", gzip(&generation(20..22)));
    append(&site, "app.log", generation(22..23));
    site.once();
    audit([0..20, 20..22, 22..23].map(generation).concat().as_bytes(), &site.published());
}

#[test]
fn a_link_is_followed_into_its_targets_folder() {
    let site = site_with(&taildir("*.log", ""));
    let pod = site.root().join("pod");
    fs::create_dir(&pod).unwrap();
    fs::write(pod.join("0.log"), "a\n").unwrap();
    symlink(pod.join("0.log"), site.spool.join("app.log")).unwrap();
    symlink(pod.join("unmounted/0.log"), site.spool.join("other.log")).unwrap();
    site.once().says("other.log\" leads to no file");
    append(&site, "app.log", "b\n");
    for (old, text) in [("0.log.1", "c\n"), ("0.log.2", "d\n")] {
        fs::rename(pod.join("0.log"), pod.join(old)).unwrap();
        fs::write(pod.join("0.log"), text).unwrap();
    }
    fs::write(pod.join("other.log"), "not ours\n").unwrap();
    site.once();
    audit(b"a\nb\nc\nd\n", &site.published());
}

#[test]
fn zeros_are_read_once_they_are_filled() {
    let site = site_with(&taildir("*.log", ""));
    let log = fs::File::create(site.spool.join("app.log")).unwrap();
    log.set_len(2 << 20).unwrap();
    let mut offset = 0;
    for text in ["", "a\nb", "c\n"] {
        log.write_all_at(text.as_bytes(), offset).unwrap();
        offset += text.len() as u64;
        site.once();
    }
    assert_eq!(site.text(), "a\nbc\n");
}

#[test]
fn a_log_that_is_moved_away_and_back_is_read_on() {
    let site = site_with(&taildir("*.log", ""));
    append(&site, "app.log", "a\n");
    site.once();
    rename(&site, "app.log", "../away");
    site.once();
    append(&site, "../away", "b\n");
    rename(&site, "../away", "app.log");
    site.once();
    assert_eq!(site.text(), "a\nb\n");
}

#[test]
fn what_waits_behind_a_full_channel_shows_and_its_loss_is_counted_after_a_restart() {
    let mut site = Site::new();
    (site.channel, site.url) = ("capacity = '64KiB'".into(), "agent.toml/not-a-folder".into());
    site.set_source(&taildir("*.log", ""));
    let admin = site.with_admin();
    append(&site, "app.log", records(0..5000));
    let agent = site.daemon();
    wait_for_events(admin, 1);
    wait_for("the backlog", || metric(admin, "spoolway_source_unread_bytes") > Some(400_000));
    agent.kill();

    truncate(&site, "app.log");
    site.url = "out".into();
    site.set_source(&taildir("*.log", ""));
    let mut agent = site.daemon();
    agent.wait_for_log("app.log\" was truncated with");
    let lost = metric(admin, "spoolway_source_lost_bytes_total").unwrap();
    agent.terminate().exits(0);
    assert_eq!(site.text().len() + lost as usize, records(0..5000).len());
}

#[test]
fn a_glob_that_matches_nothing_shows_in_the_status() {
    let site = site_with(&taildir("*.lgo", ""));
    append(&site, "app.log", "a\n");
    let mut agent = site.daemon();
    agent.wait_for_log("no file matches");
    site.run(&["status"]).exits(0).says("no file matches \"spool/*.lgo\"");
}

#[test]
fn a_file_event_brings_a_line_in_before_the_next_scan() {
    let mut site = site_with("type = 'taildir'\npaths = 'spool/*.log'\npoll_interval = '1h'");
    let admin = site.with_admin();
    append(&site, "app.log", "a\n");
    let _agent = site.daemon();
    wait_for_events(admin, 1);
    append(&site, "app.log", "b\n");
    wait_for_events(admin, 2);
    append(&site, "new.log", "c\n");
    wait_for_events(admin, 3);
}

#[test]
fn the_holes_of_a_sparse_file_are_not_read() {
    let site = site_with(&taildir("*.log", ""));
    let log = fs::File::create(site.spool.join("sparse.log")).unwrap();
    log.write_all_at(b"a\n", 0).unwrap();
    log.write_all_at(b"b\n", 200 << 30).unwrap();
    log.set_len(400 << 30).unwrap();
    log.set_modified(std::time::UNIX_EPOCH).unwrap();
    site.once();
    assert_eq!(site.text(), "a\nb\n");
}

#[test]
fn sources_share_the_descriptors() {
    const FILES: u64 = 100;
    let mut site = Site::new();
    let mut parts = "[channels.main]\n[sinks.out]\ntype = 'object_store'\nchannel = 'main'\n\
                     url = 'out'\n"
        .to_owned();
    for source in 0..3 {
        let keys = taildir(&format!("{source}-*.log"), "channels = ['main']");
        parts += &format!("[sources.s{source}]\n{keys}\n");
        for line in source * FILES..(source + 1) * FILES {
            append(&site, &format!("{source}-{line}.log"), records(line..line + 1));
        }
    }
    site.parts = Some(parts);
    site.write_config();
    let mut command = site.command(&["run", "--once"]);
    Running::spawn(with_descriptors(&mut command, 256)).finish().exits(0);
    audit(&records(0..3 * FILES), &site.published());
}

#[test]
fn deleted_files_behind_a_full_channel_are_given_up_past_the_limit() {
    let mut site = Site::new();
    site.channel = "capacity = '64KiB'".into();
    site.url = "agent.toml/not-a-folder".into();
    site.set_source(&taildir("*.log", "max_deleted = '100KiB'"));
    let admin = site.with_admin();
    site.drop_file("old.log", records(0..5000));
    site.drop_file("young.log", records(5000..10_000));
    let mut agent = site.daemon();
    wait_for_events(admin, 1);
    for name in ["old.log", "young.log"] {
        fs::remove_file(site.spool.join(name)).unwrap();
    }
    agent.wait_for_log("young.log\" is gone with");
    assert!(holds_a_log(&agent, &site) && !agent.log().contains("old.log\" is gone"));
}

#[test]
fn a_glob_that_matches_the_sinks_own_files_is_refused() {
    let mut site = Site::new();
    site.url = "spool/out".into();
    site.set_source(&taildir("**/*", ""));
    site.run(&["check"]).exits(2).says("would read this sink's files");
    site.set_source(&taildir("*.log", ""));
    site.run(&["check"]).exits(0);
}
