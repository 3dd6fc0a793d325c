//! An inferred schema, and the one way in which it changes.
//!
//! Ledgers and `_schema/N.json` store these types as JSON, so their names must not change.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::scalar::Scalar;
use crate::format::columns::column::ColumnOptions;
use crate::format::columns::kind::Kind;

/// The name of the column that keeps, as a JSON object, each value that no other column holds.
pub const REST: &str = "_rest";
/// The most lists and structs around an inferred value.
pub const DEPTH_MAX: usize = 12;
/// This is added to the name of a column that a partition folder would hide from queries.
const BESIDE_PARTITION: &str = "_field";

/// The inferred columns of a table, in the order in which they were added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct InferredSchema {
    pub columns: Vec<Field>,
}

/// A column, or a member of a struct.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    /// The key whose values the field takes, if that differs from `name`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(rename = "type")]
    pub kind: FieldType,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FieldType {
    List(Box<FieldType>),
    /// A struct has at least one member, since Parquet cannot store an empty one.
    Struct(Vec<Field>),
    #[serde(untagged)]
    Scalar(Scalar),
}

/// What a sink's config leaves for inferred columns.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    /// The most inferred columns. Each scalar within a struct counts as one.
    pub leaves_max: usize,
    /// The names of the listed columns and of `_rest`, in lower case.
    pub taken_names: Vec<String>,
    /// The keys of the table's partition folders, in lower case.
    pub partition_keys: Vec<String>,
    /// If no two fields of the table may have the same dotted path, the paths that are in use, in
    /// lower case.
    pub taken_paths: Option<BTreeSet<String>>,
}

impl InferredSchema {
    pub fn leaves(&self) -> usize {
        self.columns.iter().map(|field| field.kind.leaves()).sum()
    }

    /// Returns this schema with as many of the fields of `wanted` as the limits allow. Where both
    /// have a field, this schema's type stands.
    pub fn extended(&self, wanted: &Self, limits: &Limits) -> Self {
        let mut columns = self.columns.clone();
        let mut room = limits.leaves_max.saturating_sub(self.leaves());
        let free = limits.taken_paths.as_ref().map(|taken| wanted.with_free_paths(self, taken));
        extend_fields(&mut columns, &free.as_ref().unwrap_or(wanted).columns, limits, &mut room);
        Self { columns }
    }

    /// Lists the path and type of each scalar, such as `items[].price` and `double`.
    pub fn paths(&self) -> Vec<(String, Scalar)> {
        let mut paths = Vec::new();
        for field in &self.columns {
            field.kind.add_paths(field.name.clone(), &mut paths);
        }
        paths
    }

    /// Checks a schema that was read from a store.
    pub fn check(&self) -> Result<(), String> {
        check_fields(&self.columns)
    }
}

impl Field {
    pub fn key(&self) -> &str {
        self.key.as_deref().unwrap_or(&self.name)
    }
}

impl FieldType {
    pub fn leaves(&self) -> usize {
        match self {
            Self::Scalar(_) => 1,
            Self::List(element) => element.leaves(),
            Self::Struct(members) => members.iter().map(|field| field.kind.leaves()).sum(),
        }
    }

    /// Returns the type of a listed column that is stored in the same way.
    pub fn to_kind(&self) -> Result<Kind, String> {
        Ok(match self {
            Self::Scalar(scalar) => ColumnOptions::kind_named(&scalar.to_string())?,
            Self::List(element) => Kind::List(element.to_kind()?.into()),
            Self::Struct(members) => {
                let member = |field: &Field| Ok((field.name.clone(), field.kind.to_kind()?));
                Kind::Struct(members.iter().map(member).collect::<Result<_, String>>()?)
            }
        })
    }

    fn add_paths(&self, path: String, paths: &mut Vec<(String, Scalar)>) {
        match self {
            Self::Scalar(scalar) => paths.push((path, *scalar)),
            Self::List(element) => element.add_paths(path + "[]", paths),
            Self::Struct(members) => {
                for field in members {
                    field.kind.add_paths(format!("{path}.{}", field.name), paths);
                }
            }
        }
    }

    /// Adds the members that `wanted` has and this type lacks.
    fn extend(&mut self, wanted: &Self, room: &mut usize) {
        match (self, wanted) {
            (Self::List(own), Self::List(wanted)) => own.extend(wanted, room),
            (Self::Struct(own), Self::Struct(wanted)) => {
                extend_fields(own, wanted, &Limits::default(), room);
            }
            _ => {}
        }
    }

    /// Returns as much of this type as there is room for, and takes that room.
    fn admit(&self, room: &mut usize) -> Option<Self> {
        match self {
            Self::Scalar(_) => {
                *room = room.checked_sub(1)?;
                Some(self.clone())
            }
            Self::List(element) => Some(Self::List(element.admit(room)?.into())),
            Self::Struct(wanted) => {
                let mut members = Vec::new();
                extend_fields(&mut members, wanted, &Limits::default(), room);
                if members.is_empty() { None } else { Some(Self::Struct(members)) }
            }
        }
    }

    fn check(&self) -> Result<(), String> {
        match self {
            Self::Scalar(_) => Ok(()),
            Self::List(element) => element.check(),
            Self::Struct(members) if members.is_empty() => Err("a struct has no members".into()),
            Self::Struct(members) => check_fields(members),
        }
    }
}

/// Shows the type as a config writes it.
impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Boolean => "boolean",
            Self::Int64 => "int64",
            Self::Double => "double",
            Self::Timestamp => "timestamp",
            Self::String => "string",
        })
    }
}

/// Extends the fields of one struct, or the columns. Only the names in `limits` apply here.
fn extend_fields(own: &mut Vec<Field>, wanted: &[Field], limits: &Limits, room: &mut usize) {
    let by_key: HashMap<_, _> =
        own.iter().enumerate().map(|(index, field)| (field.key().to_owned(), index)).collect();
    // Most engines ignore letter case, and would confuse two names that differ only in that.
    let mut names: HashSet<_> = own.iter().map(|field| field.name.to_lowercase()).collect();
    names.extend(limits.taken_names.iter().cloned());
    for field in wanted {
        let key = field.key();
        if let Some(&index) = by_key.get(key) {
            own[index].kind.extend(&field.kind, room);
            continue;
        }
        let is_hidden = limits.partition_keys.contains(&key.to_lowercase());
        let name = if is_hidden { format!("{key}{BESIDE_PARTITION}") } else { key.to_owned() };
        if !names.contains(&name.to_lowercase())
            && let Some(kind) = field.kind.admit(room)
        {
            names.insert(name.to_lowercase());
            own.push(Field { name, key: is_hidden.then(|| key.to_owned()), kind });
        }
    }
}

fn check_fields(fields: &[Field]) -> Result<(), String> {
    let mut names = HashSet::new();
    let mut keys = HashSet::new();
    for field in fields {
        if field.name.is_empty()
            || !names.insert(field.name.to_lowercase())
            || !keys.insert(field.key())
        {
            return Err(format!("the field {:?} needs a name and a key of its own", field.name));
        }
        field.kind.check()?;
    }
    Ok(())
}
