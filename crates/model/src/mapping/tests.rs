use serde_json::json;

use super::*;

fn with_field(field: &Value) -> Value {
    json!({"properties": {"f": field}})
}

#[test]
fn a_saved_mapping_keeps_its_settings_and_its_order() {
    let (limit, filter) = (json!("5"), json!(["lowercase"]));
    let settings = [("index.mapping.total_fields.limit", &limit), ("index.analysis.normalizer.low.filter", &filter)];
    let properties =
        json!({"z": {"type": "date"}, "a": {"type": "date"}, "k": {"type": "keyword", "normalizer": "low"}});
    let mapping = Mapping::default().with_settings(MappingSettings::parse(settings).unwrap()).unwrap();
    let mapping = mapping.merged(&json!({"properties": properties})).unwrap();

    let restored: Mapping = serde_json::from_str(&serde_json::to_string(&mapping).unwrap()).unwrap();
    assert_eq!(restored, mapping);
    assert_eq!(restored.first_date_field().unwrap().path, "z");
    assert_eq!(restored.fields().map(|field| &field.path).collect::<Vec<_>>(), ["a", "k", "z"]);
    assert_eq!(restored.field("k").unwrap().normalize("Ab"), "ab");
    assert!(restored.merged(&json!({"properties": {"b.c.d": {"type": "long"}}})).unwrap_err().reason.contains("[5]"));
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    for (field, name) in [
        (json!({"type": "percolator"}), "percolator"),
        (json!({"type": "long", "ignore_above": 3}), "ignore_above"),
        (json!({"type": "text", "analyzer": "english"}), "english"),
        (json!({"type": "keyword", "normalizer": "folding"}), "folding"),
        (json!({"type": "date", "locale": "de"}), "locale"),
        (json!({"type": "date", "format": "yyyy G"}), "[G]"),
        (json!({"type": "nested", "include_in_root": true}), "include_in_root"),
        (json!({"type": "scaled_float"}), "scaling_factor"),
        (json!({"type": "alias", "path": "nowhere"}), "nowhere"),
        (json!({"type": "keyword", "copy_to": "_id"}), "_id"),
        (json!({"type": "keyword", "fields": {"o": {"type": "object"}}}), "f.o"),
    ] {
        let error = Mapping::parse(&with_field(&field)).unwrap_err();
        assert!(error.kind == ErrorKind::MapperParsing && error.reason.contains(name), "{error}");
    }
}

#[test]
fn a_change_that_needs_reindexing_is_refused_unless_it_is_an_overlay() {
    for (old, new) in [
        (json!({"type": "long"}), json!({"type": "integer"})),
        (json!({"type": "object"}), json!({"type": "nested"})),
        (json!({"type": "object"}), json!({"type": "object", "enabled": false})),
        (json!({"type": "text", "analyzer": "simple"}), json!({"type": "text"})),
        (json!({"type": "date"}), json!({"type": "date", "format": "yyyy"})),
        (json!({"type": "join", "relations": {"a": "b"}}), json!({"type": "join", "relations": {"a": "c"}})),
    ] {
        let (old, new) = (Mapping::parse(&with_field(&old)).unwrap(), with_field(&new));
        assert_eq!(old.merged(&new).unwrap_err().kind, ErrorKind::IllegalArgument, "{new}");
        assert_eq!(old.overlaid(&new), Mapping::parse(&new));
    }
}
