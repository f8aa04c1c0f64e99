//! What an operator can order: the body of `POST /_cluster/reroute`.

use std::sync::Arc;

use serde_json::Value;
use shardfold_model::date::now_millis;
use shardfold_model::json::{Object, single_entry};
use shardfold_model::{Error, Result};

use super::Obstacle;
use crate::{Member, Metadata, ShardCopies};

pub struct Reroute {
    pub commands: Vec<RerouteCommand>,
    /// Ends the pauses that follow failures.
    pub retry_failed: bool,
}

pub struct RerouteCommand {
    index: String,
    shard: u32,
    /// A name or an id.
    node: String,
    action: Action,
}

enum Action {
    StalePrimary,
    EmptyPrimary,
    Move { from: String },
}

impl RerouteCommand {
    pub fn parse(json: &Value) -> Result<Self> {
        let (name, body) = single_entry("commands", json)?;
        let mut body = Object::new(name, body)?;
        let (action, node) = match name {
            "allocate_stale_primary" => (Action::StalePrimary, "node"),
            "allocate_empty_primary" => (Action::EmptyPrimary, "node"),
            "move" => (Action::Move { from: body.required("from_node")? }, "to_node"),
            _ => {
                return Err(Error::illegal_argument(format!(
                    "the command [{name}] is not supported; use move, allocate_stale_primary or allocate_empty_primary"
                )));
            }
        };
        if !matches!(action, Action::Move { .. }) && !body.or("accept_data_loss", false)? {
            return Err(Error::illegal_argument(format!(
                "[{name}] can lose acknowledged writes; confirm it by setting [accept_data_loss] to true"
            )));
        }
        let (index, shard, node) = (body.required("index")?, body.required("shard")?, body.required(node)?);
        body.finish().map(|()| Self { index, shard, node, action })
    }
}

impl Metadata {
    pub fn reroute(&mut self, reroute: &Reroute) -> Result<()> {
        if reroute.retry_failed {
            for index in self.indices.values_mut().filter(|index| index.copies.iter().any(|c| !c.failures.is_empty())) {
                Arc::make_mut(index).copies.iter_mut().for_each(|copies| copies.failures.clear());
            }
        }
        reroute.commands.iter().try_for_each(|command| self.obey(command))?;
        self.allocate(now_millis());
        Ok(())
    }

    /// The copies of a shard that a request names.
    pub fn named_shard(&self, index: &str, shard: u32) -> Result<&ShardCopies> {
        let found = self.index(index)?.copies.get(shard as usize);
        found.ok_or_else(|| Error::illegal_argument(format!("the index [{index}] has no shard [{shard}]")))
    }

    /// The live member with this name or id.
    pub fn named_member(&self, name: &str) -> Result<&Arc<Member>> {
        let found = self.live_members().find(|member| member.name == name || member.id.as_str() == name);
        found.ok_or_else(|| Error::illegal_argument(format!("no live node is called [{name}]; see GET /_cat/nodes")))
    }

    fn obey(&mut self, RerouteCommand { index, shard, node, action }: &RerouteCommand) -> Result<()> {
        let (mut copies, member) = (self.named_shard(index, *shard)?.clone(), self.named_member(node)?);
        let refuse = |why: String| Err(Error::illegal_argument(format!("cannot allocate [{index}][{shard}]: {why}")));
        copies.failures.remove(&member.id);
        match (action, Obstacle::now(member, &copies)) {
            (Action::Move { from }, None) => {
                let source = &self.named_member(from)?.id;
                let is_moving = copies.assigned.values().any(|assignment| assignment.replaces.is_some());
                if !copies.in_sync.contains(source) || copies.primary.is_none() || is_moving {
                    return refuse(format!("[{from}] has no started copy of it, or a copy is already moving"));
                }
                copies.assign(member.id.clone(), Some(source.clone()));
            }
            (Action::StalePrimary | Action::EmptyPrimary, None | Some(Obstacle::HoldsCopy)) => {
                if copies.primary.is_some() {
                    return refuse("it has a primary".to_owned());
                }
                // Every other copy may now differ from the primary, and must recover.
                let others: Vec<_> = copies.assigned.keys().cloned().collect();
                others.into_iter().chain([member.id.clone()]).for_each(|node| copies.assign(node, None));
                copies.in_sync =
                    matches!(action, Action::StalePrimary).then(|| member.id.clone()).into_iter().collect();
                copies.appoint(member.id.clone());
            }
            (_, Some(obstacle)) => return refuse(format!("[{node}] {obstacle}")),
        }
        self.index_mut(index)?.copies[*shard as usize] = copies;
        Ok(())
    }
}
