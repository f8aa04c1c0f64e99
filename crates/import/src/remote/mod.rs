//! Copies an index from OpenSearch, Elasticsearch or another shardfold.
//!
//! Documents keep their ids, so storing one twice does no harm. Progress is saved only after what it covers is stored.

mod checkpoint;
mod mapping;
mod origin;
mod pages;
mod progress;
mod settings;

use std::thread;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::server::Document;
use crate::{Error, Index, Result, Summary};
use checkpoint::{Checkpoint, Position};
use origin::Description;
pub use origin::Origin;
use pages::{Pages, Scroll};
use progress::Progress;

const CONCURRENT_SHARDS: usize = 4;
/// How often a scroll that breaks off is begun again.
const SCROLL_RESTARTS: usize = 3;

/// Gets the id and the cause of each document that is not stored.
type Report<'a> = &'a (dyn Fn(&str, &str) + Sync);

/// A copy that is planned, and has written nothing yet.
pub struct Transfer {
    origin: Origin,
    description: Description,
    definition: Value,
    losses: Vec<String>,
    is_sequenced: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Outcome {
    /// Whether the target was there before, and so has a mapping and settings of its own.
    pub kept_definition: bool,
    /// Documents that earlier runs stored.
    pub resumed: u64,
    pub copied: u64,
    /// Includes those of earlier runs.
    pub refused: u64,
    pub in_source: u64,
    pub in_target: u64,
}

struct Run<'a> {
    origin: &'a Origin,
    target: &'a Index,
    checkpoint: Checkpoint<'a>,
    progress: Progress,
    report: Report<'a>,
}

impl Transfer {
    /// `shards` replaces the source's number of shards.
    pub fn plan(mut origin: Origin, shards: Option<u32>) -> Result<Self> {
        let description = origin.describe()?;
        let mut losses = Vec::new();
        let (settings, limits) = settings::carried(&description.settings, shards, &mut losses)?;
        let mappings = mapping::carried(&description.mappings, limits, &mut losses)?;
        losses.extend(description.aliases.keys().map(|name| format!("the alias `{name}`")));
        let is_sequenced = origin.negotiate()?;
        let definition = json!({"settings": settings, "mappings": mappings});
        Ok(Self { origin, description, definition, losses, is_sequenced })
    }

    /// The body of the request that creates the target.
    pub fn definition(&self) -> &Value {
        &self.definition
    }

    /// What the target will lack, or hold in another way.
    pub fn losses(&self) -> &[String] {
        &self.losses
    }

    /// How many of the source's documents are searchable now.
    pub fn count(&self) -> Result<u64> {
        self.origin.count()
    }

    /// Creates the target if need be, and copies what earlier runs have not. `restart` copies everything again.
    pub fn run(&self, target: &Index, restart: bool, report: Report) -> Result<Outcome> {
        // Only a server that has answered once is waited for.
        let existing = target.mappings()?;
        let (target, shards) = (&target.persistent(), self.description.shards());
        let mut checkpoint = Checkpoint::new(target, self.origin.identity(&self.description), shards);
        let kept_definition = match &existing {
            Some(mappings) => !checkpoint.adopt(mappings, restart)?,
            None => checkpoint.create(&self.definition).map(|()| false)?,
        };
        let before = checkpoint.total();
        self.origin.refresh();
        let progress = Progress::new(self.count()?, before);
        let run = Run { origin: &self.origin, target, checkpoint, progress, report };
        let finish = || {
            match self.is_sequenced {
                true => run.copy_shards(shards)?,
                false => run.copy_by_scroll()?,
            }
            Ok((self.count()?, run.target.count()?))
        };
        let (in_source, in_target) = finish().map_err(|cause: Error| Error::Resumable(cause.into()))?;
        let (Summary { loaded, rejected: refused }, resumed) = (run.progress.summary(), before.loaded);
        let copied = loaded.saturating_sub(resumed);
        Ok(Outcome { kept_definition, resumed, copied, refused, in_source, in_target })
    }
}

impl Run<'_> {
    fn copy_shards(&self, shards: usize) -> Result<()> {
        let ends = (0..shards).map(|shard| self.origin.end_of(shard)).collect::<Result<Vec<_>>>()?;
        // Writes become visible out of order, so some below the ends may have been under way.
        self.origin.refresh();
        let (waiting, failure) = (Mutex::new(ends.into_iter().enumerate()), Mutex::new(None));
        thread::scope(|scope| {
            for _ in 0..CONCURRENT_SHARDS.min(shards) {
                scope.spawn(|| {
                    let next = || waiting.lock().next();
                    while let Some((shard, end)) = next() {
                        if let Err(error) = self.copy_shard(shard, end, &|| failure.lock().is_some()) {
                            failure.lock().get_or_insert(error);
                        }
                    }
                });
            }
        });
        failure.into_inner().map_or_else(|| self.checkpoint.save(), Err)
    }

    /// One page after another, so that a document's later version is also stored later.
    fn copy_shard(&self, shard: usize, end: u64, is_cancelled: &dyn Fn() -> bool) -> Result<()> {
        let mut position = self.checkpoint.position(shard);
        let mut pages = Pages::new(self.origin, shard, position.next, end);
        while !is_cancelled()
            && let Some(page) = pages.read()?
        {
            let Summary { loaded, rejected } = self.store(&page.documents)?;
            if let Some(next) = page.settled_before {
                position = Position { next, stored: position.stored + loaded, refused: position.refused + rejected };
                self.checkpoint.advance(shard, position)?;
            }
        }
        Ok(())
    }

    /// A page that was lost cannot be asked for again, since the scroll may have moved past it.
    fn copy_by_scroll(&self) -> Result<()> {
        let (mut scroll, mut restarts) = (Scroll::new(self.origin), 0);
        loop {
            match scroll.read() {
                Ok(documents) if documents.is_empty() => return Ok(()),
                Ok(documents) => _ = self.store(&documents)?,
                Err(error) if scroll.has_begun() && restarts < SCROLL_RESTARTS => {
                    tracing::warn!("{error}; beginning again");
                    (scroll, restarts) = (Scroll::new(self.origin), restarts + 1);
                    self.progress.reset();
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn store(&self, documents: &[Document]) -> Result<Summary> {
        let summary = self.target.store(documents, &|id, cause| self.progress.suspend(|| (self.report)(id, cause)))?;
        self.progress.add(summary);
        Ok(summary)
    }
}
