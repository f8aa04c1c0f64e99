//! What a value script gave for one block, in the form that a column would give it.

use shardfold_model::value::{MAX_TERM_BYTES, parse_ip, store_unsigned};
use shardfold_script::{Cause, Error, Lane, Machine, Result, Value};

use crate::data::{Dictionary, Terms};
use crate::engine::{Block, Ids, Picker};
use crate::key::Key;
use crate::limits::Reservation;
use crate::source::{ValueSource, ValueType};

/// Here and in the collectors that take the entries.
const BYTES_PER_ENTRY: usize = 80;
const BYTES_PER_TERM: usize = 32;

pub(super) struct Results {
    pub value_type: ValueType,
    missing: Option<Key>,
    dictionary: Dictionary,
    entries: Entries,
    /// Whether each place of the block has exactly one value.
    is_one_each: bool,
}

/// Values, each with its place in the block. Strings are ordinals.
struct Entries {
    places: Vec<u32>,
    lanes: Vec<Lane>,
    terms: u32,
    charged_entries: usize,
    memory: Reservation,
}

/// Takes results in ascending order of their places.
pub(super) struct Sink<'a> {
    value_type: ValueType,
    entries: &'a mut Entries,
    intern: &'a mut dyn FnMut(&str) -> u32,
}

impl Results {
    pub fn new(source: &ValueSource, memory: Reservation) -> Self {
        let entries = Entries { places: Vec::new(), lanes: Vec::new(), terms: 0, charged_entries: 0, memory };
        let (value_type, missing) = (source.value_type, source.missing.clone());
        Self { value_type, missing, dictionary: Dictionary::default(), entries, is_one_each: false }
    }

    pub fn terms(&self) -> Terms {
        self.dictionary.terms()
    }

    /// Replaces the results by those that `produce` gives for a block of `len`.
    pub fn fill(&mut self, len: usize, produce: impl FnOnce(&mut Sink) -> Result<()>) -> Result<()> {
        let (value_type, entries) = (self.value_type, &mut self.entries);
        entries.places.clear();
        entries.lanes.clear();
        let missing = self.dictionary.intern(|intern| {
            let mut sink = Sink { value_type, entries, intern };
            produce(&mut sink)?;
            self.missing.as_ref().map(|key| sink.lane_of_key(key)).transpose()
        })?;
        let repeats = entries.places.windows(2).fold(false, |any, pair| any | (pair[0] == pair[1]));
        if repeats {
            entries.sort_each_place(value_type);
        }
        if let Some(missing) = missing {
            entries.fill_gaps(len, missing);
        }
        self.is_one_each = !repeats && entries.places.len() == len;
        Ok(())
    }

    /// `block` with one entry for each value.
    pub fn entries<'a>(&self, block: Block<'a>, picker: &'a mut Picker) -> Block<'a> {
        if self.is_one_each { block } else { picker.pick(block, &self.entries.places) }
    }

    #[inline]
    pub fn convert<T>(&self, out: &mut Vec<T>, convert: impl Fn(Lane) -> T) {
        out.clear();
        out.extend(self.entries.lanes.iter().copied().map(convert));
    }
}

impl Entries {
    /// Collectors count on a document's equal values being adjacent.
    fn sort_each_place(&mut self, value_type: ValueType) {
        let mut start = 0;
        for run in self.places.chunk_by(|a, b| a == b) {
            let lanes = &mut self.lanes[start..start + run.len()];
            match value_type {
                ValueType::Double => lanes.sort_unstable_by(|a, b| a.real().total_cmp(&b.real())),
                _ => lanes.sort_unstable_by_key(|lane| lane.whole()),
            }
            start += run.len();
        }
    }

    fn fill_gaps(&mut self, len: usize, missing: Lane) {
        let mut given = std::mem::take(&mut self.places).into_iter().zip(std::mem::take(&mut self.lanes)).peekable();
        for place in 0..len as u32 {
            let before = self.lanes.len();
            self.lanes.extend(std::iter::from_fn(|| given.next_if(|entry| entry.0 == place)).map(|entry| entry.1));
            if self.lanes.len() == before {
                self.lanes.push(missing);
            }
            self.places.resize(self.lanes.len(), place);
        }
    }

    fn charge(&mut self, bytes: usize) -> Result<()> {
        self.memory.add(bytes).map_err(|error| Cause::Stopped(error).into())
    }
}

impl Sink<'_> {
    /// Takes the output of a block program.
    pub fn extend(&mut self, places: Ids, lanes: &[Lane], present: Option<&[Lane]>) -> Result<()> {
        let entries = &mut *self.entries;
        if let (Ids::Each(places), None) = (places, present) {
            entries.places.extend_from_slice(places);
            entries.lanes.extend_from_slice(lanes);
        } else {
            for run in (0..lanes.len()).filter(|&run| present.is_none_or(|mask| mask[run].whole() != 0)) {
                entries.places.push(places.get(run));
                entries.lanes.push(lanes[run]);
            }
        }
        if self.value_type.is_text() {
            for place in 0..self.entries.lanes.len() {
                self.entries.lanes[place] =
                    self.ordinal(itoa::Buffer::new().format(self.entries.lanes[place].whole()))?;
            }
        }
        Ok(())
    }

    /// Takes the result of one run: a value, a collection of values, or null.
    #[inline]
    pub fn push(&mut self, machine: &mut Machine, place: u32, result: Value) -> Result<()> {
        if !matches!(result, Value::List(_) | Value::Set(_)) {
            return self.push_one(machine, place, result);
        }
        let mut next = 0;
        while let Some(item) = machine.item(result, next)? {
            if self.entries.lanes.len() >= self.entries.charged_entries {
                let more = self.entries.lanes.len().max(1);
                self.entries.charge(more * BYTES_PER_ENTRY)?;
                self.entries.charged_entries += more;
            }
            self.push_one(machine, place, item)?;
            next += 1;
        }
        Ok(())
    }

    #[inline]
    fn push_one(&mut self, machine: &mut Machine, place: u32, value: Value) -> Result<()> {
        let number = match value {
            Value::Null => return Ok(()),
            Value::Bool(flag) => Value::Long(flag.into()),
            Value::Date(_, millis) | Value::Instant(millis) => Value::Long(millis),
            other => other,
        };
        let not_a_number = || value.is_not("a number, date or boolean as the result");
        let lane = match self.value_type {
            ValueType::Keyword => self.ordinal(machine.print(value)?)?,
            ValueType::Ip => {
                self.ordinal(&parse_ip(machine.print(value)?).map_err(|error| Error::runtime(error.reason))?)?
            }
            ValueType::Double => Lane::from_real(number.as_f64().ok_or_else(not_a_number)?),
            ValueType::Unsigned => {
                Lane::from_whole(store_unsigned(number.as_i64().ok_or_else(not_a_number)?.cast_unsigned()))
            }
            _ => Lane::from_whole(number.as_i64().ok_or_else(not_a_number)?),
        };
        self.entries.places.push(place);
        self.entries.lanes.push(lane);
        Ok(())
    }

    fn lane_of_key(&mut self, key: &Key) -> Result<Lane> {
        Ok(match (key, self.value_type) {
            (Key::Text(term), _) => self.ordinal(term)?,
            (_, ValueType::Double) => Lane::from_real(key.as_float().unwrap_or_default()),
            _ => Lane::from_whole(key.as_int().unwrap_or_default()),
        })
    }

    #[inline]
    fn ordinal(&mut self, term: &str) -> Result<Lane> {
        if term.len() > MAX_TERM_BYTES {
            return Err(Error::runtime(format!("a string that is aggregated may be {MAX_TERM_BYTES} bytes long")));
        }
        let ordinal = (self.intern)(term);
        if ordinal == self.entries.terms {
            self.entries.terms += 1;
            self.entries.charge(2 * term.len() + BYTES_PER_TERM)?;
        }
        Ok(Lane::from_whole(ordinal.into()))
    }
}
