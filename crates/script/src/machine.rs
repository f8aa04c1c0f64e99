//! The interpreter.

use std::sync::Arc;

use crate::doc::{Doc, DocValue};
use crate::heap::{Allowance, Data, Heap, Meter, Supervisor};
use crate::library::{Function, MAX_ARGUMENTS, UTC, no_value, place_in};
use crate::number::{self, Arithmetic, Comparison};
use crate::program::{Assignment, Expr, LoopBody, Node, Place, Script, Step};
use crate::value::{Type, Value};
use crate::{Error, Result};

/// Runs one script, on one thread. After an error, the values that it gave must not be used.
pub struct Machine {
    script: Arc<Script>,
    pub(crate) heap: Heap,
    slots: Vec<Value>,
}

impl Machine {
    pub fn new(script: Arc<Script>, allowance: Allowance, supervisor: Supervisor) -> Self {
        let heap = script.constants.fork(Meter::new(allowance, supervisor));
        Self { heap, slots: vec![Value::Null; script.slots], script }
    }

    pub fn script(&self) -> &Script {
        &self.script
    }

    /// `inputs` are the values of the variables, and then of the varying parameters, of the [`crate::Context`].
    #[inline]
    pub fn run(&mut self, doc: &dyn Doc, inputs: &[Value]) -> Result<Value> {
        self.slots.iter_mut().zip(inputs).for_each(|(slot, input)| *slot = *input);
        self.heap.meter.start_run();
        let mut run = Run { heap: &mut self.heap, slots: &mut self.slots, doc, fields: &self.script.fields };
        match run.steps(&self.script.body)? {
            Flow::Return(value) => Ok(value),
            _ => Ok(Value::Null),
        }
    }

    /// Call between runs. Strings and collections other than `roots`, which are updated, become invalid.
    #[inline]
    pub fn keep_only(&mut self, roots: &mut [Value]) -> Result<()> {
        self.heap.collect(roots)
    }

    #[inline]
    pub fn load(&mut self, value: DocValue) -> Result<Value> {
        load(&mut self.heap, value)
    }

    pub fn import(&mut self, data: &Data) -> Result<Value> {
        self.heap.import(data)
    }

    pub fn export(&mut self, value: Value) -> Result<Data> {
        self.heap.meter.start_run();
        self.heap.export(value, 0)
    }

    pub fn new_list(&mut self, items: Vec<Value>) -> Result<Value> {
        self.heap.new_list(items)
    }

    /// The item at `place` of a list or set.
    #[inline]
    pub fn item(&self, collection: Value, place: usize) -> Result<Option<Value>> {
        self.heap.item(collection, place)
    }

    /// What Java's `toString` gives, as a value.
    #[inline]
    pub fn string_of(&mut self, value: Value) -> Result<Value> {
        self.heap.print(value).map(Value::Str)
    }

    /// What Java's `toString` gives.
    #[inline]
    pub fn print(&mut self, value: Value) -> Result<&str> {
        let text = self.heap.print(value)?;
        Ok(self.heap.str(text))
    }
}

struct Run<'a> {
    heap: &'a mut Heap,
    slots: &'a mut [Value],
    doc: &'a dyn Doc,
    fields: &'a [String],
}

enum Flow {
    Next,
    Break,
    Continue,
    Return(Value),
}

impl Run<'_> {
    fn steps(&mut self, steps: &[Step]) -> Result<Flow> {
        for step in steps {
            let flow = match step {
                Step::Evaluate(expr) => self.value(expr).map(|_| Flow::Next)?,
                Step::Declare(slot, expr) => {
                    self.slots[*slot] = self.value(expr)?;
                    Flow::Next
                }
                Step::If(branches, otherwise) => self.branch(branches, otherwise)?,
                Step::Loop { condition, step, tests_first, body } => {
                    self.repeat(condition, step.as_ref(), *tests_first, body)?
                }
                Step::ForEach { slot, declared, items, body } => {
                    self.for_each(*slot, *declared, items, body).map_err(|error| error.at(items.at))?
                }
                Step::Break => Flow::Break,
                Step::Continue => Flow::Continue,
                Step::Return(expr) => Flow::Return(self.value(expr)?),
            };
            if !matches!(flow, Flow::Next) {
                return Ok(flow);
            }
        }
        Ok(Flow::Next)
    }

    #[inline]
    fn branch(&mut self, branches: &[(Expr, Vec<Step>)], otherwise: &[Step]) -> Result<Flow> {
        for (condition, body) in branches {
            if self.test(condition)? {
                return self.steps(body);
            }
        }
        self.steps(otherwise)
    }

    #[inline(never)]
    fn repeat(&mut self, condition: &Expr, step: Option<&Expr>, tests_first: bool, body: &LoopBody) -> Result<Flow> {
        let mut goes_on = !tests_first || self.test(condition)?;
        while goes_on {
            if let Some(exit) = self.turn(body)? {
                return Ok(exit);
            }
            step.map(|step| self.value(step)).transpose()?;
            goes_on = self.test(condition)?;
        }
        Ok(Flow::Next)
    }

    #[inline(never)]
    fn for_each(&mut self, slot: usize, declared: Type, items: &Expr, body: &LoopBody) -> Result<Flow> {
        let (collection, len) = match items.node {
            Node::DocValues(field) => (Value::Null, self.count(field)?),
            _ => self.value(items).and_then(|collection| Ok((collection, self.heap.len(collection)?)))?,
        };
        for place in 0..len {
            let item = match items.node {
                Node::DocValues(field) => self.doc_value(field, place)?,
                _ => self.heap.item(collection, place)?.unwrap_or(Value::Null),
            };
            self.slots[slot] = if declared == Type::Def { item } else { number::cast(item, declared)? };
            if let Some(exit) = self.turn(body)? {
                return Ok(exit);
            }
            if collection != Value::Null && self.heap.len(collection)? != len {
                return Err(Error::runtime("the collection changed size while the loop went through it"));
            }
        }
        Ok(Flow::Next)
    }

    /// Runs a loop's body once, and returns what follows the loop if it ends.
    #[inline]
    fn turn(&mut self, body: &LoopBody) -> Result<Option<Flow>> {
        self.heap.meter.spend(body.cost).map_err(|error| error.at(body.at))?;
        Ok(match self.steps(&body.steps)? {
            Flow::Next | Flow::Continue => None,
            Flow::Break => Some(Flow::Next),
            exit => Some(exit),
        })
    }

    /// Leaves are most of a tree, and cost no call.
    #[inline(always)]
    fn value(&mut self, expr: &Expr) -> Result<Value> {
        match expr.node {
            Node::Constant(value) => Ok(value),
            Node::Slot(slot) => Ok(self.slots[slot]),
            _ => self.evaluate(expr).map_err(|error| error.at(expr.at)),
        }
    }

    fn test(&mut self, expr: &Expr) -> Result<bool> {
        match &expr.node {
            Node::Compare(comparison, operands) => self.compare(*comparison, operands),
            Node::Not(operand) => Ok(!self.test(operand)?),
            Node::And(operands) => Ok(self.test(&operands[0])? && self.test(&operands[1])?),
            Node::Or(operands) => Ok(self.test(&operands[0])? || self.test(&operands[1])?),
            _ => self.value(expr)?.boolean(),
        }
        .map_err(|error| error.at(expr.at))
    }

    /// Only dispatches, so that its frame stays small.
    fn evaluate(&mut self, expr: &Expr) -> Result<Value> {
        match &expr.node {
            Node::Constant(value) => Ok(*value),
            Node::Slot(slot) => Ok(self.slots[*slot]),
            Node::DocValue(field) => self.doc_value(*field, 0),
            Node::DocSize(field) => self.count(*field).map(Value::size),
            Node::Compare(..) | Node::Not(_) | Node::And(_) | Node::Or(_) => self.test(expr).map(Value::Bool),
            Node::Arithmetic(operator, operands) => self.arithmetic(*operator, operands),
            Node::Member { target, key, getter, null_safe } => self.member(target, *key, *getter, *null_safe),
            Node::Call { function, arguments, null_safe } => self.call(function, arguments, *null_safe),
            Node::Assign(assignment) => self.assign(assignment),
            other => self.evaluate_other(other),
        }
    }

    #[inline(never)]
    fn evaluate_other(&mut self, node: &Node) -> Result<Value> {
        match node {
            Node::Conditional(parts) => {
                let chosen = if self.test(&parts[0])? { 1 } else { 2 };
                self.value(&parts[chosen])
            }
            Node::Elvis(operands) => match self.value(&operands[0])? {
                Value::Null => self.value(&operands[1]),
                value => Ok(value),
            },
            Node::Index(operands) => self.pair(operands).and_then(|(target, key)| self.element(target, key)),
            Node::Concatenate(operands) => {
                self.pair(operands).and_then(|(left, right)| self.heap.concatenate(left, right))
            }
            Node::Cast(to, operand) => number::cast(self.value(operand)?, *to),
            Node::Widen(to, operand) => number::widen(self.value(operand)?, *to),
            Node::InstanceOf(tested, operand) => Ok(Value::Bool(self.value(operand)?.is_a(*tested))),
            Node::UnaryMath(function, operand) => Ok(Value::Double((function.scalar)(self.value(operand)?.double()?))),
            Node::BinaryMath(function, operands) => {
                let (left, right) = self.pair(operands)?;
                Ok(Value::Double((function.scalar)(left.double()?, right.double()?)))
            }
            _ => self.build(node),
        }
    }

    /// Collections, and the rarer uses of `doc`.
    #[inline(never)]
    fn build(&mut self, node: &Node) -> Result<Value> {
        match node {
            Node::List(items) => {
                let items = items.iter().map(|item| self.value(item)).collect::<Result<_>>()?;
                self.heap.new_list(items)
            }
            Node::Map(parts) => {
                let map = self.heap.new_table()?;
                for entry in parts.as_chunks().0 {
                    let (key, value) = self.pair(entry)?;
                    self.heap.put(map, key, value)?;
                }
                Ok(Value::Map(map))
            }
            Node::DocValues(field) => self.doc_values(*field),
            Node::DocValueAt(field, index) => {
                let (index, count) = (self.value(index)?, self.count(*field)?);
                self.doc_value(*field, if count == 0 { 0 } else { place_in(index, count)? })
            }
            Node::DocContains(name) => self.field_named(name).map(|field| Value::Bool(self.doc.is_mapped(field))),
            Node::ComputedDocValues(name) => self.field_named(name).and_then(|field| self.doc_values(field)),
            _ => Ok(Value::Null),
        }
    }

    #[inline(always)]
    fn pair(&mut self, operands: &[Expr; 2]) -> Result<(Value, Value)> {
        Ok((self.value(&operands[0])?, self.value(&operands[1])?))
    }

    #[inline(never)]
    fn arithmetic(&mut self, operator: Arithmetic, operands: &[Expr; 2]) -> Result<Value> {
        match self.pair(operands)? {
            (left @ Value::Str(_), right) | (left, right @ Value::Str(_)) if operator == Arithmetic::Add => {
                self.heap.concatenate(left, right)
            }
            (left, right) => operator.apply(left, right),
        }
    }

    #[inline]
    fn compare(&mut self, comparison: Comparison, operands: &[Expr; 2]) -> Result<bool> {
        let (left, right) = self.pair(operands)?;
        match comparison.numbers(left, right) {
            Some(holds) => Ok(holds),
            None if comparison.is_equality() => Ok(comparison.test(self.heap.equal(left, right)?, true)),
            None => Err(number::refusal(left, right)),
        }
    }

    #[inline(never)]
    fn member(&mut self, target: &Expr, key: Value, getter: Option<&Function>, null_safe: bool) -> Result<Value> {
        match (self.value(target)?, getter) {
            (Value::Map(map), _) => Ok(self.heap.get(map, key)?.unwrap_or(Value::Null)),
            (Value::Null, _) if null_safe => Ok(Value::Null),
            (target, Some(getter)) => (getter.run)(self.heap, &[target]),
            (target, None) => {
                let name = self.heap.str(key.text()?);
                Err(Error::runtime(format!("[{}] has no field [{name}]", target.type_name())))
            }
        }
    }

    #[inline(never)]
    fn call(&mut self, function: &Function, arguments: &[Expr], null_safe: bool) -> Result<Value> {
        let mut values = [Value::Null; MAX_ARGUMENTS];
        for (place, argument) in arguments.iter().enumerate() {
            values[place] = self.value(argument)?;
            if null_safe && values[0] == Value::Null {
                return Ok(Value::Null);
            }
        }
        (function.run)(self.heap, &values[..arguments.len()])
    }

    #[inline]
    fn element(&self, target: Value, key: Value) -> Result<Value> {
        match target {
            Value::Map(map) => Ok(self.heap.get(map, key)?.unwrap_or(Value::Null)),
            Value::List(list) => place_in(key, self.heap.list(list).len()).map(|place| self.heap.list(list)[place]),
            other => Err(other.is_not("a List or Map")),
        }
    }

    #[inline(never)]
    fn assign(&mut self, assignment: &Assignment) -> Result<Value> {
        let (old, new) = match &assignment.place {
            &Place::Slot(slot, declared) => {
                let old = self.slots[slot];
                self.slots[slot] = self.updated(old, declared, assignment)?;
                (old, self.slots[slot])
            }
            Place::Element(target, key) => {
                let (target, key) = (self.value(target)?, self.value(key)?);
                let old = if assignment.operator.is_some() { self.element(target, key)? } else { Value::Null };
                let new = self.updated(old, Type::Def, assignment)?;
                self.store(target, key, new)?;
                (old, new)
            }
        };
        Ok(if assignment.gives_old { old } else { new })
    }

    #[inline]
    fn store(&mut self, target: Value, key: Value, value: Value) -> Result<()> {
        match target {
            Value::Map(map) => self.heap.put(map, key, value).map(drop),
            Value::List(list) => {
                let items = self.heap.list_mut(list, 0)?;
                place_in(key, items.len()).map(|place| items[place] = value)
            }
            other => Err(other.is_not("a List or Map")),
        }
    }

    /// A compound assignment casts its result back to the type of the old value, even in a `def`.
    #[inline(always)]
    fn updated(&mut self, old: Value, declared: Type, assignment: &Assignment) -> Result<Value> {
        let value = self.value(&assignment.value)?;
        match assignment.operator {
            None => Ok(value),
            Some(Arithmetic::Add) if declared == Type::String || matches!(old, Value::Str(_)) => {
                self.heap.concatenate(old, value)
            }
            Some(operator) => number::cast(
                operator.apply(old, value)?,
                if declared.is_primitive() { declared } else { old.type_of() },
            ),
        }
    }

    #[inline]
    fn count(&self, field: usize) -> Result<usize> {
        self.doc.count(field).map_err(Error::runtime)
    }

    #[inline]
    fn doc_value(&mut self, field: usize, index: usize) -> Result<Value> {
        match self.doc.get(field, index) {
            Some(value) => load(self.heap, value),
            None => Err(self.count(field).err().unwrap_or_else(no_value)),
        }
    }

    fn doc_values(&mut self, field: usize) -> Result<Value> {
        let values = (0..self.count(field)?).map(|index| self.doc_value(field, index)).collect::<Result<_>>()?;
        self.heap.store_list(values, true).map(Value::List)
    }

    fn field_named(&mut self, name: &Expr) -> Result<usize> {
        let name = self.value(name)?.text()?;
        let name = self.heap.str(name);
        self.heap.meter.spend(self.fields.len())?;
        self.fields.iter().position(|field| field == name).ok_or_else(|| {
            Error::runtime(format!("the field [{name}] must be spelled in full, in the script or in its [params]"))
        })
    }
}

#[inline]
fn load(heap: &mut Heap, value: DocValue) -> Result<Value> {
    Ok(match value {
        DocValue::Bool(value) => Value::Bool(value),
        DocValue::Long(value) => Value::Long(value),
        DocValue::Double(value) => Value::Double(value),
        DocValue::Date(millis) => Value::Date(UTC, millis),
        DocValue::Point(packed) => Value::Point(packed),
        DocValue::Text(text) => heap.new_str(&text)?,
    })
}
