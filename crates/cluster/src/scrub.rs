//! When a node checks its files in the background, and how it reports damage.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use shardfold_metrics::{Counter, register};
use shardfold_model::Error;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::Metadata;

/// The first pass comes this soon, or a node that is restarted every day might never make one.
const FIRST_PAUSE: Duration = Duration::from_mins(1);

static DAMAGE: LazyLock<Counter> =
    LazyLock::new(|| register("damage_found", "Times that a file was found damaged", Counter::default()));

pub struct ScrubSchedule {
    metadata: watch::Receiver<Arc<Metadata>>,
    /// When the last pass began, or else the node.
    began: Instant,
    is_first: bool,
}

/// Logs and counts it.
pub fn note_damage(damage: &Error) {
    tracing::error!(%damage, "found a damaged file");
    DAMAGE.inc();
}

impl ScrubSchedule {
    pub fn new(metadata: watch::Receiver<Arc<Metadata>>) -> Self {
        // An alert on its increase needs to have seen it at zero.
        LazyLock::force(&DAMAGE);
        Self { metadata, began: Instant::now(), is_first: true }
    }

    pub fn is_on(&self) -> bool {
        self.metadata.borrow().settings.scrub_interval().is_some()
    }

    /// Until the next pass is due. False if the node has stopped.
    pub async fn wait(&mut self) -> bool {
        loop {
            let interval = self.metadata.borrow_and_update().settings.scrub_interval();
            let pause = interval.map(|interval| if self.is_first { interval.min(FIRST_PAUSE) } else { interval });
            let left = pause.map_or(Duration::MAX, |pause| pause.saturating_sub(self.began.elapsed()));
            match timeout(left, self.metadata.changed()).await {
                Ok(Ok(())) => {}
                Ok(Err(_)) => return false,
                Err(_) => {
                    (self.began, self.is_first) = (Instant::now(), false);
                    return true;
                }
            }
        }
    }
}
