//! `shardfold loadtest` against a real server, and against one that misbehaves.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Process, Server, assert_matches, shardfold, wait_until};

const MIXED: &str = r#"
    index = { name = "mixed", shards = 2 }
    events = { rows = 3000, time = "random", overwritten = 0.1 }
    searches."<own>".body = '{"size": 1, "query": {"term": {"level": "info"}}}'
    [[phases]]
    name = "both"
    seconds = 1
    loads = [
        { name = "read", clients = 2, send.searches = ["services", "<own>"] },
        { name = "write", send.bulk = 50 },
        { name = "refresh", send = "refresh" },
    ]"#;

/// A folder for a workload and its reports.
struct Bench(TempDir);

struct Ended {
    succeeded: bool,
    output: String,
}

impl Bench {
    fn new(workload: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("w.toml"), workload).unwrap();
        Self(folder)
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = shardfold();
        command.current_dir(self.0.path()).arg("loadtest").args(arguments.split_whitespace());
        command
    }

    fn call(&self, arguments: &str) -> Ended {
        let ended = self.command(arguments).output().unwrap();
        Ended {
            succeeded: ended.status.success(),
            output: String::from_utf8([ended.stdout, ended.stderr].concat()).unwrap(),
        }
    }

    fn run(&self, url: &str, flags: &str) -> Ended {
        self.call(&format!("run w.toml --url {url} --json r.json {flags}"))
    }

    fn file(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn report(&self) -> Value {
        serde_json::from_str(&self.file("r.json")).unwrap()
    }
}

impl Ended {
    #[track_caller]
    fn expect(&self, succeeded: bool, text: &str) {
        assert!(self.succeeded == succeeded && self.output.contains(text), "wanted `{text}` in:\n{}", self.output);
    }
}

/// A server without indices, which answers searches after `delay`, and them and bulks with `answer`.
fn mock(delay: Duration, answer: Value) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let converse = move |stream: TcpStream, answer: Value| {
        let mut reader = BufReader::new(&stream);
        loop {
            let head: Vec<String> =
                reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let Some(request) = head.first() else { return };
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            reader.read_exact(&mut vec![0; length.unwrap_or(0)]).unwrap();
            let (status, body) = if request.starts_with("HEAD") {
                (404, String::new())
            } else if request.contains("/_search") || request.contains("/_bulk") {
                thread::sleep(delay);
                (200, answer.to_string())
            } else {
                (200, json!({"count": 0, "_shards": {"failed": 0}}).to_string())
            };
            let _ = write!(&stream, "HTTP/1.1 {status} -\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        }
    };
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let answer = answer.clone();
            thread::spawn(move || converse(stream, answer));
        }
    });
    url
}

fn one_load(seconds: u32, load: &str) -> String {
    format!("index.name = 'one'\nphases = [{{ name = 'p', seconds = {seconds}, loads = [{{ name = 'l', {load} }}] }}]")
}

#[test]
fn a_mixed_run_is_reported_and_compared() {
    let (server, bench) = (Server::start(), Bench::new(MIXED));
    bench.run(server.url(), "--html r.html").expect(true, "read / services");
    let report = bench.report();
    let clean =
        |name: &str, unit: &str| json!({"name": name, "unit": unit, "errors": 0, "latency_ms": {"p99_9": "$any"}});
    let loads = [clean("read", "searches"), clean("write", "documents"), clean("refresh", "refreshes")];
    let phases = json!([{"name": "load", "loads": [{"units": 3000}]}, {"name": "both", "loads": loads}]);
    assert_matches(&report, &json!({"server": "$contains:shardfold", "cut_short": null, "phases": phases}));

    let sent = 3000.0 + report["phases"][1]["loads"][1]["units"].as_f64().unwrap();
    assert_eq!(report["documents"], server.get("/mixed/_count")["count"]);
    assert!((0.87..0.93).contains(&(report["documents"].as_f64().unwrap() / sent)));
    assert!(report["stored_bytes"].as_u64().unwrap() > 0);

    bench.call("compare r.json r.json --html c.html").expect(true, "(1.00x)");
    for page in ["r.html", "c.html"].map(|name| bench.file(name)) {
        assert_eq!(page.matches("<svg").count(), 12);
        assert!(page.contains("&lt;own&gt;") && !page.contains("<own>") && !page.contains("src="));
    }
    bench.call("compare r.json w.toml").expect(false, "w.toml is not a report");
}

#[test]
fn an_existing_index_is_touched_only_on_request() {
    let (server, writer) = (Server::start(), Bench::new(&one_load(1, "send.bulk = 10")));
    server.post("/one/_doc/mine?refresh=true", &json!({"level": "kept"}));
    let (count, has_mine) =
        (|| server.get("/one/_count")["count"].clone(), || server.request("GET", "/one/_doc/mine", "").is_success());

    writer.run(server.url(), "").expect(false, "the index one exists");
    writer.run(server.url(), "--if-exists read").expect(false, "the workload writes");
    writer.run(server.url(), "--if-exists replace --index o*").expect(false, "must start with");
    writer.run(server.url(), "--if-exists replace --html missing/r.html").expect(false, "cannot write");
    let reader = Bench::new(&one_load(1, "send.searches = ['totals']"));
    reader.run(server.url(), "--if-exists read --rows 100").expect(true, "searches/s");
    reader.run(server.url(), "--if-exists read --index absent").expect(false, "there is no index absent");
    assert_eq!(count(), 1);

    writer.run(server.url(), "--if-exists append").expect(true, "documents/s");
    assert!(has_mine() && count() != 1);
    writer.run(server.url(), "--if-exists replace").expect(true, "documents/s");
    assert!(!has_mine());
}

#[test]
fn the_searches_of_every_ready_workload_are_answered() {
    let (server, bench) = (Server::start_with(&["--statsd", "127.0.0.1:0"]), Bench::new(""));
    let list = bench.call("workloads").output;
    assert_eq!(list.lines().count(), 6);
    for name in list.lines().filter_map(|line| line.split(' ').next()) {
        // A slow machine may fall behind a fixed rate, so the exit status says nothing.
        let flags =
            format!("--rows 500 --shards 2 --seconds 0.3 --json r.json --statsd {}", server.statsd_address("udp"));
        let ended = bench.call(&format!("run {name} --url {} {flags}", server.url()));
        let report = bench.report();
        assert_matches(&report, &json!({"name": name, "cut_short": null}));
        let mut loads =
            report["phases"].as_array().unwrap().iter().flat_map(|phase| phase["loads"].as_array().unwrap());
        assert!(loads.all(|load| load["errors"] == 0), "{}", ended.output);
    }
}

#[test]
fn a_bad_workload_is_refused_before_any_index_is_made() {
    let server = Server::start();
    for (load, reason) in [
        ("send.searches = ['nothing']", "there is no search `nothing`"),
        ("send.searches = []", "the number of searches must be"),
        ("send.bulk = 1, rate = nan", "rate must be"),
        ("send.bulk = 1, clients = 0", "clients must be"),
        ("send.bulk = 1, speed = 2", "unknown field `speed`"),
    ] {
        Bench::new(&one_load(1, load)).run(server.url(), "").expect(false, reason);
    }
    Bench::new(&one_load(1, "send.bulk = 1")).run(server.url(), "--seconds inf").expect(false, "seconds must be");
    assert!(!server.request("GET", "/one", "").is_success());
}

#[test]
fn failed_items_and_partial_answers_are_errors() {
    let refused = json!({"index": {"error": {"type": "rejected", "reason": "the queue is full"}}});
    let bulk = json!({"errors": true, "items": [{"index": {}}, refused, {"index": {}}]});
    let bench = Bench::new(&one_load(1, "send.bulk = 3"));
    bench.run(&mock(Duration::ZERO, bulk), "").expect(false, "bulk items failed: rejected: the queue is full");
    let load = &bench.report()["phases"][0]["loads"][0];
    let requests = load["requests"].as_u64().unwrap();
    assert_matches(load, &json!({"errors": requests, "failed_units": requests, "units": 2 * requests}));

    let bench = Bench::new(&one_load(1, "send.searches = ['totals']"));
    for (answer, reason) in [
        (json!({"timed_out": true, "_shards": {"failed": 0}}), "partial answer: timed out"),
        (json!({"timed_out": false, "_shards": {"failed": 1}}), "partial answer: shards failed"),
        (json!({"hello": "world"}), "not one of the OpenSearch API"),
    ] {
        bench.run(&mock(Duration::ZERO, answer), "").expect(false, reason);
        assert_matches(&bench.report()["phases"][0]["loads"][0], &json!({"units": 0, "latency_ms": null}));
    }
}

#[test]
fn a_fixed_rate_charges_a_slow_server_for_the_queue() {
    let url = mock(Duration::from_millis(100), json!({"_shards": {"failed": 0}}));
    let bench = Bench::new(&one_load(2, "send.searches = ['totals'], rate = 100"));
    bench.run(&url, "").expect(false, "fell behind its rate");
    let load = &bench.report()["phases"][0]["loads"][0];
    let figure = |pointer: &str| load.pointer(pointer).unwrap().as_f64().unwrap();
    // The nth request is due at 10n ms and cannot be answered before 100n, however fast the machine is.
    assert!(figure("/latency_ms/max") >= 90.0 * figure("/requests"));
    assert_eq!(figure("/requests") + figure("/unsent"), 195.0);
}

#[test]
fn a_stopped_run_still_reports() {
    let (server, bench) = (Server::start(), Bench::new(&one_load(3_600, "send.bulk = 10")));
    let mut process = Process::spawn(&mut bench.command(&format!("run w.toml --url {} --json r.json", server.url())));
    wait_until("a second bulk arrives", || {
        server.request("GET", "/one/_count", "").is_success() && server.get("/one/_count")["count"].as_u64() > Some(10)
    });
    assert!(!process.terminate().success());
    assert!(process.log().contains("The run ended early: interrupted"));
    assert!(bench.report()["phases"][0]["loads"][0]["units"].as_u64() >= Some(10));
}

#[test]
fn a_secured_server_takes_credentials_and_an_authority() {
    let bench = Bench::new(&one_load(1, "send.bulk = 10"));
    fs::write(bench.0.path().join("password"), "a password of some length").unwrap();
    let command = |arguments: &str| {
        let mut command = shardfold();
        command.current_dir(bench.0.path()).args(arguments.split(' '));
        command
    };
    assert!(command("certs --out certs node=127.0.0.1").output().unwrap().status.success());
    let serve = "serve --http 127.0.0.1:0 --grpc 127.0.0.1:0 --certs certs/node --admin-password-file password";
    let server = Process::spawn(&mut command(serve));
    let url = format!("https://{}", server.address("http"));

    bench.run(&url, "--user admin --password-file password").expect(false, "cannot reach the server");
    bench.run(&url, "--ca certs/ca.crt").expect(false, "HTTP 401");
    bench.run(&url, "--ca certs/ca.crt --user admin --password-file password").expect(true, "documents/s");
    assert!(!bench.file("r.json").contains("some length"));
}
