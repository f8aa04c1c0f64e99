//! Sends documents in a few concurrent bulk requests.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::{mem, thread};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use ureq::http::Method;

use super::{Index, pauses, reason};
use crate::{Error, Place, Rejection, Result};

pub const PATH: &str = "/_bulk";
const CONCURRENT_REQUESTS: usize = 3;
const BATCH_BYTES: usize = 2 << 20;
const BATCH_DOCUMENTS: usize = 10_000;
const BAD_REQUEST: u16 = 400;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Summary {
    pub loaded: u64,
    pub rejected: u64,
}

/// A document as a search gives it.
#[derive(Deserialize)]
pub struct Document {
    #[serde(rename = "_id")]
    pub id: String,
    #[serde(rename = "_routing")]
    pub routing: Option<String>,
    #[serde(rename = "_source")]
    pub source: Option<Box<RawValue>>,
    #[serde(default)]
    pub sort: Vec<Value>,
}

/// Takes the documents of one [`Index::load`].
pub struct Bulk<'a> {
    batch: Batch,
    queue: SyncSender<Batch>,
    tally: &'a Tally<'a>,
}

struct Tally<'a> {
    loaded: AtomicU64,
    rejected: AtomicU64,
    report: &'a (dyn Fn(Rejection) + Sync),
    failure: OnceLock<Error>,
}

#[derive(Default)]
struct Batch {
    body: Vec<u8>,
    /// Each document's place in the file, and where it ends in the body.
    documents: Vec<(Place, usize)>,
}

#[derive(Deserialize)]
struct Response {
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    index: Outcome,
}

#[derive(Deserialize)]
struct Outcome {
    status: u16,
    error: Option<Value>,
}

impl Index {
    /// Sends all that `produce` adds, then refreshes the index.
    pub fn load(
        &self,
        report: &(dyn Fn(Rejection) + Sync),
        produce: impl FnOnce(&mut Bulk) -> Result<()>,
    ) -> Result<Summary> {
        let tally = Tally::new(report);
        let (queue, batches) = sync_channel(1);
        let batches = Mutex::new(batches);
        let produced = thread::scope(|scope| {
            for _ in 0..CONCURRENT_REQUESTS {
                scope.spawn(|| self.send_batches(&batches, &tally));
            }
            let mut bulk = Bulk { batch: Batch::default(), queue, tally: &tally };
            produce(&mut bulk).and_then(|()| bulk.flush())
        });
        let summary = tally.summary();
        match tally.failure.into_inner().map_or(produced, Err).and_then(|()| self.refresh()) {
            Ok(()) => Ok(summary),
            Err(cause) => Err(Error::Interrupted { loaded: summary.loaded, cause: cause.into() }),
        }
    }

    /// Stores documents under their own ids, in order. `report` gets the id and the cause of each refusal.
    pub(crate) fn store(&self, documents: &[Document], report: &(dyn Fn(&str, &str) + Sync)) -> Result<Summary> {
        let report_by_id = |Rejection { place: Place::Row(at) | Place::Line(at), cause }: Rejection| {
            report(&documents[at as usize].id, &cause);
        };
        let (tally, mut batch) = (Tally::new(&report_by_id), Batch::default());
        for (place, document) in (0..).map(Place::Row).zip(documents) {
            let Some(source) = &document.source else {
                tally.reject(Rejection { place, cause: "the source gave no _source for it".to_owned() });
                continue;
            };
            let mut action = json!({"index": {"_id": document.id}});
            if let Some(routing) = &document.routing {
                action["index"]["routing"] = routing.as_str().into();
            }
            // In JSON a raw line break can only be white space.
            let line = source.get().replace(['\n', '\r'], " ");
            if !batch.documents.is_empty() && batch.body.len() + line.len() > BATCH_BYTES {
                self.send_batch(mem::take(&mut batch), &tally)?;
            }
            batch.push(place, &[action.to_string().as_bytes(), b"\n", line.as_bytes(), b"\n"]);
        }
        if !batch.documents.is_empty() {
            self.send_batch(batch, &tally)?;
        }
        Ok(tally.summary())
    }

    /// After a failure this still empties the queue, so that the producer is never left waiting.
    fn send_batches(&self, batches: &Mutex<Receiver<Batch>>, tally: &Tally) {
        let next = || batches.lock().recv();
        while let Ok(batch) = next() {
            if tally.failure.get().is_none()
                && let Err(error) = self.send_batch(batch, tally)
            {
                tally.failure.get_or_init(|| error);
            }
        }
    }

    /// Sends again the documents that a busy shard turned away.
    fn send_batch(&self, mut batch: Batch, tally: &Tally) -> Result<()> {
        const ACTION: &str = "store the documents";
        let mut pauses = pauses();
        loop {
            let Response { items } = self.parse(self.send(Method::POST, PATH, &batch.body)?, ACTION)?;
            if items.len() != batch.documents.len() {
                return Err(self.unexpected_answer());
            }
            let (mut again, mut busy, mut start) = (Batch::default(), None, 0);
            for (Item { index: outcome }, &(place, end)) in items.into_iter().zip(&batch.documents) {
                match outcome.error {
                    None => _ = tally.loaded.fetch_add(1, Relaxed),
                    Some(error) if self.may_retry(outcome.status) => {
                        again.push(place, &[&batch.body[start..end]]);
                        busy = Some((outcome.status, error));
                    }
                    // A later run would pass over these documents, although nothing is wrong with them.
                    Some(error) if self.is_persistent && outcome.status != BAD_REQUEST => {
                        return Err(Error::Refused { action: ACTION, status: outcome.status, reason: reason(&error) });
                    }
                    Some(error) => tally.reject(Rejection { place, cause: reason(&error) }),
                }
                start = end;
            }
            let Some((status, error)) = busy else { return Ok(()) };
            let refusal = || Error::Refused { action: ACTION, status, reason: reason(&error) };
            thread::sleep(pauses.next().ok_or_else(refusal)?);
            batch = again;
        }
    }
}

impl Bulk<'_> {
    /// Adds one line of JSON under a generated id. Blocks while the server is behind, and fails once sending has.
    pub fn add(&mut self, place: Place, document: &[u8]) -> Result<()> {
        self.batch.push(place, &[b"{\"index\":{}}\n", document, b"\n"]);
        let is_full = self.batch.body.len() >= BATCH_BYTES || self.batch.documents.len() >= BATCH_DOCUMENTS;
        if is_full { self.flush() } else { Ok(()) }
    }

    pub(crate) fn reject(&self, rejection: Rejection) {
        self.tally.reject(rejection);
    }

    fn flush(&mut self) -> Result<()> {
        let batch = mem::take(&mut self.batch);
        let is_queued = batch.documents.is_empty() || self.queue.send(batch).is_ok();
        if is_queued && self.tally.failure.get().is_none() { Ok(()) } else { Err(Error::Cancelled) }
    }
}

impl<'a> Tally<'a> {
    fn new(report: &'a (dyn Fn(Rejection) + Sync)) -> Self {
        Self { loaded: 0.into(), rejected: 0.into(), report, failure: OnceLock::new() }
    }

    fn summary(&self) -> Summary {
        Summary { loaded: self.loaded.load(Relaxed), rejected: self.rejected.load(Relaxed) }
    }

    fn reject(&self, rejection: Rejection) {
        self.rejected.fetch_add(1, Relaxed);
        (self.report)(rejection);
    }
}

impl Batch {
    fn push(&mut self, place: Place, pieces: &[&[u8]]) {
        pieces.iter().for_each(|piece| self.body.extend_from_slice(piece));
        self.documents.push((place, self.body.len()));
    }
}
