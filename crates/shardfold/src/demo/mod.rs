//! `shardfold demo`: a node on generated web logs, with something to see on every page of the console.

mod definitions;
mod logs;

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::Value;
use shardfold::{Node, ServeArgs, StopSignal};
use shardfold_import::{Endpoint, Index};

use logs::INDEX;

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
    /// How many web logs of the past week to start with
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
    let demonstrate = async {
        let index = Arc::new(Index::new(Endpoint::new(&url, None)?, INDEX)?);
        let shown = index.clone();
        tokio::task::spawn_blocking(move || show(&url, &shown, logs)).await??;
        logs::keep_arriving(index, logs).await
    };
    let outcome = tokio::select! {
        () = stop.received() => Ok(()),
        Err(error) = demonstrate => Err(error),
    };
    outcome.and(node.shutdown().await)
}

fn show(url: &str, index: &Index, logs: u64) -> Result<()> {
    logs::fill(index, logs).context("cannot load the web logs")?;
    let definitions = definitions::put(url)?.join("\n");
    let parameters = format!("pretty&filter_path={ANSWER_PARTS}");
    let answer = index.search(&parameters, &REQUEST.parse::<Value>()?)?;
    writeln!(
        io::stdout(),
        "\nWhich services are slowest, and how often do they fail?\n\n\
         curl '{url}/{INDEX}/_search?{parameters}' -H 'Content-Type: application/json' -d '{REQUEST}'\n\n\
         {answer:#}\n\n\
         New logs arrive every second, and feed\n{definitions}\n\n\
         Open the console at {url}/_console (it runs until Ctrl-C)."
    )?;
    Ok(())
}
