//! Applies a rule's condition to groups. Only those that it has something to say about become JSON.

use std::sync::Arc;

use serde_json::{Map, Value};
use shardfold_agg_core::measure::{Group, Grouping, GroupsPage};
use shardfold_model::Result;
use shardfold_script::Operand;

use crate::firing::Kind;
use crate::history::{Finding, GroupId, Unresolved, group_id};
use crate::originals::Originals;
use crate::spec::Spec;

pub struct Judge {
    spec: Arc<Spec>,
    pub grouping: Grouping,
    /// Whether the rule has no groups, and its condition holds for a window without events.
    pub fires_on_nothing: bool,
}

/// The document from which a finding's `first` or `last` should be taken.
pub struct Pick {
    pub finding: usize,
    pub metric: usize,
    pub stamp: i64,
}

impl Judge {
    pub fn new(spec: Arc<Spec>, grouping: Grouping) -> Result<Self> {
        let holds = |group: Group| spec.condition.as_ref().is_some_and(|it| it.holds(&|place| group.operand(place)));
        let fires_on_nothing = grouping.groups(&grouping.page(None)?).any(holds);
        Ok(Self { spec, grouping, fires_on_nothing })
    }

    /// The stamps of the documents that have a value which the condition reads, and no column holds.
    pub fn compared_picks(&self, page: &GroupsPage) -> Vec<i64> {
        let is_read = |place: &usize| self.spec.condition.as_ref().is_some_and(|condition| condition.reads(*place));
        let picking = self.places().filter(|&place| self.spec.metrics[place].1.function.picks_document());
        let of_metric = |place| {
            let unknown = self.grouping.groups(page).filter(move |group| group.operand(place) == Operand::Null);
            unknown.filter_map(move |group| group.picked_stamp(place))
        };
        picking.filter(is_read).flat_map(of_metric).collect()
    }

    /// Takes the groups of `page` out of `unseen`.
    pub fn judge(&self, page: GroupsPage, compared: &Originals, unseen: &mut Unresolved) -> (Vec<Finding>, Vec<Pick>) {
        let (mut findings, mut picks) = (Vec::new(), Vec::new());
        for group in self.grouping.groups(&page) {
            let holds = self.holds(group, compared);
            if !holds && unseen.is_empty() {
                continue;
            }
            let fields = self.fields(group);
            let id = group_id(&fields);
            let kinds = [
                (Kind::Returned, unseen.silent.remove(&id) && group.docs() > 0),
                (Kind::Resolved, unseen.firing.remove(&id) && !holds),
                (Kind::Firing, holds),
            ];
            let kinds: Vec<_> = kinds.into_iter().filter_map(|(kind, applies)| applies.then_some(kind)).collect();
            if kinds.is_empty() {
                continue;
            }
            let pick = |metric| Some(Pick { finding: findings.len(), metric, stamp: group.picked_stamp(metric)? });
            picks.extend(self.places().filter_map(pick));
            let cut = self.places().filter(|&place| group.is_cut(place));
            let truncated = cut.map(|place| self.spec.metrics[place].0.clone()).collect();
            findings.push(Finding { id, group: Some(fields), kinds, metrics: self.named(group.measures()), truncated });
        }
        (findings, picks)
    }

    /// The one measure of `groups` counts their recent events.
    pub fn absences<'a>(&self, groups: impl Iterator<Item = Group<'a>>) -> Vec<Finding> {
        let silent = groups.filter(|group| group.docs() > 0 && group.operand(0) == Operand::Whole(0));
        let absence = |fields| self.without_events(group_id(&fields), Some(fields), Kind::Absent);
        silent.map(|group| self.fields(group)).map(absence).collect()
    }

    pub fn resolved_by_silence(&self, id: GroupId) -> Finding {
        self.without_events(id, None, Kind::Resolved)
    }

    fn holds(&self, group: Group, compared: &Originals) -> bool {
        let operand = |place: usize| match (group.operand(place), &self.spec.metrics[place].1.field) {
            (Operand::Null, Some(field)) => {
                group.picked_stamp(place).map_or(Operand::Null, |stamp| compared.operand(stamp, field))
            }
            (operand, _) => operand,
        };
        self.spec.condition.as_ref().is_some_and(|condition| condition.holds(&operand))
    }

    fn without_events(&self, id: GroupId, group: Option<Map<String, Value>>, kind: Kind) -> Finding {
        Finding { id, group, kinds: vec![kind], metrics: self.named(self.grouping.of_nothing()), truncated: Vec::new() }
    }

    fn fields(&self, group: Group) -> Map<String, Value> {
        self.spec.group_by.iter().cloned().zip(group.key()).collect()
    }

    fn named(&self, measures: Vec<Value>) -> Map<String, Value> {
        self.spec.metrics.iter().map(|(name, _)| name.clone()).zip(measures).collect()
    }

    fn places(&self) -> std::ops::Range<usize> {
        0..self.spec.metrics.len()
    }
}
