//! A compiled script: a tree in which variables are slots, fields are numbers and methods are functions.

use crate::heap::Heap;
use crate::library::{BinaryMath, Function, UnaryMath};
use crate::number::{Arithmetic, Comparison};
use crate::value::{Type, Value};

/// Made by [`Script::compile`].
pub struct Script {
    pub(crate) source: String,
    pub(crate) body: Vec<Step>,
    /// The caller's variables come first.
    pub(crate) slots: usize,
    pub(crate) read_inputs: Vec<bool>,
    pub(crate) fields: Vec<String>,
    pub(crate) constants: Heap,
}

impl Script {
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The fields that the script may read. If it computes a field's name, these are all the strings in its source
    /// and parameters.
    pub fn fields(&self) -> &[String] {
        &self.fields
    }

    /// Whether the script mentions this one of its [`crate::Context::variables`].
    pub fn reads_variable(&self, place: usize) -> bool {
        self.read_inputs.get(place) == Some(&true)
    }
}

impl std::fmt::Debug for Script {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_tuple("Script").field(&self.source).finish()
    }
}

pub(crate) enum Step {
    Evaluate(Expr),
    Declare(usize, Expr),
    If(Vec<(Expr, Vec<Step>)>, Vec<Step>),
    Loop { condition: Expr, step: Option<Expr>, tests_first: bool, body: LoopBody },
    ForEach { slot: usize, declared: Type, items: Expr, body: LoopBody },
    Break,
    Continue,
    Return(Expr),
}

pub(crate) struct LoopBody {
    pub at: usize,
    pub steps: Vec<Step>,
    /// The number of expressions in one turn of the loop.
    pub cost: usize,
}

pub(crate) struct Expr {
    pub at: usize,
    pub static_type: Type,
    pub node: Node,
}

#[repr(u8)]
pub(crate) enum Node {
    Constant(Value),
    Slot(usize),
    /// `doc['f']` as a list.
    DocValues(usize),
    DocValue(usize),
    DocValueAt(usize, Box<Expr>),
    DocSize(usize),
    ComputedDocValues(Box<Expr>),
    DocContains(Box<Expr>),
    List(Vec<Expr>),
    Map(Vec<Expr>),
    /// A key of a map, or a getter of anything else.
    Member {
        target: Box<Expr>,
        key: Value,
        getter: Option<&'static Function>,
        null_safe: bool,
    },
    Index(Box<[Expr; 2]>),
    /// A method's receiver is its first argument.
    Call {
        function: &'static Function,
        arguments: Vec<Expr>,
        null_safe: bool,
    },
    UnaryMath(&'static UnaryMath, Box<Expr>),
    BinaryMath(&'static BinaryMath, Box<[Expr; 2]>),
    Cast(Type, Box<Expr>),
    Widen(Type, Box<Expr>),
    InstanceOf(Type, Box<Expr>),
    Arithmetic(Arithmetic, Box<[Expr; 2]>),
    Concatenate(Box<[Expr; 2]>),
    Compare(Comparison, Box<[Expr; 2]>),
    Not(Box<Expr>),
    And(Box<[Expr; 2]>),
    Or(Box<[Expr; 2]>),
    Conditional(Box<[Expr; 3]>),
    Elvis(Box<[Expr; 2]>),
    Assign(Box<Assignment>),
}

pub(crate) struct Assignment {
    pub place: Place,
    pub operator: Option<Arithmetic>,
    pub value: Expr,
    pub gives_old: bool,
}

pub(crate) enum Place {
    Slot(usize, Type),
    /// A collection and a key or index.
    Element(Expr, Expr),
}
