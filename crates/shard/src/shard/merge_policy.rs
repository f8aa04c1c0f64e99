//! Chooses segments to merge.
//!
//! Segments fall into tiers by size, and a tier is merged when it is full, so a document is rewritten once for each
//! tenfold growth. Snapshots are in the order of time, which makes the chosen segments neighbours.

use std::collections::BTreeMap;

use crate::snapshot::SegmentView;

const TIER_WIDTH: usize = 10;
/// Smaller segments share the lowest tier.
const LOWEST_TIER_DOCS: u32 = 1_000;
/// An idle shard merges segments below this size sooner, since that takes moments.
const SMALL_DOCS: u32 = 100_000;
const IDLE_TIER_WIDTH: usize = 3;
/// These bound the time and the memory of a merge that nobody asked for.
const MAX_DOCS: u64 = 5_000_000;
const MAX_BYTES: u64 = 2 << 30;

pub(super) fn choose(segments: &[SegmentView], is_idle: bool) -> Option<Vec<SegmentView>> {
    let mut tiers: BTreeMap<u32, Vec<&SegmentView>> = BTreeMap::new();
    for view in segments.iter().filter(|view| fits([*view; 2])) {
        tiers.entry(view.live_docs().max(LOWEST_TIER_DOCS - 1).ilog10()).or_default().push(view);
    }
    for tier in tiers.values() {
        let width = if is_idle && tier[0].live_docs() < SMALL_DOCS { IDLE_TIER_WIDTH } else { TIER_WIDTH };
        let len = (1..=tier.len().min(2 * TIER_WIDTH)).rfind(|&len| fits(tier[..len].iter().copied()))?;
        if len >= width || len < tier.len() {
            return Some(tier[..len].iter().copied().cloned().collect());
        }
    }
    segments.iter().find(|view| view.deleted > view.segment.max_doc() / 3).map(|view| vec![view.clone()])
}

/// The merges that leave at most `max_segments` of similar sizes, and no deleted document.
pub(super) fn choose_forced(segments: &[SegmentView], max_segments: u32) -> Vec<Vec<SegmentView>> {
    let mut groups: Vec<Vec<SegmentView>> = segments.iter().map(|view| vec![view.clone()]).collect();
    while groups.len() > max_segments.max(1) as usize {
        let docs = |first: &usize| groups[*first..first + 2].iter().flatten().map(SegmentView::live_docs).sum::<u32>();
        let first = (0..groups.len() - 1).min_by_key(docs).unwrap_or_default();
        let second = groups.remove(first + 1);
        groups[first].extend(second);
    }
    groups.retain(|group| group.len() > 1 || group[0].deleted > 0);
    groups
}

fn fits<'a>(segments: impl IntoIterator<Item = &'a SegmentView>) -> bool {
    let (docs, bytes) = segments
        .into_iter()
        .fold((0, 0), |(docs, bytes), view| (docs + u64::from(view.live_docs()), bytes + view.segment.disk_bytes()));
    docs <= MAX_DOCS && bytes <= MAX_BYTES
}
