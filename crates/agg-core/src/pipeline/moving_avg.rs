//! `moving_avg`: what a model expects of each bucket, given a window of the values before it.

use itertools::{Either, iproduct};
use serde_json::{Map, Value};
use shardfold_model::json::Object;
use shardfold_model::{Error, Result};
use shardfold_script::moving::{self, HoltWinters};

use super::{BucketPipeline, Format, Operation, Path, Paths, Writer, positive};
use crate::output::OutputBucket;

struct MovingAvg {
    path: Path,
    format: Format,
    window: usize,
    model: Model,
    is_tuned: bool,
    /// How many buckets to forecast past the last value.
    predict: usize,
}

#[derive(Clone, Copy)]
enum Model {
    Simple,
    Linear,
    Ewma { alpha: f64 },
    Holt { alpha: f64, beta: f64 },
    HoltWinters(HoltWinters),
}

pub(super) fn parse(options: &mut Object, paths: &mut Paths) -> Result<Operation> {
    let window = positive(options, "window")?.unwrap_or(5);
    let model = Model::parse(options, window)?;
    let is_tuned = options.or("minimize", matches!(model, Model::HoltWinters(_)))?;
    let predict = options.or("predict", 0)?;
    Ok(Operation::Series(Box::new(MovingAvg {
        path: paths.single(options)?,
        format: Format::parse(options)?,
        window,
        model,
        is_tuned,
        predict,
    })))
}

impl Model {
    fn parse(options: &mut Object, window: usize) -> Result<Self> {
        let no_settings = Value::Object(Map::new());
        let mut settings = Object::new("settings", options.optional("settings")?.unwrap_or(&no_settings))?;
        let model = match options.or("model", "simple")? {
            "simple" => Self::Simple,
            "linear" => Self::Linear,
            "ewma" => Self::Ewma { alpha: settings.or("alpha", 0.3)? },
            "holt" => Self::Holt { alpha: settings.or("alpha", 0.3)?, beta: settings.or("beta", 0.1)? },
            "holt_winters" => Self::HoltWinters(holt_winters(&mut settings, window)?),
            other => {
                let reason = format!("[{other}] is not one of the models [simple, linear, ewma, holt, holt_winters]");
                return Err(Error::parsing(reason));
            }
        };
        settings.finish().map(|()| model)
    }

    /// The coefficients that best forecast the last window of `values` from the one before it, if there are two.
    fn tuned(self, values: &[f64], window: usize) -> Self {
        let mut windows = values.rchunks_exact(window);
        let (Some(test), Some(training)) = (windows.next(), windows.next()) else { return self };
        let squared_error = |model: Self| -> f64 {
            let forecast = model.forecast(training).into_iter().flatten();
            forecast.zip(test).map(|(expected, value)| (expected - value).powi(2)).sum()
        };
        let scored = std::iter::once(self).chain(self.variants()).map(|model| (model, squared_error(model)));
        scored.filter(|(_, error)| error.is_finite()).min_by(|a, b| a.1.total_cmp(&b.1)).map_or(self, |best| best.0)
    }

    /// A grid of coefficients. OpenSearch searches at random, and so gives another answer each time.
    fn variants(self) -> Vec<Self> {
        let grid = |steps: u32| (0..=steps).map(move |step| f64::from(step) / f64::from(steps));
        match self {
            Self::Simple | Self::Linear => Vec::new(),
            Self::Ewma { .. } => grid(1_000).map(|alpha| Self::Ewma { alpha }).collect(),
            Self::Holt { .. } => {
                iproduct!(grid(40), grid(40)).map(|(alpha, beta)| Self::Holt { alpha, beta }).collect()
            }
            Self::HoltWinters(given) => iproduct!(grid(10), grid(10), grid(10))
                .map(|(alpha, beta, gamma)| Self::HoltWinters(HoltWinters { alpha, beta, gamma, ..given }))
                .collect(),
        }
    }

    /// The values that follow `window`, or none until it holds enough.
    fn forecast(self, window: &[f64]) -> Option<impl Iterator<Item = f64>> {
        let (level, trend) = match self {
            _ if window.is_empty() => return None,
            Self::Simple => (moving::average(window), 0.0),
            Self::Linear => (moving::linear(window), 0.0),
            Self::Ewma { alpha } => (moving::ewma(window, alpha), 0.0),
            Self::Holt { alpha, beta } => moving::holt(window, alpha, beta),
            Self::HoltWinters(model) => return model.forecast(window).map(Either::Left),
        };
        Some(Either::Right((0u32..).map(move |ahead| level + f64::from(ahead) * trend)))
    }
}

fn holt_winters(settings: &mut Object, window: usize) -> Result<HoltWinters> {
    let period = positive(settings, "period")?.unwrap_or(1);
    if window / 2 < period {
        return Err(Error::illegal_argument(
            "[window] must be at least twice as large as the [period] of holt_winters",
        ));
    }
    // The multiplicative model always pads its values, as it does in OpenSearch.
    settings.ignore(&["pad"]);
    Ok(HoltWinters {
        alpha: settings.or("alpha", 0.3)?,
        beta: settings.or("beta", 0.1)?,
        gamma: settings.or("gamma", 0.3)?,
        period,
        is_multiplicative: settings.choice("type", &[("add", false), ("mult", true)])?.unwrap_or(false),
    })
}

impl BucketPipeline for MovingAvg {
    fn apply(&self, buckets: &mut Vec<OutputBucket>, writer: &mut Writer) -> Result<()> {
        let (present, values) = self.path.series(buckets)?;
        let model = if self.is_tuned { self.model.tuned(&values, self.window) } else { self.model };
        let forecast =
            |place: usize| model.forecast(&values[place.saturating_sub(self.window)..place]).into_iter().flatten();
        for (place, bucket) in present.into_iter().enumerate() {
            if let Some(expected) = forecast(place).next() {
                writer.write_value(bucket, expected, &self.format)?;
            }
        }
        let last = buckets.iter().rposition(|bucket| matches!(self.path.present(bucket), Ok(Some(_)))).unwrap_or(0);
        for (place, predicted) in (last + 1..).zip(forecast(values.len()).take(self.predict)) {
            if place == buckets.len() {
                buckets.push(writer.bucket_after(&buckets[place - 1])?);
            }
            writer.write_value(&mut buckets[place], predicted, &self.format)?;
        }
        Ok(())
    }
}
