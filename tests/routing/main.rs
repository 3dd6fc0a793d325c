//! Selectors, sink groups, and the sinks that send events on.

mod audit;
mod avro;
mod balance;
mod branches;
mod channels;
mod doubt;
mod elasticsearch;
mod fleet;
mod flume;
mod groups;
mod hop;
mod http;
mod local_sinks;
mod plain_peer;
mod selectors;
mod tls;
mod wipe;

use std::path::Path;

use spoolway::harness::{Site, files_under};

const SPOOL: &str = "[sources.records]\ntype = 'spooldir'\ndir = 'spool'\n";

/// Makes a site with the spool folder, one channel, and a sink `next` that has these keys.
fn spool_to(sink: &str) -> Site {
    let mut site = Site::new();
    site.parts = Some(format!(
        "[sinks.next]\nchannel = 'main'\n{sink}\n[channels.main]\n{SPOOL}channels = 'main'\n"
    ));
    site
}

/// Returns the config of a sink that writes objects of 500 lines into `out/<name>`.
fn lake(name: &str, channel: &str) -> String {
    format!(
        "[sinks.{name}]\ntype = 'object_store'\nchannel = '{channel}'\nurl = 'out/{name}'\n\
         path = 'day'\nroll = {{ count = 500 }}\n"
    )
}

/// Returns the content of the files below `folder`, joined in the order of their names.
fn text_under(folder: impl AsRef<Path>) -> String {
    let files = files_under(folder.as_ref());
    files.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect()
}

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}
