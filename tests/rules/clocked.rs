//! A node in this process, whose rules follow a clock that the test moves.

use std::ops::Deref;

use bytesize::ByteSize;
use serde_json::Value;
use shardfold::{Node, ServeArgs};
use shardfold_model::date::parse_duration;
use shardfold_rules::Clock;
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

use super::{T, at, brief, create_events, firings};
use crate::support::{Client, wait_for};

pub struct Clocked {
    running: Option<(Node, Runtime)>,
    client: Client,
    time: watch::Sender<i64>,
    data: TempDir,
}

impl Clocked {
    /// At `T`, with the index `events`.
    pub fn start() -> Self {
        let (time, data) = (watch::Sender::new(T), TempDir::new().unwrap());
        let mut node = Self { running: None, client: Client::new("127.0.0.1:0"), time, data };
        node.resume();
        create_events(&node, 3);
        node
    }

    pub fn stop(&mut self) {
        let (node, runtime) = self.running.take().unwrap();
        runtime.block_on(node.shutdown()).unwrap();
    }

    pub fn resume(&mut self) {
        let free = Some("127.0.0.1:0".parse().unwrap());
        let (data, memory) = (Some(self.data.path().to_owned()), Some(ByteSize::mb(256)));
        let config = ServeArgs { data, http: free, grpc: free, memory, ..ServeArgs::default() }.resolve().unwrap();
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        let node = runtime.block_on(Node::start_on(config, Clock::Driven(self.time.subscribe()))).unwrap();
        self.client = Client::new(&node.http_address.to_string());
        self.running = Some((node, runtime));
    }

    pub fn set_time(&self, second: i64) {
        self.time.send_replace(at(second));
    }

    /// Moves the clock to a second at which a window of `rule` falls due, and gives all its firings in brief.
    #[track_caller]
    pub fn run_to(&self, second: i64, rule: &str) -> Vec<String> {
        self.set_time(second);
        self.wait_for_status(rule, |shown| {
            let delay = shown["definition"]["delay"].as_str().map_or(0, |delay| parse_duration(delay).unwrap());
            shown["status"]["evaluated_until"] == at(second) - delay && shown["status"]["late_windows"] == 0
        });
        brief(&firings(self, rule))
    }

    #[track_caller]
    pub fn wait_for_status(&self, rule: &str, is_reached: impl Fn(&Value) -> bool) -> Value {
        wait_for("a rule's status", || {
            let shown = self.get(&format!("/_rules/{rule}"));
            if is_reached(&shown) { Ok(shown) } else { Err(shown) }
        })
    }
}

impl Deref for Clocked {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}
