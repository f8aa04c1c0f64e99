use std::sync::mpsc;
use std::time::Duration;

use serde_json::json;
use shardfold_agg_core::search::{SearchOptions, SearchRequest};
use shardfold_model::{ErrorKind, Result};
use shardfold_wire::{ContextId, SearchStarted, StartSearch};

use super::random::mapping;
use super::*;
use crate::search::Searches;
use crate::search::lanes::Lane;
use crate::shard::tests::index;

const ID: ContextId = ContextId { search: 1, shard: 0 };

struct Node {
    fixture: Fixture,
    searches: Searches,
}

impl Node {
    /// Holds one document, at time 100.
    fn new() -> Self {
        let fixture = Fixture::new(mapping());
        fixture.add_segment(&[index("first", json!({"at": 100}))]);
        Self { fixture, searches: Searches::new(PLENTY, MemoryPool::new(PLENTY)) }
    }

    /// Tells whether the shard answered, rather than being skipped.
    async fn start(&self, body: Value, adjust: impl FnOnce(&mut StartSearch)) -> Result<bool> {
        let index = self.fixture.index.clone();
        let options = SearchOptions { now: 0, max_buckets: 100, max_result_window: 100 };
        let mut search = StartSearch {
            context: ID,
            request: Arc::new(SearchRequest::parse(body, std::slice::from_ref(&index.mapping), options)?),
            visible: None,
            shards_on_node: 1,
            time_left: None,
            keep_alive: Duration::MAX,
            resume: false,
        };
        adjust(&mut search);
        let started = self.searches.start(ShardId { index, number: 0 }, self.fixture.shard.snapshot(), search).await?;
        Ok(matches!(started, SearchStarted::Answered(_)))
    }

    async fn fetch(&self, segment: u32, doc: u32) -> Result<String, ErrorKind> {
        let fetched = self.searches.fetch(ID, vec![(segment, doc)]).await;
        fetched.map(|mut documents| documents.remove(0).id).map_err(|error| error.kind)
    }
}

#[tokio::test]
async fn a_context_keeps_its_view_until_it_is_released() {
    let node = Node::new();
    node.start(json!({}), |_| ()).await.unwrap();
    node.fixture.add_segment(&[index("second", json!({"at": 200}))]);
    node.start(json!({}), |search| search.resume = true).await.unwrap();
    node.searches.expire();
    assert_eq!(node.fetch(0, 0).await.unwrap(), "first");
    assert!(node.fetch(1, 0).await.is_err() && node.fetch(0, 1).await.is_err());
    node.searches.release(vec![ID]);
    assert_eq!(node.fetch(0, 0).await, Err(ErrorKind::SearchContextMissing));
    assert_eq!(node.searches.request_memory.used(), 0);
}

#[tokio::test]
async fn an_unused_context_expires() {
    let node = Node::new();
    node.start(json!({}), |search| search.keep_alive = Duration::ZERO).await.unwrap();
    node.searches.expire();
    let resumed = node.start(json!({}), |search| search.resume = true).await;
    assert_eq!(resumed.unwrap_err().kind, ErrorKind::SearchContextMissing);
}

#[tokio::test]
async fn a_release_that_overtakes_its_search_stops_it() {
    let node = Node::new();
    node.searches.release(vec![ID]);
    assert_eq!(node.start(json!({}), |_| ()).await.unwrap_err().kind, ErrorKind::SearchContextMissing);
}

#[tokio::test]
async fn a_shard_at_other_times_is_skipped_unless_it_adds_to_the_answer() {
    let node = Node::new();
    let from = |time: i64| json!({"range": {"at": {"gte": time}}});
    assert!(!node.start(json!({"query": from(101)}), |_| ()).await.unwrap());
    assert!(node.start(json!({"query": from(101), "aggs": {"all": {"global": {}}}}), |_| ()).await.unwrap());
    node.searches.release(vec![ID]);
    assert!(node.start(json!({"query": from(100)}), |_| ()).await.unwrap());
}

#[tokio::test]
async fn work_stops_at_its_deadline_at_a_panic_and_when_its_caller_goes() {
    let node = Node::new();
    let late = node.start(json!({}), |search| search.time_left = Some(Duration::ZERO)).await;
    assert_eq!(late.unwrap_err().kind, ErrorKind::Timeout);

    node.start(json!({}), |_| ()).await.unwrap();
    let context = node.searches.find(ID).unwrap();
    assert_eq!(
        context.clone().run::<()>(Lane::Long, |_| panic!("on purpose")).await.unwrap_err().kind,
        ErrorKind::Internal
    );

    let (_gate, blocked) = mpsc::channel::<()>();
    let waiting = context.clone().run(Lane::Long, move |_| Ok(blocked.recv()));
    assert!(tokio::time::timeout(Duration::ZERO, waiting).await.is_err());
    assert_eq!(context.limits.check().unwrap_err().kind, ErrorKind::Cancelled);
}
