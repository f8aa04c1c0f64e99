//! Backups and restores beyond what `scenarios/backup.http` shows.

mod cluster;
mod folder;
mod persisted;
mod rules;
mod s3;
#[cfg(feature = "sql")]
mod sql;

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Client, Server, run};

/// A folder that outlives the nodes that use it, as the repository `vault`.
struct Vault(TempDir);

impl Vault {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn flag(&self) -> String {
        format!("--repo-path={}", self.0.path().display())
    }

    fn register(&self, client: &Client) {
        client.put("/_snapshot/vault", &json!({"type": "fs", "settings": {"location": self.0.path()}}));
    }

    fn server(&self) -> Server {
        let server = Server::start_with(&[&self.flag()]);
        self.register(&server);
        server
    }

    /// A snapshot waits, before it copies anything, at the contents of the only earlier one.
    fn hold_snapshots(&self) -> Held {
        Held::new(self.files("snapshots").into_iter().find(|file| file.extension().unwrap() == "contents").unwrap())
    }

    /// The largest first.
    fn files(&self, folder: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.0.path().join(folder)).into_iter().flatten();
        let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        files.sort_by_cached_key(|file| std::cmp::Reverse(file.metadata().map_or(0, |metadata| metadata.len())));
        files
    }
}

/// A file whose readers wait, until this is dropped.
struct Held(PathBuf, Vec<u8>);

impl Held {
    fn new(path: PathBuf) -> Self {
        let bytes = fs::read(&path).unwrap();
        fs::remove_file(&path).unwrap();
        run(&format!("mkfifo {}", path.display()));
        Self(path, bytes)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // Opening a pipe both ways never waits, and lets its readers go on.
        let _pipe = fs::File::options().read(true).write(true).open(&self.0).unwrap();
        fs::remove_file(&self.0).unwrap();
        fs::write(&self.0, &self.1).unwrap();
    }
}

#[track_caller]
fn snapshot(client: &Client, name: &str, body: &Value) -> Value {
    client.put(&format!("/_snapshot/vault/{name}?wait_for_completion=true"), body)["snapshot"].take()
}

#[track_caller]
fn restore(client: &Client, name: &str, body: &Value) -> Value {
    client.post(&format!("/_snapshot/vault/{name}/_restore?wait_for_completion=true"), body)["snapshot"].take()
}

fn renamed(suffix: &str) -> Value {
    json!({"rename_pattern": "$", "rename_replacement": suffix})
}

#[track_caller]
fn state(client: &Client, name: &str) -> Value {
    client.get(&format!("/_snapshot/vault/{name}"))["snapshots"][0]["state"].take()
}

#[track_caller]
fn add_numbers(client: &Client, index: &str, numbers: Range<u64>) {
    client.bulk(index, numbers.map(|n| json!({"n": n, "ts": 1_700_000_000_000 + n * 60_000})));
}

/// Checks that `index` holds each number below `end` once, and no other.
#[track_caller]
fn assert_numbers(client: &Client, index: &str, end: u64) {
    let distinct = json!({"cardinality": {"field": "n", "precision_threshold": end + 1}});
    let body = json!({"size": 0, "aggs": {"stats": {"stats": {"field": "n"}}, "distinct": distinct}});
    let found = client.post(&format!("/{index}/_search"), &body)["aggregations"].take();
    let figures = [&found["stats"]["count"], &found["distinct"]["value"], &found["stats"]["max"]].map(Value::as_f64);
    assert_eq!(figures, [end, end, end - 1].map(|figure| Some(figure as f64)), "{index}");
}
