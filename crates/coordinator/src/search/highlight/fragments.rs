//! Cuts a field's values into fragments around their marks, and shows the best, as OpenSearch's unified highlighter does.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::ops::Range;

use itertools::Itertools;
use shardfold_agg_core::limits::Reservation;
use shardfold_agg_core::search::Highlight;
use shardfold_model::Result;

use super::sought::{Mark, Term};
use super::text::Text;

/// A fragment is scored by BM25, as if the field were a collection of sentences of this length.
const USUAL_LENGTH: f64 = 87.0;
const K1: f64 = 1.2;
const B: f64 = 0.75;

/// How many bytes the `html` encoder may make of one.
const MAX_ESCAPED_BYTES: usize = "&quot;".len();

/// One value of a field.
pub struct Marked<'a> {
    pub text: Text<'a>,
    pub marks: Vec<Mark>,
}

struct Fragment<'a> {
    text: &'a Text<'a>,
    span: Range<usize>,
    marks: &'a [Mark],
}

pub fn best(values: &[Marked], may_cut: bool, options: &Highlight, memory: &mut Reservation) -> Result<Vec<String>> {
    let frequencies = values.iter().flat_map(|value| &value.marks).counts_by(|mark| mark.term);
    // The values count as one text, with a character between each two.
    let length = values.iter().map(|value| value.text.len() + 1).sum::<usize>().saturating_sub(1);
    let (mut scored, mut offset) = (Vec::new(), 0);
    for value @ Marked { text, marks } in values {
        let fragments = match marks.is_empty() {
            true => Vec::new(),
            false if may_cut && options.number_of_fragments > 0 => value.cut(options.fragment_size),
            false => vec![Fragment { text, span: 0..text.len(), marks }],
        };
        for fragment in fragments {
            let start = offset + fragment.span.start;
            scored.push((fragment.score(start, length, &frequencies), start, fragment));
        }
        offset += text.len() + 1;
    }
    scored.sort_by(|(one, ..), (other, ..)| other.total_cmp(one));
    if options.number_of_fragments > 0 {
        scored.truncate(options.number_of_fragments);
    }
    if !options.is_ordered_by_score {
        scored.sort_by_key(|(_, start, _)| *start);
    }
    let opening = if scored.is_empty() { opening(values, options.no_match_size) } else { None };
    let fragments = scored.into_iter().map(|(_, _, fragment)| fragment).chain(opening);
    fragments.map(|fragment| fragment.show(options, memory)).filter_ok(|shown| !shown.is_empty()).collect()
}

/// The start of the first value, up to the end of the word that passes `size`.
fn opening<'a>(values: &'a [Marked], size: usize) -> Option<Fragment<'a>> {
    let text = values.iter().map(|value| &value.text).find(|text| size > 0 && text.len() > 0)?;
    Some(Fragment { text, span: 0..text.words().after(size), marks: &[] })
}

impl Marked<'_> {
    /// A fragment starts with the sentence of its first mark, and takes as many more as fit into `size`. A longer
    /// sentence is cut at words.
    fn cut(&self, size: usize) -> Vec<Fragment<'_>> {
        let (sentences, words) = (self.text.sentences(), LazyCell::new(|| self.text.words()));
        let (mut fragments, mut rest) = (Vec::new(), &self.marks[..]);
        // The sentences that are being cut, and the last fragment of them.
        let (mut window, mut span) = (0..0, 0..0);
        while let Some(first) = rest.first() {
            let within_mark = first.span.start + 1;
            if within_mark < window.end {
                span = span.end..window.end;
            } else {
                let start = sentences.before(within_mark);
                window = start..sentences.after(first.span.start).max(sentences.before(size.saturating_add(start + 1)));
                span = window.clone();
            }
            if size > 0 && span.len() > size {
                span.start = span.start.max(words.before(within_mark.saturating_sub(size)));
                span.end = span.end.min(words.after(within_mark.max(span.start + size)));
            }
            let marks;
            (marks, rest) = rest.split_at(rest.partition_point(|mark| mark.span.start < span.end));
            fragments.push(Fragment { text: &self.text, span: span.clone(), marks });
        }
        fragments
    }
}

impl Fragment<'_> {
    /// Rare terms, short fragments and an early `start` within the field's `length` score higher.
    fn score(&self, start: usize, length: usize, frequencies: &HashMap<Term, usize>) -> f64 {
        let sentences = 1.0 + length as f64 / USUAL_LENGTH;
        let saturation = K1 * (1.0 - B + B * self.span.len() as f64 / USUAL_LENGTH);
        let of_term = |(count, term): (usize, Term)| {
            let rarity = ((sentences + 0.5) / (frequencies[&term] as f64 + 0.5)).ln_1p();
            rarity * count as f64 / (count as f64 + saturation)
        };
        let relevance: f64 = self.marks.iter().map(|mark| mark.term).sorted().dedup_with_count().map(of_term).sum();
        relevance * (1.0 + 1.0 / (USUAL_LENGTH + start as f64).ln())
    }

    fn show(&self, options: &Highlight, memory: &mut Reservation) -> Result<String> {
        let Highlight { pre_tag, post_tag, escapes_html, .. } = options;
        let text_bytes = self.text.slice(self.span.clone()).len() * if *escapes_html { MAX_ESCAPED_BYTES } else { 1 };
        memory.add(text_bytes + self.marks.len() * (pre_tag.len() + post_tag.len()))?;
        let push = |shown: &mut String, span: Range<usize>| match escapes_html {
            true => self.text.slice(span).chars().for_each(|symbol| push_escaped(shown, symbol)),
            false => shown.push_str(self.text.slice(span)),
        };
        let (mut shown, mut done) = (String::new(), self.span.start);
        for Mark { span, .. } in self.marks {
            push(&mut shown, done..span.start);
            done = span.end.min(self.span.end);
            shown.push_str(pre_tag);
            push(&mut shown, span.start..done);
            shown.push_str(post_tag);
        }
        push(&mut shown, done..self.span.end);
        Ok(shown.trim_matches(|symbol| symbol <= ' ').to_owned())
    }
}

fn push_escaped(html: &mut String, symbol: char) {
    match symbol {
        '"' => html.push_str("&quot;"),
        '&' => html.push_str("&amp;"),
        '<' => html.push_str("&lt;"),
        '>' => html.push_str("&gt;"),
        '\'' => html.push_str("&#x27;"),
        '/' => html.push_str("&#x2F;"),
        _ => html.push(symbol),
    }
}
