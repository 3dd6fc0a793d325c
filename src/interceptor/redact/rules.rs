//! What one `redact` step hides, and how the step is applied to an event.

use std::ops::Range;
use std::sync::Arc;

use aws_lc_rs::hmac;

use super::columns::{ColumnPlan, matches_column};
use super::detect::Kind;
use super::headers::HeaderHider;
use super::hider::Hider;
use super::keys::Keys;
use super::search::{FoundBy, Piece, Search, Wanted};
use crate::fields::document::FieldPath;
use crate::fields::pattern::{Budget, GaveUp, Pattern};
use crate::fields::{ByHeading, ColumnKey, DialectOptions, Rejection};
use crate::interceptor::chain::editor::{Change, Editor};
use crate::interceptor::chain::effect::{Effect, Hiding, MASK_MISSED};
use crate::interceptor::chain::links::{Links, Summary};

const HASH_BYTES: usize = 16;

#[derive(Clone)]
pub struct Redact {
    pub kinds: Vec<Kind>,
    pub patterns: Vec<Pattern>,
    pub keys: Option<Keys>,
    pub fields: Vec<FieldPath>,
    pub columns: Vec<ColumnKey>,
    pub dialect: DialectOptions,
    pub except: Vec<FieldPath>,
    pub headers: Vec<String>,
    /// The headers that earlier steps copy from a field or a column which this step hides.
    pub copied_headers: Vec<String>,
    /// Whether the step fails unless each pattern finds something. This is set for a rejected
    /// event, whose fault may be why a pattern finds nothing.
    pub needs_every_pattern: bool,
    pub stand_in: StandIn,
}

/// What replaces each hidden value.
#[derive(Clone)]
pub enum StandIn {
    Label,
    Text(String),
    Hash(Arc<hmac::Key>),
}

impl StandIn {
    /// Writes the stand-in for a value whose escapes have been decoded.
    pub fn write(&self, value: &[u8], found_by: FoundBy, out: &mut Vec<u8>) {
        if let Self::Text(text) = self {
            return out.extend_from_slice(text.as_bytes());
        }
        let kind = if let FoundBy::Kind(kind) = found_by { Some(kind) } else { None };
        out.push(b'[');
        out.extend_from_slice(kind.map_or("redacted", Kind::label).as_bytes());
        if let Self::Hash(key) = self {
            let mut value = as_utf8(value);
            if let Some(kind) = kind {
                kind.normalise(&mut value);
            }
            let hash = hmac::sign(key, &value);
            let halves = hash.as_ref()[..HASH_BYTES].iter().flat_map(|byte| [byte >> 4, byte & 15]);
            out.push(b':');
            out.extend(halves.map(|half| b"0123456789abcdef"[usize::from(half)]));
        }
        out.push(b']');
    }
}

/// Returns a value in UTF-8. Any other byte is read as Latin-1, as the `\xe9` of Python is meant.
fn as_utf8(value: &[u8]) -> Vec<u8> {
    let mut text = String::with_capacity(value.len());
    for chunk in value.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| char::from(*byte)));
    }
    text.into_bytes()
}

impl Redact {
    /// Returns the spans of a plain text that the searches would hide.
    fn find_in(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut search = Search::new(self);
        let budget = Budget::for_line(text);
        let wanted = Wanted { kinds: true, keys: true, patterns: Some(&budget) };
        search.run(&Piece::whole(text), wanted);
        search.matches.into_iter().map(|found| found.span).collect()
    }

    /// Returns whether the step hides the field with this path, or the column with this name.
    fn hides(&self, origin: &str) -> bool {
        let is_within = |path: &FieldPath| {
            let rest = origin.strip_prefix(path.as_str());
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let is_column = |key: &ColumnKey| matches!(key, ColumnKey::Name(name) if name.eq_ignore_ascii_case(origin));
        // A key hides all that is in its value, so each object on the path counts.
        let mut ends = origin.match_indices('.').map(|(at, _)| at).chain([origin.len()]);
        let is_key = |keys| ends.any(|end| matches_column(keys, &origin[..end]));
        self.fields.iter().any(is_within)
            || self.columns.iter().any(is_column)
            || (self.keys.as_ref().is_some_and(is_key) && !self.except.iter().any(is_within))
    }
}

impl Editor for Redact {
    fn summary(&self) -> Summary {
        let rules = self.clone();
        Summary { finder: Some(Arc::new(move |text| rules.find_in(text))), ..Summary::default() }
    }

    fn link(&mut self, links: &Links<'_>) {
        self.fields.extend(links.renamed_fields(&self.fields));
        for copied in links.earlier.iter().flat_map(|step| &step.copied_headers) {
            if self.hides(&copied.origin) {
                self.copied_headers.push(copied.header.clone());
            }
        }
    }

    fn begin(&self) -> Change<'_> {
        let mut hider = Hider::new(self);
        let mut header_hider = HeaderHider::default();
        let mut plans = ByHeading::default();
        let mut hidden = Vec::new();
        let concerns_columns = self.keys.is_some() || !self.columns.is_empty();
        Box::new(move |view, edit, _| {
            let event = &view.event;
            let mut columns = None;
            if concerns_columns {
                let plan = plans.get(event, |heading| ColumnPlan::new(self, heading));
                columns = plan.as_ref().map_err(Rejection::clone)?.as_ref();
            }
            hider.search.has_given_up = false;
            if self.needs_every_pattern {
                hider.search.pattern_hits.fill(false);
            }
            hider.search_body(event.body, view.index, columns)?;
            if self.needs_every_pattern && hider.search.pattern_hits.contains(&false) {
                return Err(Rejection::new(MASK_MISSED, "a pattern has found nothing"));
            }
            let mut body = event.body;
            if hider.has_found() {
                hidden.clear();
                hider.write(event.body, &mut hidden);
                edit.body().extend_from_slice(&hidden);
                body = &hidden;
            }
            header_hider.hide(&mut hider, event, body, |name, value| edit.set(name, value));
            if hider.search.has_given_up { Err(GaveUp.into()) } else { Ok(()) }
        })
    }

    fn effect(&self) -> Effect {
        let hiding = if !(self.patterns.is_empty() && self.columns.is_empty()) {
            Hiding::ByForm
        } else if self.keys.is_some() || !self.fields.is_empty() {
            Hiding::ByName
        } else {
            Hiding::ByLooks
        };
        let effect = Effect {
            rewrites_body: false,
            hides_copied_headers: true,
            editor: Some(Arc::new(Self { needs_every_pattern: true, ..self.clone() })),
            ..Effect::hiding(hiding)
        };
        effect.hiding_headers(&self.headers)
    }

    fn takes_header(&self, name: &str) -> bool {
        self.headers.iter().any(|own| own == name)
    }
}
