//! `scripted_metric`: each shard keeps a `state` for each bucket and combines it, and the coordinator reduces those.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use shardfold_model::script::ScriptSource;
use shardfold_model::{Error, Result};
use shardfold_script::{Allowance, Context, Data, Machine, NoDoc, Script, Value};

use crate::data::Scores;
use crate::engine::{Block, Collector, Metric, Scope};
use crate::limits::Reservation;
use crate::output::{self, Body, Members, Renderer};
use crate::request::{Aggregation, Definition, Needs, Node, Parser, Shape};
use crate::scripted::{self, ScriptColumns};
use crate::state::State;

/// What each shard's combine script gave, with the shard's number.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ScriptStates(Vec<(u32, Data)>);

struct ScriptedMetric {
    init: Option<Arc<Script>>,
    map: Arc<Script>,
    combine: Arc<Script>,
    reduce: Arc<Script>,
}

struct Mapper {
    shard: u32,
    initial: Data,
    map: Machine,
    combine: Machine,
    columns: ScriptColumns,
    scores: Option<Arc<Scores>>,
    /// Null until a bucket gets its first document.
    states: Vec<Value>,
    memory: Reservation,
}

pub fn parse(definition: &Definition, _: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let shared: Option<&Map<String, Json>> = options.optional("params")?;
    let compile = |json: &Json, has_doc, variables| {
        let mut script = ScriptSource::parse(json)?;
        for (name, value) in shared.into_iter().flatten() {
            if script.params.insert(name.clone(), value.clone()).is_some() {
                let reason = format!("the parameter [{name}] is given to both the aggregation and one of its scripts");
                return Err(Error::illegal_argument(reason));
            }
        }
        scripted::compile(&script, Context { has_doc, variables, varying_params: &[] })
    };
    let metric = ScriptedMetric {
        init: options.optional("init_script")?.map(|json| compile(json, false, &["state"])).transpose()?,
        map: compile(options.required("map_script")?, true, &["state", "_score"])?,
        combine: compile(options.required("combine_script")?, false, &["state"])?,
        reduce: compile(options.required("reduce_script")?, false, &["states"])?,
    };
    options.finish()?;
    Ok(Box::new(metric))
}

impl ScriptStates {
    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.0[..]) + self.0.iter().map(|(_, state)| state.heap_bytes()).sum::<usize>()
    }
}

impl Aggregation for ScriptedMetric {
    fn type_name(&self) -> &'static str {
        "scripted_metric"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::Opaque
    }

    fn collector(&self, _: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let machine = |script| scripted::machine(script, Allowance::LARGE, scope.limits());
        let empty = Data::Map(Box::default());
        let initialise = |init| {
            attempt(&mut machine(init), |machine| {
                let state = machine.import(&empty)?;
                machine.run(&NoDoc, &[state])?;
                machine.export(state)
            })
        };
        let initial = self.init.as_ref().map(initialise).transpose()?.unwrap_or(empty);
        let mut memory = scope.limits().reservation();
        memory.add(initial.heap_bytes())?;
        let mapper = Mapper {
            shard: scope.shard.number,
            initial,
            map: machine(&self.map),
            combine: machine(&self.combine),
            columns: ScriptColumns::load(&self.map, &*scope.shard.data, &scope.spans)?,
            scores: self.map.reads_variable(1).then(|| scope.shard.scores()).transpose()?,
            states: Vec::new(),
            memory,
        };
        Ok(mapper.into_collector(scope))
    }

    fn render(&self, _: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        let mut parts: Vec<&(u32, Data)> = match state {
            State::Scripted(states) => states.0.iter().collect(),
            _ => Vec::new(),
        };
        // Shards answer in any order, and the script must not see that.
        parts.sort_by_key(|(shard, _)| *shard);
        let mut machine = scripted::machine(&self.reduce, Allowance::LARGE, renderer.memory.limits());
        let result = attempt(&mut machine, |machine| {
            let states = parts.iter().map(|(_, state)| machine.import(state)).collect::<Result<_, _>>()?;
            let states = machine.new_list(states)?;
            let result = machine.run(&NoDoc, &[states])?;
            machine.export(result)
        })?;
        renderer.memory.add(result.heap_bytes())?;
        let value = output::Json::Raw(serde_json::value::to_raw_value(&result.to_json())?);
        Ok(Body::Metric(Members::default().with("value", value)))
    }

    fn needs(&self) -> Needs {
        Needs { unsliced_shards: true, every_shard: true, ..Needs::default() }
    }
}

impl Metric for Mapper {
    fn grow(&mut self, buckets: usize) -> Result<()> {
        self.memory.grow(&mut self.states, buckets, Value::Null)
    }

    fn collect(&mut self, block: Block) -> Result<()> {
        let mut view = self.columns.segment(block.segment);
        attempt(&mut self.map, |machine| {
            for (place, doc) in block.docs.iter().enumerate() {
                let state = &mut self.states[block.buckets.get(place) as usize];
                if matches!(state, Value::Null) {
                    *state = machine.import(&self.initial)?;
                }
                view.doc = doc;
                let score = Value::Double(scripted::score(self.scores.as_deref(), block.segment, doc));
                machine.run(&view, &[*state, score])?;
                machine.keep_only(&mut self.states)?;
            }
            Ok(())
        })
    }

    /// Combines a copy, since a later round may ask for the same bucket.
    fn state(&mut self, bucket: u32) -> Result<State> {
        let mapped = attempt(&mut self.map, |machine| {
            machine.keep_only(&mut self.states)?;
            let state = self.states.get(bucket as usize).filter(|state| **state != Value::Null);
            state.map(|&state| machine.export(state)).transpose()
        })?;
        let combined = attempt(&mut self.combine, |machine| {
            machine.keep_only(&mut [])?;
            let state = machine.import(mapped.as_ref().unwrap_or(&self.initial))?;
            let result = machine.run(&NoDoc, &[state])?;
            machine.export(result)
        })?;
        Ok(State::Scripted(Box::new(ScriptStates(vec![(self.shard, combined)]))))
    }
}

fn attempt<T>(machine: &mut Machine, work: impl FnOnce(&mut Machine) -> shardfold_script::Result<T>) -> Result<T> {
    work(machine).map_err(|error| error.report(machine.script().source()))
}
