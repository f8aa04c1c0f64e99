//! The value of a `sketch` field.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Keeps 64 bins for each doubling, so the middle of a bin is within 0.8% of its values.
pub const MAX_DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - 1 - 6;
/// Counts are stored as doubles.
const MAX_COUNT: u64 = 1 << f64::MANTISSA_DIGITS;

/// Values, and how often each occurred.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sketch {
    pub values: Vec<f64>,
    pub counts: Vec<u64>,
    /// A value stands for all that differ from it only in so many low bits.
    #[serde(default)]
    pub dropped_bits: u32,
}

/// Two neighbouring numbers of a sketch's column. A document may hold several sketches, one after the other.
pub enum SketchPair {
    Start { dropped_bits: u32 },
    Value { value: f64, count: u64 },
}

impl Sketch {
    pub(crate) fn parse(json: &str) -> Result<Self> {
        let sketch: Self = serde_json::from_str(json)
            .map_err(|error| Error::illegal_argument(format!("it takes [values] and [counts]: {error}")))?;
        let fault = match &sketch {
            Self { values, counts, .. } if values.len() != counts.len() => {
                "[counts] must be as long as [values]".into()
            }
            Self { counts, .. } if counts.iter().any(|count| *count > MAX_COUNT) => "a count exceeds 2^53".into(),
            Self { dropped_bits: ..=MAX_DROPPED_BITS, .. } => return Ok(sketch),
            _ => format!("[dropped_bits] may be at most {MAX_DROPPED_BITS}"),
        };
        Err(Error::illegal_argument(fault))
    }

    /// What its column holds, which [`SketchPair::read`] takes two at a time.
    pub(crate) fn into_column(self) -> impl Iterator<Item = f64> {
        let bins = self.values.into_iter().zip(self.counts).filter(|(_, count)| *count > 0);
        [f64::from(self.dropped_bits), 0.0].into_iter().chain(bins.flat_map(|(value, count)| [value, count as f64]))
    }
}

impl SketchPair {
    #[inline]
    pub fn read(first: f64, second: f64) -> Self {
        match second as u64 {
            0 => Self::Start { dropped_bits: first as u32 },
            count => Self::Value { value: first, count },
        }
    }
}
