//! A request that is built once and sent often, and whose answer may be too large to keep.

use std::io::{self, Read, Write};
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;
use ureq::Agent;
use ureq::http::Request;

use crate::support::Client;

const KEPT_BYTES: u64 = 600;

pub struct Call {
    /// Such as `POST /_search`.
    line: String,
    body: Vec<u8>,
    headers: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Outcome {
    pub status: u16,
    pub has_retry_after: bool,
    /// Of the answer.
    pub start: String,
}

impl Call {
    pub fn new(line: impl Into<String>, body: impl ToString) -> Self {
        Self { line: line.into(), body: body.to_string().into(), headers: Vec::new() }
    }

    pub fn search(index: &str, body: Value) -> Self {
        Self::new(format!("POST /{index}/_search"), body)
    }

    #[cfg(feature = "sql")]
    pub fn sql(query: impl Into<String>) -> Self {
        Self::new("POST /_sql", serde_json::json!({"query": query.into()}))
    }

    pub fn with_header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn gzipped(self) -> Self {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&self.body).unwrap();
        Self { body: encoder.finish().unwrap(), ..self }.with_header("content-encoding", "gzip")
    }

    /// Gives up, and closes its connection, after `patience`.
    pub fn send(&self, client: &Client, patience: Duration) -> Result<Outcome, ureq::Error> {
        let (method, path) = self.line.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(format!("{}{path}", client.url()));
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let config = Agent::config_builder().proxy(None).http_status_as_error(false).allow_non_standard_methods(true);
        let agent = config.timeout_global(Some(patience)).output_buffer_size(256 << 10).build().new_agent();
        let (head, body) = agent.run(request.body(&self.body[..])?)?.into_parts();
        let (mut body, mut start) = (body.into_reader(), Vec::new());
        body.by_ref().take(KEPT_BYTES).read_to_end(&mut start)?;
        io::copy(&mut body, &mut io::sink())?;
        let start = String::from_utf8_lossy(&start).into_owned();
        Ok(Outcome { status: head.status.as_u16(), has_retry_after: head.headers.contains_key("retry-after"), start })
    }
}
