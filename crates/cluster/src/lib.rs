//! The control plane: the metadata store, membership, the allocation of shards and the scheduler.

mod alias;
mod control;
mod copies;
mod definitions;
mod deletion;
mod file;
mod identity;
mod index;
mod member;
mod membership;
mod metadata;
mod resolve;
mod restore;
mod rights;
mod scheduler;
mod settings;
mod store;
mod system;
mod template;

pub use alias::{Alias, AliasAction, AliasChange};
pub use control::ControlPlane;
pub use copies::{Assignment, CopyChange, CopyEvent, Failure, ShardCopies};
pub use definitions::{Definition, Definitions};
pub use deletion::{Deletion, Motive};
pub use index::{IndexMetadata, IndexSpec};
pub use member::{Addresses, Member, NodeId, Presence, Profile, Roles};
pub use membership::{LEASE, Membership};
pub use metadata::Metadata;
pub use resolve::{IndicesOptions, Target};
pub use restore::{SavedIndex, SavedSetup};
pub use rights::{Grant, Identity, Right, Rights};
pub use scheduler::{Job, JobSource, Scheduler};
pub use settings::{ClusterSettings, IndexSettings, Settings};
pub use store::{MetadataStore, Transaction};
pub use system::check_system_access;
pub use template::{Template, TemplateKind};
