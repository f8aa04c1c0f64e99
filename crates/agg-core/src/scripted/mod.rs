//! Runs scripts on a shard's columns: as a source of values, as a filter, and for `scripted_metric`.

mod columns;
mod filter;
mod results;
mod values;

use std::sync::Arc;

use shardfold_model::Result;
use shardfold_model::script::ScriptSource;
use shardfold_script::{Allowance, Context, Machine, Script};

pub(crate) use columns::{ScriptColumns, score};
pub use filter::ScriptFilter;
pub(crate) use values::{ScriptValues, ValueScript};

use crate::limits::Limits;

pub(crate) fn compile(script: &ScriptSource, context: Context) -> Result<Arc<Script>> {
    Script::compile(&script.source, &script.params, context).map(Arc::new).map_err(|error| error.report(&script.source))
}

/// A machine that charges its memory to the request, and stops when the request does.
pub(crate) fn machine(script: &Arc<Script>, allowance: Allowance, limits: &Limits) -> Machine {
    let mut memory = limits.reservation();
    let supervisor = move |bytes| memory.limits().check().and_then(|()| memory.set(bytes));
    Machine::new(script.clone(), allowance, Box::new(supervisor))
}
