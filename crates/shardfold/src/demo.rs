//! `shardfold demo`: a node that holds generated web logs and shows a first aggregation.

use std::io::{self, Write};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Args;
use jiff::Timestamp;
use serde_json::{Value, json};
use shardfold::{Node, ServeArgs, StopSignal};
use shardfold_import::{Endpoint, Index, Place};
use shardfold_loadtest::WebLogs;

const INDEX: &str = "demo-logs";
const SHARDS: u32 = 2;
const SEED: u64 = 1;
const REQUEST: &str = r#"{
  "size": 0,
  "aggs": {
    "slowest_services": {
      "terms": {"field": "service", "size": 3, "order": {"latency_ms.99": "desc"}},
      "aggs": {
        "latency_ms": {"percentiles": {"field": "latency_ms", "percents": [50, 99]}},
        "server_errors": {"filter": {"range": {"status": {"gte": 500}}}}
      }
    }
  }
}"#;
const ANSWER_PARTS: &str = "took,aggregations.*.buckets";

#[derive(Debug, Args)]
#[command(mut_arg("data", |data| data.help("The directory for indices and metadata [default: a temporary one]")))]
pub struct DemoArgs {
    /// How many web logs the index should hold
    #[arg(long, value_name = "N", default_value_t = 300_000)]
    logs: u64,
    #[command(flatten)]
    serve: ServeArgs,
}

pub async fn run(DemoArgs { mut serve, logs }: DemoArgs) -> Result<()> {
    let mut stop = StopSignal::catch()?;
    let temporary = serve.data.is_none().then(|| tempfile::TempDir::with_prefix("shardfold-demo-")).transpose()?;
    serve.data = serve.data.or_else(|| Some(temporary.as_ref()?.path().into()));
    let config = serve.resolve()?;
    let is_open = config.security.admin_password.is_none() && config.security.http.is_none();
    ensure!(is_open, "the demo runs without users and TLS; use `shardfold serve` for those");
    let node = Node::start(config).await?;
    let url = format!("http://{}", node.http_address);
    let outcome = tokio::select! {
        () = stop.received() => Ok(()),
        Err(error) = async { tokio::task::spawn_blocking(move || show(&url, logs)).await? } => Err(error),
    };
    outcome.and(node.shutdown().await)
}

fn show(url: &str, logs: u64) -> Result<()> {
    let index = Index::new(Endpoint::new(url, None)?, INDEX)?;
    fill(&index, logs).context("cannot load the web logs")?;
    let parameters = format!("pretty&filter_path={ANSWER_PARTS}");
    let answer = index.search(&parameters, &REQUEST.parse::<Value>()?)?;
    writeln!(
        io::stdout(),
        "\nWhich services are slowest, and how often do they fail?\n\n\
         curl '{url}/{INDEX}/_search?{parameters}' -H 'Content-Type: application/json' -d '{REQUEST}'\n\n\
         {answer:#}\n\n\
         Serving at {url} until Ctrl-C."
    )?;
    Ok(())
}

/// Adds only the logs that an earlier run on the same directory has not.
fn fill(index: &Index, logs: u64) -> Result<()> {
    if index.mappings()?.is_none() {
        index.create(&json!({"settings": {"number_of_shards": SHARDS}, "mappings": WebLogs::mapping()}))?;
    }
    let stored = index.count()?;
    if stored >= logs {
        return Ok(writeln!(io::stdout(), "{INDEX} already holds {stored} web logs.")?);
    }
    let started = Instant::now();
    let summary = index.load(&|rejection| tracing::warn!("rejected {rejection}"), |bulk| {
        let mut document = Vec::new();
        (1..).zip(WebLogs::new(SEED, logs - stored, Timestamp::now())).try_for_each(|(row, log)| {
            document.clear();
            serde_json::to_writer(&mut document, &log).map_err(io::Error::from)?;
            bulk.add(Place::Row(row), &document)
        })
    })?;
    ensure!(summary.rejected == 0, "the index {INDEX} refused {} of them", summary.rejected);
    let seconds = started.elapsed().as_secs_f64();
    Ok(writeln!(io::stdout(), "Loaded {} web logs into {INDEX} in {seconds:.1} s.", summary.loaded)?)
}
