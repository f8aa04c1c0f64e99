//! The documents that have a term: for keywords beside their column, and for text in tantivy's inverted index.

use std::io;
use std::ops::{ControlFlow, Range};

use shardfold_model::Result;
use shardfold_model::mapping::{Field, FieldType};
use tantivy::InvertedIndexReader;
use tantivy::postings::{BlockSegmentPostings, FieldSerializer, SegmentPostings, TermInfo};
use tantivy::schema::IndexRecordOption;

use super::Segment;
use super::column::{Cursor, Keywords, Numbers};
use crate::disk::storage_error;
use crate::schema;

/// How many of a keyword's documents are visited at once.
const VISITED_DOCS: usize = 512;

/// A document, and a position in it.
pub(super) type Occurrence = (u32, u32);

/// The terms of one field in one segment.
pub enum Postings<'a> {
    Absent,
    Keywords(Box<Keywords<'a>>),
    Text { reader: &'a InvertedIndexReader, prefix: Vec<u8> },
}

/// The ascending documents of one term.
pub enum DocList<'a> {
    Keyword { docs: Numbers<'a>, places: Range<usize> },
    Token { reader: &'a InvertedIndexReader, info: TermInfo },
}

/// Tests ascending documents against a [`DocList`].
pub enum DocSeeker<'a> {
    Keyword { docs: Box<Cursor<'a>>, places: Range<usize> },
    Token(Box<BlockSegmentPostings>),
}

impl<'a> Postings<'a> {
    pub fn open(segment: &'a Segment, field: &Field) -> Result<Self> {
        let name = schema::column_name(&field.path);
        match field.field_type {
            FieldType::Text => Ok(Self::Text { reader: segment.text()?, prefix: schema::token_prefix(&name) }),
            _ => Self::of_keywords(segment, &name),
        }
    }

    pub(super) fn of_keywords(segment: &'a Segment, column: &str) -> Result<Self> {
        Ok(segment.keywords(column)?.map_or(Self::Absent, |keywords| Self::Keywords(keywords.into())))
    }

    pub fn find(&self, term: &str) -> Result<Option<DocList<'a>>> {
        Ok(match self {
            Self::Absent => None,
            Self::Keywords(keywords) => {
                let Some(ordinal) = keywords.dictionary.term_ord(term)? else { return Ok(None) };
                let mut starts = keywords.starts.cursor_over(ordinal as usize..ordinal as usize + 2)?;
                Some(DocList::of_keyword(keywords, &mut starts, ordinal))
            }
            Self::Text { reader, prefix } => {
                reader.terms().get([prefix, term.as_bytes()].concat())?.map(|info| DocList::Token { reader, info })
            }
        })
    }

    /// The documents of a token of a text, for reading one by one with `detail`.
    pub fn cursor(&self, token: &str, detail: IndexRecordOption) -> Result<SegmentPostings> {
        let Some(DocList::Token { reader, info }) = self.find(token)? else { return Ok(SegmentPostings::empty()) };
        Ok(reader.read_postings_from_terminfo(&info, detail)?)
    }

    /// Visits in order the terms from `first` to the last that starts with `last_prefix`.
    pub fn for_each_term(
        &self,
        first: &str,
        last_prefix: &str,
        mut visit: impl FnMut(&str, DocList<'a>) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        // No UTF-8 holds the byte 255.
        let (first, beyond) = (first.as_bytes(), [last_prefix.as_bytes(), &[u8::MAX]].concat());
        let mut stops = |term: &[u8], docs| visit(str::from_utf8(term).map_err(storage_error)?, docs);
        match self {
            Self::Keywords(keywords) if first < &beyond[..] => {
                let mut stream = keywords.dictionary.range().ge(first).lt(beyond).into_stream()?;
                let mut starts = keywords.starts.cursor()?;
                while stream.advance() {
                    if stops(stream.key(), DocList::of_keyword(keywords, &mut starts, stream.term_ord()))?.is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
            }
            Self::Text { reader, prefix } => {
                let [first, beyond] = [first, &beyond].map(|term| [prefix, term].concat());
                let mut stream = reader.terms().range().ge(first).lt(beyond).into_stream()?;
                while let Some((key, info)) = stream.next() {
                    if stops(&key[prefix.len()..], DocList::Token { reader, info: info.clone() })?.is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
            }
            _ => {}
        }
        Ok(ControlFlow::Continue(()))
    }
}

impl<'a> DocList<'a> {
    fn of_keyword(keywords: &Keywords<'a>, starts: &mut Cursor, ordinal: u64) -> Self {
        let [start, end] = [ordinal, ordinal + 1].map(|ordinal| starts.get(ordinal as usize) as usize);
        Self::Keyword { docs: keywords.docs, places: start..end }
    }

    /// How many documents it has, deleted ones included.
    pub fn doc_freq(&self) -> u32 {
        match self {
            Self::Keyword { places, .. } => places.len() as u32,
            Self::Token { info, .. } => info.doc_freq,
        }
    }

    /// Visits the documents inside `span`, in ascending blocks.
    pub fn read(&self, span: &Range<u32>, mut visit: impl FnMut(&[u32])) -> Result<()> {
        // Tells whether the span goes on after `block`.
        let mut visit_inside = |block: &[u32]| {
            let inside = block.partition_point(|&doc| doc < span.end);
            if inside > 0 {
                visit(&block[..inside]);
            }
            inside > 0 && inside == block.len()
        };
        match self {
            Self::Keyword { docs, places } => {
                let (mut docs, mut block) = (docs.cursor_over(places.clone())?, Vec::new());
                for start in (docs.seek(places.clone(), span.start.into())..places.end).step_by(VISITED_DOCS) {
                    block.clear();
                    docs.read(start..places.end.min(start + VISITED_DOCS), &mut block, |doc| doc as u32);
                    if !visit_inside(&block) {
                        break;
                    }
                }
            }
            Self::Token { reader, info } => {
                let mut blocks = reader.read_block_postings_from_terminfo(info, IndexRecordOption::Basic)?;
                let mut first = blocks.seek(span.start);
                while blocks.docs().get(first..).is_some_and(&mut visit_inside) {
                    blocks.advance();
                    first = 0;
                }
            }
        }
        Ok(())
    }

    pub fn seeker(&self) -> Result<DocSeeker<'a>> {
        Ok(match self {
            Self::Keyword { docs, places } => {
                DocSeeker::Keyword { docs: docs.cursor_over(places.clone())?.into(), places: places.clone() }
            }
            Self::Token { reader, info } => {
                DocSeeker::Token(reader.read_block_postings_from_terminfo(info, IndexRecordOption::Basic)?.into())
            }
        })
    }
}

impl DocSeeker<'_> {
    pub fn contains(&mut self, doc: u32) -> bool {
        match self {
            Self::Keyword { docs, places } => {
                places.start = docs.seek(places.clone(), doc.into());
                places.start < places.end && docs.get(places.start) == i64::from(doc)
            }
            Self::Token(blocks) => {
                let place = blocks.seek(doc);
                blocks.docs().get(place) == Some(&doc)
            }
        }
    }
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
