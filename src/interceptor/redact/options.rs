//! The keys of `redact`.

use aws_lc_rs::hmac;
use schemars::JsonSchema;
use serde::Deserialize;

use super::detect::Kind;
use super::keys::Keys;
use super::rules::{Redact, StandIn};
use crate::fields::document::FieldPath;
use crate::fields::pattern::Pattern;
use crate::fields::{ColumnKey, Delimiter, DialectOptions};
use crate::options::{OneOrMany, Options, Problem, Secret, Section};

/// The length of the shortest `hash_key`. An attacker could hash every card number or IP address,
/// so only a long key keeps the values secret.
const HASH_KEY_BYTES_MIN: usize = 16;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RedactOptions {
    /// The kinds of value to find: "card", "email" or "ip".
    kinds: OneOrMany<Kind>,
    /// Patterns whose matches are hidden as well. If a pattern has a group, only its first group is
    /// hidden.
    patterns: OneOrMany<Pattern>,
    /// Names or paths of keys, such as "password", whose whole values are hidden as well.
    keys: OneOrMany<String>,
    /// The JSON fields whose values are hidden. A line that is not JSON is rejected.
    fields: OneOrMany<FieldPath>,
    /// The columns whose values are hidden, by number or by name.
    columns: OneOrMany<ColumnKey>,
    /// The delimiter of the columns. The default is that of the source's `csv`, or else a comma.
    delimiter: Option<Delimiter>,
    /// Whether the columns have CSV's quotes. The default is true for a delimiter of one character.
    quoting: Option<bool>,
    /// The JSON fields to leave alone.
    except: OneOrMany<FieldPath>,
    /// More headers to search, besides those that were copied from the line.
    headers: OneOrMany<String>,
    /// The text that replaces each value. The default is the value's kind in brackets.
    replacement: Option<String>,
    /// A secret key. If it is set, a hash replaces each value, so that equal values stay equal.
    hash_key: Option<Secret>,
}

impl Options for RedactOptions {
    type Resolved = Redact;

    fn resolve(self, section: &Section<'_>) -> Result<Redact, Problem> {
        let has_fields = !self.fields.0.is_empty();
        let has_columns = !self.columns.0.is_empty();
        let searches =
            !(self.kinds.0.is_empty() && self.patterns.0.is_empty() && self.keys.0.is_empty());
        if !(searches || has_fields || has_columns) {
            let message =
                "this hides nothing; set `kinds`, `patterns`, `keys`, `fields` or `columns`";
            return Err(section.problem("", message));
        }
        if has_fields && has_columns {
            let message = "a line is JSON or has columns; set `fields` or `columns`, not both";
            return Err(section.problem("columns", message));
        }
        let needs_escape = |c: char| matches!(c, '"' | '\\') || c.is_control();
        let stand_in = match (self.replacement, self.hash_key) {
            (None, None) => StandIn::Label,
            (Some(text), None) if !text.contains(needs_escape) => StandIn::Text(text),
            (Some(_), None) => {
                let message = "a quote, a backslash or a control character would break JSON";
                return Err(section.problem("replacement", message));
            }
            (None, Some(key)) if key.expose().len() >= HASH_KEY_BYTES_MIN => {
                StandIn::Hash(hmac::Key::new(hmac::HMAC_SHA256, key.expose().as_bytes()).into())
            }
            (None, Some(_)) => {
                let message = "`hash_key` needs 16 bytes or more; `openssl rand -hex 32` makes one";
                return Err(section.problem("hash_key", message));
            }
            _ => {
                return Err(
                    section.problem("hash_key", "set `replacement` or `hash_key`, not both")
                );
            }
        };
        Ok(Redact {
            kinds: self.kinds.0,
            patterns: self.patterns.0,
            keys: Keys::new(&self.keys.0).map_err(|why| section.problem("keys", why))?,
            fields: self.fields.0,
            columns: self.columns.0,
            dialect: DialectOptions {
                delimiter: self.delimiter,
                quoting: self.quoting,
                is_trimming: true,
            },
            except: self.except.0,
            headers: self.headers.0,
            copied_headers: Vec::new(),
            needs_every_pattern: false,
            stand_in,
        })
    }
}
