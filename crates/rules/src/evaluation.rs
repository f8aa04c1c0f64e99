//! Evaluates windows, a page of groups at a time.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use shardfold_agg_core::data::{check_time_field, within};
use shardfold_agg_core::measure::{Function, Grouping, GroupsPage, Measure};
use shardfold_agg_core::search::SearchOptions;
use shardfold_cluster::Target;
use shardfold_coordinator::offload;
use shardfold_model::mapping::Mapping;
use shardfold_model::{ErrorKind, Result};

use crate::Rules;
use crate::history::{Finding, Unresolved};
use crate::judge::{Judge, Pick};
use crate::originals::Originals;
use crate::spec::Spec;
use crate::survey::Survey;

/// The groups of a page, unless they do not fit in memory.
const PAGE_GROUPS: usize = 1 << 14;

/// Where findings go.
#[async_trait]
pub trait Recorder: Send {
    fn unresolved(&self) -> &Unresolved;

    /// `findings` are of different groups, in the window that ends at `end`.
    async fn record(&mut self, end: i64, findings: Vec<Finding>) -> Result<()>;
}

/// A rule under the mappings and settings of one moment.
pub struct Evaluator<'a> {
    rules: &'a Rules,
    spec: Arc<Spec>,
    targets: Vec<Target>,
    judge: Arc<Judge>,
}

/// How far a search for all groups has come.
struct Pages {
    times: Range<i64>,
    size: usize,
    after: Option<Value>,
    is_done: bool,
}

impl<'a> Evaluator<'a> {
    /// Refuses fields whose types do not suit the rule.
    pub fn new(rules: &'a Rules, spec: Arc<Spec>, targets: Vec<Target>) -> Result<Self> {
        for target in &targets {
            let index = &target.index;
            check_time_field(&index.definition.mapping, &spec.time_field)
                .map_err(|error| error.in_index(index.name()))?;
        }
        let metrics = spec.metrics.iter().map(|(name, measure)| (name.as_str(), measure.clone()));
        let grouping = grouping(rules, &spec, &targets, metrics)?;
        Ok(Self { rules, judge: Judge::new(spec.clone(), grouping)?.into(), spec, targets })
    }

    /// Whether windows without events can be passed over.
    pub fn may_skip(&self, survey: &Survey) -> bool {
        !self.judge.fires_on_nothing && !survey.has_several_times
    }

    /// Evaluates, for the first time, the windows that end in `after + 1..=last`.
    pub async fn advance(&self, after: i64, last: i64, survey: &Survey, recorder: &mut dyn Recorder) -> Result<()> {
        let windows = self.spec.windows;
        let mut end = windows.floor(after) + windows.step;
        loop {
            if self.may_skip(survey) && recorder.unresolved().firing.is_empty() {
                let Some((start, _)) = survey.steps.range(windows.floor(end - windows.reach())..).next() else { break };
                end = end.max(start + windows.step);
            }
            if end > last {
                break;
            }
            let unresolved =
                if self.spec.notify_resolved { recorder.unresolved().clone() } else { Unresolved::default() };
            self.test_condition(end, survey.may_have_events(windows.times(end), windows.step), unresolved, recorder)
                .await?;
            if let Some(absence) = windows.absence
                && survey.may_have_events(end - absence - windows.step..end - absence, windows.step)
            {
                self.find_absences(end, absence, recorder).await?;
            }
            end += windows.step;
            tokio::task::consume_budget().await;
        }
        Ok(())
    }

    /// Evaluates a window that has had late events. Those can make a group fire or return, but not resolve.
    pub async fn revisit(&self, end: i64, recorder: &mut dyn Recorder) -> Result<()> {
        let silent = Unresolved { silent: recorder.unresolved().silent.clone(), ..Unresolved::default() };
        self.test_condition(end, true, silent, recorder).await
    }

    async fn test_condition(
        &self,
        end: i64,
        may_have_events: bool,
        mut unseen: Unresolved,
        recorder: &mut dyn Recorder,
    ) -> Result<()> {
        if self.spec.condition.is_none() && unseen.is_empty() {
            return Ok(());
        }
        let mut pages = Pages::new(self.spec.windows.times(end));
        while !pages.is_done {
            let turn = self.rules.searches.acquire().await;
            let page = self.next_page(&self.judge.grouping, &mut pages, may_have_events).await?;
            let compared = self.originals(end, self.judge.compared_picks(&page)).await?;
            let (judge, bytes) = (self.judge.clone(), page.bytes());
            let (mut findings, picks);
            ((findings, picks), unseen) =
                offload(bytes, move || Ok((judge.judge(page, &compared, &mut unseen), unseen))).await?;
            let shown = self.originals(end, picks.iter().map(|pick| pick.stamp).collect()).await?;
            for Pick { finding, metric, stamp } in picks {
                let (name, measure) = &self.spec.metrics[metric];
                if let Some(value) = measure.field.as_ref().and_then(|field| shown.value(stamp, field)) {
                    findings[finding].metrics[name] = value;
                }
            }
            drop(turn);
            recorder.record(end, findings).await?;
        }
        let gone: Vec<_> = unseen.firing.into_iter().collect();
        for ids in gone.chunks(PAGE_GROUPS) {
            recorder.record(end, ids.iter().map(|&id| self.judge.resolved_by_silence(id)).collect()).await?;
        }
        Ok(())
    }

    /// A group fires once for each silence: in the window during which that has grown to `absence`.
    async fn find_absences(&self, end: i64, absence: i64, recorder: &mut dyn Recorder) -> Result<()> {
        let filter = Some(self.within(end - absence..end));
        let recent = [("recent", Measure { function: Function::Count, field: None, filter })];
        let grouping = grouping(self.rules, &self.spec, &self.targets, recent.into_iter())?;
        let mut pages = Pages::new(end - self.spec.windows.reach()..end);
        while !pages.is_done {
            let turn = self.rules.searches.acquire().await;
            let page = self.next_page(&grouping, &mut pages, true).await?;
            let findings = self.judge.absences(grouping.groups(&page));
            drop((page, turn));
            recorder.record(end, findings).await?;
        }
        Ok(())
    }

    async fn next_page(&self, grouping: &Grouping, pages: &mut Pages, may_have_events: bool) -> Result<GroupsPage> {
        let (within, options) =
            (self.within(pages.times.clone()), SearchOptions { now: pages.times.end, ..SearchOptions::UNLIMITED });
        let mut answer = None;
        while may_have_events && answer.is_none() {
            let request = grouping.request(&within, &self.spec.filter, pages.after.as_ref(), pages.size, options)?;
            match self.rules.coordinator.reduce(&self.targets, request).await {
                Err(error)
                    if error.kind == ErrorKind::MemoryBudget && pages.size > 1 && !self.spec.group_by.is_empty() =>
                {
                    pages.size = pages.size.div_ceil(4);
                }
                outcome => answer = Some(outcome?.0),
            }
        }
        let page = grouping.page(answer)?;
        pages.after = grouping.after(&page, pages.size);
        pages.is_done = pages.after.is_none();
        // The memory may have been short for only a moment.
        pages.size = PAGE_GROUPS.min(pages.size + pages.size.div_ceil(2));
        Ok(page)
    }

    async fn originals(&self, end: i64, stamps: Vec<i64>) -> Result<Originals> {
        let picking = self.spec.metrics.iter().filter(|(_, measure)| measure.function.picks_document());
        let fields: Vec<&str> = picking.filter_map(|(_, measure)| measure.field.as_deref()).collect();
        let within = if stamps.is_empty() { Value::Null } else { self.within(self.spec.windows.times(end)) };
        Originals::fetch(&self.rules.coordinator, &self.targets, &within, &fields, &stamps).await
    }

    fn within(&self, times: Range<i64>) -> Value {
        within(&self.spec.time_field, &[times])
    }
}

impl Pages {
    fn new(times: Range<i64>) -> Self {
        Self { times, size: PAGE_GROUPS, after: None, is_done: false }
    }
}

pub fn mappings(targets: &[Target]) -> Vec<Arc<Mapping>> {
    targets.iter().map(|target| target.index.definition.mapping.clone()).collect()
}

fn grouping<'a>(
    rules: &Rules,
    spec: &Spec,
    targets: &[Target],
    measures: impl Iterator<Item = (&'a str, Measure)>,
) -> Result<Grouping> {
    let set_limit = rules.coordinator.metadata.snapshot().settings.max_set_per_group();
    Grouping::new(&spec.group_by, measures, mappings(targets), set_limit, spec.windows.length as f64 / 1000.0)
}
