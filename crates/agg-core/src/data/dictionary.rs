//! Shard-wide ordinals for the terms of one field.
//!
//! A term keeps the ordinal that it first got, so a new segment costs only the look-up of its own terms, and
//! columns that were decoded earlier stay valid. In exchange, ordinals are not in the order of their terms.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;

use super::ordinal_table::{LOOKAHEAD, OrdinalTable};

const PAGE_BITS: u32 = 12;
const PAGE_LEN: u32 = 1 << PAGE_BITS;

/// The growing dictionary. Clones share it.
#[derive(Debug, Clone, Default)]
pub struct Dictionary(Arc<RwLock<Growing>>);

#[derive(Debug, Default)]
struct Growing {
    ordinals: OrdinalTable,
    pages: Arc<Pages>,
}

/// The terms that a [`Dictionary`] held at one moment. Cheap to clone, and readable without a lock.
#[derive(Debug, Clone, Default)]
pub struct Terms {
    dictionary: Dictionary,
    pages: Arc<Pages>,
}

#[derive(Debug, Clone, Default)]
struct Pages {
    pages: Vec<Arc<Page>>,
    len: u32,
    text_bytes: usize,
    sorted: OnceLock<Arc<[u32]>>,
    ranks: OnceLock<Arc<[u32]>>,
}

#[derive(Debug, Clone, Default)]
struct Page {
    text: String,
    ends: Vec<u32>,
    hashes: Vec<u64>,
}

/// The hash that distinct counts use. Persisted sketches depend on it, so it can never change.
pub(crate) fn hash_term(term: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(term.as_bytes())
}

impl Dictionary {
    /// Runs `feed` with a function that gives the ordinal of a term, adding the term if it is new.
    pub fn intern<T>(&self, feed: impl FnOnce(&mut dyn FnMut(&str) -> u32) -> T) -> T {
        let mut growing = self.0.write();
        feed(&mut |term| growing.intern(term, hash_term(term)))
    }

    /// Appends the ordinals of `terms` to `ordinals`, faster than [`Self::intern`] if the dictionary is large.
    pub fn intern_all<'a>(&self, terms: impl Iterator<Item = &'a str>, ordinals: &mut Vec<u32>) {
        let (mut growing, mut waiting) = (self.0.write(), VecDeque::with_capacity(LOOKAHEAD));
        for term in terms {
            let hash = hash_term(term);
            growing.ordinals.prefetch(hash);
            if waiting.len() == LOOKAHEAD {
                ordinals.extend(waiting.pop_front().map(|(term, hash)| growing.intern(term, hash)));
            }
            waiting.push_back((term, hash));
        }
        ordinals.extend(waiting.into_iter().map(|(term, hash)| growing.intern(term, hash)));
    }

    pub fn terms(&self) -> Terms {
        Terms { dictionary: self.clone(), pages: self.0.read().pages.clone() }
    }

    pub fn heap_bytes(&self) -> usize {
        let Growing { ordinals, pages } = &*self.0.read();
        let per_term = size_of::<u32>() + size_of::<u64>();
        ordinals.heap_bytes() + pages.text_bytes + pages.len as usize * per_term
    }
}

impl Growing {
    #[inline]
    fn intern(&mut self, term: &str, hash: u64) -> u32 {
        let Self { ordinals, pages } = self;
        ordinals.find(hash, |ordinal| pages.term(ordinal) == term).unwrap_or_else(|| {
            ordinals.make_room(|ordinal| pages.hash(ordinal));
            Arc::make_mut(pages).push(term, hash);
            ordinals.push(hash)
        })
    }
}

impl Terms {
    pub fn len(&self) -> u32 {
        self.pages.len
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn term(&self, ordinal: u32) -> &str {
        self.pages.term(ordinal)
    }

    #[inline]
    pub fn hash(&self, ordinal: u32) -> u64 {
        self.pages.hash(ordinal)
    }

    pub fn ordinal(&self, term: &str) -> Option<u32> {
        let is_term = |ordinal| ordinal < self.len() && self.term(ordinal) == term;
        self.dictionary.0.read().ordinals.find(hash_term(term), is_term)
    }

    /// The ordinals in the order of their terms. Sorts once, until the dictionary grows.
    pub fn sorted(&self) -> &[u32] {
        self.pages.sorted.get_or_init(|| {
            // Each segment added its terms in order, and the stable sort merges such runs.
            let mut sorted: Vec<u32> = (0..self.len()).collect();
            sorted.sort_by_key(|&ordinal| self.term(ordinal));
            sorted.into()
        })
    }

    /// For each ordinal, its place in [`Self::sorted`].
    pub fn ranks(&self) -> &Arc<[u32]> {
        self.pages.ranks.get_or_init(|| {
            let mut ranks = vec![0; self.len() as usize];
            for (rank, &ordinal) in (0..).zip(self.sorted()) {
                ranks[ordinal as usize] = rank;
            }
            ranks.into()
        })
    }
}

impl Pages {
    #[inline]
    fn locate(&self, ordinal: u32) -> (&Page, usize) {
        (&self.pages[(ordinal >> PAGE_BITS) as usize], (ordinal % PAGE_LEN) as usize)
    }

    #[inline]
    fn term(&self, ordinal: u32) -> &str {
        let (page, place) = self.locate(ordinal);
        let start = if place == 0 { 0 } else { page.ends[place - 1] };
        &page.text[start as usize..page.ends[place] as usize]
    }

    #[inline]
    fn hash(&self, ordinal: u32) -> u64 {
        let (page, place) = self.locate(ordinal);
        page.hashes[place]
    }

    fn push(&mut self, term: &str, hash: u64) {
        let ordinal = self.len;
        if ordinal.is_multiple_of(PAGE_LEN) {
            // A page is likely to be as large as the one before it.
            let (bytes, len) = self.pages.last().map_or((0, 0), |full| (full.text.len(), PAGE_LEN as usize));
            let text = String::with_capacity(bytes + bytes / 16);
            self.pages.push(Arc::new(Page { text, ends: Vec::with_capacity(len), hashes: Vec::with_capacity(len) }));
        }
        let page = Arc::make_mut(&mut self.pages[(ordinal >> PAGE_BITS) as usize]);
        page.text.push_str(term);
        page.ends.push(page.text.len() as u32);
        page.hashes.push(hash);
        self.len += 1;
        self.text_bytes += term.len();
        self.sorted.take();
        self.ranks.take();
    }
}
