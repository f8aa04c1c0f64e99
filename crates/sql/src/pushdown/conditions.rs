//! SQL conditions as queries. A condition is true, false or null, so each is translated for the outcome that is wanted.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::{InList, Like};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use itertools::Itertools;
use serde_json::{Map, Value, json};
use shardfold_model::mapping::FieldType;
use shardfold_model::query::Query;
use shardfold_model::value::{Stored, format_ip};

use super::operand::{MAX_EXACT, comparison, double, null_with, stored, text, whole_range};
use crate::dialect::MATCHES;
use crate::tables::{IndexTable, Kind, TableColumn};

/// Queries may nest 64 deep, and a condition may yet be put inside others.
const MAX_DEPTH: usize = 24;

/// The query that matches just the rows for which `expr` is true.
pub fn condition(table: &IndexTable, expr: &Expr) -> Option<Value> {
    rows_where(table, &unnormalize_col(expr.clone()), true)
}

/// Likewise for either outcome, and for columns without the name of their table.
pub fn rows_where(table: &IndexTable, expr: &Expr, outcome: bool) -> Option<Value> {
    translate(table, expr, outcome, 0).filter(|query| Query::parse(query).is_ok())
}

pub fn all_of(mut queries: Vec<Value>) -> Value {
    match queries.len() {
        0 => json!({"match_all": {}}),
        1 => queries.remove(0),
        _ => json!({"bool": {"filter": queries}}),
    }
}

pub fn any_of(mut queries: Vec<Value>) -> Value {
    match queries.len() {
        0 => json!({"match_none": {}}),
        1 => queries.remove(0),
        _ => as_terms(&queries).unwrap_or_else(|| json!({"bool": {"should": queries}})),
    }
}

/// DataFusion makes a short `IN` list into `OR`s, which would each take a pass.
fn as_terms(queries: &[Value]) -> Option<Value> {
    let terms =
        queries.iter().map(|query| query.get("term")?.as_object()?.iter().next()).collect::<Option<Vec<_>>>()?;
    let field = terms.iter().map(|(field, _)| *field).all_equal_value().ok()?;
    Some(json!({"terms": {field: terms.iter().map(|(_, value)| value).collect_vec()}}))
}

pub fn none_of(queries: Vec<Value>) -> Value {
    json!({"bool": {"must_not": queries}})
}

pub fn exists(field: &str) -> Value {
    json!({"exists": {"field": field}})
}

fn translate(table: &IndexTable, expr: &Expr, outcome: bool, depth: usize) -> Option<Value> {
    let inner = |expr: &Expr, outcome| translate(table, expr, outcome, depth + 1);
    // For a test that is never null.
    let decided = |query: Value, holds: bool| if holds { query } else { none_of(vec![query]) };
    match expr {
        _ if depth > MAX_DEPTH => None,
        Expr::Alias(alias) => inner(&alias.expr, outcome),
        Expr::Not(expr) => inner(expr, !outcome),
        Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => {
            let parts = split_binary(expr, *op).into_iter().map(|part| inner(part, outcome)).collect::<Option<_>>()?;
            Some(if (*op == Operator::And) == outcome { all_of(parts) } else { any_of(parts) })
        }
        Expr::Literal(ScalarValue::Boolean(value), _) => Some(decided(all_of(Vec::new()), *value == Some(outcome))),
        Expr::IsTrue(expr) => Some(decided(inner(expr, true)?, outcome)),
        Expr::IsNotTrue(expr) => Some(decided(inner(expr, true)?, !outcome)),
        Expr::IsFalse(expr) => Some(decided(inner(expr, false)?, outcome)),
        Expr::IsNotFalse(expr) => Some(decided(inner(expr, false)?, !outcome)),
        Expr::IsNull(expr) => Some(decided(exists(&null_with(table, expr)?.field), !outcome)),
        Expr::IsNotNull(expr) => Some(decided(exists(&null_with(table, expr)?.field), outcome)),
        Expr::ScalarFunction(call) if call.name() == MATCHES => {
            let field = &table.column(&call.args.first()?.try_as_col()?.name)?.field;
            Some(decided(json!({"match": {field: {"query": text(call.args.get(1)?)?, "operator": "and"}}}), outcome))
        }
        _ => {
            let (column, query, is_negated) = test_of_values(table, expr)?;
            Some(match outcome != is_negated {
                true => query,
                false => json!({"bool": {"filter": exists(&column.field), "must_not": query}}),
            })
        }
    }
}

/// A test that is null just where its column is: the column, a query, and whether the test is that query's opposite.
fn test_of_values<'a>(table: &'a IndexTable, expr: &Expr) -> Option<(&'a TableColumn, Value, bool)> {
    match expr {
        Expr::Column(_) => {
            let column = stored(table, expr).filter(|column| column.kind == Kind::Bool)?;
            Some((column, json!({"term": {&column.field: true}}), false))
        }
        Expr::InList(InList { expr, list, negated }) => {
            let (column, values) = (stored(table, expr)?, list.iter().map(Expr::as_literal));
            let query = match column.kind {
                Kind::Time => {
                    any_of(values.map(|value| compared(table, column, Operator::Eq, value?)).collect::<Option<_>>()?)
                }
                _ => {
                    json!({"terms": {&column.field: values.map(|value| term(table, column, value?)).collect::<Option<Value>>()?}})
                }
            };
            Some((column, query, *negated))
        }
        Expr::Like(Like { negated, expr, pattern, escape_char: None | Some('\\'), case_insensitive: false }) => {
            let column = stored(table, expr).filter(|column| column.kind == Kind::Text)?;
            let pattern = term(table, column, pattern.as_literal()?)?;
            let query = match pattern.as_str()?.strip_suffix('%').filter(|start| !start.contains(['%', '_', '\\'])) {
                Some(start) => json!({"prefix": {&column.field: start}}),
                None => json!({"wildcard": {&column.field: wildcard(pattern.as_str()?)?}}),
            };
            Some((column, query, *negated))
        }
        _ => {
            let (operand, operator, value) = comparison(expr, &table.schema)?;
            let (column, is_negated) = (stored(table, operand)?, operator == Operator::NotEq);
            Some((
                column,
                compared(table, column, if is_negated { Operator::Eq } else { operator }, value)?,
                is_negated,
            ))
        }
    }
}

fn compared(table: &IndexTable, column: &TableColumn, operator: Operator, value: &ScalarValue) -> Option<Value> {
    let mut bounds = Map::new();
    if let Kind::Int | Kind::Unsigned | Kind::Time = column.kind {
        let range = whole_range(operator, value)?;
        for (name, edge, open) in [("gte", *range.start(), i128::MIN), ("lte", *range.end(), i128::MAX)] {
            if edge != open {
                let edge = Some(edge).filter(|edge| column.kind != Kind::Time || edge.abs() < MAX_EXACT)?;
                bounds.insert(name.to_owned(), serde_json::to_value(edge).ok()?);
            }
        }
        bounds.extend((column.kind == Kind::Time).then(|| ("format".to_owned(), "epoch_millis".into())));
    } else {
        let value = term(table, column, value)?;
        let name = match operator {
            Operator::Eq => return Some(json!({"term": {&column.field: value}})),
            _ if matches!(column.kind, Kind::Label | Kind::Bool) => return None,
            Operator::Gt => "gt",
            Operator::GtEq => "gte",
            Operator::Lt => "lt",
            Operator::LtEq => "lte",
            _ => return None,
        };
        bounds.insert(name.to_owned(), value);
    }
    Some(json!({"range": {&column.field: bounds}}))
}

/// `None` if a shard would round or normalise the value before comparing it, as DataFusion does not.
fn term(table: &IndexTable, column: &TableColumn, value: &ScalarValue) -> Option<Value> {
    let json = match (column.kind, value) {
        (Kind::Bool, ScalarValue::Boolean(flag)) => return flag.map(Value::from),
        (Kind::Int | Kind::Unsigned, _) => {
            let range = whole_range(Operator::Eq, value).filter(|range| !range.is_empty())?;
            return serde_json::to_value(range.start()).ok();
        }
        (Kind::Single | Kind::Double, _) => Value::from(double(value).filter(|number| number.is_finite())?),
        (Kind::Text, _) => value.try_as_str()??.into(),
        // In the name of an index this would be a wildcard.
        (Kind::Label, _) => value.try_as_str()?.filter(|text| !text.contains('*'))?.into(),
        _ => return None,
    };
    let is_kept = table.fields_of(column).all(|field| match field.coerce(&json) {
        Ok(Stored::Text(address)) if field.field_type == FieldType::Ip => json == format_ip(&address),
        Ok(Stored::Text(stored)) => json == *stored,
        Ok(Stored::Float(stored)) => json == stored,
        Ok(Stored::Int(_)) => json.as_f64().is_some_and(|number| number.abs() < MAX_EXACT as f64),
        Err(_) => false,
    });
    is_kept.then_some(json)
}

fn wildcard(like: &str) -> Option<String> {
    let (mut pattern, mut letters) = (String::new(), like.chars());
    while let Some(letter) = letters.next() {
        match letter {
            '%' => pattern.push('*'),
            '_' => pattern.push('?'),
            '*' | '?' => pattern.extend(['\\', letter]),
            '\\' => pattern.extend(['\\', letters.next()?]),
            _ => pattern.push(letter),
        }
    }
    Some(pattern)
}
