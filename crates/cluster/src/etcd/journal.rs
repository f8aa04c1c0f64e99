//! The metadata in etcd: a log of changes with checkpoints. A commit of any size is one swap of the head, since all but
//! its first part is stored beforehand.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use prost::Message;
use serde::{Deserialize, Serialize};
use shardfold_model::{Error, ErrorKind, Result};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, watch};
use tokio::task::{JoinError, spawn_blocking};
use tokio::time::Instant;

use super::EtcdOptions;
use super::client::{Client, unavailable};
use super::delta::Delta;
use super::proto::{Condition, KeyValue, Operation, Range, TxnRequest};
use crate::membership::Seat;
use crate::metadata::new_uuid;
use crate::store::Backend;
use crate::{Metadata, file};

/// A third of etcd's default limit on a request.
const PART_BYTES: usize = 512 << 10;
const PAGE_ENTRIES: i64 = 128;
/// A checkpoint is written once the log since the last one is larger than both it and this.
const MIN_LOG_BYTES: usize = 256 << 10;

/// Clones share everything.
#[derive(Clone)]
pub(crate) struct Journal {
    pub(super) client: Arc<Client>,
    pub(super) prefix: Arc<str>,
    /// Where every call on etcd runs.
    pub(super) runtime: Handle,
    /// Oldest first, and never older than the metadata.
    pub seats: watch::Sender<Vec<Seat>>,
    current: watch::Sender<Arc<Metadata>>,
    /// The head of the current metadata, and its bytes. Held throughout a read.
    head: Arc<Mutex<Option<(Head, Bytes)>>>,
    /// Of the last read that succeeded.
    read_began: Arc<parking_lot::Mutex<Option<Instant>>>,
    /// The version of the last commit that was sent. Until another takes its place, it could still land.
    doubted: Arc<AtomicU64>,
    /// etcd does not hold the history that this node has followed.
    is_estranged: Arc<AtomicBool>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Head {
    cluster_uuid: String,
    version: u64,
    commit: String,
    checkpoint: u64,
    checkpoint_bytes: usize,
    log_bytes: usize,
}

#[derive(Clone, Message)]
struct Entry {
    #[prost(uint64, tag = 1)]
    version: u64,
    #[prost(string, tag = 2)]
    commit: String,
    #[prost(string, tag = 3)]
    parent: String,
    #[prost(bool, tag = 4)]
    is_checkpoint: bool,
    #[prost(bytes = "bytes", tag = 5)]
    first_part: Bytes,
    #[prost(uint64, tag = 6)]
    further_parts: u64,
}

impl Journal {
    pub fn new(options: &EtcdOptions, runtime: Handle) -> Result<Self> {
        let _connections_run_there = runtime.enter();
        Ok(Self {
            client: Arc::new(Client::new(options)?),
            prefix: options.prefix.trim_end_matches('/').into(),
            runtime: runtime.clone(),
            seats: watch::Sender::default(),
            current: watch::Sender::default(),
            head: Arc::default(),
            read_began: Arc::default(),
            doubted: Arc::default(),
            is_estranged: Arc::default(),
        })
    }

    pub async fn is_empty(&self) -> Result<bool> {
        let request = TxnRequest::always([Operation::get(Range::one(self.key("head")))]);
        self.run(|this| async move { Ok(this.client.txn(request).await?.found(0).is_empty()) }).await
    }

    /// Stores the first version, unless another node has just done so.
    pub async fn seed(&self, first: Metadata) -> Result<()> {
        match self.run(|this| async move { this.append(None, Arc::default(), Arc::new(first)).await }).await {
            Err(error) if error.kind != ErrorKind::MetadataConflict => Err(error),
            _ => Ok(()),
        }
    }

    pub(super) fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.prefix)
    }

    pub(super) fn is_estranged(&self) -> bool {
        self.is_estranged.load(Relaxed)
    }

    /// Runs `work` to its end on etcd's thread.
    pub(super) async fn run<T: Send + 'static, F>(&self, work: impl FnOnce(Self) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        self.runtime.spawn(work(self.clone())).await.map_err(abandoned)?
    }

    /// Callers who wait for the same read share it.
    pub(super) async fn read(&self) -> Result<()> {
        let asked = Instant::now();
        let mut known_head = self.head.lock().await;
        if *self.read_began.lock() > Some(asked) {
            return Ok(());
        }
        self.client.check_reachable()?;
        let began = Instant::now();
        let gets = [Range::one(self.key("head")), Range::under(&self.key("nodes"))].map(Operation::get);
        let response = self.client.txn(TxnRequest::always(gets)).await?;
        let bytes = response.found(0).first().ok_or_else(|| self.estranged("is empty"))?.value.clone();
        let head: Head = file::decode(&bytes).map_err(unreadable)?;
        let metadata = self.replay(known_head.as_ref().map(|(known, _)| known), &head).await?;

        let seats = decode_seats(response.found(1))?;
        self.seats.send_if_modified(|known| std::mem::replace(known, seats) != *known);
        if let Some(metadata) = metadata {
            self.current.send_replace(Arc::new(metadata));
        }
        *known_head = Some((head, bytes));
        *self.read_began.lock() = Some(began);
        self.is_estranged.store(false, Relaxed);
        Ok(())
    }

    /// Commits nothing, so that no change which another node has prepared before now can follow.
    pub(super) async fn fence(&self) -> Result<()> {
        loop {
            self.read().await?;
            let base = self.current.borrow().clone();
            match self.clone().replace(base.clone(), Some(successor(&base))).await {
                Err(error) if error.kind == ErrorKind::MetadataConflict => {}
                outcome => return outcome,
            }
        }
    }

    /// The metadata as of `head`, if that is newer than `known`.
    async fn replay(&self, known: Option<&Head>, head: &Head) -> Result<Option<Metadata>> {
        match known {
            Some(known) if known.commit == head.commit => return Ok(None),
            Some(known) if known.cluster_uuid != head.cluster_uuid => {
                return Err(self.estranged("holds another cluster"));
            }
            Some(known) if known.version >= head.version => return Err(self.estranged("has gone back in time")),
            _ => {}
        }
        let known = known.filter(|known| known.version + 1 >= head.checkpoint);
        let mut next = known.map_or(head.checkpoint, |known| known.version + 1);
        let mut parent = known.map(|known| known.commit.clone());
        let mut metadata = Metadata::clone(&self.current.borrow());
        while next <= head.version {
            let page = Range { limit: PAGE_ENTRIES, ..self.span("log", next, head.version + 1) };
            let response = self.client.txn(TxnRequest::always([Operation::get(page)])).await?;
            let mut entries = Vec::new();
            for pair in response.found(0) {
                let entry = Entry::decode(pair.value.clone()).map_err(unreadable)?;
                if entry.version != next {
                    break;
                }
                if parent.replace(entry.commit.clone()).is_some_and(|parent| parent != entry.parent) {
                    return Err(self.estranged("holds another history of this cluster"));
                }
                entries.push((entry.is_checkpoint, self.content(&entry).await?));
                next += 1;
            }
            if entries.is_empty() {
                return Err(trimmed());
            }
            let apply = |metadata, (is_checkpoint, content): (bool, Vec<u8>)| {
                let delta = Delta::decode(&content).map_err(unreadable)?;
                Ok::<_, Error>(delta.apply(if is_checkpoint { Metadata::default() } else { metadata }))
            };
            metadata =
                spawn_blocking(move || entries.into_iter().try_fold(metadata, apply)).await.map_err(abandoned)??;
        }
        Ok(Some(Metadata { version: head.version, ..metadata }))
    }

    async fn content(&self, entry: &Entry) -> Result<Vec<u8>> {
        let mut content = entry.first_part.to_vec();
        for number in 0..entry.further_parts {
            let get = Operation::get(Range::one(self.part_key(entry, number)));
            let response = self.client.txn(TxnRequest::always([get])).await?;
            content.extend_from_slice(&response.found(0).first().ok_or_else(trimmed)?.value);
        }
        Ok(content)
    }

    async fn replace(self, base: Arc<Metadata>, next: Option<Metadata>) -> Result<()> {
        // A commit in doubt could undo what the caller found in `base`, so an empty one must take its place.
        let is_in_doubt = self.doubted.load(Relaxed) > base.version;
        let next = next.or_else(|| is_in_doubt.then(|| successor(&base)));
        if next.is_none() {
            self.read().await?;
        }
        let head = self.head.lock().await.clone().filter(|(head, _)| head.version == base.version);
        match (head, next) {
            (None, _) => Err(conflict()),
            (head, Some(next)) => self.append(head, base, Arc::new(next)).await,
            (_, None) => Ok(()),
        }
    }

    async fn append(&self, after: Option<(Head, Bytes)>, base: Arc<Metadata>, next: Arc<Metadata>) -> Result<()> {
        let last = after.as_ref().map(|(head, _)| head.clone()).unwrap_or_default();
        let is_checkpoint = after.is_none() || last.log_bytes > last.checkpoint_bytes.max(MIN_LOG_BYTES);
        let (old, new) = (if is_checkpoint { Arc::default() } else { base }, next.clone());
        let content =
            Bytes::from(spawn_blocking(move || Delta::between(&old, &new).encode()).await.map_err(abandoned)??);
        let mut parts = content.chunks(PART_BYTES).map(|part| content.slice_ref(part));
        let entry = Entry {
            version: next.version,
            commit: new_uuid(),
            parent: last.commit.clone(),
            is_checkpoint,
            first_part: parts.next().unwrap_or_default(),
            further_parts: parts.len() as u64,
        };
        for (number, part) in (0..).zip(parts) {
            self.client.txn(TxnRequest::always([Operation::put(self.part_key(&entry, number), part)])).await?;
        }

        let head = last.followed_by(&entry, &next.cluster_uuid, content.len());
        let head_bytes = Bytes::from(file::encode(&head)?);
        let log_key = self.numbered("log", entry.version);
        let mut success = vec![
            Operation::put(self.key("head"), head_bytes.clone()),
            Operation::put(log_key.clone(), entry.encode_to_vec().into()),
        ];
        // The previous checkpoint stays, for nodes that are reading it.
        if is_checkpoint {
            let end = if after.is_some() { last.checkpoint } else { entry.version };
            success.extend(["log", "parts"].map(|folder| Operation::delete(self.span(folder, 0, end))));
        }
        let condition = match after {
            Some((_, bytes)) => Condition::holds(self.key("head"), bytes),
            None => Condition::absent(self.key("head")),
        };
        let request =
            TxnRequest { conditions: vec![condition], success, failure: vec![Operation::get(Range::one(log_key))] };
        self.swap(request, &entry).await?;

        let mut known_head = self.head.lock().await;
        if known_head.as_ref().is_none_or(|(known, _)| known.version < head.version) {
            *known_head = Some((head, head_bytes));
            self.current.send_replace(next);
        }
        Ok(())
    }

    /// A repeated request may lose to its own first attempt, so the entry that won decides.
    async fn swap(&self, request: TxnRequest, entry: &Entry) -> Result<()> {
        let unknown = |error: Error| unavailable(format!("the change may or may not have been made: {error}"));
        self.doubted.fetch_max(entry.version, Relaxed);
        let (response, attempts) = self.client.counted_txn(request).await.map_err(unknown)?;
        let winner = response.found(0).first().map(|pair| Entry::decode(pair.value.clone())).transpose();
        let winner = winner.map_err(unreadable)?;
        if response.succeeded || winner.as_ref().is_some_and(|winner| winner.commit == entry.commit) {
            return Ok(());
        }
        self.read().await?;
        Err(if winner.is_none() && attempts > 1 { unknown(trimmed()) } else { conflict() })
    }

    fn numbered(&self, folder: &str, version: u64) -> String {
        self.key(&format!("{folder}/{version:020}"))
    }

    fn span(&self, folder: &str, first: u64, end: u64) -> Range {
        Range::between(self.numbered(folder, first), self.numbered(folder, end))
    }

    fn part_key(&self, entry: &Entry, number: u64) -> String {
        format!("{}/{}/{number}", self.numbered("parts", entry.version), entry.commit)
    }

    fn estranged(&self, finding: &str) -> Error {
        self.is_estranged.store(true, Relaxed);
        let (prefix, version) = (&self.prefix, self.current.borrow().version);
        unavailable(format!(
            "etcd {finding} under [{prefix}]; this node keeps its data, and version {version} of the metadata; \
             if etcd has lost its data, see --reseed-etcd"
        ))
    }
}

#[async_trait]
impl Backend for Journal {
    fn current(&self) -> &watch::Sender<Arc<Metadata>> {
        &self.current
    }

    async fn catch_up(&self) -> Result<()> {
        self.run(|this| async move { this.read().await }).await
    }

    fn is_fresher_than(&self, age: Duration) -> bool {
        self.read_began.lock().is_some_and(|began| began.elapsed() < age)
    }

    async fn commit(&self, base: Arc<Metadata>, next: Option<Metadata>) -> Result<()> {
        self.client.check_reachable()?;
        self.run(|this| this.replace(base, next)).await
    }
}

impl Head {
    fn followed_by(&self, entry: &Entry, cluster_uuid: &str, content_bytes: usize) -> Self {
        let (version, commit, cluster_uuid) = (entry.version, entry.commit.clone(), cluster_uuid.to_owned());
        if entry.is_checkpoint {
            Self { cluster_uuid, version, commit, checkpoint: version, checkpoint_bytes: content_bytes, log_bytes: 0 }
        } else {
            Self { cluster_uuid, version, commit, log_bytes: self.log_bytes + content_bytes, ..*self }
        }
    }
}

fn successor(base: &Metadata) -> Metadata {
    Metadata { version: base.version + 1, ..base.clone() }
}

fn decode_seats(pairs: &[KeyValue]) -> Result<Vec<Seat>> {
    let mut pairs: Vec<_> = pairs.iter().collect();
    pairs.sort_by_key(|pair| pair.create_revision);
    pairs.into_iter().map(|pair| file::decode(&pair.value).map_err(unreadable)).collect()
}

fn conflict() -> Error {
    Error::new(ErrorKind::MetadataConflict, "other nodes kept changing the metadata; try again")
}

fn trimmed() -> Error {
    unavailable("the metadata's log in etcd was trimmed while it was being read; try again")
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    unavailable(format!("cannot read the metadata in etcd: {error}"))
}

fn abandoned(error: JoinError) -> Error {
    unavailable(format!("the node is stopping: {error}"))
}
