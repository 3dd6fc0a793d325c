//! An inferred schema as a flat list of its scalars, for a table that has a column for each.

use super::scalar::Scalar;
use super::schema::{Field, FieldType, InferredSchema};

/// The way from a line to one of its scalars. Each step is a key, or `None` for the items of a list.
pub type LeafPath = Vec<Option<String>>;

impl InferredSchema {
    /// Lists the scalars, in the order of their leaves.
    pub fn leaf_paths(&self) -> Vec<(LeafPath, Scalar)> {
        self.columns.iter().flat_map(Field::leaf_paths).collect()
    }

    /// Adds a scalar. Returns false, and changes nothing, if the schema has the path already, gives
    /// a part of it another type, or has one of its keys in another letter case.
    pub fn add_leaf(&mut self, path: &[Option<String>], scalar: Scalar) -> bool {
        add_to_fields(&mut self.columns, path, scalar)
    }
}

impl Field {
    pub fn leaf_paths(&self) -> Vec<(LeafPath, Scalar)> {
        under(Some(self.key()), self.kind.leaf_paths())
    }
}

impl FieldType {
    fn leaf_paths(&self) -> Vec<(LeafPath, Scalar)> {
        match self {
            Self::Scalar(scalar) => vec![(Vec::new(), *scalar)],
            Self::List(element) => under(None, element.leaf_paths()),
            Self::Struct(members) => members.iter().flat_map(Field::leaf_paths).collect(),
        }
    }

    fn with_one_leaf(path: &[Option<String>], scalar: Scalar) -> Self {
        path.iter().rfold(Self::Scalar(scalar), |kind, step| match step {
            Some(key) => Self::Struct(vec![Field { name: key.clone(), key: None, kind }]),
            None => Self::List(kind.into()),
        })
    }

    fn add_leaf(&mut self, path: &[Option<String>], scalar: Scalar) -> bool {
        match (self, path) {
            (Self::List(element), [None, rest @ ..]) => element.add_leaf(rest, scalar),
            (Self::Struct(members), _) => add_to_fields(members, path, scalar),
            _ => false,
        }
    }
}

fn under(step: Option<&str>, mut leaves: Vec<(LeafPath, Scalar)>) -> Vec<(LeafPath, Scalar)> {
    leaves.iter_mut().for_each(|(path, _)| path.insert(0, step.map(str::to_owned)));
    leaves
}

fn add_to_fields(fields: &mut Vec<Field>, path: &[Option<String>], scalar: Scalar) -> bool {
    let [Some(key), rest @ ..] = path else { return false };
    let is_alike = |name: &str| {
        if name.is_ascii() && key.is_ascii() {
            name.eq_ignore_ascii_case(key)
        } else {
            name.to_lowercase() == key.to_lowercase()
        }
    };
    if let Some(field) = fields.iter_mut().find(|field| is_alike(&field.name)) {
        return field.name == *key && field.kind.add_leaf(rest, scalar);
    }
    let kind = FieldType::with_one_leaf(rest, scalar);
    fields.push(Field { name: key.clone(), key: None, kind });
    true
}
