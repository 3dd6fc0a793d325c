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
    /// Flume's aliases that have no equivalent.
    pub lacking: &'static [&'static str],
    /// The nearest built-in way to do what another class does.
    pub instead: &'static str,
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
        let name = written.strip_suffix("$Builder").unwrap_or(written);
        let found = self.kinds.iter().find(|(alias, class, _)| {
            name.eq_ignore_ascii_case(alias)
                || name.eq_ignore_ascii_case(&format!("{}{class}", self.package))
        });
        found.map(|(.., meaning)| *meaning).ok_or_else(|| self.refusal(written))
    }

    fn refusal(&self, written: &str) -> String {
        let aliases: Vec<_> = self.kinds.iter().map(|(alias, ..)| *alias).collect();
        let is_lacking = self.lacking.iter().any(|alias| alias.eq_ignore_ascii_case(written));
        let cause = match nearest(written, aliases.iter().copied()) {
            _ if written.contains(char::is_whitespace) => {
                return format!("`{written}` is no type; a comment or key needs its own line");
            }
            _ if is_lacking => "is not supported",
            _ if written.trim_matches('.').contains('.') => {
                "is a Java class that Spoolway does not have"
            }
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
        format!("`{written}` {cause}. {}; or {STAY_ON_FLUME}", self.instead)
    }
}
