//! Runs conditions, groups and top lists on the shards, wherever that gives exactly DataFusion's own answer.
//!
//! DataFusion offers a table its [`conditions`]. Once it has optimised the plan, each aggregate over a table whose
//! [`keys`] and [`measures`] the shards know becomes one [`search`] for its [`groups`]. That asks only for the [`top`]
//! ones if a limit or a condition on their rank follows, and only inside the [`leaders`] that a subquery picks.

mod cases;
mod conditions;
mod flatten;
mod grouping;
mod groups;
mod keys;
mod leaders;
mod measures;
mod operand;
mod renames;
mod search;
mod top;
mod values;

use datafusion::common::Column;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Aggregate, Filter, LogicalPlan, Sort};

pub use conditions::{all_of, condition};
pub use groups::is_groups;
pub use keys::fixed_interval;
pub use operand::{comparison, whole_range};
pub use values::{Datum, array_of, member};

use crate::error::Fallible;
use crate::tables::Temporary;
use grouping::Grouping;
use groups::Groups;
use renames::{below_renames, with_base, with_input};
use search::Search;
use top::Ranking;

pub fn push_aggregates(plan: LogicalPlan) -> Fallible<LogicalPlan> {
    let push = |plan: LogicalPlan| {
        let input = match &plan {
            LogicalPlan::Sort(Sort { expr, input, fetch: Some(size) }) => ranked(input, Ranking::new(expr, *size))?,
            LogicalPlan::Filter(filter) => numbered(filter)?,
            LogicalPlan::Aggregate(aggregate) => {
                return Ok(pushed(aggregate, None)?.map_or_else(|| Transformed::no(plan), Transformed::yes));
            }
            _ => None,
        };
        match input {
            Some(input) => with_input(plan, input).map(Transformed::yes),
            None => Ok(Transformed::no(plan)),
        }
    };
    Ok(plan.transform_down_with_subqueries(push)?.data)
}

/// The input of `filter` with its aggregate pushed down, if it keeps only low row numbers of that aggregate's groups.
fn numbered(Filter { predicate, input, .. }: &Filter) -> Fallible<Option<LogicalPlan>> {
    for condition in split_conjunction(predicate) {
        let Some((number, operator, bound)) = comparison(condition, input.schema()) else { continue };
        let Some(size) = whole_range(operator, bound).and_then(|kept| usize::try_from(*kept.end()).ok()) else {
            continue;
        };
        let mut number = number.clone();
        let base = below_renames(input, [&mut number])?;
        if let LogicalPlan::Window(window) = base
            && let Some(ranking) = Ranking::of_window(window, &number, size)
            && let Some(groups) = ranked(&window.input, ranking)?
        {
            return with_base(input, with_input(base.clone(), groups)?).map(Some);
        }
    }
    Ok(None)
}

/// `plan` with the aggregate below it pushed down.
fn ranked(plan: &LogicalPlan, mut ranking: Ranking) -> Fallible<Option<LogicalPlan>> {
    let LogicalPlan::Aggregate(aggregate) = below_renames(plan, ranking.exprs())? else { return Ok(None) };
    pushed(aggregate, Some(&ranking))?.map(|groups| with_base(plan, groups)).transpose()
}

fn pushed(aggregate: &Aggregate, ranking: Option<&Ranking>) -> Fallible<Option<LogicalPlan>> {
    let Some(grouping) = Grouping::of(aggregate)? else { return Ok(None) };
    let Some(search) = Search::new(grouping, ranking)? else { return Ok(None) };
    let measured = (0..aggregate.aggr_expr.len()).map(|place| Column::from_name(search::measure_name(place)).into());
    let named = search.keys.shown.clone().into_iter().chain(measured).zip(aggregate.schema.iter());
    let named = named.map(|(expr, (relation, field))| expr.alias_qualified(relation.cloned(), field.name()));
    let context = search.table.context.clone();
    context.scan("groups", Temporary(Groups(search.into())))?.project(named)?.build().map(Some)
}
