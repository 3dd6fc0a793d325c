//! What `try` says about one event. The field names are a public contract.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::admin::shown::{ShownEvent, ShownRejection, printable};
use crate::config::SinkConfig;
use crate::event::{Batch, BatchBuilder, Event};
use crate::format::{Row, Written};
use crate::sink::Preview;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Published,
    Filtered,
    /// The event is rejected on the way to at least one sink.
    Rejected,
}

#[derive(Serialize)]
pub struct Report {
    pub line: u64,
    pub outcome: Outcome,
    /// The first step that dropped or rejected the event.
    pub step: Option<String>,
    pub rejected: Option<ShownRejection>,
    /// The event, which is absent if the source made none of the line.
    #[serde(flatten)]
    pub event: Option<ShownEvent>,
    pub channels: Vec<String>,
    pub sinks: Vec<SinkReport>,
}

#[derive(Serialize)]
pub struct SinkReport {
    pub name: String,
    /// The group that this sink is a member of. A group gives each event to only one member.
    group: Option<String>,
    /// The URL of the event's object, or else the sink's peer.
    destination: String,
    pub rejected: Option<ShownRejection>,
    text: Option<String>,
    #[serde(serialize_with = "as_object")]
    pub row: Option<Row>,
    /// The event that `row` is still to be made of, once the sink's columns are known.
    #[serde(skip)]
    pub row_input: Option<Batch>,
}

impl Report {
    pub fn new(line: u64, event: Option<ShownEvent>) -> Self {
        Self {
            line,
            outcome: Outcome::Published,
            step: None,
            rejected: None,
            event,
            channels: Vec::new(),
            sinks: Vec::new(),
        }
    }

    pub fn filtered(line: u64, step: String, event: Option<ShownEvent>) -> Self {
        Self { outcome: Outcome::Filtered, step: Some(step), ..Self::new(line, event) }
    }

    /// Records a rejection, unless an earlier step has already rejected the event.
    pub fn reject(&mut self, step: String, rejection: ShownRejection) {
        if self.rejected.is_none() {
            self.outcome = Outcome::Rejected;
            (self.step, self.rejected) = (Some(step), Some(rejection));
        }
    }
}

impl SinkReport {
    pub fn new(sink: &SinkConfig, preview: Preview, event: &Event<'_>) -> Self {
        let row_input = matches!(preview, Preview::Row { .. }).then(|| alone(event));
        let (destination, rejected, written) = match preview {
            Preview::Row { url } => (url, None, Written::Whole),
            Preview::Sent => (sink.options.describe(), ShownRejection::of(event), Written::Whole),
            Preview::Object { url, written } => (url, None, written),
            Preview::Rejected { url, reason, detail } => {
                (url, Some(ShownRejection { reason, detail }), Written::Whole)
            }
        };
        let (text, row) = match written {
            Written::Line(text) => (Some(text), None),
            Written::Row(row) => (None, Some(row)),
            Written::Whole => (None, None),
        };
        let name = sink.id.name.clone();
        let group = sink.group.clone();
        Self { name, group, destination, rejected, text, row, row_input }
    }

    /// Shows the body that a channel's own interceptors have given the sink, unless the report
    /// shows what the sink makes of that body.
    pub fn show_body_of(&mut self, event: &Event<'_>) {
        if self.row.is_none() && self.row_input.is_none() {
            self.text.get_or_insert_with(|| ShownEvent::from(event).body);
        }
    }
}

/// Returns a batch of only this event.
pub fn alone(event: &Event<'_>) -> Batch {
    let mut batch = BatchBuilder::default();
    batch.push(*event);
    batch.finish(event.common.into())
}

fn as_object<S: Serializer>(row: &Option<Row>, out: S) -> Result<S::Ok, S::Error> {
    match row {
        Some(row) => out.collect_map(row.iter().map(|(name, value)| (name, value))),
        None => out.serialize_none(),
    }
}

/// Says what became of an event, given the step that stopped it and why that step rejected it.
pub fn describe_outcome(step: Option<&str>, rejection: Option<impl fmt::Display>) -> String {
    match (step, rejection) {
        (Some(step), Some(rejection)) => format!("rejected by {step} as {rejection}"),
        (Some(step), None) => format!("filtered by {step}"),
        (None, _) => "published".to_owned(),
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = describe_outcome(self.step.as_deref(), self.rejected.as_ref());
        writeln!(f, "line {}: {}", self.line, printable(&outcome))?;
        let mut field = |name: &str, text: &str| writeln!(f, "  {name:<9}{}", printable(text));
        if let Some(event) = &self.event {
            if !event.headers.is_empty() {
                field("headers", &event.header_list())?;
            }
            field("body", &event.body)?;
        }
        if !self.channels.is_empty() {
            field("channels", &self.channels.join(", "))?;
        }
        for sink in &self.sinks {
            let turn = sink.group.as_ref().map(|group| format!(", if {group} picks it"));
            let aside = sink.rejected.as_ref().map(|why| format!(" (set aside as {})", why.reason));
            let turn = turn.unwrap_or_default();
            let aside = aside.unwrap_or_default();
            field("sink", &format!("{}{turn}{aside}: {}", sink.name, sink.destination))?;
            let body = self.event.as_ref().map(|event| &event.body);
            if let Some(text) = sink.text.as_ref().filter(|text| Some(*text) != body) {
                field("  text", text)?;
            }
            if let Some(row) = &sink.row {
                let values = row.iter().map(|(name, value)| format!("{name}={value}"));
                field("  row", &values.collect::<Vec<_>>().join(", "))?;
            }
        }
        Ok(())
    }
}
