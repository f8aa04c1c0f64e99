//! The document that each run leaves in `job-messages`, until it passes its retention.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;
use shardfold_cluster::{IndexSpec, Job, JobSource, Metadata};
use shardfold_coordinator::{Change, Coordinator, Versioning, Wait, WriteRequest};
use shardfold_model::date::{DateFormat, Zone, now_millis};
use shardfold_model::json::Object;
use shardfold_model::{ErrorKind, Result};

use crate::{Stored, documents};

const INDEX: &str = "job-messages";
const PAUSE: Duration = Duration::from_hours(1);

pub struct MessageRetention(pub Arc<Coordinator>);

#[async_trait]
impl JobSource for MessageRetention {
    fn jobs(&self, metadata: &Metadata) -> Vec<Job> {
        let retention = metadata.settings.message_retention_millis().filter(|_| metadata.indices.contains_key(INDEX));
        Vec::from_iter(retention.map(|millis| Job { name: INDEX.to_owned(), definition: json!(millis).into() }))
    }

    async fn run(&self, _: &str) -> Result<Option<Duration>> {
        let Some(retention) = self.0.metadata.snapshot().settings.message_retention_millis() else { return Ok(None) };
        self.0.delete_before(INDEX, "@timestamp", now_millis() - retention).await.map(|()| Some(PAUSE))
    }
}

pub async fn write(
    coordinator: &Arc<Coordinator>,
    job: &str,
    now: i64,
    took: Duration,
    outcome: &Result<Stored>,
) -> Result<()> {
    ensure_index(coordinator).await?;
    let date = |millis| DateFormat::default().print(millis, &Zone::UTC);
    let (rows, stored) = outcome.as_ref().map_or((0, 0), |done| (done.rows, done.stored));
    let mut message = json!({
        "@timestamp": date(now_millis()), "type": "Application", "source": "atsd_export", "report_type": "sql",
        "job": job, "now": date(now), "status": if outcome.is_ok() { "succeeded" } else { "failed" },
        "rows": rows, "stored": stored, "duration_millis": took.as_millis(),
    });
    if let Err(error) = outcome {
        message["error"] = error.to_string().into();
    }
    let change = Change::Index(message.to_string().into());
    documents::write(coordinator, vec![WriteRequest::new(INDEX.into(), None, change, Versioning::default())?]).await
}

async fn ensure_index(coordinator: &Coordinator) -> Result<()> {
    if coordinator.metadata.snapshot().write_target(INDEX, &Default::default())?.is_some() {
        return Ok(());
    }
    let [date, keyword, long, text] = ["date", "keyword", "long", "text"].map(|name| json!({"type": name}));
    let spec = json!({"mappings": {"properties": {
        "@timestamp": date, "type": keyword, "source": keyword, "report_type": keyword, "job": keyword, "now": date,
        "status": keyword, "rows": long, "stored": long, "duration_millis": long, "error": text,
    }}});
    let spec = IndexSpec::parse(&mut Object::new("index", &spec)?)?;
    match coordinator.create_index(INDEX.to_owned(), spec, Wait::default()).await {
        Err(error) if error.kind == ErrorKind::AlreadyExists => Ok(()),
        outcome => outcome.map(drop),
    }
}
