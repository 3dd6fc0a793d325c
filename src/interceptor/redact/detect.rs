//! Finds card numbers, e-mail addresses and IP addresses in text, in linear time.

use std::net::Ipv6Addr;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::escapes::ends_with_octal_escape;
use super::names::{is_color_code, without_color_codes};
use super::pairs::ends_with_word;
use super::value::without_last;

/// The endings of the names of files and of systemd's units. None is a top-level domain.
const FILE_ENDINGS: [&str; 19] = [
    "css", "gif", "html", "ico", "jar", "jpeg", "jpg", "js", "jsx", "mjs", "png", "service",
    "slice", "socket", "svg", "tgz", "timer", "ts", "webp",
];
pub const CARD_DIGITS: Range<usize> = 13..20;
/// The number of characters on each side of a number that are checked to tell whether it is part of
/// a hash.
const NEIGHBOURS_MAX: usize = 8;

/// The characters that can part the groups of a card number, with the spaces and dashes of Unicode.
const GROUP_SEPARATORS: [&str; 13] =
    [" - ", "  ", " ", "-", "+", ".", "_", "/", "\t", "\u{A0}", "\u{202F}", "\u{2011}", "\u{2013}"];
/// The number of bytes before a number that are checked for a name such as `span_id`.
const LABEL_BYTES_MAX: usize = 24;
/// The endings of the names in a user agent that a version of four numbers follows.
const BROWSERS: [&str; 13] = [
    "Browser",
    "Chrome",
    "Chromium",
    "CriOS",
    "Edg",
    "EdgA",
    "EdgiOS",
    "Firefox",
    "MicroMessenger",
    "OPR",
    "Safari",
    "Version",
    "Vivaldi",
];

/// The pattern of an e-mail address. Each part is either in writing systems with spaces between
/// words or in those without, or else an address would take in the Chinese sentence around it. A
/// name may also have the single bytes of Latin-1.
static EMAIL: LazyLock<Regex> = LazyLock::new(|| {
    let letter = r"A-Za-z\u{C0}-\u{DFF}\u{10A0}-\u{137F}\u{1E00}-\u{1FFF}";
    let unspaced = r"\u{E00}-\u{EFF}\u{3040}-\u{9FFF}\u{AC00}-\u{D7AF}";
    let latin1 = r"(?-u:[\xC0-\xFF])";
    let name = format!("(?:[0-9_{letter}]|{latin1})(?:[-0-9_.%+'{letter}]|{latin1})*");
    let domain = format!(r"(?:[-0-9{letter}]+\.)+[{letter}][-0-9{letter}]*[{letter}0-9]");
    let unspaced_domain = format!(r"[{unspaced}]+\.(?:{domain}|[a-z]{{2,}}|[{unspaced}]+)");
    Regex::new(&format!("(?:{name}|[{unspaced}]+)@(?:{domain}|{unspaced_domain})"))
        .expect("the pattern is valid")
});

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Card,
    Email,
    Ip,
}

impl Kind {
    pub fn label(self) -> &'static str {
        match self {
            Self::Card => "card",
            Self::Email => "email",
            Self::Ip => "ip",
        }
    }

    /// Calls `found` for each value of this kind. `key` is the name of the JSON field that holds
    /// the text, and is otherwise empty.
    #[inline]
    pub fn find(self, text: &[u8], key: &[u8], mut found: impl FnMut(Range<usize>)) {
        match self {
            Self::Card if text.len() >= CARD_DIGITS.start => {
                let check = |run: Range<usize>| card_at(text, key, run.start);
                find_in_runs(text, u8::is_ascii_digit, "4111".len(), check, found);
            }
            Self::Email if memchr::memchr(b'@', text).is_some() => {
                EMAIL
                    .find_iter(text)
                    .filter_map(|like| email_in(text, like.range()))
                    .for_each(found);
            }
            Self::Ip if memchr::memchr2(b'.', b':', text).is_some() => {
                if memchr::memchr_iter(b':', text).nth(1).is_some() {
                    let is_part = |byte: &u8| byte.is_ascii_hexdigit() || b":.".contains(byte);
                    find_in_runs(text, is_part, "::1".len(), |run| ipv6_in(text, run), &mut found);
                }
                let is_part = |byte: &u8| byte.is_ascii_digit() | (*byte == b'.');
                find_in_runs(text, is_part, "1.2.3.4".len(), |run| ipv4_in(text, key, run), found);
            }
            _ => {}
        }
    }

    /// Rewrites a value in one standard spelling, so that all ways to write it get the same hash.
    pub fn normalise(self, text: &mut Vec<u8>) {
        match self {
            Self::Card => text.retain(u8::is_ascii_digit),
            Self::Email => text.make_ascii_lowercase(),
            Self::Ip => {
                if let Some(address) = parse::<Ipv6Addr>(text) {
                    *text = address.to_canonical().to_string().into_bytes();
                }
            }
        }
    }
}

/// Calls `check` on each maximal run of the bytes that `is_part` accepts, if the run has at least
/// `len_min` bytes, and passes what it returns to `found`.
#[inline]
fn find_in_runs(
    text: &[u8],
    is_part: impl Fn(&u8) -> bool,
    len_min: usize,
    check: impl Fn(Range<usize>) -> Option<Range<usize>>,
    mut found: impl FnMut(Range<usize>),
) {
    let mut at = 0;
    loop {
        // The length of the current run is counted without a branch. A text such as a trace id has
        // many short runs of digits, whose starts the processor cannot predict.
        let mut len = 0;
        let is_long_enough = |byte| {
            len = (len + 1) * usize::from(is_part(byte));
            len == len_min
        };
        let Some(last) = text[at..].iter().position(is_long_enough) else { return };
        at += last + 1;
        let start = at - len_min;
        at += text[at..].iter().take_while(|byte| is_part(byte)).count();
        if let Some(span) = check(start..at) {
            found(span);
        } else if at > start + 3
            && ends_with_octal_escape(&text[..start + 3])
            && let Some(span) = check(start + 3..at)
        {
            found(span);
        }
    }
}

/// Returns the address within a match of `EMAIL`, or `None` if the match is a name such as
/// `logo@2x.png`.
fn email_in(text: &[u8], Range { mut start, end }: Range<usize>) -> Option<Range<usize>> {
    let written = &text[start..end];
    let domain = written.rsplit(|byte| *byte == b'@').next()?;
    let mut labels = domain.rsplit(|byte| *byte == b'.');
    let ending = labels.next()?;
    // In `bob@example.com.png`, an address stands before the ending.
    let has_other_ending = labels.rev().skip(1).any(|label| !label.iter().all(u8::is_ascii_digit));
    if !has_other_ending && FILE_ENDINGS.iter().any(|known| known.as_bytes() == ending) {
        return None;
    }
    let before_codes = without_color_codes(&text[..start]);
    let codes = written.iter().take_while(|byte| is_color_code(**byte)).count();
    if (before_codes.ends_with(b"\x1b[") || before_codes.ends_with(b"033["))
        && matches!(written[codes..], [b'm', next, ..] if next != b'@')
    {
        start += codes + 1;
    }
    // Python and SQL put a letter before a string's quote, but so does a name such as N'Diaye.
    match text[start..end] {
        [b'b' | b'u', b'\'', next, ..] if next != b'@' => start += 2,
        [b'N' | b'E' | b'r', b'\'', next, ..] if next != b'@' && text[end..].starts_with(b"'") => {
            start += 2
        }
        _ => {}
    }
    Some(start..end)
}

/// Finds the longest card number at `start`. Its digits are in one run, or in groups of which the
/// first has four.
#[inline]
fn card_at(text: &[u8], key: &[u8], start: usize) -> Option<Range<usize>> {
    let run = |at: usize| {
        text[at..].iter().take(CARD_DIGITS.end).take_while(|byte| byte.is_ascii_digit()).count()
    };
    let mut digits = run(start);
    if digits != 4 && !CARD_DIGITS.contains(&digits) {
        return None;
    }
    let prefix =
        text[start..start + 4].iter().fold(0, |sum, byte| sum * 10 + u16::from(byte - b'0'));
    let lengths = issued_lengths(prefix);
    if lengths.is_empty() {
        return None;
    }
    let mut end = start + digits;
    if digits > 4 {
        let is_card = lengths.contains(&digits)
            && passes_luhn(&text[start..end])
            && !matches!(text[..start], [.., b'0'..=b'9', b'.'])
            && !is_within_a_hash(text, &(start..end))
            && !is_labelled_as_id(if start == 0 { key } else { &text[..start] }, digits);
        return is_card.then_some(start..end);
    }
    let mut separators = GROUP_SEPARATORS.iter().map(|separator| separator.as_bytes());
    let separator = separators.find(|separator| text[end..].starts_with(separator))?;
    let mut longest = None;
    while digits < CARD_DIGITS.end && text[end..].starts_with(separator) {
        let group @ 1..=6 = run(end + separator.len()) else { break };
        digits += group;
        end += separator.len() + group;
        if lengths.contains(&digits) && passes_luhn(&text[start..end]) {
            longest = Some(start..end);
        }
    }
    longest.filter(|span| separator != b"-" || !is_within_a_uuid(text, span))
}

/// Returns the lengths of the card numbers that start with these four digits.
fn issued_lengths(prefix: u16) -> &'static [usize] {
    match prefix {
        // Maestro.
        5018 | 5020 | 5038 | 5893 | 6304 | 6759 | 6761..=6763 => &[13, 14, 15, 16, 17, 18, 19],
        // Mir, JCB, Discover and UnionPay.
        2200..=2204 | 3528..=3589 | 6011 | 6200..=6299 | 6440..=6599 => &[16, 17, 18, 19],
        // American Express.
        3400..=3499 | 3700..=3799 => &[15],
        // Diners Club.
        3000..=3059 | 3095 | 3600..=3699 | 3800..=3999 => &[14, 16],
        // Visa.
        4000..=4999 => &[13, 16, 19],
        // Mastercard, and national schemes such as Elo, RuPay and Troy.
        2205 | 2221..=2720 | 3500..=3599 | 5000..=6999 | 8100..=8299 | 9792 => &[16],
        _ => &[],
    }
}

/// Returns whether the text ends in the name of an id, other than a card's. An id of 64 bits has as
/// many digits as the longest cards, and a span's id in hex may have 16 digits and no letter.
fn is_labelled_as_id(before: &[u8], digits: usize) -> bool {
    let before = &before[before.len().saturating_sub(LABEL_BYTES_MAX)..];
    let label = without_last(before, b"\"'\\ :=>[");
    let lowered = label.to_ascii_lowercase();
    let name = lowered.rsplit(|byte| !byte.is_ascii_alphabetic() && !b"_-.".contains(byte)).next();
    let name = name.unwrap_or_default();
    let has = |word: &&str| memchr::memmem::find(name, word.as_bytes()).is_some();
    let is_id = name == b"id"
        || matches!(name, [.., b'_' | b'-' | b'.', b'i', b'd'])
        || matches!(label, [.., b'a'..=b'z', b'I', b'd' | b'D']);
    let stem = name.strip_suffix(b"id").unwrap_or(name);
    let stem = without_last(stem, b"_-.");
    if digits <= 16 {
        return digits == 16 && is_id && stem.ends_with(b"span");
    }
    ["span", "trace", "parent"].iter().any(|word| stem.ends_with(word.as_bytes()))
        || (is_id && !["card", "pan", "cc", "pay", "credit", "debit"].iter().any(has))
}

/// Returns whether groups of digits are the middle of a UUID, and so start after its first group.
fn is_within_a_uuid(text: &[u8], span: &Range<usize>) -> bool {
    let uuid = span.start.checked_sub(9).and_then(|start| text.get(start..start + 36));
    uuid.is_some_and(|uuid| uuid::Uuid::try_parse_ascii(uuid).is_ok())
}

fn passes_luhn(number: &[u8]) -> bool {
    let digits = number.iter().rev().filter_map(|byte| char::from(*byte).to_digit(10));
    let weighed = digits.enumerate().map(|(position, digit)| digit << (position % 2));
    weighed.map(|value| value / 10 + value % 10).sum::<u32>() % 10 == 0
}

/// Returns whether the number is part of a longer word of hexadecimal digits, such as a trace id.
/// A few letters, as in `cc4111111111111111`, make a hash only if the word has a span id's length.
fn is_within_a_hash(text: &[u8], span: &Range<usize>) -> bool {
    let is_in_word = |byte: &&u8| byte.is_ascii_alphanumeric();
    let before = text[..span.start].iter().rev().take(NEIGHBOURS_MAX).take_while(is_in_word);
    let after = text[span.end..].iter().take(NEIGHBOURS_MAX).take_while(is_in_word);
    let mut rest = before.chain(after);
    let added = rest.clone().count();
    (added >= 4 || (added > 0 && span.len() + added == 16)) && rest.all(u8::is_ascii_hexdigit)
}

#[inline]
fn ipv4_in(text: &[u8], key: &[u8], mut run: Range<usize>) -> Option<Range<usize>> {
    run.start += text[run.clone()].iter().take_while(|byte| **byte == b'.').count();
    run.end -= text[run.clone()].iter().rev().take_while(|byte| **byte == b'.').count();
    if !(7..=21).contains(&run.len()) {
        return None;
    }
    let mut numbers = text[run.clone()].split(|byte| *byte == b'.');
    for _ in 0..4 {
        parse::<u8>(numbers.next().filter(|number| number.len() <= 3)?)?;
    }
    // tcpdump and netstat write the port as a fifth number. A small one is part of a version.
    if let Some(port) = numbers.next() {
        if numbers.next().is_some() || parse::<u16>(port)? < 20 {
            return None;
        }
        run.end -= port.len() + 1;
    }
    let is_version = match &text[..run.start] {
        [product @ .., b'/'] => BROWSERS.iter().any(|name| product.ends_with(name.as_bytes())),
        [word @ .., b'v' | b'V'] => !word.last().is_some_and(u8::is_ascii_alphabetic),
        _ => false,
    };
    let label = if run.start == 0 { key } else { without_last(&text[..run.start], b"\"' :=") };
    let is_in_package = text[..run.start].ends_with(b"-") && text[run.end..].starts_with(b".jar");
    if is_version || is_in_package || ends_with_word(label, "version") { None } else { Some(run) }
}

#[inline]
fn ipv6_in(text: &[u8], Range { mut start, mut end }: Range<usize>) -> Option<Range<usize>> {
    let colons = |span: Range<usize>| memchr::memchr_iter(b':', &text[span]);
    if end - start < 3 || colons(start..end).nth(1).is_none() {
        return None;
    }
    // The run of address characters may begin within a word, such as at the `ce` of
    // `source:2001:db8::1`.
    let is_in_word = text[..start].last().is_some_and(u8::is_ascii_alphanumeric);
    if is_in_word || matches!(text[start..], [b':', next, ..] if next != b':') {
        start += colons(start..end).next()? + 1;
    }
    if text.get(end).is_some_and(u8::is_ascii_alphanumeric) {
        end = start + colons(start..end).next_back()?;
    }
    end -= text[start..end].iter().rev().take_while(|byte| **byte == b'.').count();
    // A slice in Python, such as `x[::2]`, has only a digit or two.
    let follows_variable =
        matches!(text[..start], [.., last, b'['] if last.is_ascii_alphanumeric());
    if follows_variable && end - start <= 4 && text[end..].starts_with(b"]") {
        return None;
    }
    let is_address = |end: &usize| {
        let written = &text[start..*end];
        written.iter().any(u8::is_ascii_digit) && parse::<Ipv6Addr>(written).is_some()
    };
    let before_port = colons(start..end).next_back().map(|last| start + last);
    [end].into_iter().chain(before_port).find(is_address).map(|end| start..end)
}

fn parse<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}
