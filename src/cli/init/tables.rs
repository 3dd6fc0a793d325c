//! Sorts the files into tables, one for each kind of log among them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::files::{LogFile, UNNAMED, globs_for, part_name};
use super::formats::recognise;
use super::private;
use super::probe::{Candidates, Probe, is_share};
use super::recipe::{Input, Recipe};
use super::sample::{NamedEncoding, Sample, encoding_keys};

/// The most files that are looked into. Any other goes with the files that are named like it.
const SAMPLED_FILES_MAX: usize = 200;
/// The bytes to read from all files together, and the least to read from each.
const SAMPLE_BYTES_MAX: usize = 4 << 20;
const FILE_BYTES_MIN: usize = 128 << 10;

/// One kind of log, with the files that hold it.
pub struct Table {
    pub name: String,
    pub globs: Vec<String>,
    pub samples: Vec<Sample>,
    pub recipe: Recipe,
}

/// Files that one recipe reads, while they are being gathered.
struct Group<'a> {
    files: Vec<&'a LogFile>,
    samples: Vec<Sample>,
    /// The recipe for the first file alone.
    recipe: Recipe,
}

/// Returns the tables. A file of a folder that cannot be shipped is left out, and `warnings` gets
/// the reason.
pub fn sort(
    files: &[LogFile],
    encoding: NamedEncoding,
    warnings: &mut Vec<String>,
) -> Result<Vec<Table>> {
    let candidates = Candidates::default();
    let ordered = in_sampling_order(files);
    let (sampled, unsampled) = ordered.split_at(ordered.len().min(SAMPLED_FILES_MAX));
    let bytes_max = (SAMPLE_BYTES_MAX / sampled.len().max(1)).max(FILE_BYTES_MIN);
    let mut groups: Vec<Group<'_>> = Vec::new();
    let mut unread = unsampled.to_vec();
    let mut left_out = Vec::new();
    for &file in sampled {
        let sample = match Sample::read(&file.path, bytes_max, encoding) {
            Ok(sample) if sample.is_blank() => {
                unread.push(file);
                continue;
            }
            Err(why) if file.folder.is_some() => {
                warnings.push(format!("{:?} is left out: {why:#}", file.path));
                left_out.push(file.path.clone());
                continue;
            }
            read => read.with_context(|| format!("cannot use {:?}", file.path))?,
        };
        let recipe = recognise(Probe { samples: &[&sample], candidates: &candidates })?;
        if recipe.input == Input::HeaderRow
            && recipe.fields.iter().all(|field| field.values.is_empty())
        {
            unread.push(file);
            continue;
        }
        match groups.iter_mut().find(|group| group.takes(file, &sample, &recipe)) {
            Some(group) => {
                group.files.push(file);
                group.samples.push(sample);
            }
            None => groups.push(Group { files: vec![file], samples: vec![sample], recipe }),
        }
    }
    ensure!(
        !groups.is_empty(),
        "there is no line to learn the format from; name a file that has some{}",
        warnings.first().map(|warning| format!(". {warning}")).unwrap_or_default()
    );
    for file in unread {
        match group_named_like(file, &groups) {
            Some(index) => groups[index].files.push(file),
            None => {
                warnings.push(format!("{:?} is left out: no file like it was read", file.path));
                left_out.push(file.path.clone());
            }
        }
    }
    into_tables(groups, &left_out, &candidates)
}

/// Puts the first file of each family first, then the second of each, and so on.
fn in_sampling_order(files: &[LogFile]) -> Vec<&LogFile> {
    let mut counts = HashMap::new();
    let mut turns = Vec::new();
    for file in files {
        let count = counts.entry(file.family()).or_insert(0);
        turns.push((*count, file));
        *count += 1;
    }
    turns.sort_by_key(|(turn, _)| *turn);
    turns.into_iter().map(|(_, file)| file).collect()
}

/// Returns the index of the group for a file that is empty or was not looked into.
fn group_named_like(file: &LogFile, groups: &[Group<'_>]) -> Option<usize> {
    let find = |name_of: fn(&LogFile) -> Option<String>| {
        let name = name_of(file);
        groups.iter().position(|group| {
            group.files.iter().take(group.samples.len()).any(|other| name_of(other) == name)
        })
    };
    // An empty `error.log` will not be like the `access.log` beside it.
    let is_empty = file.path.metadata().is_ok_and(|metadata| metadata.len() == 0);
    match find(|file| Some(file.family())) {
        None if !is_empty => find(LogFile::extension),
        found => found,
    }
}

impl Group<'_> {
    fn takes(&self, file: &LogFile, sample: &Sample, recipe: &Recipe) -> bool {
        let own = &self.recipe;
        let is_generation = self.files[0].family() == file.family();
        let is_alike = if own.is_text && recipe.is_text {
            // A short generation of a log may show too little for its layout to be recognised.
            is_generation || own.steps.first() == recipe.steps.first()
        } else {
            own.format == recipe.format
                && (own.input != Input::HeaderRow || is_generation || share_columns(own, recipe))
        };
        is_alike
            && own.variant == recipe.variant
            && self.samples.iter().all(|other| other.encoding.agrees_with(&sample.encoding))
    }
}

/// Returns whether at least two thirds of the columns of either file are also in the other.
fn share_columns(one: &Recipe, other: &Recipe) -> bool {
    let shared = one.fields.iter().filter(|field| {
        other.fields.iter().any(|theirs| theirs.name.eq_ignore_ascii_case(&field.name))
    });
    is_share(shared.count(), one.fields.len().min(other.fields.len()), 66)
}

fn into_tables(
    groups: Vec<Group<'_>>,
    left_out: &[PathBuf],
    candidates: &Candidates,
) -> Result<Vec<Table>> {
    let all_files: Vec<_> = groups.iter().map(|group| group.files.clone()).collect();
    let mut tables: Vec<Table> = Vec::new();
    for (index, Group { files, samples, mut recipe }) in groups.into_iter().enumerate() {
        let sample_refs: Vec<_> = samples.iter().collect();
        let probe = Probe { samples: &sample_refs, candidates };
        // One file may settle what another leaves open, such as the order of day and month.
        if samples.len() > 1 {
            recipe = recognise(probe)?;
        }
        private::point_out(&mut recipe, probe)?;
        let (encoding, warning) = encoding_keys(&sample_refs);
        recipe.source = recipe.source.then(&encoding);
        recipe.warnings.splice(..0, warning);

        let others = all_files.iter().enumerate().filter(|(other, _)| *other != index);
        let mut foreign: Vec<&Path> = left_out.iter().map(PathBuf::as_path).collect();
        foreign.extend(others.flat_map(|(_, files)| files).map(|file| file.path.as_path()));
        let mut name = name_for(&files);
        if tables.iter().any(|table| table.name == name) {
            name = format!("{name}_{}", index + 1);
        }
        tables.push(Table { name, globs: globs_for(&files, &foreign), samples, recipe });
    }
    Ok(tables)
}

/// Names a table for its files if they are named alike, and otherwise for their folder.
fn name_for(files: &[&LogFile]) -> String {
    let name = files[0].table_name();
    match files[0].folder.as_ref().and_then(|folder| folder.file_name()) {
        Some(folder) if name == UNNAMED || files.iter().any(|file| file.table_name() != name) => {
            part_name(&folder.to_string_lossy())
        }
        _ => name,
    }
}
