//! What happens before parsing: parameters become values, and the options of `PERIOD` and `WITH INTERPOLATE`, which
//! are not SQL, become one string each.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, Expr, Select, VisitMut, VisitorMut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer, Word};
use itertools::Itertools;
use serde_json::Value;
use shardfold_model::json::excerpt;

use super::{call, outcome, read_only};
use crate::dialect::{INTERPOLATE, PERIOD};
use crate::error::{Fallible, refusal};
use crate::memory::QueryMemory;

const MAX_QUERY_BYTES: usize = 1 << 20;
/// Values and commas do not count, so lists may be long. This bounds the depth of expressions.
const MAX_WORDS: usize = 5000;
const PARSED_BYTES_PER_TOKEN: usize = 256;

/// The options of each `WITH INTERPOLATE`, by where its `SELECT` starts.
pub struct Interpolations(HashMap<Location, String>);

pub fn read(text: &str, params: &Value, memory: &QueryMemory) -> Fallible<(Vec<TokenWithSpan>, Interpolations)> {
    if text.len() > MAX_QUERY_BYTES {
        return Err(refusal(format!("a query may have {MAX_QUERY_BYTES} bytes, but this has {}", text.len())));
    }
    let _tokens = memory.borrow(text.len() * size_of::<TokenWithSpan>())?;
    let mut tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(ParserError::from)?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let is_value = |token: &Token| {
        matches!(token, Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_) | Token::Comma)
    };
    if tokens.iter().filter(|token| !is_value(&token.token)).count() > MAX_WORDS {
        return Err(refusal(format!("a query may have {MAX_WORDS} words and signs, besides its values")));
    }
    memory.keep(tokens.len() * PARSED_BYTES_PER_TOKEN)?;
    // It would be the caller's name, but is far more often that of a field.
    for token in tokens.iter_mut().filter(|token| is_word(token, "user")) {
        token.token = Token::Word(Word { value: token.to_string(), quote_style: None, keyword: Keyword::NoKeyword });
    }
    bind(&mut tokens, params)?;
    quote_wildcard_keys(&mut tokens);
    fold_options(&tokens)
}

/// Makes each interpolation a condition of its `SELECT`.
pub fn attach(query: &mut ast::Query, mut interpolations: Interpolations) -> Fallible<()> {
    outcome(query.visit(&mut interpolations))
}

/// A parameter becomes one token, so nothing in it is ever read as SQL.
fn bind(tokens: &mut [TokenWithSpan], params: &Value) -> Fallible<()> {
    if !matches!(params, Value::Null | Value::Array(_) | Value::Object(_)) {
        return Err(refusal(format!("[params] must be a list or an object, not {}", excerpt(params))));
    }
    let (mut places, mut bytes) = (0.., 0);
    for TokenWithSpan { token, .. } in tokens {
        let Token::Placeholder(placeholder) = &*token else { continue };
        let name = placeholder.trim_start_matches(['$', '?']);
        let place =
            if name.is_empty() { places.next() } else { name.parse::<usize>().ok().and_then(|n| n.checked_sub(1)) };
        let param = place.and_then(|place| params.get(place)).or(params.get(name));
        bytes += param.and_then(Value::as_str).map_or(0, str::len);
        *token = match param {
            _ if bytes > MAX_QUERY_BYTES => {
                return Err(refusal(format!("[params] may add {MAX_QUERY_BYTES} bytes to a query")));
            }
            Some(Value::Null) => Token::make_keyword("NULL"),
            Some(Value::Bool(flag)) => Token::make_keyword(if *flag { "TRUE" } else { "FALSE" }),
            Some(Value::Number(number)) => Token::Number(number.to_string(), false),
            Some(Value::String(text)) => Token::SingleQuotedString(text.clone()),
            Some(other) => return Err(refusal(format!("[{placeholder}] must be one value, not {}", excerpt(other)))),
            None => return Err(refusal(format!("[params] has no value for [{placeholder}]"))),
        };
    }
    Ok(())
}

/// The parser knows no `GROUP BY tags.*`, so the star becomes a name.
fn quote_wildcard_keys(tokens: &mut [TokenWithSpan]) {
    // For the innermost parentheses, and those around them.
    let (mut is_grouping, mut outer) = (false, Vec::new());
    for place in 1..tokens.len() {
        let (previous, token) = (&tokens[place - 1], &tokens[place]);
        match token.token {
            Token::LParen => outer.push(std::mem::take(&mut is_grouping)),
            Token::RParen => is_grouping = outer.pop().unwrap_or_default(),
            Token::Mul if is_grouping && previous.token == Token::Period => {
                tokens[place].token = Token::make_word("*", Some('"'));
            }
            _ if is_word(token, "by") => is_grouping = is_word(previous, "group"),
            _ if is_word(token, "select") => is_grouping = false,
            _ => {}
        }
    }
}

fn fold_options(mut tokens: &[TokenWithSpan]) -> Fallible<(Vec<TokenWithSpan>, Interpolations)> {
    let (mut folded, mut interpolations) = (Vec::with_capacity(tokens.len()), HashMap::new());
    // The latest `SELECT` inside the innermost parentheses, and those around it.
    let (mut select, mut outer) = (None, Vec::new());
    while let [first, rest @ ..] = tokens {
        tokens = rest;
        match (rest, select) {
            ([open, inner @ ..], _) if is_word(first, PERIOD) && open.token == Token::LParen => {
                let options;
                (options, tokens) = split_options(inner)?;
                let argument = [Token::SingleQuotedString(options), Token::RParen];
                folded.extend([first.clone(), open.clone()]);
                folded.extend(argument.map(|token| TokenWithSpan::new(token, open.span)));
                continue;
            }
            ([name, open, inner @ ..], Some(select))
                if is_word(first, "with") && is_word(name, INTERPOLATE) && open.token == Token::LParen =>
            {
                let options;
                (options, tokens) = split_options(inner)?;
                if interpolations.insert(select, options).is_some() {
                    return Err(refusal("a SELECT may have one WITH INTERPOLATE"));
                }
                continue;
            }
            _ if is_word(first, "select") => select = Some(first.span.start),
            _ if first.token == Token::LParen => outer.push(select.take()),
            _ if first.token == Token::RParen => select = outer.pop().flatten(),
            _ => {}
        }
        folded.push(first.clone());
    }
    Ok((folded, Interpolations(interpolations)))
}

/// The text up to the closing parenthesis, and the tokens after it.
fn split_options(tokens: &[TokenWithSpan]) -> Fallible<(String, &[TokenWithSpan])> {
    let end = tokens.iter().position(|token| token.token == Token::RParen);
    let end = end.ok_or_else(|| refusal("PERIOD or INTERPOLATE lacks its closing parenthesis"))?;
    Ok((tokens[..end].iter().join(" "), &tokens[end + 1..]))
}

fn is_word(token: &TokenWithSpan, wanted: &str) -> bool {
    matches!(&token.token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
}

impl VisitorMut for Interpolations {
    type Break = DataFusionError;

    /// As in `WITH a AS (…) INSERT …`.
    fn pre_visit_statement(&mut self, _: &mut ast::Statement) -> ControlFlow<Self::Break> {
        ControlFlow::Break(read_only())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        if select.into.is_some() {
            return ControlFlow::Break(read_only());
        }
        if let Some(options) = self.0.remove(&select.select_token.0.span.start) {
            let marker = call(INTERPOLATE, ast::Value::SingleQuotedString(options));
            select.selection = Some(match select.selection.take() {
                Some(given) => Expr::BinaryOp { left: marker.into(), op: BinaryOperator::And, right: given.into() },
                None => marker,
            });
        }
        ControlFlow::Continue(())
    }
}
