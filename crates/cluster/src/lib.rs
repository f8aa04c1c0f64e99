//! The metadata store: indices, aliases, templates and settings.

mod alias;
mod definitions;
mod deletion;
mod file;
mod index;
mod metadata;
mod resolve;
mod settings;
mod store;
mod system;
mod template;

pub use alias::{Alias, AliasAction};
pub use definitions::{Definition, Definitions};
pub use deletion::Deletion;
pub use file::MetadataFile;
pub use index::{IndexMetadata, IndexSpec};
pub use metadata::Metadata;
pub use resolve::{IndicesOptions, Target};
pub use settings::{ClusterSettings, IndexSettings, Settings};
pub use store::{MetadataBackend, MetadataStore, Transaction};
pub use system::check_system_access;
pub use template::{Template, TemplateKind};
