//! Reads one of a segment's compressed columns into plain vectors.

use std::iter::repeat_n;
use std::sync::Arc;

use shardfold_agg_core::data::{BLOCK_LEN, Column, ColumnValues, Packed, Sparse};
use shardfold_agg_core::limits::{Limits, Reservation};
use shardfold_model::Result;
use shardfold_model::mapping::Field;
use shardfold_model::value::StoredKind;
use tantivy::columnar::{self, ColumnIndex, DynamicColumn, StrColumn};
use tantivy::{u64_to_f64, u64_to_i64};

use super::cache::{CachedField, ColumnCache, Decoded};
use crate::schema::column_name;
use crate::segment::Segment;
use crate::storage_error;

/// Terms are read in batches of about this size, between which other threads may use the dictionary.
const TERM_BATCH_BYTES: usize = 1 << 20;

pub(super) struct Decoder<'a> {
    pub cache: &'a ColumnCache,
    pub cached: &'a CachedField,
    pub segment: &'a Segment,
    pub limits: &'a Limits,
}

impl Decoder<'_> {
    pub fn decode(&self, field: &Field, index_name: &str) -> Result<Option<Decoded>> {
        if field.path == "_index" {
            return self.constant(index_name).map(Some);
        }
        let name = column_name(&field.path);
        let decoded = match field.field_type.stored_kind() {
            StoredKind::Int => self
                .segment
                .raw_column(&name)?
                .map(|raw| self.ints(&raw, u64_to_i64(raw.min_value()), u64_to_i64(raw.max_value()), u64_to_i64)),
            StoredKind::Float => self.segment.raw_column(&name)?.map(|raw| self.floats(&raw)),
            StoredKind::Text => match self.segment.column(&name)? {
                Some(DynamicColumn::Str(strings)) => Some(self.keywords(&strings)),
                _ => None,
            },
        };
        decoded.transpose()
    }

    fn constant(&self, term: &str) -> Result<Decoded> {
        let mut ordinals = Vec::new();
        self.cache.intern(self.cached, [term].into_iter(), &mut ordinals, self.limits)?;
        let (ordinal, docs) = (i64::from(ordinals[0]), self.segment.max_doc() as usize);
        let memory = self.cache.reserve_column(self.cached, self.segment, docs, self.limits)?;
        let column = Column::new(None, ColumnValues::ints(ordinal, ordinal, repeat_n(ordinal, docs)));
        Ok(Decoded { column: Arc::new(column), terms: 1, _memory: memory })
    }

    fn keywords(&self, strings: &StrColumn) -> Result<Decoded> {
        let (mut ordinals, mut scratch) = (Vec::new(), self.limits.reservation());
        scratch.reserve(&mut ordinals, strings.num_terms())?;
        let mut stream = strings.dictionary().stream()?;
        let (mut text, mut spans) = (String::new(), Vec::new());
        let mut has_more = true;
        while has_more {
            self.limits.check()?;
            while has_more && text.len() < TERM_BATCH_BYTES {
                has_more = stream.advance();
                if has_more {
                    let start = text.len();
                    text.push_str(str::from_utf8(stream.key()).map_err(storage_error)?);
                    spans.push(start..text.len());
                }
            }
            self.cache.intern(self.cached, spans.iter().map(|span| &text[span.clone()]), &mut ordinals, self.limits)?;
            text.clear();
            spans.clear();
        }
        let [min, max] =
            [ordinals.iter().min(), ordinals.iter().max()].map(|edge| edge.map_or(0, |&edge| i64::from(edge)));
        let decoded = self.ints(strings.ords(), min, max, |local| ordinals[local as usize].into())?;
        Ok(Decoded { terms: ordinals.len(), ..decoded })
    }

    fn ints(&self, raw: &columnar::Column, min: i64, max: i64, value: impl Fn(u64) -> i64) -> Result<Decoded> {
        let offset = |stored: u64| value(stored).wrapping_sub(min).cast_unsigned();
        let (offsets, memory) = match max.abs_diff(min) {
            0..=0xff => self.read(raw, |stored| offset(stored) as u8, Packed::U8)?,
            0x100..=0xffff => self.read(raw, |stored| offset(stored) as u16, Packed::U16)?,
            0x1_0000..=0xffff_ffff => self.read(raw, |stored| offset(stored) as u32, Packed::U32)?,
            _ => self.read(raw, offset, Packed::U64)?,
        };
        self.finish(raw, ColumnValues::Ints { min, max, offsets }, memory)
    }

    fn floats(&self, raw: &columnar::Column) -> Result<Decoded> {
        let (min, max) = (u64_to_f64(raw.min_value()), u64_to_f64(raw.max_value()));
        let (values, memory) = self.read(raw, u64_to_f64, |values| ColumnValues::Floats { min, max, values })?;
        self.finish(raw, values, memory)
    }

    /// The reservation also covers what [`Self::finish`] adds.
    fn read<T, W>(
        &self,
        raw: &columnar::Column,
        convert: impl Fn(u64) -> T,
        wrap: impl FnOnce(Vec<T>) -> W,
    ) -> Result<(W, Reservation)> {
        let rows = raw.values.num_vals() as usize;
        let index_len =
            if matches!(raw.index, ColumnIndex::Full) { 0 } else { rows + self.segment.max_doc() as usize + 1 };
        let bytes = rows * size_of::<T>() + index_len * size_of::<u32>();
        let memory = self.cache.reserve_column(self.cached, self.segment, bytes, self.limits)?;
        // tantivy has a faster way to unpack exactly 64 narrow values.
        let step = if size_of::<T>() == 1 { 64 } else { BLOCK_LEN };
        let (mut items, mut buffer) = (Vec::with_capacity(rows), [0; BLOCK_LEN]);
        for first in (0..rows).step_by(BLOCK_LEN) {
            self.limits.check()?;
            let block = &mut buffer[..BLOCK_LEN.min(rows - first)];
            for (start, part) in (first..).step_by(step).zip(block.chunks_mut(step)) {
                raw.values.get_range(start as u64, part);
            }
            items.extend(block.iter().map(|&stored| convert(stored)));
        }
        Ok((wrap(items), memory))
    }

    fn finish(&self, raw: &columnar::Column, values: ColumnValues, mut memory: Reservation) -> Result<Decoded> {
        let sparse =
            owners(&raw.index, values.len()).and_then(|owners| Sparse::from_owners(owners, self.segment.max_doc()));
        let column = Column::new(sparse, values);
        memory.set(column.heap_bytes())?;
        Ok(Decoded { column: Arc::new(column), terms: 0, _memory: memory })
    }
}

/// The document of each row, or `None` if rows are documents.
fn owners(index: &ColumnIndex, rows: usize) -> Option<Vec<u32>> {
    if matches!(index, ColumnIndex::Full) {
        return None;
    }
    let mut owners = Vec::with_capacity(rows);
    match index {
        ColumnIndex::Full | ColumnIndex::Empty { .. } => {}
        ColumnIndex::Optional(index) => owners.extend(index.iter_non_null_docs()),
        ColumnIndex::Multivalued(index) => {
            let starts = index.get_start_index_column();
            for (doc, next) in index.iter_non_null_docs().zip(1..) {
                owners.resize(starts.get_val(next) as usize, doc);
            }
        }
    }
    Some(owners)
}
