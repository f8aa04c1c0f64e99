//! Clients that are too many or too slow lose their connections, and others are served.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

use super::wait_until_idle;
use crate::support::{Client, Server, shardfold, wait_until};

const GET: &str = "GET / HTTP/1.1\r\nhost: localhost\r\n";

fn address_of(client: &Client) -> &str {
    client.url().trim_start_matches("http://")
}

fn say(address: &str, text: &str) -> TcpStream {
    let mut connection = TcpStream::connect(address).unwrap();
    connection.set_read_timeout(Some(Duration::from_secs(100))).unwrap();
    connection.write_all(text.as_bytes()).unwrap();
    connection
}

/// All that the server says until it closes the connection.
#[track_caller]
fn last_words(mut connection: TcpStream) -> String {
    let mut words = Vec::new();
    if let Err(error) = connection.read_to_end(&mut words) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset, "the connection stays open");
    }
    String::from_utf8_lossy(&words).into_owned()
}

fn post(path: &str, length: usize) -> String {
    format!("POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\n")
}

#[test]
fn connections_beyond_the_limit_are_told_to_retry() {
    let server = Server::start_with(&["--max-connections", "8"]);
    let ask = || last_words(say(address_of(&server), &format!("{GET}connection: close\r\n\r\n")));
    let open = || {
        let (mut connection, mut status) = (say(address_of(&server), &format!("{GET}\r\n")), [0; 12]);
        connection.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
        connection
    };
    let mut held: Vec<_> = (0..8).map(|_| open()).collect();

    let refusal = ask();
    assert!(["429", "retry-after: 1", "--max-connections"].iter().all(|words| refusal.contains(words)), "{refusal}");
    held.pop();
    wait_until("the place is free again", || ask().starts_with("HTTP/1.1 200"));
}

#[test]
fn a_head_and_a_declared_length_are_refused_before_the_rest_arrives() {
    let server = Server::start();
    let with_header = |bytes| {
        let mut connection = say(address_of(&server), GET);
        _ = write!(connection, "connection: close\r\ncookie: {}\r\n\r\n", "a".repeat(bytes));
        last_words(connection)
    };
    assert!(with_header(120 << 10).starts_with("HTTP/1.1 200"));
    assert!(with_header(300 << 10).starts_with("HTTP/1.1 431"));
    let huge = post("/_bulk", 1 << 30).replace("host:", "expect: 100-continue\r\nhost:");
    assert!(last_words(say(address_of(&server), &huge)).starts_with("HTTP/1.1 413"));
}

/// One test for all, since each kind only waits.
#[test]
fn slow_clients_are_dropped() {
    let server = Server::start_with(&["--client-timeout", "2", "--statsd-tcp", "127.0.0.1:0"]);
    let silent_peer = say(&server.grpc_address(), "PRI * HTTP");
    let statsd = server.statsd_address("tcp");
    let _quiet_senders: Vec<_> = (0..256).map(|_| say(&statsd, "")).collect();
    let _waiting_sender = say(&statsd, "late:1|c\n");

    let certificates = TempDir::new().unwrap();
    assert!(shardfold().args(["certs", "a", "--out"]).arg(certificates.path()).output().unwrap().status.success());
    let secure = Server::start_with(&["--certs", certificates.path().join("a").to_str().unwrap()]);
    let handshakes = [address_of(&secure), &secure.grpc_address()].map(|address| say(address, "\x16\x03"));

    let address = address_of(&server);
    let (silent, in_head, idle) = (say(address, ""), say(address, GET), say(address, &format!("{GET}\r\n")));
    let stalled = say(address, &(post("/_bulk", 2 << 20) + &" ".repeat(1 << 20)));
    let mut dripping = say(address, &post("/_bulk", 1 << 20));
    wait_until("a body that drips is cut off", || dripping.write_all(b" ").is_err());
    assert_eq!([silent, in_head].map(last_words), ["", ""]);
    assert!(last_words(idle).starts_with("HTTP/1.1 200"));
    assert!(last_words(stalled).starts_with("HTTP/1.1 408"));

    Client::new(address).put("/a", &json!({"mappings": {"dynamic": false}}));
    let document = json!({"text": "a".repeat(1 << 20)});
    Client::new(address).put("/a/_doc/1", &document);
    let ids = json!({"ids": vec!["1"; 32]}).to_string();
    let mut unread = say(address, &(post("/a/_mget", ids.len()) + &ids));
    unread.read_exact(&mut [0; 12]).unwrap();
    wait_until_idle(&Client::new(address));
    assert!(last_words(unread).len() < 32 << 20);

    handshakes.into_iter().chain([silent_peer]).for_each(|connection| _ = last_words(connection));
    wait_until("a quiet sender makes way", || {
        Client::new(address).get("/_statsd/contexts").to_string().contains("late")
    });
}
