//! A node's life, day by day: daily indices that expire, late data, a persisted aggregation, a rule and a nightly job,
//! through restarts and changes of summer time. `SHARDFOLD_YEAR_DAYS` sets its length.

mod ledger;
mod node;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::{env, fs};

use jiff::civil::Date;
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::value::Index;
use serde_json::{Value, json};

use crate::support::{Receiver, announce, bytes_under, wait_for};
use ledger::{DAY, Event, FIRING_ERRORS, HORIZON_DAYS, Ledger, RETENTION_DAYS, Totals, ZONE, midnight};
use node::TimedNode;

const SHORT_DAYS: i64 = 20;
/// Each day's work is done ten minutes after its end.
const AFTER_MIDNIGHT: i64 = 600_000;
/// Within each such stretch the node is killed, is stopped, and is down for two days.
const DAYS_PER_ROUND: i64 = 19;
/// Of the job's messages and the rule's firings.
const KEPT_DAYS: i64 = 10;

struct Life {
    node: TimedNode,
    webhook: Receiver,
    ledger: Ledger,
    now: i64,
    /// The most that the daily indices have taken on disk.
    peak_bytes: u64,
}

#[test]
fn totals_outlive_the_documents_and_the_disk_follows_the_retention() {
    let days = env::var("SHARDFOLD_YEAR_DAYS").map_or(SHORT_DAYS, |days| days.parse().unwrap());
    let Some(node) = TimedNode::new() else { return };
    let mut life = Life { node, webhook: Receiver::start(), ledger: Ledger::default(), now: 0, peak_bytes: 0 };
    let (mut rng, mut unsent) = (StdRng::seed_from_u64(3), Vec::new());
    life.begin(0);
    life.define();
    for day in 0..days {
        unsent.extend(ledger::shipment(&mut rng, day));
        if matches!(day % DAYS_PER_ROUND, 6 | 7) {
            continue;
        }
        life.begin(day + 1);
        life.await_upkeep();
        life.send(take(&mut unsent));
        match day % DAYS_PER_ROUND {
            5 => life.node.terminate(),
            2 | 16 => life.node.kill(),
            _ => {}
        }
    }
    life.begin(days + 1);
    life.await_upkeep();

    let (years, history_bytes) = (life.check_totals(), life.check_history_size());
    let (events, firings) = (years.values().map(|(events, _)| events).sum::<u64>(), life.check_firings());
    life.check_messages();
    announce(&format!(
        "year: {days} days, {events} events and {firings} firings; of {} KiB sent, the daily indices took at most {} KiB, \
         and all else {} KiB at the end",
        life.ledger.sent_bytes() >> 10,
        life.peak_bytes >> 10,
        history_bytes >> 10,
    ));
}

impl Life {
    fn begin(&mut self, day: i64) {
        self.now = midnight(day) + AFTER_MIDNIGHT;
        self.node.set_time(self.now);
        self.node.ensure_running();
    }

    fn define(&self) {
        let (node, kept) = (&self.node, format!("{KEPT_DAYS}d"));
        let settings = json!({"rules.firing_retention": kept, "sql.job_message_retention": kept});
        node.put("/_cluster/settings", &json!({"persistent": settings}));
        let trace = json!({"type": "keyword", "index": false, "doc_values": false});
        let mappings = json!({"properties": {"ts": {"type": "date"}, "host": {"type": "keyword"}, "trace": trace}});
        let template = json!({"settings": {"retention": format!("{RETENTION_DAYS}d")}, "mappings": mappings});
        node.put("/_index_template/logs", &json!({"index_patterns": ["logs-*"], "template": template}));

        let aggs = json!({"host": {"terms": {"field": "host"}, "aggs": {"bytes": {"sum": {"field": "bytes"}}}}});
        let hourly = json!({"index": "logs-*", "time_field": "ts", "interval": "1h", "aggs": aggs});
        node.put("/_persisted/logs/hourly", &hourly);
        let rule = json!({
            "index": "logs-*", "time_field": "ts", "filter": "is_error:true", "group_by": "host", "window": "1d",
            "late_horizon": format!("{HORIZON_DAYS}d"), "webhook": {"url": self.webhook.url},
            "metrics": {"errors": {"function": "count"}}, "condition": format!("errors >= {FIRING_ERRORS}"),
        });
        node.put("/_rules/errors", &rule);

        // The job's first run needs a table. Half past two is skipped in spring, and comes twice in autumn.
        node.put("/logs-schema", &json!({"mappings": {"properties": {"bytes": {"type": "long"}}}}));
        let query = r#"SELECT datetime, host AS entity, count(*) AS daily_events, sum(bytes) AS daily_bytes FROM "logs-*"
            WHERE datetime >= previous_day AND datetime < current_day GROUP BY host, PERIOD(1 DAY)"#;
        node.put("/_sql/jobs/nightly", &json!({"query": query, "schedule": "30 2 * * *", "time_zone": ZONE}));
    }

    fn send(&mut self, events: Vec<Event>) {
        let body: String = events.iter().map(|event| event.lines.as_str()).collect();
        let answer = self.node.request("POST", "/_bulk?refresh", &body);
        assert!(answer.is_success(), "{answer:?}");
        self.ledger.add(events, self.now);
    }

    /// Waits until the job, the rule and the retention have done, unasked, what has fallen due.
    fn await_upkeep(&mut self) {
        self.wait_for("/_sql/jobs/nightly", |job| job["next_run"].as_i64().unwrap() > self.now);
        self.wait_for("/_rules/errors", |rule| {
            rule["status"]["evaluated_until"] == self.now / DAY * DAY && rule["status"]["late_windows"] == 0
        });
        let retained = self.ledger.retained(self.now);
        let indices = self.wait_for("/_cat/indices/logs-2*?format=json&h=index,uuid,docs.count&s=index", |indices| {
            let found = indices.as_array().unwrap().iter().map(|row| json!([row["index"], row["docs.count"]]));
            found.eq(retained.iter().map(|(index, (events, _))| json!([index, events.to_string()])))
        });
        let folders = || fs::read_dir(self.node.data().join("indices")).unwrap().count();
        self.wait_for("/_cluster/health", |health| health["active_shards"] == folders());

        let (bytes, sent) = (self.bytes_of(&indices), retained.values().map(|(_, bytes)| bytes).sum::<u64>());
        // The last day's events may be in both the log and a segment, and those of a merge in two segments.
        assert!(bytes <= 3 * sent, "{bytes} bytes on disk for {sent} that were sent to {indices}");
        self.peak_bytes = self.peak_bytes.max(bytes);
    }

    /// Gives the yearly totals.
    fn check_totals(&self) -> Totals {
        for (unit, period) in [("day", (|date| date) as fn(Date) -> Date), ("year", Date::first_of_year)] {
            let read = json!({"span": unit, "time_zone": ZONE});
            let stored = self.node.post("/_persisted/logs/hourly/_read?format=rows", &read);
            assert_totals(&stored, ["time", "host", "doc_count", "bytes"], &self.ledger.totals(period));

            let of = |metric| {
                format!("SELECT time, entity, sum(value) AS n FROM {metric} GROUP BY entity, PERIOD(1 {unit})")
            };
            let query = format!(
                "SELECT time, entity, e.n AS events, b.n AS bytes FROM ({}) e JOIN ({}) b USING (time, entity)",
                of("daily_events"),
                of("daily_bytes")
            );
            let summed = self.node.post("/_sql", &json!({"query": query, "time_zone": ZONE}));
            assert_totals(&summed, [0, 1, 2, 3], &self.ledger.timely_totals(period));
        }
        self.ledger.totals(Date::first_of_year)
    }

    /// What outlives the daily indices is much smaller than they were.
    fn check_history_size(&self) -> u64 {
        self.node.post("/_flush", &json!({}));
        let daily = self.bytes_of(&self.node.get("/_cat/indices/logs-2*?format=json&h=uuid"));
        let (history, sent) = (bytes_under(&self.node.data()) - daily, self.ledger.sent_bytes());
        assert!(history < sent / 3, "{history} bytes are left of {sent}");
        history
    }

    /// The webhook has had every firing, and the index has the recent ones.
    fn check_firings(&self) -> usize {
        let expected = self.ledger.firings(midnight(0) + AFTER_MIDNIGHT);
        let key = |firing: &Value| {
            (firing["window_end"].as_i64().unwrap(), firing["group"]["host"].as_str().unwrap().to_owned())
        };
        wait_for("every firing to be delivered", || {
            let delivered: BTreeSet<_> =
                self.webhook.calls().iter().map(|call| key(&call.body.parse().unwrap())).collect();
            (delivered == expected).then_some(()).ok_or_else(|| format!("these differ: {:?}", &delivered ^ &expected))
        });
        let recent = expected.iter().filter(|(end, _)| *end > self.now - KEPT_DAYS * DAY);
        self.wait_for("/rule-firings/_search?size=1000&sort=window_end,group.host", |found| {
            let stored = found["hits"]["hits"].as_array().unwrap().iter().map(|hit| key(&hit["_source"]));
            stored.eq(recent.clone().cloned())
        });
        expected.len()
    }

    fn check_messages(&self) {
        let count = |age: &str| format!("/job-messages/_count?q=@timestamp:{age}");
        self.wait_for(&count(&format!("<now-{}d", KEPT_DAYS + 1)), |found| found["count"] == 0);
        let recent = self.node.get(&count(&format!(">now-{}d", KEPT_DAYS - 1)));
        assert!(recent["count"].as_i64().unwrap() >= KEPT_DAYS - 1, "{recent}");
    }

    /// `indices` are rows of `_cat/indices`.
    fn bytes_of(&self, indices: &Value) -> u64 {
        let folder = |row: &Value| self.node.data().join("indices").join(row["uuid"].as_str().unwrap());
        indices.as_array().unwrap().iter().map(|row| bytes_under(&folder(row))).sum()
    }

    #[track_caller]
    fn wait_for(&self, path: &str, is_reached: impl Fn(&Value) -> bool) -> Value {
        wait_for(&format!("{path} at {}", self.now), || {
            let answer = self.node.get(path);
            if is_reached(&answer) { Ok(answer) } else { Err(answer) }
        })
    }
}

/// `columns` are those of the period, the host, the events and the bytes.
#[track_caller]
fn assert_totals(table: &Value, columns: [impl Index; 4], expected: &Totals) {
    let [time, host, events, bytes] = &columns;
    let (rows, whole) = (table["rows"].as_array().unwrap(), |number: &Value| number.as_f64().unwrap() as u64);
    let entry = |row: &Value| {
        let key = (row[time].as_i64().unwrap(), row[host].as_str().unwrap().to_owned());
        (key, (whole(&row[events]), whole(&row[bytes])))
    };
    let found: BTreeMap<_, _> = rows.iter().map(entry).collect();
    let differing = found.keys().chain(expected.keys()).find(|key| found.get(key) != expected.get(key));
    assert_eq!(differing.map(|key| (key, found.get(key), expected.get(key))), None);
    assert_eq!(rows.len(), expected.len());
}
