//! Commits through etcd.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use rand::SeedableRng;
use rand::distr::{Alphanumeric, SampleString};
use rand::rngs::StdRng;
use shardfold_cluster::{IndexSpec, Metadata};
use shardfold_model::{ErrorKind, Result};

use super::{Note, Plane, Site};
use crate::support::{Host, wait_for, wait_until};

fn count_up(metadata: &mut Metadata) -> Result<()> {
    let count = metadata.definitions.get::<Note>("count")?.map_or(0, |note| note.0.parse().unwrap());
    metadata.definitions.put("count", &Note((count + 1u32).to_string()))
}

#[test]
fn racing_changes_are_each_applied_once_although_etcd_stalls() {
    let Some(mut site) = Site::start() else { return };
    let (nodes, done) = (["a", "b", "c"].map(|name| site.join(name)), AtomicBool::new(false));
    let count = |node: &Plane| {
        let (mut made, mut doubtful) = (0, 0);
        while !done.load(SeqCst) {
            match node.update(count_up) {
                Ok(()) => made += 1,
                Err(error) => doubtful += u32::from(error.reason.contains("may or may not")),
            }
        }
        (made, doubtful)
    };
    let (made, doubtful) = thread::scope(|scope| {
        let counters = nodes.each_ref().map(|node| scope.spawn(|| count(node)));
        for _ in 0..3 {
            let version = nodes[0].known().version;
            wait_until("more commits", || nodes[0].known().version > version + 30);
            site.etcd.pause();
            // Longer than a first attempt, so that requests in flight are sent again.
            thread::sleep(Duration::from_millis(1300));
            site.etcd.resume();
        }
        done.store(true, SeqCst);
        counters.into_iter().map(|counter| counter.join().unwrap()).fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1))
    });

    wait_for("etcd", || nodes[0].put_note("end", ""));
    let counted: u32 = nodes[0].note("count").unwrap().parse().unwrap();
    assert!((made..=made + doubtful).contains(&counted), "{counted} of {made} and {doubtful}");
}

#[test]
fn commits_pass_etcds_limits_and_old_ones_are_trimmed() {
    let Some(site) = Site::start() else { return };
    let (writer, follower) = (site.join("a"), site.join("b"));
    let add_indices = |metadata: &mut Metadata| {
        (0..500).try_for_each(|number| metadata.add_index(&format!("i{number}"), &IndexSpec::default()).map(drop))
    };
    writer.update(add_indices).unwrap();
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..12 {
        writer.put_note("large", &Alphanumeric.sample_string(&mut random, 2_200_000)).unwrap();
    }
    writer.update(|metadata| metadata.remove_index("i7")).unwrap();
    let entries = site.etcd.control(&["get", "--prefix", "--keys-only", "/test/log/"]);
    assert!(!entries.contains("/00000000000000000001"), "{entries}");

    let newcomer = site.join("c");
    wait_until("all nodes agree", || writer.known() == follower.known() && writer.known() == newcomer.known());
    assert_eq!(newcomer.known().indices.len(), 499);
}

#[test]
fn an_outage_refuses_changes_and_keeps_what_is_known() {
    let Some(mut site) = Site::start() else { return };
    let nodes = [site.join("a"), site.join("b")];
    nodes[0].put_note("n", "before").unwrap();
    wait_until("the watch reports it", || nodes[1].note("n").is_some());

    site.etcd.kill();
    wait_until("the lease lapses", || !nodes[1].control.membership.is_current());
    let refusal = nodes[1].update(|metadata| Ok(metadata.version)).unwrap_err();
    assert_eq!(refusal.kind, ErrorKind::MetadataUnavailable);
    assert!(refusal.reason.contains("cannot be reached"), "{refusal}");
    assert_eq!(nodes[1].note("n").unwrap(), "before");

    site.etcd.restart();
    wait_for("etcd", || nodes[0].put_note("n", "after"));
    wait_until("the other follows", || nodes[1].note("n").unwrap() == "after");
    wait_until("it is current again", || nodes[1].control.membership.is_current());
}

#[test]
fn a_node_whose_lease_is_ended_takes_a_new_one() {
    let Some(site) = Site::start() else { return };
    let (node, leases) = (site.join("a"), site.etcd.control(&["lease", "list"]));
    let version = node.latest().version;
    site.etcd.control(&["lease", "revoke", leases.lines().last().unwrap()]);

    wait_until("it is back", || node.known().version > version && node.control.membership.is_current());
    assert_eq!(site.join("b").known().live_members().count(), 2);
}

#[test]
fn dead_and_silent_endpoints_are_passed_over() {
    let Some(mut site) = Site::start() else { return };
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let useless = [Host::LOOPBACK.free_address(), silent.local_addr().unwrap()];
    site.options.endpoints.splice(0..0, useless.map(|address| format!("http://{address}")));

    site.join("a").put_note("n", "stored").unwrap();
    assert_eq!(site.join("b").note("n").unwrap(), "stored");
}

#[test]
fn the_oldest_node_controls_and_records_who_has_left() {
    let Some(site) = Site::start() else { return };
    let [first, second, third] = ["a", "b", "c"].map(|name| site.join(name));
    let id = |node: &Plane| Some(node.control.membership.id().clone());
    let mut ordinals: Vec<_> = third.latest().live_members().map(|member| member.ordinal).collect();
    ordinals.sort_unstable();
    assert_eq!(ordinals, [0, 1, 2]);
    assert_eq!(third.control.membership.controller(), id(&first));

    drop(first);
    wait_until("the next takes over", || third.control.membership.controller() == id(&second));
    assert_eq!(third.known().live_members().count(), 2);

    second.stop();
    assert_eq!(third.latest().live_members().count(), 1);
}
