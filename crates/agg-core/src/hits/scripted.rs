//! A `_script` sort. The script runs on each block that is collected, and its results are kept by document.

use shardfold_model::json::Object;
use shardfold_model::script::ScriptSource;
use shardfold_model::{Error, Result};

use crate::engine::{Block, Scope};
use crate::key::float_to_ordered;
use crate::limits::Reservation;
use crate::source::{Reader, ValueFormat, ValueSource, ValueType};

pub struct ScriptMeasure {
    reader: Reader,
    /// For each segment, by document. A document for which the script gives null measures zero.
    measures: Vec<Vec<i64>>,
    memory: Reservation,
}

/// Consumes `script`, `type` and `mode`.
pub fn parse(options: &mut Object) -> Result<ValueSource> {
    if !options.required::<&str>("type")?.eq_ignore_ascii_case("number") {
        return Err(Error::parsing("a [_script] sort supports only the [type] number"));
    }
    // A sort script gives one value, which is what every mode picks.
    options.ignore(&["mode"]);
    let mut source = ValueSource::of_field("_script", ValueType::Double, ValueFormat::Raw);
    source.add_script(&ScriptSource::parse(options.required("script")?)?, false, None)?;
    Ok(source)
}

impl ScriptMeasure {
    pub fn new(source: &ValueSource, scope: &Scope) -> Result<Self> {
        let (measures, memory) = (vec![Vec::new(); scope.spans.len()], scope.limits().reservation());
        Ok(Self { reader: Reader::new(source, scope)?, measures, memory })
    }

    pub fn evaluate(&mut self, block: Block) -> Result<()> {
        let (entries, values) = self.reader.floats(block)?;
        if entries.len() > block.len() {
            return Err(Error::illegal_argument("a [_script] sort must give one number for each document"));
        }
        let measures = &mut self.measures[block.segment];
        self.memory.grow(measures, entries.docs.iter().max().map_or(0, |last| last as usize + 1), 0)?;
        entries.docs.iter().zip(values).for_each(|(doc, &value)| measures[doc as usize] = float_to_ordered(value));
        Ok(())
    }

    #[inline]
    pub fn measure(&self, segment: usize, doc: u32) -> i64 {
        self.measures[segment].get(doc as usize).copied().unwrap_or_default()
    }
}
