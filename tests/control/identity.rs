//! Which data directories may join which cluster.

use shardfold_cluster::{EtcdOptions, IndexSpec};

use super::{Plane, Site};
use crate::support::{wait_for, wait_until};

fn refusal(site: &Site, folder: &str, name: &str, options: Option<&EtcdOptions>) -> String {
    Plane::start(&site.data(folder), name, options).err().expect("the node is refused").reason
}

fn single_node_with_an_index(site: &Site, name: &str) {
    let node = Plane::start(&site.data(name), name, None).unwrap();
    node.put_note("n", "from the single node").unwrap();
    node.update(|metadata| metadata.add_index("logs", &IndexSpec::default())).unwrap();
    assert_eq!(node.known().indices["logs"].settings.replicas(), 0);
}

#[test]
fn only_a_first_node_brings_its_own_data() {
    let Some(site) = Site::start() else { return };
    single_node_with_an_index(&site, "a");
    single_node_with_an_index(&site, "late");
    let (first, second) = (site.join("a"), site.join("b"));
    assert_eq!(second.note("n").unwrap(), "from the single node");
    let index = second.known().indices["logs"].clone();
    assert_eq!((index.settings.replicas(), index.copies[0].assigned.len()), (1, 2));
    assert!(index.copies[0].is_primary(first.control.membership.id()));

    assert!(refusal(&site, "late", "late", Some(&site.options)).contains("single node's data"));
    assert!(Plane::start(&site.data("late"), "late", None).unwrap().known().index("logs").is_ok());
}

#[test]
fn a_member_stays_with_its_cluster_and_has_its_name_to_itself() {
    let Some(site) = Site::start() else { return };
    let other = EtcdOptions { prefix: "/test2".into(), ..site.options.clone() };
    site.join("a").stop();
    assert!(refusal(&site, "a", "a", None).contains("start it with --etcd"));
    assert!(refusal(&site, "a", "a", Some(&other)).contains("etcd holds none"));
    let _stranger = Plane::start(&site.data("stranger"), "a", Some(&other)).unwrap();
    assert!(refusal(&site, "a", "a", Some(&other)).contains("etcd holds another"));

    let member = site.join("a");
    assert!(refusal(&site, "twin", "a", Some(&site.options)).contains("already has the name [a]"));
    let id = member.control.membership.id().clone();
    drop(member);
    std::fs::remove_dir_all(site.data("a")).unwrap();
    assert_ne!(*site.join("a").control.membership.id(), id);
}

#[test]
fn an_etcd_that_lost_its_data_is_reseeded_only_from_the_latest_copy() {
    let Some(site) = Site::start() else { return };
    let (early, late) = (site.join("early"), site.join("late"));
    early.stop();
    late.put_note("n", "kept").unwrap();
    let empty_etcd = || site.etcd.control(&["del", "--prefix", "/test/"]);
    empty_etcd();
    assert!(late.put_note("n", "lost").unwrap_err().reason.contains("etcd is empty"));
    wait_until("the lease lapses", || !late.control.membership.is_current());
    assert_eq!(late.note("n").unwrap(), "kept");
    late.stop();
    assert!(refusal(&site, "late", "late", Some(&site.options)).contains("--reseed-etcd"));

    let reseed = EtcdOptions { reseed: true, ..site.options.clone() };
    let outdated = Plane::start(&site.data("early"), "early", Some(&reseed)).unwrap();
    (0..20).for_each(|number| outdated.put_note("other", &number.to_string()).unwrap());
    assert!(refusal(&site, "late", "late", Some(&site.options)).contains("an older or another history"));
    outdated.stop();

    empty_etcd();
    let _late = wait_for("the reseed", || Plane::start(&site.data("late"), "late", Some(&reseed)));
    assert_eq!(site.join("new").note("n").unwrap(), "kept");
    assert!(refusal(&site, "early", "early", Some(&site.options)).contains("an older or another history"));
    std::fs::remove_file(site.data("early").join("metadata.json")).unwrap();
    assert_eq!(site.join("early").note("n").unwrap(), "kept");
}
