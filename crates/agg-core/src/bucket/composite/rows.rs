//! Packs the grades of all sources into a row: a few words that compare as the whole key does.

use shardfold_model::Result;

use super::grader::Grader;
use crate::engine::{Block, Ids, Picker};
use crate::key::Key;
use crate::limits::Limits;

/// The first source has the highest bits. The very lowest bit is clear in the row of every key, so that a bound can
/// lie between two keys.
pub type Row<const WORDS: usize> = [u64; WORDS];

/// Takes entries with their rows.
pub type Visit<'v, const WORDS: usize> = dyn FnMut(Block, &[Row<WORDS>]) -> Result<()> + 'v;

/// The sources, each with its place in a row.
pub struct Layout(Vec<Column>);

struct Column {
    grader: Grader,
    grade: Bits,
    /// Set for whichever sorts later of a missing value and all others. Empty without a bucket for missing values.
    is_later: Bits,
}

#[derive(Clone, Copy)]
struct Bits {
    /// Counts from the last word.
    word: usize,
    shift: u32,
    len: u32,
}

/// Builds rows a source at a time, and drops each entry at the first source that puts it out of bounds.
pub struct RowReader<const WORDS: usize> {
    stages: Vec<Stage<WORDS>>,
    /// The last row that is wanted.
    pub ceiling: Row<WORDS>,
    blank: Vec<Row<WORDS>>,
    limits: Limits,
}

struct Stage<const WORDS: usize> {
    column: Column,
    places: Vec<u32>,
    grades: Vec<u64>,
    has_value: Vec<bool>,
    gate: Gate<WORDS>,
}

/// Lets through the entries whose rows so far are inside the bounds.
struct Gate<const WORDS: usize> {
    /// The first row that is wanted, without the later sources.
    floor: Row<WORDS>,
    kept: Vec<u32>,
    picker: Picker,
    rows: Vec<Row<WORDS>>,
}

impl Layout {
    pub fn new(graders: Vec<Grader>) -> Self {
        let mut last = Bits { word: 0, shift: 0, len: 1 };
        let mut take = |len: u32| {
            let shift = last.shift + last.len;
            let fits = shift + len.max(1) <= u64::BITS;
            last = if fits { Bits { shift, len, ..last } } else { Bits { word: last.word + 1, shift: 0, len } };
            last
        };
        let column = |mut grader: Grader| {
            grader.settle();
            let grade = take(u64::BITS - grader.highest_grade().leading_zeros());
            let is_later = if grader.source.missing.is_some() { take(1) } else { Bits { len: 0, ..grade } };
            Column { grader, grade, is_later }
        };
        let mut columns: Vec<Column> = graders.into_iter().rev().map(column).collect();
        columns.reverse();
        Self(columns)
    }

    /// How many of a row's low bits are in use.
    pub fn bits(&self) -> usize {
        let end = |bits: Bits| bits.word * 64 + (bits.shift + bits.len.max(1)) as usize;
        self.0.iter().flat_map(|column| [column.grade, column.is_later]).map(end).max().unwrap_or(0)
    }
}

impl<const WORDS: usize> RowReader<WORDS> {
    pub fn new(layout: Layout, after: Option<&[Key]>, limits: &Limits) -> Self {
        let stage = |column| {
            let gate = Gate { floor: [0; WORDS], kept: Vec::new(), picker: Picker::default(), rows: Vec::new() };
            Stage { column, places: Vec::new(), grades: Vec::new(), has_value: Vec::new(), gate }
        };
        let stages = layout.0.into_iter().map(stage).collect();
        let mut reader = Self { stages, ceiling: [u64::MAX; WORDS], blank: Vec::new(), limits: limits.clone() };
        reader.ceiling[WORDS - 1] &= !1;
        if let Some(after) = after {
            let (floor, mut prefix) = (reader.bound_after(after), [0; WORDS]);
            for Stage { column, gate, .. } in &mut reader.stages {
                prefix = column
                    .grade
                    .put(column.is_later.put(prefix, column.is_later.get(&floor)), column.grade.get(&floor));
                gate.floor = prefix;
            }
            if let Some(last) = reader.stages.last_mut() {
                last.gate.floor = floor;
            }
        }
        reader
    }

    /// Whether one document can get a row twice.
    pub fn may_repeat(&self) -> bool {
        self.stages.iter().any(|stage| stage.column.grader.may_repeat())
    }

    /// Visits each document once for each of its rows that are inside the bounds.
    pub fn read(&mut self, block: Block, visit: &mut Visit<WORDS>) -> Result<()> {
        if self.is_out_of_bounds(block) {
            return Ok(());
        }
        self.blank.resize(self.blank.len().max(block.len()), [0; WORDS]);
        let block = Block { buckets: Ids::One(0), ..block };
        extend(&mut self.stages, block, &self.blank, true, (&self.ceiling, &self.limits), visit)
    }

    pub fn key(&self, row: &Row<WORDS>) -> Key {
        let part = |Stage { column, .. }: &Stage<WORDS>| match &column.grader.source.missing {
            Some(missing) if column.is_later.get(row) == column.missing_flag() => missing.clone(),
            _ => column.grader.key(column.grade.get(row)),
        };
        Key::Tuple(self.stages.iter().map(part).collect())
    }

    /// The row of `key`, if it can have one on this shard.
    pub fn row(&self, key: &Key) -> Option<Row<WORDS>> {
        self.stages.iter().zip(key.parts()).try_fold([0; WORDS], |row, (stage, key)| stage.column.locate(row, key).ok())
    }

    /// Whether the ends of the block show that the first source turns all of it away.
    fn is_out_of_bounds(&self, block: Block) -> bool {
        let Some(Stage { column, gate, .. }) = self.stages.first() else { return false };
        let span = column.grader.span(block).filter(|_| column.grader.source.missing.is_none());
        let rows = span.map(|grades| grades.map(|grade| column.grade.put([0; WORDS], grade)));
        rows.is_some_and(|[lowest, highest]| highest < gate.floor || lowest > self.ceiling)
    }

    /// A bound above the rows of all keys up to `after`, and not above any other.
    fn bound_after(&self, after: &[Key]) -> Row<WORDS> {
        let mut row = [0; WORDS];
        for (stage, key) in self.stages.iter().zip(after) {
            match stage.column.locate(row, key) {
                Ok(exact) => row = exact,
                Err(bound) => return bound,
            }
        }
        row[WORDS - 1] |= 1;
        row
    }
}

/// Adds each of `stages` in turn to the `prefixes` of the block's entries.
fn extend<const WORDS: usize>(
    stages: &mut [Stage<WORDS>],
    block: Block,
    prefixes: &[Row<WORDS>],
    is_first: bool,
    (ceiling, limits): (&Row<WORDS>, &Limits),
    visit: &mut Visit<WORDS>,
) -> Result<()> {
    let Some((stage, rest)) = stages.split_first_mut() else { return visit(block, prefixes) };
    let mut hand_on = |block: Block, rows: &[Row<WORDS>]| {
        block.pieces().try_for_each(|piece| {
            if piece.start > 0 {
                limits.check()?;
            }
            extend(rest, block.slice(piece.clone()), &rows[piece], false, (ceiling, limits), visit)
        })
    };
    let Stage { column, places, grades, has_value, gate } = stage;
    let (grade, is_later, may_reject) = (column.grade, column.is_later, column.grader.may_reject());
    let keeps_missing = is_later.len > 0 && !column.grader.has_one_value_each();
    let (missing_flag, value_flag) = (column.missing_flag(), column.value_flag());
    if is_first && !keeps_missing && !may_reject {
        let valued = column.grader.grades(block, grades)?;
        let (grades, prefix) = (&grades[..valued.len()], is_later.put([0; WORDS], value_flag));
        return gate.pass(valued, ceiling, |entry| grade.put(prefix, grades[entry]), &mut hand_on);
    }

    // With places standing in for buckets, the entries that come back say which prefix each one extends.
    let valued = column.grader.grades(Block { buckets: Ids::places(block.len(), places), ..block }, grades)?;
    let (origin, above_all) = (|entry: usize| valued.buckets.get(entry) as usize, [u64::MAX; WORDS]);
    let row_of = |entry: usize| match grades[entry] {
        u64::MAX if may_reject => above_all,
        value => grade.put(is_later.put(prefixes[origin(entry)], value_flag), value),
    };
    gate.pass(valued, ceiling, row_of, &mut hand_on)?;
    if !keeps_missing {
        return Ok(());
    }
    has_value.clear();
    has_value.resize(block.len(), false);
    (0..valued.len()).for_each(|entry| has_value[origin(entry)] = true);
    let row_of = |place: usize| if has_value[place] { above_all } else { is_later.put(prefixes[place], missing_flag) };
    gate.pass(block, ceiling, row_of, &mut hand_on)
}

impl<const WORDS: usize> Gate<WORDS> {
    #[inline(always)]
    fn pass(
        &mut self,
        block: Block,
        ceiling: &Row<WORDS>,
        row_of: impl Fn(usize) -> Row<WORDS>,
        visit: &mut Visit<WORDS>,
    ) -> Result<()> {
        let (floor, ceiling) = (self.floor, *ceiling);
        let kept = Picker::places_where(&mut self.kept, block.len(), |entry| {
            let row = row_of(entry);
            is_at_most(&floor, &row) & is_at_most(&row, &ceiling)
        });
        self.rows.clear();
        self.rows.extend(kept.iter().map(|&entry| row_of(entry as usize)));
        let block = Block { buckets: Ids::One(0), ..block };
        visit(if kept.len() == block.len() { block } else { self.picker.pick(block, kept) }, &self.rows)
    }
}

/// Unlike `<=`, this does not branch.
#[inline(always)]
fn is_at_most<const WORDS: usize>(left: &Row<WORDS>, right: &Row<WORDS>) -> bool {
    left.iter().zip(right).rfold(true, |rest_is, (left, right)| (left < right) | ((left == right) & rest_is))
}

impl Column {
    fn missing_flag(&self) -> u64 {
        u64::from(self.grader.source.missing == Some(Key::Last))
    }

    fn value_flag(&self) -> u64 {
        u64::from(self.grader.source.missing == Some(Key::First))
    }

    /// `prefix` with `key` added or, if no value can have that key, a bound between the rows on either side of it.
    fn locate<const WORDS: usize>(&self, prefix: Row<WORDS>, key: &Key) -> Result<Row<WORDS>, Row<WORDS>> {
        if matches!(key, Key::First | Key::Last) {
            return Ok(self.is_later.put(prefix, self.missing_flag()));
        }
        let mut row = self.is_later.put(prefix, self.value_flag());
        if let Some(grade) = self.grader.first_grade(|other| other >= key) {
            row = self.grade.put(row, grade);
            return if self.grader.key(grade) == *key { Ok(row) } else { Err(row) };
        }
        let word = WORDS - 1 - self.grade.word;
        row[word] |= low_bits(self.grade.shift + self.grade.len);
        row[word + 1..].fill(u64::MAX);
        Err(row)
    }
}

impl Bits {
    #[inline(always)]
    fn put<const WORDS: usize>(self, mut row: Row<WORDS>, value: u64) -> Row<WORDS> {
        row[if WORDS == 1 { 0 } else { WORDS - 1 - self.word }] |= value << self.shift;
        row
    }

    fn get<const WORDS: usize>(self, row: &Row<WORDS>) -> u64 {
        row[WORDS - 1 - self.word] >> self.shift & low_bits(self.len)
    }
}

fn low_bits(len: u32) -> u64 {
    !u64::MAX.unbounded_shl(len)
}
