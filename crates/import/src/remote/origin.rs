//! The index that is copied.

use std::thread;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use ureq::http::Method;

use crate::server::{Document, pauses};
use crate::{Endpoint, Error, Index, Result};

pub(super) const SEQ_NO: &str = "_seq_no";
const DEFAULT_RESULT_WINDOW: usize = 10_000;
/// Endings of a `preference`, best first. OpenSearch's replicas may lag behind a refresh. Elasticsearch's do not, and it
/// has no way to ask for the primary.
const COPIES: [&str; 2] = ["%7C_primary_first", ""];

pub struct Origin {
    name: String,
    /// For the first request, and for those that must not be repeated.
    once: Index,
    index: Index,
    /// One of [`COPIES`].
    copy: &'static str,
    /// The most hits that a search may ask for.
    pub(super) result_window: usize,
}

#[derive(Deserialize)]
pub(super) struct Description {
    pub mappings: Map<String, Value>,
    pub settings: Map<String, Value>,
    #[serde(default)]
    pub aliases: Map<String, Value>,
}

/// What a search, a count or a scroll gives.
#[derive(Deserialize)]
pub(super) struct Answer {
    #[serde(rename = "_scroll_id")]
    pub scroll_id: Option<String>,
    #[serde(default)]
    timed_out: bool,
    #[serde(default, rename = "_shards")]
    shards: Value,
    count: Option<u64>,
    hits: Option<Hits>,
}

#[derive(Deserialize)]
struct Hits {
    hits: Vec<Document>,
}

impl Origin {
    /// The server's address and the index's name in `http://HOST:PORT/INDEX`.
    pub fn split_url(url: &str) -> Result<(&str, &str)> {
        let (server, name) = url.trim_end_matches('/').rsplit_once('/').ok_or(Error::SourceUrl)?;
        let is_plain = !url.contains(['?', '#']) && server.contains("://") && Endpoint::new(server, None).is_ok();
        if is_plain { Ok((server, name)) } else { Err(Error::SourceUrl) }
    }

    /// Sends nothing.
    pub fn new(endpoint: Endpoint, name: &str) -> Result<Self> {
        let once = Index::new(endpoint, name)?;
        Ok(Self {
            name: name.to_owned(),
            index: once.persistent(),
            once,
            copy: "",
            result_window: DEFAULT_RESULT_WINDOW,
        })
    }

    pub(super) fn describe(&mut self) -> Result<Description> {
        let definitions = self.once.definitions().map_err(blame)?;
        if definitions.len() > 1 {
            return Err(Error::SeveralSources(definitions.keys().cloned().collect()));
        }
        let description = definitions.values().next().and_then(|definition| Description::deserialize(definition).ok());
        let description = description.ok_or_else(|| self.unexpected_answer())?;
        self.result_window = description.number("index.max_result_window").unwrap_or(DEFAULT_RESULT_WINDOW);
        Ok(description)
    }

    /// Differs for an alias, which may have a filter, and for an index that was deleted and made again.
    pub(super) fn identity(&self, description: &Description) -> String {
        let uuid = description.settings.get("index.uuid").and_then(Value::as_str);
        format!("{}/{}", self.name, uuid.unwrap_or_default())
    }

    /// A reader may lack the right to refresh, and can still copy all that is searchable.
    pub(super) fn refresh(&self) {
        if let Err(error) = self.once.refresh() {
            tracing::debug!("{}", blame(error));
        }
    }

    pub(super) fn count(&self) -> Result<u64> {
        let answer = self.ask("/_count", &json!({"query": {"match_all": {}}})).map_err(blame)?;
        answer.count.ok_or_else(|| self.unexpected_answer())
    }

    /// Finds out how to search one shard by sequence number. Tells whether that reaches every document.
    pub(super) fn negotiate(&mut self) -> Result<bool> {
        let unnumbered = json!({"bool": {"must_not": {"range": {SEQ_NO: {"gte": 0}}}}});
        let request = json!({"size": 1, "_source": false, "query": unnumbered, "sort": [{SEQ_NO: "asc"}]});
        let mut obstacle = "some documents have none".to_owned();
        for copy in COPIES {
            self.copy = copy;
            let searched = self.ask(&self.shard_search(0), &request);
            match searched.and_then(|_| self.ask("/_count", &json!({"query": unnumbered}))) {
                Ok(answer) if answer.count == Some(0) => return Ok(true),
                Ok(_) => break,
                Err(Error::Refused { status: 400, reason, .. }) if copy.is_empty() => obstacle = reason,
                Err(Error::Refused { status: 400, .. }) => {}
                Err(error) => return Err(blame(error)),
            }
        }
        tracing::warn!(
            "the source cannot be read by sequence number ({obstacle}), so a copy that breaks off begins again"
        );
        Ok(false)
    }

    /// One past the highest sequence number in a shard.
    pub(super) fn end_of(&self, shard: usize) -> Result<u64> {
        let newest = self.search(shard, &json!({"size": 1, "_source": false, "sort": [{SEQ_NO: "desc"}]}))?;
        newest.first().map_or(Ok(0), |document| self.number_after(document))
    }

    /// For a hit of a search that is sorted by sequence number.
    pub(super) fn number_after(&self, document: &Document) -> Result<u64> {
        let number = document.sort.first().and_then(Value::as_u64).and_then(|number| number.checked_add(1));
        number.ok_or_else(|| self.unexpected_answer())
    }

    pub(super) fn search(&self, shard: usize, request: &Value) -> Result<Vec<Document>> {
        self.documents_in(self.ask(&self.shard_search(shard), request).map_err(blame)?)
    }

    pub(super) fn open_scroll(&self, keep_alive: &str, request: &Value) -> Result<Answer> {
        self.ask(&format!("/_search?scroll={keep_alive}"), request).map_err(blame)
    }

    pub(super) fn continue_scroll(&self, keep_alive: &str, id: &str) -> Result<Answer> {
        let request = json!({"scroll": keep_alive, "scroll_id": id});
        self.once.scroll(Method::POST, &request).map_err(blame).and_then(Answer::complete)
    }

    /// A scroll that stays open expires by itself.
    pub(super) fn close_scroll(&self, id: &str) {
        let _ = self.once.scroll::<Value>(Method::DELETE, &json!({"scroll_id": [id]}));
    }

    pub(super) fn documents_in(&self, answer: Answer) -> Result<Vec<Document>> {
        answer.hits.map(|hits| hits.hits).ok_or_else(|| self.unexpected_answer())
    }

    fn shard_search(&self, shard: usize) -> String {
        format!("/_search?preference=_shards:{shard}{}", self.copy)
    }

    /// Asks again while shards are missing from the answer.
    fn ask(&self, path: &str, request: &Value) -> Result<Answer> {
        let mut pauses = pauses();
        loop {
            match (self.index.read::<Answer>(path, request)?.complete(), pauses.next()) {
                (Err(_), Some(pause)) => thread::sleep(pause),
                (outcome, _) => return outcome,
            }
        }
    }

    fn unexpected_answer(&self) -> Error {
        blame(self.index.unexpected_answer())
    }
}

impl Description {
    pub fn shards(&self) -> usize {
        self.number("index.number_of_shards").unwrap_or(1)
    }

    fn number(&self, setting: &str) -> Option<usize> {
        self.settings.get(setting)?.as_str()?.parse().ok()
    }
}

impl Answer {
    /// A shard without a live copy may be counted neither as successful nor as failed.
    fn complete(self) -> Result<Self> {
        let count = |key: &str| self.shards[key].as_u64().unwrap_or(0);
        if !self.timed_out && count("failed") == 0 && count("successful") >= count("total") {
            return Ok(self);
        }
        let reason = self.shards["failures"][0]["reason"]["reason"].as_str().unwrap_or("no answer in time");
        Err(Error::Source(format!("some of its shards failed: {reason}")))
    }
}

/// Rewords an error that would otherwise seem to be the target's.
fn blame(error: Error) -> Error {
    Error::Source(match error {
        Error::Unreachable { url, cause } if cause.contains("certificate") => {
            format!("{url} is not trusted ({cause}); name its authority with --source-ca")
        }
        Error::Unreachable { url, cause } => format!("no answer from {url} ({cause})"),
        Error::UnexpectedAnswer { url } => format!("{url} does not answer like OpenSearch or Elasticsearch"),
        // The reason may quote the credentials.
        Error::Refused { status: 401, .. } => {
            "it needs other credentials (status 401); give them with --source-user or --source-api-key-file".to_owned()
        }
        Error::Refused { action, status, reason } => format!("it refused to {action} (status {status}): {reason}"),
        other => return other,
    })
}
