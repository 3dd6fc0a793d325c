//! Where a record enters its source's interceptors.
//!
//! The record lists the steps that it has been through. The mended chain may have others, so they
//! are matched by id and not by place.

use crate::interceptor::kind_of;
use crate::sink::rejected::Trail;

/// These leave the body alone, and what they set follows from it. A mended one can run in the place
/// of the old.
const READERS: &[&str] = &["regex_filter", "regex_extractor", "event_time", "json", "drop"];
/// These leave the body alone, and running one again unchanged does no harm.
const STAMPS: &[&str] = &["timestamp", "host", "static", "uuid", "remove_header"];

/// The indices in `chain` of the steps that are still to run, or why that cannot be told.
pub fn steps_to_run(trail: &Trail, chain: &[&str]) -> Result<Vec<usize>, String> {
    let shared = trail.passed.iter().zip(chain).take_while(|(old, new)| old == new).count();
    for old in &trail.passed[shared..] {
        let kind = kind_of(old);
        let is_kept = chain[shared..].contains(&old.as_str());
        let can_run_again = READERS.contains(&kind) || (STAMPS.contains(&kind) && is_kept);
        if !can_run_again {
            return Err(format!(
                "a `{kind}` interceptor has already changed them, and it or one before it is \
                 different now; put those back as they were, and add the mend after them"
            ));
        }
    }
    let mut steps: Vec<_> = (shared..chain.len()).collect();
    for mask in &trail.masks {
        let place = steps.iter().position(|&step| chain[step] == mask).ok_or(
            "a `search_replace` or a `redact` has already changed them, and is different now; \
             put it back as it was",
        )?;
        let is_rewriting = |&step: &usize| {
            let kind = kind_of(chain[step]);
            !READERS.contains(&kind) && !STAMPS.contains(&kind)
        };
        if trail.anchored && steps[..place].iter().any(is_rewriting) {
            return Err("a mask with `^`, `$`, `field` or `keys` changed them before a step that \
                        rewrites the body had its turn; send their lines again from their origin"
                .to_owned());
        }
        steps.remove(place);
    }
    Ok(steps)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn steps(passed: &str, masks: &str, anchored: bool, chain: &str) -> Option<Vec<usize>> {
        let list = |ids: &str| ids.split_whitespace().map(str::to_owned).collect();
        let trail =
            Trail { passed: list(passed), masks: list(masks), anchored, ..Trail::default() };
        steps_to_run(&trail, &chain.split_whitespace().collect::<Vec<_>>()).ok()
    }

    #[test]
    fn no_step_that_changed_an_event_runs_again() {
        let mask = "search_replace:1";
        for (passed, masks, chain, expected) in [
            ("", "", "json:2 columns:2", Some(vec![0, 1])),
            ("columns:1", "", "columns:1 json:1 json:2", Some(vec![1, 2])),
            ("columns:1", "", "columns:2", None),
            ("columns:1", "", "json:1 columns:1", None),
            ("host:1 event_time:1", "", "json:1 host:1 event_time:2", Some(vec![0, 1, 2])),
            ("static:1", "", "static:2", None),
            ("", mask, "columns:2 search_replace:1 search_replace:1", Some(vec![0, 2])),
            ("", mask, "columns:2 search_replace:2", None),
        ] {
            assert_eq!(steps(passed, masks, false, chain), expected, "{passed} into {chain}");
        }
        assert_eq!(steps("", mask, true, "json:2 search_replace:1"), Some(vec![0]));
        assert_eq!(steps("", mask, true, "columns:2 search_replace:1"), None);
    }
}
