//! Slowly reads every file of every copy, to find the damage that no request comes across.

use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use shardfold_cluster::ScrubSchedule;
use shardfold_metrics::{Counter, register};
use shardfold_model::ErrorKind;

use super::LocalNode;

const BYTES_PER_SECOND: f64 = (8 << 20) as f64;
/// A smaller step is followed by the pause of this one, or many small shards would keep a core busy.
const LEAST_STEP_BYTES: u64 = 1 << 20;

static BYTES: LazyLock<Counter> =
    LazyLock::new(|| register("scrub_bytes", "What the background check of files has read", Counter::default()));
static PASSES: LazyLock<Counter> =
    LazyLock::new(|| register("scrub_passes", "Finished background checks of all files", Counter::default()));

/// Runs until the node is dropped.
pub(super) async fn run(node: Weak<LocalNode>, mut schedule: ScrubSchedule) {
    let (bytes_read, passes) = (&*BYTES, &*PASSES);
    while schedule.wait().await {
        let Some(copies) = node.upgrade().map(|node| node.catalog.collect(|copy| Some(Arc::downgrade(copy)))) else {
            return;
        };
        let schedule = &schedule;
        let pause = |bytes: u64| async move {
            bytes_read.inc_by(bytes);
            tokio::time::sleep(Duration::from_secs_f64(bytes.max(LEAST_STEP_BYTES) as f64 / BYTES_PER_SECOND)).await;
            if schedule.is_on() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        for copy in copies {
            let Some(copy) = copy.upgrade().filter(|_| schedule.is_on()) else { continue };
            // Damage is reported where it is found, and a copy that was closed needs no check.
            if let Err(error) = copy.scrub(pause).await
                && !matches!(error.kind, ErrorKind::Corrupt | ErrorKind::ShardUnavailable)
            {
                tracing::warn!(index = copy.key.index, shard = copy.key.number, %error, "cannot check a copy's files");
            }
        }
        passes.inc_by(schedule.is_on().into());
    }
}
