//! `shardfold demo`, as a newcomer runs it.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Client, Process, assert_matches, shardfold};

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
fn the_printed_request_gives_the_printed_answer_and_no_file_is_left() {
    let temporary = TempDir::new().unwrap();
    let (mut process, client) = start(demo().env("TMPDIR", temporary.path()).current_dir(&temporary));
    let log = process.log();
    let [_, url, _, _, _, body, rest] = log.split('\'').collect::<Vec<_>>()[..] else { panic!("no curl line") };
    let printed: Value = rest.split("Serving").next().unwrap().parse().unwrap();
    assert_matches(&printed["aggregations"]["slowest_services"]["buckets"], &json!([{"key": "checkout"}, {}, {}]));
    let answer = client.post(url.strip_prefix(client.url()).unwrap(), &body.parse().unwrap());
    assert_matches(&answer["aggregations"], &printed["aggregations"]);

    let entries = || fs::read_dir(&temporary).unwrap().count();
    assert_eq!(entries(), 1);
    assert!(process.terminate().success());
    assert_eq!(entries(), 0);
}

#[test]
fn a_second_run_on_one_directory_adds_nothing() {
    let data = TempDir::new().unwrap();
    for announcement in ["Loaded 5000", "already holds 5000"] {
        let (process, client) = start(demo().arg("--data").arg(data.path()));
        assert!(process.log().contains(announcement));
        assert_eq!(client.get("/demo-logs/_count")["count"], 5000);
    }
}
