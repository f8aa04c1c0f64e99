//! Any history of writes, upkeep and crashes leaves what a map of documents would hold.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::{Value, json};
use shardfold_model::mapping::{Field, FieldType};
use shardfold_wire::{Operation, Outcome, StoredDocument};
use tantivy::DocSet;
use tantivy::postings::Postings as _;
use tantivy::schema::IndexRecordOption;

use super::{TestShard, definition, delete, index};
use crate::disk::files_in;
use crate::schema;
use crate::segment::{self, Merged, Postings, Segment};
use crate::snapshot::{SegmentView, Snapshot};

const IDS: u32 = 24;
const WORDS: [&str; 3] = ["a", "ab", "c"];

#[derive(Debug, Clone)]
struct Doc {
    times: Vec<i64>,
    tags: BTreeSet<&'static str>,
    lines: Vec<Vec<&'static str>>,
    /// Each nested item's number of parts, which are nested in turn.
    items: Vec<u32>,
    routing: Option<&'static str>,
    /// Enough bytes that a merge copies whole blocks of sources.
    is_large: bool,
}

#[derive(Debug, Clone)]
enum Step {
    Write(Vec<(u32, Option<Doc>)>),
    Seal,
    Refresh,
    Flush,
    ForceMerge(u32),
    /// Begins a merge, or publishes the one that was begun.
    SlowMerge,
    Crash,
}

#[derive(Default)]
struct Model {
    live: BTreeMap<String, (Doc, StoredDocument)>,
    searchable: BTreeMap<String, (Doc, StoredDocument)>,
    /// The version and the sequence number of each delete.
    tombstones: BTreeMap<String, (u64, u64)>,
    next_seq_no: u64,
    flushed_seq_no: u64,
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Default::default()
    })]

    #[test]
    fn a_shard_holds_what_a_map_would(steps in vec(step(), 1..40)) {
        run(steps);
    }
}

/// Postings are packed in blocks of 128 documents, which the short histories never fill.
#[test]
fn long_postings_survive_a_merge() {
    let writes = vec(vec((0..2_000u32, option::weighted(0.9, doc(0.0))), 600).prop_map(Step::Write), 3);
    let writes = writes.new_tree(&mut TestRunner::deterministic()).unwrap().current();
    run(writes.into_iter().flat_map(|write| [write, Step::Seal]).collect());
}

fn doc(large_share: f64) -> impl Strategy<Value = Doc> {
    let word = || proptest::sample::select(&WORDS[..]);
    let fields = (vec(-2..4i64, 0..3), vec(word(), 0..3), vec(vec(word(), 0..4), 0..3), vec(0..3u32, 0..3));
    (fields, option::of(word()), prop::bool::weighted(large_share)).prop_map(
        |((times, tags, lines, items), routing, is_large)| Doc {
            times,
            tags: tags.into_iter().collect(),
            lines,
            items,
            routing,
            is_large,
        },
    )
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        8 => vec((0..IDS, option::weighted(0.8, doc(0.03))), 1..8).prop_map(Step::Write),
        2 => Just(Step::Seal),
        4 => Just(Step::Refresh),
        1 => Just(Step::Flush),
        1 => (1..3u32).prop_map(Step::ForceMerge),
        3 => Just(Step::SlowMerge),
        1 => Just(Step::Crash),
    ]
}

fn run(steps: Vec<Step>) {
    let parts = json!({"type": "nested", "properties": {"n": {"type": "long"}}});
    let properties = json!({
        "at": {"type": "date", "format": "epoch_millis"},
        "tags": {"type": "keyword"},
        "lines": {"type": "text"},
        "items": {"type": "nested", "properties": {"n": {"type": "long"}, "parts": parts}},
    });
    let mut shard = TestShard::new(definition(1, json!({"dynamic": false, "properties": properties})));
    let mut model = Model::default();
    let mut merge: Option<(Vec<SegmentView>, Merged)> = None;
    for step in steps.into_iter().chain([Step::Refresh, Step::ForceMerge(1)]) {
        match step {
            Step::Write(changes) => model.write(&shard, changes),
            Step::Seal => shard.seal().unwrap(),
            Step::Refresh => {
                shard.refresh().unwrap();
                model.searchable = model.live.clone();
            }
            Step::Flush => {
                shard.flush().unwrap();
                model.flushed_seq_no = model.next_seq_no;
            }
            Step::ForceMerge(max_segments) => {
                merge = None;
                shard.force_merge(max_segments).unwrap();
                model.flushed_seq_no = model.next_seq_no;
                assert!(shard.state.lock().sealed.snapshot.segments.len() <= max_segments as usize);
            }
            Step::SlowMerge => match merge.take() {
                Some((inputs, merged)) => shard.publish_merged(&inputs, merged),
                None => {
                    let inputs: Vec<_> = shard.state.lock().sealed.snapshot.segments.iter().take(3).cloned().collect();
                    let merged = || segment::merge(shard.folder.path(), &inputs, Some("at"), || Ok(())).unwrap();
                    merge = (!inputs.is_empty()).then(|| (inputs.clone(), merged()));
                }
            },
            Step::Crash => {
                (shard, merge) = (shard.crashed(), None);
                model.searchable = model.live.clone();
                model.tombstones.retain(|_, &mut (_, seq_no)| seq_no >= model.flushed_seq_no);
            }
        }
        for id in (0..IDS).map(|id| id.to_string()) {
            assert_eq!(shard.get(&id).unwrap().as_ref(), model.live.get(&id).map(|(_, stored)| stored));
        }
        model.check(&shard.snapshot());
    }
    assert_eq!(files_in(shard.folder.path(), "segment").unwrap().len(), model.live.len().min(1));
    assert_eq!(files_in(shard.folder.path(), "log").unwrap().len(), 0);
}

impl Model {
    fn write(&mut self, shard: &TestShard, changes: Vec<(u32, Option<Doc>)>) {
        let (mut operations, mut expected) = (Vec::new(), Vec::new());
        for (id, doc) in changes {
            let (id, seq_no) = (id.to_string(), self.next_seq_no);
            self.next_seq_no += 1;
            let previous = self.live.remove(&id).map(|(_, stored)| stored.version);
            let version = previous.or(self.tombstones.remove(&id).map(|(version, _)| version)).unwrap_or(0) + 1;
            let outcomes = if doc.is_some() {
                [Outcome::Created, Outcome::Updated]
            } else {
                [Outcome::NotFound, Outcome::Deleted]
            };
            expected.push((outcomes[usize::from(previous.is_some())], version, seq_no));
            let Some(doc) = doc else {
                operations.push(delete(&id));
                self.tombstones.insert(id, (version, seq_no));
                continue;
            };
            let (source, routing) = (doc.source(seq_no), doc.routing.map(String::from));
            operations.push(Operation { routing: routing.clone(), arrival: seq_no, ..index(&id, source.clone()) });
            let (source, nested) = (source.to_string(), Vec::new());
            self.live.insert(
                id.clone(),
                (doc, StoredDocument { id, routing, version, seq_no, primary_term: 1, source, nested }),
            );
        }
        let written = shard.write(&operations).into_iter().map(Result::unwrap);
        assert_eq!(
            written.map(|written| (written.outcome, written.version, written.seq_no)).collect::<Vec<_>>(),
            expected
        );
    }

    fn check(&self, snapshot: &Snapshot) {
        let mut ids = Vec::new();
        for view in &snapshot.segments {
            let mut live = (0..view.segment.max_doc()).filter(|&doc| view.is_live(doc));
            assert_eq!(live.clone().count() as u32, view.live_docs());
            let mut keys = Vec::new();
            while let Some(first) = live.next() {
                let (doc, stored) = &self.searchable[&view.segment.document(first).unwrap().id];
                let objects = doc.objects();
                let root = first + objects.len() as u32;
                assert!(live.by_ref().take(objects.len()).eq(first + 1..=root));
                for (place, (nested, number)) in (first..).zip(objects) {
                    let column = format!("{}.n", nested.last().unwrap().0);
                    assert_eq!(ints(&view.segment, &column, place), [number]);
                    assert_eq!(view.segment.document(place).unwrap(), StoredDocument { nested, ..stored.clone() });
                }
                assert_eq!(&view.segment.document(root).unwrap(), stored);
                doc.check(&view.segment, root);
                keys.push((doc.times.iter().min(), stored.seq_no));
                ids.push(&stored.id);
            }
            assert!(keys.is_sorted());
        }
        ids.sort();
        assert!(ids.into_iter().eq(self.searchable.keys()));
    }
}

impl Doc {
    fn source(&self, seed: u64) -> Value {
        let parts = |parts: u32| (0..parts).map(|part| json!({"n": 10 + part})).collect::<Vec<_>>();
        let items: Vec<_> =
            (0..).zip(&self.items).map(|(item, &len)| json!({"n": item, "parts": parts(len)})).collect();
        let lines: Vec<_> = self.lines.iter().map(|words| words.join(" ")).collect();
        let noise = |n: u64| format!("{:x}", FixedState::with_seed(seed).hash_one(n));
        let noise: String = (0..if self.is_large { 20_000 } else { 1 }).map(noise).collect();
        json!({"at": self.times, "tags": self.tags, "lines": lines, "items": items, "noise": noise})
    }

    /// The lineage and the number of each nested object, in the order of the segment.
    fn objects(&self) -> Vec<(Vec<(String, u32)>, i64)> {
        let mut objects = Vec::new();
        for (item, &parts) in (0..).zip(&self.items) {
            let level = ("items".to_owned(), item);
            objects.extend(
                (0..parts).map(|part| (vec![level.clone(), ("items.parts".into(), part)], i64::from(10 + part))),
            );
            objects.push((vec![level], item.into()));
        }
        objects
    }

    fn check(&self, segment: &Segment, doc: u32) {
        let mut times = self.times.clone();
        times.sort();
        assert_eq!(ints(segment, "at", doc), times);
        assert!(times.iter().all(|time| segment.times().unwrap().contains(time)));
        let tokens = (!self.lines.is_empty()).then(|| self.lines.concat().len() as i64);
        assert_eq!(ints(segment, "lines", doc), tokens.as_slice());
        let gap = [""; schema::POSITION_GAP as usize];
        let spaced: Vec<_> = self.lines.iter().flat_map(|words| words.iter().chain(&gap).copied()).collect();
        for word in WORDS {
            assert_eq!(docs(segment, "tags", FieldType::Keyword, word).contains(&doc), self.tags.contains(word));
            let expected: Vec<u32> =
                (0..).zip(&spaced).filter(|(_, other)| **other == word).map(|(at, _)| at).collect();
            assert_eq!(positions(segment, "lines", word, doc), expected);
        }
    }
}

fn ints(segment: &Segment, column: &str, doc: u32) -> Vec<i64> {
    (0..).map_while(|nth| segment.column(column)?.nth(doc, nth).unwrap()).collect()
}

fn docs(segment: &Segment, path: &str, field_type: FieldType, word: &str) -> Vec<u32> {
    let mut docs = Vec::new();
    if let Some(list) = Postings::open(segment, &Field::new(path, field_type)).unwrap().find(word).unwrap() {
        list.read(&(0..segment.max_doc()), |block| docs.extend(block)).unwrap();
    }
    docs
}

fn positions(segment: &Segment, path: &str, word: &str, doc: u32) -> Vec<u32> {
    let mut positions = Vec::new();
    if docs(segment, path, FieldType::Text, word).contains(&doc) {
        let postings = Postings::open(segment, &Field::new(path, FieldType::Text)).unwrap();
        let mut cursor = postings.cursor(word, IndexRecordOption::WithFreqsAndPositions).unwrap();
        cursor.seek(doc);
        cursor.positions(&mut positions);
    }
    positions
}
