//! Streams the columns of the documents that match, from the shards to DataFusion.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch, RecordBatchOptions, StringArray, UInt32Array,
    UInt64Array, new_null_array,
};
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde_json::{Value, json};
use shardfold_agg_core::search::{FetchedHit, PageColumn, PageValues, Scan};
use shardfold_cluster::Target;
use shardfold_coordinator::ScannedPage;
use shardfold_model::mapping::FieldType;
use shardfold_model::value::{format_ip, load_unsigned};

use super::{BATCH_ROWS, Batches, IndexTable, Kind, SourceExec, TableColumn};
use crate::error::{Fallible, refusal, wrap};

/// A row that needs its `_source` may be much larger.
const FETCHED_PAGE_ROWS: usize = 1024;

struct Reader {
    table: IndexTable,
    columns: Vec<TableColumn>,
    schema: SchemaRef,
    body: Value,
    scan: Scan,
}

/// Some rows' values one after another, and how many each row has unless all have one.
type Values = (ArrayRef, Option<Vec<u32>>);

/// Each partition reads its share of the shards one after another.
pub fn plan(
    table: &IndexTable,
    places: &[usize],
    query: Value,
    limit: Option<usize>,
) -> Fallible<Arc<dyn ExecutionPlan>> {
    let columns = places.iter().map(|&place| table.columns[place].clone()).collect_vec();
    let names = columns.iter().map(|column| &column.name).join(", ");
    let description = format!("ShardScan: table={}, streams=[{names}], query={query}", table.name);
    let (fetched, stored): (Vec<_>, Vec<_>) = columns.iter().partition(|column| column.is_in_source);
    let fetch = |column: &&TableColumn| json!({"field": column.field, "format": (column.kind == Kind::Time).then_some("epoch_millis")});
    let body = json!({"query": query, "_source": false, "fields": fetched.iter().map(fetch).collect_vec()});
    let scan = Scan {
        fields: stored.iter().map(|column| column.field.clone()).collect(),
        page_rows: if fetched.is_empty() { BATCH_ROWS } else { FETCHED_PAGE_ROWS }.min(limit.unwrap_or(usize::MAX)),
        fetches: !fetched.is_empty(),
    };
    let shards: usize = table.targets.iter().map(|target| target.index.definition.shards as usize).sum();
    let partitions = shards.clamp(1, table.context.session.config().target_partitions());
    let schema = SchemaRef::new(table.schema.inner().project(places)?);
    let reader = Arc::new(Reader { table: table.clone(), columns, schema: schema.clone(), body, scan });
    Ok(SourceExec::plan(description, schema, partitions, move |partition, _| {
        reader.clone().open(partition, partitions)
    }))
}

impl Reader {
    fn open(self: Arc<Self>, partition: usize, partitions: usize) -> Fallible<Batches> {
        let (backend, mut shards) = (self.table.context.backend.clone(), Vec::new());
        for target in self.table.targets.iter() {
            let scans = backend.coordinator.scan(target, self.body.clone(), self.scan.clone()).map_err(wrap)?;
            shards.extend(scans.into_iter().map(|scan| (target.clone(), scan)));
        }
        let read = move |(target, scan): (Target, _)| {
            let reader = self.clone();
            backend.pages(scan).map_err(wrap).map(move |page| reader.batch(page?, &target))
        };
        Ok(stream::iter(shards.into_iter().skip(partition).step_by(partitions)).flat_map(read).boxed())
    }

    fn batch(
        &self,
        ScannedPage { page, hits, memory: _memory }: ScannedPage,
        target: &Target,
    ) -> Fallible<RecordBatch> {
        let (rows, fetched) = (page.rows(), hits.iter().map(fields_of).collect::<Fallible<Vec<_>>>()?);
        let (mut stored, mut arrays) = (page.columns.into_iter(), Vec::new());
        for (column, field) in self.columns.iter().zip(self.schema.fields()) {
            let field_type = target.index.definition.mapping.field(&column.field).map(|field| field.field_type);
            let values = match column.is_in_source {
                true => Some(source_values(&fetched, column)?),
                false => stored.next().flatten().map(|stored| stored_values(stored, field_type)),
            };
            arrays.push(match values {
                Some(values) => cast(&one_for_each_row(values, column)?, field.data_type())?,
                None => new_null_array(field.data_type(), rows),
            });
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?)
    }
}

fn stored_values(PageColumn { counts, values }: PageColumn, field_type: Option<FieldType>) -> Values {
    let array: ArrayRef = match values {
        PageValues::Ints(values) if field_type == Some(FieldType::UnsignedLong) => {
            Arc::new(UInt64Array::from_iter_values(values.into_iter().map(load_unsigned)))
        }
        PageValues::Ints(values) => Arc::new(Int64Array::from(values)),
        PageValues::Floats(values) => Arc::new(Float64Array::from(values)),
        PageValues::Texts { joined, lengths } => {
            let mut rest = joined.as_str();
            let texts = lengths.iter().map(|&length| {
                let text;
                (text, rest) = rest.split_at(length as usize);
                text
            });
            Arc::new(match field_type {
                Some(FieldType::Ip) => StringArray::from_iter_values(texts.map(format_ip)),
                _ => StringArray::from_iter_values(texts),
            })
        }
    };
    (array, counts)
}

fn fields_of(hit: &FetchedHit) -> Fallible<HashMap<String, Vec<Value>>> {
    let fields = hit.iter().find(|(name, _)| *name == "fields");
    fields.map_or(Ok(HashMap::new()), |(_, json)| serde_json::from_str(json.get()).map_err(wrap))
}

fn source_values(rows: &[HashMap<String, Vec<Value>>], column: &TableColumn) -> Fallible<Values> {
    let lists = || rows.iter().map(|row| row.get(&column.field).map_or(&[][..], Vec::as_slice));
    let texts = lists().flatten().map(|value| Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned)));
    let texts: ArrayRef = Arc::new(texts.collect::<StringArray>());
    let values = if column.kind == Kind::Time { cast(&texts, &DataType::Int64)? } else { texts };
    Ok((values, Some(lists().map(|list| list.len() as u32).collect())))
}

fn one_for_each_row((values, counts): Values, column: &TableColumn) -> Fallible<ArrayRef> {
    let Some(counts) = counts else { return Ok(values) };
    let spans = counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count)..*end));
    if counts.iter().all(|&count| count <= 1) {
        return Ok(take(&values, &spans.map(|mut span| span.next()).collect::<UInt32Array>(), None)?);
    }
    if !column.shows_lists || !matches!(column.kind, Kind::Text | Kind::Label) {
        return Err(refusal(format!(
            "a document has several values of [{0}], which a row cannot hold; use it only where it is pushed down, \
             or leave it out, as with * EXCEPT (\"{0}\")",
            column.name
        )));
    }
    let texts = values.as_string::<i32>();
    let show = |span: std::ops::Range<u32>| match span.len() {
        0 => None,
        1 => Some(texts.value(span.start as usize).to_owned()),
        _ => Some(span.map(|row| texts.value(row as usize)).collect::<Value>().to_string()),
    };
    Ok(Arc::new(spans.map(show).collect::<StringArray>()))
}
