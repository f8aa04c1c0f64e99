//! Starts and stops a node's part in its cluster.

use std::path::Path;
use std::sync::Arc;

use shardfold_model::{Error, Result};

use crate::file::MetadataFile;
use crate::identity::Identity;
use crate::{Member, Membership, Metadata, MetadataStore, Profile, Scheduler};

pub struct ControlPlane {
    pub metadata: MetadataStore,
    pub membership: Membership,
    pub scheduler: Scheduler,
}

impl ControlPlane {
    /// A cluster of one, whose metadata is a file. The caller must have locked the directory.
    pub async fn single(directory: &Path, profile: Profile) -> Result<Self> {
        let identity = Identity::of(directory)?;
        if let Some(cluster) = identity.cluster {
            return Err(Error::illegal_argument(format!(
                "it belongs to the cluster [{cluster}]; start it with --etcd"
            )));
        }
        let own = Arc::new(Member::new(identity.node, profile));
        let metadata = MetadataStore::new(Arc::new(MetadataFile::open(directory)?));
        let admit = |metadata: &mut Metadata| {
            metadata.members.insert(own.id.clone(), own.clone());
            metadata.controller = Some(own.id.clone());
            Arc::make_mut(&mut metadata.settings).transient = Default::default();
            for index in metadata.indices.values_mut() {
                Arc::make_mut(index).copies.iter_mut().for_each(|copies| copies.appoint(own.id.clone()));
            }
            Ok(())
        };
        metadata.update(admit).await?;
        let membership = Membership { own, metadata: metadata.clone() };
        Ok(Self { metadata, scheduler: Scheduler::new(membership.clone()), membership })
    }

    /// Stops this node's jobs and hands over its primaries. It still answers until it leaves.
    pub async fn hand_over(&self) {
        self.scheduler.stop().await;
    }
}
