//! A real etcd and real nodes, named `n0`, `n1` and so on.

use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::thread;

use serde_json::Value;
use tempfile::TempDir;

use super::{Client, Daemon, Etcd, Host, SHARDFOLD, isolated, require, wait_for};

/// Its processes are killed when it is dropped. A test that fails keeps their logs and data.
pub struct Cluster {
    pub nodes: Vec<Node>,
    pub etcd: Etcd,
    folder: Folder,
}

/// Is killed, paused and restarted as a [`Daemon`], and takes requests through `client`.
pub struct Node {
    pub name: String,
    pub data: PathBuf,
    pub client: Client,
    daemon: Daemon,
}

/// A row of `_cat/shards`.
#[derive(Debug, Clone, PartialEq)]
pub struct ShardCopy {
    pub shard: u32,
    pub is_primary: bool,
    pub is_started: bool,
    /// Its place in [`Cluster::nodes`].
    pub node: Option<usize>,
}

struct Folder(TempDir);

impl Cluster {
    /// Nodes with every role, on loopback. Without etcd the test is skipped, and should return.
    pub fn start(nodes: usize) -> Option<Self> {
        require("etcd").then(|| Self::start_on(Host::LOOPBACK, nodes))
    }

    /// Like `start`, with more flags for each node's `serve`.
    pub fn start_with(nodes: usize, flags: &[&str]) -> Option<Self> {
        let mut cluster = Self::start(0)?;
        (0..nodes).for_each(|_| _ = cluster.add(flags));
        Some(cluster)
    }

    /// Calls `test` with a cluster whose every process has a [`Host`] of its own, or skips it.
    pub fn partitionable(nodes: usize, test: impl FnOnce(Self)) {
        if require("etcd") && require("etcdctl") && require("nft") {
            isolated(|| {
                Host::make_bridge();
                test(Self::start_on(Host::on_bridge(1), nodes));
            });
        }
    }

    /// Starts one more node with more flags for `serve`, and gives its place once it serves.
    pub fn add(&mut self, flags: &[&str]) -> usize {
        let place = self.spawn(&self.folder().join(format!("n{}", self.nodes.len())), flags);
        self.nodes[place].wait_until_ready();
        place
    }

    /// Like `add`, on any data directory and without waiting.
    pub fn spawn(&mut self, data: &Path, flags: &[&str]) -> usize {
        let place = self.nodes.len();
        let host = if self.etcd.host.is_loopback() { Host::LOOPBACK } else { Host::on_bridge(place as u8 + 2) };
        let (name, http, grpc) = (format!("n{place}"), host.free_address(), host.free_address());
        let mut args = vec![
            "serve".to_owned(),
            format!("--data={}", data.display()),
            format!("--http={http}"),
            format!("--grpc={grpc}"),
            format!("--etcd={}", self.etcd.url),
            format!("--node={name}"),
        ];
        args.extend((!host.is_loopback()).then(|| "--insecure".to_owned()));
        args.extend(flags.iter().map(|&flag| flag.to_owned()));
        let daemon = Daemon::spawn(host, &SHARDFOLD, args, "grpc=", self.folder().join(format!("{name}.log")));
        self.nodes.push(Node { name, data: data.to_owned(), client: Client::new(&http.to_string()), daemon });
        place
    }

    pub fn folder(&self) -> &Path {
        self.folder.0.path()
    }

    /// The first node that runs.
    pub fn client(&self) -> &Client {
        &self.nodes.iter().find(|node| node.is_running()).expect("a node runs").client
    }

    /// Waits until each running node sees just those nodes, and every copy started where it is to stay.
    #[track_caller]
    pub fn wait_until_green(&self) {
        let running: Vec<&Node> = self.nodes.iter().filter(|node| node.is_running()).collect();
        let is_settled = |health: &Value| {
            let moving = ["relocating_shards", "initializing_shards"].iter().any(|count| health[count] != 0);
            health["status"] == "green" && health["number_of_nodes"] == running.len() && !moving
        };
        wait_for("a green cluster", || {
            running.iter().try_for_each(|node| {
                let health = node.client.try_get("/_cluster/health")?;
                is_settled(&health).then_some(()).ok_or_else(|| format!("{} says {health}", node.name))
            })
        });
    }

    pub fn copies(&self, index: &str) -> Vec<ShardCopy> {
        let rows = wait_for("the shards", || self.client().try_get(&format!("/_cat/shards/{index}?format=json")));
        let copy = |row: &Value| ShardCopy {
            shard: row["shard"].as_str().unwrap().parse().unwrap(),
            is_primary: row["prirep"] == "p",
            is_started: row["state"] == "STARTED",
            node: self.place_of(&row["node"]),
        };
        rows.as_array().unwrap().iter().map(copy).collect()
    }

    /// The node of a shard's primary, once it has one.
    pub fn primary(&self, index: &str, shard: u32) -> usize {
        wait_for("a primary", || {
            let copies = self.copies(index);
            let primary = copies.iter().find(|copy| copy.shard == shard && copy.is_primary && copy.is_started);
            primary.and_then(|copy| copy.node).ok_or_else(|| format!("{copies:?}"))
        })
    }

    /// The controller's node, once there is one.
    pub fn controller(&self) -> usize {
        wait_for("a controller", || {
            let rows = self.client().try_get("/_cat/nodes?format=json")?;
            let row = rows.as_array().unwrap().iter().find(|row| row["cluster_manager"] == "*");
            row.and_then(|row| self.place_of(&row["name"])).ok_or_else(|| rows.to_string())
        })
    }

    fn start_on(etcd_host: Host, nodes: usize) -> Self {
        let folder = Folder(TempDir::with_prefix("shardfold-cluster-").unwrap());
        let mut cluster = Self { nodes: Vec::new(), etcd: Etcd::start(folder.0.path(), etcd_host, &[]), folder };
        (0..nodes).for_each(|_| _ = cluster.add(&[]));
        cluster
    }

    fn place_of(&self, name: &Value) -> Option<usize> {
        self.nodes.iter().position(|node| *name == node.name)
    }
}

impl Deref for Node {
    type Target = Daemon;

    fn deref(&self) -> &Daemon {
        &self.daemon
    }
}

impl DerefMut for Node {
    fn deref_mut(&mut self) -> &mut Daemon {
        &mut self.daemon
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.disable_cleanup(true);
            eprintln!("the cluster's logs and data are kept in {}", self.0.path().display());
        }
    }
}
