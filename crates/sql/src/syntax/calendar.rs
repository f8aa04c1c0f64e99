//! Calendar keywords such as `previous_day`, and their arithmetic, as in `now - 5*MINUTE`.

use datafusion::sql::sqlparser::ast::{self, BinaryOperator, Expr, visit_expressions_mut};
use shardfold_model::date::{CalendarUnit, Interval, Rounding};

use super::{call, flow, is_call_of, outcome};
use crate::clock::Clock;
use crate::dialect::{FROM_MILLIS, unit_named};
use crate::error::{Fallible, refusal};

/// For an expression that has no columns.
pub fn replace_keywords(expr: &mut Expr, clock: &Clock) -> Fallible<()> {
    outcome(visit_expressions_mut(expr, |expr| flow(replace_keyword(expr, clock))))
}

/// Call for inner expressions first. A keyword is never in quotes.
pub(super) fn replace_keyword(expr: &mut Expr, clock: &Clock) -> Fallible<()> {
    match expr {
        Expr::Identifier(name) if name.quote_style.is_none() => {
            if let Some(millis) = instant(&name.value.to_ascii_lowercase(), clock) {
                *expr = call(FROM_MILLIS, ast::Value::Number(millis.to_string(), false));
            }
        }
        Expr::BinaryOp { op: BinaryOperator::Multiply, right, .. } if matches!(&**right, Expr::Identifier(unit) if unit.quote_style.is_none()) =>
        {
            replace_length(expr)?;
        }
        // After a keyword, `2*hour` is a length of time even if a column is named `hour`.
        Expr::BinaryOp { op: BinaryOperator::Plus | BinaryOperator::Minus, left, right }
            if starts_with_keyword(left) =>
        {
            replace_length(right)?
        }
        _ => {}
    }
    Ok(())
}

/// Makes `UNIT` or `n*UNIT` an interval.
fn replace_length(expr: &mut Expr) -> Fallible<()> {
    let (count, unit) = match &*expr {
        Expr::BinaryOp { left, op: BinaryOperator::Multiply, right } => (left.to_string(), &**right),
        unit => ("1".to_owned(), unit),
    };
    if let Expr::Identifier(name) = unit
        && let Some(unit) = unit_named(&name.value)
    {
        *expr = interval(&count, unit, &name.value)?;
    }
    Ok(())
}

fn starts_with_keyword(expr: &Expr) -> bool {
    match expr {
        Expr::BinaryOp { left, .. } => starts_with_keyword(left),
        expr => is_call_of(expr, FROM_MILLIS),
    }
}

pub(super) fn instant(keyword: &str, clock: &Clock) -> Option<i64> {
    let (which, unit) = match keyword {
        "now" => return Some(clock.now),
        "today" => ("current", "day"),
        "yesterday" => ("previous", "day"),
        "tomorrow" => ("next", "day"),
        _ => keyword.split_once('_')?,
    };
    let unit = CalendarUnit::from_name(unit).filter(|_| unit.starts_with(char::is_alphabetic))?;
    let rounding = Rounding { interval: Interval::Calendar(unit), zone: clock.zone.clone(), offset: 0 };
    let current = rounding.round(clock.now);
    match which {
        "current" => Some(current),
        "previous" => Some(rounding.round(current - 1)),
        "next" => Some(rounding.next_key(current)),
        _ => None,
    }
}

fn interval(count: &str, unit: Interval, name: &str) -> Fallible<Expr> {
    let count: f64 =
        count.parse().map_err(|_| refusal(format!("[{count}] must be a plain number of units, as in 5*MINUTE")))?;
    let text = match unit {
        Interval::Calendar(CalendarUnit::Quarter) => format!("{} month", 3.0 * count),
        _ => format!("{count} {name}"),
    };
    Ok(Expr::Interval(ast::Interval {
        value: Expr::value(ast::Value::SingleQuotedString(text)).into(),
        leading_field: None,
        leading_precision: None,
        last_field: None,
        fractional_seconds_precision: None,
    }))
}
