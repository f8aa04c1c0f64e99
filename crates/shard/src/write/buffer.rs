//! The durable operations that no segment holds yet, of which only the latest for each id counts.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use shardfold_wire::StoredDocument;

use super::{Batch, Known, Prepared, Reserved, Stamp};

#[derive(Default)]
pub(crate) struct Buffer {
    batches: Vec<Batch>,
    entries: Vec<Entry>,
    /// The hash of each entry's id, and its place.
    by_id: HashTable<(u64, usize)>,
    hasher: RandomState,
    docs: u64,
    bytes: usize,
    reserved_bytes: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Entry {
    /// A place in [`Buffer::batches`].
    pub batch: usize,
    operation: usize,
    pub stamp: Stamp,
    /// Whether the id had a document before this buffer, which must be deleted from its segment.
    pub replaces: bool,
}

impl Buffer {
    /// `accepted` has, for each operation that was logged, its place in `batch`, its stamp, and whether its id had a
    /// document.
    pub fn add(&mut self, batch: Batch, accepted: impl IntoIterator<Item = (usize, Stamp, bool)>) {
        let mut accepted = accepted.into_iter().peekable();
        if accepted.peek().is_none() {
            return;
        }
        self.bytes += batch.heap_bytes();
        self.reserved_bytes += batch.memory.as_ref().map_or(0, Reserved::bytes);
        self.batches.push(batch);
        for (operation, stamp, replaces) in accepted {
            let entry = Entry { batch: self.batches.len() - 1, operation, stamp, replaces };
            let (batch, prepared) = self.operation(&entry);
            let (id, docs) = (batch.text(prepared.id), batch.objects(prepared).len());
            let hash = self.hasher.hash_one(id);
            if let Some(place) = self.place(hash, id) {
                self.entries[place] = Entry { replaces: self.entries[place].replaces, ..entry };
            } else {
                self.by_id.insert_unique(hash, (hash, self.entries.len()), |&(hash, _)| hash);
                self.entries.push(entry);
            }
            self.docs += docs as u64;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// At least the number of documents and nested objects that it would add to a segment.
    pub fn docs(&self) -> u64 {
        self.docs
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes + size_of_val(&*self.entries) + self.by_id.allocation_size()
    }

    /// The indexing memory that dropping it frees.
    pub fn reserved_bytes(&self) -> usize {
        self.reserved_bytes
    }

    pub fn batches(&self) -> &[Batch] {
        &self.batches
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn operation(&self, entry: &Entry) -> (&Batch, &Prepared) {
        let batch = &self.batches[entry.batch];
        (batch, batch.operations[entry.operation].as_ref().expect("only prepared operations are accepted"))
    }

    pub fn find(&self, id: &str) -> Option<&Entry> {
        self.place(self.hasher.hash_one(id), id).map(|place| &self.entries[place])
    }

    pub fn id(&self, entry: &Entry) -> &str {
        let (batch, operation) = self.operation(entry);
        batch.text(operation.id)
    }

    pub fn known(&self, entry: &Entry) -> Known {
        match self.operation(entry).1.source {
            Some(_) => Known::Live(entry.stamp),
            None => Known::Deleted { version: entry.stamp.version },
        }
    }

    /// `None` for a delete.
    pub fn document(&self, entry: &Entry) -> Option<StoredDocument> {
        let (batch, operation) = self.operation(entry);
        Some(StoredDocument {
            source: batch.text(operation.source?).into(),
            id: batch.text(operation.id).into(),
            routing: operation.routing.map(|routing| batch.text(routing).into()),
            version: entry.stamp.version,
            seq_no: entry.stamp.seq_no,
            primary_term: entry.stamp.primary_term,
            nested: Vec::new(),
        })
    }

    fn place(&self, hash: u64, id: &str) -> Option<usize> {
        let is_id = |&(other, place): &(u64, usize)| other == hash && self.id(&self.entries[place]) == id;
        self.by_id.find(hash, is_id).map(|&(_, place)| place)
    }
}
