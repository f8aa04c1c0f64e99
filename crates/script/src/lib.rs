//! The subset of Painless that aggregations use.
//!
//! A [`Script`] is compiled once and shared between threads. A [`Machine`] runs it on one document at a time, and a
//! [`BlockProgram`] runs an arithmetic script on a block of them. Both see documents only through a trait.

mod block;
mod compile;
mod condition;
mod doc;
mod error;
mod heap;
mod library;
mod machine;
mod number;
mod program;
mod syntax;
#[cfg(test)]
mod tests;
mod value;

pub use block::{BlockDocs, BlockOutput, BlockProgram, Lane, Registers};
pub use compile::Context;
pub use condition::{Condition, Operand, OperandType};
pub use doc::{Doc, DocValue, NoDoc};
pub use error::{Cause, Error, Result};
pub use heap::{Allowance, Data, Supervisor};
pub use library::moving;
pub use machine::Machine;
pub use program::Script;
pub use value::{Type, Value};
