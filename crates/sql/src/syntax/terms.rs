//! The optimisers replace computed columns by their expressions, and write some operands twice. Nested, that makes a
//! short query too large to plan.

use std::collections::HashMap;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator};
use itertools::Itertools;

use crate::error::{Fallible, refusal};
use crate::interrupt;
use crate::memory::QueryMemory;

const MAX_TERMS: usize = 20_000;
/// With the copies that planning makes.
const BYTES_PER_NODE: usize = 512;
/// A longer list stays as it is.
const MAX_EXPANDED_LIST: usize = 3;

/// What an expression comes to once it is expanded.
#[derive(Clone, Copy, Default)]
pub struct Size {
    /// Constants do not count, so lists may be long.
    terms: usize,
    bytes: usize,
}

/// Refuses an expression with too many terms, and charges for all. Returns the size of each computed column of `plan`.
pub fn check_terms(plan: &LogicalPlan, memory: &QueryMemory) -> Fallible<HashMap<String, Size>> {
    interrupt::check()?;
    plan.apply_subqueries(|subquery| check_terms(subquery, memory).map(|_| TreeNodeRecursion::Continue))?;
    let inputs = plan.inputs().into_iter().map(|input| check_terms(input, memory)).flatten_ok();
    let inputs = inputs.collect::<Fallible<Vec<_>>>()?.into_iter().into_grouping_map().max_by_key(|_, size| size.bytes);
    let mut sizes = Vec::new();
    plan.apply_expressions(|expr| {
        sizes.push(expanded(expr, &inputs)?);
        Ok(TreeNodeRecursion::Continue)
    })?;
    memory.keep(sizes.iter().map(|size| size.bytes).fold(0, usize::saturating_add))?;
    let LogicalPlan::Projection(projection) = plan else { return Ok(inputs) };
    Ok(projection.schema.fields().iter().map(|field| field.name().clone()).zip(sizes).collect())
}

fn expanded(expr: &Expr, columns: &HashMap<String, Size>) -> Fallible<Size> {
    let leaf = |terms, text_bytes| Size { terms, bytes: BYTES_PER_NODE + text_bytes };
    let mut size = match expr {
        Expr::Column(column) => {
            return Ok(columns.get(&column.name).map_or(leaf(1, 0), |size| Size { terms: size.terms.max(1), ..*size }));
        }
        Expr::Alias(alias) => return expanded(&alias.expr, columns),
        // The text is also in the names of expressions.
        Expr::Literal(value, _) => leaf(0, 8 * value.try_as_str().flatten().map_or(0, str::len)),
        Expr::ScalarFunction(call) if call.args.is_empty() => leaf(1, 0),
        Expr::ScalarSubquery(_) | Expr::Exists(_) | Expr::OuterReferenceColumn(..) => leaf(1, 0),
        _ => leaf(0, 0),
    };
    let mut place = 0;
    expr.apply_children(|operand| {
        let Size { terms, bytes } = expanded(operand, columns)?;
        // Constants are worked out first.
        let copies = if terms == 0 { 1 } else { copies(expr, place) };
        size =
            Size { terms: size.terms + copies * terms, bytes: size.bytes.saturating_add(bytes.saturating_mul(copies)) };
        place += 1;
        Ok(TreeNodeRecursion::Continue)
    })?;
    if size.terms > MAX_TERMS {
        return Err(refusal(format!("an expression has over {MAX_TERMS} terms once it is expanded; nest it less")));
    }
    Ok(size)
}

/// How often simplifying `expr` may write the operand at `place`.
fn copies(expr: &Expr, place: usize) -> usize {
    use Operator::{RegexIMatch, RegexMatch, RegexNotIMatch, RegexNotMatch};
    match expr {
        Expr::Between(_) if place == 0 => 2,
        Expr::InList(list) if place == 0 && list.list.len() <= MAX_EXPANDED_LIST => list.list.len().max(1),
        Expr::BinaryExpr(binary) if matches!(binary.op, RegexMatch | RegexIMatch | RegexNotMatch | RegexNotIMatch) => 4,
        Expr::ScalarFunction(call) if matches!(call.name(), "coalesce" | "nvl") && place + 1 < call.args.len() => 2,
        Expr::Case(case) if case.expr.is_none() && place.is_multiple_of(2) && place < 2 * case.when_then_expr.len() => {
            2
        }
        _ => 1,
    }
}
