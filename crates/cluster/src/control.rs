//! Starts and stops a node's part in its cluster.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use shardfold_model::Result;
use shardfold_model::date::now_millis;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::etcd::Session;
use crate::file::{self, MetadataFile};
use crate::identity::Directory;
use crate::membership::Standing;
use crate::{
    DiskReserve, EtcdOptions, LEASE, Member, Membership, Metadata, MetadataStore, Presence, Profile, Scheduler,
    controller,
};

/// How long a starting node waits for etcd.
const ETCD_PATIENCE: Duration = Duration::from_secs(30);
/// Between two saves of a member's copy of the metadata.
const SAVE_PAUSE: Duration = Duration::from_secs(1);

/// The caller must have locked the data directory.
pub struct ControlPlane {
    pub metadata: MetadataStore,
    pub membership: Membership,
    pub scheduler: Scheduler,
    controller: AbortOnDropHandle<()>,
    _reserve_keeper: AbortOnDropHandle<()>,
    _file_keeper: AbortOnDropHandle<()>,
    etcd: Option<(Session, SavedCopy, AbortOnDropHandle<()>)>,
}

/// A member's copy of the metadata, from which an etcd that has lost its data can be filled again.
#[derive(Clone)]
struct SavedCopy {
    metadata: MetadataStore,
    path: Arc<parking_lot::Mutex<PathBuf>>,
}

impl ControlPlane {
    /// A cluster of one, whose metadata is a file.
    pub async fn single(directory: &Path, profile: Profile) -> Result<Self> {
        let reserve = DiskReserve::new(directory);
        let mut directory = Directory::open(directory)?;
        directory.check_single()?;
        let saved = directory.saved.take().unwrap_or_else(Metadata::founded);
        let metadata =
            MetadataStore::new(Arc::new(MetadataFile::new(directory.metadata_path(), saved, reserve.clone())));
        let path = Arc::new(directory.metadata_path().into());
        Self::start(directory, path, profile, metadata, reserve, None).await
    }

    /// Joins the cluster in etcd, or founds it with whatever the directory holds. `check` may refuse the cluster
    /// before anything is written.
    pub async fn join(
        directory: &Path,
        profile: Profile,
        options: &EtcdOptions,
        check: impl Fn(&Metadata) -> Result<()>,
    ) -> Result<Self> {
        let reserve = DiskReserve::new(directory);
        let (mut directory, session) = (Directory::open(directory)?, Session::open(options)?);
        if is_empty(&session).await? {
            let seed = directory.seed(options.reseed)?;
            check(&seed)?;
            session.journal.seed(seed).await?;
        }
        let metadata = MetadataStore::new(Arc::new(session.journal.clone()));
        let cluster = metadata.catch_up().await?;
        directory.check_joinable(&cluster)?;
        check(&cluster)?;
        let standing = session.sit(directory.node().clone(), profile.name.clone()).await?;
        directory.bind(&cluster)?;

        let copy = SavedCopy { metadata: metadata.clone(), path: Arc::new(directory.metadata_path().into()) };
        let mut control = Self::start(directory, copy.path.clone(), profile, metadata, reserve, Some(standing)).await?;
        control.etcd = Some((session, copy.clone(), background(move || copy.clone().keep_fresh())));
        Ok(control)
    }

    /// Stops this node's jobs and hands over its primaries. It still answers until it leaves.
    pub async fn hand_over(&self) {
        self.scheduler.stop().await;
        self.announce(Presence::Stopping).await;
    }

    /// Spares the others the wait for this node's lease to run out.
    pub async fn leave(mut self) {
        self.controller.abort();
        _ = (&mut self.controller).await;
        self.announce(Presence::Left { at_millis: now_millis() }).await;
        let Some((session, copy, _)) = self.etcd else { return };
        copy.save().await;
        _ = timeout(LEASE, session.leave()).await;
    }

    async fn start(
        mut directory: Directory,
        metadata_path: Arc<parking_lot::Mutex<PathBuf>>,
        profile: Profile,
        metadata: MetadataStore,
        reserve: Arc<DiskReserve>,
        standing: Option<Arc<Standing>>,
    ) -> Result<Self> {
        let mut own = Member::new(directory.node().clone(), profile);
        own.ordinal = metadata.snapshot().members.get(&own.id).map_or(0, |was| was.ordinal);
        let mut membership =
            Membership { own: Arc::new(own), metadata: metadata.clone(), reserve: reserve.clone(), standing };
        let admit = |metadata: &mut Metadata| {
            let now = now_millis();
            metadata.observe_leases(&membership.seated(), now);
            metadata.admit_member(membership.own(), now)?;
            metadata.allocate(now);
            Ok(metadata.members[membership.id()].clone())
        };
        membership.own = metadata.update(admit).await?;
        let (member, store) = (membership.clone(), metadata.clone());
        let controller = background(move || controller::run(member.clone()));
        let _reserve_keeper = background(move || reserve.clone().keep(store.clone()));
        directory.saved = None;
        let (directory, store) = (Arc::new(directory), metadata.clone());
        let _file_keeper = background(move || directory.clone().keep_sound(store.clone(), metadata_path.clone()));
        Ok(Self {
            metadata,
            scheduler: Scheduler::start(membership.clone()),
            membership,
            controller,
            _reserve_keeper,
            _file_keeper,
            etcd: None,
        })
    }

    /// If etcd does not answer within a lease, the lease's end has the same effect.
    async fn announce(&self, presence: Presence) {
        if self.etcd.is_none() {
            return;
        }
        let change = |metadata: &mut Metadata| {
            metadata.set_presence(self.membership.id(), presence);
            metadata.allocate(now_millis());
            Ok(())
        };
        if !matches!(timeout(LEASE, self.metadata.update(change)).await, Ok(Ok(()))) {
            tracing::warn!("cannot tell etcd that this node is stopping");
        }
    }
}

impl SavedCopy {
    async fn keep_fresh(self) {
        let mut versions = self.metadata.watch();
        loop {
            self.save().await;
            sleep(SAVE_PAUSE).await;
            _ = versions.changed().await;
        }
    }

    async fn save(&self) {
        let Self { metadata, path } = self.clone();
        let save = move || file::replace(&path.lock(), &metadata.snapshot());
        if let Ok(Err(error)) = tokio::task::spawn_blocking(save).await {
            tracing::warn!(%error, "cannot save this node's copy of the metadata");
        }
    }
}

/// Waits for an etcd that is starting too.
async fn is_empty(session: &Session) -> Result<bool> {
    let deadline = Instant::now() + ETCD_PATIENCE;
    loop {
        match session.journal.is_empty().await {
            Err(error) if session.is_cut_off() && Instant::now() < deadline => {
                tracing::warn!(%error, "waiting for etcd")
            }
            outcome => return outcome,
        }
    }
}

fn background<F>(start: impl FnMut() -> F + Send + 'static) -> AbortOnDropHandle<()>
where
    F: Future<Output = ()> + Send + 'static,
{
    AbortOnDropHandle::new(tokio::spawn(crate::keep_running(start)))
}
