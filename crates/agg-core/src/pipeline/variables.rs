//! A script whose `params` are values of a bucket, as in `bucket_script` and `bucket_selector`.

use std::sync::Arc;

use serde_json::Value as Json;
use shardfold_model::json::{Object, excerpt};
use shardfold_model::script::ScriptSource;
use shardfold_model::{Error, Result};
use shardfold_script::{Allowance, Context, Machine, NoDoc, Script, Value};

use super::path::GapPolicy;
use super::{Path, Paths};
use crate::limits::Limits;
use crate::output::OutputBucket;
use crate::scripted;

pub(super) struct BucketScript {
    script: Arc<Script>,
    paths: Vec<Path>,
    pub gaps: GapPolicy,
}

impl BucketScript {
    /// Consumes `script`, `gap_policy` and `buckets_path`, whose entries are `_value` or `_value0`… unless named.
    pub fn parse(options: &mut Object, paths: &mut Paths) -> Result<Self> {
        let entries: Vec<(String, &Json)> = match options.required::<&Json>("buckets_path")? {
            Json::Object(named) => named.iter().map(|(name, path)| (name.clone(), path)).collect(),
            Json::Array(all) => all.iter().enumerate().map(|(place, path)| (format!("_value{place}"), path)).collect(),
            path => vec![("_value".to_owned(), path)],
        };
        let gaps = GapPolicy::parse(options)?;
        let resolve = |(_, path): &(String, &Json)| match path.as_str() {
            Some(path) => paths.resolve(path, gaps),
            None => Err(Error::parsing(format!("each [buckets_path] must be a string, not {}", excerpt(path)))),
        };
        let paths = entries.iter().map(resolve).collect::<Result<_>>()?;
        let names: Vec<&str> = entries.iter().map(|(name, _)| name.as_str()).collect();
        let context = Context { varying_params: &names, ..Context::default() };
        Ok(Self {
            script: scripted::compile(&ScriptSource::parse(options.required("script")?)?, context)?,
            paths,
            gaps,
        })
    }

    pub fn machine(&self, limits: &Limits) -> Machine {
        scripted::machine(&self.script, Allowance::SMALL, limits)
    }

    pub fn inputs(&self, bucket: &OutputBucket) -> Result<Vec<Value>> {
        self.paths
            .iter()
            .map(|path| Ok(path.value(bucket)?.map_or(Value::Null, |value| Value::Double(value.as_float()))))
            .collect()
    }

    /// Fails unless `read` accepts the result as what is `expected`.
    pub fn run<T>(
        &self,
        machine: &mut Machine,
        inputs: &[Value],
        expected: &str,
        read: fn(Value) -> Option<T>,
    ) -> Result<T> {
        let result = machine.keep_only(&mut []).and_then(|()| machine.run(&NoDoc, inputs));
        let read = result.and_then(|result| read(result).ok_or_else(|| result.is_not(expected)));
        read.map_err(|error| error.report(self.script.source()))
    }
}
