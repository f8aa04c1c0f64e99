//! Resolves a script's names and works out the types that are known before it runs.

mod access;
pub(crate) mod expression;

use foldhash::HashMap;
use serde_json::{Map, Value as Json};

use crate::heap::{Data, Heap};
use crate::number::cast;
use crate::program::{Expr, LoopBody, Node, Script, Step};
use crate::syntax::{self, Expression, Name, Statement};
use crate::value::{Type, Value};
use crate::{Error, Result};

/// What a script can see besides its `params`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Context<'a> {
    pub has_doc: bool,
    /// Such as `_value` or `state`. Their values are the first inputs of a run.
    pub variables: &'a [&'a str],
    /// Entries of `params` that differ from run to run. Their values are the remaining inputs.
    pub varying_params: &'a [&'a str],
}

impl Script {
    pub fn compile(source: &str, params: &Map<String, Json>, context: Context) -> Result<Self> {
        let statements = syntax::parse(source)?;
        let mut constants = Heap::default();
        let params = constants.import(&Data::from_object(params))?;
        let inputs = context.variables.len() + context.varying_params.len();
        let mut compiler = Compiler {
            context,
            constants,
            params,
            variables: context.variables.iter().enumerate().map(|(slot, &name)| (name, (slot, Type::Def))).collect(),
            declared: Vec::new(),
            slots: inputs,
            read_inputs: vec![false; inputs],
            fields: HashMap::default(),
            computes_fields: false,
            loops: 0,
            expressions: 0,
        };
        let mut body = Vec::new();
        statements.iter().try_for_each(|statement| compiler.statement(statement, &mut body))?;
        return_last(&mut body);
        if compiler.computes_fields {
            for name in compiler.constants.strings(params) {
                compiler.field(name);
            }
        }
        let mut fields: Vec<(String, usize)> = compiler.fields.into_iter().collect();
        fields.sort_unstable_by_key(|(_, place)| *place);
        Ok(Self {
            source: source.to_owned(),
            body,
            slots: compiler.slots,
            read_inputs: compiler.read_inputs,
            fields: fields.into_iter().map(|(name, _)| name).collect(),
            constants: compiler.constants.frozen(),
        })
    }
}

struct Compiler<'a> {
    context: Context<'a>,
    constants: Heap,
    params: Value,
    /// The slot and type of each variable in scope.
    variables: HashMap<&'a str, (usize, Type)>,
    declared: Vec<&'a str>,
    slots: usize,
    read_inputs: Vec<bool>,
    fields: HashMap<String, usize>,
    computes_fields: bool,
    loops: usize,
    expressions: usize,
}

impl<'a> Compiler<'a> {
    fn statement(&mut self, statement: &Statement<'a>, steps: &mut Vec<Step>) -> Result<()> {
        match statement {
            Statement::Expression(expression) => steps.push(Step::Evaluate(self.expression(expression)?)),
            Statement::Declare(declared, variables) => {
                for (name, initial) in variables {
                    let value = match initial {
                        Some(initial) => self.assigned(initial, *declared)?,
                        None => constant(name.at, zero(*declared)),
                    };
                    steps.push(Step::Declare(self.declare(*name, *declared)?, value));
                }
            }
            Statement::Block(inner) => {
                self.scoped(|this| inner.iter().try_for_each(|each| this.statement(each, steps)))?
            }
            Statement::If(branches, otherwise) => {
                let branches = branches.iter().map(|(test, body)| Ok((self.condition(test)?, self.block(body)?)));
                let branches = branches.collect::<Result<_>>()?;
                let otherwise = otherwise.as_ref().map(|body| self.block(body)).transpose()?;
                steps.push(Step::If(branches, otherwise.unwrap_or_default()));
            }
            Statement::Loop(written) => self.scoped(|this| {
                written.start.iter().try_for_each(|start| this.statement(start, steps))?;
                let before = this.expressions;
                let condition = written.condition.as_ref().map(|test| this.condition(test)).transpose()?;
                let condition = condition.unwrap_or(constant(written.at, Value::Bool(true)));
                let step = written.step.as_ref().map(|step| this.expression(step)).transpose()?;
                let body = this.loop_body(written.at, &written.body, before)?;
                steps.push(Step::Loop { condition, step, tests_first: written.tests_first, body });
                Ok(())
            })?,
            Statement::ForEach(declared, name, items, body) => self.scoped(|this| {
                let items = this.expression(items)?;
                let slot = this.declare(*name, *declared)?;
                let body = this.loop_body(name.at, body, this.expressions)?;
                steps.push(Step::ForEach { slot, declared: *declared, items, body });
                Ok(())
            })?,
            Statement::Break(at) | Statement::Continue(at) if self.loops == 0 => {
                return Err(Error::compile(*at, "[break] and [continue] belong inside a loop"));
            }
            Statement::Break(_) => steps.push(Step::Break),
            Statement::Continue(_) => steps.push(Step::Continue),
            Statement::Return(None) => steps.push(Step::Return(constant(0, Value::Null))),
            Statement::Return(Some(value)) => steps.push(Step::Return(self.expression(value)?)),
        }
        Ok(())
    }

    fn block(&mut self, statement: &Statement<'a>) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        self.scoped(|this| this.statement(statement, &mut steps))?;
        Ok(steps)
    }

    fn loop_body(&mut self, at: usize, body: &Statement<'a>, expressions_before: usize) -> Result<LoopBody> {
        self.loops += 1;
        let steps = self.block(body)?;
        self.loops -= 1;
        Ok(LoopBody { at, steps, cost: 1 + self.expressions - expressions_before })
    }

    fn condition(&mut self, test: &Expression<'a>) -> Result<Expr> {
        let test = self.expression(test)?;
        match test.static_type {
            Type::Bool | Type::Def => Ok(test),
            other => Err(Error::compile(test.at, format!("expected a boolean, but found [{}]", other.name()))),
        }
    }

    fn scoped(&mut self, inside: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let outer = self.declared.len();
        inside(self)?;
        for name in self.declared.drain(outer..) {
            self.variables.remove(name);
        }
        Ok(())
    }

    fn declare(&mut self, name: Name<'a>, declared: Type) -> Result<usize> {
        let is_given = name.text == "params" || (name.text == "doc" && self.context.has_doc);
        if is_given || self.variables.insert(name.text, (self.slots, declared)).is_some() {
            return Err(Error::compile(name.at, format!("variable [{}] is already defined", name.text)));
        }
        self.declared.push(name.text);
        self.expressions += 1;
        self.slots += 1;
        Ok(self.slots - 1)
    }

    fn field(&mut self, name: String) -> usize {
        let next = self.fields.len();
        *self.fields.entry(name).or_insert(next)
    }
}

/// A script's last expression is its result, in whichever branch it stands.
fn return_last(steps: &mut Vec<Step>) {
    match steps.pop() {
        Some(Step::Evaluate(value)) => steps.push(Step::Return(value)),
        Some(Step::If(mut branches, mut otherwise)) => {
            branches.iter_mut().for_each(|(_, body)| return_last(body));
            return_last(&mut otherwise);
            steps.push(Step::If(branches, otherwise));
        }
        other => steps.extend(other),
    }
}

fn constant(at: usize, value: Value) -> Expr {
    Expr { at, static_type: value.type_of(), node: Node::Constant(value) }
}

/// What a variable holds until it is assigned.
fn zero(declared: Type) -> Value {
    match declared {
        Type::Bool => Value::Bool(false),
        _ => cast(Value::Int(0), declared).ok().filter(|_| declared.is_numeric()).unwrap_or(Value::Null),
    }
}
