//! Where a field's values are inside a segment. Names derive from paths, so a mapping grows without reindexing.
//!
//! | Field | Column [`column_name`] | Postings |
//! |---|---|---|
//! | `StoredKind::Int` | whole numbers | none |
//! | `StoredKind::Float` | floats | none |
//! | keyword, ip, join, [`ID`], [`ROUTING`] | ordinals | beside the column |
//! | text | the number of tokens, for every document that has the field | [`TEXT`] |

use std::borrow::Cow;
use std::sync::LazyLock;

use tantivy::schema::{Field, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};

/// The one inverted index of all text fields, with frequencies and positions.
pub const TEXT: Field = Field::from_field_id(0);

/// The positions left unused between two values of a text field, so that phrases do not cross them.
pub const POSITION_GAP: u32 = 100;

/// The path, and the column, of top-level documents' ids.
pub const ID: &str = "_id";
/// The path, and the column, of the routing that top-level documents were given.
pub const ROUTING: &str = "_routing";

// These columns have one whole number for every document; a nested object has those of its top-level document.
pub const VERSION: &str = "_version";
pub const SEQ_NO: &str = "_seq_no";
pub const PRIMARY_TERM: &str = "_primary_term";
pub const ARRIVAL: &str = shardfold_model::index::ARRIVAL_FIELD;
/// Where the document is among its segment's sources.
pub(crate) const SOURCE_ROW: &str = "\u{1}source";

/// The column of each nested object's path.
pub(crate) const NESTED_PATH: &str = "\u{1}nested";

/// The path itself, with the character escaped that starts a hidden name. A mapping allows no NUL, which ends a name.
pub fn column_name(path: &str) -> Cow<'_, str> {
    if path.contains('\u{1}') { path.replace('\u{1}', "\u{1}1").into() } else { path.into() }
}

/// What the key of every token of a text field starts with in [`TEXT`].
pub(crate) fn token_prefix(column: &str) -> Vec<u8> {
    [column.as_bytes(), b"\0"].concat()
}

pub(crate) fn tantivy_schema() -> Schema {
    static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
        let mut schema = Schema::builder();
        let indexing = TextFieldIndexing::default()
            .set_fieldnorms(false)
            .set_index_option(IndexRecordOption::WithFreqsAndPositions);
        schema.add_text_field("text", TextOptions::default().set_indexing_options(indexing));
        schema.build()
    });
    SCHEMA.clone()
}
