//! Values as the cells of a CSV file.

use serde::Serialize;

use crate::Result;

/// A spreadsheet runs a cell that starts with one of these.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
/// A spreadsheet that expects another delimiter than the comma starts a cell after these, even between our quotes.
const CELL_BREAKS: [char; 4] = [';', '\t', '\r', '\n'];

/// Null is empty, and text that a spreadsheet would run gets a `'` before it.
pub fn csv_cell(value: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string(value)?;
    Ok(match json.as_bytes() {
        b"null" => String::new(),
        [b'"', ..] => inert(&serde_json::from_str::<String>(&json)?),
        [b'[' | b'{', ..] => inert(&json),
        _ => json,
    })
}

fn inert(text: &str) -> String {
    let mut guarded = String::from(if text.starts_with(['\t', '\r']) { "'" } else { "" });
    for piece in text.split_inclusive(CELL_BREAKS) {
        if piece.trim_start_matches(|letter: char| letter.is_whitespace() || letter == '"').starts_with(FORMULA_STARTS)
        {
            guarded.push('\'');
        }
        guarded.push_str(piece);
    }
    guarded
}
