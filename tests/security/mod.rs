//! Credentials, rights and TLS, against real nodes.

mod accounts;
mod cluster;
mod leaks;
#[cfg(feature = "sql")]
mod marker;
mod routes;
mod rules;
#[cfg(feature = "sql")]
mod sql;
mod start;
pub mod tls;

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use shardfold_security::{Credentials, Secret};
use tempfile::TempDir;

use crate::support::{Client, Server};

pub const ADMIN_PASSWORD: &str = "the first password";
const USER_PASSWORD: &str = "a user's: password";

/// A node with the user `admin`.
struct Secured {
    server: Server,
    admin: Client,
}

impl Secured {
    fn start() -> Self {
        Self::start_with(&[])
    }

    fn start_with(flags: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let password = secret_file(folder.path(), ADMIN_PASSWORD);
        let server = Server::start_with(&[&["--admin-password-file", &password], flags].concat());
        Self { admin: server.signed(&basic("admin", ADMIN_PASSWORD)), server }
    }

    fn key(&self, right: &str, pattern: &str) -> Client {
        self.server.signed(&api_key(&new_key(&self.admin, grants(right, pattern))))
    }

    fn user(&self, name: &str, grants: Value) -> Client {
        self.admin.put(&format!("/_security/user/{name}"), &json!({"password": USER_PASSWORD, "grants": grants}));
        self.server.signed(&basic(name, USER_PASSWORD))
    }
}

pub fn grants(right: &str, pattern: &str) -> Value {
    json!([{"indices": [pattern], "rights": [right]}])
}

pub fn new_key(owner: &Client, grants: Value) -> Value {
    owner.post("/_security/api_key", &json!({"name": "test", "grants": grants}))
}

pub fn api_key(created: &Value) -> String {
    format!("ApiKey {}", created["encoded"].as_str().unwrap())
}

pub fn basic(user: &str, password: &str) -> String {
    Credentials::Password { user: user.to_owned(), password: Secret::new(password) }.header().expose().to_owned()
}

/// The path of a new file that holds `secret` as `echo` writes it.
pub fn secret_file(folder: &Path, secret: &str) -> String {
    let (_, path) = tempfile::NamedTempFile::new_in(folder).unwrap().keep().unwrap();
    fs::write(&path, format!("{secret}\n")).unwrap();
    path.display().to_string()
}

/// The status of a request such as `GET /`.
#[track_caller]
fn status(client: &Client, request: &str, body: &Value) -> u16 {
    let (method, path) = request.split_once(' ').unwrap();
    client.request(method, path, &if body.is_null() { String::new() } else { body.to_string() }).status
}

fn is_accepted(client: &Client) -> bool {
    let status = status(client, "GET /", &Value::Null);
    assert!(matches!(status, 200 | 401), "{status}");
    status == 200
}
