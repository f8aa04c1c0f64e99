//! Maps and sets. Entries are in the order of insertion, until one is removed.

use std::hash::BuildHasher;

use hashbrown::HashTable;

use super::{COLLECTION_BYTES, ENTRY_BYTES, Heap, read_only};
use crate::Result;
use crate::value::{Handle, Value};

/// Up to this size, an interned key is first looked for without hashing it.
const SCANNED_ENTRIES: usize = 8;

#[derive(Clone, Default)]
pub(crate) struct Table {
    pub(super) entries: Vec<(Value, Value)>,
    /// The hash and place of each entry.
    places: HashTable<(u32, u32)>,
    pub is_read_only: bool,
}

impl Table {
    #[inline]
    pub fn entries(&self) -> &[(Value, Value)] {
        &self.entries
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }
}

impl Heap {
    pub fn new_table(&mut self) -> Result<Handle> {
        self.meter.allocate(COLLECTION_BYTES)?;
        self.tables.push(Table::default());
        Ok(Handle(self.tables.len() as u32 - 1))
    }

    #[inline]
    pub fn table(&self, table: Handle) -> &Table {
        &self.tables[table.index()]
    }

    #[inline]
    pub fn table_mut(&mut self, table: Handle) -> Result<&mut Table> {
        let table = &mut self.tables[table.index()];
        if table.is_read_only { Err(read_only()) } else { Ok(table) }
    }

    #[inline]
    pub fn get(&self, table: Handle, key: Value) -> Result<Option<Value>> {
        Ok(self.find(table, key)?.map(|place| self.table(table).entries[place].1))
    }

    /// The place of `key` among the entries.
    #[inline]
    pub fn find(&self, table: Handle, key: Value) -> Result<Option<usize>> {
        let entries = &self.table(table).entries;
        if let Value::Str(text) = key
            && entries.len() <= SCANNED_ENTRIES
            && let Some(place) = entries.iter().position(|entry| matches!(entry.0, Value::Str(other) if other == text))
        {
            return Ok(Some(place));
        }
        self.find_hashed(table, key, self.hash(key)?)
    }

    /// Returns the value that was replaced.
    #[inline]
    pub fn put(&mut self, table: Handle, key: Value, value: Value) -> Result<Option<Value>> {
        match self.find(table, key)? {
            Some(place) => self.replace(table, place, value).map(Some),
            None => self.insert(table, key, value).map(|()| None),
        }
    }

    #[inline]
    pub fn replace(&mut self, table: Handle, place: usize, value: Value) -> Result<Value> {
        Ok(std::mem::replace(&mut self.table_mut(table)?.entries[place].1, value))
    }

    /// For a key that is not in the table.
    pub fn insert(&mut self, table: Handle, key: Value, value: Value) -> Result<()> {
        self.meter.allocate(ENTRY_BYTES)?;
        let hash = self.hash(key)?;
        let Table { entries, places, .. } = self.table_mut(table)?;
        places.insert_unique(spread(hash), (hash, entries.len() as u32), |&(hash, _)| spread(hash));
        entries.push((key, value));
        Ok(())
    }

    pub fn remove(&mut self, table: Handle, key: Value) -> Result<Option<Value>> {
        let hash = self.hash(key)?;
        let Some(place) = self.find_hashed(table, key, hash)? else { return Ok(None) };
        let last = self.table(table).entries.len() - 1;
        let last_hash = self.hash(self.table(table).entries[last].0)?;
        let Table { entries, places, .. } = self.table_mut(table)?;
        if let Ok(entry) = places.find_entry(spread(hash), |found| found.1 as usize == place) {
            entry.remove();
        }
        if let Some(moved) = places.find_mut(spread(last_hash), |found| found.1 as usize == last) {
            moved.1 = place as u32;
        }
        Ok(Some(entries.swap_remove(place).1))
    }

    fn find_hashed(&self, table: Handle, key: Value, hash: u32) -> Result<Option<usize>> {
        let Table { entries, places, .. } = self.table(table);
        for &(found, place) in places.iter_hash(spread(hash)) {
            // A list that changed while it was a key can leave a stale place behind.
            if found == hash
                && let Some(entry) = entries.get(place as usize)
                && self.equal(entry.0, key)?
            {
                return Ok(Some(place as usize));
            }
        }
        Ok(None)
    }

    /// Looks one level into a list, which is enough to tell composite keys apart.
    #[inline]
    fn hash(&self, key: Value) -> Result<u32> {
        let Value::List(list) = key else { return self.hash_flat(key) };
        self.meter.spend(self.list(list).len())?;
        self.list(list)
            .iter()
            .try_fold(1, |hash: u32, &item| Ok(hash.wrapping_mul(31).wrapping_add(self.hash_flat(item)?)))
    }

    #[inline]
    fn hash_flat(&self, key: Value) -> Result<u32> {
        let bits = match key {
            Value::Str(text) => {
                self.meter.scan(text.range().len())?;
                return Ok(self.hasher.hash_one(&self.text.as_bytes()[text.range()]) as u32);
            }
            Value::Date(_, bits) | Value::Instant(bits) | Value::LocalDate(bits) | Value::Point(bits) => bits,
            Value::LocalDateTime(bits) | Value::Duration(bits) => bits,
            Value::DayOfWeek(number) | Value::Month(number) => number.into(),
            Value::Bool(value) => value.into(),
            _ => key
                .whole()
                .or(key.as_f64().filter(|real| !real.is_nan()).map(|real| real.to_bits() as i64))
                .unwrap_or(0),
        };
        Ok(self.hasher.hash_one(bits) as u32)
    }
}

/// hashbrown uses both ends of a hash.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
