//! What one sync adds to a log file.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use shardfold_model::Result;
use shardfold_wire::Run;

use crate::disk::storage_error;

/// The length of the payload (8 bytes), its checksum (4), and a checksum of those and of the frame's offset (4).
const HEADER_LEN: usize = 16;
pub(crate) const END_MARK_LEN: usize = HEADER_LEN;
const MAX_PAYLOAD_LEN: u64 = 1 << 40;

#[derive(Serialize, Deserialize)]
pub(super) struct Frame {
    /// Whether it was committed as soon as it was written. A frame that another follows is committed too.
    pub is_committed: bool,
    pub runs: Vec<Run>,
}

/// Reads the frames in a part of a file.
pub(super) struct Frames<'a> {
    pub bytes: &'a [u8],
    /// Where `bytes` lie in the file.
    pub offset: u64,
    /// That of the run before them.
    pub definition: Bytes,
}

impl Frame {
    /// A run with the same definition as the one before it, which at first is `definition`, is stored without.
    pub fn encode(&self, offset: u64, mut definition: Bytes) -> Result<Vec<u8>> {
        let mut runs = self.runs.clone();
        for run in &mut runs {
            if std::mem::replace(&mut definition, run.definition.clone()) == run.definition {
                run.definition.clear();
            }
        }
        let len: usize = runs.iter().map(|run| 64 + run.definition.len() + run.records.len()).sum();
        let mut bytes = Vec::with_capacity(HEADER_LEN + len);
        bytes.resize(HEADER_LEN, 0);
        let mut bytes = postcard::to_io(&Self { runs, ..*self }, bytes).map_err(storage_error)?;
        let (start, payload) = bytes.split_at_mut(HEADER_LEN);
        start.copy_from_slice(&header(offset, payload.len() as u64, crc32fast::hash(payload)));
        Ok(bytes)
    }
}

impl Frames<'_> {
    /// Whether a frame starts anywhere after the place where reading stopped.
    pub fn has_later_frame(&self) -> bool {
        (1..self.bytes.len()).any(|at| read_header(&self.bytes[at..], self.offset + at as u64).is_some())
    }
}

/// Ends at the first frame that is not intact.
impl Iterator for Frames<'_> {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        let (len, checksum) = read_header(self.bytes, self.offset)?;
        let (payload, rest) = self.bytes[HEADER_LEN..].split_at_checked(len as usize)?;
        let mut frame: Frame = (crc32fast::hash(payload) == checksum).then(|| postcard::from_bytes(payload))?.ok()?;
        for run in &mut frame.runs {
            if !run.definition.is_empty() {
                self.definition = run.definition.clone();
            }
            run.definition = self.definition.clone();
        }
        (self.bytes, self.offset) = (rest, self.offset + HEADER_LEN as u64 + len);
        Some(frame)
    }
}

/// Follows the last frame once that is synced, until the next replaces it. It is the header of a frame that never
/// comes, so damage before it is not taken for a write that a crash has torn.
pub(super) fn end_mark(offset: u64) -> [u8; END_MARK_LEN] {
    header(offset, MAX_PAYLOAD_LEN, 0)
}

/// The offset is part of the checksum, so that a document cannot hold something that passes for a frame.
fn header(offset: u64, len: u64, payload_checksum: u32) -> [u8; HEADER_LEN] {
    let fields = u128::from(len) | u128::from(payload_checksum) << 64;
    let checksum = crc32fast::hash([fields.to_le_bytes(), u128::from(offset).to_le_bytes()].as_flattened());
    (fields | u128::from(checksum) << 96).to_le_bytes()
}

/// The length and the checksum of the payload, if `bytes` start with an intact header.
fn read_header(bytes: &[u8], offset: u64) -> Option<(u64, u32)> {
    let found = *bytes.first_chunk()?;
    let fields = u128::from_le_bytes(found);
    let (len, checksum) = (fields as u64, (fields >> 64) as u32);
    // Testing the length first makes a search through torn bytes fast.
    ((1..=MAX_PAYLOAD_LEN).contains(&len) && found == header(offset, len, checksum)).then_some((len, checksum))
}
