//! The expressions of a `GROUP BY` as bucket aggregations.

use datafusion::arrow::datatypes::{DataType, IntervalMonthDayNano};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Case, Expr, ExprSchemable, Operator};
use itertools::Itertools;
use serde_json::{Value, json};
use shardfold_model::date::CalendarUnit;

use super::conditions::{all_of, any_of, none_of, rows_where};
use super::operand::{MAX_EXACT, double, stored, text, uncast, whole_range};
use super::values::Datum;
use crate::dialect::PeriodStart;
use crate::tables::{IndexTable, Kind, TableColumn};

/// Every branch of a key holds all the later keys again.
const MAX_LEAVES: usize = 256;
const MAX_ARMS: usize = 16;

#[derive(Debug)]
pub struct Keys {
    pub keys: Vec<Key>,
    /// Each expression of the `GROUP BY`, computed from the columns that [`key_name`] names.
    pub shown: Vec<Expr>,
}

#[derive(Debug)]
pub struct Key {
    pub data_type: DataType,
    /// Together they take every document once.
    pub branches: Vec<Branch>,
    /// Set if its values are just those of this column.
    pub column: Option<TableColumn>,
}

#[derive(Debug)]
pub enum Branch {
    /// An aggregation of one bucket, and its key.
    Single(Value, ScalarValue),
    /// An aggregation of many buckets, if need be only of the documents that match `gate`.
    Many { gate: Option<Value>, aggregation: Value, scale: Scale },
}

/// How a bucket's key becomes the value of the expression.
#[derive(Debug, Clone, Copy)]
pub enum Scale {
    Same,
    Floor(f64),
    /// The division of whole numbers, after an addition.
    Quotient {
        add: i128,
        divisor: i128,
    },
}

pub fn key_name(place: usize) -> String {
    format!("k{place}")
}

impl Keys {
    /// An expression needs no key of its own if it follows from the keys of others.
    pub fn find(table: &IndexTable, groups: &[Expr]) -> Option<Self> {
        let (mut bases, mut keys) = (Vec::new(), Vec::new());
        for group in groups.iter().sorted_by_key(|group| !matches!(uncast(group, &table.schema), Expr::Column(_))) {
            if group.is_volatile() || matches!(group, Expr::GroupingSet(_)) {
                return None;
            }
            let base = peeled(table, group);
            if in_terms_of(&bases, group).is_none()
                && let Some(key) = Key::of(table, base)
            {
                keys.push(key);
                bases.push(base);
            }
        }
        let leaves = keys.iter().fold(1usize, |leaves, key| leaves.saturating_mul(key.branches.len()));
        let shown = groups.iter().map(|group| in_terms_of(&bases, group)).collect::<Option<_>>()?;
        (leaves <= MAX_LEAVES && keys.is_empty() == groups.is_empty()).then_some(Self { keys, shown })
    }
}

/// `None` if `expr` reads a column outside all of `bases`.
fn in_terms_of(bases: &[&Expr], expr: &Expr) -> Option<Expr> {
    let mut is_covered = true;
    let replace = |expr: Expr| {
        let Some(place) = bases.iter().position(|base| **base == expr) else {
            is_covered &= !matches!(expr, Expr::Column(_) | Expr::ScalarSubquery(_));
            return Ok(Transformed::no(expr));
        };
        Ok(Transformed::yes(Expr::Column(Column::from_name(key_name(place)))))
    };
    let replaced = expr.clone().transform_down(replace).ok()?.data;
    is_covered.then_some(replaced)
}

/// `expr` without the outer steps that keep different values different, as in `x / 10 * 10`.
fn peeled<'a>(table: &IndexTable, expr: &'a Expr) -> &'a Expr {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Multiply, right })
            if division(left).is_some_and(|(_, divisor)| double(divisor) == right.as_literal().and_then(double)) =>
        {
            left
        }
        // Large whole numbers may become the same double.
        _ if expr.get_type(&table.schema).is_ok_and(|own| own.is_floating()) => expr,
        _ => uncast(expr, &table.schema),
    }
}

/// The two sides of `x / constant` or `floor(x / constant)`.
fn division(expr: &Expr) -> Option<(&Expr, &ScalarValue)> {
    let (quotient, is_floored) = match expr {
        Expr::ScalarFunction(call) if call.name() == "floor" => (call.args.first()?, true),
        expr => (expr, false),
    };
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Divide, right }) = quotient else { return None };
    let divisor = right.as_literal().filter(|divisor| divisor.data_type().is_floating() == is_floored)?;
    Some((left, divisor))
}

impl Key {
    fn of(table: &IndexTable, expr: &Expr) -> Option<Self> {
        let data_type = expr.get_type(&table.schema).ok()?;
        if let Some(column) = stored(table, expr).filter(|_| uncast(expr, &table.schema) == expr) {
            let terms = json!({"terms": {"field": column.field, "size": i32::MAX, "order": {"_key": "asc"}}});
            return Some(Self {
                data_type,
                branches: with_missing(column, terms, Scale::Same),
                column: Some(column.clone()),
            });
        }
        let branches = match expr {
            Expr::Case(case) => arms(table, case)?,
            _ if data_type == DataType::Boolean => {
                let [yes, no] = [true, false].map(|outcome| rows_where(table, expr, outcome));
                let unknown = none_of(vec![yes.clone()?, no.clone()?]);
                let outcomes = [(yes?, Some(true)), (no?, Some(false)), (unknown, None)];
                outcomes.map(|(query, value)| Branch::Single(json!({"filter": query}), value.into())).into()
            }
            _ => steps(table, expr).or_else(|| periods(table, expr))?,
        };
        Some(Self { data_type, branches, column: None })
    }
}

fn with_missing(column: &TableColumn, aggregation: Value, scale: Scale) -> Vec<Branch> {
    vec![Branch::Many { gate: None, aggregation, scale }, missing(column)]
}

fn missing(column: &TableColumn) -> Branch {
    Branch::Single(json!({"missing": {"field": column.field}}), ScalarValue::Null)
}

/// A `CASE` whose results are constants.
fn arms(table: &IndexTable, case: &Case) -> Option<Vec<Branch>> {
    let (mut earlier, mut arms) = (Vec::new(), Vec::<(ScalarValue, Vec<Value>)>::new());
    let mut add = |result: Option<&Expr>, query: Value| {
        let result = result.map_or(Some(&ScalarValue::Null), Expr::as_literal)?;
        let result = if constant(result)? == Datum::Null { &ScalarValue::Null } else { result };
        match arms.iter_mut().find(|(known, _)| known == result) {
            Some((_, queries)) => queries.push(query),
            None => arms.push((result.clone(), vec![query])),
        }
        Some(())
    };
    for (when, then) in Some(&case.when_then_expr).filter(|arms| arms.len() <= MAX_ARMS)? {
        let when =
            case.expr.as_deref().map_or_else(|| (**when).clone(), |subject| subject.clone().eq((**when).clone()));
        let query = rows_where(table, &when, true)?;
        add(
            Some(then),
            if earlier.is_empty() { query.clone() } else { all_of(vec![query.clone(), none_of(earlier.clone())]) },
        )?;
        earlier.push(query);
    }
    add(case.else_expr.as_deref(), none_of(earlier))?;
    Some(arms.into_iter().map(|(result, queries)| Branch::Single(json!({"filter": any_of(queries)}), result)).collect())
}

pub fn constant(value: &ScalarValue) -> Option<Datum<'_>> {
    match *value {
        _ if value.is_null() => Some(Datum::Null),
        ScalarValue::Boolean(flag) => flag.map(|flag| Datum::Int(flag.into())),
        ScalarValue::Int64(number) => number.map(|number| Datum::Int(number.into())),
        ScalarValue::Float64(number) => number.map(Datum::Float),
        _ => value.try_as_str()?.map(Datum::Text),
    }
}

/// A column divided by a whole number.
fn steps(table: &IndexTable, expr: &Expr) -> Option<Vec<Branch>> {
    let (dividend, divisor) = division(expr)?;
    let column = stored(table, dividend)?;
    let width = double(divisor).filter(|width| width.fract() == 0.0 && (1.0..MAX_EXACT as f64).contains(width))?;
    if divisor.data_type() == DataType::Float64 && column.kind.is_number() {
        let histogram = json!({"histogram": {"field": column.field, "interval": width, "min_doc_count": 1}});
        return Some(with_missing(column, histogram, Scale::Floor(width)));
    }
    // Whole numbers are divided towards zero. Only a histogram of dates divides them without making them doubles.
    let width = Some(width as i64).filter(|_| column.kind == Kind::Int && divisor.data_type() == DataType::Int64)?;
    let range = |bounds: Value| json!({"range": {&column.field: bounds}});
    let side = |bounds: Value, offset: i64| Branch::Many {
        gate: Some(range(bounds)),
        aggregation: date_histogram(column, fixed_interval(width, offset)),
        scale: Scale::Quotient { add: (offset * (width - 1)).into(), divisor: width.into() },
    };
    let zero = Branch::Single(json!({"filter": range(json!({"gt": -width, "lt": width}))}), 0i64.into());
    Some(vec![side(json!({"gte": width}), 0), side(json!({"lte": -width}), 1), zero, missing(column)])
}

/// `PERIOD`, `date_trunc` or `date_bin` of a column of dates.
fn periods(table: &IndexTable, expr: &Expr) -> Option<Vec<Branch>> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let (time, options) = match (call.func.inner().downcast_ref::<PeriodStart>(), call.name(), &call.args[..]) {
        (Some(period), _, [time]) => (time, period.histogram()?),
        (_, "date_trunc", [unit, time]) => {
            let unit = Some(text(unit)?.to_ascii_lowercase())
                .filter(|unit| unit.len() > 2 && CalendarUnit::from_name(unit).is_some())?;
            let DataType::Timestamp(_, zone) = time.get_type(&table.schema).ok()? else { return None };
            (time, json!({"calendar_interval": unit, "time_zone": zone}))
        }
        (_, "date_bin", [stride, time, origin @ ..]) => {
            let origin = match origin {
                [origin] => {
                    whole_range(Operator::Eq, origin.as_literal()?).filter(|exact| !exact.is_empty())?.last()?
                }
                _ => 0,
            };
            (time, fixed_interval(millis_of(stride.as_literal()?)?, origin.try_into().ok()?))
        }
        _ => return None,
    };
    let column = stored(table, time).filter(|column| column.kind == Kind::Time)?;
    Some(with_missing(column, date_histogram(column, options), Scale::Same))
}

fn millis_of(interval: &ScalarValue) -> Option<i64> {
    let ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano { months: 0, days, nanoseconds })) = *interval
    else {
        return None;
    };
    Some(i64::from(days) * 86_400_000 + nanoseconds / 1_000_000)
        .filter(|millis| *millis > 0 && nanoseconds % 1_000_000 == 0)
}

/// The options of buckets of `millis`, one of which starts at `origin`.
pub fn fixed_interval(millis: i64, origin: i64) -> Value {
    json!({"fixed_interval": format!("{millis}ms"), "offset": origin.rem_euclid(millis)})
}

fn date_histogram(column: &TableColumn, mut options: Value) -> Value {
    options["field"] = column.field.as_str().into();
    options["min_doc_count"] = 1.into();
    json!({"date_histogram": options})
}

impl Scale {
    pub fn apply(self, key: Datum) -> Datum {
        match self {
            Self::Same => key,
            Self::Floor(width) => key.float().map_or(Datum::Null, |edge| Datum::Float((edge / width).round())),
            Self::Quotient { add, divisor } => {
                key.whole().map_or(Datum::Null, |edge| Datum::Int((edge + add) / divisor))
            }
        }
    }
}
