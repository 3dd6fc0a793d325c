//! What this machine is called. As in Flume, the address is whatever the host name resolves to.

use std::net::IpAddr;

use anyhow::{Context, Result};

pub fn name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn address() -> Result<IpAddr> {
    let name = name();
    dns_lookup::lookup_host(&name)
        .ok()
        .and_then(|addresses| addresses.min_by_key(IpAddr::is_ipv6))
        .with_context(|| format!("the host name {name:?} has no address; add it to /etc/hosts"))
}

pub fn full_name() -> Result<String> {
    let address = address()?;
    Ok(dns_lookup::lookup_addr(&address).unwrap_or_else(|_| address.to_string()))
}
