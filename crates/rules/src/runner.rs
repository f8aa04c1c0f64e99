//! Follows the clock: evaluates each window when it falls due, and again if it gets late events.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use shardfold_agg_core::data::Digest;
use shardfold_metrics::{Histogram, register, seconds_histogram};
use shardfold_model::{ErrorKind, Result};
use shardfold_wire::Precondition;

use crate::catalog::Rule;
use crate::evaluation::Evaluator;
use crate::fault::{self, FaultNote};
use crate::job::Job;
use crate::ledger::Ledger;
use crate::store::{self, Stored};
use crate::survey::{Question, Survey};
use crate::windows::Windows;

/// How often rules look for late events. They all do at the same moments, and share a survey.
const LOOK_MILLIS: i64 = 2_000;
/// How many missed windows are evaluated between two saves of the progress.
const WINDOWS_PER_PASS: i64 = 256;
/// A turn that took longer has mostly waited, as for a shard or in a paused process, and must not stall every rule.
const LONGEST_REST: Duration = Duration::from_secs(5);

static LATENESS: LazyLock<Histogram> = LazyLock::new(|| {
    register("rule_lateness_seconds", "From when a window falls due until its firings are stored", seconds_histogram())
});

/// Saved after the firings that it accounts for, so that a crash can only make windows be evaluated again.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Progress {
    /// That of the rule, which begins afresh when it changes.
    since: i64,
    /// The end of the last window that was evaluated.
    pub done: i64,
    /// Windows that end at this time or earlier are past the horizon, or from before the rule.
    settled: i64,
    /// The digests from before the last evaluations.
    steps: BTreeMap<i64, Digest>,
    /// The windows that have had late events since.
    pub late: BTreeSet<i64>,
}

struct Runner<'a> {
    job: &'a Job<'a>,
    windows: Windows,
    progress: Progress,
    is_saved: bool,
    ledger: Ledger<'a>,
}

impl Stored for Progress {
    const KIND: &str = "progress";
}

/// After a failure it starts again from what is stored.
pub async fn follow(job: &Job<'_>) -> Infallible {
    let mut note = FaultNote::new(job, fault::EVALUATION);
    loop {
        let Err(error) = async { Runner::load(job).await?.run(&mut note).await }.await;
        let is_source = |index: &String| index != store::INDEX && *index != job.spec.firings_index;
        if error.kind == ErrorKind::IndexNotFound && error.index.as_ref().is_some_and(is_source) {
            // It was deleted meanwhile, which is no fault.
            note.pause().await;
        } else {
            note.fail(&error).await;
        }
    }
}

impl Progress {
    pub fn of(rule: &Rule, windows: Windows, stored: Option<Self>) -> Self {
        let (since, done) = (rule.since, windows.floor(rule.since));
        let fresh = Self { since, done, settled: since, steps: BTreeMap::new(), late: BTreeSet::new() };
        stored.filter(|stored| stored.since == since && stored.done % windows.step == 0).unwrap_or(fresh)
    }

    /// No window that ends earlier will be evaluated again.
    pub fn oldest(&self) -> i64 {
        self.late.first().map_or(self.settled, |&late| late.min(self.settled))
    }

    /// Returns whether anything has changed. A step that has lost all its documents, as to retention, does not count.
    fn compare(&mut self, survey: &Survey, windows: Windows) -> bool {
        let mut has_changed = false;
        for (&start, digest) in survey.steps.range(..self.done) {
            if self.steps.get(&start) != Some(digest) {
                has_changed = true;
                self.late.extend(windows.covering(start).filter(|end| (self.settled + 1..=self.done).contains(end)));
            }
        }
        self.steps.clone_from(&survey.steps);
        has_changed
    }
}

impl<'a> Runner<'a> {
    async fn load(job: &'a Job<'a>) -> Result<Self> {
        let (store, windows) = (&job.rules.store, job.spec.windows);
        store.ensure().await?;
        let progress = Progress::of(&job.rule, windows, store.get(&job.rule.uid, "").await?);
        Ok(Self { job, windows, ledger: Ledger::open(job, progress.oldest()).await?, progress, is_saved: true })
    }

    async fn run(mut self, note: &mut FaultNote<'_>) -> Result<Infallible> {
        let clock = &self.job.rules.clock;
        loop {
            let began = clock.now();
            self.pass(began).await?;
            self.save().await?;
            self.revisit().await?;
            self.save().await?;
            if self.progress.late.is_empty() {
                note.clear().await?;
            }
            clock.reach(self.next_due().min(last_look(began) + LOOK_MILLIS)).await;
        }
    }

    /// Looks for late events, and evaluates the windows that are due.
    async fn pass(&mut self, now: i64) -> Result<()> {
        let (Job { rules, rule, spec, .. }, windows, done) = (self.job, self.windows, self.progress.done);
        let last = windows.floor(now - windows.delay).clamp(done, done + WINDOWS_PER_PASS * windows.step);
        let (is_due, due) = (last > done, last + windows.delay);
        let question = Question::new(spec, self.progress.settled.min(done), last, is_due);
        let targets = rule.targets(spec, &rules.coordinator.metadata.snapshot())?;
        let survey = rules.shared_survey(&targets, question, last_look(now).max(due.min(now))).await?;
        self.is_saved &= !self.progress.compare(&survey, windows) && !is_due;
        if is_due || !self.progress.late.is_empty() {
            rules.level_copies(&targets, survey.ended).await?;
        }
        if is_due {
            self.evaluator()?.advance(done, last, &survey, &mut self.ledger).await?;
            self.progress.done = last;
            LATENESS.observe((rules.clock.now() - due) as f64 / 1000.0);
        }
        // While it catches up, its horizon is that of the window at hand.
        let settled = now.min(self.next_due()) - windows.delay - windows.horizon - 1;
        self.progress.settled = self.progress.settled.max(settled.min(last));
        self.ledger.oldest = self.progress.oldest();
        Ok(())
    }

    /// Rules take turns at this, and each turn ends with a rest as long as its work, so that however many events are
    /// late there is room for the windows that fall due.
    async fn revisit(&mut self) -> Result<()> {
        let rules = self.job.rules;
        while let Some(&end) = self.progress.late.first() {
            let turn = tokio::select! {
                biased;
                // A turn that is free comes first, or a rule that is always behind would never take one.
                turn = rules.late_turn.clone().acquire_owned() => turn,
                () = rules.clock.reach(self.next_due()) => return Ok(()),
            };
            let began = Instant::now();
            self.evaluator()?.revisit(end, &mut self.ledger).await?;
            self.progress.late.remove(&end);
            self.is_saved = false;
            let rest = tokio::time::sleep(began.elapsed().min(LONGEST_REST));
            tokio::spawn(async move { (rest.await, turn) });
        }
        Ok(())
    }

    async fn save(&mut self) -> Result<()> {
        if !self.is_saved {
            let request = store::put(&self.job.rule.uid, "", &self.progress, Precondition::None)?;
            self.job.rules.store.write(vec![request]).await?;
            self.is_saved = true;
        }
        Ok(())
    }

    fn evaluator(&self) -> Result<Evaluator<'a>> {
        let Job { rules, rule, spec, .. } = self.job;
        Evaluator::new(rules, spec.clone(), rule.targets(spec, &rules.coordinator.metadata.snapshot())?)
    }

    fn next_due(&self) -> i64 {
        self.progress.done + self.windows.step + self.windows.delay
    }
}

fn last_look(time: i64) -> i64 {
    time - time.rem_euclid(LOOK_MILLIS)
}
