//! Expressions, by precedence climbing.

use winnow::combinator::{alt, delimited, not, opt, peek, separated, terminated};
use winnow::stream::Location;
use winnow::{ModalResult, Parser};

use super::token::{
    Input, accept, any_symbol, deeper, expect, keyword, name, number, refuse, require, string, symbol, type_name,
};
use super::{Expression, Form, MAX_HEIGHT};
use crate::number::{Arithmetic, Comparison};
use crate::value::{Type, Value};

type Parsed<'a> = ModalResult<Expression<'a>>;

const INSTANCE_OF: u8 = 7;

pub(super) fn expression<'a>(input: &mut Input<'a>, depth: usize) -> Parsed<'a> {
    let depth = deeper(input, depth)?;
    let left = binary(input, depth, 0)?;
    let at = input.current_token_start();
    if accept(input, "?")? {
        let chosen = expression(input, depth)?;
        expect(input, ":")?;
        let otherwise = expression(input, depth)?;
        return node(input, at, Form::Conditional, vec![left, chosen, otherwise]);
    }
    let form = opt(any_symbol.verify_map(|symbol| match symbol {
        "?:" => Some(Form::Elvis),
        "=" => Some(Form::Assign { operator: None, gives_old: false }),
        _ => match infix(symbol.strip_suffix('=')?)? {
            (_, Form::Arithmetic(operator)) => Some(Form::Assign { operator: Some(operator), gives_old: false }),
            _ => None,
        },
    }));
    if let Some(form) = { form }.parse_next(input)? {
        let right = expression(input, depth)?;
        return node(input, at, form, vec![left, right]);
    }
    match peek(opt(any_symbol)).parse_next(input)? {
        Some("->" | "::") => refuse(input, "lambdas and method references are not supported; use a loop"),
        Some("=~" | "==~") => refuse(input, "regular expressions are not supported"),
        Some("===" | "!==") => refuse(input, "identity comparison is not supported; use == or !="),
        _ => Ok(left),
    }
}

fn infix(symbol: &str) -> Option<(u8, Form<'static>)> {
    Some(match symbol {
        "||" => (1, Form::Or),
        "&&" => (2, Form::And),
        "|" => (3, Form::Arithmetic(Arithmetic::Or)),
        "^" => (4, Form::Arithmetic(Arithmetic::Xor)),
        "&" => (5, Form::Arithmetic(Arithmetic::And)),
        "==" => (6, Form::Compare(Comparison::Equal)),
        "!=" => (6, Form::Compare(Comparison::NotEqual)),
        "<" => (8, Form::Compare(Comparison::Less)),
        "<=" => (8, Form::Compare(Comparison::LessOrEqual)),
        ">" => (8, Form::Compare(Comparison::Greater)),
        ">=" => (8, Form::Compare(Comparison::GreaterOrEqual)),
        "<<" => (9, Form::Arithmetic(Arithmetic::ShiftLeft)),
        ">>" => (9, Form::Arithmetic(Arithmetic::ShiftRight)),
        ">>>" => (9, Form::Arithmetic(Arithmetic::ShiftRightUnsigned)),
        "+" => (10, Form::Arithmetic(Arithmetic::Add)),
        "-" => (10, Form::Arithmetic(Arithmetic::Subtract)),
        "*" => (11, Form::Arithmetic(Arithmetic::Multiply)),
        "/" => (11, Form::Arithmetic(Arithmetic::Divide)),
        "%" => (11, Form::Arithmetic(Arithmetic::Remainder)),
        _ => return None,
    })
}

/// Consumes the operators that bind more tightly than `floor`.
fn binary<'a>(input: &mut Input<'a>, depth: usize, floor: u8) -> Parsed<'a> {
    let mut left = unary(input, depth)?;
    loop {
        let at = input.current_token_start();
        let mut operator = opt(any_symbol.verify_map(|symbol| infix(symbol).filter(|(power, _)| *power > floor)));
        if let Some((power, form)) = operator.parse_next(input)? {
            let depth = deeper(input, depth)?;
            let right = binary(input, depth, power)?;
            left = node(input, at, form, vec![left, right])?;
        } else if floor < INSTANCE_OF && opt(keyword("instanceof")).parse_next(input)?.is_some() {
            let tested = alt((name.verify_map(|name| Type::boxed(name.text)), type_name));
            let tested = require(tested, "expected a supported type").parse_next(input)?;
            left = node(input, at, Form::InstanceOf(tested), vec![left])?;
        } else {
            return Ok(left);
        }
    }
}

fn unary<'a>(input: &mut Input<'a>, depth: usize) -> Parsed<'a> {
    let at = input.current_token_start();
    if let Some(value) = opt(number).parse_next(input)? {
        return postfix(input, depth, leaf(at, Form::Scalar(value)));
    }
    let operator = any_symbol.verify_map(|symbol| match symbol {
        "-" => Some(Form::Negate),
        "+" => Some(Form::Plus),
        "!" => Some(Form::Not),
        "~" => Some(Form::Complement),
        _ => increment(symbol, false),
    });
    let cast = delimited(symbol("("), type_name, symbol(")")).map(Form::Cast);
    let Some(form) = opt(alt((operator, cast))).parse_next(input)? else {
        let operand = primary(input, depth)?;
        return postfix(input, depth, operand);
    };
    let depth = deeper(input, depth)?;
    let operand = unary(input, depth)?;
    apply(input, at, form, operand)
}

fn increment(symbol: &str, gives_old: bool) -> Option<Form<'static>> {
    let operator = match symbol {
        "++" => Arithmetic::Add,
        "--" => Arithmetic::Subtract,
        _ => return None,
    };
    Some(Form::Assign { operator: Some(operator), gives_old })
}

fn apply<'a>(input: &mut Input<'a>, at: usize, form: Form<'a>, operand: Expression<'a>) -> Parsed<'a> {
    let one = matches!(form, Form::Assign { .. }).then(|| leaf(at, Form::Scalar(Value::Int(1))));
    node(input, at, form, [operand].into_iter().chain(one).collect())
}

fn postfix<'a>(input: &mut Input<'a>, depth: usize, mut target: Expression<'a>) -> Parsed<'a> {
    loop {
        let at = input.current_token_start();
        let dot = alt((symbol(".").value(false), symbol("?.").value(true)));
        target = if let Some(null_safe) = opt(dot).parse_next(input)? {
            let name = require(name, "expected the name of a field or method").parse_next(input)?.text;
            let mut operands = vec![target];
            if accept(input, "(")? {
                operands.extend(arguments(input, depth, ")")?);
                node(input, at, Form::Call { name, null_safe }, operands)?
            } else {
                node(input, at, Form::Member { name, null_safe }, operands)?
            }
        } else if accept(input, "[")? {
            let index = expression(input, depth)?;
            expect(input, "]")?;
            node(input, at, Form::Index, vec![target, index])?
        } else if let Some(form) = opt(any_symbol.verify_map(|symbol| increment(symbol, true))).parse_next(input)? {
            return apply(input, at, form, target);
        } else {
            return Ok(target);
        };
    }
}

fn primary<'a>(input: &mut Input<'a>, depth: usize) -> Parsed<'a> {
    let at = input.current_token_start();
    if let Some(text) = opt(string).parse_next(input)? {
        return Ok(leaf(at, Form::String(text)));
    }
    if accept(input, "(")? {
        let inner = expression(input, depth)?;
        if input.starts_with(',') {
            return refuse(input, "expected `)`; lambdas are not supported");
        }
        return expect(input, ")").map(|()| inner);
    }
    if accept(input, "[")? {
        return collection(input, depth, at);
    }
    if input.starts_with('/') {
        return refuse(input, "regular expressions are not supported");
    }
    let form = match require(name, "expected a value").parse_next(input)?.text {
        "true" => Form::Scalar(Value::Bool(true)),
        "false" => Form::Scalar(Value::Bool(false)),
        "null" => Form::Scalar(Value::Null),
        "new" => return construction(input, depth, at),
        _ if input.starts_with('(') => return refuse(input, "functions are not supported, only methods"),
        name => Form::Name(name),
    };
    Ok(leaf(at, form))
}

/// A list or map literal, after its bracket.
fn collection<'a>(input: &mut Input<'a>, depth: usize, at: usize) -> Parsed<'a> {
    if accept(input, "]")? {
        return Ok(leaf(at, Form::List));
    }
    if accept(input, ":")? {
        return expect(input, "]").map(|()| leaf(at, Form::Map));
    }
    let mut operands = vec![expression(input, depth)?];
    let is_map = input.starts_with(':');
    loop {
        if is_map && operands.len() % 2 == 1 {
            expect(input, ":")?;
        } else if !accept(input, ",")? {
            expect(input, "]")?;
            return node(input, at, if is_map { Form::Map } else { Form::List }, operands);
        }
        operands.push(expression(input, depth)?);
    }
}

/// What follows `new`.
fn construction<'a>(input: &mut Input<'a>, depth: usize, at: usize) -> Parsed<'a> {
    let class = require(name, "expected a type").parse_next(input)?.text;
    let Some(element) = Type::named(class).filter(|_| input.starts_with('[')) else {
        expect(input, "(")?;
        let operands = arguments(input, depth, ")")?;
        return node(input, at, Form::New(class), operands);
    };
    if opt((symbol("["), symbol("]"), symbol("{"))).parse_next(input)?.is_some() {
        let items = arguments(input, depth, "}")?.into_iter();
        let items = items.map(|item| apply(input, item.at, Form::Cast(element), item)).collect::<Result<_, _>>()?;
        return node(input, at, Form::List, items);
    }
    expect(input, "[")?;
    let len = expression(input, depth)?;
    expect(input, "]")?;
    require(not(symbol("[")), "arrays of arrays are not supported; use lists").parse_next(input)?;
    apply(input, at, Form::NewArray(element), len)
}

fn arguments<'a>(input: &mut Input<'a>, depth: usize, close: &'static str) -> ModalResult<Vec<Expression<'a>>> {
    if accept(input, close)? {
        return Ok(Vec::new());
    }
    let items = separated(1.., |input: &mut Input<'a>| expression(input, depth), symbol(","));
    terminated(items, |input: &mut Input<'a>| expect(input, close)).parse_next(input)
}

fn leaf(at: usize, form: Form) -> Expression {
    Expression { at, form, operands: Vec::new(), height: 0 }
}

fn node<'a>(input: &mut Input<'a>, at: usize, form: Form<'a>, operands: Vec<Expression<'a>>) -> Parsed<'a> {
    let height = operands.iter().map(|operand| operand.height + 1).max().unwrap_or(0);
    if height > MAX_HEIGHT {
        return refuse(input, "this expression is too long; split it with variables");
    }
    Ok(Expression { at, form, operands, height })
}
