//! The expressions of a `GROUP BY` as bucket aggregations.

use datafusion::arrow::datatypes::{DataType, IntervalMonthDayNano, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, Operator, TryCast};
use itertools::Itertools;
use serde_json::{Value, json};
use shardfold_model::date::CalendarUnit;

use super::cases;
use super::conditions::{none_of, rows_where};
use super::operand::{MAX_EXACT, double, stored, text, uncast, whole_range};
use super::search::Attempt;
use super::values::{Datum, constant};
use crate::dialect::{PeriodStart, factors};
use crate::tables::{IndexTable, Kind, TableColumn};

/// Every branch of a key holds all the later keys again.
const MAX_LEAVES: usize = 256;

#[derive(Debug)]
pub struct Keys {
    pub keys: Vec<Key>,
    /// Each expression of the `GROUP BY`, computed from the columns that [`key_name`] names.
    pub shown: Vec<Expr>,
}

#[derive(Debug)]
pub struct Key {
    pub data_type: DataType,
    /// Together with its [`Key::nulls`], they take every document once.
    branches: Vec<Branch>,
    /// They take their place in a quick attempt.
    quick_branches: Option<Vec<Branch>>,
    /// Set if the branches take just the documents that have this field.
    field: Option<String>,
    /// Whether the others are wanted too.
    pub has_nulls: bool,
    /// Set if its values are just those of this column.
    pub column: Option<TableColumn>,
    pub is_period: bool,
    /// Then no document may be in two of its buckets, whatever values it has.
    pub is_case: bool,
}

#[derive(Debug)]
pub enum Branch {
    /// An aggregation of one bucket, and its key.
    Single(Value, ScalarValue),
    /// An aggregation of many buckets, if need be only of the documents that match `gate`.
    Many { gate: Option<Value>, aggregation: Value, scale: Scale },
}

/// How a bucket's key becomes the value of the expression.
#[derive(Debug)]
pub enum Scale {
    Same,
    Floor(f64),
    /// The division of whole numbers, on one side of zero.
    Quotient {
        is_negative: bool,
        divisor: i128,
    },
    /// The same by a histogram of doubles, which agrees unless they are negative or huge.
    PlainQuotient(i128),
    /// The key is a place in this list.
    Listed(Vec<ScalarValue>),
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
        let leaves =
            keys.iter().map(|key| key.branches.len() + usize::from(key.has_nulls)).fold(1, usize::saturating_mul);
        let shown = groups.iter().map(|group| in_terms_of(&bases, group)).collect::<Option<_>>()?;
        (leaves <= MAX_LEAVES && keys.is_empty() == groups.is_empty()).then_some(Self { keys, shown })
    }

    /// Those of the keys that one of [`Self::shown`] reads.
    pub fn places_in(&self, shown: &Expr) -> impl Iterator<Item = usize> + use<> {
        let names = shown.column_refs().into_iter().map(|column| column.name.clone()).collect_vec();
        (0..self.keys.len()).filter(move |&place| names.contains(&key_name(place)))
    }

    /// For a query that wants only documents with `field`. Returns whether some key now takes no others.
    pub fn leave_out_nulls(&mut self, field: &str) -> bool {
        let mut is_of_key = false;
        for key in self.keys.iter_mut().filter(|key| key.field.as_deref() == Some(field)) {
            (key.has_nulls, is_of_key) = (false, true);
        }
        is_of_key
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
    if let Some((left, right)) = factors(expr)
        && division(left).is_some_and(|(_, divisor)| double(divisor) == right.as_literal().and_then(double))
    {
        return left;
    }
    // Large whole numbers may become the same double.
    if matches!(expr, Expr::Cast(Cast { field, .. }) | Expr::TryCast(TryCast { field, .. }) if field.data_type().is_floating())
    {
        return expr;
    }
    match uncast(expr, &table.schema) {
        // Whatever the unit of their type, periods that are pushed down start at whole milliseconds.
        Expr::Cast(Cast { expr: inner, field })
            if matches!(field.data_type(), DataType::Timestamp(TimeUnit::Millisecond, _))
                && periods(table, inner).is_some() =>
        {
            inner
        }
        bare => bare,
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
            let key = Self::new(data_type, vec![many(terms, Scale::Same)], Some(column));
            return Some(Self { column: Some(column.clone()), ..key });
        }
        let branches = match expr {
            Expr::Case(case) => {
                let (branches, quick_branches) = cases::branches(table, case)?;
                return Some(Self { quick_branches, is_case: true, ..Self::new(data_type, branches, None) });
            }
            _ if data_type == DataType::Boolean => {
                let [yes, no] = [true, false].map(|outcome| rows_where(table, expr, outcome));
                let unknown = none_of(vec![yes.clone()?, no.clone()?]);
                let outcomes = [(yes?, Some(true)), (no?, Some(false)), (unknown, None)];
                outcomes.map(|(query, value)| Branch::Single(json!({"filter": query}), value.into())).into()
            }
            _ => {
                let Some((column, options)) = periods(table, expr) else {
                    return Self::of_steps(table, expr, data_type);
                };
                let key = Self::new(data_type, vec![many(date_histogram(column, options), Scale::Same)], Some(column));
                return Some(Self { is_period: true, ..key });
            }
        };
        Some(Self::new(data_type, branches, None))
    }

    /// A column divided by a whole number.
    fn of_steps(table: &IndexTable, expr: &Expr, data_type: DataType) -> Option<Self> {
        let (dividend, divisor) = division(expr)?;
        let column = stored(table, dividend)?;
        let width = double(divisor).filter(|width| width.fract() == 0.0 && (1.0..MAX_EXACT as f64).contains(width))?;
        let histogram = json!({"histogram": {"field": column.field, "interval": width, "min_doc_count": 1}});
        if divisor.data_type() == DataType::Float64 && column.kind.is_number() {
            return Some(Self::new(data_type, vec![many(histogram, Scale::Floor(width))], Some(column)));
        }
        // Whole numbers are divided towards zero. Only a histogram of dates divides them without making them doubles.
        let width =
            Some(width as i64).filter(|_| column.kind == Kind::Int && divisor.data_type() == DataType::Int64)?;
        let range = |bounds: Value| json!({"range": {&column.field: bounds}});
        let side = |bounds: Value, is_negative: bool| Branch::Many {
            gate: Some(range(bounds)),
            aggregation: date_histogram(column, fixed_interval(width, is_negative.into())),
            scale: Scale::Quotient { is_negative, divisor: width.into() },
        };
        let zero = Branch::Single(json!({"filter": range(json!({"gt": -width, "lt": width}))}), 0i64.into());
        let branches = vec![side(json!({"gte": width}), false), side(json!({"lte": -width}), true), zero];
        let quick_branches = Some(vec![many(histogram, Scale::PlainQuotient(width.into()))]);
        Some(Self { quick_branches, ..Self::new(data_type, branches, Some(column)) })
    }

    /// It is null where `source` is.
    fn new(data_type: DataType, branches: Vec<Branch>, source: Option<&TableColumn>) -> Self {
        let (field, has_nulls) = (source.map(|column| column.field.clone()), source.is_some());
        Self {
            data_type,
            branches,
            quick_branches: None,
            field,
            has_nulls,
            column: None,
            is_period: false,
            is_case: false,
        }
    }

    pub fn branches(&self, attempt: Attempt) -> &[Branch] {
        self.quick_branches.as_ref().filter(|_| attempt == Attempt::Quick).unwrap_or(&self.branches)
    }

    /// The aggregation of the documents that no branch takes, if they are wanted.
    pub fn nulls(&self) -> Option<Value> {
        self.field.as_deref().filter(|_| self.has_nulls).map(missing)
    }
}

fn many(aggregation: Value, scale: Scale) -> Branch {
    Branch::Many { gate: None, aggregation, scale }
}

pub fn missing(field: &str) -> Value {
    json!({"missing": {"field": field}})
}

/// `PERIOD`, `date_trunc` or `date_bin` of a column of dates: that column, and the options of its histogram.
fn periods<'a>(table: &'a IndexTable, expr: &Expr) -> Option<(&'a TableColumn, Value)> {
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
    Some((stored(table, time).filter(|column| column.kind == Kind::Time)?, options))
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
    /// Whether `value` belongs to another branch. A gate lets in documents, and so all of their values.
    pub fn is_stray(&self, value: Datum) -> bool {
        match (self, value.whole()) {
            (Self::Quotient { is_negative: true, .. }, Some(quotient)) => quotient >= 0,
            (Self::Quotient { is_negative: false, .. }, Some(quotient)) => quotient <= 0,
            _ => false,
        }
    }

    /// `None` if the bucket may hold several values of the expression.
    pub fn apply<'a>(&'a self, key: Datum<'a>) -> Option<Datum<'a>> {
        match self {
            Self::Same => Some(key),
            Self::Floor(width) => key.float().map(|edge| Datum::Float((edge / width).round())),
            Self::Quotient { is_negative, divisor } => {
                key.whole().map(|edge| Datum::Int((edge + i128::from(*is_negative) * (divisor - 1)) / divisor))
            }
            Self::PlainQuotient(divisor) => key
                .whole()
                .filter(|edge| (0..MAX_EXACT - divisor).contains(edge))
                .map(|edge| Datum::Int(edge / divisor)),
            Self::Listed(values) => constant(values.get(usize::try_from(key.whole()?).ok()?)?),
        }
    }
}
