//! The admin listener: `/metrics` and `/healthz`.

mod prometheus;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::telemetry::Stats;

/// A further connection is closed at once.
const CONNECTIONS_MAX: usize = 64;
const REQUEST_WITHIN: Duration = Duration::from_secs(10);

type Parts = Arc<[Arc<Stats>]>;

pub async fn bind(address: SocketAddr) -> Result<TcpListener> {
    (TcpListener::bind(address).await)
        .with_context(|| format!("cannot listen on {address}; change `admin.listen`"))
}

pub async fn serve(listener: TcpListener, parts: Parts) {
    let routes = Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(health))
        .with_state(parts);
    let places = Arc::new(Semaphore::new(CONNECTIONS_MAX));
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Most likely out of descriptors for the moment.
            tokio::time::sleep(Duration::from_millis(100)).await;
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

async fn metrics(State(parts): State<Parts>) -> impl IntoResponse {
    (
        [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        prometheus::render(&parts),
    )
}

async fn health(State(parts): State<Parts>) -> (StatusCode, String) {
    let troubles = parts.iter().flat_map(|part| {
        part.troubles().into_iter().map(move |cause| format!("{part}: {cause}\n"))
    });
    match troubles.collect::<String>() {
        none if none.is_empty() => (StatusCode::OK, "ok\n".to_owned()),
        causes => (StatusCode::SERVICE_UNAVAILABLE, causes),
    }
}
