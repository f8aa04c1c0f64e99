//! The aggregator on a clock that the tests set, in seconds.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use proptest::prelude::*;
use serde_json::{Value, json};
use shardfold_series::{Record, Sample};

use crate::aggregator::{Aggregator, Closed, points_to_samples, to_notices};
use crate::context::Horizon;
use crate::contexts::SLOT_BYTES;
use crate::loss::Loss;
use crate::notice::Notice;
use crate::settings::Settings;

/// A metric, the second that it is stamped with, and its value.
type Point = (String, i64, f64);

fn aggregator(settings: &str) -> Aggregator {
    Aggregator::new(Arc::new(toml::from_str(settings).unwrap()), 1 << 30)
}

impl Aggregator {
    fn send(&mut self, seconds: i64, lines: &str) -> &mut Self {
        self.receive(lines.as_bytes(), seconds * 1_000);
        self
    }

    fn take(&mut self, seconds: i64, takes_open: bool) -> Vec<Sample> {
        let horizon = Horizon { open: self.settings.window_start(seconds * 1_000), takes_open };
        let (mut closed, mut next) = (Closed::default(), Some(0));
        while let Some(from) = next {
            next = self.flush(from, horizon, &mut closed);
        }
        self.budget.used -= closed.charged_bytes;
        closed.into_samples(self.settings.clone()).collect()
    }

    #[track_caller]
    fn expect(&mut self, seconds: i64, expected: &[(&str, i64, f64)]) -> Vec<Sample> {
        let samples = self.take(seconds, false);
        assert_points(&samples, expected);
        samples
    }

    fn passed_through(&mut self) -> Vec<Sample> {
        points_to_samples(self.points.take().0, self.settings.clone()).collect()
    }

    fn lost(&self) -> Vec<(&'static str, u64)> {
        Loss::ALL.iter().map(|loss| loss.name()).zip(self.losses).filter(|(_, count)| *count > 0).collect()
    }
}

#[track_caller]
fn assert_points(samples: &[Sample], expected: &[(&str, i64, f64)]) {
    let point = |sample: &Sample| (sample.series.metric.to_string(), sample.millis / 1_000, sample.value.unwrap());
    let expected: Vec<Point> = expected.iter().map(|&(metric, time, value)| (metric.into(), time, value)).collect();
    assert_eq!(samples.iter().map(point).collect_vec(), expected);
}

fn fields(record: &impl Record) -> Value {
    use serde::ser::{SerializeMap, Serializer};
    let mut map = serde_json::value::Serializer.serialize_map(None).unwrap();
    record.write_fields(&mut map).unwrap();
    map.end().unwrap()
}

#[test]
fn the_defaults_are_those_of_the_manual() {
    let manual = include_str!("../../../docs/statsd.md").split("```toml\n[statsd]\n").nth(1).unwrap();
    let written: Settings = toml::from_str(&manual.split("```").next().unwrap().replace("[statsd.", "[")).unwrap();
    let defaults = Settings { udp: Some("127.0.0.1:8125".parse().unwrap()), ..Settings::default() };
    assert_eq!(format!("{written:?}"), format!("{defaults:?}"));
}

#[test]
fn bad_settings_are_refused() {
    for (settings, reason) in [
        ("window_duration_seconds = 0", "nonzero"),
        ("context_limit = 0", "nonzero"),
        ("primary_flush_interval = '0s'", "must be from 1ms"),
        ("passthrough_idle_flush_timeout = 'soon'", "as a time value"),
        ("hist_config = ['mode']", "[mode] is not one of"),
        ("hist_config = [1.01]", "from 0 to 1"),
        ("hist_config.statistics = ['-0.1']", "from 0 to 1"),
        ("hist_config.copy_to_distribution_prefix = 'a:'", "printable"),
        ("hist_config.copy = true", "does not support [copy]"),
        ("window = 10", "unknown field"),
    ] {
        let error = toml::from_str::<Settings>(settings).unwrap_err().to_string();
        assert!(error.contains(reason), "{settings}: {error}");
    }
}

#[test]
fn a_counter_is_the_rate_of_its_weighted_values() {
    let samples = aggregator("").send(1_003, "a:1:2|c\na:1|c|@0.5").expect(1_010, &[("a", 1_000, 0.5)]);
    assert_eq!(
        fields(&samples[0]),
        json!({"metric": "a", "entity": "unknown", "value": 0.5, "type": "counter", "count": 5.0})
    );
}

#[test]
fn a_gauge_is_its_last_value_and_a_set_its_size() {
    let lines = "g:5|g\ng:-2|g|@0.5\nplus:1|g\nplus:+3|g\ns:a|s\ns:b|s|@0.1\ns:a|s\nwhole:a:b|s";
    let expected = [("g", 1_000, -2.0), ("plus", 1_000, 3.0), ("s", 1_000, 2.0), ("whole", 1_000, 1.0)];
    let mut aggregator = aggregator("");
    aggregator.send(1_000, lines).expect(1_010, &expected);
    assert_eq!(aggregator.contexts.len(), 0);
    aggregator.expect(1_020, &[]);
}

#[test]
fn a_histogram_gives_its_statistics() {
    for kind in ["h", "ms"] {
        let expected = [("max", 10.0), ("median", 5.0), ("avg", 5.5), ("count", 1.0), ("95percentile", 10.0)]
            .map(|(statistic, value)| (format!("a.{statistic}"), value));
        let expected = expected.each_ref().map(|(metric, value)| (metric.as_str(), 1_000, *value));
        let samples =
            aggregator("").send(1_000, &format!("a:10:9:8:7:6|{kind}\na:1:2:3:4:5|{kind}")).expect(1_010, &expected);
        assert_eq!(fields(&samples[3])["count"], 10.0);
    }
}

#[test]
fn a_histogram_has_fractional_weights_and_its_copy_whole_ones() {
    let settings = "[hist_config]
        statistics = ['sum', 'min', 'count', 0.299, '0.8', 0, 1]
        copy_to_distribution = true
        copy_to_distribution_prefix = 'all.'";
    let expected = [
        ("a.sum", 1_000, 27.0),
        ("a.min", 1_000, 2.0),
        ("a.count", 1_000, 0.4),
        ("a.30percentile", 1_000, 10.0),
        ("a.80percentile", 1_000, 10.0),
        ("a.0percentile", 1_000, 2.0),
        ("a.100percentile", 1_000, 10.0),
        ("all.a", 1_000, 22.0 / 3.0),
    ];
    let samples = aggregator(settings).send(1_000, "a:10|h|@0.4\na:2|h").expect(1_010, &expected);
    assert_eq!(fields(&samples[7])["sketch"], json!({"values": [2.0, 10.0], "counts": [1, 2], "dropped_bits": 0}));
}

#[test]
fn a_distribution_keeps_its_weighted_sketch() {
    let samples = aggregator("").send(1_000, "a:7|d|@0.25|#host:web").expect(1_010, &[("a", 1_000, 7.0)]);
    let sketch = json!({"values": [7.0], "counts": [4], "dropped_bits": 0});
    let expected = json!({"metric": "a", "entity": "web", "value": 7.0, "type": "distribution", "count": 4.0,
        "sum": 28.0, "min": 7.0, "max": 7.0, "sketch": sketch});
    assert_eq!(fields(&samples[0]), expected);
}

#[test]
fn windows_are_aligned_and_half_open_and_only_closed_ones_are_flushed() {
    let mut aggregator = aggregator("");
    aggregator.receive(b"a:1|g", 1_009_999);
    aggregator.expect(1_009, &[]);
    aggregator.send(1_010, "a:2|g").send(1_020, "a:3|g").expect(1_025, &[("a", 1_000, 1.0), ("a", 1_010, 2.0)]);
    aggregator.send(1_026, "c:10|c").expect(1_029, &[]);
    assert_points(&aggregator.take(1_029, true), &[("a", 1_020, 3.0), ("c", 1_020, 1.0)]);
}

#[test]
fn a_context_is_a_name_and_a_set_of_tags() {
    let lines =
        "a:10|c|#x:1,bare\na:10|c|#bare,x:1,x:1,\na:10|c|c:abc|#bare:,x:1|e:it|card:low|new\na:10|c|#x:2\na:10|c";
    let samples =
        aggregator("").send(1_000, lines).expect(1_010, &[("a", 1_000, 3.0), ("a", 1_000, 1.0), ("a", 1_000, 1.0)]);
    assert_eq!(samples.iter().map(|sample| sample.series.tags.to_string()).collect_vec(), ["bare=;x=1", "x=2", ""]);
}

#[test]
fn another_type_replaces_the_values() {
    let mut aggregator = aggregator("");
    aggregator.send(1_000, "a:10|c").expect(1_010, &[("a", 1_000, 1.0)]);
    aggregator.send(1_010, "a:1|h").send(1_020, "a:2|h\na:7|g").expect(1_050, &[("a", 1_020, 7.0)]);
    assert_eq!((aggregator.budget.used, aggregator.contexts.replaced_windows), (SLOT_BYTES, 2));
}

#[test]
fn only_new_contexts_are_dropped_at_the_limit() {
    let mut aggregator = aggregator("context_limit = 2\ncounter_expiry_seconds = 20");
    aggregator.send(1_000, "a:10|c\nb:1|g\nc:1|g\na:10|c").expect(1_010, &[("a", 1_000, 2.0), ("b", 1_000, 1.0)]);
    assert_eq!(aggregator.lost(), [("context_limit", 1)]);
    // The gauge has left its place, and the idle counter has not.
    aggregator.send(1_010, "c:1|g\nd:1|g").expect(1_020, &[("a", 1_010, 0.0), ("c", 1_010, 1.0)]);
    assert_eq!((aggregator.lost(), aggregator.contexts.len()), (vec![("context_limit", 2)], 0));
}

#[test]
fn an_idle_counter_emits_zeros_until_it_expires() {
    let expected = [("a", 1_000, 0.5), ("a", 1_010, 0.0), ("a", 1_020, 0.0)];
    for flushes in [&[1_010, 1_020, 1_030, 1_040][..], &[1_015, 1_030, 1_045], &[2_000]] {
        let mut aggregator = aggregator("counter_expiry_seconds = 20");
        aggregator.send(1_008, "a:5|c");
        assert_points(&flushes.iter().flat_map(|&time| aggregator.take(time, false)).collect_vec(), &expected);
        assert_eq!(aggregator.contexts.len(), 0);
    }
    let mut aggregator = aggregator("counter_expiry_seconds = 0");
    aggregator.send(1_008, "a:5|c").expect(1_050, &expected[..1]);
    assert_eq!(aggregator.contexts.len(), 0);
}

#[test]
fn timestamped_points_pass_through() {
    let mut aggregator = aggregator("context_limit = 1");
    assert_eq!(aggregator.points.millis_left(1_000_000, 1_000), 1_000);
    aggregator.send(1_000, "full:1|g\na:5|c|T503\na:5|c|T503\nb:2|g|T77");
    // Later points do not put off the first.
    aggregator.receive(b"b:3|g|T78", 1_000_900);
    assert_eq!([1_000_900, 1_001_000].map(|now| aggregator.points.millis_left(now, 1_000)), [100, 0]);
    assert_points(&aggregator.passed_through(), &[("a", 503, 0.5), ("a", 503, 0.5), ("b", 77, 2.0), ("b", 78, 3.0)]);
    aggregator.expect(1_010, &[("full", 1_000, 1.0)]);
}

#[test]
fn without_passthrough_only_identical_timestamps_merge() {
    let mut aggregator = aggregator("passthrough_timestamped_metrics = false");
    aggregator.send(1_000, "a:5|c|T504\na:5|c|T503\na:5|c|T1002\na:5|c|T503");
    assert_points(&aggregator.passed_through(), &[]);
    aggregator.expect(1_005, &[("a", 503, 1.0), ("a", 504, 0.5)]);
    aggregator.expect(1_050, &[("a", 1_002, 0.5)]);
}

#[test]
fn a_bad_line_is_counted_by_its_cause_and_spares_its_neighbours() {
    let long = format!("a:1|c|#{}", "x".repeat(9_000));
    for (line, cause) in [
        (&b"a\xff:1|c"[..], "not_utf8"),
        (b"a", "bad_syntax"),
        (b"a:1", "bad_syntax"),
        (b":1|c", "bad_name"),
        ("\u{e9}:1|c|T5".as_bytes(), "bad_name"),
        (b"a:1:x|c", "bad_value"),
        (b"a:1:|c", "bad_value"),
        (b"a:nan|g", "bad_value"),
        (b"a:1e999|h", "bad_value"),
        (b"a:1e308:1e308|c", "bad_value"),
        (b"a:1|c|@-1", "bad_rate"),
        (b"a:|s", "bad_value"),
        (b"a:1|x", "bad_type"),
        (b"a:1|c|@1.5", "bad_rate"),
        (b"a:1|c|@", "bad_rate"),
        (b"a:1|c|T1700000000000", "bad_timestamp"),
        (b"_e{5,4}:Hi|text", "bad_event"),
        (b"_e{2,3}:Hi|text", "bad_event"),
        (b"_e{2,4}:Hi|text|p:urgent", "bad_event"),
        (b"_sc|db|4", "bad_service_check"),
        (long.as_bytes(), "too_long"),
    ] {
        let mut aggregator = aggregator("");
        aggregator.receive(&[b"a:10|c\r\n", line, b"\n\na:20|c\n"].concat(), 1_000_000);
        assert_eq!((aggregator.lost(), aggregator.lines), (vec![(cause, 1)], 3), "{}", line.escape_ascii());
        aggregator.expect(1_010, &[("a", 1_000, 3.0)]);
    }
}

#[test]
fn a_tiny_rate_is_clamped() {
    let expected = 1.0 / 3.845e-9 / 10.0;
    aggregator("")
        .send(1_000, "a:1|c|@1e-20\nb:1|c|@0")
        .expect(1_010, &[("a", 1_000, expected), ("b", 1_000, expected)]);
}

#[test]
fn events_and_service_checks_are_kept_one_by_one() {
    let lines = "_e{3,6}:a|b|x\\ny:z\n_e{2,0}:\u{e9}||d:5|h:web|k:key|p:low|s:git|t:error|#env:prod\n\
        _sc|db|0|#host:h\n_sc|db|2|d:6|h:web|#env:prod|m:down|#since\\nm\\: 5";
    let mut aggregator = aggregator("");
    let notices: Vec<Notice> = to_notices(aggregator.send(1_000, lines).notices.take().0, Arc::default()).collect();
    let stamps = notices.iter().map(|notice| (notice.millis(), notice.tags().to_string())).collect_vec();
    assert_eq!(
        json!(stamps),
        json!([[1_000_000, ""], [5_000, "env=prod"], [1_000_000, "host=h"], [6_000, "env=prod"]])
    );
    let expected = json!([
        {"type": "event", "title": "a|b", "text": "x\ny:z", "priority": "normal", "alert_type": "info", "entity": "unknown"},
        {"type": "event", "title": "\u{e9}", "text": "", "priority": "low", "alert_type": "error", "entity": "web",
            "aggregation_key": "key", "source": "git"},
        {"type": "service_check", "name": "db", "status": 0, "status_name": "ok", "entity": "h"},
        {"type": "service_check", "name": "db", "status": 2, "status_name": "critical", "entity": "web",
            "message": "down|#since\nm: 5"},
    ]);
    assert_eq!(Value::from_iter(notices.iter().map(fields)), expected);
}

#[test]
fn a_flood_stays_within_the_memory_and_stops_no_counter() {
    let mut aggregator = Aggregator::new(Arc::default(), 1 << 20);
    for number in 0..30_000 {
        let group = number % 200;
        aggregator
            .send(1_000, &format!("h{group}:1:2|h\ns{group}:{number}|s\nd{group}:{number}|d\np:1|g|T5\n_sc|db|0"));
        assert!(aggregator.budget.used <= aggregator.budget.limit);
    }
    assert!(matches!(aggregator.lost()[..], [("memory_limit", 50_000..)]));
    let samples = aggregator.send(1_000, "late:10|c").send(1_010, "late:20|c").take(1_020, false);
    assert_points(&samples[samples.len() - 2..], &[("late", 1_000, 1.0), ("late", 1_010, 2.0)]);
}

#[test]
fn a_histogram_fills_the_room_that_it_has() {
    let mut aggregator = Aggregator::new(Arc::default(), 1 << 20);
    aggregator.send(1_000, &"a:1|h\n".repeat(40_000));
    assert_eq!(aggregator.lost(), [("memory_limit", 40_000 - 32_768)]);
}

fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

proptest! {
    #![proptest_config(seeded())]

    /// Each step lets some seconds pass, and then flushes or sends a counter in one of its spellings.
    #[test]
    fn counters_agree_with_a_plain_table(steps in prop::collection::vec((0..15_i64, 0..5_usize, any::<bool>()), 0..80)) {
        let mut aggregator = aggregator("counter_expiry_seconds = 25");
        let (mut now, mut samples, mut expected) = (1_000, Vec::new(), BTreeMap::new());
        for (pause, context, is_reversed) in steps {
            now += pause;
            if context == 0 {
                samples.extend(aggregator.take(now, false));
                continue;
            }
            let tags = if is_reversed { format!("z,n:{context}") } else { format!("n:{context},z") };
            aggregator.send(now, &format!("a:10|c|#{tags}"));
            for (place, window) in (now / 10 * 10..now + 25).step_by(10).enumerate() {
                *expected.entry((format!("n={context};z="), window)).or_insert(0.0) += f64::from(place == 0);
            }
        }
        samples.extend(aggregator.take(now + 100, false));
        let found = samples.iter().map(|own| ((own.series.tags.to_string(), own.millis / 1_000), own.value.unwrap()));
        prop_assert_eq!(found.sorted_by(|a, b| a.0.cmp(&b.0)).collect_vec(), expected.into_iter().collect_vec());
    }

    #[test]
    fn lines_in_one_packet_give_what_they_give_one_by_one(
        lines in prop::collection::vec("[a-f]:[1-9x]\\|(c|c|c|g|h)(\\|#(x,y|y,x|z))?", 0..300),
    ) {
        let [mut together, mut apart] = [(); 2].map(|()| aggregator("context_limit = 12"));
        together.send(1_000, &lines.join("\n"));
        lines.iter().for_each(|line| _ = apart.send(1_000, line));
        prop_assert_eq!((together.take(1_010, false), together.lost()), (apart.take(1_010, false), apart.lost()));
    }

    #[test]
    fn any_lines_are_counted_and_give_all_their_memory_back(
        lines in prop::collection::vec(
            (-12..20_i64, "[ab]:[12](:3)?\\|(c|g|s|h|d)(\\|(#x|@0.3|T99[01]|T1003))*|(_e\\{[0-2],1\\}:|_sc\\|)?[ab1é:|#@T,]{1,12}"),
            0..60,
        ),
    ) {
        let mut aggregator = aggregator("passthrough_timestamped_metrics = false");
        for (place, (offset, line)) in lines.iter().enumerate() {
            aggregator.send(1_000 + offset, line);
            if place % 16 == 15 {
                aggregator.take(1_000 + offset, false);
            }
        }
        aggregator.take(2_000, false);
        aggregator.budget.used -= aggregator.notices.take().1;
        prop_assert_eq!((aggregator.lines, aggregator.contexts.len()), (lines.len() as u64, 0));
        prop_assert_eq!(aggregator.budget.used, aggregator.contexts.places() * SLOT_BYTES);
    }
}
