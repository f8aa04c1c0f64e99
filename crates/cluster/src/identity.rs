//! Which node a data directory is, and which cluster it belongs to.

use std::path::Path;

use serde::{Deserialize, Serialize};
use shardfold_model::Result;

use crate::{NodeId, file};

const IDENTITY_FILE: &str = "node.json";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub node: NodeId,
    /// The uuid of the cluster on etcd that it has joined.
    pub cluster: Option<String>,
}

impl Identity {
    /// Gives a directory without one a new identity.
    pub fn of(directory: &Path) -> Result<Self> {
        if let Some(identity) = file::read(&directory.join(IDENTITY_FILE))? {
            return Ok(identity);
        }
        let identity = Self { node: NodeId::random(), cluster: None };
        identity.save(directory)?;
        Ok(identity)
    }

    pub fn save(&self, directory: &Path) -> Result<()> {
        file::replace(&directory.join(IDENTITY_FILE), self)
    }
}
