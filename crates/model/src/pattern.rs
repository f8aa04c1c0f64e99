//! Wildcards and Lucene's regular expressions.

use std::iter::Peekable;
use std::str::Chars;

use regex_automata::meta::Regex;

use crate::{Error, Result};

const MAX_PATTERN_CHARS: usize = 10_000;
const MAX_COMPILED_BYTES: usize = 2 << 20;
const MAX_GROUP_DEPTH: usize = 50;

/// Whether `text` fits `pattern`, in which only `*` is special. For names of indices, fields and settings.
pub fn glob_matches(pattern: &str, text: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(prefix).and_then(|text| text.strip_suffix(suffix));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}

/// A pattern that a whole term must match.
#[derive(Debug, Clone)]
pub struct TermPattern {
    regex: Regex,
    literal_prefix: String,
}

impl TermPattern {
    pub fn regexp(lucene_syntax: &str, case_insensitive: bool) -> Result<Self> {
        let refusal = |problem: String| Error::illegal_argument(format!("the pattern [{lucene_syntax}] {problem}"));
        if lucene_syntax.chars().nth(MAX_PATTERN_CHARS).is_some() {
            return Err(Error::illegal_argument(format!("a pattern may have at most {MAX_PATTERN_CHARS} characters")));
        }
        let mut translator = Translator { symbols: lucene_syntax.chars().peekable(), case_insensitive };
        let Fragment { regex, prefix, .. } = translator.alternatives(0).map_err(refusal)?;
        Ok(Self { regex: whole_match_regex(&regex, lucene_syntax)?, literal_prefix: prefix })
    }

    /// `*` stands for any text and `?` for one character; a backslash makes the next character literal.
    pub fn wildcard(pattern: &str, case_insensitive: bool) -> Result<Self> {
        let mut regexp = String::new();
        let mut symbols = pattern.chars();
        while let Some(symbol) = symbols.next() {
            match symbol {
                '*' => regexp.push_str(".*"),
                '?' => regexp.push('.'),
                _ => {
                    let literal = if symbol == '\\' { symbols.next().unwrap_or(symbol) } else { symbol };
                    regexp.extend(literal.is_ascii_punctuation().then_some('\\').into_iter().chain([literal]));
                }
            }
        }
        Self::regexp(&regexp, case_insensitive)
    }

    pub fn matches(&self, term: &str) -> bool {
        self.regex.is_match(term)
    }

    pub fn heap_bytes(&self) -> usize {
        self.regex.memory_usage()
    }

    /// Text that every match starts with, to narrow the scan of a dictionary.
    pub fn literal_prefix(&self) -> &str {
        &self.literal_prefix
    }
}

/// `regex` is in the library's syntax; `shown` is what the user wrote.
pub(crate) fn whole_match_regex(regex: &str, shown: &str) -> Result<Regex> {
    let config = Regex::config().nfa_size_limit(Some(MAX_COMPILED_BYTES));
    Regex::builder()
        .configure(config)
        .build(&format!("(?s)^(?:{regex})$"))
        .map_err(|_| Error::illegal_argument(format!("the pattern [{shown}] is malformed or too complex; simplify it")))
}

#[derive(Default)]
struct Fragment {
    regex: String,
    /// Every match starts with it.
    prefix: String,
    /// Whether `prefix` is the only match.
    is_literal: bool,
}

impl Fragment {
    fn opaque(regex: impl Into<String>) -> Self {
        Self { regex: regex.into(), ..Self::default() }
    }

    fn empty() -> Self {
        Self { is_literal: true, ..Self::default() }
    }

    fn append(&mut self, next: &Self) {
        self.regex.push_str(&next.regex);
        if self.is_literal {
            self.prefix.push_str(&next.prefix);
            self.is_literal = next.is_literal;
        }
    }
}

struct Translator<'a> {
    symbols: Peekable<Chars<'a>>,
    case_insensitive: bool,
}

type Translation<T = Fragment> = Result<T, String>;

impl Translator<'_> {
    fn alternatives(&mut self, depth: usize) -> Translation {
        let mut whole = self.sequence(depth)?;
        while self.symbols.next_if_eq(&'|').is_some() {
            whole = Fragment::opaque(whole.regex + "|" + &self.sequence(depth)?.regex);
        }
        Ok(whole)
    }

    fn sequence(&mut self, depth: usize) -> Translation {
        let mut sequence = Fragment::empty();
        while let Some(symbol) = self.symbols.next_if(|&symbol| symbol != '|' && (symbol != ')' || depth == 0)) {
            let mut item = self.atom(symbol, depth)?;
            while let Some(repetition) = self.repetition()? {
                item = Fragment::opaque(format!("(?:{}){repetition}", item.regex));
            }
            sequence.append(&item);
        }
        Ok(sequence)
    }

    fn repetition(&mut self) -> Translation<Option<String>> {
        match self.symbols.next_if(|symbol| "?*+{".contains(*symbol)) {
            Some('{') => match self.text_until('}')? {
                counts if counts.bytes().all(|byte| byte.is_ascii_digit() || byte == b',') => {
                    Ok(Some(format!("{{{counts}}}")))
                }
                counts => Err(format!("needs numbers in [{{{counts}}}]")),
            },
            other => Ok(other.map(String::from)),
        }
    }

    fn atom(&mut self, symbol: char, depth: usize) -> Translation {
        let unsupported =
            |name: &str| Err(format!("uses {name} [{symbol}], which is not supported; escape it to match it"));
        Ok(match symbol {
            '.' => Fragment::opaque("."),
            '@' => Fragment::opaque(".*"),
            '#' => Fragment::opaque(r"[^\s\S]"),
            '[' => Fragment::opaque(self.class()?),
            '(' if depth == MAX_GROUP_DEPTH => return Err(format!("nests groups more than {MAX_GROUP_DEPTH} deep")),
            '(' => {
                let group = self.alternatives(depth + 1)?;
                self.symbols.next().ok_or("lacks a closing [)]")?;
                Fragment { regex: format!("(?:{})", group.regex), ..group }
            }
            '"' => self.text_until('"')?.chars().fold(Fragment::empty(), |mut text, symbol| {
                text.append(&self.literal(symbol));
                text
            }),
            '\\' => {
                let escaped = self.symbols.next().ok_or("ends in a backslash")?;
                shorthand_class(escaped).map_or_else(|| self.literal(escaped), Fragment::opaque)
            }
            '~' => return unsupported("the complement operator"),
            '&' => return unsupported("the intersection operator"),
            '<' => return unsupported("the numeric interval operator"),
            _ => self.literal(symbol),
        })
    }

    fn class(&mut self) -> Translation<String> {
        const UNCLOSED: &str = "lacks a closing []]";
        let mut class = if self.symbols.next_if_eq(&'^').is_some() { "[^" } else { "[" }.to_owned();
        loop {
            let mut first = self.symbols.next().ok_or(UNCLOSED)?;
            let mut shorthand = None;
            if first == '\\' {
                first = self.symbols.next().ok_or(UNCLOSED)?;
                shorthand = shorthand_class(first);
            }
            if let Some(shorthand) = shorthand {
                class.push_str(shorthand);
            } else if self.symbols.next_if_eq(&'-').is_some() {
                self.symbols.next_if_eq(&'\\');
                class += &format!("{}-{}", escaped(first), escaped(self.symbols.next().ok_or(UNCLOSED)?));
            } else {
                let other_case = first.to_lowercase().chain(first.to_uppercase()).filter(|_| self.case_insensitive);
                class.extend(other_case.chain([first]).map(escaped));
            }
            if self.symbols.next_if_eq(&']').is_some() {
                return Ok(class + "]");
            }
        }
    }

    /// As in Lucene, single letters match in either case, and ranges do not.
    fn literal(&self, symbol: char) -> Fragment {
        if self.case_insensitive && (symbol.is_lowercase() || symbol.is_uppercase()) {
            return Fragment::opaque(format!("(?i:{})", escaped(symbol)));
        }
        Fragment { regex: escaped(symbol), prefix: symbol.into(), is_literal: true }
    }

    fn text_until(&mut self, end: char) -> Translation<String> {
        let text = std::iter::from_fn(|| self.symbols.next_if(|&symbol| symbol != end)).collect();
        self.symbols.next().map(|_| text).ok_or_else(|| format!("lacks a closing [{end}]"))
    }
}

fn shorthand_class(letter: char) -> Option<&'static str> {
    Some(match letter {
        'd' => "[0-9]",
        'D' => "[^0-9]",
        's' => r"[ \t\n\r]",
        'S' => r"[^ \t\n\r]",
        'w' => "[0-9A-Za-z_]",
        'W' => "[^0-9A-Za-z_]",
        _ => return None,
    })
}

fn escaped(symbol: char) -> String {
    symbol.escape_unicode().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_does_not_use_text_twice() {
        assert!(glob_matches("a*b*c", "a-b-b-c") && glob_matches("*", "") && glob_matches("a**", "a"));
        assert!(!glob_matches("ab*ba", "aba") && !glob_matches("a*b*b", "ab") && !glob_matches("a?", "ab"));
    }

    #[test]
    fn a_regexp_matches_whole_terms_in_lucene_syntax() {
        for (syntax, prefix, matching, other) in [
            ("ab.*", "ab", "ab\nc", "cab"),
            ("abc?", "ab", "ab", "abcc"),
            ("(ab)c{2,3}", "ab", "abcc", "abc"),
            ("ab|ac", "", "ac", "abac"),
            (r#"^"a.b"$"#, "^a.b$", "^a.b$", "^a-b$"),
            (r"[^\da-c]@", "", "x1", "1x"),
        ] {
            let pattern = TermPattern::regexp(syntax, false).unwrap();
            assert!(pattern.matches(matching) && !pattern.matches(other), "{syntax}");
            assert_eq!(pattern.literal_prefix(), prefix);
        }
        assert!(TermPattern::regexp("é[ab]", true).unwrap().matches("ÉB"));
    }

    #[test]
    fn what_cannot_be_matched_cheaply_is_refused() {
        for syntax in ["a~b", "a&b", "<1-5>", "(a", "[a", "a{x}", "(.{999}){999}", &"(".repeat(9_999)] {
            assert!(TermPattern::regexp(syntax, false).is_err(), "{syntax:.20}");
        }
    }
}
