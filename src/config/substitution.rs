//! Fills in `${env:VAR}`, `${env:VAR:-default}` and `${file:PATH}` in strings. What a variable or a
//! file holds is never searched for further placeholders.

use std::env::VarError;
use std::io::Read;
use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::secrets::mentions_secret;
use crate::base::secrets::Secrets;
use crate::options::Problem;

const FILE_BYTES_MAX: usize = 1 << 20;
const PLACEHOLDER_IN_SECRET: &str = "this secret holds a placeholder that is not filled in, so \
    the placeholder itself would be used; write `${env:NAME}` to read an environment variable, \
    `${file:PATH}` to read a file, or `$${` for the characters `${`";

/// Whether a string is a secret or may hold one, in which case a placeholder in it is a mistake.
#[derive(Clone, Copy, PartialEq)]
enum Secrecy {
    Plain,
    Secret,
}

struct Substitution<'a> {
    folder: &'a Path,
    file_contents: &'a mut Secrets,
    /// The keys under which the current value stands.
    keys: Vec<String>,
}

/// Fills in the placeholders of a table. Relative paths start at `folder`, and what is read from
/// files is added to `file_contents`.
pub fn substitute(
    table: &mut DeTable<'_>,
    folder: &Path,
    file_contents: &mut Secrets,
) -> Result<(), Problem> {
    Substitution { folder, file_contents, keys: Vec::new() }.fill_table(table)
}

impl Substitution<'_> {
    fn fill_table(&mut self, table: &mut DeTable<'_>) -> Result<(), Problem> {
        for (key, value) in table.iter_mut() {
            self.keys.push(key.get_ref().to_string());
            self.fill_value(value)?;
            self.keys.pop();
        }
        Ok(())
    }

    fn fill_value(&mut self, value: &mut Spanned<DeValue<'_>>) -> Result<(), Problem> {
        let span = Some(value.span());
        match value.get_mut() {
            DeValue::String(text) => {
                let expanded = self.expand(text, secrecy_of(&self.keys));
                *text = expanded.map_err(|message| Problem { message, span })?.into();
                Ok(())
            }
            DeValue::Array(items) => items.iter_mut().try_for_each(|item| self.fill_value(item)),
            DeValue::Table(table) => self.fill_table(table),
            _ => Ok(()),
        }
    }

    /// Fills in each `${env:…}` and `${file:…}`. Any other `${…}`, such as a regex group in a
    /// replacement, stays as it is unless the text is a secret, and `$${` stands for `${`.
    fn expand(&mut self, mut text: &str, secrecy: Secrecy) -> Result<String, String> {
        if secrecy == Secrecy::Secret && is_shell_variable(text) {
            return Err(PLACEHOLDER_IN_SECRET.to_owned());
        }
        let mut out = String::new();
        while let Some((before, after)) = text.split_once("${") {
            out.push_str(before);
            text = after;
            if before.ends_with('$') {
                out.push('{');
            } else if let Some((kind @ ("env" | "file"), rest)) = after.split_once(':') {
                let end = closing_brace(rest).ok_or(format!("`${{{kind}:` has no closing `}}`"))?;
                out += &match kind {
                    "env" => self.look_up(&rest[..end], secrecy)?,
                    _ => self.read_file(&rest[..end], secrecy)?,
                };
                text = &rest[end + 1..];
            } else if secrecy == Secrecy::Secret && after.contains('}') {
                return Err(PLACEHOLDER_IN_SECRET.to_owned());
            } else {
                out.push_str("${");
            }
        }
        Ok(out + text)
    }

    /// Returns the value of `NAME` or `NAME:-default`. As in a shell, the default also stands in for an
    /// empty variable.
    fn look_up(&mut self, reference: &str, secrecy: Secrecy) -> Result<String, String> {
        let (name, default) = match reference.split_once(":-") {
            Some((name, default)) => (name.trim(), Some(default)),
            None => (reference.trim(), None),
        };
        match (std::env::var(name), default) {
            (Ok(value), Some(default)) if value.is_empty() => self.expand(default, secrecy),
            (Ok(value), _) => Ok(value),
            (Err(VarError::NotUnicode(_)), _) => {
                Err(format!("the environment variable {name} is not UTF-8"))
            }
            (Err(VarError::NotPresent), Some(default)) => self.expand(default, secrecy),
            (Err(VarError::NotPresent), None) => Err(format!(
                "the environment variable {name} is not set; set it, or give a default: \
             ${{env:{name}:-VALUE}}"
            )),
        }
    }

    /// Returns a file's content, without a byte order mark and without its last newline. The path may
    /// hold placeholders, as in `${env:CREDENTIALS_DIRECTORY}/token`.
    fn read_file(&mut self, path: &str, secrecy: Secrecy) -> Result<String, String> {
        let path = self.folder.join(self.expand(path.trim(), secrecy)?);
        let mut bytes = Vec::new();
        std::fs::File::open(&path)
            .and_then(|file| file.take(FILE_BYTES_MAX as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| format!("cannot read {path:?}: {error}"))?;
        if bytes.len() > FILE_BYTES_MAX {
            return Err(format!("{path:?} has over 1 MiB, which is too much for one value"));
        }
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if is_malformed {
            return Err(format!("{path:?} is not UTF-8; save it as that"));
        }
        let text = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text);
        // A message may quote the whole value, or only the line that is at fault.
        text.lines().chain([text]).for_each(|piece| self.file_contents.add(piece));
        Ok(text.to_owned())
    }
}

/// Tells from its keys whether a value is a secret. A URL and a sink's HTTP header often hold one.
fn secrecy_of(path: &[String]) -> Secrecy {
    let is_secret = match path {
        [family, .., table, _] if family == "sinks" && table == "headers" => true,
        [.., key] => key == "url" || mentions_secret(key),
        [] => false,
    };
    if is_secret { Secrecy::Secret } else { Secrecy::Plain }
}

/// Returns true for a text such as `$INGEST_TOKEN` or `Bearer $TOKEN`.
fn is_shell_variable(text: &str) -> bool {
    let name = text.rsplit(' ').next().and_then(|word| word.strip_prefix('$'));
    name.is_some_and(|name| {
        name.len() > 2 && name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    })
}

/// Finds the brace that ends a reference. A default may itself hold pairs of braces, as `%{host}`
/// does.
fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 1;
    text.match_indices(['{', '}']).find_map(|(at, brace)| {
        depth += if brace == "{" { 1 } else { -1 };
        (depth == 0).then_some(at)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn substituted(line: &str) -> Result<(), String> {
        let mut table = DeTable::parse(line).unwrap().into_inner();
        substitute(&mut table, Path::new("/"), &mut Secrets::default())
            .map_err(|problem| problem.message)
    }

    #[test]
    fn a_placeholder_is_refused_in_a_secret_and_nowhere_else() {
        for line in [
            "sinks.a.token = '${INGEST_TOKEN}'",
            "sinks.a.token = '$INGEST_TOKEN'",
            "sinks.a.token = '${env:SPOOLWAY_NOT_SET:-${TOKEN}}'",
            "sinks.a.headers.X-Api-Key = 'Bearer ${TOKEN:-x}'",
            "sinks.a.url = 'https://me:${PASSWORD}@example.com'",
            "sinks.a.store.secret_access_key = '${ENV:KEY}'",
            "sinks.a.properties.'ssl.key.password' = '${sys:key}'",
            "sources.a.interceptors = [{ hash_key = '${KEY}' }]",
        ] {
            assert!(substituted(line).unwrap_err().contains("`${env:NAME}`"), "{line}");
        }
        for line in [
            "sinks.a.token = 'a$${b}'",
            "sinks.a.token = '$2a$${'",
            "sinks.a.token = '${env:SPOOLWAY_NOT_SET:-x}'",
            "sources.auth.interceptors = [{ replacement = '${user}' }]",
        ] {
            assert_eq!(substituted(line), Ok(()), "{line}");
        }
    }
}
