//! The chain's last pass, which leaves of each rejected event only what may be shown.
//!
//! Everything that shows events comes after the chain, so no channel, sink, status or tap ever has
//! more than this pass leaves. Where something is taken away, the event's notes get its original,
//! encrypted.

use anyhow::Result;

use super::detail::without_hidden_values;
use super::effect::Effect;
use super::keys::{Encryptor, RejectedKeys};
use super::original::Original;
use super::shadow::{self, Shadow};
use crate::event::{Batch, BatchBuilder, Event, Fact, HeaderBuf, Hidden, Layout};

/// The text that stands in for a body of which nothing may be shown.
const WITHHELD_BODY: &[u8] = b"[withheld]";

/// A rejected event as it leaves the chain.
struct Concealed {
    body: Vec<u8>,
    /// All the headers to show, or `None` if the event keeps the headers that it has.
    headers: Option<HeaderBuf>,
    notes: HeaderBuf,
}

fn has_rejected(batch: &Batch) -> bool {
    (batch.layout == Layout::Records) && batch.iter().any(|event| event.rejected.is_some())
}

/// Notes the original of each event that comes to the chain as rejected.
pub fn note_originals(batch: Batch) -> Batch {
    if !has_rejected(&batch) {
        return batch;
    }
    let mut out = BatchBuilder::with_capacity(batch.data.len());
    for event in batch.iter() {
        match event.rejected {
            Some(_) => out.push(Event { notes: Original::note(&event, None).view(), ..event }),
            None => out.push(event),
        }
    }
    out.finish(batch.common.clone())
}

/// Conceals the rejected events of a batch that has been through the steps with these `effects`.
/// An earlier chain has run the steps before `first_step`, and has concealed what they rejected.
/// Without `keys`, the originals are not kept.
pub fn conceal(
    batch: Batch,
    effects: &[Effect],
    first_step: usize,
    keys: Option<&RejectedKeys>,
    now_ms: i64,
) -> Result<Batch> {
    if !has_rejected(&batch) {
        return Ok(batch);
    }
    let mut originals = Vec::new();
    let mut shadows = Vec::new();
    for event in batch.iter().filter(|event| event.rejected.is_some()) {
        let (original, step) = Original::noted(&event).expect("every rejection notes its original");
        shadows.push(Shadow::new(&event, &original, step, first_step));
        originals.push((event, original));
    }
    shadow::run(&mut shadows, effects, now_ms);

    let mut encryptor = keys.map(RejectedKeys::encryptor);
    let mut all = Vec::new();
    let mut is_common_too_much = false;
    for ((event, original), shadow) in originals.iter().zip(&shadows) {
        is_common_too_much |= original.common.view().iter().any(|(name, value)| {
            shadow.header(name, value).is_none() && (event.header(name) == Some(value))
        });
        all.push(Concealed::new(event, original, shadow, encryptor.as_mut())?);
    }
    // If a rejected event must not show a common header, the batch shares no headers, and each
    // event gets those that it may show as its own.
    let mut common = batch.common.clone();
    if is_common_too_much {
        batch.common.view().iter().for_each(|(name, _)| common.remove(name));
    }
    Ok(rebuild(&batch, &all, common))
}

/// Returns the batch with the new `common` headers, and with its rejected events replaced by `all`.
fn rebuild(batch: &Batch, all: &[Concealed], common: HeaderBuf) -> Batch {
    let keeps_common = common == batch.common;
    let mut all = all.iter();
    let mut out = BatchBuilder::with_capacity(batch.data.len());
    let mut own = HeaderBuf::default();
    for mut event in batch.iter() {
        let mut shown_headers = None;
        if event.rejected.is_some() {
            let concealed = all.next().expect("each rejected event is concealed");
            event = Event { body: &concealed.body, notes: concealed.notes.view(), ..event };
            shown_headers = concealed.headers.as_ref();
        }
        own.clear();
        match shown_headers {
            Some(headers) => {
                let is_shared = |name, value| common.view().get(name) == Some(value);
                let unshared =
                    headers.view().iter().filter(|(name, value)| !is_shared(name, value));
                unshared.for_each(|(name, value)| own.push_new(name, value));
            }
            None if keeps_common => {
                out.push(event);
                continue;
            }
            None => event.headers().for_each(|(name, value)| own.push_new(name, value)),
        }
        out.push(Event { own: own.view(), ..event });
    }
    out.finish(common)
}

impl Concealed {
    fn new(
        event: &Event<'_>,
        original: &Original,
        shadow: &Shadow,
        encryptor: Option<&mut Encryptor<'_>>,
    ) -> Result<Self> {
        let true_event = original.event();
        let mut notes = HeaderBuf::from(event.notes);
        notes.remove(Fact::Original.name());
        // An earlier agent's original is the one that a replay needs.
        let has_original = event.fact(Fact::Encrypted).is_some();
        if !has_original {
            let mut added = event.fact(Fact::AddedHeaders).unwrap_or_default().to_owned();
            for (name, _) in event.headers().filter(|(name, _)| true_event.header(name).is_none()) {
                added += &format!("{name}\n");
            }
            notes.set(Fact::AddedHeaders.name(), added.as_bytes());
        }

        let mut headers = HeaderBuf::default();
        let mut has_true_headers = true;
        for (name, value) in true_event.headers() {
            let shown = shadow.header(name, value);
            shown.inspect(|shown| headers.push_new(name, shown));
            has_true_headers &= (shown == Some(value)) && (event.header(name) == Some(value));
        }
        let was_withheld = Hidden::of(event) == Some(Hidden::Withheld);
        let (body, hidden) = match shadow.body() {
            Some(body) if body == original.body => (body, None),
            Some(body) if !was_withheld => (body, Some(Hidden::Masked)),
            _ => (WITHHELD_BODY, Some(Hidden::Withheld)),
        };
        if has_true_headers && hidden.is_none() {
            return Ok(Self { body: body.to_vec(), headers: None, notes });
        }

        if let Some(hidden) = hidden {
            notes.set(Fact::Hidden.name(), hidden.name().as_bytes());
        }
        let shown =
            Event { body, own: headers.view(), rejected: event.rejected, ..Event::default() };
        let detail = without_hidden_values(event.detail(), &true_event, &shown);
        notes.set(Fact::Detail.name(), detail.as_bytes());
        if !has_original && let Some(encryptor) = encryptor {
            notes.set(Fact::Encrypted.name(), encryptor.encrypt(original)?.as_bytes());
        }
        Ok(Self { body: body.to_vec(), headers: Some(headers), notes })
    }
}
