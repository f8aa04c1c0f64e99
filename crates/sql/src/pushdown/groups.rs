//! The table of the groups that one search finds: a column for each key, and one for each measure.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use shardfold_agg_core::search::{Body, Json, OutputBucket, Outputs};

use super::keys::{Branch, Key, Keys, constant, key_name};
use super::measures::Measures;
use super::top::Top;
use super::values::{Datum, array_of, member};
use crate::error::{Fallible, wrap};
use crate::tables::{Batches, IndexTable, SourceExec, in_slices};

#[derive(Debug, Clone)]
pub struct Groups(Arc<Search>);

#[derive(Debug)]
struct Search {
    table: IndexTable,
    query: Value,
    keys: Vec<Key>,
    measures: Measures,
    top: Option<Top>,
    schema: SchemaRef,
}

/// Turns nested buckets into columns.
struct Flattener<'a> {
    search: &'a Search,
    /// The keys of the bucket that is being read.
    path: Vec<Datum<'a>>,
    columns: Vec<Vec<Datum<'a>>>,
    rows: usize,
}

pub fn measure_name(place: usize) -> String {
    format!("m{place}")
}

impl Groups {
    /// `measured` has the type of each measure.
    pub fn new(
        table: IndexTable,
        query: Value,
        keys: Keys,
        measures: Measures,
        top: Option<Top>,
        measured: &[FieldRef],
    ) -> Self {
        let of_keys =
            keys.keys.iter().enumerate().map(|(place, key)| Field::new(key_name(place), key.data_type.clone(), true));
        let of_measures =
            measured.iter().enumerate().map(|(place, field)| (**field).clone().with_name(measure_name(place)));
        let schema = Schema::new(of_keys.chain(of_measures).collect::<Vec<_>>()).into();
        Self(Arc::new(Search { table, query, keys: keys.keys, measures, top, schema }))
    }
}

impl Search {
    fn body(&self, top: Option<&Top>) -> Value {
        let aggs = match top {
            Some(Top { aggregation, rest, .. }) => {
                let mut aggs = json!({"top": around(aggregation, self.measures.request().into())});
                if let Some(rest) = rest {
                    aggs["rest"] = around(rest, self.nested(if self.keys.len() == 1 { &[] } else { &self.keys }));
                }
                aggs
            }
            None => self.nested(&self.keys),
        };
        json!({"query": self.query, "aggs": aggs, "track_total_hits": self.keys.is_empty()})
    }

    fn nested(&self, keys: &[Key]) -> Value {
        let Some((key, later)) = keys.split_first() else { return self.measures.request().into() };
        let inner = self.nested(later);
        let request = |branch: &Branch| match branch {
            Branch::Single(aggregation, _) | Branch::Many { gate: None, aggregation, .. } => {
                around(aggregation, inner.clone())
            }
            Branch::Many { gate: Some(gate), aggregation, .. } => {
                json!({"filter": gate, "aggs": {"g": around(aggregation, inner.clone())}})
            }
        };
        key.branches.iter().enumerate().map(|(place, branch)| (format!("b{place}"), request(branch))).collect()
    }

    async fn run(self: Arc<Self>) -> Fallible<Batches> {
        let mut batch = self.ask(self.top.as_ref()).await?;
        if let Some(Top { size, sums, .. }) = &self.top
            && batch.num_rows() >= *size
            && sums.iter().any(|sum| batch.column(self.keys.len() + sum).null_count() > 0)
        {
            // A null sum may have taken the place of one that ranks before it in SQL.
            batch = self.ask(None).await?;
        }
        let memory = self.table.context.reserve(batch.get_array_memory_size())?;
        Ok(in_slices(batch, memory.into()))
    }

    async fn ask(&self, top: Option<&Top>) -> Fallible<RecordBatch> {
        let backend = &self.table.context.backend;
        let (rendered, documents) =
            backend.aggregate(self.table.targets.clone(), self.body(top)).await.map_err(wrap)?;
        let nothing = Outputs::default();
        let outputs = rendered.aggregations().unwrap_or(&nothing);
        let (path, columns) = (vec![Datum::Null; self.keys.len()], vec![Vec::new(); self.schema.fields().len()]);
        let mut flattener = Flattener { search: self, path, columns, rows: 0 };
        match top {
            Some(top) => flattener.add_top(top, outputs),
            None => flattener.add(0, documents, outputs),
        }
        let arrays = flattener
            .columns
            .iter()
            .zip(self.schema.fields())
            .map(|(values, field)| array_of(values, field.data_type()));
        let options = RecordBatchOptions::new().with_row_count(Some(flattener.rows));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), arrays.collect::<Fallible<_>>()?, &options)?)
    }
}

fn around(aggregation: &Value, aggs: Value) -> Value {
    let mut outer = aggregation.clone();
    if aggs.as_object().is_some_and(|aggs| !aggs.is_empty()) {
        outer["aggs"] = aggs;
    }
    outer
}

/// Those of the aggregation at `place` that have documents.
fn buckets(outputs: &Outputs, place: usize) -> impl Iterator<Item = &OutputBucket> {
    let all = match outputs.0.get(place).map(|output| &output.body) {
        Some(Body::Single(bucket)) => std::slice::from_ref(bucket),
        Some(Body::Multi { buckets, .. }) => buckets,
        _ => &[],
    };
    all.iter().filter(|bucket| bucket.doc_count > 0)
}

impl<'a> Flattener<'a> {
    /// Adds the groups inside a bucket whose first `depth` keys are in the path.
    fn add(&mut self, depth: usize, documents: u64, outputs: &'a Outputs) {
        let Search { keys, measures, .. } = self.search;
        let Some(key) = keys.get(depth) else {
            let measured = measures.measures.iter().map(|measure| measure.read(documents, outputs));
            self.columns
                .iter_mut()
                .zip(self.path.iter().copied().chain(measured))
                .for_each(|(column, value)| column.push(value));
            self.rows += 1;
            return;
        };
        for (place, branch) in key.branches.iter().enumerate() {
            let (outputs, place) = match (branch, buckets(outputs, place).next()) {
                (Branch::Many { gate: Some(_), .. }, Some(gated)) => (&gated.subs, 0),
                _ => (outputs, place),
            };
            for bucket in buckets(outputs, place) {
                self.path[depth] = match branch {
                    Branch::Single(_, value) => constant(value).unwrap_or(Datum::Null),
                    Branch::Many { scale, .. } => scale.apply(Datum::of(member(&bucket.members, "key"))),
                };
                self.add(depth + 1, bucket.doc_count, &bucket.subs);
            }
        }
    }

    fn add_top(&mut self, top: &Top, outputs: &'a Outputs) {
        for bucket in buckets(outputs, 0) {
            let key = member(&bucket.members, "key");
            for (part, &place) in top.places.iter().enumerate() {
                self.path[place] = Datum::of(match key {
                    Some(Json::Array(parts)) => parts.get(part),
                    Some(Json::Object(parts)) => parts.0.get(part).map(|(_, value)| value),
                    only => only,
                });
            }
            self.add(self.path.len(), bucket.doc_count, &bucket.subs);
        }
        for rest in buckets(outputs, 1) {
            self.path.fill(Datum::Null);
            self.add(usize::from(self.path.len() == 1), rest.doc_count, &rest.subs);
        }
    }
}

#[async_trait]
impl TableProvider for Groups {
    fn schema(&self) -> SchemaRef {
        self.0.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    /// The plan has been optimised already, so all of the table is asked for.
    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Fallible<Arc<dyn ExecutionPlan>> {
        let search = self.0.clone();
        let top = search.top.as_ref().map(|top| format!(" top={},", top.size)).unwrap_or_default();
        let description = format!(
            "ShardAggregation: table={},{top} pushed down={}",
            search.table.name,
            search.body(search.top.as_ref())
        );
        Ok(SourceExec::plan(description, self.schema(), 1, move |_, _| {
            Ok(stream::once(search.clone().run()).try_flatten().boxed())
        }))
    }
}
