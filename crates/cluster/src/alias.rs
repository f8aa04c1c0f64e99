//! Aliases: further names for indices, which may filter and route.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use shardfold_model::json::{Object, single_entry};
use shardfold_model::pattern::glob_matches;
use shardfold_model::query::Query;
use shardfold_model::{Error, ErrorKind, Result};

use crate::index::name_fault;
use crate::{IndexMetadata, IndicesOptions, Metadata, Right, Rights, check_system_access};

/// Serialises as the JSON of `GET _alias`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Alias {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index_routing: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search_routing: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_write_index: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_hidden: Option<bool>,
}

/// One of the `actions` of `POST _aliases`. `indices` is an index expression.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum AliasAction {
    Add { indices: String, names: Vec<String>, alias: Alias },
    Remove { indices: String, patterns: Vec<String>, must_exist: Option<bool> },
    RemoveIndex { indices: String },
}

/// Actions that are applied together, with the rights of whoever asked for them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct AliasChange {
    pub actions: Vec<AliasAction>,
    pub rights: Rights,
}

impl Alias {
    /// Consumes the options of an alias.
    pub fn parse(options: &mut Object) -> Result<Self> {
        let filter = options.optional::<&Map<_, _>>("filter")?.filter(|filter| !filter.is_empty());
        let filter = filter.cloned().map(Value::Object);
        filter.as_ref().map(Query::parse).transpose()?;
        let routing: Option<String> = options.optional("routing")?;
        let mut routing_of = |key| Ok::<_, Error>(options.optional(key)?.or(routing.clone()).filter(|r| !r.is_empty()));
        let (index_routing, search_routing) = (routing_of("index_routing")?, routing_of("search_routing")?);
        if index_routing.as_ref().is_some_and(|routing| routing.contains(',')) {
            return Err(Error::illegal_argument("an alias's [index_routing] must be a single value"));
        }
        let (is_write_index, is_hidden) = (options.optional("is_write_index")?, options.optional("is_hidden")?);
        Ok(Self { filter, index_routing, search_routing, is_write_index, is_hidden })
    }

    pub(crate) fn parse_all(aliases: &Map<String, Value>) -> Result<BTreeMap<String, Self>> {
        let parse_one = |(name, json): (&String, &Value)| {
            let mut options = Object::new(name, json)?;
            let alias = Self::parse(&mut options)?;
            options.finish()?;
            Ok((name.clone(), alias))
        };
        aliases.iter().map(parse_one).collect()
    }
}

impl AliasAction {
    pub fn parse(json: &Value) -> Result<Self> {
        let (verb, options) = single_entry("actions", json)?;
        let mut options = Object::new(verb, options)?;
        let indices = one_or_many(&mut options, "index", "indices")?.join(",");
        let action = match verb {
            "add" => {
                let names = one_or_many(&mut options, "alias", "aliases")?;
                Self::Add { indices, names, alias: Alias::parse(&mut options)? }
            }
            "remove" => {
                let patterns = one_or_many(&mut options, "alias", "aliases")?;
                Self::Remove { indices, patterns, must_exist: options.optional("must_exist")? }
            }
            "remove_index" => Self::RemoveIndex { indices },
            _ => return Err(Error::parsing(format!("[{verb}] is not one of [add, remove, remove_index]"))),
        };
        options.finish()?;
        Ok(action)
    }

    pub fn added_names(&self) -> &[String] {
        if let Self::Add { names, .. } = self { names } else { &[] }
    }
}

impl Metadata {
    /// The indices behind an alias.
    pub fn aliased(&self, name: &str) -> impl Iterator<Item = (&Arc<IndexMetadata>, &Alias)> {
        self.indices.values().filter_map(move |index| Some((index, index.aliases.get(name)?)))
    }

    /// Only the outcome of all the actions has to be valid, so an alias can replace an index or change its write index.
    pub fn change_aliases(&mut self, AliasChange { actions, rights }: &AliasChange) -> Result<()> {
        let before = self.clone();
        let options = IndicesOptions {
            allow_no_indices: false,
            follow_aliases: false,
            rights: rights.clone(),
            need: Right::Admin,
            ..Default::default()
        };
        let names_of = |expression: &str| -> Result<Vec<String>> {
            Ok(before.resolve(expression, &options)?.iter().map(|target| target.index.name().to_owned()).collect())
        };
        let (mut missing, mut did_something) = (Vec::new(), false);
        for action in actions {
            match action {
                AliasAction::Add { indices, names, alias } => {
                    // An alias takes the writes to its name, so the name must be the caller's too.
                    names.iter().try_for_each(|name| rights.check(Right::Admin, name))?;
                    for index in names_of(indices)? {
                        self.index_mut(&index)?.aliases.extend(names.iter().map(|name| (name.clone(), alias.clone())));
                    }
                    did_something = true;
                }
                AliasAction::Remove { indices, patterns, must_exist } => {
                    let indices = names_of(indices)?;
                    for pattern in patterns {
                        match (self.remove_aliases(&indices, pattern), must_exist) {
                            (true, _) | (false, Some(false)) => did_something = true,
                            (false, Some(true)) => return Err(aliases_missing(pattern)),
                            (false, None) => missing.push(pattern.as_str()),
                        }
                    }
                }
                AliasAction::RemoveIndex { indices } => {
                    self.settings.check_deletable(indices)?;
                    names_of(indices)?.iter().try_for_each(|index| self.remove_index(index))?;
                    did_something = true;
                }
            }
        }
        if !did_something {
            return Err(aliases_missing(&missing.join(", ")));
        }
        actions.iter().flat_map(AliasAction::added_names).try_for_each(|name| self.check_alias(name))
    }

    pub(crate) fn check_alias(&self, name: &str) -> Result<()> {
        check_system_access(name, false)?;
        let taken = self.indices.contains_key(name).then_some("an index has the same name");
        if let Some(fault) = name_fault(name).or(taken) {
            return Err(Error::new(ErrorKind::InvalidAliasName, format!("Invalid alias name [{name}], {fault}")));
        }
        if self.aliased(name).filter(|(_, alias)| alias.is_write_index == Some(true)).count() > 1 {
            let reason = format!("alias [{name}] has more than one write index; set [is_write_index] on only one");
            return Err(Error::illegal_argument(reason));
        }
        Ok(())
    }

    /// Whether any alias fitted the pattern.
    fn remove_aliases(&mut self, indices: &[String], pattern: &str) -> bool {
        let fits = |name: &String| pattern == "_all" || glob_matches(pattern, name);
        let mut removed = false;
        for name in indices {
            if let Some(index) = self.indices.get_mut(name).filter(|index| index.aliases.keys().any(fits)) {
                Arc::make_mut(index).aliases.retain(|name, _| !fits(name));
                removed = true;
            }
        }
        removed
    }
}

fn one_or_many(options: &mut Object, one: &'static str, many: &'static str) -> Result<Vec<String>> {
    let names = [options.or::<Vec<String>>(one, Vec::new())?, options.or(many, Vec::new())?].concat();
    if names.is_empty() || names.iter().any(String::is_empty) {
        let reason = format!("[{}] requires [{one}] or [{many}], which can't be empty", options.name());
        return Err(Error::new(ErrorKind::Validation, reason));
    }
    Ok(names)
}

fn aliases_missing(names: &str) -> Error {
    Error::new(ErrorKind::AliasNotFound, format!("aliases [{names}] missing"))
}
