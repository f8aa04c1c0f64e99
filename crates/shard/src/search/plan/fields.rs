//! Finds the fields that a query names, and binds its condition to each.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::slice;

use itertools::Itertools;
use serde_json::Value;
use shardfold_model::json::FromJson;
use shardfold_model::mapping::{Field, FieldType};
use shardfold_model::pattern::glob_matches;
use shardfold_model::query::{Condition, FieldList, Test, unfit};

use super::bind::{Binder, Bound, is_below, is_unfit, refusal, unmapped};
use super::{Plan, TermSet};
use crate::schema;

const INDEX: &str = "_index";

impl<'a> Binder<'a> {
    pub fn named_field(&mut self, name: &str, condition: &Condition) -> Bound {
        self.add_leaves(1, condition.heap_bytes())?;
        match (self.find(name), condition) {
            (Some(field), _) => {
                self.condition(&field, condition).map_err(|error| if is_unfit(&error) { refusal(error) } else { error })
            }
            (None, Condition::Exists) => {
                let is_named = |path: &str| is_below(path, name) || glob_matches(name, path);
                let plans: Vec<_> = self.searchable().filter(|field| is_named(&field.path)).map(exists).collect();
                self.add_leaves(plans.len(), 0)?;
                Ok(Some(Plan::at_least(1, plans).constant()))
            }
            (None, Condition::GeoBox { ignore_unmapped, .. } | Condition::GeoDistance { ignore_unmapped, .. }) => {
                unmapped(*ignore_unmapped, format!("geo_point field [{name}]")).map(Some)
            }
            (None, _) => Ok(Some(Plan::None)),
        }
    }

    pub fn any_field(&mut self, list: &FieldList, condition: &Condition) -> Bound {
        if let (Condition::Exists, [(name, _)]) = (condition, &list.patterns[..]) {
            return self.named_field(name, condition);
        }
        let mut fields = self.expand(list);
        self.add_leaves(fields.len(), condition.heap_bytes())?;
        let (mut plans, mut has_omitted) = (Vec::new(), false);
        let mut add = |bound: Bound| {
            match bound {
                Ok(Some(plan)) => plans.push(plan),
                Ok(None) => has_omitted = true,
                Err(error) if !is_unfit(&error) => return Err(error),
                Err(_) if list.lenient => {}
                Err(error) => return Err(refusal(error)),
            }
            Ok(())
        };
        if let (true, Condition::Text(text)) = (list.cross_fields, condition) {
            // Fields that split text alike are searched as if they were one.
            while let Some(analyzer) =
                fields.iter().find(|(field, _)| is_text(field)).map(|(field, _)| field.search_analyzer)
            {
                let alike: Vec<_> =
                    fields.extract_if(.., |(field, _)| is_text(field) && field.search_analyzer == analyzer).collect();
                add(self.words(&alike, text, list.tie_breaker))?;
            }
        }
        for (field, boost) in &fields {
            add(self.condition(field, condition).map(|plan| plan.map(|plan| plan.boosted(*boost))))?;
        }
        Ok((!plans.is_empty() || !has_omitted).then_some(Plan::DisMax { plans, tie_breaker: list.tie_breaker }))
    }

    fn condition(&mut self, field: &Field, condition: &Condition) -> Bound {
        self.view.limits().check()?;
        let plan = match condition {
            Condition::Exists => exists(field),
            _ if !field.indexed && !field.doc_values => return Err(unfit(field, "searches, as it has [index: false]")),
            Condition::Text(text) if condition.is_analyzed(field) => {
                return self.words(&[(Cow::Borrowed(field), 1.0)], text, 0.0);
            }
            Condition::Term(value) if field.path == INDEX => self.on_index_name(slice::from_ref(value)),
            Condition::Terms(list) if field.path == INDEX => self.on_index_name(list),
            Condition::Text(text) if field.path == INDEX && !text.ends_in_prefix => {
                self.on_index_name(slice::from_ref(&text.text))
            }
            _ => plan_of(field, condition.bind(field, self.view.now)?),
        };
        if let Plan::Terms { terms: TermSet::Fitting { pattern: Some(pattern), .. }, .. } = &plan {
            self.memory.add(pattern.heap_bytes())?;
        }
        Ok(Some(match plan {
            Plan::Terms { field, terms } if field.path == INDEX => everything_if(terms.contains(&self.view.index.name)),
            plan => plan,
        }))
    }

    fn on_index_name(&self, patterns: &[Value]) -> Plan {
        let mut patterns = patterns.iter().filter_map(String::from_json);
        everything_if(patterns.any(|pattern| glob_matches(&pattern, &self.view.index.name)))
    }

    fn find(&self, name: &str) -> Option<Cow<'a, Field>> {
        match name {
            schema::ID | schema::ROUTING | INDEX => Some(Cow::Owned(Field::new(name, FieldType::Keyword))),
            schema::SEQ_NO | schema::ARRIVAL => Some(Cow::Owned(Field::new(name, FieldType::Long))),
            _ => self.mapping.field(name).map(Cow::Borrowed),
        }
    }

    /// The fields that documents of the current level can have.
    fn searchable(&self) -> impl Iterator<Item = &'a Field> + use<'a> {
        let level = self.level;
        self.mapping.fields().filter(move |field| field.nested_path.as_deref() == level)
    }

    /// A field that several patterns name has the product of their boosts.
    fn expand(&self, list: &FieldList) -> Vec<(Cow<'a, Field>, f32)> {
        let mut fields = BTreeMap::new();
        for (pattern, boost) in list.patterns.iter() {
            let named: Vec<_> = match pattern.contains('*') {
                true => (self.mapping.matching(pattern).map(|(_, field)| field))
                    .filter(|field| field.nested_path.as_deref() == self.level)
                    .filter(|field| !matches!(field.field_type, FieldType::GeoPoint | FieldType::Sketch))
                    .unique_by(|field| &field.path)
                    .map(Cow::Borrowed)
                    .collect(),
                false => self.find(pattern).into_iter().collect(),
            };
            for field in named {
                fields.entry(field.path.clone()).or_insert((field, 1.0)).1 *= boost;
            }
        }
        fields.into_values().collect()
    }
}

fn plan_of(field: &Field, test: Test) -> Plan {
    match test {
        Test::Exists => exists(field),
        Test::Term(term) => Plan::Term { field: field.clone(), term },
        Test::Terms(terms) => Plan::Terms { field: field.clone(), terms },
        Test::Values(test) => Plan::Values { field: field.clone(), test },
        Test::AnyOf(tests) => {
            Plan::at_least(1, tests.into_iter().map(|test| plan_of(field, test)).collect()).constant()
        }
    }
}

fn exists(field: &Field) -> Plan {
    match field.path.as_str() {
        INDEX | schema::ID => Plan::All,
        _ => Plan::Exists(field.clone()),
    }
}

fn is_text(field: &Field) -> bool {
    field.field_type == FieldType::Text
}

fn everything_if(matches: bool) -> Plan {
    if matches { Plan::All } else { Plan::None }
}
