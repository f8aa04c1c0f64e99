//! Map tiles: the Web Mercator square, cut into `2^zoom` columns from the west and as many rows from the north.

use std::f64::consts::PI;

pub const MAX_ZOOM: u32 = 29;

#[inline]
pub fn column(lon: f64, zoom: u32) -> u32 {
    tile_at((lon + 180.0) / 360.0, zoom)
}

/// Points beyond the square, near the poles, fall into its first and last rows.
#[inline]
pub fn row(lat: f64, zoom: u32) -> u32 {
    let sine = lat.to_radians().sin();
    tile_at(0.5 - ((1.0 + sine) / (1.0 - sine)).ln() / (4.0 * PI), zoom)
}

/// The number of a tile. Those of one zoom sort by column and then by row.
#[inline]
pub fn join(column: u32, row: u32, zoom: u32) -> u64 {
    u64::from(column) << zoom | u64::from(row)
}

/// `zoom/column/row`.
pub fn to_text(cell: u64, zoom: u32) -> String {
    format!("{zoom}/{}/{}", cell >> zoom, cell & ((1 << zoom) - 1))
}

/// The zoom and number of a tile, or `None` if `text` is not one.
pub fn from_text(text: &str) -> Option<(u32, u64)> {
    let numbers: Vec<u32> = text.splitn(3, '/').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    match numbers[..] {
        [zoom @ ..=MAX_ZOOM, column, row] if (column | row) >> zoom == 0 => Some((zoom, join(column, row, zoom))),
        _ => None,
    }
}

#[inline]
fn tile_at(share: f64, zoom: u32) -> u32 {
    let tiles = 1_u32 << zoom;
    ((share * f64::from(tiles)) as u32).min(tiles - 1)
}
