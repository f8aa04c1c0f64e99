//! The ways in, and what the node tells of them.

use std::io::Write;
use std::net::TcpStream;
use std::os::unix::net::UnixDatagram;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{ENDLESS, Node, QUICK};
use crate::support::{Server, assert_matches, shardfold};

#[test]
fn lines_arrive_over_udp_tcp_and_a_unix_socket() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("statsd");
    let mut node = Node::start(&format!("{QUICK}tcp = '127.0.0.1:0'\nsocket = '{}'", path.display()));
    // The file of a killed node is replaced.
    node.restart();
    node.send("udp:1|g");
    UnixDatagram::unbound().unwrap().send_to(b"unix:2|g", &path).unwrap();
    let mut stream = TcpStream::connect(node.statsd_address("tcp")).unwrap();
    stream.write_all(b"tcp.first:3|g\ntcp.spl").unwrap();
    node.await_metric("lines_total", 3.0);
    stream.write_all(format!("it:4|g\n{}:9|g\ntcp.last:5|g", "x".repeat(200_000)).as_bytes()).unwrap();
    drop(stream);

    let expected = ["udp", "unix", "tcp.first", "tcp.split", "tcp.last"].map(|metric| json!({"metric": metric}));
    assert_matches(&node.documents("series*", &["value"], 5), &json!(expected));
    assert_eq!(node.metric(r#"malformed_lines_total{cause="too_long"}"#), 1.0);
    assert!(node.terminate().success() && !path.exists());
}

#[test]
fn contexts_are_listed_and_losses_counted() {
    let node = Node::start(&format!("{ENDLESS}context_limit = 3\nmemory_limit = '2MiB'"));
    node.send("a:1|c|#z:1,bare\nb.one:1|g\nbroken\nb.two:x|s\nc:1|c\na:1|c|#bare,z:1");
    let a = json!({"name": "a", "tags": ["bare", "z:1"], "type": "counter", "unflushed_windows": 1});
    let listing = node.get("/_statsd/contexts");
    let expected =
        json!({"count": 3, "context_limit": 3, "contexts": [a, {"name": "b.one"}, {"type": "set"}], "next": "$absent"});
    assert_matches(&listing, &expected);
    assert_eq!(listing["memory_bound_bytes"].as_f64(), Some(node.metric("memory_bound_bytes")));

    let page = node.get("/_statsd/contexts?name=b.*&size=1");
    assert_matches(&page, &json!({"contexts": [{"name": "b.one"}]}));
    let page = node.get(&format!("/_statsd/contexts?name=b.*&size=1&from={}", page["next"]));
    assert_matches(&page, &json!({"contexts": [{"name": "b.two"}], "next": "$absent"}));
    assert_eq!(node.request("GET", "/_statsd/contexts?size=10001", "").status, 400);
    assert_eq!(node.metric(r#"malformed_lines_total{cause="bad_syntax"}"#), 1.0);
    assert_eq!(node.metric(r#"dropped_lines_total{cause="context_limit"}"#), 1.0);
    assert_eq!(node.metric("dropped_packets_total"), 0.0);
    assert_eq!(Server::start().request("GET", "/_statsd/contexts", "").status, 404);
}

#[test]
fn a_node_does_not_start_with_unsafe_or_bad_settings() {
    let folder = TempDir::new().unwrap();
    let config = folder.path().join("shardfold.toml");
    for (settings, reason) in [
        ("udp = '0.0.0.0:0'".to_owned(), "allow_remote"),
        ("udp = '127.0.0.1:0'\nwindow = 5".to_owned(), "unknown field `window`"),
        ("udp = '127.0.0.1:0'\nmemory_limit = '1PB'".to_owned(), "a part of --memory"),
        ("udp = '127.0.0.1:0'\nretention = 'long'".to_owned(), "retention"),
        (format!("socket = '{}'", config.display()), "cannot listen on"),
    ] {
        std::fs::write(&config, format!("[statsd]\n{settings}")).unwrap();
        let mut serve = shardfold();
        serve.args(["serve", "--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0", "--config"]).arg(&config);
        let output = serve.arg("--data").arg(folder.path().join("data")).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && error.contains(reason) && config.exists(), "{settings}: {error}");
    }
}

#[test]
fn the_load_test_sends_what_it_says_and_notices_losses() {
    let folder = TempDir::new().unwrap();
    let workload = "[[phases]]\nname = 'p'\nseconds = 0.5\n\
        loads = [{ name = 'l', rate = 4, send.statsd = { lines = 500, contexts = 20, tags = true } }]";
    std::fs::write(folder.path().join("w.toml"), workload).unwrap();
    let run = |node: &Node| {
        let mut loadtest = shardfold();
        loadtest.current_dir(&folder).args(["loadtest", "run", "w.toml", "--json", "r.json", "--url", node.url()]);
        let output = loadtest.args(["--statsd", &node.statsd_address("udp")]).output().unwrap();
        let report: Value = serde_json::from_slice(&std::fs::read(folder.path().join("r.json")).unwrap()).unwrap();
        (report["statsd"].clone(), output)
    };

    let mut node = Node::start(&format!("{ENDLESS}flush_open_windows = true"));
    let (lines, _) = run(&node);
    assert!(lines["sent"].as_u64() >= Some(500) && lines["taken"] == lines["sent"], "{lines}");
    assert_eq!(node.get("/_statsd/contexts")["count"], 21);
    node.terminate();
    node.restart();
    let total = node.aggregate("loadtest.lines", &json!({"all": {"sum": {"field": "count"}}}));
    assert_eq!(total["all"]["value"].as_f64(), lines["sent"].as_f64());

    let (_, output) = run(&Node::start("context_limit = 5"));
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stdout).contains("StatsD lines were lost"));
}
