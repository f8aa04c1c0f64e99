//! Whole files through both passes.

mod delimited;
mod inference;
mod json;
mod parquet;
mod server;

use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::Value;

use crate::{Import, Index, Options, Result};

#[derive(Debug, PartialEq)]
struct Outcome {
    fields: Value,
    documents: Vec<Value>,
    rejections: Vec<String>,
    notes: Vec<String>,
}

impl Outcome {
    fn type_of(&self, field: &str) -> &str {
        self.fields[field]["type"].as_str().unwrap()
    }

    fn column(&self, field: &str) -> Value {
        self.documents.iter().map(|document| document[field].clone()).collect()
    }
}

fn plan(name: &str, content: &[u8], options: &Options, index: Option<&Index>) -> Result<Import> {
    let mut file = tempfile::Builder::new().suffix(name).tempfile().unwrap();
    file.write_all(content).unwrap();
    Import::plan(file.path(), options, index)
}

fn outcome(import: &Import) -> Outcome {
    let (mut documents, rejections) = (Vec::new(), parking_lot::Mutex::new(Vec::new()));
    let inspect = |document: &[u8]| documents.push(serde_json::from_slice(document).unwrap());
    import.check(&|rejection| rejections.lock().push(rejection.to_string()), inspect).unwrap();
    let notes = import.notes().map(String::from).collect();
    Outcome { fields: import.mapping()["properties"].clone(), documents, rejections: rejections.into_inner(), notes }
}

fn read_with(name: &str, content: impl AsRef<[u8]>, options: &Options) -> Outcome {
    outcome(&plan(name, content.as_ref(), options, None).unwrap())
}

fn read(name: &str, content: impl AsRef<[u8]>) -> Outcome {
    read_with(name, content, &Options::default())
}

#[track_caller]
fn assert_refused(name: &str, content: impl AsRef<[u8]>, parts: &[&str]) {
    let message = plan(name, content.as_ref(), &Options::default(), None).err().expect("a refusal").to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}
