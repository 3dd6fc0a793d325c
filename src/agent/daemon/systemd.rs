//! Tells systemd of the agent's state. Without systemd, these functions do nothing.

use std::convert::Infallible;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

use sd_notify::NotifyState;

use crate::admin::Overview;
use crate::telemetry::Metric;

const STATUS_EVERY: Duration = Duration::from_secs(5);
/// The time that systemd is asked to allow for the exit itself, on top of `shutdown_timeout`.
const STOP_MARGIN: Duration = Duration::from_secs(15);

pub fn ready(overview: &Overview) {
    notify(&[NotifyState::Ready, NotifyState::Status(&status_line(overview))]);
}

pub fn reloading() {
    if let Ok(now) = NotifyState::monotonic_usec_now() {
        notify(&[NotifyState::Reloading, now]);
    }
}

pub fn stopping(within: Duration) {
    let extension = format!("EXTEND_TIMEOUT_USEC={}", (within + STOP_MARGIN).as_micros());
    notify(&[NotifyState::Stopping, NotifyState::Custom(&extension)]);
}

/// Keeps the status line fresh, and feeds the watchdog while no part is hung.
pub async fn keep_notifying(overview: &Overview) -> Infallible {
    if std::env::var_os("NOTIFY_SOCKET").is_none() {
        return std::future::pending().await;
    }
    let hung_after = sd_notify::watchdog_enabled().map(|timeout| timeout / 2);
    let every = hung_after.map_or(STATUS_EVERY, |hung_after| STATUS_EVERY.min(hung_after / 2));
    let mut was_hung = false;
    loop {
        tokio::time::sleep(every).await;
        let mut parts = overview.parts().into_iter();
        let hung =
            hung_after.and_then(|hung_after| parts.find(|part| part.stuck_for() > hung_after));
        match &hung {
            None => notify(&[NotifyState::Watchdog, NotifyState::Status(&status_line(overview))]),
            Some(_) if was_hung => {}
            Some(part) => {
                let message = format!("{part} is hung; leaving it to the watchdog");
                notify(&[NotifyState::Status(&message)]);
                part.span().in_scope(|| tracing::error!("{message}"));
            }
        }
        was_hung = hung.is_some();
    }
}

fn status_line(overview: &Overview) -> String {
    if let Some(trouble) = overview.troubles().first() {
        return format!("Failing: {trouble}");
    }
    let parts = overview.parts();
    let [read, published, waiting] =
        [Metric::SourceEvents, Metric::SinkEvents, Metric::SinkLagEvents]
            .map(|metric| parts.iter().map(|part| part.get(metric)).sum::<u64>());
    let reload = match overview.reloads().last_error {
        Some(_) => "; the last reload was refused",
        None => "",
    };
    format!("{read} events read, {published} published, {waiting} waiting{reload}")
}

fn notify(states: &[NotifyState<'_>]) {
    if let Err(error) = send(states) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}

/// Sends the states to the socket that the environment names. A name that starts with `@` is in
/// Linux's abstract namespace, which `sd_notify` would take for a path.
fn send(states: &[NotifyState<'_>]) -> io::Result<()> {
    let Some(socket) = std::env::var_os("NOTIFY_SOCKET") else { return Ok(()) };
    let address = match socket.as_encoded_bytes().strip_prefix(b"@") {
        Some(name) => SocketAddr::from_abstract_name(name)?,
        None => SocketAddr::from_pathname(&socket)?,
    };
    let lines: Vec<_> = states.iter().map(|state| format!("{state}\n")).collect();
    UnixDatagram::unbound()?.send_to_addr(lines.concat().as_bytes(), &address).map(drop)
}
