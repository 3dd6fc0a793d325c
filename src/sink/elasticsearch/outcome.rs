//! Decides from an item of a bulk reply whether its event is stored, is at fault, or must wait.

use super::index_name::BAD_INDEX;
use crate::fields::Rejection;
use crate::protocol::http::{BulkItem, Endpoint};

/// The status of a `create` whose id the index has, from an earlier try.
const ALREADY_THERE: u16 = 409;
/// The errors that come with the status 400, though the index or the cluster is at fault.
const SERVER_FAULTS: &[&str] =
    &["index_closed_exception", "index_creation_exception", "validation_exception"];
/// The server gives `illegal_argument_exception` for bad documents too. It is at fault itself only
/// if its reason starts with one of these texts. Later in a reason, they may be a document's words.
const SERVER_FAULT_REASONS: &[&str] =
    &["no write index is defined", "pipeline with id [", "Validation Failed:"];

#[derive(Clone)]
pub enum Outcome {
    /// The server has the event, or the event holds no document.
    Done,
    Refused(Rejection),
    /// The event must be sent again. The text is the server's answer, once there is one.
    Pending(String),
}

impl Outcome {
    pub fn of(item: &BulkItem, endpoint: &Endpoint) -> Self {
        let kind = item.error.as_ref().map_or("", |error| &error.kind);
        if matches!(item.status, 200..300 | ALREADY_THERE) {
            return Self::Done;
        }
        let reason = item.error.as_ref().and_then(|it| it.reason.as_deref()).unwrap_or_default();
        let is_server_fault = SERVER_FAULTS.contains(&kind)
            || (kind == "illegal_argument_exception"
                && SERVER_FAULT_REASONS.iter().any(|start| reason.starts_with(start)));
        let words = endpoint.quote(item.describe().as_bytes());
        let reason = match (item.status, kind) {
            _ if is_server_fault => return Self::Pending(words),
            (_, "invalid_index_name_exception") => BAD_INDEX,
            // A pipeline's `fail` step refuses a document with the status 500.
            (400, _) | (_, "fail_processor_exception") => "refused",
            _ => return Self::Pending(words),
        };
        Self::Refused(Rejection::new(reason, format!("the server answered {words}")))
    }
}
