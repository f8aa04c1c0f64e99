//! System indices hold the data of features. Only those features reach them, and only by their full names.

use shardfold_model::index::{SYSTEM_PREFIX, is_system_name};
use shardfold_model::{Error, ErrorKind, Result};

/// Refuses the name of a system index, unless a feature asks.
pub fn check_system_access(name: &str, is_feature: bool) -> Result<()> {
    if is_feature || !is_system_name(name) {
        return Ok(());
    }
    let reason = format!("names that start with [{SYSTEM_PREFIX}] are reserved for system indices; use another name");
    Err(Error::new(ErrorKind::Forbidden, reason).in_index(name))
}
