//! The time by which windows close and deliveries fall due.

use std::time::Duration;

use shardfold_model::date::now_millis;
use tokio::sync::watch;

/// So that a change of the system's time is soon noticed.
const LONGEST_SLEEP_MILLIS: i64 = 10_000;

/// In epoch milliseconds.
#[derive(Debug, Clone, Default)]
pub enum Clock {
    #[default]
    System,
    /// Moves when its owner says.
    Driven(watch::Receiver<i64>),
}

impl Clock {
    pub(crate) fn now(&self) -> i64 {
        match self {
            Self::System => now_millis(),
            Self::Driven(time) => *time.borrow(),
        }
    }

    pub(crate) async fn reach(&self, time: i64) {
        if let Self::Driven(driven) = self {
            if driven.clone().wait_for(|now| *now >= time).await.is_err() {
                std::future::pending().await
            }
            return;
        }
        while let left @ 1.. = time.saturating_sub(now_millis()) {
            tokio::time::sleep(Duration::from_millis(left.min(LONGEST_SLEEP_MILLIS).cast_unsigned())).await;
        }
    }
}
