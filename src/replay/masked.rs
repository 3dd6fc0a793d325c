//! Decides whether a record of release 8b62334 can be replayed exactly.
//!
//! That release applied masks and `remove_header` to the only copy of a rejected event. The copy is
//! as good as the event only if the steps that it has skipped would make the same of both.

use super::entry::STAMPS;
use crate::interceptor::kind_of;
use crate::sink::rejected::{Record, Stage};

pub const ONLY_MASKED: &str = "release 8b62334 kept only a masked copy of them, which could give \
    another result than the true lines; send those again from their origin";
const HEADERS_REMOVED: &str = "release 8b62334 may have removed headers from them that an earlier step \
    reads; send their lines again from their origin";

/// The interceptors that act in another way, and do not reject the event, if a header is missing.
const HEADER_READERS: &[&str] = &["lua", "java", "rename", "regex_extractor"];

/// Takes out of `steps`, which are indices in `chain`, the masks that have changed the record.
/// Returns each `redact` among them. It may hide more than it did in that release, so the caller
/// must make sure that it finds nothing further.
pub fn skip_applied_masks(
    record: &Record,
    chain: &[&str],
    steps: &mut Vec<usize>,
) -> Result<Vec<usize>, &'static str> {
    let trail = &record.replay;
    let is_conditional = |id: &str| id.contains('-');
    if !trail.whole && !trail.upstream {
        let last_removal = steps.iter().rposition(|&step| kind_of(chain[step]) == "remove_header");
        let mut earlier = steps[..last_removal.unwrap_or_default()].iter().map(|&step| chain[step]);
        if earlier.any(|id| is_conditional(id) || HEADER_READERS.contains(&kind_of(id))) {
            return Err(HEADERS_REMOVED);
        }
    }
    let mut redactions = Vec::new();
    for mask in &trail.masks {
        let position = steps.iter().position(|&step| chain[step] == mask).ok_or(ONLY_MASKED)?;
        let is_redaction = kind_of(mask) == "redact";
        // What `redact` leaves in a value's stead is no time, so `event_time` reads the true time or
        // rejects the event again.
        let is_unaffected = |&step: &usize| {
            let kind = kind_of(chain[step]);
            !is_conditional(chain[step])
                && (STAMPS.contains(&kind) || (is_redaction && (kind == "event_time")))
        };
        // A mask with a condition was applied even in doubt, and a mask of one field was applied to
        // the whole of a line that is not JSON. In text, `keys` could miss part of a value.
        let is_json = serde_json::from_slice::<serde::de::IgnoredAny>(record.body()).is_ok();
        let was_as_configured = !is_conditional(mask)
            && (!trail.anchored || (is_json && hides_whole_strings(record.body())))
            && (record.stage == Stage::Interceptor)
            && (record.reason != "regex_gave_up");
        if !was_as_configured || !steps[..position].iter().all(is_unaffected) {
            return Err(ONLY_MASKED);
        }
        let step = steps.remove(position);
        if is_redaction {
            redactions.push(step);
        }
    }
    if trail.lossy { Err(ONLY_MASKED) } else { Ok(redactions) }
}

/// Returns whether each value that `redact` has hidden by a key is a whole string of this JSON.
fn hides_whole_strings(json: &[u8]) -> bool {
    let count = |text: &str| memchr::memmem::find_iter(json, text).count();
    count("[redacted") == count("\"[redacted]\"")
}
