//! Where a field's values are inside a segment. Names derive from paths, so a mapping grows without reindexing.
//!
//! | Field | Column [`column_name`] | Postings |
//! |---|---|---|
//! | `StoredKind::Int` | `I64` | none |
//! | `StoredKind::Float` | `F64` | none |
//! | keyword, ip, join, [`ID`], [`ROUTING`] | `Str` | [`KEYWORDS`] |
//! | text | `I64`: the number of tokens, for every document that has the field | [`TEXT`] |

use std::borrow::Cow;
use std::sync::LazyLock;

use shardfold_model::mapping::{self, FieldType};
use tantivy::Term;
use tantivy::schema::{Field, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};

/// Postings that list documents only.
pub const KEYWORDS: Field = Field::from_field_id(0);
/// Postings with frequencies and positions.
pub const TEXT: Field = Field::from_field_id(1);

/// The positions left unused between two values of a text field, so that phrases do not cross them.
pub const POSITION_GAP: u32 = 100;

/// The path, and the column, of top-level documents' ids.
pub const ID: &str = "_id";
/// The path, and the column, of the routing that top-level documents were given.
pub const ROUTING: &str = "_routing";

// These `I64` columns have one value for every document; a nested object has those of its top-level document.
pub const VERSION: &str = "_version";
pub const SEQ_NO: &str = "_seq_no";
pub const PRIMARY_TERM: &str = "_primary_term";
pub const ARRIVAL: &str = shardfold_model::index::ARRIVAL_FIELD;

/// The `Str` column of each nested object's path.
pub(crate) const NESTED_PATH: &str = "\u{1}nested";

/// The path itself, with the character escaped that starts a hidden name. A mapping allows no NUL, which ends a name.
pub fn column_name(path: &str) -> Cow<'_, str> {
    if path.contains('\u{1}') { path.replace('\u{1}', "\u{1}1").into() } else { path.into() }
}

/// Which postings hold the terms of `field`, if any do.
pub fn postings_field(field: &mapping::Field) -> Option<Field> {
    match field.field_type {
        FieldType::Text => Some(TEXT),
        FieldType::Keyword | FieldType::Ip | FieldType::Join => Some(KEYWORDS),
        _ => None,
    }
}

/// What every key of `path` in a term dictionary starts with. The rest of a key is the value or token.
pub fn term_prefix(path: &str) -> Vec<u8> {
    column_term_prefix(&column_name(path))
}

/// `postings` is [`KEYWORDS`] or [`TEXT`].
pub fn term(postings: Field, path: &str, value: &str) -> Term {
    Term::from_field_bytes(postings, &[&term_prefix(path), value.as_bytes()].concat())
}

pub(crate) fn column_term_prefix(column: &str) -> Vec<u8> {
    [column.as_bytes(), b"\0"].concat()
}

pub(crate) fn tantivy_schema() -> Schema {
    static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
        let mut schema = Schema::builder();
        for (name, detail) in
            [("keywords", IndexRecordOption::Basic), ("text", IndexRecordOption::WithFreqsAndPositions)]
        {
            let indexing = TextFieldIndexing::default().set_fieldnorms(false).set_index_option(detail);
            schema.add_text_field(name, TextOptions::default().set_indexing_options(indexing));
        }
        schema.build()
    });
    SCHEMA.clone()
}
