use std::collections::BTreeMap;

use object_store::memory::InMemory;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use shardfold_cluster::{IndexSpec, Metadata, SavedIndex};
use shardfold_model::json::Object;

use super::*;
use crate::contents::{Contents, IndexContents, ShardContents};
use crate::{Runner, new_uuid};

fn repository() -> Repository {
    let json = json!({"type": "fs", "settings": {"location": "unused"}});
    let registration = Registration::parse("test", &mut Object::new("repository", &json).unwrap()).unwrap();
    Repository { registration, store: Arc::new(InMemory::new()) }
}

async fn begin(repository: &Repository) -> (String, Catalog) {
    let stage = Stage::Running { runner: Runner { node: "node".into(), process: new_uuid() }, borrowed: Vec::new() };
    let entry = Entry { name: new_uuid(), uuid: new_uuid(), started_millis: 0, stage };
    let (catalog, ()) = repository.change_catalog(|catalog| catalog.begin(&entry)).await.unwrap();
    (entry.uuid, catalog)
}

async fn delete(repository: &Repository, uuid: &str) {
    let remove = |catalog: &mut Catalog| {
        catalog.remove(uuid);
        Ok(())
    };
    repository.change_catalog(remove).await.unwrap();
}

/// Stores a new file, and shares those of `base`.
async fn write_contents(repository: &Repository, uuid: &str, base: Option<&Entry>) {
    let base: Option<Contents> = match base {
        Some(base) => repository.read_record(&base.uuid, Record::Contents).await.unwrap(),
        None => None,
    };
    let segments = base.unwrap_or_default().files().cloned().collect();
    let manifest = repository.upload(uuid, "manifest", 3, &b"abc"[..]).await.unwrap();
    let metadata = SavedIndex::of(&Metadata::default().add_index("logs", &IndexSpec::default()).unwrap());
    let index = IndexContents { metadata, shards: vec![Some(ShardContents { manifest, segments })] };
    let contents = Contents { indices: BTreeMap::from([("logs".to_owned(), index)]), global: None };
    repository.write_record(uuid, Record::Contents, &contents).await.unwrap();
}

async fn assert_stored_are_whole(repository: &Repository, seed: u64) {
    for entry in repository.catalog().await.unwrap().entries.iter().filter(|entry| entry.stage == Stage::Stored) {
        let contents: Contents = repository.read_record(&entry.uuid, Record::Contents).await.unwrap().unwrap();
        for file in contents.files() {
            assert!(repository.holds(file).await.unwrap(), "seed {seed} lost a file");
        }
    }
}

/// Each step is one that a coordinator may pause before for any length of time.
#[tokio::test]
async fn no_order_of_snapshots_deletions_and_cleanups_loses_or_leaks_a_file() {
    for seed in 0..30 {
        let (repository, mut random) = (repository(), StdRng::seed_from_u64(seed));
        let (mut begun, mut written, mut found) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..60 {
            match random.random_range(0..7) {
                0 | 1 => begun.push(begin(&repository).await),
                2 if !begun.is_empty() => {
                    let (uuid, catalog): (String, Catalog) = begun.swap_remove(random.random_range(0..begun.len()));
                    let base = catalog.entries.iter().rfind(|entry| entry.stage == Stage::Stored);
                    write_contents(&repository, &uuid, base).await;
                    written.push(uuid);
                }
                3 if !written.is_empty() => {
                    let uuid: String = written.swap_remove(random.random_range(0..written.len()));
                    let was_deleted = repository.catalog().await.unwrap().entry(&uuid).is_none();
                    let ended = repository.change_catalog(|catalog| catalog.end(&uuid, &Stage::Stored)).await;
                    assert_eq!(ended.is_err(), was_deleted);
                }
                4 => {
                    if let Some(entry) = repository.catalog().await.unwrap().entries.choose(&mut random) {
                        delete(&repository, &entry.uuid).await;
                    }
                    found.push(repository.find_garbage().await.unwrap());
                }
                _ if !found.is_empty() => {
                    let garbage = found.swap_remove(random.random_range(0..found.len()));
                    repository.remove_garbage(garbage).await.unwrap();
                }
                _ => {}
            }
            assert_stored_are_whole(&repository, seed).await;
        }
        repository.change_catalog(|catalog| Ok(std::mem::take(catalog))).await.unwrap();
        repository.collect_garbage().await.unwrap();
        assert!(repository.list(files::FOLDER).await.unwrap().is_empty(), "seed {seed}");
    }
}

#[tokio::test]
async fn a_running_snapshot_keeps_the_files_of_a_base_that_is_deleted() {
    let repository = repository();
    let (first, _) = begin(&repository).await;
    write_contents(&repository, &first, None).await;
    repository.change_catalog(|catalog| catalog.end(&first, &Stage::Stored)).await.unwrap();
    let (second, catalog) = begin(&repository).await;
    write_contents(&repository, &second, catalog.entry(&first)).await;
    delete(&repository, &first).await;
    assert_eq!(repository.collect_garbage().await.unwrap(), Freed::default());
    repository.change_catalog(|catalog| catalog.end(&second, &Stage::Stored)).await.unwrap();
    assert_eq!(repository.collect_garbage().await.unwrap().deleted_blobs, 1);
    assert_stored_are_whole(&repository, 0).await;
}

#[tokio::test]
async fn a_writer_that_slept_past_the_removal_of_its_generation_does_not_win() {
    let repository = repository();
    for _ in 0..40 {
        begin(&repository).await;
    }
    assert_eq!(repository.list("catalog").await.unwrap().len(), 32);
    assert!(!repository.publish(2, &Catalog::default()).await.unwrap());
    assert!(!repository.publish(39, &Catalog::default()).await.unwrap());
    assert_eq!(repository.catalog().await.unwrap().entries.len(), 40);
}

#[tokio::test]
async fn a_repository_that_lost_its_catalog_is_not_taken_for_empty() {
    let repository = repository();
    write_contents(&repository, &new_uuid(), None).await;
    assert_eq!(repository.collect_garbage().await.unwrap_err().kind, ErrorKind::Corrupt);
    assert_eq!(repository.list(files::FOLDER).await.unwrap().len(), 1);
}

#[tokio::test]
async fn files_of_others_are_not_garbage() {
    let repository = repository();
    begin(&repository).await;
    for path in ["data/notes.txt", "snapshots/old/x.y", "probes/x", "README"] {
        repository.store.put(&path.into(), "text".into()).await.unwrap();
    }
    assert_eq!(repository.collect_garbage().await.unwrap(), Freed::default());
}

#[tokio::test]
async fn a_record_of_another_format_or_with_a_changed_byte_is_refused() {
    let (repository, sealed) = (repository(), String::from_utf8(seal(&"abc").unwrap()).unwrap());
    for (from, to, complaint) in
        [("version\":2", "version\":3", "format version 3"), ("\"abc\"", "\"abd\"", "checksum")]
    {
        repository.store.put(&"record".into(), sealed.replace(from, to).into()).await.unwrap();
        assert!(repository.read::<String>(&"record".into()).await.unwrap_err().reason.contains(complaint));
    }
}

#[tokio::test]
async fn a_file_that_was_not_read_for_long_is_shared_only_if_it_is_sound() {
    let repository = repository();
    let file = repository.upload(&new_uuid(), "segment", 3, &b"abc"[..]).await.unwrap();
    let old = StoredFile { checked_millis: 0, ..file.clone() };
    assert!(repository.share(&old).await.unwrap().unwrap().checked_millis >= file.checked_millis);
    repository.store.put(&file.path(), "abd".into()).await.unwrap();
    assert_eq!(repository.share(&old).await.unwrap(), None);
}

#[tokio::test]
async fn a_file_of_several_parts_comes_back_and_a_short_source_stores_nothing() {
    let (repository, uuid) = (repository(), new_uuid());
    let bytes: Vec<u8> = (0..17_000_000_u32).map(|place| (place % 251) as u8).collect();
    let file = repository.upload(&uuid, "big", bytes.len() as u64, &bytes[..]).await.unwrap();
    let mut read = Vec::new();
    repository.download(&file, &mut read).await.unwrap();
    assert!(read == bytes);
    assert!(repository.upload(&uuid, "short", bytes.len() as u64 + 1, &bytes[..]).await.is_err());
    assert_eq!(repository.list(files::FOLDER).await.unwrap().len(), 1);
}
