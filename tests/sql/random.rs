//! Random queries give the same rows with pushdown as when DataFusion computes them from the columns.

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{plan, rows};
use crate::support::{Client, Cluster, Kept, Server, compare};

const HOUR: i64 = 3_600_000;
/// 2024-03-01, some days before New York changes its clocks.
const START: i64 = 1_709_251_200_000;
const WORDS: [&str; 8] = ["a", "ab", "a*b", "a_b", "B", "", "ż", "a\nb"];

const KEYS: &[&str] = &["word", "colour", "whole", "flag", "cost", "born"];
const COMPUTED_KEYS: &[&str] = &[
    "whole / 7",
    "whole / 7 * 7",
    "floor(price / 25) * 25",
    "floor(whole / 4.0)",
    "date_trunc('day', ts)",
    "date_trunc('week', ts)",
    "date_trunc('hour', born)",
    "date_bin(INTERVAL '30 hours', ts)",
    "PERIOD(1 DAY)",
    "PERIOD(3 DAY)",
    "PERIOD(1 MONTH)",
    "PERIOD(17 HOUR)",
    "whole > 3",
    "upper(colour)",
    "CASE WHEN whole < 0 THEN 'low' WHEN price > 0 THEN 'dear' WHEN flag THEN 'low' END",
    "CASE WHEN whole < -3 THEN 's' WHEN whole <= 7.5 THEN 'm' ELSE 'l' END",
    "CASE WHEN price > 10 THEN 2 WHEN price BETWEEN -50 AND 10 THEN 1 END",
    "CASE WHEN cost >= 0.3 THEN 'dear' WHEN cost < 0.3 THEN 'cheap' ELSE 'unknown' END",
    "CASE rare WHEN 1 THEN 'one' WHEN 2 THEN 'two' ELSE 'other' END",
    "CAST(date_bin(INTERVAL '50 hours', ts) AS BIGINT)",
];
/// Their values are the same to the last bit, so they can order rows.
const EXACT_MEASURES: &[&str] = &[
    "count(*)",
    "count(price)",
    "count(word)",
    "count(DISTINCT word)",
    "count(DISTINCT whole)",
    "sum(whole)",
    "sum(rare)",
    "min(rare)",
    "sum(price)",
    "max(price)",
    "min(cost)",
    "max(ts)",
    "avg(rare)",
    "count(CASE WHEN flag THEN 1 END)",
    "sum(whole) FILTER (WHERE price > 0)",
];
const OTHER_MEASURES: &[&str] = &["avg(price)", "stddev(price)", "var_pop(whole)", "sum(cost)", "avg(whole)"];
const DIRECTIONS: &[&str] = &["", "", "", " DESC", " DESC", " NULLS FIRST", " DESC NULLS FIRST"];

fn pick<T: Copy>(rng: &mut StdRng, choices: &[T]) -> T {
    *choices.choose(rng).unwrap()
}

fn load(client: &Client, rng: &mut StdRng) {
    let types = [
        ("ts", "date"),
        ("born", "date"),
        ("word", "keyword"),
        ("colour", "keyword"),
        ("whole", "long"),
        ("rare", "integer"),
        ("price", "double"),
        ("cost", "float"),
        ("flag", "boolean"),
    ];
    let properties: Value = types.into_iter().map(|(name, kind)| (name, json!({"type": kind}))).collect();
    client.put("/things", &json!({"settings": {"number_of_shards": 3}, "mappings": {"properties": properties}}));
    for _segment in 0..3 {
        let document = |_| {
            let mut document = json!({
                "ts": START + rng.random_range(0..900 * HOUR), "born": rng.random_range(-9..9) * HOUR / 2, "word": pick(rng, &WORDS),
                "colour": format!("c{}", (rng.random::<f64>().powi(2) * 40.0) as u32), "whole": rng.random_range(-20..20),
                "price": f64::from(rng.random_range(-400..400)) / 4.0, "cost": f64::from(rng.random_range(0..12)) / 10.0,
                "flag": rng.random_bool(0.3), "rare": rng.random_bool(0.1).then(|| rng.random_range(-9..9)),
            });
            document.as_object_mut().unwrap().retain(|_, _| rng.random_bool(0.9));
            document
        };
        client.bulk("things", (0..250).map(document).collect::<Vec<_>>());
    }
}

fn condition(rng: &mut StdRng, depth: u32) -> String {
    let (sign, not) = (pick(rng, &["=", "<>", "<", "<=", ">", ">="]), pick(rng, &["", "NOT "]));
    let (number, word) = (rng.random_range(-20..20), pick(rng, &WORDS));
    match rng.random_range(0..if depth == 0 { 13 } else { 19 }) {
        0 => format!("whole {sign} {number}"),
        1 => format!("{number}.5 {sign} whole"),
        2 => format!("price {sign} {number}.25"),
        3 => format!("cost {sign} 0.{}", number & 7),
        4 => format!("word {sign} '{word}'"),
        5 => format!("word {not}LIKE '{}'", pick(rng, &["a%", "%b", "a_b", "a\\_b", "a*%", "_", "%"])),
        6 => format!("{} IS {not}NULL", pick(rng, &[KEYS, &COMPUTED_KEYS[..4]].concat())),
        7 => format!("whole {not}IN (1, 2, 3, 5, {number})"),
        8 => format!("word {not}IN ('x', 'y', 'ab', '{word}')"),
        9 => format!("ts {sign} '2024-03-{:02} 12:00'", number + 21 - number.max(0)),
        10 => format!("born {not}BETWEEN '1969-12-31T21:30:00.0005Z' AND '1970-01-01T01:00:00Z'"),
        11 => format!("{not}flag"),
        12 => format!("rare {not}BETWEEN -3 AND {number}"),
        13 => format!("({}) IS {not}TRUE", condition(rng, depth - 1)),
        _ => {
            format!("{not}({} {} {})", condition(rng, depth - 1), pick(rng, &["AND", "OR"]), condition(rng, depth - 1))
        }
    }
}

/// Its `ORDER BY` leaves no ties.
fn query(rng: &mut StdRng) -> String {
    let (pool, count) = (
        if rng.random_bool(0.6) { KEYS.to_vec() } else { [KEYS, COMPUTED_KEYS].concat() },
        pick(rng, &[0, 1, 1, 1, 2, 2, 3]),
    );
    let mut keys: Vec<_> = pool.sample(rng, count).copied().collect();
    if let Some(first) = keys.iter().copied().find(|key| key.starts_with("PERIOD")) {
        keys.retain(|key| *key == first || !key.starts_with("PERIOD"));
    }
    let exact: Vec<_> = EXACT_MEASURES.sample(rng, 3).copied().collect();
    let shown = keys.iter().chain(&exact).chain(OTHER_MEASURES.sample(rng, 1));
    let shown: Vec<_> = shown.enumerate().map(|(place, expr)| format!("{expr} AS c{place}")).collect();
    let mut conditions = vec![if rng.random_bool(0.7) { condition(rng, 2) } else { "true".to_owned() }];
    let columns: Vec<_> = keys.iter().copied().filter(|key| KEYS.contains(key)).collect();
    conditions.extend(columns.iter().filter(|_| rng.random_bool(0.2)).map(|key| format!("{key} IS NOT NULL")));
    if let Some(key) = columns.first().filter(|_| rng.random_bool(0.25)) {
        let order =
            format!("{}{}, {key}{}", pick(rng, EXACT_MEASURES), pick(rng, &["", " DESC"]), pick(rng, DIRECTIONS));
        let same = conditions[..rng.random_range(1..=conditions.len())].join(" AND ");
        conditions
            .push(format!("{key} IN (SELECT {key} FROM things WHERE {same} GROUP BY 1 ORDER BY {order} LIMIT 3)"));
    }
    let query = format!("SELECT {} FROM things WHERE {}", shown.join(", "), conditions.join(" AND "));
    if keys.is_empty() {
        return query;
    }
    let mut order: Vec<_> = (0..keys.len()).collect();
    order.shuffle(rng);
    order.splice(0..0, keys.len()..keys.len() + pick(rng, &[0, 1, 1, 2]));
    let order: Vec<_> = order.into_iter().map(|place| format!("c{place}{}", pick(rng, DIRECTIONS))).collect();
    let (order, mut query) = (order.join(", "), format!("{query} GROUP BY {}", keys.join(", ")));
    if keys.len() > 1 && rng.random_bool(0.5) {
        let (function, partition) = (pick(rng, &["row_number", "row_number", "rank"]), rng.random_range(0..keys.len()));
        let numbered = format!("SELECT *, {function}() OVER (PARTITION BY c{partition} ORDER BY {order}) AS place");
        query = format!("SELECT * FROM ({numbered} FROM ({query})) WHERE place {}", pick(rng, &["<= 2", "< 4", "= 1"]));
    }
    format!("{query} ORDER BY {order}{}", pick(rng, &["", " LIMIT 1", " LIMIT 5", " LIMIT 12 OFFSET 3"]))
}

fn compare_random_queries(client: &Client, seed: u64, count: usize) {
    let mut rng = StdRng::seed_from_u64(seed);
    load(client, &mut rng);
    let (mut pushed, mut ranked, mut led) = (0, 0, 0);
    for _ in 0..count {
        let mut body =
            json!({"query": query(&mut rng), "time_zone": pick(&mut rng, &["UTC", "America/New_York", "+05:30"])});
        let (explained, given) = (plan(client, body.clone()), rows(client, body.clone()));
        body["pushdown"] = false.into();
        if let Err(mismatch) = compare(&given, &rows(client, body.clone()), &mut Kept::new()) {
            panic!("{body}\n{explained}{mismatch}");
        }
        pushed += usize::from(!explained.contains("ShardScan"));
        ranked += usize::from(explained.contains(" top="));
        led += usize::from(explained.contains(" leaders="));
    }
    assert!(
        pushed > count * 3 / 4 && ranked > count / 8 && led > count / 20,
        "of {count}, {pushed} were pushed down, {ranked} ranked and {led} inside leaders"
    );
}

#[test]
fn pushdown_changes_no_answer() {
    compare_random_queries(&Server::start(), 1, 250);
}

#[test]
fn pushdown_changes_no_answer_across_nodes() {
    let Some(cluster) = Cluster::start(3) else { return };
    compare_random_queries(cluster.client(), 2, 40);
}
