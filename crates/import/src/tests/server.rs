//! Answers that a real server gives only under load or in trouble.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread::{self, JoinHandle};

use serde_json::{Value, json};

use super::{outcome, plan};
use crate::{Endpoint, Index, Options, Summary};

/// Gives the answers in order, then returns each request's first line and body.
fn scripted_server(answers: Vec<(u16, Value)>) -> (Index, JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let index = Index::new(Endpoint::new(&listener.local_addr().unwrap().to_string(), None).unwrap(), "a/b").unwrap();
    let serve = move |(status, answer): (u16, Value)| {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let head: Vec<String> = stream.by_ref().lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut request = head[0].replace("HTTP/1.1", "");
        stream.by_ref().take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
        write!(stream.get_mut(), "HTTP/1.1 {status} \r\nconnection: close\r\n\r\n{answer}").unwrap();
        request
    };
    (index, thread::spawn(move || answers.into_iter().map(serve).collect()))
}

fn items(statuses: &[u16]) -> (u16, Value) {
    let item = |&status: &u16| json!({"index": {"status": status, "error": (status >= 400).then_some("no")}});
    (200, json!({"items": statuses.iter().map(item).collect::<Value>()}))
}

#[test]
fn only_rows_turned_away_as_busy_are_sent_again() {
    let (ok, busy) = ((200, json!({})), (429, json!({})));
    let answers = vec![(404, json!({})), ok.clone(), busy, items(&[201, 429, 400]), items(&[201]), ok];
    let (index, requests) = scripted_server(answers);
    let import = plan(".csv", b"n\n1\n2\n3\n", &Options::default(), Some(&index)).unwrap();
    let summary = import.load(&index, None, &|rejection| assert_eq!(rejection.to_string(), "line 4: no")).unwrap();
    assert_eq!(summary, Summary { loaded: 2, rejected: 1 });
    let requests = requests.join().unwrap();
    assert_eq!(requests[2], requests[3]);
    assert_eq!(requests[4..], ["POST /a%2Fb/_bulk {\"index\":{}}\n{\"n\":2}\n", "POST /a%2Fb/_refresh "]);
}

#[test]
fn a_failed_request_stops_the_load() {
    let failure = (500, json!({"error": {"reason": "disk full"}}));
    let (index, _) = scripted_server(vec![(404, json!({})), (200, json!({})), failure]);
    let import = plan(".csv", b"n\n1\n", &Options::default(), Some(&index)).unwrap();
    let message = import.load(&index, None, &|_| ()).unwrap_err().to_string();
    assert!(message.contains("after at least 0 rows") && message.ends_with("disk full"), "{message}");
}

#[test]
fn an_existing_mapping_decides_how_values_are_read() {
    let mapping = json!({"properties": {
        "zip": {"type": "keyword"},
        "day": {"type": "date", "format": "dd/MM/yyyy"},
        "place": {"type": "geo_point"},
        "items": {"type": "nested"},
        "closed": {"dynamic": "strict", "properties": {}},
    }});
    let (index, _) = scripted_server(vec![(200, json!({"a": {"mappings": mapping}}))]);
    let row = json!({"zip": 7, "day": "01/02/2024", "place": {"lat": 1}, "items": [{"n": 1}], "closed": {"n": 1}});
    let outcome = outcome(&plan(".json", row.to_string().as_bytes(), &Options::default(), Some(&index)).unwrap());
    assert_eq!(outcome.fields, json!({"items": {"type": "nested", "properties": {"n": {"type": "long"}}}}));
    assert_eq!([outcome.column("zip"), outcome.column("day")], [json!(["7"]), json!(["01/02/2024"])]);
}

#[test]
fn patterns_and_other_schemes_are_refused() {
    for (url, name) in
        [("127.0.0.1:1", "logs-*"), ("127.0.0.1:1", "_all"), ("ftp://127.0.0.1:1", "logs"), ("a:b@127.0.0.1:1", "logs")]
    {
        assert!(Endpoint::new(url, None).and_then(|endpoint| Index::new(endpoint, name)).is_err());
    }
}
