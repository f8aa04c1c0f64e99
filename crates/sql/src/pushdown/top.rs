//! `ORDER BY … LIMIT` over groups, or a limit on their `row_number()`, as the `order` and `size` of an aggregation.
//!
//! The shards give a superset of the answer, which DataFusion then sorts and cuts.

use datafusion::logical_expr::{Expr, SortExpr, Window};
use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::conditions::{all_of, exists, none_of};
use super::grouping::Grouping;
use super::keys::{Key, key_name};
use crate::tables::{Kind, TableColumn};

/// Of the rows that agree on `partition`, only the first `size` in `order` are needed.
pub struct Ranking {
    partition: Vec<Expr>,
    order: Vec<SortExpr>,
    size: usize,
    /// Whether those that tie with the last are needed too.
    keeps_ties: bool,
}

/// Ranks some of the keys, inside each bucket of the others.
#[derive(Debug)]
pub struct Top {
    pub size: usize,
    /// Its buckets' keys are one value, a list or an object.
    pub aggregation: Value,
    /// The place of the key that each part of those is.
    pub places: Vec<usize>,
    /// The documents that it leaves out because they lack a key. All their groups are needed.
    pub rest: Option<Value>,
    /// What it ranks by: these measures, and then these keys.
    pub by_measures: Vec<Criterion>,
    pub by_keys: Vec<Criterion>,
}

#[derive(Debug, Clone, Copy)]
pub struct Criterion {
    pub place: usize,
    pub is_ascending: bool,
    pub has_nulls_first: bool,
}

impl Ranking {
    pub fn new(order: &[SortExpr], size: usize) -> Self {
        Self { partition: Vec::new(), order: order.to_vec(), size, keeps_ties: false }
    }

    /// For the rows in which the column `number` is at most `size`. Any other function of the window needs them all.
    pub fn of_window(window: &Window, number: &Expr, size: usize) -> Option<Self> {
        let [only] = &window.window_expr[..] else { return None };
        let Expr::WindowFunction(call) = only.clone().unalias() else { return None };
        let keeps_ties = match call.fun.name() {
            "row_number" => false,
            "rank" | "dense_rank" => true,
            _ => return None,
        };
        let is_own = window.schema.index_of_column(number.try_as_col()?).ok()? == window.input.schema().fields().len();
        is_own.then_some(Self { partition: call.params.partition_by, order: call.params.order_by, size, keeps_ties })
    }

    pub fn exprs(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.partition.iter_mut().chain(self.order.iter_mut().map(|sort| &mut sort.expr))
    }
}

impl Top {
    /// `ranking` is in terms of the aggregate's columns. The key at `outermost` is not ranked.
    pub fn find(grouping: &Grouping, ranking: &Ranking, outermost: Option<usize>) -> Option<Self> {
        let Grouping { keys, measures, schema, .. } = grouping;
        // The first rows of a partition are among the first of each of its parts, so more keys may lie outside.
        let mut outer = Vec::from_iter(outermost);
        for expr in &ranking.partition {
            Some(expr).filter(|expr| !expr.is_volatile())?;
            for column in expr.column_refs() {
                outer.extend(keys.places_in(keys.shown.get(schema.index_of_column(column).ok()?)?));
            }
        }
        let column = |place: usize| keys.keys[place].column.as_ref().filter(|_| !outer.contains(&place));
        let inner = (0..keys.keys.len()).filter(|&place| column(place).is_some()).collect_vec();

        let (mut by_measures, mut by_keys) = (Vec::new(), Vec::<Criterion>::new());
        for sort in &ranking.order {
            if by_keys.len() == inner.len() {
                break;
            }
            let criterion = |place| Criterion { place, is_ascending: sort.asc, has_nulls_first: sort.nulls_first };
            let place = schema.index_of_column(sort.expr.try_as_col()?).ok()?;
            match keys.shown.get(place) {
                Some(shown) if keys.places_in(shown).all(|key| !inner.contains(&key)) => {}
                Some(shown @ Expr::Column(_)) => {
                    let key =
                        keys.places_in(shown).find(|&key| column(key).is_some_and(|own| own.kind != Kind::Label))?;
                    by_keys.extend(by_keys.iter().all(|known| known.place != key).then(|| criterion(key)));
                }
                None if by_keys.is_empty() && !(sort.nulls_first && schema.field(place).is_nullable()) => {
                    by_measures.push(criterion(place - keys.shown.len()));
                }
                _ => return None,
            }
        }
        if inner.is_empty() || (ranking.keeps_ties && by_keys.len() < inner.len()) {
            return None;
        }

        let size = Some(ranking.size).filter(|size| (1..=i32::MAX as usize).contains(size))?;
        let places = by_keys.iter().map(|key| key.place).chain(inner).unique().collect_vec();
        let ranked = places.iter().filter_map(|&place| Some((&keys.keys[place], column(place)?))).collect_vec();
        // A composite cannot be inside other buckets.
        let (aggregation, rest) = if by_measures.is_empty() && ranked.len() > 1 && ranked.len() == keys.keys.len() {
            (composite(&ranked, &by_keys, size), None)
        } else {
            let criterion = |by: &Criterion| Some(json!({measures.path(by.place)?: by.direction()}));
            let mut order = by_measures.iter().map(criterion).collect::<Option<Vec<_>>>()?;
            if !by_keys.is_empty() {
                order.push(json!({"_key": by_keys.iter().map(Criterion::direction).all_equal_value().ok()?}));
            }
            terms(&ranked, order, size)
        };
        Some(Self { size, aggregation, places, rest, by_measures, by_keys })
    }
}

impl Criterion {
    fn direction(&self) -> &'static str {
        if self.is_ascending { "asc" } else { "desc" }
    }
}

/// The aggregation, and that of the documents that it leaves out.
fn terms(keys: &[(&Key, &TableColumn)], order: Vec<Value>, size: usize) -> (Value, Option<Value>) {
    if let [(key, column)] = keys {
        return (json!({"terms": {"field": column.field, "size": size, "order": order}}), key.nulls());
    }
    let sources = keys.iter().map(|(_, column)| source(column)).collect_vec();
    let present = keys.iter().filter(|(key, _)| key.has_nulls).map(|(_, column)| exists(&column.field)).collect_vec();
    let rest = (!present.is_empty()).then(|| json!({"filter": none_of(vec![all_of(present)])}));
    (json!({"multi_terms": {"terms": sources, "size": size, "order": order}}), rest)
}

fn composite(keys: &[(&Key, &TableColumn)], order: &[Criterion], size: usize) -> Value {
    let part = |(place, (key, column)): (usize, &(&Key, &TableColumn))| {
        let (mut terms, criterion) = (source(column), order.get(place));
        terms.extend(criterion.map(|criterion| ("order".to_owned(), criterion.direction().into())));
        if key.has_nulls {
            let side = if criterion.is_some_and(|criterion| criterion.has_nulls_first) { "first" } else { "last" };
            terms.extend([("missing_bucket".to_owned(), true.into()), ("missing_order".to_owned(), side.into())]);
        }
        json!({key_name(place): {"terms": terms}})
    };
    json!({"composite": {"size": size, "sources": keys.iter().enumerate().map(part).collect_vec()}})
}

fn source(column: &TableColumn) -> Map<String, Value> {
    let format = (column.kind == Kind::Time).then(|| ("format".to_owned(), "epoch_millis".into()));
    [("field".to_owned(), column.field.as_str().into())].into_iter().chain(format).collect()
}
