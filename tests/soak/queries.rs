//! What dashboards and monitors ask, while the indices that they ask about come and go.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Activity, Site};
use crate::support::Client;

const QUESTIONS: &[fn(&Client)] = &[breakdown, latest_errors, sessions, sql, history, monitoring];
/// Shares no factor with the number of questions, so each is asked on new connections too.
const STEPS_PER_VISITOR: u64 = 7;

#[derive(Default)]
pub struct Queries {
    asked: u64,
}

impl Activity for Queries {
    fn period(&self) -> Duration {
        Duration::from_millis(200)
    }

    fn step(&mut self, site: &Site, number: u64) {
        let (turn, question) = (number / QUESTIONS.len() as u64, QUESTIONS[number as usize % QUESTIONS.len()]);
        question(&if number.is_multiple_of(STEPS_PER_VISITOR) { site.visitor(turn) } else { site.reader(turn) });
        self.asked += 1;
    }

    fn check(&mut self, _: &Site) -> String {
        format!("{} rounds of questions, all answered", self.asked)
    }
}

fn breakdown(client: &Client) {
    let by_time = json!({"date_histogram": {"field": "ts", "fixed_interval": "10s", "min_doc_count": 1},
        "aggs": {"bytes": {"percentiles": {"field": "bytes"}}}});
    let aggs = json!({"time": by_time, "host": {"terms": {"field": "host", "size": 100}}});
    let answer = client.post("/events/_search", &json!({"size": 0, "track_total_hits": true, "aggs": aggs}));
    for buckets in aggs.as_object().unwrap().keys().map(|name| &answer["aggregations"][name]["buckets"]) {
        let counted: u64 = buckets.as_array().unwrap().iter().map(|bucket| count(&bucket["doc_count"])).sum();
        assert_eq!(answer["hits"]["total"]["value"], counted);
    }
}

fn latest_errors(client: &Client) {
    let search = json!({"query": {"query_string": {"query": "status:500 AND message:served"}},
        "sort": {"ts": "desc"}, "highlight": {"fields": {"message": {}}}});
    let answer = client.post("/events-*/_search", &search);
    assert!(answer["hits"]["hits"].as_array().unwrap().iter().all(|hit| hit["_source"]["status"] == 500), "{answer}");
}

fn sessions(client: &Client) {
    let of = |index, field| {
        let search = json!({"size": 0, "aggs": {"top": {"terms": {"field": field}}}});
        format!("{}\n{search}\n", json!({"index": index}))
    };
    let answer = client.request("POST", "/_msearch", &(of("accounts", "session") + &of("events-*", "trace"))).body;
    assert!((0..2).all(|place| answer["responses"][place]["status"] == 200), "{answer}");
    assert_eq!(answer["responses"][0]["aggregations"]["top"]["buckets"][0]["doc_count"], 1);
}

fn sql(client: &Client) {
    let query = r#"SELECT host, count(*), count(*) FILTER (WHERE status = 500), count(*) FILTER (WHERE status = 200)
        FROM "events-*" WHERE ts > now - 1*MINUTE GROUP BY host"#;
    for row in client.post("/_sql", &json!({"query": query}))["rows"].as_array().unwrap() {
        assert_eq!(row[1], count(&row[2]) + count(&row[3]));
    }
}

fn history(client: &Client) {
    client.post("/_persisted/events/hosts/_read", &json!({"start": "5m", "span": "1m"}));
}

fn monitoring(client: &Client) {
    for path in ["/metrics", "/_cluster/health", "/_cat/indices", "/_nodes/stats", "/_tasks", "/_rules"] {
        client.get(path);
    }
}

fn count(number: &Value) -> u64 {
    number.as_u64().unwrap()
}
