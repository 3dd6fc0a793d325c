//! Tells which values of a config, ours or Flume's, must not be shown in a message.

use std::sync::LazyLock;

use regex::{Match, Regex};

/// Pieces of the words by which a secret's key is recognised. They are short, so that they also
/// match a misspelt key.
const SECRET_WORDS: &str = "secr|pas+w|pwd|token|_key|key_|jaas|auth|credential";

static SECRET_WORD: LazyLock<Regex> = LazyLock::new(|| ignoring_case(SECRET_WORDS));

static SECRET_IN_TOML: LazyLock<Regex> = LazyLock::new(|| {
    let key = format!(r#"(?:{SECRET_WORDS})[\w.-]*["']?[ \t]*[=:][ \t]*"#);
    let long_string = r#""""(?s:.)*?"{3,5}|'''(?s:.)*?'{3,5}"#;
    let string = r#""(?:[^"\\\n]|\\.)*"?|'[^'\n]*'?"#;
    let comment = r"#[^\n]*";
    let list = format!(r#"\[(?:{string}|{comment}|[^\]"'])*\]?"#);
    let value = format!(r"{long_string}|{string}|{list}|[^\s,}}]+");
    let user_and_password = r#"[^\s"'@]*:[^\s"'@]*"#;
    ignoring_case(&format!("{key}({value})|://({user_and_password})@"))
});

fn ignoring_case(pattern: &str) -> Regex {
    Regex::new(&format!("(?i){pattern}")).expect("the pattern is valid")
}

pub fn mentions_secret(text: &str) -> bool {
    SECRET_WORD.is_match(text)
}

/// Finds the value of each key that looks secret, even if it is badly quoted, and each URL's user
/// and password.
pub(super) fn find_in_toml(text: &str) -> impl Iterator<Item = Match<'_>> {
    SECRET_IN_TOML.captures_iter(text).filter_map(|groups| groups.get(1).or(groups.get(2)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_kinds_of_config_hide_the_same_keys() {
        for key in ["Password", "pasword", "db.pwd", "api_key", "Authorization", "credentials"] {
            assert!(mentions_secret(key), "{key}");
            let line = format!("{key} = 'hunter2'");
            let found: Vec<_> = find_in_toml(&line).map(|secret| secret.as_str()).collect();
            assert_eq!(found, ["'hunter2'"], "{key}");
        }
        assert!(!mentions_secret("hdfs.path"));
        assert_eq!(find_in_toml("path = 'lake'").count(), 0);
    }
}
