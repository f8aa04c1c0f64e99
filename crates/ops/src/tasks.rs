//! The work that is running on this node, so that operators can see it and cancel it.

use std::future::{Pending, pending};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use futures::future::{AbortHandle, Abortable, Either, select};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use shardfold_model::date::now_millis;
use shardfold_model::pattern::glob_matches;

/// Consecutive tasks take different locks.
const STRIPES: usize = 16;

/// Says what a task does. It is asked only when the task is listed, so that starting one stays cheap.
pub trait Work: Send + Sync {
    /// Such as `indices:data/read/search`.
    fn action(&self) -> String;

    fn description(&self) -> String;

    /// The client's own name for the request.
    fn opaque_id(&self) -> Option<String>;

    /// Whether dropping the future stops the work and leaves nothing broken.
    fn is_cancellable(&self) -> bool;
}

pub struct Tasks {
    next_number: AtomicU64,
    stripes: [Arc<Stripe>; STRIPES],
}

type Stripe = Mutex<foldhash::HashMap<u64, Task>>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TaskInfo {
    /// Unique on its node.
    pub number: u64,
    pub action: String,
    pub description: String,
    pub opaque_id: Option<String>,
    pub start_millis: i64,
    pub running_nanos: u64,
    pub is_cancellable: bool,
    pub is_cancelled: bool,
}

/// Empty parts choose every task.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TaskFilter {
    pub number: Option<u64>,
    /// Wildcards, each of which excludes if it starts with `-`.
    pub actions: Vec<String>,
}

#[derive(Clone)]
struct Task {
    work: Arc<dyn Work>,
    start: Instant,
    abort: AbortHandle,
}

/// A task is listed until this is dropped.
pub struct Running {
    stripe: Arc<Stripe>,
    number: u64,
    cancellation: Abortable<Pending<()>>,
}

impl Tasks {
    pub fn start(&self, work: Arc<dyn Work>) -> Running {
        let (abort, signal) = AbortHandle::new_pair();
        let number = self.next_number.fetch_add(1, Relaxed);
        let stripe = self.stripes[number as usize % STRIPES].clone();
        stripe.lock().insert(number, Task { work, start: Instant::now(), abort });
        Running { stripe, number, cancellation: Abortable::new(pending(), signal) }
    }

    /// Oldest first.
    pub(crate) fn list(&self, filter: &TaskFilter) -> Vec<TaskInfo> {
        self.chosen(filter).iter().map(|(number, task)| task.info(*number)).collect()
    }

    /// Lists like [`Tasks::list`], having cancelled those that allow it.
    pub(crate) fn cancel(&self, filter: &TaskFilter) -> Vec<TaskInfo> {
        let cancel = |(number, task): (u64, Task)| {
            if task.work.is_cancellable() {
                task.abort.abort();
            }
            task.info(number)
        };
        self.chosen(filter).into_iter().map(cancel).collect()
    }

    pub(crate) fn count(&self) -> usize {
        self.stripes.iter().map(|stripe| stripe.lock().len()).sum()
    }

    fn chosen(&self, filter: &TaskFilter) -> Vec<(u64, Task)> {
        let mut tasks = Vec::new();
        for stripe in &self.stripes {
            tasks.extend(stripe.lock().iter().map(|(number, task)| (*number, task.clone())));
        }
        tasks.retain(|(number, task)| filter.chooses(*number, &task.work.action()));
        tasks.sort_unstable_by_key(|(number, _)| *number);
        tasks
    }
}

impl Default for Tasks {
    /// Numbers start at the time, so that the id of a task from before a restart does not name a new one.
    fn default() -> Self {
        Self { next_number: AtomicU64::new(now_millis().unsigned_abs() * 1000), stripes: Default::default() }
    }
}

impl TaskFilter {
    fn chooses(&self, number: u64, action: &str) -> bool {
        let fits = |pattern: &&String| glob_matches(pattern.trim_start_matches('-'), action);
        let decided = self.actions.iter().rfind(fits).map(|pattern| !pattern.starts_with('-'));
        self.number.is_none_or(|wanted| wanted == number) && decided.unwrap_or(self.actions.is_empty())
    }
}

impl Task {
    fn info(&self, number: u64) -> TaskInfo {
        let running = self.start.elapsed();
        TaskInfo {
            number,
            action: self.work.action(),
            description: self.work.description(),
            opaque_id: self.work.opaque_id(),
            start_millis: now_millis() - running.as_millis() as i64,
            running_nanos: running.as_nanos() as u64,
            is_cancellable: self.work.is_cancellable(),
            is_cancelled: self.abort.is_aborted(),
        }
    }
}

impl Running {
    /// Does a part of the task's work. `None` means that it was cancelled, and `future` has been dropped.
    pub async fn run<T>(&mut self, future: impl Future<Output = T>) -> Option<T> {
        match select(&mut self.cancellation, pin!(future)).await {
            Either::Left(_) => None,
            Either::Right((outcome, _)) => Some(outcome),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let task = self.stripe.lock().remove(&self.number);
        drop(task);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    struct Named(&'static str);

    impl Work for Named {
        fn action(&self) -> String {
            self.0.to_owned()
        }

        fn description(&self) -> String {
            String::new()
        }

        fn opaque_id(&self) -> Option<String> {
            None
        }

        fn is_cancellable(&self) -> bool {
            self.0 == "search"
        }
    }

    #[test]
    fn only_cancellable_tasks_stop_and_every_task_leaves_the_list() {
        let tasks = Tasks::default();
        let start = |action| {
            let mut task = tasks.start(Arc::new(Named(action)));
            Box::pin(async move { task.run(pending::<()>()).await })
        };
        let (mut search, mut bulk) = (start("search"), start("bulk"));
        assert_eq!(((&mut search).now_or_never(), (&mut bulk).now_or_never()), (None, None));
        let but_searches = TaskFilter { number: None, actions: vec!["*".into(), "-s*".into()] };
        assert_eq!(tasks.list(&but_searches).iter().map(|task| &task.action).collect::<Vec<_>>(), ["bulk"]);

        let cancelled: Vec<_> = tasks.cancel(&TaskFilter::default()).iter().map(|task| task.is_cancelled).collect();
        assert_eq!(cancelled, [true, false]);
        assert_eq!((search.now_or_never(), (&mut bulk).now_or_never()), (Some(None), None));
        assert_eq!(tasks.count(), 1);
        drop(bulk);
        assert_eq!(tasks.count(), 0);
    }
}
