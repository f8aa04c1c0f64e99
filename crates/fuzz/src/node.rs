//! A node without sockets, whose indices have a field of every type. Most fields are named after their type.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use serde_json::{Value, json};
use shardfold_agg_core::limits::MemoryPool;
use shardfold_cluster::{ControlPlane, IndexSpec, Profile, Rights};
use shardfold_coordinator::{BulkDefaults, Coordinator, Placement, Scope, Search, Wait};
use shardfold_model::json::{Object, to_value};
use shardfold_model::mapping::Mapping;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_shard::{LocalNode, NodeOptions, OwnCluster};
use shardfold_sql::{Format, History, HistoryRows, Query, Sql};
use shardfold_wire::{Peers, RefreshPolicy};
use tokio::runtime::{Builder, Runtime};

pub const NOW: i64 = 1_710_300_000_000;
pub const MEMORY_BYTES: usize = 64 << 20;
const SQL_TIME: Duration = Duration::from_secs(10);
/// Each with the body of a `_bulk`.
pub const INDICES: [(&str, &str); 2] =
    [("plain", include_str!("../fixture/plain.ndjson")), ("extreme", include_str!("../fixture/extreme.ndjson"))];

pub static MAPPING: LazyLock<Arc<Mapping>> = LazyLock::new(|| {
    Mapping::parse(&serde_json::from_str(include_str!("../fixture/mapping.json")).unwrap()).unwrap().into()
});
pub static NODE: LazyLock<Node> = LazyLock::new(|| Node::start().expect("the node starts"));

pub struct Node {
    pub runtime: Runtime,
    pub coordinator: Arc<Coordinator>,
    pub shards: Arc<LocalNode>,
    sql: Arc<Sql>,
    _control: ControlPlane,
}

struct NothingPersisted;

impl Node {
    pub fn search(&self, index: &str, body: &Value) -> Result<Value> {
        let body = body.as_object().cloned().ok_or_else(|| Error::parsing("a search is an object"))?;
        let search = Search { scope: Scope { indices: index.into(), ..Scope::default() }, body, ..Search::default() };
        Ok(to_value(&self.runtime.block_on(self.coordinator.search(search))?).expect("an answer is JSON"))
    }

    /// A query that takes longer than a few seconds is given up.
    pub fn sql(&self, text: &str) -> Result<Value> {
        let options = json!({"query": text, "now": NOW, "params": [1, "north"]});
        let answer = async {
            let query = Query::parse(&mut Object::new("sql", &options)?)?;
            let mut answer = self.sql.answer(query, Format::Json, Rights::default()).await?;
            let mut json = answer.start.to_vec();
            while let Some(rest) = &mut answer.rest
                && let Some(chunk) = rest.try_next().await?
            {
                json.extend(chunk);
                if json.len() > MEMORY_BYTES / 8 {
                    return Err(Error::new(ErrorKind::TooLarge, "the answer is too long to check"));
                }
            }
            Ok(serde_json::from_slice(&json).expect("an answer is JSON"))
        };
        let outcome = self.runtime.block_on(async { tokio::time::timeout(SQL_TIME, answer).await });
        outcome.unwrap_or_else(|_| Err(Error::new(ErrorKind::Timeout, "the query was given up")))
    }

    fn start() -> Result<Self> {
        // Statics are never dropped, so the folder is left in `TMPDIR`.
        let folder = tempfile::Builder::new().prefix("shardfold-fuzz-").tempdir()?.keep();
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (coordinator, shards, sql, _control) = runtime.block_on(async {
            let memory = MemoryPool::new(MEMORY_BYTES);
            let options = NodeOptions { memory_bytes: MEMORY_BYTES, request_memory: memory.clone() };
            let (shards, peers) = (LocalNode::open(&folder, options)?, Arc::new(Peers::new(None)));
            let control = ControlPlane::single(&folder, Profile::default()).await?;
            shards.join(Arc::new(OwnCluster { membership: control.membership.clone(), peers: peers.clone() }));
            let placement = Placement::new(control.membership.clone(), shards.clone(), peers);
            let coordinator = Coordinator::start(placement, memory).await;
            let sql = Sql::start(coordinator.clone(), Arc::new(NothingPersisted), &control.scheduler);
            load(&coordinator, &sql).await.map(|()| (coordinator, shards, sql, control))
        })?;
        Ok(Self { runtime, coordinator, shards, sql, _control })
    }
}

/// Panics at an error that is the server's fault and not the input's.
#[track_caller]
pub fn unless_refused<T>(outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|error| assert_ne!(error.kind.http_status(), 500, "{error}")).ok()
}

async fn load(coordinator: &Arc<Coordinator>, sql: &Sql) -> Result<()> {
    let (refresh, rights) = (RefreshPolicy::Immediate, Rights::default());
    let spec = json!({"settings": {"number_of_shards": 2, "time_field": "date"}, "mappings": MAPPING.to_json()});
    let spec = IndexSpec::parse(&mut Object::new("index", &spec)?)?;
    for (index, documents) in INDICES {
        coordinator.create_index(index.to_owned(), spec.clone(), Wait::default()).await?;
        let defaults = BulkDefaults { index: Some(index.into()), ..BulkDefaults::default() };
        for result in coordinator.bulk(documents.into(), defaults, refresh.into(), &rights).await? {
            result.outcome?;
        }
    }
    sql.run_commands(include_str!("../fixture/series.txt").into(), refresh, &rights).await.map(drop)
}

#[async_trait]
impl History for NothingPersisted {
    async fn read(&self, view: String, _: String, _: Value, _: Rights) -> Result<HistoryRows> {
        Err(Error::new(ErrorKind::NotFound, format!("no such view [{view}]")))
    }
}
