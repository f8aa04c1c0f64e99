//! The indirect ways to an index, by a caller who has no right on it.

use serde_json::json;

use super::{Secured, grants, status};
use crate::support::{Client, assert_matches};

/// `mine` and `theirs` hold one document each. The alias `both` covers both, and `mine-door` only `theirs`.
fn two_tenants() -> (Secured, Client) {
    let node = Secured::start();
    node.admin.put("/mine", &json!({"aliases": {"both": {}}}));
    node.admin.put("/theirs", &json!({"aliases": {"both": {"is_write_index": true}, "mine-door": {}, "door": {}}}));
    node.admin.put("/mine/_doc/1?refresh", &json!({"n": 1}));
    node.admin.put("/theirs/_doc/1?refresh", &json!({"n": 1, "salary": 9}));
    let me = node.key("admin", "mine*");
    (node, me)
}

#[test]
fn wildcards_and_aliases_lead_only_to_what_the_caller_may_see() {
    let (_node, me) = two_tenants();
    for name in ["*", "_all", "both", "mine*", "b*", "mine,t*"] {
        let found = me.get(&format!("/{name}/_search"));
        assert_matches(&found, &json!({"_shards": {"total": 1}, "hits": {"hits": [{"_index": "mine"}]}}));
        for path in ["_field_caps?fields=*", "_alias", "_mapping", "_settings"] {
            let answer = me.get(&format!("/{name}/{path}")).to_string();
            assert!(!["theirs", "salary", "door"].iter().any(|word| answer.contains(word)), "{name}/{path}: {answer}");
        }
    }
    assert_eq!(me.get("/both/_doc/1")["_index"], "mine");
    assert_eq!(me.get("/mine,theirs/_count?ignore_unavailable")["count"], 1);
    assert_eq!(me.get("/_cluster/health")["active_primary_shards"], 1);

    let lookup = json!({"terms": {"n": {"index": "theirs", "id": "1", "path": "n"}}});
    me.put("/mine/_alias/mine-peek", &json!({"filter": lookup}));
    assert_eq!(status(&me, "POST /mine-peek/_count", &json!({})), 400);
}

#[test]
fn a_forbidden_name_and_a_missing_one_look_alike() {
    let (_node, me) = two_tenants();
    let lookup = r#"{"query": {"terms": {"n": {"index": "NAME", "id": "1", "path": "n"}}}}"#;
    let in_aggregation = r#"{"aggs": {"a": {"filter": {"terms": {"n": {"index": "NAME", "id": "1", "path": "n"}}}}}}"#;
    let reads = [
        ("GET", "/NAME/_search", ""),
        ("GET", "/mine,NAME/_count", ""),
        ("GET", "/NAME/_count?ignore_unavailable", ""),
        ("GET", "/NAME*/_count?allow_no_indices=false", ""),
        ("GET", "/NAME/_doc/1", ""),
        ("GET", "/_alias/NAME", ""),
        ("GET", "/_cat/indices/NAME", ""),
        ("POST", "/mine/_search", lookup),
        ("POST", "/mine/_search", in_aggregation),
        ("POST", "/_mget", r#"{"docs": [{"_index": "NAME", "_id": "1"}]}"#),
        ("POST", "/_msearch?filter_path=responses", "{\"index\": \"NAME\"}\n{}\n"),
        ("DELETE", "/NAME", ""),
    ];
    let writes = [
        ("PUT", "/NAME", ""),
        ("PUT", "/NAME/_doc/1", "{}"),
        ("POST", "/_bulk?filter_path=items", "{\"index\": {\"_index\": \"NAME\", \"_id\": \"1\"}}\n{}\n"),
        ("PUT", "/mine/_alias/NAME", ""),
        ("PUT", "/mine-new", r#"{"aliases": {"NAME": {}}}"#),
    ];
    let answer = |(method, path, body): (&str, &str, &str), name: &str| {
        let answer = me.request(method, &path.replace("NAME", name), &body.replace("NAME", name));
        (answer.status, answer.body.to_string().replace(name, "NAME"))
    };
    for request in reads.into_iter().chain(writes) {
        assert_eq!(answer(request, "theirs"), answer(request, "absent"), "{request:?}");
        assert_eq!(answer(request, "door"), answer(request, "absent"), "{request:?}");
    }
    for request in reads {
        assert_eq!(answer(request, "mine-door"), answer(request, "mine-absent"), "{request:?}");
    }
    assert_eq!([lookup, in_aggregation].map(|body| answer(("POST", "/mine/_search", body), "theirs").0), [403, 403]);
}

#[test]
fn no_write_reaches_another_index() {
    let (node, me) = two_tenants();
    let lines = ["mine", "theirs", "both", "mine-door", "absent", "mine-new"]
        .map(|index| format!("{}\n{{}}\n", json!({"index": {"_index": index}})));
    let items = [201, 403, 403, 403, 403, 201].map(|status| json!({"index": {"status": status}}));
    assert_matches(&me.request("POST", "/_bulk?refresh", &lines.concat()).body, &json!({"items": items}));
    assert_eq!(me.post("/both/_delete_by_query", &json!({"query": {"match_all": {}}}))["deleted"], 2);

    me.post("/_aliases", &json!({"actions": [{"remove": {"index": "*", "alias": "*"}}]}));
    me.delete("/*");
    let left = json!({"mine": "$absent", "absent": "$absent", "theirs": {"aliases": {"both": {}, "door": {}}}});
    assert_matches(&node.admin.get("/_all"), &left);
    assert_eq!(node.admin.get("/_count")["count"], 1);
}

#[test]
fn updates_need_both_rights_on_the_same_index() {
    let (node, _) = two_tenants();
    let split = json!([{"indices": "mine", "rights": "read"}, {"indices": "theirs", "rights": "write"}]);
    let user = node.user("split", split);
    let update = "{\"update\": {\"_id\": \"1\", \"_source\": true}}\n{\"doc\": {\"n\": 2}}\n";
    let refused = json!({"items": [{"update": {"status": 403, "get": "$absent"}}]});
    assert_matches(&user.request("POST", "/theirs/_bulk", update).body, &refused);
    assert_eq!(status(&user, "POST /theirs/_update/1", &json!({"doc": {}})), 403);
    assert_eq!(user.post("/*/_delete_by_query", &json!({"query": {"match_all": {}}}))["total"], 0);
}

#[test]
fn a_scroll_belongs_to_the_credentials_and_rights_that_opened_it() {
    let (node, me) = two_tenants();
    let owner = node.user("ann", grants("read", "*"));
    let open = || json!({"scroll_id": owner.get("/_search?scroll=5m&size=1")["_scroll_id"]});
    let scroll = open();
    for other in [&me, &node.key("read", "*"), &node.admin] {
        assert_eq!(status(other, "POST /_search/scroll", &scroll), 404);
    }
    assert_eq!(me.delete("/_search/scroll/_all")["num_freed"], 0);
    assert_eq!(status(&me, "DELETE /_search/scroll", &scroll), 404);
    assert_matches(&owner.post("/_search/scroll", &scroll), &json!({"hits": {"hits": ["$any"]}}));
    assert_eq!(node.admin.delete("/_search/scroll/_all")["num_freed"], 1);

    let scroll = open();
    node.admin.put("/_security/user/ann", &json!({"grants": grants("read", "mine")}));
    assert_eq!(status(&owner, "POST /_search/scroll", &scroll), 404);
}

#[test]
fn a_persisted_aggregation_is_read_by_its_own_name() {
    let (node, me) = two_tenants();
    node.admin.put("/theirs/_doc/2?refresh", &json!({"ts": "2024-01-01T00:00:00Z", "salary": 7}));
    let aggs = json!({"pay": {"sum": {"field": "salary"}}});
    let definition = json!({"index": "theirs", "time_field": "ts", "interval": "1h", "aggs": aggs});
    node.admin.put("/_persisted/pay/hourly", &definition);

    let reader = node.key("read", "persisted-pay-*");
    let read = reader.post("/_persisted/pay/hourly/_read", &json!({"span": "all"}));
    assert_matches(&read, &json!({"buckets": [{"pay": {"value": 7.0}}]}));
    let search = json!({"size": 0, "aggs": aggs});
    assert_eq!(reader.post("/persisted-pay-hourly/_search", &search)["aggregations"]["pay"]["value"], 7.0);
    assert_eq!(status(&reader, "POST /theirs/_search", &search), 403);

    assert_eq!(me.get("/_persisted"), json!({"persisted": []}));
    assert_eq!(me.post("/*/_search", &search)["aggregations"]["pay"]["value"], 0.0);
    for path in [
        "/_persisted/pay/TAG",
        "/persisted-pay-TAG/_search",
        "/persisted-pay-TAG/_mapping",
        "/persisted-pay-TAG/_field_caps?fields=*",
        "/persisted-pay-TAG/_count?ignore_unavailable",
    ] {
        let answer = |tag| me.request("GET", &path.replace("TAG", tag), "").body.to_string().replace(tag, "TAG");
        assert_eq!(answer("hourly"), answer("absent"), "{path}");
        assert!(!answer("hourly").contains("salary"), "{path}");
    }
}
