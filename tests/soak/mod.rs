//! Mixed load on three nodes with every feature on. `SHARDFOLD_SOAK_SECONDS` sets its length.

mod accounts;
mod backups;
mod events;
mod level;
mod queries;
mod site;
mod statsd;
mod usage;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{env, thread};

use crate::support::{StopOnDrop, announce};
use site::Site;
use usage::Usage;

const SHORT_SECONDS: u64 = 4;
/// Logs and etcd's history grow for 20 minutes by design, so only a run this long shows whether use is level.
const JUDGED_LENGTH: Duration = Duration::from_mins(30);

/// One kind of client, which keeps its own account of what it has sent.
trait Activity: Send {
    /// From the start of one step to that of the next, unless the cluster is slower.
    fn period(&self) -> Duration;

    fn step(&mut self, site: &Site, number: u64);

    /// Once all activities have stopped. Says what it found right.
    fn check(&mut self, site: &Site) -> String;
}

#[test]
fn under_mixed_load_use_stays_level_and_counts_come_out_right() {
    let seconds = env::var("SHARDFOLD_SOAK_SECONDS").map_or(SHORT_SECONDS, |seconds| seconds.parse().unwrap());
    let length = Duration::from_secs(seconds);
    let Some(site) = Site::start() else { return };
    let mut activities: [Box<dyn Activity>; _] = [
        Box::new(events::Events::prepare(&site)),
        Box::new(accounts::Accounts::prepare(&site)),
        Box::new(queries::Queries::default()),
        Box::new(statsd::Statsd::default()),
        Box::new(backups::Backups::prepare(&site)),
        Box::new(Usage::new(length >= JUDGED_LENGTH)),
    ];
    site.cluster.wait_until_green();

    let (end, has_ended) = (Instant::now() + length, AtomicBool::new(false));
    thread::scope(|scope| {
        for activity in &mut activities {
            scope.spawn(|| repeat(activity.as_mut(), &site, end, &has_ended));
        }
    });
    activities.iter_mut().for_each(|activity| announce(&format!("soak: {}", activity.check(&site))));
    site.check_at_rest();
}

/// The first activity that ends, also by a failure, ends the others.
fn repeat(activity: &mut dyn Activity, site: &Site, end: Instant, has_ended: &AtomicBool) {
    let _stop = StopOnDrop(has_ended);
    for number in 0.. {
        let next = end.min(Instant::now() + activity.period());
        activity.step(site, number);
        thread::sleep(next.saturating_duration_since(Instant::now()));
        if has_ended.load(SeqCst) || next == end {
            break;
        }
    }
}
