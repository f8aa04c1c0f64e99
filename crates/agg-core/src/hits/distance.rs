//! Sorting hits by `_geo_distance`.

use serde_json::{Map, Value};
use shardfold_model::geo::{GeoPoint, meters_per};
use shardfold_model::json::{Object, single_entry};
use shardfold_model::mapping::FieldType;
use shardfold_model::{Error, Result};
use smallvec::SmallVec;

use super::sort::Mode;
use crate::key::DIRECTIONS;
use crate::request::Parser;
use crate::source::Reader;

const NAME: &str = "_geo_distance";
const OPTIONS: &[&str] = &["order", "mode", "unit", "distance_type", "ignore_unmapped", "validation_method", "nested"];
const MAX_ORIGINS: usize = 256;

#[derive(Debug, Clone)]
pub struct DistanceSort {
    pub field: String,
    pub is_descending: bool,
    origins: Vec<GeoPoint>,
    mode: Mode,
    meters_per_unit: f64,
}

impl DistanceSort {
    pub fn parse(json: &Value, parser: &mut Parser) -> Result<Self> {
        // The one key that is not an option names the field.
        let members = json.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), value.clone()));
        let (options, target): (Map<_, _>, Map<_, _>) = members.partition(|(key, _)| OPTIONS.contains(&key.as_str()));
        let (options, target) = (Value::Object(options), Value::Object(target));
        let (field, origins) = single_entry("_geo_distance, apart from its options,", &target)?;
        let origins = match origins {
            Value::Array(points) if !points.iter().all(Value::is_number) => points.as_slice(),
            point => std::slice::from_ref(point),
        };
        if origins.len() > MAX_ORIGINS {
            return Err(Error::illegal_argument(format!("[{NAME}] may measure from at most {MAX_ORIGINS} points")));
        }

        let mut options = Object::new(NAME, &options)?;
        let is_descending = options.choice("order", DIRECTIONS)?.unwrap_or(false);
        let mode = Mode::parse(&mut options, is_descending)?;
        let meters_per_unit = meters_per(options.or("unit", "m")?)?;
        options.choice("distance_type", &[("arc", ())])?;
        options.choice("validation_method", &[("strict", ())])?;
        let may_be_unmapped = options.or("ignore_unmapped", false)?;
        options.finish()?;
        match parser.fields.get(field).types[..] {
            [FieldType::GeoPoint] => {}
            [] if may_be_unmapped => {}
            _ => return Err(Error::illegal_argument(format!("[{NAME}] needs [{field}] to be a geo_point field"))),
        }
        let origins = origins.iter().map(GeoPoint::parse).collect::<Result<_>>()?;
        Ok(Self { field: field.to_owned(), is_descending, origins, mode, meters_per_unit })
    }

    /// A document without a point is infinitely far away.
    pub fn distance(&self, points: &Reader, segment: usize, doc: u32) -> f64 {
        let mut meters = SmallVec::<[f64; 4]>::new();
        if let Some(column) = points.column(segment) {
            for point in column.rows_of(doc).map(|row| GeoPoint::unpack(column.values.int(row))) {
                meters.extend(self.origins.iter().map(|origin| origin.meters_to(point)));
            }
        }
        meters.sort_unstable_by(f64::total_cmp);
        self.mode.choose(meters.len()).map_or(f64::INFINITY, |(chosen, divisor)| {
            meters[chosen].iter().sum::<f64>() / divisor as f64 / self.meters_per_unit
        })
    }
}
