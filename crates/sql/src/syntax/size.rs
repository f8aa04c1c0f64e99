//! A few lines of `WITH`, each using the last one twice, can stand for a query that would take years to plan.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::ast::{Expr, ObjectName, Query, Select, Visit, Visitor};
use itertools::Itertools;

use super::needs::parts_of;
use super::{is_call_of, normalized, outcome};
use crate::error::{Fallible, refusal};

const MAX_STEPS: usize = 1000;
/// Planning takes the square of this.
const MAX_DEPTH: usize = 500;
/// Planning takes the square of this too.
const MAX_SELECTS: usize = 500;
const MAX_COLUMNS: usize = 2000;
/// Each doubles the number of groupings.
const MAX_CUBE_KEYS: usize = 12;
/// Over a window, each row would get a copy of all the others.
const COLLECTING: [&str; 2] = ["string_agg", "array_agg"];

#[derive(Default)]
struct Steps {
    /// Of each query that is being visited, from the outermost.
    open: Vec<usize>,
    /// The name of each query in a `WITH`, by its address.
    names: HashMap<usize, String>,
    named: HashMap<String, usize>,
    depth: usize,
    selects: usize,
}

/// Counts queries and tables, with each name of a `WITH` replaced by its query.
pub fn check_steps(query: &Query) -> Fallible<()> {
    outcome(query.visit(&mut Steps::default()))
}

impl Visitor for Steps {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<DataFusionError> {
        let named = query.with.iter().flat_map(|with| &with.cte_tables);
        self.names.extend(named.map(|table| (std::ptr::from_ref(&*table.query).addr(), normalized(&table.alias.name))));
        self.open.push(1);
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<DataFusionError> {
        self.selects += 1;
        if self.selects > MAX_SELECTS {
            return ControlFlow::Break(refusal(format!(
                "a query may have {MAX_SELECTS} SELECTs; use VALUES for a list"
            )));
        }
        if select.projection.len() > MAX_COLUMNS {
            return ControlFlow::Break(refusal(format!("a SELECT may list {MAX_COLUMNS} columns")));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<DataFusionError> {
        self.depth += 1;
        ControlFlow::Break(refusal(match expr {
            _ if self.depth > MAX_DEPTH => format!("an expression may chain {MAX_DEPTH} operators; use IN for a list"),
            Expr::Cube(keys) if keys.len() > MAX_CUBE_KEYS => format!("a CUBE may have {MAX_CUBE_KEYS} keys"),
            Expr::Function(call) if call.over.is_some() && COLLECTING.iter().any(|name| is_call_of(expr, name)) => {
                format!("[{}] is not supported over a window; use GROUP BY", call.name)
            }
            _ => return ControlFlow::Continue(()),
        }))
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
