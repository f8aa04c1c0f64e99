//! Distinct counts: exact up to a threshold, and HyperLogLog beyond it.

use hashbrown::HashTable;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use shardfold_model::Result;

use crate::limits::Reservation;

/// 2^14 registers give a standard error of 0.81%.
const INDEX_BITS: u32 = 14;
const REGISTERS: usize = 1 << INDEX_BITS;
const MAX_RANK: usize = 64 - INDEX_BITS as usize + 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum DistinctSketch {
    /// Every hash, ascending. There are at most `threshold`.
    Exact {
        hashes: Vec<u64>,
        threshold: usize,
    },
    Estimated(Registers),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Registers(Vec<u8>);

/// One bucket's sketch while it is collected.
#[derive(Debug, Clone)]
pub enum DistinctBuilder {
    Exact(HashTable<u64>),
    Estimated(Registers),
}

/// One-to-one, so that distinct numbers never collide. Persisted sketches depend on it, so it can never change.
#[inline]
pub fn hash_number(value: i64) -> u64 {
    let mixed = value.cast_unsigned().wrapping_add(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ (mixed >> 31)
}

/// A double without a fraction hashes as that whole number, so that sketches merge when a field's type was widened.
#[inline]
pub fn hash_float(value: f64) -> u64 {
    let whole = value as i64;
    hash_number(if (whole as f64).to_bits() == value.to_bits() {
        whole
    } else {
        hash_number(value.to_bits().cast_signed()).cast_signed()
    })
}

impl DistinctSketch {
    /// From the `len` hashes that `feed` gives, which are distinct.
    pub fn of_distinct(len: usize, threshold: usize, feed: impl FnOnce(&mut dyn FnMut(&[u64]))) -> Self {
        if len > threshold {
            let mut registers = Registers::new();
            feed(&mut |hashes| registers.extend(hashes));
            return Self::Estimated(registers);
        }
        let mut all = Vec::with_capacity(len);
        feed(&mut |hashes| all.extend_from_slice(hashes));
        all.sort_unstable();
        Self::Exact { hashes: all, threshold }
    }

    pub fn merge(&mut self, other: Self) {
        match (&mut *self, other) {
            (Self::Exact { hashes: ours, .. }, Self::Exact { hashes: theirs, .. }) if *ours == theirs => {}
            (Self::Exact { hashes: ours, threshold }, Self::Exact { hashes: theirs, .. }) => {
                *ours = ours.iter().copied().merge(theirs).dedup().collect();
                if ours.len() > *threshold {
                    let mut registers = Registers::new();
                    registers.extend(ours);
                    *self = Self::Estimated(registers);
                }
            }
            (Self::Exact { hashes, .. }, Self::Estimated(mut registers)) => {
                registers.extend(hashes);
                *self = Self::Estimated(registers);
            }
            (Self::Estimated(registers), Self::Exact { hashes, .. }) => registers.extend(&hashes),
            (Self::Estimated(ours), Self::Estimated(theirs)) => {
                ours.0.iter_mut().zip(theirs.0).for_each(|(ours, theirs)| *ours = theirs.max(*ours));
            }
        }
    }

    pub fn count(&self) -> u64 {
        match self {
            Self::Exact { hashes, .. } => hashes.len() as u64,
            Self::Estimated(registers) => registers.estimate().round() as u64,
        }
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Exact { hashes, .. } => size_of_val(&hashes[..]),
                Self::Estimated(_) => REGISTERS,
            }
    }
}

impl Default for DistinctBuilder {
    fn default() -> Self {
        Self::Exact(HashTable::new())
    }
}

impl DistinctBuilder {
    #[inline]
    pub fn add(&mut self, hash: u64, threshold: usize, memory: &mut Reservation) -> Result<()> {
        match self {
            Self::Estimated(registers) => registers.add(hash),
            Self::Exact(hashes) if hashes.find(hash, |&known| known == hash).is_some() => {}
            Self::Exact(_) => self.add_new(hash, threshold, memory)?,
        }
        Ok(())
    }

    pub fn sketch(&self, threshold: usize) -> DistinctSketch {
        match self {
            Self::Exact(hashes) => {
                DistinctSketch::Exact { hashes: hashes.iter().copied().sorted_unstable().collect(), threshold }
            }
            Self::Estimated(registers) => DistinctSketch::Estimated(registers.clone()),
        }
    }

    fn add_new(&mut self, hash: u64, threshold: usize, memory: &mut Reservation) -> Result<()> {
        let Self::Exact(hashes) = self else { return Ok(()) };
        if hashes.len() >= threshold {
            memory.set((memory.bytes() + REGISTERS).saturating_sub(hashes.allocation_size()))?;
            let mut registers = Registers::new();
            hashes.iter().chain([&hash]).for_each(|&hash| registers.add(hash));
            *self = Self::Estimated(registers);
            return Ok(());
        }
        if hashes.len() == hashes.capacity() {
            // The table doubles.
            memory.add(hashes.allocation_size().max(64))?;
        }
        hashes.insert_unique(hash, hash, |&hash| hash);
        Ok(())
    }
}

impl Registers {
    fn new() -> Self {
        Self(vec![0; REGISTERS])
    }

    #[inline]
    fn add(&mut self, hash: u64) {
        let rank = (hash >> INDEX_BITS | 1 << (MAX_RANK - 1)).trailing_zeros() as u8 + 1;
        if let Some(register) = self.0.get_mut(hash as usize % REGISTERS) {
            *register = rank.max(*register);
        }
    }

    fn extend(&mut self, hashes: &[u64]) {
        hashes.iter().for_each(|&hash| self.add(hash));
    }

    /// Ertl's estimator (2017), which is unbiased from the smallest counts up without correction tables. Its term
    /// for saturated registers is left out, as that takes about 2^64 values.
    fn estimate(&self) -> f64 {
        let mut histogram = [0u32; 256];
        self.0.iter().for_each(|&rank| histogram[usize::from(rank)] += 1);
        let registers = REGISTERS as f64;
        let filled = histogram[1..=MAX_RANK].iter().rev().fold(0.0, |sum, &count| (sum + f64::from(count)) / 2.0);
        let mut power = f64::from(histogram[0]) / registers;
        let mut unfilled = power;
        for doubling in 0..64 {
            power *= power;
            unfilled += power * 2f64.powi(doubling);
        }
        registers * registers / (2.0 * std::f64::consts::LN_2 * (filled + registers * unfilled))
    }
}
