//! The request for a replay, which selects the records to send again.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    pub sink: String,
    pub reason: Option<String>,
    /// A date as the folders of rejected events are named, such as 2018-04-27.
    pub date: Option<String>,
    /// Whether to also take the records that a sink of this name has kept with another data folder.
    pub adopt: bool,
    /// The absolute path of the config of an agent that has sent its rejected events here.
    #[serde(default)]
    pub edge_config: Option<PathBuf>,
    /// The checksum of the config that the command was given.
    pub config_checksum: u32,
}

impl Request {
    /// Returns whether the request covers the object with this name.
    pub fn selects(&self, name: &str) -> bool {
        self.reason_of(name)
            .is_some_and(|reason| self.reason.as_ref().is_none_or(|wanted| wanted == reason))
    }

    /// Returns whether the object holds rejected events of another date or reason than the request's.
    pub fn passes_over(&self, name: &str) -> bool {
        let unfiltered = Self { reason: None, date: None, ..self.clone() };
        unfiltered.selects(name) && !self.selects(name)
    }

    /// Returns the reasons that these objects have, if the request asks for one that none has.
    pub fn reasons_instead(&self, names: &[String]) -> Option<BTreeSet<String>> {
        let wanted = self.reason.as_ref()?;
        let reasons = names.iter().filter_map(|name| self.reason_of(name));
        let reasons: BTreeSet<_> = reasons.map(str::to_owned).collect();
        (!reasons.contains(wanted)).then_some(reasons)
    }

    /// Returns the reason in an object's name, which is a date, a `/` and then a reason. Returns
    /// `None` if the object is hidden, or of another date than the request's.
    fn reason_of<'n>(&self, name: &'n str) -> Option<&'n str> {
        let (date, file) = name.split_once('/')?;
        let is_hidden = date.starts_with(['.', '_']) || file.starts_with(['.', '_']);
        if is_hidden || self.date.as_ref().is_some_and(|wanted| wanted != date) {
            return None;
        }
        file.split(['-', '.']).next()
    }
}
