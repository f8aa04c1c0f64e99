//! The coordinator's time and bytes per shard, as the number of shards grows.
//!
//! `cargo bench --bench coordinator -- [ROWS_PER_SHARD]`. The time is one core's, and leaves out the transport.

mod support;

use std::time::Instant;

use anyhow::Result;
use support::{MemoryShard, Recording, events, is_timed, reduce_cases};

const RUNS: usize = 9;

fn main() -> Result<()> {
    let (shard_counts, default_rows) =
        if is_timed() { (&[1, 4, 16, 100, 400, 1_000][..], 20_000) } else { (&[1, 8][..], 1_000) };
    let rows = std::env::args().skip(1).find_map(|argument| argument.parse().ok()).unwrap_or(default_rows);
    let mut lines = Vec::new();
    for &count in shard_counts {
        let shards =
            (0..count).map(|shard| MemoryShard::new(events(shard, count, rows))).collect::<Result<Vec<_>, _>>()?;
        for (place, (name, aggs)) in reduce_cases().into_iter().enumerate() {
            let figures = measure(&Recording::new(&aggs, &shards)?, shards.len())?;
            lines.push((place, format!("| `{name}` | {count} | {figures} |")));
        }
    }
    lines.sort_by_key(|(place, _)| *place);
    println!("| {rows} rows a shard | Shards | Rounds | ms | µs a shard | Bytes to a shard | Bytes from a shard |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    lines.iter().for_each(|(_, line)| println!("{line}"));
    Ok(())
}

fn measure(recording: &Recording, shards: usize) -> Result<String> {
    let (_, sent) = recording.replay()?;
    let time = |_| {
        let start = Instant::now();
        recording.replay().map(|_| start.elapsed())
    };
    let mut times = (0..RUNS).map(time).collect::<Result<Vec<_>>>()?;
    times.sort();
    let millis = times[RUNS / 2].as_secs_f64() * 1e3;
    let received = recording.rounds.iter().flatten().map(Vec::len).sum::<usize>() / shards;
    Ok(format!("{} | {millis:.2} | {:.1} | {sent} | {received}", recording.rounds.len(), millis * 1e3 / shards as f64))
}
