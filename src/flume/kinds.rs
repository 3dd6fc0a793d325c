//! Finds what a `type` names, or says why it cannot run here and what to do instead.

use super::document::Table;
use super::keys::Keys;
use crate::options::nearest;

/// Turns one component's keys into its table in our config.
pub type Translate = for<'a> fn(&Keys<'a>) -> Table<'a>;

const STAY_ON_FLUME: &str = "leave that one agent on Flume, and connect the two over Avro";

pub struct Family<T: 'static> {
    /// What the kinds' class names begin with.
    pub package: &'static str,
    /// An alias, which may be in any letter case, its class, and its meaning.
    pub kinds: &'static [(&'static str, &'static str, T)],
    pub others: Others,
}

/// What becomes of a class that is none of the kinds.
pub enum Others {
    /// It runs in a JVM. These are Flume's aliases for such classes.
    InJava(&'static [(&'static str, &'static str)]),
    Refused {
        /// Flume's aliases that have no equivalent.
        lacking: &'static [&'static str],
        /// The nearest built-in way to do what such a class does.
        instead: &'static str,
    },
}

impl<T: Copy> Family<T> {
    /// Reads `key`. If it is refused, the keys beside and below it are not reported as unused.
    pub fn find(&self, keys: &Keys<'_>, key: &str, default: Option<&str>) -> Option<T> {
        let written = match default {
            Some(default) => Some(keys.text_or(key, default)),
            None => keys.require(key),
        };
        let found = written.and_then(|text| keys.convert(text, |text| self.lookup(text)));
        if found.is_none() {
            keys.ignore(&[&if key == "type" { String::new() } else { format!("{key}.") }]);
        }
        found.map(|found| found.value)
    }

    pub fn lookup(&self, written: &str) -> Result<T, String> {
        self.kind(written).map(|(.., meaning)| *meaning).ok_or_else(|| self.refusal(written))
    }

    /// Flume's class for one of the kinds.
    pub fn class_of(&self, written: &str) -> Option<String> {
        self.kind(written).map(|(_, class, _)| format!("{}{class}", self.package))
    }

    /// The class that runs in a JVM for a `type` that is none of the kinds.
    pub fn java_class(&self, written: &str) -> Option<String> {
        let Others::InJava(aliases) = self.others else { return None };
        match aliases.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(written)) {
            Some((_, class)) => Some(format!("{}{class}", self.package)),
            None => (is_class(written) && self.kind(written).is_none()).then(|| written.to_owned()),
        }
    }

    fn kind(&self, written: &str) -> Option<&(&str, &str, T)> {
        let name = written.strip_suffix("$Builder").unwrap_or(written);
        self.kinds.iter().find(|(alias, class, _)| {
            name.eq_ignore_ascii_case(alias)
                || name.eq_ignore_ascii_case(&format!("{}{class}", self.package))
        })
    }

    fn refusal(&self, written: &str) -> String {
        let (in_java, lacking, instead) = match self.others {
            Others::InJava(aliases) => (aliases, &[][..], ""),
            Others::Refused { lacking, instead } => (&[][..], lacking, instead),
        };
        let native = self.kinds.iter().map(|(alias, ..)| *alias);
        let aliases: Vec<_> = native.chain(in_java.iter().map(|(alias, _)| *alias)).collect();
        let is_lacking = lacking.iter().any(|alias| alias.eq_ignore_ascii_case(written));
        let cause = match nearest(written, aliases.iter().copied()) {
            _ if written.contains(char::is_whitespace) => {
                return format!("`{written}` is no type; a comment or key needs its own line");
            }
            _ if is_lacking => "is not supported",
            _ if is_class(written) => "is a Java class that Spoolway does not have",
            Some(alias) => {
                return format!("Flume has no type `{written}`; did you mean `{alias}`?");
            }
            None => {
                return format!(
                    "Flume has no type `{written}`; choose from: {}",
                    aliases.join(", ")
                );
            }
        };
        format!("`{written}` {cause}. {instead}; or {STAY_ON_FLUME}")
    }
}

fn is_class(written: &str) -> bool {
    written.trim_matches('.').contains('.') && !written.contains(char::is_whitespace)
}
