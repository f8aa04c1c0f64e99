//! A condition on named values, such as `errors / total > 0.05 && total >= 100`.
//!
//! It is no Painless: division keeps its fraction, whole numbers are exact to 128 bits, and nothing fails. As in SQL,
//! whatever cannot be worked out is null, and a condition that is null does not hold.

use std::borrow::Cow;
use std::cmp::Ordering;

use winnow::ascii::{Caseless, digit1};
use winnow::combinator::{alt, eof, not, opt, terminated};
use winnow::stream::Location;
use winnow::token::one_of;
use winnow::{ModalResult, Parser};

use crate::number::{Arithmetic, Comparison};
use crate::syntax::token::{Input, accept, any_symbol, blanks, deeper, expect, name, refuse, require, string};
use crate::{Error, Result, syntax};

const MAX_OPERATORS: usize = 128;
const KEYWORDS: [&str; 6] = ["and", "or", "not", "true", "false", "null"];
/// How tightly `not` binds: less than a comparison, and more than `and`.
const NOT: u8 = 2;
const SIGN: u8 = 5;

#[derive(Debug)]
pub struct Condition {
    root: Term,
    is_read: Vec<bool>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Operand<'a> {
    Null,
    Bool(bool),
    Whole(i128),
    Real(f64),
    Text(Cow<'a, str>),
}

/// What is known of a value before the condition runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OperandType {
    Bool,
    Number,
    Text,
    /// One of the above.
    Any,
    /// No operator takes one.
    List,
}

#[derive(Debug)]
struct Term {
    at: usize,
    form: Form,
}

#[derive(Debug)]
enum Form {
    Constant(Operand<'static>),
    /// Its place is filled in when the types are checked.
    Variable(String, usize),
    Not(Box<Term>),
    Binary(Operator, Box<[Term; 2]>),
}

#[derive(Debug, Clone, Copy)]
enum Operator {
    Or,
    And,
    Compare(Comparison),
    Arithmetic(Arithmetic),
}

impl Condition {
    /// Refuses any name that is not among `variables`.
    pub fn compile(source: &str, variables: &[(&str, OperandType)]) -> Result<Self> {
        let whole = |input: &mut Input| {
            blanks(input)?;
            let root = term(input, 0, 0, &mut 0)?;
            require(eof, "expected an operator, such as [>=], [==] or [&&]").value(()).parse_next(input).map(|()| root)
        };
        let (mut root, mut is_read) = (syntax::parse_with(source, whole)?, vec![false; variables.len()]);
        root.require(OperandType::Bool, variables, &mut is_read)?;
        Ok(Self { root, is_read })
    }

    /// Whether a condition can name a variable so.
    pub fn is_name(text: &str) -> bool {
        let is_whole = name.parse(Input::new(text)).is_ok_and(|name| name.text == text);
        is_whole && !KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(text))
    }

    pub fn reads(&self, place: usize) -> bool {
        self.is_read.get(place) == Some(&true)
    }

    /// `variable` gives the value at a place among the variables.
    pub fn holds<'a>(&'a self, variable: &impl Fn(usize) -> Operand<'a>) -> bool {
        self.root.value(variable) == Operand::Bool(true)
    }
}

impl Term {
    fn require(&mut self, wanted: OperandType, variables: &[(&str, OperandType)], is_read: &mut [bool]) -> Result<()> {
        match self.check(variables, is_read)? {
            found if found == wanted || found == OperandType::Any => Ok(()),
            _ if wanted == OperandType::Bool => Err(Error::compile(self.at, "expected a comparison, such as [n > 0]")),
            _ => Err(Error::compile(self.at, "expected a number")),
        }
    }

    fn check(&mut self, variables: &[(&str, OperandType)], is_read: &mut [bool]) -> Result<OperandType> {
        let refusal = |reason: String| Err(Error::compile(self.at, reason));
        match &mut self.form {
            Form::Constant(Operand::Bool(_)) => Ok(OperandType::Bool),
            Form::Constant(Operand::Text(_)) => Ok(OperandType::Text),
            Form::Constant(_) => Ok(OperandType::Number),
            Form::Variable(name, place) => match variables.iter().position(|(known, _)| known == name) {
                Some(found) if variables[found].1 == OperandType::List => {
                    refusal(format!("[{name}] is a list, which cannot be compared; compare a count instead"))
                }
                Some(found) => {
                    (*place, is_read[found]) = (found, true);
                    Ok(variables[found].1)
                }
                None => {
                    let known: Vec<&str> = variables.iter().map(|(name, _)| *name).collect();
                    refusal(format!("[{name}] is not one of the metrics [{}]", known.join(", ")))
                }
            },
            Form::Not(operand) => operand.require(OperandType::Bool, variables, is_read).map(|()| OperandType::Bool),
            Form::Binary(Operator::Compare(_), operands) => {
                let types = [operands[0].check(variables, is_read)?, operands[1].check(variables, is_read)?];
                if types[0] != types[1] && !types.contains(&OperandType::Any) {
                    return refusal("this compares values of different types".to_owned());
                }
                Ok(OperandType::Bool)
            }
            Form::Binary(operator, operands) => {
                let both = if let Operator::Arithmetic(_) = operator { OperandType::Number } else { OperandType::Bool };
                operands.iter_mut().try_for_each(|operand| operand.require(both, variables, is_read)).map(|()| both)
            }
        }
    }

    fn value<'a>(&'a self, variable: &impl Fn(usize) -> Operand<'a>) -> Operand<'a> {
        match &self.form {
            Form::Constant(Operand::Text(text)) => Operand::Text(Cow::Borrowed(text)),
            Form::Constant(constant) => constant.clone(),
            Form::Variable(_, place) => variable(*place),
            Form::Not(operand) => match operand.value(variable) {
                Operand::Bool(holds) => Operand::Bool(!holds),
                _ => Operand::Null,
            },
            Form::Binary(operator, operands) => {
                operator.apply(&operands[0].value(variable), &operands[1].value(variable)).unwrap_or(Operand::Null)
            }
        }
    }
}

impl Operator {
    fn apply(self, left: &Operand, right: &Operand) -> Option<Operand<'static>> {
        let decided_by = |decisive: bool| match (left, right) {
            _ if [left, right].contains(&&Operand::Bool(decisive)) => Some(Operand::Bool(decisive)),
            (Operand::Bool(_), Operand::Bool(_)) => Some(Operand::Bool(!decisive)),
            _ => None,
        };
        match self {
            Self::Or => decided_by(true),
            Self::And => decided_by(false),
            Self::Compare(comparison) => Some(Operand::Bool(comparison.test(left.compare(right)?, Ordering::Equal))),
            Self::Arithmetic(arithmetic) => {
                let exact = match (arithmetic, left, right) {
                    (Arithmetic::Add, Operand::Whole(a), Operand::Whole(b)) => a.checked_add(*b),
                    (Arithmetic::Subtract, Operand::Whole(a), Operand::Whole(b)) => a.checked_sub(*b),
                    (Arithmetic::Multiply, Operand::Whole(a), Operand::Whole(b)) => a.checked_mul(*b),
                    (Arithmetic::Remainder, Operand::Whole(a), Operand::Whole(b)) => a.checked_rem(*b),
                    _ => None,
                };
                let real = arithmetic.reals(left.real()?, right.real()?);
                exact.map(Operand::Whole).or(real.is_finite().then_some(Operand::Real(real)))
            }
        }
    }
}

impl Operand<'_> {
    /// Text counts as the number that it spells.
    fn real(&self) -> Option<f64> {
        match self {
            Self::Whole(whole) => Some(*whole as f64),
            Self::Real(real) => Some(*real),
            Self::Text(text) => text.trim().parse().ok().filter(|real: &f64| real.is_finite()),
            Self::Null | Self::Bool(_) => None,
        }
    }

    fn compare(&self, other: &Operand) -> Option<Ordering> {
        match (self, other) {
            (Self::Whole(ours), Operand::Whole(theirs)) => Some(ours.cmp(theirs)),
            (Self::Text(ours), Operand::Text(theirs)) => Some(ours.as_ref().cmp(theirs)),
            (Self::Bool(ours), Operand::Bool(theirs)) => Some(ours.cmp(theirs)),
            _ => self.real()?.partial_cmp(&other.real()?),
        }
    }
}

/// Consumes the operators that bind more tightly than `floor`, and counts them.
fn term(input: &mut Input, floor: u8, depth: usize, operators: &mut usize) -> ModalResult<Term> {
    let depth = deeper(input, depth)?;
    let mut left = operand(input, depth, operators)?;
    loop {
        let at = input.current_token_start();
        let word = name.map(|name| name.text.to_ascii_lowercase());
        let next = alt((any_symbol.map(str::to_owned), word)).verify_map(|symbol| infix(&symbol));
        let Some((power, operator)) = opt(next.verify(|(power, _)| *power > floor)).parse_next(input)? else {
            return Ok(left);
        };
        *operators += 1;
        if *operators > MAX_OPERATORS {
            return refuse(input, "the condition is too long");
        }
        left = Term { at, form: Form::Binary(operator, Box::new([left, term(input, power, depth, operators)?])) };
    }
}

fn infix(symbol: &str) -> Option<(u8, Operator)> {
    Some(match symbol {
        "||" | "or" => (1, Operator::Or),
        "&&" | "and" => (2, Operator::And),
        "==" => (3, Operator::Compare(Comparison::Equal)),
        "!=" => (3, Operator::Compare(Comparison::NotEqual)),
        "<" => (3, Operator::Compare(Comparison::Less)),
        "<=" => (3, Operator::Compare(Comparison::LessOrEqual)),
        ">" => (3, Operator::Compare(Comparison::Greater)),
        ">=" => (3, Operator::Compare(Comparison::GreaterOrEqual)),
        "+" => (4, Operator::Arithmetic(Arithmetic::Add)),
        "-" => (4, Operator::Arithmetic(Arithmetic::Subtract)),
        "*" => (5, Operator::Arithmetic(Arithmetic::Multiply)),
        "/" => (5, Operator::Arithmetic(Arithmetic::Divide)),
        "%" => (5, Operator::Arithmetic(Arithmetic::Remainder)),
        _ => return None,
    })
}

fn operand(input: &mut Input, depth: usize, operators: &mut usize) -> ModalResult<Term> {
    let at = input.current_token_start();
    let form = if let Some(number) = opt(number).parse_next(input)? {
        Form::Constant(number)
    } else if let Some(text) = opt(string).parse_next(input)? {
        Form::Constant(Operand::Text(text.into()))
    } else if accept(input, "(")? {
        let inner = term(input, 0, depth, operators)?;
        return expect(input, ")").map(|()| inner);
    } else if accept(input, "-")? {
        let zero = Term { at, form: Form::Constant(Operand::Whole(0)) };
        Form::Binary(Operator::Arithmetic(Arithmetic::Subtract), Box::new([zero, term(input, SIGN, depth, operators)?]))
    } else if accept(input, "!")? {
        Form::Not(term(input, SIGN, depth, operators)?.into())
    } else {
        match require(name, "expected a metric, a number or a string").parse_next(input)?.text {
            word if word.eq_ignore_ascii_case("not") => Form::Not(term(input, NOT, depth, operators)?.into()),
            word if word.eq_ignore_ascii_case("true") => Form::Constant(Operand::Bool(true)),
            word if word.eq_ignore_ascii_case("false") => Form::Constant(Operand::Bool(false)),
            word => Form::Variable(word.to_owned(), 0),
        }
    };
    Ok(Term { at, form })
}

/// Painless's `L` after a long number is accepted, and not needed.
fn number(input: &mut Input) -> ModalResult<Operand<'static>> {
    let digits = (digit1, opt(('.', digit1)), opt((Caseless("e"), opt(one_of(['+', '-'])), digit1))).take();
    let value = |digits: &str| digits.parse().map(Operand::Whole).or_else(|_| digits.parse().map(Operand::Real)).ok();
    let end = (opt(Caseless("l")), not(one_of(char::is_alphanumeric)), blanks);
    terminated(digits.verify_map(value), end).parse_next(input)
}

#[cfg(test)]
mod tests {
    use super::*;

    const VARIABLES: [(&str, OperandType); 5] = [
        ("n", OperandType::Number),
        ("big", OperandType::Number),
        ("none", OperandType::Number),
        ("last", OperandType::Any),
        ("seen", OperandType::List),
    ];

    #[test]
    fn conditions_hold_as_in_sql() {
        let values = [Operand::Whole(3), Operand::Whole((1 << 53) + 1), Operand::Null, Operand::Text("12".into())];
        let holds = |source| Condition::compile(source, &VARIABLES).unwrap().holds(&|place| values[place].clone());
        let true_ones = [
            "n / 2 == 1.5",
            "1 + n * 2 == 7 AND 10 - n - 1 == 6",
            "-n < -2e0 and n % 2 == 1",
            "big > 9007199254740992 && big - 1 == 9007199254740992L",
            "none > 0 || n > 0",
            "not (none > 0 && n < 0)",
            "not n > 5 and true",
            "last == '12' && last > 11",
        ];
        let others = ["none > 0", "none != 0", "!(none > 0)", "none + 1 == none + 1", "n / 0 > 0", "last", "!last"];
        true_ones.into_iter().for_each(|source| assert!(holds(source), "{source}"));
        others.into_iter().for_each(|source| assert!(!holds(source), "{source}"));
    }

    #[test]
    fn a_refusal_has_the_position_of_its_cause() {
        let (deep, long) = ("(".repeat(10_000), format!("{}n > 0", "n+".repeat(10_000)));
        let cases = [
            ("", 0),
            ("n > 1 && bytes > 2", 9),
            ("n >", 3),
            ("n = 1", 2),
            ("(n > 1", 6),
            ("n", 0),
            ("n > 'a'", 2),
            ("n > 1k", 4),
            ("1 < n < 5", 6),
            ("n > 0 || seen == 1", 9),
            (&deep, 48),
            (&long, 258),
        ];
        for (source, position) in cases {
            assert_eq!(Condition::compile(source, &VARIABLES).unwrap_err().position(), Some(position), "{source}");
        }
    }
}
