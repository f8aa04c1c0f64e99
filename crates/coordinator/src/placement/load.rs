//! What this coordinator has seen of a node lately.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Smaller differences in latency count for nothing, so that a quiet cluster keeps to the copies whose caches are warm.
const LATENCY_STEP: Duration = Duration::from_millis(50);
/// A node that is not asked forgets its latency at this rate, so that one slow search does not rule it out for good.
const LATENCY_HALF_LIFE: Duration = Duration::from_secs(5);
const WEIGHT_OF_NEWEST: f64 = 0.2;
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Load(Mutex<Seen>);

/// Counts as work on its node until it is dropped.
pub(super) struct Flight<'a> {
    load: &'a Load,
    shards: u32,
}

struct Seen {
    shards_in_flight: u32,
    latency: Duration,
    measured: Instant,
    /// While the node is silent: when it last failed, or was probed.
    silent: Option<Instant>,
}

impl Load {
    pub fn new() -> Self {
        Self(Mutex::new(Seen { shards_in_flight: 0, latency: Duration::ZERO, measured: Instant::now(), silent: None }))
    }

    pub fn begin(&self, shards: u32) -> Flight<'_> {
        self.0.lock().shards_in_flight += shards;
        Flight { load: self, shards }
    }

    /// In proportion to the wait for one more shard, after `planned` others.
    pub fn cost(&self, planned: u32) -> u64 {
        let seen = self.0.lock();
        let slowness = 1 + seen.recent_latency().div_duration_f64(LATENCY_STEP) as u64;
        (u64::from(seen.shards_in_flight) + u64::from(planned) + 1) * slowness
    }

    pub fn record_latency(&self, latency: Duration) {
        let mut seen = self.0.lock();
        seen.latency = seen.recent_latency().mul_f64(1.0 - WEIGHT_OF_NEWEST) + latency.mul_f64(WEIGHT_OF_NEWEST);
        seen.measured = Instant::now();
    }

    pub fn set_silent(&self, is_silent: bool) {
        self.0.lock().silent = is_silent.then(Instant::now);
    }

    pub fn is_silent(&self) -> bool {
        self.0.lock().silent.is_some()
    }

    /// True for the one caller who should now see whether a silent node answers again.
    pub fn take_probe(&self) -> bool {
        let mut seen = self.0.lock();
        let due = seen.silent.as_mut().filter(|since| since.elapsed() >= PROBE_INTERVAL);
        due.map(|since| *since = Instant::now()).is_some()
    }
}

impl Seen {
    fn recent_latency(&self) -> Duration {
        self.latency.mul_f64(0.5_f64.powf(self.measured.elapsed().div_duration_f64(LATENCY_HALF_LIFE)))
    }
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        self.load.0.lock().shards_in_flight -= self.shards;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_in_flight_costs_until_it_ends() {
        let load = Load::new();
        let flight = load.begin(3);
        assert_eq!((load.cost(0), load.cost(2)), (4, 6));
        drop(flight);
        assert_eq!(load.cost(0), 1);
    }

    #[test]
    fn only_a_large_latency_costs() {
        let (quick, slow) = (Load::new(), Load::new());
        quick.record_latency(Duration::from_millis(30));
        slow.record_latency(Duration::from_hours(1));
        assert_eq!(quick.cost(0), 1);
        assert!(slow.cost(0) > quick.cost(1));
    }
}
