//! Lucene's classic query syntax.

use std::ops::{Bound, Range};

use serde_json::Value;
use winnow::ascii::digit1;
use winnow::combinator::{alt, delimited, opt, preceded, repeat, terminated};
use winnow::error::EmptyError;
use winnow::prelude::*;
use winnow::stream::{LocatingSlice, Location};
use winnow::token::{any, none_of, one_of, take_till, take_while};

use super::parse::factor;
use super::parse_text::StringOptions;
use super::{Bool, Bounds, Condition, Query, Syntax, check_depth};
use crate::json::excerpt;
use crate::{Error, ErrorKind, Result};

pub(super) struct Grammar {
    pub options: StringOptions,
    pub phrase_slop: u32,
    pub allows_leading_wildcard: bool,
}

/// Text is as it was written, with its backslashes.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Token<'a> {
    And,
    Or,
    Not,
    Required,
    Open,
    Close,
    Colon,
    Boost(f64),
    Tilde(Option<f64>),
    Word(&'a str),
    Quoted(&'a str),
    Regexp(&'a str),
    Range(Bound<&'a str>, Bound<&'a str>),
}

#[derive(Clone, Copy, PartialEq)]
enum Occur {
    Must,
    Should,
    MustNot,
}

struct Reader<'a> {
    grammar: &'a Grammar,
    text: &'a str,
    tokens: Vec<(Token<'a>, Range<usize>)>,
    next: usize,
}

type Input<'a> = LocatingSlice<&'a str>;
type Lexed<T> = winnow::Result<T, EmptyError>;

impl Grammar {
    pub(super) fn parse(&self, text: &str) -> Result<Query> {
        if text.trim().is_empty() {
            return Ok(Query::MatchNone);
        }
        let mut reader = Reader { grammar: self, text, tokens: tokenize(text)?, next: 0 };
        let query = reader.clauses(&self.options, 0)?;
        if reader.peek(0).is_some() { Err(reader.refusal("this [)] closes nothing")) } else { Ok(query) }
    }
}

impl<'a> Reader<'a> {
    fn clauses(&mut self, options: &StringOptions, depth: usize) -> Result<Query> {
        check_depth(depth)?;
        let mut clauses: Vec<(Occur, Query)> = Vec::new();
        let default = if options.requires_all { Occur::Must } else { Occur::Should };
        while clauses.is_empty() || !matches!(self.peek(0), None | Some(Token::Close)) {
            if let Some(words) = self.run_of_words() {
                clauses.push((default, options.words(words)));
                continue;
            }
            // There is no precedence: an operator only changes whether its two neighbours are required.
            let mut joined = None;
            if let Some((previous, _)) = clauses.last_mut() {
                if self.take(Token::And) {
                    joined = Some(Occur::Must);
                } else if self.take(Token::Or) {
                    joined = Some(Occur::Should);
                }
                if *previous != Occur::MustNot && (joined == Some(Occur::Must) || options.requires_all) {
                    *previous = joined.unwrap_or(*previous);
                }
            }
            let occur = if self.take(Token::Not) {
                Occur::MustNot
            } else if self.take(Token::Required) && !options.requires_all {
                Occur::Must
            } else {
                joined.unwrap_or(default)
            };
            clauses.push((occur, self.clause(options, depth)?));
        }
        Ok(combine(clauses))
    }

    /// Two or more words that no operator touches, which are analysed as one text.
    fn run_of_words(&mut self) -> Option<String> {
        let plain = |ahead: usize| match self.peek(ahead) {
            Some(Token::Word(word)) if !has_wildcard(word) && !matches!(word, "+" | "-" | "!") => Some(word),
            _ => None,
        };
        let is_free = |ahead: usize| {
            use Token::{And, Boost, Colon, Or, Tilde, Word};
            !matches!(self.peek(ahead + 1), Some(And | Or | Colon | Boost(_) | Tilde(_) | Word("*")))
        };
        let words: Vec<&str> = (0..).map_while(|ahead| plain(ahead).filter(|_| is_free(ahead))).collect();
        (words.len() > 1).then(|| {
            self.next += words.len();
            unescape(&words.join(" "))
        })
    }

    fn clause(&mut self, options: &StringOptions, depth: usize) -> Result<Query> {
        let mut query = match (self.peek(0), self.peek(1)) {
            (Some(Token::Word(name)), Some(Token::Colon)) => {
                self.next += 2;
                let mut named = options.clone();
                named.fields.patterns = [(unescape(name), 1.0)].into();
                self.operand(&named, depth)?
            }
            _ => self.operand(options, depth)?,
        };
        if let Some(Token::Boost(boost)) = self.peek(0) {
            self.next += 1;
            query = query.boosted(factor("boost", boost)?);
        }
        Ok(query)
    }

    fn operand(&mut self, options: &StringOptions, depth: usize) -> Result<Query> {
        let query = match self.peek(0) {
            Some(Token::Open) => {
                self.next += 1;
                let query = self.clauses(options, depth + 1)?;
                if self.peek(0) != Some(Token::Close) {
                    return Err(self.refusal("a [)] is missing"));
                }
                query
            }
            Some(Token::Quoted(name) | Token::Word(name)) if is_only(options, "_exists_") => {
                Query::exists(unescape(name))
            }
            Some(Token::Quoted(phrase)) => {
                let mut slop = self.grammar.phrase_slop;
                if let Some(Token::Tilde(given)) = self.peek(1) {
                    self.next += 1;
                    slop = given.map_or(slop, |given| given as u32);
                }
                options.phrase(unescape(phrase), slop)
            }
            Some(Token::Word(word)) => self.word(word, options)?,
            Some(Token::Regexp(pattern)) => options.pattern(Syntax::Regexp, pattern.to_owned()),
            Some(Token::Range(lower, upper)) => range(lower, upper, options),
            _ => return Err(self.refusal("a word, a phrase, a range or a [(] is missing")),
        };
        self.next += 1;
        match self.peek(0) {
            Some(Token::Tilde(_)) => Err(self.refusal("fuzzy matching with [~] is not supported")),
            _ => Ok(query),
        }
    }

    fn word(&self, word: &str, options: &StringOptions) -> Result<Query> {
        if word == "*" {
            return Ok(if is_only(options, "*") { Query::MatchAll } else { options.leaf(Condition::Exists) });
        }
        if !self.grammar.allows_leading_wildcard && word.starts_with(['*', '?']) {
            return Err(self.refusal("a word starts with a wildcard, but [allow_leading_wildcard] is false"));
        }
        if has_wildcard(word) {
            if let Some(stem) = word.strip_suffix('*').filter(|stem| !has_wildcard(stem)) {
                return Ok(options.prefix(unescape(stem)));
            }
            return Ok(options.pattern(Syntax::Wildcard, word.to_owned()));
        }
        let limit = |sign: char| {
            let rest = word.strip_prefix(sign).filter(|rest| !rest.is_empty())?;
            Some(rest.strip_prefix('=').map_or(Bound::Excluded(rest), Bound::Included))
        };
        Ok(match (limit('>'), limit('<')) {
            (Some(lower), _) => range(lower, Bound::Unbounded, options),
            (_, Some(upper)) => range(Bound::Unbounded, upper, options),
            _ => options.words(unescape(word)),
        })
    }

    fn peek(&self, ahead: usize) -> Option<Token<'a>> {
        self.tokens.get(self.next + ahead).map(|(token, _)| *token)
    }

    fn take(&mut self, token: Token) -> bool {
        let is_next = self.peek(0) == Some(token);
        self.next += usize::from(is_next);
        is_next
    }

    fn refusal(&self, problem: &str) -> Error {
        refusal(self.text, self.tokens.get(self.next).map_or(self.text.len(), |(_, span)| span.start), problem)
    }
}

fn combine(mut clauses: Vec<(Occur, Query)>) -> Query {
    if let [(Occur::Must | Occur::Should, _)] = clauses[..] {
        return clauses.remove(0).1;
    }
    let mut combined = Bool::in_string();
    for (occur, query) in clauses {
        match occur {
            Occur::Must => combined.must.push(query),
            Occur::Should => combined.should.push(query),
            Occur::MustNot => combined.must_not.push(query),
        }
    }
    Query::Bool(combined)
}

fn range(lower: Bound<&str>, upper: Bound<&str>, options: &StringOptions) -> Query {
    let [lower, upper] = [lower, upper].map(|bound| bound.map(|text| Value::String(unescape(text))));
    let bounds = Bounds { analyzed: true, ..Bounds::new(lower, upper, options.time_zone.clone()) };
    options.leaf(Condition::Range(Box::new(bounds)))
}

fn is_only(options: &StringOptions, field: &str) -> bool {
    matches!(&options.fields.patterns[..], [(only, _)] if only == field)
}

fn has_wildcard(word: &str) -> bool {
    characters(word).any(|(character, is_escaped)| !is_escaped && matches!(character, '*' | '?'))
}

fn unescape(text: &str) -> String {
    characters(text).map(|(character, _)| character).collect()
}

/// Each character, and whether a backslash came before it.
pub(super) fn characters(text: &str) -> impl Iterator<Item = (char, bool)> {
    let mut rest = text.chars();
    std::iter::from_fn(move || match rest.next()? {
        '\\' => rest.next().map(|escaped| (escaped, true)),
        plain => Some((plain, false)),
    })
}

fn refusal(text: &str, offset: usize, problem: &str) -> Error {
    let (query, position) = (excerpt(&text.into()), text[..offset].chars().count() + 1);
    Error::new(ErrorKind::QueryShard, format!("Failed to parse query {query} at character {position}: {problem}"))
}

fn tokenize(text: &str) -> Result<Vec<(Token<'_>, Range<usize>)>> {
    let mut input = LocatingSlice::new(text);
    let mut tokens = Vec::new();
    while spaces(&mut input).is_ok() && !input.is_empty() {
        let start = input.current_token_start();
        let problem = "this is unfinished or out of place; put a backslash before a special character to search for it";
        let (token, span) = token.with_span().parse_next(&mut input).map_err(|_| refusal(text, start, problem))?;
        tokens.push((token, span));
    }
    Ok(tokens)
}

fn token<'a>(input: &mut Input<'a>) -> Lexed<Token<'a>> {
    let lone_sign = terminated(one_of(['+', '-', '!']).take(), one_of(char::is_whitespace));
    let operator = any.verify_map(|symbol| match symbol {
        '+' => Some(Token::Required),
        '-' | '!' => Some(Token::Not),
        '(' => Some(Token::Open),
        ')' => Some(Token::Close),
        ':' => Some(Token::Colon),
        _ => None,
    });
    alt((
        lone_sign.map(Token::Word),
        operator,
        preceded('^', number).map(Token::Boost),
        preceded('~', opt(number)).map(Token::Tilde),
        enclosed('"').map(Token::Quoted),
        enclosed('/').map(Token::Regexp),
        bounds,
        word.map(|word| match word {
            "AND" | "&&" => Token::And,
            "OR" | "||" => Token::Or,
            "NOT" => Token::Not,
            _ => Token::Word(word),
        }),
    ))
    .parse_next(input)
}

fn word<'a>(input: &mut Input<'a>) -> Lexed<&'a str> {
    let is_special = |character: char| character.is_whitespace() || "!():^[]\"{}~\\/".contains(character);
    repeat::<_, _, (), _, _>(1.., alt((preceded('\\', any), none_of(is_special)))).take().parse_next(input)
}

fn enclosed<'a>(mark: char) -> impl Parser<Input<'a>, &'a str, EmptyError> {
    delimited(mark, repeat::<_, _, (), _, _>(0.., alt((preceded('\\', any), none_of([mark, '\\'])))).take(), mark)
}

fn bounds<'a>(input: &mut Input<'a>) -> Lexed<Token<'a>> {
    let edge = || {
        let bare = take_till(1.., |character: char| character.is_whitespace() || matches!(character, ']' | '}'));
        delimited(spaces, alt((enclosed('"').map(Some), bare.map(|bare| (bare != "*").then_some(bare)))), spaces)
    };
    let (open, lower, _, upper, close) =
        (one_of(['[', '{']), edge(), "TO", edge(), one_of([']', '}'])).parse_next(input)?;
    let bound = |edge: Option<&'a str>, is_closed| {
        edge.map_or(Bound::Unbounded, if is_closed { Bound::Included } else { Bound::Excluded })
    };
    Ok(Token::Range(bound(lower, open == '['), bound(upper, close == ']')))
}

fn number(input: &mut Input) -> Lexed<f64> {
    (digit1, opt(('.', digit1))).take().parse_to().parse_next(input)
}

fn spaces(input: &mut Input) -> Lexed<()> {
    take_while(0.., char::is_whitespace).void().parse_next(input)
}
