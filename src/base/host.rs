//! What this machine is called. As in Flume, the address is whatever the host name resolves to.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result};

/// An address that RFC 5737 reserves for documentation.
pub const EXAMPLE_ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));

static MAY_LOOK_UP: AtomicBool = AtomicBool::new(true);

/// Turns name lookups off, for a command that must open no socket. From then on `address` returns
/// the example address, and `full_name` the short name.
pub fn forbid_lookups() {
    MAY_LOOK_UP.store(false, Relaxed);
}

/// Returns the name by which the agent is known. `SPOOLWAY_HOST_NAME` sets it for a container, whose
/// own name changes whenever the container is replaced.
pub fn name() -> String {
    let chosen = std::env::var("SPOOLWAY_HOST_NAME").ok().filter(|name| !name.is_empty());
    chosen.unwrap_or_else(kernel_name)
}

fn kernel_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn address() -> Result<IpAddr> {
    if !MAY_LOOK_UP.load(Relaxed) {
        return Ok(EXAMPLE_ADDRESS);
    }
    let name = kernel_name();
    dns_lookup::lookup_host(&name)
        .ok()
        .and_then(|addresses| addresses.min_by_key(IpAddr::is_ipv6))
        .with_context(|| format!("the host name {name:?} has no address; add it to /etc/hosts"))
}

pub fn full_name() -> Result<String> {
    if !MAY_LOOK_UP.load(Relaxed) {
        return Ok(name());
    }
    let address = address()?;
    Ok(dns_lookup::lookup_addr(&address).unwrap_or_else(|_| address.to_string()))
}
