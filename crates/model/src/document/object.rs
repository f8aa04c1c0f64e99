//! Reads objects key by key, straight from serde's stream.

use std::borrow::Cow;
use std::fmt;

use hashbrown::HashSet;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use smallvec::{SmallVec, smallvec};

use super::reader::{Reader, Strictness, Unmapped};
use crate::mapping::layout::{Dynamic, Node, Scope};
use crate::mapping::{child_path, mapper_error};
use crate::raw::Key;
use crate::{Error, ErrorKind, Result};

/// Whether a value is on its way to the target of a `copy_to`, from where it is not copied again.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Source,
    Copy,
}

impl<'a> Reader<'a> {
    /// Reads `json` as the value of the object `scope`.
    pub fn object_text(&mut self, scope: &'a Scope, json: &'a str) -> Result<()> {
        let mut deserializer = serde_json::Deserializer::from_str(json);
        let outcome =
            ObjectValue { reader: self, scope }.deserialize(&mut deserializer).and_then(|()| deserializer.end());
        outcome.map_err(|error| self.failure.take().unwrap_or_else(|| error.into()))
    }

    /// The slow path, for a key that is not among the children of `scope` as it stands, such as `a.b.c`.
    pub fn follow(&mut self, mut scope: &'a Scope, key: &str, value: &'a RawValue, origin: Origin) -> Result<()> {
        let mut rest = key;
        while !scope.disabled {
            let name;
            (name, rest) = rest.split_once('.').filter(|_| !scope.flat).unwrap_or((rest, ""));
            let is_last = rest.is_empty();
            let Some((_, node)) = scope.children.get(name) else {
                return self.unknown_key(scope, name, is_last.then_some(value));
            };
            self.scattered = true;
            scope = match node {
                _ if is_last => return self.node(scope, name, node, value, origin),
                Node::Object(inner) if !inner.nested || self.is_open(inner) => inner,
                _ => {
                    let blocker = child_path(&scope.path, name);
                    return self.refuse(mapper_error(format!(
                        "Cannot add a value for field [{key}], since [{blocker}] is not mapped as a plain object"
                    )));
                }
            };
        }
        Ok(())
    }

    #[inline]
    fn node(&mut self, parent: &Scope, name: &str, node: &'a Node, value: &'a RawValue, origin: Origin) -> Result<()> {
        match node {
            Node::Leaf(leaf) => self.leaf(leaf, value, origin),
            Node::Object(scope) => self.object_text(scope, value.get()),
            Node::Join => self.join(value).or_else(|error| self.refuse(error)),
            Node::DocCount => self.doc_count(value).or_else(|error| self.refuse(error)),
            Node::ReadOnly(what) => self.refuse(mapper_error(format!(
                "Field [{}] is {what} and cannot be added inside a document",
                child_path(&parent.path, name)
            ))),
        }
    }

    fn unknown_key(&mut self, parent: &'a Scope, name: &str, value: Option<&'a RawValue>) -> Result<()> {
        let is_empty = |value: &RawValue| value.get().bytes().all(|byte| b"[],nul \t\r\n".contains(&byte));
        match parent.dynamic {
            _ if self.strictness == Strictness::Skip => {}
            Dynamic::Refuse => {
                let within = if parent.path.is_empty() { "_doc" } else { &parent.path };
                return Err(Error::new(
                    ErrorKind::StrictMapping,
                    format!("mapping set to strict, dynamic introduction of [{name}] within [{within}] is not allowed"),
                ));
            }
            Dynamic::Add if name.trim().is_empty() => {
                return Err(mapper_error(
                    "failed to parse: field name cannot contain only the character [.], be empty, or have an empty part between dots",
                ));
            }
            Dynamic::Add if !value.is_some_and(is_empty) => {
                self.unmapped.push(Unmapped { parent, name: name.to_owned(), value });
            }
            Dynamic::Add | Dynamic::Ignore => {}
        }
        Ok(())
    }

    /// Carries one of our errors through serde.
    #[inline]
    fn carry<T, E: de::Error>(&mut self, outcome: Result<T>) -> Result<T, E> {
        outcome.map_err(|error| {
            self.failure = Some(error);
            E::custom("refused")
        })
    }
}

/// The value of an object field: an object, null, or an array of those.
struct ObjectValue<'r, 'a> {
    reader: &'r mut Reader<'a>,
    scope: &'a Scope,
}

impl ObjectValue<'_, '_> {
    fn scalar<E: de::Error>(self) -> Result<(), E> {
        let outcome = self.reader.refuse(mapper_error(format!(
            "object mapping for [{0}] tried to parse field [{0}] as object, but found a concrete value",
            self.scope.path
        )));
        self.reader.carry(outcome)
    }
}

impl<'a> DeserializeSeed<'a> for ObjectValue<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<(), D::Error> {
        match self.scope.disabled {
            true => deserializer.deserialize_ignored_any(IgnoredAny).map(drop),
            false => deserializer.deserialize_any(self),
        }
    }
}

impl<'a> Visitor<'a> for ObjectValue<'_, 'a> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
        let Self { reader, scope } = self;
        if scope.nested {
            let outcome = reader.open_nested(scope);
            reader.carry(outcome)?;
        }
        let mut seen = SeenKeys { mapped: smallvec![0; scope.children.len().div_ceil(64)], others: None };
        while let Some(Key(key)) = map.next_key()? {
            let child = scope.children.get(&*key);
            if !seen.insert(child.map(|(number, _)| *number), || key.clone()) {
                reader.scattered = true;
                let outcome = reader.refuse(mapper_error(format!("failed to parse: Duplicate field '{key}'")));
                reader.carry(outcome)?;
            }
            let outcome = match child {
                Some((_, Node::Object(scope))) => Ok(map.next_value_seed(ObjectValue { reader, scope })?),
                Some((_, node)) => reader.node(scope, &key, node, map.next_value()?, Origin::Source),
                None => reader.follow(scope, &key, map.next_value()?, Origin::Source),
            };
            reader.carry(outcome)?;
        }
        if scope.nested {
            reader.close_nested();
        }
        Ok(())
    }

    fn visit_seq<S: SeqAccess<'a>>(self, mut items: S) -> Result<(), S::Error> {
        let Self { reader, scope } = self;
        let outcome = reader.enter_array();
        if !reader.carry(outcome)? {
            return IgnoredAny.visit_seq(items).map(drop);
        }
        reader.scattered |= !scope.nested;
        while items.next_element_seed(ObjectValue { reader, scope })?.is_some() {}
        reader.leave_array();
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: de::Error>(self, _: bool) -> Result<(), E> {
        self.scalar()
    }

    fn visit_i64<E: de::Error>(self, _: i64) -> Result<(), E> {
        self.scalar()
    }

    fn visit_u64<E: de::Error>(self, _: u64) -> Result<(), E> {
        self.scalar()
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<(), E> {
        self.scalar()
    }

    fn visit_str<E: de::Error>(self, _: &str) -> Result<(), E> {
        self.scalar()
    }
}

/// Finds the duplicate keys of one object, at the cost of a bit for each mapped key.
struct SeenKeys<'a> {
    mapped: SmallVec<[u64; 4]>,
    others: Option<HashSet<Cow<'a, str>>>,
}

impl<'a> SeenKeys<'a> {
    /// Whether the key is new.
    #[inline]
    fn insert(&mut self, number: Option<usize>, key: impl FnOnce() -> Cow<'a, str>) -> bool {
        let Some(number) = number else { return self.others.get_or_insert_default().insert(key()) };
        let (word, bit) = (&mut self.mapped[number / 64], 1 << (number % 64));
        let is_new = *word & bit == 0;
        *word |= bit;
        is_new
    }
}
