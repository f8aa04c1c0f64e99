//! `shardfold demo`, as a newcomer runs it.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Client, Process, assert_matches, shardfold, wait_until};

fn demo() -> Command {
    let mut command = shardfold();
    command.args(["demo", "--logs", "5000", "--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0"]);
    command
}

fn start(command: &mut Command) -> (Process, Client) {
    let process = Process::spawn(command);
    process.wait_for_line("until Ctrl-C");
    let client = Client::new(&process.address("http"));
    (process, client)
}

#[test]
fn the_printed_request_and_address_work_and_no_file_is_left() {
    let temporary = TempDir::new().unwrap();
    let (mut process, client) = start(demo().env("TMPDIR", temporary.path()).current_dir(&temporary));
    let log = process.log();
    let [_, url, _, _, _, body, rest] = log.split('\'').collect::<Vec<_>>()[..] else { panic!("no curl line") };
    let printed: Value = rest.split("New logs").next().unwrap().parse().unwrap();
    let answer = client.post(url.strip_prefix(client.url()).unwrap(), &body.parse().unwrap());
    for answer in [printed, answer] {
        assert_matches(&answer["aggregations"]["slowest_services"]["buckets"], &json!([{"key": "checkout"}, {}, {}]));
    }
    assert!(log.contains(&format!("Open the console at {}/_console ", client.url())), "{log}");

    let entries = || fs::read_dir(&temporary).unwrap().count();
    assert_eq!(entries(), 1);
    assert!(process.terminate().success());
    assert_eq!(entries(), 0);
}

#[test]
fn a_second_run_on_one_directory_keeps_what_is_there() {
    let data = TempDir::new().unwrap();
    let rule = json!({"index": "demo-logs", "time_field": "timestamp", "window": "1h", "absent_for": "2h"});
    let (process, client) = start(demo().arg("--data").arg(data.path()));
    assert!(process.log().contains("Loaded 5000"));
    client.put("/_rules/slow-requests", &rule);
    drop(process);

    let (process, client) = start(demo().arg("--data").arg(data.path()));
    assert!(process.log().contains("already holds 5"));
    assert_eq!(client.get("/_rules/slow-requests")["definition"], rule);
}

#[test]
fn logs_keep_arriving_and_feed_the_definitions() {
    let (_process, client) = start(&mut demo());
    let count = |index: &str| client.get(&format!("/{index}/_count"))["count"].as_u64().unwrap();
    wait_until("new logs", || count("demo-logs") > 5001 && count("persisted-web-hourly") > 5001);
    let replay = client.post("/_rules/slow-requests/_test", &json!({"start": "now-10m", "end": "now+1m"}));
    assert!(replay["firings"][0]["metrics"]["slowest_ms"].as_f64().unwrap() > 1000.0);
    #[cfg(feature = "sql")]
    {
        client.post("/_sql/jobs/latency-by-minute/_run", &json!({}));
        let stored = client.post("/_sql", &json!({"query": "SELECT count(*) > 0 FROM mean_latency_ms"}));
        assert_eq!(stored["rows"], json!([[true]]));
    }
}
