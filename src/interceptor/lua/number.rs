//! Gives a script the numbers of JSON without losing a digit.
//!
//! Most numbers become Lua's own integers and floats. One that neither can hold becomes an *exact
//! number*: a userdata that keeps the text, and turns into the nearest float only in arithmetic.

use std::cmp::Ordering;

use mlua::{AnyUserData, Error, Lua, LuaString, Table, UserData, UserDataMethods, Value};

use crate::fields::integer;

/// No float needs more significant digits than this to be read back as itself.
const FLOAT_DIGITS_MAX: usize = 17;

/// An exact number's nearest float. Its text is the userdata's user value, so that the text counts
/// towards the script's memory.
struct ExactNumber(f64);

/// A number's magnitude as 0.DIGITS times ten to the exponent, with no zero at either end of the
/// digits. The order of the fields makes the derived order that of the magnitudes.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Magnitude {
    exponent: i64,
    digits: Vec<u8>,
}

impl Magnitude {
    /// Returns the true magnitude of a value. The shortest text of a large float has other digits.
    fn of_value(value: &Value) -> mlua::Result<Self> {
        Ok(match value {
            Value::Number(float) if float.is_infinite() => {
                Self { exponent: i64::MAX, digits: Vec::new() }
            }
            Value::Number(float) if float.fract() == 0.0 => Self::of(&format!("{float:.0}")),
            _ => Self::of(&value.to_string()?),
        })
    }

    /// Reads a number in JSON's syntax.
    fn of(text: &str) -> Self {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let extreme = if exponent.starts_with('-') { i32::MIN } else { i32::MAX };
        let exponent = i64::from(exponent.parse().unwrap_or(extreme));
        let mantissa = mantissa.trim_start_matches('-');
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        let significant = all.trim_start_matches('0');
        if significant.is_empty() {
            return Self { exponent: i64::MIN, digits: Vec::new() };
        }
        let exponent = exponent + significant.len() as i64 - fraction.len() as i64;
        Self { exponent, digits: significant.trim_end_matches('0').into() }
    }
}

/// Returns whether `text` is what a program would print for this float, so that the float loses
/// nothing of it.
fn is_printed_float(text: &str, float: f64) -> bool {
    // Any 15 digits survive the way through a normal float.
    if text.len() <= 15 && float.is_normal() {
        return true;
    }
    let written = Magnitude::of(text);
    let places = written.digits.len().saturating_sub(1);
    float.is_finite()
        && places < FLOAT_DIGITS_MAX
        && [format!("{float:e}"), format!("{float:.places$e}")]
            .iter()
            .any(|printed| Magnitude::of(printed) == written)
}

/// What a number of JSON becomes in Lua.
pub enum Number {
    Integer(i64),
    Float(f64),
    Exact,
}

impl Number {
    #[inline]
    pub fn of(written: &[u8]) -> Self {
        let integer = integer(written);
        if let Some(integer) = integer
            && written != b"-0"
        {
            return Self::Integer(integer);
        }
        let text = str::from_utf8(written).unwrap_or_default();
        let is_huge_integer = integer.is_none() && !text.contains(['.', 'e', 'E']);
        match text.parse() {
            Ok(float) if !is_huge_integer && is_printed_float(text, float) => Self::Float(float),
            _ => Self::Exact,
        }
    }
}

/// Returns the exact number with this text. `known` is a weak table between the exact numbers and
/// their texts, which makes equal ids equal as the keys of a table too.
pub fn exact(lua: &Lua, text: &LuaString, known: &Table) -> mlua::Result<AnyUserData> {
    if let Some(number) = known.raw_get::<Option<AnyUserData>>(text)? {
        return Ok(number);
    }
    let float = text.to_str()?.parse().map_err(Error::runtime)?;
    let number = lua.create_userdata(ExactNumber(float))?;
    number.set_user_value(text)?;
    // The number's text is stored first. If the second entry runs out of memory and the script
    // catches that, no later decoding finds a number that cannot be encoded.
    known.raw_set(&number, text)?;
    known.raw_set(text, &number)?;
    Ok(number)
}

/// Returns the text of an exact number, or `None` for any other value.
fn exact_text(value: &Value) -> Option<LuaString> {
    value.as_userdata().filter(|data| data.is::<ExactNumber>())?.user_value().ok()
}

fn to_float(lua: &Lua, value: Value) -> mlua::Result<f64> {
    if let Value::UserData(data) = &value {
        return Ok(data.borrow::<ExactNumber>()?.0);
    }
    let kind = value.type_name();
    lua.coerce_number(value)?.ok_or_else(|| Error::runtime(format!("a {kind} is not a number")))
}

/// Compares two numbers by all their digits. The result is `None` if one is NaN.
fn compare(lua: &Lua, left: Value, right: Value) -> mlua::Result<Option<Ordering>> {
    let left_magnitude = Magnitude::of_value(&left)?;
    let right_magnitude = Magnitude::of_value(&right)?;
    let left = to_float(lua, left)?;
    let right = to_float(lua, right)?;
    if left != right || left.is_sign_negative() != right.is_sign_negative() {
        return Ok(left.partial_cmp(&right));
    }
    let magnitudes = left_magnitude.cmp(&right_magnitude);
    Ok(Some(if left.is_sign_negative() { magnitudes.reverse() } else { magnitudes }))
}

type Operands = (Value, Value);
type Operation = fn(f64, f64) -> f64;

impl UserData for ExactNumber {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        let arithmetic: [(&str, Operation); 8] = [
            ("__add", |a, b| a + b),
            ("__sub", |a, b| a - b),
            ("__mul", |a, b| a * b),
            ("__div", |a, b| a / b),
            ("__idiv", |a, b| (a / b).floor()),
            ("__mod", |a, b| if a * (a % b) != 0.0 && a * b < 0.0 { a % b + b } else { a % b }),
            ("__pow", f64::powf),
            ("__unm", |a, _| -a),
        ];
        for (name, operation) in arithmetic {
            methods.add_meta_function(name, move |lua, (left, right): Operands| {
                Ok(operation(to_float(lua, left)?, to_float(lua, right)?))
            });
        }
        methods.add_meta_function("__lt", |lua, (left, right): Operands| {
            Ok(compare(lua, left, right)?.is_some_and(Ordering::is_lt))
        });
        methods.add_meta_function("__le", |lua, (left, right): Operands| {
            Ok(compare(lua, left, right)?.is_some_and(Ordering::is_le))
        });
        methods.add_meta_function("__tostring", |_, number: Value| Ok(exact_text(&number)));
        methods.add_meta_function("__concat", |lua, (left, right): Operands| {
            let mut joined = Vec::new();
            for operand in [left, right] {
                let text = exact_text(&operand).map_or_else(|| lua.unpack(operand), Ok)?;
                joined.extend_from_slice(&text.as_bytes());
            }
            lua.create_string(joined)
        });
    }
}
