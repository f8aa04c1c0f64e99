//! The cluster under load: three nodes with TLS, users, StatsD and a folder for backups.

use std::collections::BTreeSet;
use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::security::tls::authority;
use crate::security::{ADMIN_PASSWORD, api_key, basic, grants, new_key, secret_file};
use crate::support::{Client, Cluster, Host, files_under, wait_for};

const NODES: [&str; 3] = ["n0", "n1", "n2"];
const STATSD: &str = "[statsd]\nwindow_duration_seconds = 2\nprimary_flush_interval = '2s'\n\
                      counter_expiry_seconds = 4\nretention = '7d'\n";

pub struct Site {
    /// Its nodes' clients sign in as `admin`.
    pub cluster: Cluster,
    pub statsd: Vec<SocketAddr>,
    pub backups: PathBuf,
    /// That of a key which may only read.
    reading: String,
    certs: TempDir,
}

impl Site {
    pub fn start() -> Option<Self> {
        let (mut cluster, certs) = (Cluster::start(0)?, authority(&NODES));
        let (backups, config) = (cluster.folder().join("backups"), cluster.folder().join("config.toml"));
        fs::create_dir(&backups).unwrap();
        fs::write(&config, STATSD).unwrap();
        let statsd = NODES.map(|_| Host::LOOPBACK.free_address()).to_vec();
        for (name, statsd) in NODES.iter().zip(&statsd) {
            let place = cluster.add(&[
                &format!("--certs={}", certs.path().join(name).display()),
                &format!("--admin-password-file={}", secret_file(certs.path(), ADMIN_PASSWORD)),
                &format!("--statsd-tcp={statsd}"),
                &format!("--repo-path={}", backups.display()),
                &format!("--config={}", config.display()),
                "--memory=1GiB",
            ]);
            let client = &mut cluster.nodes[place].client;
            *client = client.trusting(&certs.path().join("ca.crt")).signed(&basic("admin", ADMIN_PASSWORD));
        }
        let reading = api_key(&new_key(cluster.client(), grants("read", "*")));
        Some(Self { cluster, statsd, backups, reading, certs })
    }

    /// The nodes take turns.
    pub fn admin(&self, turn: u64) -> &Client {
        &self.cluster.nodes[turn as usize % NODES.len()].client
    }

    pub fn reader(&self, turn: u64) -> Client {
        self.admin(turn).signed(&self.reading)
    }

    /// A reader on a connection of its own.
    pub fn visitor(&self, turn: u64) -> Client {
        self.admin(turn).trusting(&self.certs.path().join("ca.crt")).signed(&self.reading)
    }

    /// Every hit of a query, by a scroll whose pages go through all nodes.
    pub fn scroll(&self, index: &str, query: Value) -> Vec<Value> {
        let mut page = self.reader(0).post(&format!("/{index}/_search?scroll=5m&size=400"), &json!({"query": query}));
        let mut hits = Vec::new();
        for turn in 1.. {
            let (found, id) = (page["hits"]["hits"].as_array().unwrap(), page["_scroll_id"].as_str().unwrap());
            if found.is_empty() {
                self.reader(turn).delete(&format!("/_search/scroll/{id}"));
                break;
            }
            hits.extend_from_slice(found);
            page = self.reader(turn).post("/_search/scroll", &json!({"scroll_id": id, "scroll": "5m"}));
        }
        hits
    }

    /// Nothing is left of searches or of deleted indices, and no node has had a fault.
    pub fn check_at_rest(&self) {
        self.cluster.wait_until_green();
        wait_for("only the files of live shards", || {
            let files = self.cluster.nodes.iter().flat_map(|node| files_under(&node.data.join("indices")));
            let folders = files.map(|file| file.with_file_name("")).collect::<BTreeSet<_>>().len();
            let health = self.admin(0).get("/_cluster/health");
            (health["active_shards"] == folders).then_some(()).ok_or(format!("{folders} folders, but {health}"))
        });
        for node in &self.cluster.nodes {
            wait_for("searches to be released", || {
                let contexts = metric(&node.client, "shardfold_search_contexts");
                (contexts == 0.0).then_some(()).ok_or(contexts)
            });
            let log = node.process().log();
            assert!(node.is_running() && !log.contains("panic") && !log.contains(" ERROR "), "{log}");
        }
    }
}

/// One without labels, of a node or of etcd.
pub fn metric(client: &Client, name: &str) -> f64 {
    let metrics = client.get("/metrics");
    let value = metrics.as_str().unwrap().lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {name} in {metrics}")).parse().unwrap()
}
