//! The words that a query looks for, and where a text has them. Every clause counts, whether or not the clauses
//! around it match.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use itertools::Itertools;
use shardfold_agg_core::limits::{Limits, Reservation};
use shardfold_model::Result;
use shardfold_model::mapping::{Analyzer, Field, Mapping};
use shardfold_model::query::{Condition, Query, Relation, TermSet, Test, TextMatch, TextMode, check_clauses};
use shardfold_model::value::Stored;

use super::has_words;
use super::text::Text;

pub struct Sought<'a> {
    /// The field that the query looks in.
    pub path: &'a str,
    words: Words,
}

enum Words {
    Each(Test),
    Phrase { words: Vec<String>, slop: usize },
}

pub struct Mark {
    pub span: Range<usize>,
    pub term: Term,
}

/// What counts as one term in a fragment's score: the number of a [`Sought`], and of a word in its phrase.
pub type Term = (usize, usize);

struct Token {
    word: String,
    span: Range<usize>,
    term: Option<Term>,
}

struct Finder<'a, 'm> {
    mapping: &'a Mapping,
    now: i64,
    memory: &'m mut Reservation,
    clauses: usize,
    found: Vec<Sought<'a>>,
}

pub fn by<'a>(query: &Query, mapping: &'a Mapping, now: i64, memory: &mut Reservation) -> Result<Vec<Sought<'a>>> {
    let mut finder = Finder { mapping, now, memory, clauses: 0, found: Vec::new() };
    finder.query(query)?;
    Ok(finder.found)
}

/// In the order of the text.
pub fn marks(sought: &[&Sought], analyzer: Analyzer, text: &Text, limits: &Limits) -> Result<Vec<Mark>> {
    let mut tokens = Vec::new();
    analyzer.tokenize_with_spans(text.as_str(), |word, span| {
        tokens.push(Token { word: word.to_owned(), span, term: None });
    });
    for (number, sought) in sought.iter().enumerate() {
        limits.check()?;
        match &sought.words {
            Words::Each(test) => {
                for Token { word, term, .. } in &mut tokens {
                    *term = term.or_else(|| test.accepts(&Stored::Text(word.as_str().into())).then_some((number, 0)));
                }
            }
            Words::Phrase { words, .. } if words.len() > tokens.len() => {}
            Words::Phrase { words, slop } => mark_phrase(&mut tokens, number, words, *slop, limits)?,
        }
    }
    let mark =
        |Token { span, term, .. }| Some(Mark { term: term?, span: text.place(span.start)..text.place(span.end) });
    Ok(tokens.into_iter().filter_map(mark).filter(|mark| !mark.span.is_empty()).collect())
}

/// With a slop, the words may stand in any order, as long as no more than that many others lie between them.
fn mark_phrase(tokens: &mut [Token], number: usize, words: &[String], slop: usize, limits: &Limits) -> Result<()> {
    let distinct: HashMap<&String, usize> = words.iter().unique().zip(0..).collect();
    // For each distinct word, its first place from `start` on.
    let mut nearest = vec![usize::MAX; distinct.len()];
    for start in (0..tokens.len()).rev() {
        let Some(&word) = distinct.get(&tokens[start].word) else { continue };
        limits.check()?;
        nearest[word] = start;
        let places = match slop {
            0 if tokens[start..].iter().take(words.len()).map(|token| &token.word).eq(words) => {
                (start..start + words.len()).collect()
            }
            1.. if nearest.iter().all(|place| place - start < words.len() + slop) => nearest.clone(),
            _ => Vec::new(),
        };
        for place in places {
            let token = &mut tokens[place];
            token.term.get_or_insert((number, distinct[&token.word]));
        }
    }
    Ok(())
}

impl<'a> Finder<'a, '_> {
    fn query(&mut self, query: &Query) -> Result<()> {
        let mapping = self.mapping;
        match query {
            Query::Field { field, condition } => {
                mapping.field(field).map_or(Ok(()), |field| self.condition(field, condition, false))
            }
            Query::AnyField { fields, condition } => {
                let named = fields.patterns.iter().flat_map(|(pattern, _)| mapping.matching(pattern));
                let named: BTreeMap<_, _> = named.map(|(_, field)| (&field.path, field)).collect();
                named.into_values().try_for_each(|field| self.condition(field, condition, fields.lenient))
            }
            Query::Bool(clauses) => clauses
                .must
                .iter()
                .chain(&clauses.filter)
                .chain(&clauses.should)
                .try_for_each(|inner| self.query(inner)),
            // A join looks at other documents.
            Query::Related(related) if !matches!(related.relation, Relation::Nested { .. }) => Ok(()),
            _ => query.children().try_for_each(|inner| self.query(inner)),
        }
    }

    fn condition(&mut self, field: &'a Field, condition: &Condition, is_lenient: bool) -> Result<()> {
        if !has_words(field) || *condition == Condition::Exists {
            return Ok(());
        }
        self.memory.limits().check()?;
        self.memory.add(condition.heap_bytes())?;
        let found = match condition {
            Condition::Text(text) if condition.is_analyzed(field) => analyzed(field, text),
            _ => match condition.bind(field, self.now) {
                Err(_) if is_lenient => Vec::new(),
                test => vec![Words::Each(test?)],
            },
        };
        for words in found {
            let (clauses, bytes) = match &words {
                Words::Each(Test::Terms(TermSet::Fitting { pattern: Some(pattern), .. })) => (1, pattern.heap_bytes()),
                Words::Each(_) => (1, 0),
                Words::Phrase { words, .. } => (words.len(), size_of_val(&words[..])),
            };
            self.clauses += clauses;
            check_clauses(self.clauses)?;
            self.memory.add(size_of::<Sought>() + bytes)?;
            self.found.push(Sought { path: &field.path, words });
        }
        Ok(())
    }
}

fn analyzed(field: &Field, text: &TextMatch) -> Vec<Words> {
    let mut words = text.words(field);
    if let (&TextMode::Phrase { slop }, 2..) = (&text.mode, words.len()) {
        return vec![Words::Phrase { words, slop: slop as usize }];
    }
    let prefix = words.pop_if(|_| text.ends_in_prefix);
    let prefix = prefix.map(|prefix| Test::Terms(TermSet::Fitting { prefix, pattern: None }));
    words.into_iter().map(Test::Term).chain(prefix).map(Words::Each).collect()
}
