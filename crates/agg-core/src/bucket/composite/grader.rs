//! One source on one shard: gives each value a grade, a number from zero up that sorts as its key does.

use std::ops::RangeInclusive;
use std::sync::Arc;

use itertools::Itertools;
use shardfold_model::Result;
use shardfold_model::date::Rounding;

use super::source::{Kind, Source};
use crate::bucket::date_histogram::Timetable;
use crate::bucket::geo_grid::{CellReader, OUTSIDE};
use crate::bucket::histogram::Grid;
use crate::data::Terms;
use crate::engine::{Block, Scope};
use crate::key::{Key, float_to_ordered, ordered_to_float};
use crate::limits::Reservation;
use crate::source::{Codebook, Coder, Reader, ValueType};

/// The indices of a histogram are whole numbers that a double holds exactly up to here.
const MAX_WHOLE_INDEX: f64 = (1u64 << 53) as f64;

pub struct Grader {
    pub source: Arc<Source>,
    measure: Measure,
    /// Holds every measure.
    bounds: RangeInclusive<i64>,
    _memory: Reservation,
}

/// Gives each value a number that ascends with its key.
enum Measure {
    Rank(Coder, Terms),
    Int(Reader),
    Float(Reader),
    Index(Reader, Grid),
    /// A histogram's index as [`float_to_ordered`] gives it.
    WideIndex(Reader, Grid),
    Step(Reader, Timetable),
    Rounded(Reader, Rounding),
    Cell(CellReader),
}

impl Grader {
    pub fn new(source: &Arc<Source>, scope: &Scope) -> Result<Self> {
        const ANY: RangeInclusive<i64> = i64::MIN..=i64::MAX;
        let mut memory = scope.limits().reservation();
        let reader = || Reader::new(&source.values, scope);
        let (measure, bounds) = match (&source.kind, source.values.value_type) {
            (Kind::Terms, ValueType::Keyword | ValueType::Ip) => {
                (Measure::Rank(Coder::new(&source.values, scope)?, Terms::default()), 0..=0)
            }
            (Kind::Terms, ValueType::Double) => (Measure::Float(reader()?), ANY),
            (Kind::Terms, _) => {
                let reader = reader()?;
                let bounds = reader.int_bounds().unwrap_or(ANY);
                (Measure::Int(reader), bounds)
            }
            (&Kind::Histogram(grid), _) => {
                let reader = reader()?;
                let edges =
                    reader.float_bounds().map(|bounds| [*bounds.start(), *bounds.end()].map(|edge| grid.index(edge)));
                match edges.filter(|edges| edges.iter().all(|edge| edge.abs() < MAX_WHOLE_INDEX)) {
                    Some([first, last]) => (Measure::Index(reader, grid), first as i64..=last as i64),
                    None => {
                        let [lowest, highest] = [f64::NEG_INFINITY, f64::INFINITY].map(float_to_ordered);
                        (Measure::WideIndex(reader, grid), lowest..=highest)
                    }
                }
            }
            (&Kind::Tiles(grid), _) => {
                (Measure::Cell(CellReader::new(&source.values, grid, scope)?), 0..=(1 << grid.bits()) - 1)
            }
            (Kind::DateHistogram(rounding), _) => {
                let reader = reader()?;
                match Timetable::for_reader(&reader, rounding, &(i64::MIN..i64::MAX), scope, &mut memory)? {
                    Some(table) if !table.keys.is_empty() => {
                        let last = table.keys.len() as i64 - 1;
                        (Measure::Step(reader, table), 0..=last)
                    }
                    _ => (Measure::Rounded(reader, rounding.clone()), ANY),
                }
            }
        };
        Ok(Self { source: source.clone(), measure, bounds, _memory: memory })
    }

    /// Whether terms appear only as documents are read, so that [`Self::learn`] must see them all first.
    pub fn must_learn(&self) -> bool {
        matches!(&self.measure, Measure::Rank(coder, _) if coder.codebook().width().is_none())
    }

    pub fn learn(&mut self, block: Block) -> Result<()> {
        if let Measure::Rank(coder, _) = &mut self.measure {
            coder.codes(block)?;
        }
        Ok(())
    }

    /// Fixes the grades. The methods below may be called only after this.
    pub fn settle(&mut self) {
        if let Measure::Rank(coder, ranked) = &mut self.measure
            && let Codebook::Ordinals { terms, .. } = coder.codebook()
        {
            *ranked = terms.clone();
            self.bounds = 0..=i64::from(terms.len().saturating_sub(1));
        }
    }

    pub fn highest_grade(&self) -> u64 {
        self.bounds.end().abs_diff(*self.bounds.start())
    }

    /// Whether the grade `u64::MAX` stands for a value that is in no bucket, not even that of missing values.
    pub fn may_reject(&self) -> bool {
        matches!(self.measure, Measure::Cell(_))
    }

    /// Whether one document can get a grade twice.
    pub fn may_repeat(&self) -> bool {
        match &self.measure {
            Measure::Rank(coder, _) => coder.may_repeat(),
            Measure::Cell(reader) => reader.is_multivalued(),
            Measure::Int(reader)
            | Measure::Float(reader)
            | Measure::Index(reader, _)
            | Measure::WideIndex(reader, _)
            | Measure::Step(reader, _)
            | Measure::Rounded(reader, _) => reader.is_multivalued(),
        }
    }

    /// See [`Reader::has_one_value_each`].
    pub fn has_one_value_each(&self) -> bool {
        match &self.measure {
            Measure::Rank(coder, _) => coder.has_one_code_each(),
            Measure::Int(reader) | Measure::Float(reader) | Measure::Step(reader, _) => reader.has_one_value_each(),
            _ => false,
        }
    }

    /// Returns the block with one entry for each value, and replaces `grades` by theirs.
    pub fn grades<'a>(&'a mut self, block: Block<'a>, grades: &mut Vec<u64>) -> Result<Block<'a>> {
        let scale = self.scale();
        Ok(match &mut self.measure {
            Measure::Rank(coder, terms) => {
                let ((block, ordinals, _), ranks) = (coder.codes(block)?, &terms.ranks()[..]);
                scale.fill(grades, (block, ordinals), |ordinal| ranks[ordinal as usize].into())
            }
            Measure::Int(reader) => scale.fill(grades, reader.ints(block)?, |value| value),
            Measure::Float(reader) => scale.fill(grades, reader.floats(block)?, float_to_ordered),
            Measure::Index(reader, grid) => scale.fill(grades, reader.floats(block)?, |value| grid.index(value) as i64),
            Measure::WideIndex(reader, grid) => {
                scale.fill(grades, reader.floats(block)?, |value| float_to_ordered(grid.index(value)))
            }
            Measure::Step(reader, table) => {
                scale.fill(grades, reader.ints(block)?, |time| table.code(table.step(time)).into())
            }
            Measure::Rounded(reader, rounding) => scale.fill(grades, reader.ints(block)?, |time| rounding.round(time)),
            Measure::Cell(reader) => {
                let (block, cells) = reader.cells(block)?;
                scale.fill(grades, (block, cells), |cell| cell);
                grades
                    .iter_mut()
                    .zip(cells)
                    .filter(|(_, cell)| **cell == OUTSIDE)
                    .for_each(|(grade, _)| *grade = u64::MAX);
                block
            }
        })
    }

    /// If the block's segment is sorted by this source's times or numbers, the lowest and highest of its grades.
    pub fn span(&self, block: Block) -> Option<[u64; 2]> {
        let (Measure::Int(reader) | Measure::Step(reader, _)) = &self.measure else { return None };
        let column = reader.column(block.segment).filter(|column| column.is_sorted)?;
        let (first, last) = (block.docs.iter().next()?, block.docs.iter().next_back()?);
        let rows = Some(column.rows_of(first).start..column.rows_of(last).end).filter(|rows| !rows.is_empty())?;
        let mut measures = [rows.start, rows.end - 1].map(|row| column.values.int(row));
        if let Measure::Step(_, table) = &self.measure {
            // Keys may step back where a zone's clock does.
            let codes = (table.step(measures[0])..=table.step(measures[1])).map(|step| table.code(step));
            measures = <[u32; 2]>::from(codes.minmax().into_option()?).map(i64::from);
        }
        let [left, right] = measures.map(|measure| self.scale().grade(measure));
        Some([left.min(right), left.max(right)])
    }

    /// Never falls as `grade` rises, whether or not a value has that grade.
    pub fn key(&self, grade: u64) -> Key {
        let measure = self.scale().measure(grade);
        let key = match &self.measure {
            Measure::Rank(_, terms) => {
                Key::Text(terms.sorted().get(measure as usize).map_or("", |&ordinal| terms.term(ordinal)).into())
            }
            Measure::Int(_) | Measure::Rounded(..) | Measure::Cell(_) => Key::Int(measure),
            Measure::Float(_) => Key::Float(measure),
            Measure::Index(_, grid) => Key::float(grid.edge(measure as f64)),
            Measure::WideIndex(_, grid) => Key::float(grid.edge(ordered_to_float(measure))),
            Measure::Step(_, table) => Key::Int(table.keys[measure as usize]),
        };
        key.directed(self.source.is_descending)
    }

    /// The lowest grade whose key `is_reached`, which must then hold for all higher ones too.
    pub fn first_grade(&self, is_reached: impl Fn(&Key) -> bool) -> Option<u64> {
        let (mut low, mut high) = (0, self.highest_grade());
        while low < high {
            let middle = low.midpoint(high);
            if is_reached(&self.key(middle)) { high = middle } else { low = middle + 1 }
        }
        is_reached(&self.key(low)).then_some(low)
    }

    fn scale(&self) -> Scale {
        let (flip, highest) = (if self.source.is_descending { -1 } else { 0 }, self.highest_grade());
        Scale { flip, base: (self.bounds.start() ^ flip).min(self.bounds.end() ^ flip), highest }
    }
}

/// Turns measures into grades and back.
#[derive(Clone, Copy)]
struct Scale {
    /// All ones for a descending source.
    flip: i64,
    base: i64,
    highest: u64,
}

impl Scale {
    fn fill<'a, T: Copy>(
        self,
        grades: &mut Vec<u64>,
        (block, values): (Block<'a>, &[T]),
        measure: impl Fn(T) -> i64,
    ) -> Block<'a> {
        grades.resize(values.len(), 0);
        grade_all(self, values, grades, measure);
        block
    }

    #[inline(always)]
    fn grade(self, measure: i64) -> u64 {
        (measure ^ self.flip).wrapping_sub(self.base).cast_unsigned().min(self.highest)
    }

    fn measure(self, grade: u64) -> i64 {
        self.base.wrapping_add_unsigned(grade) ^ self.flip
    }
}

#[multiversion::multiversion(targets = "simd")]
fn grade_all<T: Copy, F: Fn(T) -> i64>(scale: Scale, values: &[T], grades: &mut [u64], measure: F) {
    for (grade, &value) in grades.iter_mut().zip(values) {
        *grade = scale.grade(measure(value));
    }
}
