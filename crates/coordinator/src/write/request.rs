//! One write, and what came of it.

use std::sync::Arc;

use bytes::Bytes;
use shardfold_model::index::is_system_name;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{Precondition, Written};

use super::Update;
use crate::CopyCount;

const MAX_ID_BYTES: usize = 512;

#[derive(Debug, Clone)]
pub struct WriteRequest {
    /// An index or an alias.
    pub index: Arc<str>,
    /// Generated if absent.
    pub id: Option<String>,
    pub routing: Option<String>,
    pub require_alias: bool,
    /// Whether `index` may be a system index.
    pub system: bool,
    pub precondition: Precondition,
    pub change: Change,
}

#[derive(Debug, Clone)]
pub enum Change {
    Index(Bytes),
    Create(Bytes),
    Update(Box<Update>),
    Delete,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Index,
    Create,
    Update,
    Delete,
}

/// The concurrency options of a write, as the user gave them.
#[derive(Debug, Clone, Copy, Default)]
pub struct Versioning {
    pub version: Option<u64>,
    pub version_type: VersionType,
    pub if_seq_no: Option<u64>,
    pub if_primary_term: Option<u64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum VersionType {
    #[default]
    Internal,
    External,
    ExternalOrEqual,
}

#[derive(Debug, Clone)]
pub struct WriteResult {
    pub verb: Verb,
    pub index: Arc<str>,
    pub id: String,
    pub outcome: Result<Applied>,
}

#[derive(Debug, Clone)]
pub struct Applied {
    pub written: Written,
    pub copies: CopyCount,
    /// An update that changed nothing; `written` describes the document as it was.
    pub noop: bool,
    /// The updated document, if the update asked for it.
    pub source: Option<String>,
}

impl WriteRequest {
    /// Refuses options that do not go together.
    pub fn new(index: Arc<str>, id: Option<String>, change: Change, versioning: Versioning) -> Result<Self> {
        let precondition = versioning.precondition(&change).map_err(invalid)?;
        match &id {
            Some(id) if id.len() > MAX_ID_BYTES => {
                return Err(invalid(&format!("an id may have {MAX_ID_BYTES} bytes, but this has {}", id.len())));
            }
            None if matches!(change, Change::Update(_) | Change::Delete) => return Err(invalid("id is missing")),
            None if !matches!(precondition, Precondition::None | Precondition::Absent) => {
                return Err(invalid("an id must be provided if a version or sequence number is"));
            }
            _ => {}
        }
        Ok(Self { index, id, routing: None, require_alias: false, system: false, precondition, change })
    }

    /// A deletion with an external version must be remembered even if it comes first.
    pub(super) fn may_create_index(&self) -> bool {
        let is_external = matches!(self.precondition, Precondition::ExternalVersion { .. });
        !self.require_alias && !is_system_name(&self.index) && (is_external || !matches!(self.change, Change::Delete))
    }
}

impl Change {
    pub(super) fn verb(&self) -> Verb {
        match self {
            Self::Index(_) => Verb::Index,
            Self::Create(_) => Verb::Create,
            Self::Update(_) => Verb::Update,
            Self::Delete => Verb::Delete,
        }
    }
}

impl VersionType {
    pub const NAMES: &[(&str, Self)] = &[
        ("internal", Self::Internal),
        ("external", Self::External),
        ("external_gt", Self::External),
        ("external_gte", Self::ExternalOrEqual),
    ];
}

impl Versioning {
    fn precondition(self, change: &Change) -> Result<Precondition, &'static str> {
        let by_version = match (self.version, self.version_type) {
            (None, VersionType::Internal) => None,
            (None, _) => return Err("an external [version_type] needs a [version]"),
            (Some(_), VersionType::Internal) => {
                return Err("[version] needs an external [version_type]; or use [if_seq_no] and [if_primary_term]");
            }
            (Some(version), _) if i64::try_from(version).is_err() => return Err("[version] must be below 2^63"),
            (Some(version), kind) => {
                Some(Precondition::ExternalVersion { version, allow_equal: kind == VersionType::ExternalOrEqual })
            }
        };
        let by_seq_no = match (self.if_seq_no, self.if_primary_term) {
            (None, None) => None,
            (Some(seq_no), Some(primary_term)) => Some(Precondition::SeqNo { seq_no, primary_term }),
            _ => return Err("[if_seq_no] and [if_primary_term] must be given together"),
        };
        match (change, by_version, by_seq_no) {
            (_, Some(_), Some(_)) => Err("give either [version] or [if_seq_no], not both"),
            (Change::Create(_), None, None) => Ok(Precondition::Absent),
            (Change::Create(_), ..) => Err("create operations take no version or sequence number; use index instead"),
            (Change::Update(_), Some(_), _) => Err("updates take no [version]; use [if_seq_no] and [if_primary_term]"),
            (Change::Update(update), _, Some(_)) if !update.allows_compare_and_set() => {
                Err("[if_seq_no] cannot be used with an upsert or with [retry_on_conflict]")
            }
            _ => Ok(by_version.or(by_seq_no).unwrap_or(Precondition::None)),
        }
    }
}

pub(super) fn invalid(fault: &str) -> Error {
    Error::new(ErrorKind::Validation, format!("Validation Failed: {fault}"))
}
