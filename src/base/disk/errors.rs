//! The I/O errors that callers treat as answers.

use std::io::{self, ErrorKind};

pub fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

/// Whether the operation went through; a full disk is `false`, not an error.
pub fn had_room(outcome: io::Result<()>) -> io::Result<bool> {
    match outcome {
        Err(error) if is_full(&error) => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

pub fn absent_is_none<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
