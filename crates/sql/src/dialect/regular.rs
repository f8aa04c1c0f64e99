//! Gives each series of a plan a row at every point of a grid. It fills the gaps of periods, and interpolates.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch, RecordBatchOptions, UInt64Array,
};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{cast, concat_batches, filter_record_batch, is_not_null, partition, take};
use datafusion::arrow::datatypes::{DataType, Field, Float64Type, Int64Type, Schema, SchemaRef, TimeUnit};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{self, Expr, LogicalPlan, LogicalPlanBuilder, ident};
use datafusion::physical_plan::{ExecutionPlan, displayable, execute_stream};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::{Itertools, izip};

use super::options::{Anchor, Edges, Method, Options};
use super::points::{Point, Points};
use super::range::{Ranges, TimeRange};
use crate::error::{Fallible, wrap};
use crate::metered::with_meters;
use crate::query::Context;
use crate::tables::{BATCH_ROWS, Batches, INTERPOLATION_COLUMN, Rows, SourceExec, Temporary};

#[derive(Debug, Clone)]
pub struct Recipe {
    /// One for each column.
    pub roles: Vec<Role>,
    pub options: Options,
    pub anchor: Anchor,
    pub range: TimeRange,
}

/// What a column has in a new row.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    /// It tells series apart.
    Key,
    Time,
    Value,
    /// The value of a neighbour.
    Carried,
    Blank,
}

#[derive(Debug, Clone)]
struct Regular {
    context: Arc<Context>,
    /// Its columns and then its times in milliseconds, sorted by series and time.
    input: LogicalPlan,
    recipe: Recipe,
    /// The place of the column that names each series' method.
    method_column: Option<usize>,
    schema: SchemaRef,
}

/// The result has the columns of `plan`. Numbers become doubles if new values may have fractions.
pub fn regularize(plan: LogicalPlan, time: Expr, recipe: Recipe, ranges: &Ranges) -> Fallible<LogicalPlan> {
    let (original, Options { method, edges, .. }) = (plan.schema().clone(), recipe.options.clone());
    let only_copies =
        matches!((method, edges), (None | Some(Method::Previous | Method::Next), None | Some(Edges::Nearest)));
    let is_whole = |value: f64| value.fract() == 0.0 && value >= 0.0;
    let stays_whole = matches!(method, Some(Method::Value(value)) if is_whole(value));
    let name = |place: usize| format!("c{place}");
    let typed = |(place, ((_, field), role)): (usize, ((_, &Arc<Field>), &Role))| {
        let is_widened = *role == Role::Value && !only_copies && !stays_whole;
        Field::new(name(place), if is_widened { DataType::Float64 } else { field.data_type().clone() }, true)
    };
    let schema = Schema::new(original.iter().zip(&recipe.roles).enumerate().map(typed).collect_vec());

    let columns = original.columns().into_iter().zip(schema.fields());
    let columns = columns
        .map(|(column, field)| logical_expr::cast(Expr::Column(column), field.data_type().clone()).alias(field.name()));
    let millis = name(recipe.roles.len());
    let keys = recipe.roles.iter().positions(|role| *role == Role::Key).map(name);
    let input = LogicalPlanBuilder::new(plan)
        .project(columns.chain([logical_expr::cast(time, DataType::Int64).alias(&millis)]))?
        .sort(keys.chain([millis]).map(|name| ident(name).sort(true, true)))?;
    // Whatever is inside the table is out of reach of the walk that got here.
    let input = super::expand_calls(input.build()?, ranges)?;

    let method_column = original
        .fields()
        .iter()
        .position(|field| field.name() == INTERPOLATION_COLUMN && *field.data_type() == DataType::Utf8);
    let regular = Regular { context: ranges.context.clone(), input, recipe, method_column, schema: schema.into() };
    let restored = original
        .iter()
        .enumerate()
        .map(|(place, (relation, field))| ident(name(place)).alias_qualified(relation.cloned(), field.name()));
    ranges.context.scan("regular", Temporary(regular))?.project(restored)?.build()
}

impl Regular {
    /// A sort has held all the rows already. The new ones, which may be far more, are made as they are read.
    async fn run(self: Arc<Self>, mut input: SendableRecordBatchStream, places: Arc<[usize]>) -> Fallible<Batches> {
        let (mut batches, mut memory) = (Vec::new(), self.context.memory.borrow(0)?);
        while let Some(batch) = input.try_next().await? {
            let sizes = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
            let bytes = sizes.sum::<Result<usize, _>>()?;
            memory.add(2 * bytes).map_err(wrap)?;
            batches.push(filter_record_batch(&batch, &is_not_null(batch.column(self.recipe.roles.len()))?)?);
        }
        let rows = concat_batches(&input.schema(), &batches)?;
        let times = rows.column(self.recipe.roles.len()).as_primitive::<Int64Type>().values().clone();
        let series = self.series(&rows)?.into_iter().map(|series| (self.method(&rows, series.start), series)).collect();
        let mut points = Points::new(self.recipe.clone(), times, series);
        let next_batch = move || {
            let _held = &memory;
            let points = points.by_ref().take(BATCH_ROWS).collect::<Fallible<Vec<_>>>();
            let batch =
                |points: Vec<Point>| (!points.is_empty()).then(|| self.batch(&rows, &points, &places)).transpose();
            points.and_then(batch).transpose()
        };
        Ok(stream::iter(std::iter::from_fn(next_batch)).boxed())
    }

    fn series(&self, rows: &RecordBatch) -> Fallible<Vec<Range<usize>>> {
        let keys = self
            .recipe
            .roles
            .iter()
            .positions(|role| *role == Role::Key)
            .map(|place| rows.column(place).clone())
            .collect_vec();
        Ok(match (rows.num_rows(), keys.is_empty()) {
            (0, _) => Vec::new(),
            (all, true) => Vec::from_iter(Some(0..all)),
            _ => partition(&keys)?.ranges(),
        })
    }

    fn method(&self, rows: &RecordBatch, row: usize) -> Option<Method> {
        let names = self.method_column.map(|place| rows.column(place).as_string::<i32>());
        let is_stepped = names.is_some_and(|names| names.is_valid(row) && names.value(row) == "PREVIOUS");
        match self.recipe.options.method {
            Some(Method::Auto) => Some(if is_stepped { Method::Previous } else { Method::Linear }),
            given => given,
        }
    }

    fn batch(&self, rows: &RecordBatch, points: &[Point], places: &[usize]) -> Fallible<RecordBatch> {
        let pick = |place: usize, row: fn(&Point) -> Option<usize>| {
            take(
                rows.column(place),
                &points.iter().map(|point| row(point).map(|row| row as u64)).collect::<UInt64Array>(),
                None,
            )
        };
        let column = |&place: &usize| -> Fallible<ArrayRef> {
            let data_type = self.schema.field(place).data_type();
            Ok(match self.recipe.roles[place] {
                Role::Key | Role::Carried => pick(place, |point| Some(point.row))?,
                Role::Blank => pick(place, |point| point.is_exact.then_some(point.row))?,
                Role::Time => {
                    let zone = if let DataType::Timestamp(_, zone) = data_type { zone.clone() } else { None };
                    let millis = Int64Array::from_iter_values(points.iter().map(|point| point.time));
                    cast(&cast(&millis, &DataType::Timestamp(TimeUnit::Millisecond, zone))?, data_type)?
                }
                Role::Value => {
                    let (own, next) = (
                        pick(place, |point| Some(point.row))?,
                        pick(place, |point| point.toward.map(|_| point.row + 1))?,
                    );
                    values(own, &next, points)?
                }
            })
        };
        let options = RecordBatchOptions::new().with_row_count(Some(points.len()));
        Ok(RecordBatch::try_new_with_options(
            self.schema.project(places)?.into(),
            places.iter().map(column).collect::<Fallible<_>>()?,
            &options,
        )?)
    }
}

/// `own` has the value of each point's row, which is kept as it is where nothing is computed.
fn values(own: ArrayRef, next: &ArrayRef, points: &[Point]) -> Fallible<ArrayRef> {
    let (from, to) = (cast(&own, &DataType::Float64)?, cast(next, &DataType::Float64)?);
    let compute = |(point, from, to): (&Point, Option<f64>, Option<f64>)| match point.toward {
        Some((elapsed, length)) => Some(from? + (to? - from?) * elapsed / length),
        None => point.constant.filter(|constant| !constant.is_nan()),
    };
    let computed: Float64Array =
        izip!(points, from.as_primitive::<Float64Type>(), to.as_primitive::<Float64Type>()).map(compute).collect();
    let is_computed = points.iter().map(|point| Some(point.toward.is_some() || point.constant.is_some())).collect();
    Ok(zip(&is_computed, &cast(&computed, own.data_type())?, &own)?)
}

#[async_trait]
impl Rows for Regular {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    async fn plan(&self, places: Arc<[usize]>, projected: SchemaRef) -> Fallible<Arc<dyn ExecutionPlan>> {
        let input = self.context.optimize(LogicalPlan::clone(&self.input)).await?;
        let (spacing, inner) = (&self.recipe.options.spacing, displayable(&*input).indent(false).to_string());
        let description = format!("Regularize: every {spacing}\n    | {}", inner.lines().join("\n    | "));
        let input = with_meters(input, &self.context.memory)?;
        let this = Arc::new(self.clone());
        Ok(SourceExec::plan(description, projected, 1, move |_, task| {
            Ok(stream::once(this.clone().run(execute_stream(input.clone(), task)?, places.clone()))
                .try_flatten()
                .boxed())
        }))
    }
}
