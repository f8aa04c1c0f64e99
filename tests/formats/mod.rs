//! What an earlier build has stored can be read, and what a later one has stored is refused.
//!
//! `sample/` holds a data directory and a backup repository with every kind of stored thing, and the answers that the
//! node which wrote them gave. After a deliberate change of a format, raise its version and make the sample anew:
//!
//! ```sh
//! cargo test --test integration formats::make -- --ignored
//! ```

mod make;
mod newer;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use shardfold_security::{Credentials, Secret};
use tempfile::TempDir;

use crate::support::{Client, Kept, Process, Server, assert_matches, check, compare, copy_data, serve};

const PASSWORD: &str = "the sample's password";

/// A copy of the sample.
pub struct Sample {
    pub folder: TempDir,
    /// By the name of the question, and the API key under `key`.
    answers: Value,
}

/// Its answer must not depend on the date.
pub struct Question {
    name: &'static str,
    request: &'static str,
    body: Value,
    /// The part of the answer that counts.
    pointer: &'static str,
}

impl Sample {
    pub fn copy() -> Self {
        let folder = TempDir::new().unwrap();
        ["data", "backups"].iter().for_each(|part| copy_data(&committed().join(part), &folder.path().join(part)));
        Self { folder, answers: serde_json::from_slice(&fs::read(committed().join("answers.json")).unwrap()).unwrap() }
    }

    pub fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub fn repository(&self) -> PathBuf {
        self.folder.path().join("backups/main")
    }

    pub fn serve(&self) -> Command {
        let mut command = serve(&self.data());
        command.arg("--repo-path").arg(self.folder.path().join("backups"));
        command
    }

    pub fn client(&self, node: &Process) -> Client {
        Client::new(&node.address("http")).signed(self.answers["key"].as_str().unwrap())
    }

    /// The error has the whole answer, if it is not the one that was recorded.
    pub fn ask(&self, client: &Client, question: &Question) -> Result<(), String> {
        let answer = question.ask(client);
        compare(answer.pointer(question.pointer).unwrap_or_default(), &self.answers[question.name], &mut Kept::new())
            .map_err(|mismatch| format!("{}: {mismatch} in {answer}", question.name))
    }
}

impl Question {
    fn ask(&self, client: &Client) -> Value {
        let (method, path) = self.request.split_once(' ').unwrap();
        client.request(method, path, &if self.body.is_null() { String::new() } else { self.body.to_string() }).body
    }
}

/// The first two restore an index and read it. The last reads what only the log has.
pub fn questions() -> Vec<Question> {
    let question = |name, request, body, pointer| Question { name, request, body, pointer };
    let get = |name, request, pointer| question(name, request, Value::Null, pointer);
    let ids = |query| json!({"query": query, "sort": ["long"], "_source": false});
    let fields = "keyword byte short integer long unsigned half float double scaled boolean date ip alias text.raw";
    let mut columns: serde_json::Map<_, _> =
        fields.split(' ').map(|field| (field.into(), json!({"terms": {"field": field, "size": 2}}))).collect();
    columns.insert("point".into(), json!({"geo_bounds": {"field": "point"}}));
    columns.insert("sketch".into(), json!({"percentiles": {"field": "sketch", "percents": [50]}}));
    let everything = json!({"sort": ["long"], "size": 20, "version": true, "seq_no_primary_term": true});
    let nested = json!({"nested": {"path": "items", "query": {"term": {"items.name": "item-1"}}}});
    let child = json!({"has_child": {"type": "answer", "query": {"match_all": {}}}});
    let latency = json!({"size": 0, "aggs": {"latency": {"percentiles": {"field": "value", "percents": [10, 90]}}}});
    let series = json!({"query": "SELECT entity, tags.disk, value FROM used_twice ORDER BY value"});
    vec![
        question("restore", "POST /_snapshot/vault/first/_restore?wait_for_completion=true", json!({}), "/snapshot"),
        question("restored", "POST /archive/_search", json!({"sort": ["n"]}), "/hits"),
        question("documents", "POST /things/_search", everything, "/hits"),
        question("columns", "POST /things/_search?size=0", json!({"aggs": columns}), "/aggregations"),
        question("phrase", "POST /things/_search", ids(json!({"match_phrase": {"text": "fox 3"}})), "/hits"),
        question("keyword", "POST /things/_search", ids(json!({"term": {"keyword": "k1"}})), "/hits"),
        question("nested", "POST /things/_search", ids(nested), "/hits"),
        question("join", "POST /things/_search", ids(child), "/hits"),
        get("updated", "GET /things/_doc/2", ""),
        get("deleted", "GET /things/_doc/4", ""),
        get("alias", "GET /even-things/_count", "/count"),
        get("mapping", "GET /things/_mapping", ""),
        get("template", "GET /_index_template/journals", ""),
        get("component", "GET /_component_template/notes", ""),
        get("settings", "GET /_cluster/settings", "/persistent/search"),
        get("user", "GET /_security/user/ann", ""),
        question("persisted", "POST /_persisted/events/daily/_read", json!({}), "/buckets"),
        question("rolled up", "POST /_persisted/events/daily/_read", json!({"span": "all"}), "/buckets"),
        get("rule", "GET /_rules/busy", "/definition"),
        get("rule's progress", "GET /_rules/busy", "/status"),
        get("webhook", "GET /_rules/silent", "/definition"),
        get("firings", "GET /rule-firings/_search?sort=window_end", "/hits"),
        get("job", "GET /_sql/jobs/double", "/query"),
        get("entity", "GET /_series/entities/web-1", ""),
        question("series", "POST /_sql", series, "/rows"),
        question("distribution", "POST /series-statsd-*/_search", latency, "/aggregations"),
        get("log", "GET /journal-1/_search?sort=n", "/hits"),
    ]
}

fn committed() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/formats/sample")
}

fn login(user: &str) -> String {
    Credentials::Password { user: user.to_owned(), password: Secret::new(PASSWORD) }.header().expose().to_owned()
}

#[test]
fn the_sample_gives_the_answers_of_the_build_that_wrote_it() {
    let sample = Sample::copy();
    assert_eq!([sample.data(), sample.repository()].map(|folder| check(&folder).0), [0, 0]);
    let node = Process::spawn(&mut sample.serve());
    let client = sample.client(&node);
    let ask_all = |skipped| questions()[skipped..].iter().for_each(|question| sample.ask(&client, question).unwrap());
    ask_all(0);
    assert_eq!(client.request("GET", "/events", "").status, 404);
    let ann = client.signed(&login("ann"));
    assert_eq!(["/things/_count", "/archive/_count"].map(|path| ann.request("GET", path, "").status), [200, 403]);

    // What was stored can be built upon.
    client.post("/things,archive,journal-1/_forcemerge?max_num_segments=1", &json!({}));
    client.post("/_persisted/events/daily/_run", &json!({}));
    assert_matches(&client.post("/_sql/jobs/double/_run", &json!({})), &json!({"stored": 2}));
    ask_all(1);
    assert_matches(&client.get("/_rules/yearly"), &json!({"status": {"state": "active"}, "last_error": null}));
    assert_eq!(client.get("/_cluster/health")["status"], "green");
}

#[test]
fn the_samples_backup_restores_on_an_empty_node() {
    let sample = Sample::copy();
    let server = Server::start_with(&[&format!("--repo-path={}", sample.repository().display())]);
    server.put("/_snapshot/vault", &json!({"type": "fs", "settings": {"location": sample.repository()}}));
    server.post("/_snapshot/vault/first/_restore?wait_for_completion=true", &json!({"include_global_state": true}));
    let saved = ["restored", "template", "persisted", "rule", "rule's progress", "job", "entity"];
    let questions = questions().into_iter().filter(|question| saved.contains(&question.name));
    assert_eq!(questions.map(|question| sample.ask(&server, &question).unwrap()).count(), saved.len());
}
