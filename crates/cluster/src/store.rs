//! Readers take snapshots without waiting; writers take turns.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use async_trait::async_trait;
use shardfold_model::{Error, Result};
use tokio::sync::{Mutex, OwnedMutexGuard, watch};

use crate::Metadata;
use crate::metadata::new_uuid;

/// Where metadata is kept.
#[async_trait]
pub trait MetadataBackend: Send + Sync {
    async fn load(&self) -> Result<Option<Metadata>>;

    /// Durably replaces the version before `next`. A backend that several nodes share must fail if it holds another.
    async fn save(&self, next: Arc<Metadata>) -> Result<()>;
}

pub struct MetadataStore {
    current: watch::Sender<Arc<Metadata>>,
    backend: Arc<Mutex<Box<dyn MetadataBackend>>>,
}

/// A private copy of the latest metadata, and the sole right to replace it. Dropping it changes nothing.
pub struct Transaction {
    draft: Metadata,
    current: watch::Sender<Arc<Metadata>>,
    backend: OwnedMutexGuard<Box<dyn MetadataBackend>>,
}

impl MetadataStore {
    /// Founds a new cluster if the backend is empty.
    pub async fn open(backend: impl MetadataBackend + 'static) -> Result<Self> {
        let metadata = match backend.load().await? {
            Some(metadata) => Arc::new(metadata),
            None => {
                let founded = Arc::new(Metadata { cluster_uuid: new_uuid(), ..Metadata::default() });
                backend.save(founded.clone()).await?;
                founded
            }
        };
        Ok(Self { current: watch::Sender::new(metadata), backend: Arc::new(Mutex::new(Box::new(backend))) })
    }

    pub fn snapshot(&self) -> Arc<Metadata> {
        self.current.borrow().clone()
    }

    pub fn watch(&self) -> watch::Receiver<Arc<Metadata>> {
        self.current.subscribe()
    }

    pub async fn begin(&self) -> Transaction {
        let backend = self.backend.clone().lock_owned().await;
        Transaction { draft: Metadata::clone(&self.snapshot()), current: self.current.clone(), backend }
    }

    /// Applies all of `change` or, if it fails, none.
    pub async fn update<T>(&self, change: impl FnOnce(&mut Metadata) -> Result<T>) -> Result<T> {
        let mut transaction = self.begin().await;
        let outcome = change(&mut transaction)?;
        transaction.commit().await?;
        Ok(outcome)
    }
}

impl Transaction {
    /// Saves the draft, then shows it to readers.
    pub async fn commit(self) -> Result<()> {
        let Self { mut draft, current, backend } = self;
        if draft == **current.borrow() {
            return Ok(());
        }
        draft.version += 1;
        let next = Arc::new(draft);
        // A task of its own, so that a caller who goes away cannot leave readers behind what was saved.
        let publish = tokio::spawn(async move {
            backend.save(next.clone()).await?;
            current.send_replace(next);
            Ok(())
        });
        publish.await.map_err(|error| Error::internal(error.to_string()))?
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
