//! Rewrites one column of several segments as one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use shardfold_agg_core::data::counts_to_starts;
use shardfold_model::Result;

use super::column::{AddTerm, Column, ColumnsWriter, Kind, Rows, to_bits};

/// Stands for a document, a row or a term that the merge dropped.
pub(super) const GONE: u32 = u32::MAX;

/// How many rows are unpacked at once.
const CHUNK_ROWS: usize = 2048;

pub(super) struct Input<'a> {
    pub column: Column<'a>,
    /// Where each document of its segment goes.
    pub new_docs: &'a [u32],
}

pub(super) fn merge_column(
    output: &mut ColumnsWriter,
    name: &str,
    kind: Kind,
    inputs: &[Input],
    max_doc: u32,
) -> Result<()> {
    match kind {
        Kind::Ints => output.add_ints(name, gather(inputs, max_doc, |_, value| value)?),
        Kind::Floats => {
            let floats: Vec<_> = inputs.iter().filter_map(|input| input.column.floats()).collect();
            output.add_floats(name, gather(inputs, max_doc, |input, stored| to_bits(floats[input].value(stored)))?)
        }
        Kind::Keywords => output.add_keywords(name, |add| {
            let ordinals = merge_terms(inputs, add)?;
            gather(inputs, max_doc, |input, old| ordinals[input][old as usize].into())
        }),
    }
}

/// The live rows in their new order. `convert` takes the place of an input and one of its values.
pub(super) fn gather(inputs: &[Input], max_doc: u32, convert: impl Fn(usize, i64) -> i64) -> Result<Rows> {
    let rows: usize = inputs.iter().map(|input| input.column.values().len()).sum();
    // A counting sort costs in proportion to the documents, which would be a waste for a field that few have.
    if rows < max_doc as usize / 16 {
        let mut pairs = Vec::with_capacity(rows);
        for (place, input) in inputs.iter().enumerate() {
            input.for_each_live(|doc, value| pairs.push((doc, convert(place, value))))?;
        }
        pairs.sort_by_key(|&(doc, _)| doc);
        let (owners, values) = pairs.into_iter().unzip();
        return Ok(Rows { owners, values });
    }
    let mut next = vec![0_u32; max_doc as usize];
    inputs.iter().try_for_each(|input| input.for_each_live(|doc, _| next[doc as usize] += 1))?;
    let total = counts_to_starts(&mut next);
    let mut rows = Rows { owners: vec![0; total as usize], values: vec![0; total as usize] };
    for (place, input) in inputs.iter().enumerate() {
        input.for_each_live(|doc, value| {
            let row = &mut next[doc as usize];
            (rows.owners[*row as usize], rows.values[*row as usize]) = (doc, convert(place, value));
            *row += 1;
        })?;
    }
    Ok(rows)
}

/// Adds the terms of live documents, and returns each input's new ordinals.
fn merge_terms(inputs: &[Input], add: AddTerm) -> Result<Vec<Vec<u32>>> {
    let keywords = inputs.iter().filter_map(|input| input.column.keywords().transpose()).collect::<Result<Vec<_>>>()?;
    let (mut ordinals, mut streams, mut heap) = (Vec::new(), Vec::new(), BinaryHeap::new());
    for (place, (input, keywords)) in inputs.iter().zip(&keywords).enumerate() {
        let mut own = vec![GONE; keywords.dictionary.num_terms()];
        input.for_each_live(|_, ordinal| own[ordinal as usize] = 0)?;
        ordinals.push(own);
        let mut stream = keywords.dictionary.stream()?;
        heap.extend(stream.advance().then(|| Reverse((stream.key().to_vec(), place))));
        streams.push(stream);
    }
    let (mut last_term, mut last_ordinal) = (Vec::new(), GONE);
    while let Some(mut least) = heap.peek_mut() {
        let Reverse((term, place)) = &mut *least;
        let stream = &mut streams[*place];
        let ordinal = &mut ordinals[*place][stream.term_ord() as usize];
        if *ordinal != GONE {
            if last_ordinal == GONE || *term != last_term {
                last_ordinal = add(term)?;
                std::mem::swap(term, &mut last_term);
            }
            *ordinal = last_ordinal;
        }
        if stream.advance() {
            stream.key().clone_into(term);
        } else {
            PeekMut::pop(least);
        }
    }
    Ok(ordinals)
}

impl Input<'_> {
    /// Gives `visit` the new document and the value of each row that stays.
    fn for_each_live(&self, mut visit: impl FnMut(u32, i64)) -> Result<()> {
        let len = self.column.values().len();
        let (mut values, mut owners) =
            (self.column.values().cursor()?, self.column.owners().map(|owners| owners.cursor()).transpose()?);
        let (mut chunk, mut docs) = (Vec::new(), Vec::new());
        for rows in (0..len).step_by(CHUNK_ROWS).map(|first| first..len.min(first + CHUNK_ROWS)) {
            chunk.clear();
            docs.clear();
            values.read(rows.clone(), &mut chunk, |value| value);
            match &mut owners {
                Some(owners) => owners.read(rows, &mut docs, |doc| self.new_docs[doc as usize]),
                None => docs.extend_from_slice(&self.new_docs[rows]),
            }
            docs.iter().zip(&chunk).filter(|&(&doc, _)| doc != GONE).for_each(|(&doc, &value)| visit(doc, value));
        }
        Ok(())
    }
}
