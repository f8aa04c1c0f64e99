//! The one check that keeps a deposed primary from acknowledging a write.
//!
//! A write needs every in-sync copy, and the successor is one of them. So a primary that has not heard of its
//! deposition is refused by the successor, and etcd does not let it drop that copy.

use shardfold_cluster::ShardCopies;
use shardfold_model::{Error, ErrorKind, Result};

/// Fails if `copies` show a primary that has followed the one of `epoch`.
pub(super) fn check(epoch: u64, copies: &ShardCopies) -> Result<()> {
    if epoch < copies.epoch {
        let reason = format!("the primary of epoch {epoch} has been deposed; the shard is in epoch {}", copies.epoch);
        return Err(Error::new(ErrorKind::StaleEpoch, reason));
    }
    Ok(())
}
