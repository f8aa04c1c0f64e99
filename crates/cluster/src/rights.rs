//! What a request may do. It travels with the request, and is checked where names become indices.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardfold_model::pattern::glob_matches;
use shardfold_model::{Error, ErrorKind, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Right {
    /// Names, mappings, settings and statistics, but no documents. Every other right includes it.
    Monitor,
    Read,
    Write,
    /// Needed by changes whose outcome depends on stored documents. It is held by holding both, and never granted.
    #[serde(skip)]
    ReadAndWrite,
    /// Includes every other right.
    Admin,
}

/// Some rights on the indices that fit some patterns.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub indices: Vec<String>,
    pub rights: Vec<Right>,
}

/// Who makes a request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub user: String,
    /// The id of the user's API key, unless a password was given.
    pub key: Option<String>,
}

/// The default allows everything: it is for a node's own work, and for a cluster without users.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rights(Option<Arc<Holder>>);

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Holder {
    identity: Identity,
    /// Each list must allow an action, as those of a key and of its owner must.
    limits: Vec<Vec<Grant>>,
}

impl Rights {
    pub fn new(identity: Identity, of_user: Vec<Grant>, of_key: Option<Vec<Grant>>) -> Self {
        Self(Some(Arc::new(Holder { identity, limits: [of_user].into_iter().chain(of_key).collect() })))
    }

    pub fn identity(&self) -> Option<&Identity> {
        Some(&self.0.as_ref()?.identity)
    }

    /// What a key made is also its user's, but not that of the user's other keys, which may have fewer rights.
    pub fn owns(&self, author: Option<&Identity>) -> bool {
        let pair = self.identity().zip(author);
        pair.is_some_and(|(caller, author)| caller == author || (caller.user == author.user && caller.key.is_none()))
    }

    /// `name` may be a pattern, which is allowed only if one granted pattern covers it. `*` is the whole cluster.
    pub fn allows(&self, right: Right, name: &str) -> bool {
        self.holds(right, &|pattern| glob_matches(pattern, name))
    }

    /// The refusal is the same whether or not `name` exists.
    pub fn check(&self, right: Right, name: &str) -> Result<()> {
        if self.allows(right, name) { Ok(()) } else { Err(self.refusal(right, name)) }
    }

    /// Refuses a caller who has `right` on no index at all.
    pub fn check_somewhere(&self, right: Right) -> Result<()> {
        if self.holds(right, &|_| true) { Ok(()) } else { Err(self.lacks(right, "any index")) }
    }

    pub(crate) fn refusal(&self, right: Right, name: &str) -> Error {
        self.lacks(right, &format!("[{name}]"))
    }

    fn lacks(&self, right: Right, place: &str) -> Error {
        let who = self.identity().map(Identity::to_string).unwrap_or_default();
        Error::new(ErrorKind::Forbidden, format!("{who} does not have {right} on {place}; ask an administrator"))
    }

    fn holds(&self, right: Right, fits: &dyn Fn(&str) -> bool) -> bool {
        let Some(holder) = &self.0 else { return true };
        if right == Right::ReadAndWrite {
            return self.holds(Right::Read, fits) && self.holds(Right::Write, fits);
        }
        let includes = |held: &Right| *held == right || *held == Right::Admin || right == Right::Monitor;
        let gives = |grant: &Grant| grant.rights.iter().any(includes) && grant.indices.iter().any(|index| fits(index));
        holder.limits.iter().all(|grants| grants.iter().any(gives))
    }
}

impl fmt::Display for Right {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Monitor => "the right [monitor]",
            Self::Read => "the right [read]",
            Self::Write => "the right [write]",
            Self::ReadAndWrite => "the rights [read] and [write]",
            Self::Admin => "the right [admin]",
        })
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.key {
            Some(id) => write!(formatter, "the API key [{id}]"),
            None => write!(formatter, "the user [{}]", self.user),
        }
    }
}
