use super::{Usage, regex};
use crate::fields::pattern::Pattern;

#[test]
fn patterns_match_what_java_matches() {
    for (java, text, expected) in [
        (r"\d+", "٣4", Some("4")),
        (r"\w+", "é_a1", Some("_a1")),
        (r"a\sb", "a\u{a0}b", None),
        (r"[\w-.]+", "/a-b.c/", Some("a-b.c")),
        (r"[^\d,]+", "1,ab2", Some("ab")),
        (r"a.*", "ab\r", Some("ab")),
        (r"(?s)a.*", "ab\r", Some("ab\r")),
        (r"b$", "ab\r", Some("b")),
        (r"b$", "b\nc", None),
        (r"(?m)b$", "b\r\nc", Some("b")),
        (r"\<a\>\/", "<a>/", Some("<a>/")),
        (r"\Q1.+\E+", "11+ 1.++", Some("1.++")),
        (r"\p{Alpha}+\P{Digit}", "éab-", Some("ab-")),
        (r"\p{IsHan}+", "a中文", Some("中文")),
        (r"[[:digit:]]+", "1dig:", Some("dig:")),
        (r"[a-z&&[^b]]+", "bac", Some("ac")),
        (r"[+--~~]+", "a,-~", Some(",-~")),
        (r"a++a", "aaa", None),
        (r"(?U)\w+", "éa", Some("éa")),
        (r"(?iu)A(?<=a)(.)\1", "abb", Some("abb")),
        (r"\011\cA\h", "\t\x01 ", Some("\t\x01 ")),
    ] {
        let pattern: Pattern = regex(java, Usage::Replace).unwrap().parse().unwrap();
        let mut searcher = pattern.searcher();
        let found = searcher.first(text.as_bytes()).unwrap().and_then(|groups| groups[0].clone());
        assert_eq!(found.map(|range| &text[range]), expected, "{java}");
    }
    assert!(regex("(a", Usage::Find).is_err());
}
