//! Events in rolling indices that retention deletes, with a persisted aggregation and a rule on them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use shardfold_model::date::now_millis;

use super::{Activity, Site};
use crate::support::{Receiver, wait_for, wait_until};

const BATCH: usize = 200;
const HOSTS: u32 = 20;
/// Each index has the events of this long.
const ROLL_MILLIS: i64 = 20_000;
const RETENTION_MILLIS: i64 = 120_000;
/// Past the retention, so that late events make an index again, which is soon deleted again.
const LATENESS_MILLIS: i64 = 600_000;
const STEPS_PER_LATE_BATCH: u64 = 10;
const WINDOW_MILLIS: i64 = 2_000;
const FIRING_ERRORS: u32 = 4;

pub struct Events {
    rng: StdRng,
    webhook: Receiver,
    /// The number of events and their bytes, by host.
    totals: BTreeMap<String, (u64, u64)>,
    /// Of the events that were not late, by the start of their index.
    timely: BTreeMap<i64, usize>,
    /// By the end of the window and the host.
    errors: BTreeMap<(i64, String), u32>,
}

impl Events {
    pub fn prepare(site: &Site) -> Self {
        let (admin, webhook, keyword) = (site.admin(0), Receiver::start(), json!({"type": "keyword"}));
        let settings =
            json!({"number_of_shards": 2, "number_of_replicas": 1, "retention": format!("{RETENTION_MILLIS}ms")});
        let mappings = json!({"properties": {"ts": {"type": "date"}, "host": keyword, "trace": keyword}});
        let template = json!({"settings": settings, "mappings": mappings, "aliases": {"events": {}}});
        admin.put("/_index_template/events", &json!({"index_patterns": ["events-*"], "template": template}));
        let aggs = json!({"host": {"terms": {"field": "host", "size": HOSTS}, "aggs": {"bytes": {"sum": {"field": "bytes"}}}}});
        admin.put(
            "/_persisted/events/hosts",
            &json!({"index": "events-*", "time_field": "ts", "interval": "10s", "aggs": aggs}),
        );
        let rule = json!({
            "index": "events-*", "time_field": "ts", "filter": "status:500", "group_by": "host",
            "window": format!("{WINDOW_MILLIS}ms"), "late_horizon": "90s", "webhook": {"url": webhook.url},
            "metrics": {"errors": {"function": "count"}}, "condition": format!("errors >= {FIRING_ERRORS}"),
        });
        admin.put("/_rules/errors", &rule);
        let rng = StdRng::seed_from_u64(1);
        let mut events =
            Self { rng, webhook, totals: BTreeMap::new(), timely: BTreeMap::new(), errors: BTreeMap::new() };
        events.send(site, 0, false);
        events
    }

    fn send(&mut self, site: &Site, turn: u64, is_late: bool) {
        let time = now_millis() - if is_late { LATENESS_MILLIS } else { 0 };
        let start = time - time % ROLL_MILLIS;
        let mut unsent: Vec<Value> = (0..BATCH).map(|_| self.event(time, is_late)).collect();
        if !is_late {
            *self.timely.entry(start).or_default() += BATCH;
        }
        // An index that is being deleted refuses writes, which a shipper then sends again.
        wait_for("a batch to be taken", || {
            let body: String = unsent.iter().map(|event| format!("{{\"index\":{{}}}}\n{event}\n")).collect();
            let answer = site.admin(turn).request("POST", &format!("/events-{start}/_bulk"), &body).body;
            let mut items = answer["items"].as_array().unwrap_or_else(|| panic!("{answer}")).iter();
            unsent.retain(|_| {
                let item = &items.next().unwrap()["index"];
                assert!(item["status"] == 201 || (is_late && item["status"] == 429), "{item}");
                item["status"] != 201
            });
            unsent.is_empty().then_some(()).ok_or(unsent.len())
        });
    }

    fn event(&mut self, time: i64, is_late: bool) -> Value {
        let (host, bytes) = (format!("host-{}", self.rng.random_range(0..HOSTS)), self.rng.random_range(0..100_000));
        let (is_error, trace) = (self.rng.random_bool(0.04), format!("{:x}", self.rng.random::<u64>()));
        let total = self.totals.entry(host.clone()).or_default();
        *total = (total.0 + 1, total.1 + bytes);
        if is_error && !is_late {
            *self.errors.entry((time - time % WINDOW_MILLIS + WINDOW_MILLIS, host.clone())).or_default() += 1;
        }
        json!({
            "ts": time, "host": host, "bytes": bytes, "status": if is_error { 500 } else { 200 }, "trace": trace,
            "message": format!("served {bytes} bytes"), "is_late": is_late,
        })
    }

    /// An index is whole until its retention has passed, and then goes.
    fn check_indices(&self, site: &Site) {
        let end = now_millis();
        for (start, &sent) in self.timely.range(end - RETENTION_MILLIS..) {
            let count = &site.reader(0).get(&format!("/events-{start}/_count?q=is_late:false&ignore_unavailable"));
            let may_be_gone = start + RETENTION_MILLIS <= now_millis();
            assert!(count["count"] == sent || (may_be_gone && count["count"] == 0), "{start}: {sent}, but {count}");
        }
        wait_until("old indices are deleted", || {
            let indices = site.reader(0).get("/events-*/_alias");
            let mut starts = indices.as_object().unwrap().keys().map(|name| name["events-".len()..].parse::<i64>());
            starts.all(|start| start.unwrap() + ROLL_MILLIS + RETENTION_MILLIS > end)
        });
    }

    fn check_totals(&self, site: &Site) {
        let read = site.reader(1).post("/_persisted/events/hosts/_read", &json!({"span": "all"}));
        let total = |host: &Value| {
            let sums = (host["doc_count"].as_u64().unwrap(), host["bytes"]["value"].as_f64().unwrap() as u64);
            (host["key"].as_str().unwrap().to_owned(), sums)
        };
        let totals = read["buckets"][0]["host"]["buckets"].as_array().unwrap().iter().map(total);
        assert_eq!(totals.collect::<BTreeMap<_, _>>(), self.totals);
    }

    fn check_firings(&self, site: &Site) -> usize {
        let expected: BTreeSet<_> =
            self.errors.iter().filter(|(_, errors)| **errors >= FIRING_ERRORS).map(|(key, _)| key.clone()).collect();
        let key = |firing: &Value| {
            (firing["window_end"].as_i64().unwrap(), firing["group"]["host"].as_str().unwrap().to_owned())
        };
        wait_for("every firing to be stored and delivered", || {
            let hits = site.scroll("rule-firings", json!({"match_all": {}}));
            let stored: BTreeSet<_> = hits.iter().map(|hit| key(&hit["_source"])).collect();
            let delivered = self.webhook.calls().into_iter().map(|call| key(&call.body.parse().unwrap())).collect();
            assert_eq!(stored.len(), hits.len(), "a firing is stored twice");
            let wrong: Vec<_> = [stored, delivered].iter().map(|found| found ^ &expected).collect();
            wrong.iter().all(BTreeSet::is_empty).then_some(expected.len()).ok_or(format!("these differ: {wrong:?}"))
        })
    }
}

impl Activity for Events {
    fn period(&self) -> Duration {
        Duration::from_millis(400)
    }

    fn step(&mut self, site: &Site, number: u64) {
        self.send(site, number, false);
        if number.is_multiple_of(STEPS_PER_LATE_BATCH) {
            self.send(site, number + 1, true);
        }
    }

    fn check(&mut self, site: &Site) -> String {
        site.admin(0).post("/events-*/_refresh", &json!({}));
        self.check_indices(site);
        self.check_totals(site);
        let (events, firings) = (self.totals.values().map(|(events, _)| events).sum::<u64>(), self.check_firings(site));
        format!("{events} events in the persisted aggregation; {firings} firings stored and delivered")
    }
}
