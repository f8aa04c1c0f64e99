//! Stands before a real server, keeps the calls that pass, and lets a test change or lose the answers.

use std::io::{BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use crate::support::{Call, Client, Response};

pub struct Relay {
    pub url: String,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Relay {
    /// `change` gets each call after the server has answered it. `None` hangs up.
    pub fn start(
        server: &Client,
        mut change: impl FnMut(&Call, Response) -> Option<Response> + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { url: format!("http://{}", listener.local_addr().unwrap()), calls: Arc::default() };
        let (server, calls) = (server.clone(), relay.calls.clone());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Ok(call) = Call::read(BufReader::new(&stream)) else { continue };
                let Ok(answer) = server.try_request(&call.method, &call.path, &call.body) else { continue };
                calls.lock().unwrap().push(call.clone());
                if let Some(Response { status, body }) = change(&call, answer) {
                    let _ =
                        stream.write_all(format!("HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{body}").as_bytes());
                }
            }
        });
        relay
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }
}
