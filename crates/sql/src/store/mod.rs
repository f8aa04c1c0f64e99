//! Keeps the rows of a query as series.

mod last_time;
mod layout;

use std::collections::HashSet;
use std::sync::Arc;

use futures::TryStreamExt;
use serde::Serialize;
use shardfold_cluster::{Right, Rights};
use shardfold_coordinator::Reservation;
use shardfold_model::json::Object;
use shardfold_model::{Error, Result};
use shardfold_wire::RefreshPolicy;

use crate::cells::Cells;
use crate::error::unwrap;
use crate::runtime::compute;
use crate::series::{self, Commands};
use crate::{Query, Sql};
use layout::Layout;

/// About what a sample takes, besides its tags, as a command, as a document and as a line of the answer.
const BYTES_PER_SAMPLE: usize = 768;

#[derive(Debug, Clone)]
pub struct Store {
    pub(crate) query: Query,
    pub(crate) checks_last_time: bool,
    pub(crate) fails_on_no_data: bool,
    pub(crate) is_test: bool,
}

#[derive(Debug, Serialize)]
pub struct Stored {
    commands: Vec<String>,
    /// Samples.
    pub(crate) stored: usize,
    #[serde(skip)]
    pub(crate) rows: usize,
    #[serde(skip)]
    _memory: Reservation,
}

impl Store {
    /// Consumes the options of a query, `check_last_time`, `fail_on_no_data` and `test`.
    pub fn parse(options: &mut Object) -> Result<Self> {
        Ok(Self {
            query: Query::parse(options)?,
            checks_last_time: options.or("check_last_time", false)?,
            fails_on_no_data: options.or("fail_on_no_data", false)?,
            is_test: options.or("test", false)?,
        })
    }
}

impl Sql {
    /// Writes nothing unless every row follows the rules.
    pub async fn store(self: &Arc<Self>, store: Store, rights: &Rights) -> Result<Stored> {
        if !store.is_test {
            rights.check_somewhere(Right::Write)?;
        }
        let (this, own, reader) = (self.clone(), store.clone(), rights.clone());
        let read =
            async move { this.backend.coordinator.despite_deletions(|| this.commands(&own, reader.clone())).await };
        let (commands, stored) = compute(read).await?;
        if store.is_test {
            return Ok(stored);
        }
        Ok(Stored {
            stored: series::write(&self.backend, &commands, RefreshPolicy::Immediate, rights).await?,
            ..stored
        })
    }

    /// Refuses a query whose columns break the rules, without running it. Call inside [`compute`].
    pub(crate) async fn check_columns(&self, query: &Query, rights: Rights) -> Result<()> {
        Layout::new(self.plan(query, rights).await.map_err(unwrap)?.0.schema().as_ref()).map(drop)
    }

    async fn commands(&self, store: &Store, rights: Rights) -> Result<(Commands, Stored)> {
        let mut batches = self.rows(&store.query, rights.clone()).await.map_err(unwrap)?;
        let (layout, clock) = (Layout::new(&batches.schema())?, &store.query.clock);
        let (mut commands, mut memory) = (Commands::default(), self.backend.coordinator.reservation());
        let (mut rows, mut described) = (0, HashSet::new());
        while let Some(batch) = batches.try_next().await.map_err(unwrap)? {
            let columns = Cells::of_batch(&batch, clock).map_err(unwrap)?;
            for row in 0..batch.num_rows() {
                let Some((command, descriptions)) = layout.read(&columns, row, clock)? else { continue };
                for description in descriptions {
                    let line = description.to_string();
                    if !described.contains(&line) {
                        memory.add(BYTES_PER_SAMPLE + 4 * line.len())?;
                        described.insert(line);
                        commands.descriptions.push(description);
                    }
                }
                memory.add(command.numbers.len() * BYTES_PER_SAMPLE + 3 * command.tag_bytes())?;
                commands.series.push(command);
            }
            rows += batch.num_rows();
        }
        if rows == 0 && store.fails_on_no_data {
            return Err(Error::illegal_argument("the query gave no rows, and [fail_on_no_data] is set"));
        }
        if store.checks_last_time {
            last_time::keep_newer(&self.backend, &mut commands.series, &rights).await?;
        }
        commands.series.retain(|command| !command.numbers.is_empty());
        commands.descriptions.sort_by_key(|description| description.subject);
        let stored = Stored { commands: commands.lines(), stored: 0, rows, _memory: memory };
        Ok((commands, stored))
    }
}
