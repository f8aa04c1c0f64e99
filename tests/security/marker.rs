//! Plants a word in everything that another tenant has, and looks for it in the answers of every route. No request of
//! the outsiders holds that word, so no answer may.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Value, json};
use shardfold_model::date::now_millis;
use tempfile::TempDir;

use super::routes::{INDEX, routes};
use super::{Secured, api_key, grants, new_key};
use crate::support::{Client, wait_until};

const MARKER: &str = "classified";
/// Each follows the marker in one kind of thing.
const PLANTED: &[&str] = &[
    "_index",
    "_alias",
    "_field",
    "_value",
    "_template",
    "_view",
    "_agg",
    "_rule",
    "_job",
    "_table",
    "_entity",
    "_metric",
    "_tag",
    "_label",
    "_repository",
    "_snapshot",
    "_user",
    "_key",
];

/// The outsiders' own index is `other`. The alias `both` covers every index, and `other-door` only the other tenant's.
const WAYS_IN: &[&str] =
    &[INDEX, "other", "*", "_all", "both", "other-door", "other,*a*", "rule-firings", "job-messages", "series*"];
/// Every kind of definition has one that is named like the index.
const NAMES: &[&str] = &[INDEX, "*"];

/// What the table's bodies leave out. `vault` stands for each way in, and `|` ends a line.
const PROBES: &str = r#"
    POST /vault/_search {"profile": true, "size": 0, "aggs": {"n": {"sum": {"field": "n"}}}}
    POST /vault/_search {"fields": ["*"], "docvalue_fields": ["*"], "highlight": {"fields": {"*": {}}}}
    POST /vault/_search {"aggs": {"all": {"global": {}, "aggs": {"hits": {"top_hits": {}}}}}}
    POST /vault/_search {"aggs": {"names": {"terms": {"field": "_index", "min_doc_count": 0}}}}
    POST /vault/_search {"query": {"range": {"n": {"gt": "no number"}}}}
    POST /vault/_search {"sort": ["missing"]}
    POST /vault/_search?scroll=1m&expand_wildcards=all&q=*:* {}
    POST /other/_search {"query": {"terms": {"n": {"index": "vault", "id": "1", "path": "secret"}}}}
    POST /_msearch {"index": "vault"}|{}|{"index": ["other", "vault"], "ignore_unavailable": true}|{}|
    POST /_bulk {"update": {"_index": "vault", "_id": "1", "_source": true}}|{"doc": {"n": "no number"}}|
    POST /_aliases {"actions": [{"add": {"index": "other", "alias": "other-door", "is_write_index": true}}]}
    POST /_aliases {"actions": [{"remove": {"index": "vault", "alias": "nothing", "must_exist": true}}]}
    GET /_cluster/health/vault?level=shards&timeout=0s
    GET /vault/_stats?level=shards
    GET /_cat/indices/vault?h=*&expand_wildcards=all
    GET /_cat/shards/vault?h=*
    GET /_cat/health?h=*
    GET /metrics
    GET /persisted-*/_search
    GET /.*/_search?expand_wildcards=all
    POST /_sql {"query": "SELECT * FROM \"vault\""}
    POST /_sql {"query": "SELECT missing FROM \"vault\""}
    POST /_sql {"query": "EXPLAIN SELECT _index, count(*) FROM \"vault\" GROUP BY 1"}
    POST /_sql {"query": "SELECT entity, entity.label, tags FROM \"vault_samples\""}
    POST /_sql {"query": "SELECT * FROM read_persisted('vault', 'vault')"}
    POST /_sql {"query": "SELECT * FROM entities"}
    POST /_sql {"query": "SELECT * FROM metrics"}
    POST /_sql {"query": "SELECT * FROM information_schema.columns"}
    POST /_sql {"query": "SHOW TABLES"}
    PUT /_rules/own {"index": "vault", "time_field": "ts", "window": "1d", "firings_index": "rule-firings-other", "group_by": "secret", "condition": "true"}
    POST /_rules/own/_test {"start": "now-2d", "end": "now+2d"}
    GET /_rules/own
"#;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Request {
    method: &'static str,
    path: String,
    body: String,
}

#[test]
fn nothing_of_another_tenant_shows_in_any_answer() {
    let backups = TempDir::new().unwrap();
    let node = Secured::start_with(&["--repo-path", backups.path().to_str().unwrap()]);
    let admin = node.key("admin", "*");
    let scroll = plant(&admin);
    let own = json!([{"indices": ["other*", "rule-firings-other"], "rights": ["admin"]}]);
    let tenant = node.server.signed(&api_key(&new_key(&node.admin, own)));
    let requests = requests(&scroll);

    let mut shown = BTreeSet::new();
    for request in requests.iter().filter(|request| request.method == "GET" && !request.path.contains("/scroll")) {
        let answer = request.answer(&admin);
        shown.extend(PLANTED.iter().filter(|kind| answer.contains(&format!("{MARKER}{kind}"))));
    }
    assert_eq!(shown, PLANTED.iter().collect(), "the requests must be able to show all that was planted");

    let hidden = || admin.get(&format!("/{INDEX},{MARKER}_index/_search?version&filter_path=hits"));
    let before = hidden();
    for (who, client) in [("nobody", &*node.server), ("a reader", &node.key("read", "other*")), ("a tenant", &tenant)] {
        for request in &requests {
            let answer = request.answer(client);
            assert!(!answer.contains(MARKER), "{who} sent {request:?} and got {answer}");
            if request.method != "GET" && [r#""acknowledged":true"#, "deleted"].iter().any(|it| answer.contains(it)) {
                furnish(&admin, "other", json!({"ts": now_millis(), "n": 1}));
            }
        }
    }
    admin.post("/_refresh", &json!({}));
    assert_eq!(hidden(), before);
}

impl Request {
    fn answer(&self, client: &Client) -> String {
        let answer = client.request(self.method, &self.path, &self.body);
        assert!(answer.status < 500, "{self:?} gave {answer:?}");
        answer.body.to_string()
    }
}

/// The probes and the routes, by every way in.
fn requests(scroll: &str) -> Vec<Request> {
    let mut requests = Vec::new();
    for way in WAYS_IN {
        for line in PROBES.trim().lines() {
            let mut words = line.trim().splitn(3, ' ');
            let [method, path, body] = std::array::from_fn(|_| words.next().unwrap_or_default());
            let (path, body) = (path.replace(INDEX, way), body.replace(INDEX, way).replace('|', "\n"));
            requests.push(Request { method, path, body });
        }
        for (route, name) in routes().iter().flat_map(|route| NAMES.iter().map(move |name| (route, name))) {
            // Health waits for an index that does not exist.
            let limit = if route.pattern.starts_with("/_cluster/health") { "?timeout=0s" } else { "" };
            let (path, body) = route.filled(way, name, scroll);
            requests.push(Request { method: route.method, path: path + limit, body });
        }
    }
    let mut seen = HashSet::new();
    requests.retain(|request| seen.insert(request.clone()));
    requests
}

/// Gives the id of a scroll that has pages left.
fn plant(admin: &Client) -> String {
    let marked = |kind: &str| format!("{MARKER}_{kind}");
    let (field, value) = (marked("field"), marked("value"));
    let rule = json!({"index": INDEX, "time_field": "ts", "window": "1s", "group_by": field,
        "metrics": {"n": {"function": "count"}}, "condition": "n > 0"});
    let job = json!({"query": format!("SELECT * FROM {}", marked("table")), "schedule": "0 0 1 1 *"});
    for name in [INDEX.to_owned(), marked("rule")] {
        admin.put(&format!("/_rules/{name}"), &rule);
    }
    for name in [INDEX.to_owned(), marked("job")] {
        admin.put(&format!("/_sql/jobs/{name}"), &job);
        assert_eq!(admin.request("POST", &format!("/_sql/jobs/{name}/_run"), "").status, 404);
    }
    furnish(admin, "other", json!({"ts": now_millis(), "n": 1}));
    for index in [INDEX.to_owned(), marked("index")] {
        furnish(admin, &index, json!({"ts": now_millis(), "n": 1, "secret": value, &field: value}));
        admin.put(&format!("/{index}/_alias/{}", marked("alias")), &json!({}));
        admin.put(&format!("/{index}/_alias/other-door"), &json!({"is_write_index": index != INDEX}));
        // It stays missing, and health says why.
        admin.put(&format!("/{index}/_settings"), &json!({"number_of_replicas": 1}));
    }
    let aggs = json!({marked("agg"): {"sum": {"field": "n"}}});
    for (view, index) in [(INDEX.to_owned(), marked("index")), (marked("view"), "other".to_owned())] {
        let definition = json!({"index": index, "time_field": "ts", "interval": "1h", "aggs": aggs});
        admin.put(&format!("/_persisted/{view}/{INDEX}"), &definition);
        admin.post(&format!("/_persisted/{view}/{INDEX}/_run"), &json!({}));
    }
    let [entity, metric, tag, label] = ["entity", "metric", "tag", "label"].map(marked);
    let series = format!("series e:{entity} m:{metric}=1 m:{INDEX}_samples=1 t:{tag}=1\nentity e:{INDEX} l:{label}");
    assert!(admin.request("POST", "/_series", &series).is_success());
    admin.put(&format!("/_index_template/{}", marked("template")), &json!({"index_patterns": ["unused"]}));
    let user = json!({"password": marked("password"), "grants": grants("read", INDEX)});
    admin.put(&format!("/_security/user/{}", marked("user")), &user);
    admin.post("/_security/api_key", &json!({"name": marked("key"), "grants": grants("read", INDEX)}));
    admin.put(&format!("/_snapshot/{INDEX}"), &json!({"type": "fs", "settings": {"location": marked("repository")}}));
    admin.put(&format!("/_snapshot/{INDEX}/{}?wait_for_completion=true", marked("snapshot")), &json!({}));
    wait_until("the rules fire", || admin.get("/rule-firings/_count")["count"] == 2);
    admin.get(&format!("/{}/_search?scroll=1h&size=1", marked("alias")))["_scroll_id"].as_str().unwrap().to_owned()
}

/// Makes the index unless it exists, and gives it this document.
fn furnish(admin: &Client, index: &str, document: Value) {
    let spec = json!({"mappings": {"properties": {"ts": {"type": "date"}}}, "aliases": {"both": {}}});
    admin.request("PUT", &format!("/{index}"), &spec.to_string());
    admin.put(&format!("/{index}/_doc/1?refresh"), &document);
}
