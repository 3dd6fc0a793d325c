//! The three ways in which a request can come, and the answers that fit each.

use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::wire;
use crate::protocol::http::{Refusal, grpc, header_text};

const GRPC_PATH: &str = "/opentelemetry.proto.collector.logs.v1.LogsService/Export";
const HTTP_PATH: &str = "/v1/logs";
const JSON: &str = "application/json";
const PROTOBUF: &str = "application/x-protobuf";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    Grpc,
    HttpProtobuf,
    HttpJson,
}

impl Transport {
    pub fn of(head: &Parts) -> Result<Self, Refusal> {
        if grpc::is_call(head) {
            return Ok(Self::Grpc);
        }
        let content_type = header_text(&head.headers, header::CONTENT_TYPE).to_lowercase();
        match content_type.split(';').next().unwrap_or_default().trim() {
            PROTOBUF => Ok(Self::HttpProtobuf),
            JSON => Ok(Self::HttpJson),
            _ => Err(Refusal::unsupported(format!("set `Content-Type` to {PROTOBUF} or {JSON}"))),
        }
    }

    pub fn check_path(self, head: &Parts) -> Result<(), Refusal> {
        let path = if self == Self::Grpc { GRPC_PATH } else { HTTP_PATH };
        if head.uri.path() == path {
            return Ok(());
        }
        Err(Refusal::new(StatusCode::NOT_FOUND, format!("only logs are taken, at {path}")))
    }

    /// Returns an `ExportLogsServiceResponse`. With a warning it is a partial success, which tells
    /// how many records were rejected.
    pub fn success(self, rejected: u64, warning: Option<&str>) -> Response {
        let mut protobuf = Vec::new();
        let mut json = json!({});
        if let Some(warning) = warning {
            let mut partial_success = Vec::new();
            wire::put_varint(&mut partial_success, 1, rejected);
            wire::put_bytes(&mut partial_success, 2, warning.as_bytes());
            wire::put_bytes(&mut protobuf, 1, &partial_success);
            json["partialSuccess"] = json!({
                "rejectedLogRecords": rejected.to_string(),
                "errorMessage": warning,
            });
        }
        self.response(protobuf, &json)
    }

    /// Returns a `google.rpc.Status` for a client of HTTP. A gRPC call does not come here, since
    /// `protocol::http::grpc` puts its refusal in headers.
    pub fn failure(self, Refusal { status, cause }: Refusal) -> Response {
        let code = grpc::code(status);
        let mut protobuf = Vec::new();
        wire::put_varint(&mut protobuf, 1, code.into());
        wire::put_bytes(&mut protobuf, 2, cause.as_bytes());
        (status, self.response(protobuf, &json!({ "code": code, "message": cause })))
            .into_response()
    }

    fn response(self, protobuf: Vec<u8>, json: &serde_json::Value) -> Response {
        match self {
            Self::Grpc => grpc::response(&protobuf),
            Self::HttpProtobuf => ([(header::CONTENT_TYPE, PROTOBUF)], protobuf).into_response(),
            Self::HttpJson => ([(header::CONTENT_TYPE, JSON)], json.to_string()).into_response(),
        }
    }
}
