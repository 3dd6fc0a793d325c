//! `${env:NAME}`, `${sys:name}`, `${other.key}` and `${NAME:-fallback}` in values.

use std::collections::BTreeMap;

use super::properties::Properties;

/// The limit stops references that form a cycle, or that double a value at each step.
const REFERENCES_MAX: usize = 200;

#[derive(Default)]
pub struct Expanded {
    pub value: String,
    /// The same as a string of our config, where the environment is still read at each start.
    pub portable: String,
    /// Bare names that nothing defines. They stay as written.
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

    fn append(&self, mut text: &str, out: &mut Expanded, count: &mut usize) -> Result<(), String> {
        while let Some((before, after)) = text.split_once("${") {
            let end = closing_brace(after).filter(|_| !before.ends_with('$'));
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

    /// The variable in `filter['NAME']`, for a config filter of type `env`.
    fn filtered_variable<'n>(&self, name: &'n str) -> Option<&'n str> {
        let (filter, quoted) = name.strip_suffix(']')?.split_once('[')?;
        let key = format!(".configfilters.{filter}.type");
        let kind = self.properties.0.values().find(|property| property.key.ends_with(&key))?;
        is_env_filter(&kind.value).then(|| quoted.trim_matches(['\'', '"']))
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
    text.replace("$${", "$$${").replace("${env:", "$${env:")
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 1;
    text.match_indices(['{', '}']).find_map(|(at, brace)| {
        depth += if brace == "}" { -1 } else { i32::from(text[..at].ends_with('$')) };
        (depth == 0).then_some(at)
    })
}
