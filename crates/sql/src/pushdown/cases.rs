//! A `CASE` whose results are constants as buckets.

use std::ops::Range;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Case, Expr, Operator};
use itertools::Itertools;
use serde_json::{Value, json};

use super::conditions::{all_of, any_of, none_of, rows_where};
use super::keys::{Branch, Scale, missing};
use super::operand::{MAX_EXACT, comparison, double, stored, whole_range};
use super::values::{Datum, constant};
use crate::tables::{IndexTable, Kind};

const MAX_FILTERS: usize = 16;
const EVERY_NUMBER: Range<f64> = f64::NEG_INFINITY..f64::INFINITY;

/// A condition and its result.
type Arm<'a> = (Expr, &'a ScalarValue);

/// Those of a thorough attempt, and those of a quick one if it has its own.
pub fn branches(table: &IndexTable, case: &Case) -> Option<(Vec<Branch>, Option<Vec<Branch>>)> {
    let mut arms = Vec::new();
    for (when, then) in &case.when_then_expr {
        let when =
            case.expr.as_deref().map_or_else(|| (**when).clone(), |subject| subject.clone().eq((**when).clone()));
        arms.push((when, result(Some(then))?));
    }
    let otherwise = result(case.else_expr.as_deref())?;
    let ranges = ranges(table, &arms, otherwise);
    match filters(table, &arms, otherwise) {
        Some(filters) => Some((filters, ranges)),
        None => Some((ranges?, None)),
    }
}

fn result(expr: Option<&Expr>) -> Option<&ScalarValue> {
    let value = expr.map_or(Some(&ScalarValue::Null), Expr::as_literal)?;
    Some(if constant(value)? == Datum::Null { &ScalarValue::Null } else { value })
}

/// One pass over a column, if the conditions give each result one range of it. A document with several values may be in
/// several ranges, though a `CASE` gives it one result.
fn ranges(table: &IndexTable, arms: &[Arm], otherwise: &ScalarValue) -> Option<Vec<Branch>> {
    let (mut columns, mut spans) = (Vec::new(), Vec::new());
    for (when, result) in arms {
        let mut span = EVERY_NUMBER;
        for part in split_conjunction(when) {
            let (operand, operator, value) = comparison(part, &table.schema)?;
            let column = stored(table, operand)?;
            let own = span_of(column.kind, operator, value)?;
            span = span.start.max(own.start)..span.end.min(own.end);
            columns.push(&column.field);
        }
        spans.push((span, *result));
    }
    let field = columns.into_iter().all_equal_value().ok()?;
    spans.push((EVERY_NUMBER, otherwise));

    let edges = spans.iter().flat_map(|(span, _)| [span.start, span.end]).sorted_by(f64::total_cmp).dedup();
    let piece = |(from, to): (f64, f64)| Some((from..to, spans.iter().find(|(span, _)| span.contains(&from))?.1));
    let pieces = edges.tuple_windows().filter_map(piece).coalesce(|left, right| match left.1 == right.1 {
        true => Ok((left.0.start..right.0.end, left.1)),
        false => Err((left, right)),
    });
    let pieces = Some(pieces.collect_vec()).filter(|pieces| pieces.iter().map(|(_, result)| result).all_unique())?;

    // An infinite edge becomes null, which is no edge.
    let listed = pieces.iter().enumerate();
    let listed = listed.map(|(place, (span, _))| json!({"key": place.to_string(), "from": span.start, "to": span.end}));
    let mut aggregation = json!({"range": {"field": field, "ranges": listed.collect_vec()}});
    // No condition holds for a null.
    let nulls = match pieces.iter().find(|(_, result)| *result == otherwise) {
        Some((span, _)) => {
            let inside = [span.start, (span.end - 1.0).floor()].into_iter().find(|value| value.is_finite());
            aggregation["range"]["missing"] = inside.unwrap_or_default().into();
            None
        }
        None => Some(Branch::Single(missing(field), otherwise.clone())),
    };
    let scale = Scale::Listed(pieces.into_iter().map(|(_, result)| result.clone()).collect());
    Some([Branch::Many { gate: None, aggregation, scale }].into_iter().chain(nulls).collect())
}

/// The values for which `x OPERATOR value` holds, if doubles have its edges exactly.
fn span_of(kind: Kind, operator: Operator, value: &ScalarValue) -> Option<Range<f64>> {
    let (from, to) = match kind {
        Kind::Int | Kind::Time => {
            let (first, last) = whole_range(operator, value)?.into_inner();
            ((first != i128::MIN).then_some(first as f64), last.checked_add(1).map(|end| end as f64))
        }
        Kind::Single | Kind::Double => match (operator, double(value)?) {
            (Operator::Eq, edge) => (Some(edge), Some(edge.next_up())),
            (Operator::Gt, edge) => (Some(edge.next_up()), None),
            (Operator::GtEq, edge) => (Some(edge), None),
            (Operator::Lt, edge) => (None, Some(edge)),
            (Operator::LtEq, edge) => (None, Some(edge.next_up())),
            _ => return None,
        },
        _ => return None,
    };
    let is_exact = from.iter().chain(&to).all(|edge| edge.abs() < MAX_EXACT as f64);
    is_exact.then(|| from.unwrap_or(EVERY_NUMBER.start)..to.unwrap_or(EVERY_NUMBER.end))
}

/// A filter for each result.
fn filters(table: &IndexTable, arms: &[Arm], otherwise: &ScalarValue) -> Option<Vec<Branch>> {
    let (mut earlier, mut results) = (Vec::new(), Vec::<(ScalarValue, Vec<Value>)>::new());
    let mut add = |result: &ScalarValue, query: Value| match results.iter_mut().find(|(known, _)| known == result) {
        Some((_, queries)) => queries.push(query),
        None => results.push((result.clone(), vec![query])),
    };
    for (when, result) in Some(arms).filter(|arms| arms.len() <= MAX_FILTERS)? {
        let query = rows_where(table, when, true)?;
        let unless = (!earlier.is_empty()).then(|| none_of(earlier.clone()));
        add(result, all_of([query.clone()].into_iter().chain(unless).collect()));
        earlier.push(query);
    }
    add(otherwise, none_of(earlier));
    let branch = |(result, queries)| Branch::Single(json!({"filter": any_of(queries)}), result);
    Some(results.into_iter().map(branch).collect())
}
