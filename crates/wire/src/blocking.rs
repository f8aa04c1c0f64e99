//! Work that runs apart from the asynchronous call that wants it.

use shardfold_model::{Error, Result};

/// Runs `work` on a thread of its own, so that other calls go on meanwhile.
pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::internal(error.to_string()))?
}

/// Runs `work` to its end, even if the caller goes away.
pub async fn run_uncancelled<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    tokio::spawn(work).await.map_err(|error| Error::internal(error.to_string()))?
}
