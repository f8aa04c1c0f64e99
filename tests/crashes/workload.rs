//! Clients that keep a node busy with everything at once, and enter its answers in the ledger.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::Sender;
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::ledger::{Backup, GENERATED, Ledger, Passing, Step, source};
use crate::support::Client;

pub const PERSISTED: &str = "/_persisted/crashes/hourly";
/// The persisted aggregation covers `main` and the indices that start like this.
pub const COUNTED: &str = "counted";

const BATCH_LEN: usize = 10;
/// How many ids a writer overwrites and deletes.
const IDS: u32 = 40;
/// These two keep a slow run from growing without bound.
const MAX_GENERATED: usize = 30;
const MAX_FIELDS: usize = 300;
const KEPT_BACKUPS: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    Ingest,
    Refresh,
    Flush,
    Merge,
    MappingChange,
    PersistedRun,
    Backup,
    BackupDeletion,
    IndexCreation,
    IndexDeletion,
}

pub enum Event {
    Began(Activity),
    Took(Activity, Duration),
}

pub struct Workload<'a> {
    client: Client,
    ledger: &'a Mutex<Ledger>,
    events: Sender<Event>,
    /// No request begins while this is held.
    gate: Mutex<()>,
    /// Set just before the node is killed.
    pub is_over: AtomicBool,
    /// What had begun by then and got no answer.
    pub interrupted: Mutex<BTreeSet<Activity>>,
    /// The errors before then.
    pub refusals: Mutex<Vec<String>>,
}

impl Activity {
    pub const ALL: [Self; 10] = [
        Self::Ingest,
        Self::Refresh,
        Self::Flush,
        Self::Merge,
        Self::MappingChange,
        Self::PersistedRun,
        Self::Backup,
        Self::IndexDeletion,
        Self::IndexCreation,
        Self::BackupDeletion,
    ];
}

pub fn prepare(client: &Client) {
    let properties = json!({"at": {"type": "date"}, "key": {"type": "keyword"}, "serial": {"type": "long"}});
    let settings = json!({"number_of_shards": 2, "refresh_interval": "100ms"});
    let template = json!({"settings": settings, "mappings": {"properties": properties}});
    let patterns = ["main", "counted-*", "other-*"];
    client.put("/_index_template/all", &json!({"index_patterns": patterns, "template": template}));
    client.put("/main", &json!({}));
    let aggs = json!({"total": {"sum": {"field": "serial"}}});
    client.put(PERSISTED, &json!({"index": "main*,counted-*", "time_field": "at", "interval": "1h", "aggs": aggs}));
    client.put("/_snapshot/vault", &json!({"type": "fs", "settings": {"location": "vault"}}));
}

impl<'a> Workload<'a> {
    pub fn new(client: Client, ledger: &'a Mutex<Ledger>, events: Sender<Event>) -> Self {
        Self {
            client,
            ledger,
            events,
            gate: Mutex::default(),
            is_over: false.into(),
            interrupted: Mutex::default(),
            refusals: Mutex::default(),
        }
    }

    /// The clients go on until it is over.
    pub fn spawn<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>, rng: &mut StdRng) {
        let mut repeat = |longest_pause_millis: u64, mut step: Box<dyn FnMut(&mut StdRng) + Send + 'scope>| {
            let mut rng = StdRng::from_rng(rng);
            scope.spawn(move || {
                while !self.is_over.load(SeqCst) {
                    thread::sleep(Duration::from_micros(rng.random_range(0..1000 * longest_pause_millis)));
                    step(&mut rng);
                }
            });
        };
        for writer in ["left", "right"] {
            let mut generated = 0;
            repeat(15, Box::new(move |rng| self.ingest(writer, &mut generated, rng)));
        }
        repeat(15, Box::new(|rng| self.maintain(rng)));
        repeat(40, Box::new(|_| self.add_field()));
        repeat(40, Box::new(|_| drop(self.ask(Activity::PersistedRun, "POST", &format!("{PERSISTED}/_run"), ""))));
        repeat(40, Box::new(|_| self.rotate_backups()));
        repeat(20, Box::new(|rng| self.pass_index(rng)));
    }

    /// Requests that have begun go on.
    pub fn paused(&self, work: impl FnOnce()) {
        let _gate = self.gate.lock();
        work();
    }

    fn ingest(&self, writer: &str, generated: &mut usize, rng: &mut StdRng) {
        let mut choose = || match rng.random_range(0..10) {
            0 if *generated < MAX_GENERATED => {
                *generated += 1;
                (format!("{GENERATED}-{}", self.ledger.lock().next_serial()), false)
            }
            choice => (format!("{writer}-{}", rng.random_range(0..IDS)), choice > 7),
        };
        self.bulk("main", (0..BATCH_LEN).map(|_| choose()).collect());
    }

    fn maintain(&self, rng: &mut StdRng) {
        match rng.random_range(0..3) {
            0 => self.ask(Activity::Refresh, "POST", "/main/_refresh", ""),
            1 => self.ask(Activity::Flush, "POST", "/main/_flush", ""),
            _ => self.ask(Activity::Merge, "POST", "/main/_forcemerge?max_num_segments=1", ""),
        };
    }

    fn add_field(&self) {
        let field = format!("added_{}", self.ledger.lock().fields.len() % MAX_FIELDS);
        let body = json!({"properties": {&field: {"type": "ip"}}}).to_string();
        if self.ask(Activity::MappingChange, "PUT", "/main/_mapping", &body).is_some() {
            self.ledger.lock().fields.insert(field);
        }
    }

    /// Takes a backup, or deletes the oldest, whose files the others may share.
    fn rotate_backups(&self) {
        let mut ledger = self.ledger.lock();
        let (name, marks) = (format!("backup-{:09}", ledger.next_serial()), ledger.main.marks());
        let is_kept = |backup: &Backup| backup.creation == Step::Acknowledged && backup.deletion == Step::NotAsked;
        if let Some((oldest, backup)) =
            ledger.backups.iter_mut().rev().filter(|(_, backup)| is_kept(backup)).nth(KEPT_BACKUPS - 1)
        {
            backup.deletion = Step::Asked;
            let oldest = oldest.clone();
            drop(ledger);
            if self.ask(Activity::BackupDeletion, "DELETE", &format!("/_snapshot/vault/{oldest}"), "").is_some() {
                self.ledger.lock().backups.get_mut(&oldest).unwrap().deletion = Step::Acknowledged;
            }
            return;
        }
        ledger.backups.insert(name.clone(), Backup { marks, creation: Step::Asked, deletion: Step::NotAsked });
        drop(ledger);
        let path = format!("/_snapshot/vault/{name}?wait_for_completion=true");
        let answer = self.ask(Activity::Backup, "PUT", &path, r#"{"indices": "main", "include_global_state": false}"#);
        if answer.is_some_and(|answer| answer["snapshot"]["state"] == "SUCCESS") {
            self.ledger.lock().backups.get_mut(&name).unwrap().creation = Step::Acknowledged;
        }
    }

    /// An index is deleted only if it is known what it holds, since the persisted aggregation must keep just that.
    fn pass_index(&self, rng: &mut StdRng) {
        let kind = if rng.random_bool(0.7) { COUNTED } else { "other" };
        let index = format!("{kind}-{}", self.ledger.lock().next_serial());
        let note = |change: fn(&mut Passing)| change(self.ledger.lock().passing.entry(index.clone()).or_default());
        note(|passing| passing.creation = Step::Asked);
        if self.ask(Activity::IndexCreation, "PUT", &format!("/{index}"), "{}").is_none() {
            return;
        }
        note(|passing| passing.creation = Step::Acknowledged);
        if !self.bulk(&index, (0..BATCH_LEN).map(|id| (id.to_string(), false)).collect()) {
            return;
        }
        note(|passing| passing.deletion = Step::Asked);
        if self.ask(Activity::IndexDeletion, "DELETE", &format!("/{index}"), "").is_some() {
            note(|passing| passing.deletion = Step::Acknowledged);
        }
    }

    /// Takes keys, each with whether to delete it. Returns whether all were acknowledged.
    fn bulk(&self, index: &str, writes: Vec<(String, bool)>) -> bool {
        let (mut body, mut places) = (String::new(), Vec::new());
        for (key, is_delete) in &writes {
            let mut ledger = self.ledger.lock();
            let serial = (!is_delete).then(|| ledger.next_serial());
            places.push(ledger.documents(index).send(key, serial));
            let target = if key.starts_with(GENERATED) { json!({}) } else { json!({"_id": key}) };
            body += &match serial {
                Some(serial) => format!("{}\n{}\n", json!({"index": target}), source(key, serial)),
                None => format!("{}\n", json!({"delete": target})),
            };
        }
        let Some(answer) = self.ask(Activity::Ingest, "POST", &format!("/{index}/_bulk"), &body) else { return false };
        let mut ledger = self.ledger.lock();
        for (((key, is_delete), place), item) in writes.iter().zip(places).zip(answer["items"].as_array().unwrap()) {
            if item[if *is_delete { "delete" } else { "index" }]["result"].is_string() {
                ledger.documents(index).acknowledge(key, place);
                ledger.acknowledged_writes += 1;
            }
        }
        answer["errors"] == false
    }

    /// The body of an answer with the status 200.
    fn ask(&self, activity: Activity, method: &str, path: &str, body: &str) -> Option<Value> {
        drop(self.gate.lock());
        if self.is_over.load(SeqCst) {
            return None;
        }
        let began = Instant::now();
        self.events.send(Event::Began(activity)).unwrap();
        let response = self.client.try_request(method, path, body);
        let is_whole = response.as_ref().is_ok_and(|response| {
            response.is_success() && response.body["_shards"]["failed"].as_u64().is_none_or(|failed| failed == 0)
        });
        if is_whole {
            self.events.send(Event::Took(activity, began.elapsed())).unwrap();
        } else if self.is_over.load(SeqCst) {
            self.interrupted.lock().insert(activity);
        } else {
            self.refusals.lock().push(format!("{method} {path}: {response:?}"));
        }
        response.ok().filter(|response| response.status == 200).map(|response| response.body)
    }
}
