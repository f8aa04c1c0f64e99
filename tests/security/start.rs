//! Turning authentication on, and what protects a node without it.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use super::{ADMIN_PASSWORD, Secured, basic, is_accepted, secret_file};
use crate::support::{Client, Process, Server, shardfold};

#[test]
fn the_password_makes_the_first_user_and_replaces_a_lost_one_only_on_request() {
    let data = TempDir::new().unwrap();
    // Whether no password, the first and the second are accepted.
    let accepted = |password: Option<&str>, flags: &[&str]| {
        let variable = password.map(|password| ("SHARDFOLD_ADMIN_PASSWORD", password));
        let process = Process::spawn(serve(data.path()).envs(variable).args(flags));
        let client = Client::new(&process.address("http"));
        let admin = |password| is_accepted(&client.signed(&basic("admin", password)));
        [is_accepted(&client), admin(ADMIN_PASSWORD), admin("the second password")]
    };
    assert_eq!(accepted(None, &[]), [true, true, true]);
    assert_eq!(accepted(Some(ADMIN_PASSWORD), &[]), [false, true, false]);
    assert_eq!(accepted(None, &["--insecure"]), [false, true, false]);
    assert_eq!(accepted(Some("the second password"), &[]), [false, true, false]);
    assert_eq!(accepted(Some("the second password"), &["--reset-admin"]), [false, false, true]);
}

#[test]
fn an_unsafe_or_incomplete_configuration_stops_the_start() {
    let (data, files) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let (good, empty) = (secret_file(files.path(), ADMIN_PASSWORD), secret_file(files.path(), ""));
    let config = files.path().join("node.toml").display().to_string();
    fs::write(&config, format!("admin-password = '{ADMIN_PASSWORD}'")).unwrap();
    for (flags, reason) in [
        (&["--http=0.0.0.0:0", "--admin-password-file", &good][..], "unencrypted"),
        (&["--grpc=0.0.0.0:0", "--admin-password-file", &good], "no mutual TLS"),
        (&["--http=0.0.0.0:0", "--plain-http"], "no authentication"),
        (&["--admin-password-file", &empty], "12 to 256 characters"),
        (&["--reset-admin"], "needs --admin-password-file"),
        (&["--http-cert", &good], "go together"),
        (&["--http-cert", &good, "--http-key", &good], "PEM"),
        (&["--config", &config], "admin-password"),
    ] {
        let mut process = Process::spawn(serve(data.path()).args(flags));
        let line = process.wait_for_line("error:");
        process.kill();
        assert!(process.log().contains(reason) && !process.log().contains(ADMIN_PASSWORD), "{flags:?}: {line}");
    }
}

#[test]
fn without_users_no_other_site_can_read_or_write() {
    let (open, secured) = (Server::start(), Secured::start());
    let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
    let get = |server: &Server, headers: &[(&str, &str)]| {
        let request = agent.get(format!("{}/_search", server.url()));
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)).call().unwrap()
    };
    for (headers, expected) in [
        (&[("host", "localhost:9200")][..], 200),
        (&[("host", "[::1]:9200"), ("origin", "http://[::1]:9200")], 200),
        (&[("host", "rebound.example:9200"), ("origin", "http://rebound.example:9200")], 403),
        (&[("host", "rebound.example")], 403),
        (&[("host", "127.0.0.1.rebound.example")], 403),
        (&[("origin", "http://localhost:1")], 403),
        (&[("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "script")], 403),
        (&[("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "document")], 200),
    ] {
        assert_eq!(get(&open, headers).status(), expected, "{headers:?}");
    }
    assert_eq!(open.get("/_all"), json!({}));

    // With users a proxy may use any name, but a browser's saved password must not serve another site.
    let admin = basic("admin", ADMIN_PASSWORD);
    assert_eq!(get(&secured.server, &[("authorization", &admin), ("host", "db.example")]).status(), 200);
    assert_eq!(get(&secured.server, &[("authorization", &admin), ("origin", "http://a.example")]).status(), 403);
    assert!(get(&secured.server, &[]).headers()["www-authenticate"].to_str().unwrap().starts_with("Basic "));
}

/// The addresses are variables, so that flags can override them.
fn serve(data: &Path) -> Command {
    let mut command = shardfold();
    command.envs([("SHARDFOLD_HTTP", "127.0.0.1:0"), ("SHARDFOLD_GRPC", "127.0.0.1:0")]);
    command.arg("serve").arg("--data").arg(data);
    command
}
