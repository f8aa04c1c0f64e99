//! Nodes with mutual TLS, on an etcd that asks for a certificate and a password.

use std::path::Path;

use serde_json::json;

use super::tls::authority;
use super::{ADMIN_PASSWORD, api_key, basic, grants, is_accepted, new_key, secret_file, status};
use crate::support::{Cluster, Etcd, Host, command, require, wait_until};

const ETCD_PASSWORD: &str = "etcd's own password";

#[test]
fn a_cluster_shares_its_users_and_works_over_tls_everywhere() {
    let Some(mut cluster) = require("etcdctl").then(|| Cluster::start(0)).flatten() else { return };
    let certs = authority(&["etcd", "n0", "n1"]);
    cluster.etcd = secured_etcd(certs.path());
    let own = |name: &str| format!("--certs={}", certs.path().join(name).display());
    let etcd_password = format!("--etcd-password-file={}", secret_file(certs.path(), ETCD_PASSWORD));
    let admin_password = format!("--admin-password-file={}", secret_file(certs.path(), ADMIN_PASSWORD));
    cluster.add(&[&own("n0"), "--etcd-user=nodes", &etcd_password, &admin_password]);
    cluster.add(&[&own("n1"), "--etcd-user=nodes", &etcd_password]);
    for node in &mut cluster.nodes {
        let anonymous = node.client.trusting(&certs.path().join("ca.crt"));
        assert!(!is_accepted(&anonymous));
        node.client = anonymous.signed(&basic("admin", ADMIN_PASSWORD));
    }
    let [first, second] = [0, 1].map(|place| cluster.nodes[place].client.clone());

    first.put("/logs", &json!({"settings": {"number_of_shards": 2}}));
    cluster.wait_until_green();
    first.bulk("logs", (0..20).map(|n| json!({"n": n})));
    let created = new_key(&first, grants("read", "logs"));
    let reader = second.signed(&api_key(&created));
    assert_eq!(reader.get("/logs/_count")["count"], 20);

    let scroll = json!({"scroll_id": reader.get("/logs/_search?scroll=5m")["_scroll_id"]});
    assert_eq!(status(&first, "POST /_search/scroll", &scroll), 404);
    assert_eq!(status(&first.signed(&api_key(&created)), "POST /_search/scroll", &scroll), 200);

    // A restarted etcd has forgotten the nodes' tokens.
    cluster.etcd.restart();
    let key = format!("/_security/api_key/{}", created["id"].as_str().unwrap());
    wait_until("the key is revoked", || matches!(first.request("DELETE", &key, "").status, 200 | 404));
    wait_until("the other node refuses the key", || !is_accepted(&reader));

    let file = |flag: &str, name: &str| format!("--etcd-{flag}={}", certs.path().join("n1").join(name).display());
    let wrong_password = format!("--etcd-password-file={}", secret_file(certs.path(), ADMIN_PASSWORD));
    let (ca, cert, key) = (file("ca", "ca.crt"), file("cert", "tls.crt"), file("key", "tls.key"));
    for (flags, reason) in [
        (&[&ca, &cert, &key, &etcd_password][..], "the cluster has users"),
        (&[&own("n1"), &wrong_password], "authentication failed"),
        (&[&own("n1"), &etcd_password, &"--advertise=127.0.0.2".to_owned()], "not valid for name"),
    ] {
        let flags: Vec<&str> = flags.iter().map(|flag| flag.as_str()).chain(["--etcd-user=nodes"]).collect();
        let place = cluster.spawn(&cluster.folder().join(reason), &flags);
        let refusal = cluster.nodes[place].process().wait_for_line("error:");
        assert!(refusal.contains(reason), "{refusal}");
    }
    assert_eq!(first.get("/_cat/nodes?format=json&h=name"), json!([{"name": "n0"}, {"name": "n1"}]));
    for log in cluster.nodes.iter().map(|node| node.process().log()) {
        assert!(!log.contains(ETCD_PASSWORD) && !log.contains(ADMIN_PASSWORD), "{log}");
    }
}

/// Its user `nodes` may use only the cluster's prefix.
fn secured_etcd(certs: &Path) -> Etcd {
    let [ca, cert, key] =
        ["ca.crt", "tls.crt", "tls.key"].map(|name| certs.join("etcd").join(name).display().to_string());
    let files = [format!("--trusted-ca-file={ca}"), format!("--cert-file={cert}"), format!("--key-file={key}")];
    let etcd = Etcd::start(certs, Host::LOOPBACK, &[&files[0], &files[1], &files[2], "--client-cert-auth"]);
    for step in [
        &["user", "add", &format!("root:{ETCD_PASSWORD}")][..],
        &["user", "add", &format!("nodes:{ETCD_PASSWORD}")],
        &["role", "add", "nodes"],
        &["role", "grant-permission", "nodes", "--prefix", "readwrite", "/shardfold/"],
        &["user", "grant-role", "nodes", "nodes"],
        &["auth", "enable"],
    ] {
        let flags = ["--endpoints", &etcd.url, "--cacert", &ca, "--cert", &cert, "--key", &key, "--command-timeout=2m"];
        let output = command("etcdctl").args(flags).arg("--dial-timeout=2m").args(step).output().unwrap();
        assert!(output.status.success(), "{step:?}: {output:?}");
    }
    etcd
}
