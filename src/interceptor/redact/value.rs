//! Reads what stands between a key and its value in text, and from that the style of the value.
//!
//! A record may be escaped any number of times, as JSON in a URL is. Reading starts on the text as
//! it is written. Each time that an escape stands where punctuation is expected, reading starts
//! again with that layer decoded. So a value is read in the layer that its program printed it in,
//! and the escapes within the value stay escapes.

use std::ops::Range;

use super::escapes::{Cursor, Escaping, LAYERS_MAX};
use super::names::{COLOR_CODE_BYTES_MAX, is_color_code};
use super::value_end::{Quoting, Style, element_content, query_value};

/// The length of the longest name that is recognised beside a key.
pub const NAME_BYTES_MAX: usize = 64;
pub const SPACES: &[u8] = b" \t";
pub const WHITE_SPACE: &[u8] = b" \t\r\n";
pub const QUOTES: &[u8] = b"\"'`";
/// White space, also as a URL has it.
const GAPS: &[u8] = b" \t\r\n+";

/// A name in a text, which may be the key of a value.
pub struct Key<'a> {
    pub text: &'a [u8],
    /// The offset in `text` after the name.
    pub end: usize,
    /// The name, with all escapes decoded.
    pub name: &'a [u8],
    /// The text before the name, with all escapes decoded.
    pub before: &'a [u8],
    /// Whether a single quote or a backtick comes before the name.
    pub follows_single_quote: bool,
    pub follows_double_quote: bool,
    pub follows_brace: bool,
}

/// The span of a key's value, without its quotes.
pub struct Value {
    pub span: Range<usize>,
    /// The span of a quote to write around the stand-in, so that JSON within the text stays valid.
    /// It is empty if the stand-in needs no quotes.
    pub quote: Range<usize>,
    /// Whether the value is in a URL's query, where `+` stands for a space.
    pub is_in_query: bool,
}

/// What stands between a key and its value.
#[derive(Clone, Copy, PartialEq)]
pub enum Separator {
    Equals,
    /// A colon with no space after it, as Go prints a struct.
    Colon,
    /// A colon and a space, as in a header.
    ColonSpace,
    Arrow,
    /// A tab, the comma of a pair, or the space after a command's option.
    Other,
}

/// The result of reading in one layer. The error is the layer that must be decoded first.
pub type Reading<T> = Result<T, Escaping>;

impl From<Range<usize>> for Value {
    fn from(span: Range<usize>) -> Self {
        Self { span, quote: 0..0, is_in_query: false }
    }
}

/// Returns the value of a key, or `None` if the name is only a word in the text.
pub fn after(key: &Key<'_>) -> Option<Value> {
    let mut layers = [Escaping::Backslash; LAYERS_MAX];
    for depth in 0..=LAYERS_MAX {
        match read(key, Cursor::new(key.text, key.end, &layers[..depth])) {
            Ok(value) => return value,
            Err(escaping) if depth < LAYERS_MAX => layers[depth] = escaping,
            Err(_) => {}
        }
    }
    Some((key.end..key.text.len()).into())
}

/// Returns whether a byte can be part of a name such as `user.tags[0]`, also within a URL.
pub fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_-.[]%@$".contains(&byte)
}

pub fn require_decoded(cursor: &Cursor<'_>) -> Reading<()> {
    cursor.undecoded_escape().map_or(Ok(()), Err)
}

fn read(key: &Key<'_>, mut cursor: Cursor<'_>) -> Reading<Option<Value>> {
    // `lead` is the text before the whole name, of which the key may be only the last part.
    let name_bytes = key.before.iter().rev().take(NAME_BYTES_MAX);
    let prefix_len = name_bytes.take_while(|byte| is_in_name(**byte) || **byte == b':').count();
    let (lead, prefix) = key.before.split_at(key.before.len() - prefix_len);
    skip_subscripts(&mut cursor);
    let has_subscripts = cursor.at > key.end;
    let mut past_number = cursor.clone();
    if past_number.eat(b"_")
        && past_number.eat_up_to(NAME_BYTES_MAX, |byte| byte.is_ascii_digit()) > 0
    {
        cursor = past_number;
    }
    skip_colors(&mut cursor);
    require_decoded(&cursor)?;
    if lead.ends_with(b"<") && cursor.peek().is_some_and(|byte| b"> \t\r\n".contains(&byte)) {
        return element_content(cursor, Some(key.name));
    }
    let quote_start = cursor.at;
    let is_json_key = cursor.is_at(b"\"");
    let is_quoted = cursor.eat_up_to(1, |byte| QUOTES.contains(&byte)) > 0;
    let quote = quote_start..cursor.at;
    skip_colors(&mut cursor);
    require_decoded(&cursor)?;
    let is_bracketed =
        cursor.eat_up_to(1, |byte| b"]}".contains(&byte)) > 0 || key.before.ends_with(b"[");
    // The last part of a path, as in `/reset/password`, is a whole column and not a name.
    let has_tab = !lead.ends_with(b"/") && eat_tab(&mut cursor);
    let spaces = cursor.eat_all(if is_quoted { WHITE_SPACE } else { SPACES });
    skip_colors(&mut cursor);
    require_decoded(&cursor)?;
    // A URL has `+` for the space before a separator.
    let mut past_spaces = cursor.clone();
    if past_spaces.eat_all(b"+") > 0 {
        require_decoded(&past_spaces)?;
    }
    let is_first_item = matches!(lead, [.., b'(' | b'{'])
        || matches!(prefix, [b'-', b'-', ..] | [b'[', b'-', b'-', ..]);
    let separator = match read_separator(&mut cursor)? {
        Some(separator) => separator,
        None if has_tab => Separator::Other,
        None if is_quoted => return after_quoted_name(key, lead, cursor),
        // As in Ruby's `[:password, "x"]`.
        None if prefix.ends_with(b"[:") && cursor.eat(b",") => return item_at(key, cursor),
        // As in a command's `--password x` and Clojure's `:password "x"`.
        None if spaces > 0 && (prefix.starts_with(b"--") || prefix == b":") => Separator::Other,
        // As in Scala's `(password,x)`, Erlang's `{password,x}` and Java's `[--password, x]`.
        None if is_first_item && cursor.eat(b",") => Separator::Other,
        None => return Ok(None),
    };
    if separator == Separator::Equals && !is_quoted && matches!(lead, [.., b'?' | b'&']) {
        return Ok(Some(Value { is_in_query: true, ..query_value(cursor).into() }));
    }
    // The bracket of `User[password=x]` opens a record, and that of `user[password]=x` does not.
    let is_in_record = matches!(without_last(lead, GAPS), [.., b'{' | b'(' | b','])
        || (key.before.ends_with(b"[") && !has_subscripts);
    let is_in_literal = key.follows_brace
        && (separator == Separator::Arrow || (is_in_record && separator == Separator::ColonSpace));
    // PHP's `print_r` and `var_dump` put the key in brackets, and escape nothing.
    let quoting = if is_bracketed && separator == Separator::Arrow {
        Quoting::Unknown
    } else if is_quoted {
        Quoting::Code
    } else if is_in_literal {
        Quoting::LikelyCode
    } else if separator == Separator::Equals && !is_in_record {
        Quoting::Attribute
    } else {
        Quoting::Unknown
    };
    let style =
        Style { key, separator, quoting, may_be_in_csv: key.follows_double_quote && !is_json_key };
    let is_json = is_json_key && matches!(separator, Separator::Colon | Separator::ColonSpace);
    style.read_value(cursor, if is_json { quote } else { 0..0 })
}

/// Returns a text without the bytes at its end that are in `set`.
pub fn without_last<'a>(text: &'a [u8], set: &[u8]) -> &'a [u8] {
    let count = text.iter().rev().take_while(|byte| set.contains(*byte)).count();
    &text[..text.len() - count]
}

/// Passes over a tab and the spaces before it, also as rsyslog and a terminal write a tab. Returns
/// false if no tab comes next.
fn eat_tab(cursor: &mut Cursor<'_>) -> bool {
    let mut ahead = cursor.clone();
    ahead.eat_all(b" ");
    let has_tab = [&b"\t"[..], b"#011", b"^I"].iter().any(|tab| ahead.eat(tab));
    if has_tab {
        *cursor = ahead;
    }
    has_tab
}

/// Passes over the rest of a name such as `user[password][0]`. A URL escapes these brackets but not
/// the `=` after them, so they say nothing of the value's layer.
fn skip_subscripts(cursor: &mut Cursor<'_>) {
    let mut ahead = cursor.clone();
    if [&b"["[..], b"]", b"%5B", b"%5D"].iter().any(|bracket| ahead.is_at(bracket)) {
        let mut last_bracket = cursor.clone();
        for _ in 0..NAME_BYTES_MAX {
            if ahead.eat(b"]") || ahead.eat(b"%5D") {
                last_bracket = ahead.clone();
            } else if !ahead.next().is_some_and(is_in_name) {
                break;
            }
        }
        if last_bracket.is_at(b"=") {
            *cursor = last_bracket;
        }
    }
}

/// Passes over the sequences that set a terminal's colour, however their first byte is escaped.
fn skip_colors(cursor: &mut Cursor<'_>) {
    const SPELLINGS: [&[u8]; 7] = [b"\x1b", b"u001b", b"x1b", b"033", b"e", b"#033", b"%1b"];
    while cursor.peek().is_some_and(|byte| b"\x1b\\#%".contains(&byte)) {
        let mut ahead = cursor.clone();
        ahead.eat_up_to(NAME_BYTES_MAX, |byte| byte == b'\\');
        let Some(escape) = SPELLINGS.iter().find(|spelling| ahead.is_at(spelling)) else { return };
        ahead.eat(escape);
        if !(ahead.eat(b"[") || ahead.eat(b"%5B")) {
            return;
        }
        ahead.eat_up_to(COLOR_CODE_BYTES_MAX, |byte| is_color_code(byte) || b"%B".contains(&byte));
        if !ahead.eat(b"m") {
            return;
        }
        *cursor = ahead;
    }
}

fn read_separator(cursor: &mut Cursor<'_>) -> Reading<Option<Separator>> {
    if cursor.eat(b"=") {
        // XML and Go's JSON escape the second half of an arrow.
        if cursor.is_at(b"&gt;") || cursor.is_at(br"\u003e") {
            require_decoded(cursor)?;
        }
        return Ok(Some(if cursor.eat(b">") { Separator::Arrow } else { Separator::Equals }));
    }
    if cursor.eat(b"->") {
        return Ok(Some(Separator::Other));
    }
    // Chinese and Japanese text has a colon of its own.
    if cursor.eat("：".as_bytes()) {
        return Ok(Some(Separator::ColonSpace));
    }
    if !cursor.eat(b":") {
        return Ok(None);
    }
    Ok(Some(if cursor.is_at(b" ") { Separator::ColonSpace } else { Separator::Colon }))
}

/// Reads the forms in which the key is itself a string, and the value follows without a separator.
/// `lead` is the text before the whole name.
fn after_quoted_name(key: &Key<'_>, lead: &[u8], mut cursor: Cursor<'_>) -> Reading<Option<Value>> {
    let is_whole_string = lead.last().is_some_and(|byte| QUOTES.contains(byte));
    let lead = without_last(lead, QUOTES);
    // As in `<entry key="password">x</entry>`.
    if cursor.is_at(b">") && lead.ends_with(b"=") {
        return element_content(cursor, None);
    }
    // PHP's `serialize` and Perl's `Dumper` of a list write the value as the next statement.
    if cursor.eat(b";") {
        let start = cursor.at;
        cursor.eat_all(WHITE_SPACE);
        require_decoded(&cursor)?;
        let is_value = cursor.is_at(b"$VAR") || cursor.nth(1) == Some(b':');
        return Ok(is_value.then(|| (start..key.text.len()).into()));
    }
    let has_comma = cursor.eat(b",");
    cursor.eat_all(WHITE_SPACE);
    require_decoded(&cursor)?;
    // As in `name="password" value="x"` and `"name": "password", "value": "x"`.
    let mut ahead = cursor.clone();
    ahead.eat_all(QUOTES);
    let is_named_value = ahead.eat(b"value");
    if is_named_value {
        ahead.eat_all(QUOTES);
        ahead.eat_all(SPACES);
    }
    // As in `('password', 'x')` and `['mysql', '--password', 'x']`.
    let before_string = without_last(without_last(lead, b"bu"), GAPS);
    let is_pair = has_comma && is_whole_string && matches!(before_string, [.., b'(' | b'[' | b',']);
    if is_named_value && read_separator(&mut ahead)?.is_some() {
        cursor = ahead;
    } else if !is_pair {
        return Ok(None);
    }
    item_at(key, cursor)
}

/// Reads the value at the cursor as an item in code.
fn item_at(key: &Key<'_>, cursor: Cursor<'_>) -> Reading<Option<Value>> {
    let style = Style {
        key,
        separator: Separator::Other,
        quoting: Quoting::Code,
        may_be_in_csv: key.follows_double_quote,
    };
    style.read_value(cursor, 0..0)
}
