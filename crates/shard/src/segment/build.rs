//! Turns a buffer of operations into a segment.

use std::path::Path;
use std::sync::Arc;

use hashbrown::HashMap;
use shardfold_model::Result;

use super::Segment;
use super::column::{Kind, to_bits};
use super::draft::Draft;
use super::file::Medium;
use super::sources::{Cut, SourcesWriter};
use super::writer::{NO_TIME, SegmentWriter, SortKey};
use crate::schema;
use crate::write::{Batch, Buffer, Entry, Span, Value};

/// The mapped fields of the documents so far.
struct Fields<'a> {
    batches: &'a [Batch],
    drafts: Vec<Draft<'a>>,
    by_name: HashMap<(&'a str, Kind), usize>,
    /// The place in `drafts` of each column of each batch.
    by_batch: Vec<Vec<Option<usize>>>,
    /// The keywords that the last object's source need not hold.
    cuts: Vec<Cut<'a>>,
}

/// `None` if the buffer holds only deletes.
pub(crate) fn build(
    folder: &Path,
    medium: Medium,
    buffer: &Buffer,
    time_field: Option<&str>,
) -> Result<Option<Arc<Segment>>> {
    let documents = sorted_documents(buffer, time_field);
    if documents.is_empty() {
        return Ok(None);
    }
    let operations = || documents.iter().map(|&(_, entry)| (entry, buffer.operation(entry)));
    let max_doc = operations().map(|(_, (batch, operation))| batch.objects(operation).len() as u32).sum();
    let mut segment = SegmentWriter::create(folder, medium, max_doc)?;
    let (mut sources, mut fields) = (SourcesWriter::new(&segment)?, Fields::new(buffer.batches()));
    let mut names = [schema::ID, schema::ROUTING, schema::NESTED_PATH].map(|name| Draft::new(name, Kind::Keywords));
    names[0].reserve_keywords(documents.len());
    let mut stamps = [schema::VERSION, schema::SEQ_NO, schema::PRIMARY_TERM, schema::ARRIVAL, schema::SOURCE_ROW]
        .map(|name| Draft::new(name, Kind::Ints));
    let mut docs = 0..;
    for (row, (entry, (batch, operation))) in (0..).zip(operations()) {
        let Some(source) = operation.source else { continue };
        let numbers = [entry.stamp.version, entry.stamp.seq_no, entry.stamp.primary_term, operation.arrival, row];
        for (object, doc) in batch.objects(operation).iter().zip(&mut docs) {
            let own_names = match object.nested_path {
                None => [Some(operation.id), operation.routing, None],
                path => [None, None, path],
            };
            for (draft, name) in names.iter_mut().zip(own_names).filter_map(|(draft, name)| Some((draft, name?))) {
                draft.add_keyword(doc, batch.text(name));
            }
            stamps.iter_mut().zip(numbers).for_each(|(draft, number)| draft.rows.push(doc, number.cast_signed()));
            fields.add(doc, entry.batch, batch.values(object), source);
        }
        sources.push(batch.text(source).as_bytes(), &mut fields.cuts)?;
    }
    sources.finish()?;

    let mut drafts: Vec<_> = names.into_iter().chain(stamps).chain(fields.drafts).collect();
    drafts.sort_by_key(|draft| draft.name);
    let tokens: Vec<_> =
        segment.write_columns(|output| drafts.into_iter().map(|draft| draft.write_column(output)).collect())?;
    segment.finish(time_field, |output| tokens.iter().try_for_each(|tokens| tokens.write(output))).map(Some)
}

fn sorted_documents<'a>(buffer: &'a Buffer, time_field: Option<&str>) -> Vec<(SortKey, &'a Entry)> {
    let name = time_field.map(schema::column_name);
    let time_column = |batch: &Batch| batch.columns.iter().position(|column| Some(&*column.name) == name.as_deref());
    let time_columns: Vec<_> = buffer.batches().iter().map(time_column).collect();
    let keyed = buffer.entries().iter().filter_map(|entry| {
        let (batch, operation) = buffer.operation(entry);
        let time = batch.values(batch.objects(operation).last()?).iter().find_map(|value| match *value {
            Value::Int { column, value } if Some(column as usize) == time_columns[entry.batch] => Some(value),
            _ => None,
        });
        Some(((time.unwrap_or(NO_TIME), operation.arrival), entry))
    });
    let mut documents: Vec<_> = keyed.collect();
    documents.sort_by_key(|&(key, _)| key);
    documents
}

impl<'a> Fields<'a> {
    fn new(batches: &'a [Batch]) -> Self {
        let by_batch = batches.iter().map(|batch| vec![None; batch.columns.len()]).collect();
        Self { batches, drafts: Vec::new(), by_name: HashMap::new(), by_batch, cuts: Vec::new() }
    }

    fn add(&mut self, doc: u32, batch: usize, values: &[Value], source: Span) {
        self.cuts.clear();
        let (texts, mut values) = (&self.batches[batch], values.iter().peekable());
        while let Some(value) = values.next() {
            match *value {
                Value::Int { column, value } => self.draft(batch, column, Kind::Ints).rows.push(doc, value),
                Value::Float { column, value } => {
                    self.draft(batch, column, Kind::Floats).rows.push(doc, to_bits(value))
                }
                Value::Text { column, value } => match texts.columns[column as usize].analyzer {
                    None => {
                        let draft = self.draft(batch, column, Kind::Keywords);
                        let (nth, column) = (draft.add_keyword(doc, texts.text(value)), draft.name);
                        self.cuts.extend(nth.zip(value.within(source)).map(|(nth, bytes)| Cut { bytes, column, nth }));
                    }
                    Some(analyzer) => {
                        let more = std::iter::from_fn(|| {
                            values.next_if_map(|next| match *next {
                                Value::Text { column: same, value } if same == column => Ok(value),
                                _ => Err(next),
                            })
                        });
                        let all = [value].into_iter().chain(more).map(|text| texts.text(text));
                        self.draft(batch, column, Kind::Ints).add_text(doc, analyzer, all);
                    }
                },
            }
        }
    }

    #[inline]
    fn draft(&mut self, batch: usize, column: u32, kind: Kind) -> &mut Draft<'a> {
        let place = *self.by_batch[batch][column as usize].get_or_insert_with(|| {
            let name = self.batches[batch].columns[column as usize].name.as_str();
            *self.by_name.entry((name, kind)).or_insert_with(|| {
                self.drafts.push(Draft::new(name, kind));
                self.drafts.len() - 1
            })
        });
        &mut self.drafts[place]
    }
}
