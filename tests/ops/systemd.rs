//! What the agent tells systemd, heard on a socket of our own. packaging/boot-test.sh has the real one.

use std::fs;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;

use spoolway::harness::{LoopDisk, Running, Site, audit, records, wait_for};

struct Manager(UnixDatagram);

impl Manager {
    fn start(site: &Site) -> (Self, Running) {
        let path = site.root().join("notify");
        let socket = UnixDatagram::bind(&path).unwrap();
        socket.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
        let mut command = site.command(&["run"]);
        command.env("NOTIFY_SOCKET", path).env("WATCHDOG_USEC", "400000");
        (Self(socket), Running::spawn(&mut command))
    }

    /// Gives the next message that has `text`.
    #[track_caller]
    fn hear(&self, text: &str) -> String {
        let mut buffer = [0; 4096];
        let mut message = String::new();
        wait_for(text, || {
            let len = self.0.recv(&mut buffer).unwrap_or(0);
            message = String::from_utf8_lossy(&buffer[..len]).into_owned();
            message.contains(text)
        });
        message
    }
}

#[test]
fn it_reports_ready_progress_reload_and_stop() {
    let site = Site::new();
    let (manager, agent) = Manager::start(&site);
    manager.hear("READY=1");
    site.drop_file("a.log", records(0..1005));
    manager.hear("STATUS=1005 events read, 1000 published, 5 waiting");
    agent.signal(Signal::HUP);
    assert!(manager.hear("RELOADING=1").contains("MONOTONIC_USEC="));
    manager.hear("READY=1");
    agent.signal(Signal::TERM);
    assert!(manager.hear("STOPPING=1").contains("EXTEND_TIMEOUT_USEC=45000000"));
    drop(manager);
    agent.finish().exits(0);
}

#[test]
fn a_socket_with_an_abstract_name_is_notified() {
    let site = Site::new();
    let name = site.root().to_str().unwrap();
    let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
    socket.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    let _agent = Running::spawn(site.command(&["run"]).env("NOTIFY_SOCKET", format!("@{name}")));
    Manager(socket).hear("READY=1");
}

#[test]
fn the_watchdog_is_fed_while_the_store_is_down_and_the_channel_full() {
    let mut site = Site::new();
    fs::write(site.root().join("a-file"), "").unwrap();
    (site.url, site.channel) = ("a-file/out".into(), "capacity = '256KiB'".into());
    site.drop_file("a.log", records(0..20_000));
    let (manager, _agent) = Manager::start(&site);
    // Ten times the agent's patience with a hung part.
    for _ in 0..20 {
        assert!(manager.hear("STATUS=Failing: sink lake: cannot publish").contains("WATCHDOG=1"));
    }
    assert_eq!(site.spool_names(), ["a.log"], "the channel was not full");
}

/// Every write to the file system blocks until this is dropped.
struct Frozen<'a>(&'a Path);

impl<'a> Frozen<'a> {
    fn new(folder: &'a Path) -> Self {
        assert!(Command::new("fsfreeze").arg("--freeze").arg(folder).status().unwrap().success());
        Self(folder)
    }
}

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        let _ = Command::new("fsfreeze").arg("--unfreeze").arg(self.0).status();
    }
}

#[test]
#[ignore = "needs root"]
fn the_watchdog_starves_while_the_data_disk_hangs() {
    let site = Site::new();
    let _disk = LoopDisk::mount_on(&site.data, 256 << 20);
    let (manager, agent) = Manager::start(&site);
    manager.hear("WATCHDOG=1");
    let frozen = Frozen::new(&site.data);
    let sent = site.drop_file("a.log", records(0..1000));
    // A slow moment before the freeze may also count as a hang, so wait for one that lasts.
    let is_silent = || manager.0.recv(&mut [0; 4096]).is_err();
    wait_for("the feeding to end", || {
        agent.log().contains("is hung") && (0..10).all(|_| is_silent())
    });
    drop(frozen);
    manager.hear("WATCHDOG=1\nSTATUS=1000 events read, 1000 published");
    drop(manager);
    agent.terminate().exits(0);
    audit(&sent, &site.published());
}
