//! Defines a typed column: its keys in the config, and how those keys turn text into a value.

use std::borrow::Cow;
use std::mem::ManuallyDrop;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::domain::Domain;
use super::kind::{Cell, Kind, Value};
use super::nested::{self, LetterCase};
use super::type_name;
use crate::fields::{
    ColumnKey, Context, DefaultDate, Locale, MISSING_COLUMN, MISSING_FIELD, MISSING_HEADER, Reason,
    Rejection, Separators, TimeFormats, TimeReader, TimeRules, check_utf8, digits, short_double,
};
use crate::format::layout::FieldRules;
use crate::options::Zone;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ColumnOptions {
    /// The column's name in the file.
    pub name: String,
    /// string, binary, boolean, int32, int64, float, double, decimal(P,S), date, timestamp,
    /// list<T>, map<string,T> or struct<NAME:T,…>. A string unless set.
    #[serde(rename = "type")]
    kind: Option<String>,
    /// Its number in a delimited line, or its name in the header row. Unless set, `name` if the
    /// source reads a header row, and else the one after the column before.
    pub column: Option<ColumnKey>,
    /// Its field in a line of JSON, where a dot goes into an object. Unless set, `name`.
    pub field: Option<String>,
    /// Take it from this header instead of the line.
    pub header: Option<String>,
    /// Take the whole line.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    body: bool,
    /// Take the fields of a line of JSON that no other column names, as one object.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    rest: bool,
    /// How a date or timestamp is written. Of several formats, the first that fits counts.
    format: Option<TimeFormats>,
    /// The zone of times that show none.
    time_zone: Option<String>,
    /// An earlier time is rejected.
    min_year: Option<i16>,
    /// A later time is rejected.
    max_year: Option<i16>,
    /// The language of the names of months and days, such as "de".
    #[serde(skip_serializing_if = "Option::is_none")]
    locale: Option<Locale>,
    /// The year or date of times that show none, or "%{name}" for a header that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    default_date: Option<DefaultDate>,
    /// The decimal mark of this number. With it, neither of the sink's separators applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    decimal_separator: Option<char>,
    /// The mark between this number's thousands. With it, neither of the sink's separators applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    thousands_separator: Option<char>,
    /// What happens to a value that is not of the column's type.
    #[serde(skip_serializing_if = "Option::is_none")]
    on_error: Option<OnError>,
    /// True rejects a line in which it is null. False allows a header row without it.
    #[serde(skip_serializing_if = "Option::is_none")]
    required: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnError {
    /// Reject the line.
    Reject,
    /// Write null, and count it.
    Null,
    /// Write null, and keep the value in the column `_rest`.
    Rest,
}

#[derive(Debug)]
pub struct TypedColumn {
    pub name: String,
    pub key: Option<ColumnKey>,
    /// The column's path, if the column takes a field of JSON.
    pub field: Option<String>,
    /// Whether the path is the column's name, because the config gives no `field`.
    pub is_field_implied: bool,
    /// See [`FieldRules::is_unlisted`].
    pub is_unlisted: bool,
    pub letter_case: LetterCase,
    pub header: Option<String>,
    pub is_body: bool,
    pub is_rest: bool,
    pub kind: Kind,
    pub required: Option<bool>,
    separators: Option<Separators>,
    on_error: OnError,
    /// The result of [`nested::forbidden_nulls`], which is empty unless the column belongs to a
    /// table.
    forbidden_nulls: Vec<u64>,
    /// The domain of each leaf. It is empty if the column holds every value of its type.
    domains: Vec<Option<Domain>>,
}

/// How the numbers in a text are written.
#[derive(Clone, Copy)]
pub enum Numerals {
    /// The text is a bare value of JSON, whose point is a point whatever the separators are.
    Json,
    /// The column's separators apply.
    Configured,
}

/// Whether a text is already known to be UTF-8.
#[derive(Clone, Copy, PartialEq)]
pub enum Utf8 {
    Checked,
    Unchecked,
}

impl TypedColumn {
    /// Checks a column's options. `separators` are the sink's, which the column may override, and
    /// so is `usual_on_error`.
    pub fn new(
        options: &ColumnOptions,
        is_json: bool,
        separators: Option<Separators>,
        usual_on_error: OnError,
    ) -> Result<Self, String> {
        let ColumnOptions { name, column, field, header, required, body, rest, .. } =
            options.clone();
        let decimal = options.decimal_separator;
        let thousands = options.thousands_separator;
        let has_separators = decimal.or(thousands).is_some();
        let kind = options.kind()?;
        let on_error = options.on_error(usual_on_error);
        let is_in_line = column.is_some() || field.is_some();
        if [is_in_line, header.is_some(), body, rest].into_iter().filter(|is| *is).count() > 1 {
            return Err("give only one of `column`, `field`, `header`, `body` and `rest`".into());
        } else if rest && !(is_json && matches!(kind, Kind::String | Kind::Map(_))) {
            return Err("`rest` goes with input = \"json\", and is a string or a map".into());
        } else if (is_json && column.is_some()) || (!is_json && field.is_some()) {
            return Err("`field` goes with input = \"json\", and `column` without".into());
        } else if has_separators && !kind.is_number() {
            return Err("only a number has separators".into());
        } else if on_error != OnError::Reject && required == Some(true) {
            return Err("it cannot be both `required` and null on an error".into());
        }
        let separators = if has_separators {
            Separators::new(decimal, thousands)?
        } else if kind.is_number() {
            separators
        } else {
            None
        };
        let is_field = is_json && header.is_none() && !body && !rest;
        Ok(Self {
            is_field_implied: field.is_none(),
            is_unlisted: false,
            letter_case: LetterCase::Exact,
            field: is_field.then(|| field.unwrap_or_else(|| name.clone())),
            name,
            key: column,
            header,
            is_body: body,
            is_rest: rest,
            kind,
            required,
            separators,
            on_error,
            forbidden_nulls: Vec::new(),
            domains: Vec::new(),
        })
    }

    pub fn follow(&mut self, rules: &FieldRules) {
        self.forbidden_nulls = nested::forbidden_nulls(&self.kind, rules, 0, 0);
        let domains = nested::leaf_domains(rules);
        if domains.iter().any(Option::is_some) {
            self.domains = domains;
        }
        if rules.ignores_case {
            self.letter_case = LetterCase::Ignored;
        }
        if rules.is_unlisted {
            self.is_unlisted = true;
            self.field = Some(self.name.clone());
        }
    }

    /// Returns whether the line must be taken apart to find the column's value.
    pub fn is_part_of_line(&self) -> bool {
        self.header.is_none() && !self.is_body
    }

    /// Returns whether a value that does not fit goes to `_rest`, and so does not reject its line.
    pub fn keeps_misfits(&self) -> bool {
        self.on_error == OnError::Rest
    }

    /// Describes where the column's values come from, for a message.
    pub fn origin(&self) -> String {
        match (&self.header, &self.field, &self.key) {
            (Some(header), ..) => format!("header {header:?}"),
            (_, Some(field), _) => format!("field {field:?}"),
            (.., Some(ColumnKey::Name(name))) => format!("column {name:?}"),
            _ => format!("column {:?}", self.name),
        }
    }

    /// Reads the commonest spellings quickly. If this returns `None`, `read` decides.
    #[inline(always)]
    pub fn read_usual<'a>(&self, text: &'a [u8], utf8: Utf8) -> Option<ManuallyDrop<Value<'a>>> {
        // None of these values owns memory, and a call to their destructor would cost as much as
        // the rest.
        let is_bare = self.separators.is_none();
        let value = ManuallyDrop::new(match &self.kind {
            Kind::String if utf8 == Utf8::Checked || check_utf8(text).is_ok() => {
                Value::Bytes(text.into())
            }
            Kind::Int32 if is_bare => Value::Int32(digits(text)?.try_into().ok()?),
            Kind::Int64 if is_bare => Value::Int64(digits(text)?.try_into().ok()?),
            Kind::Double if is_bare => Value::Double(short_double(text)?),
            Kind::Timestamp(reader) => Value::Int64(reader.read_usual(text)?),
            _ => return None,
        });
        if self.domain_without(0, &value).is_some() { None } else { Some(value) }
    }

    /// Returns the domain of a leaf, if the value lies outside it.
    #[inline(always)]
    fn domain_without(&self, leaf: usize, value: &Value<'_>) -> Option<&Domain> {
        self.domains.get(leaf)?.as_ref().filter(|domain| !domain.holds(value))
    }

    /// Reads a text as the column's type.
    #[inline]
    pub fn read<'a>(
        &self,
        text: &Cow<'a, [u8]>,
        numerals: Numerals,
        context: Context<'_>,
    ) -> Result<Value<'a>, Rejection> {
        if self.kind.is_nested() {
            return self.check_nested(match text {
                Cow::Borrowed(text) => {
                    nested::from_text(&self.kind, self.letter_case, text, context)
                }
                Cow::Owned(text) => nested::from_text(&self.kind, self.letter_case, text, context)
                    .map(Value::into_owned),
            });
        }
        let read = match (self.separators, numerals) {
            (Some(separators), Numerals::Configured) => self.read_separated(separators, text),
            _ => self.kind.read(text, context),
        };
        match read {
            Ok(Value::Null) => self.allow(Value::Null),
            Ok(value) => match self.domain_without(0, &value) {
                None => Ok(value),
                Some(_) if text.is_empty() => self.allow(Value::Null),
                Some(_) if self.on_error == OnError::Null => Ok(Value::Unreadable),
                Some(domain) => Err(domain.refuse(Some(text)).within(self.origin())),
            },
            Err(_) if self.on_error == OnError::Null => Ok(Value::Unreadable),
            Err(reason) => Err(self.explain(reason, text, context)),
        }
    }

    /// Applies `required`, `on_error` and the table's rules to a list, a map or a struct.
    pub fn check_nested<'a>(
        &self,
        read: Result<Value<'a>, Rejection>,
    ) -> Result<Value<'a>, Rejection> {
        let is_forbidden = |Cell { leaf, level, value }: &Cell<'_>| {
            let bits = self.forbidden_nulls.get(*leaf).unwrap_or(&0);
            value.is_null() && bits >> level.defined & 1 == 1
        };
        let read = read.and_then(|value| match &value {
            Value::Nested(cells) if cells.iter().any(is_forbidden) => {
                Err(Rejection::new(MISSING_FIELD, "it lacks a value that the table requires"))
            }
            Value::Nested(cells) if !self.domains.is_empty() => {
                let unfit = cells.iter().find_map(|it| self.domain_without(it.leaf, &it.value));
                unfit.map_or(Ok(value), |domain| Err(domain.refuse(None)))
            }
            _ => Ok(value),
        });
        match read {
            Ok(Value::Null) => self.allow(Value::Null),
            Err(_) if self.on_error == OnError::Null => Ok(Value::Unreadable),
            read => read.map_err(|why| why.within(self.origin())),
        }
    }

    fn read_separated<'a>(&self, separators: Separators, text: &[u8]) -> Result<Value<'a>, Reason> {
        // A text with a misplaced separator is no number, so the type is given "?" and names the
        // reason.
        let plain = separators.plain(text).unwrap_or_else(|| b"?".to_vec());
        self.kind.read(&plain.into(), Context::default())
    }

    /// Returns the null that it is given, or a rejection if the column is required.
    #[inline]
    pub fn allow<'a>(&self, null: Value<'a>) -> Result<Value<'a>, Rejection> {
        if self.required != Some(true) {
            return Ok(null);
        }
        let reason = match (&self.header, &self.field) {
            (Some(_), _) => MISSING_HEADER,
            (_, Some(_)) => MISSING_FIELD,
            _ => MISSING_COLUMN,
        };
        Err(Rejection::new(reason, format!("{} has no value, and is `required`", self.origin())))
    }

    #[cold]
    fn explain(&self, reason: Reason, text: &[u8], context: Context<'_>) -> Rejection {
        let why = self.kind.explain(reason, text, context).within(self.origin());
        let has_digits = text.iter().any(u8::is_ascii_digit);
        let may_be_no_value = match self.kind {
            _ if self.required == Some(true) => false,
            Kind::String => false,
            Kind::Date(_) | Kind::Timestamp(_) => !has_digits,
            _ => true,
        };
        let as_null = "to take it as null, add it to `null_values` or set `on_error = \"null\"`";
        if self.kind.is_number()
            && let Some(hint) = Separators::hint(text, self.separators)
        {
            return why.with_hint(Some(hint));
        }
        why.with_hint(may_be_no_value.then_some(as_null))
    }
}

impl ColumnOptions {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub fn may_be_absent(self) -> Self {
        Self { required: Some(false), ..self }
    }

    /// Returns the type with this name, as a column that sets nothing else has it.
    pub fn kind_named(name: &str) -> Result<Kind, String> {
        Self { kind: Some(name.to_owned()), ..Self::default() }.kind()
    }

    /// Returns the column's own `on_error`, or else the sink's, which a `required` column ignores.
    pub fn on_error(&self, usual: OnError) -> OnError {
        self.on_error.unwrap_or(if self.required == Some(true) { OnError::Reject } else { usual })
    }

    pub fn has_type(&self) -> bool {
        self.kind.is_some()
    }

    /// Gives the column the type that a table's schema has for it, and makes it required if the
    /// table does. The table's time zone applies unless the config sets one.
    pub fn of_table(mut self, kind: &str, rules: &FieldRules) -> Self {
        self.time_zone = self.time_zone.or_else(|| rules.time_zone.clone());
        if rules.is_required {
            self.required = Some(true);
            self.on_error = None;
        }
        Self { kind: Some(kind.to_owned()), ..self }
    }

    fn kind(&self) -> Result<Kind, String> {
        let written = self.kind.as_deref().unwrap_or("string");
        let time = || {
            TimeReader::new(TimeRules {
                formats: self.format.clone().unwrap_or_default(),
                zone: self.time_zone.as_deref().unwrap_or("UTC").parse::<Zone>()?.0,
                locale: self.locale.clone(),
                default_date: self.default_date.clone(),
                min_year: self.min_year,
                max_year: self.max_year,
                is_data: true,
                has_clock: false,
            })
        };
        let kind = type_name::parse(written, &time)?;
        if kind.time_reader().is_some() {
            return Ok(kind);
        }
        if self.format.is_some()
            || self.time_zone.is_some()
            || self.locale.is_some()
            || self.default_date.is_some()
            || self.min_year.or(self.max_year).is_some()
        {
            return Err("only a date or a timestamp has a format, a zone, a locale or years".into());
        }
        Ok(kind)
    }
}
