//! Tests wait for conditions, never for fixed times.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

/// Only something that hangs takes this long.
const PATIENCE: Duration = Duration::from_secs(180);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Repeats `attempt` until it succeeds. A test that runs out of patience shows the last error.
#[track_caller]
pub fn wait_for<T, E: Display>(what: &str, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let (started, mut pause) = (Instant::now(), Duration::from_millis(2));
    loop {
        match attempt() {
            Ok(outcome) => return outcome,
            Err(last) => assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}: {last}"),
        }
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 3 / 2);
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()).ok_or("it never came about"));
}

/// Tells scoped threads to stop also when the test panics, since their scope waits for them.
pub struct StopOnDrop<'a>(pub &'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}
