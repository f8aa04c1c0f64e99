//! Finds the ordinals of terms or numbers by their hashes.
//!
//! Filling a large dictionary waits mostly for memory. Unlike a general hash table, this one needs a single read for a
//! term, and can start that read early. A million terms from six segments take a quarter of the time.

use super::prefetch;

const EMPTY: u32 = u32::MAX;
const MIN_SLOTS: usize = 8;
/// How many terms ahead to start reading.
pub const LOOKAHEAD: usize = 16;

/// Probes linearly. An ordinal is below the number of slots, so the bits above it hold more of its hash.
#[derive(Debug, Default)]
pub struct OrdinalTable {
    slots: Vec<u32>,
    len: u32,
}

impl OrdinalTable {
    #[inline]
    pub fn prefetch(&self, hash: u64) {
        prefetch::at(&self.slots, self.home(hash));
    }

    #[inline]
    pub fn find(&self, hash: u64, is_term: impl Fn(u32) -> bool) -> Option<u32> {
        let mut place = self.home(hash);
        loop {
            let slot = self.slots.get(place).filter(|&&slot| slot != EMPTY)?;
            let ordinal = slot ^ self.tag(hash);
            if ordinal < self.len && is_term(ordinal) {
                return Some(ordinal);
            }
            place = (place + 1) & self.mask();
        }
    }

    /// Adds the next ordinal, for which there must be room.
    #[inline]
    pub fn push(&mut self, hash: u64) -> u32 {
        self.place(self.len, hash);
        self.len += 1;
        self.len - 1
    }

    /// Makes room for one more ordinal. `hash_of` knows those so far.
    #[inline]
    pub fn make_room(&mut self, hash_of: impl Fn(u32) -> u64) {
        if self.len as usize >= self.slots.len() / 4 * 3 {
            self.rebuild(MIN_SLOTS.max(2 * self.slots.len()), hash_of);
        }
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&*self.slots)
    }

    /// `slots` is a power of two.
    #[cold]
    pub fn rebuild(&mut self, slots: usize, hash_of: impl Fn(u32) -> u64) {
        drop(std::mem::take(&mut self.slots));
        self.slots = vec![EMPTY; slots];
        for ordinal in 0..self.len {
            self.prefetch(hash_of((self.len - 1).min(ordinal + LOOKAHEAD as u32)));
            self.place(ordinal, hash_of(ordinal));
        }
    }

    #[inline]
    fn place(&mut self, ordinal: u32, hash: u64) {
        let mut place = self.home(hash);
        while self.slots[place] != EMPTY {
            place = (place + 1) & self.mask();
        }
        self.slots[place] = self.tag(hash) | ordinal;
    }

    fn mask(&self) -> usize {
        self.slots.len().saturating_sub(1)
    }

    fn home(&self, hash: u64) -> usize {
        hash as usize & self.mask()
    }

    fn tag(&self, hash: u64) -> u32 {
        (hash >> 32) as u32 & !(self.mask() as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::hash_term;

    #[test]
    fn it_finds_what_it_holds_even_if_hashes_collide() {
        for kept_bits in [u64::MAX, 0xf, 0] {
            let hash = |ordinal: u32| hash_term(&ordinal.to_string()) | !kept_bits;
            let mut table = OrdinalTable::default();
            for len in 0..200 {
                let found = (0..=len).map(|wanted| table.find(hash(wanted), |ordinal| ordinal == wanted));
                assert!(found.eq((0..len).map(Some).chain([None])));
                table.make_room(hash);
                table.push(hash(len));
            }
        }
    }
}
