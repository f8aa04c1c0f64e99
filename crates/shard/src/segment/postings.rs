//! Writes postings in tantivy's format.

use std::io;

use shardfold_model::Result;
use tantivy::columnar::{Column, ColumnType, ColumnarReader, StrColumn};
use tantivy::postings::FieldSerializer;

use crate::schema;

/// A document, and a position in it.
pub(super) type Occurrence = (u32, u32);

/// The postings of keywords are their columns turned around, which needs no hashing and no comparison of terms.
pub(super) fn write_keywords(output: &mut FieldSerializer, columns: &ColumnarReader) -> Result<()> {
    for (name, column) in columns.iter_columns()? {
        if column.column_type() != ColumnType::Str || name == schema::NESTED_PATH {
            continue;
        }
        let Some::<StrColumn>(column) = column.open()?.into() else { continue };
        let (ends, docs) = docs_by_ordinal(column.ords(), column.num_terms());
        let mut key = schema::column_term_prefix(&name);
        let (prefix_len, mut start) = (key.len(), 0);
        let mut terms = column.dictionary().stream()?;
        for end in ends {
            terms.advance();
            key.truncate(prefix_len);
            key.extend_from_slice(terms.key());
            if end > start {
                output.new_term(&key, end - start, false)?;
                docs[start as usize..end as usize].iter().for_each(|&doc| output.write_doc(doc, 0, &[]));
                output.close_term()?;
            }
            start = end;
        }
    }
    Ok(())
}

/// Terms must come in the order of their keys, and `occurrences` must ascend.
pub(super) fn write_token(output: &mut FieldSerializer, key: &[u8], occurrences: &[Occurrence]) -> io::Result<()> {
    let by_doc = || occurrences.chunk_by(|left, right| left.0 == right.0);
    output.new_term(key, by_doc().count() as u32, true)?;
    let mut steps = Vec::new();
    for in_doc in by_doc() {
        let mut previous = 0;
        steps.clear();
        steps.extend(in_doc.iter().map(|&(_, position)| position - std::mem::replace(&mut previous, position)));
        output.write_doc(in_doc[0].0, steps.len() as u32, &steps);
    }
    output.close_term()
}

/// A counting sort: where each ordinal's documents end, and the documents.
fn docs_by_ordinal(column: &Column<u64>, terms: usize) -> (Vec<u32>, Vec<u32>) {
    let mut ordinals = vec![0; column.values.num_vals() as usize];
    column.values.get_range(0, &mut ordinals);
    let mut next = vec![0; terms];
    for &ordinal in &ordinals {
        next[ordinal as usize] += 1;
    }
    let mut total = 0;
    for count in &mut next {
        total += std::mem::replace(count, total);
    }

    let mut owners: Vec<u32> = (0..total).collect();
    column.index.select_batch_in_place(0, &mut owners);
    let mut docs = vec![0; ordinals.len()];
    for doc in owners {
        for row in column.index.value_row_ids(doc) {
            let slot = &mut next[ordinals[row as usize] as usize];
            docs[*slot as usize] = doc;
            *slot += 1;
        }
    }
    (next, docs)
}
