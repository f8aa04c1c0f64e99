//! Every copy of every shard: where the metadata puts it, and what its node says of it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use shardfold_cluster::{Failure, IndexMetadata, Member, Metadata, NodeId, ShardCopies};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{CopyReport, CopyState, Figures, ShardsReport};

use crate::ask::Question;
use crate::{Ops, Reply};

/// A copy that moves while the nodes are asked would look lost, so they are asked again.
const ATTEMPTS: usize = 3;

pub struct Survey {
    pub metadata: Arc<Metadata>,
    /// By index uuid and shard. The metadata is believed about a node that was not asked.
    reports: HashMap<NodeId, Result<HashMap<(String, u32), CopyReport>>>,
}

#[derive(Debug, Clone)]
pub struct ShardCopy {
    pub shard: u32,
    pub is_primary: bool,
    /// 1, except that one entry stands for all of a shard's replicas that no node holds.
    pub count: u64,
    pub state: State,
    pub node: Option<Arc<Member>>,
    pub moving_to: Option<Arc<Member>>,
    /// Only of an active copy.
    pub figures: Option<Figures>,
    /// Why it is not active.
    pub problem: Option<Error>,
    pub(crate) absence: Option<Absence>,
}

/// Why a copy that has a node is unassigned all the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Absence {
    NodeLeft,
    /// The node did not answer, or cannot use the copy.
    Failed,
}

/// From best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Started,
    Relocating,
    Initializing,
    Unassigned,
}

impl Ops {
    pub async fn survey(&self, timeout: Duration) -> Result<Survey> {
        let mut attempts = 1..ATTEMPTS;
        loop {
            let mut metadata = self.metadata.snapshot();
            let nodes = self.nodes(&["data:true".to_owned()])?;
            let answers: Vec<Reply<ShardsReport>> = self.ask(nodes, &Question::Shards, timeout).await;
            let latest = self.metadata.snapshot();
            if latest.version != metadata.version {
                if answers.iter().all(|reply| reply.answer.is_ok()) && attempts.next().is_some() {
                    continue;
                }
                let exists = |index: &IndexMetadata| latest.copies(index.name(), &index.definition.uuid, 0).is_ok();
                Arc::make_mut(&mut metadata).indices.retain(|_, index| exists(index));
            }
            return Ok(Survey::new(metadata, answers.into_iter().map(|reply| (reply.node.id.clone(), reply.answer))));
        }
    }
}

impl Survey {
    pub fn new(metadata: Arc<Metadata>, reports: impl IntoIterator<Item = (NodeId, Result<ShardsReport>)>) -> Self {
        let by_shard = |report: ShardsReport| {
            report.copies.into_iter().map(|copy| ((copy.index_uuid.clone(), copy.shard), copy)).collect()
        };
        Self { metadata, reports: reports.into_iter().map(|(node, report)| (node, report.map(by_shard))).collect() }
    }

    /// For each shard, its primary and then as many replicas as it has or should have.
    pub fn copies(&self, index: &IndexMetadata) -> Vec<Vec<ShardCopy>> {
        (0..).zip(&index.copies).map(|(shard, copies)| self.of_shard(index, shard, copies)).collect()
    }

    fn of_shard(&self, index: &IndexMetadata, shard: u32, copies: &ShardCopies) -> Vec<ShardCopy> {
        let mut found: Vec<_> = copies.assigned.keys().map(|node| (node, self.on_node(index, shard, node))).collect();
        for (target, assignment) in copies.assigned.iter().filter(|(target, _)| !copies.is_primary(target)) {
            // A move shows as one copy, at its source.
            let source = found.iter_mut().find(|(node, _)| assignment.replaces.as_ref() == Some(node));
            if let Some((_, source)) = source.filter(|(_, source)| source.is_active()) {
                (source.state, source.moving_to) = (State::Relocating, self.metadata.members.get(target).cloned());
                found.retain(|(node, _)| *node != target);
            }
        }
        found.sort_by_key(|(node, copy)| {
            (!copies.is_primary(node), !copy.is_active(), !is_awaited(copies, node), copy.state)
        });
        let mut found: Vec<_> = found.into_iter().map(|(_, copy)| copy).collect();
        let active = found.iter().rposition(ShardCopy::is_active).map_or(0, |last| last + 1);
        let wanted = 1 + index.settings.replicas() as usize;
        let missing =
            |count| ShardCopy { count, ..ShardCopy::inactive(index, shard, State::Unassigned, self.why(index, shard)) };
        found.truncate(active.max(wanted));
        if found.is_empty() {
            found.push(missing(1));
        }
        if found.len() < wanted {
            found.push(missing((wanted - found.len()) as u64));
        }
        found[0].is_primary = true;
        found
    }

    fn on_node(&self, index: &IndexMetadata, shard: u32, id: &NodeId) -> ShardCopy {
        let (copies, name) = (&index.copies[shard as usize], self.metadata.node_name(id));
        let node = self.metadata.live_member(id).cloned();
        let inactive = |state, why| ShardCopy { node: node.clone(), ..ShardCopy::inactive(index, shard, state, why) };
        let absent = |absence, why| ShardCopy { absence: Some(absence), ..inactive(State::Unassigned, why) };
        let (state, figures) = match self.reports.get(id) {
            _ if node.is_none() => return absent(Absence::NodeLeft, self.why(index, shard)),
            Some(Err(error)) => return absent(Absence::Failed, error.reason.clone()),
            Some(Ok(reports)) => match reports.get(&(index.definition.uuid.clone(), shard)) {
                Some(report) => (&report.state, Some(report.figures)),
                None => (&CopyState::Starting, None),
            },
            None => (&CopyState::Started, None),
        };
        let may_serve = copies.in_sync.contains(id) && copies.primary.is_some();
        match (state, copies.failures.get(id).filter(|_| copies.primary.is_none())) {
            (CopyState::Started, _) if may_serve => {
                ShardCopy { figures, problem: None, ..inactive(State::Started, String::new()) }
            }
            (CopyState::Failed(why), _) | (_, Some(Failure { reason: why, .. })) => {
                absent(Absence::Failed, format!("its copy on node [{name}] failed: {why}"))
            }
            _ if copies.primary.is_none() => inactive(State::Unassigned, self.why(index, shard)),
            _ => inactive(State::Initializing, format!("its copy on node [{name}] is starting or catching up")),
        }
    }

    fn why(&self, index: &IndexMetadata, shard: u32) -> String {
        self.metadata.why_unassigned(index, shard).unwrap_or_else(|| "it is about to be assigned".to_owned())
    }
}

impl ShardCopy {
    pub fn is_active(&self) -> bool {
        self.state <= State::Relocating
    }

    /// Set if sums over the index lack this copy's part. A replica that no node holds has none.
    pub fn failure(&self) -> Option<&Error> {
        self.problem.as_ref().filter(|_| self.absence == Some(Absence::Failed) || self.is_primary)
    }

    fn inactive(index: &IndexMetadata, shard: u32, state: State, why: String) -> Self {
        let problem = Some(Error::new(ErrorKind::ShardUnavailable, why).in_index(index.name()));
        Self {
            shard,
            is_primary: false,
            count: 1,
            state,
            node: None,
            moving_to: None,
            figures: None,
            problem,
            absence: None,
        }
    }
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Started => "STARTED",
            Self::Relocating => "RELOCATING",
            Self::Initializing => "INITIALIZING",
            Self::Unassigned => "UNASSIGNED",
        }
    }
}

/// Without a primary, a shard waits for one of its in-sync copies.
fn is_awaited(copies: &ShardCopies, node: &NodeId) -> bool {
    copies.primary.is_none() && copies.in_sync.contains(node)
}
