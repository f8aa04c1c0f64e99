//! The columns that a `GROUP BY` implies: `datetime` and `time` with a `PERIOD`, `tags.x` with `tags`, and so on.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, GroupByExpr, OrderBy, Select, SelectItem, visit_expressions};

use super::{is_call_of, normalized, path_of};
use crate::dialect::{DATETIME, PERIOD, TIME};

/// Adds those that the `SELECT`, or else its `order`, mentions.
pub fn add_implied_keys(select: &mut Select, order: Option<&OrderBy>) {
    let GroupByExpr::Expressions(keys, _) = &mut select.group_by else { return };
    let aliased = |name: &str| {
        select.projection.iter().find_map(|item| match item {
            SelectItem::ExprWithAlias { expr, alias } if normalized(alias) == name => Some(expr),
            _ => None,
        })
    };
    let has_period = keys.iter().any(|key| is_call_of(key, PERIOD));
    let mut add = |expr: &Expr| {
        if let Some((relation, name)) = split(expr) {
            let is_parent = |key: &Expr| {
                split(key).is_some_and(|(own, parent)| {
                    let is_below = name.strip_prefix(&parent).is_some_and(|rest| rest.starts_with('.'));
                    is_below && (own.is_none() || relation.is_none() || own == relation)
                })
            };
            let is_implied = (has_period && [DATETIME, TIME].contains(&&*name)) || keys.iter().any(is_parent);
            let is_alias = order.is_some() && aliased(&name).is_some();
            if is_implied && !is_alias && !keys.iter().any(|key| split(key) == split(expr)) {
                keys.push(expr.clone());
            }
        }
        ControlFlow::<()>::Continue(())
    };
    match order {
        Some(order) => _ = visit_expressions(order, add),
        None => {
            _ = visit_expressions(&select.projection, &mut add);
            _ = visit_expressions(&select.having, &mut add);
        }
    }
}

/// The table, if it is given, and the name of a column.
fn split(expr: &Expr) -> Option<(Option<String>, String)> {
    let (name, relation) = path_of(expr)?.split_last()?;
    Some((relation.first().map(normalized), normalized(name)))
}
