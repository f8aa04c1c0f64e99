//! The life of users and keys.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use serde_json::{Value, json};
use shardfold_security::{Credentials, Secret};

use super::{ADMIN_PASSWORD, Secured, USER_PASSWORD, api_key, basic, grants, is_accepted, new_key, status};
use crate::support::{Server, assert_matches, wait_until};

#[test]
fn wrong_credentials_all_get_one_answer() {
    let node = Secured::start();
    let id = new_key(&node.admin, grants("read", "*"))["id"].as_str().unwrap().to_owned();
    let key =
        |id: &str| Credentials::ApiKey { id: id.to_owned(), secret: Secret::new("") }.header().expose().to_owned();
    let wrong = [basic("admin", "wrong"), basic("admin", ""), basic("nobody", ADMIN_PASSWORD), key(&id), key("none")];
    let answers = wrong.map(|header| node.server.signed(&header).request("GET", "/", ""));
    assert!(answers.iter().all(|answer| answer.status == 401 && answer.body == answers[0].body), "{answers:?}");
    for malformed in ["", "Basic", "Basic !!!", "Basic YWRtaW4=", "Basic /zo=", "Bearer YTpi"] {
        assert!(!is_accepted(&node.server.signed(malformed)), "{malformed}");
    }
    // The refusal arrives even though the body is far larger than a socket's buffers.
    assert_eq!(node.server.request("POST", "/a/_bulk", &" ".repeat(20 << 20)).status, 401);
    assert_eq!(node.key("read", "a").request("POST", "/a/_bulk", &" ".repeat(20 << 20)).status, 403);
}

#[test]
fn a_change_to_a_user_holds_from_the_next_request() {
    let node = Secured::start();
    let ann = node.user("ann", grants("write", "logs-*"));
    let who = json!({"username": "ann", "authentication_type": "password", "grants": grants("write", "logs-*")});
    assert_eq!(ann.get("/_security/_authenticate"), who);
    assert_eq!(status(&ann, "PUT /logs-1/_doc/1", &json!({})), 201);
    assert_eq!(status(&ann, "GET /logs-1/_doc/1", &Value::Null), 403);

    assert_eq!(status(&ann, "PUT /_security/user/_password", &json!({"grants": grants("admin", "*")})), 403);
    assert_eq!(node.admin.put("/_security/user/ann", &json!({"grants": grants("read", "*")}))["created"], false);
    assert_eq!(status(&ann, "GET /logs-1/_doc/1", &Value::Null), 200);

    ann.put("/_security/user/_password", &json!({"password": "another long password"}));
    assert!(!is_accepted(&ann));
    let ann = node.server.signed(&basic("ann", "another long password"));
    let key = node.server.signed(&api_key(&new_key(&ann, grants("read", "a"))));
    assert!(is_accepted(&key));
    node.admin.delete("/_security/user/ann");
    assert!(!is_accepted(&ann));
    node.user("ann", grants("read", "*"));
    assert!(!is_accepted(&key));
}

#[test]
fn a_key_stays_within_its_owner_until_it_is_revoked_or_expires() {
    let node = Secured::start();
    let (ann, bob) = (node.user("ann", grants("read", "logs-*")), node.user("bob", grants("read", "*")));
    for wider in [grants("read", "*"), grants("read", "log*"), grants("write", "logs-1")] {
        assert_eq!(status(&ann, "POST /_security/api_key", &json!({"name": "k", "grants": wider})), 403);
    }
    let created = new_key(&ann, grants("read", "logs-a*"));
    let key = node.server.signed(&api_key(&created));
    let path = format!("/_security/api_key/{}", created["id"].as_str().unwrap());
    let may_read = |index: &str| status(&key, &format!("GET /{index}/_count"), &Value::Null) != 403;
    assert_matches(&key.get("/_security/_authenticate"), &json!({"username": "ann", "api_key": {"id": created["id"]}}));
    assert_eq!([may_read("logs-a"), may_read("logs-b")], [true, false]);
    ann.put(&path, &json!({"grants": grants("read", "logs-*")}));
    assert_eq!([may_read("logs-a"), may_read("logs-b")], [true, true]);
    node.admin.put("/_security/user/ann", &json!({"grants": grants("read", "logs-b")}));
    assert_eq!([may_read("logs-a"), may_read("logs-b")], [false, true]);

    assert_eq!(bob.get("/_security/api_key"), json!({"api_keys": []}));
    assert_eq!(status(&bob, &format!("DELETE {path}"), &Value::Null), 404);
    let listed = json!({"api_keys": [{"id": created["id"], "api_key": "$absent", "encoded": "$absent"}]});
    assert_matches(&node.admin.get("/_security/api_key"), &listed);
    ann.delete(&path);
    assert!(!is_accepted(&key));

    let created = bob.post("/_security/api_key", &json!({"name": "k", "grants": [], "expiration": "1d"}));
    let key = node.server.signed(&api_key(&created));
    assert!(is_accepted(&key));
    bob.put(&format!("/_security/api_key/{}", created["id"].as_str().unwrap()), &json!({"expiration": "1ms"}));
    wait_until("the key expires", || !is_accepted(&key));
}

#[test]
fn bad_definitions_and_the_loss_of_the_last_administrator_are_refused() {
    let node = Secured::start();
    let user = |grants: Value| json!({"password": USER_PASSWORD, "grants": grants});
    for (request, body) in [
        ("DELETE /_security/user/admin", Value::Null),
        ("PUT /_security/user/admin", json!({"grants": grants("admin", "a*")})),
        ("PUT /_security/user/ann", json!({"password": "too short", "grants": []})),
        ("PUT /_security/user/ann", json!({"password": USER_PASSWORD})),
        ("PUT /_security/user/a:b", user(json!([]))),
        ("PUT /_security/user/ann", user(grants("root", "*"))),
        ("PUT /_security/user/ann", user(grants("read", "*,-secret"))),
        ("PUT /_security/user/ann", user(grants("read", &"a".repeat(5000)))),
        ("POST /_security/api_key", json!({"name": "k"})),
        ("POST /_security/api_key", json!({"name": "k", "grants": [], "expiration": "-1d"})),
        ("POST /_security/api_key", json!({"name": "k", "grants": [], "role_descriptors": {}})),
    ] {
        assert_eq!(status(&node.admin, request, &body), 400, "{request} {body}");
    }
    let root = node.user("root", grants("admin", "*"));
    root.delete("/_security/user/admin");
    assert_matches(&root.get("/_security/user"), &json!({"users": [{"username": "root"}]}));

    assert_eq!(status(&Server::start(), "PUT /_security/user/ann", &user(grants("admin", "*"))), 400);
}

#[test]
fn secrets_are_in_no_file_log_or_later_answer() {
    let mut node = Secured::start();
    node.admin
        .put("/_cluster/settings", &json!({"transient": {"cluster.search.request.slowlog.threshold.warn": "0ms"}}));
    let created = new_key(&node.user("ann", grants("read", "*")), grants("read", "*"));
    let mut seen =
        ["user", "api_key", "_authenticate"].map(|path| node.admin.get(&format!("/_security/{path}"))).to_vec();
    for mistake in [json!(USER_PASSWORD), json!({"password": [USER_PASSWORD]}), json!({"passwd": USER_PASSWORD})] {
        seen.push(node.admin.request("PUT", "/_security/user/ann", &mistake.to_string()).body);
    }
    seen.push(node.server.signed(&basic(USER_PASSWORD, "ann")).request("GET", "/", "").body);
    assert!(!json!(seen).to_string().contains("argon2"));
    node.server.terminate();

    let stored = fs::read_to_string(node.server.data().join("metadata.json")).unwrap();
    assert!(stored.contains("$argon2id$"));
    let everything = [json!(seen).to_string(), stored, node.server.log()].concat();
    let of_key = ["api_key", "encoded"].map(|member| created[member].as_str().unwrap());
    for secret in [ADMIN_PASSWORD, USER_PASSWORD, &basic("admin", ADMIN_PASSWORD)].into_iter().chain(of_key) {
        assert!(!everything.contains(secret), "{secret} is in {everything}");
    }
}

#[test]
fn known_callers_are_served_while_wrong_passwords_keep_coming() {
    let node = Secured::start();
    let (key, wrong) = (node.key("read", "*"), node.server.signed(&basic("admin", "wrong")));
    let is_done = AtomicBool::new(false);
    let statuses: Vec<_> = thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    assert!(matches!(status(&wrong, "GET /", &Value::Null), 401 | 429));
                }
            });
        }
        let served =
            [&key, &node.admin].into_iter().cycle().take(100).map(|client| client.try_get("/_count")).collect();
        is_done.store(true, Relaxed);
        served
    });
    assert!(statuses.iter().all(Result::is_ok), "{statuses:?}");
}
