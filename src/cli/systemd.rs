//! What the agent tells systemd. Without systemd, all of it does nothing.

use std::convert::Infallible;
use std::time::Duration;

use sd_notify::NotifyState;

use crate::admin::Board;
use crate::telemetry::Metric;

const STATUS_EVERY: Duration = Duration::from_secs(5);
/// Left for the exit itself, after `shutdown_timeout`.
const STOP_MARGIN: Duration = Duration::from_secs(15);

pub fn ready(board: &Board) {
    tell(&[NotifyState::Ready, NotifyState::Status(&status_line(board))]);
}

pub fn reloading() {
    if let Ok(now) = NotifyState::monotonic_usec_now() {
        tell(&[NotifyState::Reloading, now]);
    }
}

pub fn stopping(within: Duration) {
    let extension = format!("EXTEND_TIMEOUT_USEC={}", (within + STOP_MARGIN).as_micros());
    tell(&[NotifyState::Stopping, NotifyState::Custom(&extension)]);
}

/// Keeps the status line fresh, and feeds the watchdog while no part is hung.
pub async fn keep_informed(board: &Board) -> Infallible {
    if std::env::var_os("NOTIFY_SOCKET").is_none() {
        return std::future::pending().await;
    }
    let patience = sd_notify::watchdog_enabled().map(|timeout| timeout / 2);
    let every = patience.map_or(STATUS_EVERY, |patience| STATUS_EVERY.min(patience / 2));
    let mut was_hung = false;
    loop {
        tokio::time::sleep(every).await;
        let mut parts = board.parts().into_iter();
        let hung = patience.and_then(|patience| parts.find(|part| part.stuck_for() > patience));
        match &hung {
            None => tell(&[NotifyState::Watchdog, NotifyState::Status(&status_line(board))]),
            Some(_) if was_hung => {}
            Some(part) => {
                let message = format!("{part} is hung; leaving it to the watchdog");
                tell(&[NotifyState::Status(&message)]);
                tracing::error!("{message}");
            }
        }
        was_hung = hung.is_some();
    }
}

fn status_line(board: &Board) -> String {
    if let Some(trouble) = board.troubles().first() {
        return format!("Failing: {trouble}");
    }
    let parts = board.parts();
    let [read, published, waiting] =
        [Metric::SourceEvents, Metric::SinkEvents, Metric::SinkLagEvents]
            .map(|metric| parts.iter().map(|part| part.get(metric)).sum::<u64>());
    let reload = match board.reloads().last_error {
        Some(_) => "; the last reload was refused",
        None => "",
    };
    format!("{read} events read, {published} published, {waiting} waiting{reload}")
}

fn tell(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}
