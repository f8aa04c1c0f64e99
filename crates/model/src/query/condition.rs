//! What a query asks of one field.

use std::ops::{Bound, RangeInclusive};

use serde_json::Value;

use super::{MAX_CLAUSES, ShouldMatch, TermsLookup};
use crate::Result;
use crate::date::{DateFormat, DateMath, Zone};
use crate::geo::{BoundingBox, GeoPoint};
use crate::json::FromJson;
use crate::mapping::{Analyzer, Field};

#[derive(Debug, Clone, PartialEq)]
pub enum Condition {
    Exists,
    Term(Value),
    Terms(Vec<Value>),
    /// Matches nothing by itself: the coordinator replaces it with the values that it names.
    TermsLookup(TermsLookup),
    Range(Box<Bounds>),
    Pattern(Pattern),
    Text(Box<TextMatch>),
    GeoBox {
        area: BoundingBox,
        ignore_unmapped: bool,
    },
    GeoDistance {
        origin: GeoPoint,
        meters: f64,
        ignore_unmapped: bool,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub struct Bounds {
    pub lower: Bound<Value>,
    pub upper: Bound<Value>,
    pub format: Option<DateFormat>,
    pub time_zone: Zone,
    /// As [`Pattern::analyzed`].
    pub analyzed: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Pattern {
    pub syntax: Syntax,
    pub text: String,
    pub case_insensitive: bool,
    /// Lowercase the pattern if the field's analyzer lowercases, as the query strings do.
    pub analyzed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Literal,
    Prefix,
    Wildcard,
    Regexp,
}

/// Text that is analysed like the field that it is looked for in.
#[derive(Debug, Clone, PartialEq)]
pub struct TextMatch {
    pub text: Value,
    pub mode: TextMode,
    pub analyzer: Option<Analyzer>,
    pub zero_terms: ZeroTerms,
    pub ends_in_prefix: bool,
    /// For text that a date field reads.
    pub time_zone: Zone,
}

#[derive(Debug, Clone, PartialEq)]
pub enum TextMode {
    AnyWord(Option<ShouldMatch>),
    AllWords,
    Phrase { slop: u32 },
}

/// What text without a word matches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ZeroTerms {
    None,
    All,
    /// The clause is left out of the query string that holds it.
    Omit,
}

impl Condition {
    /// About how much memory its values take.
    pub fn heap_bytes(&self) -> usize {
        let of = |value: &Value| size_of::<Value>() + value.as_str().map_or(0, str::len);
        let of_bound = |bound: &Bound<Value>| match bound {
            Bound::Included(value) | Bound::Excluded(value) => of(value),
            Bound::Unbounded => 0,
        };
        match self {
            Self::Term(value) => of(value),
            Self::Terms(values) => values.iter().map(of).sum(),
            Self::Range(bounds) => of_bound(&bounds.lower) + of_bound(&bounds.upper),
            Self::Pattern(pattern) => pattern.text.len(),
            Self::Text(text) => of(&text.text),
            Self::Exists | Self::TermsLookup(_) | Self::GeoBox { .. } | Self::GeoDistance { .. } => 0,
        }
    }
}

impl TextMatch {
    /// Its words as `field` is searched for them. They end once there are too many for a query.
    pub fn words(&self, field: &Field) -> Vec<String> {
        let mut words = Vec::new();
        let analyzer = self.analyzer.unwrap_or(field.search_analyzer);
        analyzer.tokenize(&String::from_json(&self.text).unwrap_or_default(), |word| {
            if words.len() <= MAX_CLAUSES {
                words.push(word.to_owned());
            }
        });
        words
    }
}

impl Bounds {
    pub fn new(lower: Bound<Value>, upper: Bound<Value>, time_zone: Zone) -> Self {
        Self { lower, upper, format: None, time_zone, analyzed: false }
    }

    /// The instants within the bounds, on the date field `field`.
    pub fn millis(&self, field: &Field, now: i64) -> Result<RangeInclusive<i64>> {
        let math = DateMath { format: self.format.as_ref().unwrap_or(&field.date_format), zone: &self.time_zone, now };
        let first = match &self.lower {
            Bound::Included(date) => math.resolve(date, false)?,
            Bound::Excluded(date) => math.resolve(date, true)?.saturating_add(1),
            Bound::Unbounded => i64::MIN,
        };
        let last = match &self.upper {
            Bound::Included(date) => math.resolve(date, true)?,
            Bound::Excluded(date) => math.resolve(date, false)?.saturating_sub(1),
            Bound::Unbounded => i64::MAX,
        };
        Ok(first..=last)
    }
}
