//! What a running agent tells its operators. The admin port changes nothing.

mod board;
pub mod control;
mod page;
mod prometheus;
pub mod status;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

pub use board::Board;
use status::Status;

/// A further connection is closed at once.
const CONNECTIONS_MAX: usize = 64;
const REQUEST_WITHIN: Duration = Duration::from_secs(10);
/// A failed accept most likely means no descriptors for the moment.
const ACCEPT_AGAIN_IN: Duration = Duration::from_millis(100);

/// The listener of the config's `[admin]` table.
#[derive(Default)]
pub struct Port(Option<(SocketAddr, JoinHandle<()>)>);

impl Port {
    /// Listens at `address`, or nowhere. An address that stays the same is not interrupted.
    pub async fn move_to(&mut self, address: Option<SocketAddr>, board: &Board) -> Result<()> {
        if let Some((_, task)) = self.0.take_if(|(current, _)| Some(*current) != address) {
            task.abort();
            let _ = task.await;
        }
        let Some(address) = address.filter(|_| self.0.is_none()) else { return Ok(()) };
        let listener = (TcpListener::bind(address).await)
            .with_context(|| format!("cannot listen on {address}; change `admin.listen`"))?;
        tracing::info!("serving status and metrics on http://{}", listener.local_addr()?);
        self.0 = Some((address, tokio::spawn(serve(listener, routes(board.clone())))));
        Ok(())
    }
}

fn routes(board: Board) -> Router {
    Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(health))
        .route("/status", get(async |State(board): State<Board>| json(&board.status())))
        .route("/history", get(async |State(board): State<Board>| json(&board.history())))
        .with_state(board)
        .merge(page::routes())
}

/// Serves `routes` for good, within limits on connections and on their time.
pub async fn serve(listener: TcpListener, routes: Router) {
    let places = Arc::new(Semaphore::new(CONNECTIONS_MAX));
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_AGAIN_IN).await;
            continue;
        };
        let Ok(place) = places.clone().try_acquire_owned() else { continue };
        let connection = hyper::server::conn::http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(REQUEST_WITHIN)
            .keep_alive(false)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone()));
        tokio::spawn(async move {
            let _ = tokio::time::timeout(3 * REQUEST_WITHIN, connection).await;
            drop(place);
        });
    }
}

pub fn json(value: &impl serde::Serialize) -> Response {
    match serde_json::to_string(value) {
        Ok(text) => ([(header::CONTENT_TYPE, "application/json")], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

async fn metrics(State(board): State<Board>) -> impl IntoResponse {
    (
        [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        prometheus::render(&board),
    )
}

async fn health(State(board): State<Board>) -> (StatusCode, String) {
    match &board.troubles()[..] {
        [] => (StatusCode::OK, "ok\n".to_owned()),
        causes => (StatusCode::SERVICE_UNAVAILABLE, causes.join("\n") + "\n"),
    }
}
