//! Finds where a key's value ends in text.
//!
//! An end is believed only if the record's writer escapes its values, and if what follows fits the
//! record. Otherwise the value is taken to go on to the end of the text, since the `c=d` of
//! `{password=ab, c=d}` may be a part of the password.

use std::ops::Range;

use super::escapes::{Cursor, Escaping};
use super::value::{
    Key, NAME_BYTES_MAX, QUOTES, Reading, SPACES, Separator, Value, WHITE_SPACE, is_in_name,
    require_decoded,
};

/// The most brackets and quotes that are passed over between a value and the next field.
const CLOSERS_MAX: usize = 16;
const CLOSERS: &[u8] = b")]}>\"'";
/// The words for a missing value, which is left as it is.
const NULLS: [&str; 5] = ["null", "None", "nil", "undefined", "undef"];

/// How a record's writer sets its values apart.
#[derive(Clone, Copy, PartialEq)]
pub enum Quoting {
    /// Every string is in quotes and escaped, as in JSON and in Python's or Ruby's literals.
    Code,
    /// The record looks like code, but its keys have no quotes, so it may be prose after all. A
    /// value ends only before the next field or with the record.
    LikelyCode,
    /// A value in double quotes is escaped, as in logfmt and in an XML tag.
    Attribute,
    /// A value may be printed as it is, as in Java's maps and Go's `%+v`, so that its quotes and
    /// brackets mean nothing.
    Unknown,
}

/// What the text around a key says about the way that its value is written.
pub struct Style<'a> {
    pub key: &'a Key<'a>,
    pub separator: Separator,
    pub quoting: Quoting,
    /// Whether the record may be in a quoted column of CSV, where `""` opens a string.
    pub may_be_in_csv: bool,
}

impl Style<'_> {
    /// Reads the value that follows the separator. `quote` goes around the stand-in for a value
    /// that is not a string.
    pub fn read_value(
        &self,
        mut cursor: Cursor<'_>,
        quote: Range<usize>,
    ) -> Reading<Option<Value>> {
        let is_code = self.is_code();
        cursor.eat_all(if is_code { WHITE_SPACE } else { SPACES });
        if self.quoting == Quoting::Unknown {
            return Ok(Some(unescaped_value(cursor).into()));
        }
        match cursor.undecoded_escape() {
            // After `=`, this is the first character of a value in a form.
            Some(Escaping::Percent) if self.separator == Separator::Equals => {}
            Some(Escaping::DoubledQuote) if self.is_at_empty_string(cursor.clone()) => {
                if self.may_be_in_csv {
                    return Ok(Some(unescaped_value(cursor).into()));
                }
                return Ok(None);
            }
            Some(escaping) => return Err(escaping),
            None => {}
        }
        let quotes = if is_code { QUOTES } else { &b"\""[..] };
        if cursor.peek().is_some_and(|byte| quotes.contains(&byte)) {
            return Ok(Some(self.string_content(cursor).into()));
        }
        if is_code && self.is_at_null(&cursor) {
            return Ok(None);
        }
        if is_code && let Some(end) = self.end_of_expression(cursor.clone())? {
            let quote = if end < cursor.text_end() { quote } else { 0..0 };
            return Ok(Some(Value { quote, ..(cursor.at..end).into() }));
        }
        Ok(Some(unescaped_value(cursor).into()))
    }

    fn is_code(&self) -> bool {
        matches!(self.quoting, Quoting::Code | Quoting::LikelyCode)
    }

    /// Returns whether a value in code can end here.
    fn is_at_end_of_item(&self, mut cursor: Cursor<'_>) -> bool {
        if self.quoting == Quoting::LikelyCode {
            return self.is_at_next_field(cursor);
        }
        cursor.eat_all(SPACES);
        cursor.peek().is_none_or(|byte| b",)]}\r\n".contains(&byte))
    }

    fn is_at_null(&self, cursor: &Cursor<'_>) -> bool {
        NULLS.iter().any(|word| {
            let mut ahead = cursor.clone();
            ahead.eat(word.as_bytes()) && self.is_at_end_of_item(ahead)
        })
    }

    /// Returns whether `""` and then the next field come next.
    fn is_at_empty_string(&self, mut cursor: Cursor<'_>) -> bool {
        cursor.eat(b"\"\"") && !cursor.is_at(b"\"") && self.is_at_next_field(cursor)
    }

    /// Returns the span between the quotes of the string at the cursor. Node, Python and PHP print
    /// a long string as several, which count as one.
    fn string_content(&self, mut cursor: Cursor<'_>) -> Range<usize> {
        let mut inside = cursor.clone();
        inside.next();
        while let Some(end) = self.skip_string(&mut cursor) {
            let mut ahead = cursor.clone();
            let gap = ahead.eat_all(b" \t\r\n+.");
            ahead.eat(b"b");
            let goes_on = ahead.peek().is_some_and(|byte| QUOTES.contains(&byte));
            if gap > 0 && ahead.undecoded_escape().is_some() {
                // The string may go on in a layer that has not been decoded.
                break;
            }
            if self.is_code() && gap > 0 && goes_on {
                cursor = ahead;
            } else if self.is_at_next_field(cursor.clone())
                || (self.quoting == Quoting::Code && is_after_token(&cursor))
                || is_at_end_of_tag(cursor.clone())
            {
                return inside.at..end;
            } else {
                break;
            }
        }
        inside.at..cursor.text_end()
    }

    /// Passes over the string at the cursor, and returns the offset of its closing quote. Returns
    /// `None` if the string is not closed, or if that is in doubt.
    fn skip_string(&self, cursor: &mut Cursor<'_>) -> Option<usize> {
        let quote = cursor.next()?;
        // `\\'` is normally an escaped backslash and then the closing quote. But if the record is
        // itself inside double quotes, its backslashes were doubled, and `\\'` is an escaped quote.
        // So the end is in doubt if a quote of the other kind comes before the key.
        let may_be_nested = match quote {
            b'"' if !cursor.decodes(Escaping::Entity) => self.key.follows_single_quote,
            _ => self.key.follows_double_quote,
        };
        let mut follows_backslash = false;
        loop {
            let at = cursor.at;
            match cursor.next()? {
                b'\\' => follows_backslash = cursor.next()? == b'\\',
                byte if byte != quote => follows_backslash = false,
                _ if follows_backslash && may_be_nested => return None,
                _ => return Some(at),
            }
        }
    }

    /// Returns the end of a number, a list, an object, or a call such as `Some("x")` or
    /// `[]string{"x"}`. Returns `None` if the value is none of these.
    fn end_of_expression(&self, mut cursor: Cursor<'_>) -> Reading<Option<usize>> {
        let is_number = cursor.peek().is_some_and(|byte| byte.is_ascii_digit() || byte == b'-')
            || cursor.is_at(b"true")
            || cursor.is_at(b"false");
        let is_in_word = |byte: u8| byte.is_ascii_alphanumeric() || b"_.:#&*+-".contains(&byte);
        let word_len = cursor.eat_up_to(NAME_BYTES_MAX, is_in_word);
        if is_number && self.is_at_end_of_item(cursor.clone()) {
            return Ok(Some(cursor.at));
        }
        if word_len > 0 {
            cursor.eat(b" ");
        }
        let opens = |byte: u8| b"([{<".contains(&byte) || QUOTES.contains(&byte);
        if !cursor.peek().is_some_and(opens) || (word_len > 0 && cursor.is_at(b"</")) {
            return Ok(None);
        }
        while cursor.peek().is_some_and(opens) {
            if !self.skip_brackets(&mut cursor)? {
                return Ok(Some(cursor.text_end()));
            }
            if self.is_at_next_field(cursor.clone()) || self.is_at_end_of_item(cursor.clone()) {
                return Ok(Some(cursor.at));
            }
            cursor.eat_up_to(NAME_BYTES_MAX, is_in_word);
        }
        Ok(Some(cursor.text_end()))
    }

    /// Passes over one string, or one pair of brackets with all that is in them. Returns false if
    /// there is no end.
    fn skip_brackets(&self, cursor: &mut Cursor<'_>) -> Reading<bool> {
        let is_angled = cursor.is_at(b"<");
        let mut depth = 0_usize;
        loop {
            let is_empty_string = self.is_at_empty_string(cursor.clone());
            if !is_empty_string {
                require_decoded(cursor)?;
            } else if self.may_be_in_csv {
                return Ok(false);
            }
            let Some(byte) = cursor.peek() else { return Ok(false) };
            if QUOTES.contains(&byte) {
                if self.skip_string(cursor).is_none() {
                    return Ok(false);
                }
            } else if !cursor.eat(b"=>") {
                cursor.next();
                match byte {
                    b'(' | b'[' | b'{' => depth += 1,
                    b')' | b']' | b'}' => depth -= 1,
                    b'<' if is_angled => depth += 1,
                    b'>' if is_angled => depth -= 1,
                    _ => {}
                }
            }
            if depth == 0 {
                return Ok(true);
            }
        }
    }

    /// Returns whether only closing brackets and quotes stand between the cursor and the next
    /// field, a closing tag or the end of the text.
    fn is_at_next_field(&self, mut cursor: Cursor<'_>) -> bool {
        // Node and Perl put white space before a closing bracket.
        let mut ahead = cursor.clone();
        for _ in 0..CLOSERS_MAX {
            ahead.eat_up_to(NAME_BYTES_MAX, |byte| WHITE_SPACE.contains(&byte));
            if ahead.eat_up_to(1, |byte| b"]}".contains(&byte)) == 0 {
                break;
            }
            cursor = ahead.clone();
        }
        cursor.eat_up_to(CLOSERS_MAX, |byte| CLOSERS.contains(&byte));
        if cursor.peek().is_none() || is_after_record(cursor.clone()) {
            return true;
        }
        if cursor.eat(b"</") {
            return skip_name(&mut cursor) && cursor.is_at(b">");
        }
        let is_equals = self.separator == Separator::Equals;
        let is_delimiter = match cursor.next() {
            Some(b',') => true,
            Some(b'&' | b';' | b'|') => is_equals,
            Some(b' ' | b'\t') => true,
            _ => false,
        };
        cursor.eat(b"amp;");
        cursor.eat_up_to(NAME_BYTES_MAX, |byte| WHITE_SPACE.contains(&byte));
        let is_quoted = cursor.peek().is_some_and(|byte| QUOTES.contains(&byte));
        if !is_delimiter || !skip_name(&mut cursor) {
            return false;
        }
        match cursor.next() {
            // A word that ends in `=` signs is base64.
            Some(b'=') if is_equals => cursor.peek().is_some_and(|byte| byte != b'='),
            Some(b'=') => self.separator == Separator::Other || cursor.is_at(b">"),
            Some(b':') => is_quoted || self.separator == Separator::Colon || cursor.is_at(b" "),
            _ => false,
        }
    }
}

/// Returns the span of a value that may hold any text. Its quotes are left out if nothing but
/// closing brackets follows them.
fn unescaped_value(mut cursor: Cursor<'_>) -> Range<usize> {
    let mut inside = cursor.clone();
    if let Some(quote) = inside.next()
        && QUOTES.contains(&quote)
    {
        let start = inside.at;
        inside.eat_up_to(usize::MAX, |byte| byte != quote && byte != b'\n');
        let end = inside.at;
        if inside.eat(&[quote]) {
            inside.eat_up_to(CLOSERS_MAX, |byte| b")]}>".contains(&byte));
            if inside.peek().is_none() {
                return start..end;
            }
        }
    }
    let start = cursor.at;
    loop {
        cursor.eat_up_to(usize::MAX, |byte| !b"\r\n".contains(&byte));
        let end = cursor.at;
        if is_after_record(cursor.clone()) || cursor.next().is_none() {
            return start..end;
        }
    }
}

/// Returns whether a line ends here, and the next line is an HTTP header or part of a stack trace.
fn is_after_record(mut cursor: Cursor<'_>) -> bool {
    let has_return = cursor.eat(b"\r");
    if !cursor.eat(b"\n") {
        return false;
    }
    if cursor.is_at(b"\tat ") || cursor.is_at(b"Traceback (most") {
        return true;
    }
    has_return && skip_name(&mut cursor) && cursor.is_at(b": ")
}

/// Returns whether an XML tag ends here, either as a whole element or before another tag.
fn is_at_end_of_tag(mut cursor: Cursor<'_>) -> bool {
    cursor.eat(b" ");
    if cursor.eat(b">") {
        cursor.eat_all(WHITE_SPACE);
        return cursor.is_at(b"<");
    }
    cursor.is_at(b"/>")
}

/// Passes over a field's name, with its quotes or brackets and a space after it. Returns false if
/// there is no name.
fn skip_name(cursor: &mut Cursor<'_>) -> bool {
    cursor.eat_up_to(2, |byte| b"[:\"'".contains(&byte));
    let len = cursor.eat_up_to(NAME_BYTES_MAX, is_in_name);
    cursor.eat_up_to(2, |byte| b"]\"'".contains(&byte));
    cursor.eat(b" ");
    len > 0
}

/// Returns whether what comes next can follow a string in code.
fn is_after_token(cursor: &Cursor<'_>) -> bool {
    cursor.peek().is_none_or(|byte| b" \t\r\n,;)]}>/<&|".contains(&byte))
}

/// Returns the span of a value in a URL's query, which ends at the next parameter or with the URL.
/// A client may leave a space unescaped, so only the space before a request's protocol ends it.
pub fn query_value(mut cursor: Cursor<'_>) -> Range<usize> {
    let start = cursor.at;
    loop {
        let at = cursor.at;
        let is_end = match cursor.next() {
            None | Some(b'\t' | b'\r' | b'\n') => true,
            Some(b' ') => cursor.is_at(b"HTTP/") || cursor.is_at(br"HTTP\/"),
            Some(b'"') => is_after_token(&cursor),
            Some(b'<') => cursor.is_at(b"/"),
            Some(b'&') => {
                let mut ahead = cursor.clone();
                ahead.eat(b"amp;");
                skip_name(&mut ahead) && ahead.is_at(b"=")
            }
            Some(b'\\') => {
                cursor.next();
                false
            }
            Some(_) => false,
        };
        if is_end {
            return start..at;
        }
    }
}

/// Returns the content of the XML element within whose opening tag the cursor is. The content ends
/// at the closing tag with this `name`, or at any closing tag if the name is not known.
pub fn element_content(mut cursor: Cursor<'_>, name: Option<&[u8]>) -> Reading<Option<Value>> {
    let attributes_start = cursor.at;
    loop {
        cursor.eat_up_to(usize::MAX, |byte| !b"<>/".contains(&byte));
        let at = cursor.at;
        // An element without content has its value in an attribute.
        if cursor.eat(b"/>") {
            return Ok(Some((attributes_start..at).into()));
        }
        match cursor.next() {
            Some(b'>') => break,
            Some(b'/') => {}
            _ => return Ok(Some((attributes_start..cursor.text_end()).into())),
        }
    }
    let start = cursor.at;
    let mut is_in_cdata = false;
    loop {
        let at = cursor.at;
        if cursor.eat(if is_in_cdata { b"]]>" } else { b"<![CDATA[" }) {
            is_in_cdata = !is_in_cdata;
        } else if (!is_in_cdata && is_at_closing_tag(cursor.clone(), name))
            || cursor.next().is_none()
        {
            return Ok(Some((start..at).into()));
        }
    }
}

fn is_at_closing_tag(mut cursor: Cursor<'_>, name: Option<&[u8]>) -> bool {
    // PHP escapes each slash in JSON.
    if !(cursor.eat(b"</") || cursor.eat(br"<\/")) {
        return false;
    }
    let mut past_namespace = cursor.clone();
    past_namespace.eat_up_to(NAME_BYTES_MAX, is_in_name);
    if past_namespace.eat(b":") {
        cursor = past_namespace;
    }
    name.is_none_or(|name| cursor.eat(name) && cursor.is_at(b">"))
}
