//! What building and merging a segment have in common.

use std::path::Path;
use std::sync::Arc;

use shardfold_model::Result;
use tantivy::columnar::{Column, ColumnarReader};
use tantivy::directory::WritePtr;
use tantivy::fieldnorm::FieldNormsSerializer;
use tantivy::index::SegmentComponent;
use tantivy::postings::{FieldSerializer, InvertedIndexSerializer};

use super::file::SegmentFile;
use super::{Segment, Summary, open_column, postings};
use crate::disk::storage_error;
use crate::schema;

/// Where a document goes in its segment: by its earliest time, then by arrival.
pub(super) type SortKey = (i64, u64);

/// The time of a document that has none.
pub(super) const NO_TIME: i64 = i64::MIN;

pub(super) struct SegmentWriter {
    file: SegmentFile,
    segment: tantivy::Segment,
}

impl SegmentWriter {
    pub fn create(folder: &Path, max_doc: u32) -> Result<Self> {
        let file = SegmentFile::create(folder)?;
        Ok(Self { segment: file.as_segment(max_doc)?, file })
    }

    pub fn max_doc(&self) -> u32 {
        self.segment.meta().max_doc()
    }

    pub fn part(&self, component: SegmentComponent) -> Result<WritePtr> {
        self.segment.open_write(component).map_err(storage_error)
    }

    /// Adds the postings, once the columns and the sources are written.
    pub fn finish(
        self,
        time_field: Option<&str>,
        write_text: impl FnOnce(&mut FieldSerializer) -> Result<()>,
    ) -> Result<Arc<Segment>> {
        let columns =
            ColumnarReader::open(self.segment.open_read(SegmentComponent::FastFields).map_err(storage_error)?)?;
        let mut postings = InvertedIndexSerializer::open(&self.segment).map_err(storage_error)?;
        let mut keywords = postings.new_field(schema::KEYWORDS, 0, None)?;
        postings::write_keywords(&mut keywords, &columns)?;
        keywords.close()?;
        let mut text = postings.new_field(schema::TEXT, 0, None)?;
        write_text(&mut text)?;
        text.close()?;
        postings.close()?;
        FieldNormsSerializer::from_write(self.part(SegmentComponent::FieldNorms)?)?.close()?;

        let times = time_column(&columns, time_field)?.map(|times| times.min_value()..=times.max_value());
        let summary = Summary { max_doc: self.max_doc(), times };
        self.file.finish(&summary)?;
        Segment::read(self.file, summary)
    }
}

pub(super) fn time_column(columns: &ColumnarReader, time_field: Option<&str>) -> Result<Option<Column<i64>>> {
    let Some(path) = time_field else { return Ok(None) };
    Ok(open_column(columns, &schema::column_name(path))?.and_then(Into::into))
}
