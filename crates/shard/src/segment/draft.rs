//! A field's values while its segment is being built.

use hashbrown::HashMap;
use shardfold_model::Result;
use shardfold_model::mapping::Analyzer;
use tantivy::postings::FieldSerializer;

use super::column::{AddTerm, ColumnsWriter, Kind, Rows};
use super::postings::{Occurrence, write_token};
use crate::schema;

pub(super) struct Draft<'a> {
    pub name: &'a str,
    kind: Kind,
    pub rows: Rows,
    /// A number for each keyword, which stands for it in `rows` until they are sorted.
    keywords: HashMap<&'a str, u32>,
    tokens: HashMap<String, Vec<Occurrence>>,
}

impl<'a> Draft<'a> {
    pub fn new(name: &'a str, kind: Kind) -> Self {
        Self { name, kind, rows: Rows::default(), keywords: HashMap::new(), tokens: HashMap::new() }
    }

    /// Makes room for a keyword that every document has, each its own.
    pub fn reserve_keywords(&mut self, docs: usize) {
        self.keywords.reserve(docs);
    }

    /// Returns which of the document's values it is, unless there are too many before it.
    pub fn add_keyword(&mut self, doc: u32, keyword: &'a str) -> Option<u8> {
        let earlier = self.rows.owners.iter().rev().take(usize::from(u8::MAX) + 1).take_while(|&&owner| owner == doc);
        let (nth, unused) = (earlier.count(), self.keywords.len() as u32);
        self.rows.push(doc, (*self.keywords.entry(keyword).or_insert(unused)).into());
        nth.try_into().ok()
    }

    /// Takes all of the document's values.
    pub fn add_text(&mut self, doc: u32, analyzer: Analyzer, texts: impl Iterator<Item = &'a str>) {
        let (mut position, mut count) = (0u32, 0);
        for text in texts {
            analyzer.tokenize(text, |token| {
                self.tokens.entry_ref(token).or_default().push((doc, position));
                position = position.saturating_add(1);
                count += 1;
            });
            position = position.saturating_add(schema::POSITION_GAP);
        }
        self.rows.push(doc, count);
    }

    /// Leaves the tokens, which it returns.
    pub fn write_column(self, output: &mut ColumnsWriter) -> Result<Tokens<'a>> {
        let Self { name, kind, rows, keywords, tokens } = self;
        match kind {
            Kind::Ints => output.add_ints(name, rows)?,
            Kind::Floats => output.add_floats(name, rows)?,
            Kind::Keywords => output.add_keywords(name, |add| with_ordinals(rows, keywords, add))?,
        }
        Ok(Tokens { column: name, tokens })
    }
}

pub(super) struct Tokens<'a> {
    column: &'a str,
    tokens: HashMap<String, Vec<Occurrence>>,
}

impl Tokens<'_> {
    /// Columns must come in the order of their names.
    pub fn write(&self, output: &mut FieldSerializer) -> Result<()> {
        let mut key = schema::token_prefix(self.column);
        let (prefix_len, mut tokens) = (key.len(), Vec::from_iter(&self.tokens));
        tokens.sort_unstable_by_key(|&(token, _)| token);
        for (token, occurrences) in tokens {
            key.truncate(prefix_len);
            key.extend_from_slice(token.as_bytes());
            write_token(output, &key, occurrences)?;
        }
        Ok(())
    }
}

fn with_ordinals(mut rows: Rows, keywords: HashMap<&str, u32>, add: AddTerm) -> Result<Rows> {
    // In the order of their numbers, they are also in that of their addresses.
    let mut terms = vec![&[][..]; keywords.len()];
    keywords.into_iter().for_each(|(term, number)| terms[number as usize] = term.as_bytes());
    let mut ordinals = vec![0; terms.len()];
    for number in sorted(&terms) {
        ordinals[number as usize] = add(terms[number as usize])?;
    }
    rows.values.iter_mut().for_each(|value| *value = ordinals[*value as usize].into());
    Ok(rows)
}

/// The places of `terms` in their order. Most comparisons need only the first eight bytes that not all share.
fn sorted(terms: &[&[u8]]) -> impl Iterator<Item = u32> {
    let shared = terms.iter().fold(terms.first().copied().unwrap_or_default(), |shared, term| {
        &shared[..shared.iter().zip(*term).take_while(|(left, right)| left == right).count()]
    });
    let head = |term: &[u8]| {
        u64::from_be_bytes(std::array::from_fn(|place| term.get(shared.len() + place).copied().unwrap_or(0)))
    };
    let mut order: Vec<(u64, u32)> = terms.iter().map(|term| head(term)).zip(0..).collect();
    order.sort_unstable_by_key(|&(head, _)| head);
    for tied in order.chunk_by_mut(|left, right| left.0 == right.0) {
        tied.sort_unstable_by_key(|&(_, place)| terms[place as usize]);
    }
    order.into_iter().map(|(_, place)| place)
}
