//! Statements.

use winnow::combinator::{alt, eof, not, opt, peek, preceded, separated, terminated};
use winnow::stream::Location;
use winnow::{ModalResult, Parser};

use super::expression::expression;
use super::token::{Input, accept, blanks, deeper, expect, keyword, name, refuse, require, symbol, type_name};
use super::{Expression, Loop, Statement};
use crate::value::Type;

type Parsed<'a> = ModalResult<Statement<'a>>;

const KEYWORDS: &[&str] = &["if", "while", "do", "for", "break", "continue", "return"];

pub(super) fn script<'a>(input: &mut Input<'a>) -> ModalResult<Vec<Statement<'a>>> {
    blanks(input)?;
    require(not(eof), "the script is empty").parse_next(input)?;
    let all = statements(input, 0)?;
    require(eof, "this brace closes nothing").parse_next(input)?;
    Ok(all)
}

fn statements<'a>(input: &mut Input<'a>, depth: usize) -> ModalResult<Vec<Statement<'a>>> {
    let mut all = Vec::new();
    while !at_block_end(input) {
        if !accept(input, ";")? {
            all.push(statement(input, depth)?);
        }
    }
    Ok(all)
}

fn at_block_end(input: &Input) -> bool {
    input.is_empty() || input.starts_with('}')
}

fn statement<'a>(input: &mut Input<'a>, depth: usize) -> Parsed<'a> {
    let depth = deeper(input, depth)?;
    let at = input.current_token_start();
    if accept(input, "{")? {
        let inner = statements(input, depth)?;
        return expect(input, "}").map(|()| Statement::Block(inner));
    }
    if accept(input, ";")? {
        return Ok(Statement::Block(Vec::new()));
    }
    if opt(peek(alt((keyword("try"), keyword("throw"))))).parse_next(input)?.is_some() {
        return refuse(input, "exceptions are not supported");
    }
    let word = opt(name.map(|name| name.text).verify(|word: &str| KEYWORDS.contains(&word))).parse_next(input)?;
    let parsed = match word {
        Some("if") => return branches(input, depth),
        Some("for") => return for_loop(input, depth, at),
        Some("while") => {
            let condition = Some(parenthesised(input, depth)?);
            let body = statement(input, depth)?;
            return Ok(Statement::Loop(Box::new(Loop {
                at,
                start: None,
                condition,
                step: None,
                body,
                tests_first: true,
            })));
        }
        Some("do") => {
            let body = statement(input, depth)?;
            require(keyword("while"), "expected `while`").parse_next(input)?;
            let condition = Some(parenthesised(input, depth)?);
            Statement::Loop(Box::new(Loop { at, start: None, condition, step: None, body, tests_first: false }))
        }
        Some("break") => Statement::Break(at),
        Some("continue") => Statement::Continue(at),
        Some(_) => Statement::Return(optional_expression(input, depth)?),
        None => simple(input, depth)?,
    };
    if !at_block_end(input) {
        expect(input, ";")?;
    }
    Ok(parsed)
}

/// A declaration or an expression.
fn simple<'a>(input: &mut Input<'a>, depth: usize) -> Parsed<'a> {
    let variable = || name.verify(|name| name.text != "instanceof");
    let Some(declared) = opt(terminated(type_name, peek(variable()))).parse_next(input)? else {
        require(not((not(keyword("new")), name, variable())), "this type is not supported").parse_next(input)?;
        return expression(input, depth).map(Statement::Expression);
    };
    require(not((name, symbol("("))), "functions are not supported").parse_next(input)?;
    let initial = opt(preceded(symbol("="), |input: &mut Input<'a>| expression(input, depth)));
    let variables = separated(1.., (require(name, "expected a name"), initial), symbol(",")).parse_next(input)?;
    Ok(Statement::Declare(declared, variables))
}

fn branches<'a>(input: &mut Input<'a>, depth: usize) -> Parsed<'a> {
    let mut all = Vec::new();
    loop {
        all.push((parenthesised(input, depth)?, statement(input, depth)?));
        if opt(keyword("else")).parse_next(input)?.is_none() {
            return Ok(Statement::If(all, None));
        }
        if opt(keyword("if")).parse_next(input)?.is_none() {
            return Ok(Statement::If(all, Some(Box::new(statement(input, depth)?))));
        }
    }
}

fn for_loop<'a>(input: &mut Input<'a>, depth: usize, at: usize) -> Parsed<'a> {
    expect(input, "(")?;
    let untyped = terminated(name, keyword("in")).map(|name| (Type::Def, name));
    let typed = terminated((type_name, name), symbol(":"));
    if let Some((declared, variable)) = opt(alt((untyped, typed))).parse_next(input)? {
        let items = expression(input, depth)?;
        expect(input, ")")?;
        return Ok(Statement::ForEach(declared, variable, items, Box::new(statement(input, depth)?)));
    }
    let start = if input.starts_with(';') { None } else { Some(simple(input, depth)?) };
    expect(input, ";")?;
    let condition = optional_expression(input, depth)?;
    expect(input, ";")?;
    let step = optional_expression(input, depth)?;
    expect(input, ")")?;
    let body = statement(input, depth)?;
    Ok(Statement::Loop(Box::new(Loop { at, start, condition, step, body, tests_first: true })))
}

fn parenthesised<'a>(input: &mut Input<'a>, depth: usize) -> ModalResult<Expression<'a>> {
    expect(input, "(")?;
    let inner = expression(input, depth)?;
    expect(input, ")").map(|()| inner)
}

fn optional_expression<'a>(input: &mut Input<'a>, depth: usize) -> ModalResult<Option<Expression<'a>>> {
    if at_block_end(input) || input.starts_with([';', ')']) { Ok(None) } else { expression(input, depth).map(Some) }
}
