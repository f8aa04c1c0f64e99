//! Starting, configuring and stopping a node.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;
use tempfile::TempDir;

use crate::support::{
    Client, Process, SHARDFOLD, Server, assert_matches, command, edit_metadata, refusal, serve, shardfold, wait_for,
};

#[test]
fn flags_override_variables_which_override_the_file() {
    let dir = TempDir::new().unwrap();
    let file = "data = 'from-file'\nhttp = '127.0.0.1:0'\ngrpc = '127.0.0.1:0'\nmemory = '100MiB'\n";
    fs::write(dir.path().join("node.toml"), file).unwrap();
    let announcement = |variables: &[(&str, &str)], flags: &[&str]| {
        let mut command = shardfold();
        command.current_dir(dir.path()).args(["serve", "--config", "node.toml"]).args(flags);
        Process::spawn(command.envs(variables.iter().copied())).wait_for_line("grpc=")
    };
    let variables = [("SHARDFOLD_DATA", "from-variable"), ("SHARDFOLD_MEMORY", "200MiB")];

    assert!(announcement(&[], &[]).contains("data=from-file memory=100.0 MiB"));
    assert!(announcement(&variables[1..], &[]).contains("data=from-file memory=200.0 MiB"));
    assert!(announcement(&variables, &["--memory", "300MiB"]).contains("data=from-variable memory=300.0 MiB"));
}

#[test]
fn a_bad_configuration_stops_the_start() {
    let dir = TempDir::new().unwrap();
    let file = dir.path().join("node.toml");
    fs::write(&file, "memroy = '1GiB'\n").unwrap();

    assert!(refusal(serve(dir.path()).arg("--config").arg(file)).contains("memroy"));
    assert!(refusal(serve(dir.path()).args(["--dialect", "solr"])).contains("[opensearch, elasticsearch]"));
    assert!(refusal(serve(dir.path()).args(["--memory", "512"])).contains("too little"));
    assert!(refusal(serve(dir.path()).args(["--http", "0.0.0.0:0"])).contains("--insecure"));
    assert!(refusal(serve(dir.path()).args(["--grpc", "[::]:0"])).contains("--insecure"));
}

#[test]
fn a_log_that_cannot_be_written_stops_nothing() {
    let (data, address) = (TempDir::new().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let mut node = command("sh");
    node.args(["-c", r#"exec "$@" 2>/dev/full"#, "sh", &SHARDFOLD, "serve", "--grpc", "127.0.0.1:0", "--data"]);
    let node = Process::spawn(node.arg(data.path()).arg(format!("--http={address}")));
    let client = Client::new(&format!("http://{address}"));

    wait_for("the node", || client.try_get("/"));
    client.bulk("events", [json!({"at": 1})]);
    assert_eq!(client.get("/events/_count")["count"], 1);
    assert_eq!(node.exit_status(), None);
}

#[test]
fn a_second_node_gets_neither_the_directory_nor_the_port() {
    let (server, other) = (Server::start(), TempDir::new().unwrap());

    assert!(refusal(&mut serve(server.data())).contains("cannot use the data directory"));
    assert!(refusal(serve(other.path()).args(["--grpc", &server.grpc_address()])).contains("cannot listen"));
}

#[test]
fn sigterm_stops_cleanly_and_keeps_every_definition() {
    let mut server = Server::start();
    let template = json!({"index_patterns": ["a*"], "template": {"aliases": {"view": {"routing": "r"}}}});
    server.put("/_index_template/t", &template);
    server.put("/a", &json!({"settings": {"number_of_shards": 3, "mapping.ignore_malformed": true}}));
    server.put("/view/_doc/1", &json!({"z": "2024-01-01", "a": "2024-01-02", "n": 1}));
    server.put("/a/_settings", &json!({"mapping.total_fields.limit": 1}));
    server.put("/_cluster/settings", &json!({"persistent": {"search.max_buckets": 9}, "transient": {"logger.x": "y"}}));
    let definitions = |server: &Server| ["/", "/a", "/_index_template", "/view/_doc/1"].map(|path| server.get(path));
    let before = definitions(&server);
    let _idle = TcpStream::connect(server.url().trim_start_matches("http://")).unwrap();

    assert!(server.terminate().success(), "{}", server.log());
    assert!(!server.log().contains("abandoning"), "{}", server.log());
    server.restart();

    assert_eq!(definitions(&server), before);
    let settings = json!({"persistent": {"search.max_buckets": "9"}, "transient": {}});
    assert_eq!(server.get("/_cluster/settings?flat_settings"), settings);
    server.put("/a/_doc/2", &json!({"n": "malformed"}));
}

#[test]
fn a_connection_outlives_a_body_that_nothing_reads() {
    let server = Server::start();
    let mut connection = TcpStream::connect(server.url().trim_start_matches("http://")).unwrap();
    // Too large to arrive with the head of its request.
    let body = " ".repeat(4 << 20);
    for line in ["GET /", "POST /no/such/route/here", "DELETE /_cluster/health", "POST /_search?pretty=maybe"] {
        write!(connection, "{line} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    }
    connection.write_all(b"GET / HTTP/1.1\r\nConnection: close\r\n\r\n").unwrap();
    let mut answers = String::new();
    connection.read_to_string(&mut answers).unwrap();
    let statuses: Vec<_> = answers.split("HTTP/1.1 ").skip(1).map(|answer| &answer[..3]).collect();
    assert_eq!(statuses, ["200", "400", "405", "400", "200"]);
}

#[test]
fn a_stalled_client_cannot_prevent_a_stop() {
    let mut server = Server::start();
    let mut stalled = TcpStream::connect(server.url().trim_start_matches("http://")).unwrap();
    stalled.write_all(b"POST /_bulk HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\n{").unwrap();
    server.get("/");

    assert!(server.terminate().success(), "{}", server.log());
}

#[test]
fn an_interrupted_deletion_finishes_at_the_next_start() {
    let mut server = Server::start();
    server.put("/a/_doc/1", &json!({}));
    let uuid = server.get("/a")["a"]["settings"]["index"]["uuid"].clone();
    let folder = server.data().join("indices").join(uuid.as_str().unwrap());
    server.kill();
    assert!(folder.exists());
    edit_metadata(server.data(), |file| {
        file["content"]["indices"] = json!({});
        file["content"]["tombstones"] = json!([uuid]);
    });

    server.restart();

    assert!(!folder.exists());
}

#[test]
fn a_lost_shard_turns_its_index_red_and_spares_the_others() {
    let mut server = Server::start();
    server.put("/lost/_doc/1", &json!({}));
    server.put("/kept/_doc/1", &json!({}));
    let index = server.get("/lost");
    server.kill();
    let uuid = index["lost"]["settings"]["index"]["uuid"].as_str().unwrap();
    fs::remove_dir_all(server.data().join("indices").join(uuid)).unwrap();

    server.restart();

    assert_matches(&server.get("/_cluster/health"), &json!({"status": "red", "active_shards": 1}));
    assert_eq!(server.request("GET", "/lost/_doc/1", "").status, 503);
    server.get("/kept/_doc/1");
    server.delete("/lost");
    assert_eq!(server.get("/_cluster/health")["status"], "green");
}

#[test]
fn a_definition_too_deep_to_read_back_is_refused() {
    let mut server = Server::start();
    let meta = (0..125).fold(json!(1), |inner, _| json!({"a": inner}));

    let answer = server.request("PUT", "/_component_template/t", &json!({"_meta": meta}).to_string());

    assert_eq!(answer.status, 400, "{}", answer.body);
    server.restart();
    assert_eq!(server.get("/_component_template"), json!({"component_templates": []}));
}
