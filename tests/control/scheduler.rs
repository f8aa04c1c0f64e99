//! Jobs have one owner at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use shardfold_cluster::{Job, JobSource, Metadata};
use shardfold_model::{Error, Result};
use tempfile::TempDir;

use super::{Note, Plane, Site};
use crate::support::wait_until;

const JOBS: usize = 40;

#[derive(Default)]
struct Ledger {
    /// The node on which each job is running.
    owners: BTreeMap<String, &'static str>,
    overlaps: Vec<String>,
}

/// Its runs never end.
struct Endless(&'static str, Arc<Mutex<Ledger>>);

struct Running<'a>(&'a str, &'a Mutex<Ledger>);

/// Panics in its first run, fails in its second, and then waits for changes.
#[derive(Default)]
struct Shaky(Mutex<usize>);

#[async_trait]
impl JobSource for Endless {
    fn jobs(&self, metadata: &Metadata) -> Vec<Job> {
        Job::for_each::<Note>(metadata)
    }

    async fn run(&self, name: &str) -> Result<Option<Duration>> {
        let _running = {
            let mut ledger = self.1.lock().unwrap();
            if let Some(other) = ledger.owners.insert(name.to_owned(), self.0) {
                ledger.overlaps.push(format!("{name} on {other} and {}", self.0));
            }
            Running(name, &self.1)
        };
        std::future::pending().await
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        // Slow to stop, so that a new owner which does not wait is found out.
        std::thread::sleep(Duration::from_millis(10));
        self.1.lock().unwrap().owners.remove(self.0);
    }
}

#[async_trait]
impl JobSource for Shaky {
    fn jobs(&self, metadata: &Metadata) -> Vec<Job> {
        Job::for_each::<Note>(metadata)
    }

    async fn run(&self, _: &str) -> Result<Option<Duration>> {
        *self.0.lock().unwrap() += 1;
        let runs = *self.0.lock().unwrap();
        match runs {
            1 => panic!("as the test asks"),
            2 => Err(Error::internal("as the test asks")),
            _ => Ok(None),
        }
    }
}

#[test]
fn jobs_move_with_the_members_and_never_run_on_two() {
    let Some(mut site) = Site::start() else { return };
    let ledger = Arc::<Mutex<Ledger>>::default();
    let join = |name| {
        let node = site.join(name);
        node.control.scheduler.register("test", Arc::new(Endless(name, ledger.clone())));
        node
    };
    let wait_for_owners = |jobs, nodes: &[&str]| {
        wait_until("the jobs are shared out", || {
            let owners = &ledger.lock().unwrap().owners;
            owners.len() == jobs && BTreeSet::from_iter(owners.values()) == BTreeSet::from_iter(nodes)
        });
    };
    let a = join("a");
    (0..JOBS).for_each(|job| a.put_note(&job.to_string(), "").unwrap());
    wait_for_owners(JOBS, &["a"]);
    let (b, c) = (join("b"), join("c"));
    wait_for_owners(JOBS, &["a", "b", "c"]);
    drop(a);
    wait_for_owners(JOBS, &["b", "c"]);
    b.stop();
    wait_for_owners(JOBS, &["c"]);
    c.update(|metadata| Ok(metadata.definitions.remove::<Note>("0"))).unwrap();
    wait_for_owners(JOBS - 1, &["c"]);

    site.etcd.pause();
    wait_for_owners(0, &[]);
    site.etcd.resume();
    wait_for_owners(JOBS - 1, &["c"]);
    assert_eq!(ledger.lock().unwrap().overlaps, [""; 0]);
}

#[test]
fn a_job_outlives_a_panic_and_an_error_and_runs_when_it_changes() {
    let (data, source) = (TempDir::new().unwrap(), Arc::new(Shaky::default()));
    let node = Plane::start(data.path(), "single", None).unwrap();
    node.control.scheduler.register("test", source.clone());
    node.put_note("job", "first").unwrap();
    wait_until("it succeeds", || *source.0.lock().unwrap() == 3);
    node.put_note("job", "second").unwrap();
    wait_until("it runs again", || *source.0.lock().unwrap() == 4);
}
