//! Loads files.

use std::fs;
use std::io::Write;
use std::net::TcpListener;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Run;
use crate::support::{Server, assert_matches, shardfold};

fn import(url: &str, name: &str, content: impl AsRef<[u8]>, flags: &str) -> Run {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join(name);
    fs::write(&file, content).unwrap();
    Run::of(shardfold().arg("import").arg(file).args(["--url", url]).args(flags.split(' ')))
}

fn types(server: &Server, index: &str) -> Value {
    let mapping = server.get(&format!("/{index}/_mapping"));
    let fields = mapping[index]["mappings"]["properties"].as_object().unwrap();
    fields.iter().map(|(name, field)| (name.clone(), field["type"].clone())).collect()
}

#[test]
fn a_gzipped_table_becomes_a_typed_index() {
    const ROWS: i64 = 25_000;
    let delay = |row: i64| (row % 7 != 0).then_some(row % 90 - 20);
    let mut file = GzEncoder::new(Vec::new(), Compression::fast());
    writeln!(file, "carrier,delay,gate,fuel,time_hour").unwrap();
    for row in 0..ROWS {
        let carrier = ["9E", "AA", "UA"][row as usize % 3];
        let delay = delay(row).map_or("NA".to_owned(), |delay| delay.to_string());
        let fuel = if row == ROWS - 1 { "0.5" } else { "1" };
        writeln!(file, "{carrier},{delay},{:03},{fuel},2013-01-{:02}T10:00:00Z", row % 200, row % 28 + 1).unwrap();
    }
    let server = Server::start();
    let run = import(server.url(), "flights.csv.gz", file.finish().unwrap(), "--index flights --shards 3");
    assert!(run.succeeded && run.stderr.is_empty() && run.stdout.starts_with("Loaded 25000 rows"), "{run:?}");

    let expected =
        json!({"carrier": "keyword", "delay": "long", "gate": "keyword", "fuel": "double", "time_hour": "date"});
    assert_eq!(types(&server, "flights"), expected);
    let aggs = json!({"delay": {"stats": {"field": "delay"}}, "last": {"max": {"field": "time_hour"}}});
    let answer = server.post("/flights/_search", &json!({"size": 0, "track_total_hits": true, "aggs": aggs}));
    let delays: Vec<i64> = (0..ROWS).filter_map(delay).collect();
    let expected = json!({
        "_shards": {"total": 3},
        "hits": {"total": {"value": ROWS}},
        "aggregations": {
            "delay": {"count": delays.len(), "sum": delays.iter().sum::<i64>()},
            "last": {"value_as_string": "2013-01-28T10:00:00.000Z"},
        },
    });
    assert_matches(&answer, &expected);
}

#[test]
fn appending_respects_the_mapping_and_reports_bad_rows() {
    let server = Server::start();
    let fields = json!({"zip": {"type": "keyword"}, "count": {"type": "byte"}});
    server.put("/shops", &json!({"mappings": {"properties": fields}}));
    let table = "zip;count;area\r\n10115;1;2,5\r\n20095;300;1\r\n\r\n50667;2\r\n80331;many;1\r\n90402;4;NA\r\n";
    let run = import(server.url(), "shops.csv", table, "--index shops");
    assert!(!run.succeeded && run.stdout.contains("Loaded 2 rows") && run.stdout.contains("3 rejected"), "{run:?}");
    let mut lines: Vec<&str> = run.stderr.lines().collect();
    lines.sort();
    assert!(lines[0].starts_with("rejected line 3: ") && lines[0].contains("count"), "{run:?}");
    assert_eq!(lines[1], "rejected line 5: expected 3 cells, found 2");
    assert!(lines[2].starts_with("rejected line 6: ") && lines[2].contains("many"), "{run:?}");

    assert_eq!(types(&server, "shops"), json!({"zip": "keyword", "count": "byte", "area": "double"}));
    let sources = [json!({"zip": "10115", "count": 1, "area": 2.5}), json!({"zip": "90402", "area": "$absent"})];
    let hits = sources.map(|source| json!({"_source": source}));
    assert_matches(&server.post("/shops/_search", &json!({"sort": "zip"})), &json!({"hits": {"hits": hits}}));
}

#[test]
fn nested_json_can_be_aggregated() {
    let server = Server::start();
    let orders = json!([{"user": {"tags": ["new", "vip"]}}, {"user": {"tags": "vip"}, "_id": 7}]);
    let run = import(server.url(), "orders.json", format!("{orders:#}"), "--index orders");
    assert!(run.succeeded, "{run:?}");
    let answer = server.post("/orders/_search", &json!({"aggs": {"tags": {"terms": {"field": "user.tags"}}}}));
    let buckets = json!([{"key": "vip", "doc_count": 2}, {"key": "new", "doc_count": 1}]);
    assert_matches(&answer["aggregations"]["tags"]["buckets"], &buckets);
}

#[test]
fn an_ambiguous_file_and_a_dry_run_write_nothing() {
    let server = Server::start();
    let table = "day\n01/02/2024\n";
    let run = import(server.url(), "days.csv", table, "--index days");
    assert!(!run.succeeded && run.stderr.contains("--date-order"), "{run:?}");
    let run = import(server.url(), "days.csv", table, "--index days --date-order dmy --dry-run");
    assert!(run.succeeded, "{run:?}");
    assert_eq!(run.stdout.parse::<Value>().unwrap(), json!({"properties": {"day": {"type": "date"}}}));
    assert_eq!(server.request("GET", "/days", "").status, 404);
}

#[test]
fn a_server_that_hangs_up_is_named_and_a_password_in_its_address_is_not() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || drop(listener.accept()));
    let run = import(&format!("http://{address}"), "a.csv", "a\n1\n", "--index a");
    assert!(!run.succeeded && run.stderr.contains(&format!("no answer from http://{address} ")), "{run:?}");
    assert!(run.stderr.contains("shardfold serve"), "{run:?}");
    let run = import(&format!("http://ann:secret@{address}"), "a.csv", "a\n1\n", "--index a");
    assert!(run.stderr.contains("--user") && !run.stderr.contains("secret"), "{run:?}");
}
