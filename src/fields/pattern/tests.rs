use super::{GaveUp, Pattern};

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
fn a_mistake_is_explained() {
    assert!("(a".parse::<Pattern>().unwrap_err().contains("parenthesis"));
}
