//! SQL, series commands, the store and its jobs, through HTTP.

mod cli;
mod dialect;
mod indices;
mod jobs;
mod limits;
mod numbers;
mod persisted;
mod pushdown;
mod random;
mod series;
mod store;

use serde_json::{Value, json};

use crate::support::{Client, assert_matches};

/// A query, or the whole body of a request.
fn body_of(query: impl Into<Value>) -> Value {
    match query.into() {
        Value::String(query) => json!({"query": query}),
        body => body,
    }
}

/// Checks the rows with pushdown on and off.
#[track_caller]
fn check(client: &Client, query: impl Into<Value>, expected: Value) {
    let mut body = body_of(query);
    for pushdown in [true, false] {
        body["pushdown"] = pushdown.into();
        assert_matches(&json!({"of": body, "rows": client.post("/_sql", &body)["rows"]}), &json!({"rows": expected}));
    }
}

#[track_caller]
fn rows(client: &Client, query: impl Into<Value>) -> Value {
    client.post("/_sql", &body_of(query))["rows"].take()
}

#[track_caller]
fn columns(client: &Client, query: &str) -> Vec<String> {
    let answer = client.post("/_sql", &body_of(query));
    answer["columns"].as_array().unwrap().iter().map(|column| column["name"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn plan(client: &Client, query: impl Into<Value>) -> String {
    let mut body = body_of(query);
    body["query"] = format!("EXPLAIN {}", body["query"].as_str().unwrap()).into();
    rows(client, body).as_array().unwrap().iter().map(|row| format!("{}\n", row[0].as_str().unwrap())).collect()
}

#[track_caller]
fn assert_refused(client: &Client, request: &str, body: impl ToString, status: u16, words: &str) {
    let ((method, path), body) = (request.split_once(' ').unwrap(), body.to_string());
    let answer = client.request(method, path, &body).body;
    let expected = json!({"status": status, "error": {"reason": format!("$contains:{words}")}});
    assert_matches(&json!({"of": body, "answer": answer}), &json!({"answer": expected}));
}

#[track_caller]
fn assert_bad_query(client: &Client, query: impl Into<Value>, words: &str) {
    assert_refused(client, "POST /_sql", body_of(query), 400, words);
}

#[track_caller]
fn send(client: &Client, commands: &str) {
    let answer = client.request("POST", "/_series", commands);
    assert!(answer.is_success(), "{answer:?}");
}
