//! What recovery makes of torn and damaged files, and what a failed write leaves.

use std::fs;
use std::path::PathBuf;

use serde_json::json;
use shardfold_model::ErrorKind;
use tempfile::TempDir;

use super::{TestShard, definition, index, unmapped};
use crate::disk::{Format, files_in};
use crate::write::Batch;

fn only_file(folder: &TempDir, extension: &str) -> PathBuf {
    let [file] = files_in(folder.path(), extension).unwrap().try_into().unwrap();
    file
}

/// A shard with two frames in its log, and where the second begins.
fn two_frames() -> (TestShard, usize) {
    let shard = TestShard::new(unmapped());
    shard.write(&[index("first", json!({}))]);
    let boundary = fs::read(only_file(&shard.folder, "log")).unwrap().len();
    shard.write(&[index("second", json!({}))]);
    (shard, boundary)
}

fn damaged(shard: &TestShard, file: impl Fn(&TempDir) -> PathBuf, damage: impl Fn(&mut Vec<u8>)) -> TempDir {
    let copy = shard.copy_files();
    let mut bytes = fs::read(file(&copy)).unwrap();
    damage(&mut bytes);
    fs::write(file(&copy), bytes).unwrap();
    copy
}

fn log(folder: &TempDir) -> PathBuf {
    only_file(folder, "log")
}

#[test]
fn a_torn_tail_is_dropped_and_writes_go_on() {
    let (shard, boundary) = two_frames();
    let len = fs::read(log(&shard.folder)).unwrap().len();
    for at in (boundary..len).step_by(5) {
        let cut = damaged(&shard, log, |bytes| bytes.truncate(at));
        let holed = damaged(&shard, log, |bytes| bytes[boundary..=at].fill(0));
        for files in [cut, holed] {
            let recovered = shard.recover(files).unwrap();
            assert_eq!(recovered.write(&[index("third", json!({}))])[0].as_ref().unwrap().seq_no, 1);
            let again = recovered.crashed();
            assert_eq!(["first", "second", "third"].map(|id| again.source(id).is_some()), [true, false, true]);
        }
    }
}

#[test]
fn a_torn_first_frame_leaves_a_usable_log() {
    let (shard, boundary) = two_frames();
    let recovered = shard.recover(damaged(&shard, log, |bytes| bytes.truncate(boundary - 1))).unwrap();
    recovered.write(&[index("third", json!({}))]);
    recovered.flush().unwrap();
    assert_eq!(recovered.crashed().stats().docs, 1);
}

#[test]
fn damage_before_the_tail_is_an_error() {
    let (shard, boundary) = two_frames();
    for at in (0..boundary).step_by(3) {
        let error = shard.recover(damaged(&shard, log, |bytes| bytes[at] ^= 1)).err().unwrap();
        assert_eq!(error.kind, ErrorKind::Corrupt, "byte {at}");
        assert!(error.reason.contains(".log"));
    }
}

#[test]
fn a_missing_log_file_is_an_error() {
    let shard = two_frames().0.crashed();
    shard.write(&[index("third", json!({}))]);
    let files = shard.copy_files();
    fs::remove_file(&files_in(files.path(), "log").unwrap()[0]).unwrap();
    assert_eq!(shard.recover(files).err().unwrap().kind, ErrorKind::Corrupt);
}

#[test]
fn a_log_that_outlived_its_flush_is_not_applied_twice() {
    let (shard, _) = two_frames();
    let (name, bytes) = (log(&shard.folder), fs::read(log(&shard.folder)).unwrap());
    shard.flush().unwrap();
    fs::write(name, bytes).unwrap();
    assert_eq!(shard.crashed().stats().docs, 2);
}

#[test]
fn a_damaged_or_newer_manifest_is_refused() {
    let (shard, _) = two_frames();
    let manifest = |folder: &TempDir| folder.path().join("manifest");
    let flipped = damaged(&shard, manifest, |bytes| bytes[20] ^= 1);
    assert_eq!(shard.recover(flipped).err().unwrap().kind, ErrorKind::Corrupt);
    let newer = damaged(&shard, manifest, |bytes| *bytes = Format { magic: *b"SFMF", version: 2 }.seal(&()).unwrap());
    assert!(shard.recover(newer).err().unwrap().reason.contains("format version 2"));
}

#[test]
fn a_merge_refuses_a_damaged_segment() {
    let (shard, _) = two_frames();
    shard.flush().unwrap();
    let shard = shard.recover(damaged(&shard, |folder| only_file(folder, "segment"), |bytes| bytes[9] ^= 1)).unwrap();
    shard.write(&[index("third", json!({}))]);
    assert_eq!(shard.force_merge(1).unwrap_err().kind, ErrorKind::Corrupt);
}

#[test]
fn a_write_that_cannot_be_logged_leaves_nothing() {
    let shard = TestShard::new(unmapped());
    let obstacle = shard.folder.path().join(format!("{:020}.draft", 0));
    fs::create_dir(&obstacle).unwrap();
    let batch = Batch::parse(unmapped(), &[index("lost", json!({}))]);
    assert_eq!(shard.commit(1, vec![batch]).unwrap_err().kind, ErrorKind::Storage);
    assert_eq!(shard.source("lost"), None);

    fs::remove_dir(obstacle).unwrap();
    assert_eq!(shard.write(&[index("lost", json!({}))])[0].as_ref().unwrap().version, 1);
    assert_eq!(shard.crashed().stats().docs, 1);
}

#[test]
fn a_failed_refresh_loses_nothing() {
    let (shard, _) = two_frames();
    let elsewhere = TempDir::new().unwrap();
    fs::rename(shard.folder.path(), elsewhere.path()).unwrap();
    assert_eq!(shard.refresh().unwrap_err().kind, ErrorKind::Storage);
    fs::rename(elsewhere.path(), shard.folder.path()).unwrap();
    assert_eq!(shard.write(&[index("first", json!({"n": 2}))])[0].as_ref().unwrap().version, 2);
    shard.refresh().unwrap();
    assert_eq!((shard.stats().docs, shard.source("first")), (2, Some(json!({"n": 2}))));
}

#[test]
fn replay_uses_the_mapping_that_accepted_each_document() {
    let shard = TestShard::new(unmapped());
    shard.write(&[index("loose", json!({"n": "many", "other": 1}))]);
    shard.adopt(&definition(2, json!({"dynamic": "strict", "properties": {"n": {"type": "long"}}})));
    shard.write(&[index("strict", json!({"n": 1}))]);
    let recovered = shard.crashed();
    assert_eq!(recovered.stats().docs, 2);
    assert_eq!(recovered.snapshot().segments[0].segment.column("n").unwrap().values().len(), 1);
}
