//! What recovery makes of torn and damaged files, and what a failed write leaves.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde_json::json;
use shardfold_model::ErrorKind;
use tempfile::TempDir;

use super::{TestShard, definition, index, unmapped};
use crate::check::{Findings, check_shard};
use crate::disk::{Format, files_in};
use crate::write::{Batch, END_MARK_LEN};

fn only_file(folder: &TempDir, extension: &str) -> PathBuf {
    let [file] = files_in(folder.path(), extension).unwrap().try_into().unwrap();
    file
}

/// A shard with two frames in its log, and where the second begins.
fn two_frames() -> (TestShard, usize) {
    let shard = TestShard::new(unmapped());
    shard.write(&[index("first", json!({}))]);
    let boundary = fs::read(only_file(&shard.folder, "log")).unwrap().len() - END_MARK_LEN;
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

/// In place, where a memory map sees it.
fn flip(path: &Path, at: u64) {
    let (file, mut byte) = (fs::File::options().read(true).write(true).open(path).unwrap(), [0]);
    file.read_exact_at(&mut byte, at).unwrap();
    file.write_all_at(&[byte[0] ^ 1], at).unwrap();
}

fn log(folder: &TempDir) -> PathBuf {
    only_file(folder, "log")
}

#[test]
fn a_torn_tail_is_dropped_and_writes_go_on() {
    let (shard, boundary) = two_frames();
    let len = fs::read(log(&shard.folder)).unwrap().len() - END_MARK_LEN;
    for at in (boundary..len).step_by(5) {
        let cut = damaged(&shard, log, |bytes| bytes.truncate(at));
        let holed = damaged(&shard, log, |bytes| {
            bytes.truncate(len);
            bytes[boundary..=at].fill(0);
        });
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
fn damage_to_a_synced_frame_is_an_error_even_in_the_last() {
    let (shard, _) = two_frames();
    // The first has been through a recovery, which must leave it as safe.
    let shards = [shard.crashed(), shard];
    for at in (0..fs::read(log(&shards[0].folder)).unwrap().len() - END_MARK_LEN).step_by(3) {
        let shard = &shards[at % 2];
        let error = shard.recover(damaged(shard, log, |bytes| bytes[at] ^= 1)).err().unwrap();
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
fn a_damaged_manifest_is_refused() {
    let (shard, _) = two_frames();
    let manifest = |folder: &TempDir| folder.path().join("manifest");
    let flipped = damaged(&shard, manifest, |bytes| bytes[20] ^= 1);
    assert_eq!(shard.recover(flipped).err().unwrap().kind, ErrorKind::Corrupt);
}

#[test]
fn a_file_of_a_newer_format_is_refused_by_name() {
    let (shard, _) = two_frames();
    shard.flush().unwrap();
    shard.write(&[index("third", json!({}))]);
    let newer = |magic: &[u8; 4]| Format { magic: *magic, version: 99 }.seal(&()).unwrap();
    let footer = [newer(b"SFSG"), 12_u32.to_le_bytes().into()].concat();
    let files = [shard.folder.path().join("manifest"), log(&shard.folder), only_file(&shard.folder, "segment")];
    for (file, content) in files.iter().zip([newer(b"SFMF"), newer(b"SFLG"), footer]) {
        let name = file.file_name().unwrap().to_str().unwrap();
        let files = damaged(&shard, |folder| folder.path().join(name), |bytes| bytes.clone_from(&content));
        let reason = shard.recover(files).err().unwrap().reason;
        assert!(reason.contains(&format!("{name}] has format version 99")), "{reason}");
    }
}

#[test]
fn a_check_finds_any_flipped_byte_of_a_segment() {
    let (shard, _) = two_frames();
    shard.flush().unwrap();
    let path = only_file(&shard.folder, "segment");
    for at in (0..path.metadata().unwrap().len()).step_by(7) {
        let mut findings = Findings::default();
        flip(&path, at);
        check_shard(shard.folder.path(), &mut findings);
        flip(&path, at);
        assert_eq!(findings.problems.len(), 1, "byte {at}");
    }
}

#[test]
fn damage_after_a_read_ends_reads_writes_merges_and_copies() {
    let (shard, _) = two_frames();
    shard.flush().unwrap();
    shard.pin(None).unwrap();
    shard.write(&[index("third", json!({}))]);
    assert!(shard.source("first").is_some() && shard.damage().is_none());
    flip(&only_file(&shard.folder, "segment"), 9);

    shard.distrust();
    let write = shard.commit(1, vec![Batch::parse(unmapped(), &[index("first", json!({}))])]);
    let errors = [write.err(), shard.get("first").err(), shard.force_merge(1).err(), shard.pin(None).err()];
    assert_eq!(errors.map(|error| error.map(|error| error.kind)), [Some(ErrorKind::Corrupt); 4]);
}

#[test]
fn an_open_shard_replaces_its_damaged_manifest_and_log() {
    for is_log in [false, true] {
        let (shard, _) = two_frames();
        shard.keep_log();
        shard.flush().unwrap();
        flip(&if is_log { log(&shard.folder) } else { shard.folder.path().join("manifest") }, 30);
        assert!(shard.recover(shard.copy_files()).is_err());
        shard.mend_manifest_and_log().unwrap();
        assert_eq!(shard.crashed().stats().docs, 2);
    }
}

#[test]
fn an_open_shard_replaces_a_log_that_is_gone_or_cut_short() {
    let damages: [fn(&Path); 2] = [|log| fs::remove_file(log).unwrap(), |log| fs::write(log, "").unwrap()];
    for damage in damages {
        let (shard, _) = two_frames();
        damage(&log(&shard.folder));
        shard.mend_manifest_and_log().unwrap();
        assert_eq!(shard.crashed().stats().docs, 2);
    }
}

#[test]
fn a_merge_refuses_a_damaged_segment() {
    let (shard, _) = two_frames();
    shard.flush().unwrap();
    shard.write(&[index("third", json!({}))]);
    flip(&only_file(&shard.folder, "segment"), 9);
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
