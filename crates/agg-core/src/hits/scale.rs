//! One sort on one shard: gives each document a grade, a number that is lower for those that come first.

use std::iter::Copied;
use std::ops::Range;
use std::slice;
use std::sync::Arc;

use itertools::Either;
use shardfold_model::Result;
use shardfold_model::value::load_unsigned;
use smallvec::SmallVec;

use super::distance::DistanceSort;
use super::nested::NestedObjects;
use super::scripted::ScriptMeasure;
use super::sort::{FieldSort, Sort};
use crate::data::{Column, Docs, Scores, prefetch};
use crate::engine::{Block, Ids, Scope};
use crate::key::{Key, float_to_ordered};
use crate::limits::Reservation;
use crate::source::{Reader, ValueType};

pub struct Scale {
    measure: Measure,
    /// All ones for a descending sort.
    flip: i64,
}

/// Gives ascending numbers.
enum Measure {
    Score(Arc<Scores>),
    /// The number of each segment's first document.
    Doc(Vec<i64>),
    Field(Box<FieldMeasure>),
    Distance(Box<(DistanceSort, Reader)>),
    Script(Box<ScriptMeasure>),
}

struct FieldMeasure {
    sort: FieldSort,
    reader: Reader,
    /// The place of each ordinal among the terms. A term measures twice that, which leaves room between terms.
    ranks: Option<Arc<[u32]>>,
    nested: Option<NestedObjects>,
    missing: i64,
    _memory: Reservation,
}

type Rows<'a> = Either<Range<usize>, Copied<slice::Iter<'a, usize>>>;

pub fn score_of(scores: &Scores, segment: usize, doc: u32) -> f32 {
    match scores {
        Scores::Constant(score) => *score,
        Scores::PerDoc(segments) => segments[segment].get(doc as usize).copied().unwrap_or_default(),
    }
}

impl Scale {
    pub fn new(sort: &Sort, scope: &Scope) -> Result<Self> {
        let flip = if sort.is_descending() { -1 } else { 0 };
        let measure = match sort {
            Sort::Score { .. } => Measure::Score(scope.shard.scores()?),
            Sort::Doc { .. } => {
                let sizes = scope.shard.data.segment_sizes().iter();
                Measure::Doc(
                    sizes.scan(0, |next, &size| Some(std::mem::replace(next, *next + i64::from(size)))).collect(),
                )
            }
            Sort::Script { source, .. } => Measure::Script(Box::new(ScriptMeasure::new(source, scope)?)),
            Sort::Field(sort) => Measure::Field(Box::new(FieldMeasure::new(sort, flip, scope)?)),
            Sort::Distance(sort) => Measure::Distance(Box::new((sort.clone(), Reader::of_field(&sort.field, scope)?))),
        };
        Ok(Self { measure, flip })
    }

    /// Call before grading the documents of `block`.
    pub fn prepare(&mut self, block: Block) -> Result<()> {
        if let Measure::Script(script) = &mut self.measure { script.evaluate(block) } else { Ok(()) }
    }

    pub fn is_constant(&self) -> bool {
        matches!(&self.measure, Measure::Score(scores) if matches!(**scores, Scores::Constant(_)))
    }

    /// If grades only rise or only fall through the documents of `segment`, whether they fall.
    pub fn falls_through(&self, segment: usize) -> Option<bool> {
        let is_monotonic = match &self.measure {
            Measure::Score(_) | Measure::Distance(_) | Measure::Script(_) => false,
            Measure::Doc(_) => true,
            Measure::Field(field) => {
                field.ranks.is_none() && field.full_column(segment).is_some_and(|column| column.is_sorted)
            }
        };
        is_monotonic.then_some(self.flip != 0)
    }

    #[inline]
    pub fn grade(&self, segment: usize, doc: u32) -> i64 {
        self.flip
            ^ match &self.measure {
                Measure::Score(scores) => float_to_ordered(score_of(scores, segment, doc).into()),
                Measure::Doc(firsts) => firsts[segment] + i64::from(doc),
                Measure::Field(field) => field.measure(segment, doc),
                Measure::Distance(from) => float_to_ordered(from.0.distance(&from.1, segment, doc)),
                Measure::Script(script) => script.measure(segment, doc),
            }
    }

    /// Replaces `grades` by those of `docs`.
    pub fn grade_all(&mut self, segment: usize, docs: Docs, grades: &mut Vec<i64>) -> Result<()> {
        grades.clear();
        let (flip, block) = (self.flip, Block { segment, docs, buckets: Ids::One(0) });
        match &mut self.measure {
            Measure::Field(field) if field.ranks.is_none() && field.full_column(segment).is_some() => {
                match field.sort.source.value_type {
                    ValueType::Double => grade_floats(field.reader.floats(block)?.1, flip, grades),
                    _ => grades.extend(field.reader.ints(block)?.1.iter().map(|&value| value ^ flip)),
                }
            }
            _ => grades.extend(docs.iter().map(|doc| self.grade(segment, doc))),
        }
        Ok(())
    }

    /// The grade that a document with this directed key would have.
    pub fn grade_of(&self, key: &Key) -> i64 {
        let field = match &self.measure {
            Measure::Field(field) => Some(&field.reader),
            _ => None,
        };
        grade_of(key, field, self.flip)
    }

    pub fn key(&self, segment: usize, doc: u32) -> Key {
        let measured = self.grade(segment, doc) ^ self.flip;
        let key = match &self.measure {
            Measure::Score(_) | Measure::Distance(_) | Measure::Script(_) => Key::Float(measured),
            Measure::Doc(_) => Key::Int(measured),
            Measure::Field(field) => match field.sort.source.value_type {
                ValueType::Double => Key::Float(measured),
                ValueType::Keyword | ValueType::Ip => match field.ordinal(segment, doc) {
                    Some(ordinal) => Key::Text(field.reader.terms().term(ordinal).into()),
                    None => return field.sort.missing.clone(),
                },
                _ => Key::Int(measured),
            },
        };
        key.directed(self.flip != 0)
    }
}

#[multiversion::multiversion(targets = "simd")]
fn grade_floats(values: &[f64], flip: i64, grades: &mut Vec<i64>) {
    prefetch::after(values);
    grades.resize(values.len(), 0);
    for (grade, &value) in grades.iter_mut().zip(values) {
        *grade = float_to_ordered(value) ^ flip;
    }
}

fn grade_of(key: &Key, reader: Option<&Reader>, flip: i64) -> i64 {
    match (key.undirected(), reader.map(Reader::terms)) {
        (Key::Int(number) | Key::Float(number), _) => number ^ flip,
        (Key::Text(text), Some(terms)) => {
            let below = || (0..terms.len()).filter(|&ordinal| terms.term(ordinal) < text.as_str()).count() as i64;
            flip ^ terms
                .ordinal(text)
                .map_or_else(|| 2 * below() - 1, |ordinal| 2 * i64::from(terms.ranks()[ordinal as usize]))
        }
        (Key::First, _) => i64::MIN,
        _ => i64::MAX,
    }
}

impl FieldMeasure {
    fn new(sort: &FieldSort, flip: i64, scope: &Scope) -> Result<Self> {
        let (reader, mut memory) = (Reader::new(&sort.source, scope)?, scope.limits().reservation());
        memory.add(reader.terms().len() as usize * 3 * size_of::<u32>())?;
        let ranks = sort.source.value_type.is_text().then(|| reader.terms().ranks().clone());
        let missing = grade_of(&sort.missing, Some(&reader), flip) ^ flip;
        let nested = sort.nested.as_ref().map_or(Ok(None), |nested| nested.bind(scope))?;
        Ok(Self { sort: sort.clone(), reader, ranks, nested, missing, _memory: memory })
    }

    fn full_column(&self, segment: usize) -> Option<&Column> {
        self.reader.column(segment).filter(|column| column.sparse.is_none() && self.nested.is_none())
    }

    /// Calls `read` with the rows that the sort's mode chooses, and what to divide the sum of their values by.
    #[inline]
    fn read_chosen<T>(
        &self,
        segment: usize,
        doc: u32,
        read: impl FnOnce(&Column, Rows, usize) -> Option<T>,
    ) -> Option<T> {
        let column = self.reader.column(segment)?;
        let Some(nested) = &self.nested else {
            let rows = column.rows_of(doc);
            let (chosen, divisor) = self.sort.mode.choose(rows.len())?;
            return read(column, Either::Left(rows.start + chosen.start..rows.start + chosen.end), divisor);
        };
        let mut rows: SmallVec<[usize; 16]> =
            nested.of(segment, doc).flat_map(|object| column.rows_of(object)).collect();
        rows.sort_unstable_by_key(|&row| match &self.ranks {
            Some(ranks) => ranks[column.values.int(row) as usize].into(),
            None if self.sort.source.value_type == ValueType::Double => float_to_ordered(column.values.float(row)),
            None => column.values.int(row),
        });
        let (chosen, divisor) = self.sort.mode.choose(rows.len())?;
        read(column, Either::Right(rows[chosen].iter().copied()), divisor)
    }

    #[inline]
    fn ordinal(&self, segment: usize, doc: u32) -> Option<u32> {
        self.read_chosen(segment, doc, |column, mut rows, _| Some(column.values.int(rows.next()?) as u32))
    }

    #[inline]
    fn measure(&self, segment: usize, doc: u32) -> i64 {
        let measured = match &self.ranks {
            Some(ranks) => self.ordinal(segment, doc).map(|ordinal| 2 * i64::from(ranks[ordinal as usize])),
            None => self.read_chosen(segment, doc, |column, rows, divisor| Some(self.number(column, rows, divisor))),
        };
        measured.unwrap_or(self.missing)
    }

    #[inline]
    fn number(&self, column: &Column, rows: impl ExactSizeIterator<Item = usize>, divisor: usize) -> i64 {
        if self.sort.source.value_type == ValueType::Double {
            let value = |row| match self.reader.is_unsigned() {
                true => load_unsigned(column.values.int(row)) as f64,
                false => column.values.float(row),
            };
            return float_to_ordered(rows.map(value).sum::<f64>() / divisor as f64);
        }
        // Unsigned values are stored shifted, so a sum of them has too many shifts.
        let is_unsigned = self.sort.source.value_type == ValueType::Unsigned;
        let extra_shifts = if is_unsigned { ((rows.len() - divisor) as i128) << 63 } else { 0 };
        match rows.map(|row| i128::from(column.values.int(row))).sum::<i128>() + extra_shifts {
            sum if divisor == 1 => sum.clamp(i64::MIN.into(), i64::MAX.into()) as i64,
            sum => (2 * sum + divisor as i128).div_euclid(2 * divisor as i128) as i64,
        }
    }
}
