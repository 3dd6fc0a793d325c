//! Recognises CSV and TSV, as programs and spreadsheets save them.

use anyhow::Result;

use super::block::{Block, quoted};
use super::columns::list_columns;
use super::fields::{Field, choose_time};
use super::probe::{Probe, Probed, is_share};
use super::recipe::{Input, Recipe};
use super::spelling::{clock_at_start, find_date, find_time};
use crate::fields::{CSV_COLUMNS, Delimiter, Dialect};

/// The delimiters to try. If several fit equally well the last wins, since a file with semicolons
/// or tabs may also have a comma in each row.
const DELIMITERS: [&str; 4] = ["|", ",", ";", "\t"];
/// The most rows that may stand above the header row.
const TITLE_ROWS_MAX: usize = 30;
const LINE_HEADER: &str = "line";

/// How a file's rows are laid out.
struct Layout {
    delimiter: String,
    /// The number of lines above the first row of the table.
    title_lines: usize,
    /// The table's first row.
    first_row: Vec<String>,
    has_header: bool,
    /// The number of the sample's rows that are as wide as the first.
    row_count: usize,
}

struct Row {
    line: usize,
    cells: Vec<String>,
}

/// Recognises a table whose first row names its columns.
pub fn with_header_row(probe: Probe<'_>) -> Result<Option<Recipe>> {
    let Some(layout) = find_layout(probe)?.filter(|layout| layout.has_header) else {
        return Ok(None);
    };
    let mut recipe = read_table(probe, &layout)?;
    if !choose_time(&mut recipe, probe.samples) {
        // Sentences have commas too, and their first line must not be lost as a header row.
        let is_prose = layout.row_count < 2
            || probe.samples[0]
                .text
                .contains(&format!("{} {}", layout.delimiter, layout.first_row[1]));
        if is_prose && !is_named_like_a_table(probe) {
            return Ok(None);
        }
        recipe.warn_of_no_time();
    }
    list_columns(&mut recipe, Some(&layout.delimiter));
    Ok(Some(recipe))
}

/// Recognises a table without names. One column must be a time, or it could be any text.
pub fn without_header_row(probe: Probe<'_>) -> Result<Option<Recipe>> {
    let Some(layout) = find_layout(probe)? else { return Ok(None) };
    // The comma in `10:00:00,123 INFO` is no delimiter.
    let cuts_time = |pair: &[String]| {
        let has_millis = pair[1].len() > 3 && pair[1].bytes().take(3).all(|b| b.is_ascii_digit());
        layout.delimiter == ","
            && find_time(&pair[0]).is_some()
            && has_millis
            && pair[1].contains(' ')
    };
    if layout.first_row.len() < 3
        || layout.delimiter == "|"
        || layout.first_row.windows(2).any(cuts_time)
    {
        return Ok(None);
    }
    let mut recipe = read_table(probe, &layout)?;
    if !choose_time(&mut recipe, probe.samples) {
        return Ok(None);
    }
    list_columns(&mut recipe, Some(&layout.delimiter));
    recipe.warnings.push("there is no header row; give the `columns` names of your own".to_owned());
    Ok(Some(recipe))
}

fn is_named_like_a_table(probe: Probe<'_>) -> bool {
    let name = probe.samples[0].path.file_name().unwrap_or_default();
    let name = name.to_string_lossy().to_lowercase();
    name.contains(".csv") || name.contains(".tsv")
}

fn find_layout(probe: Probe<'_>) -> Result<Option<Layout>> {
    let first = Probe { samples: &probe.samples[..1], ..probe };
    // Excel takes a first line such as `sep=;` for the delimiter.
    let first_line = probe.samples[0].text.split(['\r', '\n']).next().unwrap_or_default();
    let named = first_line.trim_matches('"').strip_prefix("sep=").and_then(|rest| rest.get(..1));
    let even_percent = if is_named_like_a_table(probe) { 50 } else { 75 };
    let mut layouts = Vec::new();
    for delimiter in named.map_or(DELIMITERS.to_vec(), |named| vec![named]) {
        let source = csv_key(delimiter, Some(false)).text("line_header", LINE_HEADER);
        let mut rows = rows_of(&first.glance(&source, &[])?, delimiter);
        rows.retain(|row| named.is_none() || row.line > 1);
        layouts.extend(layout_of(&rows, delimiter, even_percent));
    }
    Ok(layouts.into_iter().max_by_key(|layout| (layout.has_header, layout.row_count)))
}

/// Finds the table among `rows`. At least `even_percent` of its rows must be as wide as its header.
fn layout_of(rows: &[Row], delimiter: &str, even_percent: usize) -> Option<Layout> {
    let filled = |row: &Row| row.cells.iter().filter(|cell| !cell.is_empty()).count();
    let count_of = |width| rows.iter().filter(|row| row.cells.len() == width).count();
    let width =
        rows.iter().map(|row| row.cells.len()).max_by_key(|width| (count_of(*width), *width))?;
    if width < 2 {
        return None;
    }
    // A spreadsheet pads a title with empty cells. A table's index may lack a name, though.
    let top = || rows.iter().take(TITLE_ROWS_MAX).filter(|row| row.cells.len() == width);
    let most_filled = top().map(filled).max()?;
    let is_header = |row: &Row| {
        let needed = if row.cells[0].is_empty() { most_filled - 1 } else { most_filled };
        filled(row) >= needed.max(2) && has_names(&row.cells)
    };
    let first = top().find(|row| is_header(row) || filled(row) == most_filled)?;
    let has_header = is_header(first);
    let first = if has_header { first } else { top().next()? };
    let below = rows.iter().filter(|row| row.line >= first.line);
    let row_count = below.clone().filter(|row| row.cells.len() == width).count();
    let is_table = if has_header {
        is_share(row_count, below.count(), even_percent)
    } else {
        row_count == below.count() && rows.len() - row_count <= 1
    };
    is_table.then(|| Layout {
        delimiter: delimiter.to_owned(),
        title_lines: first.line - 1,
        first_row: first.cells.clone(),
        has_header,
        row_count,
    })
}

/// Returns whether a row could be a header row. It may end in years, as `country,2023,2024` does.
fn has_names(cells: &[String]) -> bool {
    let is_year = |cell: &&String| cell.parse().is_ok_and(|year: u32| (1900..2100).contains(&year));
    let years = cells[1..].iter().rev().take_while(is_year).count();
    let named = if years >= 2 { &cells[..cells.len() - years] } else { cells };
    named.iter().all(|cell| is_name(cell))
}

/// Returns whether a cell could name a column, which a number or a time cannot.
fn is_name(cell: &str) -> bool {
    let is_number =
        !cell.is_empty() && !cell.contains(char::is_alphabetic) && cell.contains(char::is_numeric);
    let has_time =
        clock_at_start(cell).is_some() || find_time(cell).or_else(|| find_date(cell)).is_some();
    !is_number && !has_time && cell.len() <= 200
}

fn csv_key(delimiter: &str, has_header: Option<bool>) -> Block {
    let header =
        has_header.map(|has_header| format!(", header = {has_header}")).unwrap_or_default();
    Block::default().key("csv", format!("{{ delimiter = {}{header} }}", quoted(delimiter)))
}

fn rows_of(probed: &Probed, delimiter: &str) -> Vec<Row> {
    let rows = probed.accepted.iter().map(|event| Row {
        line: event.headers.get(LINE_HEADER).and_then(|line| line.parse().ok()).unwrap_or(1),
        cells: cells_of(&event.body, delimiter),
    });
    rows.collect()
}

fn cells_of(row: &str, delimiter: &str) -> Vec<String> {
    let delimiter = Delimiter::try_from(delimiter.to_owned()).unwrap_or_default();
    let dialect = Dialect::new(&delimiter, Some(true), true);
    let cells = dialect.split(row.as_bytes()).map_while(Result::ok);
    cells.map(|cell| String::from_utf8_lossy(&cell).into_owned()).collect()
}

/// Returns a recipe with the source's keys and the values of each column.
fn read_table(probe: Probe<'_>, layout: &Layout) -> Result<Recipe> {
    let mut source = csv_key(&layout.delimiter, (!layout.has_header).then_some(false));
    if layout.title_lines > 0 {
        source = source.comment("The lines above the table.").key("skip_lines", layout.title_lines);
    }
    let probed = probe.read(&source, &[])?;
    let name = if layout.delimiter == "\t" { "TSV" } else { "CSV" };
    let mut recipe = Recipe::new(name, source);
    recipe.variant = recipe.source.to_string();
    recipe.input = if layout.has_header { Input::HeaderRow } else { Input::Listed };
    if !layout.has_header {
        recipe.variant += &layout.first_row.len().to_string();
    }
    // Other files may have other columns, or the same in another order.
    let mut rows = Vec::new();
    for (event, row) in probed.accepted.iter().zip(rows_of(&probed, &layout.delimiter)) {
        let names = event.headers.get(CSV_COLUMNS).map(|row| cells_of(row, &layout.delimiter));
        match names {
            Some(names) if names != layout.first_row => {
                let value_of = |wanted: &String| {
                    let index = names.iter().position(|name| name.eq_ignore_ascii_case(wanted));
                    index.and_then(|index| row.cells.get(index)).cloned().unwrap_or_default()
                };
                rows.push(layout.first_row.iter().map(value_of).collect());
            }
            _ if row.cells.len() == layout.first_row.len() => rows.push(row.cells),
            _ => {}
        }
    }
    for (index, cell) in layout.first_row.iter().enumerate() {
        let is_named = layout.has_header && !cell.is_empty();
        let name = if is_named { cell.clone() } else { format!("column_{}", index + 1) };
        let is_unique =
            layout.first_row.iter().filter(|other| other.eq_ignore_ascii_case(cell)).count() == 1;
        let is_found_by_name = is_named && is_unique && is_name(cell) && !cell.contains('\u{FFFD}');
        let column = if is_found_by_name { quoted(cell) } else { (index + 1).to_string() };
        let values = rows.iter().map(|cells| cells[index].clone()).collect();
        recipe.fields.push(Field { name, column: Some(column), values });
    }
    Ok(recipe)
}
