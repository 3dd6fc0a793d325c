//! What Spoolway knows about events, apart from their headers: where they came from, and what has
//! been done to them. It serves receipts and the record of a rejected event, and nothing else.
//!
//! A batch's facts travel once, as one of its common headers. A rejected event has its own as well.

use super::headers::{HeaderBuf, Headers};

/// It is not UTF-8, so no config or sender can name it, and no list of headers shows it.
const FACTS_HEADER: &[u8] = b"\xff";

/// Each value is text. Lists are joined with spaces.
#[derive(Clone, Copy)]
pub enum Fact {
    Source,
    File,
    /// Where in that file the events start, as `LineNumbers` writes it.
    Lines,
    /// The ids of the interceptors that the events have entered.
    Steps,
    /// A line for each common header that an interceptor has set: its place from 1, and the name.
    Stamps,
    /// For replayed events and those from another agent, when they first arrived, in epoch milliseconds.
    FirstArrival,
    /// For replayed events, the writer ids of the channel's sinks that must pass them over.
    NotFor,
    /// Why an event was rejected, in words.
    Detail,
    /// `interceptor` or `selector`, if that rejected it.
    Stage,
    /// The ids of the masks that have changed it since it was rejected.
    Masks,
    /// Present if one of those masks depends on where the body starts or ends.
    Anchored,
    /// The encoding in which its body could not be decoded.
    Encoding,
    /// Present if a mask has replaced its bytes with what could be decoded of them.
    Lossy,
    /// The channels that a selector gave it to, joined with `/`, since a name may hold a space.
    Channels,
    /// The input whose receipt counts the events.
    Input,
    /// Present if a Java source has put the event alone, which its interceptors can tell.
    PutAlone,
    /// The host of the first agent, for events that have come from another.
    Host,
    /// Present if an earlier agent rejected it.
    Upstream,
}

impl Fact {
    /// Channels store these, so they must not change.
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
            Self::Lossy => "lossy",
            Self::Channels => "channels",
            Self::Input => "input",
            Self::PutAlone => "put_alone",
            Self::Host => "host",
            Self::Upstream => "upstream",
        }
    }

    pub(super) fn text_in(self, facts: Headers<'_>) -> Option<&str> {
        str::from_utf8(facts.get(self.name())?).ok()
    }
}

impl<'a> Headers<'a> {
    /// Call on a batch's common headers.
    pub fn fact(self, fact: Fact) -> Option<&'a str> {
        fact.text_in(self.facts())
    }

    /// When the batch's events first arrived, if that was not into this frame.
    pub fn first_arrival_ms(self) -> Option<i64> {
        self.fact(Fact::FirstArrival)?.parse().ok()
    }

    /// False if the batch is replayed for another sink than the one with this writer id.
    pub fn is_for(self, writer_id: u64) -> bool {
        let mut others = self.fact(Fact::NotFor).unwrap_or_default().split_whitespace();
        !others.any(|id| id.parse() == Ok(writer_id))
    }

    /// The names that interceptors have stamped, leaving out the first `steps` of those.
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
    /// Sets a common header for the interceptor that the batch is in. Rejected events share it,
    /// though they never got that far, so a replay must know to leave it out.
    pub fn stamp(&mut self, name: &str, value: &[u8]) {
        self.set(name, value);
        let step = self.view().fact(Fact::Steps).unwrap_or_default().split(' ').count();
        let earlier = self.view().fact(Fact::Stamps).unwrap_or_default();
        self.set_fact(Fact::Stamps, &format!("{earlier}{step} {name}\n"));
    }

    pub fn remove_fact(&mut self, fact: Fact) {
        let mut facts = HeaderBuf::from(self.view().facts());
        facts.remove(fact.name());
        self.set_raw(FACTS_HEADER, facts.view().encoded());
    }

    /// Call on a batch's common headers.
    pub fn set_fact(&mut self, fact: Fact, value: &str) {
        let mut facts = HeaderBuf::from(self.view().facts());
        facts.set(fact.name(), value.as_bytes());
        self.set_raw(FACTS_HEADER, facts.view().encoded());
    }
}
