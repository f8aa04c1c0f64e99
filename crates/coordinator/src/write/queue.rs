//! The writes of one request to one shard.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use shardfold_cluster::IndexMetadata;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{
    Action, Maintenance, Operation, Precondition, RefreshPolicy, StoredDocument, WriteAnswer, WriteBatch, Written,
};

use super::update::Resolution;
use super::{Applied, Change, Update, WriteOptions, WriteResult};
use crate::placement::{Attempt, Errand};
use crate::{ActiveShards, CopyCount, Placement, Reservation, offload, shard_id};

/// A shard parses a batch all at once, so a larger request goes to it in several.
const BATCH_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub(super) struct Pending {
    /// Its place in the request.
    pub place: usize,
    pub id: String,
    pub routing: Option<String>,
    pub arrival: u64,
    pub precondition: Precondition,
    pub change: Change,
}

pub(super) struct ShardQueue {
    pub index: Arc<IndexMetadata>,
    /// The places and sources of the waiting writes that the shard refused until the mapping grows.
    pub unmapped: Vec<(usize, Bytes)>,
    name: Arc<str>,
    shard: u32,
    waiting: VecDeque<Pending>,
    has_updates: bool,
    results: Vec<(usize, WriteResult)>,
    /// Pays for the sources that `results` show.
    memory: Reservation,
}

/// What a pending write comes to.
enum Step {
    Send(Action, Precondition),
    Answer(Result<Applied>),
}

impl ShardQueue {
    pub fn new(index: Arc<IndexMetadata>, shard: u32, memory: Reservation) -> Self {
        let (name, waiting) = (index.name().into(), VecDeque::new());
        Self { index, unmapped: Vec::new(), name, shard, waiting, has_updates: false, results: Vec::new(), memory }
    }

    pub fn push(&mut self, pending: Pending) {
        self.has_updates |= pending.is_update();
        self.waiting.push_back(pending);
    }

    pub fn is_done(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn into_results(self) -> Vec<(usize, WriteResult)> {
        self.results
    }

    /// Fails the waiting writes for whose place there is an error.
    pub fn refuse(&mut self, error_at: impl Fn(usize) -> Option<Error>) {
        for pending in std::mem::take(&mut self.waiting) {
            match error_at(pending.place) {
                Some(error) => self.answer(pending, Err(error)),
                None => self.waiting.push_back(pending),
            }
        }
    }

    /// Writes until all is answered or the mapping has to grow.
    pub async fn run(&mut self, placement: &Placement, mut options: WriteOptions) {
        if self.is_done() {
            return;
        }
        // Updates may take many batches, which share one refresh.
        let mut refresh_last = self.has_updates && options.refresh != RefreshPolicy::None;
        if refresh_last {
            options.refresh = RefreshPolicy::None;
        }
        self.unmapped.clear();
        self.results.reserve(self.waiting.len());
        while !self.is_done() && self.unmapped.is_empty() {
            if let Err(error) = self.write_batch(placement, options).await {
                refresh_last &= error.kind != ErrorKind::ShardsInactive;
                self.refuse(|_| Some(error.clone()));
            }
        }
        if refresh_last
            && let Err(error) = placement.maintain(&shard_id(&self.index, self.shard), Maintenance::Refresh).await
        {
            tracing::warn!(index = &*self.name, shard = self.shard, %error, "cannot refresh after a write");
        }
    }

    /// If this fails, the batch is still waiting.
    async fn write_batch(&mut self, placement: &Placement, options: WriteOptions) -> Result<()> {
        let mut memory = self.memory.limits().reservation();
        let steps = self.next_steps(placement, options.wait.timeout, &mut memory).await?;
        let answer = match steps.iter().any(|step| matches!(step, Step::Send(..))) {
            true => self.send(placement, &steps, options).await?,
            false => WriteAnswer { results: Vec::new(), copies: 0 },
        };
        let (mut outcomes, copies) = (answer.results.into_iter(), CopyCount::of(&self.index, answer.copies));
        let mut again = Vec::new();
        for step in steps {
            let Some(pending) = self.waiting.pop_front() else { break };
            match step {
                Step::Answer(outcome) => self.answer(pending, outcome),
                Step::Send(action, _) => {
                    let outcome = outcomes.next().unwrap_or_else(|| Err(Error::internal("a shard skipped a write")));
                    again.extend(self.settle(pending, action, outcome, copies));
                }
            }
        }
        again.into_iter().rev().for_each(|pending| self.waiting.push_front(pending));
        Ok(())
    }

    /// Every try sends the same operations with the same stamps, by which a primary knows those that were applied.
    async fn send(&self, placement: &Placement, steps: &[Step], options: WriteOptions) -> Result<WriteAnswer> {
        let (shard, WriteOptions { refresh, wait, .. }) = (&shard_id(&self.index, self.shard), options);
        let write = |Attempt { node, epoch, is_repeat }| {
            let mut operations = Vec::with_capacity(steps.len());
            for (Pending { id, routing, arrival, .. }, step) in self.waiting.iter().zip(steps) {
                if let Step::Send(action, precondition) = step {
                    let (id, routing, action) = (id.clone(), routing.clone(), action.clone());
                    operations.push(Operation { id, routing, arrival: *arrival, action, precondition: *precondition });
                }
            }
            async move { node.write(shard.clone(), WriteBatch { operations, refresh, epoch, retried: is_repeat }).await }
        };
        let copies = ActiveShards::count(wait.active_shards, &self.index)?;
        placement.on_primary(shard, Errand::Write { timeout: wait.timeout, copies }, write).await
    }

    /// The steps of as many waiting writes as can go in one batch.
    async fn next_steps(
        &mut self,
        placement: &Placement,
        timeout: Duration,
        memory: &mut Reservation,
    ) -> Result<Vec<Step>> {
        let mut bytes = 0;
        let fitting = self.waiting.iter().take_while(move |pending| {
            let has_room = bytes < BATCH_BYTES;
            bytes += pending.bytes();
            has_room
        });
        if !self.has_updates {
            return Ok(fitting.map(|pending| pending.step(None)).collect());
        }
        // An update must read the earlier writes to its id, and be settled before the later ones.
        let mut updates_by_id = HashMap::new();
        let is_independent = |pending: &&Pending| {
            let earlier = updates_by_id.insert(pending.id.clone(), pending.is_update());
            earlier.is_none_or(|was_update| !was_update && !pending.is_update())
        };
        let batch: Vec<Pending> = fitting.take_while(is_independent).cloned().collect();
        let ids: Vec<_> =
            batch.iter().filter(|pending| pending.is_update()).map(|pending| pending.id.clone()).collect();
        let documents =
            placement.get(&shard_id(&self.index, self.shard), &ids, Errand::ReadForWrite { timeout }).await?;
        let (mut bytes, mut merging, mut shown) = (0, 0, 0);
        for (update, current) in batch.iter().filter_map(Pending::update).zip(&documents) {
            let current = current.as_ref().map_or("", |document| &document.source);
            let merged = current.len() + update.bytes();
            bytes += merged;
            merging = update.merging_bytes(current).max(merging);
            shown += if update.shows_source() { merged } else { 0 };
        }
        memory.add_if_large(2 * bytes + merging)?;
        if shown > 0 {
            self.memory.add(shown)?;
        }
        // An updated document keeps its routing, which the request need not repeat.
        for (pending, document) in self.waiting.iter_mut().filter(|pending| pending.is_update()).zip(&documents) {
            if let Some(StoredDocument { routing: routing @ Some(_), .. }) = document {
                pending.routing.clone_from(routing);
            }
        }
        let mut documents = documents.into_iter();
        let step =
            move |pending: Pending| pending.step(if pending.is_update() { documents.next().flatten() } else { None });
        offload(bytes, move || Ok(batch.into_iter().map(step).collect())).await
    }

    /// Returns the write if it must be tried again.
    fn settle(
        &mut self,
        mut pending: Pending,
        action: Action,
        outcome: Result<Written>,
        copies: CopyCount,
    ) -> Option<Pending> {
        let source = match action {
            Action::Index(source) => source,
            Action::Delete => Bytes::new(),
        };
        let outcome = match (outcome, &mut pending.change) {
            (Err(error), _) if error.kind == ErrorKind::MappingOutdated => {
                self.unmapped.push((pending.place, source));
                return Some(pending);
            }
            (Err(error), Change::Update(update))
                if error.kind == ErrorKind::VersionConflict && update.retries_left > 0 =>
            {
                update.retries_left -= 1;
                return Some(pending);
            }
            (Err(error), _) => Err(error),
            (Ok(written), Change::Update(update)) => {
                update.shown(&source).map(|source| Applied { written, copies, noop: false, source })
            }
            (Ok(written), _) => Ok(Applied { written, copies, noop: false, source: None }),
        };
        self.answer(pending, outcome);
        None
    }

    fn answer(&mut self, Pending { place, id, change, .. }: Pending, outcome: Result<Applied>) {
        let outcome = outcome.map_err(|error| error.in_index(&*self.name));
        self.results.push((place, WriteResult { verb: change.verb(), index: self.name.clone(), id, outcome }));
    }
}

impl Pending {
    fn is_update(&self) -> bool {
        self.update().is_some()
    }

    fn update(&self) -> Option<&Update> {
        if let Change::Update(update) = &self.change { Some(update) } else { None }
    }

    fn bytes(&self) -> usize {
        match &self.change {
            Change::Index(source) | Change::Create(source) => source.len(),
            Change::Update(update) => update.bytes(),
            Change::Delete => 0,
        }
    }

    /// `current` is the document that an update applies to.
    fn step(&self, current: Option<StoredDocument>) -> Step {
        match &self.change {
            Change::Index(source) | Change::Create(source) if source.is_empty() => {
                Step::Answer(Err(Error::new(ErrorKind::MapperParsing, "failed to parse: the document is empty")))
            }
            Change::Index(source) | Change::Create(source) => {
                Step::Send(Action::Index(source.clone()), self.precondition)
            }
            Change::Delete => Step::Send(Action::Delete, self.precondition),
            Change::Update(update) => match update.resolve(&self.id, current, self.precondition) {
                Ok(Resolution::Write(source, precondition)) => Step::Send(Action::Index(source), precondition),
                Ok(Resolution::Noop(applied)) => Step::Answer(Ok(applied)),
                Err(error) => Step::Answer(Err(error)),
            },
        }
    }
}
