//! What building and merging a segment have in common.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use shardfold_model::Result;
use tantivy::columnar::{StackMergeOrder, merge_columnar};
use tantivy::directory::{TerminatingWrite, WritePtr};
use tantivy::fieldnorm::FieldNormsSerializer;
use tantivy::index::SegmentComponent;
use tantivy::postings::{FieldSerializer, InvertedIndexSerializer};

use super::column::{ColumnsWriter, Layout};
use super::file::{Medium, SegmentFile};
use super::{COLUMNS_PART, ID_FILTER_PART, Segment, Summary, id_filter};
use crate::disk::storage_error;
use crate::schema;

/// Where a document goes in its segment: by its earliest time, then by arrival.
pub(super) type SortKey = (i64, u64);

/// The time of a document that has none.
pub(super) const NO_TIME: i64 = i64::MIN;

pub(super) struct SegmentWriter {
    file: SegmentFile,
    segment: tantivy::Segment,
    columns: Vec<Layout>,
}

impl SegmentWriter {
    pub fn create(folder: &Path, medium: Medium, max_doc: u32) -> Result<Self> {
        let file = SegmentFile::create(folder, medium)?;
        Ok(Self { segment: file.as_segment(max_doc)?, file, columns: Vec::new() })
    }

    pub fn part(&self, component: SegmentComponent) -> Result<WritePtr> {
        self.segment.open_write(component).map_err(storage_error)
    }

    pub fn write_columns<T>(&mut self, write: impl FnOnce(&mut ColumnsWriter) -> Result<T>) -> Result<T> {
        let mut part = self.part(custom(COLUMNS_PART))?;
        let mut columns = ColumnsWriter::new(&mut part, self.segment.meta().max_doc());
        let written = write(&mut columns)?;
        self.columns = columns.finish();
        part.terminate()?;
        Ok(written)
    }

    /// Adds the rest, once the sources and the columns are written.
    pub fn finish(
        mut self,
        time_field: Option<&str>,
        write_text: impl FnOnce(&mut FieldSerializer) -> Result<()>,
    ) -> Result<Arc<Segment>> {
        let mut summary =
            Summary { max_doc: self.segment.meta().max_doc(), times: None, columns: std::mem::take(&mut self.columns) };
        let columns = self.file.part(&self.segment, custom(COLUMNS_PART))?;
        let times = time_field.and_then(|path| summary.column(&schema::column_name(path), &columns));
        summary.times = times.map(|times| times.values().min()..=times.values().max());
        let mut part = self.part(custom(ID_FILTER_PART))?;
        if let Some(ids) = summary.column(schema::ID, &columns).map_or(Ok(None), |ids| ids.keywords())? {
            part.write_all(&id_filter::build(&ids.dictionary)?)?;
        }
        part.terminate()?;

        let mut postings = InvertedIndexSerializer::open(&self.segment).map_err(storage_error)?;
        let mut text = postings.new_field(schema::TEXT, 0, None)?;
        write_text(&mut text)?;
        text.close()?;
        postings.close()?;
        self.write_unused_parts()?;
        self.file.finish(&summary)?;
        Segment::read(self.file, summary)
    }

    /// tantivy opens no segment without them.
    fn write_unused_parts(&self) -> Result<()> {
        FieldNormsSerializer::from_write(self.part(SegmentComponent::FieldNorms)?)?.close()?;
        let mut part = self.part(SegmentComponent::FastFields)?;
        merge_columnar(&[], &[], StackMergeOrder::stack(&[]).into(), &mut part)?;
        Ok(part.terminate()?)
    }
}

pub(super) fn custom(part: &str) -> SegmentComponent {
    SegmentComponent::Custom(part.into())
}
