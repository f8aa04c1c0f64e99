//! Geohashes: cells that halve longitude and latitude in turn, five halvings to a character.

use super::BoundingBox;

pub const MAX_PRECISION: usize = 12;
const ALPHABET: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";

/// The bits of the geohash that holds a packed point, which sort as its text does among cells of one precision.
#[inline]
pub fn cell(point: i64, precision: usize) -> u64 {
    let from_south_west = point.cast_unsigned() ^ 0x8000_0000_8000_0000;
    let interleaved = spread(from_south_west as u32) << 1 | spread((from_south_west >> 32) as u32);
    interleaved >> (64 - 5 * precision.clamp(1, MAX_PRECISION))
}

pub fn to_text(cell: u64, precision: usize) -> String {
    let places = (0..precision.clamp(1, MAX_PRECISION)).rev();
    places.map(|place| char::from(ALPHABET[(cell >> (5 * place) & 31) as usize])).collect()
}

/// The shortest geohash whose cells are at most `meters` across, or `None` if none is that small.
pub fn precision_for(meters: f64) -> Option<usize> {
    const EQUATOR_METERS: f64 = 40_075_016.685_578_49;
    const POLE_TO_POLE_METERS: f64 = 19_970_326.371_122_55;
    (1..=MAX_PRECISION).find(|precision| {
        let [columns, rows] = [(5 * precision).div_ceil(2), 5 * precision / 2].map(|bits| f64::from(1 << bits));
        (EQUATOR_METERS / columns).hypot(POLE_TO_POLE_METERS / rows) <= meters
    })
}

/// The area of a geohash, or `None` if `text` is not one.
pub fn bounds(text: &str) -> Option<BoundingBox> {
    let mut spans = [[-180.0, 180.0], [-90.0, 90.0]];
    for (place, symbol) in text.bytes().enumerate() {
        let bits = ALPHABET.iter().position(|&known| known == symbol)?;
        for bit in (0..5).filter(|_| place < MAX_PRECISION) {
            let span = &mut spans[(5 * place + bit) % 2];
            span[usize::from(bits & (16 >> bit) == 0)] = f64::midpoint(span[0], span[1]);
        }
    }
    let [[left, right], [bottom, top]] = spans;
    (!text.is_empty()).then_some(BoundingBox { top, left, bottom, right })
}

/// Puts a zero before each bit.
#[inline]
fn spread(bits: u32) -> u64 {
    const STEPS: [(u32, u64); 5] = [
        (16, 0x0000_ffff_0000_ffff),
        (8, 0x00ff_00ff_00ff_00ff),
        (4, 0x0f0f_0f0f_0f0f_0f0f),
        (2, 0x3333_3333_3333_3333),
        (1, 0x5555_5555_5555_5555),
    ];
    STEPS.iter().fold(u64::from(bits), |bits, (shift, mask)| (bits | bits << shift) & mask)
}
