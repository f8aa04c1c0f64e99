//! Acknowledged writes survive `kill -9`, each exactly once.

use std::collections::BTreeMap;
use std::sync::mpsc::{Sender, channel};
use std::thread;

use serde_json::{Value, json};

use crate::support::{Client, Server};

const WRITERS: u64 = 3;
const BATCH_LEN: u64 = 10;

/// For each id, the number that it was last acknowledged with.
type Acknowledged = BTreeMap<String, u64>;

#[test]
fn acknowledged_writes_survive_kills() {
    let mut server = Server::start();
    server.put("/durable", &json!({"settings": {"number_of_shards": 2, "refresh_interval": "50ms"}}));
    let mut acknowledged = Acknowledged::new();
    for round in 0..4 {
        let (sender, batches) = channel();
        for writer in 0..WRITERS {
            let (client, sender) = (Client::clone(&server), sender.clone());
            thread::spawn(move || write_until_killed(&client, round, writer, &sender));
        }
        drop(sender);
        acknowledged.extend(batches.iter().take(10 + 15 * round as usize).flatten());
        server.kill();
        acknowledged.extend(batches.iter().flatten());
        server.restart();

        let answer = server.post("/durable/_search", &json!({"size": 10_000}));
        let hits = answer["hits"]["hits"].as_array().unwrap();
        let number = |hit: &Value| hit["_source"]["number"].as_u64().unwrap();
        let found: BTreeMap<_, _> = hits.iter().map(|hit| (hit["_id"].as_str().unwrap(), number(hit))).collect();
        assert_eq!(found.len(), hits.len(), "a document is there twice");
        for (id, number) in &acknowledged {
            // An overwrite that was under way may have got through.
            assert!(found.get(id.as_str()).is_some_and(|found| found >= number), "{id} lost its write {number}");
        }
    }
    assert!(acknowledged.len() > 500);
}

/// Adds documents, overwrites some, grows the mapping, and has the shards flush and merge meanwhile.
fn write_until_killed(client: &Client, round: u64, writer: u64, acknowledged: &Sender<Acknowledged>) {
    for batch in 0.. {
        let number = round * 1_000_000 + batch;
        let id =
            |place| if place % 2 == 0 { format!("{writer}-{place}") } else { format!("{writer}-{place}-{number}") };
        let source = json!({"number": number, format!("field_{round}_{}", batch / 4 % 20): "some text"});
        let body: String =
            (0..BATCH_LEN).map(|place| format!("{}\n{source}\n", json!({"index": {"_id": id(place)}}))).collect();
        let Ok(response) = client.try_request("POST", "/durable/_bulk", &body) else { return };
        assert!(response.is_success(), "{}", response.body);
        acknowledged.send((0..BATCH_LEN).map(|place| (id(place), number)).collect()).unwrap();
        if batch % 5 == 4 {
            let upkeep = ["_refresh", "_flush", "_forcemerge?max_num_segments=1"][writer as usize];
            // The server may be gone, which the next batch finds out.
            let _ = client.try_request("POST", &format!("/durable/{upkeep}"), "");
        }
    }
}
