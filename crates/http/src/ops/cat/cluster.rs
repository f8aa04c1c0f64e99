//! `_cat/health`, `_cat/count`, `_cat/tasks` and `_cat/templates`.

use axum::extract::State;
use shardfold_cluster::TemplateKind;
use shardfold_coordinator::{Scope, Search};
use shardfold_model::date::now_millis;

use super::table::{Cell, Page, Table, utc};
use crate::Api;
use crate::answer::Answer;
use crate::ops::health::Checkup;
use crate::ops::tasks::{Query, task_id};
use crate::ops::{CLUSTER_NAME, Operations, Selection};

const TIME_OF_DAY: &str = "%T";

pub(super) async fn health(State(ops): Operations, Page(view, mut params): Page) -> Answer {
    let (selection, with_time) = (Selection::read(&mut params)?.with_hidden(), params.optional_flag("ts")?);
    params.finish_administrative()?;
    timed(&[Checkup::take(&ops, &selection).await?], with_time)
        .column("cluster,cl", "name of the cluster", |_| CLUSTER_NAME)
        .column("status,st", "green, yellow or red", |it| it.total.status.name())
        .column("node.total,nt", "live nodes", |it| it.nodes)
        .column("node.data,nd", "live nodes that hold shards", |it| it.data_nodes)
        .column("discovered_cluster_manager,dcm", "whether a controller is known", |it| it.has_controller.to_string())
        .column("shards,t,sh,shards.total", "active copies", |it| it.total.active)
        .column("pri,p,shards.primary", "active primaries", |it| it.total.active_primaries)
        .column("relo,r,shards.relocating", "copies that are moving", |it| it.total.relocating)
        .column("init,i,shards.initializing", "copies that are starting", |it| it.total.initializing)
        .column("unassign,u,shards.unassigned", "copies that are missing", |it| it.total.unassigned)
        .column("pending_tasks,pt", "changes do not queue", |_| 0u64)
        .column("max_task_wait_time,mtwt", "changes do not queue", |_| "-")
        .column("active_shards_percent,asp", "share of copies that are active", |it| {
            Cell::Percent(it.total.active_percent())
        })
        .extra("reason", "the worst reason why it is not green", |it| it.total.reasons().first().copied())
        .show(&view)
}

pub(super) async fn count(State(coordinator): Api, Page(view, mut params): Page) -> Answer {
    let (Selection { expression, options }, with_time) = (Selection::read(&mut params)?, params.optional_flag("ts")?);
    params.finish()?;
    let scope = Scope { indices: expression.into(), options, ..Scope::default() };
    let counted = coordinator.count(Search { scope, ..Search::default() }).await?;
    timed(&[counted.count], with_time).column("count,dc,docs.count", "documents", |count| *count).show(&view)
}

pub(super) async fn tasks(State(ops): Operations, Page(view, mut params): Page) -> Answer {
    let (query, detailed) = (Query::read(&ops, &mut params)?, params.flag("detailed")?);
    params.finish()?;
    let replies = ops.list_tasks(query.nodes, &query.filter, query.answer_time).await;
    let mut rows = Vec::new();
    for reply in &replies {
        match &reply.answer {
            Ok(tasks) => rows.extend(tasks.iter().map(|task| (&*reply.node, Ok(task)))),
            Err(error) => rows.push((&*reply.node, Err(error))),
        }
    }
    rows.sort_by_key(|(_, task)| task.ok().map(|task| task.start_millis));
    Table::new(&rows)
        .column("action,ac", "what it does", |(_, task)| task.ok().map(|task| &task.action))
        .column("task_id,ti", "id for _tasks", |(node, task)| task.ok().map(|task| task_id(node, task)))
        .column("parent_task_id,pti", "tasks have no parents", |_| "-")
        .column("type,ty", "always transport", |_| "transport")
        .column("start_time,start", "milliseconds since the epoch", |(_, task)| task.ok().map(|task| task.start_millis))
        .column("timestamp,ts,hms", "start, in UTC", |(_, task)| utc(TIME_OF_DAY, task.ok()?.start_millis))
        .extra("running_time_ns", "nanoseconds since", |(_, task)| task.ok().map(|task| task.running_nanos))
        .column("running_time,time", "time since", |(_, task)| task.ok().map(|task| Cell::Nanos(task.running_nanos)))
        .extra("node_id,ni", "id of its node", |(node, _)| node.id.as_str())
        .column("ip,i", "host of its node", |(node, _)| node.host())
        .column("node,n", "name of its node", |(node, _)| &node.name)
        .extra("x_opaque_id,x", "the request's X-Opaque-Id", |(_, task)| task.ok()?.opaque_id.as_ref())
        .column_if(detailed, "description,desc", "route, indices and query", |(_, task)| {
            task.ok().map(|task| &task.description)
        })
        .errors(|(_, task)| task.err())
        .show(&view)
}

pub(super) async fn templates(State(ops): Operations, Page(view, mut params): Page) -> Answer {
    let (names, metadata) = (params.names(), ops.metadata.snapshot());
    params.finish_administrative()?;
    let of_kind = |kind| metadata.templates(kind).iter().map(move |(name, template)| (name, template, kind));
    let templates = of_kind(TemplateKind::Legacy).chain(of_kind(TemplateKind::Composable));
    let rows: Vec<_> = templates.filter(|(name, ..)| names.contains(name)).collect();
    let list = |items: &[String]| format!("[{}]", items.join(", "));
    Table::new(&rows)
        .column("name,n", "name of the template", |(name, ..)| *name)
        .column("index_patterns,t", "indices that it fits", |(_, template, _)| list(&template.index_patterns))
        .column("order,o,p", "order or priority", |(_, template, _)| template.rank.unwrap_or(0))
        .column("version,v", "its version", |(_, template, _)| template.version)
        .column("composed_of,c", "its components", |(_, template, kind)| match kind {
            TemplateKind::Legacy => String::new(),
            _ => list(&template.composed_of),
        })
        .show(&view)
}

/// A table that starts with the time, unless `ts=false`.
fn timed<R>(rows: &[R], with_time: Option<bool>) -> Table<'_, R> {
    let (now, is_shown) = (now_millis(), with_time.unwrap_or(true));
    Table::new(rows).column_if(is_shown, "epoch,time", "seconds since the epoch", |_| now / 1000).column_if(
        is_shown,
        "timestamp,ts,hms",
        "time of day, in UTC",
        |_| utc(TIME_OF_DAY, now),
    )
}
