//! `read_persisted('view', 'tag', span => '2h', …)`: the rows of a persisted aggregation's `_read`.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, NullArray, RecordBatch, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::sql::sqlparser::ast::{FunctionArg, FunctionArgExpr};
use itertools::Itertools;
use serde_json::{Map, Value};
use shardfold_cluster::Rights;
use shardfold_model::Result;

use super::loaded::LoadedTable;
use super::{Catalog, Table};
use crate::cells::{Cell, Cells};
use crate::clock::{Clock, UTC};
use crate::dialect::{DATETIME, TIME};
use crate::error::{Fallible, refusal, wrap};
use crate::syntax::Mentions;

pub const FUNCTION: &str = "read_persisted";

/// About what a value takes as JSON and then in a column.
const BYTES_PER_VALUE: usize = 96;

/// How SQL reads persisted aggregations.
#[async_trait]
pub trait History: Send + Sync {
    /// `body` is that of `_read`.
    async fn read(&self, view: String, tag: String, body: Value, rights: Rights) -> Result<HistoryRows>;
}

pub struct HistoryRows {
    /// Each column with its values. Aggregations below empty lists of buckets have none.
    pub columns: Vec<(String, Vec<Value>)>,
    /// The definition's.
    pub aggs: Value,
}

pub async fn read(catalog: &Catalog, arguments: Vec<FunctionArg>, mentions: &Mentions) -> Fallible<Table> {
    let context = &catalog.context;
    let (view, tag, body) = parse(catalog, arguments)?;
    let (name, mut aggregations) = (format!("{FUNCTION}({view}, {tag})"), BTreeSet::new());
    add_names(&body["aggs"], &mut aggregations);
    let (history, rights) = (context.history.clone(), context.rights.clone());
    let rows =
        context.backend.call(|_| async move { history.read(view, tag, body, rights).await }).await.map_err(wrap)?;
    add_names(&rows.aggs, &mut aggregations);

    let count = rows.columns.first().map_or(0, |(_, values)| values.len());
    let memory = context.memory.borrow(count * rows.columns.len() * BYTES_PER_VALUE)?;
    let times = rows.columns.iter().filter(|(name, _)| name == TIME).flat_map(|(_, values)| values);
    let times: ArrayRef = Arc::new(times.map(Value::as_i64).collect::<Int64Array>());
    let mut columns = Vec::new();
    for (name, values) in &rows.columns {
        columns.push((
            name.as_str(),
            match name.as_str() {
                DATETIME => cast(&times, &context.clock.time_type())?,
                TIME | "doc_count" => Arc::new(values.iter().map(Value::as_i64).collect::<Int64Array>()),
                _ => array_of(values),
            },
        ));
    }
    // A query must not fail because nothing is stored yet.
    let is_within =
        |name: &str, outer: &str| name.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    let is_absent = |name: &&str| {
        let is_ours = !name.ends_with('*') && aggregations.iter().any(|own| is_within(name, own));
        is_ours && !rows.columns.iter().any(|(own, _)| is_within(own, name))
    };
    let absent = mentions
        .iter()
        .map(|(name, _)| name)
        .chain(aggregations.iter().map(String::as_str).filter(|_| count == 0))
        .unique()
        .filter(is_absent);
    columns.extend(absent.map(|name| (name, Arc::new(NullArray::new(count)) as ArrayRef)));
    let batch = RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, array)| (name, array, true)))?;
    Ok(Table::new(LoadedTable::of(name, batch, memory)))
}

fn parse(catalog: &Catalog, arguments: Vec<FunctionArg>) -> Fallible<(String, String, Value)> {
    let usage = || refusal(format!("call it as {FUNCTION}('view', 'tag', span => '2h', start => '7d')"));
    let clock = &catalog.context.clock;
    let (mut names, mut body) = (Vec::new(), Map::from_iter([("now".to_owned(), clock.now.into())]));
    for argument in arguments {
        match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => names.push(catalog.constant(expr)?.to_string()),
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(expr), .. } => {
                let name = name.value.to_ascii_lowercase();
                let value = json_of(&name, &catalog.constant(expr)?.to_array()?, clock)?;
                body.insert(name, value);
            }
            _ => return Err(usage()),
        }
    }
    if body.contains_key("span") && *clock.zone_name != *UTC {
        body.entry("time_zone").or_insert_with(|| Value::from(&*clock.zone_name));
    }
    let (view, tag) = names.into_iter().collect_tuple().ok_or_else(usage)?;
    Ok((view, tag, body.into()))
}

fn json_of(option: &str, value: &ArrayRef, clock: &Clock) -> Fallible<Value> {
    match Cells::new(value, clock)?.get(0) {
        Cell::Null => Ok(Value::Null),
        Cell::Text(json) if option == "aggs" => serde_json::from_str(json).map_err(wrap),
        Cell::Text(text) => Ok(text.into()),
        Cell::Time(millis) => Ok(millis.into()),
        Cell::Int(number) => serde_json::to_value(number).map_err(wrap),
        _ => Err(refusal(format!("[{option}] must be text, a time or a whole number"))),
    }
}

fn add_names(aggs: &Value, names: &mut BTreeSet<String>) {
    for (name, aggregation) in aggs.as_object().into_iter().flatten() {
        names.insert(name.clone());
        ["aggs", "aggregations"].into_iter().for_each(|key| add_names(&aggregation[key], names));
    }
}

/// Of the narrowest type that holds them all.
fn array_of(values: &[Value]) -> ArrayRef {
    let all = |test: fn(&Value) -> bool| values.iter().all(|value| value.is_null() || test(value));
    if all(Value::is_null) {
        Arc::new(NullArray::new(values.len()))
    } else if all(Value::is_i64) {
        Arc::new(values.iter().map(Value::as_i64).collect::<Int64Array>())
    } else if all(|value| number(value).is_some()) && values.iter().any(Value::is_number) {
        Arc::new(values.iter().map(|value| number(value).filter(|number| !number.is_nan())).collect::<Float64Array>())
    } else if all(Value::is_boolean) {
        Arc::new(values.iter().map(Value::as_bool).collect::<BooleanArray>())
    } else {
        let text =
            |value: &Value| (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        Arc::new(values.iter().map(text).collect::<StringArray>())
    }
}

/// JSON has a number that is not finite as text.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok().filter(|number: &f64| !number.is_finite()))
}
