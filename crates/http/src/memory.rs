//! Charges bodies, their trees and written answers to the memory that requests share.

use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::Serialize;
use shardfold_agg_core::limits::SMALL_BYTES;
use shardfold_agg_core::weight;
use shardfold_coordinator::Reservation;
use shardfold_model::{Error, Result};

/// Memory that is held until the request has been answered.
#[derive(Clone)]
pub(crate) struct RequestMemory(Arc<Mutex<Reservation>>);

/// An answer's JSON, which holds its memory until it has been sent.
pub(crate) struct AnswerBuffer {
    json: Vec<u8>,
    memory: Reservation,
}

struct Counted {
    answer: Bytes,
    _memory: Reservation,
}

impl RequestMemory {
    pub(crate) fn new(reservation: Reservation) -> Self {
        Self(Arc::new(Mutex::new(reservation)))
    }

    /// Call as the body arrives, before anything else is charged. If it fails, nothing is held.
    pub(crate) fn hold_body(&self, bytes: usize) -> Result<()> {
        let mut held = self.0.lock();
        held.set(bytes.saturating_sub(SMALL_BYTES)).or_else(|error| {
            held.set(0)?;
            let reason = "too little memory is free for this body; retry, send it in parts, or raise --memory";
            Err(Error::new(error.kind, reason))
        })
    }

    pub(crate) fn charge(&self, bytes: usize) -> Result<()> {
        self.0.lock().add_if_large(bytes)
    }

    /// Call before parsing `json` into a tree.
    pub(crate) fn charge_tree(&self, json: &[u8]) -> Result<()> {
        self.charge(weight::of_tree(json)).map_err(|error| {
            let reason = format!(
                "too little memory is free to parse JSON of {} bytes; retry, use smaller requests, or raise --memory",
                json.len()
            );
            Error::new(error.kind, reason)
        })
    }
}

/// Counts an answer that can no longer be refused until it has been sent, however slowly its client reads.
pub(crate) fn until_sent(answer: Bytes, mut memory: Reservation) -> Bytes {
    memory.overdraw(answer.len());
    Bytes::from_owner(Counted { answer, _memory: memory })
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.answer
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
        serde_json::to_writer(self, value).map_err(refusal)
    }

    pub(crate) fn push_pretty(&mut self, value: &impl Serialize) -> Result<()> {
        serde_json::to_writer_pretty(&mut *self, value).map_err(refusal)?;
        self.push(b"\n")
    }

    pub(crate) fn into_bytes(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

fn refusal(error: serde_json::Error) -> Error {
    io::Error::from(error).downcast().unwrap_or_else(|bug| Error::internal(bug.to_string()))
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
