//! Names, members and calls. Constant parameters and the usual uses of `doc` are resolved here, once.

use super::{Compiler, constant};
use crate::number::Comparison;
use crate::program::{Expr, Node};
use crate::syntax::{Expression, Form};
use crate::value::{Type, Value};
use crate::{Error, Result, library};

impl<'a> Compiler<'a> {
    pub(super) fn variable(&mut self, at: usize, name: &str) -> Result<Expr> {
        if let Some(&(slot, static_type)) = self.variables.get(name) {
            return Ok(self.slot(at, slot, static_type));
        }
        match name {
            "params" if self.context.varying_params.is_empty() => Ok(dynamic(at, Node::Constant(self.params))),
            "params" => self.all_params(at),
            "doc" if self.context.has_doc => Err(Error::compile(at, "[doc] needs a field, as in doc['price']")),
            _ => Err(Error::compile(at, format!("cannot resolve symbol [{name}]"))),
        }
    }

    pub(super) fn member(&mut self, at: usize, target: &Expression<'a>, name: &str, null_safe: bool) -> Result<Expr> {
        if let Some(class) = self.class(target) {
            if (class, name) == ("DateTimeFormatter", "ISO_LOCAL_DATE") {
                let pattern = constant(at, self.constants.intern("uuuu-MM-dd")?);
                return library::call(at, "DateTimeFormatter.ofPattern", vec![pattern], false);
            }
            let value = library::constant(class, name);
            let unknown = || Error::compile(at, format!("[{class}.{name}] is not supported"));
            return value.map(|value| constant(at, value)).ok_or_else(unknown);
        }
        let key = self.constants.intern(name)?;
        if let Some(entry) = self.entry(at, target, key)? {
            return Ok(entry);
        }
        let getter = library::getter(name);
        let target = self.expression(target)?;
        if let (Node::DocValues(field), Some(getter)) = (&target.node, getter)
            && let Some(direct) = doc_method(at, *field, getter.name)
        {
            return Ok(direct);
        }
        Ok(dynamic(at, Node::Member { target: Box::new(target), key, getter, null_safe }))
    }

    pub(super) fn index(&mut self, at: usize, target: &Expression<'a>, key: &Expression<'a>) -> Result<Expr> {
        let key = self.expression(key)?;
        self.element(at, target, key)
    }

    pub(super) fn call(&mut self, at: usize, operands: &[Expression<'a>], name: &str, null_safe: bool) -> Result<Expr> {
        let (target, mut arguments) = (&operands[0], self.all(&operands[1..])?);
        if let Some(class) = self.class(target) {
            return library::call(at, &format!("{class}.{name}"), arguments, false);
        }
        let takes_key = arguments.len() == 1;
        if name == "get"
            && (self.is_doc(target) || is_named(target, "params"))
            && let Some(key) = arguments.pop_if(|_| takes_key)
        {
            return self.element(at, target, key);
        }
        if name == "containsKey"
            && self.is_doc(target)
            && let Some(key) = arguments.pop_if(|_| takes_key)
        {
            self.named_field(&key);
            return Ok(Expr { at, static_type: Type::Bool, node: Node::DocContains(Box::new(key)) });
        }
        let target = self.expression(target)?;
        if let Node::DocValues(field) = target.node {
            if let Some(direct) = doc_method(at, field, name).filter(|_| arguments.is_empty()) {
                return Ok(direct);
            }
            if let Some(index) = arguments.pop_if(|_| takes_key && name == "get") {
                return Ok(dynamic(at, Node::DocValueAt(field, Box::new(index))));
            }
        }
        let is_dynamic = target.static_type == Type::Def || null_safe;
        arguments.insert(0, target);
        let call = library::call(at, name, arguments, null_safe)?;
        Ok(if is_dynamic { dynamic(at, call.node) } else { call })
    }

    fn element(&mut self, at: usize, target: &Expression<'a>, key: Expr) -> Result<Expr> {
        if let Node::Constant(key @ Value::Str(_)) = key.node
            && let Some(entry) = self.entry(at, target, key)?
        {
            return Ok(entry);
        }
        if self.is_doc(target) {
            self.computes_fields = true;
            return Ok(dynamic(at, Node::ComputedDocValues(Box::new(key))));
        }
        let target = self.expression(target)?;
        Ok(match target.node {
            Node::DocValues(field) => dynamic(at, Node::DocValueAt(field, Box::new(key))),
            _ => dynamic(at, Node::Index(Box::new([target, key]))),
        })
    }

    /// The entry of `doc` or `params` with a constant key, if `target` is one of them.
    fn entry(&mut self, at: usize, target: &Expression, key: Value) -> Result<Option<Expr>> {
        let name = self.constants.str(key.text()?).to_owned();
        if self.is_doc(target) {
            return Ok(Some(dynamic(at, Node::DocValues(self.field(name)))));
        }
        if !is_named(target, "params") {
            return Ok(None);
        }
        if let Some(place) = self.context.varying_params.iter().position(|varying| *varying == name) {
            return Ok(Some(self.slot(at, self.context.variables.len() + place, Type::Def)));
        }
        match self.constants.get(self.params.map()?, key)? {
            None if self.context.has_doc && matches!(&*name, "_source" | "_fields" | "doc" | "_doc") => {
                Err(Error::compile(at, format!("[params.{name}] is not supported; read fields with doc['name']")))
            }
            value => Ok(Some(dynamic(at, Node::Constant(value.unwrap_or(Value::Null))))),
        }
    }

    fn named_field(&mut self, name: &Expr) {
        match name.node {
            Node::Constant(Value::Str(text)) => _ = self.field(self.constants.str(text).to_owned()),
            _ => self.computes_fields = true,
        }
    }

    /// `params` as a map that is built anew in each run.
    fn all_params(&mut self, at: usize) -> Result<Expr> {
        const MAX_EXPRESSIONS: usize = 50_000;
        let fixed = self.constants.table(self.params.map()?).entries();
        if self.expressions + 2 * (fixed.len() + self.context.varying_params.len()) > MAX_EXPRESSIONS {
            return Err(Error::compile(at, "[params] is too large to use whole; read its entries by name"));
        }
        let mut parts: Vec<Expr> =
            fixed.iter().flat_map(|&(key, value)| [constant(at, key), constant(at, value)]).collect();
        for (place, name) in self.context.varying_params.iter().enumerate() {
            parts.push(constant(at, self.constants.intern(name)?));
            parts.push(self.slot(at, self.context.variables.len() + place, Type::Def));
        }
        self.expressions += parts.len();
        Ok(dynamic(at, Node::Map(parts)))
    }

    fn slot(&mut self, at: usize, slot: usize, static_type: Type) -> Expr {
        if let Some(is_read) = self.read_inputs.get_mut(slot) {
            *is_read = true;
        }
        Expr { at, static_type, node: Node::Slot(slot) }
    }

    fn is_doc(&self, target: &Expression) -> bool {
        self.context.has_doc && is_named(target, "doc")
    }

    fn class(&self, target: &Expression<'a>) -> Option<&'a str> {
        let Form::Name(name) = target.form else { return None };
        (name.starts_with(char::is_uppercase) && !self.variables.contains_key(name)).then_some(name)
    }
}

fn is_named(target: &Expression, name: &str) -> bool {
    matches!(target.form, Form::Name(found) if found == name)
}

fn dynamic(at: usize, node: Node) -> Expr {
    Expr { at, static_type: Type::Def, node }
}

/// A method of `doc['f']` that needs no list of the values.
fn doc_method(at: usize, field: usize, method: &str) -> Option<Expr> {
    let size = dynamic(at, Node::DocSize(field));
    let first = dynamic(at, Node::DocValue(field));
    Some(match method {
        "getValue" => first,
        "getValues" => dynamic(at, Node::DocValues(field)),
        "size" | "getLength" => size,
        "isEmpty" => dynamic(at, Node::Compare(Comparison::Equal, Box::new([size, constant(at, Value::Int(0))]))),
        "getLat" | "getLon" => library::call(at, method, vec![first], false).ok()?,
        _ => return None,
    })
}
