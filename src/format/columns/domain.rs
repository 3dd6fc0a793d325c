//! The values that a table's column holds, where those are fewer than the values of its type.

use std::net::{IpAddr, Ipv4Addr};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::kind::Value;
use crate::fields::Rejection;

/// A sealed batch's format stores this type, so its names must not change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Domain {
    /// Whole numbers, days or microseconds, from `min` to `max`. `type_name` is the table's.
    Range {
        min: i64,
        max: u64,
        /// The table keeps only multiples of this, as `DateTime64(3)` keeps whole milliseconds.
        step: i64,
        type_name: String,
    },
    /// Numbers from zero upwards.
    Unsigned,
    /// Texts of at most this many bytes.
    Length(usize),
    /// These texts, each with the number that stands for it.
    Enum(Vec<(String, i16)>),
    Uuid,
    Ipv4,
    /// Addresses of both versions, since IPv6 has a range for those of IPv4.
    Ipv6,
}

impl Domain {
    #[inline]
    pub fn holds(&self, value: &Value<'_>) -> bool {
        let number = match *value {
            Value::Int32(number) => i128::from(number),
            Value::Int64(number) => i128::from(number),
            Value::Decimal(number) => number,
            Value::Bytes(ref text) => {
                return match self {
                    Self::Length(bytes_max) => text.len() <= *bytes_max,
                    _ => self.number_of(text).is_some(),
                };
            }
            _ => return true,
        };
        match *self {
            Self::Range { min, max, .. } => (i128::from(min)..=i128::from(max)).contains(&number),
            Self::Unsigned => number >= 0,
            _ => false,
        }
    }

    /// Returns the number that stands for a member of an enum, for a UUID or for an address.
    pub fn number_of(&self, text: &[u8]) -> Option<u128> {
        let word = || str::from_utf8(text.trim_ascii()).ok();
        Some(match self {
            Self::Range { .. } | Self::Unsigned | Self::Length(_) => return None,
            Self::Enum(members) => {
                let (_, number) = members.iter().find(|(name, _)| name.as_bytes() == text)?;
                number.cast_unsigned().into()
            }
            Self::Uuid => Uuid::try_parse(word()?).ok()?.as_u128(),
            Self::Ipv4 => word()?.parse::<Ipv4Addr>().ok()?.to_bits().into(),
            Self::Ipv6 => match word()?.parse::<IpAddr>().ok()? {
                IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
                IpAddr::V6(address) => address.to_bits(),
            },
        })
    }

    /// Describes the values for a message, after "is not".
    fn describe(&self) -> String {
        match self {
            Self::Range { type_name, .. } => format!("within the range of {type_name}"),
            Self::Unsigned => "zero or more".into(),
            Self::Length(bytes_max) => format!("a text of at most {bytes_max} bytes"),
            Self::Enum(_) => "a member of the enum".into(),
            Self::Uuid => "a UUID".into(),
            Self::Ipv4 => "an IPv4 address".into(),
            Self::Ipv6 => "an IP address".into(),
        }
    }

    /// Explains why a value is refused. `text` is `None` for a value within a list, map or struct.
    #[cold]
    pub fn refuse(&self, text: Option<&[u8]>) -> Rejection {
        const REASON: &str = "out_of_range";
        let complaint = format!("is not {}, as the table's column demands", self.describe());
        match text {
            Some(text) => Rejection::of_value(REASON, text, complaint),
            None => Rejection::new(REASON, format!("a value within it {complaint}")),
        }
    }
}
