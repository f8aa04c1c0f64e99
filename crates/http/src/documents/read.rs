//! Handlers that read documents by id.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use shardfold_cluster::Rights;
use shardfold_coordinator::{Coordinator, Fetched, GetRequest, Reservation, VersionType, offload};
use shardfold_model::json::Object;
use shardfold_model::source_filter::SourceFilter;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{Maintenance, StoredDocument};

use crate::Api;
use crate::answer::{Answer, ErrorBody, with_status};
use crate::body::Body;
use crate::memory::AnswerBuffer;
use crate::params::Params;
use crate::search::found;

const MAX_DOCS: usize = 65_536;
/// Besides its source, and its copies of what the URL says.
const BYTES_PER_DOC: usize = 512;

/// A document that a request wants, and how.
#[derive(Clone)]
struct Wanted {
    request: GetRequest,
    source: Arc<SourceFilter>,
    version: Option<u64>,
}

#[derive(Serialize)]
struct Shown {
    _index: String,
    _id: String,
    #[serde(flatten)]
    metadata: Option<DocumentMetadata>,
    found: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    _source: Option<Box<RawValue>>,
}

#[derive(Serialize)]
struct DocumentMetadata {
    _version: u64,
    _seq_no: u64,
    _primary_term: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    _routing: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Item<'a> {
    Shown(&'a Shown),
    Failed { _index: &'a str, _id: &'a str, error: ErrorBody<'a> },
}

pub(super) async fn document(State(coordinator): Api, params: Params) -> Answer {
    let shown = read_one(&coordinator, params).await?;
    match shown.found {
        true => charged(&coordinator, &shown),
        false => with_status(StatusCode::NOT_FOUND, &shown),
    }
}

pub(super) async fn source(State(coordinator): Api, params: Params) -> Answer {
    let Shown { _index: index, _id: id, _source: source, found: exists, .. } = read_one(&coordinator, params).await?;
    let what = if exists { "the source of document" } else { "document" };
    let missing = || Error::new(ErrorKind::NotFound, format!("{what} [{index}]/[{id}] not found"));
    charged(&coordinator, &source.ok_or_else(missing)?)
}

pub(super) async fn many(State(coordinator): Api, mut params: Params, body: Body) -> Answer {
    let (defaults, refresh, rights) = (Wanted::read(&mut params)?, params.flag("refresh")?, params.rights());
    params.finish()?;
    let mut memory = coordinator.reservation();
    let wanted = Wanted::list(&body.json().await?, &defaults, &mut memory)?;
    let fetched = fetch(&coordinator, &wanted, refresh, &rights).await?;
    let bytes = fetched.iter().flatten().filter_map(|found| Some(found.document.as_ref()?.source.len())).sum();
    let mut json = AnswerBuffer::new(coordinator.reservation());
    memory.add_if_large(bytes)?;
    let render = move || {
        let shown: Vec<_> = wanted.iter().zip(fetched).map(|(wanted, fetched)| wanted.show(fetched?)).collect();
        let items = shown.iter().zip(&wanted).map(|(shown, Wanted { request, .. })| match shown {
            Ok(shown) => Item::Shown(shown),
            Err(error) => Item::Failed { _index: &request.index, _id: &request.id, error: error.into() },
        });
        json.push_json(&BTreeMap::from([("docs", items.collect::<Vec<_>>())])).map(|()| json)
    };
    Ok(found(offload(bytes, render).await?))
}

fn charged(coordinator: &Coordinator, answer: &impl Serialize) -> Answer {
    let mut json = AnswerBuffer::new(coordinator.reservation());
    json.push_json(answer)?;
    Ok(found(json))
}

async fn read_one(coordinator: &Coordinator, mut params: Params) -> Result<Shown> {
    let (wanted, refresh, rights) = (Wanted::read(&mut params)?, params.flag("refresh")?, params.rights());
    params.finish()?;
    wanted.show(fetch(coordinator, std::slice::from_ref(&wanted), refresh, &rights).await?.remove(0)?)
}

async fn fetch(
    coordinator: &Coordinator,
    wanted: &[Wanted],
    refresh: bool,
    rights: &Rights,
) -> Result<Vec<Result<Fetched>>> {
    let requests: Vec<_> = wanted.iter().map(|wanted| wanted.request.clone()).collect();
    let fetched = coordinator.get_many(&requests, rights).await;
    if refresh {
        let mut indices: Vec<_> = fetched.iter().flatten().map(|found| found.index.clone()).collect();
        indices.sort_unstable_by(|a, b| a.name().cmp(b.name()));
        indices.dedup_by(|a, b| a.name() == b.name());
        coordinator.maintain(&indices, Maintenance::Refresh).await?;
    }
    Ok(fetched)
}

impl Wanted {
    fn read(params: &mut Params) -> Result<Self> {
        let (index, id, routing) = (params.index(), params.text("id").unwrap_or_default(), params.text("routing"));
        // A read compares versions of every type alike, and always sees the latest.
        params.choice("version_type", VersionType::NAMES)?;
        params.ignore(&["preference", "realtime"]);
        let source = params.source_filter().unwrap_or(SourceFilter::Everything).into();
        Ok(Self {
            request: GetRequest { index, id, routing, system: false },
            source,
            version: params.number("version")?,
        })
    }

    /// Reads the body of `_mget`.
    fn list(body: &Value, defaults: &Self, memory: &mut Reservation) -> Result<Vec<Self>> {
        let mut body = Object::new("mget", body)?;
        let (docs, ids) = (body.or::<Vec<&Value>>("docs", Vec::new())?, body.or::<Vec<String>>("ids", Vec::new())?);
        body.finish()?;
        let invalid = |reason: &str| Err(Error::new(ErrorKind::Validation, reason));
        match docs.len() + ids.len() {
            0 => return invalid("no documents to get; give [docs] or [ids]"),
            1..=MAX_DOCS => {}
            _ => return invalid(&format!("one request may get at most {MAX_DOCS} documents")),
        }
        let GetRequest { index, routing, .. } = &defaults.request;
        let bytes_each = BYTES_PER_DOC + 4 * (index.len() + routing.as_ref().map_or(0, String::len));
        memory.add_if_large((docs.len() + ids.len()) * bytes_each)?;
        let mut wanted: Vec<Self> = docs.into_iter().map(|doc| defaults.overridden(doc)).collect::<Result<_>>()?;
        let with_id = |id| Self { request: GetRequest { id, ..defaults.request.clone() }, ..defaults.clone() };
        wanted.extend(ids.into_iter().map(with_id));
        match wanted.iter().position(|wanted| wanted.request.index.is_empty() || wanted.request.id.is_empty()) {
            Some(place) => invalid(&format!("[_index] or [_id] is missing for doc {place}")),
            None => Ok(wanted),
        }
    }

    fn overridden(&self, doc: &Value) -> Result<Self> {
        let mut doc = Object::new("docs", doc)?;
        let request = GetRequest {
            system: false,
            index: doc.or("_index", self.request.index.clone())?,
            id: doc.or("_id", String::new())?,
            routing: doc.optional("routing")?.or_else(|| self.request.routing.clone()),
        };
        let source = doc.optional("_source")?.map(SourceFilter::parse).transpose()?;
        let source = source.map_or_else(|| self.source.clone(), Arc::new);
        let version = doc.optional("version")?;
        doc.choice("version_type", VersionType::NAMES)?;
        doc.ignore(&["_type"]);
        doc.finish()?;
        Ok(Self { request, source, version })
    }

    fn show(&self, Fetched { index, document }: Fetched) -> Result<Shown> {
        let (_index, _id) = (index.name().to_owned(), self.request.id.clone());
        let Some(StoredDocument { routing, version, seq_no, primary_term, source, .. }) = document else {
            return Ok(Shown { _index, _id, metadata: None, found: false, _source: None });
        };
        if let Some(asked) = self.version.filter(|asked| *asked != version) {
            let reason = format!("[{_id}]: version conflict, the current version [{version}] is not [{asked}]");
            return Err(Error::new(ErrorKind::VersionConflict, reason).in_index(_index));
        }
        let metadata =
            DocumentMetadata { _version: version, _seq_no: seq_no, _primary_term: primary_term, _routing: routing };
        let filter = if index.definition.mapping.source_enabled() { &*self.source } else { &SourceFilter::Nothing };
        let _source = filter.apply(&source)?.map(RawValue::from_string).transpose()?;
        Ok(Shown { _index, _id, metadata: Some(metadata), found: true, _source })
    }
}
