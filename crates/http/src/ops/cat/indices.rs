//! `_cat/indices`, `_cat/shards` and `_cat/aliases`.

use std::sync::Arc;

use axum::extract::State;
use shardfold_cluster::IndexMetadata;
use shardfold_model::Error;
use shardfold_ops::{Health, ShardCopy, Status};
use shardfold_wire::Figures;

use super::table::{Cell, Page, Table, utc};
use crate::answer::Answer;
use crate::ops::stats::sums;
use crate::ops::{ANSWER_TIME, Operations, Selection, timeout};

/// For one shard, whose index may ask for any number of replicas.
const MAX_MISSING_ROWS: u64 = 16;

/// A sum that would lack a shard's part is left out.
struct IndexRow {
    index: Arc<IndexMetadata>,
    status: Status,
    primaries: Option<Figures>,
    total: Option<Figures>,
    failure: Option<Error>,
}

pub(super) async fn indices(State(ops): Operations, Page(view, mut params): Page) -> Answer {
    let (selection, timeout) = (Selection::read(&mut params)?, timeout(&mut params, ANSWER_TIME)?);
    let (wanted, with_primaries) = (params.choice("health", &Status::NAMED)?, params.flag("pri")?);
    params.ignore(&["include_unloaded_segments"]);
    params.finish_administrative()?;
    let survey = ops.survey(timeout).await?;
    let row = |index: Arc<IndexMetadata>| {
        let shards = survey.copies(&index);
        let status = shards.iter().map(|copies| Health::of_shard(&index, copies)).sum::<Health>().status;
        let (primaries, total) = sums(shards.iter().flatten());
        let failure = shards.iter().flatten().find_map(ShardCopy::failure).cloned();
        let has_primaries = shards.iter().all(|copies| copies[0].is_active());
        let (primaries, total) = (has_primaries.then_some(primaries), failure.is_none().then_some(total));
        IndexRow { index, status, primaries, total, failure }
    };
    let rows = selection.resolve(&survey.metadata)?.into_iter().map(row);
    let rows: Vec<_> = rows.filter(|row| wanted.is_none_or(|wanted| row.status == wanted)).collect();
    let size = |figures: Option<Figures>| figures.map(|figures| Cell::Bytes(figures.disk_bytes));
    Table::new(&rows)
        .column("health,h", "green, yellow or red", |row| row.status.name())
        .column("status,s", "every index is open", |_| "open")
        .column("index,i,idx", "name of the index", |row| row.index.name())
        .column("uuid,id", "id of the index", |row| &row.index.definition.uuid)
        .column("pri,p,shards.primary", "primary shards", |row| row.index.definition.shards)
        .column("rep,r,shards.replica", "replicas of each", |row| row.index.settings.replicas())
        .column("docs.count,dc,docsCount", "documents and nested objects", |row| row.primaries.map(|it| it.docs))
        .column("docs.deleted,dd,docsDeleted", "deleted, not yet merged", |row| row.primaries.map(|it| it.deleted_docs))
        .extra("creation.date,cd", "milliseconds since the epoch", |row| row.index.created_millis)
        .extra("creation.date.string,cds", "time of creation", |row| utc("%FT%T%.3fZ", row.index.created_millis))
        .column("store.size,ss,storeSize", "disk used by all copies", |row| size(row.total))
        .column("pri.store.size", "disk used by the primaries", |row| size(row.primaries))
        .figures("", |row| row.total)
        .figures("pri.", |row| row.primaries)
        .errors(|row| row.failure.as_ref())
        .show(&if with_primaries { view.with_siblings("pri.") } else { view })
}

pub(super) async fn shards(State(ops): Operations, Page(view, mut params): Page) -> Answer {
    let (selection, timeout) = (Selection::read(&mut params)?.with_hidden(), timeout(&mut params, ANSWER_TIME)?);
    params.finish_administrative()?;
    let survey = ops.survey(timeout).await?;
    let indices = selection.resolve(&survey.metadata)?;
    let checksums = if view.names("checksum") { ops.checksums(&indices, timeout).await? } else { Default::default() };
    let checksum = |index: &IndexMetadata, copy: &ShardCopy| {
        let found = checksums.get(&(copy.node.as_ref()?.id.clone(), index.definition.uuid.clone(), copy.shard))?;
        Some(format!("{}:{}:{:016x}", found.next_seq_no, found.docs, found.hash))
    };
    let rows_of = |copy: ShardCopy| vec![copy.clone(); copy.count.min(MAX_MISSING_ROWS) as usize];
    let copies = |index| survey.copies(index).into_iter().flatten().flat_map(rows_of).map(move |copy| (index, copy));
    let rows: Vec<_> = indices.iter().flat_map(|index| copies(index)).collect();
    let place = |copy: &ShardCopy| match (copy.node.as_ref()?, &copy.moving_to) {
        (node, Some(to)) => Some(format!("{} -> {} {} {}", node.name, to.host(), to.id, to.name)),
        (node, None) => Some(node.name.clone()),
    };
    Table::new(&rows)
        .column("index,i,idx", "name of the index", |(index, _)| index.name())
        .column("shard,s,sh", "number of the shard", |(_, copy)| copy.shard)
        .column("prirep,p,pr,primaryOrReplica", "primary or replica", |(_, it)| if it.is_primary { "p" } else { "r" })
        .column("state,st", "STARTED, RELOCATING, INITIALIZING or UNASSIGNED", |(_, copy)| copy.state.name())
        .column("docs,d,dc", "documents and nested objects", |(_, copy)| copy.figures.map(|it| it.docs))
        .column("store,sto", "disk used", |(_, copy)| copy.figures.map(|it| Cell::Bytes(it.disk_bytes)))
        .column("ip", "host of its node", |(_, copy)| copy.node.as_ref().map(|node| node.host()))
        .extra("id", "id of its node", |(_, copy)| copy.node.as_ref().map(|node| node.id.as_str()))
        .column("node,n", "name of its node", |(_, copy)| place(copy))
        .extra("epoch,primary_term", "rises with each new primary", |(index, it)| index.copies[it.shard as usize].epoch)
        .extra("seq_no.max,sqm,maxSeqNo", "last logged operation", |(_, copy)| {
            copy.figures.and_then(|it| (it.committed + it.lag).checked_sub(1))
        })
        .extra("seq_no.global_checkpoint,sqg,globalCheckpoint", "last committed operation", |(_, copy)| {
            copy.figures.and_then(|it| it.committed.checked_sub(1))
        })
        .extra("checksum", "operations, documents and their hash; only if named", |(index, it)| checksum(index, it))
        .extra("unassigned.reason,ur,unassigned.details,ud", "why it is not active", |(_, copy)| {
            copy.problem.as_ref().map(|problem| &problem.reason)
        })
        .figures("", |(_, copy)| copy.figures)
        .errors(|(_, copy)| copy.failure())
        .show(&view)
}

pub(super) async fn aliases(State(ops): Operations, Page(view, mut params): Page) -> Answer {
    let (names, selection) = (params.names(), Selection::read(&mut params)?.with_hidden());
    params.finish_administrative()?;
    let indices = selection.resolve(&ops.metadata.snapshot())?;
    let aliases =
        indices.iter().flat_map(|index| index.aliases.iter().map(|(name, alias)| (name, index.name(), alias)));
    let rows: Vec<_> = aliases.filter(|(name, ..)| names.contains(name)).collect();
    let or_dash = |text: &Option<String>| text.clone().unwrap_or("-".to_owned());
    Table::new(&rows)
        .column("alias,a", "name of the alias", |(name, ..)| *name)
        .column("index,i,idx", "an index that it names", |(_, index, _)| *index)
        .column("filter,f,fi", "* if it filters", |(.., alias)| if alias.filter.is_some() { "*" } else { "-" })
        .column("routing.index,ri,routingIndex", "routing of writes", |(.., alias)| or_dash(&alias.index_routing))
        .column("routing.search,rs,routingSearch", "routing of searches", |(.., alias)| or_dash(&alias.search_routing))
        .column("is_write_index,w,isWriteIndex", "whether this index takes the writes", |(.., alias)| {
            or_dash(&alias.is_write_index.map(|flag| flag.to_string()))
        })
        .show(&view)
}
