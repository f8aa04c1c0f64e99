//! A Bloom filter of a segment's ids, so that a write looks only into the segments that are likely to have its id.

use shardfold_model::Result;
use tantivy::columnar::Dictionary;
use xxhash_rust::xxh3::xxh3_64;

use super::pages::Part;

/// With five bits for an id, about one absent id in sixty passes.
const IDS_PER_WORD: usize = 6;
const BITS_PER_ID: u32 = 5;

/// An id's bits lie in one word, so a test costs one read.
#[derive(Clone, Copy)]
pub(crate) struct IdHash {
    place: u32,
    bits: u64,
}

pub(super) fn build(ids: &Dictionary) -> Result<Vec<u8>> {
    let mut words = vec![[0; 8]; ids.num_terms().div_ceil(IDS_PER_WORD)];
    let mut stream = ids.stream()?;
    while stream.advance() {
        let (hash, len) = (IdHash::of(stream.key()), words.len());
        let word = &mut words[hash.word(len)];
        *word = (u64::from_le_bytes(*word) | hash.bits).to_le_bytes();
    }
    Ok(words.into_flattened())
}

impl IdHash {
    pub fn of(id: &[u8]) -> Self {
        let hash = xxh3_64(id);
        let bits = (0..BITS_PER_ID).fold(0, |bits, bit| bits | 1 << (hash >> (6 * bit) & 63));
        Self { place: (hash >> 32) as u32, bits }
    }

    pub(super) fn may_be_in(self, filter: &Part) -> Result<bool> {
        let start = 8 * self.word(filter.len() / 8);
        let word = filter.read(start..filter.len().min(start + 8))?.first_chunk();
        Ok(word.is_some_and(|&word| u64::from_le_bytes(word) & self.bits == self.bits))
    }

    fn word(self, words: usize) -> usize {
        ((u64::from(self.place) * words as u64) >> 32) as usize
    }
}
