//! What Spoolway knows about events apart from their headers: where they came from, and what has
//! been done to them. Facts serve receipts, replays and the records of rejected events.
//!
//! A batch's facts travel once, as one of its common headers. A rejected event has facts of its own
//! as well, in its notes.

use serde::{Deserialize, Serialize};

use super::batch::Event;
use super::headers::{HeaderBuf, Headers};

/// The name of the common header that holds the facts. It is not UTF-8, so no config or sender can
/// name it, and no list of headers shows it.
const FACTS_HEADER: &[u8] = b"\xff";

/// The key of an input's cursor, as a number. It ties a batch to its input, so that sinks can count
/// the input's events for a receipt.
pub type InputId = u128;

/// The name of a fact. Each value is text, and a list is joined with spaces unless its fact says
/// otherwise.
#[derive(Clone, Copy)]
pub enum Fact {
    Source,
    File,
    /// The lines of the `File` at which the events start, as `LineNumbers` writes them.
    Lines,
    /// The ids of the interceptors that the events have entered.
    Steps,
    /// The time of first arrival, in epoch milliseconds, of events that are replayed or come from
    /// another agent.
    FirstArrival,
    /// The writer ids of the channel's sinks that must skip these replayed events.
    NotFor,
    /// The cause of an event's rejection, in words.
    Detail,
    /// The stage that rejected the event, if that was `interceptor` or `selector`.
    Stage,
    /// The encoding in which the event's body could not be decoded.
    Encoding,
    /// The headers that a rejected event had when it was rejected. This fact is not text, and never
    /// leaves the chain of interceptors.
    Original,
    /// The event as it was when it was rejected, encrypted, if it does not show all of that.
    Encrypted,
    /// The name of the [`Hidden`] that describes the body, if that is not the true body.
    Hidden,
    /// A line with the name of each header that the event has gained since it was rejected.
    AddedHeaders,
    /// The channels that a selector gave the event to. They are joined with `/`, because a name may
    /// hold a space.
    Channels,
    /// The id of the input whose receipt counts the events.
    Input,
    /// A flag that a Java source has put the event alone and not in a batch. Java interceptors have
    /// a method for each case.
    PutAlone,
    /// The host of the first agent, for events that have come from another.
    Host,
    /// That an earlier agent rejected the event: `direct` if that agent sent it here, and `relayed`
    /// if it came through others. It is empty in what release 8b62334 stored.
    Upstream,
    /// The origin and the period under which an audit counts the events.
    Stamp,

    // The facts below are only read, from channels that release 8b62334 wrote.
    /// A line for each common header that an interceptor has set. The line has the interceptor's
    /// position in the chain, counted from 1, and the header's name.
    Stamps,
    /// The ids of the masks that have changed the event since it was rejected.
    Masks,
    /// A flag that one of the `Masks` depends on where the body starts or ends.
    Anchored,
    /// A flag that a mask has replaced the body with the part of it that could be decoded.
    Lossy,
}

/// What has become of the body of a rejected event that may not show it whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hidden {
    /// The body has been through the steps that hide.
    Masked,
    /// A step that hides could not be applied, so nothing of the body is shown.
    Withheld,
}

impl Hidden {
    pub fn name(self) -> &'static str {
        match self {
            Self::Masked => "masked",
            Self::Withheld => "withheld",
        }
    }

    pub fn of(event: &Event<'_>) -> Option<Self> {
        let name = event.fact(Fact::Hidden)?;
        [Self::Masked, Self::Withheld].into_iter().find(|hidden| hidden.name() == name)
    }
}

impl Fact {
    /// Returns the fact's stored name. Channels hold these names, so they must not change.
    pub fn name(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::File => "file",
            Self::Lines => "lines",
            Self::Steps => "steps",
            Self::Stamps => "stamps",
            Self::FirstArrival => "first_arrival",
            Self::NotFor => "not_for",
            Self::Detail => "detail",
            Self::Stage => "stage",
            Self::Masks => "masks",
            Self::Anchored => "anchored",
            Self::Encoding => "encoding",
            Self::Original => "original",
            Self::Encrypted => "encrypted",
            Self::Hidden => "hidden",
            Self::AddedHeaders => "added_headers",
            Self::Lossy => "lossy",
            Self::Channels => "channels",
            Self::Input => "input",
            Self::PutAlone => "put_alone",
            Self::Host => "host",
            Self::Upstream => "upstream",
            Self::Stamp => "stamp",
        }
    }

    pub(super) fn text_in(self, facts: Headers<'_>) -> Option<&str> {
        str::from_utf8(facts.get(self.name())?).ok()
    }
}

impl<'a> Headers<'a> {
    /// Returns a fact of the batch whose common headers these are.
    pub fn fact(self, fact: Fact) -> Option<&'a str> {
        fact.text_in(self.facts())
    }

    /// Returns the input that the batch was read from, if a receipt counts its events.
    pub fn input(self) -> Option<InputId> {
        InputId::from_str_radix(self.fact(Fact::Input)?, 16).ok()
    }

    /// Returns when the batch's events first arrived, if they are replayed or come from another
    /// agent.
    pub fn first_arrival_ms(self) -> Option<i64> {
        self.fact(Fact::FirstArrival)?.parse().ok()
    }

    /// Returns whether the sink with this writer id takes the batch. It does not if the batch is
    /// replayed for another sink.
    pub fn is_for(self, writer_id: u64) -> bool {
        let mut others = self.fact(Fact::NotFor).unwrap_or_default().split_whitespace();
        !others.any(|id| id.parse() == Ok(writer_id))
    }

    /// Returns the names of the headers that were stamped by any interceptor after the first
    /// `steps`.
    pub fn stamped_after(self, steps: usize) -> impl Iterator<Item = &'a str> {
        let stamps = self.fact(Fact::Stamps).unwrap_or_default().lines();
        stamps.filter_map(move |line| {
            let (step, name) = line.split_once(' ')?;
            (step.parse::<usize>().ok()? > steps).then_some(name)
        })
    }

    fn facts(self) -> Headers<'a> {
        Headers::from_encoded(self.get_raw(FACTS_HEADER).unwrap_or_default())
    }
}

impl HeaderBuf {
    pub fn set_input_id(&mut self, input: InputId) {
        self.set_fact(Fact::Input, &format!("{input:x}"));
    }

    pub fn remove_fact(&mut self, fact: Fact) {
        let mut facts = HeaderBuf::from(self.view().facts());
        facts.remove(fact.name());
        self.set_raw(FACTS_HEADER, facts.view().encoded());
    }

    /// Sets a fact of the batch whose common headers these are.
    pub fn set_fact(&mut self, fact: Fact, value: &str) {
        let mut facts = HeaderBuf::from(self.view().facts());
        facts.set(fact.name(), value.as_bytes());
        self.set_raw(FACTS_HEADER, facts.view().encoded());
    }
}
