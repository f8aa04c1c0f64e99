//! The server under test. Its failures are short texts, which a report counts by reason.

use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use shardfold_import::Endpoint;
use ureq::Agent;
use ureq::http::{HeaderValue, Request, header};

const MAX_ANSWER_BYTES: u64 = 1 << 30;
const MAX_REASON_LETTERS: usize = 200;

pub struct Server {
    url: String,
    agent: Agent,
    authorization: Option<HeaderValue>,
}

#[derive(Deserialize)]
struct Coverage {
    #[serde(default)]
    timed_out: bool,
    #[serde(rename = "_shards")]
    shards: Shards,
}

#[derive(Deserialize)]
struct Shards {
    failed: u64,
    #[serde(default)]
    failures: Vec<Value>,
}

impl Server {
    pub fn new(Endpoint { url, config, authorization }: Endpoint, timeout: Duration) -> Self {
        // Every client keeps its connection. A global timeout would cost a thread per request, to resolve the name.
        let config = config.max_idle_connections(usize::MAX).max_idle_connections_per_host(usize::MAX);
        let timeout = Some(timeout);
        let config = config.timeout_connect(timeout).timeout_send_request(timeout);
        let config = config.timeout_send_body(timeout).timeout_recv_response(timeout).timeout_recv_body(timeout);
        Self { url, agent: config.build().new_agent(), authorization }
    }

    /// Such as `opensearch 3.5.0`.
    pub fn product(&self) -> Result<String, String> {
        let about: Value = match self.send("GET", "/", "")? {
            // Rights on one index are enough for a load test.
            (403, _) => Value::Null,
            answer => parse(&successful(answer)?)?,
        };
        let (name, version) = match about["shardfold"]["version"].as_str() {
            Some(version) => (Some("shardfold"), Some(version)),
            None => (about["version"]["distribution"].as_str(), about["version"]["number"].as_str()),
        };
        Ok([name.unwrap_or("a server")].into_iter().chain(version).collect::<Vec<_>>().join(" "))
    }

    pub fn has_index(&self, index: &str) -> Result<bool, String> {
        match self.send("HEAD", &format!("/{index}"), "")? {
            (404, _) => Ok(false),
            answer => successful(answer).map(|_| true),
        }
    }

    /// Fails if the index exists. Returns once its shards take writes.
    pub fn create(&self, index: &str, definition: &str) -> Result<(), String> {
        let answer: Value = parse(&self.call("PUT", &format!("/{index}"), definition)?)?;
        if answer["shards_acknowledged"] == false {
            self.call("GET", &format!("/_cluster/health/{index}?wait_for_status=yellow&timeout=1h"), "")?;
        }
        Ok(())
    }

    pub fn refresh(&self, index: &str) -> Result<(), String> {
        self.post_to_all_shards(&format!("/{index}/_refresh"), "")
    }

    pub fn count(&self, index: &str) -> Result<u64, String> {
        let answer: Value = parse(&self.call("GET", &format!("/{index}/_count"), "")?)?;
        answer["count"].as_u64().ok_or_else(|| "the answer has no count".to_owned())
    }

    /// The bytes of the primary copies.
    pub fn size(&self, index: &str) -> Result<u64, String> {
        let path = format!("/_cat/indices/{index}?bytes=b&h=pri.store.size");
        String::from_utf8_lossy(&self.call("GET", &path, "")?).trim().parse().map_err(|_| "not a size".to_owned())
    }

    /// How many StatsD lines it has taken since it started.
    pub fn statsd_lines(&self) -> Result<u64, String> {
        let metrics = String::from_utf8_lossy(&self.call("GET", "/metrics", "")?).into_owned();
        let total = |name: &str| {
            let series = metrics.lines().filter(|line| line.starts_with(&format!("shardfold_statsd_{name}_total")));
            series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).reduce(|sum, value| sum + value)
        };
        let read = total("lines").ok_or("its metrics have none; start it with --statsd, or pass --unconfirmed")?;
        Ok((read - total("malformed_lines").unwrap_or(0.0) - total("dropped_lines").unwrap_or(0.0)) as u64)
    }

    /// A partial answer is a failure.
    pub fn post_to_all_shards(&self, path: &str, body: &str) -> Result<(), String> {
        match parse(&self.call("POST", path, body)?)? {
            Coverage { timed_out: true, .. } => Err("partial answer: timed out".to_owned()),
            Coverage { shards: Shards { failed: 0, .. }, .. } => Ok(()),
            Coverage { shards: Shards { failures, .. }, .. } => {
                let cause = failures.first().map(|failure| format!(": {}", describe(&failure["reason"])));
                Err(format!("partial answer: shards failed{}", cause.unwrap_or_default()))
            }
        }
    }

    pub fn call(&self, method: &str, path: &str, body: &str) -> Result<Vec<u8>, String> {
        successful(self.send(method, path, body)?)
    }

    fn send(&self, method: &str, path: &str, body: &str) -> Result<(u16, Vec<u8>), String> {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        if let Some(authorization) = &self.authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        let exchange = || -> Result<_, ureq::Error> {
            let mut response = match method {
                "POST" | "PUT" => {
                    self.agent.run(request.header(header::CONTENT_TYPE, "application/json").body(body)?)?
                }
                _ => self.agent.run(request.body(())?)?,
            };
            Ok((response.status().as_u16(), response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec()?))
        };
        exchange().map_err(|error| error.to_string())
    }
}

pub fn parse<T: DeserializeOwned>(answer: &[u8]) -> Result<T, String> {
    serde_json::from_slice(answer).map_err(|_| "the answer is not one of the OpenSearch API".to_owned())
}

/// An error of the API in one short line, safe to print on a terminal.
pub fn describe(error: &Value) -> String {
    let cause = error.pointer("/root_cause/0").unwrap_or(error);
    let texts = [cause, &cause["type"], &cause["reason"]].into_iter().filter_map(Value::as_str);
    let line = texts.collect::<Vec<_>>().join(": ");
    line.chars().filter(|letter| !letter.is_control()).take(MAX_REASON_LETTERS).collect()
}

fn successful((status, body): (u16, Vec<u8>)) -> Result<Vec<u8>, String> {
    if (200..300).contains(&status) {
        return Ok(body);
    }
    let answer: Value = parse(&body).unwrap_or_default();
    Err(format!("HTTP {status} {}", describe(&answer["error"])).trim_end().to_owned())
}
