//! Takes the keys that the object_store crate mishandles out of a page of a listing.
//!
//! The crate fails a whole page for one key such as `a//b`, and drops a `/` or a space at either
//! end of a key. Such entries are read here, so that the rest of the page can be listed.

use std::sync::LazyLock;

use memchr::memmem;
use regex::{Captures, Regex};

use crate::store::interface::Listed;

/// The tags of an entry and of its key: those of S3 and Google, and those of Azure.
const ENTRY_TAGS: [[&str; 3]; 2] =
    [["<Contents>", "</Contents>", "Key"], ["<Blob>", "</Blob>", "Name"]];

static ENTITY: LazyLock<Regex> = LazyLock::new(|| Regex::new("&(#x|#)?([0-9A-Za-z]+);").unwrap());

/// Returns true if the crate can make a request for exactly this key.
pub fn can_be_asked_for(key: &str) -> bool {
    object_store::path::Path::parse(key).is_ok_and(|path| path.as_ref() == key)
}

/// Returns the page without its odd entries, and the objects among those entries under their whole
/// keys. A key that ends in `/` is a folder's marker, and no object.
pub fn take_out(page: &str) -> (String, Vec<Listed>) {
    let mut kept = String::with_capacity(page.len());
    let mut odd = Vec::new();
    let mut copied_to = 0;
    let tags = ENTRY_TAGS.iter().find(|[open, ..]| find(page, open).is_some());
    let [open, close, key_tag] = tags.unwrap_or(&ENTRY_TAGS[0]);
    for start in memmem::find_iter(page.as_bytes(), open) {
        let Some(len) = find(&page[start..], close) else { break };
        let entry = &page[start..start + len + close.len()];
        let Some(key) = field(entry, key_tag) else { continue };
        if start < copied_to || (can_be_asked_for(&key) && key.trim() == key) {
            continue;
        }
        kept.push_str(&page[copied_to..start]);
        copied_to = start + entry.len();
        if !key.ends_with('/') {
            odd.push(describe(key, entry));
        }
    }
    kept.push_str(&page[copied_to..]);
    (kept, odd)
}

fn find(text: &str, part: &str) -> Option<usize> {
    memmem::find(text.as_bytes(), part.as_bytes())
}

fn describe(name: String, entry: &str) -> Listed {
    let either = |first, second| field(entry, first).or_else(|| field(entry, second));
    let time = either("LastModified", "Last-Modified").unwrap_or_default();
    let time = time.parse().or_else(|_| jiff::fmt::rfc2822::parse(&time).map(|at| at.timestamp()));
    Listed {
        name,
        size: either("Size", "Content-Length").and_then(|size| size.parse().ok()).unwrap_or(1),
        version: either("ETag", "Etag").unwrap_or_default(),
        modified_ms: time.map_or(0, jiff::Timestamp::as_millisecond),
        linked_name: None,
    }
}

/// Returns the text of the entry's first element with this tag. No XML parser can do this, since S3
/// lists control characters that XML does not allow.
fn field(entry: &str, tag: &str) -> Option<String> {
    let start = find(entry, &format!("<{tag}>"))? + tag.len() + 2;
    let text = entry[start..].split('<').next()?;
    if !text.contains('&') {
        return Some(text.to_owned());
    }
    let unescape = |entity: &Captures<'_>| {
        let code = |radix| u32::from_str_radix(&entity[2], radix).ok().and_then(char::from_u32);
        let character = match (entity.get(1).map(|found| found.as_str()), &entity[2]) {
            (Some("#x"), _) => code(16),
            (Some(_), _) => code(10),
            (None, "amp") => Some('&'),
            (None, "lt") => Some('<'),
            (None, "gt") => Some('>'),
            (None, "quot") => Some('"'),
            (None, "apos") => Some('\''),
            (None, _) => None,
        };
        character.map_or_else(|| entity[0].to_owned(), String::from)
    };
    Some(ENTITY.replace_all(text, unescape).into_owned())
}
