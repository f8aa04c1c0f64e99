//! A text that is measured in characters, and the places at which it may be cut. These follow Java's `BreakIterator`,
//! as OpenSearch does, rather than Unicode's rules: a line break ends no sentence, and a hyphen no word.

use std::ops::Range;
use std::sync::LazyLock;

use regex_automata::meta::Regex;

/// A sentence ends with the last group that matched, or else with the whole match.
static SENTENCE_END: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r#"(?x) [!?。！？] [!?。！？.．\p{Pe}\p{Pf}"']* \s* | [।॥] \s* | \u2029
        | ([.．] [.．\p{Pe}\p{Pf}"']* \s) (?: [\p{L}--\p{Ll}] | (\s+) \p{L} )
        | ([.．] [.．\p{Pe}\p{Pf}"']* \s*) [^\p{L}\p{N}\p{Pe}\p{Pf}\s!?。！？.．,]+ \p{L}"#,
    )
});

/// Any other character stands by itself.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let letters = r"[\p{L}\p{M}--\p{Han}--\p{Hiragana}--\p{Katakana}]+";
    let word = format!(r#"{letters}(?:[\p{{Pd}}\p{{Pc}}"'.]{letters})*"#);
    let number = r#"\p{N}+(?:["',.]\p{N}+)*%?"#;
    let runs = r"[\p{Zs}\t]*\r?\n|[\p{Zs}\t]+|\p{Han}+|\p{Hiragana}+|[\p{Katakana}ー]+";
    compile(&format!(r"(?:[\p{{Sc}}#.]?{number}|{word})(?:{number}|{word})*|{runs}|(?s:.)"))
});

pub struct Text<'a> {
    text: &'a str,
    /// The first byte of each character, and then the end.
    offsets: Vec<usize>,
}

/// Ascending, from the start of a text to its end.
pub struct Boundaries(Vec<usize>);

impl<'a> Text<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, offsets: text.char_indices().map(|(offset, _)| offset).chain([text.len()]).collect() }
    }

    pub fn as_str(&self) -> &'a str {
        self.text
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The number of the character that starts at this byte.
    pub fn place(&self, byte: usize) -> usize {
        self.offsets.partition_point(|offset| *offset < byte)
    }

    pub fn slice(&self, span: Range<usize>) -> &'a str {
        &self.text[self.offsets[span.start]..self.offsets[span.end]]
    }

    pub fn sentences(&self) -> Boundaries {
        let matches = SENTENCE_END.captures_iter(self.text);
        self.boundaries(matches.filter_map(|groups| Some(groups.iter().flatten().last()?.end)))
    }

    pub fn words(&self) -> Boundaries {
        self.boundaries(WORD.find_iter(self.text).map(|word| word.end()))
    }

    fn boundaries(&self, ends: impl Iterator<Item = usize>) -> Boundaries {
        Boundaries([0].into_iter().chain(ends.map(|end| self.place(end))).chain([self.len()]).collect())
    }
}

impl Boundaries {
    /// The last before `place`, or the start.
    pub fn before(&self, place: usize) -> usize {
        self.0[self.0.partition_point(|boundary| *boundary < place).saturating_sub(1)]
    }

    /// The first after `place`, or the end.
    pub fn after(&self, place: usize) -> usize {
        self.0[self.0.partition_point(|boundary| *boundary <= place).min(self.0.len() - 1)]
    }
}

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a constant")
}
