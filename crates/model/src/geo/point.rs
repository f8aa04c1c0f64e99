use serde_json::Value;

use super::geohash;
use crate::json::{FromJson, excerpt};
use crate::{Error, Result};

pub const EARTH_MEAN_RADIUS_METERS: f64 = 6_371_008.771_4;
const LAT_STEP: f64 = 180.0 / (1_u64 << 32) as f64;
const LON_STEP: f64 = 360.0 / (1_u64 << 32) as f64;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GeoPoint {
    pub lat: f64,
    pub lon: f64,
}

impl GeoPoint {
    /// Reads `{"lat", "lon"}`, `[lon, lat]`, `"lat,lon"`, a geohash, GeoJSON or WKT.
    pub fn parse(value: &Value) -> Result<Self> {
        Self::parse_unchecked(value)?.checked()
    }

    /// Latitude in the high 32 bits and longitude in the low ones, quantised as OpenSearch does.
    pub fn pack(self) -> i64 {
        // The casts saturate, which puts 90 and 180 degrees in the last step.
        let (lat, lon) = ((self.lat / LAT_STEP).floor() as i32, (self.lon / LON_STEP).floor() as i32);
        i64::from(lat) << 32 | i64::from(lon.cast_unsigned())
    }

    #[inline]
    pub fn unpack(packed: i64) -> Self {
        Self { lat: f64::from((packed >> 32) as i32) * LAT_STEP, lon: f64::from(packed as i32) * LON_STEP }
    }

    /// Along a great circle.
    pub fn meters_to(self, other: Self) -> f64 {
        let haversine = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
        let shrink = self.lat.to_radians().cos() * other.lat.to_radians().cos();
        let arc = haversine(self.lat - other.lat) + shrink * haversine(self.lon - other.lon);
        2.0 * EARTH_MEAN_RADIUS_METERS * arc.sqrt().min(1.0).asin()
    }

    pub(crate) fn parse_unchecked(value: &Value) -> Result<Self> {
        Self::read(value).ok_or_else(|| {
            Error::parsing(format!(
                "{} is not a point; write {{\"lat\": 52.4, \"lon\": 4.9}}, [4.9, 52.4], \"52.4,4.9\" or a geohash",
                excerpt(value)
            ))
        })
    }

    pub(crate) fn checked(self) -> Result<Self> {
        for (name, degrees, limit) in [("latitude", self.lat, 90.0), ("longitude", self.lon, 180.0)] {
            if !(-limit..=limit).contains(&degrees) {
                return Err(Error::illegal_argument(format!(
                    "illegal {name} value [{degrees}]; it must be from -{limit} to {limit}"
                )));
            }
        }
        Ok(self)
    }

    /// The same place with its coordinates in range, going over a pole if need be.
    pub(crate) fn wrapped(self) -> Self {
        let centred =
            |degrees: f64| if degrees.abs() <= 180.0 { degrees } else { 180.0 - (180.0 - degrees).rem_euclid(360.0) };
        match centred(self.lat) {
            lat if lat.abs() > 90.0 => Self { lat: 180_f64.copysign(lat) - lat, lon: centred(self.lon + 180.0) },
            lat => Self { lat, lon: centred(self.lon) },
        }
    }

    fn read(value: &Value) -> Option<Self> {
        match value {
            Value::String(text) => Self::read_text(text.trim()),
            Value::Array(numbers) => Self::from_lon_lat(numbers.iter().map(Value::as_f64)),
            Value::Object(entries) => match (entries.len(), entries.get("lat"), entries.get("type")) {
                (1, ..) => Some(geohash::bounds(entries.get("geohash")?.as_str()?)?.south_west()),
                (2, Some(lat), _) => {
                    Some(Self { lat: f64::from_json(lat)?, lon: f64::from_json(entries.get("lon")?)? })
                }
                (2, _, Some(Value::String(shape))) if shape.eq_ignore_ascii_case("point") => {
                    Self::read(entries.get("coordinates").filter(|coordinates| coordinates.is_array())?)
                }
                _ => None,
            },
            _ => None,
        }
    }

    fn read_text(text: &str) -> Option<Self> {
        if let Some(coordinates) = wkt_body(text, "POINT") {
            return Self::from_lon_lat(coordinates.split_whitespace().map(|number| number.parse().ok()));
        }
        if !text.contains(',') {
            return Some(geohash::bounds(text)?.south_west());
        }
        let swapped = Self::from_lon_lat(text.split(',').map(|number| number.trim().parse().ok()))?;
        Some(Self { lat: swapped.lon, lon: swapped.lat })
    }

    /// A third number is a height, and is dropped.
    fn from_lon_lat(numbers: impl Iterator<Item = Option<f64>>) -> Option<Self> {
        match numbers.take(4).collect::<Option<Vec<_>>>()?[..] {
            [lon, lat] | [lon, lat, _] => Some(Self { lat, lon }),
            _ => None,
        }
    }
}

/// What stands between the brackets of `SHAPE (…)`.
pub(super) fn wkt_body<'a>(text: &'a str, shape: &str) -> Option<&'a str> {
    let (name, rest) = text.split_once('(')?;
    rest.trim_end().strip_suffix(')').filter(|_| name.trim().eq_ignore_ascii_case(shape))
}
