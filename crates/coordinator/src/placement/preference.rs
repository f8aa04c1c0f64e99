//! The `preference` of a search: which copies it may use, and which it would rather use.

use std::str::FromStr;

use shardfold_cluster::Member;
use shardfold_model::pattern::glob_matches;
use shardfold_model::{Error, Result};

use crate::routing::hash;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Preference {
    /// Only the shards with these numbers, unless there are none.
    shards: Vec<u32>,
    wish: Wish,
    /// No other copy will do.
    is_strict: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
enum Wish {
    #[default]
    Any,
    Local,
    Primary,
    Replica,
    /// Ids, names, or patterns of names.
    Nodes(Vec<String>),
    /// The same text picks the same copies on every coordinator.
    Sticky(String),
}

/// A copy that could serve a search.
pub(super) struct Candidate<'a> {
    pub member: &'a Member,
    pub is_local: bool,
    pub is_primary: bool,
}

impl Preference {
    pub fn includes_shard(&self, number: u32) -> bool {
        self.shards.is_empty() || self.shards.contains(&number)
    }

    /// Lower is better, and `None` rules the copy out.
    pub(super) fn rank(&self, shard: u32, candidate: &Candidate) -> Option<u32> {
        let Member { id, name, .. } = candidate.member;
        let fits = match &self.wish {
            Wish::Any => true,
            Wish::Local => candidate.is_local,
            Wish::Primary => candidate.is_primary,
            Wish::Replica => !candidate.is_primary,
            Wish::Nodes(nodes) => nodes.iter().any(|node| node == id.as_str() || glob_matches(node, name)),
            Wish::Sticky(text) => return Some(hash(&format!("{text}/{shard}/{id}"))),
        };
        (fits || !self.is_strict).then_some(u32::from(!fits))
    }
}

impl FromStr for Preference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unknown = || {
            Error::illegal_argument(format!(
                "[preference] cannot be [{text}]; use _local, _only_local, _primary, _primary_first, _replica, \
                 _replica_first, _prefer_nodes:NODES, _only_nodes:NODES, _shards:NUMBERS, or text without a leading _"
            ))
        };
        let (shards, rest) = match text.strip_prefix("_shards:") {
            Some(rest) => {
                let (numbers, rest) = rest.split_once('|').unwrap_or((rest, ""));
                (numbers.split(',').map(str::parse).collect::<Result<_, _>>().map_err(|_| unknown())?, rest)
            }
            None => (Vec::new(), text),
        };
        let nodes = |list: &str| Wish::Nodes(list.split(',').map(str::to_owned).collect());
        let (wish, is_strict) = match (rest, rest.split_once(':')) {
            ("", _) => (Wish::Any, false),
            ("_local", _) => (Wish::Local, false),
            ("_only_local", _) => (Wish::Local, true),
            ("_primary_first", _) => (Wish::Primary, false),
            ("_primary", _) => (Wish::Primary, true),
            ("_replica_first", _) => (Wish::Replica, false),
            ("_replica", _) => (Wish::Replica, true),
            (_, Some(("_prefer_nodes", list))) => (nodes(list), false),
            (_, Some(("_only_nodes", list))) => (nodes(list), true),
            _ if rest.starts_with('_') => return Err(unknown()),
            // A search ranks many copies, so the text is cut to a fixed length once.
            _ => (Wish::Sticky(hash(rest).to_string()), false),
        };
        Ok(Self { shards, wish, is_strict })
    }
}
