//! The pieces of a [`Summary`] as a collector keeps them for each bucket. A pair of cells is a cell, so each
//! aggregation gets one loop that updates just what it needs.

use crate::sketch::{FloatSum, Number, Squares, Summary};

/// How many values a kernel handles at once; enough to fill two of the widest vector registers.
const KERNEL_LANES: usize = 16;

pub trait Cell<V: Copy>: Copy + Default + Send + 'static {
    const COUNTS: bool = false;

    fn add(&mut self, value: V);

    #[inline]
    fn add_all(&mut self, values: &[V]) {
        values.iter().for_each(|&value| self.add(value));
    }

    fn write(&self, summary: &mut Summary);

    /// How many values it was given, if it [counts](Self::COUNTS) them.
    #[inline(always)]
    fn count(&self) -> u64 {
        0
    }

    /// What this cell knows of `stat`, without building a summary. NaN stands for null.
    #[inline(always)]
    fn peek(&self, _stat: Stat) -> Option<f64> {
        None
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stat {
    Count,
    Min,
    Max,
    Avg,
    Sum,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Count(u64);

/// A sum of whole numbers: `i64` where the column's bounds rule out an overflow, `i128` otherwise.
#[derive(Debug, Clone, Copy, Default)]
pub struct WholeSum<T>(T);

/// Like `WholeSum<i64>`, and in no more room it knows whether it has a value. It reports that as a count of one.
#[derive(Debug, Clone, Copy)]
pub struct NullableSum(i64);

#[derive(Debug, Clone, Copy)]
pub struct Extremes<V> {
    min: V,
    max: V,
}

/// Distances are taken from the first value, which keeps the variance accurate far from zero.
#[derive(Debug, Clone, Copy, Default)]
pub struct Spread {
    count: f64,
    origin: f64,
    distances: f64,
    squared_distances: f64,
    squares: FloatSum,
}

/// A sum of squares where the column's bounds rule out an overflow. It must come after its count and sum.
#[derive(Debug, Clone, Copy, Default)]
pub struct WholeSquares(i64);

pub trait Scalar: Copy + PartialOrd + Send + 'static {
    const LOWEST: Self;
    const HIGHEST: Self;

    fn to_float(self) -> f64;
    fn to_number(self) -> Number;
}

macro_rules! whole_scalar {
    ($type:ty) => {
        impl Scalar for $type {
            const LOWEST: Self = Self::MIN;
            const HIGHEST: Self = Self::MAX;

            #[inline(always)]
            fn to_float(self) -> f64 {
                self as f64
            }

            fn to_number(self) -> Number {
                Number::Whole(self.into())
            }
        }
    };
}

whole_scalar!(i64);
whole_scalar!(u64);

impl Scalar for f64 {
    const LOWEST: Self = Self::NEG_INFINITY;
    const HIGHEST: Self = Self::INFINITY;

    #[inline(always)]
    fn to_float(self) -> f64 {
        self
    }

    fn to_number(self) -> Number {
        Number::Float(self)
    }
}

impl<V: Copy, A: Cell<V>, B: Cell<V>> Cell<V> for (A, B) {
    const COUNTS: bool = A::COUNTS || B::COUNTS;

    #[inline(always)]
    fn add(&mut self, value: V) {
        self.0.add(value);
        self.1.add(value);
    }

    fn add_all(&mut self, values: &[V]) {
        self.0.add_all(values);
        self.1.add_all(values);
    }

    fn write(&self, summary: &mut Summary) {
        self.0.write(summary);
        self.1.write(summary);
    }

    #[inline(always)]
    fn count(&self) -> u64 {
        self.0.count() + self.1.count()
    }

    #[inline(always)]
    fn peek(&self, stat: Stat) -> Option<f64> {
        self.0.peek(stat).or(self.1.peek(stat))
    }
}

impl<V: Copy> Cell<V> for Count {
    const COUNTS: bool = true;

    #[inline(always)]
    fn add(&mut self, _: V) {
        self.0 += 1;
    }

    fn add_all(&mut self, values: &[V]) {
        self.0 += values.len() as u64;
    }

    fn write(&self, summary: &mut Summary) {
        summary.count = self.0;
    }

    #[inline(always)]
    fn count(&self) -> u64 {
        self.0
    }

    #[inline(always)]
    fn peek(&self, stat: Stat) -> Option<f64> {
        (stat == Stat::Count).then_some(self.0.cast_signed() as f64)
    }
}

impl Cell<i64> for WholeSum<i64> {
    #[inline(always)]
    fn add(&mut self, value: i64) {
        self.0 += value;
    }

    fn add_all(&mut self, values: &[i64]) {
        self.0 += sum_ints(values);
    }

    fn write(&self, summary: &mut Summary) {
        summary.whole_sum = self.0.into();
    }

    #[inline(always)]
    fn peek(&self, stat: Stat) -> Option<f64> {
        (stat == Stat::Sum).then_some(self.0 as f64)
    }
}

impl NullableSum {
    /// The bounds that rule out an overflow rule out this sum too.
    const NULL: i64 = i64::MIN;

    #[inline(always)]
    fn or_zero(self) -> i64 {
        std::hint::select_unpredictable(self.0 == Self::NULL, 0, self.0)
    }
}

impl Default for NullableSum {
    fn default() -> Self {
        Self(Self::NULL)
    }
}

impl Cell<i64> for NullableSum {
    #[inline(always)]
    fn add(&mut self, value: i64) {
        self.0 = self.or_zero() + value;
    }

    fn write(&self, summary: &mut Summary) {
        (summary.count, summary.whole_sum) = ((self.0 != Self::NULL).into(), self.or_zero().into());
    }

    #[inline(always)]
    fn peek(&self, stat: Stat) -> Option<f64> {
        (stat == Stat::Sum).then_some(self.or_zero() as f64)
    }
}

impl<V: Copy + Into<i128>> Cell<V> for WholeSum<i128> {
    #[inline(always)]
    fn add(&mut self, value: V) {
        self.0 += value.into();
    }

    fn write(&self, summary: &mut Summary) {
        summary.whole_sum = self.0;
    }

    #[inline(always)]
    fn peek(&self, stat: Stat) -> Option<f64> {
        (stat == Stat::Sum).then_some(self.0 as f64)
    }
}

impl Cell<f64> for FloatSum {
    #[inline(always)]
    fn add(&mut self, value: f64) {
        FloatSum::add(self, value);
    }

    fn add_all(&mut self, values: &[f64]) {
        self.merge(sum_floats(values));
    }

    fn write(&self, summary: &mut Summary) {
        summary.float_sum = *self;
    }

    #[inline(always)]
    fn peek(&self, stat: Stat) -> Option<f64> {
        (stat == Stat::Sum).then_some(self.value())
    }
}

impl<V: Scalar> Default for Extremes<V> {
    fn default() -> Self {
        Self { min: V::HIGHEST, max: V::LOWEST }
    }
}

impl<V: Scalar> Cell<V> for Extremes<V> {
    /// A new extreme is rare, so a branch beats a store.
    #[inline(always)]
    fn add(&mut self, value: V) {
        if value < self.min || value > self.max {
            std::hint::cold_path();
            (self.min, self.max) = (lesser(self.min, value), greater(self.max, value));
        }
    }

    fn add_all(&mut self, values: &[V]) {
        *self = extremes(*self, values);
    }

    fn write(&self, summary: &mut Summary) {
        if self.min <= self.max {
            (summary.min, summary.max) = (Some(self.min.to_number()), Some(self.max.to_number()));
        }
    }

    #[inline(always)]
    fn peek(&self, stat: Stat) -> Option<f64> {
        let extreme = match stat {
            Stat::Min => self.min,
            Stat::Max => self.max,
            _ => return None,
        };
        Some(if self.min <= self.max { extreme.to_float() } else { f64::NAN })
    }
}

impl<V: Scalar> Cell<V> for Spread {
    #[inline(always)]
    fn add(&mut self, value: V) {
        let value = value.to_float();
        if self.count == 0.0 {
            self.origin = value;
        }
        self.count += 1.0;
        self.distances += value - self.origin;
        self.squared_distances += (value - self.origin).powi(2);
        self.squares.add(value * value);
    }

    fn write(&self, summary: &mut Summary) {
        let deviations = (self.squared_distances - self.distances.powi(2) / self.count).max(0.0);
        summary.squares = Some(Squares { sum: self.squares, deviations });
    }
}

impl Cell<i64> for WholeSquares {
    #[inline(always)]
    fn add(&mut self, value: i64) {
        self.0 += value * value;
    }

    fn write(&self, summary: &mut Summary) {
        let (count, squares) = (i128::from(summary.count.max(1)), i128::from(self.0));
        let deviations = (count * squares - summary.whole_sum.pow(2)) as f64 / count as f64;
        summary.squares = Some(Squares { sum: FloatSum { rounded: squares as f64, error: 0.0 }, deviations });
    }
}

#[inline(always)]
fn lesser<V: Scalar>(kept: V, value: V) -> V {
    if value < kept { value } else { kept }
}

#[inline(always)]
fn greater<V: Scalar>(kept: V, value: V) -> V {
    if value > kept { value } else { kept }
}

#[multiversion::multiversion(targets = "simd")]
fn sum_ints(values: &[i64]) -> i64 {
    values.iter().sum()
}

#[multiversion::multiversion(targets = "simd")]
fn sum_floats(values: &[f64]) -> FloatSum {
    let (groups, rest) = values.as_chunks::<KERNEL_LANES>();
    let (mut rounded, mut errors) = ([0.0; KERNEL_LANES], [0.0; KERNEL_LANES]);
    for group in groups {
        for lane in 0..KERNEL_LANES {
            let mut sum = FloatSum { rounded: rounded[lane], error: errors[lane] };
            FloatSum::add(&mut sum, group[lane]);
            (rounded[lane], errors[lane]) = (sum.rounded, sum.error);
        }
    }
    let mut total = FloatSum::default();
    if !groups.is_empty() {
        // Keeps the compiler from pairing the two halves of a lane, which would undo the wide vectors above.
        let (rounded, errors) = std::hint::black_box((rounded, errors));
        rounded.into_iter().zip(errors).for_each(|(rounded, error)| total.merge(FloatSum { rounded, error }));
    }
    rest.iter().for_each(|&value| FloatSum::add(&mut total, value));
    total
}

#[multiversion::multiversion(targets = "simd")]
fn extremes<V: Scalar>(so_far: Extremes<V>, values: &[V]) -> Extremes<V> {
    let (groups, rest) = values.as_chunks::<KERNEL_LANES>();
    let (mut mins, mut maxes) = ([so_far.min; KERNEL_LANES], [so_far.max; KERNEL_LANES]);
    for group in groups {
        for lane in 0..KERNEL_LANES {
            mins[lane] = lesser(mins[lane], group[lane]);
            maxes[lane] = greater(maxes[lane], group[lane]);
        }
    }
    // Keeps the lanes in their order; to suit the folds below, the compiler would shuffle them in every turn above.
    let (mins, maxes) = std::hint::black_box((mins, maxes));
    Extremes {
        min: mins.iter().chain(rest).fold(so_far.min, |kept, &value| lesser(kept, value)),
        max: maxes.iter().chain(rest).fold(so_far.max, |kept, &value| greater(kept, value)),
    }
}
