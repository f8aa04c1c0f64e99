//! Every copy of every shard: where the metadata puts it, and what its node says of it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use shardfold_cluster::{Failure, IndexMetadata, Member, Metadata, NodeId, ShardCopies};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{CopyReport, CopyState, Figures};

use crate::ask::Question;
use crate::{Holdings, Ops, Reply};

/// A copy that moves while the nodes are asked would look lost, so they are asked again.
const ATTEMPTS: usize = 3;

pub struct Survey {
    pub metadata: Arc<Metadata>,
    /// The metadata is believed about a node that was not asked.
    reports: HashMap<NodeId, Result<Held>>,
}

struct Held {
    /// By index uuid and shard.
    copies: HashMap<(String, u32), CopyReport>,
    reaches_etcd: bool,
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
            let answers: Vec<Reply<Holdings>> = self.ask(nodes, &Question::Holdings, timeout).await;
            let latest = self.metadata.snapshot();
            if latest.version != metadata.version {
                if answers.iter().all(|reply| reply.answer.is_ok()) && attempts.next().is_some() {
                    continue;
                }
                Arc::make_mut(&mut metadata).indices.retain(|_, index| latest.same_index(&index.definition).is_some());
            }
            return Ok(Survey::new(metadata, answers.into_iter().map(|reply| (reply.node.id.clone(), reply.answer))));
        }
    }
}

impl Survey {
    pub fn new(metadata: Arc<Metadata>, reports: impl IntoIterator<Item = (NodeId, Result<Holdings>)>) -> Self {
        let indexed = |Holdings { copies, reaches_etcd }| Held {
            copies: copies.into_iter().map(|copy| ((copy.index_uuid.clone(), copy.shard), copy)).collect(),
            reaches_etcd,
        };
        Self { metadata, reports: reports.into_iter().map(|(node, report)| (node, report.map(indexed))).collect() }
    }

    /// For each shard, its primary and then as many replicas as it has or should have.
    pub fn copies(&self, index: &IndexMetadata) -> Vec<Vec<ShardCopy>> {
        (0..).zip(&index.copies).map(|(shard, copies)| self.of_shard(index, shard, copies)).collect()
    }

    fn of_shard(&self, index: &IndexMetadata, shard: u32, copies: &ShardCopies) -> Vec<ShardCopy> {
        let mut found: Vec<_> = copies.assigned.keys().map(|node| (node, self.on_node(index, shard, node))).collect();
        // A move shows as one copy, at its source.
        let mut targets = Vec::new();
        for (source, copy) in found.iter_mut().filter(|(_, copy)| copy.is_active()) {
            if let Some(target) = copies.replacement_of(source).filter(|target| !copies.is_primary(target)) {
                (copy.state, copy.moving_to) = (State::Relocating, self.metadata.members.get(target).cloned());
                targets.push(target);
            }
        }
        found.retain(|(node, _)| !targets.contains(node));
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
            Some(Ok(held)) if !held.reaches_etcd && copies.in_sync.iter().any(|other| self.is_silent(other)) => {
                let why = format!(
                    "node [{name}] cannot reach etcd and another in-sync copy is silent, so its own may be out of date"
                );
                return absent(Absence::Failed, why);
            }
            Some(Ok(held)) => match held.copies.get(&(index.definition.uuid.clone(), shard)) {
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

    fn is_silent(&self, node: &NodeId) -> bool {
        self.metadata.live_member(node).is_none() || self.reports.get(node).is_some_and(Result::is_err)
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

#[cfg(test)]
mod tests {
    use shardfold_cluster::{Assignment, IndexSpec, Profile};

    use super::*;
    use crate::Status;

    /// One shard whose primary is on `a`, and which is also assigned to `b`, where it has not started.
    fn survey(replaces: Option<&str>, replicas: u32, on_a: CopyState) -> (Survey, Arc<IndexMetadata>) {
        let mut metadata = Metadata::default();
        for name in ["a", "b"] {
            let member = Member::new(name.into(), Profile { name: name.to_owned(), ..Profile::default() });
            metadata.members.insert(name.into(), Arc::new(member));
        }
        let settings = serde_json::json!({"number_of_replicas": replicas});
        let settings = shardfold_cluster::IndexSettings::parse(settings.as_object().unwrap()).unwrap();
        metadata.add_index("logs", &IndexSpec { settings, ..IndexSpec::default() }).unwrap();
        let mut copies = ShardCopies::held_by("a".into());
        copies.assigned.insert("b".into(), Assignment { id: 2, replaces: replaces.map(NodeId::from) });
        metadata.index_mut("logs").unwrap().copies = vec![copies];

        let index = metadata.indices["logs"].clone();
        let index_uuid = index.definition.uuid.clone();
        let holds = |copies| Ok(Holdings { copies, reaches_etcd: true });
        let copy = CopyReport { index_uuid, shard: 0, state: on_a, figures: Figures::default() };
        (Survey::new(Arc::new(metadata), [("a".into(), holds(vec![copy])), ("b".into(), holds(Vec::new()))]), index)
    }

    fn states((survey, index): &(Survey, Arc<IndexMetadata>)) -> (Status, Vec<(State, u64)>) {
        (survey.health(index).status, survey.copies(index)[0].iter().map(|copy| (copy.state, copy.count)).collect())
    }

    #[test]
    fn a_move_is_one_copy_and_stays_green() {
        assert_eq!(states(&survey(Some("a"), 0, CopyState::Started)), (Status::Green, vec![(State::Relocating, 1)]));
    }

    #[test]
    fn replicas_that_catch_up_or_lack_a_node_are_yellow() {
        let expected = vec![(State::Started, 1), (State::Initializing, 1), (State::Unassigned, 1_999_999_999)];
        assert_eq!(states(&survey(None, 2_000_000_000, CopyState::Started)), (Status::Yellow, expected));
    }

    #[test]
    fn a_failed_primary_is_red_and_its_reason_comes_first() {
        let (survey, index) = survey(None, 1, CopyState::Failed("a bad checksum".to_owned()));
        let health = survey.health(&index);
        assert_eq!(health.status, Status::Red);
        assert!(health.reasons()[0].ends_with("its copy on node [a] failed: a bad checksum"), "{health:?}");
    }
}
