//! Binds text that is split into words.

use std::borrow::Cow;

use shardfold_model::mapping::{Field, FieldType};
use shardfold_model::query::{TextMatch, TextMode, ZeroTerms, unfit};

use super::bind::{Binder, Bound};
use super::{Clauses, Phrase, Plan, TermSet};

impl Binder<'_> {
    /// Looks for each word in the best of `fields`, which share an analyzer. A phrase must lie within one field.
    pub fn words(&mut self, fields: &[(Cow<Field>, f32)], text: &TextMatch, tie_breaker: f32) -> Bound {
        let first = &fields[0].0;
        let words = text.words(first);
        self.add_leaves(words.len().saturating_sub(1) * fields.len(), 0)?;
        let in_any_field = |(place, word): (usize, &String)| {
            let term = |(field, boost): &(Cow<Field>, f32)| {
                let (field, term) = (Field::clone(field), word.clone());
                let plan = match text.ends_in_prefix && place + 1 == words.len() {
                    true => Plan::Terms { field, terms: TermSet::Fitting { prefix: term, pattern: None } },
                    false => Plan::Term { field, term },
                };
                plan.boosted(*boost)
            };
            match fields {
                [only] => term(only),
                _ => Plan::DisMax { plans: fields.iter().map(term).collect(), tie_breaker },
            }
        };
        Ok(Some(match (&words[..], &text.mode) {
            ([], _) => match text.zero_terms {
                ZeroTerms::None => Plan::None,
                ZeroTerms::All => Plan::All,
                ZeroTerms::Omit => return Ok(None),
            },
            ([word], _) => in_any_field((0, word)),
            (_, TextMode::AnyWord(rule)) => {
                let minimum = rule.as_ref().map_or(1, |rule| rule.required(words.len()).max(1));
                Plan::at_least(minimum, words.iter().enumerate().map(in_any_field).collect())
            }
            (_, TextMode::AllWords) => {
                Plan::Bool(Clauses { must: words.iter().enumerate().map(in_any_field).collect(), ..Clauses::default() })
            }
            (_, TextMode::Phrase { .. }) if first.field_type != FieldType::Text => return Err(unfit(first, "phrases")),
            (_, &TextMode::Phrase { slop }) => {
                let phrase = |(field, boost): &(Cow<Field>, f32)| {
                    Plan::Phrase(Phrase { field: Field::clone(field), words: words.clone(), slop }).boosted(*boost)
                };
                Plan::DisMax { plans: fields.iter().map(phrase).collect(), tie_breaker }
            }
        }))
    }
}
