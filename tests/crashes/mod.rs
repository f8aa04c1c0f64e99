//! A node keeps every promise through `kill -9`, power loss and a failing disk.
//! `CRASH_RUNS=N` sets the number of crashes of each kind, and `CRASH_SEED=N` the seed.

mod audit;
mod disk;
mod failed_syncs;
mod ledger;
mod machine;
mod trial;
mod workload;

use serde_json::json;

use crate::support::{Server, spawn_server, wait_for};
use disk::with_mounts;
use trial::Hazard;

#[test]
fn random_kills() {
    trial::run(Hazard::Kill, 8);
}

#[test]
fn random_power_losses() {
    with_mounts(|| trial::run(Hazard::PowerLoss, 8));
}

#[test]
fn random_disk_failures() {
    with_mounts(|| trial::run(Hazard::FailingDisk, 5));
}

#[test]
fn a_second_process_is_refused_the_directory_until_the_first_is_gone() {
    let mut server = Server::start();
    server.bulk("events", [json!({"at": 1})]);

    std::fs::remove_file(server.data().join("node.lock")).unwrap();
    let second = spawn_server(server.data(), &[]);
    assert!(!wait_for("the second process to end", || second.exit_status().ok_or("it runs")).success());
    assert!(second.log().contains("another process has it open"), "{}", second.log());

    server.bulk("events", [json!({"at": 2})]);
    server.restart();
    assert_eq!(server.get("/events/_count")["count"], 2);
}
