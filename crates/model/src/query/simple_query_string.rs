//! The forgiving query syntax: an operator that is out of place is skipped instead of refused.

use super::parse_text::StringOptions;
use super::query_string::characters;
use super::{Bool, Query, check_clauses, check_depth};
use crate::json::choose;
use crate::{Error, Result};

/// The characters that each of the `flags` makes special. `~` stands for slop, and `^` for the `~` of fuzziness.
const FLAGS: &[(&str, &str)] = &[
    ("ALL", "+|-\"*()\\ ~^"),
    ("-1", "+|-\"*()\\ ~^"),
    ("NONE", ""),
    ("AND", "+"),
    ("OR", "|"),
    ("NOT", "-"),
    ("PHRASE", "\""),
    ("PREFIX", "*"),
    ("PRECEDENCE", "()"),
    ("ESCAPE", "\\"),
    ("WHITESPACE", " "),
    ("NEAR", "~"),
    ("SLOP", "~"),
    ("FUZZY", "^"),
];

/// A character, and the operator that it is if it is neither escaped nor switched off.
#[derive(Clone, Copy)]
struct Symbol {
    character: char,
    operator: Option<char>,
}

struct Reader<'a> {
    options: &'a StringOptions,
    allows_slop: bool,
    allows_fuzzy: bool,
    operands: usize,
}

pub(super) fn parse(text: &str, flags: &str, options: &StringOptions) -> Result<Query> {
    if text.trim() == "*" {
        return Ok(Query::MatchAll);
    }
    let special: String = flags.split('|').map(|flag| choose(flag.trim(), FLAGS)).collect::<Result<_>>()?;
    let symbol = |(character, is_escaped): (char, bool)| {
        let operator = if character.is_ascii_whitespace() { ' ' } else { character };
        Symbol {
            character,
            operator: (!is_escaped && (special.contains(operator) || operator == '~')).then_some(operator),
        }
    };
    let symbols: Vec<Symbol> = match special.contains('\\') {
        true => characters(text).map(symbol).collect(),
        false => text.chars().map(|character| symbol((character, false))).collect(),
    };
    let mut reader =
        Reader { options, allows_slop: special.contains('~'), allows_fuzzy: special.contains('^'), operands: 0 };
    Ok(reader.sequence(&symbols, 0)?.unwrap_or(Query::MatchNone))
}

impl Reader<'_> {
    /// Operators apply from left to right, without precedence.
    fn sequence(&mut self, mut rest: &[Symbol], depth: usize) -> Result<Option<Query>> {
        check_depth(depth)?;
        let mut operands = Vec::new();
        let (mut requires_all, mut pending, mut is_negated) = (false, None, false);
        while let Some((first, after)) = rest.split_first() {
            let operand = match first.operator {
                Some('(') => self.group(&mut rest, depth)?,
                Some('"') => self.phrase(&mut rest),
                Some(operator @ ('+' | '|' | '-' | ')' | ' ')) => {
                    if matches!(operator, '+' | '|') && !operands.is_empty() {
                        pending.get_or_insert(operator == '+');
                    }
                    is_negated = operator == '-' && !is_negated;
                    rest = after;
                    continue;
                }
                _ => Some(self.word(&mut rest)?),
            };
            self.operands += 1;
            check_clauses(self.operands)?;
            let was_negated = std::mem::take(&mut is_negated);
            let Some(operand) = operand else { continue };
            let joins_all = pending.take().unwrap_or(self.options.requires_all);
            if operands.len() > 1 && joins_all != requires_all {
                operands = vec![join(operands, requires_all)];
            }
            requires_all = joins_all;
            operands.push(if was_negated {
                Query::Bool(Bool { must_not: vec![operand], ..Bool::in_string() })
            } else {
                operand
            });
        }
        Ok(if operands.len() > 1 { Some(join(operands, requires_all)) } else { operands.pop() })
    }

    fn group(&mut self, rest: &mut &[Symbol], depth: usize) -> Result<Option<Query>> {
        *rest = &rest[1..];
        let mut open = 1;
        let end = rest.iter().position(|symbol| {
            open += isize::from(symbol.operator == Some('(')) - isize::from(symbol.operator == Some(')'));
            open == 0
        });
        let Some(end) = end else { return Ok(None) };
        let inside = &rest[..end];
        *rest = &rest[end + 1..];
        self.sequence(inside, depth + 1)
    }

    fn phrase(&self, rest: &mut &[Symbol]) -> Option<Query> {
        *rest = &rest[1..];
        let end = rest.iter().position(|symbol| symbol.operator == Some('"'))?;
        let phrase = spell(&rest[..end]);
        *rest = &rest[end + 1..];
        let mut slop = 0;
        if self.allows_slop && rest.first().is_some_and(|symbol| symbol.operator == Some('~')) {
            slop = spell(&take_word(rest)[1..]).parse().unwrap_or(0);
        }
        (!phrase.is_empty()).then(|| self.options.phrase(phrase, slop))
    }

    fn word(&self, rest: &mut &[Symbol]) -> Result<Query> {
        let word = take_word(rest);
        if self.allows_fuzzy && word[1..].iter().any(|symbol| symbol.operator == Some('~')) {
            return Err(Error::parsing(
                "[simple_query_string] does not support fuzzy matching with [~]; escape it, or leave FUZZY out of [flags]",
            ));
        }
        Ok(match word {
            [stem @ .., last] if last.operator == Some('*') && !stem.is_empty() => self.options.prefix(spell(stem)),
            _ => self.options.words(spell(word)),
        })
    }
}

fn take_word<'a>(rest: &mut &'a [Symbol]) -> &'a [Symbol] {
    let ends_word = |symbol: &Symbol| matches!(symbol.operator, Some('"' | '|' | '+' | '(' | ')' | ' '));
    let (word, after) = rest.split_at(rest.iter().position(ends_word).unwrap_or(rest.len()));
    *rest = after;
    word
}

fn spell(symbols: &[Symbol]) -> String {
    symbols.iter().map(|symbol| symbol.character).collect()
}

fn join(operands: Vec<Query>, requires_all: bool) -> Query {
    Query::Bool(if requires_all {
        Bool { must: operands, ..Bool::in_string() }
    } else {
        Bool { should: operands, ..Bool::in_string() }
    })
}
