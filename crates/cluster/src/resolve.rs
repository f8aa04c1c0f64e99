//! Turns what a request calls its indices (`logs-*,-logs-old`, an alias, `_all`) into indices.
//!
//! Rights are held on indices, so a wildcard or an alias leads only to those on which the caller has the right.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};
use shardfold_model::json::choose;
use shardfold_model::pattern::glob_matches;
use shardfold_model::{Error, ErrorKind, Result};

use crate::metadata::index_not_found;
use crate::{Alias, IndexMetadata, Metadata, Right, Rights, check_system_access};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct IndicesOptions {
    pub ignore_unavailable: bool,
    pub allow_no_indices: bool,
    /// Whether wildcards match at all: every index is open.
    pub expand_open: bool,
    pub expand_hidden: bool,
    /// False for requests that must name indices themselves, such as a deletion.
    pub follow_aliases: bool,
    /// Whether system indices may be named. No wildcard matches them.
    pub system: bool,
    pub rights: Rights,
    /// What the caller must have on each index.
    pub need: Right,
}

/// An index that a request reads, and how the aliases that led to it confine the request.
#[derive(Debug, Clone)]
pub struct Target {
    pub index: Arc<IndexMetadata>,
    /// The query that visible documents match.
    pub filter: Option<Value>,
    /// The routing values whose shards are searched.
    pub routing: Option<BTreeSet<String>>,
}

/// The ways to one index: directly (`None`) or through aliases.
type Ways<'a> = BTreeSet<Option<&'a str>>;

impl Default for IndicesOptions {
    fn default() -> Self {
        Self {
            ignore_unavailable: false,
            allow_no_indices: true,
            expand_open: true,
            expand_hidden: false,
            follow_aliases: true,
            system: false,
            rights: Rights::default(),
            need: Right::Read,
        }
    }
}

impl IndicesOptions {
    /// Applies the states that `expand_wildcards` lists.
    pub fn expand_wildcards<'a>(&mut self, states: impl IntoIterator<Item = &'a str>) -> Result<()> {
        const OPEN_AND_HIDDEN: &[(&str, (bool, bool))] = &[
            ("open", (true, false)),
            ("hidden", (false, true)),
            ("all", (true, true)),
            ("closed", (false, false)),
            ("none", (false, false)),
        ];
        (self.expand_open, self.expand_hidden) = (false, false);
        for state in states {
            let (open, hidden) = choose(state, OPEN_AND_HIDDEN)?;
            self.expand_open |= open;
            self.expand_hidden |= hidden;
        }
        Ok(())
    }

    fn allows(&self, index: &str) -> bool {
        self.rights.allows(self.need, index)
    }
}

impl Metadata {
    /// The indices of a comma-separated expression, each once and in the order of their names. An empty expression
    /// means all.
    pub fn resolve(&self, expression: &str, options: &IndicesOptions) -> Result<Vec<Target>> {
        let expression = if matches!(expression, "" | "_all") { "*" } else { expression };
        let mut found = BTreeMap::<&str, Ways>::new();
        let mut after_wildcard = false;
        for part in expression.split(',').filter(|part| !part.is_empty()) {
            if let Some(excluded) = part.strip_prefix('-').filter(|_| after_wildcard) {
                found.retain(|index, ways| {
                    ways.retain(|way| !way.is_some_and(|alias| glob_matches(excluded, alias)));
                    !ways.is_empty() && !glob_matches(excluded, index)
                });
                continue;
            }
            let is_wildcard = part.contains('*');
            after_wildcard |= is_wildcard;
            let matches = if is_wildcard { self.expand(part, options) } else { self.look_up(part, options)? };
            if is_wildcard && matches.is_empty() && !options.allow_no_indices {
                return Err(index_not_found(part));
            }
            for (index, way) in matches {
                found.entry(index).or_default().insert(way);
            }
        }
        if found.is_empty() && !options.allow_no_indices {
            return Err(index_not_found(expression));
        }
        found.into_iter().map(|(name, ways)| Ok(Target::new(self.index(name)?, &ways))).collect()
    }

    /// The one index that `name` stands for when a document is read.
    pub fn read_target(&self, name: &str, rights: &Rights) -> Result<(&Arc<IndexMetadata>, Option<&Alias>)> {
        if let Some(index) = self.indices.get(name) {
            return rights.check(Right::Read, name).map(|()| (index, None));
        }
        let readable = self.aliased(name).filter(|(index, _)| rights.allows(Right::Read, index.name()));
        match readable.collect::<Vec<_>>()[..] {
            [] => rights.check(Right::Read, name).and(Err(index_not_found(name))),
            [(index, alias)] => Ok((index, Some(alias))),
            ref several => {
                let names: Vec<&str> = several.iter().map(|(index, _)| index.name()).collect();
                let names = names.join(", ");
                Err(Error::illegal_argument(format!(
                    "alias [{name}] has more than one index associated with it [{names}]; name one of them instead"
                )))
            }
        }
    }

    /// The index that takes the writes to `name`, or `None` if there is no such index or alias.
    pub fn write_target(&self, name: &str, rights: &Rights) -> Result<Option<(&Arc<IndexMetadata>, Option<&Alias>)>> {
        if let Some(index) = self.indices.get(name) {
            return rights.check(Right::Write, name).map(|()| Some((index, None)));
        }
        let is_writable = |index: &IndexMetadata| rights.allows(Right::Write, index.name());
        let members: Vec<_> = self.aliased(name).collect();
        match members.iter().find(|(_, alias)| alias.is_write_index.unwrap_or(members.len() == 1)) {
            Some((index, alias)) if is_writable(index) => Ok(Some((index, Some(alias)))),
            None if members.is_empty() => rights.check(Right::Write, name).map(|()| None),
            None if members.iter().any(|(index, _)| is_writable(index)) => Err(Error::illegal_argument(format!(
                "no write index is defined for alias [{name}]; set [is_write_index] on one of its indices"
            ))),
            _ => Err(rights.refusal(Right::Write, name)),
        }
    }

    fn look_up<'a>(&'a self, name: &'a str, options: &IndicesOptions) -> Result<Vec<(&'a str, Option<&'a str>)>> {
        check_system_access(name, options.system)?;
        if self.indices.contains_key(name) && options.allows(name) {
            return Ok(vec![(name, None)]);
        }
        let invalid = |reason: String| Err(Error::new(ErrorKind::InvalidIndexName, reason).in_index(name));
        if name.starts_with('_') {
            return invalid(format!("[{name}] is not a supported endpoint, and an index name must not start with '_'"));
        }
        if name.starts_with('<') {
            return invalid(format!("date math in index names is not supported; spell out [{name}] or use a wildcard"));
        }
        let members = self.aliased(name).map(|(index, _)| (index.name(), Some(name)));
        let members: Vec<_> = members.filter(|(index, _)| options.allows(index)).collect();
        match members.is_empty() {
            false if options.follow_aliases => Ok(members),
            _ if options.ignore_unavailable => Ok(Vec::new()),
            true => options.rights.check(options.need, name).and(Err(index_not_found(name))),
            false => Err(Error::illegal_argument(format!("[{name}] is an alias; name its indices instead"))),
        }
    }

    fn expand(&self, pattern: &str, options: &IndicesOptions) -> Vec<(&str, Option<&str>)> {
        let shows_hidden = options.expand_hidden || pattern.starts_with('.');
        let mut matches = Vec::new();
        let is_visible = |index: &IndexMetadata| !index.definition.is_system() && options.allows(index.name());
        for (name, index) in self.indices.iter().filter(|(_, index)| options.expand_open && is_visible(index)) {
            if glob_matches(pattern, name) && (shows_hidden || !index.settings.hidden()) {
                matches.push((name.as_str(), None));
            }
            for (alias_name, alias) in index.aliases.iter().filter(|_| options.follow_aliases) {
                if glob_matches(pattern, alias_name) && (shows_hidden || alias.is_hidden != Some(true)) {
                    matches.push((name.as_str(), Some(alias_name.as_str())));
                }
            }
        }
        matches
    }
}

impl Target {
    /// The request sees whatever any of the ways shows.
    fn new(index: &Arc<IndexMetadata>, ways: &Ways) -> Self {
        let aliases = || ways.iter().map(|way| index.aliases.get((*way)?));
        let filters: Option<Vec<&Value>> = aliases().map(|alias| alias?.filter.as_ref()).collect();
        let routings: Option<Vec<&str>> = aliases().map(|alias| alias?.search_routing.as_deref()).collect();
        Self {
            index: index.clone(),
            filter: filters.map(|filters| match filters[..] {
                [only] => only.clone(),
                _ => json!({"bool": {"should": filters}}),
            }),
            routing: routings.map(|lists| lists.iter().flat_map(|list| list.split(',')).map(str::to_owned).collect()),
        }
    }
}
