//! Reads one of a segment's compressed columns into plain vectors.

use std::iter::repeat_n;
use std::sync::Arc;

use shardfold_agg_core::data::{Column, ColumnValues, Packed, Sparse};
use shardfold_agg_core::limits::{Limits, Reservation};
use shardfold_model::Result;
use shardfold_model::mapping::Field;
use shardfold_model::value::StoredKind;

use super::cache::{CachedField, ColumnCache, Decoded};
use crate::schema::column_name;
use crate::segment::{self, Floats, Keywords, Segment};
use crate::storage_error;

/// Terms are read in batches of about this size, between which other threads may use the dictionary.
const TERM_BATCH_BYTES: usize = 128 << 10;
const ROWS_PER_CHECK: usize = 1 << 16;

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
        let Some(raw) = self.segment.column(&column_name(&field.path)) else { return Ok(None) };
        // What is decoded is kept for long.
        raw.distrust();
        let decoded = match field.field_type.stored_kind() {
            StoredKind::Int => Some(self.ints(raw, raw.values().min(), raw.values().max(), |value| value)),
            StoredKind::Float => raw.floats().map(|floats| self.floats(raw, floats)),
            StoredKind::Text => raw.keywords()?.map(|keywords| self.keywords(raw, &keywords)),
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

    fn keywords(&self, raw: segment::Column, keywords: &Keywords) -> Result<Decoded> {
        let (mut ordinals, mut scratch) = (Vec::new(), self.limits.reservation());
        scratch.reserve(&mut ordinals, keywords.dictionary.num_terms())?;
        let mut stream = keywords.dictionary.stream()?;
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
        let decoded = self.ints(raw, min, max, |local| ordinals[local as usize].into())?;
        Ok(Decoded { terms: ordinals.len(), ..decoded })
    }

    fn ints(&self, raw: segment::Column, min: i64, max: i64, value: impl Fn(i64) -> i64) -> Result<Decoded> {
        let offset = |stored: i64| value(stored).wrapping_sub(min).cast_unsigned();
        let (offsets, memory) = match max.abs_diff(min) {
            0..=0xff => self.read(raw, |stored| offset(stored) as u8, Packed::U8)?,
            0x100..=0xffff => self.read(raw, |stored| offset(stored) as u16, Packed::U16)?,
            0x1_0000..=0xffff_ffff => self.read(raw, |stored| offset(stored) as u32, Packed::U32)?,
            _ => self.read(raw, offset, Packed::U64)?,
        };
        self.finish(raw, ColumnValues::Ints { min, max, offsets }, memory)
    }

    fn floats(&self, raw: segment::Column, floats @ Floats { min, max, .. }: Floats) -> Result<Decoded> {
        let (values, memory) =
            self.read(raw, move |stored| floats.value(stored), |values| ColumnValues::Floats { min, max, values })?;
        self.finish(raw, values, memory)
    }

    /// The reservation also covers what [`Self::finish`] adds.
    fn read<T, W>(
        &self,
        raw: segment::Column,
        convert: impl Fn(i64) -> T,
        wrap: impl FnOnce(Vec<T>) -> W,
    ) -> Result<(W, Reservation)> {
        let rows = raw.values().len();
        let index_len = raw.owners().map_or(0, |_| rows + self.segment.max_doc() as usize + 1);
        let bytes = rows * size_of::<T>() + index_len * size_of::<u32>();
        let memory = self.cache.reserve_column(self.cached, self.segment, bytes, self.limits)?;
        let (mut items, mut values) = (Vec::with_capacity(rows), raw.values().cursor()?);
        for first in (0..rows).step_by(ROWS_PER_CHECK) {
            self.limits.check()?;
            values.read(first..rows.min(first + ROWS_PER_CHECK), &mut items, &convert);
        }
        Ok((wrap(items), memory))
    }

    fn finish(&self, raw: segment::Column, values: ColumnValues, mut memory: Reservation) -> Result<Decoded> {
        let owners = raw.owners().map(|owners| owners.to_vec(|doc| doc as u32)).transpose()?;
        let sparse = owners.and_then(|owners| Sparse::from_owners(owners, self.segment.max_doc()));
        let column = Column::new(sparse, values);
        memory.set(column.heap_bytes())?;
        Ok(Decoded { column: Arc::new(column), terms: 0, _memory: memory })
    }
}
