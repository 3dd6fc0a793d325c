//! Leaves of an event that a sink's columns have rejected only what those columns would have kept.

use anyhow::Result;

use super::record::Refused;
use crate::event::{Event, Fact, HeaderBuf, Hidden};
use crate::fields::MISSING_FIELD;
use crate::format::Kept;
use crate::interceptor::{Encryptor, Original, without_hidden_values};

/// What a rejected event may show, with its original encrypted in its notes.
pub struct Masked {
    shown: Original,
    notes: HeaderBuf,
    detail: String,
}

impl Masked {
    /// Returns `None` if the columns keep the whole event, or if an earlier stage has rejected it.
    pub fn new(
        refused: &Refused<'_>,
        kept: &Kept<'_>,
        encryptor: &mut Encryptor<'_>,
    ) -> Result<Option<Self>> {
        let event = &refused.event;
        if event.rejected.is_some() {
            return Ok(None);
        }
        let body = kept.body(event);
        if body.is_none() && event.headers().all(|(name, _)| kept.has_header(name)) {
            return Ok(None);
        }
        let mut shown = Original {
            common: event.common.into(),
            own: event.own.into(),
            body: event.body.to_vec(),
        };
        let mut nonce = [0; 12];
        nonce[..8].copy_from_slice(&refused.arrival_ms.to_le_bytes());
        nonce[8..].copy_from_slice(&(refused.index as u32).to_le_bytes());
        let mut notes = HeaderBuf::from(event.notes);
        notes.set(Fact::Encrypted.name(), encryptor.encrypt_with_nonce(&shown, nonce)?.as_bytes());
        for (name, _) in event.headers().filter(|(name, _)| !kept.has_header(name)) {
            shown.common.remove(name);
            shown.own.remove(name);
        }
        let mut detail = refused.detail.to_owned();
        if let Some(body) = body {
            shown.body = body;
            notes.set(Fact::Hidden.name(), Hidden::Masked.name().as_bytes());
            // The detail of a missing field has only the names of the line's keys.
            if refused.reason != MISSING_FIELD {
                detail = without_hidden_values(&detail, event, &shown.event());
            }
        }
        Ok(Some(Self { shown, notes, detail }))
    }

    pub fn in_place_of<'a>(&'a self, refused: Refused<'a>) -> Refused<'a> {
        let event = Event { notes: self.notes.view(), ..self.shown.event() };
        Refused { event, detail: &self.detail, ..refused }
    }
}
