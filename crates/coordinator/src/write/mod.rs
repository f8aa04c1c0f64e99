//! The write path: route each request to its shard, write all shards at once, and grow mappings when they ask.

mod arrival;
mod bulk;
mod growth;
mod options;
mod queue;
mod request;
mod update;

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;
use itertools::Itertools;
use shardfold_cluster::{Alias, IndexMetadata, Metadata, Right, Rights, check_system_access};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::Precondition;

pub(crate) use arrival::Arrivals;
pub use bulk::{BulkDefaults, parse_bulk};
pub use options::{Wait, WriteOptions};
use queue::{Pending, ShardQueue};
pub use request::{Applied, Change, Verb, VersionType, Versioning, WriteRequest, WriteResult};
pub use update::Update;

use crate::metrics::count_writes;
use crate::overtaken::deleted_under_write;
use crate::routing::effective_routing;
use crate::{Coordinator, Reservation, offload, shard_number};

/// About what one write costs in memory, besides its source, until it is answered.
const BYTES_PER_WRITE: usize = 512;

/// The indices that a write would create if they were missing, and why some could not be created.
type Creations = HashMap<Arc<str>, Option<Error>>;

/// Requests sorted into their shards, and those that could not be. Each has its place in the request.
#[derive(Default)]
struct Plan {
    queues: Vec<ShardQueue>,
    refused: Vec<(usize, WriteResult)>,
}

impl Coordinator {
    /// Fails as a whole, having written nothing, if an action is malformed.
    pub async fn bulk(
        self: &Arc<Self>,
        body: Bytes,
        defaults: BulkDefaults,
        options: WriteOptions,
        rights: &Rights,
    ) -> Result<Vec<WriteResult>> {
        let mut reservation = self.reservation();
        let parse = move |body: Bytes| {
            let writes = memchr::memchr_iter(b'\n', &body).count() / 2;
            // The refusal of an item repeats the name of its index several times.
            let (index, routing) = (defaults.index.as_deref().unwrap_or(""), defaults.routing.as_deref().unwrap_or(""));
            let bytes_each = BYTES_PER_WRITE + 6 * index.len() + 2 * routing.len();
            reservation.add(writes * bytes_each).map_err(|error| {
                let reason =
                    "too little memory is free for this bulk request; retry, send it in parts, or raise --memory";
                Error::new(error.kind, reason)
            })?;
            Ok((parse_bulk(&body, &defaults)?, reservation))
        };
        let (requests, _reservation) = offload(body.len(), move || parse(body)).await?;
        self.write(requests, options, rights).await
    }

    /// One result for each request, in their order. Writes to one id are applied in that order too.
    pub async fn write(
        self: &Arc<Self>,
        requests: Vec<WriteRequest>,
        options: impl Into<WriteOptions>,
        rights: &Rights,
    ) -> Result<Vec<WriteResult>> {
        let (this, count, rights) = (self.clone(), requests.len(), rights.clone());
        let options = options.into();
        let _reservation = self.reserve_for_largest(&requests)?;
        let creations = match options.creates_no_index {
            true => HashMap::new(),
            false => self.create_missing_indices(&requests, options.wait, &rights).await,
        };
        let mut plan = offload(count * BYTES_PER_WRITE, move || Ok(this.plan(requests, &creations, &rights))).await?;
        loop {
            join_all(plan.queues.iter_mut().map(|queue| queue.run(&self.placement, options))).await;
            if plan.queues.iter().all(ShardQueue::is_done) {
                break;
            }
            self.grow_mappings(&mut plan.queues).await;
        }
        let mut results: Vec<Option<WriteResult>> = std::iter::repeat_with(|| None).take(count).collect();
        for (place, result) in plan.queues.into_iter().flat_map(ShardQueue::into_results).chain(plan.refused) {
            results[place] = Some(result);
        }
        let results: Option<Vec<_>> = results.into_iter().collect();
        results.inspect(|results| count_writes(results)).ok_or_else(|| Error::internal("a write got no answer"))
    }

    /// Indexing memory is estimated for ordinary documents. A huge one can hold millions of tiny values.
    fn reserve_for_largest(&self, requests: &[WriteRequest]) -> Result<Reservation> {
        const ORDINARY_BYTES: usize = 64 << 10;
        const WORST_GROWTH: usize = 24;
        let sources = requests.iter().filter_map(|request| match &request.change {
            Change::Index(source) | Change::Create(source) => Some(source.len()),
            Change::Update(_) | Change::Delete => None,
        });
        let (largest, mut reservation) = (sources.max().unwrap_or(0), self.reservation());
        reservation.add(largest.saturating_sub(ORDINARY_BYTES) * WORST_GROWTH).map_err(|error| {
            let reason = format!(
                "too little memory is free to index a document of {largest} bytes; retry, split it, or raise --memory"
            );
            Error::new(error.kind, reason)
        })?;
        Ok(reservation)
    }

    async fn create_missing_indices(&self, requests: &[WriteRequest], wait: Wait, rights: &Rights) -> Creations {
        let metadata = self.metadata.snapshot();
        let named = requests.iter().filter(|request| request.may_create_index()).map(|request| &request.index);
        let named = named.dedup().unique().filter(|name| metadata.settings.auto_creates(name));
        let (mut creations, mut missing) = (Creations::new(), Vec::new());
        for name in named {
            creations.insert(name.clone(), None);
            missing.extend(matches!(metadata.write_target(name, rights), Ok(None)).then(|| name.clone()));
        }
        if !missing.is_empty() {
            let errors = self.create_indices(&missing, wait).await.into_iter();
            // Losing the race to another first write is as good as winning it.
            let errors = errors.filter(|(_, error)| error.kind != ErrorKind::AlreadyExists);
            creations.extend(errors.map(|(name, error)| (name, Some(error))));
        }
        creations
    }

    fn plan(&self, requests: Vec<WriteRequest>, creations: &Creations, rights: &Rights) -> Plan {
        let metadata = self.metadata.snapshot();
        let ordinal = metadata.members.get(self.placement.membership().id()).map_or(0, |own| own.ordinal);
        let arrivals = self.arrivals.reserve(requests.len() as u64, ordinal);
        let mut targets = foldhash::HashMap::<Arc<str>, _>::default();
        let mut queue_numbers = foldhash::HashMap::<(&str, u32), usize>::default();
        let mut plan = Plan::default();
        for (place, (request, arrival)) in requests.into_iter().zip(arrivals).enumerate() {
            let WriteRequest { index: name, id, routing, require_alias, system, precondition, change } = request;
            let (id, precondition) = match id {
                Some(id) => (id, precondition),
                None => (self.arrivals.id(arrival), Precondition::GeneratedId),
            };
            let target =
                targets.entry(name.clone()).or_insert_with(|| write_target(&metadata, &name, creations, rights));
            let routed = check_system_access(&name, system).and(target.clone()).and_then(|(index, alias)| {
                if require_alias && alias.is_none() {
                    let reason = format!("[require_alias] is true, but [{name}] is not an alias");
                    return Err(Error::new(ErrorKind::IndexNotFound, reason).in_index(&*name));
                }
                if change.verb() == Verb::Update {
                    rights.check(Right::ReadAndWrite, index.name())?;
                }
                if change.verb() == Verb::Update && !index.definition.mapping.source_enabled() {
                    return Err(Error::illegal_argument("documents cannot be updated while [_source] is disabled"));
                }
                if id.is_empty() {
                    return Err(Error::illegal_argument("if _id is specified it must not be empty"));
                }
                Ok((index, effective_routing(index, alias, routing.as_deref())?))
            });
            match routed {
                Ok((index, routing)) => {
                    let shard = shard_number(index, routing.as_deref().unwrap_or(&id));
                    let number = *queue_numbers.entry((index.name(), shard)).or_insert_with(|| {
                        plan.queues.push(ShardQueue::new(index.clone(), shard, self.reservation()));
                        plan.queues.len() - 1
                    });
                    plan.queues[number].push(Pending { place, id, routing, arrival, precondition, change });
                }
                Err(error) => {
                    plan.refused
                        .push((place, WriteResult { verb: change.verb(), index: name, id, outcome: Err(error) }));
                }
            }
        }
        plan
    }
}

fn write_target<'a>(
    metadata: &'a Metadata,
    name: &str,
    creations: &Creations,
    rights: &Rights,
) -> Result<(&'a Arc<IndexMetadata>, Option<&'a Alias>)> {
    let (index, alias) = match (metadata.write_target(name, rights)?, creations.get(name)) {
        (Some(target), _) => target,
        (None, Some(error)) => return Err(error.clone().unwrap_or_else(|| deleted_under_write(name))),
        (None, None) => (metadata.index(name)?, None),
    };
    index.check_writable()?;
    Ok((index, alias))
}
