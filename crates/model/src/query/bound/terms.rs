//! Binds conditions on the terms of keywords, text and addresses.

use std::ops::{Bound, RangeBounds};

use serde_json::Value;

use super::{Test, unfit};
use crate::Result;
use crate::json::FromJson;
use crate::mapping::{Analyzer, Field, FieldType};
use crate::pattern::TermPattern;
use crate::query::{Bounds, Pattern, Syntax};
use crate::value::{Stored, parse_ip_range};

pub enum TermSet {
    /// Ascending.
    Listed(Vec<String>),
    Between(Bound<String>, Bound<String>),
    /// The terms that start with `prefix` and fit `pattern`.
    Fitting {
        prefix: String,
        pattern: Option<TermPattern>,
    },
}

impl TermSet {
    /// A copy, if it has a pattern. That gathers megabytes of states as it matches, which go when the copy does.
    pub fn for_one_scan(&self) -> Option<Self> {
        let Self::Fitting { prefix, pattern: pattern @ Some(_) } = self else { return None };
        Some(Self::Fitting { prefix: prefix.clone(), pattern: pattern.clone() })
    }

    pub fn contains(&self, term: &str) -> bool {
        match self {
            Self::Listed(terms) => terms.binary_search_by(|listed| listed.as_str().cmp(term)).is_ok(),
            Self::Between(lower, upper) => RangeBounds::<str>::contains(
                &(lower.as_ref().map(String::as_str), upper.as_ref().map(String::as_str)),
                term,
            ),
            Self::Fitting { prefix, pattern } => {
                term.starts_with(prefix) && pattern.as_ref().is_none_or(|pattern| pattern.matches(term))
            }
        }
    }
}

pub(super) fn one(field: &Field, value: &Value) -> Result<Test> {
    if let Some(network) = network(field, value)? {
        return Ok(network);
    }
    Ok(Test::Term(stored(field, value)?))
}

pub(super) fn any_of(field: &Field, values: &[Value]) -> Result<Test> {
    let (mut terms, mut tests) = (Vec::new(), Vec::new());
    for value in values {
        match network(field, value)? {
            Some(network) => tests.push(network),
            None => terms.push(stored(field, value)?),
        }
    }
    terms.sort_unstable();
    terms.dedup();
    tests.push(Test::Terms(TermSet::Listed(terms)));
    Ok(if tests.len() == 1 { tests.remove(0) } else { Test::AnyOf(tests) })
}

pub(super) fn range(field: &Field, bounds: &Bounds) -> Result<Test> {
    let term = |value| {
        stored(field, value).map(|term| if lowercases(field, bounds.analyzed) { term.to_lowercase() } else { term })
    };
    let edge = |bound| match bound {
        Bound::Included(value) => term(value).map(Bound::Included),
        Bound::Excluded(value) => term(value).map(Bound::Excluded),
        Bound::Unbounded => Ok(Bound::Unbounded),
    };
    Ok(Test::Terms(TermSet::Between(edge(bounds.lower.as_ref())?, edge(bounds.upper.as_ref())?)))
}

pub(super) fn pattern(field: &Field, pattern: &Pattern) -> Result<Test> {
    let lowercases = lowercases(field, pattern.analyzed);
    let text = match field.field_type {
        _ if (lowercases || field.lowercase) && pattern.syntax == Syntax::Regexp => lowercase_unescaped(&pattern.text),
        FieldType::Text if lowercases => pattern.text.to_lowercase(),
        FieldType::Text | FieldType::Keyword | FieldType::Join => field.normalize(&pattern.text).into_owned(),
        _ => return Err(unfit(field, "prefixes, wildcards, regular expressions or [case_insensitive]")),
    };
    let is_caseless = pattern.case_insensitive;
    let compiled = match pattern.syntax {
        Syntax::Prefix if !is_caseless => return Ok(Test::Terms(TermSet::Fitting { prefix: text, pattern: None })),
        Syntax::Prefix => TermPattern::wildcard(&(escape_wildcards(&text) + "*"), is_caseless),
        Syntax::Literal => TermPattern::wildcard(&escape_wildcards(&text), is_caseless),
        Syntax::Wildcard => TermPattern::wildcard(&text, is_caseless),
        Syntax::Regexp => TermPattern::regexp(&text, is_caseless),
    }?;
    Ok(Test::Terms(TermSet::Fitting { prefix: compiled.literal_prefix().to_owned(), pattern: Some(compiled) }))
}

/// Whether text that is `analyzed` without being split into words becomes lowercase.
fn lowercases(field: &Field, analyzed: bool) -> bool {
    analyzed
        && field.field_type == FieldType::Text
        && matches!(field.search_analyzer, Analyzer::Standard | Analyzer::Simple)
}

fn stored(field: &Field, value: &Value) -> Result<String> {
    match field.field_type {
        FieldType::Keyword | FieldType::Ip => match field.coerce(value)? {
            Stored::Text(text) => Ok(text.into_owned()),
            _ => Err(unfit(field, "terms")),
        },
        _ => String::from_json(value).ok_or_else(|| unfit(field, "lists or objects as terms")),
    }
}

/// The addresses of a value such as `10.0.0.0/8`.
fn network(field: &Field, value: &Value) -> Result<Option<Test>> {
    let Some(text) = value.as_str().filter(|text| field.field_type == FieldType::Ip && text.contains('/')) else {
        return Ok(None);
    };
    let (first, last) = parse_ip_range(text)?.into_inner();
    Ok(Some(Test::Terms(TermSet::Between(Bound::Included(first), Bound::Included(last)))))
}

fn escape_wildcards(text: &str) -> String {
    text.chars().flat_map(|symbol| ['\\', symbol]).collect()
}

/// Leaves classes such as `\D` as they are.
fn lowercase_unescaped(regexp: &str) -> String {
    let previous = [' '].into_iter().chain(regexp.chars());
    let lowercase = |(previous, symbol): (char, char)| {
        if previous == '\\' { symbol.to_string() } else { symbol.to_lowercase().collect() }
    };
    previous.zip(regexp.chars()).map(lowercase).collect()
}
