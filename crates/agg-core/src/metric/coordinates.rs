//! The collector behind the metrics of points: a summary of each of a few numbers that a point gives.

use shardfold_model::Result;
use shardfold_model::geo::GeoPoint;

use super::cells::Cell;
use super::summarise::CellTable;
use crate::engine::{Block, Collector, Metric, Scope};
use crate::output::Members;
use crate::source::{Reader, ValueSource};
use crate::state::State;

/// Its states are a summary, with the parts that `C` keeps, of each of the numbers that `split` gives.
pub fn collector<C: Cell<f64>, const N: usize>(
    source: &ValueSource,
    scope: &Scope,
    split: impl Fn(GeoPoint) -> [f64; N] + Send + 'static,
) -> Result<Box<dyn Collector>> {
    let tables: [CellTable<C>; N] = std::array::from_fn(|_| CellTable::new(scope));
    let numbers = std::array::from_fn(|_| Vec::new());
    Ok(Coordinates { reader: Reader::new(source, scope)?, split, tables, numbers }.into_collector(scope))
}

pub fn point_members(lat: f64, lon: f64) -> Members {
    Members::default().with("lat", lat).with("lon", lon)
}

struct Coordinates<C, F, const N: usize> {
    reader: Reader,
    split: F,
    tables: [CellTable<C>; N],
    numbers: [Vec<f64>; N],
}

impl<C: Cell<f64>, F: Fn(GeoPoint) -> [f64; N] + Send, const N: usize> Metric for Coordinates<C, F, N> {
    fn grow(&mut self, buckets: usize) -> Result<()> {
        self.tables.iter_mut().try_for_each(|table| table.grow(buckets))
    }

    fn collect(&mut self, block: Block) -> Result<()> {
        let (block, points) = self.reader.ints(block)?;
        self.numbers.iter_mut().for_each(|numbers| numbers.resize(points.len(), 0.0));
        let mut columns = self.numbers.each_mut().map(|numbers| &mut numbers[..points.len()]);
        for (place, &point) in points.iter().enumerate() {
            for (column, number) in columns.iter_mut().zip((self.split)(GeoPoint::unpack(point))) {
                column[place] = number;
            }
        }
        self.tables.iter_mut().zip(columns).for_each(|(table, numbers)| table.add(block.buckets, numbers));
        Ok(())
    }

    fn state(&mut self, bucket: u32) -> Result<State> {
        Ok(State::Summaries(self.tables.iter().map(|table| table.summary(bucket)).collect()))
    }
}
