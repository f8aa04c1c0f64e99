//! Rewrites the live documents of several segments as one.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use shardfold_model::Result;
use tantivy::postings::{FieldSerializer, Postings};
use tantivy::schema::IndexRecordOption;
use tantivy::termdict::TermMerger;
use tantivy::{DocSet, TERMINATED};

use super::Segment;
use super::column::{Column, Rows};
use super::file::Medium;
use super::merge_column::{GONE, Input, gather, merge_column};
use super::postings::write_token;
use super::sources::{BLOCK_BYTES, SourcesWriter};
use super::writer::{NO_TIME, SegmentWriter, SortKey};
use crate::schema;
use crate::snapshot::SegmentView;

pub(crate) struct Merged {
    pub segment: Arc<Segment>,
    /// For each input, where its live documents went.
    pub new_docs: Vec<Vec<u32>>,
}

/// Gives up as soon as `keep_going` fails, which is asked between steps.
pub(crate) fn merge(
    folder: &Path,
    inputs: &[SegmentView],
    time_field: Option<&str>,
    keep_going: impl Fn() -> Result<()>,
) -> Result<Merged> {
    for input in inputs {
        // Damage would otherwise be copied under a fresh checksum.
        input.segment.verify()?;
    }
    let new_docs = renumber(inputs, time_field)?;
    let max_doc = inputs.iter().map(SegmentView::live_docs).sum();
    let mut segment = SegmentWriter::create(folder, Medium::Disk, max_doc)?;
    let source_rows = merge_sources(&segment, inputs, &new_docs, max_doc)?;
    let mut columns: BTreeMap<_, Vec<Input>> = BTreeMap::new();
    for (input, new_docs) in inputs.iter().zip(&new_docs) {
        for layout in input.segment.summary.columns.iter().filter(|layout| layout.name != schema::SOURCE_ROW) {
            let column = layout.open(&input.segment.columns);
            columns.entry((&layout.name, layout.kind())).or_default().push(Input { column, new_docs });
        }
    }
    segment.write_columns(|output| {
        output.add_ints(schema::SOURCE_ROW, source_rows)?;
        columns.iter().try_for_each(|(&(name, kind), inputs)| {
            keep_going()?;
            merge_column(output, name, kind, inputs, max_doc)
        })
    })?;
    let segment = segment.finish(time_field, |output| merge_text(output, inputs, &new_docs))?;
    Ok(Merged { segment, new_docs })
}

/// Orders the live top-level documents, each with its nested objects before it.
fn renumber(inputs: &[SegmentView], time_field: Option<&str>) -> Result<Vec<Vec<u32>>> {
    let mut sorted_inputs = Vec::new();
    for (place, input) in inputs.iter().enumerate() {
        let (segment, nesting) = (&input.segment, input.segment.nesting()?);
        let times = time_field.and_then(|path| segment.column(&schema::column_name(path)));
        let mut times = times.map(Column::reader).transpose()?;
        let mut arrivals = segment.required(schema::ARRIVAL)?.values().cursor()?;
        let top_level =
            (0..segment.max_doc()).filter(move |&doc| nesting.is_none_or(|nesting| nesting.is_top_level(doc)));
        // Boxed, because the heap moves its iterators.
        sorted_inputs.push(Box::new(top_level.filter(|&doc| input.is_live(doc)).map(move |doc| {
            let time = times.as_mut().and_then(|times| times.first(doc)).unwrap_or(NO_TIME);
            let key: SortKey = (time, arrivals.get(doc as usize).cast_unsigned());
            (key, place, nesting.map_or(doc..doc + 1, |nesting| nesting.block(doc)))
        })));
    }
    let mut new_docs: Vec<_> = inputs.iter().map(|input| vec![GONE; input.segment.max_doc() as usize]).collect();
    let mut unused = 0..;
    for (_, place, block) in sorted_inputs.into_iter().kmerge_by(|left, right| (left.0, left.1) < (right.0, right.1)) {
        block.zip(&mut unused).for_each(|(doc, new_doc)| new_docs[place][doc as usize] = new_doc);
    }
    Ok(new_docs)
}

/// Returns the column of the sources' rows.
fn merge_sources(segment: &SegmentWriter, inputs: &[SegmentView], new_docs: &[Vec<u32>], max_doc: u32) -> Result<Rows> {
    let mut output = SourcesWriter::new(segment)?;
    let (mut columns, mut new_rows) = (Vec::new(), Vec::<Vec<u32>>::new());
    for (input, new_docs) in inputs.iter().zip(new_docs) {
        let column = input.segment.required(schema::SOURCE_ROW)?;
        let len = column.values().max() as u32 + 1;
        // Copying small inputs would leave blocks too short to compress well.
        new_rows.push(if input.deleted == 0 && input.segment.disk_bytes() > 4 * BLOCK_BYTES as u64 {
            output.stack(input.segment.reader.get_store_reader(0)?, len)?.collect()
        } else {
            let mut is_live = vec![false; len as usize];
            for (doc, row) in (0..).zip(column.values().to_vec(|row| row as u32)?) {
                is_live[row as usize] = input.is_live(doc);
            }
            let copy = |(row, is_live)| match is_live {
                true => output.push(&input.segment.stored_source(row)?, &mut []),
                false => Ok(GONE),
            };
            (0..).zip(is_live).map(copy).collect::<Result<_>>()?
        });
        columns.push(Input { column, new_docs });
    }
    output.finish()?;
    gather(&columns, max_doc, |input, row| new_rows[input][row as usize].into())
}

fn merge_text(output: &mut FieldSerializer, inputs: &[SegmentView], new_docs: &[Vec<u32>]) -> Result<()> {
    let readers: Vec<_> = inputs.iter().map(|input| input.segment.text()).collect::<Result<_>>()?;
    let mut terms = TermMerger::new(readers.iter().map(|reader| reader.terms().stream()).collect::<Result<_, _>>()?);
    let (mut occurrences, mut positions) = (Vec::new(), Vec::new());
    while terms.advance() {
        occurrences.clear();
        for (input, term) in terms.current_segment_ords_and_term_infos() {
            let mut postings =
                readers[input].read_postings_from_terminfo(&term, IndexRecordOption::WithFreqsAndPositions)?;
            while postings.doc() != TERMINATED {
                let doc = new_docs[input][postings.doc() as usize];
                if doc != GONE {
                    postings.positions(&mut positions);
                    occurrences.extend(positions.iter().map(|&position| (doc, position)));
                }
                postings.advance();
            }
        }
        if !occurrences.is_empty() {
            occurrences.sort();
            write_token(output, terms.key(), &occurrences)?;
        }
    }
    Ok(())
}
