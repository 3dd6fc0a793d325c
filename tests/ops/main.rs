//! The agent as its operators meet it: reload, status, systemd, Prometheus and config help.

mod browser;
mod chart;
mod help;
mod init;
mod kubelet;
mod links;
mod logs;
mod page;
mod prometheus;
mod reload;
mod status;
mod systemd;
mod tap;
mod timings;
mod trial;
mod tutorial;
mod unreplayed;

use serde_json::Value;
use spoolway::harness::http_get;

fn status(port: u16) -> Value {
    serde_json::from_str(&http_get(port, "/status").1).unwrap()
}
