//! The columns that the pages of nodes, indices and shards have in common.

use shardfold_wire::Figures;

use super::table::{Cell, Table};

/// Names, help, and the value.
type Figure = (&'static str, &'static str, fn(&Figures) -> Cell);

const FIGURES: &[Figure] = &[
    ("flush.total,ft", "flushes", |it| it.activity.flushes.total.into()),
    ("flush.total_time,ftt", "time spent flushing", |it| Cell::Nanos(it.activity.flushes.nanos)),
    ("get.total,gto", "gets", |it| it.activity.gets.total.into()),
    ("get.time,gti", "time spent on gets", |it| Cell::Nanos(it.activity.gets.nanos)),
    ("indexing.delete_total,idto", "documents deleted", |it| it.activity.deleted.into()),
    ("indexing.index_current,iic", "batches being written", |it| it.activity.writes.current.into()),
    ("indexing.index_time,iiti", "time spent writing", |it| Cell::Nanos(it.activity.writes.nanos)),
    ("indexing.index_total,iito", "documents indexed", |it| it.activity.indexed.into()),
    ("indexing.index_failed,iif", "writes refused", |it| it.activity.refused.into()),
    ("merges.current,mc", "merges in progress", |it| it.activity.merges.current.into()),
    ("merges.total,mt", "merges", |it| it.activity.merges.total.into()),
    ("merges.total_time,mtt", "time spent merging", |it| Cell::Nanos(it.activity.merges.nanos)),
    ("refresh.total,rto", "refreshes", |it| it.activity.refreshes.total.into()),
    ("refresh.time,rti", "time spent refreshing", |it| Cell::Nanos(it.activity.refreshes.nanos)),
    ("replication.lag", "operations not known to be on every in-sync copy", |it| it.lag.into()),
    ("search.query_current,sqc", "queries in progress", |it| it.activity.queries.current.into()),
    ("search.query_time,sqti", "time spent on queries", |it| Cell::Nanos(it.activity.queries.nanos)),
    ("search.query_total,sqto", "queries", |it| it.activity.queries.total.into()),
    ("segments.count,sc", "segments", |it| it.segments.into()),
    ("translog.size", "size of the log", |it| Cell::Bytes(it.log_bytes)),
];

impl<'a, R> Table<'a, R> {
    /// With a `prefix`, the columns have no aliases.
    pub(super) fn figures(self, prefix: &str, figures: impl Fn(&'a R) -> Option<Figures>) -> Self {
        FIGURES.iter().fold(self, |table, (names, help, cell)| {
            let names = if prefix.is_empty() { names } else { names.split(',').next().unwrap_or_default() };
            table.extra(&format!("{prefix}{names}"), help, |row| figures(row).as_ref().map(cell))
        })
    }
}
