//! The `script` query.

use std::sync::Arc;

use shardfold_model::Result;
use shardfold_model::script::ScriptSource;
use shardfold_script::{Allowance, BlockOutput, BlockProgram, Context, Machine, Registers, Script};

use super::columns::{ScriptColumns, SegmentBlock};
use crate::data::{BLOCK_LEN, DocSet, Docs, ShardData};
use crate::limits::{Limits, Reservation};
use crate::weight;

/// A script that says whether a document matches, bound to one shard.
pub struct ScriptFilter {
    script: Arc<Script>,
    columns: ScriptColumns,
    program: Option<BlockProgram>,
}

impl ScriptFilter {
    pub fn new(source: &ScriptSource, data: &dyn ShardData, memory: &mut Reservation) -> Result<Self> {
        memory.add(weight::of_code(&source.source) + source.params.values().map(weight::of_parsed).sum::<usize>())?;
        let script = super::compile(source, Context { has_doc: true, ..Context::default() })?;
        let spans: Vec<_> = data.segment_sizes().iter().map(|&size| 0..size).collect();
        let columns = ScriptColumns::load(&script, data, &spans)?;
        let program = script.block_program(&columns.types(), &[], BlockOutput::Bool);
        Ok(Self { script, columns, program })
    }

    /// The `candidates` that match. The script sees no other document, so a filter before it can guard it.
    pub fn matches(&self, segment: usize, candidates: &DocSet, limits: &Limits) -> Result<DocSet> {
        let (span, mut words, mut memory) = (candidates.span(), Vec::new(), limits.reservation());
        memory.grow(&mut words, span.end.div_ceil(64) as usize, 0_u64)?;
        memory.add(self.program.as_ref().map_or(0, |program| program.register_bytes(BLOCK_LEN)))?;
        let (mut machine, mut registers) =
            (super::machine(&self.script, Allowance::SMALL, limits), Registers::default());
        let mut mark = |doc: u32, is_match: bool| words[doc as usize / 64] |= u64::from(is_match) << (doc % 64);
        candidates.for_each_block(span, |docs| {
            limits.check()?;
            let block = SegmentBlock { columns: &self.columns, segment, docs, variable: &|_, _| {} };
            match self.program.as_ref().and_then(|program| program.run(&block, docs.len(), &mut registers)) {
                Some((verdicts, _)) => {
                    docs.iter().zip(verdicts).for_each(|(doc, verdict)| mark(doc, verdict.whole() != 0))
                }
                None => {
                    let interpreted = self.interpret(&mut machine, segment, docs, &mut mark);
                    interpreted.map_err(|error| error.report(self.script.source()))?;
                }
            }
            Ok(())
        })?;
        Ok(DocSet::Bits(words))
    }

    fn interpret(
        &self,
        machine: &mut Machine,
        segment: usize,
        docs: Docs,
        mut mark: impl FnMut(u32, bool),
    ) -> shardfold_script::Result<()> {
        let mut view = self.columns.segment(segment);
        docs.iter().try_for_each(|doc| {
            view.doc = doc;
            let verdict = machine.run(&view, &[])?;
            mark(doc, verdict.as_bool().ok_or_else(|| verdict.is_not("a boolean as the result"))?);
            machine.keep_only(&mut [])
        })
    }
}
