//! The fuzz target for lines.

use std::sync::Arc;

use serde::Serializer;
use serde::ser::SerializeMap;
use shardfold_cluster::IndexSpec;
use shardfold_model::document::{self, Parsed};
use shardfold_model::mapping::Mapping;
use shardfold_series::{Record, Tags};

use crate::Settings;
use crate::aggregator::{Aggregator, Closed, points_to_samples, to_notices};
use crate::context::Horizon;
use crate::contexts::SLOT_BYTES;
use crate::notice::Notice;

const MEMORY_BYTES: usize = 64 << 10;
const START_SECONDS: i64 = 1_700_000_000;

thread_local! {
    static SAMPLES: Mapping = mapping_of(shardfold_series::series_index());
    static NOTICES: Mapping = mapping_of(Notice::index());
}

/// Empty lines part the datagrams, which arrive a few seconds apart. The indices must take whatever is not counted as
/// lost, and all the memory must come back.
pub fn lines(bytes: &[u8]) {
    let passthrough_timestamped_metrics = bytes.len().is_multiple_of(2);
    let settings = Settings { passthrough_timestamped_metrics, counter_expiry_seconds: 30, ..Settings::default() };
    let (mut aggregator, mut seconds) = (Aggregator::new(Arc::new(settings), MEMORY_BYTES), START_SECONDS);
    for datagram in memchr::memmem::find_iter(bytes, b"\n\n")
        .chain([bytes.len()])
        .scan(0, |start, end| Some(&bytes[std::mem::replace(start, end)..end]))
    {
        aggregator.receive(datagram, seconds * 1_000);
        seconds += 4;
        flush(&mut aggregator, seconds, false);
    }
    flush(&mut aggregator, seconds + 100, true);
    assert!(aggregator.losses.iter().sum::<u64>() <= aggregator.lines);
    assert_eq!(aggregator.contexts.len(), 0);
    assert_eq!(aggregator.budget.used, aggregator.contexts.places() * SLOT_BYTES);
}

fn flush(aggregator: &mut Aggregator, seconds: i64, takes_open: bool) {
    let settings = aggregator.settings.clone();
    let horizon = Horizon { open: settings.window_start(seconds * 1_000), takes_open };
    let (mut closed, mut next) = (Closed::default(), Some(0));
    while let Some(from) = next {
        next = aggregator.flush(from, horizon, &mut closed);
    }
    let ((points, point_bytes), (notices, notice_bytes)) = (aggregator.points.take(), aggregator.notices.take());
    aggregator.budget.used -= closed.charged_bytes + point_bytes + notice_bytes;
    for sample in closed.into_samples(settings.clone()).chain(points_to_samples(points, settings.clone())) {
        sample.check().expect("a sample is valid");
        SAMPLES.with(|mapping| check_indexable(&sample, mapping));
    }
    to_notices(notices, settings).for_each(|notice| NOTICES.with(|mapping| check_indexable(&notice, mapping)));
}

fn check_indexable(record: &impl Record, mapping: &Mapping) {
    let mut serializer = serde_json::Serializer::new(Vec::new());
    let mut map = serializer.serialize_map(None).expect("JSON is written to memory");
    record.write_fields(&mut map).and_then(|()| map.end()).expect("JSON is written to memory");
    assert!(matches!(document::parse(mapping, "1", &serializer.into_inner()), Ok(Parsed::Complete(_))));
    assert_eq!(Tags::parse(&record.tags().to_string()).as_ref(), Ok(record.tags()));
}

fn mapping_of(spec: shardfold_model::Result<IndexSpec>) -> Mapping {
    spec.and_then(|spec| Mapping::parse(&spec.mappings.into())).expect("our own mappings are valid")
}
