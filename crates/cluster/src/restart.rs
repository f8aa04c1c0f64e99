//! Keeps a background loop alive, since nobody would notice that a panic had ended it.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;

/// Keeps a panic that repeats from filling the log.
const PAUSE: Duration = Duration::from_secs(1);

/// Runs what `start` makes to its end, and after a panic starts again.
pub async fn keep_running<F: Future<Output = ()>>(mut start: impl FnMut() -> F) {
    while AssertUnwindSafe(start()).catch_unwind().await.is_err() {
        tracing::error!("a background task hit a bug, and starts again");
        tokio::time::sleep(PAUSE).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_loop_starts_again_until_it_ends_by_itself() {
        let mut starts = 0;
        let start = || {
            starts += 1;
            async move { assert!(starts > 1, "a bug") }
        };
        keep_running(start).await;
        assert_eq!(starts, 2);
    }
}
