//! The collector behind every metric whose state is a [`crate::sketch::QuantileSketch`].

use shardfold_model::Result;
use shardfold_model::mapping::{Field, FieldType};
use shardfold_model::value::SketchPair;

use super::tallies::Tallies;
use crate::data::prefetch;
use crate::engine::{Block, Collector, Ids, Metric, Picker, Scope};
use crate::limits::Reservation;
use crate::sketch::{QuantileBuilder, WeightedBuilder};
use crate::source::{Reader, ValueSource};
use crate::state::State;

struct Sketches {
    reader: Reader,
    builders: Vec<QuantileBuilder>,
    stored: Option<StoredSketches>,
    memory: Reservation,
}

/// Merges the sketches that documents hold.
struct StoredSketches {
    reader: Reader,
    builders: Vec<WeightedBuilder>,
    places: Vec<u32>,
    picker: Picker,
}

pub fn sketch_collector(source: &ValueSource, scope: &Scope) -> Result<Box<dyn Collector>> {
    let (reader, memory) = (Reader::new(source, scope)?, scope.limits().reservation());
    let sketches = sketch_field(source, scope).map(|field| Reader::of_field(&field.path, scope)).transpose()?;
    if let Some(range) = Tallies::range_of(&reader, source, scope).filter(|_| sketches.is_none()) {
        return Ok(Tallies::new(reader, range, scope).into_collector(scope));
    }
    let stored = sketches.map(|reader| StoredSketches {
        reader,
        builders: Vec::new(),
        places: Vec::new(),
        picker: Picker::default(),
    });
    Ok(Sketches { reader, builders: Vec::new(), stored, memory }.into_collector(scope))
}

fn sketch_field<'a>(source: &ValueSource, scope: &'a Scope) -> Option<&'a Field> {
    let mapping = scope.shard.data.mapping();
    let field = mapping.field(&source.field).filter(|_| source.script.is_none())?;
    if field.field_type == FieldType::Sketch { Some(field) } else { mapping.field(field.sketch_field.as_ref()?) }
}

impl Metric for Sketches {
    fn grow(&mut self, buckets: usize) -> Result<()> {
        if let Some(stored) = &mut self.stored {
            self.memory.grow(&mut stored.builders, buckets, WeightedBuilder::default())?;
        }
        self.memory.grow(&mut self.builders, buckets, QuantileBuilder::default())
    }

    fn collect(&mut self, block: Block) -> Result<()> {
        let block = match &mut self.stored {
            Some(stored) => stored.collect(block, &mut self.memory)?,
            None => block,
        };
        if block.is_empty() {
            return Ok(());
        }
        let (block, values) = self.reader.floats(block)?;
        let (builders, memory) = (&mut self.builders[..], &mut self.memory);
        let mut add = |bucket: u32, value: &f64| {
            prefetch::ahead_of(value);
            builders[bucket as usize].add(*value, memory)
        };
        match block.buckets {
            Ids::One(bucket) => values.iter().try_for_each(|value| add(bucket, value)),
            Ids::Each(buckets) => buckets.iter().zip(values).try_for_each(|(&bucket, value)| add(bucket, value)),
        }
    }

    fn counts_documents(&self) -> bool {
        self.stored.is_none() && self.reader.has_one_value_each()
    }

    fn documents(&self, bucket: u32) -> u32 {
        self.builders[bucket as usize].added()
    }

    fn state(&mut self, bucket: u32) -> Result<State> {
        let merged = self.stored.as_ref().and_then(|stored| stored.builders[bucket as usize].clone().sketch());
        let sketch = self.builders[bucket as usize].sketch().into_iter().chain(merged).reduce(|mut all, other| {
            all.merge(other);
            all
        });
        Ok(sketch.map_or(State::Empty, |sketch| State::Quantiles(Box::new(sketch))))
    }
}

impl StoredSketches {
    /// Returns the entries whose documents have no sketch.
    fn collect<'a>(&'a mut self, block: Block<'a>, memory: &mut Reservation) -> Result<Block<'a>> {
        let Some(column) = self.reader.column(block.segment) else { return Ok(block) };
        self.places.clear();
        for place in 0..block.len() {
            let rows = column.rows_of(block.docs.get(place));
            if rows.is_empty() {
                self.places.push(place as u32);
                continue;
            }
            let builder = &mut self.builders[block.buckets.get(place) as usize];
            let before = builder.heap_bytes();
            for row in rows.step_by(2) {
                match SketchPair::read(column.values.float(row), column.values.float(row + 1)) {
                    SketchPair::Start { dropped_bits } => builder.drop_bits(dropped_bits),
                    SketchPair::Value { value, count } => builder.add(value, count),
                }
            }
            memory.set(memory.bytes() + builder.heap_bytes() - before)?;
        }
        Ok(self.picker.pick(block, &self.places))
    }
}
