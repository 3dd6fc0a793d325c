//! Editors, which are the interceptors that take one event at a time and change, drop or reject it.
//!
//! Editors that follow one another share a view of each event, and rebuild the batch once.

use super::Pass;
use super::effect::Effect;
use super::links::{Links, Summary};
use crate::event::{Event, HeaderBuf};
use crate::fields::document::{Document, DocumentMut, Index};
use crate::fields::{Rejection, refuse_blank_json};

/// The function that an editor applies to each event that is not yet rejected. An error rejects the
/// event, and discards the edit.
pub type Change<'s> =
    Box<dyn FnMut(&mut View<'_>, &mut Edit, &mut Pass) -> Result<(), Rejection> + 's>;

pub trait Editor: Send + Sync {
    /// Returns the function to apply to each event. This is called once for each batch, so the
    /// function can keep buffers from one event to the next.
    fn begin(&self) -> Change<'_>;

    /// Describes what the editor does, which decides how much a rejected event may show. An editor
    /// that hides or removes anything must say so here.
    fn effect(&self) -> Effect {
        Effect::rewriting()
    }

    /// Returns what the chain's other steps need to know of this one.
    fn summary(&self) -> Summary {
        Summary::default()
    }

    /// Takes note of the chain's other steps. This is called once, when the config is read.
    fn link(&mut self, _links: &Links<'_>) {}

    /// Returns whether the editor may remove or hide this header. Such a header is moved from the
    /// batch's common headers to each event's own.
    fn takes_header(&self, _name: &str) -> bool {
        false
    }
}

/// An event as the earlier editors have left it.
pub struct View<'a> {
    pub event: Event<'a>,
    /// The index of the body's JSON, which is filled when a step first asks for a field.
    pub index: &'a mut Index,
}

/// The changes that one editor makes to one event.
#[derive(Default)]
pub struct Edit {
    headers: HeaderBuf,
    removed: HeaderBuf,
    body: Vec<u8>,
    has_body: bool,
    /// Whether the view's index describes the new body.
    is_indexed: bool,
    is_discarded: bool,
}

/// An event with the edits that have been accepted so far. Its buffers are reused for the next
/// event.
#[derive(Default)]
pub struct Draft {
    body: Vec<u8>,
    own: HeaderBuf,
    has_body: bool,
    has_own: bool,
    index: Index,
}

impl<'a> View<'a> {
    /// Returns the body as JSON, or rejects a body that is not JSON.
    #[inline]
    pub fn json(&mut self) -> Result<Document<'a, '_>, Rejection> {
        refuse_blank_json(self.event.body)?;
        self.index.read(self.event.body)?;
        Ok(Document::new(self.event.body, self.index))
    }

    /// Starts a new body for the event as a copy of its JSON.
    pub fn change_json<'e>(&'e mut self, edit: &'e mut Edit) -> Result<DocumentMut<'e>, Rejection> {
        self.json()?;
        edit.body().extend_from_slice(self.event.body);
        edit.is_indexed = true;
        Ok(DocumentMut::new(&mut edit.body, self.index))
    }

    /// Starts a new body for the event as an empty JSON object.
    pub fn new_json<'e>(&'e mut self, edit: &'e mut Edit) -> Result<DocumentMut<'e>, Rejection> {
        edit.body().extend_from_slice(b"{}");
        edit.is_indexed = true;
        self.index.forget();
        self.index.read(&edit.body)?;
        Ok(DocumentMut::new(&mut edit.body, self.index))
    }
}

impl Edit {
    /// Sets a header of the event. If an editor sets a name twice, the first value is kept.
    #[inline(always)]
    pub fn set(&mut self, name: &str, value: &[u8]) {
        self.headers.set_if_absent(name, value);
    }

    /// Sets a header to a time in epoch milliseconds.
    #[inline(always)]
    pub fn set_time(&mut self, name: &str, micros: i64) {
        self.set(name, itoa::Buffer::new().format(micros.div_euclid(1000)).as_bytes());
    }

    /// Removes a header, for whose name the editor's `takes_header` must be true. The same edit may
    /// still set that header again.
    pub fn remove(&mut self, name: &str) {
        self.removed.set_if_absent(name, b"");
    }

    /// Returns the names of the headers that the edit removes.
    pub fn removed(&self) -> impl Iterator<Item = &str> {
        self.removed.view().iter().map(|(name, _)| name)
    }

    /// Returns the buffer for the event's new body, which starts empty.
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
        self.has_body = false;
        self.is_indexed = false;
        self.is_discarded = false;
    }
}

impl Draft {
    /// Turns to the next event, which gets the `unshared` headers as its own.
    #[inline]
    pub fn begin(&mut self, original: &Event<'_>, unshared: &HeaderBuf) {
        self.index.forget();
        self.has_body = false;
        self.has_own = !unshared.view().encoded().is_empty();
        if self.has_own {
            self.own.clear();
            original.own.iter().for_each(|(name, value)| self.own.push_new(name, value));
            unshared.view().iter().for_each(|(name, value)| self.own.set_if_absent(name, value));
        }
    }

    #[inline]
    pub fn view<'a>(&'a mut self, original: Event<'a>) -> View<'a> {
        let body = if self.has_body { &self.body } else { original.body };
        let own = if self.has_own { self.own.view() } else { original.own };
        View { event: Event { body, own, ..original }, index: &mut self.index }
    }

    /// Applies an edit by swapping buffers with it. The edit must be cleared before it is used
    /// again.
    #[inline]
    pub fn accept(&mut self, original: &Event<'_>, edit: &mut Edit) {
        if edit.has_body {
            std::mem::swap(&mut self.body, &mut edit.body);
            self.has_body = true;
            if !edit.is_indexed {
                self.index.forget();
            }
        }
        let removed = edit.removed.view();
        if !(edit.headers.view().encoded().is_empty() && removed.encoded().is_empty()) {
            let own = if self.has_own { self.own.view() } else { original.own };
            edit.headers.add_missing(own, removed);
            std::mem::swap(&mut self.own, &mut edit.headers);
            self.has_own = true;
        }
    }
}
