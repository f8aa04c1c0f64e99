//! `ORDER BY … LIMIT` over groups as the `order` and `size` of an aggregation.
//!
//! The shards give a superset of the answer, which DataFusion then sorts and cuts.

use datafusion::common::DFSchema;
use datafusion::logical_expr::SortExpr;
use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::conditions::{all_of, exists, none_of};
use super::keys::{Keys, key_name};
use super::measures::Measures;
use crate::tables::{Kind, TableColumn};

#[derive(Debug)]
pub struct Top {
    pub size: usize,
    /// Its buckets' keys are one value, a list or an object.
    pub aggregation: Value,
    /// The place of the key that each part of those is.
    pub places: Vec<usize>,
    /// The documents that it leaves out because they lack a key. All their groups are needed.
    pub rest: Option<Value>,
    /// The sums that it ranks by. A shard takes a null one for zero.
    pub sums: Vec<usize>,
}

impl Top {
    /// `schema` is that of the aggregate, whose columns `order` names.
    pub fn find(schema: &DFSchema, order: &[SortExpr], size: usize, keys: &Keys, measures: &Measures) -> Option<Self> {
        let columns = keys.keys.iter().map(|key| key.column.as_ref()).collect::<Option<Vec<_>>>()?;
        let (mut criteria, mut sums, mut by_key) = (Vec::new(), Vec::new(), Vec::new());
        for sort in order {
            if by_key.len() == columns.len() {
                break;
            }
            let place = schema.index_of_column(sort.expr.try_as_col()?).ok()?;
            let Some(place) = place.checked_sub(keys.shown.len()) else {
                let shown = &keys.shown[place].try_as_col()?.name;
                let key =
                    (0..columns.len()).find(|&key| key_name(key) == *shown && columns[key].kind != Kind::Label)?;
                by_key.extend(by_key.iter().all(|(known, _)| *known != key).then_some((key, sort)));
                continue;
            };
            let measure = &measures.measures[place];
            let can_be_null = schema.field(keys.shown.len() + place).is_nullable();
            if !by_key.is_empty() || (sort.nulls_first && can_be_null) {
                return None;
            }
            criteria.push(json!({measure.path()?: direction(sort)}));
            sums.extend(measure.is_sum.then_some(place));
        }
        let places = by_key.iter().map(|(key, _)| *key).chain(0..columns.len()).unique().collect_vec();
        let sorted = places.iter().map(|&place| columns[place]).collect_vec();
        let size = Some(size).filter(|size| (1..=i32::MAX as usize).contains(size))?;
        if criteria.is_empty() && sorted.len() > 1 {
            let sorts = by_key.iter().map(|(_, sort)| *sort).collect_vec();
            return Some(Self { size, aggregation: composite(&sorted, &sorts, size), places, rest: None, sums });
        }
        if !by_key.is_empty() {
            criteria.push(json!({"_key": by_key.iter().map(|(_, sort)| direction(sort)).all_equal_value().ok()?}));
        }
        let (aggregation, rest) = match sorted[..] {
            [] => return None,
            [only] => (
                json!({"terms": {"field": only.field, "size": size, "order": criteria}}),
                json!({"missing": {"field": only.field}}),
            ),
            _ => (
                json!({"multi_terms": {"terms": sorted.iter().map(|column| source(column)).collect_vec(), "size": size, "order": criteria}}),
                json!({"filter": none_of(vec![all_of(sorted.iter().map(|column| exists(&column.field)).collect())])}),
            ),
        };
        Some(Self { size, aggregation, places, rest: Some(rest), sums })
    }
}

fn composite(columns: &[&TableColumn], sorts: &[&SortExpr], size: usize) -> Value {
    let part = |(place, column): (usize, &&TableColumn)| {
        let mut terms = source(column);
        terms.insert("missing_bucket".to_owned(), true.into());
        if let Some(sort) = sorts.get(place) {
            terms.insert("order".to_owned(), direction(sort).into());
            terms.insert("missing_order".to_owned(), if sort.nulls_first { "first" } else { "last" }.into());
        }
        json!({key_name(place): {"terms": terms}})
    };
    json!({"composite": {"size": size, "sources": columns.iter().enumerate().map(part).collect_vec()}})
}

fn source(column: &TableColumn) -> Map<String, Value> {
    let format = (column.kind == Kind::Time).then(|| ("format".to_owned(), "epoch_millis".into()));
    [("field".to_owned(), column.field.as_str().into())].into_iter().chain(format).collect()
}

fn direction(sort: &SortExpr) -> &'static str {
    if sort.asc { "asc" } else { "desc" }
}
