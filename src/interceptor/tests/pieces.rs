//! Tests that sharing a batch among threads gives the same batch as one thread would make.

use super::*;
use crate::base::cores::{Permit, Permits};
use crate::event::Fact;
use crate::fields::document::Index;
use crate::interceptor::chain::pieces::{in_pieces, lines_of};

const LIST: &str = "{ type = 'drop', when = { field = 'n', matches = '70$' } }, \
    { type = 'static', key = 'late', value = 'yes', when = { field = 'n', at_least = 900 } }, \
    { type = 'regex_extractor', regex = '(?<five>55)' }, { type = 'timestamp' }, \
    { type = 'set', fields = { seen = true } }";

/// Returns permits for `count` threads, however many cores the machine has.
fn permits(count: u32) -> Vec<Permit> {
    static PLENTY: Permits = Permits::new(100);
    (0..count).map(|_| PLENTY.take()).collect()
}

#[test]
fn the_outcome_does_not_depend_on_the_threads() {
    let line = |n| if n % 97 == 0 { format!("broken {n}\n") } else { format!("{{\"n\":{n}}}\n") };
    let mut common = HeaderBuf::default();
    common.set_fact(Fact::Lines, "1 1000");
    let text: String = (1..=1000).map(line).collect();
    let batch = Batch::new(crate::event::Layout::Lines, text.into(), common);
    let chain = chain(LIST);
    let outcome = |pieces| {
        let mut pass = Pass { now_ms: NOW_MS, ..Pass::default() };
        let chain = chain.clone();
        let work = move |piece, pass: &mut Pass| chain.apply_here(piece, pass);
        let done = in_pieces(&batch, pieces, permits(pieces / 2), &mut pass, work).unwrap();
        let lines: Vec<_> = lines_of(&done).each(done.events).unwrap().collect();
        let rejected = done.iter().filter(|event| event.rejected.is_some());
        let rejected: Vec<_> = rejected.map(|event| event.lines().range().unwrap().0).collect();
        (show(&done), lines, rejected, pass.filtered, pass.unmatched)
    };
    let alone = outcome(1);
    assert_eq!(alone.0[990], "{\"n\":1000,\"seen\":true} late=yes timestamp=1700000000000");
    assert_eq!(alone.1, (1..=1000).filter(|n| n % 100 != 70 || *n == 970).collect::<Vec<_>>());
    assert_eq!((alone.2.clone(), alone.3), ((97..1000).step_by(97).collect(), 9));
    for pieces in [2, 3, 16] {
        assert_eq!(outcome(pieces), alone, "{pieces}");
    }
}

#[test]
fn the_index_of_a_batch_has_its_json_lines_and_no_other_text() {
    let line = |n| if n % 97 == 0 { format!("broken {n}\n") } else { format!("{{\"n\":{n}}}\n") };
    let text: String = (1..=1000).map(line).collect();
    let batch = Batch::new(crate::event::Layout::Lines, text.into(), HeaderBuf::default());
    let set = "{ type = 'set', fields = { seen = true } }";
    let with_time = format!(
        "{set}, {{ type = 'event_time', field = 'n', format = 'epoch_s', min_year = 1970 }}"
    );
    // Without a header the lines change their layout at the first rejection, and those before it move.
    for (list, pieces, indexed) in [(set, 1, 894), (&with_time, 1, 990), (&with_time, 7, 990)] {
        let chain = chain(list);
        let mut pass = Pass { wants_index: true, ..Pass::default() };
        let work = move |piece, pass: &mut Pass| chain.apply_here(piece, pass);
        let done = in_pieces(&batch, pieces, permits(pieces / 2), &mut pass, work).unwrap();
        let all = pass.index.unwrap();
        let mut next = 0;
        let mut load = |line: &[u8]| {
            let mut index = Index::default();
            all.load(line, &mut next, &mut index) && index.agrees_with(line)
        };
        let mut lines = Vec::from_iter(done.iter().map(|event| event.body));
        assert_eq!(lines.iter().filter(|line| load(line)).count(), indexed);
        lines.reverse();
        assert_eq!(lines.iter().filter(|line| load(line)).count(), indexed);
        let copy = lines[0].to_vec();
        assert!(!load(&copy) && !load(&lines[0][1..]) && !load(&lines[0][..3]));
    }
}

#[test]
fn one_piece_that_must_be_tried_again_holds_back_the_batch() {
    let batch = apply("", &["a", "b", "c"], HeaderBuf::default(), &mut Pass::default());
    let work = |piece: Batch, _: &mut Pass| match &piece.data[..] {
        b"b\n" => Err(TryAgain(anyhow::anyhow!("not now"))),
        _ => Ok(piece),
    };
    assert!(in_pieces(&batch, 3, permits(2), &mut Pass::default(), work).is_err());
}
