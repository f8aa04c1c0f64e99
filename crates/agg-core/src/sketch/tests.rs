use proptest::prelude::*;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::limits::{Limits, MemoryPool, Reservation};

fn memory() -> Reservation {
    Limits::new(MemoryPool::new(1 << 30), None).reservation()
}

fn quantiles(values: &[f64], pieces: usize) -> QuantileSketch {
    let sketches = values.chunks(values.len().div_ceil(pieces)).map(|piece| {
        let (mut builder, mut memory) = (QuantileBuilder::default(), memory());
        piece.iter().for_each(|&value| builder.add(value, &mut memory).unwrap());
        builder.sketch().unwrap()
    });
    let merge = |mut all: QuantileSketch, one| {
        all.merge(one);
        all
    };
    sketches.reduce(merge).unwrap()
}

fn distinct(values: impl Iterator<Item = i64>, threshold: usize) -> DistinctSketch {
    let (mut builder, mut memory) = (DistinctBuilder::default(), memory());
    values.for_each(|value| builder.add(hash_number(value), threshold, &mut memory).unwrap());
    builder.sketch(threshold)
}

type Distribution = fn(f64) -> f64;

/// Each distribution with the relative error that the sketch may have on it.
const DISTRIBUTIONS: [(Distribution, f64); 5] = [
    (|uniform| (uniform * 2048.0).floor() * 0.37 - 100.0, 0.0),
    (|uniform| (uniform * 12.0).exp(), 0.008),
    (|uniform| (uniform - 0.5) * 1e6, 0.008),
    (|uniform| if uniform < 0.3 { 0.0 } else { (uniform * 600.0 - 400.0).exp() }, 0.008),
    (|uniform| 1.7e12 + uniform * 86_400_000.0, 1e-7),
];

#[test]
fn quantiles_are_close_and_depend_on_neither_order_nor_split() {
    for (seed, (shape, tolerance)) in (0..).zip(DISTRIBUTIONS) {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut values: Vec<f64> = (0..30_000).map(|_| shape(rng.random())).collect();
        values.sort_by(f64::total_cmp);
        let whole = quantiles(&values, 1);
        for rank in (0..values.len()).step_by(997) {
            let (found, exact) = (whole.value_at(rank as u64, false), values[rank]);
            assert!((found - exact).abs() <= tolerance * exact.abs(), "distribution {seed}: {found} for {exact}");
        }
        for pieces in [1, 2, 7, 100] {
            values.shuffle(&mut rng);
            assert!(quantiles(&values, pieces).values(false).eq(whole.values(false)), "{seed} in {pieces} pieces");
        }
    }
}

#[test]
fn stored_sketches_merge_to_the_sketch_of_all_their_values() {
    for (seed, (shape, _)) in (0..).zip(DISTRIBUTIONS) {
        let mut rng = StdRng::seed_from_u64(seed);
        let weighted: Vec<(f64, u64)> = (0..12_000).map(|_| (shape(rng.random()), rng.random_range(1..4))).collect();
        let repeated: Vec<f64> = weighted.iter().flat_map(|&(value, count)| vec![value; count as usize]).collect();
        let whole = quantiles(&repeated, 1);
        for length in [12_000, 5_000, 40] {
            let mut merged = WeightedBuilder::default();
            for piece in weighted.chunks(length) {
                let mut builder = WeightedBuilder::default();
                piece.iter().for_each(|&(value, count)| builder.add(value, count));
                let stored = builder.sketch().unwrap().to_stored();
                merged.drop_bits(stored.dropped_bits);
                stored.values.into_iter().zip(stored.counts).for_each(|(value, count)| merged.add(value, count));
            }
            assert_eq!(merged.sketch().unwrap().to_stored(), whole.to_stored(), "{seed} in pieces of {length}");
        }
    }
}

#[test]
fn distinct_estimates_have_a_standard_error_under_one_percent() {
    let errors = (0..40).map(|trial: i64| {
        let count = 3_001 + trial * trial * 60;
        let first = trial << 32;
        distinct(first..first + count, 3_000).count() as f64 / count as f64 - 1.0
    });
    let standard_error = (errors.map(|error| error * error).sum::<f64>() / 40.0).sqrt();
    assert!(standard_error > 0.0 && standard_error < 0.01, "{standard_error}");
}

#[test]
fn a_float_sum_keeps_what_rounding_would_lose() {
    let mut sum = FloatSum::default();
    [1e16, 1.0, 0.25, -1e16].into_iter().for_each(|value| sum.add(value));
    assert_eq!(sum.value(), 1.25);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(64) })]

    #[test]
    fn merged_distinct_counts_equal_those_of_the_union(left in 0..400i64, start in 0..400i64, len in 0..400i64) {
        let threshold = 300;
        let union: std::collections::BTreeSet<i64> = (0..left).chain(start..start + len).collect();
        let mut merged = distinct(0..left, threshold);
        merged.merge(distinct(start..start + len, threshold));
        prop_assert_eq!(merged.count(), distinct(union.iter().copied(), threshold).count());
        prop_assert!(union.len() > threshold || merged.count() == union.len() as u64);
    }
}

#[test]
fn counts_around_a_value_are_close_in_a_coarse_sketch() {
    let mut rng = StdRng::seed_from_u64(1);
    for is_whole in [false, true] {
        let drawn = (0..30_000).map(|_| rng.random::<f64>().powi(2) * 1e5);
        let values: Vec<f64> = drawn.map(|value| if is_whole { value.floor() } else { value }).collect();
        let sketch = quantiles(&values, 3);
        for probe in [-1.0, 0.0, 3.0, 777.5, 50_000.0, 1e5] {
            let (below, equal) = sketch.count_around(probe, is_whole);
            let count = |keep: fn(&f64, &f64) -> bool| values.iter().filter(|value| keep(value, &probe)).count() as f64;
            assert!((below - count(f64::lt)).abs() < 15.0 && (equal - count(f64::eq)).abs() < 2.0, "{probe}");
        }
    }
}
