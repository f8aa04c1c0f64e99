//! A single node's metadata: one JSON file, replaced atomically.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use shardfold_model::{Error, ErrorKind, Result};

use crate::{Metadata, MetadataBackend};

const FORMAT: u32 = 1;
const FILE_NAME: &str = "metadata.json";
const DRAFT_NAME: &str = "metadata.json.new";

pub struct MetadataFile {
    directory: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Envelope<M> {
    format: u32,
    metadata: M,
}

impl MetadataFile {
    /// The directory must exist.
    pub fn in_directory(directory: impl Into<PathBuf>) -> Self {
        Self { directory: directory.into() }
    }
}

#[async_trait]
impl MetadataBackend for MetadataFile {
    async fn load(&self) -> Result<Option<Metadata>> {
        let path = self.directory.join(FILE_NAME);
        match fs::read(&path) {
            Ok(bytes) => decode(&bytes)
                .map(Some)
                .map_err(|error| Error::new(ErrorKind::Corrupt, format!("cannot read {}: {error}", path.display()))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    async fn save(&self, next: Arc<Metadata>) -> Result<()> {
        let directory = self.directory.clone();
        let saved = tokio::task::spawn_blocking(move || replace(&directory, &next));
        saved.await.map_err(|error| Error::internal(error.to_string()))?
    }
}

fn decode(bytes: &[u8]) -> Result<Metadata> {
    let envelope: Envelope<&RawValue> = serde_json::from_slice(bytes)?;
    if envelope.format != FORMAT {
        return Err(Error::illegal_argument(format!(
            "its format is {}, and this build reads {FORMAT}",
            envelope.format
        )));
    }
    Ok(serde_json::from_str(envelope.metadata.get())?)
}

fn replace(directory: &Path, metadata: &Metadata) -> Result<()> {
    let bytes = serde_json::to_vec(&Envelope { format: FORMAT, metadata })?;
    check_nesting(&bytes)?;
    let draft = directory.join(DRAFT_NAME);
    let mut file = File::create(&draft)?;
    file.write_all(&bytes)?;
    file.sync_all()?;
    fs::rename(draft, directory.join(FILE_NAME))?;
    Ok(File::open(directory)?.sync_all()?)
}

/// JSON from a request lies deeper here than it did there, and could pass the parser's limit at the next start.
fn check_nesting(bytes: &[u8]) -> Result<()> {
    let parsed = serde_json::from_slice::<serde_json::Value>(bytes);
    parsed.map(drop).map_err(|_| Error::illegal_argument("the definition is nested too deeply to store; flatten it"))
}
