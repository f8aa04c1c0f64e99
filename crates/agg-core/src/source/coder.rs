//! Gives each distinct value of a field a small number.

use std::cmp::Ordering;

use compact_str::CompactString;
use shardfold_model::Result;

use super::{Reader, ValueSource, ValueType};
use crate::data::{Docs, Terms, hash_term};
use crate::engine::{Block, Interner, Scope};
use crate::key::{Key, float_to_ordered, ordered_to_float};
use crate::sketch::{hash_float, hash_number};

/// A range of whole numbers this narrow is indexed directly, however few documents there are.
const ALWAYS_NARROW: u64 = 1 << 12;
const MAX_NARROW: u64 = 1 << 24;

pub struct Coder {
    reader: Reader,
    codebook: Codebook,
    codes: Vec<u32>,
}

/// What codes stand for.
pub enum Codebook {
    /// `extra` is a `missing` term that the dictionary lacks, whose code is the next one. A script's terms grow.
    Ordinals {
        terms: Terms,
        extra: Option<CompactString>,
        grows: bool,
    },
    Offsets {
        min: i64,
        width: u32,
    },
    Interned {
        values: Interner,
        is_float: bool,
    },
}

impl Coder {
    pub fn new(source: &ValueSource, scope: &Scope) -> Result<Self> {
        let reader = Reader::new(source, scope)?;
        let is_float = source.value_type == ValueType::Double;
        let widest = (ALWAYS_NARROW + scope.docs).min(MAX_NARROW);
        let narrow = reader.int_bounds().filter(|bounds| !is_float && bounds.end().abs_diff(*bounds.start()) < widest);
        let codebook = if source.value_type.is_text() {
            let terms = reader.terms().clone();
            let extra = source.missing.as_ref().and_then(Key::as_text).filter(|term| terms.ordinal(term).is_none());
            let grows = reader.is_scripted();
            Codebook::Ordinals { extra: extra.filter(|_| !grows).map(Into::into), terms, grows }
        } else if let Some(bounds) = narrow {
            Codebook::Offsets { min: *bounds.start(), width: (bounds.end() - bounds.start() + 1) as u32 }
        } else {
            Codebook::Interned { values: Interner::new(scope.limits()), is_float }
        };
        Ok(Self { reader, codebook, codes: Vec::new() })
    }

    pub fn codebook(&self) -> &Codebook {
        &self.codebook
    }

    pub fn is_multivalued(&self) -> bool {
        self.reader.is_multivalued()
    }

    pub fn has_one_code_each(&self) -> bool {
        self.reader.has_one_value_each()
    }

    /// See [`crate::engine::Keyer::likely_keys`]. Codes such as HTTP statuses use little of their range.
    pub fn likely_keys(&self) -> Option<u32> {
        let is_whole = matches!(self.codebook, Codebook::Offsets { .. } | Codebook::Interned { is_float: false, .. });
        is_whole.then(|| self.reader.few_distinct_ints()).flatten().or(self.codebook.width())
    }

    /// Whether a document can give one code twice, in which case they are adjacent.
    pub fn may_repeat(&self) -> bool {
        !matches!(self.codebook, Codebook::Ordinals { grows: false, .. }) && self.reader.is_multivalued()
    }

    /// The block with one entry for each value, and their codes.
    pub fn codes<'a>(&'a mut self, block: Block<'a>) -> Result<(Block<'a>, &'a [u32], &'a Codebook)> {
        let (block, codes) = match &mut self.codebook {
            Codebook::Ordinals { terms, .. } => self.reader.ordinals(block, terms)?,
            Codebook::Offsets { min, .. } => self.reader.offsets(block, *min)?,
            Codebook::Interned { values, is_float: true } => {
                let (block, floats) = self.reader.floats(block)?;
                values.intern_all(floats.iter().map(|&value| float_to_ordered(value)), &mut self.codes)?;
                (block, &self.codes[..])
            }
            Codebook::Interned { values, is_float: false } => {
                let (block, ints) = self.reader.ints(block)?;
                values.intern_all(ints.iter().copied(), &mut self.codes)?;
                (block, &self.codes[..])
            }
        };
        Ok((block, codes, &self.codebook))
    }
}

impl Codebook {
    /// See [`crate::engine::Keyer::width`].
    pub fn width(&self) -> Option<u32> {
        match self {
            Self::Ordinals { terms, extra, grows } => (!grows).then(|| terms.len() + u32::from(extra.is_some())),
            Self::Offsets { width, .. } => Some(*width),
            Self::Interned { .. } => None,
        }
    }

    pub fn key(&self, code: u32) -> Key {
        match self {
            Self::Ordinals { .. } => Key::Text(self.term(code).into()),
            Self::Interned { is_float: true, .. } => Key::Float(self.number(code)),
            _ => Key::Int(self.number(code)),
        }
    }

    pub fn code(&self, key: &Key) -> Option<u32> {
        match (self, key) {
            (Self::Ordinals { terms, extra, .. }, Key::Text(term)) => {
                terms.ordinal(term).or((extra.as_ref() == Some(term)).then_some(terms.len()))
            }
            (Self::Offsets { min, width }, Key::Int(value)) => {
                u32::try_from(value.checked_sub(*min)?).ok().filter(|code| code < width)
            }
            (Self::Interned { values, .. }, Key::Int(value) | Key::Float(value)) => values.code(*value),
            _ => None,
        }
    }

    pub fn compare(&self, left: u32, right: u32) -> Ordering {
        match self {
            Self::Ordinals { .. } => self.term(left).cmp(self.term(right)),
            _ => self.number(left).cmp(&self.number(right)),
        }
    }

    /// Replaces `hashes` by those of the values, which are the same on every shard.
    pub fn hash_all(&self, codes: Docs, hashes: &mut Vec<u64>) {
        hashes.clear();
        match (self, codes) {
            (Self::Ordinals { terms, extra: None, .. }, Docs::List(codes)) => {
                hashes.extend(codes.iter().map(|&code| terms.hash(code)));
            }
            _ => hashes.extend(codes.iter().map(|code| self.hash(code))),
        }
    }

    fn hash(&self, code: u32) -> u64 {
        match self {
            Self::Ordinals { terms, .. } if code < terms.len() => terms.hash(code),
            Self::Ordinals { .. } => hash_term(self.term(code)),
            Self::Interned { is_float: true, .. } => hash_float(ordered_to_float(self.number(code))),
            _ => hash_number(self.number(code)),
        }
    }

    /// Empty unless the values are text.
    #[inline]
    pub fn term(&self, code: u32) -> &str {
        match self {
            Self::Ordinals { terms, .. } if code < terms.len() => terms.term(code),
            Self::Ordinals { extra: Some(extra), .. } => extra,
            _ => "",
        }
    }

    #[inline]
    fn number(&self, code: u32) -> i64 {
        match self {
            Self::Ordinals { .. } => code.into(),
            Self::Offsets { min, .. } => min + i64::from(code),
            Self::Interned { values, .. } => values.values()[code as usize],
        }
    }
}
