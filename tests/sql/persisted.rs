use serde_json::json;

use super::{assert_bad_query, assert_refused, check};
use crate::support::{Client, Server};

/// 2016-01-01.
const T: i64 = 1_451_606_400_000;
const MINUTE: i64 = 60_000;

fn define(client: &Client, tag: &str, rollup: bool) {
    let total = json!({"total": {"sum": {"field": "cpu_ms"}}});
    let aggs = json!({"service": {"terms": {"field": "service"}, "aggs": {"cluster": {"terms": {"field": "cluster"}, "aggs": total}}}});
    client.put(
        &format!("/_persisted/costs/{tag}"),
        &json!({"index": "usage", "time_field": "ts", "interval": "1h", "rollup": rollup, "aggs": aggs}),
    );
}

fn costs(source: &str, join: &str) -> String {
    format!(
        "SELECT service, sum(total / 3600000 * coalesce(price, 0.004)) FROM {source} {join} prices USING (cluster) GROUP BY service ORDER BY 1"
    )
}

#[test]
fn persisted_totals_are_priced_from_a_lookup_table() {
    let server = Server::start();
    let keyword = json!({"type": "keyword"});
    server.put("/usage", &json!({"mappings": {"properties": {"ts": {"type": "date"}, "service": keyword, "cluster": keyword, "cpu_ms": {"type": "long"}}}}));
    let file = tempfile::Builder::new().suffix(".csv").tempfile().unwrap();
    std::fs::write(&file, "cluster,price\ncluster-a,0.01\n").unwrap();
    let import = crate::support::shardfold()
        .arg("import")
        .arg(file.path())
        .args(["--index", "prices", "--url", server.url()])
        .output()
        .unwrap();
    assert!(import.status.success(), "{import:?}");
    define(&server, "rolled", true);
    define(&server, "plain", false);
    let sources = ["read_persisted('costs', 'rolled', span => '2h')", "read_persisted('costs', 'plain')"];
    check(&server, costs(sources[0], "LEFT JOIN"), json!([]));

    let usage = |service, cluster, cpu_ms, minute: i64| json!({"ts": T + minute * MINUTE, "service": service, "cluster": cluster, "cpu_ms": cpu_ms});
    server.bulk("usage", [1, 61].map(|minute| usage("search", "cluster-a", 3_600_000, minute)));
    server.bulk("usage", [2, 62].map(|minute| usage("ingest", "cluster-b", 1_800_000, minute)));
    server.delete("/usage");

    let totals = json!([
        [T, "2016-01-01T00:00:00.000Z", "ingest", 3_600_000.0],
        [T, "2016-01-01T00:00:00.000Z", "search", 7_200_000.0]
    ]);
    check(&server, format!("SELECT time, datetime, service, total FROM {} ORDER BY service", sources[0]), totals);
    for source in sources {
        check(&server, costs(source, "LEFT JOIN"), json!([["ingest", 0.004], ["search", 0.02]]));
        check(&server, costs(source, "JOIN"), json!([["search", 0.02]]));
    }
    for bounds in ["start => '1h'", "start => previous_hour, end => now", "start => now - 60*MINUTE"] {
        let query = format!("SELECT sum(doc_count) FROM read_persisted('costs', 'plain', {bounds})");
        check(&server, json!({"query": query, "now": T + 120 * MINUTE}), json!([[2]]));
    }
    assert_bad_query(&server, "SELECT * FROM read_persisted('costs', 'plain', span => '2h')", "takes no [span]");
    assert_bad_query(&server, "SELECT * FROM read_persisted('costs', 'plain', size => 2)", "[size]");
    assert_refused(
        &server,
        "POST /_sql",
        json!({"query": "SELECT * FROM read_persisted('costs', 'other')"}),
        404,
        "no such",
    );
}
