//! A `date` (which may be date math), its `format`, and the options of a date histogram.

use serde_json::{Value, json};
use shardfold_model::date::{DateFormat, DateMath, Names, Rounding, Zone};
use shardfold_model::json::Object;

use crate::node::{NOW, unless_refused};
use crate::seeds;

/// Beyond this, keys are cut to the range of times.
const UNCUT: u64 = 1 << 61;

pub fn run(case: &Value) {
    let Ok(mut options) = Object::new("case", case) else { return };
    let rounding = unless_refused(Rounding::parse(&mut options));
    let zone = rounding.as_ref().map_or(Zone::UTC, |rounding| rounding.zone.clone());
    let format = case["format"].as_str().map_or(Ok(DateFormat::default()), DateFormat::parse);
    let Some(format) = unless_refused(format) else { return };
    let math = DateMath { format: &format, zone: &zone, now: NOW };
    for millis in [false, true].into_iter().filter_map(|round_up| unless_refused(math.resolve(&case["date"], round_up)))
    {
        for names in [Names::Short, Names::Full] {
            unless_refused(format.read(&format.print_with(millis, &zone, names), &zone));
        }
        let printed = DateFormat::default().print(millis, &zone);
        // As in Java, an offset prints without its seconds.
        if millis.unsigned_abs() < UNCUT && zone.offset_at(millis) % 60_000 == 0 {
            assert_eq!(DateFormat::default().read(&printed, &Zone::UTC), Ok(millis), "{printed}");
        }
        rounding.iter().for_each(|rounding| check_bucket(rounding, millis));
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let formats = include_str!("../../seeds/date_formats.txt").lines().map(|pattern| {
        let date = DateFormat::parse(pattern).expect("the format is valid").print(NOW, &Zone::UTC);
        json!({"date": date, "format": pattern, "calendar_interval": "day"}).to_string()
    });
    seeds::lines(include_str!("../../seeds/dates.ndjson")).chain(formats).map(String::into_bytes).collect()
}

/// An instant lies from its key up to the next, and a key is its own key.
fn check_bucket(rounding: &Rounding, millis: i64) {
    let key = rounding.round(millis);
    let (next, stable_until) = (rounding.next_key(key), rounding.stable_until(millis));
    if [millis, key, next, rounding.offset].iter().all(|time| time.unsigned_abs() < UNCUT) {
        assert!(key <= millis && key < next && millis < stable_until, "{key} {millis} {next} {stable_until}");
        assert_eq!([key, stable_until - 1].map(|time| rounding.round(time)), [key; 2]);
        assert_eq!(rounding.round(next), next);
    }
}
