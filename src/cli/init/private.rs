//! Points out the fields that look private, by their names and by what `redact` finds in them.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::block::{Block, list};
use super::fields::Field;
use super::probe::Probe;
use super::recipe::Recipe;
use super::sample::Sample;
use super::time::distinct;

/// The kinds of `redact`, each with what a user would call it.
const KINDS: [(&str, &str); 3] =
    [("card", "card numbers"), ("email", "email addresses"), ("ip", "IP addresses")];
const SECRET_WORDS: &str =
    "passw(?:or)?d|passwort|pwd|secret|token|api[ _-]?key|authorization|cookie";
/// The number of a field's values that are searched.
const VALUES_MAX: usize = 200;

static PRIVATE_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let personal = "e-?mail|phone|mobile|iban|passport|birth|credential|session[ _-]?id\
        |(?:first|last|full|sur|family)[ _-]?name|(?:credit[ _-]?card|card[ _-]?n(?:o|um))\
        |(?:^|[ _.-])(?:ssn|dob|cvv|pass|card|address)$";
    Regex::new(&format!("(?i)(?:{SECRET_WORDS})(?:[^s]|$)|{personal}"))
        .expect("the pattern is fixed")
});
/// Finds the name of a secret within a text, as in `password=x`.
static SECRET_IN_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r#"(?i-u)\b(\w*(?:{SECRET_WORDS}))["']? ?[=:] ?[!-~]"#))
        .expect("the pattern is fixed")
});

/// Warns of what looks private, and suggests a mask. The mask stays off, since it changes values.
pub fn point_out(recipe: &mut Recipe, probe: Probe<'_>) -> Result<()> {
    let mut kinds = Vec::new();
    let mut keys = Vec::new();
    let mut findings = Vec::new();
    for field in &recipe.fields {
        if PRIVATE_NAME.is_match(&field.name) {
            keys.push(field.name.clone());
            findings.push(format!("{:?}", field.name));
            continue;
        }
        let found_kinds = kinds_in(field, probe)?;
        let secrets = field.values.iter().flat_map(|value| SECRET_IN_TEXT.captures_iter(value));
        let secrets = distinct(secrets.take(VALUES_MAX).map(|found| found[1].to_lowercase()));
        let mut contents: Vec<_> = found_kinds.iter().map(|(_, name)| (*name).to_owned()).collect();
        contents.extend(secrets.iter().map(|key| format!("{key}=…")));
        if !contents.is_empty() {
            findings.push(format!("{:?} ({})", field.name, contents.join(", ")));
        }
        kinds.extend(found_kinds.iter().map(|(kind, _)| *kind));
        keys.extend(secrets);
    }
    if findings.is_empty() {
        return Ok(());
    }
    let findings = findings.join(", ");
    let mut mask = Block::of_type("redact");
    if !kinds.is_empty() {
        mask = mask.key("kinds", list(&distinct(kinds)));
    }
    if !keys.is_empty() {
        mask = mask.key("keys", list(&distinct(keys)));
    }
    recipe.suggested_steps.push((format!("This would hide what looks private: {findings}."), mask));
    recipe.warnings.push(format!(
        "these look private, and are shipped as they are: {findings}. To hide them, turn on the \
         `redact` interceptor"
    ));
    Ok(())
}

fn kinds_in(field: &Field, probe: Probe<'_>) -> Result<Vec<(&'static str, &'static str)>> {
    let values = field.present_values().into_iter();
    let values: Vec<_> =
        values.filter(|value| value.len() >= "::1".len()).take(VALUES_MAX).collect();
    let text = values.join("\n");
    let Ok(sample) = Sample::of_bytes(Path::new("/values"), text.clone().into(), None) else {
        return Ok(Vec::new());
    };
    let mask = Block::of_type("redact").key("kinds", list(&KINDS.map(|(kind, _)| kind)));
    let masked = Probe { samples: &[&sample], ..probe }.read(&Block::default(), &[mask])?;
    let is_found = |(kind, _): &(&str, &str)| {
        let replacement = format!("[{kind}]");
        !text.contains(&replacement) && masked.bodies().any(|body| body.contains(&replacement))
    };
    Ok(KINDS.into_iter().filter(is_found).collect())
}
