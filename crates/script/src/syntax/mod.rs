//! A script as it was written.

mod expression;
mod statement;
pub(crate) mod token;

use winnow::error::{ContextError, StrContext};
use winnow::{LocatingSlice, Parser};

use crate::number::{Arithmetic, Comparison};
use crate::value::{Type, Value};
use crate::{Error, Result};

const MAX_SOURCE_BYTES: usize = 65_535;
/// Of brackets, blocks and prefix operators, which the parser recurses into.
const MAX_NESTING: usize = 48;
/// Of an expression's tree, which a chain such as `a + b + c` deepens too.
const MAX_HEIGHT: usize = 128;

pub(crate) fn parse(source: &str) -> Result<Vec<Statement<'_>>> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(Error::compile(0, format!("a script may be {MAX_SOURCE_BYTES} bytes long; put data in [params]")));
    }
    parse_with(source, statement::script)
}

pub(crate) fn parse_with<'a, T>(
    source: &'a str,
    mut all: impl Parser<token::Input<'a>, T, token::Failure>,
) -> Result<T> {
    all.parse(LocatingSlice::new(source)).map_err(|error| {
        let reason = |error: &ContextError| match error.context().next() {
            Some(StrContext::Label(reason)) => (*reason).to_owned(),
            Some(expected) => expected.to_string(),
            None => "this is not supported syntax".to_owned(),
        };
        Error::compile(error.offset(), reason(error.inner()))
    })
}

#[derive(Debug)]
pub(crate) enum Statement<'a> {
    Expression(Expression<'a>),
    Declare(Type, Vec<(Name<'a>, Option<Expression<'a>>)>),
    Block(Vec<Self>),
    /// The branches of `if … else if …`, then the final `else`.
    If(Vec<(Expression<'a>, Self)>, Option<Box<Self>>),
    Loop(Box<Loop<'a>>),
    ForEach(Type, Name<'a>, Expression<'a>, Box<Self>),
    Break(usize),
    Continue(usize),
    Return(Option<Expression<'a>>),
}

#[derive(Debug)]
pub(crate) struct Loop<'a> {
    pub at: usize,
    pub start: Option<Statement<'a>>,
    pub condition: Option<Expression<'a>>,
    pub step: Option<Expression<'a>>,
    pub body: Statement<'a>,
    /// False for `do … while`.
    pub tests_first: bool,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Name<'a> {
    pub at: usize,
    pub text: &'a str,
}

/// A form with its operands, in the order of the source.
#[derive(Debug)]
pub(crate) struct Expression<'a> {
    pub at: usize,
    pub form: Form<'a>,
    pub operands: Vec<Self>,
    height: usize,
}

#[derive(Debug)]
pub(crate) enum Form<'a> {
    Scalar(Value),
    String(String),
    Name(&'a str),
    List,
    /// Keys and values alternate.
    Map,
    New(&'a str),
    /// `new T[n]`.
    NewArray(Type),
    Member {
        name: &'a str,
        null_safe: bool,
    },
    Call {
        name: &'a str,
        null_safe: bool,
    },
    Index,
    Negate,
    Plus,
    Not,
    Complement,
    Cast(Type),
    InstanceOf(Type),
    Arithmetic(Arithmetic),
    Compare(Comparison),
    And,
    Or,
    Conditional,
    Elvis,
    /// `++` and `--` are compound assignments of 1; their postfix forms give the old value.
    Assign {
        operator: Option<Arithmetic>,
        gives_old: bool,
    },
}
