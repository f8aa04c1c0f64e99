//! `moving_fn`: a script over a window of the values before each bucket. Gaps are not part of any window.

use std::sync::Arc;

use shardfold_model::json::Object;
use shardfold_model::script::ScriptSource;
use shardfold_model::{Error, Result};
use shardfold_script::{Allowance, Context, Machine, NoDoc, Script, Value};

use super::{BucketPipeline, Format, Operation, Path, Paths, Writer, positive};
use crate::output::OutputBucket;
use crate::scripted;

struct MovingFn {
    path: Path,
    format: Format,
    window: usize,
    shift: isize,
    script: Arc<Script>,
}

pub(super) fn parse(options: &mut Object, paths: &mut Paths) -> Result<Operation> {
    let window = positive(options, "window")?.ok_or_else(|| Error::parsing("[moving_fn] requires [window]"))?;
    let context = Context { variables: &["values"], ..Context::default() };
    Ok(Operation::Series(Box::new(MovingFn {
        script: scripted::compile(&ScriptSource::parse(options.required("script")?)?, context)?,
        path: paths.single(options)?,
        format: Format::parse(options)?,
        window,
        shift: options.or::<i64>("shift", 0)? as isize,
    })))
}

impl BucketPipeline for MovingFn {
    fn apply(&self, buckets: &mut Vec<OutputBucket>, writer: &mut Writer) -> Result<()> {
        let (present, values) = self.path.series(buckets)?;
        let mut machine = scripted::machine(&self.script, Allowance::SMALL, writer.limits());
        for (place, bucket) in present.into_iter().enumerate() {
            let end = place.saturating_add_signed(self.shift);
            let window = &values[end.saturating_sub(self.window).min(values.len())..end.min(values.len())];
            let value = run(&mut machine, window).map_err(|error| error.report(self.script.source()))?;
            writer.write_value(bucket, value, &self.format)?;
        }
        Ok(())
    }
}

fn run(machine: &mut Machine, window: &[f64]) -> shardfold_script::Result<f64> {
    machine.keep_only(&mut [])?;
    let values = machine.new_list(window.iter().copied().map(Value::Double).collect())?;
    let result = machine.run(&NoDoc, &[values])?;
    result.as_f64().ok_or_else(|| result.is_not("a number as the result"))
}
