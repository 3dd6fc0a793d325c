//! A map from the keys of JSON objects, which is asked about every key of every line.

use foldhash::HashMap;

use super::index::NodeId;
use super::read::Document;

/// A key of up to this many bytes fits in one number together with its length.
const SHORT_BYTES_MAX: usize = 15;
/// For each length of a short key, the mask of its bytes.
const MASKS: [u128; SHORT_BYTES_MAX + 1] = {
    let mut masks = [0; _];
    let mut len = 0;
    while len < masks.len() {
        masks[len] = (1 << (8 * len)) - 1;
        len += 1;
    }
    masks
};

/// Gives each key a number, which is the index of something that the owner keeps.
#[derive(Clone, Debug, Default)]
pub struct KeyMap {
    /// The `bit` of each key's length, which rules out most other keys without a search.
    lengths: u64,
    /// Short keys are hashed and compared as numbers, which needs no loop and no call.
    short: HashMap<u128, usize>,
    long: HashMap<Box<[u8]>, usize>,
}

impl KeyMap {
    pub fn insert(&mut self, key: &[u8], number: usize) {
        self.lengths |= bit(key.len());
        if key.len() <= SHORT_BYTES_MAX {
            self.short.insert(short_key(key), number);
        } else {
            self.long.insert(key.into(), number);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.lengths == 0
    }

    pub fn get(&self, key: &[u8]) -> Option<usize> {
        if key.len() <= SHORT_BYTES_MAX {
            self.short.get(&short_key(key)).copied()
        } else {
            self.long.get(key).copied()
        }
    }

    /// Returns the number of a member's key.
    #[inline(always)]
    pub fn get_member(&self, json: Document<'_, '_>, member: NodeId) -> Option<usize> {
        let node = &json.index.nodes[member];
        // A node's `key_len` counts the two quotes.
        let len = (node.key_len as usize).wrapping_sub(2);
        if !node.is_key_escaped {
            if self.lengths & bit(len) == 0 {
                return None;
            }
            // The key is read with whatever follows it, since a copy of its length costs a call.
            if len <= SHORT_BYTES_MAX
                && let Some(bytes) = json.text[node.start as usize + 1..].first_chunk()
            {
                let key = u128::from_le_bytes(*bytes) & MASKS[len] | (len as u128) << 120;
                return self.short.get(&key).copied();
            }
        }
        self.get(&json.key(member))
    }
}

fn short_key(key: &[u8]) -> u128 {
    let mut bytes = [0; 16];
    bytes[..key.len()].copy_from_slice(key);
    bytes[SHORT_BYTES_MAX] = key.len() as u8;
    u128::from_le_bytes(bytes)
}

/// Returns the bit that stands for a number in a mask. Numbers that are 64 apart share a bit.
#[inline(always)]
pub fn bit(number: usize) -> u64 {
    1 << (number % 64)
}
