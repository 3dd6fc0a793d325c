//! What the steps of a chain know of each other.
//!
//! A mask goes by names and by the text around a value. An earlier step may copy a value under
//! another name, or cut it in two, and the mask would then miss it. So when a config is read, each
//! step gets the [`Summary`] of every other.

use std::ops::Range;
use std::sync::Arc;

use super::InterceptorOptions;
use crate::fields::document::FieldPath;

/// A search that returns the spans of a text which a mask would hide.
pub type Finder = Arc<dyn Fn(&[u8]) -> Vec<Range<usize>> + Send + Sync>;

/// What one step tells the others.
#[derive(Default)]
pub struct Summary {
    pub copied_headers: Vec<CopiedHeader>,
    /// The names of a parser's fields.
    pub fields: Vec<String>,
    pub finder: Option<Finder>,
}

/// A header that a step copies from the line.
pub struct CopiedHeader {
    pub header: String,
    /// The path of the field, or the name of the column, that is copied.
    pub origin: String,
}

/// The summaries of the steps around one step.
pub struct Links<'a> {
    pub earlier: &'a [Summary],
    pub later: &'a [Summary],
}

/// The searches of the masks that follow a parser.
#[derive(Clone, Default)]
pub struct LaterMasks(Vec<Finder>);

/// Tells each of a source's steps about the others on its events' way. The `common` steps are
/// followed by those of each channel, and so heed the masks of all the channels.
pub fn link(
    common: &mut [Box<dyn InterceptorOptions>],
    by_channel: &mut [Vec<Box<dyn InterceptorOptions>>],
) {
    let all = common.iter().chain(by_channel.iter().flatten());
    let all: Vec<_> = all.map(|step| step.summary()).collect();
    for own in by_channel {
        let summaries: Vec<_> =
            common.iter().chain(own.iter()).map(|step| step.summary()).collect();
        link_from(common.len(), own, &summaries);
    }
    link_from(0, common, &all);
}

/// Links `steps`, whose summaries start at the index `first`.
fn link_from(first: usize, steps: &mut [Box<dyn InterceptorOptions>], summaries: &[Summary]) {
    for (index, step) in (first..).zip(steps) {
        step.link(&Links { earlier: &summaries[..index], later: &summaries[index + 1..] });
    }
}

impl Links<'_> {
    /// Returns the paths of the fields that an earlier parser has renamed because their name is
    /// repeated, as `status_1` and `mdc_status` are for `status`.
    pub fn renamed_fields(&self, paths: &[FieldPath]) -> Vec<FieldPath> {
        let mut renamed = Vec::new();
        for parser in self.earlier {
            for field in &parser.fields {
                let name = match field.rsplit_once('_') {
                    Some((name, number)) if number.parse::<u8>().is_ok() => name,
                    _ => field,
                };
                let name = name.strip_prefix("mdc_").unwrap_or(name);
                if name == field || !parser.fields.iter().any(|own| own == name) {
                    continue;
                }
                let objects = paths.iter().filter_map(|path| path.as_str().strip_suffix(name));
                for object in objects.filter(|object| object.is_empty() || object.ends_with('.')) {
                    renamed.push(FieldPath::new(&format!("{object}{field}")));
                }
            }
        }
        renamed
    }

    pub fn later_masks(&self) -> LaterMasks {
        LaterMasks(self.later.iter().filter_map(|step| step.finder.clone()).collect())
    }
}

impl LaterMasks {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the spans of a text that the masks would hide, in no order.
    pub fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        self.0.iter().flat_map(|finder| finder(text)).collect()
    }
}
