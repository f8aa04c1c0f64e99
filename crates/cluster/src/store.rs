//! Readers take snapshots without waiting; writers take turns.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backon::{BackoffBuilder, ExponentialBuilder};
use shardfold_model::date::now_millis;
use shardfold_model::{Error, ErrorKind, Result};
use tokio::sync::{Mutex, OwnedMutexGuard, oneshot, watch};

use crate::{CopyChange, Metadata, ShardCopies};

/// The pauses after losing to another node. They add up to about half a minute.
const CONFLICT_PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(1))
    .with_max_delay(Duration::from_millis(50))
    .with_max_times(400)
    .with_jitter();

/// Clones share everything.
#[derive(Clone)]
pub struct MetadataStore {
    backend: Arc<dyn Backend>,
    turn: Arc<Mutex<()>>,
    waiting_changes: Arc<parking_lot::Mutex<Vec<WaitingChange>>>,
}

/// A private copy of the latest known metadata, and this node's turn to replace it. Dropping it changes nothing.
pub struct Transaction {
    base: Arc<Metadata>,
    draft: Metadata,
    backend: Arc<dyn Backend>,
    turn: OwnedMutexGuard<()>,
}

/// Where metadata is kept.
#[async_trait]
pub(crate) trait Backend: Send + Sync {
    fn current(&self) -> &watch::Sender<Arc<Metadata>>;

    /// Makes `current` show every commit that had finished when this was called.
    async fn catch_up(&self) -> Result<()>;

    /// Whether `current` shows every commit that finished more than `age` ago.
    fn is_fresher_than(&self, age: Duration) -> bool;

    /// Durably replaces `base`, or without `next` confirms that `base` is the latest. If another version has followed
    /// `base`, fails with [`ErrorKind::MetadataConflict`]. Either way `current` then shows the outcome.
    async fn commit(&self, base: Arc<Metadata>, next: Option<Metadata>) -> Result<()>;
}

type WaitingChange = (CopyChange, oneshot::Sender<Result<ShardCopies>>);

impl MetadataStore {
    pub fn snapshot(&self) -> Arc<Metadata> {
        self.backend.current().borrow().clone()
    }

    pub fn watch(&self) -> watch::Receiver<Arc<Metadata>> {
        self.backend.current().subscribe()
    }

    /// A snapshot with every commit that any node had finished when this was called.
    pub async fn catch_up(&self) -> Result<Arc<Metadata>> {
        self.backend.catch_up().await.map(|()| self.snapshot())
    }

    /// Whether a snapshot taken after this call has every commit that any node finished more than `age` ago.
    pub fn is_fresher_than(&self, age: Duration) -> bool {
        self.backend.is_fresher_than(age)
    }

    /// A snapshot of at least `version`, which another node has seen.
    pub async fn reach(&self, version: u64) -> Result<Arc<Metadata>> {
        let known = self.snapshot();
        if known.version >= version { Ok(known) } else { self.catch_up().await }
    }

    /// Applies all of `change` to the latest metadata or, if it fails, none. It runs again if another node wrote first.
    pub async fn update<T>(&self, mut change: impl FnMut(&mut Metadata) -> Result<T>) -> Result<T> {
        let mut pauses = CONFLICT_PAUSES.build();
        loop {
            let mut transaction = self.begin().await;
            let outcome = change(&mut transaction);
            // A refusal too only stands if it was made on the latest version.
            if outcome.is_err() {
                transaction.draft = Metadata::clone(&transaction.base);
            }
            match transaction.commit().await {
                Ok(()) => return outcome,
                Err(error) if error.kind == ErrorKind::MetadataConflict => {
                    tokio::time::sleep(pauses.next().ok_or(error)?).await;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// For a change that must await something. Every other change on this node waits meanwhile, so be brief.
    pub async fn begin(&self) -> Transaction {
        let turn = self.turn.clone().lock_owned().await;
        let base = self.snapshot();
        Transaction { draft: Metadata::clone(&base), base, backend: self.backend.clone(), turn }
    }

    /// Returns the copies as the change left them. Changes that are asked for together share one commit.
    pub async fn change_copies(&self, change: CopyChange) -> Result<ShardCopies> {
        let (answer, answered) = oneshot::channel();
        let is_first = {
            let mut waiting = self.waiting_changes.lock();
            waiting.push((change, answer));
            waiting.len() == 1
        };
        if is_first {
            tokio::spawn(self.clone().commit_waiting_changes());
        }
        answered.await.map_err(|error| Error::internal(error.to_string()))?
    }

    pub(crate) fn new(backend: Arc<dyn Backend>) -> Self {
        Self { backend, turn: Arc::default(), waiting_changes: Arc::default() }
    }

    async fn commit_waiting_changes(self) {
        let mut batch = None;
        let record_all = |metadata: &mut Metadata| {
            let batch = batch.get_or_insert_with(|| std::mem::take(&mut *self.waiting_changes.lock()));
            Ok(batch.iter().map(|(change, _)| metadata.record(change, now_millis())).collect::<Vec<_>>())
        };
        let outcomes = self.update(record_all).await;
        for (place, (_, answer)) in batch.into_iter().flatten().enumerate() {
            _ = answer.send(outcomes.as_ref().map_err(Error::clone).and_then(|outcomes| outcomes[place].clone()));
        }
    }
}

impl Transaction {
    /// Saves the draft, then shows it to readers. Fails with [`ErrorKind::MetadataConflict`] if another node wrote
    /// first, and a new transaction then starts from that node's version.
    pub async fn commit(self) -> Result<()> {
        let Self { base, draft, backend, turn } = self;
        let next = (draft != *base).then(|| Metadata { version: base.version + 1, ..draft });
        // A task of its own, so that a caller who goes away cannot leave readers behind what was saved.
        let commit = tokio::spawn(async move {
            let _turn = turn;
            backend.commit(base, next).await
        });
        commit.await.map_err(|error| Error::internal(error.to_string()))?
    }
}

impl Deref for Transaction {
    type Target = Metadata;

    fn deref(&self) -> &Metadata {
        &self.draft
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut Metadata {
        &mut self.draft
    }
}
