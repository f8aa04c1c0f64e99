//! Finds the keys of a page in memory that follows its size, and only then counts their documents.
//!
//! The first pass keeps the lowest rows and lowers the ceiling to the last of them, so that ever fewer documents get
//! past the first source. The second pass replays those that did, and emits the ones on the page.

use std::cmp::Ordering;
use std::sync::Arc;

use foldhash::HashMap;
use shardfold_model::Result;

use super::Composite;
use super::grader::Grader;
use super::rows::{Layout, Row, RowReader};
use crate::data::{BLOCK_LEN, Docs};
use crate::engine::{Block, BucketCollector, Collector, Emit, Ids, Keyer, NO_BUCKET, Recording, Scope, Sieve, Visits};
use crate::key::Key;
use crate::limits::{Limits, Reservation};
use crate::request::Node;

/// Counting this many keys that lose costs less than a second pass. With sub-aggregations, far fewer do.
const MAX_DIRECT_CODES: usize = 1 << 17;
const MAX_DIRECT_CODES_WITH_SUBS: usize = 1 << 10;

/// What a keyer is made from.
struct Plan {
    graders: Vec<Grader>,
    after: Option<Arc<[Key]>>,
    size: usize,
    max_direct_codes: usize,
    limits: Limits,
}

/// For sources whose terms come from a script: reads every document once to learn them, before any is graded.
struct LearningKeyer {
    learning: Option<(Plan, Recording)>,
    keyer: Option<Box<dyn Keyer>>,
}

/// For keys of so few bits that a row can be its own code, which needs only one pass.
struct DirectKeyer {
    reader: RowReader<1>,
    width: u32,
    outlet: Outlet,
}

struct PageKeyer<const WORDS: usize> {
    reader: RowReader<WORDS>,
    lowest: Lowest<WORDS>,
    recording: Recording,
    contenders: Vec<u32>,
    outlet: Outlet,
}

/// At least the lowest `size` rows so far. After a trim just those, in order, with their places as their codes.
struct Lowest<const WORDS: usize> {
    size: usize,
    rows: Vec<Row<WORDS>>,
    codes: HashMap<Row<WORDS>, u32>,
    memory: Reservation,
}

/// Emits each document once for each of its codes.
struct Outlet {
    visits: Option<Visits>,
    codes: Vec<u32>,
    sieve: Sieve,
}

pub fn collector(composite: &Composite, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
    let has_subs = !node.children.nodes.is_empty();
    let plan = Plan {
        graders: composite.sources.iter().map(|source| Grader::new(source, scope)).collect::<Result<_>>()?,
        after: composite.after.clone(),
        size: composite.ranking.size,
        max_direct_codes: match has_subs {
            true => MAX_DIRECT_CODES_WITH_SUBS.min(4 * composite.ranking.size),
            false => MAX_DIRECT_CODES.min(BLOCK_LEN + scope.docs as usize),
        },
        limits: scope.limits().clone(),
    };
    let keyer = match plan.graders.iter().any(Grader::must_learn) {
        true => Box::new(LearningKeyer { learning: Some((plan, Recording::new(scope.limits()))), keyer: None }),
        false => plan.into_keyer(),
    };
    Ok(BucketCollector::boxed(node, scope, keyer)?)
}

impl Plan {
    fn into_keyer(self) -> Box<dyn Keyer> {
        let (layout, after, limits) = (Layout::new(self.graders), self.after.as_deref(), &self.limits);
        match layout.bits() {
            bits if bits - 1 <= self.max_direct_codes.ilog2() as usize => {
                let reader = RowReader::new(layout, after, limits);
                Box::new(DirectKeyer {
                    width: 1 << (bits - 1),
                    outlet: Outlet::new(reader.may_repeat(), limits),
                    reader,
                })
            }
            ..=64 => PageKeyer::<1>::boxed(layout, after, self.size, limits),
            65..=192 => PageKeyer::<3>::boxed(layout, after, self.size, limits),
            193..=512 => PageKeyer::<8>::boxed(layout, after, self.size, limits),
            _ => PageKeyer::<{ 2 * super::MAX_SOURCES + 1 }>::boxed(layout, after, self.size, limits),
        }
    }
}

impl Keyer for LearningKeyer {
    fn width(&self) -> Option<u32> {
        None
    }

    fn assign(&mut self, block: Block, _: &mut Emit) -> Result<()> {
        let Some((plan, recording)) = &mut self.learning else { return Ok(()) };
        plan.graders.iter_mut().filter(|grader| grader.must_learn()).try_for_each(|grader| grader.learn(block))?;
        recording.record(Block { buckets: Ids::One(0), ..block })
    }

    fn finish(&mut self, emit: &mut Emit) -> Result<()> {
        let Some((plan, recording)) = self.learning.take() else { return Ok(()) };
        let keyer = self.keyer.insert(plan.into_keyer());
        recording.replay(|block| keyer.assign(block, emit))?;
        keyer.finish(emit)
    }

    fn key(&self, code: u32) -> Key {
        self.keyer.as_ref().map_or(Key::First, |keyer| keyer.key(code))
    }

    fn code(&self, key: &Key) -> Option<u32> {
        self.keyer.as_ref()?.code(key)
    }

    fn compare(&self, left: u32, right: u32) -> Ordering {
        left.cmp(&right)
    }
}

impl Keyer for DirectKeyer {
    fn width(&self) -> Option<u32> {
        Some(self.width)
    }

    fn assign(&mut self, block: Block, emit: &mut Emit) -> Result<()> {
        self.reader
            .read(block, &mut |block, rows| self.outlet.emit(block, rows.iter().map(|[row]| (row >> 1) as u32), emit))
    }

    fn key(&self, code: u32) -> Key {
        self.reader.key(&[u64::from(code) << 1])
    }

    fn code(&self, key: &Key) -> Option<u32> {
        self.reader.row(key).map(|[row]| (row >> 1) as u32)
    }

    fn compare(&self, left: u32, right: u32) -> Ordering {
        left.cmp(&right)
    }
}

impl<const WORDS: usize> PageKeyer<WORDS> {
    fn boxed(layout: Layout, after: Option<&[Key]>, size: usize, limits: &Limits) -> Box<dyn Keyer> {
        let reader = RowReader::<WORDS>::new(layout, after, limits);
        Box::new(Self {
            lowest: Lowest { size, rows: Vec::new(), codes: HashMap::default(), memory: limits.reservation() },
            recording: Recording::new(limits),
            contenders: Vec::new(),
            outlet: Outlet::new(reader.may_repeat(), limits),
            reader,
        })
    }
}

impl<const WORDS: usize> Keyer for PageKeyer<WORDS> {
    /// Codes count up, and no further than the size.
    fn width(&self) -> Option<u32> {
        None
    }

    fn assign(&mut self, block: Block, _: &mut Emit) -> Result<()> {
        // Past this many, recording the whole block costs less than picking from it.
        let most_contenders = block.len() / 3;
        let mut ceiling = self.reader.ceiling;
        self.contenders.clear();
        self.reader.read(block, &mut |entries, rows| {
            if self.contenders.len() <= most_contenders {
                self.contenders.extend(entries.docs.iter());
            }
            self.lowest.offer(rows, &mut ceiling)
        })?;
        self.reader.ceiling = ceiling;
        let docs = if self.contenders.len() > most_contenders {
            block.docs
        } else {
            self.contenders.sort_unstable();
            self.contenders.dedup();
            Docs::ascending(&self.contenders)
        };
        self.recording.record(Block { segment: block.segment, docs, buckets: Ids::One(0) })
    }

    fn finish(&mut self, emit: &mut Emit) -> Result<()> {
        self.lowest.trim(&mut self.reader.ceiling);
        let code_of = |row: &Row<WORDS>| self.lowest.codes.get(row).copied().unwrap_or(NO_BUCKET);
        self.recording.replay(|block| {
            self.reader.read(block, &mut |block, rows| self.outlet.emit(block, rows.iter().map(code_of), emit))
        })
    }

    fn key(&self, code: u32) -> Key {
        self.reader.key(&self.lowest.rows[code as usize])
    }

    fn code(&self, key: &Key) -> Option<u32> {
        self.lowest.codes.get(&self.reader.row(key)?).copied()
    }

    fn compare(&self, left: u32, right: u32) -> Ordering {
        left.cmp(&right)
    }
}

impl<const WORDS: usize> Lowest<WORDS> {
    fn offer(&mut self, rows: &[Row<WORDS>], ceiling: &mut Row<WORDS>) -> Result<()> {
        // A table is at least 7/16 full, and a vector half.
        let bytes = (self.rows.len() + rows.len()) * 5 * size_of::<(Row<WORDS>, u32)>();
        if bytes > self.memory.bytes() {
            self.memory.set(bytes)?;
        }
        for row in rows {
            self.codes.entry(*row).or_insert_with(|| {
                self.rows.push(*row);
                NO_BUCKET
            });
        }
        if self.rows.len() >= self.size + self.size.div_ceil(2) {
            self.trim(ceiling);
        }
        Ok(())
    }

    fn trim(&mut self, ceiling: &mut Row<WORDS>) {
        if self.rows.len() >= self.size {
            *ceiling = *self.rows.select_nth_unstable(self.size - 1).1;
            self.rows.truncate(self.size);
        }
        self.rows.sort_unstable();
        self.codes.clear();
        self.codes.extend(self.rows.iter().copied().zip(0..));
    }
}

impl Outlet {
    fn new(may_repeat: bool, limits: &Limits) -> Self {
        Self { visits: may_repeat.then(|| Visits::new(limits)), codes: Vec::new(), sieve: Sieve::default() }
    }

    fn emit(&mut self, block: Block, codes: impl Iterator<Item = u32>, emit: &mut Emit) -> Result<()> {
        self.codes.clear();
        self.codes.extend(codes);
        if let Some(visits) = &mut self.visits {
            visits
                .make_room(Ids::One(self.codes.iter().copied().filter(|&code| code != NO_BUCKET).max().unwrap_or(0)))?;
            for (doc, code) in block.docs.iter().zip(&mut self.codes) {
                if *code != NO_BUCKET && !visits.is_first(block.segment, doc, *code) {
                    *code = NO_BUCKET;
                }
            }
        }
        self.sieve.emit(block, &self.codes, false, emit)
    }
}
