//! How events become an object's bytes.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use crate::event::{Batch, Event, Layout};
use crate::options::{Problem, Section};

/// Intents record it as JSON, so that an object is rebuilt as it was sealed. A field added later
/// needs a default. The default format is the plain text that rejected events are written in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Format {
    format: Container,
    compression: Compression,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Container {
    #[default]
    Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Compression {
    #[default]
    None,
}

pub trait Encoder {
    fn write(&mut self, batch: &Batch, arrival_ms: i64) -> io::Result<()>;
    fn finish(self: Box<Self>) -> io::Result<()>;
}

impl Format {
    /// Takes the format's keys from a sink's table.
    pub fn take(section: &mut Section<'_>) -> Result<Self, Problem> {
        Ok(Self {
            format: section.take("format")?.unwrap_or_default(),
            compression: section.take("compression")?.unwrap_or_default(),
        })
    }

    pub fn suffix(&self) -> String {
        String::new()
    }

    /// Whether some events cannot be written, so that each must pass `screen` before it is placed.
    pub fn is_selective(&self) -> bool {
        false
    }

    /// Gives the reason to reject an event.
    pub fn screen(&self, _event: &Event<'_>) -> Result<(), &'static str> {
        Ok(())
    }

    pub fn encoder<'a>(
        &self,
        out: &'a mut (dyn Write + Send),
    ) -> io::Result<Box<dyn Encoder + 'a>> {
        Ok(Box::new(Text(out)))
    }
}

struct Text<W>(W);

impl<W: Write> Encoder for Text<W> {
    fn write(&mut self, batch: &Batch, _arrival_ms: i64) -> io::Result<()> {
        if batch.layout == Layout::Lines {
            return self.0.write_all(&batch.data);
        }
        let mut lines = Vec::with_capacity(batch.data.len());
        for event in batch.iter() {
            lines.extend_from_slice(event.body);
            lines.push(b'\n');
        }
        self.0.write_all(&lines)
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}
