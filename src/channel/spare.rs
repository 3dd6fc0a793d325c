//! The spare: a file with reserved space that becomes the next segment, so that the log can roll
//! and drain on a full disk.

use std::io;
use std::path::PathBuf;

use super::Position;
use super::cursor::{Cursors, Update};
use super::frame::Draft;
use super::segment::{Name, Segment};
use super::setup::Setup;
use super::version::Version;
use crate::base::disk::Access;
use crate::event::Batch;

pub fn path(setup: &Setup) -> PathBuf {
    setup.folder.join("spare")
}

/// Makes the spare, if there is none, and reserves its space. If that fails, a spare that was there
/// keeps the space that it has, and otherwise the next freed segment becomes the spare.
pub fn reserve(setup: &Setup, bytes: u64) {
    let was_there = setup.disk.exists(&path(setup)).unwrap_or(false);
    let spare = setup.disk.open(&path(setup), Access::Write);
    if spare.and_then(|file| file.reserve(bytes)).is_err() && !was_there {
        let _ = setup.disk.remove(&path(setup));
    }
}

/// Writes a snapshot of the cursors into the spare. Returns the spare as a segment, and the
/// position after the snapshot.
pub fn begin(
    setup: &Setup,
    channel_id: u64,
    start: Position,
    cursors: &Cursors,
) -> io::Result<(Segment, Position)> {
    let name = Name { base: start.offset, channel_id, version: Version::CURRENT };
    let segment = Segment { name, file: setup.disk.open(&path(setup), Access::Write)? };
    let snapshot = Draft::new(&Batch::default(), Update::Snapshot(cursors.clone()))?;
    let (header, bytes) =
        snapshot.encode_at(channel_id, start, start.offset, setup.clock.wall_ms());
    if let Err(error) = segment.write(start.offset, &bytes) {
        let _ = setup.disk.remove(&path(setup));
        return Err(error);
    }
    Ok((segment, header.end()))
}

/// Syncs what `begin` wrote, and only then gives the spare a segment's name.
pub fn make_last_segment(setup: &Setup, segment: &Segment) -> io::Result<()> {
    segment.file.sync()?;
    setup.disk.rename(&path(setup), &segment.name.path(&setup.folder))?;
    setup.disk.sync_folder(&setup.folder)
}
