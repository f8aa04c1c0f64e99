//! One index on a server that speaks the OpenSearch API.

mod bulk;
mod endpoint;

use std::thread;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use ureq::Agent;
use ureq::http::{HeaderValue, Method, Request, header};

use crate::row::excerpt;
use crate::{Error, Result};
pub use bulk::{Bulk, Document, Summary};
pub use endpoint::Endpoint;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(300);
const NOTICEABLE_PAUSE: Duration = Duration::from_secs(1);
pub(crate) const MAX_ANSWER_BYTES: u64 = 1 << 28;
const TOO_MANY_REQUESTS: u16 = 429;
const UNAVAILABLE: [u16; 3] = [502, 503, 504];

#[derive(Clone)]
pub struct Index {
    agent: Agent,
    authorization: Option<HeaderValue>,
    url: String,
    server: String,
    is_persistent: bool,
}

struct Answer {
    status: u16,
    body: Vec<u8>,
}

impl Index {
    /// Checks the name; sends nothing.
    pub fn new(Endpoint { url: server, config, authorization }: Endpoint, name: &str) -> Result<Self> {
        // A pattern or a list would make us change the mappings of other indices.
        if matches!(name, "" | "." | "..") || name.starts_with('_') || name.contains(['*', ',']) {
            return Err(Error::IndexName(name.to_owned()));
        }
        let config = config.timeout_connect(Some(CONNECT_TIMEOUT)).timeout_global(Some(REQUEST_TIMEOUT));
        let url = format!("{server}/{}", percent_encode(name));
        Ok(Self { agent: config.build().new_agent(), authorization, url, server, is_persistent: false })
    }

    /// Also retries when the server is unavailable or an answer is lost, so only for requests that may be applied twice.
    pub(crate) fn persistent(&self) -> Self {
        Self { is_persistent: true, ..self.clone() }
    }

    /// One mapping, several for an alias, or `None` if there is no such index.
    pub fn mappings(&self) -> Result<Option<Vec<Value>>> {
        let answer = self.send(Method::GET, "/_mapping", b"")?;
        if answer.status == 404 {
            return serde_json::from_slice::<Value>(&answer.body).map(|_| None).map_err(|_| self.unexpected_answer());
        }
        let indices: Map<String, Value> = self.parse(answer, "give the index's mapping")?;
        let mappings = indices.values().map(|index| index.get("mappings").cloned()).collect::<Option<_>>();
        mappings.map(Some).ok_or_else(|| self.unexpected_answer())
    }

    pub fn create(&self, definition: &Value) -> Result<()> {
        self.call(Method::PUT, "", definition, "create the index").map(drop)
    }

    /// `parameters` is a query string, already escaped.
    pub fn search(&self, parameters: &str, request: &Value) -> Result<Value> {
        self.call(Method::POST, &format!("/_search?{parameters}"), request, "search")
    }

    /// Counts every stored document, searchable yet or not.
    pub fn count(&self) -> Result<u64> {
        self.refresh()?;
        let answer: Value = self.parse(self.send(Method::GET, "/_count", b"")?, "count the documents")?;
        answer["count"].as_u64().ok_or_else(|| self.unexpected_answer())
    }

    /// The mappings, flat settings and aliases of each index that the name stands for.
    pub(crate) fn definitions(&self) -> Result<Map<String, Value>> {
        self.parse(self.send(Method::GET, "?flat_settings=true", b"")?, "describe the index")
    }

    /// Posts to an endpoint of the index that reads documents.
    pub(crate) fn read<T: DeserializeOwned>(&self, path: &str, request: &Value) -> Result<T> {
        self.parse(self.send(Method::POST, path, request.to_string().as_bytes())?, "search")
    }

    /// Continues or ends a scroll.
    pub(crate) fn scroll<T: DeserializeOwned>(&self, method: Method, request: &Value) -> Result<T> {
        let url = format!("{}/_search/scroll", self.server);
        self.parse(self.send_to(&url, method, request.to_string().as_bytes())?, "scroll")
    }

    pub(crate) fn extend_mapping(&self, mapping: &Value) -> Result<()> {
        self.call(Method::PUT, "/_mapping", mapping, "update the mapping").map(drop)
    }

    pub(crate) fn refresh(&self) -> Result<()> {
        self.parse::<Value>(self.send(Method::POST, "/_refresh", b"")?, "refresh the index").map(drop)
    }

    fn call(&self, method: Method, path: &str, body: &Value, action: &'static str) -> Result<Value> {
        self.parse(self.send(method, path, body.to_string().as_bytes())?, action)
    }

    fn send(&self, method: Method, path: &str, body: &[u8]) -> Result<Answer> {
        self.send_to(&format!("{}{path}", self.url), method, body)
    }

    fn send_to(&self, url: &str, method: Method, body: &[u8]) -> Result<Answer> {
        let mut pauses = pauses();
        loop {
            let outcome = self.send_once(&method, url, body).map_err(|cause| match cause {
                ureq::Error::BodyExceedsLimit(_) => Error::AnswerTooLong,
                _ => Error::Unreachable { url: self.server.clone(), cause: cause.to_string() },
            });
            let trouble = match &outcome {
                Ok(answer) if self.may_retry(answer.status) => format!("status {}", answer.status),
                Err(Error::Unreachable { cause, .. }) if self.is_persistent => cause.clone(),
                _ => return outcome,
            };
            let Some(pause) = pauses.next() else { return outcome };
            if pause >= NOTICEABLE_PAUSE {
                tracing::warn!("{} failed ({trouble}); trying again", self.server);
            }
            thread::sleep(pause);
        }
    }

    /// Only a 429 promises that the server has not applied the request.
    fn may_retry(&self, status: u16) -> bool {
        status == TOO_MANY_REQUESTS || (self.is_persistent && UNAVAILABLE.contains(&status))
    }

    fn send_once(&self, method: &Method, url: &str, body: &[u8]) -> Result<Answer, ureq::Error> {
        let content_type = if url.ends_with(bulk::PATH) { "application/x-ndjson" } else { "application/json" };
        let mut request = Request::builder().method(method).uri(url);
        if let Some(authorization) = &self.authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        let mut response = match *method {
            Method::GET => self.agent.run(request.body(())?)?,
            _ => self.agent.run(request.header("content-type", content_type).body(body)?)?,
        };
        let body = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec()?;
        Ok(Answer { status: response.status().as_u16(), body })
    }

    fn parse<T: DeserializeOwned>(&self, Answer { status, body }: Answer, action: &'static str) -> Result<T> {
        if (200..300).contains(&status) {
            return serde_json::from_slice(&body).map_err(|_| self.unexpected_answer());
        }
        let reason = match serde_json::from_slice::<Value>(&body) {
            Ok(answer) => reason(&answer["error"]),
            Err(_) => excerpt(&String::from_utf8_lossy(&body)),
        };
        Err(Error::Refused { action, status, reason })
    }

    pub(crate) fn unexpected_answer(&self) -> Error {
        Error::UnexpectedAnswer { url: self.server.clone() }
    }
}

/// The waits between attempts on a busy server: doubling up to five seconds, about two minutes in all.
pub(crate) fn pauses() -> impl Iterator<Item = Duration> {
    (0..30).map(|attempt| Duration::from_millis((50_u64 << attempt).min(5000)))
}

/// An error's reason, followed by that of its cause.
fn reason(error: &Value) -> String {
    match (error["reason"].as_str().or(error.as_str()), error["caused_by"]["reason"].as_str()) {
        (Some(reason), Some(cause)) if !reason.contains(cause) => format!("{reason}: {cause}"),
        (Some(reason), _) => reason.to_owned(),
        (None, _) => error.to_string(),
    }
}

fn percent_encode(segment: &str) -> String {
    let encode = |byte: u8| match byte {
        b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'-' | b'_' | b'.' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    segment.bytes().map(encode).collect()
}
