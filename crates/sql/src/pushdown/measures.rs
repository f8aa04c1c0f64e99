//! SQL's aggregate functions as metric aggregations, several to one where they read the same field.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Case, Expr, ExprSchemable};
use itertools::Itertools;
use serde_json::{Map, Value, json};
use shardfold_agg_core::search::{Body, Json, OutputBucket};

use super::conditions::{all_of, rows_where};
use super::operand::{double, stored};
use super::values::{Datum, Siblings, member};
use crate::tables::{IndexTable, Kind};

#[derive(Debug)]
pub struct Measures {
    /// What every group computes.
    pub aggregations: Vec<Value>,
    /// Of their names.
    pub prefix: &'static str,
    /// One for each aggregate function.
    measures: Vec<Measure>,
}

#[derive(Debug)]
struct Measure {
    /// `None` for the group's own count.
    slot: Option<Slot>,
    is_sum: bool,
}

/// Where in a bucket a value is.
#[derive(Debug)]
struct Slot {
    place: usize,
    is_gated: bool,
    part: Part,
}

#[derive(Debug, Clone, Copy)]
enum Part {
    Documents,
    Member(&'static str),
    Percentile(f64),
}

/// What one aggregate function asks for.
struct Wanted<'a> {
    /// The query of its `FILTER`.
    gate: Option<Value>,
    field: &'a str,
    statistic: Statistic,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Statistic {
    Rows,
    Count,
    /// `min`, `max`, `sum` or `avg`.
    Plain(&'static str),
    /// A member of `extended_stats`.
    Spread(&'static str),
    Distinct {
        is_exact: bool,
    },
    Percentile(f64),
}

impl Measures {
    pub fn find(table: &IndexTable, functions: &[Expr]) -> Option<Self> {
        let all = functions.iter().map(|function| Wanted::of(table, function)).collect::<Option<Vec<_>>>()?;
        let mut measures = Self { aggregations: Vec::new(), prefix: "m", measures: Vec::new() };
        for wanted in &all {
            let alike = all.iter().filter(|other| other.gate == wanted.gate && other.field == wanted.field);
            let alike = alike.map(|other| other.statistic).collect_vec();
            let slot = measures.slot(wanted, &alike);
            measures.measures.push(Measure { slot, is_sum: wanted.statistic == Statistic::Plain("sum") });
        }
        Some(measures)
    }

    /// The `aggs` of a group.
    pub fn request(&self) -> Map<String, Value> {
        let named = |(place, json): (usize, &Value)| (format!("{}{place}", self.prefix), json.clone());
        self.aggregations.iter().enumerate().map(named).collect()
    }

    pub fn read_all<'a>(&self, documents: u64, aggs: Siblings<'a>) -> impl Iterator<Item = Datum<'a>> {
        self.measures.iter().map(move |measure| measure.read(documents, aggs))
    }

    pub fn read_in<'a>(&self, measure: usize, bucket: &'a OutputBucket) -> Datum<'a> {
        self.measures[measure].read(bucket.doc_count, Siblings::inside(bucket))
    }

    pub fn is_sum(&self, measure: usize) -> bool {
        self.measures[measure].is_sum
    }

    /// Its name in the `order` of buckets, if it has one.
    pub fn path(&self, measure: usize) -> Option<String> {
        let Some(Slot { place, is_gated, part }) = &self.measures[measure].slot else {
            return Some("_count".to_owned());
        };
        match part {
            Part::Documents => Some(format!("{}{place}", self.prefix)),
            Part::Member(name) => Some(format!("{}{place}{}.{name}", self.prefix, if *is_gated { ">m" } else { "" })),
            Part::Percentile(_) => None,
        }
    }

    /// `alike` is all that is asked of the same field of the same documents.
    fn slot(&mut self, Wanted { gate, field, statistic }: &Wanted, alike: &[Statistic]) -> Option<Slot> {
        let shares_stats = alike.iter().filter(|other| matches!(other, Statistic::Plain(_))).dedup().count() > 1;
        let metric = |kind: &str, name| (Some(json!({kind: {"field": field}})), Part::Member(name));
        let (metric, part) = match *statistic {
            Statistic::Rows => (None, Part::Documents),
            Statistic::Count if shares_stats => metric("stats", "count"),
            Statistic::Count => metric("value_count", "value"),
            Statistic::Plain(name) if shares_stats => metric("stats", name),
            Statistic::Plain(name) => metric(name, "value"),
            Statistic::Spread(name) => metric("extended_stats", name),
            Statistic::Distinct { is_exact: false } => metric("cardinality", "value"),
            Statistic::Distinct { is_exact: true } => {
                (Some(json!({"cardinality": {"field": field, "precision_threshold": i64::MAX}})), Part::Member("value"))
            }
            Statistic::Percentile(percent) => {
                let percents = alike
                    .iter()
                    .filter_map(|other| if let Statistic::Percentile(own) = other { Some(own) } else { None });
                let options = json!({"field": field, "percents": percents.collect_vec(), "keyed": false});
                (Some(json!({"percentiles": options})), Part::Percentile(percent))
            }
        };
        let aggregation = match (gate, metric) {
            (Some(gate), Some(metric)) => json!({"filter": gate, "aggs": {"m": metric}}),
            (Some(gate), None) => json!({"filter": gate}),
            (None, metric) => metric?,
        };
        let place = self.aggregations.iter().position(|known| *known == aggregation).unwrap_or_else(|| {
            self.aggregations.push(aggregation);
            self.aggregations.len() - 1
        });
        Some(Slot { place, is_gated: gate.is_some(), part })
    }
}

impl Measure {
    fn read<'a>(&self, documents: u64, aggs: Siblings<'a>) -> Datum<'a> {
        self.slot.as_ref().map_or(Datum::Int(documents.into()), |slot| slot.read(aggs))
    }
}

impl Slot {
    fn read<'a>(&self, aggs: Siblings<'a>) -> Datum<'a> {
        let body = match (aggs.get(self.place), self.part) {
            (Some(Body::Single(gated)), Part::Documents) => return Datum::Int(gated.doc_count.into()),
            (Some(Body::Single(gated)), _) => Siblings::inside(gated).get(0),
            (body, _) => body,
        };
        let Some(Body::Metric(members)) = body else { return Datum::Null };
        Datum::of(match (self.part, member(members, "values")) {
            (Part::Member("sum"), _) if Datum::of(member(members, "count")).whole() == Some(0) => None,
            (Part::Member(name), _) => member(members, name),
            (Part::Percentile(percent), Some(Json::Array(items))) => items.iter().find_map(|item| match item {
                Json::Object(item) if Datum::of(member(item, "key")).float() == Some(percent) => member(item, "value"),
                _ => None,
            }),
            _ => None,
        })
    }
}

impl<'a> Wanted<'a> {
    fn of(table: &'a IndexTable, expr: &Expr) -> Option<Self> {
        let Expr::AggregateFunction(AggregateFunction { func, params }) = expr else { return None };
        let (mut argument, mut gates) = (params.args.first()?, Vec::from_iter(params.filter.as_deref()));
        // These functions skip nulls, so `CASE WHEN c THEN x END` is a `FILTER`.
        if let Expr::Case(Case { expr: None, when_then_expr, else_expr }) = argument
            && let [(when, then)] = &when_then_expr[..]
            && else_expr.as_deref().is_none_or(|other| other.as_literal().is_some_and(ScalarValue::is_null))
        {
            gates.push(when);
            argument = then;
        }
        let gates = gates.into_iter().map(|gate| rows_where(table, gate, true)).collect::<Option<Vec<_>>>()?;
        let gate = (!gates.is_empty()).then(|| all_of(gates));

        let statistic = match (func.name(), params.distinct, &params.args[1..]) {
            ("count", false, []) if argument.as_literal().is_some_and(|value| !value.is_null()) => {
                return Some(Self { gate, field: "", statistic: Statistic::Rows });
            }
            ("count", false, []) => Statistic::Count,
            ("count", true, []) => Statistic::Distinct { is_exact: true },
            ("approx_distinct", _, []) => Statistic::Distinct { is_exact: false },
            ("min", _, []) => Statistic::Plain("min"),
            ("max", _, []) => Statistic::Plain("max"),
            ("sum", false, []) => Statistic::Plain("sum"),
            ("avg", false, []) => Statistic::Plain("avg"),
            ("var", false, []) => Statistic::Spread("variance_sampling"),
            ("var_pop", false, []) => Statistic::Spread("variance_population"),
            ("stddev", false, []) => Statistic::Spread("std_deviation_sampling"),
            ("stddev_pop", false, []) => Statistic::Spread("std_deviation_population"),
            ("approx_median", false, []) => Statistic::Percentile(50.0),
            ("approx_percentile_cont", false, [quantile]) if params.order_by.iter().all(|order| order.asc) => {
                Statistic::Percentile(
                    100.0 * double(quantile.as_literal()?).filter(|quantile| (0.0..=1.0).contains(quantile))?,
                )
            }
            _ => return None,
        };
        let takes_any_kind = matches!(statistic, Statistic::Count | Statistic::Distinct { .. });
        let column = stored(table, argument)
            .filter(|column| takes_any_kind || column.kind.is_number() || column.kind == Kind::Time)?;
        // Large whole numbers may become the same double, which shards would tell apart.
        let is_rounded = !matches!(column.kind, Kind::Single | Kind::Double)
            && argument.get_type(&table.schema).is_ok_and(|cast_to| cast_to.is_floating());
        let compares = matches!(statistic, Statistic::Distinct { .. } | Statistic::Plain("min" | "max"));
        (!(is_rounded && compares)).then_some(Self { gate, field: &column.field, statistic })
    }
}
