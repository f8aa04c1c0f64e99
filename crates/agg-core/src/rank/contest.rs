//! The coordinator's side of one ranked aggregation in one parent bucket.

use foldhash::HashSet;

use super::{Ask, Backgrounds, Bound, Cutoffs, Ranking, Significance};
use crate::key::Key;
use crate::request::Node;
use crate::state::{Bucket, Buckets};

/// The most buckets that one list of a later round holds, which bounds the coordinator's memory.
const MAX_LIST_LEN: usize = 16_384;
/// A long answer may have longer lists still, rather than fall back on paging through every key.
const CANDIDATES_PER_WINNER: usize = 8;
/// Sums of floats are not exact, so a bound proves nothing unless it is clear by this share.
const ROUNDING_SLACK: f64 = 1e-12;

#[derive(Debug, Clone)]
pub struct Contest {
    /// The best buckets whose counts are complete, the best first.
    leaders: Vec<Leader>,
    /// Buckets that some truncated list left out.
    open: Vec<Bucket>,
    /// Those of the latest lists.
    cutoffs: Cutoffs,
    total_docs: u64,
    stage: Stage,
}

#[derive(Debug, Clone)]
struct Leader {
    bucket: Bucket,
    /// Whether it has all of its sub-aggregations, and not just those that the order needs.
    is_whole: bool,
}

#[derive(Debug, Clone, PartialEq)]
enum Stage {
    FirstLists,
    /// Lists of the buckets above a threshold. Those that only equal it may be many, and often need not be asked for.
    ListsAbove {
        threshold: f64,
    },
    ListsWithTies,
    /// Merging all buckets in the order of keys, which needs no bounds.
    Paging {
        after: Key,
    },
    /// The open buckets are all the candidates for significance.
    Scoring {
        has_backgrounds: bool,
    },
    Proven,
}

impl Contest {
    pub fn new(first_round: Buckets, node: &Node, ranking: &Ranking) -> Self {
        let cutoffs = first_round.cutoffs.as_deref().cloned().unwrap_or_default();
        let total_docs = cutoffs.total_docs;
        let mut contest = Self { leaders: Vec::new(), open: Vec::new(), cutoffs, total_docs, stage: Stage::FirstLists };
        if ranking.significance.is_some() {
            let mut terms = first_round.entries.into_iter().peekable();
            contest.total_docs = terms.next_if(|all| all.key == Significance::ALL_DOCS).map_or(0, |all| all.doc_count);
            contest.open = terms.filter(|term| ranking.admits(term.doc_count)).collect();
            contest.stage = Stage::Scoring { has_backgrounds: contest.open.is_empty() };
        } else if ranking.shard_size.is_some() {
            contest.admit(first_round.entries, true, node, ranking);
            contest.stage = Stage::Proven;
        } else if ranking.order.is_by_key() {
            contest.absorb_page(first_round, true, node, ranking);
        } else {
            contest.absorb_lists(first_round, true, node, ranking);
        }
        contest
    }

    pub fn buckets(&self) -> impl Iterator<Item = &Bucket> {
        self.leaders.iter().map(|leader| &leader.bucket).chain(&self.open)
    }

    /// What must be asked next, or `None` once the leaders are the answer.
    pub fn next_ask(&mut self, node: &Node, ranking: &Ranking, backgrounds: &mut Backgrounds) -> Option<Ask> {
        if let (Stage::Scoring { has_backgrounds }, Some(significance)) = (&mut self.stage, &ranking.significance) {
            if !std::mem::replace(has_backgrounds, true) {
                backgrounds.want(significance.background, &self.open);
                return Some(Ask::Skip);
            }
            let winners = significance.best(std::mem::take(&mut self.open), self.total_docs, ranking.size, backgrounds);
            self.admit(winners, node.children.nodes.is_empty(), node, ranking);
            self.stage = Stage::Proven;
        }
        if matches!(self.stage, Stage::FirstLists | Stage::ListsAbove { .. } | Stage::ListsWithTies)
            && let Some(ask) = self.try_to_prove(node, ranking)
        {
            return Some(ask);
        }
        if let Stage::Paging { after } = &self.stage {
            return Some(Ask::Page { after: after.clone(), limit: MAX_LIST_LEN });
        }
        let partial = self.leaders.iter().filter(|leader| !leader.is_whole).map(|leader| &leader.bucket);
        ask_for(partial, vec![Ask::Whole; node.children.nodes.len()])
    }

    pub fn absorb(&mut self, ask: &Ask, answer: Buckets, node: &Node, ranking: &Ranking) {
        let is_whole = (0..node.children.nodes.len()).all(|place| ranking.order.uses_sub(place));
        match ask {
            Ask::Keys(keys) => {
                let is_whole = keys.iter().take(1).flat_map(|(_, asks)| asks).all(|ask| matches!(ask, Ask::Whole));
                self.open.clear();
                if self.stage == Stage::Proven {
                    self.leaders.retain(|leader| leader.is_whole);
                }
                self.admit(answer.entries, is_whole, node, ranking);
            }
            Ask::Page { .. } => self.absorb_page(answer, is_whole, node, ranking),
            _ => self.absorb_lists(answer, is_whole, node, ranking),
        }
    }

    /// The winners, which need no further rounds.
    pub fn into_winners(self, ranking: &Ranking) -> Buckets {
        let mut entries: Vec<Bucket> = self.leaders.into_iter().map(|leader| leader.bucket).collect();
        entries.sort_unstable_by(|left, right| left.key.cmp(&right.key));
        let cutoffs = match ranking.shard_size {
            Some(_) => self.cutoffs,
            None => Cutoffs { total_docs: self.total_docs, ..Cutoffs::default() },
        };
        Buckets { entries, cutoffs: Some(Box::new(Cutoffs { has_vacant_lists: true, ..cutoffs })) }
    }

    fn try_to_prove(&mut self, node: &Node, ranking: &Ranking) -> Option<Ask> {
        let (criterion, cutoffs) = (ranking.order.criteria.first()?, &self.cutoffs);
        let last_place = self.leaders.get(ranking.size - 1).map(|leader| criterion.merit_of(node, &leader.bucket));
        let last_place = last_place.or(ranking.least_merit());
        // A lone list is in the true order already.
        if cutoffs.truncated.lists == 0 || (cutoffs.filled_lists == 1 && last_place.is_some()) {
            self.stage = Stage::Proven;
            return None;
        }
        let may_lead =
            |ceiling: f64| last_place.is_none_or(|merit| ceiling.is_nan() || raised(ceiling, ROUNDING_SLACK) >= merit);
        self.open.retain(|bucket| match criterion.bound {
            Bound::Sum => may_lead(criterion.merit_of(node, bucket) + (cutoffs.truncated.gain - bucket.seen_in.gain)),
            Bound::Between => may_lead(criterion.merit_of(node, bucket).max(cutoffs.highest)),
            Bound::Unknown => false,
        });
        let subs = node.children.nodes.len();
        let are_few = self.open.len() <= ranking.first_round_len();
        let asks = if are_few { vec![Ask::Whole; subs] } else { ranking.order.asks_for_ranking(subs) };
        if let Some(ask) = ask_for(self.open.iter(), asks) {
            return Some(ask);
        }

        let unseen_ceiling = match criterion.bound {
            Bound::Sum if cutoffs.truncated.gain > 0.0 => cutoffs.truncated.gain,
            Bound::Sum | Bound::Between => cutoffs.highest,
            Bound::Unknown => f64::INFINITY,
        };
        let threshold = last_place.filter(|merit| merit.is_finite()).and_then(|merit| match criterion.bound {
            Bound::Sum => Some(merit.min(merit / f64::from(cutoffs.filled_lists))),
            Bound::Between => Some(merit),
            Bound::Unknown => None,
        });
        let threshold = match (threshold, &self.stage) {
            _ if !may_lead(unseen_ceiling) => {
                self.stage = Stage::Proven;
                return None;
            }
            (Some(threshold), Stage::FirstLists) => {
                let threshold = raised(threshold, 4.0 * ROUNDING_SLACK).next_up();
                self.stage = Stage::ListsAbove { threshold };
                threshold
            }
            // Lists that were cut short by their length would only be cut short again.
            (Some(threshold), Stage::ListsAbove { threshold: tried }) if cutoffs.highest < *tried => {
                self.stage = Stage::ListsWithTies;
                raised(threshold, -4.0 * ROUNDING_SLACK)
            }
            _ => {
                self.stage = Stage::Paging { after: Key::First };
                return None;
            }
        };
        Some(Ask::Beyond { threshold, limit: MAX_LIST_LEN.max(ranking.size.saturating_mul(CANDIDATES_PER_WINNER)) })
    }

    fn absorb_lists(&mut self, lists: Buckets, is_whole: bool, node: &Node, ranking: &Ranking) {
        self.cutoffs = lists.cutoffs.map(|cutoffs| *cutoffs).unwrap_or_default();
        let is_complete = |bucket: &Bucket| bucket.seen_in.lists == self.cutoffs.truncated.lists;
        let (complete, open) = self.without_leaders(lists.entries).into_iter().partition(is_complete);
        self.open = open;
        self.admit(complete, is_whole, node, ranking);
    }

    fn absorb_page(&mut self, mut page: Buckets, is_whole: bool, node: &Node, ranking: &Ranking) {
        let frontier = page.cutoffs.map_or(Key::Last, |cutoffs| cutoffs.frontier);
        if frontier != Key::Last {
            page.entries.retain(|bucket| ranking.order.direct_keys(bucket.key.cmp(frontier.undirected())).is_le());
        }
        self.admit(page.entries, is_whole, node, ranking);
        let is_done = frontier == Key::Last || (ranking.order.is_by_key() && self.leaders.len() == ranking.size);
        self.stage = if is_done { Stage::Proven } else { Stage::Paging { after: frontier } };
    }

    fn admit(&mut self, mut complete: Vec<Bucket>, is_whole: bool, node: &Node, ranking: &Ranking) {
        if let Some(last) = self.leaders.get(ranking.size - 1) {
            ranking.order.retain_better(node, &mut complete, &last.bucket);
        }
        if complete.is_empty() {
            return;
        }
        let eligible = self.without_leaders(complete).into_iter().filter(|bucket| ranking.admits(bucket.doc_count));
        self.leaders.extend(eligible.map(|bucket| Leader { bucket, is_whole }));
        ranking.order.sort(node, &mut self.leaders, |leader| &leader.bucket);
        self.leaders.truncate(ranking.size);
    }

    fn without_leaders(&self, mut buckets: Vec<Bucket>) -> Vec<Bucket> {
        let leading: HashSet<&Key> = self.leaders.iter().map(|leader| &leader.bucket.key).collect();
        buckets.retain(|bucket| !leading.contains(&bucket.key));
        buckets
    }
}

fn ask_for<'a>(buckets: impl Iterator<Item = &'a Bucket>, asks: Vec<Ask>) -> Option<Ask> {
    let keys: Vec<_> = buckets.map(|bucket| (bucket.key.clone(), asks.clone())).collect();
    (!keys.is_empty()).then_some(Ask::Keys(keys))
}

/// `value` plus a share of its magnitude.
fn raised(value: f64, share: f64) -> f64 {
    value * (1.0 + share * value.signum())
}
