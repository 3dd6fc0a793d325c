//! The stored form of the state.

use serde::{Deserialize, Serialize};

use super::{Bucket, Entry, Intent, ObjectState, Output, Schema};
use crate::base::tagged;
use crate::channel::Extent;
use crate::sink::ledger::SinkState;
use crate::store::Fingerprint;

fn large_intent() -> Intent {
    let rejected = Some("bad_timestamp".to_owned());
    let mut intent = Intent {
        output: 300,
        bucket: Bucket { stem: "a/".repeat(300), suffix: ".gz".into(), rejected },
        events: u64::MAX,
        body_bytes: u64::MAX,
        first_arrival_ms: i64::MAX,
        attempts: vec![Fingerprint { len: u64::MAX, crc: u32::MAX }],
        ..Intent::default()
    };
    for frame in 0..100 {
        intent.extents.push(Extent { frame: frame << 40, start: 1 << 20, end: 1 << 21 });
    }
    intent
}

/// Room is reserved by this estimate, and a full disk can drain only if that room is enough.
#[test]
fn an_intent_takes_no_more_than_its_estimate() {
    let mut state = ObjectState::default();
    let before = tagged::encode(&state).unwrap().len();
    state.intents.insert(u64::MAX, large_intent());
    let stored = tagged::encode(&state).unwrap().len() - before;
    assert!(stored <= large_intent().size_bytes(), "{stored} bytes");
}

#[test]
fn a_stored_intent_is_read_by_a_type_with_one_more_field() {
    #[derive(Serialize, Deserialize)]
    struct Later {
        #[serde(default)]
        added: Option<u64>,
        bucket: Bucket,
    }
    let later: Later = tagged::decode(&tagged::encode(&large_intent()).unwrap()).unwrap();
    assert_eq!((later.added, later.bucket), (None, large_intent().bucket));
}

#[test]
fn an_entry_that_does_not_fit_the_state_is_refused() {
    let mut state = ObjectState::default();
    let mut apply = |entry| state.apply(entry, Default::default(), &Default::default());
    assert!(apply(Entry::Done { number: 1 }).is_err());
    apply(Entry::Seal { number: 1, intent: large_intent() }).unwrap();
    assert!(apply(Entry::Seal { number: 1, intent: large_intent() }).is_err());
}

#[test]
fn only_the_schemas_of_the_config_and_of_unfinished_objects_are_kept() {
    let mut state = ObjectState::default();
    let mut apply = |entry| state.apply(entry, Default::default(), &Default::default()).unwrap();
    for version in 1..=4 {
        apply(Entry::Schema(Schema { version, format: version.to_string() }));
        apply(Entry::Output(Output { destination: Default::default(), schema: version }));
    }
    apply(Entry::Current { outputs: vec![0] });
    apply(Entry::Seal { number: 1, intent: Intent { output: 2, ..Intent::default() } });
    apply(Entry::ForgetUnusedSchemas);
    let formats = state.outputs.iter().map(|output| &*state.schema(output.schema).format);
    assert_eq!(formats.collect::<Vec<_>>(), ["1", "1", "3", "1"]);
    assert_eq!(state.schemas.len(), 2);
    assert_eq!(state.find_schema("4".to_owned()).0, 5, "a version is never used again");
}
