//! Selectors, sink groups, and the sinks that send events on.

#[path = "../support/mod.rs"]
mod support;

mod local_sinks;

use support::Site;

const SPOOL: &str = "[sources.records]\ntype = 'spooldir'\ndir = 'spool'\n";

/// The spool folder, one channel, and a sink `next` with these keys.
fn spool_to(sink: &str) -> Site {
    let mut site = Site::new();
    site.parts = Some(format!(
        "[sinks.next]\nchannel = 'main'\n{sink}\n[channels.main]\n{SPOOL}channels = 'main'\n"
    ));
    site
}
