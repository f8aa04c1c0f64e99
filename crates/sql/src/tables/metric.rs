//! A metric as a table: a view of its series documents, with what is known of the metric and of each entity.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::datasource::ViewTable;
use datafusion::logical_expr::{ColumnarValue, Expr, Volatility, cast, create_udf, ident, lit};
use serde_json::json;
use shardfold_cluster::Target;
use shardfold_series::{Tags, field};

use super::descriptions::{array_of, attributes};
use super::{IndexTable, Kind, Table, TableColumn};
use crate::dialect::{DATETIME, TIME, tag_value};
use crate::error::{Fallible, wrap};
use crate::query::Context;
use crate::series::{self, Description, Subject};
use crate::syntax::Mentions;

pub const INTERPOLATION_COLUMN: &str = "metric.interpolate";

/// An index with this many fields may keep further tags in `tag_set` alone.
const MAX_MAPPED_TAGS: usize = 10_000;

/// `None` unless it has a sample or a description, as written or else in lower case.
pub async fn find(context: &Arc<Context>, written: &str, mentions: &Mentions) -> Fallible<Option<Table>> {
    let (backend, rights) = (&context.backend, &context.rights);
    let Some(metric) = series::find(backend, Subject::Metric, written, rights).await.map_err(wrap)? else {
        return Ok(None);
    };
    view(context, series::indices(&backend.coordinator, rights).map_err(wrap)?, metric, mentions).await.map(Some)
}

async fn view(
    context: &Arc<Context>,
    targets: Vec<Target>,
    metric: Description,
    mentions: &Mentions,
) -> Fallible<Table> {
    let scope = json!({"term": {field::METRIC: metric.name}});
    let mut tags = mentioned_tags(&targets, mentions);
    if mentions.all().contains("tags.*") {
        for set in series::terms(&context.backend, &targets, &scope, field::TAG_SET).await.map_err(wrap)? {
            tags.extend(Tags::parse(&set).map_err(wrap)?.iter().map(|(name, _)| name.to_owned()));
        }
    }

    let mut columns = vec![TableColumn::new(field::TIME, Kind::Time), TableColumn::new(field::VALUE, Kind::Double)];
    columns.extend([field::ENTITY, field::TAG_SET, field::TEXT].map(|name| TableColumn::new(name, Kind::Text)));
    if targets.iter().all(|target| target.index.definition.mapping.fields().count() < MAX_MAPPED_TAGS) {
        // The view never reads these, but conditions and groups on a tag are pushed down to them.
        columns.extend(tags.iter().map(|tag| TableColumn::new(&tag_column(tag), Kind::Text)));
    }
    let samples = IndexTable { scope: Some(scope), ..IndexTable::new(context, &metric.name, targets, columns)? };

    let shown = [
        ident(field::TIME).alias(DATETIME),
        cast(ident(field::TIME), DataType::Int64).alias(TIME),
        ident(field::ENTITY),
        ident(field::VALUE),
        ident(field::TAG_SET).alias(field::TAGS),
    ];
    let mut hidden =
        Vec::from_iter(mentions.all().contains(field::TEXT).then(|| (field::TEXT.to_owned(), ident(field::TEXT))));
    hidden.extend(tags.iter().map(|tag| (tag_column(tag), tag_value().call(vec![ident(field::TAG_SET), lit(tag)]))));
    hidden.extend(metric_columns(&metric, mentions)?);
    hidden.extend(entity_columns(context, mentions).await?);

    let names = hidden.iter().map(|(name, _)| name.clone()).collect();
    let plan = context
        .scan("series", samples)?
        .project(shown.into_iter().chain(hidden.into_iter().map(|(name, expr)| expr.alias(name))))?;
    Ok(Table { hidden: names, ..Table::new(ViewTable::new(plan.build()?, None)) })
}

fn tag_column(tag: &str) -> String {
    format!("{}.{tag}", field::TAGS)
}

/// A name is in lower case unless it is in quotes, or some series has it as it is written.
fn mentioned_tags(targets: &[Target], mentions: &Mentions) -> BTreeSet<String> {
    let tag = |(name, is_quoted): (&str, bool)| {
        let (_, tag) =
            name.split_once('.').filter(|(object, tag)| object.eq_ignore_ascii_case(field::TAGS) && *tag != "*")?;
        let is_mapped =
            || targets.iter().any(|target| target.index.definition.mapping.field(&tag_column(tag)).is_some());
        Some(if is_quoted || is_mapped() { tag.to_owned() } else { tag.to_ascii_lowercase() })
    };
    mentions.iter().filter_map(tag).collect()
}

fn metric_columns(metric: &Description, mentions: &Mentions) -> Fallible<Vec<(String, Expr)>> {
    let metric = std::slice::from_ref(metric);
    let constant = |name: String| {
        let value = ScalarValue::try_from_array(&array_of(Subject::Metric, metric, &name), 0)?;
        Ok((format!("metric.{name}"), lit(value)))
    };
    attributes(Subject::Metric, metric, &mentions.below("metric")).into_iter().map(constant).collect()
}

async fn entity_columns(context: &Context, mentions: &Mentions) -> Fallible<Vec<(String, Expr)>> {
    let wanted = mentions.below(field::ENTITY);
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let (entities, memory) =
        series::all_described(&context.backend, Subject::Entity, &context.rights).await.map_err(wrap)?;
    let places: HashMap<String, u32> = entities.iter().map(|entity| entity.name.clone()).zip(0..).collect();
    let shared = Arc::new((places, memory));
    let look_up = |name: String| {
        let column = format!("entity.{name}");
        if name == series::NAME {
            return (column, ident(field::ENTITY));
        }
        let (values, shared) = (array_of(Subject::Entity, &entities, &name), shared.clone());
        let data_type = values.data_type().clone();
        let call = move |arguments: &[ColumnarValue]| {
            let names = ColumnarValue::values_to_arrays(arguments)?.remove(0);
            let places: UInt32Array =
                names.as_string::<i32>().iter().map(|name| shared.0.get(name?).copied()).collect();
            Ok(take(&values, &places, None)?.into())
        };
        let function = create_udf(&column, vec![DataType::Utf8], data_type, Volatility::Immutable, Arc::new(call));
        (column, function.call(vec![ident(field::ENTITY)]))
    };
    Ok(attributes(Subject::Entity, &entities, &wanted).into_iter().map(look_up).collect())
}
