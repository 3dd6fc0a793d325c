//! Names an event's index, from the event's time and headers alone.

use jiff::tz::TimeZone;
use percent_encoding::percent_encode_byte;

use crate::base::varint;
use crate::event::{Event, TIMESTAMP};
use crate::fields::{Reason, Rejection};
use crate::sink::object::{Calendar, HostWord, Template};

pub const BAD_INDEX: Reason = "bad_index";
const NAME_BYTES_MAX: usize = 255;
/// The characters that the name of an index may not have. `<` would also begin date math, by which
/// the server's clock would choose the index.
const FORBIDDEN: &str = " \\/*?\"<>|,#:";

#[derive(Clone)]
pub struct IndexNamer {
    template: Template,
    /// The calendar of the time in names, or `None` if names show no time.
    calendar: Option<Calendar>,
    /// All that the current event's name depends on.
    key: Vec<u8>,
    /// The last key and its name, since rendering is slow and neighbours mostly share an index.
    last: Option<(Vec<u8>, String)>,
}

impl IndexNamer {
    /// Fails if the template's own text makes every name illegal.
    pub fn new(template: Template, zone: TimeZone) -> Result<Self, String> {
        if let Some(letter) = template.dropped.first() {
            return Err(format!("unknown escape %{letter}; write a day as %Y.%m.%d"));
        }
        let calendar = template.unit().map(|unit| Calendar::new(zone, None, unit));
        let mut example = String::new();
        let time = calendar.as_ref().and_then(|calendar| calendar.rounded(0));
        let mut bound = template.clone();
        bound.bind_host(&|_| Ok("host".to_owned())).map_err(|error| error.to_string())?;
        bound.render(&mut example, time.as_ref().map(|time| (time, 0)), |_| Some(b"header"));
        if template.is_empty()
            || example.len() > NAME_BYTES_MAX
            || example.starts_with(['-', '_', '+'])
            || example.contains(|c| FORBIDDEN.contains(c))
        {
            return Err(format!(
                "the name of an index has 1 to 255 bytes, does not start with -, _ or +, and has no \
                 space and none of{FORBIDDEN}; write it as in \"logs-%Y.%m.%d\""
            ));
        }
        Ok(Self { template, calendar, key: Vec::new(), last: None })
    }

    pub fn bind_host(&mut self) -> anyhow::Result<()> {
        self.template.bind_host(&HostWord::look_up)
    }

    /// Returns the index of an event whose time is `ms`. It is in lower case, as the server demands.
    pub fn name(&mut self, event: &Event<'_>, ms: i64) -> Result<&str, Rejection> {
        self.key.clear();
        if let Some(calendar) = &self.calendar {
            let (cell, offset) = calendar.cell(ms).ok_or_else(|| bad_timestamp(event))?;
            self.key.extend(cell.to_le_bytes());
            self.key.extend(offset.to_le_bytes());
        }
        for name in self.template.headers() {
            varint::put_bytes(&mut self.key, event.header(name).unwrap_or_default());
        }
        let last = match self.last.take() {
            Some(last) if last.0 == self.key => last,
            _ => (self.key.clone(), self.render(event, ms)?),
        };
        Ok(&self.last.insert(last).1)
    }

    fn render(&self, event: &Event<'_>, ms: i64) -> Result<String, Rejection> {
        let rounded = (self.calendar.as_ref())
            .map(|calendar| calendar.rounded(ms).ok_or_else(|| bad_timestamp(event)))
            .transpose()?;
        let mut rendered = String::new();
        let time = rounded.as_ref().map(|rounded| (rounded, ms));
        self.template.render(&mut rendered, time, |name| event.header(name));
        let mut name = String::new();
        for c in rendered.chars() {
            if FORBIDDEN.contains(c) {
                name.push_str(percent_encode_byte(c as u8));
            } else {
                name.push(c);
            }
        }
        let name = name.to_lowercase();
        if name.len() > NAME_BYTES_MAX || name.starts_with(['-', '+']) {
            let detail = "the name of its index would have over 255 bytes, or start with - or +";
            return Err(Rejection::new(BAD_INDEX, detail));
        }
        Ok(name)
    }
}

/// Rejects an event whose time is no number, or is out of range.
pub fn bad_timestamp(event: &Event<'_>) -> Rejection {
    let value = event.header(TIMESTAMP).unwrap_or_default();
    Rejection::of_value("bad_timestamp", value, "is not a time in epoch milliseconds")
        .within("the `timestamp` header")
}
