//! The `include` and `exclude` options of aggregations over terms.

use std::sync::Arc;

use foldhash::HashSet;
use serde_json::Value;
use shardfold_model::json::Object;
use shardfold_model::pattern::TermPattern;
use shardfold_model::{Error, Result};

use crate::engine::NO_BUCKET;
use crate::key::Key;
use crate::limits::{Limits, Reservation};
use crate::request::Parser;
use crate::source::{Codebook, ValueSource, ValueType};

pub struct TermFilter {
    include: Option<Selector>,
    exclude: Option<Selector>,
}

enum Selector {
    Keys(HashSet<Key>),
    Pattern(TermPattern),
    Partition { number: i64, of: i64, is_ip: bool },
}

/// Judges each code the first time that a document has it.
pub struct CodeFilter {
    filter: Arc<TermFilter>,
    verdicts: Vec<Option<bool>>,
    codes: Vec<u32>,
    memory: Reservation,
}

impl TermFilter {
    pub fn parse(options: &mut Object, source: &ValueSource, parser: &mut Parser) -> Result<Option<Arc<Self>>> {
        let mut selector = |option: &'static str| {
            options.optional::<&Value>(option)?.map(|json| Selector::parse(option, json, source, parser)).transpose()
        };
        let (include, exclude) = (selector("include")?, selector("exclude")?);
        Ok((include.is_some() || exclude.is_some()).then(|| Arc::new(Self { include, exclude })))
    }

    fn accepts(&self, code: u32, codebook: &Codebook) -> bool {
        let selects = |selector: &Selector| selector.selects(code, codebook);
        self.include.as_ref().is_none_or(selects) && !self.exclude.as_ref().is_some_and(selects)
    }
}

impl Selector {
    fn parse(option: &str, json: &Value, source: &ValueSource, parser: &mut Parser) -> Result<Self> {
        match json {
            Value::Array(values) => values
                .iter()
                .map(|value| source.key_of(option, value, parser.now))
                .collect::<Result<_>>()
                .map(Self::Keys),
            Value::String(pattern) if source.value_type == ValueType::Keyword => {
                parser.memory.limits().check()?;
                let pattern = TermPattern::regexp(pattern, false)?;
                parser.memory.add(pattern.heap_bytes()).map(|()| Self::Pattern(pattern))
            }
            Value::Object(_) if option == "include" => {
                let mut partition = Object::new(option, json)?;
                let (number, of) = (partition.required("partition")?, partition.required("num_partitions")?);
                partition.finish()?;
                if !(0..of).contains(&number) {
                    return Err(Error::illegal_argument(
                        "[partition] counts from 0, and must be below [num_partitions]",
                    ));
                }
                Ok(Self::Partition { number, of, is_ip: source.value_type == ValueType::Ip })
            }
            _ => Err(Error::illegal_argument(format!(
                "[{option}] must be a list of values or, for a keyword field, a regular expression"
            ))),
        }
    }

    fn selects(&self, code: u32, codebook: &Codebook) -> bool {
        match self {
            Self::Keys(keys) => keys.contains(&codebook.key(code)),
            Self::Pattern(pattern) => pattern.matches(codebook.term(code)),
            Self::Partition { number, of, is_ip } => {
                partition_hash(&codebook.key(code), *is_ip).rem_euclid(*of) == *number
            }
        }
    }
}

/// OpenSearch's own, so that each term stays in the partition that it has there.
fn partition_hash(key: &Key, is_ip: bool) -> i64 {
    let of_bytes = |mut bytes: &[u8]| murmur3::murmur3_32(&mut bytes, 31).unwrap_or_default().cast_signed().into();
    match key {
        Key::Text(stored) if is_ip => of_bytes(&u128::from_str_radix(stored, 16).unwrap_or_default().to_be_bytes()),
        Key::Text(term) => of_bytes(term.as_bytes()),
        Key::Int(number) | Key::Float(number) => {
            let fold = |bits: u64, shift: u32| bits ^ bits >> shift;
            let mixed = fold(number.cast_unsigned(), 32).wrapping_mul(0x4cd6_944c_5cc2_0b6d);
            fold(fold(mixed, 29).wrapping_mul(0xfc12_c5b1_9d32_59e9), 32).cast_signed()
        }
        _ => 0,
    }
}

impl CodeFilter {
    pub fn new(filter: Arc<TermFilter>, limits: &Limits) -> Self {
        Self { filter, verdicts: Vec::new(), codes: Vec::new(), memory: limits.reservation() }
    }

    /// `codes` with [`NO_BUCKET`] in place of those that are filtered out.
    pub fn apply(&mut self, codes: &[u32], codebook: &Codebook) -> Result<&[u32]> {
        self.memory.grow(&mut self.verdicts, codes.iter().max().map_or(0, |&code| code as usize + 1), None)?;
        self.codes.clear();
        self.codes.extend(codes.iter().map(|&code| {
            let is_accepted = self.verdicts[code as usize].get_or_insert_with(|| self.filter.accepts(code, codebook));
            if *is_accepted { code } else { NO_BUCKET }
        }));
        Ok(&self.codes)
    }
}
