//! Tells how many of a sink's rejected events have been replayed, from the cursors of the replays.

use std::collections::BTreeMap;

use crate::channel::Cursors;

/// The name under which a replay keeps its cursors, in place of a source's name. No source can have
/// this name.
pub const CURSOR_OWNER: &str = ".replay";

/// Returns the number of spent lines in each object of the sink with this writer id, by the object's
/// name. A cursor's key is `WRITER/NAME/BLOCK`, and its position counts the block's spent lines.
pub fn replayed_lines(cursors: &Cursors, writer_id: u64) -> BTreeMap<String, u64> {
    let mut lines = BTreeMap::new();
    let prefix = format!("{writer_id:016x}/");
    for (key, cursor) in cursors.get(CURSOR_OWNER).into_iter().flatten() {
        let own = str::from_utf8(key).ok().and_then(|key| key.strip_prefix(&prefix));
        if let Some((name, _block)) = own.and_then(|own| own.rsplit_once('/')) {
            *lines.entry(name.to_owned()).or_default() += cursor.position;
        }
    }
    lines
}
