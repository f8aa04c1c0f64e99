//! Translates a script to a block program. Every function gives `None` for what only the interpreter can run.

use super::{BlockOutput, BlockProgram, Lane, Operation, Register, kernels};
use crate::library::DATE_PARTS;
use crate::number::{Arithmetic, Comparison};
use crate::program::{Assignment, Expr, Node, Place, Script, Step};
use crate::value::{Type, Value};

const MAX_OPERATIONS: usize = 512;

impl Script {
    /// The script as a block program, if it is arithmetic. `fields` and `variables` give the type of each one's
    /// values: `Long`, `Double`, `Bool` or `Date`, `String` if they can only be counted, and otherwise `Def`.
    pub fn block_program(&self, fields: &[Type], variables: &[Type], output: BlockOutput) -> Option<BlockProgram> {
        let mut builder = Builder {
            fields,
            output,
            operations: Vec::new(),
            slots: vec![None; self.slots],
            result: None,
            returned: Mask::Nothing,
            returns_null: false,
        };
        for (place, &kind) in variables.iter().enumerate().filter(|(place, _)| self.reads_variable(*place)) {
            builder.slots[place] = Some(builder.typed(Operation::Variable(place), kind)?);
        }
        let unfinished = builder.steps(&self.body, Mask::All)?;
        let result = builder.result?;
        let may_be_null = unfinished != Mask::Nothing || builder.returns_null;
        let present = match builder.returned {
            Mask::Some(mask) if may_be_null => Some(mask),
            _ => None,
        };
        (output != BlockOutput::Bool || !may_be_null).then_some(BlockProgram {
            operations: builder.operations,
            result,
            present,
        })
    }
}

struct Builder<'a> {
    fields: &'a [Type],
    output: BlockOutput,
    operations: Vec<Operation>,
    slots: Vec<Option<Typed>>,
    result: Option<Register>,
    /// The documents for which a value was returned.
    returned: Mask,
    returns_null: bool,
}

#[derive(Clone, Copy)]
struct Typed {
    register: Register,
    kind: Type,
}

/// The documents that reach a part of the script.
#[derive(Clone, Copy, PartialEq)]
enum Mask {
    All,
    Some(Register),
    Nothing,
}

impl Builder<'_> {
    /// Returns the documents that have not returned by the end.
    fn steps(&mut self, steps: &[Step], mut mask: Mask) -> Option<Mask> {
        for step in steps {
            match step {
                _ if mask == Mask::Nothing => break,
                Step::Declare(slot, value) => self.slots[*slot] = Some(self.value(value, mask)?),
                Step::Evaluate(expr) => _ = self.value(expr, mask)?,
                Step::Return(value) => {
                    self.finish(value, mask)?;
                    mask = Mask::Nothing;
                }
                Step::If(branches, otherwise) => {
                    let mut continuing = Mask::Nothing;
                    for (condition, body) in branches {
                        let (_, chosen, rest) = self.split(condition, mask)?;
                        let after = self.steps(body, chosen)?;
                        (continuing, mask) = (self.union(continuing, after)?, rest);
                    }
                    let after = self.steps(otherwise, mask)?;
                    mask = self.union(continuing, after)?;
                }
                _ => return None,
            }
        }
        Some(mask)
    }

    /// Converts each returned value on its own, so the branches of a final conditional may differ in type.
    fn finish(&mut self, expr: &Expr, mask: Mask) -> Option<()> {
        let value = match &expr.node {
            Node::Conditional(parts) => {
                let (_, chosen, rest) = self.split(&parts[0], mask)?;
                return self.finish(&parts[1], chosen).and(self.finish(&parts[2], rest));
            }
            Node::Constant(Value::Null) => {
                self.returns_null = true;
                return Some(());
            }
            _ => self.value(expr, mask)?,
        };
        let converted = match (self.output, value.kind) {
            (BlockOutput::Real, _) => self.convert(value, Type::Double)?,
            (BlockOutput::Whole, _) => self.convert(value, Type::Long)?,
            (BlockOutput::OnlyWhole, Type::Int | Type::Long) | (BlockOutput::Bool, Type::Bool) => value.register,
            _ => return None,
        };
        self.result = Some(self.result.map_or(Some(converted), |earlier| self.select(mask, converted, earlier))?);
        self.returned = self.union(self.returned, mask)?;
        Some(())
    }

    fn value(&mut self, expr: &Expr, mask: Mask) -> Option<Typed> {
        match &expr.node {
            Node::Constant(value) => {
                let lane = match *value {
                    Value::Bool(value) => Lane(value.into()),
                    _ => value.whole().map_or(Lane::from_real(value.as_f64()?), Lane),
                };
                self.typed(Operation::Fill(lane), value.type_of())
            }
            Node::Slot(slot) => self.slots[*slot],
            Node::DocSize(field) if self.fields[*field] != Type::Def => {
                self.typed(Operation::Counts(*field), Type::Int)
            }
            Node::DocValue(field) => {
                let counts = self.push(Operation::Counts(*field))?;
                self.require_non_zero(counts, mask)?;
                self.typed(Operation::Firsts(*field), self.fields[*field])
            }
            Node::Arithmetic(operator, operands) => {
                let (left, right) = self.pair(operands, mask)?;
                self.arithmetic(*operator, left, right, mask)
            }
            Node::Compare(comparison, operands) => self.compare(*comparison, operands, mask),
            Node::Not(operand) => {
                let operand = self.boolean(operand, mask)?;
                self.typed(Operation::Unary(kernels::NOT, operand), Type::Bool)
            }
            Node::And(operands) | Node::Or(operands) => {
                let (left, holds, fails) = self.split(&operands[0], mask)?;
                let is_and = matches!(expr.node, Node::And(_));
                let right = self.boolean(&operands[1], if is_and { holds } else { fails })?;
                let register = self.logic(if is_and { Arithmetic::And } else { Arithmetic::Or }, left, right)?;
                Some(Typed { register, kind: Type::Bool })
            }
            Node::Conditional(parts) => {
                let (test, holds, fails) = self.split(&parts[0], mask)?;
                let (chosen, otherwise) = (self.value(&parts[1], holds)?, self.value(&parts[2], fails)?);
                self.merge(Mask::Some(test), chosen, otherwise)
            }
            Node::Cast(to, operand) | Node::Widen(to, operand) => {
                let value = self.value(operand, mask)?;
                let narrows = matches!(expr.node, Node::Widen(..)) && value.kind > *to;
                self.cast(value, *to).filter(|_| !narrows)
            }
            Node::UnaryMath(function, operand) => {
                let operand = self.double(operand, mask)?;
                self.typed(Operation::Unary(function.block, operand), Type::Double)
            }
            Node::BinaryMath(function, operands) => {
                let (left, right) = (self.double(&operands[0], mask)?, self.double(&operands[1], mask)?);
                self.typed(Operation::Binary(function.block, left, right), Type::Double)
            }
            Node::Member { target, getter: Some(getter), .. } => self.method(getter.name, target, mask),
            Node::Call { function, arguments, .. } if arguments.len() == 1 => {
                self.method(function.name, &arguments[0], mask)
            }
            Node::Assign(assignment) => self.assign(assignment, mask),
            _ => None,
        }
    }

    fn method(&mut self, name: &str, target: &Expr, mask: Mask) -> Option<Typed> {
        let value = self.value(target, mask)?;
        match (name, value.kind) {
            ("Math.round", _) => {
                let operand = self.cast(value, Type::Double)?.register;
                self.typed(Operation::Unary(kernels::ROUND, operand), Type::Long)
            }
            ("intValue", _) => self.cast(value, Type::Int),
            ("longValue", _) => self.cast(value, Type::Long),
            ("doubleValue", _) => self.cast(value, Type::Double),
            ("toInstant", Type::Date) => Some(value),
            ("toEpochMilli" | "getMillis", Type::Date) => Some(Typed { kind: Type::Long, ..value }),
            (_, Type::Date) => {
                let (_, part) = DATE_PARTS.iter().find(|(known, _)| *known == name)?;
                self.typed(Operation::DatePart(*part, value.register), Type::Int)
            }
            _ => None,
        }
    }

    fn assign(&mut self, assignment: &Assignment, mask: Mask) -> Option<Typed> {
        let Place::Slot(slot, declared) = assignment.place else { return None };
        let old = self.slots[slot].filter(|old| declared == old.kind || declared == Type::Def)?;
        let mut new = self.value(&assignment.value, mask)?;
        if let Some(operator) = assignment.operator {
            let result = self.arithmetic(operator, old, new, mask)?;
            new = self.cast(result, old.kind)?;
        }
        self.slots[slot] = Some(self.merge(mask, new, old)?);
        Some(if assignment.gives_old { old } else { new })
    }

    fn arithmetic(&mut self, operator: Arithmetic, left: Typed, right: Typed, mask: Mask) -> Option<Typed> {
        let common = operator.result_type(left.kind, right.kind)?;
        let (left, right) = (self.convert(left, common)?, self.convert(right, common)?);
        if operator.divides() && common.is_whole() {
            self.require_non_zero(right, mask)?;
        }
        self.typed(Operation::Binary(kernels::arithmetic(operator, common), left, right), common)
    }

    fn compare(&mut self, comparison: Comparison, operands: &[Expr; 2], mask: Mask) -> Option<Typed> {
        let (left, right) = self.pair(operands, mask)?;
        let are_booleans = comparison.is_equality() && left.kind == Type::Bool && right.kind == Type::Bool;
        let common = left.kind.promote(right.kind).or(are_booleans.then_some(Type::Bool))?;
        let (left, right) = (self.convert(left, common)?, self.convert(right, common)?);
        self.typed(Operation::Binary(kernels::comparison(comparison, common), left, right), Type::Bool)
    }

    fn pair(&mut self, operands: &[Expr; 2], mask: Mask) -> Option<(Typed, Typed)> {
        Some((self.value(&operands[0], mask)?, self.value(&operands[1], mask)?))
    }

    fn boolean(&mut self, expr: &Expr, mask: Mask) -> Option<Register> {
        self.value(expr, mask).filter(|value| value.kind == Type::Bool).map(|value| value.register)
    }

    fn double(&mut self, expr: &Expr, mask: Mask) -> Option<Register> {
        let value = self.value(expr, mask)?;
        self.cast(value, Type::Double).map(|value| value.register)
    }

    fn cast(&mut self, value: Typed, to: Type) -> Option<Typed> {
        let is_possible = value.kind == to || (value.kind.is_numeric() && (Type::Int..=Type::Double).contains(&to));
        Some(Typed { register: self.convert(value, to).filter(|_| is_possible && to != Type::Date)?, kind: to })
    }

    fn convert(&mut self, value: Typed, to: Type) -> Option<Register> {
        let Some(kernel) = kernels::cast(value.kind, to) else { return Some(value.register) };
        let Operation::Fill(constant) = self.operations[value.register] else {
            return self.push(Operation::Unary(kernel, value.register));
        };
        let mut converted = [constant];
        kernel(&[constant], &mut converted);
        self.push(Operation::Fill(converted[0]))
    }

    /// A condition, then the documents of `mask` for which it holds, and those for which it does not.
    fn split(&mut self, condition: &Expr, mask: Mask) -> Option<(Register, Mask, Mask)> {
        let test = self.boolean(condition, mask)?;
        Some(match mask {
            Mask::Some(mask) => {
                let holds = self.logic(Arithmetic::And, mask, test)?;
                (test, Mask::Some(holds), Mask::Some(self.logic(Arithmetic::Xor, mask, holds)?))
            }
            _ => (test, Mask::Some(test), Mask::Some(self.push(Operation::Unary(kernels::NOT, test))?)),
        })
    }

    fn union(&mut self, a: Mask, b: Mask) -> Option<Mask> {
        match (a, b) {
            (Mask::Some(a), Mask::Some(b)) => self.logic(Arithmetic::Or, a, b).map(Mask::Some),
            (Mask::Nothing, other) | (other, Mask::Nothing) => Some(other),
            _ => Some(Mask::All),
        }
    }

    fn logic(&mut self, operator: Arithmetic, a: Register, b: Register) -> Option<Register> {
        self.push(Operation::Binary(kernels::arithmetic(operator, Type::Bool), a, b))
    }

    fn merge(&mut self, mask: Mask, chosen: Typed, otherwise: Typed) -> Option<Typed> {
        let register = self.select(mask, chosen.register, otherwise.register)?;
        (mask == Mask::All || chosen.kind == otherwise.kind).then_some(Typed { register, ..chosen })
    }

    fn select(&mut self, mask: Mask, chosen: Register, otherwise: Register) -> Option<Register> {
        let Mask::Some(mask) = mask else { return Some(chosen) };
        self.push(Operation::Select { mask, chosen, otherwise })
    }

    fn require_non_zero(&mut self, value: Register, mask: Mask) -> Option<()> {
        if !matches!(self.operations[value], Operation::Fill(Lane(constant)) if constant != 0) {
            let mask = if let Mask::Some(mask) = mask { Some(mask) } else { None };
            self.push(Operation::RequireNonZero { value, mask })?;
        }
        Some(())
    }

    fn typed(&mut self, operation: Operation, kind: Type) -> Option<Typed> {
        let fits_a_lane = (Type::Int..=Type::Bool).contains(&kind) || kind == Type::Date;
        Some(Typed { register: self.push(operation).filter(|_| fits_a_lane)?, kind })
    }

    /// Loads each field and constant once.
    fn push(&mut self, operation: Operation) -> Option<Register> {
        let earlier = self.operations.iter().position(|earlier| match (*earlier, operation) {
            (Operation::Counts(a), Operation::Counts(b)) | (Operation::Firsts(a), Operation::Firsts(b)) => a == b,
            (Operation::Fill(a), Operation::Fill(b)) => a == b,
            _ => false,
        });
        earlier.or_else(|| {
            self.operations.push(operation);
            (self.operations.len() <= MAX_OPERATIONS).then(|| self.operations.len() - 1)
        })
    }
}
