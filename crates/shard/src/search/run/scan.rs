//! Tests the values of a decoded column.

use std::ops::{Range, RangeInclusive};

use multiversion::multiversion;
use shardfold_agg_core::data::{Column, ColumnValues, DocSet, Packed, Sparse};
use shardfold_agg_core::limits::Limits;
use shardfold_agg_core::with_packed;
use shardfold_model::Result;
use shardfold_model::geo::GeoPoint;

use super::sets::{self, Gather};
use crate::search::plan::ValueTest;

/// Up to this many ranges, a vectorised pass for each beats one pass that looks every value up.
pub(super) const MAX_PASSES: usize = 8;
/// Less than a degree of latitude is long anywhere.
const MIN_METERS_PER_DEGREE: f64 = 110_000.0;

pub(super) fn test(column: &Column, test: &ValueTest, within: DocSet, limits: &Limits) -> Result<DocSet> {
    match (test, &column.values) {
        (ValueTest::Ints(ranges), _) => ints(column, ranges, within, limits),
        (ValueTest::Floats(ranges), ColumnValues::Floats { min, max, values }) => {
            match overlapping(ranges, *min..=*max) {
                [range] if range.contains(min) && range.contains(max) => Ok(has_value(column, within)),
                ranges if ranges.len() <= MAX_PASSES => Ok(passes(ranges, within, |range, within| {
                    between(column, values, *range.start(), *range.end(), within)
                })),
                ranges => any_row(column, within, limits, |row| holds(ranges, values[row])),
            }
        }
        (ValueTest::Floats(_), ColumnValues::Ints { .. }) => Ok(DocSet::EMPTY),
        (ValueTest::InBox(area), _) => {
            any_int(column, within, limits, |packed| area.contains(GeoPoint::unpack(packed)))
        }
        (ValueTest::Near { origin, meters }, _) => any_int(column, within, limits, |packed| {
            let point = GeoPoint::unpack(packed);
            (point.lat - origin.lat).abs() * MIN_METERS_PER_DEGREE <= *meters && origin.meters_to(point) <= *meters
        }),
    }
}

/// `ranges` ascend and do not overlap.
pub(super) fn ints(column: &Column, ranges: &[RangeInclusive<i64>], within: DocSet, limits: &Limits) -> Result<DocSet> {
    let &ColumnValues::Ints { min, max, ref offsets } = &column.values else { return Ok(DocSet::EMPTY) };
    let offset = |value: &i64| (*value).clamp(min, max).abs_diff(min);
    match overlapping(ranges, min..=max) {
        [range] if range.contains(&min) && range.contains(&max) => Ok(has_value(column, within)),
        ranges if ranges.len() <= MAX_PASSES => Ok(passes(ranges, within, |range, within| {
            let (first, last) = (offset(range.start()), offset(range.end()));
            match offsets {
                Packed::U8(items) => between(column, items, first as u8, last as u8, within),
                Packed::U16(items) => between(column, items, first as u16, last as u16, within),
                Packed::U32(items) => between(column, items, first as u32, last as u32, within),
                Packed::U64(items) => between(column, items, first, last, within),
            }
        })),
        ranges if max.abs_diff(min) <= u64::from(u16::MAX) => {
            let mut table = vec![false; offset(&max) as usize + 1];
            for range in ranges {
                table[offset(range.start()) as usize..=offset(range.end()) as usize].fill(true);
            }
            any_int(column, within, limits, |value| table[value.wrapping_sub(min) as usize])
        }
        ranges => any_int(column, within, limits, |value| holds(ranges, value)),
    }
}

pub(super) fn has_value(column: &Column, within: DocSet) -> DocSet {
    match &column.sparse {
        Some(sparse) => owners_of(sparse, 0..sparse.owners.len(), within),
        None => within,
    }
}

/// The documents with a whole number or ordinal that `accepts` takes.
pub(super) fn any_int(
    column: &Column,
    within: DocSet,
    limits: &Limits,
    mut accepts: impl FnMut(i64) -> bool,
) -> Result<DocSet> {
    fn widen(offset: impl Into<u64>) -> u64 {
        offset.into()
    }
    let ColumnValues::Ints { min, offsets, .. } = &column.values else { return Ok(DocSet::EMPTY) };
    with_packed!(offsets, items => any_row(column, within, limits, |row| accepts(min.wrapping_add_unsigned(widen(items[row])))))
}

/// Those of the ascending `ranges` that share a value with `values`.
pub(super) fn overlapping<T: PartialOrd>(
    ranges: &[RangeInclusive<T>],
    values: RangeInclusive<T>,
) -> &[RangeInclusive<T>] {
    let ranges = &ranges[ranges.partition_point(|range| range.end() < values.start())..];
    &ranges[..ranges.partition_point(|range| range.start() <= values.end())]
}

fn holds<T: PartialOrd>(ranges: &[RangeInclusive<T>], value: T) -> bool {
    ranges.get(ranges.partition_point(|range| *range.end() < value)).is_some_and(|range| *range.start() <= value)
}

fn any_row(column: &Column, within: DocSet, limits: &Limits, mut accepts: impl FnMut(usize) -> bool) -> Result<DocSet> {
    match column.sparse {
        Some(_) => sets::retain(within, limits, |doc| column.rows_of(doc).any(&mut accepts)),
        None => sets::retain(within, limits, |doc| accepts(doc as usize)),
    }
}

fn passes<R>(ranges: &[R], within: DocSet, pass: impl Fn(&R, DocSet) -> DocSet) -> DocSet {
    let Some((last, others)) = ranges.split_last() else { return DocSet::EMPTY };
    let union = others.iter().fold(DocSet::EMPTY, |union, range| sets::unite(union, pass(range, within.clone())));
    sets::unite(union, pass(last, within))
}

/// The documents with one of `items` in `first..=last`.
fn between<T: Copy + PartialOrd>(column: &Column, items: &[T], first: T, last: T, within: DocSet) -> DocSet {
    if column.is_sorted {
        let rows = items.partition_point(|item| *item < first)..items.partition_point(|item| *item <= last);
        return match &column.sparse {
            Some(sparse) => owners_of(sparse, rows, within),
            None => sets::intersect(within, DocSet::Range(rows.start as u32..rows.end as u32)),
        };
    }
    match (within, &column.sparse) {
        (DocSet::List(mut docs), _) => {
            docs.retain(|&doc| items[column.rows_of(doc)].iter().any(|item| (first..=last).contains(item)));
            DocSet::List(docs)
        }
        (within, None) => DocSet::Bits(scan(items, first, last, within)),
        (within, Some(sparse)) => {
            let span = sets::span(&within);
            let rows = scan(items, first, last, DocSet::Range(sparse.start(span.start)..sparse.start(span.end)));
            if let Some(presence) = sparse.presence() {
                return sets::intersect(within, DocSet::Bits(presence.owners_of(&rows)));
            }
            let mut docs = Gather::new(span);
            sets::for_each(&DocSet::Bits(rows), |row| docs.extend(&[sparse.owners[row as usize]]));
            sets::intersect(within, docs.finish())
        }
    }
}

/// The documents of `within` that own one of `rows`.
fn owners_of(sparse: &Sparse, rows: Range<usize>, within: DocSet) -> DocSet {
    let span = sets::span(&within);
    let start = rows.start.max(sparse.start(span.start) as usize);
    let end = rows.end.min(sparse.start(span.end) as usize).max(start);
    match (&sparse.owners[start..end], within, sparse.presence()) {
        (&[first, .., last], within, Some(_)) if (last - first) as usize == end - start - 1 => {
            sets::intersect(within, DocSet::Range(first..last + 1))
        }
        (_, DocSet::List(mut docs), _) => {
            docs.retain(|&doc| {
                let own = sparse.rows_of(doc);
                start.max(own.start) < end.min(own.end)
            });
            DocSet::List(docs)
        }
        (&[first, .., last], within, Some(presence)) => {
            sets::mask(sets::intersect(within, DocSet::Range(first..last + 1)), &presence.words)
        }
        (owners, within, _) => {
            let mut docs = Gather::new(span);
            docs.extend(owners);
            sets::intersect(within, docs.finish())
        }
    }
}

/// The bits of those of `rows` whose item is in `first..=last`.
fn scan<T: Copy + PartialOrd>(items: &[T], first: T, last: T, rows: DocSet) -> Vec<u64> {
    let mut words = sets::into_words(rows);
    let (groups, rest) = items.as_chunks();
    clear_outside(&mut words, groups, first, last);
    if let Some(word) = words.get_mut(groups.len()) {
        *word &= bits_between(rest, first, last);
    }
    words
}

#[multiversion(targets = "simd")]
fn clear_outside<T: Copy + PartialOrd>(words: &mut [u64], groups: &[[T; 64]], first: T, last: T) {
    for (word, group) in words.iter_mut().zip(groups).filter(|(word, _)| **word != 0) {
        *word &= bits_between(group, first, last);
    }
}

/// Free of branches, and inlined so that it is vectorised for its caller's instruction set.
#[inline(always)]
fn bits_between<T: Copy + PartialOrd>(items: &[T], first: T, last: T) -> u64 {
    let mut bits = 0;
    for (place, item) in items.iter().enumerate() {
        bits |= u64::from((first <= *item) & (*item <= last)) << place;
    }
    bits
}
