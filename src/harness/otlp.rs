//! Made-up requests of OTLP, a client that sends them, and OpenTelemetry's Collector.

use std::io::Write;
use std::net::TcpStream;
use std::ops::Range;
use std::process::Command;

use http_body_util::BodyExt;
use tempfile::TempDir;

use super::{Running, free_port, records, wait_for};
use crate::base::varint;

const GRPC_PATH: &str = "/opentelemetry.proto.collector.logs.v1.LogsService/Export";

/// Returns a protobuf field that holds a string or a message.
pub fn field(number: u8, parts: &[&[u8]]) -> Vec<u8> {
    let mut out = vec![number << 3 | 2];
    varint::put_bytes(&mut out, &parts.concat());
    out
}

/// Returns a request in protobuf, whose records have the lines of [`records`] as their bodies.
pub fn export_request(order_ids: Range<u64>) -> Vec<u8> {
    let pair = |number, key: &str, text: &[u8]| {
        field(number, &[&field(1, &[key.as_bytes()]), &field(2, &[&field(1, &[text])])])
    };
    let mut scope_logs = field(1, &[&field(1, &[b"checkout"])]);
    for id in order_ids {
        let line = records(id..id + 1);
        let columns: Vec<_> = line.trim_ascii().split(|byte| *byte == b',').collect();
        let time_ns = 1_772_704_800_000_000_000 + id * 123_457;
        let ids = fastrand::Rng::with_seed(id / 4).u128(..).to_be_bytes();
        let record: [&[u8]; _] = [
            &[1 << 3 | 1],
            &time_ns.to_le_bytes(),
            &[2 << 3, 9],
            &field(3, &[b"INFO"]),
            &field(5, &[&field(1, &[line.trim_ascii()])]),
            &pair(6, "user.id", columns[1]),
            &pair(6, "site", columns[7]),
            &pair(6, "client.address", columns[10]),
            &field(9, &[&ids]),
            &field(10, &[&ids[8..]]),
        ];
        scope_logs.extend(field(2, &record));
    }
    let resource = [pair(1, "service.name", b"shop"), pair(1, "host.name", b"web-1")].concat();
    field(1, &[&field(1, &[&resource]), &field(2, &[&scope_logs])])
}

/// Returns a message in gzip, after gRPC's prefix.
pub fn grpc_frame(message: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(message).unwrap();
    let packed = packer.finish().unwrap();
    [&[1][..], &(packed.len() as u32).to_be_bytes(), &packed].concat()
}

/// A client of gRPC. Calls from several threads are streams of one connection.
pub struct Client {
    runtime: tokio::runtime::Runtime,
    client: reqwest::Client,
    port: u16,
}

impl Client {
    pub fn to(port: u16) -> Self {
        let client = reqwest::Client::builder().no_proxy().http2_prior_knowledge().build().unwrap();
        Self { runtime: tokio::runtime::Runtime::new().unwrap(), client, port }
    }

    /// Exports logs, and returns the call's `grpc-status`.
    pub fn call(&self, frame: Vec<u8>) -> u8 {
        let request = self.client.post(format!("http://127.0.0.1:{}{GRPC_PATH}", self.port));
        let request = request.header("content-type", "application/grpc").header("te", "trailers");
        self.runtime.block_on(async {
            let response = request.header("grpc-encoding", "gzip").body(frame).send().await;
            let (head, body) = hyper::Response::from(response.unwrap()).into_parts();
            let mut headers = head.headers;
            if !headers.contains_key("grpc-status") {
                headers = body.collect().await.unwrap().trailers().unwrap().clone();
            }
            headers["grpc-status"].to_str().unwrap().parse().unwrap()
        })
    }
}

/// The Collector at `$SPOOLWAY_COLLECTOR`, which takes gRPC on loopback.
pub struct Collector {
    pub port: u16,
    pub process: Running,
    _folder: TempDir,
}

impl Collector {
    /// Starts it with one exporter of this type and with these settings.
    pub fn start(exporter: &str, settings: &serde_json::Value) -> Self {
        let folder = TempDir::new().unwrap();
        let port = free_port();
        let config = serde_json::json!({
            "receivers": { "otlp": { "protocols": { "grpc": { "endpoint": format!("127.0.0.1:{port}") } } } },
            "exporters": { exporter: settings },
            "service": {
                "telemetry": { "metrics": { "level": "none" } },
                "pipelines": { "logs": { "receivers": ["otlp"], "exporters": [exporter] } },
            },
        });
        let path = folder.path().join("config.yaml");
        std::fs::write(&path, config.to_string()).unwrap();
        let program = std::env::var_os("SPOOLWAY_COLLECTOR").expect("source .ci/setup/otlp.sh");
        let mut process =
            Running::spawn(Command::new(program).env_clear().arg("--config").arg(path));
        process.wait_for_log("Everything is ready");
        wait_for("the Collector", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { port, process, _folder: folder }
    }
}
