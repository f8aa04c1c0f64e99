//! Splits text into the terms that are indexed and searched for.

use std::ops::Range;

use compact_str::CompactString;
use unicode_segmentation::UnicodeSegmentation;

use crate::{Error, Result};

/// Longer tokens are split.
const MAX_TOKEN_CHARS: usize = 255;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Analyzer {
    /// Unicode words, lowercased.
    Standard,
    /// Runs of letters, lowercased.
    Simple,
    Whitespace,
    /// The whole text.
    Keyword,
}

impl Analyzer {
    pub fn parse(name: &str) -> Result<Self> {
        match name {
            "standard" | "default" => Ok(Self::Standard),
            "simple" => Ok(Self::Simple),
            "whitespace" => Ok(Self::Whitespace),
            "keyword" => Ok(Self::Keyword),
            _ => Err(Error::illegal_argument(format!(
                "the analyzer [{name}] is not supported; use one of [standard, simple, whitespace, keyword]"
            ))),
        }
    }

    /// Calls `emit` with each token in order.
    pub fn tokenize(self, text: &str, mut emit: impl FnMut(&str)) {
        self.tokenize_with_spans(text, |token, _| emit(token));
    }

    /// Also gives the bytes of `text` that each token was made from.
    pub fn tokenize_with_spans(self, text: &str, mut emit: impl FnMut(&str, Range<usize>)) {
        let span = |part: &str| {
            let start = part.as_ptr().addr() - text.as_ptr().addr();
            start..start + part.len()
        };
        let mut buffer = CompactString::default();
        let mut lowercase = |piece: &str| {
            if !piece.bytes().any(|byte| byte.is_ascii_uppercase() || !byte.is_ascii()) {
                return emit(piece, span(piece));
            }
            buffer.clear();
            lowercase_into(piece, &mut buffer);
            emit(&buffer, span(piece));
        };
        let lowercased = |word: &str| in_pieces(word, &mut lowercase);
        match self {
            Self::Standard if text.is_ascii() => ascii_words(text, lowercased),
            Self::Standard => unicode_words(text).for_each(lowercased),
            Self::Simple => text.split(|c: char| !c.is_alphabetic()).for_each(lowercased),
            Self::Whitespace => {
                text.split(is_breaking_space).for_each(|word| in_pieces(word, &mut |piece| emit(piece, span(piece))));
            }
            Self::Keyword => emit(text, span(text)),
        }
    }
}

/// One character for one, whatever stands around it, as Lucene does.
pub(super) fn lowercase_into(text: &str, output: &mut impl Extend<char>) {
    output.extend(text.chars().map(|c| c.to_lowercase().next().unwrap_or(c)));
}

fn in_pieces(mut word: &str, emit: &mut impl FnMut(&str)) {
    while word.len() > MAX_TOKEN_CHARS
        && let Some((end, _)) = word.char_indices().nth(MAX_TOKEN_CHARS)
    {
        emit(&word[..end]);
        word = &word[end..];
    }
    if !word.is_empty() {
        emit(word);
    }
}

fn is_breaking_space(c: char) -> bool {
    c.is_whitespace() && !matches!(c, '\u{85}' | '\u{a0}' | '\u{2007}' | '\u{202f}')
}

fn unicode_words(text: &str) -> impl Iterator<Item = &str> {
    let mut segments = text.split_word_bound_indices().peekable();
    let words = std::iter::from_fn(move || {
        let (start, first) = segments.next()?;
        let mut end = start + first.len();
        while let Some((_, next)) =
            segments.next_if(|(_, next)| first.starts_with(is_unspaced) && next.starts_with(is_unspaced))
        {
            end += next.len();
        }
        Some(&text[start..end])
    });
    words.filter(|word| word.contains(makes_a_word))
}

/// Thai, Lao, Myanmar and Khmer, whose words only a dictionary could tell apart: a run of them stays whole.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}') && c.is_alphabetic()
}

fn makes_a_word(c: char) -> bool {
    let is_emoji = matches!(c, '©' | '®' | '™' | '\u{2600}'..='\u{27bf}' | '⭐' | '\u{1f000}'..='\u{1faff}');
    // Superscripts, fractions and circled numbers are numeric, but not digits.
    let is_digit = c.is_numeric() && !matches!(c, '\u{80}'..='\u{ff}' | '\u{2070}'..='\u{24ff}');
    c.is_alphabetic() || is_digit || is_emoji
}

/// The fast path of [`unicode_words`]: Unicode's word boundaries, as far as they concern ASCII.
fn ascii_words(text: &str, mut emit: impl FnMut(&str)) {
    let bytes = text.as_bytes();
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let mut end = 0;
    while let Some(skipped) = bytes[end..].iter().position(in_word) {
        let start = end + skipped;
        end = start;
        loop {
            end += bytes[end..].iter().take_while(|byte| in_word(byte)).count();
            match bytes[end - 1..] {
                [b'a'..=b'z' | b'A'..=b'Z', b'.' | b'\'' | b':', b'a'..=b'z' | b'A'..=b'Z', ..]
                | [b'0'..=b'9', b'.' | b'\'' | b',' | b';', b'0'..=b'9', ..] => end += 1,
                _ => break,
            }
        }
        if bytes[start..end].iter().any(|&byte| byte != b'_') {
            emit(&text[start..end]);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn tokens(analyzer: Analyzer, text: &str) -> Vec<String> {
        let mut tokens = Vec::new();
        analyzer.tokenize(text, |token| tokens.push(token.to_owned()));
        tokens
    }

    #[test]
    fn each_analyzer_splits_in_its_own_way() {
        let text = "Don't GET a.b.com/id123, foo_bar 3.14 Café-白🙂";
        let standard = ["don't", "get", "a.b.com", "id123", "foo_bar", "3.14", "café", "白", "🙂"];
        assert_eq!(tokens(Analyzer::Standard, text), standard);
        assert_eq!(
            tokens(Analyzer::Simple, text),
            ["don", "t", "get", "a", "b", "com", "id", "foo", "bar", "café", "白"]
        );
        assert_eq!(tokens(Analyzer::Whitespace, text), text.split(' ').collect::<Vec<_>>());
        assert_eq!(tokens(Analyzer::Keyword, text), [text]);
    }

    #[test]
    fn long_tokens_are_split() {
        assert_eq!(tokens(Analyzer::Standard, &"É".repeat(256)), ["é".repeat(255), "é".to_owned()]);
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(2_000))]

        #[test]
        fn the_ascii_path_agrees_with_unicode(text in "([aZ09_.,;:'\" -]|[\\x00-\\x7f]){0,16}") {
            let mut words = Vec::new();
            ascii_words(&text, |word| words.push(word.to_owned()));
            prop_assert_eq!(words, unicode_words(&text).collect::<Vec<_>>());
        }
    }
}
