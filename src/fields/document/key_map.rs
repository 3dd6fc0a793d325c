//! A map from the keys of JSON objects, which is asked about every key of every line.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;

use super::index::NodeId;
use super::read::Document;
use super::text::unescaped;

/// A key of up to this many bytes fits in two words together with its length.
const SHORT_BYTES_MAX: usize = 15;
/// The table of short keys is this sparse, so that a search seldom needs a second step.
const SLOTS_A_KEY_MIN: usize = 8;
/// No key has these words, since the last byte is a key's length.
const EMPTY: ShortKey = [u64::MAX; 2];
/// For each length of a short key, the mask of its bytes.
const MASKS: [ShortKey; SHORT_BYTES_MAX + 1] = {
    let mut masks = [[0; 2]; _];
    let mut len = 0;
    while len < masks.len() {
        let mask = (1u128 << (8 * len)) - 1;
        masks[len] = [mask as u64, (mask >> 64) as u64];
        len += 1;
    }
    masks
};

type ShortKey = [u64; 2];

/// Gives each key a number, which is the index of something that the owner keeps.
#[derive(Clone, Debug, Default)]
pub struct KeyMap {
    /// The short keys, by open addressing. They are hashed and compared as numbers, which needs no
    /// loop and no call. The length is zero or a power of two.
    slots: Vec<(ShortKey, usize)>,
    short_keys: usize,
    /// The factor of the hash. It is random, so that no input can make its keys collide.
    factor: u64,
    long: HashMap<Box<[u8]>, usize>,
}

impl KeyMap {
    pub fn insert(&mut self, key: &[u8], number: usize) {
        if key.len() > SHORT_BYTES_MAX {
            self.long.insert(key.into(), number);
            return;
        }
        self.short_keys += 1;
        if self.slots.len() < self.short_keys * SLOTS_A_KEY_MIN {
            let len = (self.short_keys * SLOTS_A_KEY_MIN).next_power_of_two();
            let old = std::mem::replace(&mut self.slots, vec![(EMPTY, 0); len]);
            self.factor = RandomState::default().hash_one(len) | 1;
            old.into_iter()
                .filter(|(key, _)| *key != EMPTY)
                .for_each(|(key, at)| self.put(key, at));
        }
        self.put(short_key(key), number);
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty() && self.long.is_empty()
    }

    pub fn get(&self, key: &[u8]) -> Option<usize> {
        if key.len() <= SHORT_BYTES_MAX {
            self.get_short(short_key(key))
        } else {
            self.long.get(key).copied()
        }
    }

    /// Returns the number of a member's key.
    #[inline(always)]
    pub fn get_member(&self, json: Document<'_, '_>, member: NodeId) -> Option<usize> {
        let node = &json.nodes[member];
        // A node's `key_len` counts the two quotes.
        let len = (node.key_len as usize).wrapping_sub(2);
        let start = node.start as usize + 1;
        // The key is read with whatever follows it, since a copy of its length costs a call.
        if len <= SHORT_BYTES_MAX
            && !node.is_key_escaped
            && let Some(bytes) = json.text.get(start..start + size_of::<ShortKey>())
        {
            let word = |at: usize| u64::from_le_bytes(bytes.as_chunks().0[at]) & MASKS[len][at];
            return self.get_short([word(0), word(1) | (len as u64) << 56]);
        }
        let (written, is_escaped) = json.written_key(member);
        self.get_unusual(written, is_escaped)
    }

    #[inline(never)]
    fn get_unusual(&self, written: &[u8], is_escaped: bool) -> Option<usize> {
        if is_escaped { self.get(&unescaped(written)) } else { self.get(written) }
    }

    #[inline(always)]
    fn get_short(&self, key: ShortKey) -> Option<usize> {
        let mut at = self.hash(key);
        loop {
            let (known, number) = self.slots.get(at & self.slots.len().wrapping_sub(1))?;
            if known[0] == key[0] && known[1] == key[1] {
                return Some(*number);
            } else if known[1] == EMPTY[1] {
                return None;
            }
            at += 1;
        }
    }

    fn put(&mut self, key: ShortKey, number: usize) {
        let len = self.slots.len();
        let mut order = (self.hash(key)..).map(|at| at % len);
        let slot = order.find(|at| [EMPTY, key].contains(&self.slots[*at].0));
        self.slots[slot.expect("the table is never full")] = (key, number);
    }

    #[inline(always)]
    fn hash(&self, [first, second]: ShortKey) -> usize {
        let product =
            u128::from(first ^ self.factor) * u128::from(second ^ self.factor.swap_bytes());
        ((product >> 64) as u32 ^ (product as u64 >> 32) as u32) as usize
    }
}

fn short_key(key: &[u8]) -> ShortKey {
    let bytes = key.iter().rfold(0, |bytes, byte| bytes << 8 | u128::from(*byte));
    [bytes as u64, (bytes >> 64) as u64 | (key.len() as u64) << 56]
}
