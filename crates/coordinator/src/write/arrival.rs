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

/// A stamp is a tick of about a microsecond, followed by the ordinal of its node.
const ORDINAL_BITS: u32 = 10;

pub(crate) struct Arrivals {
    next_tick: AtomicU64,
    /// Random for each process, so that ids differ even if a clock that was set back repeats a stamp.
    origin: [u8; 7],
}

impl Arrivals {
    pub(crate) fn new() -> Self {
        Self { next_tick: AtomicU64::new(0), origin: rand::random() }
    }

    /// Rising stamps close to the time in nanoseconds, above all that were given out before, and unlike any of another
    /// member's.
    pub(crate) fn reserve(&self, count: u64, ordinal: u16) -> impl Iterator<Item = u64> + use<> {
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_nanos() as u64) >> ORDINAL_BITS;
        let first = self.next_tick.update(Relaxed, Relaxed, |next| next.max(now) + count).max(now);
        (first..first + count).map(move |tick| tick << ORDINAL_BITS | (u64::from(ordinal) % (1 << ORDINAL_BITS)))
    }

    /// Twenty characters, like OpenSearch's. Neighbours share their start, which a term dictionary stores once.
    pub(crate) fn id(&self, stamp: u64) -> String {
        let (stamp, mut bytes) = ((stamp >> ORDINAL_BITS).to_be_bytes(), [0; 15]);
        bytes[..5].copy_from_slice(&stamp[..5]);
        bytes[5..12].copy_from_slice(&self.origin);
        bytes[12..].copy_from_slice(&stamp[5..]);
        SORTABLE.encode(bytes)
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn stamps_and_ids_rise_and_differ_between_nodes() {
        let nodes = [Arrivals::new(), Arrivals::new()];
        let stamps = |node: usize| (0..3).flat_map(|_| nodes[node].reserve(50_000, node as u16)).collect_vec();
        let (first, second) = (stamps(0), stamps(1));
        assert!(first.iter().chain(&second).all_unique());
        assert!(first.iter().tuple_windows().all(|(a, b)| a < b && nodes[0].id(*a) < nodes[0].id(*b)));
    }
}
