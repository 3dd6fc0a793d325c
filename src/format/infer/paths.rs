//! Keeps the dotted paths of a table's fields apart.
//!
//! Iceberg names a member by joining names with dots, and a list's item `element`. So it refuses a
//! schema that has both a column `log.level` and a struct `log` with a member `level`.

use std::collections::{BTreeSet, HashMap};

use super::schema::{Field, FieldType, InferredSchema};

/// The paths that are in use, in lower case.
#[derive(Default)]
struct Paths(BTreeSet<String>);

impl InferredSchema {
    /// Returns this schema without the new fields whose paths are in `known` or among `taken`.
    pub(super) fn with_free_paths(&self, known: &Self, taken: &BTreeSet<String>) -> Self {
        let mut paths = Paths::default();
        paths.claim_fields(&known.columns, &[], "");
        paths.0.extend(taken.iter().cloned());
        Self { columns: paths.claim_fields(&self.columns, &known.columns, "") }
    }
}

impl Paths {
    /// Returns the fields that are `known` or have a free path, which is then no longer free.
    fn claim_fields(&mut self, wanted: &[Field], known: &[Field], prefix: &str) -> Vec<Field> {
        let known: HashMap<_, _> = known.iter().map(|field| (&field.name, &field.kind)).collect();
        let claim = |field: &Field| {
            let path = format!("{prefix}{}", field.name.to_lowercase());
            let kind = self.claim(&field.kind, known.get(&field.name).copied(), path)?;
            Some(Field { name: field.name.clone(), key: field.key.clone(), kind })
        };
        wanted.iter().filter_map(claim).collect()
    }

    /// Takes the paths that `wanted` adds to `known`. Returns `wanted` without the members whose
    /// paths are in use, or `None` if its own path is.
    fn claim(
        &mut self,
        wanted: &FieldType,
        known: Option<&FieldType>,
        path: String,
    ) -> Option<FieldType> {
        use FieldType::{List, Struct};
        if known.is_none() && !self.0.insert(path.clone()) {
            return None;
        }
        Some(match (wanted, known) {
            (List(item), None) => List(self.claim(item, None, path + ".element")?.into()),
            (List(item), Some(List(known))) => {
                List(self.claim(item, Some(known), path + ".element")?.into())
            }
            (Struct(members), None) => Struct(self.claim_fields(members, &[], &(path + "."))),
            (Struct(members), Some(Struct(known))) => {
                Struct(self.claim_fields(members, known, &(path + ".")))
            }
            _ => wanted.clone(),
        })
    }
}
