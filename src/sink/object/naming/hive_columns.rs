//! Declares a format's columns in a way that Hive accepts.
//!
//! Hive refuses `.`, `:` and `,` in a column's name, and all but letters, digits and `_` in a
//! member's name, even between backticks. A table can give those other names, and find its columns
//! by position. But Hive picks the members of a struct column by name even then, and would give one
//! member the value of another. So a table with such a column leaves out what Hive cannot name.
//! So does a table with inferred columns, whose files have `_rest` at different positions.

use crate::format::{Engine, Format, Kind};

#[derive(Default)]
pub struct HiveColumns {
    /// The name and the type of each column.
    pub declared: Vec<(String, String)>,
    pub is_by_position: bool,
    /// The paths of the columns and members that the table lacks.
    pub left_out: Vec<String>,
    has_renamed: bool,
}

impl HiveColumns {
    /// A table that goes by position needs every column, so one that is named like one of the
    /// `partition_keys` gets another name there.
    pub fn of(format: &Format, partition_keys: &[&str]) -> Self {
        let declare = |is_by_position: bool, reserved: &[&str]| {
            let mut columns = Self { is_by_position, ..Self::default() };
            let is_legal = |c: char| !".:,".contains(c);
            columns.declared = columns.fields("", format.kinds().collect(), is_legal, reserved);
            columns
        };
        let has_struct = format.kinds().any(|(_, kind)| matches!(kind, Kind::Struct(_)));
        if !has_struct && format.inferred().is_none() && declare(true, &[]).has_renamed {
            declare(true, partition_keys)
        } else {
            declare(false, &[])
        }
    }

    /// Declares columns or members, whose paths begin with `prefix`.
    fn fields(
        &mut self,
        prefix: &str,
        fields: Vec<(&str, &Kind)>,
        is_legal: fn(char) -> bool,
        reserved: &[&str],
    ) -> Vec<(String, String)> {
        let names = fields.iter().map(|(name, _)| *name).chain(reserved.iter().copied());
        let mut taken: Vec<_> = names.map(str::to_lowercase).collect();
        let mut declared = Vec::new();
        for (own, kind) in fields {
            let path = format!("{prefix}{own}");
            let mut name = own.to_owned();
            if !own.chars().all(is_legal) || reserved.iter().any(|it| it.eq_ignore_ascii_case(own))
            {
                if !self.is_by_position {
                    self.left_out.push(path);
                    continue;
                }
                name = own.replace(|c| !is_legal(c), "_");
                while taken.contains(&name.to_lowercase()) {
                    name.push('_');
                }
                taken.push(name.to_lowercase());
                self.has_renamed = true;
            }
            if let Some(kind) = self.type_of(&path, kind) {
                declared.push((name, kind));
            }
        }
        declared
    }

    /// Returns `None` if every member within the type is left out.
    fn type_of(&mut self, path: &str, kind: &Kind) -> Option<String> {
        Some(match kind {
            Kind::List(element) => format!("array<{}>", self.type_of(path, element)?),
            Kind::Map(value) => format!("map<string,{}>", self.type_of(path, value)?),
            Kind::Struct(members) => {
                let members = members.iter().map(|(name, kind)| (&**name, kind)).collect();
                let is_legal = |c: char| c.is_alphanumeric() || c == '_';
                let members = self.fields(&format!("{path}."), members, is_legal, &[]);
                if members.is_empty() {
                    return None;
                }
                let members = members.iter().map(|(name, kind)| format!("`{name}`:{kind}"));
                format!("struct<{}>", members.collect::<Vec<_>>().join(", "))
            }
            _ => Engine::Hive.type_of(kind),
        })
    }
}
