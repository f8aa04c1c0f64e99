//! Reads the body of `_bulk`. Sources are only sliced out of it: shards parse them.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::Arc;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use shardfold_model::json::choose;
use shardfold_model::source_filter::SourceFilter;
use shardfold_model::{Error, Result};

use super::request::invalid;
use super::{Change, Update, Verb, VersionType, Versioning, WriteRequest};

/// What the URL says for the actions that do not.
#[derive(Debug, Clone, Default)]
pub struct BulkDefaults {
    pub index: Option<Arc<str>>,
    pub routing: Option<String>,
    pub require_alias: bool,
    pub source: Option<Arc<SourceFilter>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase", bound(deserialize = "'de: 'a"))]
enum Action<'a> {
    Index(Options<'a>),
    Create(Options<'a>),
    Update(Options<'a>),
    Delete(Options<'a>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object of options", bound(deserialize = "'de: 'a"))]
struct Options<'a> {
    _index: Scalar<'a>,
    _id: Scalar<'a>,
    routing: Scalar<'a>,
    op_type: Scalar<'a>,
    version: Scalar<'a>,
    version_type: Scalar<'a>,
    if_seq_no: Scalar<'a>,
    if_primary_term: Scalar<'a>,
    retry_on_conflict: Scalar<'a>,
    require_alias: Scalar<'a>,
    pipeline: Scalar<'a>,
    _source: Option<Value>,
    /// Old shippers still send it.
    _type: Scalar<'a>,
}

/// A string, number or boolean, any of which may be written as a string.
type Scalar<'a> = Option<&'a RawValue>;

pub fn parse_bulk(body: &Bytes, defaults: &BulkDefaults) -> Result<Vec<WriteRequest>> {
    let mut start = 0;
    let mut lines = memchr::memchr_iter(b'\n', body)
        .zip(1..)
        .map(|(end, number): (usize, usize)| (body[std::mem::replace(&mut start, end + 1)..end].trim_ascii(), number));
    let mut requests = Vec::<WriteRequest>::new();
    while let Some((line, number)) = lines.next() {
        if !line.is_empty() {
            let next_line = || lines.next().map(|(source, _)| body.slice_ref(source));
            let request = read_action(line, next_line, defaults, requests.last().map(|last| &last.index));
            requests.push(request.map_err(|error| Error::new(error.kind, format!("line [{number}]: {error}")))?);
        }
    }
    if !body[start..].trim_ascii().is_empty() {
        return Err(Error::illegal_argument(r"the bulk request must be terminated by a newline [\n]"));
    }
    if requests.is_empty() {
        return Err(invalid("no requests added"));
    }
    Ok(requests)
}

fn read_action(
    line: &[u8],
    mut next_line: impl FnMut() -> Option<Bytes>,
    defaults: &BulkDefaults,
    previous_index: Option<&Arc<str>>,
) -> Result<WriteRequest> {
    let malformed =
        |error| Error::illegal_argument(format!(r#"expected an action such as {{"index": {{}}}}: {error}"#));
    let (verb, options) = match serde_json::from_slice(line).map_err(malformed)? {
        Action::Index(options) => match text(options.op_type)? {
            Some(op_type) => (choose(&op_type, &[("index", Verb::Index), ("create", Verb::Create)])?, options),
            None => (Verb::Index, options),
        },
        Action::Create(options) => (Verb::Create, options),
        Action::Update(options) => (Verb::Update, options),
        Action::Delete(options) => (Verb::Delete, options),
    };
    if text(options.pipeline)?.is_some_and(|pipeline| pipeline != "_none") {
        return Err(Error::illegal_argument("ingest pipelines are not supported; remove [pipeline]"));
    }
    let unfinished = || Error::illegal_argument(r"the action must be followed by a document and a newline [\n]");
    let change = match verb {
        Verb::Index => Change::Index(next_line().ok_or_else(unfinished)?),
        Verb::Create => Change::Create(next_line().ok_or_else(unfinished)?),
        Verb::Delete => Change::Delete,
        Verb::Update => {
            let source = options._source.as_ref().map(SourceFilter::parse).transpose()?.map(Arc::new);
            let retries = parsed("retry_on_conflict", options.retry_on_conflict)?.unwrap_or(0);
            let body = next_line().ok_or_else(unfinished)?;
            Change::Update(Box::new(Update::parse(&body, source.or_else(|| defaults.source.clone()), retries)?))
        }
    };
    let index = match (text(options._index)?, previous_index) {
        (Some(name), Some(previous)) if *name == **previous => previous.clone(),
        (Some(name), _) => name.into(),
        (None, _) => defaults.index.clone().ok_or_else(|| invalid("index is missing"))?,
    };
    let version_type = text(options.version_type)?.map(|name| choose(&name, VersionType::NAMES)).transpose()?;
    let versioning = Versioning {
        version: parsed("version", options.version)?,
        version_type: version_type.unwrap_or_default(),
        if_seq_no: parsed("if_seq_no", options.if_seq_no)?,
        if_primary_term: parsed("if_primary_term", options.if_primary_term)?,
    };
    Ok(WriteRequest {
        routing: text(options.routing)?.map(Cow::into_owned).or_else(|| defaults.routing.clone()),
        require_alias: parsed("require_alias", options.require_alias)?.unwrap_or(defaults.require_alias),
        ..WriteRequest::new(index, text(options._id)?.map(Cow::into_owned), change, versioning)?
    })
}

fn text(scalar: Scalar<'_>) -> Result<Option<Cow<'_, str>>> {
    let Some(json) = scalar.map(RawValue::get) else { return Ok(None) };
    Ok(Some(match json.as_bytes().first() {
        Some(b'{' | b'[') => return Err(Error::illegal_argument("an action's options must be simple values")),
        Some(b'"') if json.contains('\\') => Cow::Owned(serde_json::from_str(json)?),
        _ => Cow::Borrowed(json.trim_matches('"')),
    }))
}

fn parsed<T: FromStr>(name: &str, scalar: Scalar) -> Result<Option<T>> {
    let parse =
        |text: Cow<str>| text.parse().map_err(|_| Error::illegal_argument(format!("[{name}] cannot be [{text}]")));
    text(scalar)?.map(parse).transpose()
}
