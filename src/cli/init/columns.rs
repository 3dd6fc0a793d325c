//! Lists the columns that a sink could not infer, or would infer wrongly: numbers as people write
//! them, numbers in logfmt's strings, and those of a file without a header row.

use std::sync::LazyLock;

use regex::Regex;

use super::block::{Block, quoted};
use super::fields::Field;
use super::probe::is_share;
use super::recipe::{Input, Recipe};
use crate::fields::{Separators, integer, scaled};

/// A double holds every decimal number of this many digits.
const DOUBLE_DIGITS_MAX: usize = 15;
/// Each filter takes up to two bytes a row.
const ID_COLUMNS_MAX: usize = 4;
const PLAIN: Notation = Notation { decimal: '.', thousands: None };

/// Matches the name of a field whose digits are a code. As a number, version 1.10 would be 1.1, and
/// a later postcode 01067 would lose its zero.
static CODE_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let words = "v|ver|release|zip|plz|tel|mobile";
    Regex::new(&format!("(?i)(?:(?:^|[ _.-])(?:{words})|version|phone|(?:zip|post|postal).?code)$"))
        .expect("the pattern is fixed")
});
static ID_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^([\w .-]*[ _.-])?(?i:(trace|span|request)?(id|uuid|guid))$|^[\w.]*[a-z]I[dD]$")
        .expect("the pattern is fixed")
});

/// A way to write numbers.
#[derive(Clone, Copy, PartialEq)]
struct Notation {
    decimal: char,
    thousands: Option<char>,
}

/// What the values of a field are.
enum Content {
    Text,
    Numbers(Notation),
    /// Digits that name something, and that a sink would take for numbers.
    Codes,
    /// Numbers such as `1,234`, which are a thousand times larger by one notation than by another.
    Ambiguous,
}

/// Adds the listed columns for the recipe's fields. `delimiter` is that of a delimited file.
pub fn list_columns(recipe: &mut Recipe, delimiter: Option<&str>) {
    let fitting: Vec<_> = recipe.fields.iter().map(fitting_notations).collect();
    let file_decimal = decimal_of_file(&recipe.fields, &fitting);
    // A column that is empty in the sample must not read a later `1.234` with a decimal point.
    if file_decimal == Some(',') && recipe.input == Input::HeaderRow {
        recipe.sink = Block::default().text("decimal_separator", ",");
    }
    for (field, fitting) in recipe.fields.iter().zip(&fitting) {
        let content = content_of(field, fitting, file_decimal, delimiter);
        let is_inferred = match content {
            _ if recipe.input == Input::Listed => false,
            Content::Text => true,
            // Without a delimiter the values are logfmt's, which the sink gets as strings. In CSV,
            // one `n/a` among the numbers would make the sink infer text.
            Content::Numbers(notation) => {
                let has_only_numbers = field.present_values().into_iter().all(may_be_number);
                notation == PLAIN && delimiter.is_some() && has_only_numbers
            }
            Content::Codes | Content::Ambiguous => false,
        };
        let name_key = format!("{{ name = {},", quoted(&field.name));
        let is_listed = recipe.columns.iter().any(|column| column.starts_with(&name_key));
        // A name that could not be decoded is no name for a column.
        if is_inferred || is_listed || field.name.contains('\u{FFFD}') {
            continue;
        }
        let keys = match content {
            Content::Text | Content::Codes => String::new(),
            Content::Numbers(notation) => number_keys(field, notation),
            Content::Ambiguous => {
                let values = field.present_values();
                let example = values.iter().find(|value| value.contains([',', '.']));
                recipe.warnings.push(format!(
                    "the number {:?} in {:?} is ambiguous, so the column stays text. To get \
                     numbers, give it `type = \"double\"` and set its `decimal_separator` or its \
                     `thousands_separator`",
                    example.unwrap_or(&""),
                    field.name
                ));
                r#", type = "string""#.to_owned()
            }
        };
        let is_partition_key = field.name.eq_ignore_ascii_case("day");
        // Engines would show the folder's day in place of a column of that name.
        let name = quoted(&if is_partition_key {
            format!("{}_field", field.name)
        } else {
            field.name.clone()
        });
        let is_found_by_name = field.origin().ends_with(&format!("= {name}"));
        let origin = if is_found_by_name { String::new() } else { format!(", {}", field.origin()) };
        recipe.columns.push(format!("{{ name = {name}{origin}{keys} }}"));
    }
}

/// Returns the columns that are named like ids, and that can have a bloom filter.
pub fn id_columns(recipe: &Recipe) -> Vec<&str> {
    let can_have_filter = |name: &str| {
        let name_key = format!("{{ name = {}", quoted(name));
        match recipe.columns.iter().find(|column| column.starts_with(&name_key)) {
            Some(listed) => !listed.contains("type = ") || listed.contains(r#"type = "int64""#),
            None => recipe.input != Input::Listed,
        }
    };
    let names = recipe.fields.iter().map(|field| field.name.as_str());
    names
        .filter(|name| ID_NAME.is_match(name) && can_have_filter(name))
        .take(ID_COLUMNS_MAX)
        .collect()
}

impl Notation {
    /// Returns the value as a plain number, if it is one in this notation. A number with a leading
    /// zero or plus sign is a code, such as a telephone number.
    fn read(self, value: &str) -> Option<Vec<u8>> {
        let plain = match Separators::new(Some(self.decimal), self.thousands).ok()? {
            Some(separators) => separators.plain(value.as_bytes())?,
            None => value.into(),
        };
        let unsigned = plain.strip_prefix(b"-").unwrap_or(&plain);
        let is_code = matches!(unsigned, [b'0', b'0'..=b'9', ..] | [b'+', ..]);
        let digit_count = plain.iter().filter(|byte| byte.is_ascii_digit()).count();
        let is_exact = integer(&plain).is_some() || digit_count <= DOUBLE_DIGITS_MAX;
        (scaled(&plain, 0).is_some() && is_exact && !is_code).then_some(plain)
    }
}

/// Returns, for each decimal separator, the simplest notation that reads the most of the field's
/// values. A few may be something else, such as `n/a`.
fn fitting_notations(field: &Field) -> Vec<Notation> {
    let values = field.present_values();
    let numeric: Vec<_> = values.iter().filter(|value| may_be_number(value)).collect();
    if !is_share(numeric.len(), values.len(), 75) {
        return Vec::new();
    }
    let simplest = |decimal| {
        let thousands = [None, Some(','), Some('.'), Some(' '), Some('\'')];
        let mut notations = thousands.into_iter().map(|thousands| Notation { decimal, thousands });
        notations.find(|notation| numeric.iter().all(|value| notation.read(value).is_some()))
    };
    ['.', ','].into_iter().filter_map(simplest).collect()
}

/// Returns false for what people and spreadsheets write in place of a number.
fn may_be_number(value: &str) -> bool {
    value.contains(|c: char| c.is_ascii_digit()) && value != "#DIV/0!"
}

fn has_fraction(field: &Field, notation: Notation) -> bool {
    field.values.iter().any(|value| value.contains(notation.decimal))
}

/// Returns the decimal separator, if the columns that show theirs all have the same.
fn decimal_of_file(fields: &[Field], fitting: &[Vec<Notation>]) -> Option<char> {
    let quantities =
        fields.iter().zip(fitting).filter(|(field, _)| !CODE_NAME.is_match(&field.name));
    let mut shown = quantities.filter_map(|(field, fitting)| match fitting[..] {
        [only] if has_fraction(field, only) => Some(only.decimal),
        _ => None,
    });
    let first = shown.next()?;
    shown.all(|other| other == first).then_some(first)
}

fn content_of(
    field: &Field,
    fitting: &[Notation],
    file_decimal: Option<char>,
    delimiter: Option<&str>,
) -> Content {
    let has_separator = field.values.iter().any(|value| value.contains([',', '.']));
    let is_code = CODE_NAME.is_match(&field.name);
    match *fitting {
        // A listed column would read a later id `007` as 7, so logfmt's ids stay strings.
        _ if delimiter.is_none() && (is_code || ID_NAME.is_match(&field.name)) => Content::Text,
        [_, ..] if is_code => Content::Codes,
        // Programs that write logfmt write plain numbers.
        [PLAIN, ..] if delimiter.is_none() || !has_separator => Content::Numbers(PLAIN),
        _ if delimiter.is_none() => Content::Text,
        [only] if has_fraction(field, only) || only.thousands == Some(',') => {
            Content::Numbers(only)
        }
        // Groups alone, as in `192.168.100.200` or `555 123 456`, need not be a number.
        [only] if file_decimal == Some(only.decimal) => Content::Numbers(only),
        [point, comma] => match file_decimal {
            Some('.') => Content::Numbers(point),
            // Programs write `52.520` for a latitude even beside prices with a decimal comma. Only a
            // small number without a point shows that the point marks thousands.
            Some(_) if field.present_values().iter().all(|value| value.contains('.')) => {
                Content::Ambiguous
            }
            Some(_) => Content::Numbers(comma),
            // A spreadsheet that has decimal commas does not save with commas between its columns.
            None if point == PLAIN && delimiter == Some(",") => Content::Numbers(PLAIN),
            None if has_separator => Content::Ambiguous,
            None => Content::Text,
        },
        _ => Content::Text,
    }
}

/// Returns the keys of a column of numbers. A later value of another kind is kept in `_rest`.
fn number_keys(field: &Field, notation: Notation) -> String {
    let kind = if has_fraction(field, notation) { "double" } else { "int64" };
    let mut keys = format!(r#", type = "{kind}""#);
    if notation.decimal != PLAIN.decimal {
        keys += &format!(r#", decimal_separator = "{}""#, notation.decimal);
    }
    if let Some(thousands) = notation.thousands {
        keys += &format!(r#", thousands_separator = "{thousands}""#);
    }
    keys + r#", on_error = "rest""#
}
