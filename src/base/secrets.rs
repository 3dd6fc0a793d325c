//! Masks known secrets in a message that may repeat them.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;
use url::form_urlencoded;

pub const MASK: &str = "***";
/// A shorter secret is masked only where it is a whole word, since it may be part of many words.
pub const DISTINCT_BYTES_MIN: usize = 8;

/// Some secrets, each in the spellings in which a message may repeat it.
#[derive(Clone, Default)]
pub struct Secrets {
    /// Each spelling with its length. The longest comes first, since it may contain a shorter one.
    spellings: BTreeSet<(Reverse<usize>, String)>,
}

impl Secrets {
    pub fn add(&mut self, secret: &str) {
        let secret = secret.trim();
        let unquoted = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
        let in_json = unquoted(serde_json::Value::from(secret).to_string());
        let spellings = [
            secret.to_owned(),
            secret.to_lowercase(),
            unquoted(format!("{secret:?}")),
            in_json.replace('/', "\\/"),
            in_json,
            form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
            percent_decode_str(secret).decode_utf8_lossy().into_owned(),
        ];
        for spelling in spellings.into_iter().filter(|spelling| !spelling.is_empty()) {
            self.spellings.insert((Reverse(spelling.len()), spelling));
        }
    }

    pub fn mask(&self, text: &str) -> String {
        self.spellings.iter().fold(text.to_owned(), |text, (_, spelling)| mask_one(&text, spelling))
    }
}

fn mask_one(text: &str, secret: &str) -> String {
    let are_one_word = |left: &str, right: &str| {
        left.ends_with(char::is_alphanumeric) && right.starts_with(char::is_alphanumeric)
    };
    let mut masked = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        let is_in_word = are_one_word(&text[..start], secret) || are_one_word(secret, &text[end..]);
        if secret.len() >= DISTINCT_BYTES_MIN || !is_in_word {
            masked.extend([&text[copied..start], MASK]);
            copied = end;
        }
    }
    masked + &text[copied..]
}
