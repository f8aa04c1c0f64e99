//! `geohash_grid` and `geotile_grid`: a bucket for each of the fullest cells of a map. A bucket's key in states is
//! the number of its cell.

use std::cmp::Ordering;
use std::sync::Arc;

use serde_json::Value;
use shardfold_model::geo::{BoundingBox, GeoPoint, geohash, geotile, parse_distance};
use shardfold_model::json::{FromJson, Object, excerpt};
use shardfold_model::{Error, Result};

use crate::engine::{Block, BucketCollector, Collector, Emit, Interner, Keyer, NO_BUCKET, Scope, Sieve};
use crate::key::Key;
use crate::limits::{Limits, Reservation};
use crate::output::{Body, Members, Renderer};
use crate::rank::{Order, Ranking};
use crate::request::{Aggregation, Definition, Needs, Node, Parser, Shape};
use crate::source::{Reader, ValueSource, ValueType};
use crate::state::{Bucket, State};

/// Stands for the cell of a point that is out of bounds.
pub const OUTSIDE: i64 = i64::MAX;
const MAX_DENSE_BITS: u32 = 20;

struct GeoGrid {
    source: ValueSource,
    grid: Grid,
    ranking: Ranking,
}

#[derive(Debug, Clone, Copy)]
pub struct Grid {
    cells: Cells,
    bounds: Option<BoundingBox>,
}

#[derive(Debug, Clone, Copy)]
enum Cells {
    Geohashes { precision: usize },
    Tiles { zoom: u32 },
}

/// Reads the cells of a block's points.
pub struct CellReader {
    points: Reader,
    grid: Grid,
    rows: TileRows,
    cells: Vec<i64>,
}

struct GridKeyer {
    reader: CellReader,
    grid: Grid,
    /// `None` if there are so few cells that each is its own code.
    interner: Option<Interner>,
    codes: Vec<u32>,
    sieve: Sieve,
}

/// The row of tiles that each band of latitudes lies in, which spares most points a sine and a logarithm.
struct TileRows {
    /// Indexed by the top bits of a stored latitude. `None` for a band across several rows.
    bands: Vec<Option<u32>>,
    bits: u32,
    _memory: Reservation,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let source = ValueSource::parse(&mut options, parser, ValueType::POINTS)?;
    let grid = match definition.kind {
        "geotile_grid" => Grid::parse_tiles(&mut options)?,
        _ => Grid::parse_geohashes(&mut options)?,
    };
    let (size, shard_size) = (options.or("size", 10_000)?, options.optional("shard_size")?);
    if size == 0 || shard_size == Some(0) {
        return Err(Error::illegal_argument("[size] and [shard_size] must be at least 1"));
    }
    options.finish()?;
    let order = Order::by_descending_count().with_descending_keys();
    let ranking = Ranking { shard_size, ..Ranking::new(order, size) };
    Ok(Box::new(GeoGrid { source, grid, ranking }))
}

impl Grid {
    /// Consumes `precision` and `bounds`.
    pub fn parse_tiles(options: &mut Object) -> Result<Self> {
        match options.or("precision", 7)? {
            zoom @ ..=geotile::MAX_ZOOM => Self::bounded(Cells::Tiles { zoom }, options),
            zoom => Err(bad_precision(&zoom.into(), &format!("from 0 to {}", geotile::MAX_ZOOM))),
        }
    }

    /// The key of a bucket as the answer shows it.
    pub fn name(self, key: &Key) -> String {
        let cell = key.as_int().unwrap_or_default().cast_unsigned();
        match self.cells {
            Cells::Geohashes { precision } => geohash::to_text(cell, precision),
            Cells::Tiles { zoom } => geotile::to_text(cell, zoom),
        }
    }

    fn parse_geohashes(options: &mut Object) -> Result<Self> {
        let read = |json: &Value| {
            let for_distance = || geohash::precision_for(parse_distance(json.as_str()?).ok()?);
            usize::from_json(json)
                .or_else(for_distance)
                .filter(|precision| (1..=geohash::MAX_PRECISION).contains(precision))
                .ok_or_else(|| bad_precision(json, "from 1 to 12, or a distance of at least 5cm"))
        };
        let precision = options.optional("precision")?.map_or(Ok(5), read)?;
        Self::bounded(Cells::Geohashes { precision }, options)
    }

    fn bounded(cells: Cells, options: &mut Object) -> Result<Self> {
        let bounds = options.optional("bounds")?.map(|json| BoundingBox::parse("bounds", json)).transpose()?;
        Ok(Self { cells, bounds })
    }

    /// The length of the number of a cell.
    pub fn bits(self) -> u32 {
        match self.cells {
            Cells::Geohashes { precision } => 5 * precision as u32,
            Cells::Tiles { zoom } => 2 * zoom,
        }
    }
}

fn bad_precision(given: &Value, allowed: &str) -> Error {
    Error::illegal_argument(format!("[precision] must be {allowed}, not {}", excerpt(given)))
}

impl Aggregation for GeoGrid {
    fn type_name(&self) -> &'static str {
        match self.grid.cells {
            Cells::Geohashes { .. } => "geohash_grid",
            Cells::Tiles { .. } => "geotile_grid",
        }
    }

    fn shape(&self) -> Shape<'_> {
        Shape::RankedBuckets(&self.ranking)
    }

    fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        Ok(BucketCollector::new(node, scope, GridKeyer::new(&self.source, self.grid, scope)?)?)
    }

    fn render(&self, node: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        let mut ranked: Vec<&Bucket> = state.buckets().iter().collect();
        self.ranking.order.sort(node, &mut ranked, |bucket| bucket);
        let buckets = ranked
            .into_iter()
            .map(|bucket| renderer.bucket(node, bucket, Members::default().with("key", self.grid.name(&bucket.key))));
        Ok(Body::Multi { head: Members::default(), buckets: buckets.collect::<Result<_>>()?, is_keyed: false })
    }

    fn needs(&self) -> Needs {
        Needs { unsliced_shards: self.ranking.shard_size.is_some(), ..Needs::default() }
    }
}

impl CellReader {
    pub fn new(source: &ValueSource, grid: Grid, scope: &Scope) -> Result<Self> {
        let (points, rows) = (Reader::new(source, scope)?, TileRows::new(grid.cells, scope.docs, scope.limits())?);
        Ok(Self { points, grid, rows, cells: Vec::new() })
    }

    pub fn is_multivalued(&self) -> bool {
        self.points.is_multivalued()
    }

    /// The block with one entry for each point, and their cells, which ascend within a document.
    pub fn cells<'a>(&'a mut self, block: Block<'a>) -> Result<(Block<'a>, &'a [i64])> {
        let may_repeat = self.is_multivalued();
        let (block, points) = self.points.ints(block)?;
        self.cells.resize(points.len(), 0);
        match self.grid.cells {
            Cells::Geohashes { precision } => find_geohashes(points, precision, &mut self.cells),
            Cells::Tiles { zoom } => self.rows.find_tiles(points, zoom, &mut self.cells),
        }
        if let Some(bounds) = self.grid.bounds {
            for (cell, &point) in self.cells.iter_mut().zip(points) {
                *cell = if bounds.contains(GeoPoint::unpack(point)) { *cell } else { OUTSIDE };
            }
        }
        if may_repeat {
            block.sort_each_document(&mut self.cells, i64::cmp);
        }
        Ok((block, &self.cells))
    }
}

impl GridKeyer {
    fn new(source: &ValueSource, grid: Grid, scope: &Scope) -> Result<Self> {
        let is_dense = grid.bits() <= (4096 + 4 * scope.docs).ilog2().min(MAX_DENSE_BITS);
        Ok(Self {
            reader: CellReader::new(source, grid, scope)?,
            grid,
            interner: (!is_dense).then(|| Interner::new(scope.limits())),
            codes: Vec::new(),
            sieve: Sieve::default(),
        })
    }

    fn cell(&self, code: u32) -> i64 {
        self.interner.as_ref().map_or(code.into(), |interner| interner.values()[code as usize])
    }
}

impl Keyer for GridKeyer {
    fn width(&self) -> Option<u32> {
        self.interner.is_none().then(|| 1 << self.grid.bits())
    }

    fn assign(&mut self, block: Block, emit: &mut Emit) -> Result<()> {
        let may_repeat = self.reader.is_multivalued();
        let (block, cells) = self.reader.cells(block)?;
        match &mut self.interner {
            Some(interner) => interner.intern_all(cells.iter().copied(), &mut self.codes)?,
            None => {
                self.codes.clear();
                self.codes.extend(cells.iter().map(|&cell| cell as u32));
            }
        }
        if self.grid.bounds.is_some() {
            for (code, &cell) in self.codes.iter_mut().zip(cells) {
                *code = if cell == OUTSIDE { NO_BUCKET } else { *code };
            }
        }
        self.sieve.emit(block, &self.codes, may_repeat, emit)
    }

    fn key(&self, code: u32) -> Key {
        Key::Int(self.cell(code))
    }

    fn compare(&self, left: u32, right: u32) -> Ordering {
        self.cell(left).cmp(&self.cell(right))
    }

    fn code(&self, key: &Key) -> Option<u32> {
        let cell = key.as_int()?;
        self.interner.as_ref().map_or(cell.try_into().ok(), |interner| interner.code(cell))
    }
}

impl TileRows {
    fn new(cells: Cells, points: u64, limits: &Limits) -> Result<Self> {
        let (mut bands, mut memory) = (Vec::new(), limits.reservation());
        let Cells::Tiles { zoom } = cells else { return Ok(Self { bands, bits: 0, _memory: memory }) };
        // Bands pay only if they are narrower than rows, and far fewer than the points.
        let bits = (zoom + 6).min(16).min((points / 16).max(1).ilog2());
        if bits > zoom {
            memory.reserve(&mut bands, 1 << bits)?;
            let row_of = |point: u64| geotile::row(GeoPoint::unpack(point.cast_signed()).lat, zoom);
            bands.extend(
                (0..1_u64 << bits)
                    .map(|band| band << (64 - bits))
                    .map(|south| Some(row_of(south)).filter(|&row| row == row_of(south | u64::MAX >> bits))),
            );
        }
        Ok(Self { bands, bits, _memory: memory })
    }

    fn find_tiles(&self, points: &[i64], zoom: u32, cells: &mut [i64]) {
        for (cell, &packed) in cells.iter_mut().zip(points) {
            let (point, band) = (GeoPoint::unpack(packed), packed.cast_unsigned() >> 32 >> (32 - self.bits));
            let row = self.bands.get(band as usize).copied().flatten().unwrap_or_else(|| geotile::row(point.lat, zoom));
            *cell = geotile::join(geotile::column(point.lon, zoom), row, zoom).cast_signed();
        }
    }
}

#[multiversion::multiversion(targets = "simd")]
fn find_geohashes(points: &[i64], precision: usize, cells: &mut [i64]) {
    for (cell, &point) in cells.iter_mut().zip(points) {
        // The longest geohashes become signed, which is the order in which OpenSearch breaks their ties.
        *cell = (geohash::cell(point, precision) << 4).cast_signed() >> 4;
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::limits::MemoryPool;

    #[test]
    fn bands_give_the_tiles_that_the_projection_does() {
        let (mut random, limits) = (StdRng::seed_from_u64(1), Limits::new(MemoryPool::new(1 << 20), None));
        let points: Vec<i64> = (0..2000).map(|_| random.random()).chain([i64::MIN, -1, 0, i64::MAX]).collect();
        for zoom in [0, 3, 9, 15, geotile::MAX_ZOOM] {
            let mut cells = vec![0; points.len()];
            TileRows::new(Cells::Tiles { zoom }, u64::MAX, &limits).unwrap().find_tiles(&points, zoom, &mut cells);
            let projected = points.iter().map(|&point| GeoPoint::unpack(point)).map(|GeoPoint { lat, lon }| {
                geotile::join(geotile::column(lon, zoom), geotile::row(lat, zoom), zoom).cast_signed()
            });
            assert_eq!(cells, projected.collect::<Vec<_>>(), "zoom {zoom}");
        }
    }
}
