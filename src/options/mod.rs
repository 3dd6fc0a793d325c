//! What a part needs in order to read its own table of the config and to say what is wrong in it.

mod section;
mod values;

use std::ops::Range;

pub use section::{Section, nearest};
pub use values::{Interval, OneOrMany, Secret, Size, Zone};

/// A mistake, and where in the config's text it is.
#[derive(Clone, Debug)]
pub struct Problem {
    pub message: String,
    pub span: Option<Range<usize>>,
}

impl From<toml::de::Error> for Problem {
    fn from(error: toml::de::Error) -> Self {
        Self { message: error.message().to_owned(), span: error.span() }
    }
}

/// The keys of one type of part. A field's doc comment is its description in the schema.
pub trait Options: serde::de::DeserializeOwned + schemars::JsonSchema {
    /// Checks what the field types cannot, and makes paths absolute. Opens no socket.
    fn validate(&mut self, _section: &Section<'_>) -> Result<(), Problem> {
        Ok(())
    }
}

/// One value of a `type` key. Made with [`kind!`].
pub struct Kind<T: ?Sized> {
    pub name: &'static str,
    pub parse: fn(&mut Section<'_>) -> Result<Box<T>, Problem>,
    /// Together, every key that `parse` reads.
    pub keys: &'static [Keys],
}

/// Gives the schema of a struct of options.
pub type Keys = fn(&mut schemars::SchemaGenerator) -> schemars::Schema;

macro_rules! kind {
    ($name:literal, $options:ty) => {
        $crate::options::Kind {
            name: $name,
            parse: |section| Ok(Box::new(section.parse::<$options>()?)),
            keys: &[<$options as schemars::JsonSchema>::json_schema],
        }
    };
}
pub(crate) use kind;

/// For a type that is written as one string and read with `FromStr`.
macro_rules! from_string {
    ($type:ty) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string" })
            }
        }
    };
}
pub(crate) use from_string;
