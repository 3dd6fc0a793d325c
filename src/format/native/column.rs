//! One column of a block: the name of its type, and the order in which its leaves' data follows.

use super::leaf::{Leaf, List};
use crate::base::varint;
use crate::format::columns::domain::Domain;
use crate::format::columns::kind::Kind;
use crate::format::layout::FieldRules;

pub struct Column {
    pub name: String,
    type_name: String,
    streams: Vec<Stream>,
    /// The column's only leaf, if a block leaves the column out when no row has it.
    pub optional_leaf: Option<usize>,
}

/// One part of a column's data.
enum Stream {
    /// The ends of the lists at this depth around a leaf. All leaves of a list have the same ends.
    Ends {
        leaf: usize,
        depth: usize,
    },
    NullMap(usize),
    Values(usize),
}

/// Where a type stands within its column.
#[derive(Clone, Default)]
struct Place {
    lists: Vec<List>,
    /// The definition level of a null at this place.
    level: i16,
}

impl Place {
    fn in_struct(&self) -> Self {
        Self { level: self.level + 1, ..self.clone() }
    }

    fn in_list(&self) -> Self {
        let level = self.level + 2;
        Self { lists: [&self.lists[..], &[List::new(level)]].concat(), level }
    }
}

impl Column {
    /// Makes a column that holds a whole value of this type, and appends its leaves.
    pub fn whole(
        name: &str,
        kind: &Kind,
        rules: Option<&FieldRules>,
        leaves: &mut Vec<Leaf>,
    ) -> Self {
        let mut streams = Vec::new();
        lay_out(kind, rules, &Place::default(), leaves, &mut streams);
        let type_name = type_name(kind, rules);
        Self { name: name.to_owned(), type_name, streams, optional_leaf: None }
    }

    /// Makes the column of one scalar of an inferred type. It is an array for each list around it.
    pub fn of_leaf(name: &str, scalar: &Kind, leaf: usize, leaves: &[Leaf]) -> Self {
        let depths = 0..leaves[leaf].lists.len();
        let type_name =
            depths.clone().fold(type_name(scalar, None), |inner, _| format!("Array({inner})"));
        let ends = depths.map(|depth| Stream::Ends { leaf, depth });
        let streams = ends.chain([Stream::NullMap(leaf), Stream::Values(leaf)]).collect();
        Self { name: name.to_owned(), type_name, streams, optional_leaf: Some(leaf) }
    }

    pub fn put(&self, leaves: &[Leaf], out: &mut Vec<u8>) {
        put_heading(&self.name, &self.type_name, out);
        for stream in &self.streams {
            match *stream {
                Stream::Ends { leaf, depth } => {
                    out.extend(
                        leaves[leaf].lists[depth].ends.iter().flat_map(|it| it.to_le_bytes()),
                    );
                }
                Stream::NullMap(leaf) => out.extend_from_slice(&leaves[leaf].null_map),
                Stream::Values(leaf) => out.extend_from_slice(&leaves[leaf].values),
            }
        }
    }
}

pub fn put_heading(name: &str, type_name: &str, out: &mut Vec<u8>) {
    varint::put_bytes(out, name.as_bytes());
    varint::put_bytes(out, type_name.as_bytes());
}

fn lay_out(
    kind: &Kind,
    rules: Option<&FieldRules>,
    place: &Place,
    leaves: &mut Vec<Leaf>,
    streams: &mut Vec<Stream>,
) {
    let leaf = leaves.len();
    let ends = Stream::Ends { leaf, depth: place.lists.len() };
    match kind {
        Kind::List(element) => {
            streams.push(ends);
            lay_out(element, within(rules, 0), &place.in_list(), leaves, streams);
        }
        Kind::Map(value) => {
            let entry = place.in_list();
            streams.extend([ends, Stream::Values(leaf)]);
            leaves.push(Leaf::new(&Kind::String, None, &entry.lists));
            lay_out(value, within(rules, 1), &entry, leaves, streams);
        }
        Kind::Struct(members) => {
            for (index, (_, member)) in members.iter().enumerate() {
                lay_out(member, within(rules, index), &place.in_struct(), leaves, streams);
            }
        }
        _ => {
            streams.extend(is_nullable(rules).then_some(Stream::NullMap(leaf)));
            streams.push(Stream::Values(leaf));
            leaves.push(Leaf::new(kind, rules.and_then(|it| it.domain.as_ref()), &place.lists));
        }
    }
}

fn within(rules: Option<&FieldRules>, index: usize) -> Option<&FieldRules> {
    rules?.within.get(index)
}

fn is_nullable(rules: Option<&FieldRules>) -> bool {
    !rules.is_some_and(|rules| rules.is_required || rules.is_null_empty)
}

/// Returns ClickHouse's type for one of Spoolway's. Without rules, each scalar may be null.
pub fn type_name(kind: &Kind, rules: Option<&FieldRules>) -> String {
    let scalar = match (kind, rules.and_then(|rules| rules.domain.as_ref())) {
        (Kind::List(element), _) => {
            return format!("Array({})", type_name(element, within(rules, 0)));
        }
        (Kind::Map(value), _) => {
            return format!("Map(String, {})", type_name(value, within(rules, 1)));
        }
        (Kind::Struct(members), _) => {
            let members = members.iter().enumerate().map(|(index, (name, member))| {
                format!("{} {}", quote_name(name), type_name(member, within(rules, index)))
            });
            return format!("Tuple({})", members.collect::<Vec<_>>().join(", "));
        }
        (_, Some(Domain::Enum(members))) => {
            let members =
                members.iter().map(|(name, number)| format!("{} = {number}", quote_text(name)));
            format!("Enum16({})", members.collect::<Vec<_>>().join(", "))
        }
        (_, Some(Domain::Uuid)) => "UUID".into(),
        (_, Some(Domain::Ipv4)) => "IPv4".into(),
        (_, Some(Domain::Ipv6)) => "IPv6".into(),
        (Kind::String | Kind::Binary, _) => "String".into(),
        (Kind::Boolean, _) => "Bool".into(),
        (Kind::Int32, _) => "Int32".into(),
        (Kind::Int64, _) => "Int64".into(),
        (Kind::Float, _) => "Float32".into(),
        (Kind::Double, _) => "Float64".into(),
        (Kind::Decimal { precision, scale }, _) => format!("Decimal({precision}, {scale})"),
        (Kind::Date(_), _) => "Date32".into(),
        (Kind::Timestamp(_), _) => "DateTime64(6, 'UTC')".into(),
    };
    if is_nullable(rules) { format!("Nullable({scalar})") } else { scalar }
}

/// Writes a name so that ClickHouse's SQL reads it as that name, whatever it holds.
pub fn quote_name(name: &str) -> String {
    format!("`{}`", name.replace('\\', r"\\").replace('`', r"\`"))
}

/// Writes a string literal of ClickHouse's SQL.
pub fn quote_text(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'"))
}
