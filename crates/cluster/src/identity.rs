//! Which node a data directory is, and which cluster it may join.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use shardfold_model::{Error, ErrorKind, Result};

use crate::file::{self, METADATA_FILE};
use crate::{Metadata, MetadataStore, NodeId, ScrubSchedule, note_damage};

pub const INDICES_FOLDER: &str = "indices";
const IDENTITY_FILE: &str = "node.json";
/// More than can have begun since a copy of the metadata was saved. An epoch used twice would make two histories look alike.
const UNSAVED_EPOCHS: u64 = 1000;

pub(crate) struct Directory {
    path: PathBuf,
    identity: Identity,
    /// A single node's metadata, or a member's copy of its cluster's.
    pub saved: Option<Metadata>,
}

#[derive(Serialize, Deserialize)]
struct Identity {
    node: NodeId,
    /// The uuid of the cluster on etcd that it has joined.
    cluster: Option<String>,
}

/// What a data directory holds beside its shards.
pub struct SavedNode {
    pub id: Result<NodeId>,
    pub metadata: Result<Metadata>,
}

impl SavedNode {
    /// `None` if no node has used the directory. Changes nothing.
    pub fn read(directory: &Path) -> Option<Self> {
        let [identity, metadata] = [IDENTITY_FILE, METADATA_FILE].map(|name| directory.join(name));
        (identity.exists() || metadata.exists() || has_indices(directory)).then(|| Self {
            id: file::read_existing(&identity).map(|identity: Identity| identity.node),
            metadata: file::read_existing(&metadata),
        })
    }
}

impl Directory {
    /// Gives a directory without one a new identity, and replaces a damaged file whose content is known elsewhere.
    pub fn open(path: &Path) -> Result<Self> {
        let identity_path = path.join(IDENTITY_FILE);
        let is_damage = |error: &Error| error.kind == ErrorKind::Corrupt;
        let advise = |error: Error, advice: &str| match is_damage(&error) {
            true => Error { reason: format!("{error}; {advice}"), ..error },
            false => error,
        };
        let identity = file::read::<Identity>(&identity_path);
        let is_member = matches!(identity, Ok(Some(Identity { cluster: Some(_), .. })));
        let saved = match file::read::<Metadata>(&path.join(METADATA_FILE)) {
            // Starting afresh would hide the indices, and forget the users.
            Ok(None) if !is_member && has_indices(path) => {
                return Err(refusal(format!(
                    "it has indices but no {METADATA_FILE}; put that back, or empty it and restore a backup"
                )));
            }
            // etcd has the original.
            Err(error) if is_damage(&error) && is_member => {
                note_damage(&error);
                None
            }
            saved => saved.map_err(|error| advise(error, "start on an empty directory, and restore a backup"))?,
        };
        let identity = match identity {
            Ok(Some(identity)) => identity,
            Ok(None) if saved.is_some() => {
                return Err(refusal(format!(
                    "it has {METADATA_FILE} but no {IDENTITY_FILE}; put that back, or empty it"
                )));
            }
            Ok(None) => {
                let identity = Identity { node: NodeId::random(), cluster: None };
                file::replace(&identity_path, &identity)?;
                identity
            }
            Err(error) => {
                // A single node is the only member in its metadata.
                let single = saved.as_ref().filter(|saved| is_damage(&error) && !saved.is_clustered());
                let Some(node) = single.and_then(|saved| saved.members.keys().next()) else {
                    return Err(advise(error, "start on an empty directory, which replicas or a backup can fill"));
                };
                let identity = Identity { node: node.clone(), cluster: None };
                file::mend(&identity_path, &identity)?;
                identity
            }
        };
        Ok(Self { path: path.to_owned(), identity, saved })
    }

    /// Checks both files on the schedule of the scrub, since damage would otherwise show only when they are needed.
    /// Whoever saves the metadata other than by a commit holds `metadata_path`.
    pub async fn keep_sound(self: Arc<Self>, metadata: MetadataStore, metadata_path: Arc<Mutex<PathBuf>>) {
        let mut schedule = ScrubSchedule::new(metadata.watch());
        while schedule.wait().await {
            let (this, metadata_path, latest) = (self.clone(), metadata_path.clone(), metadata.begin().await);
            let mend = move || {
                let identity = file::mend(&this.path.join(IDENTITY_FILE), &this.identity);
                identity.and(file::mend(&metadata_path.lock(), &*latest))
            };
            if let Ok(Err(error)) = tokio::task::spawn_blocking(mend).await {
                tracing::error!(%error, "cannot replace a damaged file");
            }
        }
    }

    pub fn node(&self) -> &NodeId {
        &self.identity.node
    }

    pub fn metadata_path(&self) -> PathBuf {
        self.path.join(METADATA_FILE)
    }

    pub fn check_single(&self) -> Result<()> {
        match &self.identity.cluster {
            Some(cluster) => Err(refusal(format!("it belongs to the cluster [{cluster}]; start it with --etcd"))),
            None => Ok(()),
        }
    }

    /// The first metadata for an empty etcd.
    pub fn seed(&self, may_reseed: bool) -> Result<Metadata> {
        let mut seed = match (&self.identity.cluster, &self.saved) {
            (None, None) => Metadata::founded(),
            (None, Some(single)) => single.clone(),
            (Some(_), Some(copy)) if may_reseed => {
                let mut seed = copy.clone();
                let shards = seed.indices.values_mut().flat_map(|index| &mut Arc::make_mut(index).copies);
                shards.for_each(|copies| copies.epoch += UNSAVED_EPOCHS);
                seed
            }
            (Some(cluster), copy) => {
                return Err(refusal(format!(
                    "it belongs to the cluster [{cluster}], and etcd holds none; check --etcd and --etcd-prefix; if etcd \
                     has lost its data, start the node with the highest version of the metadata (this one has {}) \
                     with --reseed-etcd",
                    copy.as_ref().map_or(0, |copy| copy.version)
                )));
            }
        };
        seed.seeded_from.push(seed.version);
        Ok(Metadata { version: seed.version + 1, ..seed })
    }

    /// Refuses a cluster that is not this directory's own, or that has forgotten what the directory knows.
    pub fn check_joinable(&self, cluster: &Metadata) -> Result<()> {
        let uuid = &cluster.cluster_uuid;
        if let Some(own) = self.identity.cluster.as_ref().filter(|own| *own != uuid) {
            return Err(refusal(format!(
                "it belongs to the cluster [{own}], and etcd holds another, [{uuid}]; check --etcd and --etcd-prefix, or \
                 give the node an empty directory"
            )));
        }
        let Some(saved) = &self.saved else { return Ok(()) };
        if saved.cluster_uuid != *uuid {
            let is_blank = saved.indices.is_empty()
                && saved.templates == Default::default()
                && saved.definitions.0.values().all(|named| named.is_empty());
            return is_blank.then_some(()).ok_or_else(|| {
                refusal(format!(
                    "it holds a single node's data, and etcd already holds the cluster [{uuid}]; such a directory can only \
                     become the first node of a new cluster"
                ))
            });
        }
        // The last version that etcd shares with the history that the directory has followed.
        let shared = cluster.seeded_from.get(saved.seeded_from.len()).copied().unwrap_or(cluster.version);
        if saved.version > shared || !cluster.seeded_from.starts_with(&saved.seeded_from) {
            return Err(refusal(format!(
                "it has seen version {} of the metadata, and etcd holds an older or another history; to keep this \
                 node's, stop all nodes, empty the prefix in etcd and start this one first, with --reseed-etcd; to give \
                 it up, delete its {METADATA_FILE}",
                saved.version
            )));
        }
        Ok(())
    }

    pub fn bind(&mut self, cluster: &Metadata) -> Result<()> {
        self.identity.cluster = Some(cluster.cluster_uuid.clone());
        file::replace(&self.path.join(IDENTITY_FILE), &self.identity)?;
        file::replace(&self.metadata_path(), cluster)
    }
}

fn has_indices(directory: &Path) -> bool {
    directory.join(INDICES_FOLDER).read_dir().is_ok_and(|mut entries| entries.next().is_some())
}

fn refusal(reason: String) -> Error {
    Error::illegal_argument(reason)
}
