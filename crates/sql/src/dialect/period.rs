//! `GROUP BY PERIOD(…)`, after which `datetime` and `time` are the start of the period.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, TimestampMillisecondArray};
use datafusion::arrow::datatypes::{DataType, FieldRef, TimestampMillisecondType};
use datafusion::common::Column;
use datafusion::functions_aggregate::min_max::min_udaf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Aggregate, ColumnarValue, Expr, ExprFunctionExt, LogicalPlan, LogicalPlanBuilder, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, cast, ident,
};
use itertools::Itertools;
use serde_json::Value;

use super::grid::Spacing;
use super::options::{Anchor, Method, Options};
use super::range::{Ranges, TimeRange, time_of};
use super::regular::{Recipe, Role, regularize};
use super::{DATETIME, PERIOD, TIME, options_of};
use crate::error::{Fallible, refusal};

/// The start of the period of a time. If periods start at the first value, its time is a second argument.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct PeriodStart {
    spacing: Spacing,
    anchor: Anchor,
    signature: Signature,
}

const START: &str = "period start";
const FIRST: &str = "first time";

pub fn expand(plan: &LogicalPlan, ranges: &Ranges) -> Fallible<Option<LogicalPlan>> {
    let LogicalPlan::Aggregate(Aggregate { input, group_expr, aggr_expr, schema, .. }) = plan else { return Ok(None) };
    let texts = group_expr.iter().filter_map(|group| options_of(group, PERIOD)).at_most_one();
    let Some(text) = texts.map_err(|_| refusal("a GROUP BY may have one PERIOD"))? else { return Ok(None) };
    let clock = &ranges.context.clock;
    let (options, range) = (Options::of_period(text, clock)?, ranges.of_plan(input));
    let anchor = options.anchor(range)?;

    let is_start = |group: &Expr| {
        options_of(group, PERIOD).is_some()
            || group.try_as_col().is_some_and(|column| [DATETIME, TIME].contains(&&*column.name))
    };
    let keys = group_expr.iter().filter(|group| !is_start(group)).cloned().collect_vec();
    let mut arguments = vec![time_of(input.schema(), "PERIOD", clock)?];
    let mut rows = LogicalPlanBuilder::new_from_arc(input.clone());
    if anchor == Anchor::FirstValue {
        let first =
            Expr::from(WindowFunction::new(min_udaf(), arguments.clone())).partition_by(keys.clone()).build()?;
        rows = rows.window([first.alias(FIRST)])?;
        arguments.push(ident(FIRST));
    }
    let signature = Signature::any(arguments.len(), Volatility::Immutable);
    let start = ScalarUDF::from(PeriodStart { spacing: options.spacing.clone(), anchor, signature }).call(arguments);
    let groups = [start.alias(START)].into_iter().chain(keys.clone()).collect();
    let mut grouped = LogicalPlan::Aggregate(Aggregate::try_new(rows.build()?.into(), groups, aggr_expr.clone())?);
    if options.method.is_some() || options.edges.is_some() {
        let recipe = filling(&grouped, keys.len(), options, anchor, range)?;
        grouped = regularize(grouped, ident(START), recipe, ranges)?;
    } else {
        grouped = LogicalPlanBuilder::new(grouped).sort([ident(START).sort(true, false)])?.build()?;
    }

    let mut columns = grouped.schema().columns().into_iter().skip(1).map(Expr::Column);
    let restore = |(place, (relation, field)): (usize, (Option<&_>, &FieldRef))| {
        let expr = match group_expr.get(place).is_some_and(is_start) {
            true => Some(cast(Expr::Column(Column::from_name(START)), field.data_type().clone())),
            false => columns.next(),
        };
        expr.map(|expr| expr.alias_qualified(relation.cloned(), field.name()))
    };
    let restored = schema.iter().enumerate().filter_map(restore).collect_vec();
    LogicalPlanBuilder::new(grouped).project(restored)?.build().map(Some)
}

/// `grouped` has the start, `keys` keys, and then the aggregates.
fn filling(
    grouped: &LogicalPlan,
    keys: usize,
    options: Options,
    anchor: Anchor,
    mut range: TimeRange,
) -> Fallible<Recipe> {
    let role = |(place, data_type): (usize, &DataType)| match place {
        0 => Role::Time,
        _ if place <= keys => Role::Key,
        _ if data_type.is_numeric() => Role::Value,
        _ if matches!(options.method, Some(Method::Previous | Method::Next)) => Role::Carried,
        _ => Role::Blank,
    };
    let roles = grouped.schema().fields().iter().map(|field| field.data_type()).enumerate().map(role).collect();
    // The period that holds the start of the range may start before it.
    if let Some(start) = range.start.as_mut().filter(|_| anchor != Anchor::FirstValue) {
        let grid = anchor.grid(&options.spacing, *start)?;
        *start = grid.point(grid.index_of(*start)?)?;
    }
    Ok(Recipe { roles, options, anchor, range })
}

impl PeriodStart {
    /// The options of a `date_histogram` with the same periods, if there is one.
    pub fn histogram(&self) -> Option<Value> {
        self.anchor.grid(&self.spacing, 0).ok()?.histogram(&self.spacing.zone)
    }
}

impl ScalarUDFImpl for PeriodStart {
    fn name(&self) -> &str {
        "period_start"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Fallible<DataType> {
        Ok(arguments[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Fallible<ColumnarValue> {
        let arguments = ColumnarValue::values_to_arrays(&call.args)?;
        let [times, firsts] =
            [0, arguments.len() - 1].map(|place| arguments[place].as_primitive::<TimestampMillisecondType>());
        let (mut grid, mut grid_first, mut period) = (self.anchor.grid(&self.spacing, 0)?, 0, 0..0);
        let start_of = |(time, first): (Option<i64>, Option<i64>)| {
            let Some((time, first)) = time.zip(first) else { return Ok(None) };
            if self.anchor == Anchor::FirstValue && first != grid_first {
                (grid, grid_first, period) = (self.spacing.through(first)?, first, 0..0);
            }
            if !period.contains(&time) {
                let index = grid.index_of(time)?;
                period = grid.point(index)?..grid.point(index + 1)?;
            }
            Ok(Some(period.start))
        };
        let starts: TimestampMillisecondArray = times.iter().zip(firsts).map(start_of).collect::<Fallible<_>>()?;
        Ok(ColumnarValue::Array(Arc::new(starts.with_timezone_opt(times.timezone()))))
    }
}
