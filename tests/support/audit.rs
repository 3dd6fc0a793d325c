//! The check behind every exactly-once claim.

use std::collections::HashMap;

/// Panics unless the objects hold every sent line once, in any order, and nothing else.
#[track_caller]
pub fn audit(sent: &[u8], objects: &[Vec<u8>]) {
    assert!(
        objects.iter().all(|object| object.ends_with(b"\n")),
        "an object is empty or ends in mid-line"
    );
    if objects.concat() == sent {
        return;
    }
    let mut balance = HashMap::<&[u8], i64>::new();
    for line in sent.split_inclusive(|&byte| byte == b'\n') {
        *balance.entry(line).or_default() += 1;
    }
    let mut torn = 0;
    for line in objects.iter().flat_map(|object| object.split_inclusive(|&byte| byte == b'\n')) {
        match balance.get_mut(line) {
            Some(count) => *count -= 1,
            None => torn += 1,
        }
    }
    let lost: i64 = balance.values().filter(|count| **count > 0).sum();
    let repeated: i64 = balance.values().filter(|count| **count < 0).sum();
    assert_eq!(
        (lost, -repeated, torn),
        (0, 0, 0),
        "lost, repeated and torn of {} lines",
        balance.len()
    );
}
