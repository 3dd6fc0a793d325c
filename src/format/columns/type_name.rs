//! Types as a config writes them, and as SQL engines do.

use std::collections::HashSet;
use std::fmt;

use super::kind::Kind;
use crate::fields::TimeReader;

const DEPTH_MAX: usize = 16;

/// Whose SQL to write.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Engine {
    Hive,
    Spark,
    Trino,
    Duckdb,
}

/// Makes the reader of a date or a timestamp.
type Times<'a> = &'a dyn Fn() -> Result<TimeReader, String>;

pub fn parse(written: &str, times: Times<'_>) -> Result<Kind, String> {
    parse_at(written, times, 0)
}

fn parse_at(written: &str, times: Times<'_>, depth: usize) -> Result<Kind, String> {
    let Some((outer, inner)) =
        written.trim().strip_suffix('>').and_then(|inner| inner.split_once('<'))
    else {
        return scalar(written, times);
    };
    if depth == DEPTH_MAX {
        return Err(format!("types nest {DEPTH_MAX} deep at most"));
    }
    let within = |written: &str| parse_at(written, times, depth + 1);
    match (outer.trim().to_lowercase().as_str(), &split_types(inner)[..]) {
        ("list" | "array", [element]) => Ok(Kind::List(within(element)?.into())),
        ("map", [key, value]) => match within(key)? {
            Kind::String => Ok(Kind::Map(within(value)?.into())),
            _ => Err("a map's keys are strings, as they are in JSON".into()),
        },
        ("struct", members) => {
            let mut names = HashSet::new();
            let members = members.iter().map(|member| {
                let (name, kind) = member
                    .split_once(':')
                    .ok_or_else(|| format!("write the member {:?} as NAME:TYPE", member.trim()))?;
                let name = name.trim();
                if name.is_empty() || !names.insert(name.to_lowercase()) {
                    return Err("each member of a struct needs a name of its own".into());
                }
                Ok((name.to_owned(), within(kind)?))
            });
            Ok(Kind::Struct(members.collect::<Result<_, String>>()?))
        }
        _ => Err(unknown(written)),
    }
}

/// Splits a list of types or members at the commas that are outside all brackets.
pub fn split_types(list: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_cut = |c| {
        depth += i32::from(matches!(c, '<' | '(')) - i32::from(matches!(c, '>' | ')'));
        c == ',' && depth == 0
    };
    list.split(is_cut).collect()
}

fn scalar(written: &str, times: Times<'_>) -> Result<Kind, String> {
    Ok(match written.to_lowercase().replace(char::is_whitespace, "").as_str() {
        "date" => Kind::Date(times()?),
        "timestamp" => Kind::Timestamp(times()?),
        "string" | "varchar" | "text" => Kind::String,
        "binary" => Kind::Binary,
        "boolean" | "bool" => Kind::Boolean,
        "int32" | "int" | "integer" => Kind::Int32,
        "int64" | "bigint" | "long" => Kind::Int64,
        "float" | "float32" => Kind::Float,
        "double" | "float64" => Kind::Double,
        other => decimal(other).ok_or_else(|| unknown(written))?,
    })
}

fn decimal(text: &str) -> Option<Kind> {
    let digits = text.strip_prefix("decimal(")?.strip_suffix(')')?;
    let (precision, scale) = digits.split_once(',').unwrap_or((digits, "0"));
    let precision = precision.parse().ok()?;
    let scale = scale.parse().ok()?;
    ((1..=38).contains(&precision) && scale <= precision)
        .then_some(Kind::Decimal { precision, scale })
}

fn unknown(written: &str) -> String {
    format!(
        "unknown type {:?}; choose from: string, binary, boolean, int32, int64, float, double, \
         date, timestamp, decimal(P,S) with S ≤ P ≤ 38, list<T>, map<string,T> or \
         struct<NAME:T,…>",
        written.trim()
    )
}

/// Shows the type as a config writes it.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int32 => f.write_str("int32"),
            Self::Int64 => f.write_str("int64"),
            Self::List(element) => write!(f, "list<{element}>"),
            Self::Map(value) => write!(f, "map<string,{value}>"),
            Self::Struct(members) => {
                let members = members.iter().map(|(name, kind)| format!("{name}:{kind}"));
                write!(f, "struct<{}>", members.collect::<Vec<_>>().join(", "))
            }
            named_as_in_hive => f.write_str(&Engine::Hive.type_of(named_as_in_hive)),
        }
    }
}

impl Engine {
    /// Quotes a name as the engine does.
    pub fn name(self, name: &str) -> String {
        match self {
            Self::Hive | Self::Spark => format!("`{}`", name.replace('`', "``")),
            Self::Trino | Self::Duckdb => format!("\"{}\"", name.replace('"', "\"\"")),
        }
    }

    /// Writes a string literal for the engine.
    pub fn text(self, text: &str) -> String {
        match self {
            Self::Hive | Self::Spark => {
                format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'"))
            }
            Self::Trino | Self::Duckdb => format!("'{}'", text.replace('\'', "''")),
        }
    }

    pub fn type_of(self, kind: &Kind) -> String {
        let by_engine = |hive: &str, trino: &str, duckdb: &str| match self {
            Self::Hive | Self::Spark => hive.to_owned(),
            Self::Trino => trino.to_owned(),
            Self::Duckdb => duckdb.to_owned(),
        };
        match kind {
            Kind::String => by_engine("string", "varchar", "varchar"),
            Kind::Binary => by_engine("binary", "varbinary", "blob"),
            Kind::Boolean => "boolean".into(),
            Kind::Int32 => by_engine("int", "integer", "integer"),
            Kind::Int64 => "bigint".into(),
            Kind::Float => by_engine("float", "real", "float"),
            Kind::Double => "double".into(),
            Kind::Decimal { precision, scale } => format!("decimal({precision},{scale})"),
            Kind::Date(_) => "date".into(),
            Kind::Timestamp(_) => by_engine("timestamp", "timestamp", "timestamptz"),
            Kind::List(element) => {
                let inner = self.type_of(element);
                by_engine(
                    &format!("array<{inner}>"),
                    &format!("array({inner})"),
                    &format!("{inner}[]"),
                )
            }
            Kind::Map(value) => {
                let inner = self.type_of(value);
                let standard = format!("map(varchar, {inner})");
                by_engine(&format!("map<string,{inner}>"), &standard, &standard)
            }
            Kind::Struct(members) => {
                let separator = by_engine(":", " ", " ");
                let members = members.iter().map(|(name, kind)| {
                    format!("{}{separator}{}", self.name(name), self.type_of(kind))
                });
                let inner = members.collect::<Vec<_>>().join(", ");
                by_engine(
                    &format!("struct<{inner}>"),
                    &format!("row({inner})"),
                    &format!("struct({inner})"),
                )
            }
        }
    }
}
