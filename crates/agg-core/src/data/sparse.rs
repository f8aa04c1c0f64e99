//! Which rows of a column belong to which documents, where they do not have one each.

use std::ops::Range;

use super::doc_set::ones;

#[derive(Debug)]
pub struct Sparse {
    /// The document of each row.
    pub owners: Vec<u32>,
    starts: Starts,
}

#[derive(Debug)]
enum Starts {
    /// The first row of each document, then the number of rows.
    Listed(Vec<u32>),
    /// No document has several rows.
    Counted(Presence),
}

/// A bit for each document with a row, which is the number of bits before its own.
#[derive(Debug)]
pub struct Presence {
    pub words: Vec<u64>,
    /// The number of bits before each word.
    first_rows: Vec<u32>,
}

impl Sparse {
    /// From the ascending document of each row. `None` if each of the `docs` documents has exactly one row.
    pub fn from_owners(owners: Vec<u32>, docs: u32) -> Option<Self> {
        let starts = if owners.windows(2).any(|pair| pair[0] == pair[1]) {
            let mut counts = vec![0; docs as usize + 1];
            owners.iter().for_each(|&owner| counts[owner as usize] += 1);
            counts_to_starts(&mut counts);
            Starts::Listed(counts)
        } else if owners.len() < docs as usize {
            let mut words = vec![0_u64; docs as usize / 64 + 1];
            owners.iter().for_each(|&owner| words[owner as usize / 64] |= 1 << (owner % 64));
            let mut first_rows: Vec<u32> = words.iter().map(|word| word.count_ones()).collect();
            counts_to_starts(&mut first_rows);
            Starts::Counted(Presence { words, first_rows })
        } else {
            return None;
        };
        Some(Self { owners, starts })
    }

    /// The first row of `doc` or a later document. `doc` may be one past the last.
    #[inline]
    pub fn start(&self, doc: u32) -> u32 {
        match &self.starts {
            Starts::Listed(starts) => starts[doc as usize],
            Starts::Counted(presence) => presence.find(doc).0,
        }
    }

    #[inline]
    pub fn rows_of(&self, doc: u32) -> Range<usize> {
        match &self.starts {
            Starts::Listed(starts) => starts[doc as usize] as usize..starts[doc as usize + 1] as usize,
            Starts::Counted(presence) => {
                let (row, has_row) = presence.find(doc);
                row as usize..row as usize + usize::from(has_row)
            }
        }
    }

    /// `None` if a document has several rows.
    pub fn presence(&self) -> Option<&Presence> {
        match &self.starts {
            Starts::Listed(_) => None,
            Starts::Counted(presence) => Some(presence),
        }
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&*self.owners)
            + match &self.starts {
                Starts::Listed(starts) => size_of_val(&**starts),
                Starts::Counted(Presence { words, first_rows }) => size_of_val(&**words) + size_of_val(&**first_rows),
            }
    }
}

impl Presence {
    #[inline(always)]
    pub fn has(&self, doc: u32) -> bool {
        self.words[doc as usize / 64] >> (doc % 64) & 1 == 1
    }

    /// The number of rows before those of `doc`, and whether it has one.
    #[inline(always)]
    pub fn find(&self, doc: u32) -> (u32, bool) {
        let (word, bit) = (self.words[doc as usize / 64], 1 << (doc % 64));
        (self.first_rows[doc as usize / 64] + (word & (bit - 1)).count_ones(), word & bit != 0)
    }

    /// Those of `docs` that have no row.
    pub fn gaps(&self, docs: Range<u32>) -> impl Iterator<Item = u32> {
        let gaps_of = |place: u32| ones(!self.words[place as usize]).map(move |bit| place * 64 + bit);
        (docs.start / 64..docs.end.div_ceil(64)).flat_map(gaps_of).filter(move |doc| docs.contains(doc))
    }

    /// Turns a bit for each row into a bit for each document.
    pub fn owners_of(&self, rows: &[u64]) -> Vec<u64> {
        let word = |place: usize| u128::from(rows.get(place).copied().unwrap_or(0));
        let bits_from = |row: usize| ((word(row / 64 + 1) << 64 | word(row / 64)) >> (row % 64)) as u64;
        self.words.iter().zip(&self.first_rows).map(|(&docs, &row)| deposit(bits_from(row as usize), docs)).collect()
    }
}

/// Replaces each count by the sum of those before it, and returns the total.
pub fn counts_to_starts(counts: &mut [u32]) -> u32 {
    counts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start))
}

/// Spreads the low `bits` over the set bits of `mask`, in as many steps as it has of its rarer kind.
fn deposit(bits: u64, mask: u64) -> u64 {
    match bits {
        0 => 0,
        _ if mask.count_ones() > 32 => ones(!mask).fold(bits, |bits, gap| bits.wrapping_add(bits >> gap << gap)),
        _ => ones(mask).zip(0..).fold(0, |all, (place, nth)| all | (bits >> nth & 1) << place),
    }
}
