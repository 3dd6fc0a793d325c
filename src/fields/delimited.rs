//! Splits and joins lines whose fields stand between delimiters, with or without CSV's quoting.

use std::borrow::Cow;
use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reason::{Reason, Rejection};
use super::scan::find_near;

pub const BAD_QUOTING: Reason = "bad_quoting";

/// What stands between two columns: one character or several.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Delimiter(String);

/// What is wrong with a value that starts with a quote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadQuote {
    Unclosed,
    TextAfter,
}

/// The rules by which a line is split into fields.
#[derive(Clone, Debug)]
pub struct Dialect {
    delimiter: Vec<u8>,
    is_quoting: bool,
    is_trimming: bool,
}

/// An iterator over the fields of one line.
pub struct Fields<'d, 'a> {
    dialect: &'d Dialect,
    rest: Option<&'a [u8]>,
}

impl Default for Delimiter {
    fn default() -> Self {
        Self(",".into())
    }
}

impl TryFrom<String> for Delimiter {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.as_str() {
            "" => Err("a delimiter cannot be empty"),
            r"\t" => Err(r#"write a tab in double quotes, as "\t""#),
            _ if text.contains('\n') => Err("a delimiter cannot hold a newline"),
            _ => Ok(Self(text)),
        }
    }
}

impl From<BadQuote> for Rejection {
    fn from(quote: BadQuote) -> Self {
        let what = match quote {
            BadQuote::Unclosed => "a value starts with a quote that is never closed",
            BadQuote::TextAfter => {
                r#"text follows a closing quote; a quote within quotes is written """#
            }
        };
        Self::new(
            BAD_QUOTING,
            format!("{what}; where quotes are plain text, set `quoting = false`"),
        )
    }
}

impl Dialect {
    /// If `quoting` is not given, quoting is on when the delimiter is one character.
    pub fn new(delimiter: &Delimiter, quoting: Option<bool>, is_trimming: bool) -> Self {
        let is_quoting = quoting.unwrap_or(delimiter.0.chars().count() == 1 && delimiter.0 != "\"");
        Self { delimiter: delimiter.0.clone().into(), is_quoting, is_trimming }
    }

    pub fn delimiter(&self) -> &[u8] {
        &self.delimiter
    }

    /// Iterates over a line's fields. There is always a first field, and no field follows an error.
    pub fn split<'a>(&self, line: &'a [u8]) -> Fields<'_, 'a> {
        Fields { dialect: self, rest: Some(line) }
    }

    /// Adds the span of each field to `spans`, with its quotes and spaces. After an error, the last
    /// span is the rest of the line from the start of the broken field.
    pub fn split_spans(&self, line: &[u8], spans: &mut Vec<Range<usize>>) -> Result<(), BadQuote> {
        let mut fields = self.split(line);
        let mut start = 0;
        while let Some(field) = fields.next() {
            let after = fields.rest.map_or(0, |rest| rest.len() + self.delimiter.len());
            let end = line.len() - after;
            spans.push(start..end);
            field?;
            start = end + self.delimiter.len();
        }
        Ok(())
    }

    pub fn is_quoting(&self) -> bool {
        self.is_quoting
    }

    /// Returns one field without reading past it, or `None` if the line has too few fields.
    #[inline]
    pub fn field<'a>(
        &self,
        line: &'a [u8],
        index: usize,
    ) -> Result<Option<Cow<'a, [u8]>>, BadQuote> {
        let mut fields = self.split(line);
        for _ in 0..index {
            if fields.skip_plain_field() {
                continue;
            } else if fields.next().transpose()?.is_none() {
                return Ok(None);
            }
        }
        fields.next().transpose()
    }

    /// Returns the first fault in a line's quotes. With `starts_in_quotes`, the line continues a
    /// quoted value that an earlier line began.
    pub fn bad_quote(&self, line: &[u8], starts_in_quotes: bool) -> Option<BadQuote> {
        let mut fields = Fields { dialect: self, rest: (!starts_in_quotes).then_some(line) };
        if starts_in_quotes && let Err(fault) = fields.quoted(line) {
            return Some(fault);
        }
        fields.find_map(Result::err)
    }

    /// Returns whether the line has only delimiters, which is how a spreadsheet saves an empty row.
    #[inline]
    pub fn is_empty_row(&self, line: &[u8]) -> bool {
        // Most lines show at once that their first field has text.
        if line.first().is_some_and(|it| it.is_ascii_alphanumeric() && *it != self.delimiter[0]) {
            return false;
        }
        self.split(line).all(|field| field.is_ok_and(|field| field.is_empty()))
    }

    /// Appends the values, with the delimiter between them.
    #[inline]
    pub fn join<'a>(
        &self,
        out: &mut Vec<u8>,
        values: impl Iterator<Item = Result<&'a [u8], Rejection>>,
    ) -> Result<(), Rejection> {
        for (index, value) in values.enumerate() {
            if index > 0 {
                out.extend_from_slice(&self.delimiter);
            }
            self.write(out, value?)?;
        }
        Ok(())
    }

    /// Appends one field, and quotes it only if it would otherwise read back differently.
    pub fn write(&self, out: &mut Vec<u8>, value: &[u8]) -> Result<(), Rejection> {
        let start = out.len();
        // The value is tested with the delimiter after it, since "a-" before "---" would split too
        // early.
        out.extend_from_slice(value);
        out.extend_from_slice(&self.delimiter);
        let splits = self.find(&out[start..]) != Some(value.len()) || value.contains(&b'\n');
        out.truncate(start + value.len());
        let bare = value.trim_ascii();
        let is_altered = bare.starts_with(b"\"") || self.is_trimming && bare.len() < value.len();
        if self.is_quoting && (splits || is_altered) {
            out.truncate(start);
            out.push(b'"');
            for &byte in value {
                out.extend(std::iter::repeat_n(byte, if byte == b'"' { 2 } else { 1 }));
            }
            out.push(b'"');
        } else if splits {
            let complaint = "holds the output delimiter or a line break; set `quoting = true`";
            return Err(Rejection::of_value("delimiter_in_value", value, complaint));
        }
        Ok(())
    }

    #[inline(always)]
    fn find(&self, text: &[u8]) -> Option<usize> {
        match self.delimiter[..] {
            [byte] => find_near(byte, text),
            _ => self.find_long(text),
        }
    }

    fn find_long(&self, text: &[u8]) -> Option<usize> {
        let mut starts = memchr::memchr_iter(*self.delimiter.first()?, text);
        starts.find(|&at| text[at..].starts_with(&self.delimiter))
    }

    #[inline]
    fn skip_spaces<'a>(&self, mut text: &'a [u8]) -> &'a [u8] {
        while let [b' ' | b'\t' | b'\r', rest @ ..] = text
            && !text.starts_with(&self.delimiter)
        {
            text = rest;
        }
        text
    }
}

impl<'a> Fields<'_, 'a> {
    /// Skips the next field if it clearly has no quotes and is not the last. Returns whether it
    /// did.
    #[inline(always)]
    fn skip_plain_field(&mut self) -> bool {
        let (Some(rest @ [b'#'..=u8::MAX, ..]), &[byte]) = (self.rest, self.dialect.delimiter())
        else {
            return false;
        };
        let Some(end) = find_near(byte, rest) else { return false };
        self.rest = Some(&rest[end + 1..]);
        true
    }

    /// Reads a quoted value. `rest` is the text after the opening quote.
    fn quoted(&mut self, mut rest: &'a [u8]) -> Result<Cow<'a, [u8]>, BadQuote> {
        let mut value = Cow::Borrowed(&b""[..]);
        loop {
            let at = find_near(b'"', rest).ok_or(BadQuote::Unclosed)?;
            let is_doubled = rest.get(at + 1) == Some(&b'"');
            let piece = &rest[..at + usize::from(is_doubled)];
            if value.is_empty() {
                value = piece.into();
            } else {
                value.to_mut().extend_from_slice(piece)
            }
            rest = &rest[piece.len() + 1..];
            if !is_doubled {
                break;
            }
        }
        let rest = self.dialect.skip_spaces(rest);
        if !rest.is_empty() {
            self.rest =
                Some(rest.strip_prefix(self.dialect.delimiter()).ok_or(BadQuote::TextAfter)?);
        }
        Ok(value)
    }
}

impl<'a> Iterator for Fields<'_, 'a> {
    type Item = Result<Cow<'a, [u8]>, BadQuote>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let mut field = self.rest.take()?;
        let dialect = self.dialect;
        if dialect.is_quoting
            && let [b'"', inside @ ..] = dialect.skip_spaces(field)
        {
            return Some(self.quoted(inside));
        }
        if let Some(end) = dialect.find(field) {
            self.rest = Some(&field[end + dialect.delimiter.len()..]);
            field = &field[..end];
        }
        Some(Ok(if dialect.is_trimming { field.trim_ascii() } else { field }.into()))
    }
}
