//! Copies from a second server.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::mpsc;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::Run;
use super::relay::Relay;
use crate::support::{Call, Client, Process, Response, Server, assert_matches, shardfold, wait_for};

/// Copies `old` on `source` to `new` on `target`.
fn command(source: &str, target: &str) -> Command {
    let mut command = shardfold();
    command.args(["import", &format!("{source}/old"), "--index", "new", "--url", target]);
    command
}

fn copy(source: &str, target: &str, flags: &[&str]) -> Run {
    Run::of(command(source, target).args(flags))
}

/// Writes `{"n": N, "round": ROUND}` under the id N. Every third document has a routing.
fn write(server: &Client, numbers: impl Iterator<Item = u32>, round: u32) {
    let lines = |n: u32| {
        let routing = if n.is_multiple_of(3) { format!(r#","routing":"r{}""#, n % 7) } else { String::new() };
        format!("{{\"index\":{{\"_id\":\"{n}\"{routing}}}}}\n{}\n", json!({"n": n, "round": round}))
    };
    assert!(server.request("POST", "/old/_bulk", &numbers.map(lines).collect::<String>()).is_success());
}

/// The routing and the source of each document, by id.
fn contents(server: &Client, index: &str) -> BTreeMap<String, (Value, Value)> {
    server.post(&format!("/{index}/_refresh"), &json!({}));
    let answer = server.post(&format!("/{index}/_search"), &json!({"size": 10_000}));
    let hits = answer["hits"]["hits"].as_array().unwrap();
    let entry = |hit: &Value| (hit["_id"].to_string(), (hit["_routing"].clone(), hit["_source"].clone()));
    let contents: BTreeMap<_, _> = hits.iter().map(entry).collect();
    assert!(!hits.is_empty() && contents.len() == hits.len());
    contents
}

fn is_page(call: &Call) -> bool {
    call.body.contains("track_total_hits")
}

fn failure(status: u16) -> Option<Response> {
    Some(Response { status, body: json!({"error": {"reason": "trouble"}}) })
}

#[test]
fn a_copy_equals_its_source_and_a_second_run_catches_up() {
    let (source, target) = (Server::start(), Server::start());
    let fields = json!({
        "items": {"type": "nested", "properties": {"sku": {"type": "keyword", "normalizer": "lower"}}},
        "price": {"type": "scaled_float", "scaling_factor": 100, "copy_to": "all"},
        "all": {"type": "text", "analyzer": "whitespace", "fields": {"raw": {"type": "keyword"}}},
        "number": {"type": "alias", "path": "n"},
        "n": {"type": "long"},
    });
    let settings =
        json!({"number_of_shards": 3, "refresh_interval": -1, "analysis.normalizer.lower.filter": ["lowercase"]});
    source.put("/old", &json!({"settings": settings, "mappings": {"_meta": {"owner": "shop"}, "properties": fields}}));
    write(&source, 0..900, 1);
    // Leaves a long gap among the sequence numbers.
    write(&source, 30..900, 2);
    let odd = "{\r\n\"n\": 9007199254740993, \"price\": 1.50,\n\"items\": [{\"sku\": \"A\"}, {\"sku\": \"b\"}]}";
    assert!(source.request("PUT", "/old/_doc/a%2F%22b", odd).is_success());

    let run = copy(source.url(), target.url(), &["--dry-run"]);
    assert!(run.succeeded && target.request("GET", "/new", "").status == 404, "{run:?}");
    assert_matches(&run.stdout.parse().unwrap(), &json!({"mappings": {"properties": {"n": {"type": "long"}}}}));

    let run = copy(source.url(), target.url(), &[]);
    assert!(run.succeeded && run.stderr.is_empty() && run.stdout.starts_with("Copied 901 documents"), "{run:?}");
    assert_eq!(contents(&target, "new"), contents(&source, "old"));
    let (old, new) = (&source.get("/old")["old"], &target.get("/new")["new"]);
    assert_eq!(new["mappings"]["properties"], old["mappings"]["properties"]);
    assert_matches(
        new,
        &json!({"mappings": {"_meta": {"owner": "shop"}}, "settings": {"index": {"number_of_shards": "3"}}}),
    );

    write(&source, 895..905, 3);
    let run = copy(source.url(), target.url(), &[]);
    assert!(run.succeeded && run.stdout.starts_with("Copied 10 documents"), "{run:?}");
    assert_eq!(contents(&target, "new"), contents(&source, "old"));

    source.put("/old/_alias/some", &json!({"filter": {"term": {"n": 1}}}));
    let run =
        Run::of(shardfold().args(["import", &format!("{}/some", source.url()), "--index=new", "--url", target.url()]));
    assert!(!run.succeeded && run.stderr.contains("not from this source"), "{run:?}");

    source.delete("/old/_doc/1");
    let run = copy(source.url(), target.url(), &[]);
    assert!(!run.succeeded && run.stdout.contains("The source has 905 documents, and new has 906"), "{run:?}");

    source.delete("/old");
    write(&source, 0..5, 4);
    let before = contents(&target, "new");
    let run = copy(source.url(), target.url(), &["--restart"]);
    assert!(!run.succeeded && run.stderr.contains("not from this source"), "{run:?}");
    assert_eq!(contents(&target, "new"), before);

    target.put("/new/_mapping", &json!({"_meta": {"shardfold_import": {"format": 99}}}));
    let run = copy(source.url(), target.url(), &[]);
    assert!(!run.succeeded && run.stderr.contains("has format version 99"), "{run:?}");
}

#[test]
fn a_killed_copy_resumes_after_the_source_has_restarted_and_changed() {
    let (mut source, target) = (Server::start(), Server::start());
    write(&source, 0..1_000, 1);
    let ((stalled, has_stalled), (release, is_released)) = (mpsc::channel(), mpsc::channel::<()>());
    let mut pages = 0;
    let relay = Relay::start(&source, move |call, answer| {
        pages += u32::from(is_page(call));
        if pages == 3 {
            stalled.send(()).ok().and_then(|()| is_released.recv().ok())?;
        }
        Some(answer)
    });
    let mut process = Process::spawn(&mut command(&relay.url, target.url()));
    wait_for("the third page", || has_stalled.try_recv());
    process.kill();
    drop(release);
    assert_eq!(contents(&target, "new").len(), 300);

    source.restart();
    write(&source, [5, 150, 700, 1_000].into_iter(), 2);
    // Like Elasticsearch, this source cannot be asked for its primaries.
    let relay =
        Relay::start(&source, |call, answer| if call.path.contains("_primary") { failure(400) } else { Some(answer) });
    let run = copy(&relay.url, target.url(), &[]);
    assert!(run.succeeded && run.stdout.contains("in earlier runs"), "{run:?}");
    assert_eq!(contents(&target, "new"), contents(&source, "old"));
    let first: Value = relay.calls().into_iter().find(is_page).unwrap().body.parse().unwrap();
    assert!(first["query"]["range"]["_seq_no"]["gte"].as_u64().unwrap() >= 100, "{first}");
}

#[test]
fn failures_and_writes_during_a_copy_lose_nothing() {
    let (source, target) = (Server::start(), Server::start());
    write(&source, 0..500, 1);
    let (writer, mut pages, mut bulks) = (Client::clone(&source), 0, 0);
    let from = Relay::start(&source, move |call, mut answer| {
        pages += u32::from(is_page(call));
        match pages {
            _ if !is_page(call) => {}
            2 => return None,
            3 => return failure(503),
            4 => answer.body = json!({"_shards": {"total": 1, "successful": 0, "failed": 0}, "hits": {"hits": []}}),
            5 => answer.body = json!({"timed_out": true, "hits": {"hits": []}}),
            6 => {
                write(&writer, [1, 499, 500].into_iter(), 2);
                writer.post("/old/_refresh", &json!({}));
            }
            _ => {}
        }
        Some(answer)
    });
    let to = Relay::start(&target, move |call, answer| {
        bulks += u32::from(call.path.ends_with("_bulk"));
        (bulks != 2).then_some(answer)
    });
    let run = copy(&from.url, &to.url, &[]);
    assert!(run.succeeded, "{run:?}");
    assert_eq!(contents(&target, "new"), contents(&source, "old"));
}

#[test]
fn a_source_without_sequence_numbers_is_scrolled_even_if_a_page_is_lost_or_the_scroll_expires() {
    let (source, target) = (Server::start(), Server::start());
    source.put("/old", &json!({"settings": {"number_of_shards": 2, "max_result_window": 50}}));
    write(&source, 0..180, 1);
    let mut pages = 0;
    let relay = Relay::start(&source, move |call, answer| {
        let is_page = call.method == "POST" && call.path == "/_search/scroll";
        pages += u32::from(is_page);
        match pages {
            _ if call.body.contains("_seq_no") => failure(400),
            2 if is_page => None,
            3 if is_page => failure(404),
            _ => Some(answer),
        }
    });
    let run = copy(&relay.url, target.url(), &[]);
    assert!(run.succeeded && run.stdout.starts_with("Copied 180 documents"), "{run:?}");
    assert_eq!(relay.calls().iter().filter(|call| call.method == "DELETE").count(), 3);
    source.put("/old/_settings", &json!({"max_result_window": null}));
    target.put("/new/_settings", &json!({"max_result_window": null}));
    assert_eq!(contents(&target, "new"), contents(&source, "old"));
}

#[test]
fn what_cannot_be_carried_over_is_reported() {
    let (source, target) = (Server::start(), Server::start());
    let settings = json!({"index.blocks.write": false, "index.codec": "best_compression"});
    source.put("/old", &json!({"settings": settings, "aliases": {"shop": {}}, "mappings": {"dynamic": false}}));
    let good = json!({"at": "2024-01-31T10:00:00.123456789Z", "span": {"gte": 1}, "embedding": [0.5, 1], "small": 1});
    source.put("/old/_doc/good", &good);
    source.put("/old/_doc/bad%1B", &json!({"small": 300}));
    let mappings = json!({
        "dynamic": "runtime",
        "_source": {"excludes": ["secret"]},
        "dynamic_templates": [{"ranges": {"match": "*_range", "mapping": {"type": "long_range"}}}],
        "properties": {
            "at": {"type": "date_nanos"},
            "day": {"type": "date", "format": "d. MMMM yyyy", "locale": "de"},
            "span": {"type": "integer_range"},
            "embedding": {"type": "knn_vector", "dimension": 2},
            "vector": {"type": "alias", "path": "embedding"},
            "small": {"type": "byte", "copy_to": "span"},
            "note": {"type": "text", "analyzer": "stems", "fields": {"suggest": {"type": "completion"}}},
            "city": {"type": "keyword", "normalizer": "folded", "ignore_above": 64},
        },
    });
    let relay = Relay::start(&source, move |call, mut answer| {
        if call.method == "GET" {
            let index = &mut answer.body["old"];
            index["mappings"] = mappings.clone();
            index["settings"]["index.analysis.analyzer.stems.tokenizer"] = "standard".into();
            index["settings"]["index.analysis.normalizer.folded.type"] = "custom".into();
            index["settings"]["index.analysis.normalizer.folded.filter"] = json!(["lowercase", "asciifolding"]);
        }
        Some(answer)
    });
    let run = copy(&relay.url, target.url(), &[]);
    assert!(!run.succeeded && run.stdout.contains("1 refused\nThe source has 2 documents, and new has 1"), "{run:?}");
    for part in [
        "the setting `index.codec`",
        "the custom analyzer `stems`",
        "the custom normalizer `folded`",
        "leaves out of _source",
        "the dynamic template `ranges`",
        "the option dynamic: \"runtime\" of the mapping",
        "`at` as date_nanos: it becomes date",
        "`day` as a date with the locale",
        "`embedding` as knn_vector",
        "the field alias `vector`",
        "the option copy_to: \"span\" of `small`",
        "the option analyzer: \"stems\" of `note`",
        "`note.suggest` as completion",
        "the alias `shop`",
        "refused document `bad `: ",
    ] {
        assert_eq!(run.stderr.matches(part).count(), 1, "{part} in {}", run.stderr);
    }
    let stored = json!({"type": "object", "enabled": false});
    let expected = json!({
        "at": {"type": "date"}, "day": {"type": "keyword"}, "span": stored, "embedding": stored,
        "small": {"type": "byte"}, "note": {"type": "text"}, "city": {"type": "keyword", "ignore_above": 64},
    });
    assert_eq!(target.get("/new/_mapping")["new"]["mappings"]["properties"], expected);
    assert_eq!(target.get("/new/_source/good"), good);
    let run = copy(&relay.url, target.url(), &[]);
    assert!(!run.succeeded && run.stdout.contains("1 refused"), "{run:?}");

    target.delete("/new");
    target.put("/new", &json!({"mappings": {"properties": {"small": {"type": "long"}}, "dynamic": false}}));
    let run = copy(&relay.url, target.url(), &[]);
    assert!(run.succeeded && run.stderr.contains("keeps its own mapping"), "{run:?}");

    target.delete("/new");
    source.delete("/old");
    source.put("/old", &json!({"mappings": {"_source": {"enabled": false}}}));
    let run = copy(source.url(), target.url(), &[]);
    assert!(!run.succeeded && run.stderr.contains("_source disabled"), "{run:?}");
    assert_eq!(target.request("GET", "/new", "").status, 404);
}

#[test]
fn each_server_gets_only_its_own_credentials_and_authority() {
    let folder = TempDir::new().unwrap();
    let (node, ca) = (folder.path().join("a"), folder.path().join("ca.crt"));
    assert!(Run::of(shardfold().args(["certs", "a", "--out"]).arg(folder.path())).succeeded);
    let (with_tls, plain) = (Server::start_with(&["--certs", node.to_str().unwrap()]), Server::start());
    let secure = with_tls.trusting(&ca);
    write(&secure, 0..3, 1);
    write(&plain, 0..3, 1);
    let ca = ca.to_str().unwrap();
    assert!(copy(secure.url(), plain.url(), &["--ca", ca]).stderr.contains("--source-ca"));
    assert!(copy(plain.url(), secure.url(), &["--source-ca", ca]).stderr.contains("certificate"));
    assert!(copy(secure.url(), plain.url(), &["--source-ca", ca]).succeeded);

    plain.delete("/new");
    let (from, to) = (Relay::start(&plain, |_, answer| Some(answer)), Relay::start(&plain, |_, answer| Some(answer)));
    let signed = |source: &str| {
        let passwords = [("SHARDFOLD_SOURCE_PASSWORD", "secret"), ("SHARDFOLD_PASSWORD", "other")];
        Run::of(command(source, &to.url).args(["--source-user=ann", "--user=bob"]).envs(passwords))
    };
    assert!(signed(&from.url).succeeded);
    for (relay, header) in [(&from, "Basic YW5uOnNlY3JldA=="), (&to, "Basic Ym9iOm90aGVy")] {
        assert!(relay.calls().iter().all(|call| call.headers["authorization"] == header));
    }

    let echo = |call: &Call, _| Some(Response { status: 401, body: json!({"error": call.headers["authorization"]}) });
    for source in [Relay::start(&plain, echo).url, from.url.replace("//", "//ann:secret@")] {
        let Run { stderr, .. } = signed(&source);
        assert!(stderr.contains("--source-user") && !stderr.contains("secret") && !stderr.contains("YW5u"), "{stderr}");
    }
}
