//! Rewrites the live documents of several segments as one.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use shardfold_model::Result;
use tantivy::columnar::{MergeRowOrder, RowAddr, ShuffleMergeOrder, StackMergeOrder, merge_columnar};
use tantivy::directory::{OwnedBytes, TerminatingWrite};
use tantivy::fastfield::{AliveBitSet, write_alive_bitset};
use tantivy::index::SegmentComponent;
use tantivy::postings::{FieldSerializer, Postings};
use tantivy::schema::IndexRecordOption;
use tantivy::termdict::TermMerger;
use tantivy::{BitSet, DocSet, TERMINATED};

use super::Segment;
use super::postings::write_token;
use super::sources::{BLOCK_BYTES, Sources, SourcesWriter};
use super::writer::{NO_TIME, SegmentWriter, SortKey, time_column};
use crate::disk::storage_error;
use crate::schema;
use crate::snapshot::SegmentView;

/// Stands for a document or a row that the merge dropped.
const GONE: u32 = u32::MAX;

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
        input.segment.file.verify(input.segment.reader.index())?;
    }
    let order = sorted_docs(inputs, time_field)?;
    let mut new_docs: Vec<_> = inputs.iter().map(|input| vec![GONE; input.segment.max_doc() as usize]).collect();
    for (new_doc, old) in (0..).zip(&order) {
        new_docs[old.segment_ord as usize][old.row_id as usize] = new_doc;
    }
    let segment = SegmentWriter::create(folder, order.len() as u32)?;
    merge_sources(&segment, inputs, &order)?;
    keep_going()?;
    merge_columns(&segment, inputs, order)?;
    keep_going()?;
    let segment = segment.finish(time_field, |output| merge_text(output, inputs, &new_docs))?;
    Ok(Merged { segment, new_docs })
}

/// Orders top-level documents, each with its nested objects before it.
fn sorted_docs(inputs: &[SegmentView], time_field: Option<&str>) -> Result<Vec<RowAddr>> {
    let mut blocks: Vec<(SortKey, u32, Range<u32>)> = Vec::new();
    for (segment_ord, input) in (0..).zip(inputs) {
        let times = time_column(&input.segment.columns, time_field)?;
        let arrivals = input.segment.required_ints(schema::ARRIVAL)?;
        let mut next = 0;
        while next < input.segment.max_doc() {
            let block = input.segment.block(next)?;
            next = block.end;
            let doc = next - 1;
            if input.is_live(doc) {
                let time = times.as_ref().and_then(|times| times.first(doc)).unwrap_or(NO_TIME);
                blocks.push(((time, arrivals.values.get_val(doc).cast_unsigned()), segment_ord, block));
            }
        }
    }
    // The stable sort finds the inputs' runs and merges them.
    blocks.sort_by_key(|&(key, ..)| key);
    let docs = |(_, segment_ord, block): (_, _, Range<u32>)| block.map(move |row_id| RowAddr { segment_ord, row_id });
    Ok(blocks.into_iter().flat_map(docs).collect())
}

fn merge_sources(segment: &SegmentWriter, inputs: &[SegmentView], order: &[RowAddr]) -> Result<()> {
    let mut output = SourcesWriter::new(segment)?;
    let mut rows_by_doc = Vec::new();
    for input in inputs {
        let sources = Sources::open(&input.segment.reader)?;
        let old_rows: Vec<u32> = (0..input.segment.max_doc()).map(|doc| sources.row(doc)).collect();
        // Copying small inputs would leave blocks too short to compress well.
        let new_rows = if input.deleted == 0 && input.segment.disk_bytes > 4 * BLOCK_BYTES as u64 {
            output.stack(sources)?
        } else {
            let mut is_live = vec![false; sources.len() as usize];
            for (doc, &row) in (0..).zip(&old_rows) {
                is_live[row as usize] = input.is_live(doc);
            }
            let copy = |(row, is_live)| if is_live { output.push(&sources.at_row(row)?) } else { Ok(GONE) };
            (0..).zip(is_live).map(copy).collect::<Result<_>>()?
        };
        rows_by_doc.push(old_rows.into_iter().map(|row| new_rows[row as usize]).collect::<Vec<_>>());
    }
    output.finish(segment, order.iter().map(|old| rows_by_doc[old.segment_ord as usize][old.row_id as usize]))
}

fn merge_columns(segment: &SegmentWriter, inputs: &[SegmentView], order: Vec<RowAddr>) -> Result<()> {
    let columns: Vec<_> = inputs.iter().map(|input| &input.segment.columns).collect();
    let is_stacked =
        inputs.iter().all(|input| input.deleted == 0) && order.is_sorted_by_key(|old| (old.segment_ord, old.row_id));
    let order = if is_stacked {
        MergeRowOrder::from(StackMergeOrder::stack(&columns))
    } else {
        let live = inputs.iter().map(|input| Ok(alive_bitset(input)?.map(|live| live.bitset().clone())));
        ShuffleMergeOrder { new_row_id_to_old_row_id: order, alive_bitsets: live.collect::<Result<_>>()? }.into()
    };
    let mut part = segment.part(SegmentComponent::FastFields)?;
    merge_columnar(&columns, &[], order, &mut part)?;
    Ok(part.terminate()?)
}

fn alive_bitset(input: &SegmentView) -> Result<Option<AliveBitSet>> {
    if input.deleted == 0 {
        return Ok(None);
    }
    let mut live = BitSet::with_max_value_and_full(input.segment.max_doc());
    input.deleted_docs().for_each(|doc| live.remove(doc));
    let mut bytes = Vec::new();
    write_alive_bitset(&live, &mut bytes)?;
    Ok(Some(AliveBitSet::open(OwnedBytes::new(bytes))))
}

fn merge_text(output: &mut FieldSerializer, inputs: &[SegmentView], new_docs: &[Vec<u32>]) -> Result<()> {
    let readers = inputs.iter().map(|input| input.segment.reader.inverted_index(schema::TEXT).map_err(storage_error));
    let readers = readers.collect::<Result<Vec<_>>>()?;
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
