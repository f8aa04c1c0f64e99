//! `check_last_time`: only samples that are newer than all of their series are stored.

use std::collections::{BTreeSet, HashMap};

use serde_json::json;
use shardfold_agg_core::search::Body;
use shardfold_cluster::{Right, Rights};
use shardfold_model::Result;
use shardfold_series::{PATTERN, field};

use crate::pushdown::{Datum, member};
use crate::runtime::Backend;
use crate::series::{SeriesCommand, every_term, indices, term_buckets};

pub async fn keep_newer(backend: &Backend, commands: &mut [SeriesCommand], rights: &Rights) -> Result<()> {
    // A series in an index that is hidden from the caller would seem to be new.
    rights.check(Right::Read, PATTERN)?;
    let Some(earliest) = commands.iter().map(|command| command.millis).min() else { return Ok(()) };
    let metrics: BTreeSet<_> = commands.iter().flat_map(|command| &command.numbers).map(|(metric, _)| metric).collect();
    let is_recent = json!({"range": {field::TIME: {"gte": earliest, "format": "epoch_millis"}}});
    let newest = json!({"newest": {"max": {"field": field::TIME}}});
    let search = json!({
        "query": {"bool": {"filter": [{"terms": {field::METRIC: metrics}}, is_recent]}},
        "aggs": every_term(field::METRIC, every_term(field::ENTITY, every_term(field::TAG_SET, newest))),
    });
    let (rendered, _) = backend.aggregate(indices(&backend.coordinator, rights)?.into(), search).await?;

    let mut last_times = HashMap::new();
    for (metric, of_metric) in term_buckets(rendered.aggregations()) {
        for (entity, of_entity) in term_buckets(Some(&of_metric.subs)) {
            for (tags, series) in term_buckets(Some(&of_entity.subs)) {
                if let Some(Body::Metric(newest)) = series.subs.0.first().map(|output| &output.body) {
                    last_times.insert((metric, entity, tags), Datum::of(member(newest, "value")).whole());
                }
            }
        }
    }
    for command in commands {
        let (tags, millis) = (command.tag_set().to_string(), i128::from(command.millis));
        let last_time =
            |metric: &str| last_times.get(&(metric, command.entity.as_str(), tags.as_str())).copied().flatten();
        command.numbers.retain(|(metric, _)| last_time(metric).is_none_or(|last| millis > last));
    }
    Ok(())
}
