//! The answer to a request that the server does not accept.

use std::fmt::Display;

use axum::http::StatusCode;

pub struct Refusal {
    pub status: StatusCode,
    /// The reason in words, for the client and for the log.
    pub cause: String,
}

impl Refusal {
    pub fn new(status: StatusCode, cause: impl Display) -> Self {
        Self { status, cause: cause.to_string() }
    }

    pub fn bad_request(cause: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    pub fn too_large(cause: impl Display) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, cause)
    }

    pub fn unsupported(cause: impl Display) -> Self {
        Self::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause)
    }

    /// Tells the client to send the same request again later.
    pub fn unavailable(cause: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, cause)
    }

    /// Does what `unavailable` does, for a cause that does not itself say what to do.
    pub fn try_again(cause: impl Display) -> Self {
        Self::unavailable(format!("{cause}; try again"))
    }
}
