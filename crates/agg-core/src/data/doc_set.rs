//! The documents of one segment that match something, and their division into blocks.

use std::ops::Range;

use shardfold_model::Result;

/// Small enough that a block's scratch vectors stay in the first-level cache.
pub const BLOCK_LEN: usize = 2048;

#[derive(Debug, Clone, PartialEq)]
pub enum DocSet {
    Range(Range<u32>),
    /// Bit `doc % 64` of word `doc / 64`. Words past the end are zero.
    Bits(Vec<u64>),
    /// Ascending, without repeats.
    List(Vec<u32>),
}

/// The documents of one block.
#[derive(Debug, Clone, Copy)]
pub enum Docs<'a> {
    Range { start: u32, end: u32 },
    List(&'a [u32]),
}

impl DocSet {
    pub const EMPTY: Self = Self::Range(0..0);

    pub fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::Bits(words) => count_ones(words),
            Self::List(docs) => docs.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.span().is_empty()
    }

    /// From the first document to just past the last.
    pub fn span(&self) -> Range<u32> {
        let span = match self {
            Self::Range(range) => Some(range.clone()),
            Self::Bits(words) => self
                .next_from(0)
                .zip(words.iter().rposition(|&word| word != 0))
                .map(|(first, last)| first..last as u32 * 64 + 64 - words[last].leading_zeros()),
            Self::List(docs) => docs.first().zip(docs.last()).map(|(&first, &last)| first..last + 1),
        };
        span.unwrap_or(0..0)
    }

    #[inline]
    pub fn contains(&self, doc: u32) -> bool {
        match self {
            Self::Range(range) => range.contains(&doc),
            Self::Bits(words) => words.get(doc as usize / 64).is_some_and(|word| word >> (doc % 64) & 1 == 1),
            Self::List(docs) => docs.binary_search(&doc).is_ok(),
        }
    }

    /// The first document at or after `doc`.
    pub fn next_from(&self, doc: u32) -> Option<u32> {
        match self {
            Self::Range(range) => Some(doc.max(range.start)).filter(|doc| *doc < range.end),
            Self::Bits(words) => (doc as usize / 64..words.len()).find_map(|place| {
                let word = words[place] & window(place, &(doc..u32::MAX));
                (word != 0).then(|| place as u32 * 64 + word.trailing_zeros())
            }),
            Self::List(docs) => docs.get(docs.partition_point(|&other| other < doc)).copied(),
        }
    }

    /// The last document before `doc`.
    #[inline]
    pub fn last_before(&self, doc: u32) -> Option<u32> {
        match self {
            Self::Range(range) => doc.min(range.end).checked_sub(1).filter(|last| *last >= range.start),
            Self::Bits(words) => (0..words.len().min(doc.div_ceil(64) as usize)).rev().find_map(|place| {
                (words[place] & window(place, &(0..doc))).checked_ilog2().map(|bit| place as u32 * 64 + bit)
            }),
            Self::List(docs) => docs[..docs.partition_point(|&other| other < doc)].last().copied(),
        }
    }

    pub fn count_within(&self, within: Range<u32>) -> usize {
        match self {
            Self::Range(range) => (range.start.max(within.start)..range.end.min(within.end)).len(),
            Self::Bits(words) => (within.start as usize / 64..words.len().min(within.end.div_ceil(64) as usize))
                .map(|place| (words[place] & window(place, &within)).count_ones() as usize)
                .sum(),
            Self::List(docs) => {
                let [first, end] = [within.start, within.end].map(|edge| docs.partition_point(|&doc| doc < edge));
                end.saturating_sub(first)
            }
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Range(_) => 0,
            Self::Bits(words) => size_of_val(&words[..]),
            Self::List(docs) => size_of_val(&docs[..]),
        }
    }

    /// The same set in a form whose [`Self::contains`] takes constant time.
    pub fn into_probeable(self) -> Self {
        let Self::List(docs) = &self else { return self };
        let mut words = vec![0; self.probeable_bytes() / size_of::<u64>()];
        for doc in docs {
            words[*doc as usize / 64] |= 1 << (doc % 64);
        }
        Self::Bits(words)
    }

    pub fn probeable_bytes(&self) -> usize {
        match self {
            Self::List(_) => self.span().end.div_ceil(64) as usize * size_of::<u64>(),
            probeable => probeable.heap_bytes(),
        }
    }

    /// Visits the documents inside `within` in ascending blocks, as ranges wherever a whole block is contiguous.
    pub fn for_each_block(&self, within: Range<u32>, mut visit: impl FnMut(Docs) -> Result<()>) -> Result<()> {
        match self {
            Self::Range(range) => {
                let end = range.end.min(within.end);
                (range.start.max(within.start)..end)
                    .step_by(BLOCK_LEN)
                    .try_for_each(|start| visit(Docs::Range { start, end: end.min(start + BLOCK_LEN as u32) }))
            }
            Self::List(docs) => {
                let [first, end] = [within.start, within.end].map(|edge| docs.partition_point(|&doc| doc < edge));
                docs[first..end.max(first)].chunks(BLOCK_LEN).try_for_each(|block| visit(Docs::ascending(block)))
            }
            Self::Bits(words) => for_each_block_of_bits(words, 0, within, visit),
        }
    }
}

impl<'a> Docs<'a> {
    /// `docs`, which ascend without repeats, as a range if they leave no gap.
    pub fn ascending(docs: &'a [u32]) -> Self {
        match (docs.first(), docs.last()) {
            (Some(&start), Some(&last)) if (last - start) as usize == docs.len() - 1 => {
                Self::Range { start, end: last + 1 }
            }
            _ => Self::List(docs),
        }
    }

    pub fn len(self) -> usize {
        match self {
            Self::Range { start, end } => (end - start) as usize,
            Self::List(docs) => docs.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(self, place: usize) -> u32 {
        match self {
            Self::Range { start, .. } => start + place as u32,
            Self::List(docs) => docs[place],
        }
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = u32> + DoubleEndedIterator + 'a {
        (0..self.len()).map(move |place| self.get(place))
    }

    pub fn slice(self, places: Range<usize>) -> Self {
        match self {
            Self::Range { start, .. } => {
                Self::Range { start: start + places.start as u32, end: start + places.end as u32 }
            }
            Self::List(docs) => Self::List(&docs[places]),
        }
    }
}

/// [`DocSet::for_each_block`] for the bits inside `within`, where bit zero stands for the document `base`.
pub fn for_each_block_of_bits(
    words: &[u64],
    base: u32,
    within: Range<u32>,
    mut visit: impl FnMut(Docs) -> Result<()>,
) -> Result<()> {
    let mut places = within.start as usize / 64..words.len().min(within.end.div_ceil(64) as usize);
    let mut block = [0; BLOCK_LEN + 64];
    while !places.is_empty() {
        let len = unpack_bits(words, base, &mut places, &within, &mut block);
        if len > 0 {
            visit(Docs::ascending(&block[..len]))?;
        }
    }
    Ok(())
}

/// The bits of word `place` whose documents lie inside `docs`.
#[inline]
fn window(place: usize, docs: &Range<u32>) -> u64 {
    let first = place as u32 * 64;
    let below = |edge: u32| !u64::MAX.unbounded_shl(edge.saturating_sub(first));
    below(docs.end) & !below(docs.start)
}

#[multiversion::multiversion(targets = "simd")]
fn count_ones(words: &[u64]) -> usize {
    words.iter().map(|word| word.count_ones() as usize).sum()
}

/// Consumes words from `places` until `block` is nearly full, and returns how many documents it wrote.
#[multiversion::multiversion(targets = "simd")]
fn unpack_bits(
    words: &[u64],
    base: u32,
    places: &mut Range<usize>,
    within: &Range<u32>,
    block: &mut [u32; BLOCK_LEN + 64],
) -> usize {
    const MAX_SKIPPED_GAPS: usize = 8;
    let mut len = 0;
    while len < BLOCK_LEN - 63
        && let Some(place) = places.next()
    {
        let mut word = words[place] & window(place, within);
        let (first, count) = (base + place as u32 * 64, word.count_ones() as usize);
        // Where only deleted documents are missing, a vector pass for each gap is quicker.
        if count >= 64 - MAX_SKIPPED_GAPS {
            let mut docs: [u32; 64] = std::array::from_fn(|bit| first + bit as u32);
            for gap in ones(!word) {
                docs.iter_mut().for_each(|doc| *doc += u32::from(*doc >= first + gap));
            }
            block[len..len + 64].copy_from_slice(&docs);
            len += count;
            continue;
        }
        // Whole groups are written, past the last bit too, so that few branches depend on the data.
        for group in block[len..len + 64].chunks_exact_mut(8).take(count.div_ceil(8)) {
            for slot in group {
                *slot = first + word.trailing_zeros();
                word &= word.wrapping_sub(1);
            }
        }
        len += count;
    }
    len
}

/// The places of the set bits, ascending.
#[inline(always)]
pub(super) fn ones(mut word: u64) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let place = (word != 0).then_some(word.trailing_zeros());
        word &= word.wrapping_sub(1);
        place
    })
}
