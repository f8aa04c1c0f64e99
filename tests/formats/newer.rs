//! The shard's files, partial states, the protocol and an import's record are tested beside their code.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::Sample;
use crate::support::{Cluster, Process, check, files_under, refusal, require, wait_for};

const COMPLAINT: &str = "has format version 99, and this build reads version";

fn raise(path: &Path, member: &str) {
    let mut file: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    file[member] = json!(99);
    fs::write(path, file.to_string()).unwrap();
}

#[test]
fn a_node_refuses_newer_metadata_or_identity_and_leaves_it_alone() {
    for name in ["metadata.json", "node.json"] {
        let sample = Sample::copy();
        let path = sample.data().join(name);
        raise(&path, "format");
        let before = fs::read(&path).unwrap();
        for message in [refusal(&mut sample.serve()), check(&sample.data()).1] {
            assert!(message.contains(name) && message.contains(COMPLAINT), "{message}");
        }
        assert_eq!(fs::read(&path).unwrap(), before);
    }
}

#[test]
fn a_newer_backup_is_neither_restored_nor_cleaned_up() {
    let sample = Sample::copy();
    let files = files_under(&sample.repository());
    raise(files.iter().find(|file| file.extension() == Some("contents".as_ref())).unwrap(), "format_version");
    let node = Process::spawn(&mut sample.serve());
    for path in ["/_snapshot/vault/first/_restore?wait_for_completion=true", "/_snapshot/vault/_cleanup"] {
        let answer = sample.client(&node).request("POST", path, "{}").body.to_string();
        assert!(answer.contains(COMPLAINT), "{answer}");
    }
    assert_eq!(files_under(&sample.repository()), files);
}

#[test]
fn a_node_does_not_join_a_cluster_whose_records_in_etcd_are_newer() {
    let Some(mut cluster) = Cluster::start(0).filter(|_| require("etcdctl")) else { return };
    cluster.etcd.control(&["put", "/shardfold/head", r#"{"format": 99}"#]);
    let node = cluster.spawn(&cluster.folder().join("data"), &[]);
    wait_for("the refusal", || {
        Some(cluster.nodes[node].process().log()).filter(|log| log.contains(COMPLAINT)).ok_or("none yet")
    });
}
