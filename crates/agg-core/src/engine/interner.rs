//! Dense codes for values of a domain that is too wide to index by.

use foldhash::fast::RandomState;
use hashbrown::HashMap;
use shardfold_model::Result;

use crate::limits::{Limits, Reservation};

#[derive(Debug)]
pub struct Interner {
    codes: HashMap<i64, u32, RandomState>,
    values: Vec<i64>,
    memory: Reservation,
}

impl Interner {
    pub fn new(limits: &Limits) -> Self {
        Self { codes: HashMap::default(), values: Vec::new(), memory: limits.reservation() }
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Replaces `codes` by those of `values`, counting up from zero for new values.
    pub fn intern_all(&mut self, values: impl ExactSizeIterator<Item = i64>, codes: &mut Vec<u32>) -> Result<()> {
        self.make_room(values.len())?;
        codes.clear();
        codes.extend(values.map(|value| {
            *self.codes.entry(value).or_insert_with(|| {
                self.values.push(value);
                self.values.len() as u32 - 1
            })
        }));
        Ok(())
    }

    pub fn values(&self) -> &[i64] {
        &self.values
    }

    pub fn code(&self, value: i64) -> Option<u32> {
        self.codes.get(&value).copied()
    }

    fn make_room(&mut self, more: usize) -> Result<()> {
        // A table is at least 7/16 full, and has a control byte beside each entry.
        const BYTES_PER_VALUE: usize = size_of::<i64>() + (size_of::<(i64, u32)>() + 1) * 16 / 7;
        let needed = self.len() + more;
        if needed > self.values.capacity() {
            let capacity = needed.max(2 * self.values.capacity());
            self.memory.set(super::index::addressable(capacity)? * BYTES_PER_VALUE)?;
            self.values.reserve_exact(capacity - self.len());
            self.codes.reserve(capacity - self.len());
        }
        Ok(())
    }
}
