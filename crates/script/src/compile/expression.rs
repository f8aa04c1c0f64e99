//! Operators, literals and assignments.

use super::{Compiler, constant, zero};
use crate::number::{Arithmetic, cast, widen};
use crate::program::{Assignment, Expr, Node, Place};
use crate::syntax::{Expression, Form};
use crate::value::{Type, Value};
use crate::{Error, Result, library};

impl<'a> Compiler<'a> {
    pub(super) fn expression(&mut self, written: &Expression<'a>) -> Result<Expr> {
        self.expressions += 1;
        let Expression { at, operands, .. } = written;
        let at = *at;
        match written.form {
            Form::Scalar(value) => Ok(constant(at, value)),
            Form::String(ref text) => Ok(constant(at, self.constants.intern(text)?)),
            Form::Name(name) => self.variable(at, name),
            Form::Member { name, null_safe } => self.member(at, &operands[0], name, null_safe),
            Form::Call { name, null_safe } => self.call(at, operands, name, null_safe),
            Form::Index => self.index(at, &operands[0], &operands[1]),
            Form::Assign { operator, gives_old } => self.assignment(at, operands, operator, gives_old),
            Form::Conditional => self.conditional(written, true),
            _ => {
                let operands = self.all(operands)?;
                self.operation(at, &written.form, operands)
            }
        }
    }

    pub(super) fn all(&mut self, written: &[Expression<'a>]) -> Result<Vec<Expr>> {
        let mut compiled = Vec::with_capacity(written.len());
        for each in written {
            compiled.push(self.expression(each)?);
        }
        Ok(compiled)
    }

    /// A value on its way into a variable of type `declared`.
    pub(super) fn assigned(&mut self, written: &Expression<'a>, declared: Type) -> Result<Expr> {
        let value = match written.form {
            Form::Conditional if declared == Type::Def => self.conditional(written, false)?,
            _ => self.expression(written)?,
        };
        let (at, from) = (value.at, value.static_type);
        let refusal = || Error::compile(at, format!("cannot assign [{}] to [{}]", from.name(), declared.name()));
        match value.node {
            _ if declared == Type::Def || declared == from => Ok(value),
            Node::Constant(given) if from != Type::Def => {
                Ok(constant(at, widen(given, declared).map_err(|_| refusal())?))
            }
            _ if from.is_numeric() && from > declared => Err(refusal()),
            _ => Ok(Expr { at, static_type: declared, node: Node::Widen(declared, Box::new(value)) }),
        }
    }

    fn operation(&mut self, at: usize, form: &Form, mut operands: Vec<Expr>) -> Result<Expr> {
        let (static_type, node) = match *form {
            Form::List => (Type::List, Node::List(operands)),
            Form::Map => (Type::Map, Node::Map(operands)),
            Form::New(class) => return library::call(at, &format!("new {class}"), operands, false),
            Form::NewArray(element) => {
                operands.push(constant(at, zero(element)));
                return library::call(at, "new []", operands, false);
            }
            Form::Negate | Form::Plus | Form::Complement => {
                let (operator, operand) = match form {
                    Form::Negate => (Arithmetic::Multiply, -1),
                    Form::Plus => (Arithmetic::Multiply, 1),
                    _ => (Arithmetic::Xor, -1),
                };
                operands.push(constant(at, Value::Int(operand)));
                return arithmetic(at, operator, boxed(at, operands)?);
            }
            Form::Arithmetic(operator) => return arithmetic(at, operator, boxed(at, operands)?),
            Form::Cast(to) => return self.cast(at, to, *single(at, operands)?),
            Form::InstanceOf(tested) => (Type::Bool, Node::InstanceOf(tested, single(at, operands)?)),
            Form::Not => (Type::Bool, Node::Not(single(at, operands)?)),
            Form::Compare(comparison) => (Type::Bool, Node::Compare(comparison, boxed(at, operands)?)),
            Form::And => (Type::Bool, Node::And(boxed(at, operands)?)),
            Form::Or => (Type::Bool, Node::Or(boxed(at, operands)?)),
            _ => (Type::Def, Node::Elvis(boxed(at, operands)?)),
        };
        Ok(Expr { at, static_type, node })
    }

    fn cast(&mut self, at: usize, to: Type, value: Expr) -> Result<Expr> {
        if let (Type::Char, Node::Constant(Value::Str(text))) = (to, &value.node)
            && let [unit] = self.constants.str(*text).encode_utf16().collect::<Vec<_>>()[..]
        {
            return Ok(constant(at, Value::Char(unit)));
        }
        let node = match value.node {
            _ if to == Type::Def => value.node,
            Node::Constant(given) if let Ok(result) = cast(given, to) => Node::Constant(result),
            _ => Node::Cast(to, Box::new(value)),
        };
        Ok(Expr { at, static_type: to, node })
    }

    /// Branches that are numbers of known types are promoted to one type, except on their way into a `def`.
    fn conditional(&mut self, written: &Expression<'a>, promotes: bool) -> Result<Expr> {
        let test = self.condition(&written.operands[0])?;
        let [mut chosen, mut otherwise] =
            [self.expression(&written.operands[1])?, self.expression(&written.operands[2])?];
        let mut static_type = if chosen.static_type == otherwise.static_type { chosen.static_type } else { Type::Def };
        if let Some(common) = chosen.static_type.promote(otherwise.static_type)
            && promotes
            && static_type == Type::Def
        {
            (chosen, otherwise) = (self.cast(chosen.at, common, chosen)?, self.cast(otherwise.at, common, otherwise)?);
            static_type = common;
        }
        Ok(Expr { at: written.at, static_type, node: Node::Conditional(Box::new([test, chosen, otherwise])) })
    }

    fn assignment(
        &mut self,
        at: usize,
        operands: &[Expression<'a>],
        operator: Option<Arithmetic>,
        gives_old: bool,
    ) -> Result<Expr> {
        let target = self.expression(&operands[0])?;
        let static_type = target.static_type;
        let place = match target.node {
            Node::Slot(slot) => Place::Slot(slot, static_type),
            Node::Member { target, key, null_safe: false, .. } => Place::Element(*target, constant(at, key)),
            Node::Index(parts) => {
                let [target, key] = *parts;
                Place::Element(target, key)
            }
            _ => return Err(Error::compile(at, "this cannot be assigned to; [params] and [doc] are read-only")),
        };
        let value = match operator {
            Some(_) => self.expression(&operands[1])?,
            None => self.assigned(&operands[1], static_type)?,
        };
        Ok(Expr { at, static_type, node: Node::Assign(Box::new(Assignment { place, operator, value, gives_old })) })
    }
}

fn arithmetic(at: usize, operator: Arithmetic, operands: Box<[Expr; 2]>) -> Result<Expr> {
    let [left, right] = [operands[0].static_type, operands[1].static_type];
    if operator == Arithmetic::Add && (left == Type::String || right == Type::String) {
        return Ok(Expr { at, static_type: Type::String, node: Node::Concatenate(operands) });
    }
    let static_type = match operator.result_type(left, right) {
        Some(common) => common,
        None if left == Type::Def || right == Type::Def => Type::Def,
        None => {
            let reason = format!("this operator cannot be applied to [{}] and [{}]", left.name(), right.name());
            return Err(Error::compile(at, reason));
        }
    };
    Ok(Expr { at, static_type, node: Node::Arithmetic(operator, operands) })
}

pub(crate) fn boxed<const N: usize>(at: usize, operands: Vec<Expr>) -> Result<Box<[Expr; N]>> {
    operands.try_into().map_err(|_| Error::compile(at, format!("this takes {N} arguments")))
}

pub(crate) fn single(at: usize, operands: Vec<Expr>) -> Result<Box<Expr>> {
    let [operand] = *boxed(at, operands)?;
    Ok(Box::new(operand))
}
