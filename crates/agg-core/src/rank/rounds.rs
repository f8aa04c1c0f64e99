//! Walks the merged states for the contests that are still open. Parents settle before their children.

use shardfold_model::Result;

use super::{Ask, Backgrounds, Contest, Ranking};
use crate::request::{Level, Node, Shape};
use crate::state::{Buckets, State};

/// What the next round must ask of sibling aggregations, or `None` if they and all below them are settled.
pub fn next_asks(level: &Level, states: &mut [State], backgrounds: &mut Backgrounds) -> Option<Vec<Ask>> {
    asks_of_level(level, states, false, backgrounds)
}

fn asks_of_level(
    level: &Level,
    states: &mut [State],
    is_nested: bool,
    backgrounds: &mut Backgrounds,
) -> Option<Vec<Ask>> {
    let mut asks = Vec::new();
    for (place, (node, state)) in level.nodes.iter().zip(states).enumerate() {
        if let Some(ask) = next_ask(node, state, is_nested, backgrounds) {
            asks.resize(level.nodes.len(), Ask::Skip);
            asks[place] = ask;
        }
    }
    (!asks.is_empty()).then_some(asks)
}

/// Takes in the merged answers to [`next_asks`].
pub fn absorb_answers(level: &Level, states: &mut [State], asks: &[Ask], answers: Vec<State>) -> Result<()> {
    let mut answers = answers.into_iter();
    for ((node, state), ask) in level.nodes.iter().zip(states).zip(asks) {
        let answer = match answers.next() {
            Some(State::Buckets(answer)) => answer,
            _ => Buckets::default(),
        };
        let (state, ask) = match (state, ask) {
            (State::Spanned(spanned), Ask::Within { ask, .. }) => (&mut spanned.buckets, &**ask),
            plain => plain,
        };
        match (state, node.aggregation.shape(), ask) {
            (_, _, Ask::Skip) => {}
            (state @ State::Empty, _, Ask::Whole) => *state = State::Buckets(answer),
            (State::Contest(contest), Shape::RankedBuckets(ranking), ask) => contest.absorb(ask, answer, node, ranking),
            (State::Buckets(buckets), _, Ask::Whole) => {
                *buckets = answer;
                buckets.cutoffs.get_or_insert_default().has_vacant_lists = true;
            }
            (State::Buckets(buckets), _, Ask::Keys(keys)) => {
                let mut answered = answer.entries.into_iter().peekable();
                for (key, asks) in keys {
                    let subs = answered.next_if(|bucket| bucket.key == *key).map(|bucket| bucket.subs);
                    if let Ok(place) = buckets.entries.binary_search_by(|bucket| bucket.key.cmp(key)) {
                        absorb_answers(
                            &node.children,
                            &mut buckets.entries[place].subs,
                            asks,
                            subs.unwrap_or_default(),
                        )?;
                    }
                }
            }
            _ => {
                return Err(shardfold_model::Error::internal(
                    "a refinement round does not fit the state that it refines",
                ));
            }
        }
    }
    Ok(())
}

fn next_ask(node: &Node, state: &mut State, is_nested: bool, backgrounds: &mut Backgrounds) -> Option<Ask> {
    if let State::Spanned(spanned) = state {
        let ask = match &mut spanned.buckets {
            State::Empty => Ask::Whole,
            buckets => next_ask(node, buckets, is_nested, backgrounds)?,
        };
        return Some(Ask::Within { span: spanned.span, ask: Box::new(ask) });
    }
    if let Shape::RankedBuckets(ranking) = node.aggregation.shape() {
        if let State::Buckets(Buckets { cutoffs: Some(cutoffs), .. }) = state
            && is_nested
            && !cutoffs.has_vacant_lists
            && ranking.shows_empty_buckets()
            && ranking.shard_size.is_none()
        {
            return Some(Ask::Whole);
        }
        let contest = match std::mem::take(state) {
            State::Contest(contest) => Some(contest),
            State::Buckets(buckets) if !is_settled(&buckets, ranking) => {
                Some(Box::new(Contest::new(buckets, node, ranking)))
            }
            settled => {
                *state = settled;
                None
            }
        };
        if let Some(mut contest) = contest {
            if let Some(ask) = contest.next_ask(node, ranking, backgrounds) {
                *state = State::Contest(contest);
                return Some(ask);
            }
            *state = State::Buckets(contest.into_winners(ranking));
        }
    }
    let State::Buckets(buckets) = state else { return None };
    let keys: Vec<_> = buckets
        .entries
        .iter_mut()
        .filter_map(|bucket| {
            asks_of_level(&node.children, &mut bucket.subs, true, backgrounds).map(|asks| (bucket.key.clone(), asks))
        })
        .collect();
    (!keys.is_empty()).then_some(Ask::Keys(keys))
}

fn is_settled(buckets: &Buckets, ranking: &Ranking) -> bool {
    if ranking.significance.is_some() {
        return buckets.cutoffs.as_ref().is_none_or(|cutoffs| cutoffs.lists == 0);
    }
    let is_complete = buckets.cutoffs.as_ref().is_none_or(|cutoffs| cutoffs.truncated.lists == 0);
    (is_complete || ranking.shard_size.is_some())
        && buckets.entries.len() <= ranking.size
        && buckets.entries.iter().all(|bucket| ranking.admits(bucket.doc_count))
}
