//! What a node tells of its StatsD: the retained contexts, and metrics.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::MutexGuard;
use serde::Serialize;
use shardfold_metrics::Scrape;
use shardfold_model::pattern::glob_matches;

use crate::Statsd;
use crate::aggregator::PLACES_AT_ONCE;
use crate::line::{Kind, Spelling};
use crate::loss::Loss;
use crate::sockets::kernel_drops;

/// Of the names and tags on one page.
const PAGE_BYTES: usize = 2 << 20;

/// The JSON of `_statsd/contexts`.
#[derive(Debug, Serialize)]
pub struct Listing {
    count: usize,
    context_limit: usize,
    memory_used_bytes: usize,
    memory_bound_bytes: usize,
    contexts: Vec<Listed>,
    /// The `from` of the next page.
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<usize>,
}

#[derive(Debug, Serialize)]
struct Listed {
    name: String,
    tags: Vec<String>,
    r#type: &'static str,
    unflushed_windows: usize,
}

impl Statsd {
    /// Up to `size` contexts whose names fit `pattern`. It blocks while it looks, but lets the sockets be read.
    pub fn contexts(&self, pattern: &str, from: usize, size: usize) -> Listing {
        let (mut contexts, mut bytes, mut next) = (Vec::new(), 0, Some(from));
        'pages: while let Some(start) = next {
            let aggregator = self.aggregator.lock();
            let end = aggregator.contexts.places().min(start.saturating_add(PLACES_AT_ONCE));
            let found = (start..end).filter_map(|place| Some((place, aggregator.contexts.get(place)?)));
            let found: Vec<(usize, Arc<str>, Kind, usize)> =
                found.map(|(place, own)| (place, own.spelling.clone(), own.kind, own.unflushed_windows())).collect();
            next = (end < aggregator.contexts.places()).then_some(end);
            MutexGuard::unlock_fair(aggregator);
            for (place, spelling, kind, unflushed_windows) in found {
                if !glob_matches(pattern, Spelling::of(&spelling).name) {
                    continue;
                }
                if contexts.len() >= size || bytes >= PAGE_BYTES {
                    next = Some(place);
                    break 'pages;
                }
                bytes += spelling.len();
                let (name, tags) = (Spelling::of(&spelling).name, Spelling::of(&spelling).sorted_tags());
                let tag = |(name, value): (&str, &str)| {
                    if value.is_empty() { name.into() } else { format!("{name}:{value}") }
                };
                let tags = tags.into_iter().map(tag).collect();
                contexts.push(Listed { name: name.to_owned(), tags, r#type: kind.name(), unflushed_windows });
            }
        }
        let aggregator = self.aggregator.lock();
        Listing {
            count: aggregator.contexts.len(),
            context_limit: aggregator.contexts.limit,
            memory_used_bytes: aggregator.budget.used,
            memory_bound_bytes: self.memory_bound,
            contexts,
            next,
        }
    }

    pub(crate) fn scrape(&self, scrape: &mut Scrape) {
        let aggregator = self.aggregator.lock();
        let (lines, losses, replaced) = (aggregator.lines, aggregator.losses, aggregator.contexts.replaced_windows);
        let gauges = [
            ("statsd_contexts", "Contexts that are retained", aggregator.contexts.len()),
            ("statsd_context_limit", "The most contexts that are retained", aggregator.contexts.limit),
            ("statsd_memory_used_bytes", "Contexts, their values and waiting lines", aggregator.budget.used),
            ("statsd_memory_bound_bytes", "The most that StatsD holds, with its buffers", self.memory_bound),
        ];
        drop(aggregator);
        for (name, help, value) in gauges {
            scrape.gauge(name, help, &[], value as f64);
        }
        scrape.counter("statsd_lines", "Lines that were read, good or not", &[], lines as f64);
        scrape.counter("statsd_replaced_windows", "Windows that a line of another type replaced", &[], replaced as f64);
        for (loss, count) in Loss::ALL.iter().zip(losses) {
            let (name, help) = match loss.is_malformed() {
                true => ("statsd_malformed_lines", "Lines that could not be understood"),
                false => ("statsd_dropped_lines", "Good lines for which there was no room"),
            };
            scrape.counter(name, help, &[("cause", loss.name())], count as f64);
        }
        if let Some(drops) = self.udp_inode.and_then(kernel_drops) {
            scrape.counter("statsd_dropped_packets", "Packets that found the UDP socket full", &[], drops as f64);
        }
        for sink in [&self.series, &self.notices] {
            for (name, help, count) in [
                ("statsd_stored_documents", "Documents that were stored", &sink.stored),
                ("statsd_lost_documents", "Documents that an index refused for good", &sink.refused),
                ("statsd_failed_writes", "Attempts to store a batch that failed", &sink.failed_writes),
            ] {
                scrape.counter(name, help, &[], count.load(Relaxed) as f64);
            }
        }
    }
}
