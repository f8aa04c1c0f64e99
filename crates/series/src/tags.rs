//! The tags of a series, and their spelling as one text.

use std::fmt::{self, Write};

use compact_str::CompactString;
use shardfold_model::{Error, Result};

const ESCAPED: [char; 3] = ['\\', ';', '='];

/// A set of names with values, in order. A name may have several values. Prints as `k=v;k=v`.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tags(pub(crate) Vec<(CompactString, CompactString)>);

impl Tags {
    /// Reads `k=v;k=v`, in which a backslash makes the `\`, `;` or `=` after it plain.
    pub fn parse(text: &str) -> Result<Self> {
        let (mut tags, mut name, mut word) = (Vec::new(), None, CompactString::default());
        let mut letters = text.chars().peekable();
        loop {
            match letters.next() {
                Some('\\') => word.push(letters.next_if(|next| ESCAPED.contains(next)).unwrap_or('\\')),
                Some('=') if name.is_none() => name = Some(std::mem::take(&mut word)),
                end @ (Some(';') | None) => {
                    match name.take() {
                        Some(name) => tags.push((name, std::mem::take(&mut word))),
                        None if word.is_empty() => {}
                        None => return Err(Error::illegal_argument(format!("the tag [{word}] is not NAME=VALUE"))),
                    }
                    if end.is_none() {
                        return Ok(tags.into_iter().collect());
                    }
                }
                Some(letter) => word.push(letter),
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The first of its values.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(own, _)| *own == name).map(|(_, value)| value)
    }

    /// Of its text, without the escapes.
    pub fn bytes(&self) -> usize {
        self.iter().map(|(name, value)| name.len() + value.len() + 2).sum()
    }
}

impl<N: Into<CompactString>, V: Into<CompactString>> FromIterator<(N, V)> for Tags {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(tags: I) -> Self {
        let mut tags: Vec<_> = tags.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        tags.sort_unstable();
        tags.dedup();
        Self(tags)
    }
}

impl fmt::Display for Tags {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (place, (name, value)) in self.iter().enumerate() {
            if place > 0 {
                out.write_char(';')?;
            }
            write_escaped(name, out)?;
            out.write_char('=')?;
            write_escaped(value, out)?;
        }
        Ok(())
    }
}

fn write_escaped(text: &str, out: &mut fmt::Formatter) -> fmt::Result {
    let mut start = 0;
    for (at, _) in text.match_indices(ESCAPED) {
        write!(out, "{}\\", &text[start..at])?;
        start = at;
    }
    out.write_str(&text[start..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_come_back_from_their_text() {
        let tags = Tags::from_iter([("z", "1"), ("a=b", "c;d\\"), ("bare", ""), ("z", "1"), ("z", "0")]);
        assert_eq!(tags.to_string(), r"a\=b=c\;d\\;bare=;z=0;z=1");
        assert_eq!(Tags::parse(&tags.to_string()), Ok(tags));
        assert_eq!(Tags::parse(r"b=x=y;a=C:\tmp;"), Ok(Tags::from_iter([("a", r"C:\tmp"), ("b", "x=y")])));
        assert_eq!(Tags::parse(""), Ok(Tags::default()));
        assert!(Tags::parse("a=1;b").is_err());
    }
}
