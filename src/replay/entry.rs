//! Decides which of its source's interceptors a replayed record must still go through.
//!
//! The record lists the steps that it has been through. The user may have changed the chain since,
//! so steps are matched by id and not by position.

use crate::interceptor::{BOUNDARY_KIND, kind_of};

/// The interceptors that leave the body alone, and whose outcome depends only on the event. If the
/// user has changed such an interceptor, its new version can run on the record again.
const READERS: &[&str] = &["regex_filter", "regex_extractor", "event_time", "json", "drop"];
/// The interceptors that leave the body alone, and can safely run again as long as they are
/// unchanged.
pub const STAMPS: &[&str] = &["timestamp", "host", "static", "uuid", "remove_header"];

/// Returns the indices in `chain` of the steps that are still to run, or else why the record cannot
/// be replayed.
pub fn steps_to_run(passed: &[String], chain: &[&str]) -> Result<Vec<usize>, String> {
    let unchanged = passed.iter().zip(chain).take_while(|(old, new)| old == new).count();
    for old in &passed[unchanged..] {
        let kind = kind_of(old);
        let is_kept = chain[unchanged..].contains(&old.as_str());
        let can_run_again =
            kind == BOUNDARY_KIND || READERS.contains(&kind) || (STAMPS.contains(&kind) && is_kept);
        if !can_run_again {
            let number = unchanged + 1;
            let first_changed = kind_of(&passed[unchanged]);
            return Err(format!(
                "a `{kind}` interceptor has already changed them, so it and all before it must stay \
                 as they were, but interceptor {number} (then `{first_changed}`) is different now; \
                 put those back, and add the mend after them"
            ));
        }
    }
    Ok((unchanged..chain.len()).collect())
}

/// The readers that set headers, which would outlast a change to the reader.
pub const HEADER_SETTERS: &[&str] = &["regex_extractor", "event_time", "json"];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_the_step_that_differs() {
        let passed = ["event_time:1", "columns:1"].map(str::to_owned);
        let why = steps_to_run(&passed, &["event_time:2", "columns:1"]).unwrap_err();
        assert!(why.contains("interceptor 1 (then `event_time`) is different"), "{why}");
    }

    #[test]
    fn no_step_that_changed_an_event_runs_again() {
        for (passed, chain, expected) in [
            ("", "json:2 columns:2", Some(vec![0, 1])),
            ("columns:1", "columns:1 json:1 json:2", Some(vec![1, 2])),
            ("columns:1", "columns:2", None),
            ("columns:1", "json:1 columns:1", None),
            ("host:1 event_time:1", "json:1 host:1 event_time:2", Some(vec![0, 1, 2])),
            ("static:1", "static:2", None),
        ] {
            let ids: Vec<_> = passed.split_whitespace().map(str::to_owned).collect();
            let steps = steps_to_run(&ids, &chain.split_whitespace().collect::<Vec<_>>());
            assert_eq!(steps.ok(), expected, "{passed} into {chain}");
        }
    }
}
