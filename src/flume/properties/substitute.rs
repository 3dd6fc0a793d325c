//! Expands `${env:NAME}`, `${sys:name}`, `${other.key}` and `${NAME:-fallback}` in values.

use std::collections::BTreeMap;

use super::Properties;

/// The most references that are followed for one value. The limit stops references that form a
/// cycle, or that double a value at each step.
const REFERENCES_MAX: usize = 200;

#[derive(Default)]
pub struct Expanded {
    pub value: String,
    /// The value as a string of our config, in which `${env:NAME}` is kept so that it is read at
    /// each start.
    pub portable: String,
    /// The names that nothing defines. Their references stay in the value as they are written.
    pub unresolved: Vec<String>,
}

pub struct Resolver<'a> {
    pub properties: &'a Properties,
    pub defines: &'a BTreeMap<String, String>,
}

impl Resolver<'_> {
    pub fn expand(&self, text: &str) -> Result<Expanded, String> {
        let mut out = Expanded::default();
        self.append(text, &mut out, &mut 0)?;
        Ok(out)
    }

    /// Appends the expansion of `text` to `out`. `count` is the number of references followed so
    /// far.
    fn append(&self, mut text: &str, out: &mut Expanded, count: &mut usize) -> Result<(), String> {
        while let Some((before, after)) = text.split_once("${") {
            let is_escaped = before.ends_with('$');
            let end = if is_escaped { None } else { closing_brace(after) };
            let Some(end) = end else {
                out.push(before.strip_suffix('$').unwrap_or(before));
                out.value += "${";
                out.portable += "$${";
                text = after;
                continue;
            };
            out.push(before);
            *count += 1;
            if *count > REFERENCES_MAX {
                return Err("its `${…}` references never end; one may name itself".to_owned());
            }
            self.append_reference(&after[..end], out, count)?;
            text = &after[end + 1..];
        }
        out.push(text);
        Ok(())
    }

    /// Returns the `NAME` of a reference `filter['NAME']`, if that config filter is of the type
    /// `env`.
    fn filtered_variable<'n>(&self, name: &'n str) -> Option<&'n str> {
        let (filter, quoted) = name.strip_suffix(']')?.split_once('[')?;
        let key = format!(".configfilters.{filter}.type");
        let kind = self.properties.0.values().find(|property| property.key.ends_with(&key))?;
        if is_env_filter(&kind.value) { Some(quoted.trim_matches(['\'', '"'])) } else { None }
    }

    fn append_reference(
        &self,
        written: &str,
        out: &mut Expanded,
        count: &mut usize,
    ) -> Result<(), String> {
        let (name, fallback) = match written.split_once(":-") {
            Some((name, fallback)) => (name, Some(fallback)),
            None => (written, None),
        };
        let mut inner = Expanded::default();
        self.append(name, &mut inner, count)?;
        let name = inner.value;
        let filtered = self.filtered_variable(&name).map(|variable| ("", variable));
        let (scope, word) = filtered.or(name.split_once(':')).unwrap_or(("", &name));
        let found = match scope {
            "" => self.properties.0.get(word).map(|property| &property.value),
            "sys" => self.defines.get(word),
            _ => None,
        };
        if let Some(text) = found {
            return self.append(text, out, count);
        }
        if matches!(scope, "" | "env")
            && let Ok(value) = std::env::var(word)
        {
            out.value += &value;
            out.portable += &format!("${{env:{word}}}");
            return Ok(());
        }
        match (fallback, scope) {
            (Some(fallback), _) => return self.append(fallback, out, count),
            (None, "env") => return Err(format!("the environment variable {word} is not set")),
            (None, "sys") => return Err(format!("nothing defines {word}; pass -D{word}=VALUE")),
            (None, "java" | "date") => {
                return Err(format!("`${{{scope}:…}}` needs a JVM; write the value here"));
            }
            (None, _) => out.push(&format!("${{{name}}}")),
        }
        out.unresolved.push(name);
        Ok(())
    }
}

impl Expanded {
    fn push(&mut self, text: &str) {
        self.value += text;
        self.portable += &literal(text);
    }
}

pub fn is_env_filter(kind: &str) -> bool {
    kind.eq_ignore_ascii_case("env") || kind.ends_with(".EnvironmentVariableConfigFilter")
}

/// Keeps our own config from reading `text` as a reference.
pub fn literal(text: &str) -> String {
    text.replace("$${", "$$${").replace("${env:", "$${env:").replace("${file:", "$${file:")
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 1;
    for (at, brace) in text.match_indices(['{', '}']) {
        if brace == "}" {
            depth -= 1;
        } else if text[..at].ends_with('$') {
            depth += 1;
        }
        if depth == 0 {
            return Some(at);
        }
    }
    None
}
