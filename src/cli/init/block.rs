//! Writes commented TOML, in which a user's text stays text.

use std::fmt;

use crate::admin::shown::printable;

const COMMENT_WIDTH: usize = 100;

/// The lines of a part of a config.
#[derive(Clone, Default, PartialEq)]
pub struct Block(Vec<String>);

impl Block {
    /// Starts the table of a source, an interceptor or a sink of this type.
    pub fn of_type(kind: &str) -> Self {
        Self::default().text("type", kind)
    }

    /// Adds a key whose value is a string.
    pub fn text(self, key: &str, value: &str) -> Self {
        self.key(key, quoted(value))
    }

    /// Adds a key whose value is written in TOML already.
    pub fn key(self, key: &str, value: impl fmt::Display) -> Self {
        self.line(format!("{key} = {value}"))
    }

    /// Adds a key as a comment, for the user to turn on.
    pub fn suggest(self, key: &str, value: impl fmt::Display) -> Self {
        self.line(format!("# {key} = {value}"))
    }

    /// Adds a key with a list, one item on each line. The items are written in TOML already.
    pub fn long_list(self, key: &str, items: &[String]) -> Self {
        let mut block = self.line(format!("{key} = ["));
        block.0.extend(items.iter().map(|item| format!("  {item},")));
        block.line("]")
    }

    pub fn comment(mut self, text: &str) -> Self {
        let mut line = "#".to_owned();
        for word in printable(text).split(' ') {
            if line.len() > 1 && line.chars().count() + word.chars().count() >= COMMENT_WIDTH {
                self.0.push(std::mem::replace(&mut line, "#".to_owned()));
            }
            line = format!("{line} {word}");
        }
        self.line(line)
    }

    pub fn line(mut self, line: impl Into<String>) -> Self {
        self.0.push(line.into());
        self
    }

    pub fn then(mut self, other: &Self) -> Self {
        self.0.extend_from_slice(&other.0);
        self
    }

    pub fn commented_out(self) -> Self {
        Self(self.0.into_iter().map(|line| format!("# {line}")).collect())
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|line| writeln!(f, "{line}"))
    }
}

/// Returns a TOML string that a config reads as exactly `text`. The string takes one line, so that
/// it can also stand in a comment.
pub fn quoted(text: &str) -> String {
    let text = text.replace("${", "$${");
    if text.contains(['\\', '"']) && !text.contains(|c: char| c == '\'' || c.is_control()) {
        return format!("'{text}'");
    }
    // TOML has all of JSON's escapes, and needs one more.
    serde_json::Value::String(text).to_string().replace('\x7f', r"\u007F")
}

/// Returns a TOML list of strings.
pub fn list(items: &[impl AsRef<str>]) -> String {
    let items: Vec<_> = items.iter().map(|item| quoted(item.as_ref())).collect();
    format!("[{}]", items.join(", "))
}

/// Returns a single item as a string, and several as a list.
pub fn one_or_list(items: &[String]) -> String {
    match items {
        [only] => quoted(only),
        _ => list(items),
    }
}
