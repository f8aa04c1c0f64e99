use proptest::prelude::*;
use serde_json::{Value, json};

use super::calendar::Date;
use super::layout::{self, Dialect};
use super::*;
use crate::json::Object;

/// Zones, each with an instant at which its offset changes in some awkward way.
const CHANGES: &[(&str, &str)] = &[
    ("America/New_York", "2024-03-10T07:00Z"),
    ("America/New_York", "1969-10-26T06:00Z"),
    ("Australia/Lord_Howe", "2023-04-01T15:00Z"),
    ("Australia/Lord_Howe", "2023-09-30T15:30Z"),
    ("America/Sao_Paulo", "2017-10-15T03:00Z"),
    ("America/Havana", "2023-11-05T05:00Z"),
    ("America/St_Johns", "2006-10-29T02:31Z"),
    ("Pacific/Apia", "2011-12-30T10:00Z"),
    ("Pacific/Chatham", "2023-04-01T14:00Z"),
    ("-03:30", "1970-01-01T00:00Z"),
];

fn at(text: &str) -> i64 {
    DateFormat::default().read(text, &Zone::UTC).unwrap()
}

fn rounding(options: &Value) -> Rounding {
    Rounding::parse(&mut Object::new("date_histogram", options).unwrap()).unwrap()
}

fn keys(options: Value, from: &str, count: usize) -> Vec<String> {
    let (rounding, format) = (rounding(&options), DateFormat::parse("MM-dd HH:mmXXX").unwrap());
    let keys = std::iter::successors(Some(rounding.round(at(from))), |&key| Some(rounding.next_key(key)));
    keys.take(count).map(|key| format.print(key, &rounding.zone)).collect()
}

/// A rounding, and an instant near a change of its zone.
fn near_a_change() -> impl Strategy<Value = (Rounding, i64)> {
    let intervals = ["minute", "hour", "day", "week", "month", "quarter", "year", "43m", "30m", "2h", "24h", "400d"];
    let choices = (prop::sample::select(CHANGES), prop::sample::select(intervals.to_vec()));
    (choices, prop::sample::select(vec![0, 6 * HOUR, -90 * MINUTE]), -4 * HOUR..4 * HOUR).prop_map(
        |(((zone, change), interval), offset, distance)| {
            let rounding = rounding(&json!({"interval": interval, "time_zone": zone, "offset": offset}));
            (rounding, at(change) + offset + distance)
        },
    )
}

#[test]
fn buckets_follow_the_wall_clock_through_its_changes() {
    assert_eq!(
        keys(json!({"fixed_interval": "43m", "time_zone": "America/New_York"}), "2024-03-10T06:50Z", 3),
        ["03-10 01:32-05:00", "03-10 03:00-04:00", "03-10 03:41-04:00"]
    );
    assert_eq!(
        keys(json!({"calendar_interval": "hour", "time_zone": "Europe/Paris"}), "2022-10-30T00:30Z", 3),
        ["10-30 02:00+02:00", "10-30 02:00+01:00", "10-30 03:00+01:00"]
    );
    assert_eq!(
        keys(json!({"calendar_interval": "hour", "time_zone": "Australia/Lord_Howe"}), "2023-04-01T15:10Z", 2),
        ["04-02 01:00+11:00", "04-02 02:00+10:30"]
    );
    assert_eq!(
        keys(json!({"calendar_interval": "day", "time_zone": "America/Sao_Paulo"}), "2017-10-15T12:00Z", 2),
        ["10-15 01:00-02:00", "10-16 00:00-02:00"]
    );
    assert_eq!(keys(json!({"interval": "1w"}), "1969-12-28T23:59Z", 2), ["12-22 00:00Z", "12-29 00:00Z"]);
}

#[test]
fn a_zone_may_be_any_spelling_of_an_offset() {
    for zone in [json!("+01:00"), json!("+0100"), json!("+01"), json!("UTC+1"), json!(1)] {
        assert_eq!(rounding(&json!({"interval": "day", "time_zone": zone})).round(0), -HOUR, "{zone}");
    }
}

#[test]
fn an_interval_must_be_one_and_positive() {
    for options in [
        json!({}),
        json!({"fixed_interval": "0s"}),
        json!({"fixed_interval": "1M"}),
        json!({"fixed_interval": "1.5h"}),
        json!({"calendar_interval": "2d"}),
        json!({"calendar_interval": "day", "fixed_interval": "1d"}),
        json!({"interval": "day", "time_zone": "Mars/Olympus"}),
    ] {
        assert!(Rounding::parse(&mut Object::new("h", &options).unwrap()).is_err(), "{options}");
    }
}

#[test]
fn formats_read_what_they_print() {
    let zone = Zone::parse("America/St_Johns").unwrap();
    for (pattern, text) in [
        ("strict_date_optional_time", "2024-03-09T07:32:00.000-03:30"),
        ("basic_date_time_no_millis", "20240309T073200-03:30"),
        ("week_date_time", "2024-W10-6T07:32:00.000-03:30"),
        ("ordinal_date_time_no_millis", "2024-069T07:32:00-03:30"),
        ("epoch_second", "1709982120"),
        ("dd/MMM/yyyy:HH:mm:ss Z", "09/Mar/2024:07:32:00 -0330"),
        ("EEE, d MMM yy h:mm a", "Sat, 9 Mar 24 7:32 AM"),
        ("yyyyMMddHHmmssSSS", "20240309073200000"),
        ("yyyy-MM-dd[ 'at' HH:mm] VV", "2024-03-09 at 07:32 America/St_Johns"),
    ] {
        let format = DateFormat::parse(pattern).unwrap();
        assert_eq!(format.print(1_709_982_120_000, &zone), text);
        assert_eq!(format.read(text, &zone), Ok(1_709_982_120_000), "{pattern}");
    }
}

#[test]
fn the_default_format_tells_years_from_milliseconds() {
    assert_eq!(at("2024"), 1_704_067_200_000);
    assert_eq!(at("12345"), 12_345);
    assert_eq!(at("-1.5"), -2);
    assert_eq!(at("-136800000"), -136_800_000);
    assert_eq!(at("-12345-01-01"), -451_737_734_400_000);
    for text in ["", "2024-1-1", "2024-02-30", "2024-01-01T24:00", "2024-01-01Z", "1.6e12"] {
        assert!(DateFormat::default().read(text, &Zone::UTC).is_err(), "{text}");
    }
}

#[test]
fn date_math_moves_the_wall_clock_and_rounds_either_way() {
    let (format, zone) = (DateFormat::default(), Zone::parse("America/New_York").unwrap());
    let math = DateMath { format: &format, zone: &zone, now: at("2024-03-10T16:00Z") };
    for (text, round_up, expected) in [
        ("now-1d", false, "2024-03-09T17:00Z"),
        ("now-24h", false, "2024-03-09T16:00Z"),
        ("now/d", false, "2024-03-10T05:00Z"),
        ("now/d", true, "2024-03-11T03:59:59.999Z"),
        ("2024-01-31||+1M", true, "2024-02-29T05:00Z"),
        ("2024-02", true, "2024-02-02T04:59:59.999Z"),
        ("2024-03-10T02:30", false, "2024-03-10T07:30Z"),
    ] {
        assert_eq!(math.resolve(&json!(text), round_up), Ok(at(expected)), "{text}");
    }
    for text in ["now+", "now+1", "now/2d", "now+1é", "now+2147483647y"] {
        assert!(math.resolve(&json!(text), false).is_err(), "{text}");
    }
}

proptest! {
    #![proptest_config(crate::seeded_cases(1_000))]

    #[test]
    fn a_key_rounds_to_itself((rounding, instant) in near_a_change()) {
        let key = rounding.round(instant);
        prop_assert!(key <= instant);
        prop_assert_eq!(rounding.round(key), key);
    }

    #[test]
    fn the_key_holds_until_the_stable_instant((rounding, instant) in near_a_change(), part in 0.0..1.0) {
        let end = rounding.stable_until(instant);
        prop_assert!(end > instant);
        for other in [end - 1, instant + ((end - instant) as f64 * part) as i64] {
            prop_assert_eq!(rounding.round(other), rounding.round(instant));
        }
    }

    #[test]
    fn next_key_steps_through_exactly_the_keys((rounding, instant) in near_a_change()) {
        let key = rounding.round(instant);
        let (before, next) = (rounding.round(key - 1), rounding.next_key(key));
        prop_assert!(next > key && rounding.round(next) == next);
        // Where the clock goes back over midnight, an earlier key returns for a while, but never a new one.
        prop_assert!(rounding.round(next - 1) <= key);
        prop_assert!(std::iter::successors(Some(before), |&key| Some(rounding.next_key(key))).take(3).any(|other| other == key));
    }

    #[test]
    fn extreme_dates_do_not_panic(
        (rounding, _) in near_a_change(),
        instant in prop_oneof![any::<i64>(), i64::MIN..i64::MIN + DAY, i64::MAX - DAY..=i64::MAX],
        offset in prop_oneof![Just(0), any::<i64>()],
    ) {
        let rounding = Rounding { offset, ..rounding };
        let key = rounding.round(instant);
        prop_assert!(rounding.next_key(key) > key || key == i64::MAX);
        prop_assert!(DateFormat::default().print(key, &rounding.zone).contains('T'));
    }

    #[test]
    fn the_calendar_agrees_with_jiff(days in -4_000_000..2_900_000_i64) {
        let expected = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::from_millisecond(days * DAY).unwrap()).date();
        let date = Date::from_epoch_days(days);
        prop_assert_eq!(Some(date), Date::checked(expected.year().into(), expected.month().into(), expected.day().into()));
        prop_assert_eq!(date.epoch_days(), days);
        prop_assert_eq!(calendar::iso_week(days).1, i64::from(expected.iso_week_date().week()));
    }

    #[test]
    fn the_timestamp_path_agrees_with_the_layout(
        text in "[0-9]{4}-[01][0-9]-[0-3][0-9]T[0-2][0-9]:[0-6][0-9]:[0-6][0-9](\\.[0-9]{3})?Z"
    ) {
        let items = layout::compile(named::find("iso8601").unwrap().read, Dialect::Strict).unwrap();
        prop_assert_eq!(read::utc_timestamp(text.as_bytes()), read::read(&items, &text, &Zone::UTC, false));
    }
}
