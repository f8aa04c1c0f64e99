//! One of the `sources`: its options, and its part of a key in requests and answers.

use serde_json::Value;
use shardfold_model::date::{Rounding, Zone};
use shardfold_model::geo::geotile;
use shardfold_model::json::{FromJson, Object, excerpt, single_entry};
use shardfold_model::{Error, Result};

use crate::bucket::{geo_grid, histogram};
use crate::key::{DIRECTIONS, Key};
use crate::output::Json;
use crate::request::Parser;
use crate::source::{ValueFormat, ValueSource, ValueType};

pub struct Source {
    pub name: String,
    pub values: ValueSource,
    pub kind: Kind,
    pub is_descending: bool,
    /// [`Key::First`] or [`Key::Last`], if documents without a value have a bucket.
    pub missing: Option<Key>,
    /// Dates are shown as epoch milliseconds unless the request gives a format.
    has_format: bool,
}

pub enum Kind {
    Terms,
    Histogram(histogram::Grid),
    DateHistogram(Rounding),
    Tiles(geo_grid::Grid),
}

impl Source {
    pub fn parse(json: &Value, parser: &mut Parser) -> Result<Self> {
        let (name, definition) = single_entry("sources", json)?;
        let (kind, body) = single_entry(name, definition)?;
        let mut options = Object::new(kind, body)?;
        let (kind, accepted, zone) = match kind {
            "terms" => (Kind::Terms, ValueType::TERMS, Zone::UTC),
            "histogram" => (Kind::Histogram(histogram::Grid::parse(&mut options)?), ValueType::NUMBERS, Zone::UTC),
            "date_histogram" => {
                let rounding = Rounding::parse(&mut options)?;
                (Kind::DateHistogram(rounding.clone()), ValueType::DATES, rounding.zone)
            }
            "geotile_grid" => (Kind::Tiles(geo_grid::Grid::parse_tiles(&mut options)?), ValueType::POINTS, Zone::UTC),
            _ => {
                return Err(Error::parsing(format!(
                    "[{kind}] is not a kind of source; use one of [terms, histogram, date_histogram, geotile_grid]"
                )));
            }
        };
        let mut values = ValueSource::parse_in_zone(&mut options, parser, accepted, zone.clone())?;
        if values.missing.is_some() {
            return Err(Error::parsing(format!("the source [{name}] cannot have [missing]; use [missing_bucket]")));
        }
        let pattern = body.get("format").and_then(Value::as_str);
        if matches!(kind, Kind::DateHistogram(_)) && values.value_type != ValueType::Date {
            values.value_type = ValueType::Date;
            values.format = ValueFormat::new(ValueType::Date, pattern, None, zone)?;
        }
        let is_descending = options.choice("order", DIRECTIONS)?.unwrap_or(false);
        let missing_orders = [("default", None), ("first", Some(false)), ("last", Some(true))];
        let is_missing_last = options.choice("missing_order", &missing_orders)?.flatten();
        let missing = match (options.or("missing_bucket", false)?, is_missing_last) {
            (true, is_last) => Some(if is_last.unwrap_or(is_descending) { Key::Last } else { Key::First }),
            (false, None) => None,
            (false, Some(_)) => {
                return Err(Error::illegal_argument("[missing_order] needs [missing_bucket] to be true"));
            }
        };
        options.finish()?;
        Ok(Self { name: name.to_owned(), values, kind, is_descending, missing, has_format: pattern.is_some() })
    }

    /// The key that this source's value in `after` stands for.
    pub fn read(&self, json: &Value, now: i64) -> Result<Key> {
        let invalid = |wanted: &str| {
            Error::illegal_argument(format!("[after.{}] must be {wanted}, not {}", self.name, excerpt(json)))
        };
        if json.is_null() {
            return self.missing.clone().ok_or_else(|| invalid("a value, as the source has no [missing_bucket]"));
        }
        let is_plain_date = self.values.value_type == ValueType::Date && !self.has_format;
        let key = match (&self.kind, i64::from_json(json)) {
            (Kind::Histogram(_), _) => Key::float(f64::from_json(json).ok_or_else(|| invalid("a number"))? + 0.0),
            (Kind::Tiles(grid), _) => {
                let tile = json.as_str().and_then(geotile::from_text).filter(|(zoom, _)| 2 * zoom == grid.bits());
                Key::Int(
                    tile.ok_or_else(|| invalid("a tile, as [ZOOM/X/Y], of the source's [precision]"))?.1.cast_signed(),
                )
            }
            (_, Some(millis)) if is_plain_date => Key::Int(millis),
            _ => self.values.key_of(&format!("after.{}", self.name), json, now)?,
        };
        Ok(key.directed(self.is_descending))
    }

    /// What [`Self::read`] takes back as `key`: epoch milliseconds for a date that its format does not spell in full.
    pub fn show_exactly(&self, key: &Key) -> Json {
        let is_read_back = |text: &str| self.read(&text.into(), 0).is_ok_and(|read| read == *key);
        match self.show(key) {
            Json::Text(text) if self.values.value_type == ValueType::Date && !is_read_back(&text) => {
                self.values.json_of(key)
            }
            shown => shown,
        }
    }

    pub fn show(&self, key: &Key) -> Json {
        match (key.undirected(), &self.kind, self.values.value_type) {
            (Key::First | Key::Last, ..) => Json::Null,
            (key @ Key::Float(_), ..) => key.as_float().into(),
            (key, Kind::Tiles(grid), _) => grid.name(key).into(),
            (.., ValueType::Boolean) => self.values.formatted(key),
            (.., ValueType::Date) if self.has_format => self.values.formatted(key),
            _ => self.values.json_of(key),
        }
    }
}
