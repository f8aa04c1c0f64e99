//! Dynamic mapping: adds the fields that a document brings.

use hashbrown::HashSet;
use serde_json::value::RawValue;

use super::reader::{MAX_ARRAY_DEPTH, Reader, Strictness, Unmapped, arrays_too_deep};
use crate::Result;
use crate::mapping::dynamic::Detected;
use crate::mapping::{Mapping, child_path};
use crate::raw::{self, Raw};

/// `mapping` with the fields of `source` added dynamically, or `None` if it needs none. Fails, adding nothing, if
/// the document would still be refused.
pub fn grow_mapping(mapping: &Mapping, source: &[u8]) -> Result<Option<Mapping>> {
    let mut grown = None;
    // A round maps one more level of objects, so the limits on depth and fields end the loop.
    loop {
        let current = grown.as_ref().unwrap_or(mapping);
        let (_, unmapped) = Reader::read(current, "", source, Strictness::Refuse)?;
        if unmapped.is_empty() {
            return Ok(grown);
        }
        grown = Some(with_unmapped(current, &unmapped)?);
    }
}

fn with_unmapped(mapping: &Mapping, unmapped: &[Unmapped]) -> Result<Mapping> {
    let (mut paths, mut seen, mut fields) = (HashSet::new(), HashSet::new(), Vec::new());
    for Unmapped { parent, name, value } in unmapped {
        let key = (parent.path.as_str(), name.as_str());
        paths.insert(key);
        mapping.settings().check_field_count(paths.len())?;
        // Every kind of value in an array asks for its mapping, so that `[1, 2.5]` is refused and not truncated.
        let mut add = |detected| {
            if seen.insert((key, detected)) {
                fields.push((
                    child_path(&parent.path, name),
                    mapping.dynamic_rules.definition(&parent.path, name, detected),
                ));
            }
        };
        match value {
            Some(value) => detect(mapping, value, 0, &mut add)?,
            None => add(Detected::Object),
        }
    }
    mapping.with_fields(fields.into_iter())
}

fn detect(mapping: &Mapping, value: &RawValue, depth: usize, found: &mut impl FnMut(Detected)) -> Result<()> {
    match Raw::of(value)? {
        Raw::Null => {}
        Raw::Object => found(Detected::Object),
        Raw::Scalar(scalar) => found(mapping.dynamic_rules.detect(&scalar)),
        Raw::Array if depth == MAX_ARRAY_DEPTH => return Err(arrays_too_deep()),
        Raw::Array => raw::items(value)?.into_iter().try_for_each(|item| detect(mapping, item, depth + 1, found))?,
    }
    Ok(())
}
