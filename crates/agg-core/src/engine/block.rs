//! The unit of work: documents of one segment, each with its bucket.

use std::cmp::Ordering;
use std::ops::Range;

use crate::data::{BLOCK_LEN, Docs};

/// A document may come several times, with different buckets.
#[derive(Debug, Clone, Copy)]
pub struct Block<'a> {
    pub segment: usize,
    pub docs: Docs<'a>,
    pub buckets: Ids<'a>,
}

/// An id for each entry of a block.
#[derive(Debug, Clone, Copy)]
pub enum Ids<'a> {
    One(u32),
    Each(&'a [u32]),
}

/// Room for a block that is made of chosen entries of another.
#[derive(Debug, Default)]
pub struct Picker {
    docs: Vec<u32>,
    buckets: Vec<u32>,
}

impl Block<'_> {
    pub fn len(self) -> usize {
        self.docs.len()
    }

    pub fn is_empty(self) -> bool {
        self.docs.is_empty()
    }

    pub fn slice(self, places: Range<usize>) -> Self {
        Self { segment: self.segment, docs: self.docs.slice(places.clone()), buckets: self.buckets.slice(places) }
    }

    /// The places of pieces that are no longer than a block should be.
    pub fn pieces(self) -> impl Iterator<Item = Range<usize>> {
        let len = self.len();
        (0..len).step_by(BLOCK_LEN).map(move |start| start..len.min(start + BLOCK_LEN))
    }

    /// Whether the entry at `place` has the document and bucket of the one before: another value of one document.
    #[inline]
    pub fn continues(self, place: usize) -> bool {
        place > 0
            && self.docs.get(place) == self.docs.get(place - 1)
            && self.buckets.get(place) == self.buckets.get(place - 1)
    }

    /// Sorts the `items` of each document, which go with the entries.
    pub fn sort_each_document<T>(self, items: &mut [T], compare: impl Fn(&T, &T) -> Ordering) {
        let mut start = 0;
        for end in (1..=items.len()).filter(|&end| end == self.len() || !self.continues(end)) {
            items[start..end].sort_unstable_by(&compare);
            start = end;
        }
    }
}

impl Ids<'_> {
    /// Gives each of `len` entries its own place. `room` must be kept for this alone.
    pub fn places(len: usize, room: &mut Vec<u32>) -> Ids<'_> {
        room.extend(room.len() as u32..len as u32);
        Ids::Each(&room[..len])
    }

    #[inline]
    pub fn get(self, place: usize) -> u32 {
        match self {
            Self::One(id) => id,
            Self::Each(ids) => ids[place],
        }
    }

    pub fn slice(self, places: Range<usize>) -> Self {
        match self {
            Self::One(id) => Self::One(id),
            Self::Each(ids) => Self::Each(&ids[places]),
        }
    }

    /// The ids at `places`, using `room` if they differ.
    pub fn pick<'r>(self, places: impl Iterator<Item = u32>, room: &'r mut Vec<u32>) -> Ids<'r> {
        match self {
            Self::One(id) => Ids::One(id),
            Self::Each(ids) => {
                room.clear();
                room.extend(places.map(|place| ids[place as usize]));
                Ids::Each(room)
            }
        }
    }
}

impl Picker {
    /// The entries of `block` at `places`.
    pub fn pick(&mut self, block: Block, places: &[u32]) -> Block<'_> {
        self.docs.clear();
        match block.docs {
            Docs::Range { start, .. } => self.docs.extend(places.iter().map(|place| start + place)),
            Docs::List(docs) => self.docs.extend(places.iter().map(|&place| docs[place as usize])),
        }
        let buckets = block.buckets.pick(places.iter().copied(), &mut self.buckets);
        Block { segment: block.segment, docs: Docs::List(&self.docs), buckets }
    }

    /// Fills `places` with those of `0..len` that `keep` accepts, without a branch on its answer.
    #[inline(always)]
    pub fn places_where(places: &mut Vec<u32>, len: usize, mut keep: impl FnMut(usize) -> bool) -> &[u32] {
        if places.len() < len {
            places.resize(len, 0);
        }
        let (places, mut kept) = (&mut places[..len], 0);
        for place in 0..len {
            places[kept] = place as u32;
            kept += usize::from(keep(place));
        }
        &places[..kept]
    }
}
