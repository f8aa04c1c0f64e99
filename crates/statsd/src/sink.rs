//! Writes documents to dated indices, and keeps trying while they fail.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use jiff::Timestamp;
use serde_json::Map;
use shardfold_cluster::{IndexSettings, IndexSpec, IndicesOptions, Rights};
use shardfold_coordinator::{Change, Coordinator, Versioning, WriteOptions, WriteRequest};
use shardfold_model::date::now_millis;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_series::{Record, render};

const DAY: i64 = 86_400_000;
/// Older documents share an index for each year, so that stray timestamps cannot make thousands.
const DAILY_INDICES: i64 = 31;
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(5))
    .without_max_times();

/// The indices whose names are a prefix and a date.
pub struct Sink {
    coordinator: Arc<Coordinator>,
    prefix: &'static str,
    spec: IndexSpec,
    retention: Option<IndexSettings>,
    pub stored: AtomicU64,
    /// Documents that an index will never take.
    pub refused: AtomicU64,
    pub failed_writes: AtomicU64,
}

/// A document to be written. After a first attempt it has an id, so that another cannot store it twice.
struct Unwritten {
    place: usize,
    id: Option<String>,
}

impl Sink {
    pub fn new(
        coordinator: Arc<Coordinator>,
        prefix: &'static str,
        mut spec: IndexSpec,
        retention: Option<&str>,
    ) -> Result<Self> {
        let setting = |time: &str| IndexSettings::parse(&Map::from_iter([("retention".to_owned(), time.into())]));
        let retention = retention.map(setting).transpose()?;
        if let Some(retention) = &retention {
            spec.settings.overlay(retention);
        }
        Ok(Self { coordinator, prefix, spec, retention, stored: 0.into(), refused: 0.into(), failed_writes: 0.into() })
    }

    /// Gives the indices of earlier runs the retention of this one.
    pub async fn apply_retention(&self) {
        let Some(retention) = &self.retention else { return };
        let pattern = format!("{}-*", self.prefix);
        if let Err(error) = self.coordinator.put_settings(&pattern, IndicesOptions::default(), retention, false).await {
            tracing::warn!(%error, indices = pattern, "cannot set the retention of StatsD's indices");
        }
    }

    /// Returns once each record is stored, or counted as refused.
    pub async fn store<R: Record>(&self, records: Vec<R>) {
        let today = now_millis().div_euclid(DAY);
        let mut by_day = BTreeMap::<i64, Vec<R>>::new();
        for record in records {
            by_day.entry(record.millis().div_euclid(DAY).min(today)).or_default().push(record);
        }
        let mut by_index = BTreeMap::<Arc<str>, Vec<R>>::new();
        for (day, mut records) in by_day {
            by_index.entry(self.index_of(day, today).into()).or_default().append(&mut records);
        }
        for (index, records) in by_index {
            self.store_in(&index, &records).await;
        }
    }

    async fn store_in<R: Record>(&self, index: &Arc<str>, records: &[R]) {
        let mut unwritten: Vec<_> = (0..records.len()).map(|place| Unwritten { place, id: None }).collect();
        for pause in PAUSES.build() {
            let attempt = async {
                let documents = render(&self.coordinator, index, &self.spec, records).await?;
                self.write(index, &documents, &mut unwritten).await
            };
            let Err(error) = attempt.await else { return };
            self.failed_writes.fetch_add(1, Relaxed);
            if self.is_final(index, &error) {
                return self.refuse(index, unwritten.len(), &error);
            }
            tracing::warn!(%error, %index, documents = unwritten.len(), "cannot store StatsD's documents; trying again");
            tokio::time::sleep(pause).await;
        }
    }

    /// Leaves in `unwritten` what is worth another attempt, and fails if there is any.
    async fn write(&self, index: &Arc<str>, documents: &[Bytes], unwritten: &mut Vec<Unwritten>) -> Result<()> {
        let request = |Unwritten { place, id }: &Unwritten| {
            WriteRequest::new(
                index.clone(),
                id.clone(),
                Change::Index(documents[*place].clone()),
                Versioning::default(),
            )
        };
        let requests = unwritten.iter().map(request).collect::<Result<_>>()?;
        let options = WriteOptions { creates_no_index: true, ..WriteOptions::default() };
        let results = self.coordinator.write(requests, options, &Rights::default()).await?;
        let (mut outcome, mut stored, mut refusals) = (Ok(()), 0, Vec::new());
        for (Unwritten { place, .. }, result) in std::mem::take(unwritten).into_iter().zip(results) {
            match result.outcome {
                Ok(_) => stored += 1,
                Err(error) if self.is_final(index, &error) => refusals.push(error),
                Err(error) => {
                    unwritten.push(Unwritten { place, id: Some(result.id) });
                    outcome = Err(error);
                }
            }
        }
        self.stored.fetch_add(stored, Relaxed);
        refusals.first().inspect(|first| self.refuse(index, refusals.len(), first));
        outcome
    }

    /// A block on an earlier day's index is likely to stay, and must not hold up today's documents.
    fn is_final(&self, index: &str, error: &Error) -> bool {
        let today = now_millis().div_euclid(DAY);
        error.kind.http_status() == 400 || (error.kind == ErrorKind::Blocked && index != self.index_of(today, today))
    }

    fn refuse(&self, index: &str, documents: usize, error: &Error) {
        self.refused.fetch_add(documents as u64, Relaxed);
        tracing::error!(%error, index, documents, "an index refused StatsD's documents, which are lost");
    }

    fn index_of(&self, day: i64, today: i64) -> String {
        let format = if today - day <= DAILY_INDICES { "%Y.%m.%d" } else { "%Y" };
        format!("{}-{}", self.prefix, Timestamp::from_millisecond(day * DAY).unwrap_or_default().strftime(format))
    }
}
