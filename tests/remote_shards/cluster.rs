//! One real node behind three shard servers, and a coordinator whose metadata puts a shard of one index on each.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use shardfold_agg_core::limits::MemoryPool;
use shardfold_cluster::{
    Addresses, ControlPlane, IndexSpec, Member, Metadata, NodeId, Profile, Rights, Roles, ShardCopies,
};
use shardfold_coordinator::{Change, Coordinator, Placement, Search, Wait, WriteRequest, shard_number};
use shardfold_model::json::Object;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_shard::{LocalNode, NodeOptions, OwnCluster};
use shardfold_wire::{GrpcServer, Peers, Precondition, RefreshPolicy};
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
    /// What the coordinator and the shards use for requests.
    pub memory: Arc<MemoryPool>,
    _data: [TempDir; 2],
}

pub struct ShardServer {
    pub probe: Arc<Probe>,
    member: Arc<Member>,
    running: Option<(oneshot::Sender<()>, JoinHandle<Result<()>>)>,
}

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
        let (data, memory) = ([TempDir::new().unwrap(), TempDir::new().unwrap()], MemoryPool::new(MEMORY_BYTES));
        let options = NodeOptions { memory_bytes: MEMORY_BYTES, request_memory: memory.clone() };
        let node = LocalNode::open(data[0].path(), options).unwrap();
        let start_coordinator = async |data: &TempDir, roles: Roles| {
            let control = ControlPlane::single(data.path(), Profile { roles, ..Profile::default() }).await.unwrap();
            if roles.shard {
                node.join(Arc::new(OwnCluster { membership: control.membership.clone(), peers: Arc::default() }));
            }
            let placement = Placement::new(control.membership, node.clone(), Arc::new(Peers::default()));
            Coordinator::start(placement, memory.clone()).await
        };
        let real = start_coordinator(&data[0], Roles::default()).await;
        let properties = json!({"key": {"type": "keyword"}, "n": {"type": "long"}, "padding": {"enabled": false}});
        let spec = json!({"settings": {"number_of_shards": 3}, "mappings": {"properties": properties}});
        let spec = IndexSpec::parse(&mut Object::new("index", &spec).unwrap()).unwrap();
        assert!(real.create_index(INDEX.to_owned(), spec, Wait::default()).await.unwrap());

        let mut servers = Vec::new();
        for number in 0..3 {
            servers.push(ShardServer::start(&format!("server-{number}"), node.clone()).await);
        }
        let coordinator = start_coordinator(&data[1], Roles { coordinator: true, shard: false }).await;
        let spread_out = |metadata: &mut Metadata| {
            metadata.seeded_from = vec![0];
            metadata.members.extend(servers.iter().map(|server| (server.id(), server.member.clone())));
            metadata.indices = real.metadata.snapshot().indices.clone();
            metadata.index_mut(INDEX)?.copies =
                servers.iter().map(|server| ShardCopies::held_by(server.id())).collect();
            Ok(())
        };
        coordinator.metadata.update(spread_out).await.unwrap();
        Self { coordinator, servers, memory, _data: data }
    }

    /// Makes each server a copy of the shard before its own too.
    pub async fn add_replicas(&self) {
        let add = |metadata: &mut Metadata| {
            for (copies, server) in
                metadata.index_mut(INDEX)?.copies.iter_mut().zip(self.servers.iter().cycle().skip(1))
            {
                copies.in_sync.insert(server.id());
            }
            Ok(())
        };
        self.coordinator.metadata.update(add).await.unwrap();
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
        for ShardServer { probe, .. } in &self.servers {
            eventually("calls are cancelled", || probe.stalled.load(SeqCst) == 0).await;
            eventually("contexts are released", || probe.unreleased.lock().unwrap().is_empty()).await;
        }
        eventually("all memory is free", || self.memory.used() == 0).await;
    }

    async fn write(&self, writes: Vec<WriteRequest>) -> Vec<Option<ErrorKind>> {
        let results = self.coordinator.write(writes, RefreshPolicy::Immediate, &Rights::default()).await.unwrap();
        results.into_iter().map(|result| result.outcome.err().map(|error| error.kind)).collect()
    }
}

impl ShardServer {
    async fn start(name: &str, node: Arc<LocalNode>) -> Self {
        let probe = Arc::new(Probe::new(node));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let addresses = Addresses { grpc: listener.local_addr().unwrap().to_string(), ..Addresses::default() };
        let roles = Roles { coordinator: false, shard: true };
        let member = Arc::new(Member::new(name.into(), Profile { name: name.into(), roles, zone: None, addresses }));
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(
            GrpcServer::default().with_shards(probe.clone()).serve(listener, None, async { drop(stopped.await) }),
        );
        Self { probe, member, running: Some((stop, task)) }
    }

    pub fn id(&self) -> NodeId {
        self.member.id.clone()
    }

    pub async fn stop(&mut self) {
        let (stop, task) = self.running.take().unwrap();
        stop.send(()).unwrap();
        task.await.unwrap().unwrap();
    }
}

fn write(source: &Value) -> WriteRequest {
    WriteRequest::new(INDEX.into(), None, Change::Index(source.to_string().into()), Default::default()).unwrap()
}
