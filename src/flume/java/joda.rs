//! Joda's time patterns, as strptime's.

pub fn strptime(pattern: &str) -> Result<String, String> {
    let (mut out, mut is_quoted) = (String::new(), false);
    let mut chars = pattern.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\'' if chars.next_if_eq(&'\'').is_some() => out.push('\''),
            '\'' => is_quoted = !is_quoted,
            '%' => out += "%%",
            _ if is_quoted || !c.is_ascii_alphabetic() => out.push(c),
            _ => {
                let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count();
                out += field(c, count).ok_or_else(|| {
                    format!(
                        "the time pattern's `{c}` has no equivalent here; \
                         use y, M, d, D, E, H, h, a, m, s, S and Z, and quote other letters"
                    )
                })?;
            }
        }
    }
    Ok(out)
}

fn field(letter: char, count: usize) -> Option<&'static str> {
    Some(match (letter, count) {
        ('y' | 'Y', 2) => "%y",
        ('y' | 'Y', _) => "%Y",
        ('M', 1 | 2) => "%m",
        ('M', 3) => "%b",
        ('M', _) => "%B",
        ('d', _) => "%d",
        ('D', _) => "%j",
        ('E', 1..=3) => "%a",
        ('E', _) => "%A",
        ('H', _) => "%H",
        ('h', _) => "%I",
        ('a', _) => "%p",
        ('m', _) => "%M",
        ('s', _) => "%S",
        ('S', _) => "%f",
        ('Z', 1) => "%z",
        ('Z', 2) => "%:z",
        ('Z', _) => "%Q",
        _ => return None,
    })
}
