//! One coordinator and three shard servers in this process, with one index that has a shard on each.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use shardfold_agg_core::limits::MemoryPool;
use shardfold_cluster::{ControlPlane, IndexSpec, Profile, Rights};
use shardfold_coordinator::{Change, Coordinator, Placement, Search, WriteRequest, shard_number};
use shardfold_model::index::IndexDefinition;
use shardfold_model::json::Object;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_shard::{LocalNode, NodeOptions};
use shardfold_wire::{GrpcServer, Peers, Precondition, RefreshPolicy, ShardNode};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::probe::Probe;

pub const INDEX: &str = "remote";

const MEMORY_BYTES: usize = 256 << 20;

/// Only a condition that will never hold takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Cluster {
    pub coordinator: Arc<Coordinator>,
    pub servers: Vec<ShardServer>,
    memory: Arc<MemoryPool>,
    _data: TempDir,
}

pub struct ShardServer {
    pub probe: Arc<Probe>,
    pub memory: Arc<MemoryPool>,
    pub remote: Arc<dyn ShardNode>,
    running: Option<(oneshot::Sender<()>, JoinHandle<Result<()>>)>,
    _data: TempDir,
}

struct NodePerShard(Vec<Arc<dyn ShardNode>>);

pub fn search(body: Value) -> Search {
    Search { body: body.as_object().unwrap().clone(), ..Search::default() }
}

pub async fn eventually(what: &str, holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

impl Cluster {
    pub async fn start() -> Self {
        let servers = vec![ShardServer::start().await, ShardServer::start().await, ShardServer::start().await];
        let nodes = servers.iter().map(|server| server.remote.clone()).collect();
        let (data, memory) = (TempDir::new().unwrap(), MemoryPool::new(MEMORY_BYTES));
        let metadata = ControlPlane::single(data.path(), Profile::default()).await.unwrap().metadata;
        let coordinator = Coordinator::start(metadata, Arc::new(NodePerShard(nodes)), memory.clone()).await.unwrap();

        let properties = json!({"key": {"type": "keyword"}, "n": {"type": "long"}, "padding": {"enabled": false}});
        let spec = json!({"settings": {"number_of_shards": 3}, "mappings": {"properties": properties}});
        let spec = IndexSpec::parse(&mut Object::new("index", &spec).unwrap()).unwrap();
        coordinator.create_index(INDEX.to_owned(), spec).await.unwrap();
        Self { coordinator, servers, memory, _data: data }
    }

    pub async fn add(&self, shard: u32, documents: impl IntoIterator<Item = Value>) {
        let index = self.coordinator.metadata.snapshot().index(INDEX).unwrap().clone();
        let routing = (0..).map(|n: u32| n.to_string()).find(|routing| shard_number(&index, routing) == shard);
        let writes = documents.into_iter().map(|source| WriteRequest { routing: routing.clone(), ..write(&source) });
        assert!(self.write(writes.collect()).await.iter().all(Option::is_none));
    }

    /// How each creation failed, if it did.
    pub async fn create(&self, documents: &[(&str, &Value)]) -> Vec<Option<ErrorKind>> {
        let create = |&(id, source): &(&str, &Value)| WriteRequest {
            id: Some(id.to_owned()),
            precondition: Precondition::Absent,
            ..write(source)
        };
        self.write(documents.iter().map(create).collect()).await
    }

    pub async fn search(&self, search: Search) -> Value {
        json!(self.coordinator.search(search).await.unwrap())
    }

    pub async fn failure(&self, search: Search) -> Error {
        self.coordinator.search(search).await.err().expect("the search fails")
    }

    pub fn refinements(&self) -> usize {
        self.servers.iter().map(|server| server.probe.refinements.load(SeqCst)).sum()
    }

    /// Waits until no node holds a call, a context or memory for any search.
    pub async fn becomes_idle(&self) {
        for ShardServer { probe, memory, .. } in &self.servers {
            eventually("calls are cancelled", || probe.stalled.load(SeqCst) == 0).await;
            eventually("contexts are released", || probe.unreleased.lock().unwrap().is_empty()).await;
            eventually("a shard's memory is free", || memory.used() == 0).await;
        }
        eventually("the coordinator's memory is free", || self.memory.used() == 0).await;
    }

    async fn write(&self, writes: Vec<WriteRequest>) -> Vec<Option<ErrorKind>> {
        let results = self.coordinator.write(writes, RefreshPolicy::Immediate, &Rights::default()).await.unwrap();
        results.into_iter().map(|result| result.outcome.err().map(|error| error.kind)).collect()
    }
}

impl ShardServer {
    async fn start() -> Self {
        let (data, memory) = (TempDir::new().unwrap(), MemoryPool::new(MEMORY_BYTES));
        let options = NodeOptions { memory_bytes: MEMORY_BYTES, request_memory: memory.clone() };
        let probe = Arc::new(Probe::new(LocalNode::open(data.path(), options).unwrap()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let remote = Peers::default().node(&listener.local_addr().unwrap().to_string()).unwrap();
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(
            GrpcServer::default().with_shards(probe.clone()).serve(listener, None, async { drop(stopped.await) }),
        );
        Self { probe, memory, remote, running: Some((stop, task)), _data: data }
    }

    pub async fn stop(&mut self) {
        let (stop, task) = self.running.take().unwrap();
        stop.send(()).unwrap();
        task.await.unwrap().unwrap();
    }
}

impl Placement for NodePerShard {
    fn node(&self, _: &IndexDefinition, shard: u32) -> Arc<dyn ShardNode> {
        self.0[shard as usize].clone()
    }

    fn nodes(&self) -> Vec<Arc<dyn ShardNode>> {
        self.0.clone()
    }
}

fn write(source: &Value) -> WriteRequest {
    WriteRequest::new(INDEX.into(), None, Change::Index(source.to_string().into()), Default::default()).unwrap()
}
