use serde_json::json;

use super::metric;
use crate::support::Server;

#[test]
fn metrics_count_requests_documents_and_shards() {
    let server = Server::start();
    server.put("/shop", &json!({"settings": {"number_of_shards": 2, "number_of_replicas": 1}}));
    server.bulk("shop", (0..3).map(|n| json!({"n": n})));
    assert_eq!(server.request("PUT", "/shop/_doc/1", r#"{"n": "text"}"#).status, 400);
    for index in ["shop", "shop", "none"] {
        server.request("GET", &format!("/{index}/_search"), "");
    }

    for (series, expected) in [
        (r#"shardfold_http_requests_total{method="GET",route="/{index}/_search",status="200"}"#, 2.0),
        (r#"shardfold_http_requests_total{method="GET",route="/{index}/_search",status="404"}"#, 1.0),
        (r#"shardfold_http_request_duration_seconds_count{method="GET",route="/{index}/_search"}"#, 3.0),
        (r#"shardfold_documents_total{result="indexed"}"#, 3.0),
        (r#"shardfold_documents_total{result="rejected"}"#, 1.0),
        (r#"shardfold_index_documents{index="shop"}"#, 3.0),
        (r#"shardfold_shards{state="started"}"#, 2.0),
        (r#"shardfold_cluster_shards{state="unassigned"}"#, 2.0),
        (r#"shardfold_cluster_status{status="yellow"}"#, 1.0),
    ] {
        assert_eq!(metric(&server, series), expected, "{series}");
    }
    assert!(metric(&server, "shardfold_process_resident_memory_bytes") > 0.0);
    assert!(metric(&server, r#"shardfold_memory_limit_bytes{pool="fielddata"}"#) > 0.0);
}

#[test]
fn made_up_paths_and_methods_add_no_series() {
    let server = Server::start();
    for number in 0..5 {
        server.request(&format!("ODD{number}"), &format!("/odd{number}/_nothing/here"), "");
    }

    assert_eq!(metric(&server, r#"shardfold_http_requests_total{method="other",route="unmatched",status="400"}"#), 5.0);
    assert!(!server.get("/metrics").as_str().unwrap().to_lowercase().contains("odd"));
}
