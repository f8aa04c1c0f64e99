//! Reads the queries whose text is analysed.

use serde_json::Value;

use super::parse::factor;
use super::parse_field::Scalar;
use super::{Condition, FieldList, Pattern, Query, Syntax, TextMatch, TextMode, ZeroTerms, check_clauses};
use crate::date::Zone;
use crate::json::Object;
use crate::mapping::Analyzer;
use crate::{Error, Result};

const MAX_STRING_CHARS: usize = 32_000;

/// Options that matter only with fuzziness, synonyms or position gaps, none of which a query can have.
const IDLE_OPTIONS: &[&str] = &[
    "auto_generate_synonyms_phrase_query",
    "enable_position_increments",
    "fuzzy_max_expansions",
    "fuzzy_prefix_length",
    "fuzzy_rewrite",
    "fuzzy_transpositions",
    "max_expansions",
    "prefix_length",
];

/// The options that both kinds of query string share.
#[derive(Clone)]
pub(super) struct StringOptions {
    pub fields: FieldList,
    pub requires_all: bool,
    analyzes_prefixes: bool,
    analyzer: Option<Analyzer>,
    pub time_zone: Zone,
}

pub(super) fn match_words(field: &str, options: &mut Object) -> Result<Query> {
    let mode = words_mode(options)?;
    let condition = text(options, mode)?;
    Ok(match options.or("lenient", false)? {
        true => Query::AnyField { fields: FieldList::new(vec![(field.to_owned(), 1.0)], Some(true)), condition },
        false => Query::Field { field: field.to_owned(), condition },
    })
}

pub(super) fn match_phrase(field: &str, options: &mut Object) -> Result<Query> {
    let mode = TextMode::Phrase { slop: options.or("slop", 0)? };
    Ok(Query::Field { field: field.to_owned(), condition: text(options, mode)? })
}

pub(super) fn multi_match(options: &mut Object) -> Result<Query> {
    let (words, phrase) = (words_mode(options)?, TextMode::Phrase { slop: options.or("slop", 0)? });
    let mut fields = field_list(options, None)?;
    let is_phrase = read_type(options, &mut fields)?;
    Ok(Query::AnyField { fields, condition: text(options, if is_phrase { phrase } else { words })? })
}

pub(super) fn query_string(options: &mut Object) -> Result<Query> {
    let default_field = options.optional("default_field")?;
    let mut shared = StringOptions::parse(options, default_field)?;
    shared.time_zone = Zone::parse_option(options)?;
    if read_type(options, &mut shared.fields)? {
        return Err(Error::parsing("[query_string] does not support the type [phrase]; put the phrase in quotes"));
    }
    options.ignore(&["max_determinized_states", "rewrite"]);
    // Options that are accepted at their defaults, which clients often spell out.
    options.choice("fuzziness", &[("AUTO", ())])?;
    let grammar = super::query_string::Grammar {
        phrase_slop: options.or("phrase_slop", 0)?,
        allows_leading_wildcard: options.or("allow_leading_wildcard", true)?,
        options: shared,
    };
    if options.or("escape", false)? {
        return Err(Error::parsing("[query_string] does not support [escape]; use a [multi_match] query"));
    }
    let query = grammar.parse(&string(options)?)?;
    with_minimum(query, options)
}

pub(super) fn simple_query_string(options: &mut Object) -> Result<Query> {
    let mut shared = StringOptions::parse(options, None)?;
    shared.fields.tie_breaker = 1.0;
    let flags: String = options.or("flags", "ALL".to_owned())?;
    let query = super::simple_query_string::parse(&string(options)?, &flags, &shared)?;
    with_minimum(query, options)
}

impl FieldList {
    /// A search of all fields is lenient unless it says otherwise.
    fn new(patterns: Vec<(String, f32)>, lenient: Option<bool>) -> Self {
        let lenient = lenient.unwrap_or_else(|| patterns.iter().any(|(pattern, _)| pattern == "*"));
        Self { patterns: patterns.into(), lenient, tie_breaker: 0.0, cross_fields: false }
    }
}

impl StringOptions {
    fn parse(options: &mut Object, default_field: Option<&str>) -> Result<Self> {
        options.ignore(IDLE_OPTIONS);
        Ok(Self {
            fields: field_list(options, default_field)?,
            requires_all: requires_all(options, "default_operator")?,
            analyzes_prefixes: options.or("analyze_wildcard", false)?,
            analyzer: options.optional("analyzer")?.map(Analyzer::parse).transpose()?,
            time_zone: Zone::UTC,
        })
    }

    pub(super) fn words(&self, text: String) -> Query {
        self.text(text, self.words_mode(), false)
    }

    pub(super) fn phrase(&self, text: String, slop: u32) -> Query {
        self.text(text, TextMode::Phrase { slop }, false)
    }

    pub(super) fn prefix(&self, stem: String) -> Query {
        if self.analyzes_prefixes {
            self.text(stem, self.words_mode(), true)
        } else {
            self.pattern(Syntax::Prefix, stem)
        }
    }

    fn words_mode(&self) -> TextMode {
        if self.requires_all { TextMode::AllWords } else { TextMode::AnyWord(None) }
    }

    fn text(&self, text: String, mode: TextMode, ends_in_prefix: bool) -> Query {
        self.leaf(Condition::Text(Box::new(TextMatch {
            text: Value::String(text),
            mode,
            analyzer: self.analyzer,
            zero_terms: ZeroTerms::Omit,
            ends_in_prefix,
            time_zone: self.time_zone.clone(),
        })))
    }

    pub(super) fn pattern(&self, syntax: Syntax, text: String) -> Query {
        self.leaf(Condition::Pattern(Pattern { syntax, text, case_insensitive: false, analyzed: true }))
    }

    pub(super) fn leaf(&self, condition: Condition) -> Query {
        Query::AnyField { fields: self.fields.clone(), condition }
    }
}

fn string(options: &mut Object) -> Result<String> {
    let string: String = options.required("query")?;
    if string.chars().nth(MAX_STRING_CHARS).is_none() {
        return Ok(string);
    }
    let kind = options.name();
    Err(Error::illegal_argument(format!(
        "[{kind}] takes at most {MAX_STRING_CHARS} characters; list values in a [terms] query"
    )))
}

/// Applies `minimum_should_match` to the outermost clauses of a query string.
fn with_minimum(mut query: Query, options: &mut Object) -> Result<Query> {
    let minimum = options.optional("minimum_should_match")?;
    match &mut query {
        Query::Bool(clauses) => clauses.minimum_should_match = minimum,
        Query::AnyField { condition: Condition::Text(text), .. } => {
            if let TextMode::AnyWord(of_words) = &mut text.mode {
                *of_words = minimum;
            }
        }
        _ => {}
    }
    Ok(query)
}

fn text(options: &mut Object, mode: TextMode) -> Result<Condition> {
    options.ignore(IDLE_OPTIONS);
    let zero_terms = options.choice("zero_terms_query", &[("none", ZeroTerms::None), ("all", ZeroTerms::All)])?;
    Ok(Condition::Text(Box::new(TextMatch {
        text: options.required::<Scalar>("query")?.0,
        mode,
        analyzer: options.optional("analyzer")?.map(Analyzer::parse).transpose()?,
        zero_terms: zero_terms.unwrap_or(ZeroTerms::None),
        ends_in_prefix: false,
        time_zone: Zone::UTC,
    })))
}

fn words_mode(options: &mut Object) -> Result<TextMode> {
    let minimum = options.optional("minimum_should_match")?;
    Ok(if requires_all(options, "operator")? { TextMode::AllWords } else { TextMode::AnyWord(minimum) })
}

fn requires_all(options: &mut Object, key: &'static str) -> Result<bool> {
    Ok(options.choice(key, &[("or", false), ("and", true)])?.unwrap_or(false))
}

/// Reads `type` and `tie_breaker` into `fields`, and tells whether the type is `phrase`.
fn read_type(options: &mut Object, fields: &mut FieldList) -> Result<bool> {
    let types = ["best_fields", "most_fields", "cross_fields", "phrase"].map(|name| (name, name));
    let name = options.choice("type", &types)?;
    fields.cross_fields = name == Some("cross_fields");
    fields.tie_breaker = factor("tie_breaker", options.or("tie_breaker", f64::from(name == Some("most_fields")))?)?;
    Ok(name == Some("phrase"))
}

fn field_list(options: &mut Object, default_field: Option<&str>) -> Result<FieldList> {
    let mut names: Vec<&str> = options.or("fields", Vec::new())?;
    check_clauses(names.len())?;
    if names.is_empty() {
        names.push(default_field.unwrap_or("*"));
    } else if default_field.is_some() {
        return Err(Error::parsing(format!("[{}] takes [fields] or [default_field], not both", options.name())));
    }
    let pattern = |name: &str| {
        let (pattern, boost) = name.split_once('^').unwrap_or((name, "1"));
        let boost =
            boost.parse().map_err(|_| Error::parsing(format!("the boost of the field [{name}] is no number")))?;
        Ok((pattern.to_owned(), factor("boost", boost)?))
    };
    Ok(FieldList::new(names.into_iter().map(pattern).collect::<Result<_>>()?, options.optional("lenient")?))
}
