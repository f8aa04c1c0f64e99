//! From a logical plan to one that runs.
//!
//! DataFusion's optimisers take longer than most searches. A plan that the brief rules leave with nothing but groups
//! from the shards has no need of them.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::generate_sort_key;
use datafusion::logical_expr::{Expr, FetchType, LogicalPlan, Sort};
use datafusion::physical_plan::ExecutionPlan;

use crate::dialect::{check_arithmetic, mend_aggregates};
use crate::error::Fallible;
use crate::pushdown::{is_groups, push_aggregates};
use crate::query::Context;
use crate::session::with_clock;

impl Context {
    pub async fn optimize(&self, plan: LogicalPlan) -> Fallible<Arc<dyn ExecutionPlan>> {
        let brief = &self.session;
        let mut plan =
            check_arithmetic(brief.analyzer().execute_and_check(plan, brief.config_options(), |_, _| {})?)?;
        if self.pushes_down && suits_brief_rules(&plan)? {
            plan = push_aggregates(optimized(plan, brief)?)?;
            if !has_step(&plan, |step| !only_shapes_groups(step))? {
                return physical(with_sorted_windows(plan)?, brief).await;
            }
        }
        let full = with_clock(&self.sessions.full, &self.clock)?;
        let plan = optimized(plan, &full)?;
        physical(if self.pushes_down { push_aggregates(plan)? } else { plan }, &full).await
    }
}

fn optimized(plan: LogicalPlan, session: &SessionState) -> Fallible<LogicalPlan> {
    session.optimizer().optimize(plan, session, |_, _| {})
}

async fn physical(plan: LogicalPlan, session: &SessionState) -> Fallible<Arc<dyn ExecutionPlan>> {
    session.query_planner().create_physical_plan(&mend_aggregates(plan)?, session).await
}

/// Joins must be ordered, and correlated subqueries made into joins, before any condition is moved. A sort cannot
/// run under a limit of zero.
fn suits_brief_rules(plan: &LogicalPlan) -> Fallible<bool> {
    let needs_all_rules = |step: &LogicalPlan| match step {
        LogicalPlan::Subquery(subquery) => !subquery.outer_ref_columns.is_empty(),
        LogicalPlan::Limit(limit) => !matches!(limit.get_fetch_type(), Ok(FetchType::Literal(None | Some(1..)))),
        step => matches!(step, LogicalPlan::Join(_)),
    };
    let groups = |step: &LogicalPlan| matches!(step, LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(_));
    Ok(has_step(plan, groups)? && !has_step(plan, needs_all_rules)?)
}

/// These run in one partition, and ask nothing of their input but a window's order.
fn only_shapes_groups(step: &LogicalPlan) -> bool {
    use LogicalPlan::*;
    match step {
        TableScan(scan) => is_groups(scan),
        step => matches!(step, Projection(_) | SubqueryAlias(_) | Filter(_) | Window(_) | Sort(_) | Limit(_)),
    }
}

fn has_step(plan: &LogicalPlan, is_wanted: impl Fn(&LogicalPlan) -> bool) -> Fallible<bool> {
    let visit =
        |step: &LogicalPlan| Ok(if is_wanted(step) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue });
    Ok(plan.apply_with_subqueries(visit)? == TreeNodeRecursion::Stop)
}

/// All the functions of one window have the same partitions and order.
fn with_sorted_windows(plan: LogicalPlan) -> Fallible<LogicalPlan> {
    let sort = |plan: LogicalPlan| {
        let LogicalPlan::Window(mut window) = plan else { return Ok(Transformed::no(plan)) };
        if let Some(Expr::WindowFunction(call)) = window.window_expr.first().map(|expr| expr.clone().unalias()) {
            let keys = generate_sort_key(&call.params.partition_by, &call.params.order_by)?;
            let expr: Vec<_> = keys.into_iter().map(|(key, _)| key).collect();
            if !expr.is_empty() {
                window.input = LogicalPlan::Sort(Sort { expr, input: window.input, fetch: None }).into();
            }
        }
        Ok(Transformed::yes(LogicalPlan::Window(window)))
    };
    Ok(plan.transform_up(sort)?.data)
}
