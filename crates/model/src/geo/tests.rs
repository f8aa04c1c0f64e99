use serde_json::json;

use super::*;

#[test]
fn every_notation_gives_the_same_point() {
    for notation in [
        json!({"lat": "56.25", "lon": 11.25}),
        json!([11.25, 56.25]),
        json!("56.25, 11.25"),
        json!("u6"),
        json!("POINT (11.25 56.25)"),
        json!({"type": "Point", "coordinates": [11.25, 56.25]}),
    ] {
        assert_eq!(GeoPoint::parse(&notation), Ok(GeoPoint { lat: 56.25, lon: 11.25 }), "{notation}");
    }
    assert!([json!([1]), json!("91,0"), json!(""), json!({"lat": 1})].iter().all(|bad| GeoPoint::parse(bad).is_err()));
}

#[test]
fn points_are_quantised_downwards() {
    let stored = |lat, lon| GeoPoint::unpack(GeoPoint { lat, lon }.pack());
    assert_eq!(stored(2.0, 1.0), GeoPoint { lat: 1.9999999646097422, lon: 0.9999999403953552 });
    assert_eq!(stored(90.0, -180.0), GeoPoint { lat: 89.99999995809048, lon: -180.0 });
}

#[test]
fn a_geohash_holds_its_point() {
    let point = GeoPoint { lat: 57.64911, lon: 10.40744 };
    assert_eq!(geohash::to_text(geohash::cell(point.pack(), 12), 12), "u4pruydqqvj8");
    assert!(geohash::bounds("u4pruydqq").unwrap().contains(point));
}

#[test]
fn a_degree_of_the_equator_is_111_kilometers() {
    let meters = GeoPoint { lat: 0.0, lon: 179.5 }.meters_to(GeoPoint { lat: 0.0, lon: -179.5 });
    assert_eq!((meters / meters_per("km").unwrap()).round(), 111.0);
}

#[test]
fn a_tile_is_named_by_its_zoom_column_and_row() {
    let tile = geotile::join(geotile::column(4.91235, 8), geotile::row(52.374081, 8), 8);
    assert_eq!(geotile::to_text(tile, 8), "8/131/84");
    assert_eq!(geotile::from_text("8/131/84"), Some((8, tile)));
    assert_eq!(geotile::from_text("2/4/0"), None);
    assert_eq!([90.0, -90.0].map(|lat| geotile::row(lat, 3)), [0, 7]);
}
