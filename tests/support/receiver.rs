//! A webhook on loopback that keeps the calls that it gets.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use super::wait_for;

pub struct Receiver {
    pub url: String,
    status: Arc<AtomicU16>,
    calls: Arc<Mutex<Vec<Call>>>,
}

#[derive(Debug, Clone)]
pub struct Call {
    pub method: String,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
    pub status: u16,
}

impl Receiver {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let receiver = Self { url, status: Arc::new(200.into()), calls: Arc::default() };
        let (status, calls) = (receiver.status.clone(), receiver.calls.clone());
        // A caller that was killed leaves a call unfinished.
        thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = answer(stream, &status, &calls)));
        receiver
    }

    pub fn answer_with(&self, status: u16) {
        self.status.store(status, SeqCst);
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }

    /// Waits until it has answered at least `count` calls with `status`, and gives those.
    #[track_caller]
    pub fn wait_for(&self, count: usize, status: u16) -> Vec<Call> {
        wait_for("calls of the webhook", || {
            let calls: Vec<_> = self.calls().into_iter().filter(|call| call.status == status).collect();
            if calls.len() >= count { Ok(calls) } else { Err(format!("{:?}", self.calls())) }
        })
    }
}

impl Call {
    /// A request that has no answer yet.
    pub fn read(mut reader: impl BufRead) -> io::Result<Self> {
        let head: Vec<String> =
            (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let pairs = head.iter().filter_map(|line| line.split_once(": "));
        let headers: BTreeMap<_, _> = pairs.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        let mut words = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ').map(str::to_owned);
        let (method, path) = (words.next().unwrap(), words.next().unwrap());
        let length = headers.get("content-length").map(|length| length.parse().unwrap());
        let mut body = vec![0; length.or((method == "GET").then_some(0)).ok_or(io::ErrorKind::UnexpectedEof)?];
        reader.read_exact(&mut body)?;
        Ok(Self { method, path, headers, body: String::from_utf8(body).unwrap(), status: 0 })
    }

    pub fn key(&self) -> &str {
        &self.headers["idempotency-key"]
    }
}

fn answer(stream: TcpStream, status: &AtomicU16, calls: &Mutex<Vec<Call>>) -> io::Result<()> {
    let (call, status) = (Call::read(BufReader::new(&stream))?, status.load(SeqCst));
    calls.lock().unwrap().push(Call { status, ..call });
    write!(&stream, "HTTP/1.1 {status} X\r\nlocation: /moved\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
}
