//! `scripts/cluster`, in namespaces in which its usual ports are free.

use serde_json::json;
use tempfile::TempDir;

use crate::support::{Client, SHARDFOLD, command, isolated, require};

#[test]
fn the_script_starts_stops_and_resumes_a_cluster() {
    if !require("etcd") || !require("ps") {
        return;
    }
    isolated(|| {
        let folder = TempDir::with_prefix("with a space").unwrap();
        let script = |args: &[&str]| {
            let mut script = command(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/cluster"));
            let output = script.args(args).env("CLUSTER_DIR", folder.path()).env("SHARDFOLD_BIN", &*SHARDFOLD).output();
            let output = output.unwrap();
            assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
        };
        let (first, third) = (Client::new("127.0.0.1:9200"), Client::new("127.0.0.1:9202"));
        script(&["up", "2"]);
        first.bulk("kept", [json!({"n": 1})]);
        script(&["up", "3"]);
        third.get("/_cluster/health?wait_for_nodes=3&wait_for_status=green&timeout=2m");

        script(&["down"]);
        assert!(first.try_get("/").is_err() && Client::new("127.0.0.1:9400").try_get("/version").is_err());
        script(&["up"]);
        third.get("/_cluster/health?wait_for_status=green&timeout=2m");
        assert_eq!(third.get("/kept/_count")["count"], 1);
        script(&["down"]);
    });
}
