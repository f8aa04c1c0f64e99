//! Finds the context of a line.
//!
//! A client spells a context the same way every time, so one look-up of the line's own bytes finds it. Only other
//! spellings have their tags sorted for a second look-up.
//!
//! A look-up waits for memory four times in a row: for the table, its entry, the context and its spelling. Taking each
//! step for a group of lines at once lets those waits overlap.

use std::hash::{BuildHasher, Hash};
use std::hint::black_box;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::budget::Budget;
use crate::context::{Arrival, Context};
use crate::line::{Line, Spelling};
use crate::loss::Loss;

/// A place for a context, with its entries in both tables and among the free places. Each may be half empty.
pub const SLOT_BYTES: usize = 2 * (size_of::<Option<Slot>>() + 3 * size_of::<Entry>());
/// The counts of an `Arc`, and what the allocator rounds up.
const SPELLING_OVERHEAD: usize = 32;

pub struct Contexts {
    /// A context keeps its place, so that a flush can go through them a few at a time.
    slots: Vec<Option<Slot>>,
    free: Vec<u32>,
    by_spelling: HashTable<Entry>,
    by_meaning: HashTable<Entry>,
    hasher: RandomState,
    pub limit: usize,
    /// By a line of another type.
    pub replaced_windows: u64,
}

struct Slot {
    context: Context,
    spelling_hash: u32,
    meaning_hash: u32,
}

#[derive(Clone, Copy)]
struct Entry {
    hash: u32,
    place: u32,
}

/// The hash of a line's spelling, and the place of a context that had the same.
#[derive(Clone, Copy)]
pub struct Guess(Entry);

impl Contexts {
    /// Places are never given back, so they get at most half of the memory.
    pub fn new(limit: usize, budget: &Budget) -> Self {
        Self {
            slots: Vec::new(),
            free: Vec::new(),
            by_spelling: HashTable::new(),
            by_meaning: HashTable::new(),
            hasher: RandomState::default(),
            replaced_windows: 0,
            limit: limit.min(budget.limit / 2 / SLOT_BYTES).min(u32::MAX as usize),
        }
    }

    pub fn len(&self) -> usize {
        self.by_spelling.len()
    }

    /// One past the last place that a context may have.
    pub fn places(&self) -> usize {
        self.slots.len()
    }

    pub fn get(&self, place: usize) -> Option<&Context> {
        Some(&self.slots.get(place)?.as_ref()?.context)
    }

    /// Finds where the contexts of a group probably are, and brings them into the cache.
    pub fn locate(&self, lines: &[Line], guesses: &mut Vec<Guess>) {
        guesses.clear();
        guesses.extend(lines.iter().map(|line| Guess(Entry { hash: self.hash(line.spelling), place: u32::MAX })));
        for Guess(guess) in guesses.iter_mut() {
            *guess = *self.by_spelling.find(spread(guess.hash), |entry| entry.hash == guess.hash).unwrap_or(guess);
        }
        let contexts = || guesses.iter().filter_map(|Guess(guess)| self.get(guess.place as usize));
        black_box(contexts().fold(0, |all, context| all ^ context.touch_fields()));
        black_box(contexts().fold(0, |all, context| all ^ context.touch_heap()));
    }

    #[inline]
    pub fn add(&mut self, line: &Line, Guess(guess): Guess, arrival: Arrival, budget: &mut Budget) -> Result<(), Loss> {
        match self.slots.get_mut(guess.place as usize) {
            Some(Some(Slot { context, .. })) if context.kind == line.kind && line.spelling.is(&context.spelling) => {
                context.add(line, arrival, budget)
            }
            _ => self.add_by_meaning(line, guess.hash, arrival, budget),
        }
    }

    /// Calls `flush` on the contexts at some places, and removes those that are then spent.
    pub fn sweep(
        &mut self,
        places: Range<usize>,
        budget: &mut Budget,
        mut flush: impl FnMut(&mut Context, &mut Budget),
    ) {
        for place in places {
            let Some(slot) = &mut self.slots[place] else { continue };
            flush(&mut slot.context, budget);
            if !slot.context.is_spent() {
                continue;
            }
            for (table, hash) in
                [(&mut self.by_spelling, slot.spelling_hash), (&mut self.by_meaning, slot.meaning_hash)]
            {
                if let Ok(entry) = table.find_entry(spread(hash), |entry| entry.place as usize == place) {
                    entry.remove();
                }
            }
            budget.used -= slot.context.spelling.len() + SPELLING_OVERHEAD;
            self.slots[place] = None;
            self.free.push(place as u32);
        }
    }

    #[inline(never)]
    fn add_by_meaning(
        &mut self,
        line: &Line,
        spelling_hash: u32,
        arrival: Arrival,
        budget: &mut Budget,
    ) -> Result<(), Loss> {
        line.spelling.check()?;
        let (name, tags) = (line.spelling.name, line.spelling.sorted_tags());
        let meaning_hash = self.hash((name, &tags));
        for entry in self.by_meaning.iter_hash(spread(meaning_hash)).filter(|entry| entry.hash == meaning_hash) {
            if let Some(Slot { context, .. }) = &mut self.slots[entry.place as usize]
                && Spelling::of(&context.spelling).means(name, &tags)
            {
                let replaced = if context.kind == line.kind { 0 } else { context.unflushed_windows() };
                return context.add(line, arrival, budget).map(|()| self.replaced_windows += replaced as u64);
            }
        }
        if self.len() >= self.limit {
            return Err(Loss::ContextLimit);
        }
        let mut context = Context::new(line.spelling.joined(), line.kind);
        let bytes = context.spelling.len() + SPELLING_OVERHEAD + if self.free.is_empty() { SLOT_BYTES } else { 0 };
        budget.take(bytes)?;
        context.add(line, arrival, budget).inspect_err(|_| budget.used -= bytes)?;
        let place = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        self.slots[place as usize] = Some(Slot { context, spelling_hash, meaning_hash });
        for (table, hash) in [(&mut self.by_spelling, spelling_hash), (&mut self.by_meaning, meaning_hash)] {
            table.insert_unique(spread(hash), Entry { hash, place }, |entry| spread(entry.hash));
        }
        Ok(())
    }

    #[inline]
    fn hash(&self, key: impl Hash) -> u32 {
        let hash = self.hasher.hash_one(key);
        (hash ^ (hash >> 32)) as u32
    }
}

/// A table takes the place from a hash's low bits, and a check from its high ones.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
