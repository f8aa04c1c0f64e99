//! Calls every route of `routes.txt` with no key, with keys that lack its right, and with another index's key.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{ADMIN_PASSWORD, Secured, basic};
use crate::support::{Client, Response};

/// The index that the routes are called on, and a word that is in its mapping, its alias and its document.
pub const INDEX: &str = "vault";
const SECRET: &str = "classified";
const NO_SCROLL: &str = "00000000000000000000000000000000";

/// Each key's right and pattern, and the needs that it meets.
const KEYS: &[(&str, &str, &[&str])] = &[
    ("monitor", INDEX, &["monitor"]),
    ("read", INDEX, &["monitor", "read"]),
    ("write", INDEX, &["monitor", "write"]),
    ("admin", INDEX, &["monitor", "read", "write", "read+write", "admin"]),
    ("monitor", "*", &["monitor", "monitor*"]),
    ("read", "*", &["monitor", "monitor*", "read", "read*"]),
];
/// Only these are also called by those who may, so that the test can end by showing that nothing changed.
const HARMLESS: &[&str] = &["anyone", "monitor", "monitor*", "read", "read*"];

#[derive(Debug)]
pub struct Route {
    need: &'static str,
    pub method: &'static str,
    pub pattern: &'static str,
    body: String,
}

#[test]
fn the_table_has_every_route() {
    let node = Secured::start();
    let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
    let mut served = BTreeSet::new();
    for pattern in shardfold_http::paths() {
        let request = agent.options(format!("{}{}", node.server.url(), path(&pattern)));
        let mut answer = request.header("authorization", basic("admin", ADMIN_PASSWORD)).call().unwrap();
        let Some(allowed) = answer.headers().get("allow").filter(|_| answer.status() == 405) else {
            // A path that takes every method must do nothing but refuse.
            assert!(answer.body_mut().read_to_string().unwrap().contains("not supported"), "{pattern}");
            assert_eq!(node.server.request("GET", &path(&pattern), "").status, 401, "{pattern}");
            continue;
        };
        let methods = allowed.to_str().unwrap().split(',').filter(|method| *method != "HEAD");
        served.extend(methods.map(|method| format!("{method} {pattern}")));
    }
    let listed: BTreeSet<_> = routes().iter().map(|route| format!("{} {}", route.method, route.pattern)).collect();
    let differing: Vec<_> = served.symmetric_difference(&listed).collect();
    assert!(differing.is_empty(), "routes.txt and the server differ in {differing:#?}");
}

#[test]
fn every_route_asks_for_its_right() {
    let node = Secured::start();
    node.admin.put(&format!("/{INDEX}"), &json!({"aliases": {SECRET: {}}}));
    node.admin.put(&format!("/{INDEX}/_doc/1?refresh"), &json!({SECRET: SECRET}));
    node.admin.put("/other/_doc/1?refresh", &json!({"n": 1}));
    let keys: Vec<_> = KEYS.iter().map(|key @ (right, pattern, _)| (key, node.key(right, pattern))).collect();
    let stranger = node.key("admin", "other*");
    let before = state(&node.admin);

    for route in routes() {
        assert_eq!(route.call(&node.server).status, 401, "{route:?} without credentials");
        if route.method == "GET" && route.pattern.contains("{index}") && route.body.is_empty() {
            assert_eq!(stranger.request("HEAD", &path(route.pattern), "").status, 403, "HEAD of {route:?}");
        }
        for (key @ (_, _, meets), client) in &keys {
            let may = route.need == "anyone" || meets.contains(&route.need);
            if !may || HARMLESS.contains(&route.need) {
                let answer = route.call(client);
                assert_eq!(is_refusal(&answer), !may, "{route:?} with {key:?} gave {answer:?}");
            }
        }
        let answer = route.call(&stranger);
        let is_named = route.pattern.contains("{index}") || route.body.contains(INDEX);
        if is_named || route.need.ends_with('*') || route.need == "owner" {
            assert!(is_refusal(&answer), "{route:?} with another index's key gave {answer:?}");
        } else {
            assert!(!answer.body.to_string().contains(INDEX), "{route:?} shows another index: {answer:?}");
        }
        assert!(!answer.body.to_string().contains(SECRET), "{route:?} leaks: {answer:?}");
    }
    assert_eq!(state(&node.admin), before);
    assert_eq!([&*node.server, &stranger].map(|client| client.request("GET", "/metrics", "").status), [401, 403]);
}

impl Route {
    /// Its path and body for other indices, another name of a definition, and another scroll.
    pub fn filled(&self, indices: &str, name: &str, scroll: &str) -> (String, String) {
        let path = path_to(self.pattern, indices, name).replace(NO_SCROLL, scroll);
        (path, self.body.replace(INDEX, indices).replace(NO_SCROLL, scroll))
    }

    fn call(&self, client: &Client) -> Response {
        client.request(self.method, &path(self.pattern), &self.body)
    }
}

pub fn routes() -> Vec<Route> {
    let mut routes = Vec::new();
    for line in include_str!("routes.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let mut words = line.split_whitespace();
        let [need, methods, pattern] = std::array::from_fn(|_| words.next().unwrap());
        let body = words.collect::<Vec<_>>().join(" ").replace('|', "\n");
        routes.extend(methods.split(',').map(|method| Route { need, method, pattern, body: body.clone() }));
    }
    routes
}

fn path(pattern: &str) -> String {
    path_to(pattern, INDEX, "1")
}

fn path_to(pattern: &str, indices: &str, name: &str) -> String {
    let fill = |part| match part {
        "{index}" => indices,
        "{id}" => "1",
        "{fields}" => "*",
        "{metric}" | "{index_metric}" | "{nodes}" => "_all",
        "{scroll_id}" => NO_SCROLL,
        _ if part.starts_with('{') => name,
        _ => part,
    };
    pattern.split('/').map(fill).collect::<Vec<_>>().join("/")
}

/// Of the whole request, or of its one item.
fn is_refusal(answer: &Response) -> bool {
    assert!(answer.status != 401 && answer.status < 500, "{answer:?}");
    let describes_errors = answer.body.get("openapi").is_some();
    answer.status == 403 || (!describes_errors && answer.body.to_string().contains("security_exception"))
}

fn state(admin: &Client) -> Vec<Value> {
    admin.post("/_refresh", &json!({}));
    let documents = format!("/{INDEX}/_search?version&filter_path=hits");
    let definitions = ["/_cluster/settings", "/_template", "/_index_template", "/_component_template"];
    let paths = [&format!("/{INDEX}"), &documents, "/_security/user", "/_security/api_key"];
    paths.into_iter().chain(definitions).map(|path| admin.get(path)).collect()
}
