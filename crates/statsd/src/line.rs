//! Reads a metric's line: `NAME:VALUE[:VALUE...]|TYPE[|@RATE][|#TAGS][|TSECONDS]`.

use std::sync::Arc;

use memchr::memchr;
use shardfold_series::Series;
use smallvec::SmallVec;

use crate::loss::Loss;

/// Of a name and its tags together.
const MAX_CONTEXT_BYTES: usize = 8 << 10;
/// No number of lines can make a sum of these overflow.
const MAX_SUMMAND: f64 = 1e280;
const MIN_RATE: f64 = 3.845e-9;
/// The start of the year 9999. A later time is most likely in milliseconds.
const MAX_SECONDS: i64 = 253_370_764_800;
const NO_ENTITY: &str = "unknown";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Counter,
    Gauge,
    Set,
    Histogram,
    Distribution,
}

#[derive(Debug, Clone, Copy)]
pub struct Line<'a> {
    pub spelling: Spelling<'a>,
    pub kind: Kind,
    /// As they are written.
    pub values: &'a str,
    /// Empty for a set, and before [`Self::with_numbers`].
    pub numbers: &'a [f64],
    /// How many values each stands for.
    pub weight: f64,
    pub seconds: Option<i64>,
}

/// A name and tags as a line wrote them. Several spellings may mean one context.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Spelling<'a> {
    pub name: &'a str,
    pub tags: &'a str,
}

impl<'a> Line<'a> {
    /// Leaves [`Spelling::check`] to the caller, who can skip it for a spelling that it knows.
    #[inline]
    pub fn parse(text: &'a str) -> Result<Self, Loss> {
        let (name, Some(rest)) = cut(text, b':') else { return Err(Loss::Syntax) };
        let (values, Some(rest)) = cut_short(rest, b'|') else { return Err(Loss::Syntax) };
        let (kind, mut rest) = cut_short(rest, b'|');
        let kind = match kind {
            "c" => Kind::Counter,
            "g" => Kind::Gauge,
            "s" => Kind::Set,
            "h" | "ms" => Kind::Histogram,
            "d" => Kind::Distribution,
            _ => return Err(Loss::Type),
        };
        let spelling = Spelling { name, tags: "" };
        let mut line = Self { spelling, kind, values, numbers: &[], weight: 1.0, seconds: None };
        while let Some(extensions) = rest {
            let extension;
            (extension, rest) = cut(extensions, b'|');
            match extension.as_bytes().first() {
                Some(b'#') => line.spelling.tags = &extension[1..],
                Some(b'@') => {
                    let rate = finite(&extension[1..]).filter(|rate| (0.0..=1.0).contains(rate)).ok_or(Loss::Rate)?;
                    line.weight = 1.0 / rate.max(MIN_RATE);
                }
                Some(b'T') => line.seconds = Some(seconds(&extension[1..])?),
                _ => {}
            }
        }
        Ok(line)
    }

    #[inline]
    pub fn with_numbers(self, numbers: &'a mut Vec<f64>) -> Result<Self, Loss> {
        numbers.clear();
        let mut unread = Some(self.values).filter(|values| self.kind != Kind::Set || values.is_empty());
        while let Some(list) = unread {
            let value;
            (value, unread) = cut_short(list, b':');
            numbers.push(
                finite(value)
                    .filter(|number| self.kind == Kind::Gauge || number.abs() <= MAX_SUMMAND)
                    .ok_or(Loss::Value)?,
            );
        }
        Ok(Self { numbers, ..self })
    }
}

impl<'a> Spelling<'a> {
    /// Reads what [`Self::joined`] gave.
    pub fn of(joined: &'a str) -> Self {
        let (name, tags) = cut(joined, b':');
        Self { name, tags: tags.unwrap_or_default() }
    }

    pub fn joined(self) -> Arc<str> {
        [self.name, self.tags].join(":").into()
    }

    #[inline]
    pub fn is(self, joined: &str) -> bool {
        let (joined, name) = (joined.as_bytes(), self.name.as_bytes());
        joined.len() == name.len() + 1 + self.tags.len()
            && joined.starts_with(name)
            && joined[name.len()] == b':'
            && (self.tags.is_empty() || joined.ends_with(self.tags.as_bytes()))
    }

    pub fn check(self) -> Result<(), Loss> {
        if self.name.len() + self.tags.len() > MAX_CONTEXT_BYTES {
            return Err(Loss::TooLong);
        }
        if is_name(self.name) { Ok(()) } else { Err(Loss::Name) }
    }

    /// The same for every spelling of a context.
    pub fn sorted_tags(self) -> SmallVec<[(&'a str, &'a str); 16]> {
        let mut tags: SmallVec<_> = self.tag_pairs().collect();
        tags.sort_unstable();
        tags.dedup();
        tags
    }

    pub fn means(self, name: &str, sorted_tags: &[(&str, &str)]) -> bool {
        self.name == name && self.sorted_tags()[..] == *sorted_tags
    }

    pub fn series(self) -> Series {
        let tags: shardfold_series::Tags = self.tag_pairs().collect();
        let entity = tags.get("host").filter(|host| !host.is_empty()).unwrap_or(NO_ENTITY).into();
        Series { metric: self.name.into(), entity, tags }
    }

    fn tag_pairs(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.tags.split(',').filter(|tag| !tag.is_empty()).map(|tag| tag.split_once(':').unwrap_or((tag, "")))
    }
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Counter => "counter",
            Self::Gauge => "gauge",
            Self::Set => "set",
            Self::Histogram => "histogram",
            Self::Distribution => "distribution",
        }
    }
}

pub fn is_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| (b' '..=b'~').contains(&byte) && byte != b':')
}

pub fn seconds(text: &str) -> Result<i64, Loss> {
    text.parse().ok().filter(|seconds| (0..MAX_SECONDS).contains(seconds)).ok_or(Loss::Timestamp)
}

#[inline]
fn finite(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

/// What comes before the first `mark`, and what follows it if there is one.
#[inline]
pub fn cut(text: &str, mark: u8) -> (&str, Option<&str>) {
    cut_at(text, memchr(mark, text.as_bytes()))
}

/// For a mark that is a few bytes away, where a call costs more than the search.
#[inline]
fn cut_short(text: &str, mark: u8) -> (&str, Option<&str>) {
    cut_at(text, text.bytes().position(|byte| byte == mark))
}

#[inline]
fn cut_at(text: &str, place: Option<usize>) -> (&str, Option<&str>) {
    place.map_or((text, None), |place| (&text[..place], Some(&text[place + 1..])))
}
