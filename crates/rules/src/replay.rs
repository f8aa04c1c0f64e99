//! `_test`: what a rule would have fired, had it been running. Nothing is stored or sent.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use shardfold_cluster::Rights;
use shardfold_coordinator::Reservation;
use shardfold_model::date::{DateFormat, DateMath, Zone};
use shardfold_model::json::Object;
use shardfold_model::{Error, Result};

use crate::evaluation::{Evaluator, Recorder};
use crate::history::{Finding, GroupId, History, Unresolved};
use crate::spec::Spec;
use crate::survey::Question;
use crate::{Rules, catalog};

/// Of a rule that must look at empty ones too.
const MAX_WINDOWS: i64 = 1_000_000;
/// About 100,000 years, which leaves room to add durations.
const MAX_TIME: i64 = 1 << 52;
/// What a firing takes besides its JSON, and that of the history which it may have begun.
const BYTES_PER_FIRING: usize = 768;

#[derive(Serialize)]
pub struct Replay {
    firings: Vec<Box<RawValue>>,
    #[serde(skip)]
    memory: Reservation,
}

struct Rehearsal<'a> {
    name: &'a str,
    spec: &'a Spec,
    histories: HashMap<GroupId, History>,
    unresolved: Unresolved,
    replay: Replay,
}

impl Rules {
    /// Evaluates the windows that end after `start` and no later than `end`, with the caller's rights.
    pub async fn replay(&self, name: &str, body: &Value, caller: &Rights) -> Result<Replay> {
        self.coordinator.despite_deletions(|| self.rehearse(name, body, caller)).await
    }

    async fn rehearse(&self, name: &str, body: &Value, caller: &Rights) -> Result<Replay> {
        let metadata = self.coordinator.metadata.snapshot();
        let spec = Arc::new(Spec::parse(&catalog::find(&metadata, name, caller)?.body)?);
        let (start, end) = parse_times(body, self.clock.now())?;
        let last = spec.windows.floor(end);
        catalog::check_readable(&spec, &metadata, caller)?;
        let targets = || catalog::resolve(&spec, &self.coordinator.metadata.snapshot(), caller);
        let survey = self.survey(&targets()?, Question::new(&spec, start, last, true)).await?;
        let evaluator = Evaluator::new(self, spec.clone(), targets()?)?;
        if !evaluator.may_skip(&survey) && (last - start) / spec.windows.step > MAX_WINDOWS {
            let reason =
                format!("there are more than {MAX_WINDOWS} windows from [start] to [end]; test a shorter time");
            return Err(Error::illegal_argument(reason));
        }
        let replay = Replay { firings: Vec::new(), memory: self.coordinator.reservation() };
        let mut rehearsal =
            Rehearsal { name, spec: &spec, histories: HashMap::new(), unresolved: Unresolved::default(), replay };
        evaluator.advance(start, last, &survey, &mut rehearsal).await?;
        Ok(rehearsal.replay)
    }
}

#[async_trait]
impl Recorder for Rehearsal<'_> {
    fn unresolved(&self) -> &Unresolved {
        &self.unresolved
    }

    async fn record(&mut self, end: i64, findings: Vec<Finding>) -> Result<()> {
        for finding in findings {
            let (id, history) = (finding.id, self.histories.entry(finding.id).or_default());
            history.forget(end - self.spec.windows.suppression);
            history.admit(self.name, self.spec, end, finding);
            self.unresolved.note(id, history);
            for firing in std::mem::take(&mut history.unpublished) {
                let json = to_raw_value(&firing)?;
                self.replay.memory.add(2 * json.get().len() + BYTES_PER_FIRING)?;
                self.replay.firings.push(json);
            }
        }
        Ok(())
    }
}

fn parse_times(body: &Value, now: i64) -> Result<(i64, i64)> {
    let (mut options, format) = (Object::new("test", body)?, DateFormat::default());
    let mut time = |option| match options.required::<&Value>(option)? {
        // The default format would take a small number for a year.
        Value::Number(millis) => millis.as_i64().ok_or_else(|| Error::parsing(format!("[{option}] must be whole"))),
        date => DateMath { format: &format, zone: &Zone::UTC, now }.resolve(date, false),
    };
    let (start, end) = (time("start")?, time("end")?);
    options.finish()?;
    if start > end {
        return Err(Error::illegal_argument("[start] must not be after [end]"));
    }
    Ok((start.clamp(-MAX_TIME, MAX_TIME), end.clamp(-MAX_TIME, MAX_TIME)))
}
