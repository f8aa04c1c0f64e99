//! A query bound to one shard's mapping: fields resolved, values in their stored form, text analysed.

mod bind;
mod fields;
mod join;
mod text;

use shardfold_agg_core::scripted::ScriptFilter;
use shardfold_model::mapping::{Field, FieldType};
use shardfold_model::query::ScoreMode;

pub(super) use bind::bind;
pub(super) use shardfold_model::query::{TermSet, ValueTest};

pub(super) enum Plan {
    All,
    None,
    Exists(Field),
    Values {
        field: Field,
        test: ValueTest,
    },
    /// Unlike [`Plan::Terms`], scored by relevance if the field is text.
    Term {
        field: Field,
        term: String,
    },
    Terms {
        field: Field,
        terms: TermSet,
    },
    Phrase(Phrase),
    Bool(Clauses),
    DisMax {
        plans: Vec<Plan>,
        tie_breaker: f32,
    },
    Constant(Box<Plan>),
    Boost {
        plan: Box<Plan>,
        boost: f32,
    },
    /// Documents with an object of `path` that matches.
    Nested {
        path: String,
        plan: Box<Plan>,
        score_mode: ScoreMode,
    },
    /// Nested objects whose top-level document matches.
    Inside(Box<Plan>),
    Joined(Joined),
    Script(ScriptFilter),
}

pub(super) struct Phrase {
    pub field: Field,
    pub words: Vec<String>,
    pub slop: u32,
}

#[derive(Default)]
pub(super) struct Clauses {
    pub must: Vec<Plan>,
    pub filter: Vec<Plan>,
    pub should: Vec<Plan>,
    pub must_not: Vec<Plan>,
    /// How many of `should` must match.
    pub minimum: usize,
}

/// The documents whose parent id was found on the other side of a join.
pub(super) struct Joined {
    pub key: Field,
    /// For each ordinal of `key`, the score that it gives, if it was found.
    pub found: Vec<Option<f32>>,
}

impl Plan {
    /// Scores like `self`, and matches only where `filter` does.
    pub fn filtered(self, filter: Self) -> Self {
        Self::Bool(Clauses { must: vec![self], filter: vec![filter], ..Clauses::default() })
    }

    /// The score of every match, if they all have the same.
    pub fn constant_score(&self) -> Option<f32> {
        let sum = |plans: &[Self]| plans.iter().try_fold(0.0, |sum, plan| Some(sum + plan.constant_score()?));
        match self {
            Self::Term { field, .. } => (field.field_type != FieldType::Text).then_some(1.0),
            Self::Nested { score_mode, .. } => (*score_mode == ScoreMode::None).then_some(0.0),
            Self::Phrase(_) | Self::Joined(_) => None,
            Self::Boost { plan, boost } => Some(plan.constant_score()? * boost),
            Self::DisMax { plans, .. } => sum(plans).filter(|_| plans.len() <= 1),
            Self::Bool(Clauses { must, should, minimum, .. }) => {
                Some(sum(must)? + sum(should).filter(|sum| *sum == 0.0 || *minimum >= should.len())?)
            }
            _ => Some(1.0),
        }
    }

    fn at_least(minimum: usize, should: Vec<Self>) -> Self {
        Self::Bool(Clauses { should, minimum, ..Clauses::default() })
    }

    fn boosted(self, boost: f32) -> Self {
        if boost == 1.0 { self } else { Self::Boost { plan: Box::new(self), boost } }
    }

    fn constant(self) -> Self {
        Self::Constant(Box::new(self))
    }
}
