//! The type of a column, and how text becomes its value.

use std::borrow::Cow;
use std::str::FromStr;

use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::schema::types::Type;

use crate::fields::{Context, NOT_UTF8, Reason, Rejection, TimeReader, scaled, utf8};

#[derive(Debug)]
pub enum Kind {
    String,
    Binary,
    Boolean,
    Int32,
    Int64,
    Float,
    Double,
    Decimal { precision: u32, scale: u32 },
    Date(TimeReader),
    Timestamp(TimeReader),
}

/// A value in one of Parquet's physical types.
pub enum Value<'a> {
    Null,
    /// A null for a field, a header or a column that is not there.
    Absent,
    /// A null for a value that is not of the type.
    Unreadable,
    Boolean(bool),
    Int32(i32),
    Int64(i64),
    Int128(i128),
    Float(f32),
    Double(f64),
    Bytes(Cow<'a, [u8]>),
}

/// The most digits that always fit in 64 bits.
const INT64_DIGITS: u32 = 18;

pub fn parse_decimal_type(text: &str) -> Option<Kind> {
    let digits = text.strip_prefix("decimal(")?.strip_suffix(')')?;
    let (precision, scale) = digits.split_once(',').unwrap_or((digits, "0"));
    let (precision, scale) = (precision.parse().ok()?, scale.parse().ok()?);
    ((1..=38).contains(&precision) && scale <= precision)
        .then_some(Kind::Decimal { precision, scale })
}

impl Kind {
    pub fn schema(&self, name: &str) -> parquet::errors::Result<Type> {
        let of = |physical, logical| {
            let field = Type::primitive_type_builder(name, physical);
            field.with_repetition(Repetition::OPTIONAL).with_logical_type(logical)
        };
        match *self {
            Self::String => of(Physical::BYTE_ARRAY, Some(LogicalType::String)),
            Self::Binary => of(Physical::BYTE_ARRAY, None),
            Self::Boolean => of(Physical::BOOLEAN, None),
            Self::Int32 => of(Physical::INT32, None),
            Self::Int64 => of(Physical::INT64, None),
            Self::Float => of(Physical::FLOAT, None),
            Self::Double => of(Physical::DOUBLE, None),
            Self::Date(_) => of(Physical::INT32, Some(LogicalType::Date)),
            Self::Timestamp(_) => {
                of(Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS)))
            }
            Self::Decimal { precision, scale } => {
                let logical = Some(LogicalType::decimal(scale as i32, precision as i32));
                let field = match precision <= INT64_DIGITS {
                    true => of(Physical::INT64, logical),
                    false => of(Physical::FIXED_LEN_BYTE_ARRAY, logical).with_length(16),
                };
                field.with_precision(precision as i32).with_scale(scale as i32)
            }
        }
        .build()
    }

    /// Rounds nothing but a float's digits and a time's nanoseconds.
    #[inline(always)]
    pub fn read<'a>(
        &self,
        text: &Cow<'a, [u8]>,
        context: Context<'_>,
    ) -> Result<Value<'a>, Reason> {
        let word = text.trim_ascii();
        Ok(match self {
            Self::String if !text.is_ascii() && str::from_utf8(text).is_err() => {
                return Err(NOT_UTF8);
            }
            Self::String | Self::Binary => Value::Bytes(text.clone()),
            _ if word.is_empty() || word.eq_ignore_ascii_case(b"null") => Value::Null,
            Self::Boolean => Value::Boolean(boolean(word).ok_or("bad_boolean")?),
            Self::Int32 => Value::Int32(exact(word, 0).ok_or("bad_integer")?),
            Self::Int64 => Value::Int64(exact(word, 0).ok_or("bad_integer")?),
            Self::Float => Value::Float(float(word)?),
            Self::Double => Value::Double(float(word)?),
            Self::Decimal { precision, scale } => {
                let fits = |value: &i128| value.unsigned_abs() < 10u128.pow(*precision);
                let value = decimal(word, *scale).filter(fits).ok_or("bad_decimal")?;
                if *precision <= INT64_DIGITS {
                    Value::Int64(value as i64)
                } else {
                    Value::Int128(value)
                }
            }
            Self::Date(reader) => Value::Int32(reader.read_days(word, context)?),
            Self::Timestamp(reader) => Value::Int64(reader.read(word, context)?),
        })
    }

    pub fn is_number(&self) -> bool {
        matches!(
            self,
            Self::Int32 | Self::Int64 | Self::Float | Self::Double | Self::Decimal { .. }
        )
    }

    pub fn time_reader(&self) -> Option<&TimeReader> {
        match self {
            Self::Date(reader) | Self::Timestamp(reader) => Some(reader),
            _ => None,
        }
    }

    /// Says in words why `read` gave this reason.
    #[cold]
    pub fn explain(&self, reason: Reason, text: &[u8], context: Context<'_>) -> Rejection {
        let wanted = match self {
            Self::Date(reader) | Self::Timestamp(reader) => {
                return reader.explain(reason, text, context);
            }
            Self::String | Self::Binary => return utf8(text).err().unwrap_or(reason.into()),
            Self::Boolean => "true or false".into(),
            Self::Int32 => "a whole number that fits int32".into(),
            Self::Int64 => "a whole number that fits int64".into(),
            Self::Float => "a number that fits float".into(),
            Self::Double => "a number that fits double".into(),
            Self::Decimal { precision, scale } => {
                format!("a number that fits decimal({precision},{scale}) without rounding")
            }
        };
        Rejection::of_value(reason, text, format_args!("is not {wanted}"))
    }
}

fn boolean(word: &[u8]) -> Option<bool> {
    let is_among = |all: [&str; 5]| all.iter().any(|one| word.eq_ignore_ascii_case(one.as_bytes()));
    let is_true = is_among(["true", "1", "t", "yes", "y"]);
    (is_true || is_among(["false", "0", "f", "no", "n"])).then_some(is_true)
}

#[inline]
fn exact<T: TryFrom<i128>>(word: &[u8], scale: u32) -> Option<T> {
    scaled(word, scale).filter(|(_, is_exact)| *is_exact)?.0.try_into().ok()
}

/// Integers take no exponent, since that is how a spreadsheet shows an id that it has rounded.
fn decimal(word: &[u8], scale: u32) -> Option<i128> {
    let Some(at) = word.iter().position(|byte| matches!(byte, b'e' | b'E')) else {
        return exact(word, scale);
    };
    let places = scale as i32 + i32::from(exact::<i8>(&word[at + 1..], 0)?);
    let value: i128 = exact(&word[..at], places.max(0) as u32)?;
    let divisor = 10i128.checked_pow(places.min(0).unsigned_abs())?;
    (value % divisor == 0).then_some(value / divisor)
}

fn float<T: FromStr + Copy + Into<f64>>(word: &[u8]) -> Result<T, Reason> {
    // Too many digits would parse as infinity.
    let fits = |value: &T| (*value).into().is_finite() || !word.iter().any(u8::is_ascii_digit);
    str::from_utf8(word).ok().and_then(|text| text.parse().ok()).filter(fits).ok_or("bad_number")
}
