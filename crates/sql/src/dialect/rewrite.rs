//! Rewrites expressions all over a plan, and keeps the names of its columns.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::error::Fallible;

/// `rewrite` gets each whole expression that has a part for which `may_change` holds, with the columns that it reads.
pub fn rewrite_exprs(
    plan: LogicalPlan,
    may_change: impl Fn(&Expr) -> bool,
    rewrite: impl Fn(Expr, &DFSchema) -> Fallible<Transformed<Expr>>,
) -> Fallible<LogicalPlan> {
    let rewrite_step = |step: LogicalPlan| {
        let mut has_work = false;
        step.apply_expressions(|expr| {
            has_work |= expr.exists(|part| Ok(may_change(part)))?;
            Ok(TreeNodeRecursion::Continue)
        })?;
        if !has_work {
            return Ok(Transformed::no(step));
        }
        let (schema, names) = (merge_schema(&step.inputs()), NamePreserver::new(&step));
        let rewrite_named = |expr: Expr| {
            let name = names.save(&expr);
            Ok(rewrite(expr, &schema)?.update_data(|expr| name.restore(expr)))
        };
        step.map_expressions(|expr| match expr {
            Expr::GroupingSet(_) => expr.map_children(rewrite_named),
            expr => rewrite_named(expr),
        })
    };
    Ok(plan.transform_up_with_subqueries(rewrite_step)?.data)
}
