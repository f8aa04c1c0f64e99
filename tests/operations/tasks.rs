use std::thread;

use serde_json::{Value, json};

use super::values;
use crate::support::{Client, Response, Server, assert_matches, wait_for, wait_until};

const DOCUMENTS: u64 = 20_000;

/// Runs for hours over the documents of [`load`].
fn endless_query() -> Value {
    let source = "long s = 0; for (int i = 0; i < 1000000; i++) { s += doc['n'].value; } return s >= 0";
    json!({"script": {"script": source}})
}

pub fn endless_search() -> String {
    json!({"query": endless_query(), "aggs": {"n": {"terms": {"field": "n"}}}}).to_string()
}

pub fn load(client: &Client) {
    client.put("/slow", &json!({"settings": {"number_of_shards": 2}}));
    client.bulk("slow", (0..DOCUMENTS).map(|n| json!({"n": n})));
}

/// Sends a request to `client`, and cancels it through `operator` once the shards work on it.
pub fn cancelled(client: &Client, operator: &Client, path: &str, body: &str, action: &str) -> (Value, Response) {
    let work_on_shards = || {
        let stats = operator.get("/_nodes/stats/indices,breaker");
        let figures = [
            "/indices/search/query_current",
            "/indices/search/open_contexts",
            "/breakers/request/estimated_size_in_bytes",
        ];
        figures.map(|path| {
            values(&stats["nodes"]).iter().map(|node| node.pointer(path).unwrap().as_u64().unwrap()).sum::<u64>()
        })
    };
    let (client, path, body) = (client.clone(), path.to_owned(), body.to_owned());
    let request = thread::spawn(move || client.request("POST", &path, &body));
    let task = wait_for("the task", || {
        let listed = operator.get(&format!("/_tasks?actions={action}&detailed&group_by=none"));
        listed["tasks"].get(0).cloned().ok_or(listed)
    });
    wait_until("the shards search", || work_on_shards()[0] > 0);
    let id = format!("{}:{}", task["node"].as_str().unwrap(), task["id"]);
    let running = operator.get(&format!("/_tasks/{id}"));
    assert_matches(&running, &json!({"completed": false, "task": {"action": action}}));
    assert_eq!(operator.request("GET", &format!("/_tasks/{id}?wait_for_completion&timeout=1ms"), "").status, 504);

    let answer = operator.post(&format!("/_tasks/{id}/_cancel?wait_for_completion=true"), &json!({}));

    assert_matches(&values(&answer["nodes"])[0]["tasks"][&id], &json!({"cancellable": true, "cancelled": true}));
    assert_eq!(operator.request("GET", &format!("/_tasks/{id}"), "").status, 404);
    wait_until("the shards are idle", || work_on_shards() == [0, 0, 0]);
    let response = request.join().unwrap();
    assert_matches(&response.body, &json!({"status": 499, "error": {"type": "task_cancelled_exception"}}));
    (running["task"].clone(), response)
}

#[test]
fn cancelling_stops_each_kind_of_query_on_the_shards() {
    let server = Server::start();
    load(&server);

    let (task, _) = cancelled(&server, &server, "/slow/_search", &endless_search(), "indices:data/read/search");
    assert_matches(&task["description"], &json!(r#"$contains:indices[slow], source[{"query":{"script""#));
    let lines = format!("{{}}\n{0}\n{{}}\n{0}\n", endless_search());
    cancelled(&server, &server, "/slow/_msearch", &lines, "indices:data/read/msearch");
    let query = json!({"query": endless_query()}).to_string();
    let (_, answer) =
        cancelled(&server, &server, "/slow/_delete_by_query", &query, "indices:data/write/delete/byquery");

    assert_matches(&answer.body["error"]["reason"], &json!("$contains:stays deleted"));
    assert_eq!(server.get("/slow/_count")["count"], DOCUMENTS);
}

#[test]
fn an_opaque_id_names_the_task_and_comes_back() {
    let server = Server::start();
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let mut response =
        agent.get(format!("{}/_tasks?group_by=none", server.url())).header("X-Opaque-Id", "report 7").call().unwrap();

    assert_eq!(response.headers()["x-opaque-id"], "report 7");
    let listed: Value = response.body_mut().read_json().unwrap();
    assert_matches(&listed, &json!({"tasks": [{"headers": {"X-Opaque-Id": "report 7"}, "description": "$absent"}]}));
}

#[test]
fn a_task_that_is_no_query_cannot_be_cancelled() {
    let server = Server::start();
    let client = Client::clone(&server);
    let waiting = thread::spawn(move || client.get("/_cluster/health/later?timeout=1h"));
    let id = wait_for("the task", || {
        let listed = server.get("/_cat/tasks?actions=*health&format=json");
        listed[0]["task_id"].as_str().map(str::to_owned).ok_or(listed)
    });

    let answer = server.post(&format!("/_tasks/{id}/_cancel"), &json!({}));

    assert_matches(&answer, &json!({"node_failures": [{"caused_by": {"reason": "$contains:cannot be cancelled"}}]}));
    server.put("/later", &json!({}));
    assert_eq!(waiting.join().unwrap()["timed_out"], false);
}
