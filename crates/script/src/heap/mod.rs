//! Where a machine keeps its strings and collections.
//!
//! Values are handles into flat vectors, so they copy freely, and neither a cycle nor a deep chain is a problem when
//! the heap is dropped. The script's constants come first and are read-only. Garbage is collected between runs.

mod collect;
mod data;
mod inspect;
mod meter;
mod table;

use foldhash::HashMap;
use shardfold_model::date::{DateFormat, Zone};

pub use data::Data;
pub(crate) use meter::Meter;
pub use meter::{Allowance, Supervisor};
pub(crate) use table::Table;

use crate::value::{Handle, Text, Value};
use crate::{Error, Result};

/// What is charged for each thing, allowing for vectors that double.
const ITEM_BYTES: usize = 2 * size_of::<Value>();
const ENTRY_BYTES: usize = 2 * ITEM_BYTES + 16;
const COLLECTION_BYTES: usize = 2 * size_of::<Table>() + 4 * size_of::<Value>();

#[derive(Default)]
pub(crate) struct Heap {
    pub meter: Meter,
    /// Zones other than UTC, and date formats, by the names that scripts gave.
    pub zones: Vec<(String, Zone)>,
    pub formats: Vec<(String, DateFormat)>,
    text: String,
    lists: Vec<List>,
    tables: Vec<Table>,
    /// Literals and member names. Equal ones share a span, so most look-ups compare no bytes.
    interned: HashMap<String, Text>,
    hasher: foldhash::fast::RandomState,
    constants: Extent,
    bytes_after_collection: usize,
}

#[derive(Clone, Default)]
struct List {
    items: Vec<Value>,
    is_read_only: bool,
}

#[derive(Clone, Copy, Default)]
struct Extent {
    text: usize,
    lists: usize,
    tables: usize,
    bytes: usize,
}

impl Heap {
    /// Makes all that the heap holds constant.
    pub fn frozen(mut self) -> Self {
        self.lists.iter_mut().for_each(|list| list.is_read_only = true);
        self.tables.iter_mut().for_each(|table| table.is_read_only = true);
        let (text, lists, tables) = (self.text.len(), self.lists.len(), self.tables.len());
        Self { constants: Extent { text, lists, tables, bytes: self.meter.bytes() }, ..self }
    }

    /// A heap that starts with these constants.
    pub fn fork(&self, mut meter: Meter) -> Self {
        meter.reset_bytes(self.constants.bytes);
        Self {
            meter,
            zones: self.zones.clone(),
            formats: self.formats.clone(),
            text: self.text.clone(),
            lists: self.lists.clone(),
            tables: self.tables.clone(),
            interned: self.interned.clone(),
            hasher: self.hasher.clone(),
            constants: self.constants,
            bytes_after_collection: self.constants.bytes,
        }
    }

    pub fn intern(&mut self, text: &str) -> Result<Value> {
        if let Some(&known) = self.interned.get(text) {
            return Ok(Value::Str(known));
        }
        let value = self.new_str(text)?;
        self.interned.insert(text.to_owned(), value.text()?);
        Ok(value)
    }

    #[inline]
    pub fn str(&self, text: Text) -> &str {
        &self.text[text.range()]
    }

    #[inline]
    pub fn new_str(&mut self, text: &str) -> Result<Value> {
        let start = self.text.len() as u32;
        self.append(text)?;
        Ok(self.text_since(start))
    }

    /// Extends `left` in place where it ends the heap's text, so that building a string takes linear time.
    pub fn concatenate(&mut self, left: Value, right: Value) -> Result<Value> {
        let start = match (left, right) {
            (Value::Str(left), Value::Str(right)) if left.end == right.start => {
                return Ok(Value::Str(Text { start: left.start, end: right.end }));
            }
            (Value::Str(left), _) if left.range().end == self.text.len() => left.start,
            _ => {
                let start = self.text.len() as u32;
                self.append_value(left, 0)?;
                start
            }
        };
        self.append_value(right, 0)?;
        Ok(self.text_since(start))
    }

    #[inline]
    fn append(&mut self, text: &str) -> Result<()> {
        self.charge_text(text.len())?;
        self.text.push_str(text);
        Ok(())
    }

    #[inline]
    fn charge_text(&mut self, bytes: usize) -> Result<()> {
        self.meter.scan(bytes)?;
        self.meter.allocate(2 * bytes)
    }

    #[inline]
    fn text_since(&self, start: u32) -> Value {
        Value::Str(Text { start, end: self.text.len() as u32 })
    }

    pub fn new_list(&mut self, items: Vec<Value>) -> Result<Value> {
        self.store_list(items, false).map(Value::List)
    }

    /// For a copy of what Java gives as a view: changing it would not reach the original.
    pub fn store_list(&mut self, items: Vec<Value>, is_read_only: bool) -> Result<Handle> {
        self.meter.spend(items.len())?;
        self.meter.allocate(COLLECTION_BYTES + items.len() * ITEM_BYTES)?;
        self.lists.push(List { items, is_read_only });
        Ok(Handle(self.lists.len() as u32 - 1))
    }

    #[inline]
    pub fn list(&self, list: Handle) -> &[Value] {
        &self.lists[list.index()].items
    }

    /// For a caller that adds at most `added` items.
    #[inline]
    pub fn list_mut(&mut self, list: Handle, added: usize) -> Result<&mut Vec<Value>> {
        self.meter.allocate(added.saturating_mul(ITEM_BYTES))?;
        let list = &mut self.lists[list.index()];
        if list.is_read_only { Err(read_only()) } else { Ok(&mut list.items) }
    }

    /// The item at `place` of a list or set.
    #[inline]
    pub fn item(&self, collection: Value, place: usize) -> Result<Option<Value>> {
        match collection {
            Value::List(list) => Ok(self.list(list).get(place).copied()),
            Value::Set(set) => Ok(self.table(set).entries().get(place).map(|entry| entry.0)),
            other => Err(other.is_not("a List or Set")),
        }
    }

    /// A copy of the items of a list or set.
    pub fn items(&self, collection: Value) -> Result<Vec<Value>> {
        self.meter.spend(self.len(collection)?)?;
        match collection {
            Value::Set(set) => Ok(self.table(set).entries().iter().map(|entry| entry.0).collect()),
            _ => Ok(self.list(collection.list()?).to_vec()),
        }
    }

    #[inline]
    pub fn len(&self, collection: Value) -> Result<usize> {
        match collection {
            Value::List(list) => Ok(self.list(list).len()),
            Value::Map(table) | Value::Set(table) => Ok(self.table(table).entries().len()),
            other => Err(other.is_not("a List, Set or Map")),
        }
    }
}

#[cold]
fn read_only() -> Error {
    Error::runtime("this collection is read-only; change a copy, such as new ArrayList(it)")
}
