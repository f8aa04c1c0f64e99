//! Flips a byte in each file of the sample, which has every kind of stored thing.

use std::path::Path;
use std::thread;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{name, seeds};
use crate::formats::{Sample, questions};
use crate::support::{Process, check, files_under, flip, wait_for};

const THREADS: usize = 2;
/// A log's last bytes only say that those before them were synced.
const END_MARK_BYTES: u64 = 16;

#[test]
fn a_flipped_byte_in_any_file_is_named_and_changes_no_answer() {
    let original = Sample::copy();
    let files = files_under(original.folder.path());
    let files: Vec<_> = files.iter().map(|file| file.strip_prefix(original.folder.path()).unwrap()).collect();
    let flips: Vec<_> = seeds().flat_map(|seed| (seed << 16..).zip(&files)).collect();
    thread::scope(|scope| {
        for first in 0..THREADS {
            let own = flips.iter().skip(first).step_by(THREADS);
            scope.spawn(|| own.for_each(|(seed, file)| damage_and_ask(file, *seed)));
        }
    });
    println!("flipped {} bytes in {} files", flips.len(), files.len());
}

fn damage_and_ask(file: &Path, seed: u64) {
    let (sample, mut random) = (Sample::copy(), StdRng::seed_from_u64(seed));
    let path = sample.folder.path().join(file);
    let len = path.metadata().unwrap().len();
    let (at, bits) = (random.random_range(0..len), random.random_range(1..=u8::MAX));
    flip(&path, at, bits);
    let case = format!("{} with {bits:#x} flipped at {at}", file.display());
    let root = if file.starts_with("data") { sample.data() } else { sample.repository() };
    let within = path.strip_prefix(&root).unwrap().to_str().unwrap();

    let (status, report) = check(&root);
    let is_harmless = name(file).ends_with(".log") && at >= len - END_MARK_BYTES;
    assert_eq!(status, if is_harmless { 0 } else { 3 }, "{case}: {report}");
    assert!(report.lines().count() == 2 && report.contains(within), "{case}: {report}");

    let node = Process::spawn(&mut sample.serve());
    let serves = wait_for("the node to start or refuse to", || match node.exit_status() {
        None => node.log().contains("grpc=").then_some(true).ok_or("it is starting"),
        Some(_) => Ok(false),
    });
    if !serves {
        return assert!(node.log().contains(within) && !node.log().contains("panicked"), "{case}: {}", node.log());
    }
    let (client, mut questions) = (sample.client(&node), questions());
    if root == sample.repository() {
        questions.truncate(2);
    }
    let mut wrong = questions.iter().filter_map(|question| sample.ask(&client, question).err()).peekable();
    // An index that could not be restored cannot be read.
    if let Some(refusal) = wrong.next_if(|answer| answer.starts_with("restore:")) {
        assert!(refusal.contains(within), "{case}: {refusal}");
        assert!(wrong.next().is_some_and(|answer| answer.contains("no such index [archive]")), "{case}");
    }
    wrong.for_each(|answer| assert!(answer.contains(within), "{case}: {answer}"));
    assert!(!node.log().contains("panicked"), "{case}");
}
