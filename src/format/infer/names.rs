//! Judges a key by its spelling alone.

const NAME_BYTES_MAX: usize = 128;

/// Returns whether query engines can refer to a column with this name.
pub fn is_usable_name(key: &str) -> bool {
    key.len() <= NAME_BYTES_MAX && !key.trim().is_empty() && !key.contains(char::is_control)
}

/// Returns whether a key of JSON is a value rather than a name: a number, a date, an id, an
/// address or a path.
pub fn looks_like_data(key: &str) -> bool {
    let digit_runs = || key.split(|c: char| !c.is_ascii_digit()).map(str::len);
    let digits: usize = digit_runs().sum();
    let is_email =
        key.split_once('@').is_some_and(|(user, host)| !user.is_empty() && host.contains('.'));
    (digits > 0 && !key.contains(char::is_alphabetic))
        || digits >= 8
        || digit_runs().any(|run| run >= 5)
        || is_email
        || key.starts_with('/')
        || key.contains("://")
}
