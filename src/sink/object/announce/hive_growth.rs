//! Gives a table in a metastore the columns that its writers have inferred.
//!
//! Columns and members are only appended, and a type that the table has stands. A metastore takes
//! whole lists of columns, so of two writers the slower can undo the other's change. Each writer
//! therefore compares the table with the stored schema again after its own change.

use anyhow::{Context, Result, bail, ensure};

use crate::format::{Format, split_types};
use crate::protocol::hive::{Client, Column, Table};
use crate::sink::object::naming::HiveColumns;
use crate::telemetry::Stats;

const UNNAMED: &str = "columns that Hive cannot name";
/// A notice names at most this many columns.
const NAMED_MAX: usize = 10;
/// After this many changes in a row, the table is left for the next try.
const CHANGES_MAX: usize = 8;

/// Returns the sink's format with the columns that the table's writers have agreed on by now.
pub type ReadFormat = Box<dyn FnMut() -> Result<Format> + Send>;

/// Adds to the table and its partitions the columns that they lack, and keeps `table` up to date.
pub fn grow_table(
    client: &mut Client,
    table: &mut Table,
    read_format: &mut ReadFormat,
    stats: &Stats,
) -> Result<()> {
    // Spark describes a table that Hive cannot read in parameters of its own.
    if !table.input_format.contains("Parquet") {
        return Ok(());
    }
    refuse_by_position(table)?;
    for _ in 0..CHANGES_MAX {
        let wanted = wanted_columns(&read_format()?, table, stats);
        let grown = grown_columns(&table.columns, &wanted);
        let (present, new) = grown.split_at(table.columns.len());
        // New columns go first and alone, since Hive 2 may refuse to change a struct.
        if !new.is_empty() {
            client.set_columns(table, &[&table.columns[..], new].concat())?;
            let names: Vec<_> = new.iter().map(|(name, kind)| format!("{name:?} {kind}")).collect();
            tracing::info!("{stats}: added to the table {}: {}", table.name, names.join(", "));
        } else if present != table.columns {
            client.set_columns(table, present).context(
                "a struct has new members, which Hive 2 takes only if \
                 hive.metastore.disallow.incompatible.col.type.changes is false",
            )?;
        } else {
            return Ok(());
        }
        *table = client.table(&table.name)?.context("the table has been dropped")?;
    }
    bail!("it still lacks some after {CHANGES_MAX} changes")
}

/// Gives a partition the columns of its table. The partition lacks some if another writer added it
/// while the table was growing, and Hive would then read those columns as null.
pub fn grow_partition(client: &mut Client, table: &Table, values: &[String]) -> Result<()> {
    let Some(partition) = client.partition(table, values)? else { return Ok(()) };
    let present = partition.columns();
    let grown = grown_columns(&present, &table.columns);
    if grown != present {
        client.set_partition_columns(table, &partition, &grown)?;
    }
    Ok(())
}

/// Fails for a table that would take one column's values for another's once the schema has grown.
pub fn refuse_by_position(table: &Table) -> Result<()> {
    ensure!(
        !table.is_by_position,
        "the table {} finds its columns by position, which inferred columns do not keep; \
         `spoolway ddl` prints a table that goes by name",
        table.name
    );
    Ok(())
}

/// Returns the format's columns that the table can have, and says in the status which it cannot.
fn wanted_columns(format: &Format, table: &Table, stats: &Stats) -> Vec<Column> {
    let keys: Vec<_> = table.partition_keys.iter().map(String::as_str).collect();
    let HiveColumns { mut declared, left_out, .. } = HiveColumns::of(format, &keys);
    if !left_out.is_empty() {
        let text = format!(
            "Hive cannot name {:?}, so the table {} lacks what the files have there; `spoolway \
             ddl` shows the columns to list",
            &left_out[..left_out.len().min(NAMED_MAX)],
            table.name
        );
        stats.warn_with_notice(UNNAMED, Some(text));
    }
    declared.retain(|(name, _)| !keys.iter().any(|key| key.eq_ignore_ascii_case(name)));
    declared
}

/// Returns the `present` columns or members with what only the `wanted` ones have.
fn grown_columns(present: &[Column], wanted: &[Column]) -> Vec<Column> {
    let mut grown = present.to_vec();
    let names: Vec<_> = present.iter().map(|(name, _)| name.to_lowercase()).collect();
    for (name, kind) in wanted {
        let name = name.to_lowercase();
        match names.iter().position(|known| *known == name) {
            Some(index) => grown[index].1 = grown_type(&present[index].1, kind),
            None => grown.push((name, plain_type(kind))),
        }
    }
    grown
}

/// Returns the `present` type with the members that only the `wanted` type has. If there are none,
/// the type is returned as it is written.
pub fn grown_type(present: &str, wanted: &str) -> String {
    let own = plain_type(present);
    let wanted = plain_type(wanted);
    let both_within = |outer: &str| within(outer, &own).zip(within(outer, &wanted));
    let grown = if let Some((own, wanted)) = both_within("array<") {
        format!("array<{}>", grown_type(own, wanted))
    } else if let Some((own, wanted)) = both_within("struct<") {
        let members = grown_columns(&members_of(own), &members_of(wanted));
        let members: Vec<_> = members.iter().map(|(name, kind)| format!("{name}:{kind}")).collect();
        format!("struct<{}>", members.join(","))
    } else {
        return present.to_owned();
    };
    if grown == own { present.to_owned() } else { grown }
}

/// Returns a type as a metastore stores it.
pub fn plain_type(kind: &str) -> String {
    kind.to_lowercase().replace(['`', ' '], "")
}

/// Returns what stands between the brackets of a type that begins with `outer`.
fn within<'k>(outer: &str, kind: &'k str) -> Option<&'k str> {
    kind.strip_prefix(outer)?.strip_suffix('>')
}

fn members_of(list: &str) -> Vec<Column> {
    let members = split_types(list).into_iter().filter_map(|member| member.split_once(':'));
    members.map(|(name, kind)| (name.to_owned(), kind.to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_are_appended_and_the_types_of_the_table_stand() {
        for (present, wanted, grown) in [
            ("varchar(9)", "string", "varchar(9)"),
            ("string", "struct<`a`:int>", "string"),
            ("STRUCT<B:int,a:int>", "struct<`a`:bigint>", "STRUCT<B:int,a:int>"),
            (
                "array<struct<own:decimal(9,2),u:struct<a:int>>>",
                "array<struct<`New`:double, `u`:struct<`a`:int, `b`:array<string>>>>",
                "array<struct<own:decimal(9,2),u:struct<a:int,b:array<string>>,new:double>>",
            ),
        ] {
            assert_eq!(grown_type(present, wanted), grown);
        }
    }
}
