use crate::Result;
use crate::json::choose;

const METERS_PER_UNIT: &[(&str, f64)] = &[
    ("mm", 0.001),
    ("millimeters", 0.001),
    ("cm", 0.01),
    ("centimeters", 0.01),
    ("m", 1.0),
    ("meters", 1.0),
    ("km", 1_000.0),
    ("kilometers", 1_000.0),
    ("in", 0.0254),
    ("inch", 0.0254),
    ("ft", 0.3048),
    ("feet", 0.3048),
    ("yd", 0.9144),
    ("yards", 0.9144),
    ("mi", 1_609.344),
    ("miles", 1_609.344),
    ("NM", 1_852.0),
    ("nmi", 1_852.0),
    ("nauticalmiles", 1_852.0),
];

/// The meters in one `unit`, such as `km` or `miles`.
pub fn meters_per(unit: &str) -> Result<f64> {
    choose(unit, METERS_PER_UNIT)
}

/// The meters in a distance such as `12km`. A bare number is meters.
pub fn parse_distance(text: &str) -> Result<f64> {
    let (number, unit) = text.split_at(text.trim_end_matches(|c: char| c.is_ascii_alphabetic()).len());
    let number = number.trim().parse::<f64>().ok().filter(|number| number.is_finite()).ok_or_else(|| {
        crate::Error::illegal_argument(format!("[{text}] is not a distance; write a number and a unit, such as [12km]"))
    })?;
    Ok(number * if unit.is_empty() { 1.0 } else { meters_per(unit)? })
}
