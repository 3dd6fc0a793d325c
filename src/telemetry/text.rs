//! Keeps other people's text from forging log lines.

/// Text from outside, such as a server's reply, made safe for one log line.
pub fn one_line(text: &str) -> String {
    text.chars().take(2000).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
