//! Bulks of new documents, and searches that must count each one that was acknowledged and refreshed.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::{Value, json};

use super::contents::Contents;
use super::journal::{Journal, now};
use super::round::document;
use crate::support::Client;

const BATCH_LEN: usize = 4;

pub struct Appends<'a> {
    index: String,
    batches: Mutex<Vec<Batch>>,
    searches: AtomicUsize,
    journal: &'a Journal,
}

#[derive(Default)]
struct Batch {
    /// The id of each document that was acknowledged, by its token.
    acknowledged: HashMap<usize, String>,
    /// How many of them every search that starts from now on must count.
    refreshed: usize,
    /// When, and by which node.
    answered: String,
}

impl<'a> Appends<'a> {
    pub fn new(index: &str, journal: &'a Journal) -> Self {
        Self { index: index.to_owned(), batches: Mutex::default(), searches: AtomicUsize::new(0), journal }
    }

    pub fn write(&self, client: &Client, rng: &mut StdRng) {
        let number = {
            let mut batches = self.batches.lock().unwrap();
            batches.push(Batch::default());
            batches.len() - 1
        };
        let tokens = number * BATCH_LEN..(number + 1) * BATCH_LEN;
        let line = |token: usize| {
            let action = match rng.random_range(0..4) {
                0 => json!({"create": {"_id": format!("new-{token}")}}),
                1 => json!({"index": {"_id": format!("new-{token}")}}),
                _ => json!({"index": {}}),
            };
            let mut document = document(token, rng);
            document["batch"] = number.into();
            // Now and then a new field, so that mappings grow during faults.
            document[format!("field{}", number / 50)] = 1.into();
            format!("{action}\n{document}\n")
        };
        let body: String = tokens.clone().map(line).collect();
        let refresh = rng.random_bool(0.2);
        let path = format!("/{}/_bulk?refresh={refresh}", self.index);
        let Some((_, answer)) = self.journal.ask(client, "POST", &path, &body) else { return };

        let mut batch = Batch { answered: format!("{} by {}", now(), client.url()), ..Batch::default() };
        for (token, item) in tokens.zip(answer["items"].as_array().unwrap()) {
            let item = item.as_object().unwrap().values().next().unwrap();
            if !self.journal.is_settled(&path, item["status"].as_u64().unwrap() as u16, item) {
                continue;
            }
            if item["status"] != 201 {
                self.journal.violation(format!("a new document met itself, so it was applied twice: {item}"));
            }
            batch.acknowledged.insert(token, item["_id"].as_str().unwrap().to_owned());
        }
        batch.refreshed = if refresh { batch.acknowledged.len() } else { 0 };
        self.batches.lock().unwrap()[number] = batch;
    }

    /// Counts every batch. The top list beside that takes more rounds, and the hits take a fetch.
    pub fn search(&self, client: &Client, rng: &mut StdRng) {
        if rng.random_bool(0.3) {
            self.refresh(client);
        }
        let (started, least) = (now(), self.each_batch(|batch| batch.refreshed));
        let top = json!({"field": "batch", "size": 3, "order": {"time": "desc"}});
        let body = json!({
            "size": 3, "track_total_hits": true, "query": {"exists": {"field": "batch"}},
            "aggs": {
                "all": {"terms": {"field": "batch", "size": 60_000}},
                "top": {"terms": top, "aggs": {"time": {"sum": {"field": "at"}}}},
            },
        });
        let path = format!("/{}/_search", self.index);
        let Some((_, answer)) = self.journal.ask(client, "POST", &path, &body.to_string()) else { return };
        self.searches.fetch_add(1, SeqCst);

        let wrong = |what: String| self.journal.violation(format!("{}{path} from {started} {what}", client.url()));
        let counts_of = |name: &str| -> HashMap<usize, usize> {
            let buckets = answer["aggregations"][name]["buckets"].as_array().unwrap();
            buckets.iter().map(|bucket| (number(&bucket["key"]), number(&bucket["doc_count"]))).collect()
        };
        let (counts, top) = (counts_of("all"), counts_of("top"));
        let count = |batch: usize| counts.get(&batch).copied().unwrap_or(0);
        if let Some((batch, least)) = least.into_iter().enumerate().find(|&(batch, least)| count(batch) < least) {
            let answered = self.batches.lock().unwrap()[batch].answered.clone();
            wrong(format!("is short: {} of {least} in batch {batch}, acknowledged at {answered}", count(batch)));
        }
        if let Some((batch, count)) = counts.iter().find(|(_, count)| **count > BATCH_LEN) {
            wrong(format!("counts {count} documents in batch {batch}"));
        }
        let (total, hits) = (counts.values().sum::<usize>(), answer["hits"]["hits"].as_array().unwrap().len());
        let is_whole = answer["_shards"]["failed"] == 0 && answer["hits"]["total"]["value"] == total;
        let has_top = top.len() == counts.len().min(3) && top.iter().all(|(batch, docs)| count(*batch) == *docs);
        if !is_whole || !has_top || hits != total.min(3) {
            wrong(format!("contradicts itself: {answer}"));
        }
    }

    /// Returns the numbers of acknowledged documents and of answered searches.
    pub fn check(&self, contents: &Contents) -> (usize, usize) {
        let (index, mut ids) = (&self.index, HashMap::new());
        for (id, hit) in contents.iter().filter(|(_, hit)| !hit["_source"]["batch"].is_null()) {
            let twin = ids.insert(number(&hit["_source"]["token"]), id);
            if twin.is_some() || hit["_version"] != 1 {
                self.journal.violation(format!("a write to [{index}] was applied twice: {hit}, {twin:?}"));
            }
        }
        let batches = self.batches.lock().unwrap();
        for Batch { acknowledged, answered, .. } in batches.iter() {
            for (_, id) in acknowledged.iter().filter(|(token, id)| ids.get(*token) != Some(id)) {
                self.journal.violation(format!("[{index}] lost the document {id}, acknowledged at {answered}"));
            }
        }
        (batches.iter().map(|batch| batch.acknowledged.len()).sum(), self.searches.load(SeqCst))
    }

    /// The fewest and the most documents that a search could count now.
    pub fn bounds(&self) -> (usize, usize) {
        let refreshed = self.each_batch(|batch| batch.refreshed);
        (refreshed.iter().sum(), refreshed.len() * BATCH_LEN)
    }

    fn refresh(&self, client: &Client) {
        let acknowledged = self.each_batch(|batch| batch.acknowledged.len());
        let answer = self.journal.ask(client, "POST", &format!("/{}/_refresh", self.index), "");
        if answer.is_some_and(|(_, answer)| answer["_shards"]["failed"] == 0) {
            for (batch, count) in self.batches.lock().unwrap().iter_mut().zip(acknowledged) {
                batch.refreshed = batch.refreshed.max(count);
            }
        }
    }

    fn each_batch(&self, count: impl Fn(&Batch) -> usize) -> Vec<usize> {
        self.batches.lock().unwrap().iter().map(count).collect()
    }
}

pub fn number(value: &Value) -> usize {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a count")) as usize
}
