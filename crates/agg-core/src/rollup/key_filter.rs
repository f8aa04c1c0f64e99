//! A query on the keys of stored groups, in place of the documents in them.

use std::borrow::Cow;

use shardfold_model::mapping::Mapping;
use shardfold_model::query::{Bool, Condition, Query, Test};
use shardfold_model::value::Stored;
use shardfold_model::{Error, Result};

use crate::key::{Key, ordered_to_float};

pub(super) enum KeyFilter {
    Constant(bool),
    Field { field: String, test: Test },
    Not(Box<KeyFilter>),
    AtLeast(usize, Vec<KeyFilter>),
}

impl KeyFilter {
    /// Binds the queries as a shard with `mapping` would, and adds the fields that they test to `fields`.
    pub fn all_of(queries: &[Query], mapping: &Mapping, now: i64, fields: &mut Vec<String>) -> Result<Self> {
        Ok(Self::AtLeast(queries.len(), Binder { mapping, now, fields }.each(queries)?))
    }

    /// `key_of` gives the documents' one value of a field, if they have one.
    pub fn accepts<'a>(&self, key_of: &impl Fn(&str) -> Option<&'a Key>) -> bool {
        match self {
            Self::Constant(accepts) => *accepts,
            Self::Field { field, test } => key_of(field).and_then(value_of).is_some_and(|value| test.accepts(&value)),
            Self::Not(inner) => !inner.accepts(key_of),
            Self::AtLeast(least, filters) => filters.iter().filter(|filter| filter.accepts(key_of)).count() >= *least,
        }
    }
}

struct Binder<'a> {
    mapping: &'a Mapping,
    now: i64,
    fields: &'a mut Vec<String>,
}

impl Binder<'_> {
    fn each(&mut self, queries: &[Query]) -> Result<Vec<KeyFilter>> {
        queries.iter().map(|query| self.query(query)).collect()
    }

    fn query(&mut self, query: &Query) -> Result<KeyFilter> {
        match query {
            Query::MatchAll => Ok(KeyFilter::Constant(true)),
            Query::MatchNone => Ok(KeyFilter::Constant(false)),
            Query::ConstantScore(inner) | Query::Boost { query: inner, .. } => self.query(inner),
            Query::Field { field, condition } => self.condition(field, condition),
            Query::AnyField { fields, condition } => {
                let each = fields.patterns.iter().map(|(field, _)| self.condition(field, condition));
                Ok(KeyFilter::AtLeast(1, each.collect::<Result<_>>()?))
            }
            Query::DisMax { queries, .. } => Ok(KeyFilter::AtLeast(1, self.each(queries)?)),
            Query::Bool(clauses) => self.clauses(clauses),
            Query::Script(_) | Query::Related(_) | Query::ParentId { .. } => {
                Err(Error::illegal_argument("scripts, nested queries and joins need documents, which are not stored"))
            }
        }
    }

    fn clauses(&mut self, clauses: &Bool) -> Result<KeyFilter> {
        let mut all = self.each(&clauses.must)?;
        all.extend(self.each(&clauses.filter)?);
        let least = clauses.required_shoulds(clauses.should.len(), !all.is_empty());
        if least > 0 {
            all.push(KeyFilter::AtLeast(least, self.each(&clauses.should)?));
        }
        all.extend(self.each(&clauses.must_not)?.into_iter().map(|filter| KeyFilter::Not(filter.into())));
        Ok(KeyFilter::AtLeast(all.len(), all))
    }

    fn condition(&mut self, name: &str, condition: &Condition) -> Result<KeyFilter> {
        if !self.fields.iter().any(|field| field == name) {
            self.fields.push(name.to_owned());
        }
        let needs_documents =
            || Error::illegal_argument(format!("this query on [{name}] needs documents, which are not stored"));
        match self.mapping.field(name) {
            None if name.starts_with('_') => Err(needs_documents()),
            None => Ok(KeyFilter::Constant(false)),
            Some(field) if condition.is_analyzed(field) || field.nested_path.is_some() => Err(needs_documents()),
            Some(field) => Ok(KeyFilter::Field { field: name.to_owned(), test: condition.bind(field, self.now)? }),
        }
    }
}

fn value_of(key: &Key) -> Option<Stored<'_>> {
    match key {
        Key::Int(number) => Some(Stored::Int(*number)),
        Key::Float(ordered) => Some(Stored::Float(ordered_to_float(*ordered))),
        Key::Text(text) => Some(Stored::Text(Cow::Borrowed(text))),
        _ => None,
    }
}
