//! Edits that add, remove, rename and regroup parts, by a reload and across a kill.

use std::fs;
use std::io::Write;

use spoolway::harness::{Running, Site, files_under, metric, wait_for};

const IN_2024: &str = "1709622489123";

#[derive(Clone, Copy, Debug)]
enum Change {
    Reload,
    Kill,
}

fn switch_to(parts: String, change: Change, site: &mut Site, agent: Running) -> Running {
    site.parts = Some(parts);
    match change {
        Change::Reload => {
            site.run(&["reload"]).exits(0);
            agent
        }
        Change::Kill => {
            agent.kill();
            site.daemon()
        }
    }
}

/// Returns a sink that publishes each line at once, in the folder `url`.
fn prompt_sink(name: &str, channel: &str, url: &str) -> String {
    format!(
        "[sinks.{name}]\ntype = 'object_store'\nchannel = '{channel}'\nurl = '{url}'\n\
         path = ''\nroll.count = 1\n"
    )
}

fn lines_in(site: &Site, folder: &str) -> Vec<String> {
    let files = files_under(&site.root().join(folder));
    let text: String = files.iter().filter_map(|path| fs::read_to_string(path).ok()).collect();
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

/// Waits until a sink has published `line`, and has recorded that it is done with its channel.
fn wait_for_line(site: &Site, folder: &str, line: &str, sinks: &[&str]) {
    wait_for(line, || lines_in(site, folder).iter().any(|found| found == line));
    wait_for("the sinks' ledgers", || {
        let list = site.run(&["channel", "list"]).stdout;
        sinks.iter().all(|sink| list.contains(&format!("sink {sink}: up to 0 events")))
    });
}

#[test]
fn a_channel_that_is_added_or_replaced_starts_where_its_source_stands() {
    let taildir = "type = 'taildir'\npaths = 'spool/*.log'";
    let kept_files = "type = 'spooldir'\ndir = 'spool'\non_complete = 'keep'";
    for (source, change) in [(taildir, Change::Reload), (kept_files, Change::Kill)] {
        let wired = |channels: &[&str]| {
            let mut parts = format!("[sources.logs]\n{source}\nchannels = {channels:?}\n");
            for name in channels {
                parts += &format!("[channels.{name}]\ncapacity = '1MiB'\n");
                parts += &prompt_sink(name, name, name);
            }
            parts
        };
        let mut site = Site::new();
        let admin = site.with_admin();
        site.parts = Some(wired(&["a"]));
        let mut agent = site.daemon();
        let steps: [(&str, &[&str], &[&str]); 3] =
            [("1", &["a"], &["a", "b"]), ("2", &["a", "b"], &["c"]), ("3", &["c"], &["c", "a"])];
        for (line, before, after) in steps {
            site.drop_file(format!("{line}.log"), format!("{line}\n"));
            wait_for_line(&site, before[0], line, before);
            agent = switch_to(wired(after), change, &mut site, agent);
        }
        site.drop_file("4.log", "4\n");
        wait_for_line(&site, "a", "4", &["a", "c"]);
        assert_eq!(metric(admin, "spoolway_source_lost_bytes_total"), Some(0));
        agent.terminate().exits(0);
        assert_eq!(lines_in(&site, "a"), ["1", "2", "4"], "{change:?}");
        assert_eq!(lines_in(&site, "b"), ["2"], "{change:?}");
        assert_eq!(lines_in(&site, "c"), ["3", "4"], "{change:?}");
    }
}

#[test]
fn a_sink_beside_a_slow_one_is_renamed_grouped_and_put_back_without_repeats() {
    for change in [Change::Reload, Change::Kill] {
        let mut site = Site::new();
        site.sink = "roll.interval = '1d'".into();
        site.set_source("type = 'taildir'\npaths = 'spool/*.log'");
        let slow = site.parts.clone().unwrap();
        let with = |name: &str| slow.clone() + &prompt_sink(name, "records", "fast");
        let grouped = with("two") + "[sink_groups.all]\nsinks = 'two'\nbuffer = '1MiB'\n";
        site.parts = Some(with("one"));
        let mut log = fs::File::create(site.spool.join("app.log")).unwrap();
        let mut agent = site.daemon();
        let steps: [(&str, &[&str], Vec<String>); 4] = [
            ("1", &["one"], vec![with("two")]),
            ("2", &["two"], vec![grouped]),
            ("3", &["two", "all"], vec![with("two")]),
            ("4", &["two"], vec![slow.clone(), with("one")]),
        ];
        for (line, sinks, configs) in steps {
            writeln!(log, "{line}").unwrap();
            wait_for_line(&site, "fast", line, sinks);
            for parts in configs {
                agent = switch_to(parts, change, &mut site, agent);
            }
        }
        agent.terminate().exits(0);
        assert_eq!(lines_in(&site, "fast"), ["1", "2", "3", "4"], "{change:?}");
        assert_eq!(site.text(), "1\n2\n3\n4\n");
    }
}

/// Returns a site whose sink has published a bucket that still awaits its marker.
fn site_with_a_pending_marker() -> Site {
    let mut site = Site::new();
    site.source = "basename_header = 'timestamp'".into();
    site.sink = "path = 'year=%Y'\nsuccess.grace = '1h'".into();
    let agent = site.daemon();
    site.drop_file(IN_2024, "past\n");
    wait_for("the file to be read", || site.spool_names()[0].ends_with(".COMPLETED"));
    agent.terminate().exits(0);
    site
}

#[test]
fn a_pending_marker_follows_its_sink_to_a_new_name_channel_or_group() {
    let group = "[sink_groups.all]\nsinks = 'lake'\nbuffer = '1MiB'\n";
    let edits: [&dyn Fn(String) -> String; 4] = [
        &|parts| parts.replace("sinks.lake", "sinks.sea"),
        &|parts| parts.replace("'records'", "'new'").replace("channels.records", "channels.new"),
        &|parts| parts + group,
        &|parts| parts + group + "renamed_from = 'lake'",
    ];
    for (number, edit) in edits.iter().enumerate() {
        let mut site = site_with_a_pending_marker();
        let marker = site.out.join("year=2024/_SUCCESS");
        assert!(!marker.exists());
        site.parts = Some(edit(site.default_parts()));
        site.once();
        assert!(marker.exists(), "edit {number}");
        site.drop_file(IN_2024, "late\n");
        site.once().says("late events go into");
        assert_eq!(site.text(), "past\nlate\n");
    }
}

#[test]
fn a_pending_marker_without_an_heir_is_not_dropped_in_silence() {
    let mut site = site_with_a_pending_marker();
    site.url = "elsewhere".into();
    site.parts = Some(site.default_parts().replace("sinks.lake", "sinks.sea"));
    let refusal = site.run(&["run", "--once"]).exits(2).says("has 1 markers or announcements");
    refusal.says("renamed_from = \"lake\"").says("discard records --sink lake");
    site.run(&["channel", "discard", "records", "--sink", "lake"]).exits(0);
    site.once();

    let mut site = site_with_a_pending_marker();
    let parts = site.default_parts();
    let (others, _) = parts.split_once("[sinks.lake]").unwrap();
    site.parts = Some(format!("{others}[sinks.drop]\ntype = 'null'\nchannel = 'records'"));
    site.once().says("1 of its buckets get no marker; the first is \"year=2024\"");
}

#[test]
fn an_overdue_marker_shows_in_a_metric_until_it_comes() {
    const OVERDUE: &str = "spoolway_sink_marker_overdue_seconds";
    let mut site = site_with_a_pending_marker();
    let admin = site.with_admin();
    site.sink = site.sink.replace("'1h'", "'0'");
    // The source cannot read a link to itself, and so never catches up.
    std::os::unix::fs::symlink("loop", site.spool.join("loop")).unwrap();
    let _agent = site.daemon();
    wait_for("the marker to be overdue", || metric(admin, OVERDUE) > Some(0));
    fs::remove_file(site.spool.join("loop")).unwrap();
    wait_for("the marker", || site.out.join("year=2024/_SUCCESS").exists());
    wait_for("the metric to fall", || metric(admin, OVERDUE) == Some(0));
}

#[test]
fn a_source_that_is_split_in_two_reads_nothing_again() {
    let parts = |globs: &[&str]| {
        let source = |(number, glob)| {
            format!(
                "[sources.s{number}]\ntype = 'taildir'\npaths = 'spool/{glob}'\nchannels = 'c'\n"
            )
        };
        let sources: String = globs.iter().enumerate().map(source).collect();
        format!("{sources}[channels.c]\n{}", prompt_sink("lake", "c", "out"))
    };
    for change in [Change::Reload, Change::Kill] {
        let mut site = Site::new();
        site.parts = Some(parts(&["*.log"]));
        site.drop_file("b.log", "old\n");
        let agent = site.daemon();
        wait_for_line(&site, "out", "old", &["lake"]);
        let agent = switch_to(parts(&["a.log", "b.log"]), change, &mut site, agent);
        let log = fs::File::options().append(true).open(site.spool.join("b.log"));
        log.unwrap().write_all(b"new\n").unwrap();
        wait_for_line(&site, "out", "new", &["lake"]);
        agent.terminate().exits(0);
        assert_eq!(lines_in(&site, "out"), ["new", "old"]);
    }
}

#[test]
fn a_taildir_that_would_take_over_a_spooldirs_state_is_refused_before_anything_changes() {
    let rest = format!("channels = 'c'\n[channels.c]\n{}", prompt_sink("lake", "c", "out"));
    let old =
        format!("[sources.s]\ntype = 'spooldir'\ndir = 'spool'\non_complete = 'keep'\n{rest}");
    let new =
        format!("[sources.t]\ntype = 'taildir'\npaths = 'spool/*'\nrenamed_from = 's'\n{rest}");
    let mut site = Site::new();
    site.parts = Some(old.clone());
    site.drop_file("a.log", "old\n");
    let agent = site.daemon();
    wait_for_line(&site, "out", "old", &["lake"]);
    site.parts = Some(new);
    site.run(&["reload"]).says("another type of source").says("discard c --source s`");
    agent.terminate().exits(0);
    site.run(&["run", "--once"]).exits(2).says("another type of source");
    site.parts = Some(old);
    site.once();
    assert_eq!(lines_in(&site, "out"), ["old"]);
}
