//! Counts a text's digits and marks in one pass. Most pieces of a line have too few of them to hold a
//! card number or an address, and need no search.

use std::ops::Range;

use super::detect::{CARD_DIGITS, Kind};
use super::escapes::ESCAPE_STARTS;

/// Each count has this many bits of one word, so that a byte costs one addition.
const COUNT_BITS: u32 = 12;
const COUNT_MAX: usize = (1 << COUNT_BITS) - 1;
/// An IPv6 address without `::` has at least this many colons.
const IPV6_COLONS_MIN: usize = 6;

#[derive(Clone, Copy)]
enum Class {
    Digit,
    Dot,
    Colon,
    At,
    EscapeStart,
}

/// What each byte adds to the counts.
static WEIGHTS: [u64; 256] = {
    let classes: [(Class, &[u8]); 5] = [
        (Class::Digit, b"0123456789"),
        (Class::Dot, b"."),
        (Class::Colon, b":"),
        (Class::At, b"@"),
        (Class::EscapeStart, &ESCAPE_STARTS),
    ];
    let mut weights = [0; 256];
    let mut rest = classes.as_slice();
    while let [(class, bytes), later @ ..] = rest {
        let mut at = 0;
        while at < bytes.len() {
            weights[bytes[at] as usize] = 1 << (*class as u32 * COUNT_BITS);
            at += 1;
        }
        rest = later;
    }
    weights
};

#[derive(Clone, Copy, Default)]
pub struct Census(u64);

impl Census {
    /// A text that is too long to be counted gets the highest counts, and so is always searched.
    #[inline(always)]
    pub fn of(text: &[u8]) -> Self {
        if text.len() > COUNT_MAX {
            return Self(u64::MAX);
        }
        Self(text.iter().map(|byte| WEIGHTS[usize::from(*byte)]).sum())
    }

    /// Does what `of` does, for a span of a line. Most keys and values are short, and are counted
    /// as a block in which the bytes after them are zeros, since a loop of their length is slower.
    #[inline(always)]
    pub fn of_span(line: &[u8], span: Range<usize>) -> Self {
        match line[span.start..].first_chunk() {
            Some(block) if (1..=size_of::<u128>()).contains(&span.len()) => {
                let mask = u128::MAX >> (u128::BITS as usize - 8 * span.len());
                Self::of(&(u128::from_le_bytes(*block) & mask).to_le_bytes())
            }
            _ => Self::of(&line[span]),
        }
    }

    #[inline(always)]
    fn count(self, class: Class) -> usize {
        (self.0 >> (class as u32 * COUNT_BITS)) as usize & COUNT_MAX
    }

    #[inline(always)]
    pub fn may_have_escapes(self) -> bool {
        self.count(Class::EscapeStart) > 0
    }

    /// Returns false if the counted text, as it is written, can hold no value of any kind.
    #[inline(always)]
    pub fn may_have_any_kind(self) -> bool {
        (self.count(Class::Digit) >= CARD_DIGITS.start)
            | (self.count(Class::At) > 0)
            | (self.count(Class::Dot) >= 3)
            | (self.count(Class::Colon) >= 2)
    }

    /// Returns false if `text`, which is the counted text, can hold no value of this kind.
    #[inline(always)]
    pub fn may_have(self, kind: Kind, text: &[u8]) -> bool {
        match kind {
            Kind::Card => self.count(Class::Digit) >= CARD_DIGITS.start,
            Kind::Email => self.count(Class::At) > 0,
            Kind::Ip => {
                let colons = self.count(Class::Colon);
                (self.count(Class::Dot) >= 3 && self.count(Class::Digit) >= 4)
                    || colons >= IPV6_COLONS_MIN
                    || (colons >= 2 && text.windows(2).any(|pair| pair == b"::"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_in_which_a_search_finds_something_is_never_passed_over() {
        let parts = "4222222222222 4111 1111 1.2.3.4 1.2 ::1 1:2:3 a@b.de . : @ - 1 f x #012";
        let parts = Vec::from_iter(parts.split(' ').chain([" "]));
        let mut rng = fastrand::Rng::with_seed(1);
        let random =
            |_| String::from_iter((0..rng.usize(..8)).map(|_| parts[rng.usize(..parts.len())]));
        let long =
            [COUNT_MAX - 12, COUNT_MAX].map(|zeros| "0".repeat(zeros - 1) + " 4222222222222");
        let rare = ["1:2:3:4:5:6:7:8", "1:2:3:4:5:6:1.2.3.4"].map(str::to_owned);
        let mut found = [0; 3];
        for text in (0..5000).map(random).chain(long).chain(rare) {
            let line = format!("1.{text}:1.2.3.4 a@b.de 4222222222222");
            let census = Census::of_span(line.as_bytes(), 2..2 + text.len());
            assert_eq!(census.0, Census::of(text.as_bytes()).0, "{text}");
            for (kind, count) in [Kind::Card, Kind::Email, Kind::Ip].into_iter().zip(&mut found) {
                kind.find(text.as_bytes(), b"", |_| {
                    assert!(census.may_have(kind, text.as_bytes()), "{text}");
                    assert!(census.may_have_any_kind(), "{text}");
                    *count += 1;
                });
            }
        }
        assert!(found.iter().all(|count| *count > 100), "{found:?}");
    }
}
