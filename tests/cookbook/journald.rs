//! The real journald, whose `/run` and `/var/log/journal` are folders of the test.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::{FileExt, symlink};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::journal::published_numbers;
use crate::{change, log_path, recipe};
use spoolway::harness::{Running, Site, files_under, metric, wait_for};

const IN_OWN_FOLDERS: &str = "
    mount --bind run /run
    mount --bind journal /var/log/journal
    exec /lib/systemd/systemd-journald";
const SETTINGS: &str = "[Journal]\nReadKMsg=no\nAudit=\nForwardToWall=no\nForwardToSyslog=no\n\
                        RateLimitBurst=0\nRuntimeMaxFileSize=1M\nSystemMaxFileSize=1M\n";

struct Journald {
    process: Running,
    root: PathBuf,
    _run: TempDir,
}

impl Journald {
    /// Starts journald, which writes to `/run` until it is told to flush.
    fn start(site: &Site) -> Self {
        // journald removes the files that it has moved only if they are in memory.
        let run = TempDir::new_in("/dev/shm").unwrap();
        symlink(&run, site.spool.join("run")).unwrap();
        fs::write(log_path(site, "run/systemd/journald.conf.d/test.conf"), SETTINGS).unwrap();
        fs::create_dir_all(site.spool.join("journal")).unwrap();
        let mut command = Command::new("unshare");
        command.args(["--mount", "--net", "sh", "-ec", IN_OWN_FOLDERS]).current_dir(&site.spool);
        let process = Running::spawn(command.env("SYSTEMD_LOG_TARGET", "console"));
        let journald = Self { process, root: site.spool.clone(), _run: run };
        wait_for("journald", || journald.has("Journal started"));
        journald
    }

    fn files(&self) -> Vec<PathBuf> {
        let folders = ["journal", "run/log/journal"].map(|folder| self.root.join(folder));
        folders.iter().flat_map(|folder| files_under(folder)).collect()
    }

    fn has(&self, text: &str) -> bool {
        let has_text = |bytes: Vec<u8>| memchr::memmem::find(&bytes, text.as_bytes()).is_some();
        self.files().iter().any(|path| fs::read(path).is_ok_and(has_text))
    }

    /// Logs an entry for each number, and waits until they are written.
    fn log(&self, numbers: Range<u64>) {
        let socket = UnixDatagram::unbound().unwrap();
        socket.connect(self.root.join("run/systemd/journal/socket")).unwrap();
        for number in numbers.clone() {
            socket.send(format!("MESSAGE=a sale\nN={number}\n").as_bytes()).unwrap();
        }
        let end = format!("the end at {}.", numbers.end);
        socket.send(format!("MESSAGE={end}\n").as_bytes()).unwrap();
        wait_for("the entries", || self.has(&end));
    }

    fn flush(&self) {
        self.process.signal(Signal::USR1);
        wait_for("the move", || self.root.join("run/systemd/journal/flushed").exists());
        assert!(files_under(&self.root.join("run/log")).is_empty());
    }

    fn rotate(&self) {
        let done = self.root.join("run/systemd/journal/rotated");
        let _ = fs::remove_file(&done);
        self.process.signal(Signal::USR2);
        wait_for("the rotation", || done.exists());
    }

    /// Returns the rotated files, oldest first.
    fn archives(&self) -> Vec<PathBuf> {
        self.files().into_iter().filter(|path| path.to_string_lossy().contains('@')).collect()
    }
}

/// Makes a site that reads both folders, and keeps only the numbered entries.
fn site() -> Site {
    let mut site = recipe("The journal");
    change(&mut site, r#""spool/journal""#, "['spool/journal', 'spool/run/log/journal']");
    change(&mut site, r#"when = { header = "priority", at_least = 5 }"#, "unless.field = 'N'");
    site
}

fn header_number(file: &Path, offset: u64) -> u64 {
    let mut bytes = [0; 8];
    fs::File::open(file).unwrap().read_exact_at(&mut bytes, offset).unwrap();
    u64::from_le_bytes(bytes)
}

/// The offset in a file's header of its count of entries.
const ENTRIES: u64 = 152;

#[test]
#[ignore = "needs root and systemd-journald"]
fn the_move_from_run_repeats_and_loses_nothing() {
    for is_agent_running in [false, true] {
        let mut site = site();
        let admin = site.with_admin();
        let journald = Journald::start(&site);
        journald.log(0..3000);
        site.once();
        let agent = is_agent_running.then(|| site.daemon());
        journald.log(3000..6000);
        journald.flush();
        journald.log(6000..6100);
        if let Some(agent) = agent {
            wait_for("the entries", || metric(admin, "spoolway_source_events_total") > Some(3100));
            agent.kill();
        }
        let log = site.once().stderr;
        assert!(!log.contains("gone"), "{log}");
        assert!(published_numbers(&site) == Vec::from_iter(0..6100));
    }
}

#[test]
#[ignore = "needs root and systemd-journald"]
fn what_was_skipped_in_run_is_skipped_in_var() {
    let mut site = site();
    change(&mut site, "dirs =", "start = 'end'\ndirs =");
    let journald = Journald::start(&site);
    journald.log(0..5);
    site.once();
    journald.log(5..7);
    journald.flush();
    site.once();
    assert_eq!(published_numbers(&site), [5, 6]);
}

#[test]
#[ignore = "needs root and systemd-journald"]
fn files_that_are_removed_while_the_agent_is_stopped_are_counted() {
    for kept in [0, 1] {
        let site = site();
        let journald = Journald::start(&site);
        journald.flush();
        journald.log(0..10);
        site.once();
        let read = header_number(&journald.files()[0], ENTRIES);
        for numbers in [10..20, 20..50, 50..60] {
            journald.log(numbers);
            journald.rotate();
        }
        journald.log(60..70);
        let removed = &journald.archives()[kept..2];
        let entries: u64 = removed.iter().map(|file| header_number(file, ENTRIES)).sum();
        let lost = if kept == 0 { entries - read } else { entries };
        removed.iter().for_each(|file| fs::remove_file(file).unwrap());

        site.once().says(&format!("gone, with {lost} unread entries")).says("journal_removed");
        assert!(!site.once().stderr.contains("gone"));
        let early = if kept == 0 { 0..10 } else { 0..20 };
        assert_eq!(published_numbers(&site), Vec::from_iter(early.chain(50..70)));
    }
}

#[test]
#[ignore = "needs root and systemd-journald"]
fn an_entry_that_journald_has_only_counted_holds_up_no_marker() {
    let mut site = site();
    change(&mut site, "day=%Y-%m-%d\"", "%Y-%m-%d-%H-%M-%S\"\nsuccess.grace = 0");
    let journald = Journald::start(&site);
    journald.log(0..10);
    let file = journald.files().remove(0);
    journald.process.signal(Signal::STOP);
    let counted = (header_number(&file, ENTRIES) + 1).to_le_bytes();
    fs::File::options().write(true).open(&file).unwrap().write_all_at(&counted, ENTRIES).unwrap();

    site.once().says("1 entries of").says("bad_journal_entry");
    assert!(files_under(&site.out).iter().any(|path| path.ends_with("_SUCCESS")));
    assert_eq!(published_numbers(&site), Vec::from_iter(0..10));
}
