//! `PERCENTILE(p, x)`, which keeps every value.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, ListArray};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};
use datafusion::physical_expr::expressions::Literal;

use crate::error::{Fallible, refusal};

#[derive(Debug)]
struct Percentile {
    percent: f64,
    values: Vec<f64>,
}

pub fn percentile() -> Arc<AggregateUDF> {
    let (double, state) = (DataType::Float64, vec![DataType::new_list(DataType::Float64, true)]);
    create_udaf(
        "percentile",
        vec![double.clone(); 2],
        double.into(),
        Volatility::Immutable,
        Arc::new(start),
        state.into(),
    )
    .into()
}

fn start(arguments: AccumulatorArgs) -> Fallible<Box<dyn Accumulator>> {
    match arguments.exprs[0].downcast_ref::<Literal>().map(Literal::value) {
        _ if arguments.is_distinct => Err(refusal("PERCENTILE does not take DISTINCT")),
        Some(&ScalarValue::Float64(Some(percent @ 0.0..=100.0))) => {
            Ok(Box::new(Percentile { percent, values: Vec::new() }))
        }
        _ => Err(refusal("in PERCENTILE(p, x), p must be a constant from 0 to 100")),
    }
}

impl Percentile {
    fn add(&mut self, values: &ArrayRef) {
        self.values.extend(values.as_primitive::<Float64Type>().iter().flatten().filter(|value| !value.is_nan()));
    }

    /// Method R6: interpolates at the one-based rank p (N + 1) / 100.
    fn value(&mut self) -> Option<f64> {
        let last = self.values.len().checked_sub(1)?;
        let place = (self.percent * (last + 2) as f64 / 100.0 - 1.0).clamp(0.0, last as f64);
        let (_, &mut below, higher) = self.values.select_nth_unstable_by(place as usize, f64::total_cmp);
        let above = higher.iter().copied().min_by(f64::total_cmp).filter(|above| place.fract() > 0.0 && *above > below);
        Some(above.map_or(below, |above| below + place.fract() * (above - below)))
    }
}

impl Accumulator for Percentile {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Fallible<()> {
        self.add(&arguments[1]);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Fallible<()> {
        states[0].as_list::<i32>().iter().flatten().for_each(|values| self.add(&values));
        Ok(())
    }

    fn state(&mut self) -> Fallible<Vec<ScalarValue>> {
        let values = std::mem::take(&mut self.values).into_iter().map(Some);
        Ok(vec![ScalarValue::List(ListArray::from_iter_primitive::<Float64Type, _, _>([Some(values)]).into())])
    }

    fn evaluate(&mut self) -> Fallible<ScalarValue> {
        Ok(self.value().into())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.values.capacity() * size_of::<f64>()
    }
}
