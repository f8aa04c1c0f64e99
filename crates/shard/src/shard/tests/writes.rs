//! The rules of single writes, and the policy of merges.

use std::time::{Duration, Instant};

use serde_json::json;
use shardfold_model::ErrorKind;
use shardfold_model::mapping::{Field, FieldType};
use shardfold_wire::{Action, Operation, Precondition};

use super::{TestShard, definition, delete, index, unmapped};
use crate::schema;
use crate::segment::Postings;
use crate::shard::Chore;
use crate::write::Batch;

fn kinds(shard: &TestShard, operations: &[Operation]) -> Vec<Option<ErrorKind>> {
    shard.write(operations).into_iter().map(|written| written.err().map(|error| error.kind)).collect()
}

#[test]
fn preconditions_hold_in_the_buffer_and_in_segments() {
    let external = |version, allow_equal| Precondition::ExternalVersion { version, allow_equal };
    let seq_no = |seq_no| Precondition::SeqNo { seq_no, primary_term: 1 };
    let put = |precondition| Operation { precondition, ..index("1", json!({})) };
    let steps = [
        (put(seq_no(0)), Err("required seqNo [0], primary term [1]. but no document was found")),
        (put(Precondition::Absent), Ok(1)),
        (put(Precondition::Absent), Err("document already exists (current version [1])")),
        (
            put(seq_no(5)),
            Err("required seqNo [5], primary term [1]. current document has seqNo [0] and primary term [1]"),
        ),
        (put(seq_no(0)), Ok(2)),
        (put(external(2, false)), Err("current version [2] is higher or equal to the one provided [2]")),
        (put(external(1, true)), Err("current version [2] is higher than the one provided [1]")),
        (put(external(2, true)), Ok(2)),
        (Operation { precondition: external(9, false), ..delete("1") }, Ok(9)),
        (put(external(8, true)), Err("current version [9] is higher than the one provided [8]")),
        (put(Precondition::Absent), Ok(10)),
    ];
    let expected = steps.clone().map(|(_, answer)| answer.map_err(|reason| format!("[1]: version conflict, {reason}")));
    let operations = steps.map(|(operation, _)| operation);
    for (batch_len, refreshes) in [(operations.len(), false), (1, false), (1, true)] {
        let shard = TestShard::new(unmapped());
        let mut answers = Vec::new();
        for batch in operations.chunks(batch_len) {
            let written = shard.write(batch).into_iter();
            answers.extend(written.map(|written| written.map(|written| written.version).map_err(|error| error.reason)));
            if refreshes {
                shard.refresh().unwrap();
            }
        }
        assert_eq!(answers, expected);
    }
}

#[test]
fn batches_that_share_a_sync_see_each_other() {
    let shard = TestShard::new(unmapped());
    let batch =
        || Batch::parse(unmapped(), &[Operation { precondition: Precondition::Absent, ..index("1", json!({})) }]);
    let answers = shard.commit(1, vec![batch(), batch()]).unwrap();
    assert_eq!([answers[0][0].is_ok(), answers[1][0].is_ok()], [true, false]);
}

#[test]
fn a_bad_document_fails_alone_but_an_unmapped_one_stops_the_batch() {
    let shard = TestShard::new(definition(1, json!({"properties": {"n": {"type": "long"}}})));
    let operations = [
        index("1", json!({"n": "x"})),
        Operation { routing: Some("x".repeat(40_000)), ..index("2", json!({})) },
        index("3", json!({"n": 1})),
        index("4", json!({"new": 1})),
        delete("3"),
    ];
    let outdated = Some(ErrorKind::MappingOutdated);
    let expected = [Some(ErrorKind::MapperParsing), Some(ErrorKind::IllegalArgument), None, outdated, outdated];
    assert_eq!(kinds(&shard, &operations), expected);
    assert_eq!(shard.crashed().stats().docs, 1);
}

#[test]
fn a_child_needs_routing() {
    let join = json!({"type": "join", "relations": {"question": "answer"}});
    let shard = TestShard::new(definition(1, json!({"properties": {"j": join}})));
    let child = index("2", json!({"j": {"name": "answer", "parent": "1"}}));
    let operations =
        [index("1", json!({"j": "question"})), child.clone(), Operation { routing: Some("1".into()), ..child }];
    assert_eq!(kinds(&shard, &operations), [None, Some(ErrorKind::MapperParsing), None]);
}

#[test]
fn odd_paths_and_extreme_numbers_survive_a_merge() {
    let paths = ["a", "a b", "a\u{1}", "a\u{1}1", "a\\b", schema::NESTED_PATH, schema::SOURCE_ROW];
    let mut mapping = json!({"properties": {"whole": {"type": "long"}, "real": {"type": "double"}}});
    let mut source = json!({"whole": [i64::MIN, i64::MAX], "real": 2});
    for (place, path) in paths.into_iter().enumerate() {
        mapping["properties"][path] = json!({"type": "keyword"});
        source[path] = json!(format!("b\0{place}"));
    }
    let shard = TestShard::new(definition(1, mapping));
    for id in ["1", "2"] {
        shard.write(&[index(id, source.clone())]);
        shard.refresh().unwrap();
    }
    shard.force_merge(1).unwrap();
    let segment = &shard.snapshot().segments[0].segment;
    for (place, path) in paths.into_iter().enumerate() {
        assert_eq!(segment.column(&schema::column_name(path)).unwrap().values().len(), 2);
        let postings = Postings::open(segment, &Field::new(path, FieldType::Keyword)).unwrap();
        assert_eq!(postings.find(&format!("b\0{place}")).unwrap().unwrap().doc_freq(), 2);
    }
    let [whole, real] = ["whole", "real"].map(|name| segment.column(name).unwrap());
    assert_eq!([0, 1, 2].map(|nth| whole.nth(1, nth).unwrap()), [Some(i64::MIN), Some(i64::MAX), None]);
    assert_eq!(real.floats().unwrap().value(real.reader().unwrap().first(1).unwrap()), 2.0);
}

#[test]
fn sources_come_back_byte_for_byte() {
    let keyword = json!({"type": "keyword"});
    let shard = TestShard::new(definition(
        1,
        json!({"dynamic": false, "properties": {
            "k": keyword,
            "address": {"type": "ip"},
            "short": {"type": "keyword", "ignore_above": 3},
            "twice": {"type": "text", "fields": {"a": keyword, "b": keyword}},
            "items": {"type": "nested", "properties": {"k": keyword}},
        }}),
    ));
    let many: Vec<_> = (0..300).rev().map(|n| format!("v{n}")).collect();
    let sources = [
        r#"{ "k" : [ "z", "a", "z", "", null, 1.50, true, "ÿ€", "\u0061b", "q\"" ] , "other": "a" }"#.into(),
        r#"{"address": ["::FFFF:1.2.3.4", "10.0.0.1"], "short": ["long", "ok"], "twice": ["", "Some words"]}"#.into(),
        r#"{"k": "outer", "items": [{"k": "inner"}, {"k": ["b", "a"]}]}"#.into(),
        json!({"k": many}).to_string(),
    ];
    let stored = |id: usize| shard.get(&id.to_string()).unwrap().unwrap().source;
    for (id, source) in sources.iter().enumerate() {
        let operation = Operation { action: Action::Index(source.clone().into()), ..delete(&id.to_string()) };
        assert_eq!(kinds(&shard, &[operation, index("gone", json!({"k": ["a", format!("m{id}")]}))]), [None, None]);
        shard.refresh().unwrap();
        assert_eq!(stored(id), *source);
    }
    shard.force_merge(1).unwrap();
    assert_eq!([0, 1, 2, 3].map(stored), sources);
}

#[test]
fn upkeep_bounds_segments_and_deletes_and_then_stops() {
    let shard = TestShard::new(unmapped());
    for id in 0..25 {
        shard.write(&[index(&id.to_string(), json!({}))]);
        shard.refresh().unwrap();
        shard.merge().unwrap();
        assert!(shard.stats().segments < 10);
    }
    shard.force_merge(1).unwrap();
    shard.write(&(0..10).map(|id| delete(&id.to_string())).collect::<Vec<_>>());
    shard.refresh().unwrap();
    assert_eq!(shard.stats().deleted_docs, 10);

    let later = Instant::now() + Duration::from_secs(3600);
    assert_eq!(shard.due_chores(later).0, [Chore::Flush, Chore::Merge]);
    shard.merge().unwrap();
    shard.flush().unwrap();
    assert_eq!((shard.stats().docs, shard.stats().deleted_docs), (15, 0));
    assert_eq!(shard.due_chores(later).0, []);
}
