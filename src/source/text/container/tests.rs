use std::path::Path;

use super::add_container_headers;
use crate::event::HeaderBuf;
use crate::source::text::multiline::Multiline;
use crate::source::text::{Cut, LineRules, LineSplitter};

fn rules(start: Option<&str>) -> LineRules {
    let multiline = start.map(|start| Multiline::Start(start.parse().unwrap()));
    LineRules { is_container_log: true, multiline, max_line: 200, ..LineRules::default() }
}

/// Each piece is `second stream tag text`.
fn cri(pieces: &[&str]) -> String {
    let line = |piece: &&str| format!("1970-01-01T00:00:0{}Z{}\n", &piece[..1], &piece[1..]);
    pieces.iter().map(line).collect()
}

/// The events, and how many bytes are taken.
fn cut(rules: &LineRules, text: &str, cut: Cut) -> (Vec<String>, usize) {
    let mut splitter = LineSplitter::holding(rules.clone(), text.as_bytes());
    let show = |event: crate::event::Event<'_>| {
        let values =
            event.headers().map(|(_, value)| value).chain(event.rejected.map(str::as_bytes));
        let words: Vec<_> = values.chain([event.body]).map(String::from_utf8_lossy).collect();
        words.join(" ")
    };
    (splitter.cut(cut).batch.iter().map(show).collect(), splitter.position().offset as usize)
}

#[test]
fn pieces_and_stack_traces_are_joined_within_their_stream() {
    let text = cri(&[
        "1 stderr F E one",
        "1 stdout P O tw",
        "1 stderr P  a",
        "2 stdout F o\r",
        "2 stderr F t b",
        "2 stdout F",
    ]);
    assert_eq!(
        cut(&rules(None), &text, Cut::Paused).0,
        ["1000 stderr E one", "1000 stdout O two", "1000 stderr  at b", "2000 stdout "]
    );
    let joining = rules(Some("^[EO] "));
    assert_eq!(
        cut(&joining, &text, Cut::Paused).0,
        ["1000 stderr E one\n at b", "1000 stdout O two\n"]
    );
    assert_eq!(cut(&joining, &text, Cut::Flowing), (vec![], 0));
}

#[test]
fn dockers_lines_are_read_and_others_rejected() {
    let line = |log| {
        format!("{{\"log\":\"{log}\",\"stream\":\"stdout\",\"time\":\"1970-01-01T00:00:01.5Z\"}}\n")
    };
    let text = line(r"\u003ca") + &line(r"b\n") + "plain\n\n" + &line("cut");
    let whole = ["1500 stdout <ab", "not_container_log plain"];
    assert_eq!(cut(&rules(None), &text, Cut::Paused).0, whole);
    assert_eq!(cut(&rules(None), &text, Cut::End).0[2], "1500 stdout true cut");
}

#[test]
fn nothing_is_held_without_limit() {
    let prompt = cri(&["1 stderr P name?", "2 stdout F a", "4 stdout F b"]);
    assert_eq!(cut(&rules(None), &prompt, Cut::Flowing).0[0], "1000 stderr true name?");
    let crash = cri(&["1 stdout P Migrating", "1 stderr F panic"]);
    assert_eq!(cut(&rules(None), &crash, Cut::Flowing), (vec![], 0));
    let sent = ["1000 stdout true Migrating", "1000 stderr panic"];
    assert_eq!(cut(&rules(None), &crash, Cut::Paused).0, sent);
    let busy = cri(&["1 stderr P name?"]) + &cri(&["1 stdout F a"]).repeat(100);
    assert_eq!(cut(&rules(None), &busy, Cut::Flowing).1, busy.len());
    let long =
        cri(&[&format!("1 stdout P {}", "x".repeat(150))]).repeat(2) + &cri(&["1 stdout F y"]);
    let xs = "x".repeat(150);
    let expected = [format!("1000 stdout true {xs}"), format!("1000 stdout {xs}y")];
    assert_eq!(cut(&rules(None), &long, Cut::Flowing).0, expected);
}

#[test]
fn reading_on_from_any_cursor_gives_the_same_events() {
    let mut rng = fastrand::Rng::with_seed(4);
    for round in 0..300 {
        let piece = |number: u32| {
            let stream = ["out", "err"][rng.usize(..2)];
            let tag = ["P", "F", "F"][rng.usize(..3)];
            cri(&[&format!("{} std{stream} {tag} {}{number}", number / 4, rng.char('a'..='b'))])
        };
        let (text, rules): (String, _) =
            ((0..40).map(piece).collect(), rules((round % 2 == 0).then_some("^a")));
        let mut found = Vec::new();
        let mut cursor = 0;
        let mut written = 0;
        while written < text.len() {
            written = text.len().min(written + rng.usize(..200));
            let end = if written == text.len() { Cut::End } else { Cut::Flowing };
            let (events, taken) = cut(&rules, &text[cursor..written], end);
            found.extend(events);
            cursor += taken;
        }
        assert_eq!(found, cut(&rules, &text, Cut::End).0, "{text}");
    }
}

#[test]
fn the_path_names_the_container() {
    let id = "0a".repeat(32);
    let uid = "123e4567-e89b-12d3-a456-426614174000";
    for (path, expected) in [
        (
            format!("/pods/shop_web-1_{uid}/app/0.log.20250305-185500.gz"),
            "namespace=shop pod=web-1 container=app".to_owned(),
        ),
        (
            format!("/containers/web-1_shop_my-app-{id}.log"),
            format!("pod=web-1 namespace=shop container=my-app container_id={id}"),
        ),
        (format!("/docker/{id}/{id}-json.log.1"), format!("container_id={id}")),
        ("/var/log/app.log".to_owned(), String::new()),
    ] {
        let mut headers = HeaderBuf::default();
        add_container_headers(&mut headers, Path::new(&path));
        let pairs = headers.view().iter().map(|(name, it)| format!("{name}={}", it.escape_ascii()));
        assert_eq!(pairs.collect::<Vec<_>>().join(" "), expected);
    }
}
