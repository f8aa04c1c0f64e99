//! Gives each pair of a parent bucket and a code its bucket id.

use shardfold_model::{Error, ErrorKind, Result};

use super::{BucketIds, Ids, Interner, Scope};
use crate::data::counts_to_starts;
use crate::limits::Reservation;

/// A table this small is cheaper than hashing, however few documents there are.
const ALWAYS_DENSE_SLOTS: u64 = 4096;
const MAX_DENSE_SLOTS: u64 = 1 << 25;

pub struct BucketIndex {
    layout: Layout,
    len: usize,
    ids: Vec<u32>,
}

enum Layout {
    /// The id is `parent * width + code`.
    Dense { width: u32 },
    /// There is one parent and codes count up from zero, so the id is the code.
    Codes,
    /// Ids count up as pairs appear.
    Hashed { pairs: Interner, grouped: Grouped },
}

/// Ids in the order of their parents.
struct Grouped {
    ids: Vec<u32>,
    /// Where each parent's ids end.
    ends: Vec<u32>,
    memory: Reservation,
}

impl BucketIndex {
    /// Returns the index with an estimate of how many ids it will use. An unused dense slot costs more when
    /// sub-aggregations have one too.
    pub fn new(width: Option<u32>, scope: &Scope, has_subs: bool) -> (Self, u64) {
        let slots = width.map_or(u64::MAX, |width| scope.buckets.saturating_mul(width.into()));
        let affordable = ALWAYS_DENSE_SLOTS + scope.docs.saturating_mul(if has_subs { 4 } else { 32 });
        let (layout, ids) = match width {
            Some(width) if width == 1 || slots <= affordable.min(MAX_DENSE_SLOTS) => (Layout::Dense { width }, slots),
            None if scope.buckets == 1 => (Layout::Codes, scope.docs),
            _ => {
                let grouped = Grouped { ids: Vec::new(), ends: Vec::new(), memory: scope.limits().reservation() };
                (Layout::Hashed { pairs: Interner::new(scope.limits()), grouped }, slots.min(scope.docs))
            }
        };
        // An estimate of one promises a single bucket, which only a dense layout can.
        let floor = if matches!(layout, Layout::Dense { .. }) { 1 } else { 2 };
        (Self { layout, len: 0, ids: Vec::new() }, ids.max(floor))
    }

    /// All ids are below this.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn grow(&mut self, parents: usize) -> Result<()> {
        if let Layout::Dense { width } = self.layout {
            self.len = addressable(parents.saturating_mul(width as usize))?;
        }
        Ok(())
    }

    /// The ids of `entries` pairs, and the new [`Self::len`].
    pub fn assign<'a>(&'a mut self, parents: Ids<'a>, codes: Ids<'a>, entries: usize) -> Result<(Ids<'a>, usize)> {
        let ids = match (&mut self.layout, parents, codes) {
            (Layout::Dense { width }, Ids::One(parent), Ids::One(code)) => Ids::One(parent * *width + code),
            (Layout::Dense { .. }, Ids::One(0), codes) => codes,
            (Layout::Dense { width: 1 }, parents, _) => parents,
            (Layout::Dense { width }, ..) => {
                self.ids.resize(entries, 0);
                combine(parents, *width, codes, &mut self.ids);
                Ids::Each(&self.ids)
            }
            (Layout::Codes, _, codes) => {
                let highest = (0..entries).map(|place| codes.get(place) as usize + 1).max();
                self.len = self.len.max(highest.unwrap_or(0));
                codes
            }
            (Layout::Hashed { pairs, .. }, ..) => {
                let is_one = matches!((parents, codes), (Ids::One(_), Ids::One(_)));
                let places = 0..if is_one { 1 } else { entries };
                pairs.intern_all(places.map(|place| pair(parents.get(place), codes.get(place))), &mut self.ids)?;
                self.len = pairs.len();
                if is_one { Ids::One(self.ids[0]) } else { Ids::Each(&self.ids) }
            }
        };
        Ok((ids, self.len))
    }

    pub fn find(&self, parent: u32, code: u32) -> Option<u32> {
        match &self.layout {
            Layout::Dense { width } => (code < *width).then(|| parent * width + code),
            Layout::Codes => ((code as usize) < self.len).then_some(code),
            Layout::Hashed { pairs, .. } => pairs.code(pair(parent, code)),
        }
    }

    pub fn code(&self, id: u32) -> u32 {
        match &self.layout {
            Layout::Dense { width } => id % width,
            Layout::Codes => id,
            Layout::Hashed { pairs, .. } => pairs.values()[id as usize] as u32,
        }
    }

    pub fn parent(&self, id: u32) -> u32 {
        match &self.layout {
            Layout::Dense { width } => id / width,
            Layout::Codes => 0,
            Layout::Hashed { pairs, .. } => parent_of(pairs.values()[id as usize]) as u32,
        }
    }

    pub fn is_dense(&self) -> bool {
        matches!(self.layout, Layout::Dense { .. })
    }

    /// Must be called between the last `assign` and [`Self::under`].
    pub fn group_by_parent(&mut self) -> Result<()> {
        match &mut self.layout {
            Layout::Hashed { pairs, grouped } if grouped.ids.len() < pairs.len() => grouped.sort(pairs.values()),
            _ => Ok(()),
        }
    }

    /// The ids under `parent`, of which some may have no documents.
    pub fn under(&self, parent: u32) -> BucketIds<'_> {
        match &self.layout {
            Layout::Dense { width } => BucketIds::Range { start: parent * width, end: (parent + 1) * width },
            Layout::Codes => BucketIds::Range { start: 0, end: self.len as u32 },
            Layout::Hashed { grouped, .. } => BucketIds::List(grouped.under(parent as usize)),
        }
    }
}

impl Grouped {
    /// A counting sort.
    fn sort(&mut self, pairs: &[i64]) -> Result<()> {
        let parents = pairs.iter().max().map_or(0, |&last| parent_of(last) + 1);
        self.ends.clear();
        self.memory.grow(&mut self.ends, parents, 0)?;
        self.memory.grow(&mut self.ids, pairs.len(), 0)?;
        pairs.iter().for_each(|&pair| self.ends[parent_of(pair)] += 1);
        counts_to_starts(&mut self.ends);
        for (id, &pair) in (0..).zip(pairs) {
            let end = &mut self.ends[parent_of(pair)];
            self.ids[*end as usize] = id;
            *end += 1;
        }
        Ok(())
    }

    fn under(&self, parent: usize) -> &[u32] {
        let Some(&end) = self.ends.get(parent) else { return &[] };
        let start = parent.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.ids[start as usize..end as usize]
    }
}

/// Ids are 31 bits, which leaves the rest for markers and for packing a pair into an `i64`.
pub fn addressable(buckets: usize) -> Result<usize> {
    let reason = "one shard would need over two billion buckets; ask for fewer or narrow the query";
    if buckets <= i32::MAX as usize { Ok(buckets) } else { Err(Error::new(ErrorKind::TooManyBuckets, reason)) }
}

fn pair(parent: u32, code: u32) -> i64 {
    i64::from(parent) << 32 | i64::from(code)
}

fn parent_of(pair: i64) -> usize {
    (pair >> 32) as usize
}

#[multiversion::multiversion(targets = "simd")]
fn combine(parents: Ids, width: u32, codes: Ids, ids: &mut [u32]) {
    match (parents, codes) {
        (Ids::Each(parents), Ids::Each(codes)) => {
            for ((id, parent), code) in ids.iter_mut().zip(parents).zip(codes) {
                *id = parent * width + code;
            }
        }
        (Ids::Each(parents), Ids::One(code)) => {
            for (id, parent) in ids.iter_mut().zip(parents) {
                *id = parent * width + code;
            }
        }
        (Ids::One(parent), Ids::Each(codes)) => {
            for (id, code) in ids.iter_mut().zip(codes) {
                *id = parent * width + code;
            }
        }
        (Ids::One(parent), Ids::One(code)) => ids.fill(parent * width + code),
    }
}
