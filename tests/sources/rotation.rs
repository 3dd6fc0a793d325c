//! `taildir` into two channels, through rotation and kill -9.

use std::fs;
use std::process::Command;
use std::time::Duration;

use crate::site_with;
use crate::support::{Running, Site, audit, files_under, records};
use crate::taildir::{append, taildir};

const ROUNDS: u64 = 16;

/// The small channel is often full, so a kill finds the two at different places.
fn survives(mut rotate: impl FnMut(&Site, u64)) {
    let mut site = site_with(&taildir("*.log*", ""));
    let parts = site.parts.take().unwrap().replace("['records']", "['records', 'small']");
    site.parts = Some(format!(
        "{parts}[channels.small]\ncapacity = '1MiB'\n\
         [sinks.second]\ntype = 'object_store'\nchannel = 'small'\nurl = 'second'\n"
    ));
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut rng, mut lines, mut agent) = (fastrand::Rng::with_seed(seed), 0, None::<Running>);
    for round in 0..ROUNDS {
        if agent.is_none() && rng.f32() < 0.8 {
            agent = Some(site.daemon());
        }
        for _ in 0..4 {
            let start = lines;
            lines += rng.u64(1..3000);
            let text = records(start..lines);
            let (first, second) = text.split_at(rng.usize(..text.len()));
            append(&site, "app.log", first);
            std::thread::sleep(Duration::from_millis(rng.u64(..15)));
            append(&site, "app.log", second);
        }
        rotate(&site, round);
        std::thread::sleep(Duration::from_millis(rng.u64(..40)));
        if let Some(agent) = agent.take_if(|_| rng.f32() < 0.7) {
            assert_eq!(agent.kill().code, None);
        }
    }
    drop(agent);
    site.once();
    let second = files_under(&site.root().join("second")).into_iter();
    audit(&records(0..lines), &site.published());
    audit(&records(0..lines), &second.map(|path| fs::read(path).unwrap()).collect::<Vec<_>>());
}

fn survives_logrotate(directives: &str) {
    survives(|site, _| {
        let [config, state] =
            ["logrotate.conf", "logrotate.state"].map(|name| site.root().join(name));
        let log = site.spool.join("app.log");
        fs::write(&config, format!("{log:?} {{\nrotate {ROUNDS}\n{directives}\n}}\n")).unwrap();
        let mut logrotate = Command::new("logrotate");
        Running::spawn(logrotate.arg("--force").arg("--state").args([state, config]))
            .finish()
            .exits(0);
    });
}

#[test]
fn renames_and_truncations_in_turn() {
    survives(|site, round| {
        let (log, old) = (site.spool.join("app.log"), site.spool.join(format!("app.log.{round}")));
        if round % 2 == 0 {
            return fs::rename(log, old).unwrap();
        }
        let mut copy = fs::File::create(old).unwrap();
        std::io::copy(&mut fs::File::open(&log).unwrap(), &mut copy).unwrap();
        fs::write(log, "").unwrap();
    });
}

#[test]
#[ignore = "needs logrotate"]
fn logrotate_renaming() {
    survives_logrotate("create\ncompress\ndelaycompress");
}

#[test]
#[ignore = "needs logrotate"]
fn logrotate_truncating() {
    survives_logrotate("copytruncate");
}

#[test]
#[ignore = "needs logrotate"]
fn logrotate_truncating_and_compressing() {
    survives_logrotate("copytruncate\ncompress");
}
