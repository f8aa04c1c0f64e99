//! A copying garbage collector, which runs only while no script does.

use foldhash::HashMap;

use super::{COLLECTION_BYTES, ENTRY_BYTES, Heap, List, Table};
use crate::Result;
use crate::value::{Handle, Text, Value};

/// Little enough that the heap of a script that keeps nothing stays in the cache.
const MIN_GARBAGE_BYTES: usize = 1 << 16;
/// Shorter strings are copied for each reference, which is cheaper than remembering them.
const SHARED_TEXT_BYTES: usize = 32;

/// What the heap held past its constants, and where the survivors went.
struct OldSpace {
    text: String,
    lists: Vec<Moved<List>>,
    tables: Vec<Moved<Table>>,
    long_texts: HashMap<Text, Value>,
}

struct Moved<T> {
    content: T,
    to: Option<Handle>,
}

impl Heap {
    /// Once there may be as much garbage as live data, frees all that `roots` do not reach and updates them.
    #[inline]
    pub fn collect(&mut self, roots: &mut [Value]) -> Result<()> {
        let threshold = 2 * self.bytes_after_collection + MIN_GARBAGE_BYTES + size_of_val(roots);
        if self.meter.bytes() > threshold { self.copy_live(roots) } else { Ok(()) }
    }

    #[cold]
    fn copy_live(&mut self, roots: &mut [Value]) -> Result<()> {
        let constants = self.constants;
        let mut old = OldSpace {
            text: self.text.clone(),
            lists: self.lists.drain(constants.lists..).map(|content| Moved { content, to: None }).collect(),
            tables: self.tables.drain(constants.tables..).map(|content| Moved { content, to: None }).collect(),
            long_texts: HashMap::default(),
        };
        self.text.truncate(constants.text);
        self.meter.reset_bytes(constants.bytes);
        roots.iter_mut().try_for_each(|root| self.forward(root, &mut old))?;
        let (mut next_list, mut next_table) = (constants.lists, constants.tables);
        loop {
            if let Some(list) = self.lists.get_mut(next_list) {
                let mut items = std::mem::take(&mut list.items);
                items.iter_mut().try_for_each(|item| self.forward(item, &mut old))?;
                self.lists[next_list].items = items;
                next_list += 1;
            } else if let Some(table) = self.tables.get_mut(next_table) {
                let mut entries = std::mem::take(&mut table.entries);
                for (key, value) in &mut entries {
                    self.forward(key, &mut old)?;
                    self.forward(value, &mut old)?;
                }
                self.tables[next_table].entries = entries;
                next_table += 1;
            } else {
                self.bytes_after_collection = self.meter.bytes();
                return Ok(());
            }
        }
    }

    #[inline]
    fn forward(&mut self, value: &mut Value, old: &mut OldSpace) -> Result<()> {
        match value {
            &mut Value::Str(text) if text.range().end > self.constants.text => {
                let is_long = text.range().len() > SHARED_TEXT_BYTES;
                *value = match is_long.then(|| old.long_texts.get(&text)).flatten() {
                    Some(&copy) => copy,
                    None => self.new_str(&old.text[text.range()])?,
                };
                if is_long {
                    old.long_texts.insert(text, *value);
                }
            }
            Value::List(list) | Value::Entry(list) if list.index() >= self.constants.lists => {
                let Moved { content, to } = &mut old.lists[list.index() - self.constants.lists];
                *list = match *to {
                    Some(copy) => copy,
                    None => {
                        content.items.shrink_to(2 * content.items.len());
                        *to.insert(self.store_list(std::mem::take(&mut content.items), content.is_read_only)?)
                    }
                };
            }
            Value::Map(table) | Value::Set(table) if table.index() >= self.constants.tables => {
                let Moved { content, to } = &mut old.tables[table.index() - self.constants.tables];
                if to.is_none() {
                    self.meter.allocate(COLLECTION_BYTES + content.entries.capacity() * ENTRY_BYTES)?;
                    self.tables.push(std::mem::take(content));
                }
                *table = *to.get_or_insert(Handle(self.tables.len().saturating_sub(1) as u32));
            }
            _ => {}
        }
        Ok(())
    }
}
