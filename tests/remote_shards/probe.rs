//! A real node that counts what it is asked, and misbehaves on demand.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use shardfold_agg_core::search::{Refinement, ShardAnswer};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_shard::LocalNode;
use shardfold_wire::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// Collects, and then never answers.
    Stall,
    FailRefine,
    FailFetch,
    /// Applies the next batch of writes, and answers that it is unavailable.
    LoseAnswer,
}

pub struct Probe {
    node: Arc<LocalNode>,
    fault: Mutex<Option<Fault>>,
    pub searches: AtomicUsize,
    pub refinements: AtomicUsize,
    /// Calls that have stalled and not been cancelled.
    pub stalled: AtomicUsize,
    pub unreleased: Mutex<HashSet<ContextId>>,
}

struct Stall<'a>(&'a AtomicUsize);

impl Probe {
    pub fn new(node: Arc<LocalNode>) -> Self {
        Self {
            node,
            fault: None.into(),
            searches: 0.into(),
            refinements: 0.into(),
            stalled: 0.into(),
            unreleased: Mutex::default(),
        }
    }

    pub fn set(&self, fault: Fault) {
        *self.fault.lock().unwrap() = Some(fault);
    }

    fn has(&self, fault: Fault) -> bool {
        *self.fault.lock().unwrap() == Some(fault)
    }

    fn fail_if(&self, fault: Fault) -> Result<()> {
        let kind = if fault == Fault::LoseAnswer { ErrorKind::ShardUnavailable } else { ErrorKind::Storage };
        if self.has(fault) { Err(Error::new(kind, "the copy was lost")) } else { Ok(()) }
    }
}

impl Drop for Stall<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

#[async_trait]
impl ShardNode for Probe {
    async fn open(&self, shard: ShardId) -> Result<()> {
        ShardNode::open(&*self.node, shard).await
    }

    async fn delete_index(&self, uuid: String) -> Result<()> {
        self.node.delete_index(uuid).await
    }

    async fn write(&self, shard: ShardId, batch: WriteBatch) -> Result<WriteAnswer> {
        let answer = self.node.write(shard, batch).await;
        self.fail_if(Fault::LoseAnswer).inspect_err(|_| *self.fault.lock().unwrap() = None)?;
        answer
    }

    async fn get(&self, shard: ShardId, ids: Vec<String>) -> Result<Vec<Option<StoredDocument>>> {
        self.node.get(shard, ids).await
    }

    async fn maintain(&self, shard: ShardId, task: Maintenance) -> Result<u32> {
        self.node.maintain(shard, task).await
    }

    async fn search(&self, shard: ShardId, search: StartSearch) -> Result<SearchStarted> {
        self.searches.fetch_add(1, SeqCst);
        self.unreleased.lock().unwrap().insert(search.context);
        let started = self.node.search(shard, search).await;
        if self.has(Fault::Stall) {
            self.stalled.fetch_add(1, SeqCst);
            let _until_cancelled = Stall(&self.stalled);
            std::future::pending::<()>().await;
        }
        started
    }

    async fn refine(&self, context: ContextId, refinement: Arc<Refinement>) -> Result<ShardAnswer> {
        self.refinements.fetch_add(1, SeqCst);
        self.fail_if(Fault::FailRefine)?;
        self.node.refine(context, refinement).await
    }

    async fn fetch(&self, context: ContextId, docs: Vec<(u32, u32)>) -> Result<Vec<StoredDocument>> {
        self.fail_if(Fault::FailFetch)?;
        self.node.fetch(context, docs).await
    }

    fn release(&self, contexts: Vec<ContextId>) {
        self.unreleased.lock().unwrap().retain(|context| !contexts.contains(context));
        self.node.release(contexts);
    }
}
