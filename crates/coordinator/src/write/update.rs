//! Partial updates: read a document, merge into it, and write it back unless it has changed meanwhile.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use shardfold_agg_core::weight;
use shardfold_model::json::FromJson;
use shardfold_model::source_filter::SourceFilter;
use shardfold_model::verbatim::Verbatim;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{Outcome, Precondition, StoredDocument, Written};

use super::Applied;
use super::request::invalid;
use crate::CopyCount;

#[derive(Debug, Clone)]
pub struct Update {
    doc: Bytes,
    /// What to store if the document does not exist.
    upsert: Option<Bytes>,
    detect_noop: bool,
    /// What to show of the updated document.
    source: Option<Arc<SourceFilter>>,
    pub(super) retries_left: u32,
}

/// What an update comes to, given the current document.
pub(super) enum Resolution {
    Write(Bytes, Precondition),
    Noop(Applied),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object", bound(deserialize = "'de: 'a"))]
struct Body<'a> {
    doc: Option<&'a RawValue>,
    upsert: Option<&'a RawValue>,
    doc_as_upsert: Option<Value>,
    detect_noop: Option<Value>,
    _source: Option<Value>,
    script: Option<&'a RawValue>,
    scripted_upsert: Option<Value>,
}

impl Update {
    /// The body's own `_source` overrides `source`.
    pub fn parse(json: &Bytes, source: Option<Arc<SourceFilter>>, retry_on_conflict: u32) -> Result<Self> {
        let body: Body =
            serde_json::from_slice(json).map_err(|error| Error::parsing(format!("bad update: {error}")))?;
        if body.script.is_some() || flag("scripted_upsert", body.scripted_upsert, false)? {
            return Err(Error::illegal_argument("updates by [script] are not supported; send a partial [doc]"));
        }
        let object = |raw: &RawValue| match raw.get().starts_with('{') {
            true => Ok(json.slice_ref(raw.get().as_bytes())),
            false => Err(Error::parsing("an update's [doc] and [upsert] must be objects")),
        };
        let doc = object(body.doc.ok_or_else(|| invalid("doc is missing"))?)?;
        let upsert = match flag("doc_as_upsert", body.doc_as_upsert, false)? {
            true => Some(doc.clone()),
            false => body.upsert.map(object).transpose()?,
        };
        let source = body._source.as_ref().map(SourceFilter::parse).transpose()?.map(Arc::new).or(source);
        Ok(Self {
            doc,
            upsert,
            detect_noop: flag("detect_noop", body.detect_noop, true)?,
            source,
            retries_left: retry_on_conflict,
        })
    }

    pub(super) fn allows_compare_and_set(&self) -> bool {
        self.upsert.is_none() && self.retries_left == 0
    }

    pub(super) fn bytes(&self) -> usize {
        self.doc.len()
    }

    /// The memory that [`Self::resolve`] takes while it runs.
    pub(super) fn merging_bytes(&self, current: &str) -> usize {
        weight::of_tree(current.as_bytes()) + weight::of_tree(&self.doc)
    }

    pub(super) fn shows_source(&self) -> bool {
        self.source.is_some()
    }

    pub(super) fn resolve(&self, id: &str, current: Option<StoredDocument>, asked: Precondition) -> Result<Resolution> {
        let Some(StoredDocument { version, seq_no, primary_term, source, .. }) = current else {
            let missing = || Error::new(ErrorKind::DocumentMissing, format!("[{id}]: document missing"));
            return Ok(Resolution::Write(self.upsert.clone().ok_or_else(missing)?, Precondition::Absent));
        };
        let unchanged = Precondition::SeqNo { seq_no, primary_term };
        if asked != Precondition::None && asked != unchanged {
            let reason =
                format!("[{id}]: version conflict, the document has seqNo [{seq_no}] and term [{primary_term}]");
            return Err(Error::new(ErrorKind::VersionConflict, reason));
        }
        let mut document = Verbatim::parse(source.as_bytes())?;
        if merge(&mut document, Verbatim::parse(&self.doc)?) || !self.detect_noop {
            return Ok(Resolution::Write(serde_json::to_vec(&document)?.into(), unchanged));
        }
        let written = Written { outcome: Outcome::Updated, version, seq_no, primary_term };
        Ok(Resolution::Noop(Applied {
            written,
            copies: CopyCount::default(),
            noop: true,
            source: self.shown(source.as_bytes())?,
        }))
    }

    /// What the answer shows of the updated document.
    pub(super) fn shown(&self, source: &[u8]) -> Result<Option<String>> {
        self.source.as_ref().map_or(Ok(None), |filter| filter.apply(&String::from_utf8_lossy(source)))
    }
}

/// Objects merge, and anything else is replaced. Returns whether `base` changed.
fn merge<'a>(base: &mut Verbatim<'a>, patch: Verbatim<'a>) -> bool {
    match (base, patch) {
        (Verbatim::Object(members), Verbatim::Object(patches)) => {
            let mut places: HashMap<_, usize> = members.iter().map(|(key, _)| key.clone()).zip(0..).collect();
            let mut changed = false;
            for (key, patch) in patches {
                let place = *places.entry(key.clone()).or_insert(members.len());
                match members.get_mut(place) {
                    Some((_, member)) => changed |= merge(member, patch),
                    None => {
                        members.push((key, patch));
                        changed = true;
                    }
                }
            }
            changed
        }
        (base, patch) => std::mem::replace(base, patch) != *base,
    }
}

fn flag(name: &str, value: Option<Value>, default: bool) -> Result<bool> {
    let flag = value.as_ref().map_or(Some(default), bool::from_json);
    flag.ok_or_else(|| Error::parsing(format!("an update's [{name}] must be true or false")))
}
