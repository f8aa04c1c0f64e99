//! A few lines of `WITH`, each using the last one twice, can stand for a query that would take years to plan.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{Expr, ObjectName, Query, Visit, Visitor};
use itertools::Itertools;

use super::needs::parts_of;
use super::{normalized, outcome};
use crate::error::{Fallible, refusal};

const MAX_STEPS: usize = 1000;
/// Planning takes the square of this.
const MAX_DEPTH: usize = 500;
const MAX_TERMS: usize = 20_000;

#[derive(Default)]
struct Steps {
    /// Of each query that is being visited, from the outermost.
    open: Vec<usize>,
    /// The name of each query in a `WITH`, by its address.
    names: HashMap<usize, String>,
    named: HashMap<String, usize>,
    depth: usize,
}

/// Counts queries and tables, with each name of a `WITH` replaced by its query.
pub fn check_steps(query: &Query) -> Fallible<()> {
    outcome(query.visit(&mut Steps::default()))
}

/// Likewise for expressions, with each computed column replaced by its own. Returns the terms of each column of `plan`.
pub fn check_terms(plan: &LogicalPlan) -> Fallible<HashMap<String, usize>> {
    plan.apply_subqueries(|subquery| check_terms(subquery).map(|_| TreeNodeRecursion::Continue))?;
    let inputs = plan.inputs().into_iter().map(check_terms).flatten_ok().collect::<Fallible<Vec<_>>>()?;
    let inputs = inputs.into_iter().into_grouping_map().max();
    let LogicalPlan::Projection(projection) = plan else { return Ok(inputs) };
    let mut columns = HashMap::new();
    for (expr, field) in projection.expr.iter().zip(projection.schema.fields()) {
        let mut terms = 0;
        expr.apply(|term| {
            terms += term.try_as_col().map_or(0, |column| inputs.get(&column.name).copied().unwrap_or(1));
            Ok(TreeNodeRecursion::Continue)
        })?;
        if terms > MAX_TERMS {
            return Err(refusal(format!(
                "[{}] has over {MAX_TERMS} terms once its columns are expanded",
                field.name()
            )));
        }
        columns.insert(field.name().clone(), terms.max(1));
    }
    Ok(columns)
}

impl Visitor for Steps {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<DataFusionError> {
        let named = query.with.iter().flat_map(|with| &with.cte_tables);
        self.names.extend(named.map(|table| (std::ptr::from_ref(&*table.query).addr(), normalized(&table.alias.name))));
        self.open.push(1);
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<DataFusionError> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return ControlFlow::Break(refusal(format!(
                "an expression may chain {MAX_DEPTH} operators; use IN for a list"
            )));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<DataFusionError> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<DataFusionError> {
        self.add(self.named.get(&parts_of(name).map(normalized).join(".")).copied().unwrap_or(1))
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<DataFusionError> {
        let steps = self.open.pop().unwrap_or_default();
        let Some(name) = self.names.remove(&std::ptr::from_ref(query).addr()) else { return self.add(steps) };
        // An inner name may hide an outer one only for a while.
        self.named.entry(name).and_modify(|known| *known = steps.max(*known)).or_insert(steps);
        ControlFlow::Continue(())
    }
}

impl Steps {
    fn add(&mut self, more: usize) -> ControlFlow<DataFusionError> {
        let Some(steps) = self.open.last_mut() else { return ControlFlow::Continue(()) };
        *steps += more;
        if *steps > MAX_STEPS {
            return ControlFlow::Break(refusal(format!(
                "the query has over {MAX_STEPS} steps once every WITH is expanded"
            )));
        }
        ControlFlow::Continue(())
    }
}
