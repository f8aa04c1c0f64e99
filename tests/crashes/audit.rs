//! Holds a node that has restarted to everything in the ledger.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use super::ledger::{Documents, Found, GENERATED, HOUR_MILLIS, Ledger, Step, note_field, source, time_of};
use super::machine::Machine;
use super::workload::{COUNTED, PERSISTED};
use crate::support::{Client, wait_for};

/// For each hour, the number of documents and the sum of their serial numbers.
type Hours = BTreeMap<u64, (u64, u64)>;

/// Leaves nothing in doubt. Returns the number of backups that it restored.
pub fn audit(machine: &Machine, ledger: &mut Ledger) -> usize {
    let found = read(machine, "main", &ledger.main).unwrap();
    ledger.main.check(&ledger.main.marks(), &found).unwrap();
    check_mapping(machine, ledger, &found);
    let restored = check_backups(machine, ledger);
    ledger.main.settle(&found);
    check_passing_indices(machine, ledger);
    check_persisted(machine, ledger);
    check_no_files_are_left(machine);
    restored
}

/// What a search finds, provided that each document is whole and there once, and that `GET` finds the same.
fn read(client: &Client, index: &str, documents: &Documents) -> Result<Found, String> {
    let answer = client.try_get(&format!("/{index}/_search?size=10000"))?;
    if answer["_shards"]["failed"] != 0 {
        return Err(format!("shards of {index} have failed: {}", answer["_shards"]));
    }
    let named = documents.keys().filter(|key| !key.starts_with(GENERATED));
    let (mut found, mut by_id) = (Found::new(), named.map(|key| (&**key, &Value::Null)).collect::<BTreeMap<_, _>>());
    for hit in answer["hits"]["hits"].as_array().unwrap() {
        let (id, stored) = (hit["_id"].as_str().unwrap(), &hit["_source"]);
        let (key, serial) = (stored["key"].as_str().unwrap(), stored["serial"].as_u64().unwrap());
        assert!(*stored == source(key, serial) && (id == key || key.starts_with(GENERATED)), "{index} has {hit}");
        assert_eq!(found.insert(key.to_owned(), serial), None, "{index} has {key} twice");
        by_id.insert(id, stored);
    }
    if !by_id.is_empty() {
        let body = json!({"ids": by_id.keys().collect::<Vec<_>>()}).to_string();
        let got = client.request("POST", &format!("/{index}/_mget"), &body).body;
        for (place, (id, stored)) in by_id.into_iter().enumerate() {
            let got = &got["docs"][place];
            if got["found"] != !stored.is_null() || got["_source"] != *stored {
                return Err(format!("a search of {index} gives {id} as {stored}, and GET as {got}"));
            }
        }
    }
    Ok(found)
}

fn check_mapping(client: &Client, ledger: &Ledger, found: &Found) {
    let properties = &client.get("/main/_mapping")["main"]["mappings"]["properties"];
    for field in &ledger.fields {
        assert_eq!(properties[field]["type"], "ip", "the mapping has lost {field}");
    }
    for field in found.values().map(|&serial| note_field(serial)) {
        assert_eq!(properties[&field]["type"], "text", "the mapping lacks {field}, which a document has");
    }
}

/// Whatever is listed as a success must restore, acknowledged or not.
fn check_backups(client: &Client, ledger: &mut Ledger) -> usize {
    let listing = client.get("/_snapshot/vault/_all");
    let (main, mut restored) = (&ledger.main, 0);
    ledger.backups.retain(|name, backup| {
        let listed = listing["snapshots"].as_array().unwrap().iter().find(|listed| listed["snapshot"] == **name);
        assert!(listed.is_none() || backup.deletion != Step::Acknowledged, "{name} is back");
        if listed.is_none_or(|listed| listed["state"] != "SUCCESS") {
            assert!(backup.creation == Step::Asked || backup.deletion != Step::NotAsked, "{name} is lost: {listing}");
            listed.inspect(|_| drop(client.delete(&format!("/_snapshot/vault/{name}"))));
            return false;
        }
        let renaming = json!({"rename_pattern": "main", "rename_replacement": "restored"});
        client.post(&format!("/_snapshot/vault/{name}/_restore?wait_for_completion=true"), &renaming);
        let checked = read(client, "restored", main).and_then(|found| main.check(&backup.marks, &found));
        assert_eq!(checked, Ok(()), "{name} lacks what was acknowledged before it");
        client.delete("/restored");
        (backup.creation, backup.deletion) = (Step::Acknowledged, Step::NotAsked);
        restored += 1;
        true
    });
    restored
}

/// Deletes those that are left.
fn check_passing_indices(client: &Client, ledger: &mut Ledger) {
    let listed = client.get("/_alias");
    for (index, passing) in &mut ledger.passing {
        if passing.deletion == Step::Acknowledged {
            assert!(listed.get(index).is_none(), "{index} is back");
            continue;
        }
        let is_gone = || client.request("HEAD", &format!("/{index}"), "").status == 404;
        // The node may be finishing the deletion at this moment.
        let found = wait_for("an index to be whole or gone", || match read(client, index, &passing.documents) {
            Err(_) if is_gone() => Ok(None),
            read => read.map(Some),
        });
        match found {
            Some(found) => {
                assert_eq!(passing.documents.check(&passing.documents.marks(), &found), Ok(()), "in {index}");
                passing.documents.settle(&found);
                let deleted = client.request("DELETE", &format!("/{index}"), "");
                assert!(is_gone(), "{index} cannot be deleted: {deleted:?}");
            }
            None => assert!(passing.creation == Step::Asked || passing.deletion == Step::Asked, "{index} is lost"),
        }
        passing.deletion = Step::Acknowledged;
    }
}

/// The ledger is known to equal the documents by now, and also has those of the deleted indices.
fn check_persisted(client: &Client, ledger: &Ledger) {
    let counted = ledger.passing.iter().filter(|(index, _)| index.starts_with(COUNTED));
    let everything = counted.map(|(_, passing)| &passing.documents).chain([&ledger.main]);
    let history = client.post(&format!("{PERSISTED}/_read"), &json!({}));
    assert_eq!(answered_hours(&history), expected_hours(everything), "the persisted aggregation is wrong");

    let histogram = json!({"field": "at", "fixed_interval": "1h", "min_doc_count": 1});
    let aggs = json!({"hours": {"date_histogram": histogram, "aggs": {"total": {"sum": {"field": "serial"}}}}});
    for uses_persisted in [false, true] {
        let path = format!("/main/_search?use_persisted={uses_persisted}");
        let answer = client.post(&path, &json!({"size": 0, "aggs": aggs}));
        assert_eq!(answered_hours(&answer["aggregations"]["hours"]), expected_hours([&ledger.main]), "{path}");
    }
}

fn expected_hours<'a>(indices: impl IntoIterator<Item = &'a Documents>) -> Hours {
    let mut hours = Hours::new();
    for serial in indices.into_iter().flat_map(|documents| documents.latest().into_values()) {
        let (count, sum) = hours.entry(time_of(serial) / HOUR_MILLIS).or_default();
        (*count, *sum) = (*count + 1, *sum + serial);
    }
    hours
}

fn answered_hours(histogram: &Value) -> Hours {
    let hour = |bucket: &Value| {
        let sum = bucket["total"]["value"].as_f64().unwrap() as u64;
        (bucket["key"].as_u64().unwrap() / HOUR_MILLIS, (bucket["doc_count"].as_u64().unwrap(), sum))
    };
    histogram["buckets"].as_array().unwrap().iter().map(hour).collect()
}

/// The folder of an index that the metadata has forgotten would stay for ever.
pub fn check_no_files_are_left(machine: &Machine) {
    let read_metadata = || fs::read_to_string(machine.data().join("metadata.json")).unwrap();
    let before = read_metadata();
    for folder in fs::read_dir(machine.data().join("indices")).unwrap() {
        let uuid = folder.unwrap().file_name().into_string().unwrap();
        // A system index may have been made since.
        assert!(
            before.contains(&uuid) || read_metadata().contains(&uuid),
            "the files of the deleted index {uuid} are left"
        );
    }
}
