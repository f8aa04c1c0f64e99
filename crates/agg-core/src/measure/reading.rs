//! One measure under some mappings: the aggregation that computes it, and how its state is read.

use std::borrow::Cow;

use serde_json::{Value, json};
use shardfold_model::json::Object;
use shardfold_model::mapping::FieldType;
use shardfold_model::value::{format_ip, load_unsigned};
use shardfold_model::{Error, Result};
use shardfold_script::Operand;

use super::{Function, Measure, all_numbers};
use crate::key::{Key, ordered_to_float};
use crate::request::Parser;
use crate::sketch::{Number, Summary};
use crate::source::{Accepted, ValueFormat, ValueSource, ValueType};
use crate::state::{Bucket, State};

/// A field as its column holds it.
pub struct Values {
    pub source: ValueSource,
    /// Whether every index has it as a 32-bit float, whose `0.1` should not be shown as `0.10000000149`.
    is_single: bool,
}

pub struct Reading {
    pub function: Function,
    values: Option<Values>,
    /// What a document must match to count.
    filters: Vec<Value>,
    set_limit: usize,
    /// Whether its numbers stand for distributions, whose sketches its percentiles must merge.
    has_sketches: bool,
}

impl Values {
    /// A `text` field stands for its `keyword` subfield.
    pub fn new(user: &str, field: &str, accepted: Accepted, parser: &mut Parser) -> Result<Self> {
        let subfield = format!("{field}.keyword");
        let has_subfield = parser.fields.get(&subfield).types == [FieldType::Keyword];
        let field = if has_subfield && parser.fields.get(field).types == [FieldType::Text] { &subfield } else { field };
        let source = ValueSource::parse(&mut Object::new(user, &json!({"field": field}))?, parser, accepted)?;
        Ok(Self { source, is_single: parser.fields.get(field).types == [FieldType::Float] })
    }

    pub fn operand<'a>(&self, key: &'a Key) -> Operand<'a> {
        match (key, self.source.value_type, &self.source.format) {
            (Key::Int(millis), _, ValueFormat::Date { format, zone }) => {
                Operand::Text(format.print(*millis, zone).into())
            }
            (Key::Int(flag), ValueType::Boolean, _) => Operand::Bool(*flag != 0),
            (Key::Int(ordered) | Key::Float(ordered), ..) => operand_of(self.as_written(self.number(*ordered))),
            (Key::Text(stored), ValueType::Ip, _) => Operand::Text(format_ip(stored).to_string().into()),
            (Key::Text(text), ..) => Operand::Text(Cow::Borrowed(text)),
            _ => Operand::Null,
        }
    }

    /// An entry of [`State::Numbers`].
    fn number(&self, ordered: i64) -> Number {
        match self.source.value_type {
            ValueType::Double | ValueType::Keyword => Number::from_float(ordered_to_float(ordered)),
            ValueType::Unsigned => Number::Whole(load_unsigned(ordered).into()),
            _ => Number::Whole(ordered.into()),
        }
    }

    fn as_written(&self, number: Number) -> Number {
        match number {
            Number::Float(wide) if self.is_single => Number::Float((wide as f32).to_string().parse().unwrap_or(wide)),
            number => number,
        }
    }

    fn summarise(&self, numbers: &[i64]) -> Summary {
        Summary::of(numbers.iter().map(|&ordered| self.number(ordered)))
    }
}

impl Reading {
    pub fn new(
        name: &str,
        measure: &Measure,
        set_limit: usize,
        has_sketches: bool,
        parser: &mut Parser,
    ) -> Result<Self> {
        let (function, mut filters) = (measure.function, Vec::from_iter(measure.filter.clone()));
        let values = match (&measure.field, function) {
            (None, _) if function.counts_documents() => None,
            (None, _) => return Err(Error::parsing(format!("the metric [{name}] requires [field]"))),
            (Some(field), _) if function.counts_documents() || function.picks_document() => {
                filters.push(json!({"exists": {"field": field}}));
                // Any type will do, since a value that no column holds is taken from its document.
                Values::new(name, field, ValueType::TERMS, parser).ok()
            }
            (Some(field), Function::Dc | Function::Values) => Some(Values::new(name, field, ValueType::TERMS, parser)?),
            (Some(field), _) => Some(Values::new(name, field, all_numbers::TYPES, parser)?),
        };
        Ok(Self { function, values, filters, set_limit, has_sketches })
    }

    /// Whether it needs more than the group's count.
    pub fn has_state(&self) -> bool {
        !self.filters.is_empty() || !self.function.counts_documents()
    }

    /// `within` holds all the documents of the search, and keeps the filters from running on others.
    pub fn aggregation(&self, within: &Value) -> Value {
        let source = self.values.as_ref().map(|values| &values.source);
        let field = source.map(|source| &source.field);
        let metric = match self.function {
            Function::Count | Function::Rate => None,
            Function::Dc | Function::Values => {
                Some(json!({"first_terms": {"field": field, "size": self.set_limit + 1}}))
            }
            Function::First | Function::Last => {
                Some(json!({"by_arrival": {"field": field, "last": self.function == Function::Last}}))
            }
            function => {
                let kind = match function {
                    _ if source.is_some_and(|source| source.value_type.is_text()) => "all_numbers",
                    Function::Sum | Function::Avg => "avg",
                    Function::Min | Function::Earliest => "min",
                    Function::Max | Function::Latest => "max",
                    Function::Variance | Function::Stddev => "extended_stats",
                    _ if self.has_sketches => "percentiles",
                    _ => "all_numbers",
                };
                Some(json!({kind: {"field": field}}))
            }
        };
        let filter = json!({"bool": {"filter": self.filters.iter().chain([within]).collect::<Vec<_>>()}});
        match metric {
            Some(metric) if self.filters.is_empty() => metric,
            Some(metric) => json!({"filter": filter, "aggs": {"metric": metric}}),
            None => json!({"filter": filter}),
        }
    }

    /// The number of documents that count, and the state of the metric. `own` is that of [`Self::aggregation`].
    pub fn unwrap<'a>(&self, group: &Bucket, own: &'a State) -> (u64, &'a State) {
        match own.buckets().first() {
            _ if self.filters.is_empty() => (group.doc_count, own),
            Some(filtered) => (filtered.doc_count, filtered.sub(0)),
            None => (0, own),
        }
    }

    /// For `values`, this is their number.
    pub fn operand<'a>(&self, docs: u64, state: &'a State, seconds: f64) -> Operand<'a> {
        let number = match (self.function, &self.values) {
            (Function::Count, _) => Some(Number::Whole(docs.into())),
            (Function::Rate, _) => Some(Number::Float(docs as f64 / seconds)),
            (Function::Dc | Function::Values, _) => Some(Number::Whole(self.set(state).len() as i128)),
            (Function::First | Function::Last, Some(values)) => {
                return arrivals(state).first().map_or(Operand::Null, |(_, key)| values.operand(key));
            }
            (_, Some(values)) => self.statistic(values, state),
            (_, None) => None,
        };
        number.map_or(Operand::Null, operand_of)
    }

    pub fn list(&self, state: &State) -> Value {
        let values = self.values.iter().flat_map(|values| self.set(state).iter().map(|(_, key)| values.operand(key)));
        values.map(json_of).collect()
    }

    pub fn is_cut(&self, state: &State) -> bool {
        matches!(self.function, Function::Dc | Function::Values) && arrivals(state).len() > self.set_limit
    }

    pub fn picked_stamp(&self, state: &State) -> Option<i64> {
        arrivals(state).first().filter(|_| self.function.picks_document()).map(|(rank, _)| rank.abs())
    }

    fn set<'a>(&self, state: &'a State) -> &'a [(i64, Key)] {
        let all = arrivals(state);
        &all[..all.len().min(self.set_limit)]
    }

    fn statistic(&self, values: &Values, state: &State) -> Option<Number> {
        let percent = match self.function {
            Function::Median => Some(50),
            Function::P95 => Some(95),
            Function::P99 => Some(99),
            _ => None,
        };
        let summary = match (state, percent) {
            (State::Numbers(sorted), Some(percent)) => {
                let nearest = sorted.get((sorted.len() * percent).div_ceil(100).checked_sub(1)?)?;
                return Some(values.as_written(values.number(*nearest)));
            }
            (State::Quantiles(sketch), Some(percent)) => {
                let rank = (u128::from(sketch.count()) * percent as u128).div_ceil(100).checked_sub(1)?;
                return Some(values.as_written(sketch.value_at(rank as u64, false).into()));
            }
            (State::Numbers(numbers), None) => &values.summarise(numbers),
            (State::Summary(summary), _) => summary,
            _ => return None,
        };
        let variance = || summary.squares().deviations / summary.count as f64;
        match self.function {
            Function::Min | Function::Earliest => summary.min.map(|min| values.as_written(min)),
            Function::Max | Function::Latest => summary.max.map(|max| values.as_written(max)),
            _ if summary.count == 0 => None,
            Function::Sum => Some(summary.sum()),
            Function::Avg => Some(summary.mean().into()),
            Function::Variance => Some(variance().into()),
            _ => Some(variance().sqrt().into()),
        }
    }
}

pub fn json_of(operand: Operand) -> Value {
    match operand {
        Operand::Null => Value::Null,
        Operand::Bool(flag) => flag.into(),
        Operand::Whole(whole) => serde_json::Number::from_i128(whole).map_or((whole as f64).into(), Value::Number),
        Operand::Real(real) => real.into(),
        Operand::Text(text) => text.into(),
    }
}

fn operand_of(number: Number) -> Operand<'static> {
    match number {
        Number::Whole(whole) => Operand::Whole(whole),
        Number::Float(real) => match Number::from_float(real) {
            Number::Whole(whole) => Operand::Whole(whole),
            Number::Float(real) => Operand::Real(real),
        },
    }
}

fn arrivals(state: &State) -> &[(i64, Key)] {
    if let State::Arrivals(arrivals) = state { &arrivals.entries } else { &[] }
}
