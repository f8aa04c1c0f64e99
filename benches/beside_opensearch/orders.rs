//! Seeded orders with nested lines, places and addresses. Every tenth document is a return, the child of an order.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

pub const DOCUMENTS: u64 = 1_000_000;
const BULK_DOCUMENTS: u64 = 10_000;
const START_MILLIS: u64 = 1_767_225_600_000;
const SPAN_MILLIS: u64 = 90 * 86_400_000;

pub fn mapping() -> Value {
    let keyword = json!({"type": "keyword"});
    json!({"properties": {
        "placed": {"type": "date"},
        "shop": keyword,
        "country": keyword,
        "customer": keyword,
        "units": {"type": "integer"},
        "price": {"type": "double"},
        "client": {"type": "ip"},
        "place": {"type": "geo_point"},
        "lines": {"type": "nested", "properties": {"item": keyword, "count": {"type": "integer"}}},
        "family": {"type": "join", "relations": {"order": "return"}},
    }})
}

pub fn bulks() -> impl Iterator<Item = String> {
    let mut rng = StdRng::seed_from_u64(1);
    (0..DOCUMENTS)
        .step_by(BULK_DOCUMENTS as usize)
        .map(move |first| (first..first + BULK_DOCUMENTS).map(|number| lines_of(number, &mut rng)).collect())
}

fn lines_of(number: u64, rng: &mut StdRng) -> String {
    let (routing, family) = match number % 10 {
        9 => {
            let order = number - rng.random_range(1..=9);
            (order, format!(r#"{{"name":"return","parent":"{order}"}}"#))
        }
        _ => (number, r#""order""#.to_owned()),
    };
    let mut skewed = |distinct: f64| (rng.random::<f64>().powi(2) * distinct) as u32;
    let (shop, country, customer, units) = (skewed(200.0), skewed(30.0), skewed(150_000.0), 1 + skewed(20.0));
    let lines: Vec<String> =
        (0..skewed(4.0)).map(|_| format!(r#"{{"item":"item-{}","count":{}}}"#, skewed(2_000.0), skewed(9.0))).collect();
    let (placed, price) = (START_MILLIS + number * (SPAN_MILLIS / DOCUMENTS), f64::from(skewed(50_000.0)) / 100.0);
    let client = format!("10.{}.{}.{}", skewed(4.0), skewed(256.0), skewed(64.0));
    let (lat, lon) = (rng.random_range(35.0..60.0), rng.random_range(-10.0..30.0));
    format!(
        r#"{{"index":{{"_id":"{number}","routing":"{routing}"}}}}
{{"placed":{placed},"shop":"shop-{shop}","country":"c{country}","customer":"u{customer}","units":{units},"price":{price},"client":"{client}","place":[{lon:.4},{lat:.4}],"lines":[{}],"family":{family}}}
"#,
        lines.join(",")
    )
}
