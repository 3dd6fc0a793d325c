//! Recognises the entries of `keys` in the names of fields, columns and headers, and in text.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::layers::{Layers, may_have_escapes};
use super::names::{can_precede_name, strip_entry, with_spaced_words, without_number};
use super::pairs::ValueLabels;
use super::value::{self, Key, Value};

/// The entries that also hide the password in a URL, which has no name there.
const PASSWORD_NAMES: [&str; 4] = ["password", "passwd", "pass", "pwd"];

/// Matches a URL up to its host, with the password as the first group. A password may hold `@` and
/// `/` unescaped, so it ends at the URL's last `@`. Digits before a `/` or a delimiter are a port.
/// A user's name holds no delimiter, or the row `http://shop,10:30,9.50,bob@a.example` would match.
static URL_PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
    let user = r#"[^\s"/?#:\[,;|&<>]*"#;
    let password = r#"(?:[^\s"0-9]|[0-9]+[^\s"0-9/?#,;|'\\<])[^\s"]*|[0-9]+"#;
    Regex::new(&format!("(?-u)://{user}:({password})@")).expect("the pattern is valid")
});

#[derive(Clone)]
pub struct Keys {
    /// Each entry as a path in lower case, with a dot before each part and a space between words.
    paths: Vec<Vec<u8>>,
    /// The parts of all the entries, in order.
    parts: Vec<Part>,
    /// The pattern that finds any part, in any letter case.
    any_part: Regex,
    /// No match of `any_part` is shorter than this, which spares most values the search.
    part_bytes_min: usize,
    /// Whether an entry is one of `PASSWORD_NAMES`.
    hides_url_passwords: bool,
}

/// One part of an entry, such as the `customer` of `customer.name`.
#[derive(Clone)]
struct Part {
    name: Vec<u8>,
    is_first: bool,
    is_last: bool,
}

/// The buffers for a search of text, which are reused for the next text.
#[derive(Default)]
pub struct KeyBuffers {
    /// The spans of the names that were found, in the text's base layer.
    names: Vec<Range<usize>>,
    /// For each part, the end of the value within which the entry's next part counts.
    scope_ends: Vec<usize>,
    lowered: Vec<u8>,
}

impl Keys {
    /// Returns `None` if there are no entries.
    pub fn new(entries: &[String]) -> Result<Option<Self>, String> {
        let mut paths = Vec::new();
        let mut parts = Vec::new();
        for entry in entries {
            let mut path = Vec::new();
            with_spaced_words(entry.trim())
                .split('[')
                .for_each(|piece| push_piece(&mut path, piece.as_bytes()));
            let names: Vec<_> =
                path.split(|byte| *byte == b'.').filter(|name| !name.is_empty()).collect();
            if names.is_empty() {
                return Err("a key's name cannot be empty".into());
            }
            parts.extend(names.iter().enumerate().map(|(position, name)| Part {
                name: name.to_vec(),
                is_first: position == 0,
                is_last: position + 1 == names.len(),
            }));
            paths.push(path);
        }
        if paths.is_empty() {
            return Ok(None);
        }
        let mut names: Vec<_> = parts.iter().map(|part| &part.name).collect();
        // The first alternative that matches is taken, so `password` must come before `pass`.
        names.sort_by_key(|name| std::cmp::Reverse(name.len()));
        let pattern_of =
            |name: &Vec<u8>| regex::escape(&String::from_utf8_lossy(name)).replace(' ', "[ _-]?");
        let patterns: Vec<_> = names.into_iter().map(pattern_of).collect();
        let any_part = Regex::new(&format!("(?i:{})", patterns.join("|")));
        let any_part = any_part.map_err(|why| why.to_string())?;
        // A name's length is counted in characters, not bytes, because the same letter in another case
        // may take fewer bytes. Spaces do not count, because a match may leave them out.
        let is_letter_start = |byte: &&u8| **byte != b' ' && **byte & 0xC0 != 0x80;
        let letters = parts.iter().map(|part| part.name.iter().filter(is_letter_start).count());
        let part_bytes_min = letters.min().unwrap_or(0);
        let mut keys = Self { paths, parts, any_part, part_bytes_min, hides_url_passwords: false };
        keys.hides_url_passwords = PASSWORD_NAMES.iter().any(|name| keys.matches(name.as_bytes()));
        Ok(Some(keys))
    }

    /// Returns false if no entry is anywhere in the text, in any layer of escapes.
    #[inline]
    pub fn may_be_in(&self, text: &[u8]) -> bool {
        may_have_escapes(text) || self.any_part.is_match(text) || self.has_url_password(text)
    }

    #[inline]
    fn has_url_password(&self, text: &[u8]) -> bool {
        self.hides_url_passwords
            && memchr::memchr(b'@', text).is_some()
            && URL_PASSWORD.is_match(text)
    }

    /// Appends a name to the path of the objects around it, and returns whether an entry matches.
    /// `password` matches `user.password`, `user[password]` and `password[0]`.
    #[inline]
    pub fn extend_path(&self, path: &mut Vec<u8>, name: &[u8]) -> bool {
        for piece in value::without_last(name, b" :").split(|byte| *byte == b'[') {
            push_piece(path, piece);
            if self.ends_with_entry(path)
                || without_number(path).is_some_and(|path| self.ends_with_entry(path))
            {
                return true;
            }
        }
        false
    }

    /// Returns whether an entry matches a name that stands by itself.
    pub fn matches(&self, name: &[u8]) -> bool {
        self.extend_path(&mut Vec::new(), name)
    }

    #[inline]
    fn ends_with_entry(&self, path: &[u8]) -> bool {
        self.paths.iter().any(|entry| {
            path.last() == entry.last()
                && strip_entry(path, &entry[1..]).is_some_and(can_precede_name)
        })
    }

    /// Calls `found` with the value of each key in a text, as a span of the text's base layer.
    #[inline]
    pub fn find_values(
        &self,
        written: &[u8],
        layers: &Layers,
        buffers: &mut KeyBuffers,
        mut found: impl FnMut(Value),
    ) {
        buffers.names.clear();
        for depth in layers.base..=layers.deepest {
            let text = layers.text(written, depth);
            // The test for a match comes first, because it needs no memory for the groups.
            if self.has_url_password(text) {
                for password in URL_PASSWORD.captures_iter(text).filter_map(|url| url.get(1)) {
                    found(layers.map(password.range(), depth, layers.base).into());
                }
            }
            let mut from = 0;
            while text.len() >= from + self.part_bytes_min
                && let Some(name) = self.any_part.find_at(text, from)
            {
                from = name.start() + 1;
                if can_precede_name(&text[..name.start()]) {
                    buffers.names.push(layers.map(name.range(), depth, layers.base));
                    from = name.end();
                }
            }
        }
        if !buffers.names.is_empty() {
            self.read_values(written, layers, buffers, found);
        }
    }

    /// Reads the value after each of the names that were found. A name within a value that is
    /// already hidden is passed over, which keeps the time linear.
    fn read_values(
        &self,
        written: &[u8],
        layers: &Layers,
        buffers: &mut KeyBuffers,
        mut found: impl FnMut(Value),
    ) {
        let KeyBuffers { names, scope_ends, lowered } = buffers;
        names.sort_unstable_by_key(|name| (name.start, name.end));
        names.dedup();
        scope_ends.clear();
        scope_ends.resize(self.parts.len(), 0);
        let text = layers.text(written, layers.base);
        let decoded = layers.text(written, layers.deepest);
        let first_single_quote = memchr::memchr2(b'\'', b'`', decoded).unwrap_or(decoded.len());
        let first_double_quote = memchr::memchr(b'"', decoded).unwrap_or(decoded.len());
        let first_brace = memchr::memchr(b'{', decoded).unwrap_or(decoded.len());
        let mut labels = ValueLabels::default();
        let mut hidden = 0..0;
        for name in names.iter() {
            if hidden.contains(&name.start) {
                continue;
            }
            let decoded_span = layers.map(name.clone(), layers.base, layers.deepest);
            let key = Key {
                text,
                end: name.end,
                name: &decoded[decoded_span.clone()],
                before: &decoded[..decoded_span.start],
                follows_single_quote: first_single_quote < decoded_span.start,
                follows_double_quote: first_double_quote < decoded_span.start,
                follows_brace: first_brace < decoded_span.start,
            };
            lowered.clear();
            push_lowercase(lowered, key.name);
            for (index, part) in self.parts.iter().enumerate() {
                let is_named = strip_entry(lowered, &part.name).is_some_and(<[u8]>::is_empty)
                    || part.name.eq_ignore_ascii_case(&text[name.clone()]);
                if !is_named || !(part.is_first || name.start < scope_ends[index - 1]) {
                    continue;
                }
                if !part.is_last {
                    if name.start >= scope_ends[index] {
                        scope_ends[index] = scope_end(&key);
                    }
                    continue;
                }
                let next_value = value::after(&key);
                // The name may also be half of a pair, as in `value="x" name="password"`. If
                // `next_value` has been found, its end is known and must not be widened, so the
                // pair's value counts only if it comes before the name.
                let pair_value = labels
                    .value_of(decoded, decoded_span.clone())
                    .filter(|span| next_value.is_none() || span.end <= decoded_span.start)
                    .map(|span| Value::from(layers.map(span, layers.deepest, layers.base)));
                for value in pair_value.into_iter().chain(next_value) {
                    if value.span.end > hidden.end {
                        hidden = value.span.clone();
                    }
                    found(value);
                }
            }
        }
    }
}

/// Returns how far the next part of a path may be from this part: within its value, or else within
/// the same name, as in `customer[name]`.
fn scope_end(key: &Key<'_>) -> usize {
    let rest = &key.text[key.end..];
    let in_name = rest.iter().take_while(|byte| value::is_in_name(**byte)).count();
    if rest.starts_with(b"[") || rest.starts_with(b"%5B") {
        return key.end + in_name;
    }
    value::after(key).map_or(key.end + in_name, |value| value.span.end)
}

/// Appends to a path what stands before or after a `[` in a name. A position in a list is left out,
/// so that a path leads through every item.
#[inline]
fn push_piece(path: &mut Vec<u8>, piece: &[u8]) {
    let digits = piece.iter().take_while(|byte| byte.is_ascii_digit()).count();
    if let [b']', rest @ ..] = &piece[digits..] {
        return push_lowercase(path, rest);
    }
    path.push(b'.');
    piece.split(|byte| *byte == b']').for_each(|text| push_lowercase(path, text));
}

#[inline]
fn push_lowercase(out: &mut Vec<u8>, text: &[u8]) {
    if text.is_ascii() {
        return out.extend(text.iter().map(u8::to_ascii_lowercase));
    }
    for character in String::from_utf8_lossy(text).chars().flat_map(char::to_lowercase) {
        out.extend(character.encode_utf8(&mut [0; 4]).bytes());
    }
}
