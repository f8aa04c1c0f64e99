//! An index that clients keep deleting and writing to. A persisted aggregation must hold each acknowledged document once.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rand::rngs::StdRng;
use serde_json::{Value, json};

use super::appends::number;
use super::journal::{Journal, now};
use super::round::document;
use crate::support::{Client, wait_for};

const PERSISTED: &str = "/_persisted/doomed/daily";

pub struct Deletions<'a> {
    next_token: AtomicUsize,
    /// When each token was acknowledged.
    acknowledged: Mutex<HashMap<usize, jiff::Timestamp>>,
    deleted: AtomicUsize,
    journal: &'a Journal,
}

impl<'a> Deletions<'a> {
    pub fn define(client: &Client, journal: &'a Journal) -> Self {
        let template = json!({"mappings": {"properties": {"at": {"type": "date"}, "token": {"type": "long"}}}});
        client.put("/_index_template/doomed", &json!({"index_patterns": ["doomed"], "template": template}));
        let aggs = json!({"tokens": {"terms": {"field": "token", "size": 60_000}}});
        client.put(PERSISTED, &json!({"index": "doomed*", "time_field": "at", "interval": "1d", "aggs": aggs}));
        Self { next_token: 0.into(), acknowledged: Mutex::default(), deleted: 0.into(), journal }
    }

    pub fn write(&self, client: &Client, rng: &mut StdRng) {
        let token = self.next_token.fetch_add(1, SeqCst);
        if self.succeeds(client, "POST", "/doomed/_doc", &document(token, rng).to_string()) {
            self.acknowledged.lock().unwrap().insert(token, now());
        }
    }

    pub fn delete(&self, client: &Client) {
        self.deleted.fetch_add(self.succeeds(client, "DELETE", "/doomed", "").into(), SeqCst);
    }

    /// Returns the number of deletions since the last check.
    pub fn check(&self, client: &Client) -> usize {
        let (_, answer) = wait_for("the last deletion", || {
            let is_gone = self.succeeds(client, "DELETE", "/doomed*", "");
            let read = || self.journal.ask(client, "POST", &format!("{PERSISTED}/_read"), r#"{"span": "all"}"#);
            is_gone.then(read).flatten().ok_or("see faults.log")
        });
        let count = |bucket: &Value| (number(&bucket["key"]), number(&bucket["doc_count"]));
        let counts: HashMap<_, _> =
            answer["buckets"][0]["tokens"]["buckets"].as_array().unwrap().iter().map(count).collect();
        for (token, time) in self.acknowledged.lock().unwrap().iter().filter(|(token, _)| !counts.contains_key(token)) {
            self.journal.violation(format!("a deletion lost the token {token}, acknowledged at {time}"));
        }
        for (token, count) in counts.iter().filter(|(_, count)| **count > 1) {
            self.journal.violation(format!("{PERSISTED} has the token {token} {count} times"));
        }
        self.deleted.swap(0, SeqCst)
    }

    /// The index may be missing at any moment.
    fn succeeds(&self, client: &Client, method: &str, path: &str, body: &str) -> bool {
        let Some(response) = client.try_request(method, path, body).ok().filter(|response| response.status != 404)
        else {
            return false;
        };
        let request = format!("{method} {}{path}", client.url());
        self.journal.is_settled(&request, response.status, &response.body) && response.is_success()
    }
}
