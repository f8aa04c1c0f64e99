//! Moves copies to where they cost less. Every move lowers the total cost, so moving comes to an end.

use super::shard::ShardPlan;

impl ShardPlan<'_, '_> {
    /// Starts at most one move, and only for a shard whose copies are all well.
    pub fn balance(&mut self) {
        if self.planner.free_moves == 0 || !self.planner.metadata.settings.rebalances() {
            return;
        }
        let holders = self.staying();
        if self.copies.primary.is_none() || self.sound(holders.iter()).len() != self.copies.assigned.len() {
            return;
        }
        let (candidates, mut best) = (self.candidates(), None);
        for source in &holders {
            let others: Vec<_> = holders.iter().filter(|holder| *holder != source).cloned().collect();
            let here = self.cost(source, &others);
            let Some((there, target)) = candidates.iter().map(|node| (self.cost(node, &others), node)).min() else {
                return;
            };
            if there < here {
                best = best.max(Some((here, source, target)));
            }
        }
        if let Some((_, source, target)) = best {
            self.copies.assign(target.clone(), Some(source.clone()));
            self.planner.free_moves -= 1;
        }
    }
}
