//! The inferred types that hold one value, and which values each of them holds.
//!
//! These rules are stricter than those of listed columns, since nobody has asked for a conversion:
//! the string `"5"` is no number, and the number `5` is no string.

use std::borrow::Cow;
use std::io::Write;
use std::mem::ManuallyDrop;

use serde::{Deserialize, Serialize};

use crate::fields::{Separators, digits, read_rfc3339, scaled, short_double};
use crate::format::columns::kind::Value;

/// A double gives back every number of this many digits.
const DOUBLE_DIGITS_SAFE: usize = 15;
/// This many digits tell every double from its neighbours.
const DOUBLE_DIGITS_MAX: usize = 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scalar {
    Boolean,
    Int64,
    Double,
    Timestamp,
    String,
}

/// Where a value's text comes from, which decides what it can mean.
#[derive(Clone, Copy, Debug)]
pub enum Origin {
    JsonString,
    /// A number, `true` or `false` of JSON.
    JsonBare,
    /// A field of CSV, with the sink's separators for numbers.
    Csv(Option<Separators>),
}

/// A value as its column holds it.
pub struct Fit<'a> {
    /// The value owns no memory, and not calling its destructor saves time for each cell.
    pub value: ManuallyDrop<Value<'a>>,
    /// Whether the value says all that the text did. If not, `_rest` must also keep the text.
    pub is_whole: bool,
}

impl<'a> Fit<'a> {
    #[inline(always)]
    fn new(value: Value<'a>, is_whole: bool) -> Self {
        Self { value: ManuallyDrop::new(value), is_whole }
    }

    #[inline(always)]
    fn whole(value: Value<'a>) -> Self {
        Self::new(value, true)
    }
}

impl Scalar {
    /// Of two types that hold equally many of a key's values, the earlier one is chosen.
    pub const ALL: [Self; 5] =
        [Self::Boolean, Self::Int64, Self::Double, Self::Timestamp, Self::String];

    /// Reads a text, which must be UTF-8. Returns `None` if this type cannot hold the value.
    #[inline(always)]
    pub fn read(self, text: &[u8], origin: Origin) -> Option<Fit<'_>> {
        match (self, origin) {
            (Self::String | Self::Timestamp, Origin::JsonBare)
            | (Self::Boolean | Self::Int64 | Self::Double, Origin::JsonString) => None,
            (Self::String, _) => Some(Fit::whole(Value::Bytes(text.into()))),
            (Self::Timestamp, _) => timestamp(text),
            (Self::Boolean, _) => {
                let is_true = text.eq_ignore_ascii_case(b"true");
                let is_boolean = is_true || text.eq_ignore_ascii_case(b"false");
                is_boolean.then(|| Fit::whole(Value::Boolean(is_true)))
            }
            (Self::Int64, Origin::JsonBare) => integer(text),
            (Self::Double, Origin::JsonBare) => double(text),
            (Self::Int64, Origin::Csv(None))
                if text.first() != Some(&b'0') && digits(text).is_some() =>
            {
                integer(text)
            }
            (Self::Int64, Origin::Csv(separators)) => integer(&csv_number(text, separators)?),
            (Self::Double, Origin::Csv(separators)) => double(&csv_number(text, separators)?),
        }
    }

    /// Returns whether a value counts towards choosing this type. `5.0` does not count for `int64`,
    /// although it fits, because a program that writes `5.0` will write `5.25` too.
    pub fn is_suggested_by(self, text: &[u8], origin: Origin) -> bool {
        let has_point = || match origin {
            Origin::Csv(separators) => {
                csv_number(text, separators).is_some_and(|number| number.contains(&b'.'))
            }
            _ => text.contains(&b'.'),
        };
        self.read(text, origin).is_some() && !(self == Self::Int64 && has_point())
    }
}

/// Returns a field of CSV as JSON would write the number. Returns `None` for a text that only
/// resembles a number, such as the code `007`, the phone number `+4930123` or the id `12e3`.
#[inline]
fn csv_number(text: &[u8], separators: Option<Separators>) -> Option<Cow<'_, [u8]>> {
    let number: Cow<'_, [u8]> = match separators {
        Some(separators) => separators.plain(text)?.into(),
        None => text.into(),
    };
    let after_digits = |text: &[u8]| text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let unsigned = number.strip_prefix(b"-").unwrap_or(&number);
    let (whole, mut rest) = unsigned.split_at(after_digits(unsigned));
    if whole.is_empty() || (whole.len() > 1 && whole[0] == b'0') {
        return None;
    }
    let has_fraction = matches!(rest, [b'.', b'0'..=b'9', ..]);
    if has_fraction {
        rest = &rest[1 + after_digits(&rest[1..])..];
    }
    let is_number = match rest {
        [] => true,
        [b'e' | b'E', b'+' | b'-', exponent @ ..] => digits(exponent).is_some(),
        [b'e' | b'E', exponent @ ..] => has_fraction && digits(exponent).is_some(),
        _ => false,
    };
    is_number.then_some(number)
}

#[inline(always)]
fn integer(text: &[u8]) -> Option<Fit<'static>> {
    let (value, is_exact) = scaled(text, 0)?;
    let value = i64::try_from(value).ok()?;
    is_exact.then(|| Fit::whole(Value::Int64(value)))
}

#[inline(always)]
fn double(text: &[u8]) -> Option<Fit<'static>> {
    match short_double(text) {
        Some(value) => Some(Fit::whole(Value::Double(value))),
        None => long_double(text),
    }
}

/// Reads a number if the nearest double, when it is printed, gives the same digits again.
fn long_double(text: &[u8]) -> Option<Fit<'static>> {
    let value: f64 = str::from_utf8(text).ok()?.parse().ok()?;
    let count = significant_digits(text).count();
    if count == 0 || (count <= DOUBLE_DIGITS_SAFE && value.is_normal()) {
        return Some(Fit::whole(Value::Double(value)));
    } else if count > DOUBLE_DIGITS_MAX || !value.is_finite() {
        return None;
    }
    if has_digits_of(value, text) {
        return Some(Fit::whole(Value::Double(value)));
    }
    // C prints the double 0.1 as 0.10000000000000001. The column then has the writer's own double,
    // but a reader would show other digits.
    let is_whole = false;
    prints_digits_of(format_args!("{value:.*e}", count - 1), text)
        .then(|| Fit::new(Value::Double(value), is_whole))
}

/// Returns whether a reader that prints `value` shows the digits of the `text` it was read from.
pub fn has_digits_of(value: f64, text: &[u8]) -> bool {
    (text.len() <= DOUBLE_DIGITS_SAFE && value.is_normal())
        || prints_digits_of(format_args!("{value:e}"), text)
}

fn prints_digits_of(printed: std::fmt::Arguments<'_>, text: &[u8]) -> bool {
    let mut buffer = [0; 32];
    (&mut buffer[..]).write_fmt(printed).is_ok()
        && significant_digits(&buffer).eq(significant_digits(text))
}

/// Yields a number's digits from the first to the last that is not zero, without its exponent.
fn significant_digits(text: &[u8]) -> impl Iterator<Item = &u8> {
    let mantissa = text.split(|byte| matches!(byte, b'e' | b'E')).next().unwrap_or_default();
    let is_significant = |byte: &u8| matches!(byte, b'1'..=b'9');
    let start = mantissa.iter().position(is_significant).unwrap_or(0);
    let end = mantissa.iter().rposition(is_significant).map_or(0, |last| last + 1);
    mantissa[start..end].iter().filter(|byte| byte.is_ascii_digit())
}

/// Reads RFC 3339. A time's value is its instant, whatever the offset that it is written with. A
/// timestamp has no nanoseconds, so a time that has some is not whole.
#[inline(always)]
fn timestamp(text: &[u8]) -> Option<Fit<'static>> {
    match read_rfc3339(text) {
        Some((micros, _)) => Some(Fit::whole(Value::Int64(micros))),
        None => fine_timestamp(text),
    }
}

/// Reads a time that has seven to nine decimal places.
fn fine_timestamp(text: &[u8]) -> Option<Fit<'static>> {
    const HEAD: usize = "2026-04-27T10:00:00.123456".len();
    let (head, rest) = text.split_at_checked(HEAD)?;
    let (nanos, zone) = rest.split_at(rest.iter().take_while(|it| it.is_ascii_digit()).count());
    let mut buffer = [0; HEAD + "+02:00".len()];
    let cut = buffer.get_mut(..HEAD + zone.len())?;
    cut[..HEAD].copy_from_slice(head);
    cut[HEAD..].copy_from_slice(zone);
    let (micros, _) = read_rfc3339(cut)?;
    let is_whole = nanos.iter().all(|digit| *digit == b'0');
    (nanos.len() <= 3 && !zone.is_empty()).then(|| Fit::new(Value::Int64(micros), is_whole))
}
