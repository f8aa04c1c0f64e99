//! Where DataFusion runs: on threads of its own, inside the node's memory budget, and without a disk.

use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::error::DataFusionError;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::{MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use futures::{Stream, stream};
use parking_lot::Mutex;
use serde_json::Value;
use shardfold_agg_core::limits::Limits;
use shardfold_agg_core::search::Rendered;
use shardfold_cluster::Target;
use shardfold_coordinator::{Coordinator, Reservation, ScannedPage, ShardScan};
use shardfold_model::{Error, Result};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio_util::task::AbortOnDropHandle;

use crate::error::Fallible;
use crate::interrupt::on_behalf_of;

/// Enough for the deepest expression that the limit on tokens allows. Only what is used takes memory.
const STACK_BYTES: usize = 256 << 20;

/// The node, as the threads of SQL reach it.
#[derive(Clone)]
pub struct Backend {
    pub coordinator: Arc<Coordinator>,
    runtime: Handle,
}

/// The memory that DataFusion has asked for.
#[derive(Debug)]
struct NodeMemory(Mutex<Reservation>);

impl Backend {
    pub fn new(coordinator: Arc<Coordinator>) -> Self {
        Self { coordinator, runtime: Handle::current() }
    }

    /// Runs `call` on the node's own threads, so that no connection comes to depend on those of SQL.
    pub async fn call<T, F>(&self, call: impl FnOnce(Arc<Coordinator>) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        run_on(&self.runtime, call(self.coordinator.clone())).await
    }

    /// The aggregations of a search, and how many documents match.
    pub async fn aggregate(&self, targets: Arc<[Target]>, body: Value) -> Result<(Rendered, u64)> {
        self.call(|coordinator| async move { coordinator.aggregate(&targets, body).await }).await
    }

    pub fn pages(&self, scan: ShardScan) -> impl Stream<Item = Result<ScannedPage>> + use<> {
        let runtime = self.runtime.clone();
        stream::try_unfold(scan, move |mut scan| {
            let runtime = runtime.clone();
            async move { run_on(&runtime, async move { Ok(scan.next_page().await?.map(|page| (page, scan))) }).await }
        })
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Backend")
    }
}

/// Runs `work` where a long sort holds up no request and no lease. Dropping the future stops it.
pub async fn compute<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    static WORKERS: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    let start = || Builder::new_multi_thread().thread_name("sql").thread_stack_size(STACK_BYTES).enable_all().build();
    let workers = WORKERS.get_or_init(start).as_ref();
    let workers = workers.map_err(|error| Error::internal(format!("cannot start the threads of SQL: {error}")))?;
    let caller = Limits::new(Arc::default(), None);
    let _abandonment = caller.cancel_on_drop();
    run_on(workers.handle(), on_behalf_of(caller.clone(), work)).await
}

async fn run_on<T: Send + 'static>(
    runtime: &Handle,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let outcome = AbortOnDropHandle::new(runtime.spawn(work)).await;
    outcome.map_err(|_| Error::panicked())?
}

pub fn environment(memory: Reservation) -> Fallible<Arc<RuntimeEnv>> {
    RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(NodeMemory(Mutex::new(memory))))
        .with_disk_manager_builder(DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled))
        .build_arc()
}

impl MemoryPool for NodeMemory {
    fn name(&self) -> &str {
        "node"
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        self.0.lock().overdraw(bytes);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.0.lock().give_back(bytes);
    }

    fn try_grow(&self, _: &MemoryReservation, bytes: usize) -> Fallible<()> {
        self.0.lock().add(bytes).map_err(|error| DataFusionError::ResourcesExhausted(error.reason))
    }

    fn reserved(&self) -> usize {
        self.0.lock().bytes()
    }
}

impl fmt::Display for NodeMemory {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
