//! Reads a source's `interceptors` and `channel_interceptors`.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::interceptor::{self, Branch, InterceptorOptions};
use crate::options::{Problem, Section};
use crate::source::Routing;

const BY_CHANNEL: &str = "channel_interceptors";

pub struct Steps<'a> {
    pub common: Vec<Arc<dyn InterceptorOptions>>,
    pub branches: BTreeMap<String, Branch>,
    /// The tables of all the steps, whichever channel they are for.
    pub tables: Vec<Section<'a>>,
}

pub fn read<'a>(
    source: &mut Section<'a>,
    channels: &[String],
    routing: &Routing,
) -> Result<Steps<'a>, Problem> {
    let mut tables = source.list("interceptors")?;
    let mut by_channel = source.named_lists(BY_CHANNEL)?;
    // A mask under a misspelt name would be left out, so the name is an error and not a warning.
    if let Some((name, _)) = by_channel.iter().find(|(name, _)| !channels.contains(name)) {
        let known: Vec<_> = channels.iter().map(String::as_str).collect();
        let key = format!("{BY_CHANNEL}.{name}");
        return Err(source.unknown(&key, "channel of this source", name, &known));
    }
    by_channel.retain(|(_, own)| !own.is_empty());

    let parse = |tables: &mut Vec<Section<'_>>| {
        tables.iter_mut().map(interceptor::parse).collect::<Result<Vec<_>, _>>()
    };
    let mut common = parse(&mut tables)?;
    let mut own =
        by_channel.iter_mut().map(|(_, own)| parse(own)).collect::<Result<Vec<_>, _>>()?;
    interceptor::link(&mut common, &mut own);

    let shared =
        |steps: Vec<Box<dyn InterceptorOptions>>| steps.into_iter().map(Arc::from).collect();
    let mut common: Vec<Arc<dyn InterceptorOptions>> = shared(common);
    common.extend(routing.last_step.clone());
    let mut branches = BTreeMap::new();
    for ((channel, own_tables), own) in by_channel.into_iter().zip(own) {
        branches.insert(channel.clone(), Branch::new(&common, &channel, shared(own)));
        tables.extend(own_tables);
    }
    Ok(Steps { common, branches, tables })
}
