//! The count, sum, extremes and spread of some numbers.

use serde::{Deserialize, Serialize};

use crate::output::Json;

/// A double holds every whole number up to this one.
const EXACT_IN_DOUBLE: u128 = 1 << f64::MANTISSA_DIGITS;

/// A collector fills in only the parts that its aggregation shows.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Summary {
    pub count: u64,
    /// The sum is kept in two parts, so that whole numbers stay exact.
    pub whole_sum: i128,
    pub float_sum: FloatSum,
    pub min: Option<Number>,
    pub max: Option<Number>,
    pub squares: Option<Squares>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Squares {
    pub sum: FloatSum,
    /// The sum of squared distances from the mean.
    pub deviations: f64,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Number {
    Whole(i128),
    Float(f64),
}

/// A sum that carries its own rounding error, so that the order of its terms hardly matters.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct FloatSum {
    pub rounded: f64,
    pub error: f64,
}

impl Summary {
    /// With every part filled in.
    pub fn of(numbers: impl IntoIterator<Item = Number>) -> Self {
        let mut all = Self::default();
        for number in numbers {
            let mut one = Self { count: 1, min: Some(number), max: Some(number), ..Self::default() };
            match number {
                Number::Whole(value) => one.whole_sum = value,
                Number::Float(value) => one.float_sum.add(value),
            }
            one.squares.get_or_insert_default().sum.add(number.as_float().powi(2));
            all.merge(&one);
        }
        all
    }

    pub fn merge(&mut self, other: &Self) {
        if let Some(Squares { sum, mut deviations }) = other.squares {
            if self.count > 0 && other.count > 0 {
                let (ours, theirs) = (self.count as f64, other.count as f64);
                deviations += (self.mean() - other.mean()).powi(2) * (ours * theirs / (ours + theirs));
            }
            let squares = self.squares.get_or_insert_default();
            squares.sum.merge(sum);
            squares.deviations += deviations;
        }
        self.count = self.count.saturating_add(other.count);
        self.whole_sum = self.whole_sum.saturating_add(other.whole_sum);
        self.float_sum.merge(other.float_sum);
        self.min = self.min.into_iter().chain(other.min).min_by(Number::compare);
        self.max = self.max.into_iter().chain(other.max).max_by(Number::compare);
    }

    pub fn sum(&self) -> Number {
        match self.float_sum.value() {
            0.0 => Number::Whole(self.whole_sum),
            floats => Number::Float(floats + self.whole_sum as f64),
        }
    }

    pub fn squares(&self) -> Squares {
        self.squares.unwrap_or_default()
    }

    /// NaN if there are no numbers.
    pub fn mean(&self) -> f64 {
        self.sum().as_float() / self.count as f64
    }
}

impl Number {
    pub fn as_float(self) -> f64 {
        match self {
            Self::Whole(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// What [`Self::as_float`] loses by rounding.
    pub fn remainder(self) -> f64 {
        match self {
            Self::Whole(value) => (value - value as f64 as i128) as f64,
            Self::Float(_) => 0.0,
        }
    }

    /// Takes a double without a fraction as a whole number, up to where doubles skip some.
    pub fn from_float(value: f64) -> Self {
        if value.fract() == 0.0 && value.abs() <= EXACT_IN_DOUBLE as f64 {
            Self::Whole(value as i128)
        } else {
            Self::Float(value)
        }
    }

    pub fn compare(&self, other: &Self) -> std::cmp::Ordering {
        match (self, other) {
            (Self::Whole(ours), Self::Whole(theirs)) => ours.cmp(theirs),
            _ => self.as_float().total_cmp(&other.as_float()),
        }
    }
}

impl std::ops::Add for Number {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        match (self, other) {
            (Self::Whole(ours), Self::Whole(theirs)) => Self::Whole(ours.saturating_add(theirs)),
            _ => Self::Float(self.as_float() + other.as_float()),
        }
    }
}

impl std::ops::Sub for Number {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        match (self, other) {
            (Self::Whole(ours), Self::Whole(theirs)) => Self::Whole(ours.saturating_sub(theirs)),
            _ => Self::Float(self.as_float() - other.as_float()),
        }
    }
}

impl From<f64> for Number {
    fn from(value: f64) -> Self {
        Self::Float(value)
    }
}

/// Metrics print as doubles, except for whole numbers that a double would round.
impl From<Number> for Json {
    fn from(number: Number) -> Self {
        match number {
            Number::Whole(value) if value.unsigned_abs() > EXACT_IN_DOUBLE => Self::Int(value),
            number => Self::Float(number.as_float()),
        }
    }
}

impl FloatSum {
    /// Knuth's two-sum: no branch, and only one addition waits for the previous call.
    #[inline(always)]
    pub fn add(&mut self, value: f64) {
        let rounded = self.rounded + value;
        let taken = rounded - self.rounded;
        self.error += (self.rounded - (rounded - taken)) + (value - taken);
        self.rounded = rounded;
    }

    #[inline(always)]
    pub fn merge(&mut self, other: Self) {
        self.add(other.rounded);
        self.error += other.error;
    }

    #[inline]
    pub fn value(self) -> f64 {
        if self.rounded.is_finite() { self.rounded + self.error } else { self.rounded }
    }
}
