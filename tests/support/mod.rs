//! Starts real servers, talks to them and compares their answers.

mod client;
mod cluster;
mod daemon;
mod etcd;
mod files;
mod invocations;
mod matcher;
mod needs;
mod network;
mod process;
mod receiver;
mod server;
mod wait;

pub use client::{Client, Response};
pub use cluster::{Cluster, Node, ShardCopy};
pub use daemon::Daemon;
pub use etcd::Etcd;
pub use files::{bytes_under, copy_data, edit_metadata, files_under, flip};
pub use invocations::{check, refusal, serve};
pub use matcher::{Kept, Mismatch, assert_matches, compare};
pub use needs::{announce, isolated, require, require_device, test_name};
pub use network::{Cut, Host};
pub use process::{Process, SHARDFOLD, command, run, shardfold};
pub use receiver::{Call, Receiver};
pub use server::{Server, spawn_server};
pub use wait::{StopOnDrop, wait_for, wait_until};
