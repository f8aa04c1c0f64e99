//! The targets.

mod bulk;
mod dates;
mod requests;
mod scripts;
pub mod states;

use serde_json::{Value, json};

use crate::Syntax;
use crate::node::{INDICES, NODE, unless_refused};
use crate::seeds::lines;

pub struct Target {
    pub name: &'static str,
    pub syntax: Syntax,
    pub run: fn(&[u8]),
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub static TARGETS: [Target; 10] = [
    Target {
        name: "requests",
        syntax: Syntax::Json,
        run: |input| on_json(input, requests::run),
        seeds: requests::seeds,
    },
    Target { name: "bulk", syntax: Syntax::Json, run: bulk::run, seeds: bulk::seeds },
    Target {
        name: "query_strings",
        syntax: Syntax::Text,
        run: |input| on_text(input, query_string),
        seeds: || listed(include_str!("../../seeds/query_strings.txt")),
    },
    Target { name: "scripts", syntax: Syntax::Text, run: |input| on_text(input, scripts::run), seeds: scripts::seeds },
    Target { name: "dates", syntax: Syntax::Json, run: |input| on_json(input, dates::run), seeds: dates::seeds },
    Target {
        name: "statsd",
        syntax: Syntax::Text,
        run: shardfold_statsd::fuzz::lines,
        seeds: || listed(include_str!("../../seeds/statsd.txt")),
    },
    Target {
        name: "series",
        syntax: Syntax::Text,
        run: |input| on_text(input, shardfold_sql::fuzz::commands),
        seeds: || listed(concat!(include_str!("../../fixture/series.txt"), include_str!("../../seeds/series.txt"))),
    },
    Target {
        name: "sql",
        syntax: Syntax::Text,
        run: |input| on_text(input, |query| _ = unless_refused(NODE.sql(query))),
        seeds: || listed(include_str!("../../seeds/queries.sql")),
    },
    Target { name: "log", syntax: Syntax::Binary, run: shardfold_shard::fuzz::log, seeds: log_seeds },
    Target { name: "states", syntax: Syntax::Tail, run: |input| _ = states::answer(input), seeds: states::seeds },
];

fn on_text(input: &[u8], run: fn(&str)) {
    str::from_utf8(input).into_iter().for_each(run);
}

fn on_json(input: &[u8], run: fn(&Value)) {
    serde_json::from_slice(input).iter().for_each(run);
}

fn listed(file: &str) -> Vec<Vec<u8>> {
    lines(file).map(String::into_bytes).collect()
}

/// The text is read in each of the syntaxes of queries. Every document matches either a query or its negation.
fn query_string(text: &str) {
    let queries = json!([
        {"query_string": {"query": text, "fields": ["text^2", "keyword", "long", "date", "ip"], "lenient": true}},
        {"simple_query_string": {"query": text, "fields": ["text"], "default_operator": "and", "analyze_wildcard": true}},
        {"regexp": {"keyword": {"value": text, "case_insensitive": text.len().is_multiple_of(2)}}},
    ]);
    for query in queries.as_array().into_iter().flatten() {
        let all = json!({"global": {}, "aggs": {"others": {"filter": {"bool": {"must_not": query}}}}});
        let highlight = json!({"fields": {"text": {}}});
        let body = json!({"query": query, "highlight": highlight, "aggs": {"own": {"filter": query}, "all": all}});
        let Some(answer) = unless_refused(NODE.search("plain", &body)) else { continue };
        let count = |path| answer["aggregations"].pointer(path).and_then(Value::as_u64).expect("a bucket has a count");
        assert_eq!(count("/own/doc_count") + count("/all/others/doc_count"), count("/all/doc_count"), "{query}");
    }
}

fn log_seeds() -> Vec<Vec<u8>> {
    let definition = NODE.coordinator.metadata.snapshot().indices["plain"].definition.clone();
    let sources = INDICES.iter().flat_map(|(_, bulk)| bulk.lines().skip(1).step_by(2));
    let seed = |(source, from_end)| shardfold_shard::fuzz::log_input(&definition, &[source, "", "{}"], from_end);
    sources
        .zip([0, 1, 10, 40, 61, 100, 301, 1_000, 5_000, 0])
        .map(seed)
        .collect::<Result<_, _>>()
        .expect("seeds encode")
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::*;
    use crate::Mutator;

    /// Each seed runs as it is, and the first few also with a change.
    #[test]
    fn every_target_passes_its_seeds() {
        const CHANGED: usize = 50;
        for Target { name, syntax, run, seeds } in &TARGETS {
            let seeds = seeds();
            assert!(seeds.len() >= 10, "{name} has {} seeds", seeds.len());
            let (mutator, mut rng) = (Mutator::new(*syntax, &seeds), StdRng::seed_from_u64(1));
            let changed = seeds.iter().cycle().filter_map(|seed| mutator.mutate(seed, &mut rng)).take(CHANGED);
            for input in seeds.iter().cloned().chain(changed) {
                let outcome = std::panic::catch_unwind(|| run(&input));
                assert!(outcome.is_ok(), "{name} fails on {}", input.escape_ascii());
            }
        }
    }
}
