//! `_cluster/reroute` and `_cluster/allocation/explain`.

use axum::extract::State;
use axum::routing::{get, post};
use serde_json::{Value, json};
use shardfold_cluster::{
    IndexMetadata, Member, Metadata, NodeId, Obstacle, Reroute, RerouteCommand, Right, ShardCopies,
};
use shardfold_model::json::Object;
use shardfold_model::{Error, Result};

use crate::answer::{Answer, acknowledged, ok};
use crate::body::Body;
use crate::params::Params;
use crate::{Api, Routes};

/// The copy that is to be explained.
struct Subject<'a> {
    index: &'a IndexMetadata,
    shard: u32,
    copies: &'a ShardCopies,
    is_primary: bool,
    /// `None` if it is unassigned.
    node: Option<&'a NodeId>,
}

pub(crate) fn routes() -> Routes {
    Routes::new().cluster(Right::Admin, "/_cluster/reroute", post(reroute)).cluster(
        Right::Monitor,
        "/_cluster/allocation/explain",
        get(explain).post(explain),
    )
}

async fn reroute(State(coordinator): Api, mut params: Params, body: Body) -> Answer {
    let (dry_run, retry_failed) = (params.flag("dry_run")?, params.flag("retry_failed")?);
    params.ignore(&["metric"]);
    params.finish_administrative()?;
    let json = body.json().await?;
    let mut body = Object::new("reroute", &json)?;
    let commands: Vec<&Value> = body.or("commands", Vec::new())?;
    let dry_run = body.or("dry_run", dry_run)?;
    body.finish()?;

    let commands = commands.into_iter().map(RerouteCommand::parse).collect::<Result<_>>()?;
    let reroute = Reroute { commands, retry_failed };
    match dry_run {
        true => Metadata::clone(&coordinator.metadata.snapshot()).reroute(&reroute)?,
        false => coordinator.metadata.update(|metadata| metadata.reroute(&reroute)).await?,
    }
    acknowledged()
}

async fn explain(State(coordinator): Api, mut params: Params, body: Body) -> Answer {
    params.ignore(&["include_yes_decisions", "include_disk_info"]);
    params.finish_administrative()?;
    let (json, metadata) = (body.json().await?, coordinator.metadata.snapshot());
    let mut body = Object::new("explain", &json)?;
    let subject = match body.optional("index")? {
        Some(index) => Subject::named(&metadata, index, &mut body)?,
        None => Subject::first_unassigned(&metadata)?,
    };
    body.finish()?;
    ok(&subject.explain(&metadata))
}

impl<'a> Subject<'a> {
    /// Of the replicas, prefers one that is unassigned, and then one that is recovering.
    fn named(metadata: &'a Metadata, index: &str, body: &mut Object) -> Result<Self> {
        let (shard, is_primary) = (body.required("shard")?, body.required("primary")?);
        let (copies, index) = (metadata.named_shard(index, shard)?, metadata.index(index)?);
        let live = copies.assigned.keys().filter(|node| metadata.live_member(node).is_some());
        let mut holders: Vec<_> = live.filter(|node| copies.is_primary(node) == is_primary).collect();
        let wanted = if is_primary { 1 } else { index.settings.replicas() as usize };
        let is_missing = holders.len() < wanted || (wanted > 0 && copies.primary.is_none());
        let current = body.optional("current_node")?.map(|name| metadata.named_member(name)).transpose()?;
        holders.retain(|node| current.is_none_or(|member| member.id == **node));
        let node = match holders.into_iter().min_by_key(|node| copies.in_sync.contains(node)) {
            _ if is_missing && current.is_none() => None,
            None => return Err(Error::illegal_argument("there is no such copy to explain; see GET /_cat/shards")),
            node => node,
        };
        Ok(Self { index, shard, copies, is_primary, node })
    }

    /// A primary, if one is missing.
    fn first_unassigned(metadata: &'a Metadata) -> Result<Self> {
        let shards = metadata.indices.values().flat_map(|index| {
            let subject = |(shard, copies): (u32, &'a ShardCopies)| Self {
                index,
                shard,
                copies,
                is_primary: copies.primary.is_none(),
                node: None,
            };
            (0..).zip(&index.copies).map(subject)
        });
        let unassigned = shards.filter(|subject| metadata.why_unassigned(subject.index, subject.shard).is_some());
        unassigned.min_by_key(|subject| !subject.is_primary).ok_or_else(|| {
            Error::illegal_argument("unable to find any unassigned shards to explain; name an index, shard and primary")
        })
    }

    fn explain(&self, metadata: &Metadata) -> Value {
        let mut answer = json!({"index": self.index.name(), "shard": self.shard, "primary": self.is_primary});
        match self.node.and_then(|node| metadata.live_member(node)) {
            Some(member) => {
                answer["current_state"] = self.state(&member.id).into();
                answer["current_node"] =
                    json!({"id": member.id, "name": member.name, "transport_address": member.addresses.grpc});
                answer["can_remain_on_current_node"] = yes_or_no(!member.draining && member.roles.shard);
            }
            None => {
                let why = metadata.why_unassigned(self.index, self.shard);
                let (reason, can_allocate) = self.cause(metadata);
                answer["current_state"] = "unassigned".into();
                answer["unassigned_info"] = json!({"reason": reason, "details": why});
                answer["can_allocate"] = can_allocate.into();
                answer["allocate_explanation"] = why.into();
            }
        }
        let others = metadata.live_members().filter(|member| member.roles.shard && Some(&member.id) != self.node);
        answer["node_allocation_decisions"] = others.map(|member| self.decision(member)).collect();
        answer
    }

    fn state(&self, node: &NodeId) -> &'static str {
        match (self.copies.in_sync.contains(node), self.copies.replacement_of(node)) {
            (false, _) => "initializing",
            (true, Some(_)) => "relocating",
            (true, None) => "started",
        }
    }

    /// What OpenSearch calls the reason, and the prospect.
    fn cause(&self, metadata: &Metadata) -> (&'static str, &'static str) {
        let has_left = self.copies.assigned.keys().any(|node| metadata.live_member(node).is_none());
        let reason = match (has_left, self.copies.failures.is_empty()) {
            (true, _) => "NODE_LEFT",
            (false, false) => "ALLOCATION_FAILED",
            (false, true) => "INDEX_CREATED",
        };
        let is_red = self.copies.primary.is_none() && !self.copies.is_new();
        (
            reason,
            if is_red {
                "no_valid_shard_copy"
            } else if has_left {
                "allocation_delayed"
            } else {
                "no"
            },
        )
    }

    fn decision(&self, member: &Member) -> Value {
        let obstacle = Obstacle::now(member, self.copies);
        let decider = |obstacle: Obstacle| json!({"decider": obstacle.decider(), "decision": "NO", "explanation": format!("the node {obstacle}")});
        let needs_data = self.is_primary && self.copies.primary.is_none() && !self.copies.is_new();
        json!({
            "node_id": member.id,
            "node_name": member.name,
            "transport_address": member.addresses.grpc,
            "node_decision": yes_or_no(obstacle.is_none() && !needs_data),
            "store": {"found": self.copies.assigned.contains_key(&member.id), "in_sync": self.copies.in_sync.contains(&member.id)},
            "deciders": Vec::from_iter(obstacle.map(decider)),
        })
    }
}

fn yes_or_no(answer: bool) -> Value {
    if answer { "yes" } else { "no" }.into()
}
