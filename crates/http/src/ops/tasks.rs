//! `_tasks`: listing, reading and cancelling the requests in progress on any node.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::routing::{get, post};
use serde_json::{Map, Value, json};
use shardfold_cluster::{Member, Right};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_ops::{Ops, Reply, TaskFilter, TaskInfo};
use tokio::time::{Instant, sleep};

use super::nodes::identity;
use super::{ANSWER_TIME, DEFAULT_WAIT, Operations, POLL_INTERVAL, merged, node_failure, node_failures, timeout};
use crate::Routes;
use crate::answer::{Answer, ok};
use crate::params::Params;

type Replies = [Reply<Vec<TaskInfo>>];

/// Which tasks a request is about, and how long it waits.
pub(super) struct Query {
    /// The `NODE:NUMBER` of the path.
    id: Option<String>,
    pub nodes: Vec<Arc<Member>>,
    pub filter: TaskFilter,
    pub answer_time: Duration,
    wait_until: Option<Instant>,
}

#[derive(Clone, Copy)]
enum Grouping {
    Nodes,
    Parents,
    None,
}

pub(super) fn routes() -> Routes {
    // A description shows a query, on any index.
    Routes::new()
        .cluster(Right::Read, "/_tasks", get(list))
        .cluster(Right::Read, "/_tasks/{task_id}", get(read))
        .cluster(Right::Admin, "/_tasks/_cancel", post(cancel))
        .cluster(Right::Admin, "/_tasks/{task_id}/_cancel", post(cancel))
}

pub(super) fn task_id(node: &Member, task: &TaskInfo) -> String {
    format!("{}:{}", node.id, task.number)
}

async fn list(State(ops): Operations, mut params: Params) -> Answer {
    let (query, detailed) = (Query::read(&ops, &mut params)?, params.flag("detailed")?);
    let groupings = [("nodes", Grouping::Nodes), ("parents", Grouping::Parents), ("none", Grouping::None)];
    let grouping = params.choice("group_by", &groupings)?.unwrap_or(Grouping::Nodes);
    params.finish()?;
    let replies = ops.list_tasks(query.nodes.clone(), &query.filter, query.answer_time).await;
    query.wait_for_end(&ops, &replies).await?;
    ok(&listing(&replies, grouping, detailed, node_failures(&replies)))
}

async fn read(State(ops): Operations, mut params: Params) -> Answer {
    let query = Query::read(&ops, &mut params)?;
    params.finish()?;
    let replies = ops.list_tasks(query.nodes.clone(), &query.filter, query.answer_time).await;
    let reply = replies.first().ok_or_else(|| query.not_running())?;
    let task = reply.answer.as_ref().map_err(Error::clone)?.first().ok_or_else(|| query.not_running())?;
    let completed = query.wait_for_end(&ops, &replies).await?;
    ok(&json!({"completed": completed, "task": describe(&reply.node, task, true)}))
}

async fn cancel(State(ops): Operations, mut params: Params) -> Answer {
    let query = Query::read(&ops, &mut params)?;
    params.finish()?;
    let mut replies = ops.cancel_tasks(query.nodes.clone(), &query.filter, query.answer_time).await;
    let (mut failures, found) = (node_failures(&replies), tasks(&replies).count());
    for tasks in replies.iter_mut().filter_map(|reply| reply.answer.as_mut().ok()) {
        tasks.retain(|task| task.is_cancellable);
    }
    if let Some(id) = query.id.as_ref().filter(|_| failures.is_empty() && tasks(&replies).next().is_none()) {
        let refusal = Error::illegal_argument(format!("task [{id}] cannot be cancelled; only queries can"));
        let node = id.split(':').next().unwrap_or_default();
        failures.push(node_failure(node, &if found == 0 { query.not_running() } else { refusal }));
    }
    query.wait_for_end(&ops, &replies).await?;
    ok(&listing(&replies, Grouping::Nodes, false, failures))
}

impl Query {
    pub(super) fn read(ops: &Ops, params: &mut Params) -> Result<Self> {
        let mut filter = TaskFilter { number: None, actions: params.list("actions").unwrap_or_default() };
        let (id, mut nodes) = (params.text("task_id"), ops.nodes(&params.list("nodes").unwrap_or_default())?);
        if let Some(id) = &id {
            let parts = id.split_once(':').and_then(|(node, number)| Some((node, number.parse().ok()?)));
            let malformed = || Error::illegal_argument(format!("malformed task id [{id}]; it must be NODE_ID:NUMBER"));
            let (node, number) = parts.ok_or_else(malformed)?;
            nodes.retain(|member| member.id.as_str() == node);
            filter.number = Some(number);
        }
        let (answer_time, wait_until) = match params.flag("wait_for_completion")? {
            true => (ANSWER_TIME, Some(Instant::now() + timeout(params, DEFAULT_WAIT)?)),
            false => (timeout(params, ANSWER_TIME)?, None),
        };
        Ok(Self { id, nodes, filter, answer_time, wait_until })
    }

    /// False if the request does not wait. Tasks that watch other tasks are not waited for, as this request is one.
    async fn wait_for_end(&self, ops: &Ops, awaited: &Replies) -> Result<bool> {
        let Some(deadline) = self.wait_until else { return Ok(false) };
        let awaited = tasks(awaited).filter(|(_, task)| !task.action.starts_with("cluster:monitor/task"));
        let mut awaited: Vec<_> = awaited.map(|(node, task)| (node, task.number)).collect();
        while let Some(&(node, number)) = awaited.last() {
            let filter = TaskFilter { number: Some(number), actions: Vec::new() };
            let replies = ops.list_tasks(vec![node.clone()], &filter, self.answer_time).await;
            if replies.iter().all(|reply| reply.answer.as_ref().is_ok_and(Vec::is_empty)) {
                awaited.pop();
            } else if Instant::now() < deadline {
                sleep(POLL_INTERVAL).await;
            } else {
                let reason = format!("task [{}:{number}] did not end within the [timeout]", node.id);
                return Err(Error::new(ErrorKind::Timeout, reason));
            }
        }
        Ok(true)
    }

    fn not_running(&self) -> Error {
        let id = self.id.as_deref().unwrap_or_default();
        Error::new(ErrorKind::NotFound, format!("task [{id}] is not running, and the results of tasks are not stored"))
    }
}

fn tasks(replies: &Replies) -> impl Iterator<Item = (&Arc<Member>, &TaskInfo)> {
    replies.iter().flat_map(|reply| reply.answer.iter().flatten().map(|task| (&reply.node, task)))
}

fn listing(replies: &Replies, grouping: Grouping, detailed: bool, failures: Vec<Value>) -> Value {
    let by_id = |replies| -> Map<_, _> {
        tasks(replies).map(|(node, task)| (task_id(node, task), describe(node, task, detailed))).collect()
    };
    let mut answer = if failures.is_empty() { json!({}) } else { json!({"node_failures": failures}) };
    match grouping {
        Grouping::Parents => answer["tasks"] = by_id(replies).into(),
        Grouping::None => answer["tasks"] = by_id(replies).into_values().collect(),
        Grouping::Nodes => {
            let busy = replies.chunks(1).map(|reply| (&reply[0].node, by_id(reply))).filter(|(_, it)| !it.is_empty());
            let nodes =
                busy.map(|(node, tasks)| (node.id.to_string(), merged(identity(node), json!({"tasks": tasks}))));
            answer["nodes"] = nodes.collect::<Map<_, _>>().into();
        }
    }
    answer
}

fn describe(node: &Member, task: &TaskInfo, detailed: bool) -> Value {
    let mut json = json!({
        "node": node.id,
        "id": task.number,
        "type": "transport",
        "action": task.action,
        "start_time_in_millis": task.start_millis,
        "running_time_in_nanos": task.running_nanos,
        "cancellable": task.is_cancellable,
        "cancelled": task.is_cancelled,
        "headers": task.opaque_id.iter().map(|id| ("X-Opaque-Id", id.as_str())).collect::<Value>(),
    });
    if detailed {
        json["description"] = task.description.as_str().into();
    }
    json
}
