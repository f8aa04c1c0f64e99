//! The shards are asked what one would ask them through `_search`.

use serde_json::{Value, json};

use super::{check, plan, send};
use crate::support::{Client, Server};

fn requests() -> Server {
    let server = Server::start();
    let [keyword, long] = ["keyword", "long"].map(|name| json!({"type": name}));
    let properties = json!({"ts": {"type": "date"}, "host": keyword, "path": keyword, "bytes": long});
    server.put("/requests", &json!({"settings": {"number_of_shards": 2}, "mappings": {"properties": properties}}));
    let rows = [
        (3, json!({"host": "a", "path": "/x", "bytes": -1})),
        (2, json!({"host": "a", "path": "/y", "bytes": -2})),
        (4, json!({"path": "/x", "bytes": 25})),
        (2, json!({"host": "b"})),
        (1, json!({"host": "b", "path": "/y"})),
        (1, json!({"host": "c", "path": "/z", "bytes": -10})),
    ];
    server.bulk("requests", rows.into_iter().flat_map(|(count, row)| vec![row; count]));
    server
}

/// The one search that `query` sends.
#[track_caller]
fn search_of(client: &Client, query: &str) -> Value {
    let explained = plan(client, query);
    assert!(!explained.contains("ShardScan") && explained.matches("pushed down=").count() == 1, "{explained}");
    serde_json::from_str(explained.split_once("pushed down=").unwrap().1).unwrap()
}

#[test]
fn the_top_of_each_group_is_ranked_on_the_shards() {
    let server = requests();
    let numbered = |function: &str| {
        format!(
            "SELECT host, path, n FROM (SELECT host, path, count(*) AS n, {function} AS place FROM requests GROUP BY 1, 2) \
             WHERE place <= 1 ORDER BY 1, 2"
        )
    };
    let best = numbered("row_number() OVER (PARTITION BY host ORDER BY count(*) DESC)");
    check(&server, &*best, json!([["a", "/x", 3], ["b", null, 2], ["c", "/z", 1], [null, "/x", 4]]));
    assert_eq!(
        search_of(&server, &best)["aggs"]["b0"]["aggs"]["top"],
        json!({"terms": {"field": "path", "size": 1, "order": [{"_count": "desc"}]}})
    );

    // Ties, and the other functions of a window, need every group.
    let tied = numbered("rank() OVER (PARTITION BY path ORDER BY count(*) > 0)");
    assert!(!plan(&server, tied).contains("top="));
    let tied = "SELECT host, path FROM requests GROUP BY 1, 2 QUALIFY rank() OVER (ORDER BY count(*)) = 1 ORDER BY 1";
    check(&server, tied, json!([["b", "/y"], ["c", "/z"]]));
    let shares = "SELECT path, sum(count(*)) OVER (ORDER BY count(*) DESC ROWS BETWEEN CURRENT ROW AND 9 FOLLOWING) \
                  FROM requests GROUP BY 1 QUALIFY row_number() OVER (ORDER BY count(*) DESC) = 1";
    check(&server, shares, json!([["/x", 13]]));
}

#[test]
fn a_top_list_in_a_subquery_holds_the_other_keys() {
    let server = requests();
    let among = |order: &str| {
        format!(
            "SELECT host, path, count(*) FROM requests WHERE host IN \
             (SELECT host FROM requests WHERE true GROUP BY host ORDER BY {order} LIMIT 2) GROUP BY 1, 2 ORDER BY 1, 2"
        )
    };
    // The null host is second, and the null sum of b is last.
    let of_a = json!([["a", "/x", 3], ["a", "/y", 2]]);
    check(&server, among("count(*) DESC"), of_a.clone());
    check(&server, among("sum(bytes) DESC"), of_a);
    check(&server, among("host DESC"), json!([["b", "/y", 1], ["b", null, 2], ["c", "/z", 1]]));
    assert_eq!(search_of(&server, &among("count(*) DESC"))["aggs"]["top"]["terms"]["size"], 2);

    let of_other_rows = "SELECT host, count(*) FROM requests WHERE host IN \
                         (SELECT host FROM requests WHERE path = '/z' GROUP BY 1 ORDER BY count(*) DESC LIMIT 1) GROUP BY 1";
    check(&server, of_other_rows, json!([["c", 1]]));
}

#[test]
fn keys_and_conditions_take_one_pass() {
    let server = requests();
    let sizes = "SELECT CASE WHEN bytes < -1 THEN 's' WHEN bytes <= 9 THEN 'm' ELSE 'l' END, count(*) \
                 FROM requests GROUP BY 1 ORDER BY 1";
    check(&server, sizes, json!([["l", 7], ["m", 3], ["s", 3]]));
    let aggs = search_of(&server, sizes)["aggs"].take();
    assert!(aggs["b0"]["range"]["ranges"][2]["from"] == 10.0 && aggs.get("b1").is_none(), "{aggs}");

    let steps =
        "SELECT bytes / 10 * 10, count(*) FROM requests WHERE bytes / 10 * 10 IS NOT NULL GROUP BY 1 ORDER BY 1";
    check(&server, steps, json!([[-10, 1], [0, 5], [20, 4]]));
    let search = search_of(&server, steps);
    assert_eq!(search["query"], json!({"match_all": {}}));
    assert_eq!(search["aggs"], json!({"b0": {"histogram": {"field": "bytes", "interval": 10.0, "min_doc_count": 1}}}));

    let hourly = "SELECT count(*) FROM requests WHERE host IN ('a', 'b') AND path LIKE '/x%' GROUP BY host, date_trunc('hour', ts)";
    let search = search_of(&server, hourly);
    assert_eq!(search["query"]["bool"]["filter"], json!([{"terms": {"host": ["a", "b"]}}, {"prefix": {"path": "/x"}}]));
    assert_eq!(search["aggs"]["b0"]["date_histogram"]["field"], "ts");
}

#[test]
fn subqueries_that_look_alike_have_their_own_answers() {
    let server = requests();
    let count = |host: &str| format!("(SELECT count(*) FROM requests WHERE host = '{host}')");
    check(&server, format!("SELECT {}, {}", count("a"), count("b")), json!([[5, 3]]));
    send(&server, "series e:a m:x=1 m:y=10 s:0\nseries e:a m:x=2 m:y=20 s:240");
    check(&server, "SELECT (SELECT sum(value) FROM x t), (SELECT sum(value) FROM y t)", json!([[3.0, 30.0]]));
    let points =
        |minutes: u32| format!("(SELECT count(*) FROM x WITH INTERPOLATE({minutes} MINUTE)) AS every_{minutes}");
    check(&server, format!("SELECT {}, {}", points(1), points(2)), json!([[5, 3]]));
}
