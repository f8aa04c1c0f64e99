//! The process's Prometheus metrics, to which any crate adds its own. Names get the prefix `shardfold_`, counters the
//! suffix `_total`, and labels are escaped.
//!
//! ```text
//! static PACKETS: LazyLock<Counter> = LazyLock::new(|| register("statsd_packets", "Packets read", Counter::default()));
//!
//! on_scrape(&service, |service, scrape| scrape.gauge("statsd_series", "Live series", &[], service.series() as f64));
//! ```

mod meter;
mod scrape;

use std::sync::{Arc, LazyLock};

use parking_lot::RwLock;
use prometheus_client::metrics::histogram::exponential_buckets;
use prometheus_client::registry::{Metric, Registry};

pub use meter::{Meter, Reading, Running};
pub use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
pub use prometheus_client::metrics::counter::Counter;
pub use prometheus_client::metrics::family::Family;
pub use prometheus_client::metrics::gauge::Gauge;
pub use prometheus_client::metrics::histogram::Histogram;
pub use scrape::Scrape;

const PREFIX: &str = "shardfold";

type Reader = Box<dyn Fn(&mut Scrape) + Send + Sync>;

static REGISTRY: LazyLock<RwLock<Registry>> = LazyLock::new(|| RwLock::new(Registry::with_prefix(PREFIX)));
static READERS: RwLock<Vec<Reader>> = RwLock::new(Vec::new());

/// Call once for each name. A [`Family`] keeps every set of labels for good, so label it only from a fixed list.
pub fn register<M: Metric + Clone>(name: &str, help: &str, metric: M) -> M {
    REGISTRY.write().register(name, help, metric.clone());
    metric
}

/// Calls `read` at each scrape for as long as `source` lives. It must not block. This suits labels that users choose.
pub fn on_scrape<T: Send + Sync + 'static>(source: &Arc<T>, read: fn(&T, &mut Scrape)) {
    let source = Arc::downgrade(source);
    READERS.write().push(Box::new(move |scrape| {
        if let Some(source) = source.upgrade() {
            read(&source, scrape);
        }
    }));
}

/// A histogram of seconds, from half a millisecond to about a minute.
pub fn seconds_histogram() -> Histogram {
    Histogram::new(exponential_buckets(0.0005, 2.0, 18))
}

/// Everything that is registered, and what `scrape` already holds, in Prometheus's text format.
pub fn encode(mut scrape: Scrape) -> Result<String, std::fmt::Error> {
    READERS.read().iter().for_each(|read| read(&mut scrape));
    let (mut text, mut scraped) = (String::new(), Registry::with_prefix(PREFIX));
    scraped.register_collector(Box::new(scrape.finish()));
    for registry in [&*REGISTRY.read(), &scraped] {
        prometheus_client::encoding::prometheus_text::encode(&mut text, registry)?;
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_stops_with_its_source_and_its_labels_stay_text() {
        let source = Arc::new("a\"} 1\nb\\".to_owned());
        on_scrape(&source, |tag, scrape| scrape.gauge("tagged", "A test", &[("tag", tag)], 2.0));
        let text = encode(Scrape::default()).unwrap();
        assert!(text.contains(r#"shardfold_tagged{tag="a\"} 1\nb\\"} 2"#), "{text}");
        drop(source);
        assert!(!encode(Scrape::default()).unwrap().contains("shardfold_tagged"));
    }

    #[test]
    fn series_past_the_limit_are_counted_instead_of_shown() {
        let mut scrape = Scrape::default();
        (0..1003).for_each(|number| scrape.counter("many", "A test", &[("number", &number.to_string())], 1.0));
        let text = encode(scrape).unwrap();
        assert_eq!(text.matches("shardfold_many_total{").count(), 1000);
        assert!(text.contains("\nshardfold_dropped_series 3"), "{text}");
    }
}
