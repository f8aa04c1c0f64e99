use serde_json::Value;

use super::point::wkt_body;
use super::{GeoPoint, geohash};
use crate::json::Object;
use crate::{Error, Result};

/// Degrees, edges included. `left` is greater than `right` in a box across the date line.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct BoundingBox {
    pub top: f64,
    pub left: f64,
    pub bottom: f64,
    pub right: f64,
}

impl BoundingBox {
    /// Reads two opposite corners, four edges, or `wkt`. `name` is what errors call the box.
    pub fn parse(name: &str, value: &Value) -> Result<Self> {
        let mut options = Object::new(name, value)?;
        let (mut top, mut left) = (options.optional("top")?, options.optional("left")?);
        let (mut bottom, mut right) = (options.optional("bottom")?, options.optional("right")?);
        for key in ["top_left", "top_right", "bottom_left", "bottom_right"] {
            let Some(corner) = options.optional::<&Value>(key)? else { continue };
            // A geohash stands for its whole cell.
            let area = match corner.as_str().and_then(geohash::bounds) {
                Some(cell) => cell,
                None => GeoPoint::parse(corner).map(|GeoPoint { lat, lon }| Self {
                    top: lat,
                    left: lon,
                    bottom: lat,
                    right: lon,
                })?,
            };
            if key.starts_with("top") {
                top = Some(area.top)
            } else {
                bottom = Some(area.bottom)
            }
            if key.ends_with("left") { left = Some(area.left) } else { right = Some(area.right) }
        }
        if let Some(edges) = options.optional::<&str>("wkt")?.and_then(|text| wkt_body(text, "BBOX")) {
            let mut edges = edges.split(',').map(|edge| edge.trim().parse().ok());
            [left, right, top, bottom] = std::array::from_fn(|_| edges.next().flatten());
        }
        options.finish()?;
        let (Some(top), Some(left), Some(bottom), Some(right)) = (top, left, bottom, right) else {
            return Err(Error::parsing(format!(
                "[{name}] requires two opposite corners, four edges, or a [wkt] like [BBOX (left, right, top, bottom)]"
            )));
        };
        GeoPoint { lat: top, lon: left }.checked()?;
        GeoPoint { lat: bottom, lon: right }.checked()?;
        if top < bottom {
            return Err(Error::illegal_argument(format!("[{name}] has its top [{top}] below its bottom [{bottom}]")));
        }
        Ok(Self { top, left, bottom, right })
    }

    pub fn contains(&self, point: GeoPoint) -> bool {
        let (east_of_left, west_of_right) = (point.lon >= self.left, point.lon <= self.right);
        let within =
            if self.left <= self.right { east_of_left && west_of_right } else { east_of_left || west_of_right };
        within && (self.bottom..=self.top).contains(&point.lat)
    }

    pub(super) fn south_west(self) -> GeoPoint {
        GeoPoint { lat: self.bottom, lon: self.left }
    }
}
