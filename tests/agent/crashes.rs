//! kill -9 in mid-flow.

use spoolway::harness::{Site, audit, crash_rounds, files_under, records, wait_for};

#[test]
fn kills_lose_and_repeat_nothing() {
    ship_through_kills(10);
}

#[test]
#[ignore = "kills the agent many times, which is slow"]
fn many_kills_lose_and_repeat_nothing() {
    ship_through_kills(40);
}

fn ship_through_kills(kills: u32) {
    let mut site = Site::new();
    site.channel = "capacity = '1MiB'".into();
    let sent = crash_rounds(&mut site, kills, 6000, |_, _| {});
    audit(&sent, &site.published());
    assert!(site.published().concat() == sent, "sorting by name does not give arrival order");
    assert_eq!(files_under(&site.out), site.objects(), "the store holds leftovers");
    assert!(site.spool_names().iter().all(|name| name.ends_with(".log.COMPLETED")));
}

/// With this many, some are retired while others are read.
#[test]
#[ignore = "kills the agent many times, which is slow"]
fn kills_amid_small_files_and_their_links_lose_and_repeat_nothing() {
    let mut site = Site::new();
    let mut sent = Vec::new();
    site.source = "on_complete = 'delete'".into();
    for id in 0..3000 {
        let name = format!("{id:04}.log");
        sent.push(site.drop_file(&name, records(id..id + 1)));
        if (1000..1400).contains(&id) {
            std::fs::hard_link(site.spool.join(&name), site.spool.join(name + "2")).unwrap();
            sent.push(records(id..id + 1));
        }
    }
    while let left @ 1.. = site.spool_names().len() {
        let agent = site.start(&["run"]);
        wait_for("files to go", || site.spool_names().len() <= left.saturating_sub(300));
        agent.kill();
    }
    site.once();
    let text = site.text();
    let mut found: Vec<_> = text.split_inclusive('\n').map(str::as_bytes).collect();
    found.sort();
    assert!(found == sent, "{} lines of {}", found.len(), sent.len());
}

#[test]
#[ignore = "kills the agent many times, which is slow"]
fn the_config_may_change_between_a_kill_and_the_next_start() {
    let mut site = Site::new();
    site.source = "on_complete = 'delete'\nbasename_header = 'name'".into();
    let sent = crash_rounds(&mut site, 30, 4000, |site, rng| {
        let path = ["''", "'%{name}'", "'%H/%S'"][rng.usize(..3)];
        let compression = ["none", "zstd"][rng.usize(..2)];
        let count = rng.u32(..3) * 700;
        let size = rng.u32(..3) * 90_000;
        site.sink = format!(
            "path = {path}\ncompression = '{compression}'\nroll = {{ count = {count}, size = {size} }}"
        );
        site.url = format!("out/{}", rng.u32(..2));
    });
    let unpack = |(name, body): (String, Vec<u8>)| {
        if name.ends_with(".zst") { zstd::decode_all(&body[..]).unwrap() } else { body }
    };
    audit(
        &sent,
        &site.object_names().into_iter().zip(site.published()).map(unpack).collect::<Vec<_>>(),
    );
    assert_eq!(site.spool_names(), [""; 0]);
}
