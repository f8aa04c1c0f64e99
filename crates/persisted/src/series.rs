//! `_read`: the history as buckets over time.

use std::ops::Range;

use serde::Serialize;
use serde_json::{Map, Value, json};
use shardfold_agg_core::data::CELL_TIMES;
use shardfold_agg_core::rollup::{Conjuncts, needs_empty_buckets};
use shardfold_agg_core::search::{RenderOptions, Rendered};
use shardfold_model::date::{DateFormat, DateMath, Zone, now_millis};
use shardfold_model::json::{Object, excerpt};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::run_blocking;

use crate::definition::{Definition, Name};
use crate::reading::{Question, Reading};
use crate::survey::check_tiling;
use crate::{Persisted, cells, duration};

const CALENDAR_SPANS: &[&str] = &["second", "minute", "hour", "day", "week", "month", "quarter", "year"];
const BUCKETS: &str = "buckets";
/// The members that an answer has besides the reader's own.
const MEMBERS: &[&str] = &[BUCKETS, "start", "end"];

/// Serialises as `{"start": …, "end": …, "buckets": […]}`.
pub struct Series {
    /// The whole intervals that were read. An end that was not given is that of the data, if there is any.
    pub(crate) start: Option<i64>,
    pub(crate) end: Option<i64>,
    pub(crate) rendered: Rendered,
    /// The name of a pipeline over all the buckets, if there is any.
    pub(crate) across: Option<String>,
}

struct Read<'a> {
    times: Range<i64>,
    has_start: bool,
    span: Span<'a>,
    time_zone: Option<&'a str>,
    /// The definition's, with the reader's among them.
    aggs: Value,
    /// The reader's pipelines over all the buckets.
    across: Map<String, Value>,
}

#[derive(Clone, Copy, PartialEq)]
enum Span<'a> {
    Fixed(i64),
    Calendar(&'a str),
    All,
}

impl Persisted {
    pub async fn read(&self, name: &Name, body: &Value) -> Result<Series> {
        self.persistently(|| self.read_once(name, body)).await.map_err(|error| match error.kind {
            ErrorKind::TooManyBuckets => {
                Error { reason: format!("{}; or read it in parts, with [start] and [end]", error.reason), ..error }
            }
            _ => error,
        })
    }

    async fn read_once(&self, name: &Name, body: &Value) -> Result<Series> {
        let (coordinator, metadata) = (&self.coordinator, self.coordinator.metadata.snapshot());
        let definition = self.catalog.get(&metadata, name)?;
        let read = Read::parse(body, &definition)?;
        let mut reading = Reading::of_history(coordinator, &metadata, definition.clone()).await?;
        // The length of `all` may not be known yet, so it begins as a span that holds every cell.
        let endless = Span::Fixed(cells::floor(CELL_TIMES.end / 2, definition.widest()));
        let search = read.search(&definition, if read.span == Span::All { endless } else { read.span });
        let (request, mappings) = reading.parse(coordinator, search, &read.times).await?;
        let question = Question::new(request, read.times.clone(), Conjuncts::default());
        let mapping = reading.mappings(&read.times)?.swap_remove(0);
        let projection = question.projection(&definition, &mapping, definition.revision())?;
        if read.span != Span::All {
            check_tiling(&definition, &projection, &read.times)?;
        }
        let survey = reading.survey(&question).await?;
        let mut rollup = reading.merge(self, &question, survey).await?;

        let data = rollup.times().map(|times| cells::around(&times, definition.interval()));
        let start = read.has_start.then_some(read.times.start).or(data.as_ref().map(|data| data.start));
        let end = Some(read.times.end).filter(|&end| end < CELL_TIMES.end).or(data.map(|data| data.end));
        if read.span == Span::All {
            let length = start.zip(end).map_or(0, |(start, end)| end - start).max(definition.interval());
            let request = coordinator.parse_search(read.search(&definition, Span::Fixed(length)), mappings).await?;
            rollup.gather(request.into(), start.or(end).unwrap_or(0))?;
        }
        let mut rendered = run_blocking(move || rollup.finish()?.render(Vec::new(), RenderOptions::default())).await?;
        if read.span != Span::All {
            rendered.drop_empty_buckets();
        }
        Ok(Series { start, end, rendered, across: read.across.keys().next().cloned() })
    }
}

impl<'a> Read<'a> {
    fn parse(body: &'a Value, definition: &Definition) -> Result<Self> {
        let mut options = Object::new("read", body)?;
        let (span, time_zone) = (options.optional::<&str>("span")?, options.optional::<&str>("time_zone")?);
        if !definition.spec.rollup && (span.is_some() || time_zone.is_some()) {
            let reason = format!("[{}] has [rollup: false], so a read takes no [span] or [time_zone]", definition.name);
            return Err(Error::illegal_argument(reason));
        }
        let times =
            parse_times(&mut options, &time_zone.map(Zone::parse).transpose()?.unwrap_or_default(), definition)?;
        let (mut aggs, mut across) = (definition.spec.aggs.clone(), Map::new());
        for (name, json) in options.optional::<&Map<_, _>>("aggs")?.into_iter().flatten() {
            match is_across_buckets(json) {
                true if MEMBERS.contains(&name.as_str()) => return Err(name_taken(name)),
                true => _ = across.insert(name.clone(), json.clone()),
                false => add_aggregation(&mut aggs, name, json)?,
            }
        }
        options.finish()?;
        let span = match span {
            None => Span::Fixed(definition.interval()),
            Some("all") => Span::All,
            Some(unit) if CALENDAR_SPANS.contains(&unit) => Span::Calendar(unit),
            Some(text) => Span::Fixed(duration::millis_in(text).filter(|&millis| millis > 0).ok_or_else(|| {
                Error::illegal_argument(format!(
                    "[{text}] is not a [span]; give a duration such as [2h], [1w] or [1month], one of [{}], or [all]",
                    CALENDAR_SPANS.join(", ")
                ))
            })?),
        };
        let has_start = times.start > CELL_TIMES.start;
        let times = cells::overlap(&times, &definition.retained(definition.interval()));
        Ok(Self { times: times.start..times.end.max(times.start), has_start, span, time_zone, aggs, across })
    }

    fn search(&self, definition: &Definition, span: Span) -> Value {
        let is_all = self.span == Span::All;
        let least = u8::from(!is_all && !needs_empty_buckets(&self.aggs));
        let mut histogram = json!({"field": definition.spec.time_field, "min_doc_count": least});
        match span {
            Span::Calendar(unit) => histogram["calendar_interval"] = unit.into(),
            Span::Fixed(millis) => histogram["fixed_interval"] = format!("{millis}ms").into(),
            Span::All => {}
        }
        if !is_all {
            histogram["time_zone"] = self.time_zone.into();
        }
        let series = (BUCKETS.to_owned(), json!({"date_histogram": histogram, "aggs": self.aggs}));
        json!({"size": 0, "aggs": Map::from_iter([series].into_iter().chain(self.across.clone()))})
    }
}

/// Consumes `start`, `end` and `now`, and gives the intervals that start between them.
pub fn parse_times(options: &mut Object, zone: &Zone, definition: &Definition) -> Result<Range<i64>> {
    let format = DateFormat::default();
    let mut instant = |option: &'static str, now: i64| {
        let read = |json: &Value| {
            match (json.as_i64(), json.as_str().and_then(duration::millis_in)) {
            (Some(millis), _) => Ok(millis),
            (_, Some(back)) => Ok(now.saturating_sub(back)),
            _ => DateMath { format: &format, zone, now }.resolve(json, false).map_err(|_| {
                Error::illegal_argument(format!(
                    "[{option}] is {}; give epoch milliseconds, a date such as [2024-01-31T08:00:00Z] or [now-1d/d], or \
                     a duration back from now such as [7d]",
                    excerpt(json)
                ))
            }),
        }
        };
        options.optional::<&Value>(option)?.map(read).transpose()
    };
    let now = instant("now", now_millis())?.unwrap_or_else(now_millis);
    let times = instant("start", now)?.unwrap_or(CELL_TIMES.start)..instant("end", now)?.unwrap_or(CELL_TIMES.end);
    if times.start > times.end {
        return Err(Error::illegal_argument(format!(
            "[start] is {}, which is after the [end] of {}",
            times.start, times.end
        )));
    }
    Ok(cells::starting_in(&times, definition.interval()))
}

fn is_across_buckets(aggregation: &Value) -> bool {
    let mut paths =
        aggregation.as_object().into_iter().flatten().filter_map(|(_, options)| options["buckets_path"].as_str());
    paths.any(|path| path.strip_prefix(BUCKETS).is_some_and(|rest| rest.starts_with('>')))
}

/// Under the name of one of the definition's aggregations, `json` may only add to its `aggs`.
fn add_aggregation(level: &mut Value, name: &str, json: &Value) -> Result<()> {
    let Some(existing) = level.get_mut(name) else {
        level[name] = json.clone();
        return Ok(());
    };
    let inner =
        json.as_object().filter(|members| members.len() == 1).and_then(|members| members.get("aggs")?.as_object());
    let key = if existing["aggregations"].is_object() { "aggregations" } else { "aggs" };
    inner
        .ok_or_else(|| name_taken(name))?
        .iter()
        .try_for_each(|(name, json)| add_aggregation(&mut existing[key], name, json))
}

fn name_taken(name: &str) -> Error {
    Error::illegal_argument(format!(
        "the name [{name}] is taken; choose another, or give just [aggs] under it to add pipelines within it"
    ))
}

impl Serialize for Series {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.covering(self.rendered.series()).serialize(serializer)
    }
}

impl Series {
    /// `members` after the range that was covered.
    pub(crate) fn covering(&self, members: impl Serialize) -> impl Serialize {
        #[derive(Serialize)]
        struct Covering<T> {
            start: Option<i64>,
            end: Option<i64>,
            #[serde(flatten)]
            members: T,
        }
        Covering { start: self.start, end: self.end, members }
    }
}
