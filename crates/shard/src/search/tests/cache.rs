use std::ops::Range;
use std::sync::Weak;

use serde_json::json;
use shardfold_agg_core::data::{Column, FieldColumns, ShardData};
use shardfold_model::{ErrorKind, Result};

use super::random::mapping;
use super::*;
use crate::shard::tests::{delete, index};

fn users(ids: Range<i64>) -> Vec<Operation> {
    let source = |id| json!({"user": format!("u{id}"), "large": id << 33, "real": id, "at": id << 33});
    ids.map(|id| index(&id.to_string(), source(id))).collect()
}

fn load(view: &ShardView, field: &str) -> Result<FieldColumns> {
    view.columns(view.mapping().field(field).unwrap(), &(0..view.segment_sizes().len()).collect::<Vec<_>>())
}

fn first_column(columns: Result<FieldColumns>) -> Weak<Column> {
    Arc::downgrade(columns.unwrap().segments[0].as_ref().unwrap())
}

#[test]
fn the_least_recently_used_column_makes_room() {
    let fixture = Fixture::new(mapping());
    fixture.add_segment(&users(0..1_000));
    // Each column takes 8,000 bytes.
    let cache = Arc::new(ColumnCache::new(20_000));
    let [large, real, _, at] = ["large", "real", "large", "at"]
        .map(|field| first_column(load(&fixture.view(&cache, MemoryPool::new(0), None), field)));
    assert_eq!([large, real, at].map(|column| column.strong_count()), [1, 0, 1]);
}

#[test]
fn a_cycle_through_more_than_fits_keeps_what_is_dear_and_lets_it_age() {
    let fixture = Fixture::new(mapping());
    fixture.add_segment(&users(0..1_000));
    let cache = Arc::new(ColumnCache::new(100_000));
    let load = |field| first_column(load(&fixture.view(&cache, MemoryPool::new(4_000), None), field));
    let user = load("user");
    // That leaves room for two of the three columns of numbers.
    cache.withhold(100_000 - cache.usage().bytes as usize - 20_000);
    let cycle = |times| (0..times).for_each(|_| drop(["large", "real", "at"].map(load)));
    cycle(3);
    assert_eq!(user.strong_count(), 1);
    cycle(500);
    assert_eq!(user.strong_count(), 0);
}

#[test]
fn the_cache_gives_back_what_indexing_needs() {
    let fixture = Fixture::new(mapping());
    fixture.add_segment(&users(0..1_000));
    let cache = Arc::new(ColumnCache::new(20_000));
    let columns =
        ["large", "real"].map(|field| first_column(load(&fixture.view(&cache, MemoryPool::new(0), None), field)));
    cache.withhold(5_000);
    assert_eq!(columns.map(|column| column.strong_count()), [0, 1]);
    assert_eq!((cache.usage().bytes, cache.usage().limit), (8_000, 15_000));
}

#[test]
fn the_request_pays_for_what_the_cache_cannot_hold() {
    let fixture = Fixture::new(mapping());
    fixture.add_segment(&users(0..1_000));
    let (cache, pool) = (Arc::new(ColumnCache::new(10_000)), MemoryPool::new(10_000));
    let view = fixture.view(&cache, pool.clone(), None);
    let [large, real] = ["large", "real"].map(|field| first_column(load(&view, field)));
    assert_eq!(pool.used(), 8_000);
    assert_eq!(load(&view, "at").unwrap_err().kind, ErrorKind::MemoryBudget);
    drop(view);
    assert_eq!((pool.used(), large.strong_count(), real.strong_count()), (0, 1, 0));
}

#[test]
fn ordinals_outlast_a_refresh_but_not_the_death_of_most_terms() {
    let fixture = Fixture::new(mapping());
    let cache = Arc::new(ColumnCache::new(PLENTY));
    let load_users = || load(&fixture.view(&cache, MemoryPool::new(PLENTY), None), "user");
    fixture.add_segment(&users(0..5_000));
    let (column, ordinal) = (first_column(load_users()), load_users().unwrap().terms.ordinal("u7"));
    fixture.add_segment(&users(5_000..5_010));
    cache.drop_dead();
    assert!(column.ptr_eq(&first_column(load_users())));
    assert_eq!(load_users().unwrap().terms.ordinal("u7"), ordinal);

    fixture.add_segment(&(0..5_000).map(|id| delete(&id.to_string())).collect::<Vec<_>>());
    fixture.shard.force_merge(1).unwrap();
    fixture.shard.refresh().unwrap();
    fixture.shard.flush().unwrap();
    cache.drop_dead();
    assert_eq!((column.strong_count(), load_users().unwrap().terms.len()), (0, 10));
}
