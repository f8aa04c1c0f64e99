//! The collector behind every metric whose state is a [`Summary`].

use shardfold_model::Result;
use shardfold_model::value::load_unsigned;

use super::cells::{Cell, Count, Extremes, NullableSum, Scalar, Spread, Stat, WholeSquares, WholeSum};
use crate::engine::{Block, BucketIds, Collector, Ids, Lanes, Metric, Scope};
use crate::limits::Reservation;
use crate::sketch::{FloatSum, Summary};
use crate::source::{Reader, ValueSource, ValueType};
use crate::state::State;

/// Which parts of the summary an aggregation shows.
#[derive(Debug, Clone, Copy)]
pub enum Parts {
    Just(Stat),
    Stats,
    ExtendedStats,
}

pub fn collector(source: &ValueSource, parts: Parts, scope: &Scope) -> Result<Box<dyn Collector>> {
    let reader = Reader::new(source, scope)?;
    let largest = reader.int_bounds().map(|bounds| bounds.start().unsigned_abs().max(bounds.end().unsigned_abs()));
    let sum_fits = |power: u32| {
        let sum = largest.and_then(|value| value.checked_pow(power)?.checked_mul(reader.most_values(scope)?));
        sum.is_some_and(|sum| i64::try_from(sum).is_ok())
    };
    Ok(match source.value_type {
        ValueType::Double => with_sum::<f64, FloatSum>(reader, parts, scope),
        ValueType::Unsigned => with_sum::<u64, WholeSum<i128>>(reader, parts, scope),
        _ if matches!(parts, Parts::ExtendedStats) && sum_fits(2) => {
            Summariser::<i64, ((Count, WholeSum<i64>), (Extremes<i64>, WholeSquares))>::collector(reader, parts, scope)
        }
        _ if has_too_many_to_count(parts, scope) && has_null_sums(scope) && sum_fits(1) => {
            Summariser::<i64, NullableSum>::collector(reader, parts, scope)
        }
        _ if sum_fits(1) => with_sum::<i64, WholeSum<i64>>(reader, parts, scope),
        _ => with_sum::<i64, WholeSum<i128>>(reader, parts, scope),
    })
}

pub fn summary_of(state: &State) -> std::borrow::Cow<'_, Summary> {
    match state {
        State::Summary(summary) => std::borrow::Cow::Borrowed(summary),
        _ => std::borrow::Cow::Owned(Summary::default()),
    }
}

pub fn summaries_of<const N: usize>(state: &State) -> Option<&[Summary; N]> {
    match state {
        State::Summaries(summaries) => summaries.as_array(),
        _ => None,
    }
}

fn with_sum<V: Readable, Sum: Cell<V>>(reader: Reader, parts: Parts, scope: &Scope) -> Box<dyn Collector> {
    match parts {
        _ if has_too_many_to_count(parts, scope) && !has_null_sums(scope) => {
            Summariser::<V, Sum>::collector(reader, parts, scope)
        }
        Parts::Just(Stat::Min | Stat::Max) => Summariser::<V, (Count, Extremes<V>)>::collector(reader, parts, scope),
        Parts::Just(_) => Summariser::<V, (Count, Sum)>::collector(reader, parts, scope),
        Parts::Stats => Summariser::<V, ((Count, Sum), Extremes<V>)>::collector(reader, parts, scope),
        Parts::ExtendedStats => Summariser::<V, ((Count, Sum), (Extremes<V>, Spread))>::collector(reader, parts, scope),
    }
}

/// A count beside each sum spares the parent its own, unless it pushes the cells out of the cache.
fn has_too_many_to_count(parts: Parts, scope: &Scope) -> bool {
    const MAX_COUNTED_SUMS: u64 = 1 << 18;
    matches!(parts, Parts::Just(Stat::Sum)) && scope.buckets > MAX_COUNTED_SUMS
}

/// In a table, a sum whose count is zero shows as null.
fn has_null_sums(scope: &Scope) -> bool {
    scope.shard.request.tabular.is_some()
}

trait Readable: Scalar {
    fn read<'a>(reader: &'a mut Reader, block: Block<'a>, room: &'a mut Vec<Self>) -> Result<(Block<'a>, &'a [Self])>;
}

impl Readable for f64 {
    fn read<'a>(reader: &'a mut Reader, block: Block<'a>, _: &mut Vec<Self>) -> Result<(Block<'a>, &'a [Self])> {
        reader.floats(block)
    }
}

impl Readable for i64 {
    fn read<'a>(reader: &'a mut Reader, block: Block<'a>, _: &mut Vec<Self>) -> Result<(Block<'a>, &'a [Self])> {
        reader.ints(block)
    }
}

impl Readable for u64 {
    fn read<'a>(reader: &'a mut Reader, block: Block<'a>, room: &'a mut Vec<Self>) -> Result<(Block<'a>, &'a [Self])> {
        let (block, stored) = reader.ints(block)?;
        room.clear();
        room.extend(stored.iter().map(|&stored| load_unsigned(stored)));
        Ok((block, room))
    }
}

/// A cell for each bucket.
pub struct CellTable<C> {
    lanes: Lanes,
    cells: Vec<C>,
    memory: Reservation,
}

impl<C: Copy + Default> CellTable<C> {
    pub fn new(scope: &Scope) -> Self {
        Self { lanes: Lanes::new::<C>(scope.buckets), cells: Vec::new(), memory: scope.limits().reservation() }
    }

    pub fn grow(&mut self, buckets: usize) -> Result<()> {
        self.memory.grow(&mut self.cells, self.lanes.slots(buckets), C::default())
    }

    #[inline]
    pub fn add<V: Copy>(&mut self, buckets: Ids, values: &[V])
    where
        C: Cell<V>,
    {
        match buckets {
            Ids::One(bucket) => self.cells[self.lanes.of(bucket).start].add_all(values),
            Ids::Each(buckets) => self.lanes.scatter(&mut self.cells, buckets, values, C::add),
        }
    }

    pub fn summary<V: Copy>(&self, bucket: u32) -> Summary
    where
        C: Cell<V>,
    {
        let summarise = |cell: &C| {
            let mut summary = Summary::default();
            cell.write(&mut summary);
            summary
        };
        let lanes = self.lanes.of(bucket);
        let mut whole = summarise(&self.cells[lanes.start]);
        self.cells[lanes.start + 1..lanes.end].iter().for_each(|cell| whole.merge(&summarise(cell)));
        whole
    }
}

struct Summariser<V, C> {
    reader: Reader,
    room: Vec<V>,
    parts: Parts,
    table: CellTable<C>,
}

impl<V: Readable, C: Cell<V>> Summariser<V, C> {
    fn collector(reader: Reader, parts: Parts, scope: &Scope) -> Box<dyn Collector> {
        Self { reader, room: Vec::new(), parts, table: CellTable::new(scope) }.into_collector(scope)
    }
}

impl<V: Readable, C: Cell<V>> Metric for Summariser<V, C> {
    fn grow(&mut self, buckets: usize) -> Result<()> {
        self.table.grow(buckets)
    }

    fn collect(&mut self, block: Block) -> Result<()> {
        let (block, values) = V::read(&mut self.reader, block, &mut self.room)?;
        self.table.add(block.buckets, values);
        Ok(())
    }

    fn state(&mut self, bucket: u32) -> Result<State> {
        Ok(State::Summary(Box::new(self.table.summary(bucket))))
    }

    fn counts_documents(&self) -> bool {
        C::COUNTS && self.reader.has_one_value_each()
    }

    #[inline]
    fn documents(&self, bucket: u32) -> u32 {
        self.table.cells[self.table.lanes.of(bucket)].iter().map(Cell::count).sum::<u64>() as u32
    }

    fn quick_values(&self, property: Option<&str>, buckets: BucketIds, values: &mut [f64]) -> Option<()> {
        let stat = match self.parts {
            _ if !self.table.lanes.is_single() => return None,
            Parts::Just(stat) => stat,
            _ => Stat::named(property?)?,
        };
        let cells = buckets.iter().map(|bucket| &self.table.cells[bucket as usize]);
        cells.zip(values).try_for_each(|(cell, value)| {
            *value = if stat == Stat::Avg { cell.peek(Stat::Sum)? / cell.peek(Stat::Count)? } else { cell.peek(stat)? };
            Some(())
        })
    }
}
