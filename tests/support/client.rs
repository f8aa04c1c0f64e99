//! JSON requests to one server.

use std::fs;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use shardfold_import::Endpoint;
use ureq::Agent;
use ureq::http::Request;

#[derive(Clone)]
pub struct Client {
    agent: Agent,
    url: String,
    authorization: Option<String>,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// An answer that is not JSON is kept as a string.
    pub body: Value,
}

impl Client {
    pub fn new(address: &str) -> Self {
        Self::of(Endpoint::new(address, None).unwrap())
    }

    /// The same server over TLS, trusting the authority in the file `ca`.
    pub fn trusting(&self, ca: &Path) -> Self {
        Self::of(Endpoint::new(&self.url.replace("http:", "https:"), Some(&fs::read_to_string(ca).unwrap())).unwrap())
    }

    /// The same server, with this `Authorization` header.
    pub fn signed(&self, authorization: &str) -> Self {
        Self { authorization: Some(authorization.to_owned()), ..self.clone() }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Like `post`, `put`, `delete` and `bulk`, this panics unless the request succeeds.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.succeed("GET", path, "")
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Value {
        self.succeed("POST", path, &body.to_string())
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: &Value) -> Value {
        self.succeed("PUT", path, &body.to_string())
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Value {
        self.succeed("DELETE", path, "")
    }

    /// Adds documents under generated ids, and refreshes.
    #[track_caller]
    pub fn bulk(&self, index: &str, documents: impl IntoIterator<Item = Value>) -> Value {
        let body: String = documents.into_iter().map(|document| format!("{{\"index\":{{}}}}\n{document}\n")).collect();
        self.succeed("POST", &format!("/{index}/_bulk?refresh=true"), &body)
    }

    /// Gives the answer whatever its status.
    #[track_caller]
    pub fn request(&self, method: &str, path: &str, body: &str) -> Response {
        match self.try_request(method, path, body) {
            Ok(response) => response,
            Err(error) => panic!("{method} {path} got no answer: {error}"),
        }
    }

    /// The body of a request that succeeded, or what went wrong.
    pub fn try_get(&self, path: &str) -> Result<Value, String> {
        match self.try_request("GET", path, "") {
            Ok(response) if response.is_success() => Ok(response.body),
            Ok(response) => Err(format!("GET {path} gave {}: {}", response.status, response.body)),
            Err(error) => Err(format!("GET {path} got no answer: {error}")),
        }
    }

    /// For a server that may be gone.
    pub fn try_request(&self, method: &str, path: &str, body: &str) -> Result<Response, ureq::Error> {
        let lines = path.contains("/_bulk") || path.contains("/_msearch");
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{}", self.url, escape(path)))
            .header("content-type", if lines { "application/x-ndjson" } else { "application/json" });
        let request = self.authorization.iter().fold(request, |request, value| request.header("authorization", value));
        let mut response = match body {
            "" if !matches!(method, "POST" | "PUT") => self.agent.run(request.body(())?)?,
            _ => self.agent.run(request.body(body)?)?,
        };
        let text = response.body_mut().with_config().read_to_string()?;
        let body = serde_json::from_str(&text).unwrap_or(Value::String(text));
        Ok(Response { status: response.status().as_u16(), body })
    }

    fn of(Endpoint { url, config, .. }: Endpoint) -> Self {
        let config = config.allow_non_standard_methods(true).timeout_global(Some(Duration::from_secs(120)));
        Self { agent: config.build().new_agent(), url, authorization: None }
    }

    #[track_caller]
    fn succeed(&self, method: &str, path: &str, body: &str) -> Value {
        let response = self.request(method, path, body);
        assert!(response.is_success(), "{method} {path} gave {}: {}", response.status, response.body);
        response.body
    }
}

impl Response {
    /// A 2xx status, and no failed item.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status) && self.body["errors"] != true
    }
}

/// Lets tests write `?q=name:"a b"` as people type it.
fn escape(path: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_graphic() && !b"\"#<>\\^`{|}".contains(&byte);
    path.bytes().map(|byte| if plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") }).collect()
}
