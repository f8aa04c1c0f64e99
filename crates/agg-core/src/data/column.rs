//! One field of one segment, decoded into plain vectors.

use std::ops::Range;

use super::Sparse;

#[derive(Debug)]
pub struct Column {
    /// `None` when every document has exactly one value, so that a document's id is its row.
    pub sparse: Option<Sparse>,
    /// One for each row. A document's numbers ascend, unless they are a sketch; its ordinals
    /// are distinct and in the order of their terms.
    pub values: ColumnValues,
    /// Whether the values ascend through all rows, as those of the time field do.
    pub is_sorted: bool,
}

#[derive(Debug)]
pub enum ColumnValues {
    /// Whole numbers or term ordinals, as distances above `min`.
    Ints {
        min: i64,
        max: i64,
        offsets: Packed,
    },
    Floats {
        min: f64,
        max: f64,
        values: Vec<f64>,
    },
}

#[derive(Debug)]
pub enum Packed {
    U8(Vec<u8>),
    U16(Vec<u16>),
    U32(Vec<u32>),
    U64(Vec<u64>),
}

/// Evaluates `$body` with `$items` bound to the vector inside a [`Packed`], whatever its width.
#[macro_export]
macro_rules! with_packed {
    ($packed:expr, $items:ident => $body:expr) => {
        match $packed {
            $crate::data::Packed::U8($items) => $body,
            $crate::data::Packed::U16($items) => $body,
            $crate::data::Packed::U32($items) => $body,
            $crate::data::Packed::U64($items) => $body,
        }
    };
}

impl Column {
    pub fn new(sparse: Option<Sparse>, values: ColumnValues) -> Self {
        let is_sorted = match &values {
            ColumnValues::Ints { offsets, .. } => with_packed!(offsets, offsets => offsets.is_sorted()),
            ColumnValues::Floats { values, .. } => values.is_sorted(),
        };
        Self { sparse, values, is_sorted }
    }

    #[inline]
    pub fn rows_of(&self, doc: u32) -> Range<usize> {
        self.sparse.as_ref().map_or(doc as usize..doc as usize + 1, |sparse| sparse.rows_of(doc))
    }

    pub fn is_multivalued(&self) -> bool {
        self.sparse.as_ref().is_some_and(|sparse| sparse.presence().is_none())
    }

    pub fn heap_bytes(&self) -> usize {
        self.sparse.as_ref().map_or(0, Sparse::heap_bytes)
            + match &self.values {
                ColumnValues::Ints { offsets, .. } => with_packed!(offsets, offsets => size_of_val(&offsets[..])),
                ColumnValues::Floats { values, .. } => size_of_val(&values[..]),
            }
    }
}

impl ColumnValues {
    /// Packs `values`, which all lie in `min..=max`, into the narrowest vector that holds them.
    pub fn ints(min: i64, max: i64, values: impl Iterator<Item = i64>) -> Self {
        let offsets = values.map(|value| value.abs_diff(min));
        let offsets = match max.abs_diff(min) {
            0..=0xff => Packed::U8(offsets.map(|offset| offset as u8).collect()),
            0x100..=0xffff => Packed::U16(offsets.map(|offset| offset as u16).collect()),
            0x1_0000..=0xffff_ffff => Packed::U32(offsets.map(|offset| offset as u32).collect()),
            _ => Packed::U64(offsets.collect()),
        };
        Self::Ints { min, max, offsets }
    }

    pub fn floats(values: Vec<f64>) -> Self {
        let min = values.iter().copied().fold(f64::INFINITY, f64::min);
        let max = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        Self::Floats { min, max, values }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Ints { offsets, .. } => with_packed!(offsets, offsets => offsets.len()),
            Self::Floats { values, .. } => values.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn int(&self, row: usize) -> i64 {
        fn widen(offset: impl Into<u64>) -> u64 {
            offset.into()
        }
        match self {
            Self::Ints { min, offsets, .. } => min.wrapping_add_unsigned(with_packed!(offsets, all => widen(all[row]))),
            Self::Floats { values, .. } => values[row] as i64,
        }
    }

    pub fn float(&self, row: usize) -> f64 {
        match self {
            Self::Ints { .. } => self.int(row) as f64,
            Self::Floats { values, .. } => values[row],
        }
    }
}
