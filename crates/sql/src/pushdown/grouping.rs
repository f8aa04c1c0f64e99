//! An aggregate straight over a table, all of whose parts the shards know.

use datafusion::common::DFSchema;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::expr::InSubquery;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Aggregate, Expr, Filter, LogicalPlan, lit};
use serde_json::Value;

use super::keys::Keys;
use super::measures::Measures;
use super::operand::{comparison, null_with};
use super::renames::below_renames;
use crate::error::Fallible;
use crate::tables::IndexTable;

pub struct Grouping<'a> {
    pub table: IndexTable,
    /// The aggregate's.
    pub schema: &'a DFSchema,
    pub keys: Keys,
    pub measures: Measures,
    /// The queries that its rows must match.
    pub conditions: Vec<Value>,
    /// More of those, which only leave out what no bucket of the keys takes anyway.
    pub implied: Vec<Value>,
    /// One more condition, which is no query.
    pub membership: Option<&'a InSubquery>,
}

impl<'a> Grouping<'a> {
    pub fn of(aggregate: &'a Aggregate) -> Fallible<Option<Self>> {
        let mut exprs = [&aggregate.group_expr[..], &aggregate.aggr_expr].concat();
        let (rows, membership) = match below_renames(&aggregate.input, &mut exprs)? {
            LogicalPlan::Filter(Filter { predicate: Expr::InSubquery(membership), input, .. }) => {
                (&**input, Some(membership))
            }
            rows => (rows, None),
        };
        let LogicalPlan::TableScan(scan) = rows else { return Ok(None) };
        let provider = source_as_provider(&scan.source)?;
        let Some(table) = provider.downcast_ref::<IndexTable>().filter(|_| scan.fetch.or(scan.skip).is_none()) else {
            return Ok(None);
        };
        let exprs: Vec<Expr> = exprs.into_iter().map(unnormalize_col).collect();
        let (groups, aggregates) = exprs.split_at(aggregate.group_expr.len());
        let Some((mut keys, measures)) = Keys::find(table, groups).zip(Measures::find(table, aggregates)) else {
            return Ok(None);
        };

        let (mut conditions, mut implied) = (Vec::from_iter(table.scope.clone()), Vec::new());
        for condition in scan.filters.iter().filter(|condition| **condition != lit(true)).cloned().map(unnormalize_col)
        {
            let (operand, is_only_presence) = match &condition {
                Expr::IsNotNull(operand) => (Some(&**operand), true),
                other => (comparison(other, &table.schema).map(|(operand, ..)| operand), false),
            };
            let column = operand.and_then(|operand| null_with(table, operand));
            let is_of_key = column.is_some_and(|column| keys.leave_out_nulls(&column.field));
            let queries = if is_of_key && is_only_presence { &mut implied } else { &mut conditions };
            queries.push(table.query_of(&condition)?);
        }
        let (table, schema) = (table.clone(), &*aggregate.schema);
        Ok(Some(Self { table, schema, keys, measures, conditions, implied, membership }))
    }

    pub fn has_condition(&self, query: &Value) -> bool {
        self.conditions.contains(query) || self.implied.contains(query)
    }
}
