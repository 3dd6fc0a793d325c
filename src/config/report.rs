//! Shows a problem with its line, and without the secrets on that line.

use std::fmt;
use std::path::Path;
use std::sync::LazyLock;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use regex::Regex;

use crate::options::Problem;

/// A mistake in the config or on the command line, ready to print. Exit status 2.
#[derive(Debug)]
pub struct Invalid(pub String);

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Invalid {}

/// The value of a key that looks secret, even misspelt or badly quoted, or a URL's credentials.
static SECRET: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let keyed = r#"(?:secr|pas+w|pwd|token|_key|key_|jaas|auth)[\w.-]*["']?[ \t]*[=:][ \t]*("(?:[^"\\\n]|\\.)*"?|'[^'\n]*'?|[^\s,}]+)"#;
    Regex::new(&format!(r#"(?i){keyed}|://([^\s"'@]*:[^\s"'@]*)@"#)).ok()
});

pub fn error(problem: &Problem, text: &str, path: &Path) -> String {
    render(Level::ERROR, problem, text, path)
}

pub fn warning(problem: &Problem, text: &str, path: &Path) -> String {
    render(Level::WARNING, problem, text, path)
}

fn render(level: Level<'_>, problem: &Problem, text: &str, path: &Path) -> String {
    let path = path.display().to_string();
    let Some(span) = problem.span.clone() else {
        return Renderer::plain().render(&[Group::with_title(
            level.primary_title(format!("{path}: {}", problem.message)),
        )]);
    };
    let (mut masked, mut message) = (text.to_owned(), problem.message.clone());
    let found = SECRET.iter().flat_map(|pattern| pattern.captures_iter(text));
    for secret in found.filter_map(|groups| groups.get(1).or(groups.get(2))) {
        masked.replace_range(secret.range(), &"*".repeat(secret.len()));
        let bare = secret.as_str().trim_matches(['"', '\'']);
        if secret.start() < span.end && span.start < secret.end() && !bare.contains("${env:") {
            message =
                message.replace(&format!("`{bare}`"), "***").replace(&format!("{bare:?}"), "***");
        }
    }
    let snippet =
        Snippet::source(&masked).path(&path).annotation(AnnotationKind::Primary.span(span));
    Renderer::plain().render(&[level.primary_title(message).element(snippet)])
}
