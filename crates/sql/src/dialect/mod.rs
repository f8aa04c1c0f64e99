//! What SQL for time series adds: `PERIOD`, `WITH INTERPOLATE`, `PERCENTILE`, and a few functions.
//!
//! [`crate::syntax`] leaves the first two in the query as calls. [`expand`] replaces those in the plan.

mod aggregates;
mod arithmetic;
mod coercion;
mod functions;
mod grid;
mod growth;
mod interpolate;
mod options;
mod percentile;
mod period;
mod points;
mod range;
mod regular;
mod rewrite;

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::DFSchemaRef;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

pub use aggregates::mend_aggregates;
pub use arithmetic::{check_arithmetic, factors};
pub use coercion::adjusted;
pub use functions::{scalar_functions, tag_value};
pub use grid::unit_named;
pub use growth::charged;
pub use percentile::percentile;
pub use period::PeriodStart;

use crate::error::Fallible;
use crate::query::Context;

pub const DATETIME: &str = "datetime";
pub const TIME: &str = "time";

pub const FROM_MILLIS: &str = "from_millis";
pub const INTERPOLATE: &str = "interpolate";
pub const MATCHES: &str = "matches";
pub const PERIOD: &str = "period";
pub const TAG_VALUE: &str = "tag_value";

/// `time_columns` are the names whose conditions give the range of times.
pub fn expand(plan: LogicalPlan, context: &Arc<Context>, time_columns: &BTreeSet<String>) -> Fallible<LogicalPlan> {
    let plan = coercion::adjust(plan, &context.clock)?;
    expand_calls(plan, &range::Ranges { context, time_columns })
}

/// From the top down, since a call takes its range from conditions that those below it would consume.
fn expand_calls(plan: LogicalPlan, ranges: &range::Ranges) -> Fallible<LogicalPlan> {
    let expand = |plan: LogicalPlan| {
        let expanded =
            period::expand(&plan, ranges).transpose().or_else(|| interpolate::expand(&plan, ranges).transpose());
        Ok(expanded.transpose()?.map_or_else(|| Transformed::no(plan), Transformed::yes))
    };
    Ok(plan.transform_down_with_subqueries(expand)?.data)
}

/// `expr` with its types settled and its constants worked out.
pub fn simplify(expr: Expr, schema: &DFSchemaRef, context: &Context) -> Fallible<Expr> {
    let session = &context.session;
    let facts = SimplifyContext::builder()
        .with_schema(schema.clone())
        .with_config_options(session.config_options().clone())
        .with_query_execution_start_time(session.execution_props().query_execution_start_time);
    let simplifier = ExprSimplifier::new(facts.build());
    simplifier.simplify(arithmetic::checked(simplifier.coerce(expr, schema)?, schema)?.data)
}

/// The text of the options, if `expr` is a call of `name`.
fn options_of<'a>(expr: &'a Expr, name: &str) -> Option<&'a str> {
    match expr {
        Expr::ScalarFunction(call) if call.name() == name => call.args.first()?.as_literal()?.try_as_str()?,
        _ => None,
    }
}
