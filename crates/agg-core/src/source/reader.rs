//! Reads a block's values into a plain slice of the type that a collector works in.

use std::ops::RangeInclusive;
use std::sync::Arc;

use shardfold_model::mapping::FieldType;
use shardfold_model::value::{StoredKind, load_unsigned};
use shardfold_model::{Error, ErrorKind, Result};

use super::align::{Aligner, GAP, Rows};
use super::{ValueSource, ValueType, find_field};
use crate::data::{Column, ColumnValues, Docs, FieldColumns, Packed, Terms, prefetch};
use crate::engine::{Block, Scope};
use crate::key::{Key, float_to_ordered};
use crate::scripted::ScriptValues;
use crate::with_packed;

/// Each read returns the block again with one entry for each value: documents without one are gone, and those with
/// several are repeated.
pub struct Reader {
    /// Takes the place of the columns.
    script: Option<Box<ScriptValues>>,
    columns: Vec<Option<Arc<Column>>>,
    terms: Terms,
    /// Whether this shard's index stores the field as `unsigned_long`.
    is_unsigned: bool,
    missing: Option<Missing>,
    int_bounds: Option<RangeInclusive<i64>>,
    /// Whether each document in the scope has just one stored value.
    is_full: bool,
    aligner: Aligner,
    ints: Vec<i64>,
    floats: Vec<f64>,
    offsets: Vec<u32>,
}

/// What stands in for a missing value. A term that the dictionary lacks gets the ordinal just past it.
#[derive(Debug, Clone, Copy)]
struct Missing {
    int: i64,
    float: f64,
}

impl Reader {
    pub fn new(source: &ValueSource, scope: &Scope) -> Result<Self> {
        if let Some(script) = &source.script {
            let script = Some(Box::new(ScriptValues::new(script, source, scope)?));
            return Ok(Self { script, ..Self::of_columns(FieldColumns::default(), false, scope) });
        }
        let mut reader = Self::of_field(&source.field, scope)?;
        // The field was unknown when the search was parsed, and its guessed type would misread this shard's columns.
        let stored = find_field(scope.shard.data.mapping(), &source.field).map(|field| field.field_type.stored_kind());
        if stored.is_some_and(|stored| (stored == StoredKind::Text) != source.value_type.is_text()) {
            let reason = format!("[{}] was mapped only after the search had begun; search again", source.field);
            return Err(Error::new(ErrorKind::QueryShard, reason));
        }
        reader.missing = source.missing.as_ref().map(|key| match key {
            Key::Text(term) => {
                Missing { int: reader.terms.ordinal(term).unwrap_or(reader.terms.len()).into(), float: 0.0 }
            }
            Key::Int(stored) if source.value_type == ValueType::Unsigned => {
                Missing { int: *stored, float: load_unsigned(*stored) as f64 }
            }
            key => {
                let float = key.as_float().unwrap_or_default();
                Missing { int: key.as_int().unwrap_or(float as i64), float }
            }
        });
        if let Some(Missing { int, .. }) = reader.missing {
            reader.int_bounds = Some(cover(reader.int_bounds.take(), int..=int));
        }
        Ok(reader)
    }

    pub fn of_field(path: &str, scope: &Scope) -> Result<Self> {
        let data = &scope.shard.data;
        let field = find_field(data.mapping(), path);
        let wanted: Vec<usize> = (0..scope.spans.len()).filter(|&segment| !scope.spans[segment].is_empty()).collect();
        let loaded = field.as_ref().filter(|_| !wanted.is_empty()).map(|field| data.columns(field, &wanted));
        let is_unsigned = field.is_some_and(|field| field.field_type == FieldType::UnsignedLong);
        Ok(Self::of_columns(loaded.transpose()?.unwrap_or_default(), is_unsigned, scope))
    }

    fn of_columns(mut loaded: FieldColumns, is_unsigned: bool, scope: &Scope) -> Self {
        loaded.segments.resize(scope.spans.len(), None);
        let spanned = loaded.segments.iter().zip(&*scope.spans).filter(|(_, span)| !span.is_empty());
        let is_full = spanned.clone().all(|(column, _)| column.as_ref().is_some_and(|column| column.sparse.is_none()));
        let bounds = spanned.filter_map(|(column, span)| int_bounds(column.as_ref()?, span));
        Self {
            script: None,
            int_bounds: bounds.fold(None, |all, one| Some(cover(all, one))),
            is_full,
            columns: loaded.segments,
            terms: loaded.terms,
            is_unsigned,
            missing: None,
            aligner: Aligner::new(scope.limits()),
            ints: Vec::new(),
            floats: Vec::new(),
            offsets: Vec::new(),
        }
    }

    pub fn is_scripted(&self) -> bool {
        self.script.is_some()
    }

    /// A script's terms grow from block to block, so it replaces `terms` with those that it has now.
    pub fn ordinals<'a>(&'a mut self, block: Block<'a>, terms: &mut Terms) -> Result<(Block<'a>, &'a [u32])> {
        match self.script {
            Some(ref mut script) => script.ordinals(block, terms),
            None => self.offsets(block, 0),
        }
    }

    pub fn terms(&self) -> &Terms {
        &self.terms
    }

    pub fn column(&self, segment: usize) -> Option<&Column> {
        self.columns[segment].as_deref()
    }

    pub fn is_unsigned(&self) -> bool {
        self.is_unsigned
    }

    pub fn has_values(&self) -> bool {
        self.script.is_some() || self.stored().next().is_some()
    }

    pub fn is_multivalued(&self) -> bool {
        self.script.as_ref().is_some_and(|script| script.is_multivalued()) || self.stored().any(Column::is_multivalued)
    }

    /// Whether a read gives each document just one value.
    pub fn has_one_value_each(&self) -> bool {
        self.script.is_none() && (self.is_full || (self.missing.is_some() && !self.is_multivalued()))
    }

    /// A range that holds everything that [`Self::ints`] gives, or `None` if that is not known beforehand.
    pub fn int_bounds(&self) -> Option<RangeInclusive<i64>> {
        self.script.is_none().then(|| self.int_bounds.clone().unwrap_or(0..=0))
    }

    /// Likewise for [`Self::floats`].
    pub fn float_bounds(&self) -> Option<RangeInclusive<f64>> {
        let edges = self.stored().flat_map(|column| match column.values {
            ColumnValues::Floats { min, max, .. } => [min, max],
            ColumnValues::Ints { min, max, .. } => [min, max].map(|edge| int_to_float(edge, self.is_unsigned)),
        });
        let edges = edges.chain(self.missing.map(|missing| missing.float)).map(|edge| (edge, edge));
        let (low, high) = edges.reduce(|(low, high), (edge, _)| (low.min(edge), high.max(edge))).unwrap_or_default();
        self.script.is_none().then_some(low..=high)
    }

    /// The most values that one bucket can get, or `None` if that is not known beforehand.
    pub fn most_values(&self, scope: &Scope) -> Option<u64> {
        if self.script.is_some() {
            return None;
        }
        let docs: u64 = scope.spans.iter().map(|span| span.len() as u64).sum();
        Some(
            docs + self
                .stored()
                .filter(|column| column.is_multivalued())
                .map(|column| column.values.len() as u64)
                .sum::<u64>(),
        )
    }

    /// How many distinct whole numbers a sample has, if so few that it has probably seen all that matter.
    pub fn few_distinct_ints(&self) -> Option<u32> {
        const SAMPLE: usize = 256;
        let values = &self.stored().max_by_key(|column| column.values.len())?.values;
        let rows = (0..values.len()).step_by(values.len().div_ceil(SAMPLE));
        let distinct = rows.map(|row| values.int(row)).collect::<foldhash::HashSet<_>>().len();
        (distinct <= SAMPLE / 4).then_some(distinct as u32)
    }

    /// Whole numbers as they are stored, or ordinals.
    pub fn ints<'a>(&'a mut self, block: Block<'a>) -> Result<(Block<'a>, &'a [i64])> {
        if let Some(script) = &mut self.script {
            return script.ints(block);
        }
        let column = self.columns[block.segment].as_deref();
        let (block, rows) = self.aligner.align(column, block, self.missing.is_some())?;
        let gap = self.missing.map_or(0, |missing| missing.int);
        match column.map(|column| &column.values) {
            Some(ColumnValues::Ints { min, offsets, .. }) => {
                let min = *min;
                with_packed!(offsets, all => gather(all, rows, gap, &mut self.ints, |offset| min.wrapping_add(widen(offset))));
            }
            Some(ColumnValues::Floats { values, .. }) => {
                gather(values, rows, gap, &mut self.ints, |value| value as i64)
            }
            None => fill(&mut self.ints, block.len(), gap),
        }
        Ok((block, &self.ints))
    }

    pub fn floats<'a>(&'a mut self, block: Block<'a>) -> Result<(Block<'a>, &'a [f64])> {
        if let Some(script) = &mut self.script {
            return script.floats(block);
        }
        let column = self.columns[block.segment].as_deref();
        let (block, rows) = self.aligner.align(column, block, self.missing.is_some())?;
        let (gap, out) = (self.missing.map_or(0.0, |missing| missing.float), &mut self.floats);
        match (column.map(|column| &column.values), rows) {
            (Some(ColumnValues::Floats { values, .. }), Rows::Stored(Docs::Range { start, end })) => {
                return Ok((block, &values[start as usize..end as usize]));
            }
            (Some(ColumnValues::Floats { values, .. }), _) => gather(values, rows, gap, out, |value| value),
            // Only AVX-512 converts vectors of 64-bit numbers, so narrow offsets are converted before they are added.
            (Some(&ColumnValues::Ints { min, max, ref offsets }), _) if !self.is_unsigned && adds_exactly(min, max) => {
                let min = min as f64;
                with_packed!(offsets, all => gather(all, rows, gap, out, |offset| min + widen(offset) as f64));
            }
            (Some(ColumnValues::Ints { min, offsets, .. }), _) => {
                let (min, is_unsigned) = (*min, self.is_unsigned);
                let convert = |offset: i64| int_to_float(min.wrapping_add(offset), is_unsigned);
                with_packed!(offsets, all => gather(all, rows, gap, out, |offset| convert(widen(offset))));
            }
            (None, _) => fill(out, block.len(), gap),
        }
        Ok((block, out))
    }

    /// A field's values as whole numbers: what [`Self::ints`] gives, but doubles as [`float_to_ordered`] does.
    pub fn ordered<'a>(&'a mut self, block: Block<'a>, value_type: ValueType) -> Result<(Block<'a>, &'a [i64])> {
        if value_type != ValueType::Double {
            return self.ints(block);
        }
        let column = self.columns[block.segment].as_deref();
        let (block, rows) = self.aligner.align(column, block, false)?;
        self.ints.clear();
        if let (Some(column), Rows::Stored(rows)) = (column, rows) {
            let float = |row: u32| match &column.values {
                ColumnValues::Floats { values, .. } => values[row as usize],
                ints => int_to_float(ints.int(row as usize), self.is_unsigned),
            };
            self.ints.extend(rows.iter().map(|row| float_to_ordered(float(row))));
        }
        Ok((block, &self.ints))
    }

    /// What a number from [`Self::ordered`] stands for.
    pub fn key(&self, ordered: i64, value_type: ValueType) -> Key {
        match value_type {
            ValueType::Double => Key::Float(ordered),
            ValueType::Keyword | ValueType::Ip => Key::Text(self.terms.term(ordered as u32).into()),
            _ => Key::Int(ordered),
        }
    }

    /// What [`Self::ints`] gives, as distances above `base`, which must all fit.
    pub fn offsets<'a>(&'a mut self, block: Block<'a>, base: i64) -> Result<(Block<'a>, &'a [u32])> {
        let column = self.columns[block.segment].as_deref();
        let (block, rows) = self.aligner.align(column, block, self.missing.is_some())?;
        let (gap, out) = (self.missing.map_or(0, |missing| missing.int.wrapping_sub(base) as u32), &mut self.offsets);
        match (column.map(|column| &column.values), rows) {
            (
                Some(ColumnValues::Ints { min, offsets: Packed::U32(all), .. }),
                Rows::Stored(Docs::Range { start, end }),
            ) if *min == base => {
                return Ok((block, &all[start as usize..end as usize]));
            }
            (Some(ColumnValues::Ints { min, offsets, .. }), _) => {
                let shift = min.wrapping_sub(base) as u32;
                with_packed!(offsets, all => gather(all, rows, gap, out, |offset| shift.wrapping_add(widen(offset) as u32)));
            }
            (Some(ColumnValues::Floats { values, .. }), _) => {
                gather(values, rows, gap, out, |value| (value as i64).wrapping_sub(base) as u32);
            }
            (None, _) => fill(out, block.len(), gap),
        }
        Ok((block, out))
    }

    /// The block with one entry for each value, without reading them.
    pub fn entries<'a>(&'a mut self, block: Block<'a>) -> Result<Block<'a>> {
        if let Some(script) = &mut self.script {
            return script.entries(block);
        }
        Ok(self.aligner.align(self.columns[block.segment].as_deref(), block, self.missing.is_some())?.0)
    }

    /// If the block's values ascend, one for each document, the column and their rows in it.
    pub fn ascending<'a>(&'a mut self, block: Block<'a>) -> Result<Option<(Block<'a>, &'a ColumnValues, Docs<'a>)>> {
        let Some(column) = self.columns[block.segment].as_deref().filter(|column| column.is_sorted) else {
            return Ok(None);
        };
        let docs_ascend = match block.docs {
            Docs::Range { .. } => true,
            Docs::List(docs) => docs.is_sorted(),
        };
        if column.is_multivalued() || !docs_ascend {
            return Ok(None);
        }
        Ok(match self.aligner.align(Some(column), block, self.missing.is_some())? {
            (block, Rows::Stored(rows)) => Some((block, &column.values, rows)),
            (_, Rows::WithGaps(_)) => None,
        })
    }

    fn stored(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().flatten().map(|column| &**column).filter(|column| !column.values.is_empty())
    }
}

/// A sorted column's bounds shrink to those of the documents in `span`.
fn int_bounds(column: &Column, span: &std::ops::Range<u32>) -> Option<RangeInclusive<i64>> {
    let rows = column.rows_of(span.start).start..column.rows_of(span.end - 1).end;
    (!rows.is_empty()).then(|| match column.values {
        _ if column.is_sorted => column.values.int(rows.start)..=column.values.int(rows.end - 1),
        ColumnValues::Ints { min, max, .. } => min..=max,
        ColumnValues::Floats { min, max, .. } => min as i64..=max as i64,
    })
}

fn cover(all: Option<RangeInclusive<i64>>, one: RangeInclusive<i64>) -> RangeInclusive<i64> {
    all.map_or(one.clone(), |all| *all.start().min(one.start())..=*all.end().max(one.end()))
}

#[inline(always)]
fn widen(offset: impl Into<u64>) -> i64 {
    offset.into().cast_signed()
}

#[inline(always)]
fn int_to_float(stored: i64, is_unsigned: bool) -> f64 {
    if is_unsigned { load_unsigned(stored) as f64 } else { stored as f64 }
}

/// Whether doubles hold every whole number in this range, and every distance within it.
fn adds_exactly(min: i64, max: i64) -> bool {
    min.unsigned_abs().max(max.unsigned_abs()) < 1 << (f64::MANTISSA_DIGITS - 1)
}

fn fill<T: Copy>(out: &mut Vec<T>, len: usize, value: T) {
    out.clear();
    out.resize(len, value);
}

#[multiversion::multiversion(targets = "simd")]
fn gather<In: Copy, Out: Copy, F: Fn(In) -> Out>(all: &[In], rows: Rows, gap: Out, out: &mut Vec<Out>, convert: F) {
    match rows {
        Rows::Stored(Docs::Range { start, end }) => {
            let stored = &all[start as usize..end as usize];
            prefetch::after(stored);
            out.resize(stored.len(), gap);
            for (slot, &value) in out.iter_mut().zip(stored) {
                *slot = convert(value);
            }
        }
        Rows::Stored(Docs::List(rows)) => {
            out.resize(rows.len(), gap);
            for (slot, &row) in out.iter_mut().zip(rows) {
                *slot = convert(all[row as usize]);
            }
        }
        Rows::WithGaps(rows) => {
            out.resize(rows.len(), gap);
            for (slot, &row) in out.iter_mut().zip(rows) {
                *slot = if row == GAP { gap } else { convert(all[row as usize]) };
            }
        }
    }
}
