//! Random histories of a cluster, in which every plan must be safe and the last must settle well.

use std::collections::BTreeSet;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::*;

const NODES: usize = 6;

#[derive(Debug, Clone)]
enum Event {
    Start(usize),
    Stop(usize),
    Kill(usize),
    Drain(Option<usize>),
    Create { shards: u32, replicas: u32 },
    SetReplicas(Index, u32),
    Recover(Index),
    RecoverAll,
    FallBehind(Index),
    Fail(Index),
    Wait(i64),
}

struct World {
    metadata: Metadata,
    zones: usize,
    now: i64,
}

/// An index, a shard, a node and its assignment.
type Copy = (String, usize, NodeId, u64);

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        4 => (0..NODES).prop_map(Event::Start),
        1 => (0..NODES).prop_map(Event::Stop),
        2 => (0..NODES).prop_map(Event::Kill),
        1 => proptest::option::of(0..NODES).prop_map(Event::Drain),
        2 => (1..6u32, 0..3u32).prop_map(|(shards, replicas)| Event::Create { shards, replicas }),
        1 => (any::<Index>(), 0..4u32).prop_map(|(index, replicas)| Event::SetReplicas(index, replicas)),
        4 => any::<Index>().prop_map(Event::Recover),
        3 => Just(Event::RecoverAll),
        1 => any::<Index>().prop_map(Event::FallBehind),
        1 => any::<Index>().prop_map(Event::Fail),
        2 => (0..90_000i64).prop_map(Event::Wait),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_plan_is_safe_and_the_cluster_settles(zones in 0..4usize, events in prop::collection::vec(event(), 0..60)) {
        let mut world = World::new(zones);
        events.into_iter().for_each(|event| world.step(event));
        (0..NODES).for_each(|number| world.step(Event::Start(number)));
        world.step(Event::Drain(Some(0)));
        world.settle();
        world.check_settled();
    }
}

#[test]
fn a_new_index_is_spread_evenly_without_a_move() {
    let world = World::of(3, 6, 1);
    let index = &world.metadata.indices["i0"];
    for number in 0..3 {
        assert_eq!(index.copies.iter().filter(|copies| copies.assigned.contains_key(&node(number))).count(), 4);
        assert_eq!(index.copies.iter().filter(|copies| copies.is_primary(&node(number))).count(), 2);
    }
    assert!(index.copies.iter().all(|copies| copies.epoch == 1));
}

#[test]
fn a_new_node_gets_its_share_two_copies_at_a_time() {
    let mut world = World::of(1, 8, 0);
    world.step(Event::Start(1));
    assert_eq!(world.copies().len(), 8 + 2);
    world.settle();
    assert_eq!(world.metadata.shards().filter(|copies| copies.is_primary(&node(1))).count(), 4);
}

#[test]
fn a_lost_copy_is_rebuilt_only_after_the_grace_period() {
    let mut world = World::of(3, 1, 1);
    let before = world.shard().clone();
    world.step(Event::Kill(0));
    assert_eq!((world.shard().epoch, &world.shard().assigned), (before.epoch + 1, &before.assigned));
    assert_eq!(world.metadata.allocate(world.now), Some(world.now + 60_000));
    world.step(Event::Wait(60_000));
    world.step(Event::RecoverAll);
    assert_eq!(world.shard().in_sync, [node(1), node(2)].into());
}

#[test]
fn a_stale_copy_is_promoted_only_on_request() {
    let mut world = World::of(2, 1, 1);
    let old_epoch = world.shard().epoch;
    world.report(&world.copies()[1], CopyEvent::Left { epoch: old_epoch }).unwrap();
    world.step(Event::Kill(0));
    world.step(Event::Wait(100_000_000));
    assert_eq!(world.shard().primary, None);
    assert!(world.metadata.why_unassigned(&world.metadata.indices["i0"], 0).unwrap().contains("start [n0] again"));

    let command = |accepted: bool| {
        let body = json!({"index": "i0", "shard": 0, "node": "n1", "accept_data_loss": accepted});
        RerouteCommand::parse(&json!({"allocate_stale_primary": body}))
    };
    assert!(command(false).is_err());
    world.metadata.reroute(&Reroute { commands: vec![command(true).unwrap()], retry_failed: false }).unwrap();
    assert_eq!((&world.shard().primary, &world.shard().in_sync), (&Some(node(1)), &[node(1)].into()));
    let deposed = world.report(&world.copies()[0], CopyEvent::Left { epoch: old_epoch });
    assert_eq!(deposed.unwrap_err().kind, shardfold_model::ErrorKind::StaleEpoch);
}

fn node(number: usize) -> NodeId {
    NodeId::from(format!("n{number}").as_str())
}

fn index_settings(json: Value) -> IndexSettings {
    IndexSettings::parse(json.as_object().unwrap()).unwrap()
}

impl World {
    fn new(zones: usize) -> Self {
        Self { metadata: Metadata { seeded_from: vec![0], ..Metadata::default() }, zones, now: 0 }
    }

    fn of(nodes: usize, shards: u32, replicas: u32) -> Self {
        let mut world = Self::new(0);
        (0..nodes).for_each(|number| world.step(Event::Start(number)));
        world.step(Event::Create { shards, replicas });
        world.settle();
        world
    }

    fn shard(&self) -> &ShardCopies {
        &self.metadata.indices["i0"].copies[0]
    }

    fn step(&mut self, event: Event) {
        self.happen(event);
        // The controller plans again after its own commit, and must soon find nothing to do.
        for _ in 0..10 {
            let before = self.metadata.clone();
            self.metadata.allocate(self.now);
            before.shards().zip(self.metadata.shards()).for_each(|(old, new)| self.check_safe(old, new));
            if self.metadata == before {
                return;
            }
        }
        panic!("the plan keeps changing");
    }

    fn happen(&mut self, event: Event) {
        let copies = self.copies();
        let pick = |choice: Index| (!copies.is_empty()).then(|| choice.get(&copies));
        match event {
            Event::Start(number) => {
                let zone = number.checked_rem(self.zones).map(|zone| zone.to_string());
                let profile = Profile { name: node(number).to_string(), zone, ..Profile::default() };
                self.metadata.admit_member(&Member::new(node(number), profile), self.now).unwrap();
            }
            Event::Stop(number) => self.metadata.set_presence(&node(number), Presence::Stopping),
            Event::Kill(number) => self.metadata.set_presence(&node(number), Presence::Left { at_millis: self.now }),
            Event::Drain(number) => {
                let change = json!({"cluster.routing.allocation.exclude._name": number.map(node)});
                let change = Settings::parse(change.as_object().unwrap()).unwrap();
                self.metadata.settings =
                    Arc::new(self.metadata.settings.changed(&change, &Settings::default()).unwrap());
            }
            Event::Create { shards, replicas } => {
                let settings = index_settings(json!({"number_of_shards": shards, "number_of_replicas": replicas}));
                let name = format!("i{}", self.metadata.indices.len());
                self.metadata.add_index(&name, &IndexSpec { settings, ..IndexSpec::default() }).unwrap();
            }
            Event::SetReplicas(choice, replicas) => {
                if let Some((index, ..)) = pick(choice) {
                    let change = index_settings(json!({"number_of_replicas": replicas}));
                    self.metadata.index_mut(index).unwrap().change_settings(&change).unwrap();
                }
            }
            Event::Recover(choice) => pick(choice).into_iter().for_each(|copy| self.recover(copy)),
            Event::RecoverAll => copies.iter().chain(&copies).for_each(|copy| self.recover(copy)),
            Event::FallBehind(choice) => {
                if let Some(copy) = pick(choice) {
                    _ = self
                        .report(copy, CopyEvent::Left { epoch: self.metadata.indices[&copy.0].copies[copy.1].epoch });
                }
            }
            Event::Fail(choice) => {
                if let Some(copy) = pick(choice) {
                    self.report(copy, CopyEvent::Failed { assignment: copy.3, reason: "test".into() }).unwrap();
                }
            }
            Event::Wait(millis) => self.now += millis,
        }
    }

    fn copies(&self) -> Vec<Copy> {
        let mut all = Vec::new();
        for (name, index) in &self.metadata.indices {
            for (shard, copies) in index.copies.iter().enumerate() {
                all.extend(copies.assigned.iter().map(|(node, copy)| (name.clone(), shard, node.clone(), copy.id)));
            }
        }
        all
    }

    fn recover(&mut self, copy: &Copy) {
        if self.metadata.live_member(&copy.2).is_some() {
            let epoch = self.metadata.indices[&copy.0].copies[copy.1].epoch;
            _ = self.report(copy, CopyEvent::Joined { epoch, assignment: copy.3 });
        }
    }

    fn report(&mut self, (index, shard, node, _): &Copy, event: CopyEvent) -> shardfold_model::Result<()> {
        self.metadata.index_mut(index)?.copies[*shard].record(node, &event, self.now)
    }

    fn settle(&mut self) {
        for _ in 0..500 {
            let before = self.metadata.clone();
            self.step(Event::Wait(1_000_000));
            self.step(Event::RecoverAll);
            if self.metadata == before {
                return;
            }
        }
        panic!("copies keep moving");
    }

    fn check_safe(&self, old: &ShardCopies, new: &ShardCopies) {
        let live = |copies: &ShardCopies| copies.in_sync.iter().any(|node| self.metadata.live_member(node).is_some());
        assert!(new.in_sync.is_subset(&old.in_sync) && new.is_new() == old.is_new(), "{old:?} {new:?}");
        assert!(new.in_sync.iter().all(|node| new.assigned.contains_key(node)));
        assert_eq!(live(old), live(new), "the last live copy was dropped");
        assert!(new.epoch >= old.epoch);
        match &new.primary {
            Some(primary) => {
                assert!(self.metadata.live_member(primary).is_some() && new.assigned.contains_key(primary));
                assert!(new.is_new() || new.in_sync.contains(primary));
                assert!(old.is_primary(primary) || new.epoch > old.epoch);
            }
            None if new.is_new() => {}
            None => {
                assert_eq!(old.assigned, new.assigned, "a red shard lost a copy");
                let is_fit =
                    |node| self.metadata.members[node].presence == Presence::Live && !new.failures.contains_key(node);
                assert!(!new.in_sync.iter().any(is_fit), "{new:?} is needlessly red");
            }
        }
    }

    /// With every node up, and the first drained.
    fn check_settled(&self) {
        for index in self.metadata.indices.values() {
            let wanted = index.settings.replicas() as usize + 1;
            for copies in &index.copies {
                assert_eq!((copies.assigned.len(), copies.in_sync.len()), (wanted, wanted), "{copies:?}");
                assert!(copies.primary.is_some() && !copies.assigned.contains_key(&node(0)));
                let zones: BTreeSet<_> =
                    copies.in_sync.iter().flat_map(|node| &self.metadata.members[node].zone).collect();
                assert_eq!(zones.len(), wanted.min(self.zones));
            }
        }
        if self.zones <= 1 {
            let spread = |shards: &[&ShardCopies]| {
                let held = (1..NODES).map(|number| shards.iter().filter(|c| c.in_sync.contains(&node(number))).count());
                held.clone().max().unwrap() - held.min().unwrap()
            };
            assert!(spread(&Vec::from_iter(self.metadata.shards())) <= 1);
            assert!(self.metadata.indices.values().all(|index| spread(&Vec::from_iter(&index.copies)) <= 1));
        }
    }
}
