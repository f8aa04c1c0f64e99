//! Sequences of whole numbers, bit-packed in blocks that can each be read alone.
//!
//! A block stores distances above its least value, or the steps between them if they ascend. The blocks are followed
//! by the offset of each.

use std::ops::Range;

use bitpacking::{BitPacker, BitPacker4x};
use serde::{Deserialize, Serialize};
use shardfold_model::Result;

use super::Output;
use crate::disk::storage_error;
use crate::segment::pages::Part;

/// What the packer takes at once.
const HALF: usize = BitPacker4x::BLOCK_LEN;
const BLOCK_LEN: usize = 2 * HALF;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct NumbersLayout {
    len: usize,
    min: i64,
    max: i64,
    /// Where the offsets of the blocks start.
    index: usize,
}

#[derive(Clone, Copy)]
pub struct Numbers<'a> {
    layout: &'a NumbersLayout,
    part: &'a Part,
}

/// Reads places whose bytes have been checked. Keeps the last block that it read, so nearby places are cheap.
pub struct Cursor<'a> {
    numbers: Numbers<'a>,
    loaded: Option<usize>,
    header: Header,
    low: [u32; BLOCK_LEN],
    /// Only for widths above 32.
    high: [u32; BLOCK_LEN],
}

#[derive(Default, Serialize, Deserialize)]
struct Header {
    least: i64,
    /// How many low bits are zero in every distance, and are left out.
    shift: u8,
    width: u8,
    has_steps: bool,
}

impl NumbersLayout {
    pub fn write<T: Copy + Into<i64>>(values: &[T], output: &mut Output) -> Result<Self> {
        let (mut min, mut max) = (i64::MAX, i64::MIN);
        let (mut offsets, mut block) = (Vec::with_capacity(values.len().div_ceil(BLOCK_LEN)), [0; BLOCK_LEN]);
        for chunk in values.chunks(BLOCK_LEN) {
            block.iter_mut().zip(chunk).for_each(|(slot, &value)| *slot = value.into());
            block[chunk.len()..].fill(chunk[chunk.len() - 1].into());
            let (least, greatest) =
                block.iter().fold((i64::MAX, i64::MIN), |(least, most), &value| (least.min(value), most.max(value)));
            (min, max) = (min.min(least), max.max(greatest));
            offsets.push((output.len as u64).to_le_bytes());
            write_block(&block, least, output)?;
        }
        Ok(Self { len: values.len(), min, max, index: output.append(offsets.as_flattened())?.start })
    }

    pub fn open<'a>(&'a self, part: &'a Part) -> Numbers<'a> {
        Numbers { layout: self, part }
    }
}

fn write_block(block: &[i64; BLOCK_LEN], least: i64, output: &mut Output) -> Result<()> {
    let packer = BitPacker4x::new();
    let distance = |value: i64| value.wrapping_sub(least).cast_unsigned();
    let bits = block.iter().fold(0, |bits, &value| bits | distance(value));
    let shift = (bits.trailing_zeros() % u64::BITS) as u8;
    let mut width = (u64::BITS - (bits >> shift).leading_zeros()) as u8;
    let low = block.map(|value| (distance(value) >> shift) as u32);
    let has_steps = width <= 32 && low.is_sorted();
    let halves = [(0, &low[..HALF]), (low[HALF - 1], &low[HALF..])];
    if has_steps {
        width = halves.iter().fold(0, |width, &(before, half)| width.max(packer.num_bits_sorted(before, half)));
    }

    let mut bytes = [0; size_of::<Header>() + size_of::<[i64; BLOCK_LEN]>()];
    let mut len =
        postcard::to_slice(&Header { least, shift, width, has_steps }, &mut bytes).map_err(storage_error)?.len();
    for (before, half) in halves {
        len += match has_steps {
            true => packer.compress_sorted(before, half, &mut bytes[len..], width),
            false => packer.compress(half, &mut bytes[len..], width.min(32)),
        };
    }
    if width > 32 {
        for half in block.map(|value| (distance(value) >> shift >> 32) as u32).chunks(HALF) {
            len += packer.compress(half, &mut bytes[len..], width - 32);
        }
    }
    output.append(&bytes[..len]).map(drop)
}

impl<'a> Numbers<'a> {
    pub fn len(self) -> usize {
        self.layout.len
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    pub fn min(self) -> i64 {
        self.layout.min
    }

    pub fn max(self) -> i64 {
        self.layout.max
    }

    pub fn cursor(self) -> Result<Cursor<'a>> {
        self.cursor_over(0..self.len())
    }

    /// Checks only the bytes of `places`, so the caller must stay within them.
    #[inline]
    pub fn cursor_over(self, places: Range<usize>) -> Result<Cursor<'a>> {
        self.check(places.start / BLOCK_LEN..places.end.div_ceil(BLOCK_LEN))?;
        Ok(Cursor { numbers: self, loaded: None, header: Header::default(), low: [0; BLOCK_LEN], high: [0; BLOCK_LEN] })
    }

    pub fn get(self, place: usize) -> Result<i64> {
        Ok(self.cursor_over(place..place + 1)?.get(place))
    }

    pub fn to_vec<T>(self, convert: impl Fn(i64) -> T) -> Result<Vec<T>> {
        let mut items = Vec::with_capacity(self.len());
        self.cursor()?.read(0..self.len(), &mut items, convert);
        Ok(items)
    }

    fn check(self, blocks: Range<usize>) -> Result<()> {
        let index = self.layout.index;
        // A block ends where the next one starts, and the last where the offsets do.
        let listed = blocks.start..self.len().div_ceil(BLOCK_LEN).min(blocks.end + 1);
        let (offsets, _) = self.part.read(index + 8 * listed.start..index + 8 * listed.end)?.as_chunks();
        let offset = |place: usize| offsets.get(place).map_or(index, |&offset| u64::from_le_bytes(offset) as usize);
        self.part.read(offset(0)..offset(blocks.len())).map(drop)
    }

    /// The header of a block, and what follows it.
    fn block(self, block: usize) -> (Header, &'a [u8]) {
        let part = self.part.unchecked();
        let offset = u64::from_le_bytes(part[self.layout.index..].as_chunks().0[block]);
        postcard::take_from_bytes(&part[offset as usize..]).unwrap_or_default()
    }
}

impl Cursor<'_> {
    #[inline]
    pub fn get(&mut self, place: usize) -> i64 {
        self.load(place / BLOCK_LEN);
        let high = if self.header.width > 32 { self.high[place % BLOCK_LEN] } else { 0 };
        self.header.value(self.low[place % BLOCK_LEN], high)
    }

    /// Appends the numbers at `places` to `items`.
    pub fn read<T>(&mut self, mut places: Range<usize>, items: &mut Vec<T>, convert: impl Fn(i64) -> T) {
        while !places.is_empty() {
            self.load(places.start / BLOCK_LEN);
            let (header, first) = (&self.header, places.start % BLOCK_LEN);
            let low = &self.low[first..BLOCK_LEN.min(first + places.len())];
            if header.width > 32 {
                items.extend(low.iter().zip(&self.high[first..]).map(|(&low, &high)| convert(header.value(low, high))));
            } else {
                items.extend(low.iter().map(|&low| convert(header.value(low, 0))));
            }
            places.start += low.len();
        }
    }

    /// The first of `places` whose number is at least `target`, or their end. The numbers must ascend there.
    pub fn seek(&mut self, places: Range<usize>, target: i64) -> usize {
        let mut start = places.start;
        while start < places.end {
            let end = places.end.min((start + 1).next_multiple_of(BLOCK_LEN));
            if self.get(end - 1) >= target {
                return gallop(start..end, |place| self.get(place) < target);
            }
            let whole_blocks = end / BLOCK_LEN..places.end / BLOCK_LEN;
            let beyond = gallop(whole_blocks, |block| self.numbers.block(block).0.least < target);
            start = end.max(beyond.saturating_sub(1) * BLOCK_LEN);
        }
        places.end
    }

    #[inline]
    fn load(&mut self, block: usize) {
        if self.loaded != Some(block) {
            self.unpack(block);
        }
    }

    fn unpack(&mut self, block: usize) {
        let (packer, (header, mut bytes)) = (BitPacker4x::new(), self.numbers.block(block));
        let mut before = 0;
        for half in self.low.chunks_mut(HALF) {
            let len = match header.has_steps {
                true => packer.decompress_sorted(before, bytes, half, header.width),
                false => packer.decompress(bytes, half, header.width.min(32)),
            };
            (bytes, before) = (&bytes[len..], half[HALF - 1]);
        }
        if header.width > 32 {
            for half in self.high.chunks_mut(HALF) {
                bytes = &bytes[packer.decompress(bytes, half, header.width - 32)..];
            }
        }
        (self.loaded, self.header) = (Some(block), header);
    }
}

impl Header {
    #[inline]
    fn value(&self, low: u32, high: u32) -> i64 {
        self.least.wrapping_add_unsigned((u64::from(high) << 32 | u64::from(low)) << self.shift)
    }
}

/// The first of `places` that is not `is_before`, or their end. Cheapest if it is near their start.
fn gallop(Range { mut start, mut end }: Range<usize>, mut is_before: impl FnMut(usize) -> bool) -> usize {
    let mut step = 0;
    while start < end {
        let probe = start + step.min((end - start) / 2);
        if is_before(probe) {
            (start, step) = (probe + 1, step.saturating_mul(4).saturating_add(1));
        } else {
            end = probe;
        }
    }
    start
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Stretches that each have their own base, width and shift, and may ascend.
    fn sequences() -> impl Strategy<Value = Vec<i64>> {
        let stretch = (any::<i64>(), 0..64u32, 0..64u32, any::<bool>(), prop::collection::vec(any::<u64>(), 0..700));
        let values = stretch.prop_map(|(base, narrowing, shift, ascends, draws)| {
            let mut values: Vec<_> =
                draws.iter().map(|draw| base.wrapping_add_unsigned(draw >> narrowing << shift)).collect();
            if ascends {
                values.sort_unstable();
            }
            values
        });
        prop::collection::vec(values, 0..4).prop_map(|stretches| stretches.concat())
    }

    fn written(values: &[i64]) -> (NumbersLayout, Part) {
        let mut part = Vec::new();
        (
            NumbersLayout::write(values, &mut Output { sink: &mut part, len: 0 }).unwrap(),
            Part::in_memory(&part, part.clone()),
        )
    }

    #[test]
    fn a_damaged_byte_gives_the_right_number_or_an_error() {
        let values: Vec<i64> = (0..40_000_i64).map(|place| place.wrapping_mul(0x1234_5678_9abc_def1)).collect();
        let (layout, part) = written(&values);
        for at in (0..part.len()).step_by(9_973).chain([layout.index - 1, layout.index, part.len() - 1]) {
            let mut found = part.unchecked().to_vec();
            found[at] ^= 0x10;
            let damaged = Part::in_memory(part.unchecked(), found);
            let numbers = layout.open(&damaged);
            for block in (0..values.len()).step_by(BLOCK_LEN).map(|first| first..values.len().min(first + BLOCK_LEN)) {
                let mut read = Vec::new();
                if let Ok(mut cursor) = numbers.cursor_over(block.clone()) {
                    cursor.read(block.clone(), &mut read, |value| value);
                    assert_eq!(read, values[block]);
                }
            }
            assert!(numbers.cursor().is_err(), "byte {at}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn numbers_come_back_as_they_were(values in sequences(), skipped in 0..600usize) {
            let (layout, part) = written(&values);
            let (mut cursor, mut read) = (layout.open(&part).cursor().unwrap(), Vec::new());
            let places = skipped.min(values.len())..values.len();
            cursor.read(places.clone(), &mut read, |value| value);
            prop_assert_eq!(read, &values[places]);
            prop_assert!((0..values.len()).rev().all(|place| cursor.get(place) == values[place]));
        }

        #[test]
        fn seeking_ignores_what_surrounds_its_places(before in sequences(), mut run in sequences(), after in sequences()) {
            run.sort_unstable();
            let (layout, part) = written(&[&before[..], &run, &after].concat());
            let (mut cursor, places) = (layout.open(&part).cursor().unwrap(), before.len()..before.len() + run.len());
            for target in run.iter().step_by(37).flat_map(|&value| [value, value.wrapping_add(1)]).chain([i64::MAX]) {
                let expected = before.len() + run.partition_point(|&value| value < target);
                prop_assert_eq!(cursor.seek(places.clone(), target), expected);
            }
        }
    }
}
