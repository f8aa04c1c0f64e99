//! Points on the globe.

mod bounding_box;
mod distance;
pub mod geohash;
pub mod geotile;
mod point;
#[cfg(test)]
mod tests;

pub use bounding_box::BoundingBox;
pub use distance::{meters_per, parse_distance};
pub use point::{EARTH_MEAN_RADIUS_METERS, GeoPoint};
