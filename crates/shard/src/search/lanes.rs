//! The threads that searches run on, arranged so that a quick search never queues behind a slow one.

use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};
use shardfold_agg_core::limits::Limits;
use tokio::sync::oneshot;

/// About a millisecond of one core, in [`shardfold_agg_core::search::Matches::work`] summed over a node's shards.
const MAX_BRIEF_WORK: usize = 1 << 20;
/// Matching is not always brief, so a few slow queries must not take every thread.
const BRIEF_THREADS_PER_CORE: usize = 2;
/// A search that takes longer is slow: other searches go around it, and it gives way to them.
const PATIENCE: Duration = Duration::from_millis(10);

static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
static BRIEF: LazyLock<ThreadPool> = LazyLock::new(|| start_threads("match", BRIEF_THREADS_PER_CORE * *CORES));
/// Jobs run fastest with a core each, so a crew is used only while slow jobs hold up those before it.
static CREWS: [Crew; 4] = [const { Crew { pool: OnceLock::new(), activity: Mutex::new(Activity::IDLE) } }; 4];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Lane {
    /// Matches every query, and finishes those with few documents.
    Brief,
    Long,
}

/// A thread for each core.
struct Crew {
    pool: OnceLock<ThreadPool>,
    activity: Mutex<Activity>,
}

struct Activity {
    running: usize,
    /// The search whose job was started last, and since when the crew has started no other's.
    latest: Option<(u128, Instant)>,
}

/// A job that may wait in several queues, and is run by the first to reach it.
type Offer = Arc<Mutex<Option<Box<dyn FnOnce() + Send>>>>;

impl Lane {
    pub fn for_work(work: usize) -> Self {
        if work <= MAX_BRIEF_WORK { Self::Brief } else { Self::Long }
    }

    /// `None` if `job` panics.
    pub async fn run<T: Send + 'static>(
        self,
        search: u128,
        limits: &Limits,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let (sender, mut receiver) = oneshot::channel();
        // Nobody listens once the caller has gone away.
        let job = move || drop(catch_unwind(AssertUnwindSafe(job)).map(|outcome| sender.send(outcome)));
        if self == Self::Brief {
            BRIEF.spawn(job);
            return receiver.await.ok();
        }
        let offer: Offer = Arc::new(Mutex::new(Some(Box::new(job))));
        let mut crew = Crew::free_for(search).unwrap_or(&CREWS[0]);
        crew.enqueue(search, offer.clone());
        loop {
            if let Ok(outcome) = tokio::time::timeout(PATIENCE, &mut receiver).await {
                return outcome.ok();
            }
            limits.give_way();
            if offer.lock().is_none() {
                return receiver.await.ok();
            }
            if let Some(free) = Crew::free_for(search).filter(|_| crew.holds_up(search)) {
                crew = free;
                crew.enqueue(search, offer.clone());
            }
        }
    }
}

impl Crew {
    fn free_for(search: u128) -> Option<&'static Self> {
        CREWS.iter().find(|crew| !crew.holds_up(search))
    }

    /// A search gains nothing by going around its own jobs.
    fn holds_up(&self, search: u128) -> bool {
        let Activity { running, latest } = *self.activity.lock();
        running > 0 && latest.is_some_and(|(other, start)| other != search && start.elapsed() > PATIENCE)
    }

    fn enqueue(&'static self, search: u128, offer: Offer) {
        self.pool.get_or_init(|| start_threads("collect", *CORES)).spawn(move || {
            let Some(job) = offer.lock().take() else { return };
            self.activity.lock().begin(search);
            job();
            self.activity.lock().running -= 1;
        });
    }
}

impl Activity {
    const IDLE: Self = Self { running: 0, latest: None };

    fn begin(&mut self, search: u128) {
        let unbroken = self.latest.filter(|(latest, _)| *latest == search && self.running > 0);
        *self = Self { running: self.running + 1, latest: unbroken.or(Some((search, Instant::now()))) };
    }
}

fn start_threads(name: &'static str, threads: usize) -> ThreadPool {
    let builder = ThreadPoolBuilder::new().num_threads(threads);
    builder.thread_name(move |number| format!("{name}-{number}")).build().expect("the search threads start")
}

#[cfg(test)]
mod tests {
    use futures::future::{self, Either};
    use parking_lot::RwLock;
    use shardfold_agg_core::limits::MemoryPool;

    use super::*;

    #[tokio::test]
    async fn a_panic_fails_one_job_and_keeps_its_thread() {
        let limits = Limits::new(MemoryPool::new(0), None);
        for lane in [Lane::Brief, Lane::Long] {
            for _ in 0..=BRIEF_THREADS_PER_CORE * *CORES {
                assert_eq!(lane.run::<()>(3, &limits, || panic!("a bug")).await, None);
            }
            assert_eq!(lane.run(3, &limits, || "done").await, Some("done"));
        }
    }

    #[tokio::test]
    async fn a_search_goes_around_one_that_holds_every_core() {
        let limits = Limits::new(MemoryPool::new(0), None);
        let (gate, (open, opened)) = (Arc::new(RwLock::new(())), std::sync::mpsc::channel::<()>());
        let (keeper, (shut, is_shut)) = (gate.clone(), oneshot::channel());
        std::thread::spawn(move || {
            let _shut = (keeper.write(), shut.send(()));
            opened.recv()
        });
        is_shut.await.unwrap();

        let stuck =
            (0..2 * *CORES).map(|_| gate.clone()).map(|gate| Lane::Long.run(1, &limits, move || drop(gate.read())));
        let quick = Box::pin(Lane::Long.run(2, &limits, || "done"));
        let Either::Right((answer, stuck)) = future::select(future::join_all(stuck), quick).await else {
            panic!("the gate was shut")
        };
        assert_eq!(answer, Some("done"));
        drop(open);
        assert!(stuck.await.iter().all(Option::is_some));
    }
}
