//! `${env:VAR}` in strings.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::options::Problem;

pub fn substitute(table: &mut DeTable<'_>) -> Result<(), Problem> {
    table.iter_mut().try_for_each(|(_, value)| substitute_value(value))
}

fn substitute_value(value: &mut Spanned<DeValue<'_>>) -> Result<(), Problem> {
    let span = Some(value.span());
    match value.get_mut() {
        DeValue::String(text) => {
            *text = expand(text).map_err(|message| Problem { message, span })?.into();
            Ok(())
        }
        DeValue::Array(items) => items.iter_mut().try_for_each(substitute_value),
        DeValue::Table(table) => substitute(table),
        _ => Ok(()),
    }
}

/// Any other `${…}`, such as a group in a replacement, stays as it is.
fn expand(mut text: &str) -> Result<String, String> {
    let mut out = String::new();
    while let Some((before, after)) = text.split_once("${") {
        out.push_str(before);
        text = after;
        if before.ends_with('$') {
            out.push('{');
        } else if let Some(reference) = after.strip_prefix("env:") {
            let name;
            (name, text) = reference.split_once('}').ok_or("`${env:` has no closing `}`")?;
            let value = std::env::var(name.trim());
            out.push_str(&value.map_err(|_| {
                format!(
                    "the environment variable {name} is not set; set it, or write the value here"
                )
            })?);
        } else {
            out.push_str("${");
        }
    }
    Ok(out + text)
}
