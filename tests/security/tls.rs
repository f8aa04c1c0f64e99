//! `shardfold certs`, and TLS on HTTP and gRPC.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;
use shardfold_model::ErrorKind;
use shardfold_security::{Certificate, Trust};
use shardfold_wire::{Peers, ShardNode};
use tempfile::TempDir;

use super::{ADMIN_PASSWORD, Secured, basic, grants, new_key, secret_file};
use crate::support::{Server, shardfold};

#[test]
fn certs_adds_nodes_later_and_overwrites_nothing() {
    let (folder, foreign) = (authority(&["a"]), authority(&["a"]));
    let read =
        || ["ca.key", "ca.crt", "a/tls.key", "a/tls.crt"].map(|file| fs::read(folder.path().join(file)).unwrap());
    let before = read();
    for nodes in [&["b", "a"][..], &["b", "b"], &["../b"], &["b=not a host"]] {
        assert!(!certs(folder.path(), nodes) && !folder.path().join("b").exists(), "{nodes:?}");
    }
    assert!(certs(folder.path(), &["b=10.0.0.2,*.example.com"]));
    assert_eq!(read(), before);
    for key in ["ca.key", "a/tls.key", "b/tls.key"] {
        assert_eq!(fs::metadata(folder.path().join(key)).unwrap().permissions().mode() & 0o777, 0o600);
    }
    fs::copy(foreign.path().join("ca.crt"), folder.path().join("ca.crt")).unwrap();
    assert!(!certs(folder.path(), &["c"]) && !folder.path().join("c").exists());
}

#[tokio::test]
async fn grpc_answers_only_to_a_certificate_of_its_authority() {
    let (own, foreign) = (authority(&["a"]), authority(&["b"]));
    assert!(certs(own.path(), &["b"]));
    let server = Server::start_with(&["--certs", own.path().join("a").to_str().unwrap()]);
    let trust = Trust::read(&own.path().join("ca.crt")).unwrap();
    let showing = |folder: &TempDir| {
        let certificate = Certificate::read(&folder.path().join("b/tls.crt"), &folder.path().join("b/tls.key"));
        Peers::new(Some(trust.client(Some(&certificate.unwrap()))))
    };
    assert!(answers(&server, showing(&own)).await);
    assert!(!answers(&server, showing(&foreign)).await);
    assert!(!answers(&server, Peers::new(Some(trust.client(None)))).await);
    assert!(!answers(&server, Peers::new(None)).await);
}

#[tokio::test]
async fn a_single_node_with_users_takes_no_grpc_calls() {
    assert!(answers(&Server::start(), Peers::new(None)).await);
    assert!(!answers(&Secured::start().server, Peers::new(None)).await);
}

#[test]
fn import_uses_https_and_credentials() {
    let (own, foreign) = (authority(&["a"]), authority(&["a"]));
    let (password, node) = (secret_file(own.path(), ADMIN_PASSWORD), own.path().join("a"));
    let server = Server::start_with(&["--certs", node.to_str().unwrap(), "--admin-password-file", &password]);
    let admin = server.trusting(&own.path().join("ca.crt")).signed(&basic("admin", ADMIN_PASSWORD));
    assert!(server.try_request("GET", "/", "").is_err());
    let key = secret_file(own.path(), new_key(&admin, grants("write", "rows"))["encoded"].as_str().unwrap());

    let rows = own.path().join("rows.csv");
    fs::write(&rows, "n\n1\n2\n").unwrap();
    let import = |authority: &TempDir, flags: &[&str]| {
        let mut command = shardfold();
        command.env("SHARDFOLD_URL", admin.url()).arg("import").arg(&rows).arg("--index=rows").args(flags);
        let output = command.arg("--ca").arg(authority.path().join("ca.crt")).output().unwrap();
        if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
    };
    let as_admin = ["--user=admin", "--password-file", &password];
    assert!(import(&own, &[]).unwrap_err().contains("401"));
    assert!(import(&foreign, &as_admin).unwrap_err().contains("certificate"));
    assert!(import(&own, &["--api-key-file", &key]).unwrap_err().contains("[admin]"));
    import(&own, &as_admin).unwrap();
    import(&own, &["--api-key-file", &key]).unwrap();
    assert_eq!(admin.post("/rows/_count", &json!({}))["count"], 4);
}

pub fn authority(nodes: &[&str]) -> TempDir {
    let folder = TempDir::new().unwrap();
    assert!(certs(folder.path(), nodes));
    folder
}

fn certs(folder: &Path, nodes: &[&str]) -> bool {
    shardfold().arg("certs").arg("--out").arg(folder).args(nodes).output().unwrap().status.success()
}

async fn answers(server: &Server, peers: Peers) -> bool {
    let outcome = peers.node(&server.grpc_address()).unwrap().delete_index("0".repeat(32)).await;
    !outcome.is_err_and(|error| error.kind == ErrorKind::NodeUnreachable)
}
