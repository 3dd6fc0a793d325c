//! Power cuts and full disks, on ext4 loop devices.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use spoolway::harness::{
    LoopDisk, SPOOLDIR, Site, audit, crash_rounds, http_get, metric, records, wait_for,
};

#[test]
#[ignore = "needs root and loop devices"]
fn power_cuts_lose_and_repeat_nothing() {
    // Few objects a group are synced one by one, and many through syncfs.
    let deleting = format!("{SPOOLDIR}\non_complete = 'delete'");
    let tailing = "type = 'taildir'\npaths = 'spool/*.log'";
    for (source, count) in [(SPOOLDIR, 4000), (&deleting, 100), (tailing, 4000)] {
        let mut site = Site::new();
        (site.channel, site.sink) =
            ("capacity = '4MiB'".into(), format!("path = 'a/b'\nroll.count = {count}"));
        site.set_source(source);
        // One each, so that no journal covers for a missing sync on another.
        let disks = [&site.spool, &site.data, &site.out]
            .map(|folder| LoopDisk::mount_on(folder, 256 << 20));
        let mut survivors = BTreeMap::new();
        let sent = crash_rounds(&mut site, 25, 8000, |site, rng| {
            if rng.f32() < 0.7 {
                disks.iter().for_each(LoopDisk::cut_power);
                for path in site.objects() {
                    survivors.entry(path).or_insert_with_key(|path| fs::read(path).unwrap());
                }
            }
        });
        disks.iter().for_each(LoopDisk::cut_power);
        audit(&sent, &site.published());
        assert!(
            survivors.iter().all(|(path, body)| fs::read(path).unwrap() == *body),
            "an object changed"
        );
    }
}

#[test]
#[ignore = "needs root and loop devices"]
fn a_full_channel_disk_restarts_and_drains_unaided() {
    let mut site = Site::new();
    let port = site.with_admin();
    (site.channel, site.url) = ("capacity = '32MiB'".into(), "out/lake".into());
    let disk = LoopDisk::mount_on(&site.data, 64 << 20);
    fs::write(site.out.join("lake"), "a file where the store should be").unwrap();
    let agent = site.daemon();
    disk.fill();
    let sent = site.drop_file("a.log", records(0..300_000));
    wait_for("the source to wait", || {
        http_get(port, "/healthz").1.contains("is full; sources wait")
    });
    agent.kill();
    for _ in 0..3 {
        disk.fill();
        site.daemon().kill();
    }
    disk.fill();
    fs::remove_file(site.out.join("lake")).unwrap();
    site.once();
    audit(&sent, &site.published());
}

#[test]
#[ignore = "needs root and loop devices"]
fn a_channel_whose_disk_filled_before_its_first_event_passes_events_on() {
    let mut site = Site::new();
    site.source = "interceptors = [{ type = 'remove_field', names = 'secret' }]".into();
    let disk = LoopDisk::mount_on(&site.data, 16 << 20);
    site.once();
    let mut sent = Vec::new();
    for round in 0..2 {
        disk.fill();
        let lines = (0..60_000).map(|n| format!("{{\"round\":{round},\"n\":\"{n:080}\"}}\n"));
        let lines: String = lines.collect();
        site.drop_file(format!("{round}.log"), format!("{{\"secret\":1, broken\n{lines}"));
        sent.extend(lines.bytes());
        site.once().says("rejected 1 event");
    }
    audit(&sent, &site.published());
}

#[test]
#[ignore = "needs root and loop devices"]
fn a_full_store_makes_sources_wait_until_it_has_room() {
    let mut site = Site::new();
    let port = site.with_admin();
    site.channel = "capacity = '2MiB'".into();
    let disk = LoopDisk::mount_on(&site.out, 64 << 20);
    let filler = disk.fill();
    let sent = site.drop_file("a.log", records(0..60_000));
    site.daemon().kill();
    let agent = site.daemon();
    wait_for("the complaint", || http_get(port, "/healthz").1.contains("No space left"));
    wait_for("the channel to fill", || metric(port, "spoolway_channel_bytes") > Some(1 << 20));
    assert!(site.objects().is_empty() && site.spool.join("a.log").exists());
    fs::remove_file(filler).unwrap();
    wait_for("the file to be read", || site.spool.join("a.log.COMPLETED").exists());
    agent.terminate().exits(0);
    audit(&sent, &site.published());
}

#[test]
#[ignore = "needs root and loop devices"]
fn a_changed_device_number_makes_no_file_new() {
    let mut site = Site::new();
    site.source = "on_complete = 'keep'".into();
    let disk = LoopDisk::mount_on(&site.spool, 16 << 20);
    let sent = site.drop_file("a.log", records(0..100));
    site.once();
    let device = site.spool.metadata().unwrap().dev();
    disk.move_to_another_device();
    assert_ne!(site.spool.metadata().unwrap().dev(), device);
    site.once();
    audit(&sent, &site.published());
}
