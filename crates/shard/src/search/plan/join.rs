//! Binds joins between parents and children, by running the query on the other side.

use std::ops::RangeInclusive;

use shardfold_model::mapping::Field;
use shardfold_model::query::{Related, ScoreMode};
use shardfold_model::{Error, Result};

use super::bind::{Binder, unmapped};
use super::{Joined, Plan, TermSet};
use crate::search::run::{Scorer, SegmentRun, Tally, to_list};

impl<'a> Binder<'a> {
    pub fn has_child(&mut self, child: &str, count: &RangeInclusive<u32>, related: &'a Related) -> Result<Plan> {
        let Some((join, parent)) = self.mapping.join_parent(child) else {
            return unmapped(related.ignore_unmapped, format!("child relation [{child}]"));
        };
        let children = self.at_level(None, &related.query)?.filtered(of_types(join, [child]));
        let parents = self.joined(self.key(join, parent)?, &children, count, related.score_mode)?;
        Ok(parents.filtered(of_types(join, [parent])))
    }

    pub fn has_parent(&mut self, parent: &str, related: &'a Related) -> Result<Plan> {
        let Some((join, child_types)) = self.mapping.join_children(parent) else {
            return unmapped(related.ignore_unmapped, format!("parent relation [{parent}]"));
        };
        let parents = self.at_level(None, &related.query)?.filtered(of_types(join, [parent]));
        let children = self.joined(self.key(join, parent)?, &parents, &(1..=u32::MAX), related.score_mode)?;
        Ok(children.filtered(of_types(join, child_types.iter().map(String::as_str))))
    }

    pub fn parent_id(&self, child: &str, id: &str, ignore_unmapped: bool) -> Result<Plan> {
        let Some((join, parent)) = self.mapping.join_parent(child) else {
            return unmapped(ignore_unmapped, format!("child relation [{child}]"));
        };
        Ok(Plan::Term { field: self.key(join, parent)?, term: id.to_owned() }.filtered(of_types(join, [child])))
    }

    /// The field that holds a parent's id, in the parent and in its children.
    fn key(&self, join: &Field, parent: &str) -> Result<Field> {
        let path = format!("{}#{parent}", join.path);
        self.mapping.field(&path).cloned().ok_or_else(|| Error::internal(format!("the mapping lacks [{path}]")))
    }

    fn joined(&mut self, key: Field, other_side: &Plan, count: &RangeInclusive<u32>, mode: ScoreMode) -> Result<Plan> {
        let matches = self.view.run(other_side, None)?;
        let wanted: Vec<usize> = (0..matches.len()).filter(|&segment| !matches[segment].is_empty()).collect();
        let keys = self.view.columns.load(&key, &wanted)?;
        let (mut tallies, mut scratch) = (Vec::new(), self.view.limits().reservation());
        scratch.grow(&mut tallies, keys.terms.len() as usize, Tally::default())?;
        let mut scorer = Scorer::new(self.view);
        for (segment, column) in keys.segments.iter().enumerate() {
            let Some(column) = column else { continue };
            let docs = to_list(&matches[segment], &mut scratch)?;
            let scored = if mode == ScoreMode::None { &Plan::All } else { other_side };
            for (&doc, score) in
                docs.iter().zip(scorer.scores(SegmentRun::new(self.view, segment, None), scored, &docs)?)
            {
                column.rows_of(doc).for_each(|row| tallies[column.values.int(row) as usize].add(score, mode));
            }
        }
        self.memory.add(tallies.len() * size_of::<Option<f32>>())?;
        let found = tallies.iter().map(|tally| count.contains(&tally.count).then(|| tally.score(mode))).collect();
        let plan = Plan::Joined(Joined { key, found });
        Ok(if mode == ScoreMode::None { plan.constant() } else { plan })
    }
}

fn of_types<'a>(join: &Field, types: impl IntoIterator<Item = &'a str>) -> Plan {
    let mut types: Vec<String> = types.into_iter().map(str::to_owned).collect();
    types.sort_unstable();
    Plan::Terms { field: join.clone(), terms: TermSet::Listed(types) }
}
