//! Lets many rules that wake at the same moment share one piece of work.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use shardfold_model::Result;

const KEPT_FOR: Duration = Duration::from_secs(5);

/// The latest outcome for each key, with the time `T` at which its work began.
pub struct Shared<K, T, V>(Mutex<HashMap<K, LastUsed<Slot<T, V>>>>);

type LastUsed<T> = (Instant, T);
/// Has when the work ended, when it began, and its outcome.
type Slot<T, V> = Arc<tokio::sync::Mutex<Option<(Instant, T, Result<V>)>>>;

impl<K: Eq + Hash, T: Ord + Copy, V: Clone> Shared<K, T, V> {
    /// The outcome of work that began at `earliest` or later. A failure is shared with those that waited for it.
    pub async fn since(
        &self,
        key: K,
        earliest: T,
        now: impl Fn() -> T,
        work: impl Future<Output = Result<V>>,
    ) -> Result<V> {
        let (asked, slot) = (Instant::now(), self.slot(key));
        let mut latest = slot.lock().await;
        match &*latest {
            Some((_, began, Ok(value))) if *began >= earliest => Ok(value.clone()),
            Some((ended, _, Err(error))) if *ended >= asked => Err(error.clone()),
            _ => {
                let (began, outcome) = (now(), work.await);
                latest.insert((Instant::now(), began, outcome)).2.clone()
            }
        }
    }

    fn slot(&self, key: K) -> Slot<T, V> {
        let (mut slots, now) = (self.0.lock(), Instant::now());
        if !slots.contains_key(&key) {
            slots.retain(|_, (used, slot)| now - *used < KEPT_FOR || Arc::strong_count(slot) > 1);
        }
        let (used, slot) = slots.entry(key).or_insert_with(|| (now, Slot::default()));
        *used = now;
        slot.clone()
    }
}

impl<K, T, V> Default for Shared<K, T, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}
