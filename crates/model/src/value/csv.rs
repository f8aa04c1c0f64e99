//! Values as the cells of a CSV file.

use serde::Serialize;

use crate::Result;

/// A spreadsheet runs a cell that starts with one of these.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// Null is empty, and text that a spreadsheet would run gets a `'` before it.
pub fn csv_cell(value: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string(value)?;
    Ok(match json.as_bytes() {
        b"null" => String::new(),
        [b'"', ..] => inert(serde_json::from_str(&json)?),
        _ => json,
    })
}

fn inert(text: String) -> String {
    if text.starts_with(FORMULA_STARTS) { format!("'{text}") } else { text }
}
