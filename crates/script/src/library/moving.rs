//! `MovingFunctions`, which are also the models of `moving_avg`. All of them skip NaN.

use super::{Function, functions};
use crate::heap::Heap;
use crate::value::Value;
use crate::{Error, Result};

pub(super) static FUNCTIONS: &[Function] = functions! {
    "MovingFunctions.max", 1..=1 => Double, |heap, given| {
        Ok(Value::Double(window(heap, given[0])?.into_iter().fold(f64::NAN, f64::max)))
    };
    "MovingFunctions.min", 1..=1 => Double, |heap, given| {
        Ok(Value::Double(window(heap, given[0])?.into_iter().fold(f64::NAN, f64::min)))
    };
    "MovingFunctions.sum", 1..=1 => Double, |heap, given| Ok(Value::Double(sum(&window(heap, given[0])?)));
    "MovingFunctions.unweightedAvg", 1..=1 => Double, |heap, given| Ok(Value::Double(average(&window(heap, given[0])?)));
    "MovingFunctions.stdDev", 2..=2 => Double, |heap, given| {
        let (values, mean) = (window(heap, given[0])?, given[1].double()?);
        let squares: Vec<f64> = values.iter().map(|value| (value - mean).powi(2)).collect();
        Ok(Value::Double(average(&squares).sqrt()))
    };
    "MovingFunctions.linearWeightedAvg", 1..=1 => Double, |heap, given| Ok(Value::Double(linear(&window(heap, given[0])?)));
    "MovingFunctions.ewma", 2..=2 => Double, |heap, given| {
        Ok(Value::Double(ewma(&window(heap, given[0])?, given[1].double()?)))
    };
    "MovingFunctions.holt", 3..=3 => Double, |heap, given| {
        Ok(Value::Double(holt(&window(heap, given[0])?, given[1].double()?, given[2].double()?).0))
    };
    "MovingFunctions.holtWinters", 6..=6 => Double, |heap, given| {
        let values = window(heap, given[0])?;
        let model = HoltWinters {
            alpha: given[1].double()?,
            beta: given[2].double()?,
            gamma: given[3].double()?,
            period: usize::try_from(given[4].long()?).unwrap_or(0),
            is_multiplicative: given[5].boolean()?,
        };
        let forecast = if values.is_empty() { Some(f64::NAN) } else { model.forecast(&values).and_then(|mut all| all.next()) };
        let refusal = || Error::runtime("[holtWinters] needs a positive period, and at least two periods of values");
        forecast.map(Value::Double).ok_or_else(refusal)
    };
};

/// Triple exponential smoothing.
#[derive(Debug, Clone, Copy)]
pub struct HoltWinters {
    pub alpha: f64,
    pub beta: f64,
    pub gamma: f64,
    pub period: usize,
    pub is_multiplicative: bool,
}

pub fn average(values: &[f64]) -> f64 {
    sum(values) / present(values).count() as f64
}

/// As in OpenSearch, the weights start at 1 but their total starts at 1 too.
pub fn linear(values: &[f64]) -> f64 {
    let weighted = present(values).zip(1u32..).map(|(value, weight)| (value * f64::from(weight), f64::from(weight)));
    let totals = weighted.reduce(|a, b| (a.0 + b.0, a.1 + b.1));
    totals.map_or(f64::NAN, |(total, weights)| total / (weights + 1.0))
}

pub fn ewma(values: &[f64], alpha: f64) -> f64 {
    present(values).reduce(|average, value| value * alpha + average * (1.0 - alpha)).unwrap_or(f64::NAN)
}

/// The level and the trend after double exponential smoothing.
pub fn holt(values: &[f64], alpha: f64, beta: f64) -> (f64, f64) {
    let mut values = present(values);
    let first = values.next().unwrap_or(f64::NAN);
    values.fold((first, 0.0), |(level, trend), value| {
        let next = alpha * value + (1.0 - alpha) * (level + trend);
        (next, beta * (next - level) + (1.0 - beta) * trend)
    })
}

impl HoltWinters {
    /// The endless series that follows `values`, or `None` with less than two periods of them.
    pub fn forecast(self, values: &[f64]) -> Option<impl Iterator<Item = f64> + use<>> {
        let Self { alpha, beta, gamma, period, is_multiplicative } = self;
        // Keeps a zero from being a divisor.
        let padding = if is_multiplicative { 1e-10 } else { 0.0 };
        let values: Vec<f64> = present(values).map(|value| value + padding).collect();
        if period == 0 || values.len() / 2 < period {
            return None;
        }
        let mut level = average(&values[..period]);
        let mut trend = 0.0;
        let mut seasons = vec![0.0; values.len()];
        if level != 0.0 {
            seasons.iter_mut().zip(&values[..period]).for_each(|(season, value)| *season = value / level);
        }
        for (place, &value) in values.iter().enumerate().skip(period) {
            let (season, expected) = (seasons[place - period], level + trend);
            let next =
                alpha * if is_multiplicative { value / season } else { value - season } + (1.0 - alpha) * expected;
            let seen = if is_multiplicative { value / expected } else { value - (level - trend) };
            seasons[place] = gamma * seen + (1.0 - gamma) * season;
            (level, trend) = (next, beta * (next - level) + (1.0 - beta) * trend);
        }
        let last_period = seasons.split_off(values.len() - period);
        Some(last_period.into_iter().cycle().zip(1u32..).map(move |(season, ahead)| {
            let base = level + f64::from(ahead) * trend;
            if is_multiplicative { base * season } else { base + season }
        }))
    }
}

fn present(values: &[f64]) -> impl Iterator<Item = f64> {
    values.iter().copied().filter(|value| !value.is_nan())
}

fn sum(values: &[f64]) -> f64 {
    present(values).fold(0.0, |total, value| total + value)
}

fn window(heap: &Heap, list: Value) -> Result<Vec<f64>> {
    heap.items(list)?.into_iter().map(Value::double).collect()
}
