//! Headers, which stay in their encoded form: a name and then its value, each after its length. No
//! name occurs twice.

use crate::base::varint;

#[derive(Clone, Copy, Debug, Default)]
pub struct Headers<'a>(&'a [u8]);

impl<'a> Headers<'a> {
    pub fn from_encoded(encoded: &'a [u8]) -> Self {
        Self(encoded)
    }

    pub fn encoded(self) -> &'a [u8] {
        self.0
    }

    #[inline(always)]
    pub fn get(self, name: &str) -> Option<&'a [u8]> {
        self.get_raw(name.as_bytes())
    }

    /// Returns the value of a header. The search is always inlined, so that a constant name is compared
    /// without a call.
    #[inline(always)]
    pub(super) fn get_raw(mut self, name: &[u8]) -> Option<&'a [u8]> {
        loop {
            let found = varint::take_bytes(&mut self.0)?;
            let value = varint::take_bytes(&mut self.0)?;
            if found == name {
                return Some(value);
            }
        }
    }

    /// Returns each name and value. The header that holds the facts is left out, as its name is not
    /// UTF-8.
    pub fn iter(self) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        self.pairs().filter_map(|(name, value)| Some((str::from_utf8(name).ok()?, value)))
    }

    /// Returns whether every value that `iter` gives is ASCII. This is much quicker than `iter`.
    #[inline]
    pub fn has_ascii_values(self) -> bool {
        self.pairs().all(|(name, value)| value.is_ascii() || str::from_utf8(name).is_err())
    }

    #[inline]
    fn pairs(mut self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        std::iter::from_fn(move || {
            Some((varint::take_bytes(&mut self.0)?, varint::take_bytes(&mut self.0)?))
        })
    }
}

/// Owned headers. All encoded headers are built with this type.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HeaderBuf(Vec<u8>);

impl HeaderBuf {
    #[inline]
    pub fn view(&self) -> Headers<'_> {
        Headers(&self.0)
    }

    /// Removes all headers, and keeps the memory for the next event's.
    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Sets a header, and replaces any header of the same name.
    pub fn set(&mut self, name: &str, value: &[u8]) {
        self.set_raw(name.as_bytes(), value);
    }

    pub(super) fn set_raw(&mut self, name: &[u8], value: &[u8]) {
        self.remove_raw(name);
        varint::put_bytes(&mut self.0, name);
        varint::put_bytes(&mut self.0, value);
    }

    /// Sets each of `others`, and replaces any headers of the same names.
    pub fn set_all(&mut self, others: &Self) {
        others.view().iter().for_each(|(name, value)| self.set(name, value));
    }

    #[inline(always)]
    pub fn set_if_absent(&mut self, name: &str, value: &[u8]) {
        if self.view().get(name).is_none() {
            self.push_new(name, value);
        }
    }

    /// Adds each header of `others` whose name is neither here already nor in `unwanted`.
    #[inline]
    pub fn add_missing(&mut self, others: Headers<'_>, unwanted: Headers<'_>) {
        // `others` repeats no name, so searching only the earlier headers keeps the time linear.
        let earlier_len = self.0.len();
        for (name, value) in others.pairs() {
            if Headers(&self.0[..earlier_len]).get_raw(name).is_none()
                && unwanted.get_raw(name).is_none()
            {
                varint::put_bytes(&mut self.0, name);
                varint::put_bytes(&mut self.0, value);
            }
        }
    }

    /// Adds a header without searching for its name, which the caller must know to be absent.
    #[inline(always)]
    pub fn push_new(&mut self, name: &str, value: &[u8]) {
        varint::put_bytes(&mut self.0, name.as_bytes());
        varint::put_bytes(&mut self.0, value);
    }

    pub fn remove(&mut self, name: &str) {
        self.remove_raw(name.as_bytes());
    }

    fn remove_raw(&mut self, name: &[u8]) {
        let mut rest = &self.0[..];
        loop {
            let start = self.0.len() - rest.len();
            let Some(found) = varint::take_bytes(&mut rest) else { return };
            let Some(_value) = varint::take_bytes(&mut rest) else { return };
            if found == name {
                let end = self.0.len() - rest.len();
                self.0.drain(start..end);
                return;
            }
        }
    }
}

impl From<Headers<'_>> for HeaderBuf {
    fn from(headers: Headers<'_>) -> Self {
        Self(headers.0.to_vec())
    }
}
