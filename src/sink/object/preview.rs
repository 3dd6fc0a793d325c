//! Shows where an event would go and what it would look like there, for `check` and `try`.

use anyhow::Result;

use super::naming::{HostWord, Template};
use super::options::{ObjectSink, TimeSource};
use super::planning::Placer;
use super::publishing::explain;
use crate::base::host;
use crate::event::{Event, HeaderBuf};
use crate::format::{Format, Written};
use crate::sink::interface::Preview;

impl ObjectSink {
    pub(super) fn preview_event(&self, event: &Event<'_>, now_ms: i64) -> Result<Preview> {
        let mut placer = self.placer_without_lookups()?;
        let placement = placer.place(event, now_ms);
        if placement.is_blank {
            let url = "nowhere, since the line is blank".to_owned();
            return Ok(Preview::Object { url, written: Written::Whole });
        }
        let bucket = &placement.bucket;
        let name = bucket.name(now_ms as u64);
        let Some(reason) = bucket.rejected.clone() else {
            let url = self.destination.join(&name).to_string();
            if self.format.has_rows() {
                return Ok(Preview::Row { url });
            }
            return Ok(Preview::Object { url, written: self.format.preview(event, now_ms)? });
        };
        let detail = explain(&self.format, event, &reason);
        let url = self.rejected_destination.join(&name).to_string();
        Ok(Preview::Rejected { url, reason, detail })
    }

    /// Returns the name of a made-up object, in which each header shows as `<name>`.
    pub(super) fn example_name(&self, now_ms: i64) -> Result<String> {
        let mut example = self.clone();
        example.file_suffix.get_or_insert(Template::literal(&self.format.suffix()));
        // These settings ensure that the made-up event is not rejected.
        example.format = Format::default();
        example.time = TimeSource::Arrival;
        let mut headers = HeaderBuf::default();
        for (_, name) in self.template_headers() {
            headers.set(&name, format!("<{name}>").as_bytes());
        }
        let event = Event { own: headers.view(), ..Event::default() };
        Ok(example.placer_without_lookups()?.place(&event, now_ms).bucket.name(now_ms as u64))
    }

    /// Returns each header that object names contain, after the config key whose template names it.
    pub(super) fn template_headers(&self) -> Vec<(&'static str, String)> {
        let suffix = self.file_suffix.as_ref().map(|suffix| ("file_suffix", suffix));
        let templates = [("path", &self.path), ("file_prefix", &self.file_prefix)];
        let templates = templates.into_iter().chain(suffix);
        templates
            .flat_map(|(key, template)| template.headers().map(move |name| (key, name.to_owned())))
            .collect()
    }

    /// Returns a placer that makes do with the host's plain name, since a lookup could open a
    /// socket.
    pub(super) fn placer_without_lookups(&self) -> Result<Placer> {
        Placer::new(self, &|word| match word {
            HostWord::Name | HostWord::FullName => Ok(host::name()),
            HostWord::Address => Ok(host::EXAMPLE_ADDRESS.to_string()),
        })
    }
}
