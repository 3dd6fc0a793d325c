//! An interceptor that takes one event at a time, and gives that event or none.
//!
//! Editors that follow one another share a view of each event, and rebuild the batch once.

use super::pass::Pass;
use crate::event::{Batch, Event, HeaderBuf};
use crate::fields::document::{Document, DocumentMut, Index};
use crate::fields::{Rejection, refuse_blank};

/// Is given each event that is not yet rejected. An error rejects it, as it came.
pub type Change<'s> =
    Box<dyn FnMut(&mut View<'_>, &mut Edit, &mut Pass) -> Result<(), Rejection> + 's>;

pub trait Editor: Send + Sync {
    /// Called once for each batch, so that buffers last from one event to the next.
    fn begin(&self) -> Change<'_>;

    /// A rejected event without what this hides, alone in a batch. `id` is this step's.
    fn mask(&self, _event: Event<'_>, _id: &str) -> Option<Batch> {
        None
    }

    /// Whether it may remove or hide this header, which a batch's events then cannot share.
    fn takes_header(&self, _name: &str) -> bool {
        false
    }
}

/// An event as the editors before have left it.
pub struct View<'a> {
    pub event: Event<'a>,
    /// Of the body, once a step has asked for its fields.
    pub index: &'a mut Index,
}

/// What is to change in one event.
#[derive(Default)]
pub struct Edit {
    headers: HeaderBuf,
    removed: HeaderBuf,
    body: Vec<u8>,
    has_body: bool,
    /// The view's index describes the new body.
    is_indexed: bool,
    is_discarded: bool,
}

/// What the editors so far have made of an event. Its memory serves the next one.
#[derive(Default)]
pub struct Draft {
    body: Vec<u8>,
    own: HeaderBuf,
    has_body: bool,
    has_own: bool,
    index: Index,
}

impl<'a> View<'a> {
    /// Rejects a body that is not JSON.
    #[inline]
    pub fn json(&mut self) -> Result<Document<'a, '_>, Rejection> {
        refuse_blank(self.event.body)?;
        self.index.read(self.event.body)?;
        Ok(Document::new(self.event.body, self.index))
    }

    /// The body that replaces the event's. It starts as a copy.
    pub fn change_json<'e>(&'e mut self, edit: &'e mut Edit) -> Result<DocumentMut<'e>, Rejection> {
        self.json()?;
        edit.body().extend_from_slice(self.event.body);
        edit.is_indexed = true;
        Ok(DocumentMut::new(&mut edit.body, self.index))
    }

    /// The body that replaces the event's. It starts as an empty object.
    pub fn new_json<'e>(&'e mut self, edit: &'e mut Edit) -> Result<DocumentMut<'e>, Rejection> {
        edit.body().extend_from_slice(b"{}");
        edit.is_indexed = true;
        self.index.forget();
        self.index.read(&edit.body)?;
        Ok(DocumentMut::new(&mut edit.body, self.index))
    }
}

impl Edit {
    /// Replaces the event's header of that name. If called twice for a name, the first counts.
    #[inline]
    pub fn set(&mut self, name: &str, value: &[u8]) {
        self.headers.set_if_absent(name, value);
    }

    /// Sets a header to a time in epoch milliseconds.
    #[inline]
    pub fn set_time(&mut self, name: &str, micros: i64) {
        self.set(name, itoa::Buffer::new().format(micros.div_euclid(1000)).as_bytes());
    }

    /// For a header that the editor takes. It may still be set.
    pub fn remove(&mut self, name: &str) {
        self.removed.set_if_absent(name, b"");
    }

    /// The body that replaces the event's. It starts empty.
    pub fn body(&mut self) -> &mut Vec<u8> {
        self.has_body = true;
        &mut self.body
    }

    pub fn discard(&mut self) {
        self.is_discarded = true;
    }

    #[inline]
    pub fn is_discarded(&self) -> bool {
        self.is_discarded
    }

    #[inline]
    pub fn clear(&mut self) {
        self.headers.clear();
        self.removed.clear();
        self.body.clear();
        (self.has_body, self.is_indexed, self.is_discarded) = (false, false, false);
    }
}

impl Draft {
    /// Turns to the next event, which gets the `unshared` headers as its own.
    #[inline]
    pub fn begin(&mut self, taken: &Event<'_>, unshared: &HeaderBuf) {
        self.index.forget();
        (self.has_body, self.has_own) = (false, !unshared.view().encoded().is_empty());
        if self.has_own {
            self.own.clear();
            let all = taken.own.iter().chain(unshared.view().iter());
            all.for_each(|(name, value)| self.own.set_if_absent(name, value));
        }
    }

    #[inline]
    pub fn view<'a>(&'a mut self, taken: Event<'a>) -> View<'a> {
        let body = if self.has_body { &self.body } else { taken.body };
        let own = if self.has_own { self.own.view() } else { taken.own };
        View { event: Event { body, own, ..taken }, index: &mut self.index }
    }

    /// Takes the edit's buffers, and leaves it its own.
    #[inline]
    pub fn accept(&mut self, taken: &Event<'_>, edit: &mut Edit) {
        if edit.has_body {
            std::mem::swap(&mut self.body, &mut edit.body);
            self.has_body = true;
            if !edit.is_indexed {
                self.index.forget();
            }
        }
        let removed = edit.removed.view();
        if !(edit.headers.view().encoded().is_empty() && removed.encoded().is_empty()) {
            let own = if self.has_own { self.own.view() } else { taken.own };
            edit.headers.add_missing(own, removed);
            std::mem::swap(&mut self.own, &mut edit.headers);
            self.has_own = true;
        }
    }
}
