//! Files and folders in memory, each as programs see it and as far as it is durable.
//!
//! It promises no more than POSIX does. Syncing a file does not make its name durable, and syncing a folder does not
//! make its own. As on Linux, a failed sync gives up the blocks that it was to write: they can still be read, and the
//! next sync succeeds without them.

use std::collections::{BTreeMap, BTreeSet};

use rand::RngExt;
use rand::rngs::StdRng;

pub type Id = u64;
pub const ROOT: Id = 1;

/// What the disk writes whole or not at all.
const BLOCK_BYTES: usize = 512;

pub struct Tree {
    /// A node outlives its names, since it may be open or come back.
    nodes: BTreeMap<Id, Node>,
    last_id: Id,
}

pub struct Node {
    /// The last path that it was given.
    pub path: String,
    pub content: Content,
}

pub enum Content {
    File(File),
    Folder(Folder),
}

#[derive(Default)]
pub struct File {
    pub bytes: Vec<u8>,
    durable: Vec<u8>,
    dirty_blocks: BTreeSet<usize>,
    /// The least length since the last sync.
    shortest: usize,
}

#[derive(Default)]
pub struct Folder {
    pub entries: BTreeMap<String, Id>,
    durable: BTreeMap<String, Id>,
    unsynced: Vec<Change>,
}

/// Names that are given or taken away in one step.
type Change = Vec<(String, Option<Id>)>;

impl Tree {
    pub fn new() -> Self {
        let root = Node { path: String::new(), content: Content::Folder(Folder::default()) };
        Self { nodes: [(ROOT, root)].into(), last_id: ROOT }
    }

    pub fn node(&mut self, id: Id) -> &mut Node {
        self.nodes.get_mut(&id).expect("the kernel names only nodes that it was given")
    }

    pub fn file(&mut self, id: Id) -> &mut File {
        let Content::File(file) = &mut self.node(id).content else { panic!("{id} is a folder") };
        file
    }

    pub fn folder(&mut self, id: Id) -> &mut Folder {
        let Content::Folder(folder) = &mut self.node(id).content else { panic!("{id} is a file") };
        folder
    }

    pub fn find(&mut self, parent: Id, name: &str) -> Option<Id> {
        self.folder(parent).entries.get(name).copied()
    }

    pub fn path(&mut self, parent: Id, name: &str) -> String {
        format!("{}/{name}", self.node(parent).path)
    }

    pub fn add(&mut self, parent: Id, name: &str, content: Content) -> Id {
        self.last_id += 1;
        self.nodes.insert(self.last_id, Node { path: String::new(), content });
        self.change(parent, &[(name, Some(self.last_id))]);
        self.last_id
    }

    pub fn change(&mut self, parent: Id, names: &[(&str, Option<Id>)]) {
        for &(name, id) in names {
            if let Some(id) = id {
                self.node(id).path = self.path(parent, name);
            }
        }
        let change: Change = names.iter().map(|&(name, id)| (name.to_owned(), id)).collect();
        let folder = self.folder(parent);
        apply(&mut folder.entries, &change);
        folder.unsynced.push(change);
    }

    /// Each block and each change of names that was not synced has reached the disk with the chance `luck`.
    pub fn lose_power(&mut self, luck: f64, rng: &mut StdRng) {
        let (mut before, mut reached) = (std::mem::take(&mut self.nodes), vec![ROOT]);
        while let Some(id) = reached.pop() {
            let Some(mut node) = before.remove(&id) else { continue };
            match &mut node.content {
                Content::File(file) => file.lose_power(luck, rng),
                Content::Folder(folder) => {
                    folder.lose_power(luck, rng);
                    reached.extend(folder.entries.values());
                }
            }
            self.nodes.insert(id, node);
        }
    }
}

impl File {
    pub fn write(&mut self, offset: usize, data: &[u8]) {
        let end = offset + data.len();
        self.bytes.resize(self.bytes.len().max(end), 0);
        self.bytes[offset..end].copy_from_slice(data);
        self.dirty_blocks.extend(offset / BLOCK_BYTES..end.div_ceil(BLOCK_BYTES));
    }

    pub fn set_len(&mut self, len: usize) {
        self.bytes.resize(len, 0);
        self.shortest = self.shortest.min(len);
        self.dirty_blocks.retain(|block| block * BLOCK_BYTES < len);
    }

    pub fn sync(&mut self) {
        self.durable.truncate(self.shortest);
        self.durable.resize(self.bytes.len(), 0);
        self.shortest = self.bytes.len();
        self.write_back(|| true);
    }

    /// The blocks may well have reached the disk before the error.
    pub fn fail_sync(&mut self, is_written: bool) {
        if is_written {
            self.durable.resize(self.durable.len().max(self.bytes.len()), 0);
        }
        self.write_back(|| is_written);
    }

    fn lose_power(&mut self, luck: f64, rng: &mut StdRng) {
        if rng.random_bool(luck) {
            let len = if rng.random() { self.bytes.len() } else { rng.random_range(self.shortest..=self.bytes.len()) };
            self.durable.truncate(self.shortest);
            self.durable.resize(len, if rng.random() { 0 } else { rng.random() });
        }
        self.write_back(|| rng.random_bool(luck));
        (self.bytes, self.shortest) = (self.durable.clone(), self.durable.len());
    }

    fn write_back(&mut self, mut is_written: impl FnMut() -> bool) {
        let len = self.bytes.len().min(self.durable.len());
        for block in std::mem::take(&mut self.dirty_blocks).into_iter().filter(|_| is_written()) {
            let bytes = len.min(block * BLOCK_BYTES)..len.min((block + 1) * BLOCK_BYTES);
            self.durable[bytes.clone()].copy_from_slice(&self.bytes[bytes]);
        }
    }
}

impl Folder {
    pub fn sync(&mut self) {
        (self.durable, self.unsynced) = (self.entries.clone(), Vec::new());
    }

    fn lose_power(&mut self, luck: f64, rng: &mut StdRng) {
        for change in self.unsynced.drain(..).filter(|_| rng.random_bool(luck)) {
            apply(&mut self.durable, &change);
        }
        self.entries = self.durable.clone();
    }
}

fn apply(entries: &mut BTreeMap<String, Id>, change: &Change) {
    for (name, id) in change {
        match id {
            Some(id) => entries.insert(name.clone(), *id),
            None => entries.remove(name),
        };
    }
}

#[test]
fn only_what_was_synced_is_sure_to_stay() {
    let mut tree = Tree::new();
    let [synced, failed] = ["synced", "failed"].map(|name| tree.add(ROOT, name, Content::File(File::default())));
    tree.folder(ROOT).sync();
    let unnamed = tree.add(ROOT, "unnamed", Content::File(File::default()));
    for id in [synced, failed, unnamed] {
        tree.file(id).write(0, b"abc");
        if id == failed {
            tree.file(id).fail_sync(false);
        }
        tree.file(id).sync();
        tree.file(id).write(3, b"def");
    }
    tree.change(ROOT, &[("synced", None), ("renamed", Some(synced))]);

    tree.lose_power(0.0, &mut rand::SeedableRng::seed_from_u64(1));
    assert_eq!(tree.folder(ROOT).entries.keys().collect::<Vec<_>>(), ["failed", "synced"]);
    assert_eq!(tree.file(synced).bytes, b"abc");
    assert_eq!(tree.file(failed).bytes, [0; 3]);
}
