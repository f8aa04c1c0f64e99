//! Dense codes for values of a domain that is too wide to index by.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use shardfold_model::Result;

use crate::data::{LOOKAHEAD, OrdinalTable};
use crate::limits::{Limits, Reservation};

#[derive(Debug)]
pub struct Interner {
    codes: OrdinalTable,
    values: Vec<i64>,
    hasher: RandomState,
    /// The latest block's values, with their hashes.
    hashed: Vec<(i64, u64)>,
    memory: Reservation,
}

impl Interner {
    pub fn new(limits: &Limits) -> Self {
        let (codes, hasher) = (OrdinalTable::default(), RandomState::default());
        Self { codes, values: Vec::new(), hasher, hashed: Vec::new(), memory: limits.reservation() }
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Replaces `codes` by those of `values`, counting up from zero for new values.
    pub fn intern_all(&mut self, values: impl ExactSizeIterator<Item = i64>, codes: &mut Vec<u32>) -> Result<()> {
        self.make_room(values.len())?;
        let Self { codes: table, values: known, hasher, hashed, .. } = self;
        hashed.clear();
        hashed.extend(values.map(|value| (value, hasher.hash_one(value))));
        codes.clear();
        codes.extend(hashed.iter().enumerate().map(|(place, &(value, hash))| {
            if let Some(&(_, later)) = hashed.get(place + LOOKAHEAD) {
                table.prefetch(later);
            }
            table.find(hash, |code| known[code as usize] == value).unwrap_or_else(|| {
                known.push(value);
                table.push(hash)
            })
        }));
        Ok(())
    }

    pub fn values(&self) -> &[i64] {
        &self.values
    }

    pub fn code(&self, value: i64) -> Option<u32> {
        self.codes.find(self.hasher.hash_one(value), |code| self.values[code as usize] == value)
    }

    fn make_room(&mut self, more: usize) -> Result<()> {
        let needed = self.len() + more;
        if needed > self.values.capacity() {
            // The table has two slots for each value, so that probes stay short.
            let capacity = super::index::addressable(needed)?.next_power_of_two();
            self.memory.set(capacity * (size_of::<i64>() + 2 * size_of::<u32>()))?;
            self.values.reserve_exact(capacity - self.len());
            self.codes.rebuild(2 * capacity, |code| self.hasher.hash_one(self.values[code as usize]));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::prelude::*;

    use super::*;
    use crate::limits::MemoryPool;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(32) })]

        #[test]
        fn codes_count_up_in_the_order_of_first_appearance(
            blocks in prop::collection::vec(prop::collection::vec(-300..300i64, 0..200), 0..8),
            shift in 0..54u32,
        ) {
            let (mut interner, mut codes) = (Interner::new(&Limits::new(MemoryPool::new(1 << 20), None)), Vec::new());
            let distinct = blocks.iter().flatten().map(|value| value << shift).unique().collect_vec();
            for block in &blocks {
                interner.intern_all(block.iter().map(|value| value << shift), &mut codes).unwrap();
                assert!(codes.iter().map(|&code| distinct[code as usize] >> shift).eq(block.iter().copied()));
            }
            assert!((0..).zip(&distinct).all(|(code, &value)| interner.code(value) == Some(code)));
            assert_eq!((interner.values(), interner.code(300 << shift)), (&distinct[..], None));
        }
    }
}
