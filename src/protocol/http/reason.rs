//! Quotes what a server has answered, without the secrets that it may repeat.

use std::sync::LazyLock;

use regex::Regex;
use url::Url;

use crate::base::secrets::{DISTINCT_BYTES_MIN, MASK, Secrets};

/// How much of an answer is searched for secrets. It is far more than is shown, so that a secret is
/// masked whole before the text is cut.
pub const REASON_BYTES_MAX: usize = 64 << 10;
const SHOWN_CHARS_MAX: usize = 500;
/// A shorter value in a query or a header is a setting such as `v=1`, and not a secret.
const VALUE_BYTES_MIN: usize = 3;

/// Finds what looks like a credential, whoever it belongs to. The text of the group that has
/// matched comes before the credential, and is kept.
static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    let key = r"(?:passw(?:or)?d|secret|token|api[_-]?key|access[_-]?key|credential|signature)";
    let in_json = format!(r#"({key}[\w-]*"\s*:\s*")(?:[^"\\]|\\.)+"#);
    let in_query = format!(r#"({key}[\w-]*=["']?)[^\s&"',;]+"#);
    let in_header = r"(\b(?:bearer|basic|apikey) )[\w.~+/=-]{16,}";
    let in_url = r#"(://[^\s"'/:@]*:)[^\s"'/@]+(@)"#;
    Regex::new(&format!("(?i){in_json}|{in_query}|{in_header}|{in_url}"))
        .expect("the pattern is valid")
});

/// The secrets that a client sends, and that the server may therefore repeat.
#[derive(Clone, Default)]
pub struct SentSecrets(Secrets);

impl SentSecrets {
    pub fn add(&mut self, secret: &str) {
        self.0.add(secret);
    }

    /// Adds a header's value. Of `Bearer TOKEN` and its like, the token is also added alone.
    pub fn add_header(&mut self, value: &str) {
        let last_word = value.split_whitespace().last().unwrap_or(value);
        let pieces = [value, last_word].into_iter();
        pieces.filter(|piece| piece.len() >= VALUE_BYTES_MIN).for_each(|piece| self.add(piece));
    }

    /// Adds the parts of a URL that may be a key: the password, the path and the query's values.
    pub fn add_url(&mut self, url: &Url) {
        self.add(url.password().unwrap_or_default());
        if url.path() != "/" {
            self.add(url.path());
        }
        let segments = url.path().split('/').filter(|segment| segment.len() >= DISTINCT_BYTES_MIN);
        let pairs = url.query().unwrap_or_default().split('&');
        let values = pairs.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        let values = values.filter(|value| value.len() >= VALUE_BYTES_MIN);
        segments.chain(values).for_each(|piece| self.add(piece));
    }

    /// Returns the start of a server's words on one line, with secrets masked and without control
    /// characters.
    pub fn quote(&self, words: &[u8]) -> String {
        let text =
            self.0.mask(&String::from_utf8_lossy(&words[..words.len().min(REASON_BYTES_MAX)]));
        let text = CREDENTIAL.replace_all(&text, format!("${{1}}${{2}}${{3}}${{4}}{MASK}${{5}}"));
        let words = text.split(|c: char| c.is_whitespace() || c.is_control());
        let mut line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        if let Some((end, _)) = line.char_indices().nth(SHOWN_CHARS_MAX) {
            line.replace_range(end.., "…");
        }
        line
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_in_each_spelling_and_the_rest_is_kept() {
        let mut secrets = SentSecrets::default();
        secrets.add("p\"w/d 1");
        secrets.add_header("Splunk abc");
        secrets.add_url(&"https://me:s%40cret@host/in/T0123456789?key=hush&v=1".parse().unwrap());
        for (words, expected) in [
            (r#"p"w/d 1, p\"w\/d 1, p%22w%2Fd+1"#, "***, ***, ***"),
            ("abc is not in abcdef", "*** is not in abcdef"),
            ("Cannot POST /in/T0123456789?key=hush&v=1", "Cannot POST ***?key=***&v=1"),
            ("no team xT0123456789 for s@cret in line 1", "no team x*** for *** in line 1"),
            (r#"{"db_password": "a\"b", "n": 1}"#, r#"{"db_password": "***", "n": 1}"#),
            ("jdbc://u:pw@db?Password=x&a=b", "jdbc://u:***@db?Password=***&a=b"),
            ("got Bearer eyJhbGciOiJIUzI1NiJ9.e30", "got Bearer ***"),
            ("Invalid token: expired", "Invalid token: expired"),
            (" disk\r\n\tfull \x1b[2J", "disk full [2J"),
        ] {
            assert_eq!(secrets.quote(words.as_bytes()), expected);
        }
    }

    #[test]
    fn a_secret_that_the_cut_would_split_is_masked_first() {
        let mut secrets = SentSecrets::default();
        secrets.add("0123456789");
        let start = "é".repeat(SHOWN_CHARS_MAX - 4);
        let quoted = secrets.quote(format!("{start}0123456789 and more").as_bytes());
        assert_eq!(quoted, format!("{start}*** …"));
    }
}
