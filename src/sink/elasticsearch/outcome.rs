//! Decides from an item of a bulk reply whether its event is stored, is at fault, or must wait.

use super::index_name::BAD_INDEX;
use crate::fields::Rejection;
use crate::protocol::http::{BulkItem, Endpoint};

/// The status of a `create` whose id the index has, from an earlier try.
const ALREADY_THERE: u16 = 409;
/// The errors that come with the status 400, though the index or the cluster is at fault.
const SERVER_FAULTS: &[&str] =
    &["index_closed_exception", "index_creation_exception", "validation_exception"];
/// The same for `illegal_argument_exception`, which the server also gives for bad documents. Only
/// the reason's words tell the two apart.
const SERVER_FAULT_PHRASES: &[&str] =
    &["no write index is defined", "pipeline with id [", "maximum shards open"];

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
        let words = item.describe();
        let is_server_fault = SERVER_FAULTS.contains(&kind)
            || (kind == "illegal_argument_exception"
                && SERVER_FAULT_PHRASES.iter().any(|phrase| words.contains(phrase)));
        let words = endpoint.quote(words.as_bytes());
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
