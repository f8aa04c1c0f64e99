//! Real nodes in one process, with a network, an etcd and a controller that do what the test tells them.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use shardfold_agg_core::limits::MemoryPool;
use shardfold_cluster::{
    Assignment, CopyChange, DiskReserve, IndexSpec, Member, Metadata, NodeId, Presence, Profile, ShardCopies,
};
use shardfold_model::json::Object;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{Envelope, Message, Order, Receipt, Replication, ShardId};
use tempfile::TempDir;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::{Cluster, LocalNode, NodeOptions};

pub const NODES: usize = 3;
pub const LEASE: Duration = Duration::from_millis(300);
const INDEX: &str = "simulated";
const TICK: Duration = Duration::from_millis(20);

pub struct World {
    pub shard: ShardId,
    pub folders: [TempDir; NODES],
    pub faults: Mutex<Faults>,
    /// The bytes of files that have been sent.
    pub transferred: Mutex<usize>,
    etcd: Mutex<Arc<Metadata>>,
    processes: Mutex<[Option<Running>; NODES]>,
    random: Mutex<StdRng>,
}

#[derive(Default)]
pub struct Faults {
    /// Nothing gets from the first node to the second.
    pub cuts: HashSet<(usize, usize)>,
    pub without_etcd: HashSet<usize>,
    /// No lease runs out meanwhile.
    pub is_etcd_down: bool,
    /// A node that cannot reach etcd is found gone at once.
    pub ends_leases_early: bool,
    /// How likely a message is to be lost, or to arrive after its sender has given up.
    pub loss: f64,
}

type Running = (Arc<Process>, Arc<LocalNode>);

/// One run of a node, until it is killed.
struct Process {
    world: Arc<World>,
    number: usize,
    id: NodeId,
    metadata: watch::Sender<Arc<Metadata>>,
    renewed: Mutex<Instant>,
    is_dead: AtomicBool,
    reserve: Arc<DiskReserve>,
}

pub fn id(node: usize) -> NodeId {
    node.to_string().as_str().into()
}

fn number(id: &NodeId) -> usize {
    id.as_str().parse().unwrap()
}

impl World {
    /// One shard, with a copy assigned to each node and node 0 as its primary.
    pub fn start(seed: u64) -> Arc<Self> {
        let mut metadata = Metadata::default();
        metadata.seeded_from = vec![0];
        metadata.members.extend((0..NODES).map(|node| (id(node), Member::new(id(node), Profile::default()).into())));
        let spec = json!({"settings": {"refresh_interval": "-1"}, "mappings": {"dynamic": false}});
        let spec = IndexSpec::parse(&mut Object::new("index", &spec).unwrap()).unwrap();
        let index = metadata.add_index(INDEX, &spec).unwrap().definition.clone();
        let mut copies = ShardCopies::default();
        (copies.epoch, copies.primary) = (1, Some(id(0)));
        metadata.index_mut(INDEX).unwrap().copies = vec![copies];
        let world = Arc::new(Self {
            shard: ShardId { index, number: 0 },
            folders: [(); NODES].map(|()| TempDir::new().unwrap()),
            faults: Mutex::default(),
            transferred: Mutex::default(),
            etcd: Mutex::new(Arc::new(metadata)),
            processes: Mutex::default(),
            random: Mutex::new(StdRng::seed_from_u64(seed)),
        });
        world.control();
        (0..NODES).for_each(|node| world.restart(node));
        let controlled = world.clone();
        tokio::spawn(async move {
            loop {
                sleep(TICK).await;
                controlled.control();
            }
        });
        world
    }

    pub fn copies(&self) -> ShardCopies {
        self.etcd.lock().indices[INDEX].copies[0].clone()
    }

    pub fn primary(&self) -> Option<usize> {
        self.copies().primary.as_ref().map(number)
    }

    pub fn node(&self, node: usize) -> Option<Arc<LocalNode>> {
        self.processes.lock()[node].as_ref().map(|(_, node)| node.clone())
    }

    pub fn below(&self, end: usize) -> usize {
        self.random.lock().random_range(0..end)
    }

    /// Stops the node without a flush.
    pub async fn kill(&self, node: usize) {
        let Some((process, node)) = self.processes.lock()[node].take() else { return };
        process.is_dead.store(true, SeqCst);
        let stop = |catalog: &super::super::Catalog| {
            catalog.close().iter().for_each(|hosted| hosted.shard.stop());
            catalog.unlock()
        };
        node.on_catalog(stop).await.unwrap();
    }

    /// Does nothing if the node runs.
    pub fn restart(self: &Arc<Self>, node: usize) {
        if self.node(node).is_some() {
            return;
        }
        self.change_copies(|copies| copies.epoch += u64::from(copies.is_primary(&id(node))));
        let process = Arc::new(Process {
            world: self.clone(),
            number: node,
            id: id(node),
            renewed: Mutex::new(Instant::now()),
            metadata: watch::Sender::new(self.etcd.lock().clone()),
            is_dead: AtomicBool::new(false),
            reserve: DiskReserve::new(&std::env::temp_dir()),
        });
        let options = NodeOptions { memory_bytes: 64 << 20, request_memory: MemoryPool::new(1 << 20) };
        let local = LocalNode::open(self.folders[node].path(), options).unwrap();
        local.join(process.clone());
        self.processes.lock()[node] = Some((process, local));
    }

    /// Makes the node the primary if its copy is in sync.
    pub fn promote(&self, node: usize) {
        self.change_copies(|copies| {
            if copies.in_sync.contains(&id(node)) {
                (copies.epoch, copies.primary) = (copies.epoch + 1, Some(id(node)));
            }
        });
    }

    pub fn change_copies(&self, change: impl FnOnce(&mut ShardCopies)) {
        self.change(|metadata| change(&mut metadata.index_mut(INDEX).unwrap().copies[0]));
    }

    /// Makes a call that may be lost, be answered in vain, or arrive late.
    pub async fn call<T: Send + 'static>(
        &self,
        from: Option<usize>,
        to: usize,
        call: impl FnOnce(Arc<LocalNode>) -> futures::future::BoxFuture<'static, Result<T>>,
    ) -> Result<T> {
        let is_cut = |way: Option<(usize, usize)>| way.is_some_and(|way| self.faults.lock().cuts.contains(&way));
        let lost = || Error::new(ErrorKind::NodeUnreachable, "the message was lost");
        let node =
            self.node(to).filter(|_| !is_cut(from.map(|from| (from, to))) && !self.is_lost()).ok_or_else(lost)?;
        let (is_late, call) = (self.is_lost(), call(node));
        let delay = Duration::from_millis(self.below(if is_late { 200 } else { 3 }) as u64);
        let answer = tokio::spawn(async move {
            sleep(delay).await;
            call.await
        });
        if is_late {
            return Err(lost());
        }
        let answer = answer.await.unwrap();
        if is_cut(from.map(|from| (to, from))) || self.is_lost() { Err(lost()) } else { answer }
    }

    fn is_lost(&self) -> bool {
        let loss = self.faults.lock().loss;
        self.random.lock().random_bool(loss)
    }

    fn change<T>(&self, change: impl FnOnce(&mut Metadata) -> T) -> T {
        let mut etcd = self.etcd.lock();
        let mut draft = Metadata::clone(&etcd);
        let outcome = change(&mut draft);
        if draft != **etcd {
            draft.version += 1;
            *etcd = Arc::new(draft);
        }
        outcome
    }

    /// Renews and expires leases, replaces a primary that has gone, and assigns missing copies.
    fn control(&self) {
        if self.faults.lock().is_etcd_down {
            return;
        }
        let processes = self.processes.lock().clone().map(|running| running.map(|(process, _)| process));
        let is_early = self.faults.lock().ends_leases_early;
        let holds_lease = |process: &Process| process.reach_etcd().is_ok() || (process.has_read_lease() && !is_early);
        self.change(|metadata| {
            for (node, process) in processes.iter().enumerate() {
                let is_live = process.as_deref().is_some_and(holds_lease);
                let member = Arc::make_mut(metadata.members.get_mut(&id(node)).unwrap());
                member.presence = if is_live { Presence::Live } else { Presence::Left { at_millis: 0 } };
            }
            let (live, version) =
                (metadata.live_members().map(|it| it.id.clone()).collect::<Vec<_>>(), metadata.version);
            let copies = &mut metadata.index_mut(INDEX).unwrap().copies[0];
            for node in 0..NODES {
                copies.assigned.entry(id(node)).or_insert(Assignment { id: u64::MAX - version, replaces: None });
            }
            if !copies.is_new() && copies.primary.as_ref().is_none_or(|primary| !live.contains(primary)) {
                copies.primary = live.into_iter().find(|node| copies.in_sync.contains(node));
                copies.epoch += u64::from(copies.primary.is_some());
            }
        });
        for process in processes.into_iter().flatten() {
            let asked = Instant::now();
            if process.read_etcd().is_ok() {
                *process.renewed.lock() = asked;
            }
        }
    }
}

impl Process {
    fn reach_etcd(&self) -> Result<()> {
        let faults = self.world.faults.lock();
        match self.is_dead.load(SeqCst) || faults.is_etcd_down || faults.without_etcd.contains(&self.number) {
            true => Err(Error::new(ErrorKind::MetadataUnavailable, "etcd does not answer")),
            false => Ok(()),
        }
    }

    fn read_etcd(&self) -> Result<()> {
        self.reach_etcd()?;
        let latest = self.world.etcd.lock();
        self.metadata.send_if_modified(|known| std::mem::replace(known, latest.clone()).version != latest.version);
        Ok(())
    }
}

#[async_trait]
impl Cluster for Process {
    fn id(&self) -> &NodeId {
        &self.id
    }

    fn metadata(&self) -> Arc<Metadata> {
        self.metadata.borrow().clone()
    }

    fn watch(&self) -> watch::Receiver<Arc<Metadata>> {
        self.metadata.subscribe()
    }

    fn has_read_lease(&self) -> bool {
        !self.is_dead.load(SeqCst) && self.renewed.lock().elapsed() < LEASE
    }

    fn read_lease(&self) -> Duration {
        LEASE
    }

    fn disk_reserve(&self) -> &DiskReserve {
        &self.reserve
    }

    async fn catch_up(&self) -> Result<()> {
        self.read_etcd()
    }

    async fn change_copies(&self, change: CopyChange) -> Result<()> {
        self.reach_etcd()?;
        let outcome = self.world.change(|metadata| metadata.record(&change, 0).map(drop));
        if self.world.is_lost() {
            return Err(Error::new(ErrorKind::MetadataUnavailable, "the answer of etcd was lost"));
        }
        self.read_etcd().and(outcome)
    }

    async fn deliver(&self, to: &Member, envelope: Envelope) -> Result<Receipt> {
        if self.is_dead.load(SeqCst) {
            return Err(Error::new(ErrorKind::NodeUnreachable, "the sender is dead"));
        }
        if let Message::Order(_, Order::Chunk { data, .. }) = &envelope.message {
            *self.world.transferred.lock() += data.len();
        }
        let deliver = |node: Arc<LocalNode>| Box::pin(async move { node.deliver(envelope).await }) as _;
        self.world.call(Some(self.number), number(&to.id), deliver).await
    }
}
