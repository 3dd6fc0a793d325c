use super::{Budget, GaveUp, Pattern};

fn pattern(text: &str) -> Pattern {
    text.parse().unwrap()
}

#[test]
fn both_engines_find_groups_past_bytes_that_are_not_utf8() {
    for text in ["^(?<key>[^,]*),(x)?", "^(?<key>[^,]*)(?=,),(x)?"] {
        let pattern = pattern(text);
        assert_eq!(pattern.group_names(), [None, Some("key"), None]);
        let mut searcher = pattern.searcher();
        let groups = searcher.first(b"caf\xe9,1").unwrap().unwrap();
        assert_eq!(groups, [Some(0..5), Some(0..4), None]);
        assert_eq!(searcher.first(b"none"), Ok(None));
    }
}

#[test]
fn a_whole_match_tries_every_alternative() {
    let whole = pattern("a|ab").whole().unwrap();
    assert_eq!([&b"ab"[..], b"abc"].map(|text| whole.is_match(text)), [Ok(true), Ok(false)]);
}

#[test]
fn giving_up_is_not_a_miss() {
    let costly = pattern(r"^(a|aa|(?=a)a)*\1[^ab]");
    assert_eq!(costly.is_match(format!("{}bc", "a".repeat(60)).as_bytes()), Err(GaveUp));
}

#[test]
#[ignore = "runs searches until their time is up, which is slow"]
fn one_budget_covers_every_start_and_every_match_of_a_line() {
    let email = pattern(r"(?<!\\)[A-Za-z0-9._%+-]+@\w+");
    let long = "a".repeat(512 << 10);
    assert_eq!(email.is_match(long.as_bytes()), Err(GaveUp));
    assert_eq!(email.is_match(b"to bob@example"), Ok(true));
    // Each search runs to the line's end before it settles for one letter.
    let rescanning = pattern(".*[^a]|a");
    let budget = Budget::for_line(long.as_bytes());
    assert_eq!(rescanning.searcher().each(long.as_bytes(), &budget, |_, _| Ok(())), Err(GaveUp));
}

#[test]
fn a_mistake_is_explained() {
    assert!("(a".parse::<Pattern>().unwrap_err().contains("parenthesis"));
}
