//! Queries, commands and jobs see and change only what their callers may.

use serde_json::{Value, json};

use super::{Secured, grants, status};

#[test]
fn a_query_reads_only_what_its_caller_may() {
    let node = Secured::start();
    ["open", "vault"].into_iter().for_each(|index| _ = node.admin.bulk(index, [json!({"n": 1})]));
    node.admin.put("/_persisted/a/b", &json!({"index": "vault", "time_field": "ts", "interval": "1h", "aggs": {}}));
    assert!(node.admin.request("POST", "/_series", "series e:a m:cpu=1\nentity e:a l:secret").is_success());
    let (reader, of_series) = (node.key("read", "open"), node.key("read", "series-*"));
    let ask = |client, query: &str| status(client, "POST /_sql", &json!({"query": query}));

    assert_eq!(reader.post("/_sql", &json!({"query": "SELECT count(*) FROM \"*\""}))["rows"], json!([[1]]));
    for table in ["vault", "absent", "cpu", "entities", "read_persisted('a', 'b')", "\".shardfold-entities\""] {
        assert_eq!(
            ask(&reader, &format!("SELECT * FROM open WHERE n IN (SELECT count(*) FROM {table})")),
            403,
            "{table}"
        );
    }
    assert_eq!([ask(&of_series, "SELECT value FROM cpu"), ask(&of_series, "SELECT entity.label FROM cpu")], [200, 403]);
    let store = json!({"query": "SELECT 1 AS time, 'a' AS entity, n FROM open"});
    assert_eq!(status(&node.key("admin", "open"), "POST /_sql/_store", &store), 403);
}

#[test]
fn a_job_runs_with_the_rights_that_its_author_has_now() {
    let node = Secured::start();
    node.admin.bulk("open", [json!({"n": 1})]);
    let both = json!([{"indices": ["open", "series*"], "rights": ["read", "write"]}]);
    let (author, other) = (node.user("author", both.clone()), node.user("other", both));
    let job =
        |table| json!({"query": format!("SELECT 1 AS time, 'a' AS entity, n FROM {table}"), "schedule": "0 0 1 1 *"});
    assert_eq!(status(&author, "PUT /_sql/jobs/j", &job("vault")), 403);
    author.put("/_sql/jobs/j", &job("open"));

    assert_eq!(other.get("/_sql/jobs"), json!({"jobs": []}));
    for request in ["GET /_sql/jobs/j", "DELETE /_sql/jobs/j", "POST /_sql/jobs/j/_run"] {
        assert_eq!(status(&other, request, &Value::Null), 404, "{request}");
    }
    assert_eq!(status(&other, "PUT /_sql/jobs/j", &job("open")), 403);

    let run = || status(&node.admin, "POST /_sql/jobs/j/_run", &Value::Null);
    assert_eq!(run(), 200);
    node.user("author", grants("write", "series*"));
    assert_eq!(run(), 403);
    node.admin.delete("/_security/user/author");
    assert_eq!(run(), 403);
}
