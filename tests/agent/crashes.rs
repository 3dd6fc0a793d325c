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
