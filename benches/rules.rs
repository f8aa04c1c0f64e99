//! How late rules fire during steady ingest, and whether they fire for just what they should.
//!
//! `cargo bench --bench rules -- --help` lists the options. The node and its load share this process's cores.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use shardfold::{Node, ServeArgs};
use shardfold_model::date::now_millis;
use ureq::Agent;
use ureq::http::Request;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SLOTS: u32 = 10_000;
const SERVICES: u32 = 10;
const THRESHOLD: u64 = 1_000_000_000;
/// Each is enough to fire every rule that it matches. They are spread so that they reach all rules.
const SPIKES_PER_WINDOW: i64 = 200;
const BULK_MILLIS: i64 = 100;
const CLIENTS: usize = 4;
const POLL: Duration = Duration::from_millis(100);
const PATIENCE_MILLIS: i64 = 120_000;

#[derive(Parser)]
struct Options {
    #[arg(long, default_value_t = 1000)]
    rules: u32,
    #[arg(long, default_value_t = 2000)]
    hosts: u32,
    /// Events a second
    #[arg(long, default_value_t = 20_000)]
    rate: i64,
    /// The share of the events that each rule matches, up to 10
    #[arg(long, default_value_t = 1.0)]
    percent: f64,
    #[arg(long, default_value_t = 60)]
    window_seconds: i64,
    #[arg(long, default_value_t = 1)]
    delay_seconds: i64,
    #[arg(long, default_value_t = 3)]
    windows: i64,
    #[arg(long, default_value_t = 2)]
    shards: u32,
    /// Fail if a firing becomes searchable later than this after its window's end and delay
    #[arg(long, default_value_t = 5.0)]
    limit_seconds: f64,
    /// Use this server, which must be new and have no users, and not one in this process
    #[arg(long)]
    url: Option<String>,
    /// `cargo bench` passes this. Without it, a tiny run only shows that the code works
    #[arg(long, hide = true)]
    bench: bool,
}

struct Event {
    time: i64,
    host: u32,
    service: u32,
    slot: u32,
    bytes: u64,
}

/// A range of slots, and for every other rule also a service.
struct Filter {
    slots: std::ops::Range<u32>,
    service: Option<u32>,
}

struct Api {
    agent: Agent,
    url: String,
}

/// The total and the count, by the end of the window, the rule and the host.
type Firings = BTreeMap<(i64, String, String), (u64, u64)>;

fn main() -> Result<()> {
    let mut options = Options::parse();
    if !options.bench {
        options = Options { rules: 10, rate: 1000, window_seconds: 2, windows: 1, limit_seconds: 120.0, ..options };
    }
    let agent = Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
    if let Some(url) = options.url.clone() {
        return measure(&Api { agent, url }, &options);
    }
    let (data, runtime) = (tempfile::tempdir()?, tokio::runtime::Runtime::new()?);
    let free = Some("127.0.0.1:0".parse()?);
    let config = ServeArgs { data: Some(data.path().into()), http: free, grpc: free, ..ServeArgs::default() };
    let node = runtime.block_on(Node::start(config.resolve()?))?;
    let outcome = measure(&Api { agent, url: format!("http://{}", node.http_address) }, &options);
    runtime.block_on(node.shutdown()).and(outcome)
}

fn measure(api: &Api, options: &Options) -> Result<()> {
    let filters: Vec<_> = (0..options.rules).map(|number| Filter::new(number, options)).collect();
    define(api, &filters, options)?;
    let (window, delay) = (options.window_seconds * 1000, options.delay_seconds * 1000);
    let start = (now_millis() / window + 1) * window;
    let ends: Vec<i64> = (1..=options.windows).map(|number| start + number * window).collect();
    let last_due = start + options.windows * window + delay;
    // The load goes on until the last window has been evaluated.
    let (next_bulk, stop) = (AtomicI64::new(start), AtomicI64::new(last_due + PATIENCE_MILLIS));
    let (seen, loads) = thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS).map(|_| scope.spawn(|| load(api, options, &next_bulk, &stop))).collect();
        let seen = watch(api, options, last_due);
        stop.store(0, Relaxed);
        (seen, clients.into_iter().map(|client| client.join().expect("no client panics")).collect::<Result<Vec<_>>>())
    });
    let (seen, ingest_lag) = (seen?, loads?.into_iter().max().unwrap_or(0));

    println!("| Window | Events | Fewest for a rule | Firings | Worst lateness, s |\n|--:|--:|--:|--:|--:|");
    let (mut expected, mut worst) = (Firings::new(), 0.0_f64);
    for (number, &end) in (1..).zip(&ends) {
        let bulks = (end - window..end).step_by(BULK_MILLIS as usize);
        let events: Vec<Event> = bulks.flat_map(|time| bulk_at(time, options)).collect();
        let before = expected.len();
        let fewest =
            (0..).zip(&filters).map(|(rule, filter)| calculate(rule, filter, &events, end, &mut expected)).min();
        let lateness = seen.get(&end).map_or(f64::INFINITY, |(_, time)| (time - end - delay) as f64 / 1000.0);
        println!(
            "| {number} | {} | {} | {} | {lateness:.2} |",
            events.len(),
            fewest.unwrap_or(0),
            expected.len() - before
        );
        worst = worst.max(lateness);
    }
    println!("Worst lateness {worst:.2} s. The slowest bulk was acknowledged {ingest_lag} ms after its last event.");
    let stored = stored_firings(api, start, last_due - delay)?;
    let wrong = stored.iter().chain(&expected).find(|(key, _)| stored.get(key) != expected.get(key));
    ensure!(wrong.is_none(), "the firings differ at {wrong:?}; was ingest slower than the rules' delay?");
    println!("All {} firings are those that were expected, with the right metrics.", stored.len());
    ensure!(worst <= options.limit_seconds, "a firing came later than {} s", options.limit_seconds);
    Ok(())
}

fn define(api: &Api, filters: &[Filter], options: &Options) -> Result<()> {
    let (keyword, long) = (json!({"type": "keyword"}), json!({"type": "long"}));
    let properties = json!({"ts": {"type": "date"}, "host": keyword, "service": keyword, "slot": long, "bytes": long});
    let index = json!({"settings": {"number_of_shards": options.shards}, "mappings": {"properties": properties}});
    api.call("PUT", "/events", index.to_string())?;
    for (number, filter) in filters.iter().enumerate() {
        let rule = json!({
            "index": "events*", "time_field": "ts", "filter": filter.query(), "group_by": ["host"],
            "window": format!("{}s", options.window_seconds), "delay": format!("{}s", options.delay_seconds),
            "metrics": {"total": {"function": "sum", "field": "bytes"}, "events": {"function": "count"}},
            "condition": format!("total >= {THRESHOLD}"),
        });
        api.call("PUT", &format!("/_rules/r{number}"), rule.to_string())?;
    }
    Ok(())
}

/// Sends each bulk as soon as its last event has happened. Gives the longest time from then until it was acknowledged.
fn load(api: &Api, options: &Options, next_bulk: &AtomicI64, stop: &AtomicI64) -> Result<i64> {
    let mut longest = 0;
    loop {
        let (start, mut body) = (next_bulk.fetch_add(BULK_MILLIS, Relaxed), String::new());
        for Event { time, host, service, slot, bytes } in bulk_at(start, options) {
            let fields = format_args!(r#""host":"h{host}","service":"s{service}","slot":{slot},"bytes":{bytes}"#);
            writeln!(body, "{{\"index\":{{}}}}\n{{\"ts\":{time},{fields}}}")?;
        }
        sleep_until(start + BULK_MILLIS);
        if start >= stop.load(Relaxed) {
            return Ok(longest);
        }
        ensure!(api.call("POST", "/events/_bulk?filter_path=errors", body)?["errors"] == false, "a bulk had errors");
        longest = longest.max(now_millis() - start - BULK_MILLIS);
    }
}

/// For each window, how many firings searches came to find, and when they first found them all.
fn watch(api: &Api, options: &Options, last_due: i64) -> Result<BTreeMap<i64, (u64, i64)>> {
    const REFRESH_MILLIS: i64 = 2_000;
    let by_window =
        json!({"size": 0, "aggs": {"ends": {"terms": {"field": "window_end", "size": options.windows + 100}}}});
    let (mut seen, mut end_of_watch, mut next_check) = (BTreeMap::new(), None, last_due + 5_000);
    while end_of_watch.is_none_or(|end| now_millis() < end) {
        thread::sleep(POLL);
        let answer = api.call("POST", "/rule-firings/_search", by_window.to_string())?;
        for bucket in answer["aggregations"]["ends"]["buckets"].as_array().context("no buckets")? {
            let (end, count) = bucket["key"].as_i64().zip(bucket["doc_count"].as_u64()).context("a bad bucket")?;
            if seen.get(&end).is_none_or(|(known, _)| *known < count) {
                seen.insert(end, (count, now_millis()));
            }
        }
        if end_of_watch.is_none() && now_millis() >= next_check {
            let last_end = Some(last_due - options.delay_seconds * 1000);
            let is_done = |rule: &Value| {
                rule["status"]["evaluated_until"].as_i64() >= last_end && rule["status"]["late_windows"] == 0
            };
            let are_done =
                api.call("GET", "/_rules", String::new())?["rules"].as_array().context("no rules")?.iter().all(is_done);
            ensure!(are_done || now_millis() < last_due + PATIENCE_MILLIS, "the rules have not kept up");
            (end_of_watch, next_check) =
                (are_done.then(|| now_millis() + REFRESH_MILLIS), now_millis() + REFRESH_MILLIS);
        }
    }
    Ok(seen)
}

/// Adds what one rule should fire for one window, and says how many events it matches.
fn calculate(rule: u32, filter: &Filter, events: &[Event], end: i64, firings: &mut Firings) -> u64 {
    let mut hosts = BTreeMap::<u32, (u64, u64)>::new();
    for event in events.iter().filter(|event| filter.matches(event)) {
        let (total, count) = hosts.entry(event.host).or_default();
        (*total, *count) = (*total + event.bytes, *count + 1);
    }
    let heavy = hosts.iter().filter(|(_, (total, _))| *total >= THRESHOLD);
    firings.extend(heavy.map(|(host, metrics)| ((end, format!("r{rule}"), format!("h{host}")), *metrics)));
    hosts.values().map(|(_, count)| count).sum()
}

fn stored_firings(api: &Api, start: i64, last_end: i64) -> Result<Firings> {
    let search = json!({"size": 10_000, "query": {"range": {"window_end": {"gt": start, "lte": last_end}}}});
    let (mut firings, mut page) =
        (Firings::new(), api.call("POST", "/rule-firings/_search?scroll=1m", search.to_string())?);
    while let Some(hits) = page["hits"]["hits"].as_array().filter(|hits| !hits.is_empty()) {
        for firing in hits.iter().map(|hit| &hit["_source"]) {
            let parts = json!([
                [firing["window_end"], firing["rule"], firing["group"]["host"]],
                [firing["metrics"]["total"], firing["metrics"]["events"]],
            ]);
            let (key, metrics) = serde_json::from_value(parts)?;
            ensure!(firings.insert(key, metrics).is_none(), "{firing} is stored twice");
        }
        page =
            api.call("POST", "/_search/scroll", json!({"scroll": "1m", "scroll_id": page["_scroll_id"]}).to_string())?;
    }
    Ok(firings)
}

/// The events of the tenth of a second that begins at `start`, which are the same whenever they are asked for.
fn bulk_at(start: i64, options: &Options) -> impl Iterator<Item = Event> {
    let (mut random, count) = (StdRng::seed_from_u64(start.cast_unsigned()), options.rate * BULK_MILLIS / 1000);
    let between_spikes = (options.rate * options.window_seconds / SPIKES_PER_WINDOW).max(1);
    (0..count).map(move |place| {
        let number = start / BULK_MILLIS * count + place;
        let spike = (number % between_spikes == 0).then_some(number / between_spikes % SPIKES_PER_WINDOW);
        Event {
            time: start + place * BULK_MILLIS / count,
            host: random.random_range(0..options.hosts),
            service: spike.map_or(random.random_range(0..SERVICES), |spike| spike as u32 % SERVICES),
            slot: spike
                .map_or(random.random_range(0..SLOTS), |spike| (spike * i64::from(SLOTS) / SPIKES_PER_WINDOW) as u32),
            bytes: spike.map_or(random.random_range(0..100_000), |_| THRESHOLD),
        }
    })
}

fn sleep_until(time: i64) {
    thread::sleep(Duration::from_millis((time - now_millis()).max(0).cast_unsigned()));
}

impl Filter {
    fn new(number: u32, options: &Options) -> Self {
        let service = (number % 2 == 1).then_some(number / 2 % SERVICES);
        // A little more, so that chance does not take a rule below its share.
        let share = options.percent / 100.0 * 1.05 * service.map_or(1.0, |_| f64::from(SERVICES));
        let width = ((share * f64::from(SLOTS)) as u32).min(SLOTS - options.rules.min(SLOTS - 1));
        let first = (u64::from(number) * u64::from(SLOTS - width) / u64::from(options.rules)) as u32;
        Self { slots: first..first + width, service }
    }

    fn query(&self) -> Value {
        let (first, end) = (self.slots.start, self.slots.end);
        match self.service {
            Some(service) => json!(format!("service:s{service} AND slot:[{first} TO {end}}}")),
            None => json!({"range": {"slot": {"gte": first, "lt": end}}}),
        }
    }

    fn matches(&self, event: &Event) -> bool {
        self.slots.contains(&event.slot) && self.service.is_none_or(|service| service == event.service)
    }
}

impl Api {
    fn call(&self, method: &str, path: &str, body: String) -> Result<Value> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let mut response = match body.is_empty() {
            true => self.agent.run(request.body(())?)?,
            false => self.agent.run(request.header("content-type", "application/json").body(body)?)?,
        };
        let answer: Value = response.body_mut().with_config().limit(1 << 30).read_json()?;
        ensure!(response.status().is_success(), "{method} {path} gave {answer}");
        Ok(answer)
    }
}
