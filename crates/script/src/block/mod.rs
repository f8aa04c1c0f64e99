//! Runs an arithmetic script on a block of documents, one operation at a time.
//!
//! Both sides of a branch are computed for every document, and masks say which count. Where the interpreter would
//! fail, the whole block is handed back to it, so that errors come from one place.

mod compile;
mod kernels;

pub(crate) use kernels::lanes;

use crate::library::DatePart;

/// Made by [`crate::Script::block_program`]. Each operation fills the register with its own number.
#[derive(Debug)]
pub struct BlockProgram {
    operations: Vec<Operation>,
    result: Register,
    /// The mask of documents whose result is not null, unless that is all of them.
    present: Option<Register>,
}

/// The documents of one block. A `field` is a place in [`crate::Script::fields`].
pub trait BlockDocs {
    /// Each document's number of values.
    fn counts(&self, field: usize, out: &mut [Lane]);

    /// Each document's first value, or anything where it has none.
    fn firsts(&self, field: usize, out: &mut [Lane]);

    fn variable(&self, place: usize, out: &mut [Lane]);
}

/// What the script's results are converted to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BlockOutput {
    /// Booleans count as 0 and 1, and dates as epoch milliseconds.
    Real,
    /// Likewise, with fractions cut off.
    Whole,
    /// Whole, for a script that returns nothing but `int` and `long`.
    OnlyWhole,
    /// For a script that returns nothing but booleans.
    Bool,
}

/// One document's place in a register: a whole number, a boolean or a real, as the program knows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Lane(i64);

/// Scratch space, to be reused from block to block.
#[derive(Debug, Default)]
pub struct Registers(Vec<Vec<Lane>>);

type Register = usize;

#[derive(Debug, Clone, Copy)]
enum Operation {
    Fill(Lane),
    Counts(usize),
    Firsts(usize),
    Variable(usize),
    Unary(kernels::Unary, Register),
    Binary(kernels::Binary, Register, Register),
    Select {
        mask: Register,
        chosen: Register,
        otherwise: Register,
    },
    DatePart(DatePart, Register),
    /// Fails if `value` is zero in a document of `mask`.
    RequireNonZero {
        value: Register,
        mask: Option<Register>,
    },
}

impl BlockProgram {
    /// The results of `len` documents, and whether each is present if some may be null. `None` if the script may
    /// fail on one of them: the caller then interprets the block.
    pub fn run<'r>(
        &self,
        docs: &dyn BlockDocs,
        len: usize,
        registers: &'r mut Registers,
    ) -> Option<(&'r [Lane], Option<&'r [Lane]>)> {
        let registers = &mut registers.0;
        registers.resize_with(self.operations.len(), Vec::new);
        for (place, operation) in self.operations.iter().enumerate() {
            let (done, rest) = registers.split_at_mut(place);
            let out = &mut rest[0];
            out.resize(len, Lane::default());
            match *operation {
                Operation::Fill(lane) => out.fill(lane),
                Operation::Counts(field) => docs.counts(field, out),
                Operation::Firsts(field) => docs.firsts(field, out),
                Operation::Variable(variable) => docs.variable(variable, out),
                Operation::Unary(kernel, a) => kernel(&done[a], out),
                Operation::Binary(kernel, a, b) => kernel(&done[a], &done[b], out),
                Operation::Select { mask, chosen, otherwise } => {
                    kernels::select(&done[mask], &done[chosen], &done[otherwise], out);
                }
                Operation::DatePart(part, dates) => {
                    for (out, date) in out.iter_mut().zip(&done[dates]) {
                        *out = Lane(part(date.0)?.into());
                    }
                }
                Operation::RequireNonZero { value, mask } => {
                    if kernels::has_zero(&done[value], mask.map(|mask| &done[mask][..])) {
                        return None;
                    }
                }
            }
        }
        Some((&registers[self.result], self.present.map(|mask| &registers[mask][..])))
    }

    /// The size of the [`Registers`] for blocks of `len`.
    pub fn register_bytes(&self, len: usize) -> usize {
        self.operations.len() * len * size_of::<Lane>()
    }
}

impl Lane {
    #[inline]
    pub fn from_whole(value: i64) -> Self {
        Self(value)
    }

    #[inline]
    pub fn from_real(value: f64) -> Self {
        Self(value.to_bits().cast_signed())
    }

    #[inline]
    pub fn whole(self) -> i64 {
        self.0
    }

    #[inline]
    pub fn real(self) -> f64 {
        f64::from_bits(self.0.cast_unsigned())
    }
}
