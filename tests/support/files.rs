//! Copies and changes the files of a node.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

/// At any depth, in order.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> =
        paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

/// Without a node's reserve, whose size is fixed, and without files that vanish meanwhile.
pub fn bytes_under(folder: &Path) -> u64 {
    let files = files_under(folder).into_iter().filter(|file| !file.ends_with("reserve"));
    files.filter_map(|file| Some(file.metadata().ok()?.len())).sum()
}

/// Without the lock and the reserve, which hold nothing.
pub fn copy_data(from: &Path, to: &Path) {
    for file in files_under(from).iter().filter(|file| !file.ends_with("node.lock") && !file.ends_with("reserve")) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
}

/// Changes one byte in place, where a running node sees it too.
pub fn flip(path: &Path, at: u64, bits: u8) {
    let (file, mut byte) = (File::options().read(true).write(true).open(path).unwrap(), [0]);
    file.read_exact_at(&mut byte, at).unwrap();
    file.write_all_at(&[byte[0] ^ bits], at).unwrap();
}

/// `edit` gets the whole file, whose checksum is then made to fit.
pub fn edit_metadata(data: &Path, edit: impl FnOnce(&mut Value)) {
    let path = data.join("metadata.json");
    let mut file: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    edit(&mut file);
    file["checksum"] = format!("{:016x}", xxh3_64(file["content"].to_string().as_bytes())).into();
    fs::write(path, file.to_string()).unwrap();
}
