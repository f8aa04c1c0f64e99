//! Opening, replacing, failing and removing the copy.

use std::sync::Arc;

use bytes::Bytes;
use shardfold_cluster::note_damage;
use shardfold_model::index::IndexDefinition;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{CommitFile, CopyReport, CopyState};

use super::{Hosted, Place, ShardCopy};
use crate::shard::{Chore, Shard, Staging};

pub(super) enum Held {
    Closed,
    Open(Arc<Hosted>),
    /// The metadata is to hear of it while the copy has this assignment.
    Failed {
        assignment: Option<u64>,
        error: Error,
    },
    /// For good: the index is deleted, or the node is stopping.
    Retired(Error),
}

impl ShardCopy {
    /// Does not open it.
    pub fn hosted(&self) -> Option<Arc<Hosted>> {
        if let Held::Open(hosted) = &*self.held.read() { Some(hosted.clone()) } else { None }
    }

    pub fn start_chore(self: &Arc<Self>, hosted: &Arc<Hosted>, chore: Chore) {
        let reserve = self.cluster.disk_reserve();
        reserve.make_room(&hosted.shard.definition());
        if chore == Chore::Merge && (reserve.is_given_up() || hosted.shard.damage().is_some()) {
            return;
        }
        let (this, failing) = (self.clone(), hosted.clone());
        hosted.start(chore, move |error| {
            // A merge that finds no room has changed nothing, and can wait.
            if (chore, error.kind) != (Chore::Merge, ErrorKind::DiskFull) {
                this.blame(&failing, error.clone());
            }
        });
    }

    /// `None` if the copy is not assigned to this node.
    pub fn report(&self) -> Option<CopyReport> {
        let (place, hosted) =
            (self.place().ok().filter(|place| place.assignment(self.node()).is_some())?, self.hosted());
        let damage = hosted.as_ref().and_then(|hosted| hosted.shard.damage());
        let state = match &*self.held.read() {
            Held::Open(_) if damage.is_some() => CopyState::Failed(damage?.reason.clone()),
            Held::Open(open) if place.in_sync.contains(self.node()) && !open.shard.is_in_doubt() => CopyState::Started,
            Held::Open(_) | Held::Closed => CopyState::Starting,
            Held::Failed { error, .. } | Held::Retired(error) => CopyState::Failed(error.reason.clone()),
        };
        let figures = hosted.map(|hosted| hosted.shard.stats()).unwrap_or_default();
        Some(CopyReport { index_uuid: self.key.uuid.clone(), shard: self.key.number, state, figures })
    }

    /// Has every later call fail with `why`, and hands over the shard if it was open. Blocks.
    pub fn retire(&self, why: Error) -> Option<Arc<Hosted>> {
        let _folder = self.folder_lock.lock();
        self.replace(Held::Retired(why))
    }

    pub(super) async fn open(self: &Arc<Self>, place: &Place) -> Result<Arc<Hosted>> {
        let definition = place.index.definition.clone();
        if let Some(hosted) = self.hosted() {
            hosted.shard.adopt(&definition);
            return Ok(hosted);
        }
        let is_clustered = place.metadata.is_clustered();
        // A copy that is not in sync need not be there.
        let is_expected = place.in_sync.contains(self.node());
        let opened = self.on_folder(move |this| {
            let known = match &*this.held.read() {
                Held::Open(hosted) => return Ok(hosted.clone()),
                // A single node has no controller to say when to try again.
                Held::Failed { error, .. } if is_clustered => return Err(error.clone()),
                Held::Failed { error, .. } if error.kind == ErrorKind::Corrupt => Some(error.reason.clone()),
                _ => None,
            };
            let opened = Shard::open(this.folder.clone(), definition).map(|shard| this.host(shard));
            if opened.as_ref().is_err_and(|error| Some(&error.reason) == known.as_ref()) {
                return opened;
            }
            opened.as_ref().err().filter(|error| error.kind == ErrorKind::Corrupt).into_iter().for_each(note_damage);
            if is_expected { opened.inspect_err(|error| this.fail(error)) } else { opened }
        });
        opened.await.map_err(|error| match is_clustered && error.kind != ErrorKind::IndexNotFound {
            true => self.unavailable(format_args!("cannot be used: {error}")),
            false => error.in_index(&self.key.index),
        })
    }

    /// Discards whatever the folder holds.
    pub(super) async fn create(self: &Arc<Self>, definition: Arc<IndexDefinition>) -> Result<()> {
        self.cluster.disk_reserve().make_room(&definition);
        let create = |this: &Arc<Self>| {
            this.stop();
            this.staging().remove_shard()?;
            Shard::create(this.folder.clone(), definition).map(|shard| drop(this.host(shard)))
        };
        self.on_folder(move |this| create(this).inspect_err(|error| this.fail(error))).await
    }

    pub(super) async fn remove(self: &Arc<Self>) -> Result<()> {
        self.on_folder(|this| {
            this.stop();
            this.staging().remove_shard()
        })
        .await
    }

    /// Runs a step of a transfer to this copy, which fails if its disk does.
    pub(super) async fn on_staging<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&Arc<Self>, Staging) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let step = |this: &Arc<Self>| {
            job(this, this.staging()).inspect_err(|error| {
                // A wrong checksum is the sender's fault, or the network's.
                if is_damage(error) && error.kind != ErrorKind::Corrupt {
                    this.fail(error);
                }
            })
        };
        let this = self.clone();
        self.workers.disk.run(move || this.with_folder(step)).await
    }

    pub(super) async fn install(
        self: &Arc<Self>,
        place: &Place,
        manifest: Bytes,
        files: Vec<CommitFile>,
    ) -> Result<()> {
        let definition = place.index.definition.clone();
        self.on_staging(move |this, staging| {
            staging.complete(&manifest, &files, &definition)?;
            this.stop();
            staging.replace_shard()?;
            Shard::open(this.folder.clone(), definition).map(|shard| drop(this.host(shard)))
        })
        .await
    }

    /// Gives up the copy if `error` shows that it is damaged and another can take its place. Returns what to tell a
    /// caller.
    pub(super) fn blame(self: &Arc<Self>, hosted: &Arc<Hosted>, error: Error) -> Error {
        // Before the copy is closed, so that damage is counted.
        hosted.shard.damage();
        let is_replaceable = self.place().is_ok_and(|place| place.in_sync.iter().any(|node| node != self.node()));
        if !is_damage(&error) || !is_replaceable {
            return error;
        }
        self.give_up(hosted, error.clone());
        self.unavailable(format_args!("has failed: {error}"))
    }

    /// Fails the copy, unless `hosted` has been replaced already.
    pub fn give_up(self: &Arc<Self>, hosted: &Arc<Hosted>, damage: Error) {
        let (this, hosted) = (self.clone(), hosted.clone());
        tokio::task::spawn_blocking(move || {
            let _folder = this.folder_lock.lock();
            if this.hosted().is_some_and(|open| Arc::ptr_eq(&open, &hosted)) {
                this.fail(&damage);
            }
        });
    }

    /// Blocks.
    fn fail(self: &Arc<Self>, error: &Error) {
        tracing::error!(index = self.key.index, shard = self.key.number, %error, "a copy has failed");
        let assignment = self.place().ok().and_then(|place| place.assignment(self.node()));
        self.replace(Held::Failed { assignment, error: error.clone() }).inspect(|hosted| hosted.shard.stop());
        self.wake();
    }

    fn host(&self, shard: Shard) -> Arc<Hosted> {
        if self.cluster.metadata().is_clustered() {
            shard.keep_log();
        }
        let hosted = Hosted::new(shard, self.workers.clone());
        self.replace(Held::Open(hosted.clone()));
        hosted
    }

    /// Blocks until nothing is writing to the folder.
    fn stop(&self) {
        self.replace(Held::Closed).inspect(|hosted| hosted.shard.stop());
    }

    /// Returns the shard if it was open.
    fn replace(&self, next: Held) -> Option<Arc<Hosted>> {
        if let Held::Open(hosted) = std::mem::replace(&mut *self.held.write(), next) { Some(hosted) } else { None }
    }

    fn staging(&self) -> Staging {
        Staging::beside(&self.folder)
    }

    async fn on_folder<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&Arc<Self>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        self.workers.flushing.run(move || this.with_folder(job)).await
    }

    fn with_folder<T>(self: &Arc<Self>, job: impl FnOnce(&Arc<Self>) -> Result<T>) -> Result<T> {
        let _folder = self.folder_lock.lock();
        if let Held::Retired(why) = &*self.held.read() {
            return Err(why.clone());
        }
        job(self)
    }
}

fn is_damage(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Corrupt | ErrorKind::DiskFull | ErrorKind::Storage)
}
