//! Charges bodies, their trees and written answers to the memory that requests share.

use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::Serialize;
use shardfold_coordinator::Reservation;
use shardfold_model::{Error, Result};

/// About what a value of a JSON tree takes beyond its text, with its key and the spare room of its parent.
const BYTES_PER_VALUE: usize = 128;
/// Smaller bodies and trees are free, so that a node whose memory is all taken can still be administered.
const FREE_BYTES: usize = 64 << 10;

/// Memory that is held until the request has been answered.
#[derive(Clone)]
pub(crate) struct RequestMemory(Arc<Mutex<Reservation>>);

/// An answer's JSON, which holds its memory until it has been sent.
pub(crate) struct AnswerBuffer {
    json: Vec<u8>,
    memory: Reservation,
}

impl RequestMemory {
    pub(crate) fn new(reservation: Reservation) -> Self {
        Self(Arc::new(Mutex::new(reservation)))
    }

    /// Call as the body arrives, before anything else is charged. If it fails, nothing is held.
    pub(crate) fn hold_body(&self, bytes: usize) -> Result<()> {
        let mut held = self.0.lock();
        held.set(bytes.saturating_sub(FREE_BYTES)).or_else(|error| {
            held.set(0)?;
            let reason = "too little memory is free for this body; retry, send it in parts, or raise --memory";
            Err(Error::new(error.kind, reason))
        })
    }

    /// Call before parsing `json` into a tree, which can be fifty times its size.
    pub(crate) fn charge_tree(&self, json: &[u8]) -> Result<()> {
        let values = memchr::memchr3_iter(b',', b'[', b'{', json).count();
        let bytes = json.len() + values * BYTES_PER_VALUE;
        if bytes <= FREE_BYTES {
            return Ok(());
        }
        self.0.lock().add(bytes).map_err(|error| {
            let reason = format!(
                "too little memory is free to hold JSON of {} bytes and {values} values; \
                 retry, use smaller requests, or raise --memory",
                json.len()
            );
            Error::new(error.kind, reason)
        })
    }
}

impl AnswerBuffer {
    pub(crate) fn new(memory: Reservation) -> Self {
        Self { json: Vec::new(), memory }
    }

    #[inline]
    pub(crate) fn push(&mut self, text: &[u8]) -> Result<()> {
        let len = self.json.len() + text.len();
        self.memory.reserve(&mut self.json, len)?;
        self.json.extend_from_slice(text);
        Ok(())
    }

    pub(crate) fn push_json(&mut self, value: &impl Serialize) -> Result<()> {
        let refusal = |error| io::Error::from(error).downcast().unwrap_or_else(|bug| Error::internal(bug.to_string()));
        serde_json::to_writer(self, value).map_err(refusal)
    }

    pub(crate) fn into_bytes(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for AnswerBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

impl Write for AnswerBuffer {
    #[inline]
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        self.write_all(text).map(|()| text.len())
    }

    #[inline]
    fn write_all(&mut self, text: &[u8]) -> io::Result<()> {
        self.push(text).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
