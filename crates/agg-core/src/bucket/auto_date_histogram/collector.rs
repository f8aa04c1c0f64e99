//! Finds spans while it records its documents, and replays them once the coordinator knows the whole spans.

use std::sync::Arc;

use shardfold_model::Result;

use super::layout::Planner;
use crate::bucket::date_histogram::{Timetable, emit_runs, has_long_runs};
use crate::engine::{
    Block, BucketCollector, BucketIds, CollectMode, Collector, Emit, Ids, Keyer, NO_BUCKET, Recording, Scope, Sieve,
};
use crate::limits::Reservation;
use crate::rank::{Ask, MetricPath};
use crate::request::Node;
use crate::source::{Reader, ValueSource};
use crate::state::{Span, Spanned, State};

pub struct AutoCollector {
    node: Arc<Node>,
    source: ValueSource,
    planner: Planner,
    scope: Scope,
    reader: Reader,
    /// This slice's part of the span of each parent.
    spans: Vec<Span>,
    recording: Recording,
    replay: Option<Replay>,
    memory: Reservation,
}

/// The buckets of the parents that a round asked for, which later rounds reuse.
struct Replay {
    /// For each parent, its id among those, or [`NO_BUCKET`].
    slots: Arc<Vec<u32>>,
    collector: Box<BucketCollector>,
    _memory: Reservation,
}

struct LayoutKeyer {
    reader: Reader,
    slots: Arc<Vec<u32>>,
    /// One for each slot.
    tables: Vec<Timetable>,
    parents: Vec<u32>,
    codes: Vec<u32>,
    sieve: Sieve,
}

impl AutoCollector {
    pub fn new(node: &Arc<Node>, source: &ValueSource, planner: &Planner, scope: &Scope) -> Result<Self> {
        Ok(Self {
            node: node.clone(),
            source: source.clone(),
            planner: planner.clone(),
            scope: scope.clone(),
            reader: Reader::new(source, scope)?,
            spans: Vec::new(),
            recording: Recording::new(scope.limits()),
            replay: None,
            memory: scope.limits().reservation(),
        })
    }

    fn buckets_within(&mut self, asks: &[(u32, Span, &Ask)]) -> Result<Vec<State>> {
        let covers = |replay: &Replay| asks.iter().all(|&(parent, ..)| replay.slots[parent as usize] != NO_BUCKET);
        let mut replay = self.replay.take().filter(covers).map_or_else(|| self.replay_for(asks), Ok)?;
        let asks: Vec<_> = asks.iter().map(|&(parent, _, ask)| (replay.slots[parent as usize], ask)).collect();
        let states = replay.collector.states(&asks);
        self.replay = Some(replay);
        states
    }

    fn replay_for(&self, asks: &[(u32, Span, &Ask)]) -> Result<Replay> {
        let (mut slots, mut tables, mut memory) = (Vec::new(), Vec::new(), self.scope.limits().reservation());
        memory.grow(&mut slots, self.spans.len(), NO_BUCKET)?;
        for (slot, &(parent, span, _)) in (0..).zip(asks) {
            self.scope.limits().check()?;
            let starts = self.planner.lay_out(span)?.starts;
            let Span { first, last } =
                Some(self.spans[parent as usize]).filter(|own| *own != Span::EMPTY).unwrap_or(span);
            tables.push(Timetable::of_starts(first..=last, starts, &mut memory)?);
            slots[parent as usize] = slot;
        }
        let (slots, scope) = (Arc::new(slots), self.scope.with_buckets(asks.len() as u64));
        let keyer = LayoutKeyer {
            reader: Reader::new(&self.source, &scope)?,
            slots: slots.clone(),
            tables,
            parents: Vec::new(),
            codes: Vec::new(),
            sieve: Sieve::default(),
        };
        let mut collector = BucketCollector::new(&self.node, &scope, keyer)?;
        collector.grow(asks.len())?;
        self.recording.replay(|block| collector.collect(block))?;
        collector.finish()?;
        Ok(Replay { slots, collector, _memory: memory })
    }
}

impl Collector for AutoCollector {
    fn grow(&mut self, parents: usize) -> Result<()> {
        self.memory.grow(&mut self.spans, parents, Span::EMPTY)
    }

    fn collect(&mut self, block: Block) -> Result<()> {
        self.recording.record(block)?;
        if let Ids::One(parent) = block.buckets
            && let Some((_, times, rows)) = self.reader.ascending(block)?
            && !rows.is_empty()
        {
            let [first, last] = [0, rows.len() - 1].map(|place| times.int(rows.get(place) as usize));
            self.spans[parent as usize].cover(Span { first, last });
            return Ok(());
        }
        let (block, times) = self.reader.ints(block)?;
        match block.buckets {
            Ids::One(parent) => self.spans[parent as usize].cover(span_of(times)),
            Ids::Each(parents) => {
                for (&parent, &time) in parents.iter().zip(times) {
                    self.spans[parent as usize].cover(Span { first: time, last: time });
                }
            }
        }
        Ok(())
    }

    fn states(&mut self, asks: &[(u32, &Ask)]) -> Result<Vec<State>> {
        let within: Vec<_> = asks
            .iter()
            .filter_map(|&(parent, ask)| match ask {
                Ask::Within { span, ask } => Some((parent, *span, &**ask)),
                _ => None,
            })
            .collect();
        let mut buckets = if within.is_empty() { Vec::new() } else { self.buckets_within(&within)? }.into_iter();
        self.scope.shard.charge_answer(asks.len() * size_of::<Spanned>())?;
        let state = |&(parent, ask): &(u32, &Ask)| match (ask, self.spans[parent as usize]) {
            (Ask::Within { .. }, _) => buckets.next().unwrap_or_default(),
            (_, Span::EMPTY) => State::Empty,
            (_, span) => State::Spanned(Box::new(Spanned { span, buckets: State::Empty })),
        };
        Ok(asks.iter().map(state).collect())
    }

    /// The path of an order never leads through several buckets.
    fn values(&mut self, _: &Node, _: MetricPath, _: BucketIds, values: &mut [f64]) -> Result<()> {
        values.fill(f64::NAN);
        Ok(())
    }

    fn collect_mode(&self) -> Option<CollectMode> {
        Some(CollectMode::BreadthFirst)
    }
}

impl Keyer for LayoutKeyer {
    fn width(&self) -> Option<u32> {
        self.tables.iter().map(|table| table.keys.len() as u32).max()
    }

    fn has_fixed_buckets(&self) -> bool {
        true
    }

    fn assign(&mut self, block: Block, emit: &mut Emit) -> Result<()> {
        let slots = match block.buckets {
            Ids::One(parent) => Ids::One(self.slots[parent as usize]),
            Ids::Each(parents) => Ids::Each(&self.slots).pick(parents.iter().copied(), &mut self.parents),
        };
        let block = Block { buckets: slots, ..block };
        if let Ids::One(slot) = slots {
            let Some(table) = self.tables.get(slot as usize) else { return Ok(()) };
            if let Some((block, times, rows)) = self.reader.ascending(block)?
                && has_long_runs(table, times, rows)
            {
                return emit_runs(table, block, times, rows, emit);
            }
        }
        let may_repeat = self.reader.is_multivalued();
        let (block, times) = self.reader.ints(block)?;
        self.codes.clear();
        match block.buckets {
            Ids::One(slot) => {
                let table = &self.tables[slot as usize];
                self.codes.extend(times.iter().map(|&time| table.step(time) as u32));
            }
            Ids::Each(slots) => self.codes.extend(slots.iter().zip(times).map(|(&slot, &time)| {
                self.tables.get(slot as usize).map_or(NO_BUCKET, |table| table.step(time) as u32)
            })),
        }
        self.sieve.emit(block, &self.codes, may_repeat, emit)
    }
}

#[multiversion::multiversion(targets = "simd")]
fn span_of(times: &[i64]) -> Span {
    let mut span = Span::EMPTY;
    for &time in times {
        span.cover(Span { first: time, last: time });
    }
    span
}
