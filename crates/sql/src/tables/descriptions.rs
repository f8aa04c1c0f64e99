//! What is known of entities and metrics, as columns and as the tables `entities` and `metrics`.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use itertools::Itertools;

use super::Table;
use super::loaded::LoadedTable;
use crate::error::{Fallible, wrap};
use crate::query::Context;
use crate::series::{self, Description, NAME, Subject, TAGS, ValueKind};
use crate::syntax::Mentions;

pub async fn find(context: &Context, name: &str, mentions: &Mentions) -> Fallible<Option<Table>> {
    let Some(subject) = Subject::of_plural(name) else { return Ok(None) };
    let (all, memory) = series::all_known(&context.backend, subject, &context.rights).await.map_err(wrap)?;
    let shown = plain_attributes(subject).collect_vec();
    let mut hidden = attributes(subject, &all, &mentions.all());
    hidden.retain(|name| !shown.contains(&name.as_str()));
    let names = shown.into_iter().chain(hidden.iter().map(String::as_str));
    let batch =
        RecordBatch::try_from_iter_with_nullable(names.map(|name| (name, array_of(subject, &all, name), true)))?;
    Ok(Some(Table { hidden, ..Table::new(LoadedTable::of(name.to_owned(), batch, memory)) }))
}

/// The names, such as `label` and `tags.x`, that are `wanted` in lower case. `tags.*` wants the tags of `all`.
pub fn attributes(subject: Subject, all: &[Description], wanted: &BTreeSet<String>) -> Vec<String> {
    let plain = plain_attributes(subject).filter(|name| wanted.contains(&name.to_ascii_lowercase())).map(str::to_owned);
    let mut tags: BTreeSet<String> = wanted.iter().filter(|name| name.starts_with("tags.")).cloned().collect();
    if tags.remove("tags.*") {
        tags.extend(all.iter().flat_map(|one| one.tags.keys()).map(|tag| format!("{TAGS}.{tag}")));
    }
    plain.chain(tags).collect()
}

/// One of [`attributes`], for each of `all`.
pub fn array_of(subject: Subject, all: &[Description], name: &str) -> ArrayRef {
    let values = all.iter().map(|one| one.fields.get(name));
    match (subject.field(name).map(|field| field.kind), name.strip_prefix("tags.")) {
        (Some(ValueKind::Flag), _) => Arc::new(values.map(|value| value?.as_bool()).collect::<BooleanArray>()),
        (Some(ValueKind::Days), _) => Arc::new(values.map(|value| value?.as_i64()).collect::<Int64Array>()),
        (Some(ValueKind::Number), _) => Arc::new(values.map(|value| value?.as_f64()).collect::<Float64Array>()),
        (Some(_), _) => Arc::new(values.map(|value| value?.as_str()).collect::<StringArray>()),
        (None, Some(tag)) => Arc::new(all.iter().map(|one| one.tags.get(tag)).collect::<StringArray>()),
        (None, None) if name == NAME => Arc::new(StringArray::from_iter_values(all.iter().map(|one| &one.name))),
        (None, None) => Arc::new(StringArray::from_iter_values(all.iter().map(Description::tag_set))),
    }
}

fn plain_attributes(subject: Subject) -> impl Iterator<Item = &'static str> {
    [NAME].into_iter().chain(subject.fields().iter().map(|field| field.name)).chain([TAGS])
}
