//! `_cat/nodes`, `_cat/allocation` and `_cat/cluster_manager`.

use std::time::Duration;

use axum::extract::State;
use shardfold_ops::{HostReport, NodeReport, Reply, Survey, roles};

use super::table::{Cell, Page, Table};
use crate::Dialect;
use crate::answer::Answer;
use crate::ops::{ANSWER_TIME, Operations, timeout};

const SHORT_ID_LEN: usize = 4;

type Row = Reply<NodeReport>;

pub(super) async fn nodes(
    State(ops): Operations,
    State(dialect): State<Dialect>,
    Page(view, mut params): Page,
) -> Answer {
    let (full_id, timeout) = (params.flag("full_id")?, timeout(&mut params, ANSWER_TIME)?);
    params.finish_administrative()?;
    let (rows, controller) = (ops.reports(ops.nodes(&[])?, timeout).await, ops.controller());
    let is_controller = |row: &Row| controller.as_ref().is_some_and(|controller| controller.id == row.node.id);
    let load = |period: usize| move |row: &Row| Some(machine(row)?.load?[period]);
    let id_len = if full_id { usize::MAX } else { SHORT_ID_LEN };
    Table::new(&rows)
        .extra("id,nodeId", "id of the node", |row| row.node.id.as_str().chars().take(id_len).collect::<String>())
        .extra("pid,p", "id of the process", |row| machine(row).map(|it| it.pid))
        .column("ip,i", "host of the node", |row| row.node.host())
        .extra("port,po", "gRPC port", |row| row.node.addresses.grpc.rsplit(':').next())
        .extra("http_address,http", "address of the API", |row| &row.node.addresses.http)
        .extra("version,v", "version of the API", |_| dialect.version())
        .extra("build,b", "release of shardfold", |row| machine(row).map(|it| &it.version))
        .extra("disk.total,dt", "size of the disk", |row| machine(row).map(|it| Cell::Bytes(it.disk.total)))
        .extra("disk.used,du", "disk in use", |row| machine(row).map(|it| Cell::Bytes(it.disk.used())))
        .extra("disk.avail,d,da,disk", "disk available", |row| machine(row).map(|it| Cell::Bytes(it.disk.available)))
        .extra("disk.used_percent,dup", "share of the disk in use", |row| machine(row).map(|it| it.disk.used_percent()))
        .extra("heap.current,hc", "part of --memory in use", |row| report(row).map(|it| Cell::Bytes(it.memory().bytes)))
        .column("heap.percent,hp", "share of --memory in use", |row| report(row).map(NodeReport::memory_percent))
        .extra("heap.max,hm", "--memory", |row| report(row).map(|it| Cell::Bytes(it.memory().limit)))
        .extra("ram.current,rc", "machine's memory in use", |row| machine(row).map(|it| Cell::Bytes(it.memory.used())))
        .column("ram.percent,rp", "share of it in use", |row| machine(row).map(|it| it.memory.used_percent()))
        .extra("ram.max,rm", "machine's memory", |row| machine(row).map(|it| Cell::Bytes(it.memory.total)))
        .extra("file_desc.current,fdc", "open files", |row| machine(row)?.open_files)
        .extra("file_desc.max,fdm", "limit on open files", |row| machine(row)?.max_open_files)
        .column("cpu", "machine's recent use of CPU", |row| machine(row).map(|it| it.cpu_percent))
        .column("load_1m,l", "load over a minute", load(0))
        .column("load_5m", "load over 5 minutes", load(1))
        .column("load_15m", "load over 15 minutes", load(2))
        .extra("uptime,u", "time since it started", |row| {
            machine(row).map(|it| Duration::from_millis(it.uptime_millis))
        })
        .column(
            "node.role,r,role",
            "d: data, m: may be controller",
            |row| if row.node.roles.shard { "dm" } else { "m" },
        )
        .column("node.roles,rs", "its roles", |row| roles(&row.node).join(","))
        .column("cluster_manager,cm,m,master", "*: controller", |row| if is_controller(row) { "*" } else { "-" })
        .column("name,n", "name of the node", |row| &row.node.name)
        .extra("zone", "its --zone", |row| row.node.zone.as_ref())
        .extra("draining", "whether its copies are moving away", |row| row.node.draining.to_string())
        .extra("etcd", "whether it reaches etcd", |row| report(row).map(|it| it.reaches_etcd.to_string()))
        .extra("fielddata.memory_size,fm", "column cache in use", |row| {
            report(row).map(|it| Cell::Bytes(it.shards.column_cache.bytes))
        })
        .extra("search.open_contexts,so", "open searches", |row| report(row).map(|it| it.shards.search_contexts))
        .figures("", |row| report(row).map(NodeReport::figures))
        .errors(|row| row.answer.as_ref().err())
        .show(&view)
}

pub(super) async fn allocation(State(ops): Operations, Page(view, mut params): Page) -> Answer {
    let mut nodes = ops.nodes(&params.list("nodes").unwrap_or_default())?;
    let timeout = timeout(&mut params, ANSWER_TIME)?;
    params.finish_administrative()?;
    nodes.retain(|node| node.roles.shard);
    let (survey, replies) = (Survey::new(ops.metadata.snapshot(), []), ops.reports(nodes, timeout).await);
    let shards = || survey.metadata.indices.values().flat_map(|index| &index.copies);
    let held = |row: &Row| shards().filter(|copies| copies.assigned.contains_key(&row.node.id)).count() as u64;
    let unassigned: u64 = survey.metadata.indices.values().map(|index| survey.health(index).unassigned).sum();
    let last = (unassigned > 0).then_some((unassigned, None));
    let rows: Vec<_> = replies.iter().map(|row| (held(row), Some(row))).chain(last).collect();
    let disk = |row: &Option<&Row>| Some(machine((*row)?)?.disk);
    Table::new(&rows)
        .column("shards,s", "copies of shards", |(count, _)| *count)
        .column("disk.indices,di", "disk that they use", |(_, row)| {
            Some(Cell::Bytes(report((*row)?)?.figures().disk_bytes))
        })
        .column("disk.used,du", "disk in use", |(_, row)| disk(row).map(|disk| Cell::Bytes(disk.used())))
        .column("disk.avail,da", "disk available", |(_, row)| disk(row).map(|disk| Cell::Bytes(disk.available)))
        .column("disk.total,dt", "size of the disk", |(_, row)| disk(row).map(|disk| Cell::Bytes(disk.total)))
        .column("disk.percent,dp", "share of the disk in use", |(_, row)| disk(row).map(|disk| disk.used_percent()))
        .column("host,h", "host of the node", |(_, row)| row.map(|row| row.node.host()))
        .column("ip", "host of the node", |(_, row)| row.map(|row| row.node.host()))
        .column("node,n", "name of the node", |(_, row)| row.map_or("UNASSIGNED", |row| &row.node.name))
        .errors(|(_, row)| (*row)?.answer.as_ref().err())
        .show(&view)
}

pub(super) async fn cluster_manager(State(ops): Operations, Page(view, params): Page) -> Answer {
    params.finish_administrative()?;
    Table::new(&[ops.controller()])
        .column("id", "id of the controller", |node| node.as_ref().map_or("-", |node| node.id.as_str()))
        .column("host,h", "its host", |node| node.as_ref().map_or("-", |node| node.host()))
        .column("ip", "its host", |node| node.as_ref().map_or("-", |node| node.host()))
        .column("node,n", "its name", |node| node.as_ref().map_or("-", |node| &node.name))
        .show(&view)
}

fn report(row: &Row) -> Option<&NodeReport> {
    row.answer.as_ref().ok()
}

fn machine(row: &Row) -> Option<&HostReport> {
    report(row).map(|report| &report.host)
}
