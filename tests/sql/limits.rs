use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use super::{assert_bad_query, assert_refused, check, rows};
use crate::limits::wait_until_idle;
use crate::support::{Client, Server, assert_matches, wait_for, wait_until};

const DOCUMENTS: u64 = 70_000;
const ENDLESS: &str = "SELECT count(*) FROM many a, many b, many c WHERE a.n + b.n + c.n = -1";

fn load(client: &Client, count: u64) {
    client.put("/many", &json!({"settings": {"number_of_shards": 2}}));
    client.bulk("many", (0..count).map(|n| json!({"n": n})));
}

fn cancel_the_query(client: &Client) {
    let task = wait_for("the task", || {
        let listed = client.get("/_tasks?actions=*sql&detailed&group_by=none");
        listed["tasks"].get(0).cloned().ok_or(listed)
    });
    client.post(&format!("/_tasks/{}:{}/_cancel", task["node"].as_str().unwrap(), task["id"]), &json!({}));
}

#[test]
fn large_results_stream_and_groups_have_no_limit() {
    let server = Server::start();
    load(&server, DOCUMENTS);
    let all = "SELECT n, 'some text that makes it longer' FROM many";
    for path in ["/_sql", "/_sql?pretty"] {
        let answer = server.post(path, &json!({"query": all}));
        let mut numbers: Vec<_> =
            answer["rows"].as_array().unwrap().iter().map(|row| row[0].as_u64().unwrap()).collect();
        numbers.sort_unstable();
        assert!(numbers.into_iter().eq(0..DOCUMENTS));
    }
    let csv = server.post("/_sql?format=csv", &json!({"query": all}));
    assert_eq!(csv.as_str().unwrap().lines().count() as u64, DOCUMENTS + 1);
    check(
        &server,
        "SELECT count(*), max(c) FROM (SELECT n, count(*) AS c FROM many GROUP BY n)",
        json!([[DOCUMENTS, 1]]),
    );
    check(&server, "SELECT count(DISTINCT n) FROM many", json!([[DOCUMENTS]]));
    assert_eq!(rows(&server, "SELECT n FROM many LIMIT 3").as_array().unwrap().len(), 3);

    // An error in the last row must not leave what looks like a whole answer.
    let late = format!(
        "SELECT pad, 1 / (n - {}) FROM (SELECT n, repeat('x', 40) AS pad FROM many ORDER BY n LIMIT {DOCUMENTS})",
        DOCUMENTS - 1
    );
    assert!(server.try_request("POST", "/_sql?format=csv", &json!({"query": late}).to_string()).is_err());
    wait_until_idle(&server);
}

#[test]
fn a_query_stays_inside_the_memory_budget() {
    let server = Server::start_with(&["--memory", "32MB"]);
    load(&server, 3000);
    for query in [
        "SELECT a.n, b.n FROM many a, many b ORDER BY a.n + b.n",
        "SELECT percentile(50, a.n + b.n) FROM many a, many b",
    ] {
        assert_refused(&server, "POST /_sql", json!({"query": query}), 429, "memory");
    }
    for query in [
        "SELECT repeat('abc', 1000000000)",
        "SELECT lpad('x', n * 100000) FROM many",
        "SELECT rpad('x', 60000 + n) FROM many",
        "SELECT replace(repeat('a', 60000), 'a', repeat('b', 60000))",
    ] {
        assert_refused(&server, "POST /_sql", json!({"query": query}), 429, "memory");
    }
    wait_until_idle(&server);
    assert_eq!(rows(&server, "SELECT count(*), lpad('7', 3, '0') FROM many"), json!([[3000, "007"]]));
}

#[test]
fn a_query_can_be_cancelled() {
    let server = Server::start();
    load(&server, 5000);
    let client = Client::clone(&server);
    let request = std::thread::spawn(move || client.request("POST", "/_sql", &json!({"query": ENDLESS}).to_string()));
    cancel_the_query(&server);
    assert_matches(&request.join().unwrap().body, &json!({"status": 499}));
    wait_until_idle(&server);
}

#[test]
fn a_streamed_answer_stops_when_it_is_cancelled_or_its_client_goes() {
    let server = Server::start();
    load(&server, 5000);
    let begin = || {
        let body = json!({"query": "SELECT repeat('x', 200), a.n + b.n + c.n FROM many a, many b, many c"}).to_string();
        let mut connection = TcpStream::connect(server.url().trim_start_matches("http://")).unwrap();
        let head = "POST /_sql HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json";
        write!(connection, "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
        let mut status = [0; 12];
        connection.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
        connection
    };
    let wait_until_gone = || {
        wait_until("the task ends", || server.get("/_tasks?actions=*sql&group_by=none")["tasks"] == json!([]));
        wait_until_idle(&server);
    };

    let mut unread = begin();
    cancel_the_query(&server);
    wait_until_gone();
    let mut rest = Vec::new();
    _ = unread.read_to_end(&mut rest);
    assert!(!rest.ends_with(b"\r\n0\r\n\r\n"), "a part of the answer looks like all of it");

    drop(begin());
    wait_until_gone();
}

#[test]
fn huge_queries_are_answered_or_refused() {
    let server = Server::start();
    load(&server, 10);
    let list = (5..20_000).map(|n| n.to_string()).collect::<Vec<_>>().join(", ");
    assert_eq!(rows(&server, format!("SELECT count(*) FROM many WHERE n IN ({list})")), json!([[5]]));
    assert_eq!(rows(&server, format!("SELECT 0{} AS sum", " + 1".repeat(300))), json!([[300]]));
    assert_bad_query(&server, format!("SELECT 0{}", " + 1".repeat(4900)), "chain");
    assert_bad_query(&server, format!("SELECT 0{}", " + 1".repeat(6000)), "words");
    assert_bad_query(&server, format!("SELECT {}1{}", "(".repeat(1000), ")".repeat(1000)), "recursion");
    let doubling: String =
        (1..40).map(|n| format!(", t{n} AS (SELECT * FROM t{0} UNION ALL SELECT * FROM t{0})", n - 1)).collect();
    assert_bad_query(&server, format!("WITH t0 AS (SELECT 1){doubling} SELECT * FROM t39"), "steps");
    let doubling: String = (1..40).map(|n| format!(", t{n} AS (SELECT n + n AS n FROM t{})", n - 1)).collect();
    assert_bad_query(
        &server,
        format!("WITH t0 AS (SELECT n FROM many){doubling} SELECT * FROM t39 WHERE n > 0"),
        "terms",
    );
}
