//! Describes the lines under one heading: how they are split, and which column has each name.

use std::collections::HashMap;

use super::column_key::ColumnKey;
use super::delimited::{BAD_QUOTING, Delimiter, Dialect};
use super::detail::{encoding_hint, shown};
use super::heading::Heading;
use super::reason::{COLUMN_COUNT, MISSING_COLUMN, Rejection};

/// The delimiters that exports use, each with its name and how a config spells it.
const USUAL_DELIMITERS: [(u8, &str, &str); 4] =
    [(b'|', "bars", "|"), (b',', "commas", ","), (b';', "semicolons", ";"), (b'\t', "tabs", r"\t")];

/// What a config says about delimited lines. What it leaves out comes from the source's `csv`.
#[derive(Clone, Debug)]
pub struct DialectOptions {
    pub delimiter: Option<Delimiter>,
    pub quoting: Option<bool>,
    pub is_trimming: bool,
}

/// The dialect and the column names of the lines under one heading.
#[derive(Debug)]
pub struct Shape {
    pub dialect: Dialect,
    is_csv: bool,
    header_row: Option<HeaderRow>,
}

#[derive(Debug)]
struct HeaderRow {
    text: Vec<u8>,
    names: Vec<String>,
    /// The number of names, not counting empty names at the end of the row.
    named: usize,
    by_letters: HashMap<String, Vec<usize>>,
}

/// Strips a name of its letter case and word breaks, so that "Order ID" heads the column
/// `order_id`.
pub fn name_letters(name: &str) -> String {
    let kept = name.chars().filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-'));
    kept.flat_map(char::to_lowercase).collect()
}

impl DialectOptions {
    pub fn dialect(&self, heading: &Heading) -> Dialect {
        let of_source = heading.delimiter.clone().and_then(|bytes| String::from_utf8(bytes).ok());
        match (&self.delimiter, of_source.and_then(|text| Delimiter::try_from(text).ok())) {
            (Some(own), _) => Dialect::new(own, self.quoting, self.is_trimming),
            (None, Some(csv)) => Dialect::new(&csv, self.quoting.or(Some(true)), self.is_trimming),
            (None, None) => Dialect::new(&Delimiter::default(), self.quoting, self.is_trimming),
        }
    }
}

impl HeaderRow {
    fn new(text: &[u8], dialect: &Dialect) -> Self {
        let fields = dialect.split(text).map_while(Result::ok);
        let names: Vec<String> = fields.map(|name| String::from_utf8_lossy(&name).into()).collect();
        let mut by_letters = HashMap::<_, Vec<_>>::new();
        for (index, name) in names.iter().enumerate() {
            by_letters.entry(name_letters(name)).or_default().push(index);
        }
        let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        Self { text: text.into(), names, named, by_letters }
    }
}

impl Shape {
    pub fn new(options: &DialectOptions, heading: &Heading) -> Self {
        let dialect = options.dialect(heading);
        let header_row = heading.row.as_ref().map(|row| HeaderRow::new(row, &dialect));
        Self { dialect, is_csv: heading.delimiter.is_some(), header_row }
    }

    /// Returns the names as the header row writes them.
    pub fn names(&self) -> Option<&[String]> {
        self.header_row.as_ref().map(|row| &row.names[..])
    }

    pub fn index(&self, key: &ColumnKey) -> Result<usize, Rejection> {
        self.find(key)?.ok_or_else(|| self.lacks(key))
    }

    /// Returns a column's index, or `None` if the header row does not have the name.
    pub fn find(&self, key: &ColumnKey) -> Result<Option<usize>, Rejection> {
        let name = match key {
            ColumnKey::Index(index) => return Ok(Some(*index)),
            ColumnKey::Name(name) => name,
        };
        let Some(row) = &self.header_row else {
            let detail = format!("{key}: the line has no header row; set `csv` on its source");
            return Err(Rejection::new(MISSING_COLUMN, detail));
        };
        let alike = row.by_letters.get(&name_letters(name)).map_or(&[][..], Vec::as_slice);
        let exact: Vec<_> = alike.iter().copied().filter(|at| row.names[*at] == *name).collect();
        match (&exact[..], alike) {
            ([index], _) | (_, [index]) => Ok(Some(*index)),
            (_, []) => Ok(None),
            _ => Err(Rejection::new(
                MISSING_COLUMN,
                format!("{key} is in the header row {} times; pick one by its number", alike.len()),
            )),
        }
    }

    #[cold]
    pub fn lacks(&self, key: &ColumnKey) -> Rejection {
        let row = self.header_row.as_ref().map_or(&[][..], |row| &row.text);
        let remedy = if row.is_empty() {
            "the file's header row could not be read".to_owned()
        } else if row.starts_with(b"sep=") {
            "that is Excel's note of the delimiter: set the source's `skip_lines = 1`".to_owned()
        } else {
            self.likely_cause(row, true).unwrap_or_else(|| {
                "if that is a title, set the source's `skip_lines`; if the column has another \
                 name there, give that as `column`"
                    .to_owned()
            })
        };
        let detail = format!("{key} is not in the header row {}; {remedy}", shown(row));
        Rejection::new(MISSING_COLUMN, detail)
    }

    /// Rejects a line whose width differs from its header row's, since its values would be under
    /// the wrong names.
    #[inline]
    pub fn check_width(&self, columns: usize) -> Result<(), Rejection> {
        match &self.header_row {
            Some(row) if columns < row.named || columns > row.names.len() => {
                Err(Self::wrong_width(columns, row.named, "its header row has"))
            }
            _ => Ok(()),
        }
    }

    /// Makes the rejection for a line of the wrong width. `who_wants` is a phrase such as "`count`
    /// is".
    #[cold]
    pub fn wrong_width(columns: usize, wanted: usize, who_wants: &str) -> Rejection {
        let detail = format!("the line has {}, and {who_wants} {wanted}", counted(columns));
        let hint = "a value that holds the delimiter, such as a decimal comma, needs quotes";
        Rejection::new(COLUMN_COUNT, detail).with_hint((columns > wanted).then_some(hint))
    }

    #[cold]
    pub fn too_short(&self, line: &[u8], index: usize) -> Rejection {
        let columns = counted(self.dialect.split(line).count());
        Rejection::new(MISSING_COLUMN, format!("{}: the line has {columns}", self.label(index)))
    }

    /// Returns the key by which a rejection's detail names a column.
    #[cold]
    pub fn label(&self, index: usize) -> ColumnKey {
        let name = self.names().and_then(|names| names.get(index)).filter(|name| !name.is_empty());
        name.map_or(ColumnKey::Index(index), |name| ColumnKey::Name(name.clone()))
    }

    /// Adds the likely cause to a rejection, if the whole line seems to have been misread.
    #[cold]
    pub fn explain(&self, rejection: Rejection, line: &[u8]) -> Rejection {
        let is_misshapen = [COLUMN_COUNT, MISSING_COLUMN, BAD_QUOTING].contains(&rejection.reason);
        rejection.with_hint(self.likely_cause(line, is_misshapen))
    }

    fn likely_cause(&self, line: &[u8], is_misshapen: bool) -> Option<String> {
        if let Some(hint) = encoding_hint(line) {
            return Some(hint.into());
        }
        let count = |byte| memchr::memchr_iter(byte, line).count();
        let own = memchr::memmem::find_iter(line, self.dialect.delimiter()).count();
        // A header row that has several names rules out each delimiter that it does not hold.
        let names = self.header_row.as_ref().filter(|row| row.named > 1);
        let others = USUAL_DELIMITERS.iter().filter(|(byte, ..)| {
            self.dialect.delimiter() != [*byte] && names.is_none_or(|row| row.text.contains(byte))
        });
        // With a decimal comma in each column, a line has about as many commas as semicolons.
        let least = if is_misshapen { own.saturating_sub(1).max(1) } else { own + 1 };
        if let Some((byte, name, spelled)) = others.max_by_key(|(byte, ..)| count(*byte))
            && count(*byte) >= least
        {
            let key = if self.is_csv { "csv.delimiter" } else { "delimiter" };
            return Some(format!(
                "it holds {name}: if they part its columns, set `{key} = \"{spelled}\"`"
            ));
        }
        let may_span_lines = !self.is_csv && is_misshapen && count(b'"') % 2 == 1;
        may_span_lines.then(|| "if values hold line breaks, set `csv` on the source".into())
    }
}

fn counted(columns: usize) -> String {
    format!("{columns} column{}", if columns == 1 { "" } else { "s" })
}
