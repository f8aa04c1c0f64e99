//! Looks through the steps of a plan that have just the rows of their input, under other names or with other columns.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::error::Fallible;

/// The first other step from `plan` down. `exprs` are put in terms of its columns, without aliases.
pub fn below_renames<'p, 'e>(
    mut plan: &'p LogicalPlan,
    exprs: impl IntoIterator<Item = &'e mut Expr>,
) -> Fallible<&'p LogicalPlan> {
    let mut exprs = Vec::from_iter(exprs);
    exprs.iter_mut().for_each(|expr| **expr = std::mem::take(&mut **expr).unalias_nested().data);
    while let Some(input) = renamed_input(plan) {
        for expr in &mut exprs {
            **expr = in_terms_of_input(plan, std::mem::take(&mut **expr))?;
        }
        plan = input;
    }
    Ok(plan)
}

/// `plan` with `base` in place of the step that is [`below_renames`].
pub fn with_base(plan: &LogicalPlan, base: LogicalPlan) -> Fallible<LogicalPlan> {
    match renamed_input(plan) {
        Some(input) => with_input(plan.clone(), with_base(input, base)?),
        None => Ok(base),
    }
}

/// For an `input` with the columns of the old one.
pub fn with_input(plan: LogicalPlan, mut input: LogicalPlan) -> Fallible<LogicalPlan> {
    Ok(plan.map_children(|_| Ok(Transformed::yes(std::mem::take(&mut input))))?.data)
}

fn renamed_input(plan: &LogicalPlan) -> Option<&LogicalPlan> {
    match plan {
        LogicalPlan::Projection(projection) => Some(&projection.input),
        LogicalPlan::SubqueryAlias(alias) => Some(&alias.input),
        _ => None,
    }
}

fn in_terms_of_input(plan: &LogicalPlan, expr: Expr) -> Fallible<Expr> {
    let replace = |expr: Expr| {
        let Expr::Column(column) = &expr else { return Ok(Transformed::no(expr)) };
        let place = plan.schema().index_of_column(column)?;
        Ok(Transformed::yes(match plan {
            LogicalPlan::Projection(projection) => projection.expr[place].clone().unalias_nested().data,
            _ => Expr::Column(plan.inputs()[0].schema().qualified_field(place).into()),
        }))
    };
    Ok(expr.transform_up(replace)?.data)
}
