//! Floating-point numbers as whole ones.
//!
//! Most were written with a few decimals, and take far fewer bits as multiples of a power of ten.

use serde::{Deserialize, Serialize};

const MAX_DECIMALS: i32 = 12;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Floats {
    pub min: f64,
    pub max: f64,
    /// What every value was multiplied by. `None` if the column holds their bits.
    scale: Option<f64>,
}

impl Floats {
    /// Replaces the bits of `values` with what the column stores.
    pub(super) fn encode(values: &mut [i64]) -> Self {
        let floats = || values.iter().map(|&bits| from_bits(bits));
        let (min, max) = (floats().min_by(f64::total_cmp), floats().max_by(f64::total_cmp));
        let mut scales = (0..=MAX_DECIMALS).map(|decimals| 10_i64.pow(decimals as u32) as f64);
        let is_exact = |value: f64, scale| (scaled(value, scale) as f64 / scale).to_bits() == value.to_bits();
        let scale = scales.find(|&scale| floats().all(|value| is_exact(value, scale)));
        if let Some(scale) = scale {
            values.iter_mut().for_each(|value| *value = scaled(from_bits(*value), scale));
        }
        Self { min: min.unwrap_or_default(), max: max.unwrap_or_default(), scale }
    }

    #[inline]
    pub fn value(self, stored: i64) -> f64 {
        self.scale.map_or(from_bits(stored), |scale| stored as f64 / scale)
    }
}

pub(crate) fn to_bits(value: f64) -> i64 {
    value.to_bits().cast_signed()
}

fn from_bits(bits: i64) -> f64 {
    f64::from_bits(bits.cast_unsigned())
}

fn scaled(value: f64, scale: f64) -> i64 {
    (value * scale + 0.5_f64.copysign(value)) as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bit_survives_and_decimals_become_small() {
        let cases: [(&[f64], bool); 6] = [
            (&[33.115, -0.5, 1200.0], true),
            (&[0.1 + 0.2, 1.0], false),
            (&[-0.0, 1.5], false),
            (&[f64::MAX, f64::MIN, f64::MIN_POSITIVE], false),
            (&[9_223_372_036_854_775_808.0, 0.5], false),
            (&[f64::from(0.1_f32)], false),
        ];
        for (values, is_small) in cases {
            let mut stored: Vec<_> = values.iter().copied().map(to_bits).collect();
            let floats = Floats::encode(&mut stored);
            assert!(stored.iter().zip(values).all(|(&stored, value)| to_bits(floats.value(stored)) == to_bits(*value)));
            assert_eq!(stored.iter().all(|stored| stored.unsigned_abs() < 1 << 24), is_small, "{values:?}");
        }
    }
}
