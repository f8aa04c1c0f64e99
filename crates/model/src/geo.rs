//! Points on the globe.

use serde_json::Value;

use crate::Result;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GeoPoint {
    pub lat: f64,
    pub lon: f64,
}

impl GeoPoint {
    /// Reads `{"lat", "lon"}`, `[lon, lat]`, `"lat,lon"`, a geohash, GeoJSON or WKT.
    pub fn parse(value: &Value) -> Result<Self> {
        todo!("{value}")
    }

    /// Latitude in the high 32 bits and longitude in the low ones, quantised as OpenSearch does.
    pub fn pack(self) -> i64 {
        todo!()
    }

    pub fn unpack(packed: i64) -> Self {
        todo!("{packed}")
    }

    pub fn meters_to(self, other: Self) -> f64 {
        todo!("{other:?}")
    }
}

/// The meters in one `unit`, such as `km` or `miles`.
pub fn meters_per(unit: &str) -> Result<f64> {
    todo!("{unit}")
}
