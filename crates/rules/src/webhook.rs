//! Where firings are sent. The path of its URL and the values of its headers are secrets, which no answer, error or
//! log may hold.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Client, Url};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use shardfold_cluster::Definition;
use shardfold_model::json::Object;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::run_blocking;
use tokio::sync::OnceCell;

use crate::firing::Firing;
use crate::spec::Spec;
use crate::template::{self, Syntax};

/// Shown in place of a secret. In a `PUT` it stands for the secret that is stored.
const MASK: &str = "<secret>";
const IDEMPOTENCY_KEY: &str = "idempotency-key";
const OWN_HEADERS: [&str; 5] = [IDEMPOTENCY_KEY, "host", "content-length", "transfer-encoding", "connection"];
/// The kind of error for an answer that objects to one firing, and so says nothing of the next.
pub const REFUSED: ErrorKind = ErrorKind::IllegalArgument;
const TIMEOUT: Duration = Duration::from_secs(10);

/// Under the name of its rule. Backups leave this kind out.
#[derive(Clone, Serialize, Deserialize)]
pub struct Webhook {
    url: String,
    /// By their names in lower case.
    headers: BTreeMap<String, String>,
    /// A template, as text or as JSON.
    body: Option<Value>,
    syntax: Syntax,
}

/// Clients without and with TLS. The first needs none of the system's certificates.
#[derive(Default)]
pub struct Courier([OnceCell<Client>; 2]);

impl Definition for Webhook {
    const KIND: &str = "rule_webhook";
}

impl Webhook {
    /// `stored` gives what is masked, but only to the same server.
    pub fn parse(json: &Value, stored: Option<Self>, spec: &Spec) -> Result<Self> {
        let mut options = Object::new("webhook", json).map_err(|_| Error::parsing("[webhook] must be an object"))?;
        let given = options.required::<&Value>("url")?.as_str().unwrap_or_default();
        let url = stored.as_ref().filter(|stored| stored.masked_url() == given).map_or(given, |stored| &stored.url);
        let is_usable = |url: &Url| {
            matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none()
        };
        let url = Url::parse(url).ok().filter(|parsed| is_usable(parsed) && !url.contains(MASK)).ok_or_else(|| {
            Error::illegal_argument("[url] must be a whole http or https address; put credentials in [headers]")
        })?;
        let known = stored.filter(|stored| origin(&stored.url) == origin(url.as_str())).map(|stored| stored.headers);
        let headers = parse_headers(options.optional("headers")?, &known.unwrap_or_default())?;
        let body = options.optional::<&Value>("body")?.cloned();
        options.finish()?;
        let content_type = headers.get(CONTENT_TYPE.as_str()).map(String::as_str);
        let syntax =
            body.as_ref().map_or(Ok(Syntax::Json), |body| template::check(&text_of(body), content_type, spec))?;
        let webhook = Self { url: url.into(), headers, body, syntax };
        webhook.header_map().map(|_| webhook)
    }

    pub fn masked(&self) -> Value {
        let headers: Map<_, _> = self.headers.keys().map(|name| (name.clone(), MASK.into())).collect();
        json!({"url": self.masked_url(), "headers": headers, "body": self.body})
    }

    fn masked_url(&self) -> String {
        format!("{}/{MASK}", origin(&self.url))
    }

    fn header_map(&self) -> Result<HeaderMap> {
        let mut map = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(self.syntax.content_type()))]);
        for (name, value) in &self.headers {
            let name = HeaderName::try_from(name)
                .map_err(|_| Error::illegal_argument("one of the names in [headers] is not that of a header"))?;
            let mut value = HeaderValue::try_from(value)
                .map_err(|_| Error::illegal_argument(format!("the header [{name}] holds a control character")))?;
            value.set_sensitive(true);
            map.try_insert(name, value).map_err(|_| Error::illegal_argument("there are too many [headers]"))?;
        }
        Ok(map)
    }
}

impl Courier {
    /// Succeeds if the answer is a 2xx. A redirect is not followed, since it would take the secrets elsewhere.
    pub async fn send(&self, webhook: &Webhook, firing: &Firing) -> Result<()> {
        let body = match &webhook.body {
            Some(body) => template::render(&text_of(body), webhook.syntax, firing)?,
            None => serde_json::to_string(firing)?,
        };
        let has_tls = webhook.url.starts_with("https:");
        let client = self.0[usize::from(has_tls)].get_or_try_init(|| run_blocking(move || client(has_tls))).await?;
        let request = client.post(&webhook.url).headers(webhook.header_map()?).header(IDEMPOTENCY_KEY, firing.id());
        match request.body(body).send().await.map_err(failure)?.status() {
            status if status.is_success() => Ok(()),
            status => {
                let is_refusal = status.is_client_error() && !matches!(status.as_u16(), 401 | 403 | 404 | 408 | 429);
                let kind = if is_refusal { REFUSED } else { ErrorKind::Rejected };
                Err(Error::new(kind, format!("the webhook answered {status}")))
            }
        }
    }
}

fn parse_headers(json: Option<&Value>, known: &BTreeMap<String, String>) -> Result<BTreeMap<String, String>> {
    let malformed = || Error::parsing("[headers] must be an object of strings");
    let mut headers = BTreeMap::new();
    for (name, value) in json.map(|json| json.as_object().ok_or_else(malformed)).transpose()?.into_iter().flatten() {
        let name = name.to_ascii_lowercase();
        if OWN_HEADERS.contains(&name.as_str()) {
            return Err(Error::illegal_argument(format!("the header [{name}] is set for you; leave it out")));
        }
        let unknown = || Error::illegal_argument(format!("the header [{name}] is masked; give its value"));
        let value = match value.as_str().ok_or_else(malformed)? {
            MASK => known.get(&name).ok_or_else(unknown)?,
            value => value,
        };
        headers.insert(name, value.to_owned());
    }
    Ok(headers)
}

fn origin(url: &str) -> String {
    Url::parse(url).map(|url| url.origin().ascii_serialization()).unwrap_or_default()
}

fn text_of(body: &Value) -> String {
    body.as_str().map_or_else(|| body.to_string(), str::to_owned)
}

fn client(has_tls: bool) -> Result<Client> {
    shardfold_security::install_crypto_provider();
    let builder = Client::builder().user_agent("shardfold").no_proxy().redirect(Policy::none()).timeout(TIMEOUT);
    if has_tls { builder } else { builder.tls_certs_only([]) }.build().map_err(failure)
}

fn failure(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    Error::new(ErrorKind::NodeUnreachable, format!("the webhook did not answer: {cause}"))
}
