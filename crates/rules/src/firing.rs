//! Firings, and the indices that hold them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use shardfold_cluster::{IndexSpec, Metadata, Right, Rights};
use shardfold_coordinator::{Change, Coordinator, Versioning, Wait, WriteRequest};
use shardfold_model::json::Object;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::RefreshPolicy;

use crate::history::group_id;

/// That of the rules which name no other.
pub const SHARED_INDEX: &str = "rule-firings";
pub const INDICES: &str = "rule-firings*";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Firing {
    pub rule: String,
    pub group: Map<String, Value>,
    pub window_start: i64,
    pub window_end: i64,
    pub metrics: Map<String, Value>,
    #[serde(default, skip_serializing_if = "Kind::is_firing")]
    pub kind: Kind,
    /// The metrics that reached the set limit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub truncated: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Firing,
    /// The condition of a group that fired holds no more.
    Resolved,
    Absent,
    /// A group that was absent has events again.
    Returned,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Firing => "firing",
            Self::Resolved => "resolved",
            Self::Absent => "absent",
            Self::Returned => "returned",
        }
    }

    fn is_firing(&self) -> bool {
        *self == Self::Firing
    }
}

impl Firing {
    /// The id of its document, and the idempotency key of its webhook.
    pub fn id(&self) -> String {
        let Self { rule, window_start, window_end, .. } = self;
        format!("{rule}_{window_start}_{window_end}_{:032x}_{}", group_id(&self.group), self.kind.name())
    }

    /// For one whose group or metrics do not fit the fields that other rules have added to the mapping.
    fn unindexed(&self) -> Result<Value> {
        let Value::Object(mut members) = serde_json::to_value(self)? else { return Ok(Value::Null) };
        let aside: Map<_, _> =
            ["group", "metrics"].into_iter().filter_map(|name| members.shift_remove_entry(name)).collect();
        members.insert("unindexed".to_owned(), aside.into());
        Ok(members.into())
    }
}

/// Whoever writes to the shared index sees the fields of other rules' groups, and can forge or delete their firings.
pub fn check_access(index: &str, metadata: &Metadata, author: &Rights) -> Result<()> {
    if index == SHARED_INDEX && !author.allows(Right::Read, "*") {
        let reason = format!(
            "[{SHARED_INDEX}] holds firings from any index, so using it takes the right [read] on [*]; \
             set [firings_index] to an index that you may write, such as [{SHARED_INDEX}-team]"
        );
        return Err(Error::new(ErrorKind::Forbidden, reason));
    }
    metadata.write_target(index, author).map(drop)
}

/// Leaves alone those that are stored already.
pub async fn store(coordinator: &Arc<Coordinator>, index: &str, firings: &[&Firing]) -> Result<()> {
    let create = async |documents: Vec<(String, Vec<u8>)>| {
        let request = |(id, source): (String, Vec<u8>)| {
            WriteRequest::new(index.into(), Some(id), Change::Create(source.into()), Versioning::default())
        };
        let requests = documents.into_iter().map(request).collect::<Result<_>>()?;
        let results = coordinator.write(requests, RefreshPolicy::None, &Rights::default()).await?;
        let errors = results.into_iter().map(|result| result.outcome.err());
        Result::<_>::Ok(errors.map(|error| error.filter(|error| error.kind != ErrorKind::VersionConflict)))
    };
    ensure_index(coordinator, index).await?;
    let documents =
        firings.iter().map(|firing| Ok((firing.id(), serde_json::to_vec(firing)?))).collect::<Result<_>>()?;
    let mut unfit = Vec::new();
    for (firing, error) in firings.iter().zip(create(documents).await?) {
        match error {
            Some(error) if error.kind.http_status() == 400 => {
                unfit.push((firing.id(), serde_json::to_vec(&firing.unindexed()?)?))
            }
            Some(error) => return Err(error),
            None => {}
        }
    }
    create(unfit).await?.flatten().next().map_or(Ok(()), Err)
}

/// An index or alias of that name that the user has made is used as it is.
pub async fn ensure_index(coordinator: &Coordinator, index: &str) -> Result<()> {
    if coordinator.metadata.snapshot().write_target(index, &Rights::default())?.is_some() {
        return Ok(());
    }
    let (keyword, date, unindexed) =
        (json!({"type": "keyword"}), json!({"type": "date"}), json!({"type": "object", "enabled": false}));
    let templates = json!([
        {"picked_objects": {"path_match": "metrics.*", "match_mapping_type": "object", "mapping": unindexed}},
        {"metrics": {"path_match": "metrics.*", "mapping": {"type": "double", "ignore_malformed": true}}},
        {"group": {"path_match": "group.*", "mapping": keyword}},
    ]);
    let properties = json!({
        "window_end": date, "window_start": date, "rule": keyword, "kind": keyword, "truncated": keyword,
        "group": {"type": "object", "subobjects": false}, "unindexed": unindexed,
    });
    let spec = json!({
        "settings": {"mapping.total_fields.limit": 10_000, "refresh_interval": "250ms"},
        "mappings": {"dynamic_templates": templates, "properties": properties},
    });
    match coordinator
        .create_index(index.to_owned(), IndexSpec::parse(&mut Object::new(index, &spec)?)?, Wait::default())
        .await
    {
        Err(error) if error.kind == ErrorKind::AlreadyExists => Ok(()),
        outcome => outcome.map(drop),
    }
}
