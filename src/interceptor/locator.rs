//! Finds the one value that an interceptor works on.

use std::borrow::Cow;

use crate::event::Event;
use crate::fields::pattern::{Pattern, Searcher};
use crate::fields::{Column, Dialect, JsonFields, Reason, json_text, refuse_blank};
use crate::options::{Problem, Section};

#[derive(Clone)]
pub enum Locator {
    Column(Dialect, Column),
    Field(JsonFields),
    Regex(Pattern),
    Header(String),
}

impl Locator {
    /// From the keys `column`, `field`, `regex` and `header`, of which one must be set.
    pub fn choose(
        section: &Section<'_>,
        (dialect, column): (Dialect, Option<Column>),
        field: &Option<String>,
        regex: &Option<Pattern>,
        header: &Option<String>,
    ) -> Result<Self, Problem> {
        let choices = [
            column.map(|column| Self::Column(dialect, column)),
            field.as_deref().map(|path| Self::Field(JsonFields::new([path]))),
            regex.clone().map(Self::Regex),
            header.clone().map(Self::Header),
        ];
        let mut chosen = choices.into_iter().flatten();
        match (chosen.next(), chosen.next()) {
            (Some(only), None) => Ok(only),
            _ => Err(section.problem("", "set one of `column`, `field`, `regex` and `header`")),
        }
    }

    /// A function for the events of one batch.
    pub fn finder<'a>(&self) -> impl FnMut(&Event<'a>) -> Result<Cow<'a, [u8]>, Reason> {
        let mut searcher: Option<Searcher<'_>> = None;
        move |event| {
            if !matches!(self, Self::Header(_)) {
                refuse_blank(event.body)?;
            }
            match self {
                Self::Column(dialect, column) => dialect.field(event.body, *column),
                Self::Field(fields) => {
                    let mut found = [None];
                    fields.pick(event.body, &mut found)?;
                    json_text(found[0].ok_or("missing_field")?)
                }
                Self::Regex(regex) => {
                    let groups =
                        searcher.get_or_insert_with(|| regex.searcher()).first(event.body)?;
                    let span = groups.and_then(|groups| groups.get(1).or(groups.first())?.clone());
                    Ok(event.body[span.ok_or("no_match")?].into())
                }
                Self::Header(name) => Ok(event.header(name).ok_or("missing_header")?.into()),
            }
        }
    }
}
