//! DataFusion counts what sorts, joins and groups collect, but not the batches that flow between its steps, which a
//! long literal or a repeated text can blow up to gigabytes. A meter under each step charges what it will make of one.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, InListExpr, LikeExpr, Literal};
use datafusion::physical_plan::execution_plan::{ChildrenPropertiesMode, ReplaceChildrenOptions};
use datafusion::physical_plan::joins::{CrossJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, execute_stream};
use futures::{TryStreamExt, stream};
use shardfold_coordinator::Reservation;

use crate::error::{Fallible, wrap};
use crate::memory::QueryMemory;
use crate::tables::BATCH_ROWS;

/// A batch of which a step would make more is given to it in slices.
const SLICE_BYTES: usize = 4 << 20;
/// A join may repeat its widest row throughout a batch.
const JOINED_ROWS: usize = 1024;
const BYTES_PER_RESULT: usize = 8;

type Plan = Arc<dyn ExecutionPlan>;

/// What a step makes of the batches of one input.
#[derive(Debug, Clone, Default)]
struct Appetite {
    /// The place of a column, for each time that an expression names it.
    columns: Vec<usize>,
    bytes_per_row: usize,
    /// It may copy the widest row this many times.
    repeats: usize,
    /// It holds all the rows at once.
    hoards: bool,
    slicing: Slicing,
}

#[derive(Debug, Clone, Copy, Default)]
enum Slicing {
    /// A step that collects batches would count all of a batch for each of its slices.
    #[default]
    None,
    ByBytes,
    ByRows(usize),
}

#[derive(Debug, Clone)]
struct Meter {
    input: Plan,
    appetite: Arc<Appetite>,
    memory: QueryMemory,
    /// What is kept for copies of the widest row so far. A join makes them after its input has ended.
    repeated_bytes: Arc<AtomicUsize>,
}

/// Runs `plan` with meters. The stream holds `memory`.
pub fn execute(plan: Plan, session: &SessionState, memory: &QueryMemory) -> Fallible<SendableRecordBatchStream> {
    let mut task = TaskContext::from(session);
    if plan.exists(|step| Ok(is_join(step)))? {
        task = task.with_session_config(session.config().clone().with_batch_size(JOINED_ROWS));
    }
    // Writing rows out takes about twice their size.
    let columns = (0..plan.schema().fields().len()).flat_map(|place| [place; 2]).collect();
    let output = Appetite { columns, slicing: Slicing::ByBytes, ..Appetite::default() };
    execute_stream(Meter::under(with_meters(plan, memory)?, output, memory), Arc::new(task))
}

pub fn with_meters(plan: Plan, memory: &QueryMemory) -> Fallible<Plan> {
    let add_meters = |step: Plan| {
        let meter =
            |(place, input): (usize, &Plan)| Ok(Meter::under(input.clone(), Appetite::of(&step, place)?, memory));
        let inputs = step.children().into_iter().enumerate().map(meter).collect::<Fallible<Vec<_>>>()?;
        if inputs.is_empty() {
            return Ok(Transformed::no(step));
        }
        step.replace_children(inputs, ReplaceChildrenOptions::new(ChildrenPropertiesMode::Keep)).map(Transformed::yes)
    };
    Ok(plan.transform_up(add_meters)?.data)
}

fn is_join(step: &Plan) -> bool {
    step.name().contains("Join")
}

impl Appetite {
    fn of(step: &Plan, place: usize) -> Fallible<Self> {
        let mut appetite = Self::default();
        step.apply_expressions(&mut |expr| {
            appetite.bytes_per_row += BYTES_PER_RESULT;
            appetite.add(expr, false);
            Ok(TreeNodeRecursion::Continue)
        })?;
        if is_join(step) {
            // Its expressions name the columns of the joined rows.
            (appetite.columns, appetite.repeats) = (Vec::new(), JOINED_ROWS);
            if place == 1 && (step.is::<CrossJoinExec>() || step.is::<NestedLoopJoinExec>()) {
                appetite.slicing = Slicing::ByRows(JOINED_ROWS);
            }
        } else if step.is::<ScalarSubqueryExec>() && place > 0 {
            appetite.repeats = BATCH_ROWS;
        } else if step.is::<WindowAggExec>() {
            appetite.hoards = true;
        } else if !step.is::<SortExec>() {
            appetite.slicing = Slicing::ByBytes;
            appetite.repeats = if step.is::<BoundedWindowAggExec>() { JOINED_ROWS } else { 0 };
        }
        Ok(appetite)
    }

    /// What is only compared is not copied.
    fn add(&mut self, expr: &Arc<dyn PhysicalExpr>, is_compared: bool) {
        if let Some(column) = expr.downcast_ref::<Column>() {
            self.columns.extend((!is_compared).then(|| column.index()));
        } else if let Some(literal) = expr.downcast_ref::<Literal>().filter(|_| !is_compared) {
            self.bytes_per_row += literal.value().try_as_str().flatten().map_or(0, str::len);
        }
        let compares = expr.is::<InListExpr>()
            || expr.is::<LikeExpr>()
            || expr.downcast_ref::<BinaryExpr>().is_some_and(|binary| *binary.op() != Operator::StringConcat);
        expr.children().into_iter().for_each(|operand| self.add(operand, compares));
    }

    /// `size` gives the bytes of a column.
    fn growth(&self, batch: &RecordBatch, size: impl Fn(&ArrayRef) -> usize) -> usize {
        let sizes: Vec<usize> = batch.columns().iter().map(size).collect();
        self.columns.iter().filter_map(|&place| sizes.get(place)).sum::<usize>() + batch.num_rows() * self.bytes_per_row
    }

    fn slices(&self, batch: RecordBatch) -> impl Iterator<Item = RecordBatch> + use<> {
        let rows = batch.num_rows();
        let step = match self.slicing {
            Slicing::None => rows,
            Slicing::ByBytes => rows / self.growth(&batch, bytes_of).div_ceil(SLICE_BYTES).max(1),
            Slicing::ByRows(most) => most,
        };
        let step = step.max(1);
        (0..rows).step_by(step).map(move |start| batch.slice(start, step.min(rows - start)))
    }
}

impl Meter {
    fn under(input: Plan, appetite: Appetite, memory: &QueryMemory) -> Plan {
        Arc::new(Self { input, appetite: appetite.into(), memory: memory.clone(), repeated_bytes: Arc::default() })
    }

    /// `held` pays for the batch until the step asks for the next.
    fn charge(&self, batch: &RecordBatch, held: &mut Reservation) -> Fallible<()> {
        let (appetite, memory) = (&self.appetite, &self.memory);
        memory.end_batch();
        let own: usize = batch.columns().iter().map(bytes_of).sum();
        if appetite.hoards {
            return memory.keep(2 * own + appetite.growth(batch, |column| widest_of(column) * column.len()));
        }
        if appetite.repeats > 0 {
            let bytes = appetite.repeats * batch.columns().iter().map(widest_of).sum::<usize>();
            memory.keep(bytes.saturating_sub(self.repeated_bytes.fetch_max(bytes, Relaxed)))?;
        }
        held.set(own + appetite.growth(batch, bytes_of)).map_err(wrap)
    }
}

fn bytes_of(column: &ArrayRef) -> usize {
    column.to_data().get_slice_memory_size().unwrap_or_else(|_| column.get_array_memory_size())
}

fn widest_of(column: &ArrayRef) -> usize {
    match column.as_string_opt::<i32>() {
        Some(texts) => texts.offsets().lengths().max().unwrap_or(0),
        None => bytes_of(column) / column.len().max(1),
    }
}

impl ExecutionPlan for Meter {
    fn name(&self) -> &str {
        "Meter"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Fallible<TreeNodeRecursion>,
    ) -> Fallible<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Fallible<Plan> {
        let input = inputs.into_iter().next().unwrap_or_else(|| self.input.clone());
        Ok(Arc::new(Self { input, ..Self::clone(&self) }))
    }

    fn execute(&self, partition: usize, task: Arc<TaskContext>) -> Fallible<SendableRecordBatchStream> {
        let (meter, appetite, mut held) = (self.clone(), self.appetite.clone(), self.memory.borrow(0)?);
        let batches = self.input.execute(partition, task)?;
        let slices = batches.map_ok(move |batch| stream::iter(appetite.slices(batch).map(Fallible::Ok))).try_flatten();
        let charged = slices.and_then(move |batch| std::future::ready(meter.charge(&batch, &mut held).map(|()| batch)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), charged)))
    }
}

impl DisplayAs for Meter {
    fn fmt_as(&self, _: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
