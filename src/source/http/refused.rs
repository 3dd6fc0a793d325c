//! Why a request is not taken.

use std::error::Error;
use std::fmt::Display;
use std::io;

use axum::http::StatusCode;

/// A status, and what to tell the client.
pub type Refused = (StatusCode, String);

pub fn bad_request(cause: impl Display) -> Refused {
    (StatusCode::BAD_REQUEST, cause.to_string())
}

pub fn unsupported(cause: impl Display) -> Refused {
    (StatusCode::UNSUPPORTED_MEDIA_TYPE, cause.to_string())
}

pub fn unavailable(cause: impl Display) -> Refused {
    (StatusCode::SERVICE_UNAVAILABLE, cause.to_string())
}

pub fn too_many_events(events_max: usize) -> Refused {
    let cause = format!("the body has over {events_max} events; send fewer at once");
    (StatusCode::PAYLOAD_TOO_LARGE, cause)
}

/// The failed read or write behind one of hyper's errors.
pub fn io_cause<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a io::Error> {
    anyhow::Chain::new(error).find_map(|cause| cause.downcast_ref())
}
