//! Tests the frame reader on any bytes, the hand-over, and the space that a channel reserves.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use proptest::prelude::*;

use super::segment::Name;
use super::{
    Channel, Cursor, Draft, FrameOrGap, Position, Reader, Segment, Setup, Update, Version,
};
use crate::base::checksum;
use crate::base::clock::SystemClock;
use crate::base::disk::{Access, Disk, LinuxDisk};
use crate::event::{Batch, BatchBuilder, Event, HeaderBuf, Layout};
use crate::fields::document::{BatchIndexBuilder, Index};
use crate::telemetry::{Role, Stats};
use crate::testing::seeded;

const NAME: Name = Name { base: 1000, channel_id: 7, version: Version::CURRENT };

fn batches() -> impl Strategy<Value = Vec<Batch>> {
    let event =
        (prop::collection::vec(any::<u8>(), 0..40), prop::option::weighted(0.1, "[a-z]{0,4}"));
    let batch = prop::collection::vec(event, 0..6).prop_map(|events| {
        let mut builder = BatchBuilder::default();
        for (body, header) in events {
            let mut own = HeaderBuf::default();
            header.iter().for_each(|value| own.set("h", value.as_bytes()));
            builder.push(Event { body: &body, own: own.view(), ..Event::default() });
        }
        builder.finish(HeaderBuf::default())
    });
    prop::collection::vec(batch, 1..5)
}

fn update(position: u64) -> Update {
    let cursor = Cursor::at(position);
    Update::Changes { source: "source".to_owned(), changes: vec![(vec![3], Some(cursor))] }
}

/// Returns each frame's bytes.
fn encode(batches: &[Batch], channel_id: u64) -> Vec<Vec<u8>> {
    let mut start = Position { offset: NAME.base, event: 0 };
    let frame = |batch: &Batch| {
        let draft = Draft::new(batch, update(start.offset)).unwrap();
        let (header, head) = draft.encode_at(channel_id, start, 0, 0);
        start = header.end();
        [&head, &draft.data[..]].concat()
    };
    batches.iter().map(frame).collect()
}

/// Returns the batches of the frames in `bytes`, and checks that every offset is in exactly one
/// frame or gap.
fn read(bytes: &[u8]) -> Vec<Batch> {
    thread_local! {
        static SCRATCH: (tempfile::NamedTempFile, Arc<dyn crate::base::disk::File>) = {
            let path = tempfile::NamedTempFile::new().unwrap();
            let file = LinuxDisk.open(path.path(), Access::Write).unwrap();
            (path, file)
        };
    }
    let segment = Segment { name: NAME, file: SCRATCH.with(|scratch| scratch.1.clone()) };
    segment.write(NAME.base, bytes).unwrap();
    segment.file.set_size(bytes.len() as u64).unwrap();
    let mut offset = NAME.base;
    let mut found = Vec::new();
    for item in segment.frames_and_gaps(segment.file_end().unwrap()).map(Result::unwrap) {
        let start = std::mem::replace(&mut offset, item.end_offset());
        match item {
            FrameOrGap::Gap(gap) => assert_eq!(gap.start, start),
            FrameOrGap::Frame(frame) => {
                assert_eq!(
                    (frame.header.start.offset, frame.update().unwrap()),
                    (start, update(start))
                );
                found.push(frame.batch);
            }
        }
    }
    assert_eq!(offset, NAME.base + bytes.len() as u64);
    found
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn exactly_the_untouched_frames_are_read(
        batches in batches(),
        edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..4),
        cut in prop::option::of(any::<prop::sample::Index>()),
    ) {
        let frames = encode(&batches, NAME.channel_id);
        let mut bytes = frames.concat();
        for (at, byte) in edits {
            *at.get_mut(&mut bytes) = byte;
        }
        bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
        let mut rest = &bytes[..];
        let is_untouched = |frame: &Vec<u8>| rest.split_off(..frame.len().min(rest.len())) == Some(frame);
        let untouched = frames.iter().map(is_untouched).zip(batches).filter(|(is, _)| *is);
        prop_assert_eq!(read(&bytes), untouched.map(|(_, batch)| batch).collect::<Vec<_>>());
    }

    #[test]
    fn frames_of_another_place_or_channel_are_not_read(batches in batches(), shift in 1..100_usize) {
        prop_assert_eq!(read(&encode(&batches, 8).concat()), []);
        prop_assert_eq!(read(&[vec![0; shift], encode(&batches, NAME.channel_id).concat()].concat()), []);
    }

    /// The checksum is set to match, since it would otherwise stop every mutation.
    #[test]
    fn a_payload_that_passes_its_checksum_cannot_crash_a_reader(
        batches in batches(),
        edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..6),
    ) {
        let frame = encode(&batches, NAME.channel_id).remove(0);
        let mut header = super::Header::decode(&frame, NAME.version, NAME.channel_id, NAME.base).unwrap();
        let mut payload = frame[super::frame::HEADER_BYTES..].to_vec();
        for (at, byte) in edits {
            *at.get_mut(&mut payload) = byte;
        }
        header.payload_crc = checksum::of(&payload);
        if let Some(frame) = super::frame::Frame::decode(header, NAME.version, payload.into()) {
            let _ = frame.update();
            let values = frame.batch.iter().map(|event| event.body.len() + event.own.iter().count());
            prop_assert!(values.sum::<usize>() <= header.data_len as usize);
        }
    }

    #[test]
    fn a_run_ends_at_the_event_that_reaches_a_limit(
        lengths in prop::collection::vec(0..300_usize, 0..200),
        has_newline in any::<bool>(),
        (events, body_bytes) in (1..220_u64, 1..35_000_u64),
    ) {
        let mut builder = BatchBuilder::default();
        lengths.iter().for_each(|&len| builder.push(crate::event::Event { body: &vec![if has_newline { b'\n' } else { b'x' }; len], ..Default::default() }));
        let batch = builder.finish(HeaderBuf::default());
        let mut expected = (0, 0);
        for len in lengths {
            if u64::from(expected.0) < events && expected.1 < body_bytes {
                expected = (expected.0 + 1_u32, expected.1 + len as u64);
            }
        }
        let run = batch.run_until(events, body_bytes);
        prop_assert_eq!((run.events, run.body_bytes), expected);
        prop_assert_eq!(batch.slice(0..run.len).iter().count(), run.events as usize);
    }
}

fn open(folder: &Path) -> Arc<Channel> {
    let setup = Setup {
        disk: Arc::new(LinuxDisk),
        clock: Arc::new(SystemClock),
        folder: folder.to_owned(),
        capacity: (10 << 30).into(),
        stats: Stats::new(Role::Channel, "main"),
    };
    Channel::open(setup, Position::default()).unwrap()
}

/// Appends a line of JSON with its index, and returns the frame's offset.
fn append_indexed(channel: &Channel, line: &str) -> u64 {
    let mut common = HeaderBuf::default();
    common.set("file", b"a.log");
    let batch = Batch::new(Layout::Lines, format!("{line}\n").into(), common);
    let mut indexes = BatchIndexBuilder::default();
    indexes.push(0..line.len(), &Index::of_text(line).unwrap(), line.len());
    let offset = channel.written_offset();
    let mut draft = Draft::new(&batch, update(offset)).unwrap();
    draft.index = indexes.finish(&batch.data).map(Arc::new);
    channel.append(&draft).unwrap().unwrap();
    offset
}

#[test]
fn a_frame_that_is_handed_over_is_the_frame_in_the_log() {
    let folder = tempfile::tempdir().unwrap();
    let channel = open(folder.path());
    assert!(!channel.wants_index());
    let unwanted = append_indexed(&channel, "[0]");
    let handover = channel.open_handover();
    let [passed, taken, later] = ["[1]", "[2]", "[3]"].map(|line| append_indexed(&channel, line));
    channel.sync().unwrap();
    assert!(handover.take(unwanted).is_none());

    let (handed, index) = handover.take(taken).unwrap();
    let read = Reader::new(channel.clone()).frame_or_gap_at(taken).unwrap();
    let Some(FrameOrGap::Frame(read)) = read else { panic!("the log lacks the frame") };
    assert_eq!((handed.header, &handed.batch), (read.header, &read.batch));
    assert_eq!(handed.update().unwrap(), update(taken));
    assert!(index.is_of(&handed.batch.data));
    assert!(handover.take(passed).is_none() && handover.take(taken).is_none());

    // A sink that lags far behind loses its frames.
    assert!(!handover.wants(1 << 30));
    assert!(handover.take(later).is_none());

    let later = append_indexed(&channel, "[4]");
    drop(handover);
    assert!(channel.open_handover().take(later).is_none());
}

#[test]
fn a_channel_reserves_little_space_until_events_come() {
    let folder = tempfile::tempdir().unwrap();
    let reserved_mib = || {
        let files = std::fs::read_dir(folder.path()).unwrap();
        files.map(|file| file.unwrap().metadata().unwrap().blocks() * 512).sum::<u64>() >> 20
    };
    drop(open(folder.path()));
    let channel = open(folder.path());
    assert_eq!(reserved_mib(), 4);
    let batch = Batch::new(Layout::Lines, "line\n".into(), HeaderBuf::default());
    channel.append(&Draft::new(&batch, update(1)).unwrap()).unwrap().unwrap();
    assert_eq!(reserved_mib(), 64);
}
