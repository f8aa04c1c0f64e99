//! Puts documents into buckets of time: a run at a time where the segment is sorted by the field.

use std::ops::Range;

use shardfold_model::Result;
use shardfold_model::date::Rounding;

use super::timetable::Timetable;
use crate::data::{ColumnValues, Docs};
use crate::engine::{Block, Emit, Ids, Interner, Keyer, NO_BUCKET, Scope, Sieve};
use crate::key::Key;
use crate::limits::Reservation;
use crate::source::{Reader, ValueSource};

/// Below this many documents a run, handing down each run costs more than looking up each document.
const MIN_RUN_LEN: usize = 24;

pub struct DateKeyer {
    reader: Reader,
    layout: Layout,
    codes: Vec<u32>,
    sieve: Sieve,
    _memory: Reservation,
}

enum Layout {
    Table(Timetable),
    /// For far more buckets than documents, such as seconds across years.
    Interned {
        rounding: Rounding,
        allowed: Range<i64>,
        keys: Interner,
    },
}

impl DateKeyer {
    pub fn new(source: &ValueSource, rounding: &Rounding, allowed: Range<i64>, scope: &Scope) -> Result<Self> {
        let (reader, mut memory) = (Reader::new(source, scope)?, scope.limits().reservation());
        let layout = match Timetable::for_reader(&reader, rounding, &allowed, scope, &mut memory)? {
            Some(table) => Layout::Table(table),
            None => Layout::Interned { rounding: rounding.clone(), allowed, keys: Interner::new(scope.limits()) },
        };
        Ok(Self { reader, layout, codes: Vec::new(), sieve: Sieve::default(), _memory: memory })
    }
}

impl Keyer for DateKeyer {
    fn width(&self) -> Option<u32> {
        match &self.layout {
            Layout::Table(table) => Some(table.keys.len() as u32),
            Layout::Interned { .. } => None,
        }
    }

    fn assign(&mut self, block: Block, emit: &mut Emit) -> Result<()> {
        if let Layout::Table(table) = &self.layout
            && let Some((block, times, rows)) = self.reader.ascending(block)?
            && has_long_runs(table, times, rows)
        {
            return emit_runs(table, block, times, rows, emit);
        }
        let may_repeat = self.reader.is_multivalued();
        let (block, times) = self.reader.ints(block)?;
        match &mut self.layout {
            Layout::Table(table) => {
                self.codes.clear();
                self.codes.extend(times.iter().map(|&time| table.code(table.step(time))));
            }
            Layout::Interned { rounding, allowed, keys } => {
                // Keys out of bounds share the one key that is never allowed, so that they take no room.
                let rounded = times.iter().map(|&time| rounding.round(time));
                keys.intern_all(
                    rounded.map(|key| if allowed.contains(&key) { key } else { i64::MAX }),
                    &mut self.codes,
                )?;
                let outside = keys.code(i64::MAX);
                self.codes.iter_mut().filter(|code| Some(**code) == outside).for_each(|code| *code = NO_BUCKET);
            }
        }
        self.sieve.emit(block, &self.codes, may_repeat, emit)
    }

    fn key(&self, code: u32) -> Key {
        Key::Int(match &self.layout {
            Layout::Table(table) => table.keys[code as usize],
            Layout::Interned { keys, .. } => keys.values()[code as usize],
        })
    }

    fn code(&self, key: &Key) -> Option<u32> {
        match &self.layout {
            Layout::Table(table) => table.keys.binary_search(&key.as_int()?).ok().map(|code| code as u32),
            Layout::Interned { keys, .. } => keys.code(key.as_int()?),
        }
    }
}

pub fn has_long_runs(table: &Timetable, times: &ColumnValues, rows: Docs) -> bool {
    let step_at = |place: usize| table.step(times.int(rows.get(place) as usize));
    !rows.is_empty() && (step_at(rows.len() - 1) - step_at(0)) * MIN_RUN_LEN <= rows.len()
}

pub fn emit_runs(table: &Timetable, block: Block, times: &ColumnValues, rows: Docs, emit: &mut Emit) -> Result<()> {
    let time_at = |place: usize| times.int(rows.get(place) as usize);
    let mut start = 0;
    while start < rows.len() {
        let step = table.step(time_at(start));
        let (mut end, mut beyond) = (start + 1, rows.len());
        if time_at(beyond - 1) <= table.last_of(step) {
            end = beyond;
        }
        while end < beyond {
            let middle = end.midpoint(beyond);
            if time_at(middle) <= table.last_of(step) { end = middle + 1 } else { beyond = middle }
        }
        if table.code(step) != NO_BUCKET {
            emit(block.slice(start..end), Ids::One(table.code(step)))?;
        }
        start = end;
    }
    Ok(())
}
