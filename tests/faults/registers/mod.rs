//! Clients contend for a few ids with reads, overwrites, creates, updates, deletes and conditional writes.

mod history;

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::{Value, json};

use super::appends::number;
use super::contents::Contents;
use super::journal::{Journal, now};
use super::round::document;
use crate::support::Client;
use history::{Event, Intent, Outcome, State, anomalies};

const KEYS: usize = 12;

pub struct Registers<'a> {
    index: String,
    histories: [Mutex<Vec<Event>>; KEYS],
    next_token: AtomicUsize,
    journal: &'a Journal,
}

impl<'a> Registers<'a> {
    pub fn new(index: &str, journal: &'a Journal) -> Self {
        Self { index: index.to_owned(), histories: Default::default(), next_token: AtomicUsize::new(0), journal }
    }

    pub fn operate(&self, client: &Client, rng: &mut StdRng) {
        let (key, token) = (rng.random_range(0..KEYS), self.next_token.fetch_add(1, SeqCst));
        let (path, source) = (|endpoint| format!("/{}/{endpoint}/key-{key}", self.index), document(token, rng));
        let send = |intent, method, path: String, body: &str| {
            let start = now();
            let answer = self.journal.ask(client, method, &path, body);
            let outcome = answer.map_or(Outcome::Unknown, |(status, answer)| outcome(intent, status, &answer));
            self.histories[key].lock().unwrap().push(Event { intent, start, end: now(), outcome });
            outcome
        };
        let (put, body) = (Intent::Put { token, if_seq_no: None }, source.to_string());
        match rng.random_range(0..8) {
            0 | 1 => send(put, "PUT", path("_doc"), &body),
            2 => send(Intent::Create { token }, "PUT", path("_create"), &body),
            3 => send(put, "POST", path("_update"), &json!({"doc": source, "doc_as_upsert": true}).to_string()),
            4 => send(Intent::Delete, "DELETE", path("_doc"), ""),
            choice => match send(Intent::Read, "GET", path("_doc"), "") {
                Outcome::Saw(State { seq_no, term, .. }) if choice > 5 => {
                    let path = format!("{}?if_seq_no={seq_no}&if_primary_term={term}", path("_doc"));
                    send(Intent::Put { token, if_seq_no: Some(seq_no) }, "PUT", path, &body)
                }
                outcome => outcome,
            },
        };
    }

    /// What is stored counts as a last read. Returns the number of operations that were answered.
    pub fn check(&self, contents: &Contents) -> usize {
        let mut answered = 0;
        for (key, history) in self.histories.iter().enumerate() {
            let mut history = history.lock().unwrap();
            answered += history.iter().filter(|event| event.outcome != Outcome::Unknown).count();
            let stored = contents.get(&format!("key-{key}"));
            let outcome = stored.map_or(Outcome::Absent, |hit| outcome(Intent::Read, 200, hit));
            history.push(Event { intent: Intent::Read, start: now(), end: now(), outcome });
            for anomaly in anomalies(&history) {
                self.journal.violation(format!("key-{key} of [{}]: {anomaly}", self.index));
            }
        }
        answered
    }
}

fn outcome(intent: Intent, status: u16, answer: &Value) -> Outcome {
    let state = |token| State {
        token,
        seq_no: number(&answer["_seq_no"]),
        term: number(&answer["_primary_term"]),
        version: number(&answer["_version"]),
    };
    match (intent, status) {
        (_, 409) => Outcome::Conflict,
        (Intent::Read, 404) => Outcome::Absent,
        (Intent::Read, _) => Outcome::Saw(state(Some(number(&answer["_source"]["token"])))),
        _ => Outcome::Wrote { state: state(intent.token()), replaced: status == 200 },
    }
}
