//! kill -9 in mid-flow.

use crate::support::{Site, audit, crash_rounds, files_under};

#[test]
fn kills_lose_and_repeat_nothing() {
    let mut site = Site::new();
    site.channel = "capacity = '2MiB'".into();
    let sent = crash_rounds(&mut site, 40, 12_000, |_, _| {});
    audit(&sent, &site.published());
    assert!(site.published().concat() == sent, "sorting by name does not give arrival order");
    assert_eq!(files_under(&site.out), site.objects(), "the store holds leftovers");
    assert!(site.spool_names().iter().all(|name| name.ends_with(".log.COMPLETED")));
}

#[test]
fn the_config_may_change_between_a_kill_and_the_next_start() {
    let mut site = Site::new();
    site.source = "on_complete = 'delete'\nbasename_header = 'name'".into();
    let sent = crash_rounds(&mut site, 30, 8000, |site, rng| {
        let path = ["''", "'%{name}'", "'%H/%S'"][rng.usize(..3)];
        let compression = ["none", "zstd"][rng.usize(..2)];
        let (count, size) = (rng.u32(..3) * 700, rng.u32(..3) * 90_000);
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
