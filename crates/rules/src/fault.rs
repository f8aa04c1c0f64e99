//! Why one part of a rule's work fails, kept in the store so that any node can show it.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use serde::{Deserialize, Serialize};
use shardfold_model::{Error, Result};
use shardfold_wire::Precondition;

use crate::job::Job;
use crate::store::{self, Stored};

pub const EVALUATION: &str = "evaluation";
pub const DELIVERY: &str = "delivery";

const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(Duration::from_secs(15))
    .without_max_times();

/// `time` is when it began.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Fault {
    pub time: i64,
    pub reason: String,
}

/// Writes only when the reason changes.
pub struct FaultNote<'a> {
    job: &'a Job<'a>,
    part: &'static str,
    /// `None` until the store has been read.
    stored: Option<Option<String>>,
    pauses: ExponentialBackoff,
}

impl Stored for Fault {
    const KIND: &str = "fault";
}

impl<'a> FaultNote<'a> {
    pub fn new(job: &'a Job<'a>, part: &'static str) -> Self {
        Self { job, part, stored: None, pauses: PAUSES.build() }
    }

    pub async fn clear(&mut self) -> Result<()> {
        self.relent();
        self.set(None).await
    }

    /// Makes the next pause the shortest.
    pub fn relent(&mut self) {
        self.pauses = PAUSES.build();
    }

    /// Records the error and waits, for longer after each failure in a row.
    pub async fn fail(&mut self, error: &Error) {
        self.record(error).await;
        self.pause().await;
    }

    pub async fn pause(&mut self) {
        tokio::time::sleep(self.pauses.next().unwrap_or_default()).await;
    }

    pub async fn record(&mut self, error: &Error) {
        let index = error.index.as_ref().filter(|index| !error.reason.contains(&format!("[{index}]")));
        let reason = index.map_or_else(|| error.reason.clone(), |index| format!("in index [{index}]: {error}"));
        if self.stored.as_ref().is_none_or(|stored| stored.as_ref() != Some(&reason)) {
            tracing::warn!(rule = self.job.rule.name, reason, "a rule's {} failed, and will be tried again", self.part);
        }
        if let Err(error) = self.set(Some(reason)).await {
            tracing::debug!(rule = self.job.rule.name, %error, "cannot note why a rule failed");
        }
    }

    async fn set(&mut self, reason: Option<String>) -> Result<()> {
        let (rules, uid) = (self.job.rules, &self.job.rule.uid);
        let stored = match self.stored.take() {
            Some(stored) => stored,
            None => rules.store.get::<Fault>(uid, self.part).await?.map(|fault| fault.reason),
        };
        if stored != reason {
            let request = match reason.clone() {
                Some(reason) => {
                    store::put(uid, self.part, &Fault { time: rules.clock.now(), reason }, Precondition::None)?
                }
                None => store::remove::<Fault>(uid, self.part),
            };
            rules.store.write(vec![request]).await?;
        }
        self.stored = Some(reason);
        Ok(())
    }
}
