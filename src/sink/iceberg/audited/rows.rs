//! Decides whether the rows that have left the recorded files are still in the table.
//!
//! Compaction keeps each row in its partition. So in each partition, the files that engines have
//! written must hold as many rows as have left the recorded files. After a change of the partition
//! spec, the rows may instead be in any partition of another spec.

use std::collections::BTreeMap;

use super::live::PartitionKey;
use crate::audit::Recorded;

/// The rows that the table no longer reads from one recorded file.
pub struct Removed<'a> {
    pub recorded: Recorded<'a>,
    pub rows: u64,
    /// Whether the file itself has left the table. Otherwise delete files hide the rows.
    pub is_gone: bool,
    /// Whether the rows are old enough to expire.
    pub is_old: bool,
}

#[derive(Default)]
pub struct RowBalance<'a> {
    partitions: BTreeMap<PartitionKey, Rows<'a>>,
}

/// The rows of one partition.
#[derive(Default)]
struct Rows<'a> {
    /// The recorded files that have lost rows, oldest first.
    removed: Vec<Removed<'a>>,
    /// The rows in the files that no record names.
    engine_rows: u64,
}

#[derive(Default)]
pub struct Verdict<'a> {
    pub compacted_files: u64,
    pub expired: Vec<Recorded<'a>>,
    /// The files of which the table certainly has no row.
    pub absent: Vec<Recorded<'a>>,
    /// The further rows that the table lacks, without a way to tell which files had them.
    pub lacking_rows: u64,
    /// The rows in engines' files beyond those that have left the recorded files.
    pub surplus_rows: u64,
}

impl Rows<'_> {
    fn removed_rows(&self) -> u64 {
        self.removed.iter().map(|removed| removed.rows).fold(0, u64::saturating_add)
    }
}

impl<'a> RowBalance<'a> {
    pub fn add_engine_rows(&mut self, partition: &PartitionKey, rows: u64) {
        let sum = &mut self.partitions.entry(partition.clone()).or_default().engine_rows;
        *sum = sum.saturating_add(rows);
    }

    /// Adds a recorded file. Call this for the oldest file first.
    pub fn add_removed(&mut self, partition: PartitionKey, removed: Removed<'a>) {
        if removed.rows > 0 {
            self.partitions.entry(partition).or_default().removed.push(removed);
        }
    }

    /// Returns the rows of the recorded files that have left the table.
    pub fn gone_rows(&self) -> u64 {
        let removed = self.partitions.values().flat_map(|rows| &rows.removed);
        removed.filter(|it| it.is_gone).map(|it| it.rows).fold(0, u64::saturating_add)
    }

    pub fn judge(self) -> Verdict<'a> {
        let mut surplus_by_spec = BTreeMap::<Option<i32>, u64>::new();
        for (partition, rows) in &self.partitions {
            let surplus = surplus_by_spec.entry(partition.spec_id).or_default();
            *surplus = surplus.saturating_add(rows.engine_rows.saturating_sub(rows.removed_rows()));
        }
        let mut partitions = Vec::from_iter(self.partitions);
        // Young rows get the surplus first, since it is no fault if old rows are gone.
        partitions.sort_by_key(|(_, rows)| rows.removed.iter().all(|removed| removed.is_old));
        let mut verdict = Verdict::default();
        for (partition, rows) in partitions {
            let mut lacking = rows.removed_rows().saturating_sub(rows.engine_rows);
            for (_, surplus) in surplus_by_spec.iter_mut().filter(|it| *it.0 != partition.spec_id) {
                let moved = lacking.min(*surplus);
                *surplus -= moved;
                lacking -= moved;
            }
            verdict.add_partition(rows, lacking);
        }
        verdict.surplus_rows = surplus_by_spec.into_values().fold(0, u64::saturating_add);
        verdict
    }
}

impl<'a> Verdict<'a> {
    /// Adds a partition that lacks this many of its removed rows. They are taken to be the oldest.
    fn add_partition(&mut self, rows: Rows<'a>, mut lacking: u64) {
        let is_all_lacking = lacking == rows.removed_rows();
        for Removed { recorded, rows, is_gone, is_old } in rows.removed {
            if is_old && lacking > 0 {
                lacking = lacking.saturating_sub(rows);
                self.expired.extend(is_gone.then_some(recorded));
            } else if is_gone && is_all_lacking {
                lacking -= rows;
                self.absent.push(recorded);
            } else if is_gone {
                self.compacted_files += 1;
            }
        }
        self.lacking_rows = self.lacking_rows.saturating_add(lacking);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audit::StoredBatch;

    fn day(spec_id: i32, number: i64) -> PartitionKey {
        PartitionKey { spec_id: Some(spec_id), values: vec![number.into()] }
    }

    /// Judges a table from which one file of ten rows has gone in each of three days, of which the
    /// first is old. Returns the files that are compacted, expired and absent, and the lacking rows.
    fn judge(engine_files: &[(PartitionKey, u64)]) -> (u64, usize, usize, u64) {
        let batch = StoredBatch::default();
        let recorded = Recorded { batch: &batch, written_ms: 0 };
        let mut balance = RowBalance::default();
        for number in 1..=3 {
            let removed = Removed { recorded, rows: 10, is_gone: true, is_old: number == 1 };
            balance.add_removed(day(0, number), removed);
        }
        for (partition, rows) in engine_files {
            balance.add_engine_rows(partition, *rows);
        }
        let verdict = balance.judge();
        (verdict.compacted_files, verdict.expired.len(), verdict.absent.len(), verdict.lacking_rows)
    }

    #[test]
    fn neither_old_rows_nor_other_partitions_make_up_for_young_rows() {
        assert_eq!(judge(&[(day(0, 1), 10), (day(0, 2), 10), (day(0, 3), 10)]), (3, 0, 0, 0));
        assert_eq!(judge(&[(day(0, 2), 10), (day(0, 3), 10)]), (2, 1, 0, 0));
        assert_eq!(judge(&[(day(0, 1), 10), (day(0, 2), 10), (day(0, 3), 7)]), (3, 0, 0, 3));
        assert_eq!(judge(&[(day(0, 1), 10), (day(0, 2), 10), (day(0, 9), 99)]), (2, 0, 1, 0));
    }

    #[test]
    fn rows_may_move_to_the_partitions_of_another_spec() {
        assert_eq!(judge(&[(day(1, 7), 30)]), (3, 0, 0, 0));
        assert_eq!(judge(&[(day(1, 7), 20)]), (2, 1, 0, 0));
        assert_eq!(judge(&[(day(1, 7), 18)]), (2, 1, 0, 2));
    }
}
