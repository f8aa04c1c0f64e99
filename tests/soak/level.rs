//! Tells a series that stays level from one that grows.

const ALLOWED_RISE: f64 = 0.1;

/// How high a series goes in its second third and in its last. The first is for warming up.
pub struct Trend {
    pub before: f64,
    pub after: f64,
}

impl Trend {
    pub fn of(samples: &[f64]) -> Self {
        let third = samples.len() / 3;
        Self { before: high(&samples[third..2 * third]), after: high(&samples[2 * third..]) }
    }

    pub fn is_level(&self, noise: f64) -> bool {
        self.after <= self.before * (1.0 + ALLOWED_RISE) + noise
    }
}

/// The 90th percentile, which is near the top of a sawtooth and leaves out a spike.
fn high(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() * 9 / 10]
}

#[test]
fn leaks_are_told_from_warming_up_sawteeth_and_spikes() {
    let is_level = |at_minute: fn(f64) -> f64| {
        Trend::of(&(0..360).map(|sample| at_minute(f64::from(sample) / 12.0)).collect::<Vec<_>>()).is_level(8.0)
    };
    assert!(is_level(|_| 0.0));
    assert!(is_level(|minute| 20.0 * minute.min(12.0)));
    assert!(is_level(|minute| 10.0 * if minute < 20.0 { minute } else { minute - 10.0 }));
    assert!(is_level(|minute| if (25.0..25.5).contains(&minute) { 900.0 } else { 100.0 }));

    assert!(!is_level(|minute| 100.0 + 3.0 * minute));
    assert!(!is_level(|minute| 100.0 + 5.0 * minute + 10.0 * (minute % 5.0)));
    assert!(!is_level(|minute| if minute < 26.0 { 100.0 } else { 150.0 }));
    assert!(!is_level(|minute| 30.0 + 2.0 * minute));
}
