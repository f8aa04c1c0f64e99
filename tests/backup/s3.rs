//! A real S3 server, SeaweedFS, on loopback.

use std::{fs, thread};

use rand::distr::{Alphanumeric, SampleString};
use rand::{SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{add_numbers, assert_numbers, restore, snapshot};
use crate::support::{Client, Host, Process, assert_matches, command, require, shardfold, wait_for};

const KEY: &str = "test-access-key";
const SECRET: &str = "test-secret-key";

struct Node {
    process: Process,
    client: Client,
    data: TempDir,
}

#[test]
fn snapshots_go_to_s3_and_come_back_on_another_node() {
    if !require("weed") {
        return;
    }
    let folder = TempDir::new().unwrap();
    let (_seaweed, endpoint) = start_seaweed(&folder);
    let (first, second) = (start_node(SECRET), start_node(SECRET));
    let register = |node: &Node| {
        let answer = node.client.request("PUT", "/_snapshot/vault", &repository(&endpoint).to_string());
        if answer.is_success() { Ok(()) } else { Err(answer.body) }
    };
    wait_for("the bucket", || register(&first));
    register(&second).unwrap();

    // Text that does not compress makes a segment of several parts.
    let mut random = StdRng::seed_from_u64(1);
    first.client.put("/noise", &json!({"mappings": {"dynamic": false}}));
    first.client.bulk("noise", (0..130).map(|_| json!({"text": Alphanumeric.sample_string(&mut random, 100_000)})));
    first.client.post("/noise/_forcemerge?max_num_segments=1", &json!({}));
    add_numbers(&first.client, "logs", 0..1_000);
    snapshot(&first.client, "first", &json!({}));
    let stats =
        |name: &str| first.client.get(&format!("/_snapshot/vault/{name}/_status"))["snapshots"][0]["stats"].take();
    assert!(stats("first")["total"]["size_in_bytes"].as_u64().unwrap() > 9 << 20);

    // Two nodes that know nothing of each other change the catalog at once.
    add_numbers(&first.client, "logs", 1_000..1_100);
    thread::scope(|scope| {
        for round in 0..3 {
            let (first, second) = (&first.client, &second.client);
            scope.spawn(move || snapshot(first, &format!("a{round}"), &json!({})));
            scope.spawn(move || snapshot(second, &format!("b{round}"), &json!({})));
        }
    });
    assert_eq!(first.client.get("/_snapshot/vault/_all")["snapshots"].as_array().unwrap().len(), 7);
    assert!(stats("a1")["incremental"]["size_in_bytes"].as_u64().unwrap() < 1 << 20);
    second.client.delete("/_snapshot/vault/*,-a1");
    restore(&second.client, "a1", &json!({}));
    assert_numbers(&second.client, "logs", 1_100);
    let hits = |node: &Node| node.client.get("/noise/_search?size=2&from=128&sort=_id")["hits"].take();
    assert!(hits(&first) == hits(&second));
    assert_eq!(second.client.post("/_snapshot/vault/_cleanup", &json!({}))["results"]["deleted_blobs"], 0);

    let stranger = start_node("a-wrong-secret");
    let refusal = register(&stranger).unwrap_err();
    assert_matches(&refusal, &json!({"error": {"type": "repository_verification_exception"}}));
    let stored = fs::read_dir(first.data.path()).unwrap().filter_map(|file| fs::read(file.unwrap().path()).ok());
    let stored = String::from_utf8_lossy(&stored.flatten().collect::<Vec<_>>()).into_owned();
    assert!(stored.contains("base_path"));
    for text in [stored, refusal.to_string(), first.process.log(), stranger.process.log()] {
        assert!(![KEY, SECRET, "a-wrong-secret"].iter().any(|secret| text.contains(secret)), "{text}");
    }
}

fn repository(endpoint: &str) -> Value {
    json!({"type": "s3", "settings": {"bucket": "backups", "base_path": "a/b", "endpoint": endpoint, "region": "r1"}})
}

fn start_node(secret: &str) -> Node {
    let (mut command, data) = (shardfold(), TempDir::new().unwrap());
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("AWS_")) {
        command.env_remove(name);
    }
    command.envs([("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", secret)]);
    command.args(["serve", "--http=127.0.0.1:0", "--grpc=127.0.0.1:0", "--data"]).arg(data.path());
    let process = Process::spawn(&mut command);
    Node { client: Client::new(&process.address("http")), process, data }
}

/// Gives the address of its S3 API, which has the bucket `backups`.
fn start_seaweed(folder: &TempDir) -> (Process, String) {
    let identity =
        json!({"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]});
    fs::write(folder.path().join("s3.json"), json!({"identities": [identity]}).to_string()).unwrap();
    let mut weed = command("weed");
    weed.current_dir(folder.path()).args(["server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]);
    weed.args(["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0"]);
    weed.args(["-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]);
    let [_, _, filer, s3] = ["master", "volume", "filer", "s3"].map(|part| {
        let (http, grpc) = (Host::LOOPBACK.free_address(), Host::LOOPBACK.free_address());
        weed.args([format!("-{part}.port={}", http.port()), format!("-{part}.port.grpc={}", grpc.port())]);
        format!("127.0.0.1:{}", http.port())
    });
    let process = Process::spawn(&mut weed);
    // A bucket is a folder of the filer.
    let filer = Client::new(&filer);
    wait_for("SeaweedFS", || {
        filer
            .try_request("PUT", "/buckets/backups/keep", "x")
            .map_err(|error| error.to_string())
            .and_then(|answer| answer.is_success().then_some(()).ok_or_else(|| answer.body.to_string()))
    });
    (process, format!("http://{s3}"))
}
