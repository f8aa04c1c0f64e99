//! The `grants` of a user or a key, as a request gives them.

use serde_json::Value;
use shardfold_cluster::{Grant, Right};
use shardfold_model::json::{Object, choose};
use shardfold_model::{Error, Result};

/// Every node holds all grants in memory, and a request reads its caller's.
const MAX_JSON_BYTES: usize = 4096;

const RIGHTS: &[(&str, Right)] =
    &[("monitor", Right::Monitor), ("read", Right::Read), ("write", Right::Write), ("admin", Right::Admin)];

/// Consumes `grants`.
pub(crate) fn parse(body: &mut Object) -> Result<Option<Vec<Grant>>> {
    let Some(given) = body.optional::<Vec<&Value>>("grants")? else { return Ok(None) };
    let grants: Vec<Grant> = given.into_iter().map(parse_one).collect::<Result<_>>()?;
    if serde_json::to_vec(&grants)?.len() > MAX_JSON_BYTES {
        return Err(Error::illegal_argument(format!("[grants] may have {MAX_JSON_BYTES} bytes; use wildcards")));
    }
    Ok(Some(grants))
}

fn parse_one(json: &Value) -> Result<Grant> {
    let mut grant = Object::new("grants", json)?;
    let (indices, rights) = (grant.required::<Vec<String>>("indices")?, grant.required::<Vec<&str>>("rights")?);
    grant.finish()?;
    if indices.is_empty() || rights.is_empty() {
        return Err(Error::illegal_argument("a grant's [indices] and [rights] must not be empty"));
    }
    // Exclusions and lists mean something in a request. Taken as plain names here, they would mislead.
    let misleads =
        |pattern: &&String| pattern.is_empty() || pattern.starts_with(['-', '_']) || pattern.contains([',', '?']);
    if let Some(pattern) = indices.iter().find(misleads) {
        return Err(Error::illegal_argument(format!(
            "[{pattern}] cannot be granted; list index names, in which [*] stands for any text"
        )));
    }
    Ok(Grant { indices, rights: rights.into_iter().map(|right| choose(right, RIGHTS)).collect::<Result<_>>()? })
}
