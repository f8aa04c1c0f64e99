//! Brings the stored states of an index up to date. Every cell says what it was made from, so a run keeps no position,
//! and may stop anywhere, be repeated, or overlap another.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::{Arc, LazyLock, Weak};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
use serde_json::value::to_raw_value;
use shardfold_agg_core::data::{CELL_TIMES, Digest};
use shardfold_cluster::Target;
use shardfold_metrics::{Counter, register};
use shardfold_model::date::now_millis;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::run_blocking;

use crate::cells::{self, Ranges};
use crate::definition::{Definition, Name};
use crate::source::{self, Batches, SourceShard, Wanted};
use crate::store::{self, Frozen, Head, Record, Store, StoreReader};
use crate::{Persisted, version};

/// How many cells are finished, with all that lie within them, before the next are begun; more if they have few documents.
const CELLS_AT_ONCE: usize = 16;
const DOCS_AT_ONCE: u64 = 20_000;
/// A script that fails on more cells than this probably fails on all.
const MAX_FAILED_CELLS: usize = 100;

static STORED_CELLS: LazyLock<Counter> = LazyLock::new(|| {
    register("persisted_stored_states", "States that persisted aggregations have stored", Counter::default())
});

#[derive(Debug, Default, Serialize)]
pub struct RunReport {
    /// How many cells got new states.
    pub stored: u64,
}

/// Which cells a run stores.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    /// Those that ended at least the delay ago.
    Due,
    All,
    /// All, for the last time. Even those that are current get this `version`, which no earlier run can reach.
    Freeze {
        version: u64,
    },
}

/// Keeps two runs on this node from doing the same work, by store and index.
#[derive(Default)]
pub struct Turns(Mutex<HashMap<(String, String), Weak<Turn>>>);

type Turn = tokio::sync::Mutex<()>;

/// A run on one shard.
struct ShardRun<'a> {
    definition: &'a Definition,
    shard: SourceShard,
    reader: &'a mut StoreReader,
    writer: Store<'a>,
    /// Cells that end later are not stored yet.
    due: i64,
    /// Taken before the shard's view was pinned, so that a later view makes later versions.
    version: u64,
    /// A cell with an earlier version is written again.
    least_version: u64,
    stored: u64,
    has_written: bool,
    /// The starts of the cells on which a script failed. They stay unstored, and do not hold up the others.
    failures: Vec<(i64, Error)>,
}

impl Persisted {
    /// Returns once all that is searchable is stored.
    pub async fn run(&self, name: &Name) -> Result<RunReport> {
        self.run_for(name, Goal::All).await
    }

    /// An index that fails does not hold up the others.
    pub(crate) async fn run_for(&self, name: &Name, goal: Goal) -> Result<RunReport> {
        let definition = self.definition(name)?;
        let run = async {
            self.ensure_store(&definition).await?;
            let metadata = self.coordinator.metadata.snapshot();
            let (mut report, mut outcome) = (RunReport::default(), Ok(()));
            for target in source::live(&metadata, &definition.spec)? {
                match self.store_index(name, &target.index.definition.uuid, goal).await {
                    Ok(stored) => report.stored += stored,
                    Err(error) => outcome = outcome.and(Err(error.in_index(target.index.name()))),
                }
            }
            self.expire(&definition).await?;
            outcome.map(|()| report)
        };
        let outcome = run.await;
        self.note_outcome(&definition, &outcome).await.and(outcome)
    }

    /// Does nothing if the index is not a source, or no longer one. Returns how many cells got new states.
    pub(crate) async fn store_index(&self, name: &Name, uuid: &str, goal: Goal) -> Result<u64> {
        let turn = self.turns.of(name, uuid);
        let _turn = turn.lock().await;
        self.persistently(|| async {
            let metadata = self.coordinator.metadata.snapshot();
            let definition = self.catalog.get(&metadata, name)?;
            let live = source::live(&metadata, &definition.spec)?;
            match live.iter().find(|target| target.index.definition.uuid == uuid) {
                Some(target) if matches!(goal, Goal::Freeze { .. }) || !target.index.definition.is_deleting => {
                    let is_aliased = source::is_aliased(&metadata, &definition.spec, &target.index)?;
                    self.store_target(&definition, target, is_aliased, goal).await
                }
                _ => Ok(0),
            }
        })
        .await
    }

    async fn store_target(
        &self,
        definition: &Arc<Definition>,
        target: &Target,
        is_aliased: bool,
        goal: Goal,
    ) -> Result<u64> {
        let (coordinator, index) = (&self.coordinator, &target.index);
        let writer = Store { coordinator, store: &definition.store };
        let uuid = &index.definition.uuid;
        let (mut reader, known) =
            StoreReader::open(coordinator, &coordinator.metadata.snapshot(), &definition.store, Some(uuid)).await?;
        let final_version = if let Goal::Freeze { version } = goal { Some(version) } else { None };
        let next_version = || final_version.unwrap_or_else(|| version::now(&index.definition));
        let mut record = Record {
            uuid: uuid.clone(),
            name: index.name().to_owned(),
            source: index.source.clone(),
            mapping: to_raw_value(&source::used_fields(definition, &index.definition.mapping)?)?,
            is_aliased,
            frozen: None,
            made_millis: now_millis(),
            version: next_version(),
        };
        if let Some(known) = known.first() {
            if version::is_of_later_definition(known.version, &index.definition) {
                return Err(Error::new(ErrorKind::MappingOutdated, "the index keeps changing; try again"));
            }
            if known.frozen.as_ref().zip(final_version).is_some_and(|(frozen, wanted)| frozen.version >= wanted) {
                // The node that froze it may have died before every copy of the store showed that.
                return writer.refresh().await.map(|()| 0);
            }
            record.version = version::after(known.version, record.version);
        }
        // It comes before any state, which could not be read without it.
        let is_known = |known: &Record| {
            known.mapping.get() == record.mapping.get() && known.is_aliased == is_aliased && known.frozen.is_none()
        };
        if !known.iter().any(is_known) {
            writer.put_record(&record).await?;
        }

        let due = if goal == Goal::Due { now_millis() - definition.delay() } else { i64::MAX };
        let retained =
            Ranges::from_iter([cells::around(&definition.retained(definition.widest()), definition.widest())]);
        let (mut stored, mut contents, mut failures) = (0, Vec::new(), Vec::new());
        for shard in SourceShard::all_of(coordinator, definition, target)? {
            let mut run = ShardRun {
                definition,
                shard,
                reader: &mut reader,
                writer,
                due,
                version: next_version(),
                least_version: final_version.unwrap_or(0),
                stored: 0,
                has_written: false,
                failures: Vec::new(),
            };
            let outcome = run.update(0, &retained).await;
            stored += run.stored;
            if run.has_written || outcome.is_err() {
                writer.refresh().await?;
            }
            contents.extend(outcome?);
            failures.append(&mut run.failures);
        }
        failures.into_iter().next().map_or(Ok(()), |(_, error)| Err(error))?;
        if let Some(version) = final_version {
            let docs = contents.iter().map(|(_, docs)| docs).sum();
            let times = contents.into_iter().map(|(times, _)| times);
            let times = times.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0);
            let frozen = Some(Frozen { times, version, docs, is_purged: false });
            writer.put_record(&Record { frozen, version: record.version + 1, ..record }).await?;
        }
        Ok(stored)
    }

    async fn expire(&self, definition: &Definition) -> Result<()> {
        let horizon = definition.retained(definition.widest()).start;
        if horizon > CELL_TIMES.start {
            let writer = Store { coordinator: &self.coordinator, store: &definition.store };
            // Runs may overlap, and the next one deletes what this one leaves.
            writer.delete(json!({"range": {"start": {"lt": horizon}}}), true).await?;
        }
        Ok(())
    }
}

impl ShardRun<'_> {
    /// Updates the cells of a tier within `ranges`, and those within them. Returns the times that they span, and their
    /// number of documents.
    async fn update(&mut self, tier: usize, ranges: &Ranges) -> Result<Option<(Range<i64>, u64)>> {
        let (width, key) = (self.definition.tiers[tier], self.shard.key());
        let digests = self.shard.digests(width, ranges).await?;
        let heads = self.reader.heads(&[&key.0], width, ranges).await?.remove(&key).unwrap_or_default();
        let starts: BTreeSet<i64> =
            digests.keys().chain(heads.keys()).copied().filter(|&start| ranges.contains(start)).collect();

        let revision = self.definition.revision();
        let changed = starts.iter().filter_map(|&start| {
            let (digest, head) = (digests.get(&start).copied().unwrap_or_default(), heads.get(&start));
            let current = head.filter(|head| head.digest == Some(digest) && head.revision >= revision);
            let next = Head {
                index: key.0.clone(),
                shard: key.1,
                width,
                start,
                digest: Some(digest),
                revision,
                bytes: current.map_or(0, |head| head.bytes),
                version: head.map_or(self.version, |head| version::after(head.version, self.version)),
            };
            let is_due = start + self.definition.interval() <= self.due;
            let is_done = current.is_some_and(|head| head.version >= self.least_version);
            (!is_done && is_due).then(|| (next, head.is_some_and(|head| head.digest.is_none())))
        });
        let changed: Vec<_> = changed.collect();
        if tier + 1 == self.definition.tiers.len() {
            self.store(changed.into_iter().map(|(head, _)| head).collect(), true).await?;
        } else {
            let mut rest = &changed[..];
            while !rest.is_empty() {
                let mut docs = 0;
                let few = rest.iter().take_while(|(head, _)| {
                    docs += 1 + head.digest.unwrap_or_default().docs;
                    docs <= DOCS_AT_ONCE
                });
                let some;
                (some, rest) = rest.split_at(few.count().max(CELLS_AT_ONCE).min(rest.len()));
                self.update_within(tier, some).await?;
            }
        }
        let docs = digests.values().map(|digest| digest.docs).sum();
        Ok(starts.first().zip(starts.last()).map(|(&first, &last)| (first..last + width, docs)))
    }

    /// Wide cells first lose their states, then the cells within them are updated, and then they get new ones. So
    /// every cell can be found from the widest, and unless runs overlap, a current one has only current ones within it.
    async fn update_within(&mut self, tier: usize, cells: &[(Head, bool)]) -> Result<()> {
        let opened = cells
            .iter()
            .filter(|(_, is_open)| !is_open)
            .map(|(head, _)| (Head { digest: None, ..head.clone() }, Vec::new()));
        self.write(opened.collect()).await?;
        Box::pin(self.update(tier + 1, &cells.iter().map(|(head, _)| head.cell()).collect())).await?;
        let is_whole = |head: &Head| self.failures.iter().all(|(start, _)| !head.cell().contains(start));
        let ended =
            cells.iter().map(|(head, _)| head.clone()).filter(|head| head.cell().end <= self.due && is_whole(head));
        self.store(ended.collect(), false).await
    }

    /// `heads` are of one width, and ascend. Those that have states keep them.
    async fn store(&mut self, heads: Vec<Head>, is_finest: bool) -> Result<()> {
        let Some(width) = heads.first().map(|head| head.width) else { return Ok(()) };
        let (kept, heads): (Vec<_>, Vec<_>) = heads.into_iter().partition(Head::has_states);
        self.renew(&kept).await?;
        let wants_states =
            |head: &Head| head.digest != Some(Digest::default()) && (is_finest || self.definition.spec.rollup);
        let (heads, bare): (Vec<_>, Vec<_>) = heads.into_iter().partition(wants_states);
        self.write(bare.into_iter().map(|head| (head, Vec::new())).collect()).await?;

        let wanted = heads.iter().map(|head| Wanted {
            start: head.start,
            times: head.cell(),
            digest: head.digest.unwrap_or_default(),
        });
        let (mut batches, mut heads) = (Batches::new(width, wanted), heads.into_iter());
        while let Some((cells, pieces)) = self.shard.collect_next(&mut batches).await {
            let heads: Vec<Head> = heads.by_ref().take(cells.len()).collect();
            let encoded = match pieces {
                Ok(mut pieces) => {
                    let encode = move |head: Head| pieces.take(head.start).encode().map(|states| (head, states));
                    run_blocking(move || heads.into_iter().map(encode).collect()).await?
                }
                // The finer cells stand in for one that is too large.
                Err(error) if error.kind == ErrorKind::MemoryBudget && !is_finest => {
                    heads.into_iter().map(|head| (head, Vec::new())).collect()
                }
                Err(error) if error.kind == ErrorKind::Script && self.failures.len() < MAX_FAILED_CELLS => {
                    self.failures.extend(cells.first().map(|cell| (cell.start, error)));
                    continue;
                }
                Err(error) => return Err(error),
            };
            self.write(encoded).await?;
            self.stored += cells.len() as u64;
            STORED_CELLS.inc_by(cells.len() as u64);
        }
        Ok(())
    }

    /// Stores the same states again, under the versions of `heads`.
    async fn renew(&mut self, heads: &[Head]) -> Result<()> {
        let mut memory = self.writer.coordinator.reservation();
        for (heads, bytes) in store::batches(heads) {
            memory.set(3 * bytes)?;
            let versions: HashMap<i64, u64> = heads.iter().map(|head| (head.start, head.version)).collect();
            let mut cells = self.reader.states(heads).await?;
            for (head, _) in &mut cells {
                head.version = versions.get(&head.start).copied().unwrap_or(self.version);
            }
            self.write(cells).await?;
        }
        Ok(())
    }

    async fn write(&mut self, cells: Vec<(Head, Vec<u8>)>) -> Result<()> {
        if cells.is_empty() {
            return Ok(());
        }
        // The states of a deleted index are final, and this view may be older than they are.
        let (metadata, index) = (self.writer.coordinator.metadata.snapshot(), &self.shard.index);
        if metadata.index(index.name())?.definition.uuid != index.definition.uuid {
            return Err(Error::new(ErrorKind::SearchContextMissing, "the index was deleted"));
        }
        self.has_written = true;
        self.writer.put_cells(cells).await
    }
}

impl Turns {
    fn of(&self, name: &Name, uuid: &str) -> Arc<Turn> {
        let mut turns = self.0.lock();
        turns.retain(|_, turn| turn.strong_count() > 0);
        let known = turns.entry((name.index(), uuid.to_owned())).or_default();
        let turn = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&turn);
        turn
    }
}
