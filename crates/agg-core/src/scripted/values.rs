//! A script as the source of an aggregation's values.

use std::sync::Arc;

use shardfold_model::Result;
use shardfold_model::script::ScriptSource;
use shardfold_model::value::{format_ip, load_unsigned};
use shardfold_script::{
    Allowance, BlockOutput, BlockProgram, Context, DocValue, Lane, Machine, Registers, Script, Type, Value,
};

use super::columns::{ScriptColumns, SegmentBlock, score};
use super::results::Results;
use crate::data::{BLOCK_LEN, Docs, Scores, Terms};
use crate::engine::{Block, Ids, Picker, Scope};
use crate::source::{Reader, ValueFormat, ValueSource, ValueType};

const VARIABLES: &[&str] = &["_score", "_value"];
const SCORE: usize = 0;

/// An aggregation's `script`.
#[derive(Debug)]
pub struct ValueScript {
    script: Arc<Script>,
    /// The `field`, if there is one: the script then runs for each of its values.
    input: Option<ValueSource>,
}

/// Evaluates a [`ValueScript`] for one collector, on just the documents that reach it.
pub struct ScriptValues {
    evaluator: Evaluator,
    input: Option<(Reader, ValueType)>,
    results: Results,
    every_place: Vec<u32>,
    picker: Picker,
    ints: Vec<i64>,
    floats: Vec<f64>,
    offsets: Vec<u32>,
}

struct Evaluator {
    columns: ScriptColumns,
    scores: Option<Arc<Scores>>,
    machine: Machine,
    program: Option<BlockProgram>,
    registers: Registers,
    /// Whether `_value` is a string even if the field holds numbers.
    takes_text: bool,
}

/// The runs of the script that one block needs.
struct Runs<'a> {
    segment: usize,
    docs: Docs<'a>,
    /// The place in the block that each run is for.
    places: Ids<'a>,
    values: Inputs<'a>,
}

/// `_value` in each run.
#[derive(Clone, Copy)]
enum Inputs<'a> {
    None,
    Wholes(&'a [i64]),
    Reals(&'a [f64]),
    Terms(&'a [i64], &'a Terms),
    Addresses(&'a [i64], &'a Terms),
}

impl ValueScript {
    /// `field` comes with the type that the script sees its values as.
    pub fn new(source: &ScriptSource, field: Option<(&str, ValueType)>) -> Result<Self> {
        let variables = if field.is_some() { VARIABLES } else { &VARIABLES[..=SCORE] };
        let script = super::compile(source, Context { has_doc: true, variables, varying_params: &[] })?;
        Ok(Self {
            script,
            input: field.map(|(field, seen_as)| ValueSource::of_field(field, seen_as, ValueFormat::Raw)),
        })
    }
}

impl ScriptValues {
    pub fn new(ValueScript { script, input }: &ValueScript, source: &ValueSource, scope: &Scope) -> Result<Self> {
        let columns = ScriptColumns::load(script, &*scope.shard.data, &scope.spans)?;
        let takes_text = input.is_some() && source.value_type.is_text();
        let value_type = input.as_ref().map(|input| match input.value_type {
            _ if takes_text => Type::String,
            ValueType::Double => Type::Double,
            _ => Type::Long,
        });
        let output = match source.value_type {
            ValueType::Double => Some(BlockOutput::Real),
            ValueType::Keyword => Some(BlockOutput::OnlyWhole),
            other => other.is_signed().then_some(BlockOutput::Whole),
        };
        let variables: Vec<Type> = [Type::Double].into_iter().chain(value_type).collect();
        let program = output.and_then(|output| script.block_program(&columns.types(), &variables, output));
        let mut memory = scope.limits().reservation();
        memory.add(program.as_ref().map_or(0, |program| program.register_bytes(BLOCK_LEN)))?;
        Ok(Self {
            evaluator: Evaluator {
                columns,
                scores: script.reads_variable(SCORE).then(|| scope.shard.scores()).transpose()?,
                machine: super::machine(script, Allowance::SMALL, scope.limits()),
                program,
                registers: Registers::default(),
                takes_text,
            },
            input: input
                .as_ref()
                .map(|input| Reader::new(input, scope).map(|reader| (reader, input.value_type)))
                .transpose()?,
            results: Results::new(source, memory),
            every_place: Vec::new(),
            picker: Picker::default(),
            ints: Vec::new(),
            floats: Vec::new(),
            offsets: Vec::new(),
        })
    }

    pub fn is_multivalued(&self) -> bool {
        self.evaluator.program.is_none() || self.input.as_ref().is_some_and(|(reader, _)| reader.is_multivalued())
    }

    pub fn entries<'a>(&'a mut self, block: Block<'a>) -> Result<Block<'a>> {
        self.evaluate(block)?;
        Ok(self.results.entries(block, &mut self.picker))
    }

    pub fn ints<'a>(&'a mut self, block: Block<'a>) -> Result<(Block<'a>, &'a [i64])> {
        self.evaluate(block)?;
        match self.results.value_type {
            ValueType::Double => self.results.convert(&mut self.ints, |lane| lane.real() as i64),
            _ => self.results.convert(&mut self.ints, Lane::whole),
        }
        Ok((self.results.entries(block, &mut self.picker), &self.ints))
    }

    pub fn floats<'a>(&'a mut self, block: Block<'a>) -> Result<(Block<'a>, &'a [f64])> {
        self.evaluate(block)?;
        match self.results.value_type {
            // Arithmetic gives NaN either sign, which would make two keys of it.
            ValueType::Double => {
                self.results.convert(&mut self.floats, |lane| if lane.real().is_nan() { f64::NAN } else { lane.real() })
            }
            ValueType::Unsigned => self.results.convert(&mut self.floats, |lane| load_unsigned(lane.whole()) as f64),
            _ => self.results.convert(&mut self.floats, |lane| lane.whole() as f64),
        }
        Ok((self.results.entries(block, &mut self.picker), &self.floats))
    }

    /// For strings, their ordinals among the new `terms`.
    pub fn ordinals<'a>(&'a mut self, block: Block<'a>, terms: &mut Terms) -> Result<(Block<'a>, &'a [u32])> {
        // While another holds the terms, adding one copies a page of them.
        *terms = Terms::default();
        self.evaluate(block)?;
        *terms = self.results.terms();
        self.results.convert(&mut self.offsets, |lane| lane.whole() as u32);
        Ok((self.results.entries(block, &mut self.picker), &self.offsets))
    }

    fn evaluate(&mut self, block: Block) -> Result<()> {
        self.every_place.extend(self.every_place.len() as u32..block.len() as u32);
        let placed = Block { buckets: Ids::Each(&self.every_place[..block.len()]), ..block };
        let terms = self.input.as_ref().map(|(reader, _)| reader.terms().clone());
        let (entries, values) = match (&mut self.input, &terms) {
            (Some((reader, ValueType::Double)), _) => {
                reader.floats(placed).map(|(entries, all)| (entries, Inputs::Reals(all)))?
            }
            (Some((reader, seen_as)), Some(terms)) => {
                let (entries, all) = reader.ints(placed)?;
                match seen_as {
                    ValueType::Keyword => (entries, Inputs::Terms(all, terms)),
                    ValueType::Ip => (entries, Inputs::Addresses(all, terms)),
                    _ => (entries, Inputs::Wholes(all)),
                }
            }
            _ => (placed, Inputs::None),
        };
        let runs = Runs { segment: block.segment, docs: entries.docs, places: entries.buckets, values };
        let evaluator = &mut self.evaluator;
        let filled = self.results.fill(block.len(), |sink| match evaluator.run_program(&runs) {
            Some((lanes, present)) => sink.extend(runs.places, lanes, present),
            None => evaluator.interpret(&runs, |machine, place, result| sink.push(machine, place, result)),
        });
        filled.map_err(|error| error.report(evaluator.machine.script().source()))
    }
}

impl Evaluator {
    fn run_program(&mut self, runs: &Runs) -> Option<(&[Lane], Option<&[Lane]>)> {
        let variable = |place: usize, out: &mut [Lane]| match (place, runs.values) {
            (SCORE, _) => {
                let scores = runs.docs.iter().map(|doc| score(self.scores.as_deref(), runs.segment, doc));
                out.iter_mut().zip(scores).for_each(|(out, score)| *out = Lane::from_real(score));
            }
            (_, Inputs::Wholes(all)) => {
                out.iter_mut().zip(all).for_each(|(out, &value)| *out = Lane::from_whole(value))
            }
            (_, Inputs::Reals(all)) => out.iter_mut().zip(all).for_each(|(out, &value)| *out = Lane::from_real(value)),
            _ => {}
        };
        let block =
            SegmentBlock { columns: &self.columns, segment: runs.segment, docs: runs.docs, variable: &variable };
        self.program.as_ref()?.run(&block, runs.docs.len(), &mut self.registers)
    }

    fn interpret(
        &mut self,
        runs: &Runs,
        mut take: impl FnMut(&mut Machine, u32, Value) -> shardfold_script::Result<()>,
    ) -> shardfold_script::Result<()> {
        let (mut view, machine) = (self.columns.segment(runs.segment), &mut self.machine);
        for (run, doc) in runs.docs.iter().enumerate() {
            view.doc = doc;
            let value = match runs.values {
                Inputs::None => Value::Null,
                Inputs::Wholes(all) => Value::Long(all[run]),
                Inputs::Reals(all) => Value::Double(all[run]),
                Inputs::Terms(all, terms) => machine.load(DocValue::Text(terms.term(all[run] as u32).into()))?,
                Inputs::Addresses(all, terms) => {
                    machine.load(DocValue::Text(format_ip(terms.term(all[run] as u32)).into()))?
                }
            };
            let value = if self.takes_text { machine.string_of(value)? } else { value };
            let result =
                machine.run(&view, &[Value::Double(score(self.scores.as_deref(), runs.segment, doc)), value])?;
            take(machine, runs.places.get(run), result)?;
            machine.keep_only(&mut [])?;
        }
        Ok(())
    }
}
