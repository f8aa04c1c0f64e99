//! A cap on the memory of the processes under test.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use crate::support::StopOnDrop;

/// Runs `work`, and gives the peak of each process's memory in MB. One that passes `cap_mb` is killed, and the test
/// fails. Mapped files do not count, since the system takes their pages back.
pub fn with_cap(processes: &[u32], cap_mb: u64, work: impl FnOnce()) -> Vec<u64> {
    let is_done = AtomicBool::new(false);
    let watch = || {
        let mut peaks = vec![0; processes.len()];
        while !is_done.load(SeqCst) {
            for (id, peak) in processes.iter().zip(&mut peaks) {
                *peak = anonymous_mb(*id).unwrap_or(0).max(*peak);
                if *peak > cap_mb {
                    _ = Command::new("sh").arg("-c").arg(format!("kill -KILL {id}")).status();
                    panic!("a node took {peak} MB, more than its cap of {cap_mb}");
                }
            }
            thread::sleep(Duration::from_millis(10));
        }
        peaks
    };
    thread::scope(|scope| {
        let (watcher, stop) = (scope.spawn(watch), StopOnDrop(&is_done));
        work();
        drop(stop);
        watcher.join().unwrap()
    })
}

fn anonymous_mb(process: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?.trim_end_matches("kB").trim();
    Some(kib.parse::<u64>().ok()? * 1024 / 1_000_000)
}
