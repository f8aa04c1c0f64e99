//! Aggregation requests, collectors, partial states and their reduction.
//!
//! A request is parsed into a tree ([`request`]). On each shard, collectors ([`engine`]) turn blocks of documents
//! ([`data`], [`source`]) into partial states ([`state`]). The coordinator merges those, refines ranked buckets until
//! they are exact ([`rank`]), and renders the answer ([`output`]). [`search`] drives all of it, and
//! [`rollup`] answers the same requests from states that were stored.

mod bucket;
pub mod data;
mod engine;
mod hits;
mod key;
pub mod limits;
pub mod measure;
mod metric;
mod output;
mod pipeline;
mod profile;
mod rank;
mod request;
pub mod rollup;
pub mod scripted;
pub mod search;
pub mod sketch;
mod source;
mod state;
pub mod weight;
