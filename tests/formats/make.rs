//! Writes the sample.

use std::fs;
use std::net::UdpSocket;

use serde_json::{Value, json};
use shardfold_model::date::now_millis;
use tempfile::TempDir;

use super::{PASSWORD, Question, committed, login, questions};
use crate::support::{Client, Server, assert_matches, check, copy_data, files_under, wait_until};

/// The start of 2020.
const EPOCH_MILLIS: i64 = 1_577_836_800_000;
const DAY_MILLIS: i64 = 86_400_000;

#[test]
#[ignore = "replaces the committed sample"]
fn make_the_sample() {
    let (backups, secrets) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    fs::write(secrets.path().join("password"), PASSWORD).unwrap();
    let mut server = Server::start_with(&[
        &format!("--repo-path={}", backups.path().display()),
        &format!("--admin-password-file={}", secrets.path().join("password").display()),
        "--statsd=127.0.0.1:0",
    ]);
    let client = server.signed(&login("admin"));
    let key = add_setup(&client);
    add_things(&client);
    add_persisted(&client);
    add_rules(&client);
    add_series(&client, &server.statsd_address("udp"));
    add_backup(&client);

    let (mut answers, mut questions) = (json!({"key": key}), questions());
    let mut record = |question: &Question| {
        let answer = question.ask(&client);
        assert!(answer.get("error").is_none(), "{}: {answer}", question.name);
        let part = answer.pointer(question.pointer);
        answers[question.name] = part.unwrap_or_else(|| panic!("{}: {answer}", question.name)).clone();
    };
    let of_log = questions.pop().unwrap();
    questions.iter().for_each(&mut record);
    client.delete("/archive");
    client.post("/_flush", &json!({}));
    client.bulk("journal-1", (0..3).map(|n| json!({"n": n, "note": "only in the log"})));
    client.put("/journal-1/_doc/gone", &json!({"n": 3, "added": true}));
    client.delete("/journal-1/_doc/gone?refresh=true");
    record(&of_log);
    let journal = client.get("/journal-1")["journal-1"]["settings"]["index"]["uuid"].clone();
    server.kill();
    let files = files_under(&server.data().join("indices").join(journal.as_str().unwrap()));
    assert!(files.iter().any(|file| file.extension() == Some("log".as_ref())), "the log was flushed; try again");
    let report = check(server.data()).1;
    let unflushed = report.lines().filter(|line| line.contains("is not needed"));
    unflushed.for_each(|line| fs::remove_file(line.split(['[', ']']).nth(1).unwrap()).unwrap());

    let _ = fs::remove_dir_all(committed());
    copy_data(server.data(), &committed().join("data"));
    copy_data(backups.path(), &committed().join("backups"));
    let lines: Vec<_> =
        answers.as_object().unwrap().iter().map(|(name, answer)| format!("{name:?}: {answer}")).collect();
    fs::write(committed().join("answers.json"), format!("{{\n{}\n}}\n", lines.join(",\n"))).unwrap();
}

/// Returns the `Authorization` header of a key that may do anything.
fn add_setup(client: &Client) -> String {
    let settings = json!({"search.max_buckets": 5000, "rules.firing_retention": -1, "sql.job_message_retention": -1});
    client.put("/_cluster/settings", &json!({"persistent": settings}));
    let notes = json!({"mappings": {"properties": {"note": {"type": "text"}}}});
    client.put("/_component_template/notes", &json!({"template": notes}));
    client.put("/_index_template/journals", &json!({"index_patterns": ["journal-*"], "composed_of": ["notes"]}));
    let grant = |pattern, right| json!([{"indices": [pattern], "rights": [right]}]);
    client.put("/_security/user/ann", &json!({"password": PASSWORD, "grants": grant("things", "read")}));
    let key = client.post("/_security/api_key", &json!({"name": "sample", "grants": grant("*", "admin")}));
    format!("ApiKey {}", key["encoded"].as_str().unwrap())
}

/// Every type of field, in two segments, of which the first has deletes. A third would be merged with them.
fn add_things(client: &Client) {
    let of = |name: &str| json!({"type": name});
    let properties = json!({
        "keyword": of("keyword"), "text": {"type": "text", "fields": {"raw": of("keyword")}},
        "byte": of("byte"), "short": of("short"), "integer": of("integer"), "long": of("long"),
        "unsigned": of("unsigned_long"), "half": of("half_float"), "float": of("float"), "double": of("double"),
        "scaled": {"type": "scaled_float", "scaling_factor": 100}, "boolean": of("boolean"), "date": of("date"),
        "ip": of("ip"), "point": of("geo_point"), "sketch": of("sketch"), "alias": {"type": "alias", "path": "long"},
        "items": {"type": "nested", "properties": {"name": of("keyword")}},
        "family": {"type": "join", "relations": {"question": "answer"}},
    });
    let aliases = json!({"even-things": {"filter": {"term": {"boolean": true}}}});
    let settings = json!({"refresh_interval": "-1"});
    client.put("/things", &json!({"mappings": {"properties": properties}, "aliases": aliases, "settings": settings}));
    let put = |n: i64, id: i64| {
        let real = n as f64;
        let mut thing = json!({
            "keyword": [format!("k{}", n % 3), "all"], "text": format!("The quick fox {n} jumps"), "byte": -n,
            "short": 300 * n, "integer": 70_000 * n, "long": n << 40, "unsigned": u64::MAX - n as u64,
            "half": real / 4.0, "float": real / 10.0, "double": real.sqrt(), "scaled": real * 1.01, "boolean": n % 2 == 0,
            "date": EPOCH_MILLIS + n * DAY_MILLIS, "point": {"lat": real, "lon": -real}, "object": {"inner": n},
            "sketch": {"values": [real, 50.5], "counts": [2, 1]},
            "items": (0..n % 3).map(|item| json!({"name": format!("item-{item}")})).collect::<Value>(),
            "family": if n == 7 { json!({"name": "answer", "parent": "1"}) } else { json!("question") },
        });
        if n % 2 == 1 {
            thing["ip"] = json!([format!("192.0.2.{n}"), "2001:db8::1"]);
        }
        client.put(&format!("/things/_doc/{id}{}", if n == 7 { "?routing=1" } else { "" }), &thing);
    };
    (0..10).for_each(|n| put(n, n));
    client.post("/things/_refresh", &json!({}));
    put(10, 10);
    put(11, 2);
    client.delete("/things/_doc/4?refresh=true");
    assert_matches(&client.get("/things/_stats")["_all"]["total"], &json!({"segments": {"count": 2}}));
}

/// Every kind of state, of documents that are gone. The first day has enough values to make the sketches approximate.
fn add_persisted(client: &Client) {
    let of = |name: &str| json!({"type": name});
    let properties = json!({
        "at": of("date"), "host": of("keyword"), "n": of("long"), "load": of("double"), "ok": of("boolean"), "ip": of("ip"),
        "place": of("geo_point"), "steps": {"type": "nested", "properties": {"millis": of("long")}},
    });
    client.put("/events", &json!({"mappings": {"properties": properties}}));
    let event = |n: i64| {
        json!({
            "at": EPOCH_MILLIS + n / 2990 * DAY_MILLIS + n * 1000, "host": format!("web-{}", n % 3), "n": n,
            "load": (n % 2) as f64 + 0.25, "ok": n % 5 > 0, "ip": format!("192.0.2.{}", n % 2),
            "place": {"lat": n % 2 * 40, "lon": 7}, "steps": [{"millis": n % 7}, {"millis": 1}],
        })
    };
    client.bulk("events", (0..3000).map(event));
    let on = |kind: &str, field: &str| json!({kind: {"field": field}});
    let filters = json!({"filters": {"ok": {"term": {"ok": true}}, "first": {"term": {"host": "web-0"}}}});
    let aggs = json!({
        "hosts": {"terms": {"field": "host"}, "aggs": {"mean": on("avg", "n")}},
        "loads": on("terms", "load"), "flags": on("terms", "ok"), "addresses": on("terms", "ip"),
        "pairs": {"multi_terms": {"terms": [{"field": "host"}, {"field": "ok"}], "size": 2}},
        "rare": {"rare_terms": {"field": "host", "max_doc_count": 3}},
        "thousands": {"histogram": {"field": "n", "interval": 1000}},
        "halves": {"range": {"field": "n", "ranges": [{"to": 1500}, {"from": 1500}]}},
        "filters": {"filters": filters}, "both": {"adjacency_matrix": filters}, "missing": on("missing", "host"),
        "cells": {"geohash_grid": {"field": "place", "precision": 2}}, "tiles": on("geotile_grid", "place"),
        "steps": {"nested": {"path": "steps"}, "aggs": {"millis": on("sum", "steps.millis")}},
        "stats": on("stats", "n"), "spread": on("extended_stats", "load"), "values": on("value_count", "host"),
        "weighted": {"weighted_avg": {"value": {"field": "n"}, "weight": {"field": "load"}}},
        "bounds": on("geo_bounds", "place"), "centre": on("geo_centroid", "place"),
        "names": on("cardinality", "host"), "numbers": {"cardinality": {"field": "n", "precision_threshold": 100}},
        "percentiles": {"percentiles": {"field": "n", "percents": [50, 99]}},
        "deviation": on("median_absolute_deviation", "load"),
        "last": {"top_hits": {"size": 1, "sort": [{"n": "desc"}]}},
        "last_load": {"top_metrics": {"metrics": {"field": "load"}, "sort": {"n": "desc"}}},
    });
    let days = json!({"days": {"date_histogram": {"field": "at", "fixed_interval": "1d"}, "aggs": aggs}});
    let from_documents = client.post("/events/_search?size=0", &json!({"aggs": days}));
    client.put(
        "/_persisted/events/daily",
        &json!({"index": "events*", "time_field": "at", "interval": "1d", "aggs": aggs}),
    );
    client.delete("/events");
    assert_matches(&client.post("/_persisted/events/daily/_read", &json!({})), &from_documents["aggregations"]["days"]);
}

/// An enabled rule catches up on every window since the sample was made, so the only such rule has long ones.
fn add_rules(client: &Client) {
    client.put("/beats", &json!({"mappings": {"properties": {"at": {"type": "date"}, "host": {"type": "keyword"}}}}));
    let rule = |mut options: Value| {
        (options["index"], options["time_field"]) = (json!("beats"), json!("at"));
        (options["group_by"], options["metrics"]) = (json!(["host"]), json!({"n": {"function": "count"}}));
        options
    };
    client.put("/_rules/yearly", &rule(json!({"window": "366d", "condition": "n > 100"})));
    let webhook = json!({"url": "https://chat.invalid/hook", "headers": {"x-token": "sample"}});
    client.put(
        "/_rules/silent",
        &rule(json!({"window": "1m", "absent_for": "5m", "webhook": webhook, "enabled": false})),
    );
    let mut busy = rule(json!({"window": "1s", "condition": "n >= 2", "suppress_for": "1h"}));
    client.put("/_rules/busy", &busy);
    client.bulk("beats", vec![json!({"at": now_millis() + 1000, "host": "web-1"}); 2]);
    wait_until("the rule to fire", || client.try_get("/rule-firings/_count").is_ok_and(|found| found["count"] == 1));
    busy["enabled"] = json!(false);
    client.put("/_rules/busy", &busy);
}

fn add_series(client: &Client, statsd: &str) {
    let sample = |disk, used| format!("series e:web-1 m:used={used} t:disk={disk} ms:{EPOCH_MILLIS}\n");
    let commands = sample("a", 1.5) + &sample("b", 20.0) + "entity e:web-1 l:First t:zone=west\nmetric m:used u:GB\n";
    assert!(client.request("POST", "/_series", &commands).is_success());
    let query = "SELECT datetime, entity, tags.*, 2 * value AS used_twice FROM used";
    client.put("/_sql/jobs/double", &json!({"query": query, "schedule": "0 0 29 2 *"}));
    client.post("/_sql/jobs/double/_run", &json!({}));

    let line = format!("latency:1:2:3:40:500|d|#host:web-1|T{}", EPOCH_MILLIS / 1000);
    UdpSocket::bind("127.0.0.1:0").unwrap().send_to(line.as_bytes(), statsd).unwrap();
    wait_until("the distribution to be stored", || client.get("/series-statsd-*/_count")["count"] == 1);
}

fn add_backup(client: &Client) {
    client.bulk("archive", (0..3).map(|n| json!({"n": n, "note": "only in the backup"})));
    client.put("/_snapshot/vault", &json!({"type": "fs", "settings": {"location": "main"}}));
    client.put("/_snapshot/vault/first?wait_for_completion=true", &json!({"indices": "archive"}));
    client.delete("/archive");
}
