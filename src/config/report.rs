//! Shows a problem with its line, and without the secrets on that line.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::files::Files;
use super::secrets;
use crate::base::secrets::MASK;
use crate::jvm::SetupError;
use crate::options::Problem;

/// A mistake in the config or on the command line, ready to print. It gives exit status 2.
#[derive(Debug)]
pub struct Invalid(pub String);

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Invalid {}

/// Returns whether the user must change something, so that trying again is of no use.
pub fn is_mistake(error: &anyhow::Error) -> bool {
    error.is::<Invalid>() || error.is::<SetupError>()
}

/// Returns the text that the user is shown for an error.
pub fn describe_error(error: &anyhow::Error) -> String {
    match error.downcast_ref::<Invalid>() {
        Some(invalid) => invalid.0.clone(),
        None => format!("error: {error:#}"),
    }
}

pub fn error(problem: &Problem, files: &Files) -> String {
    render(Level::ERROR, problem, files)
}

pub fn warning(problem: &Problem, files: &Files) -> String {
    render(Level::WARNING, problem, files)
}

fn render(level: Level<'_>, problem: &Problem, files: &Files) -> String {
    let mut message = files.secrets.borrow().mask(&problem.message);
    let Some(span) = &problem.span else {
        let title = format!("{}: {message}", files.main().path.display());
        return Renderer::plain().render(&[Group::with_title(level.primary_title(title))]);
    };
    let (file, span) = files.locate(span);
    let mut masked = file.text.clone();
    for secret in secrets::find_in_toml(&file.text) {
        // Every byte keeps its offset and its line, since a list may take several lines.
        let stars = secret.as_str().bytes().map(|byte| if byte == b'\n' { '\n' } else { '*' });
        masked.replace_range(secret.range(), &stars.collect::<String>());
        if (secret.start() < span.end) && (span.start < secret.end()) {
            // The problem may be with the whole value, or with one item of a list.
            let is_item = secret.as_str().starts_with('[') && span.start >= secret.start();
            let item = if is_item { file.text.get(span.clone()) } else { None };
            for written in item.into_iter().chain([secret.as_str()]) {
                message = without_value(&message, written);
            }
        }
    }
    let path = file.path.display().to_string();
    let snippet =
        Snippet::source(&masked).path(&path).annotation(AnnotationKind::Primary.span(span));
    Renderer::plain().render(&[level.primary_title(message).element(snippet)])
}

/// Masks a value of the config wherever a message quotes it.
fn without_value(message: &str, written: &str) -> String {
    let bare = written.trim_matches(['"', '\'']);
    if bare.contains("${env:") {
        return message.to_owned();
    }
    message.replace(&format!("`{bare}`"), MASK).replace(&format!("{bare:?}"), MASK)
}
