//! A persisted aggregation over the indices of all rounds, which must equal their documents also once they are gone.

use std::collections::BTreeMap;
use std::sync::Mutex;

use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::{Value, json};

use super::appends::number;
use super::contents::Contents;
use super::journal::{Journal, now};
use crate::support::{Client, wait_for};

const PATH: &str = "/_persisted/faults/hourly";
const SPAN_MILLIS: usize = 6 * 3_600_000;

pub struct Snapshots<'a> {
    /// Of the rounds that are over.
    totals: Mutex<Totals>,
    journal: &'a Journal,
}

/// By the start of a span and a color.
type Totals = BTreeMap<(usize, String), Total>;

#[derive(Debug, Default, PartialEq)]
struct Total {
    documents: usize,
    /// Those that came from bulks, and never change.
    appended: usize,
    tokens: usize,
}

impl<'a> Snapshots<'a> {
    pub fn define(client: &Client, journal: &'a Journal) -> Self {
        let metrics = json!({"tokens": {"sum": {"field": "token"}}, "appended": {"value_count": {"field": "batch"}}});
        let aggs = json!({"colors": {"terms": {"field": "color"}, "aggs": metrics}});
        client.put(PATH, &json!({"index": "faults-*", "time_field": "at", "interval": "1h", "aggs": aggs}));
        Self { totals: Mutex::default(), journal }
    }

    /// Stores states, or reads them. `bounds` gives the fewest and the most appended documents of this round.
    pub fn run_or_read(&self, client: &Client, rng: &mut StdRng, bounds: impl Fn() -> (usize, usize)) {
        if rng.random_bool(0.5) {
            self.journal.ask(client, "POST", &format!("{PATH}/_run"), "");
            return;
        }
        let (started, (least, _)) = (now(), bounds());
        let Some(read) = self.read(client) else { return };
        let appended = |totals: &Totals| totals.values().map(|total| total.appended).sum::<usize>();
        let (found, earlier, (_, most)) = (appended(&read), appended(&self.totals.lock().unwrap()), bounds());
        if !(earlier + least..=earlier + most).contains(&found) {
            let (url, least, most) = (client.url(), earlier + least, earlier + most);
            self.journal.violation(format!("{url}{PATH} from {started} counts {found}, not {least} to {most}"));
        }
    }

    pub fn expect(&self, contents: &Contents) {
        let mut totals = self.totals.lock().unwrap();
        for source in contents.values().map(|hit| &hit["_source"]) {
            let start = number(&source["at"]) / SPAN_MILLIS * SPAN_MILLIS;
            let total = totals.entry((start, source["color"].to_string())).or_default();
            total.documents += 1;
            total.appended += usize::from(!source["batch"].is_null());
            total.tokens += number(&source["token"]);
        }
    }

    pub fn check(&self, client: &Client, when: &str) {
        let read = wait_for("a read of the snapshots", || self.read(client).ok_or("see faults.log"));
        let expected = self.totals.lock().unwrap();
        if let Some(key) = read.keys().chain(expected.keys()).find(|key| read.get(key) != expected.get(key)) {
            let (read, expected) = (read.get(key), expected.get(key));
            self.journal.violation(format!("{when}, {key:?} is {read:?} in the snapshots, but should be {expected:?}"));
        }
    }

    fn read(&self, client: &Client) -> Option<Totals> {
        let (_, answer) = self.journal.ask(client, "POST", &format!("{PATH}/_read"), r#"{"span": "6h"}"#)?;
        let metric = |metric: &Value| metric["value"].as_f64().unwrap() as usize;
        let mut totals = Totals::new();
        for span in answer["buckets"].as_array().unwrap() {
            for color in span["colors"]["buckets"].as_array().unwrap() {
                let (appended, tokens) = (metric(&color["appended"]), metric(&color["tokens"]));
                let total = Total { documents: number(&color["doc_count"]), appended, tokens };
                totals.insert((number(&span["key"]), color["key"].to_string()), total);
            }
        }
        Some(totals)
    }
}
