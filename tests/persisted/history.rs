//! One random history. Every write also goes to an index that is never dropped, which gives the right answers.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::random::{self, MINUTE, pick};
use crate::support::{Kept, Server, compare};

const STEPS: usize = 60;
const INDICES: [&str; 3] = ["events-a", "events-b", "events-c"];
const TRUTH: &str = "truth";
const PERSISTED: &str = "/_persisted/view/tag";

struct History {
    seed: u64,
    rng: StdRng,
    server: Server,
    interval: i64,
    query: Value,
    aggs: Value,
    /// The index and the id of each document that can still be changed.
    live: Vec<(&'static str, u64)>,
    next_id: u64,
    shortcuts: usize,
}

pub fn check(seed: u64) {
    let mut rng = StdRng::seed_from_u64(seed);
    let (interval, query, aggs) =
        (pick(&mut rng, &[30, 10, 1]) * MINUTE, random::query(&mut rng), random::aggregations(&mut rng));
    let server = Server::start();
    let template = json!({"settings": {"number_of_shards": rng.random_range(1..4)}, "mappings": random::mapping()});
    server.put("/_index_template/all", &json!({"index_patterns": ["*"], "template": template}));
    server.put(PERSISTED, &json!({"index": "events-*", "time_field": "ts", "interval": format!("{interval}ms"), "query": query, "aggs": aggs}));
    let mut history = History { seed, rng, server, interval, query, aggs, live: Vec::new(), next_id: 0, shortcuts: 0 };
    history.write();
    (0..STEPS).for_each(|_| history.step());
    history.write();
    history.server.post(&format!("{PERSISTED}/_run"), &json!({}));
    (0..10).for_each(|_| history.search_live());
    assert!(history.shortcuts > 0, "seed {seed}: no search used the stored states");
    INDICES.into_iter().for_each(|index| history.drop_index(index));
    (0..3).for_each(|_| history.read());
}

impl History {
    fn step(&mut self) {
        match self.rng.random_range(0..20) {
            0..6 => self.write(),
            6..9 => _ = self.server.post(&format!("{PERSISTED}/_run"), &json!({})),
            9 => self.server.restart(),
            10 => {
                let index = pick(&mut self.rng, &INDICES);
                self.drop_index(index);
            }
            11 => _ = self.server.post("/events-*/_forcemerge?max_num_segments=1", &json!({})),
            12..16 => self.read(),
            16..18 => self.search_live(),
            _ => self.search_history(),
        }
    }

    /// New documents at any time, overwrites that move documents in time, and deletes.
    fn write(&mut self) {
        let mut body = String::new();
        for _ in 0..pick(&mut self.rng, &[1, 3, 40]) {
            let is_new = self.live.is_empty() || self.rng.random_bool(0.6);
            if is_new {
                self.live.push((pick(&mut self.rng, &INDICES), self.next_id));
                self.next_id += 1;
            }
            let place = if is_new { self.live.len() - 1 } else { self.rng.random_range(0..self.live.len()) };
            let (index, id) = self.live[place];
            let document = (is_new || self.rng.random_bool(0.5)).then(|| random::document(&mut self.rng, id));
            if document.is_none() {
                self.live.swap_remove(place);
            }
            for index in [index, TRUTH] {
                let target = json!({"_index": index, "_id": id});
                body += &match &document {
                    Some(document) => format!("{}\n{document}\n", json!({"index": target})),
                    None => format!("{}\n", json!({"delete": target})),
                };
            }
        }
        assert!(self.server.request("POST", "/_bulk?refresh=true", &body).is_success());
    }

    fn drop_index(&mut self, index: &str) {
        self.server.delete(&format!("/{index}?ignore_unavailable=true"));
        self.live.retain(|(other, _)| *other != index);
    }

    fn read(&mut self) {
        let ((mut read, histogram), (start, end)) = (random::span(&mut self.rng), self.bounds());
        (read["start"], read["end"]) = (start.into(), end.into());
        let query = self.query_within(self.whole(start), self.whole(end), &json!({"match_all": {}}));
        let raw =
            json!({"size": 0, "query": query, "aggs": {"series": {"date_histogram": histogram, "aggs": self.aggs}}});
        let expected = self.server.post(&format!("/{TRUTH}/_search"), &raw);
        let actual = self.server.post(&format!("{PERSISTED}/_read"), &read);
        self.assert_equal(&read, &actual["buckets"], &expected["aggregations"]["series"]["buckets"]);
    }

    fn search_live(&mut self) {
        let ((condition, aggs), (start, end)) = (random::search(&mut self.rng), self.bounds());
        let request =
            json!({"size": 0, "profile": true, "query": self.query_within(start, end, &condition), "aggs": aggs});
        let expected = self.server.post("/events-*/_search?use_persisted=false", &request);
        let actual = self.server.post("/events-*/_search", &request);
        self.shortcuts += usize::from(actual["profile"]["persisted"].is_object());
        ["hits", "aggregations"]
            .into_iter()
            .for_each(|part| self.assert_equal(&request, &actual[part], &expected[part]));
    }

    fn search_history(&mut self) {
        let ((condition, aggs), (start, end)) = (random::search(&mut self.rng), self.bounds());
        let request = |start, end| json!({"size": 0, "query": self.query_within(start, end, &condition), "aggs": aggs});
        let expected = self.server.post(&format!("/{TRUTH}/_search"), &request(self.whole(start), self.whole(end)));
        let actual = self.server.post("/persisted-view-tag/_search", &request(start, end));
        ["hits", "aggregations"]
            .into_iter()
            .for_each(|part| self.assert_equal(&request(start, end), &actual[part], &expected[part]));
    }

    fn bounds(&mut self) -> (Option<i64>, Option<i64>) {
        let (one, other) = (random::time(&mut self.rng), random::time(&mut self.rng));
        (self.rng.random_bool(0.5).then_some(one.min(other)), self.rng.random_bool(0.5).then_some(one.max(other)))
    }

    /// The start of the first interval that does not start before `time`.
    fn whole(&self, time: Option<i64>) -> Option<i64> {
        time.map(|time| time + (-time).rem_euclid(self.interval))
    }

    fn query_within(&self, start: Option<i64>, end: Option<i64>, condition: &Value) -> Value {
        let times = json!({"range": {"ts": {"gte": start, "lt": end, "format": "epoch_millis"}}});
        json!({"bool": {"filter": [self.query, times, condition]}})
    }

    #[track_caller]
    fn assert_equal(&self, request: &Value, actual: &Value, expected: &Value) {
        let (actual, expected) = (without_indices(actual), without_indices(expected));
        for (left, right) in [(&actual, &expected), (&expected, &actual)] {
            if let Err(mismatch) = compare(left, right, &mut Kept::default()) {
                panic!("seed {}: {request}\nof the aggregations {}\n{mismatch}", self.seed, self.aggs);
            }
        }
    }
}

/// Hits name the index that they came from.
fn without_indices(json: &Value) -> Value {
    match json {
        Value::Array(items) => items.iter().map(without_indices).collect(),
        Value::Object(members) => members
            .iter()
            .filter(|(name, _)| *name != "_index")
            .map(|(name, value)| (name, without_indices(value)))
            .collect(),
        _ => json.clone(),
    }
}
