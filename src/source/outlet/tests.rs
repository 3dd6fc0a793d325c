use std::sync::Arc;

use super::{Outlet, Routing, Rules, WriteQueue};
use crate::base::clock::SystemClock;
use crate::base::disk::LinuxDisk;
use crate::channel::{Change, Channel, Cursor, FrameOrGap, Position, Reader, Setup};
use crate::event::{Batch, HeaderBuf, Layout};
use crate::interceptor::Chain;
use crate::telemetry::{Role, Stats};

const KEY: &[u8] = b"input";

pub fn channel(name: &str, folder: &tempfile::TempDir) -> Arc<Channel> {
    let folder = folder.path().join(name);
    std::fs::create_dir(&folder).unwrap();
    let setup = Setup {
        disk: Arc::new(LinuxDisk),
        clock: Arc::new(SystemClock),
        folder,
        capacity: (1u64 << 20).into(),
        stats: Stats::new(Role::Channel, name),
    };
    Channel::open(setup, Position::default()).unwrap()
}

pub fn outlet(source: &str, channels: &[Arc<Channel>]) -> Arc<Outlet> {
    let interceptors = Chain::new(Vec::new()).unwrap();
    Arc::new(Outlet {
        stats: Stats::new(Role::Source, source),
        clock: Arc::new(SystemClock),
        rules: Rules::new(interceptors, Routing::default()).into(),
        channels: channels.to_vec(),
        counter: Default::default(),
    })
}

fn queue_into(channels: &[Arc<Channel>]) -> WriteQueue {
    WriteQueue::new(outlet("in", channels))
}

fn lines(text: &'static str) -> Batch {
    Batch::new(Layout::Lines, text.into(), HeaderBuf::default())
}

fn cursor_at(position: u64) -> Vec<Change> {
    vec![(KEY.to_vec(), Some(Cursor::at(position)))]
}

pub fn text_in(channel: &Arc<Channel>) -> String {
    channel.sync().unwrap();
    let mut reader = Reader::new(channel.clone());
    let mut text = String::new();
    let mut offset = channel.oldest_offset();
    while let Some(FrameOrGap::Frame(frame)) = reader.frame_or_gap_at(offset).unwrap() {
        text += str::from_utf8(&frame.batch.data).unwrap();
        offset = frame.header.end().offset;
    }
    text
}

#[test]
fn each_channel_gets_only_the_events_that_it_lacks() {
    let folder = tempfile::tempdir().unwrap();
    // The events are at 10, 20, 30 and 40, and the batch ends at 50.
    let cases = [
        (None, "a\nb\nc\nd\n"),
        (Some(10), "a\nb\nc\nd\n"),
        (Some(11), "b\nc\nd\n"),
        (Some(20), "b\nc\nd\n"),
        (Some(35), "d\n"),
        (Some(45), ""),
        (Some(50), ""),
        (Some(60), ""),
    ];
    let mut channels = Vec::new();
    for (number, (position, _)) in cases.iter().enumerate() {
        channels.push(channel(&number.to_string(), &folder));
        if let Some(position) = position {
            let mut queue = queue_into(&channels[number..]);
            queue.push(Batch::default(), cursor_at(*position));
            queue.flush().unwrap();
        }
    }

    let mut queue = queue_into(&channels);
    queue.push_cuttable(lines("a\nb\nc\nd\n"), cursor_at(50), |position| {
        [10, 20, 30, 40].partition_point(|event| *event < position) as u64
    });
    queue.flush().unwrap();

    for (channel, (position, lacked)) in channels.iter().zip(cases) {
        assert_eq!(text_in(channel), lacked, "from {position:?}");
        let end = channel.with_cursors(|cursors| cursors["in"][KEY].position);
        assert_eq!(Some(end), position.max(Some(50)));
    }
}

#[test]
#[should_panic(expected = "must raise their input's cursor")]
fn events_under_a_cursor_that_does_not_rise_are_a_bug() {
    let folder = tempfile::tempdir().unwrap();
    let mut queue = queue_into(&[channel("main", &folder)]);
    queue.push(lines("a\n"), cursor_at(1));
    queue.push(lines("b\n"), cursor_at(1));
    queue.flush().unwrap();
}
