//! Turns a buffer of operations into a segment.

use std::path::Path;
use std::sync::Arc;

use hashbrown::HashMap;
use shardfold_model::Result;
use shardfold_model::mapping::Analyzer;
use tantivy::columnar::ColumnarWriter;
use tantivy::directory::TerminatingWrite;
use tantivy::index::SegmentComponent;
use tantivy::postings::FieldSerializer;

use super::Segment;
use super::postings::{Occurrence, write_token};
use super::sources::SourcesWriter;
use super::writer::{NO_TIME, SegmentWriter, SortKey};
use crate::schema;
use crate::write::{Batch, Buffer, Entry, Value};

/// The columns and the tokens of the documents so far.
#[derive(Default)]
struct Fields<'a> {
    columns: ColumnarWriter,
    /// By column name.
    tokens: HashMap<&'a str, HashMap<String, Vec<Occurrence>>>,
}

/// `None` if the buffer holds only deletes.
pub(crate) fn build(folder: &Path, buffer: &Buffer, time_field: Option<&str>) -> Result<Option<Arc<Segment>>> {
    let documents = sorted_documents(buffer, time_field);
    if documents.is_empty() {
        return Ok(None);
    }
    let operations = || documents.iter().map(|&(_, entry)| (entry, buffer.operation(entry)));
    let max_doc = operations().map(|(_, (batch, operation))| batch.objects(operation).len() as u32).sum();
    let segment = SegmentWriter::create(folder, max_doc)?;
    let mut sources = SourcesWriter::new(&segment)?;
    let mut fields = Fields::default();
    let mut rows = Vec::with_capacity(max_doc as usize);
    for (entry, (batch, operation)) in operations() {
        let row = sources.push(operation.source.map_or("", |source| batch.text(source)).as_bytes())?;
        let stamps = [
            (schema::VERSION, entry.stamp.version),
            (schema::SEQ_NO, entry.stamp.seq_no),
            (schema::PRIMARY_TERM, entry.stamp.primary_term),
            (schema::ARRIVAL, operation.arrival),
        ];
        for object in batch.objects(operation) {
            let doc = rows.len() as u32;
            rows.push(row);
            let names: &[_] = match object.nested_path {
                None => &[(schema::ID, Some(operation.id)), (schema::ROUTING, operation.routing)],
                path => &[(schema::NESTED_PATH, path)],
            };
            for (column, name) in names.iter().filter_map(|&(column, name)| Some((column, name?))) {
                fields.columns.record_str(doc, column, batch.text(name));
            }
            for (column, number) in stamps {
                fields.columns.record_numerical(doc, column, number.cast_signed());
            }
            fields.add(doc, batch, batch.values(object));
        }
    }
    sources.finish(&segment, rows)?;
    let Fields { mut columns, tokens } = fields;
    let mut part = segment.part(SegmentComponent::FastFields)?;
    columns.serialize(max_doc, None, &mut part)?;
    part.terminate()?;
    drop(columns);
    segment.finish(time_field, |output| write_text(output, &tokens)).map(Some)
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
    fn add(&mut self, doc: u32, batch: &'a Batch, values: &[Value]) {
        let name = |column: u32| batch.columns[column as usize].name.as_str();
        let mut values = values.iter().peekable();
        while let Some(value) = values.next() {
            match *value {
                Value::Int { column, value } => self.columns.record_numerical(doc, name(column), value),
                Value::Float { column, value } => self.columns.record_numerical(doc, name(column), value),
                Value::Text { column, value } => match batch.columns[column as usize].analyzer {
                    None => self.columns.record_str(doc, name(column), batch.text(value)),
                    Some(analyzer) => {
                        let more = std::iter::from_fn(|| {
                            values.next_if_map(|next| match *next {
                                Value::Text { column: same, value } if same == column => Ok(value),
                                _ => Err(next),
                            })
                        });
                        let texts = [value].into_iter().chain(more).map(|text| batch.text(text));
                        self.add_text(doc, name(column), analyzer, texts);
                    }
                },
            }
        }
    }

    fn add_text(&mut self, doc: u32, column: &'a str, analyzer: Analyzer, texts: impl Iterator<Item = &'a str>) {
        let tokens = self.tokens.entry(column).or_default();
        let (mut position, mut count) = (0u32, 0i64);
        for text in texts {
            analyzer.tokenize(text, |token| {
                tokens.entry_ref(token).or_default().push((doc, position));
                position = position.saturating_add(1);
                count += 1;
            });
            position = position.saturating_add(schema::POSITION_GAP);
        }
        self.columns.record_numerical(doc, column, count);
    }
}

fn write_text(output: &mut FieldSerializer, tokens: &HashMap<&str, HashMap<String, Vec<Occurrence>>>) -> Result<()> {
    for (column, tokens) in sorted(tokens) {
        let mut key = schema::column_term_prefix(column);
        let prefix_len = key.len();
        for (token, occurrences) in sorted(tokens) {
            key.truncate(prefix_len);
            key.extend_from_slice(token.as_bytes());
            write_token(output, &key, occurrences)?;
        }
    }
    Ok(())
}

fn sorted<K: Ord, V>(map: &HashMap<K, V>) -> Vec<(&K, &V)> {
    let mut entries: Vec<_> = map.iter().collect();
    entries.sort_unstable_by_key(|&(key, _)| key);
    entries
}
