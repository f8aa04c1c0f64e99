//! One name and set of tags, with its windows that are not yet flushed. Times are in seconds.

use std::ops::Range;
use std::sync::Arc;

use crate::budget::Budget;
use crate::line::{Kind, Line};
use crate::loss::Loss;
use crate::settings::Settings;
use crate::values::Values;

/// What a part costs in a vector that may be half empty.
const PART_BYTES: usize = 2 * size_of::<Part>();

#[derive(Debug)]
pub struct Context {
    /// As [`crate::line::Spelling::joined`] gives it.
    pub spelling: Arc<str>,
    pub kind: Kind,
    /// `None` only if there are no older parts either.
    newest: Option<Part>,
    /// Ascending.
    older: Vec<Part>,
    /// A counter owes a zero for each window without a value that starts in here.
    idle: Range<i64>,
}

#[derive(Debug)]
pub struct Part {
    /// The start of its window, or the timestamp of its lines.
    pub time: i64,
    /// When its last line arrived, unless that had a timestamp.
    updated: Option<i64>,
    pub values: Values,
}

/// When a line arrived.
#[derive(Debug, Clone, Copy)]
pub struct Arrival {
    pub seconds: i64,
    pub window_start: i64,
}

/// Which parts a flush takes.
#[derive(Debug, Clone, Copy)]
pub struct Horizon {
    /// The start of the open window.
    pub open: i64,
    pub takes_open: bool,
}

impl Context {
    pub fn new(spelling: Arc<str>, kind: Kind) -> Self {
        Self { spelling, kind, newest: None, older: Vec::new(), idle: 0..0 }
    }

    #[inline]
    pub fn add(&mut self, line: &Line, arrival: Arrival, budget: &mut Budget) -> Result<(), Loss> {
        let time = line.seconds.unwrap_or(arrival.window_start);
        match &mut self.newest {
            Some(part) if part.time == time && self.kind == line.kind => part.add(line, arrival, budget),
            _ => self.add_elsewhere(line, time, arrival, budget),
        }
    }

    /// Reads the fields that [`Self::add`] needs, and gives a number that means nothing.
    #[inline]
    pub fn touch_fields(&self) -> usize {
        let part = self
            .newest
            .as_ref()
            .map_or(0, |part| part.time as usize ^ usize::from(matches!(part.values, Values::Many(_))));
        self.spelling.len() ^ self.kind as usize ^ part
    }

    /// Likewise for what they point to.
    #[inline]
    pub fn touch_heap(&self) -> usize {
        let ends = self.spelling.as_bytes().first().zip(self.spelling.as_bytes().last());
        ends.map_or(0, |(first, last)| usize::from(first ^ last))
            ^ self.newest.as_ref().map_or(0, |part| part.values.heap_bytes())
    }

    /// Whether it has nothing more to emit.
    pub fn is_spent(&self) -> bool {
        self.newest.is_none() && self.idle.is_empty()
    }

    pub fn unflushed_windows(&self) -> usize {
        self.older.len() + usize::from(self.newest.is_some())
    }

    /// Gives `emit` the parts and zeros that are due, oldest first. Their values stay charged.
    pub fn flush(&mut self, horizon: Horizon, settings: &Settings, budget: &mut Budget, mut emit: impl FnMut(Part)) {
        let open = horizon.open..horizon.open + settings.window();
        budget.used -= self.older.len() * PART_BYTES;
        for part in std::mem::take(&mut self.older).into_iter().chain(self.newest.take()) {
            if open.contains(&part.time) && !horizon.takes_open {
                self.older.extend(self.newest.replace(part));
                continue;
            }
            if let Some(updated) = part.updated.filter(|_| self.kind == Kind::Counter) {
                self.emit_zeros(part.time.min(open.start), settings, &mut emit);
                self.idle = part.time + settings.window()..updated + i64::from(settings.counter_expiry_seconds);
            }
            emit(part);
        }
        budget.used += self.older.len() * PART_BYTES;
        self.emit_zeros(open.start, settings, &mut emit);
    }

    fn emit_zeros(&mut self, before: i64, settings: &Settings, emit: &mut impl FnMut(Part)) {
        while self.idle.start < self.idle.end.min(before) {
            emit(Part { time: self.idle.start, updated: None, values: Values::Counter(0.0) });
            self.idle.start += settings.window();
        }
    }

    #[inline(never)]
    fn add_elsewhere(&mut self, line: &Line, time: i64, arrival: Arrival, budget: &mut Budget) -> Result<(), Loss> {
        let is_same_kind = self.kind == line.kind;
        let place = match self.older.binary_search_by_key(&time, |part| part.time) {
            Ok(place) if is_same_kind => return self.older[place].add(line, arrival, budget),
            Ok(place) | Err(place) => place,
        };
        let mut part = Part { time, updated: None, values: Values::within(line, budget)? };
        part.note(line, arrival);
        if !is_same_kind {
            let parts = self.older.iter().chain(&self.newest);
            budget.used -= self.older.len() * PART_BYTES + parts.map(|part| part.values.heap_bytes()).sum::<usize>();
            *self = Self::new(self.spelling.clone(), line.kind);
        }
        let Some(newest) = &mut self.newest else {
            self.newest = Some(part);
            return Ok(());
        };
        budget.take(PART_BYTES).inspect_err(|_| budget.used -= part.values.heap_bytes())?;
        if time > newest.time {
            std::mem::swap(newest, &mut part);
        }
        if self.older.is_empty() {
            self.older.reserve_exact(2);
        }
        self.older.insert(place, part);
        Ok(())
    }
}

impl Part {
    #[inline]
    fn add(&mut self, line: &Line, arrival: Arrival, budget: &mut Budget) -> Result<(), Loss> {
        self.values.add_within(line, budget).map(|()| self.note(line, arrival))
    }

    #[inline]
    fn note(&mut self, line: &Line, arrival: Arrival) {
        if line.seconds.is_none() {
            self.updated = Some(arrival.seconds);
        }
    }
}
