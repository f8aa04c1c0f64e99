//! Arrival stamps, and the ids that are made from them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use base64::Engine;
use base64::alphabet::Alphabet;
use base64::engine::GeneralPurpose;
use base64::engine::general_purpose::NO_PAD;

/// URL-safe Base64 with its digits in ASCII order, so that ids sort as their stamps do.
const SORTABLE: GeneralPurpose = match Alphabet::new("-0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz")
{
    Ok(alphabet) => GeneralPurpose::new(&alphabet, NO_PAD),
    Err(_) => panic!("the alphabet has 64 distinct digits"),
};

pub(crate) struct Arrivals {
    next: AtomicU64,
    /// Random for each process, so that ids differ even if another node, or a clock set back, repeats a stamp.
    origin: [u8; 7],
}

impl Arrivals {
    pub(crate) fn new() -> Self {
        Self { next: AtomicU64::new(0), origin: rand::random() }
    }

    /// The first of `count` consecutive stamps, all above those given out before.
    pub(crate) fn reserve(&self, count: u64) -> u64 {
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_nanos() as u64);
        self.next.update(Relaxed, Relaxed, |next| next.max(now) + count).max(now)
    }

    /// Twenty characters, like OpenSearch's. Neighbours share their start, which a term dictionary stores once.
    pub(crate) fn id(&self, stamp: u64) -> String {
        let (stamp, mut bytes) = (stamp.to_be_bytes(), [0; 15]);
        bytes[..5].copy_from_slice(&stamp[..5]);
        bytes[5..12].copy_from_slice(&self.origin);
        bytes[12..].copy_from_slice(&stamp[5..]);
        SORTABLE.encode(bytes)
    }
}
