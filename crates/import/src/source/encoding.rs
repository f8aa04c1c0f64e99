//! The encoding of a file without a byte-order mark.

use std::collections::BTreeSet;
use std::io::{BufRead, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::{MAX_ROW_BYTES, SAMPLE_BYTES};
use crate::row::excerpt;
use crate::{Error, Place, Result};

/// With fewer different words or bytes beyond ASCII, the detector is trusted only on plainly Western text.
const CONVINCING_WORDS: usize = 30;
const CONVINCING_BYTES: usize = 16;
/// What Windows-1252 makes of common Czech, Hungarian and Turkish letters.
const LOOKALIKES: [char; 9] = ['ì', 'ò', 'ø', 'ù', 'õ', 'û', 'ð', 'þ', 'ý'];

pub fn named(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| Error::UnknownEncoding(label.to_owned()))
}

pub fn unmarked_utf16(start: &[u8]) -> Option<&'static Encoding> {
    match start {
        [1..=0x7f, 0, 1..=0x7f, 0, ..] => Some(UTF_16LE),
        [0, 1..=0x7f, 0, 1..=0x7f, ..] => Some(UTF_16BE),
        _ => None,
    }
}

/// The encoding of text that is not UTF-8 at `place`, and a note that shows the choice.
pub fn legacy(mut text: impl BufRead, place: Place) -> Result<(&'static Encoding, String)> {
    let (mut sample, mut line) = (Vec::new(), Vec::new());
    while (sample.len() as u64) < SAMPLE_BYTES
        && text.by_ref().take(MAX_ROW_BYTES as u64).read_until(b'\n', &mut line)? > 0
    {
        // Any other encoding would garble what is good in a damaged UTF-8 file.
        if !line.is_ascii() && str::from_utf8(&line).is_ok() {
            return Err(Error::NotUtf8(place));
        }
        if !line.is_ascii() {
            sample.extend(&line);
        }
        line.clear();
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&sample, true);
    let encoding = detector.guess(None, Utf8Detection::Deny);
    let (decoded, is_malformed) = encoding.decode_without_bom_handling(&sample);
    let words: BTreeSet<&str> = decoded.split(is_gap).filter(|word| !word.is_ascii()).collect();
    let bytes: BTreeSet<u8> = sample.iter().copied().filter(|byte| !byte.is_ascii()).collect();
    let is_western = decoded == WINDOWS_1252.decode_without_bom_handling(&sample).0 && !decoded.contains(LOOKALIKES);
    let example = words.iter().max_by_key(|word| word.chars().filter(|letter| !letter.is_ascii()).count());
    let (guess, reading) = (encoding.name(), excerpt(example.unwrap_or(&"")));
    if is_malformed || !(is_western || words.len() >= CONVINCING_WORDS || bytes.len() >= CONVINCING_BYTES) {
        return Err(Error::AmbiguousEncoding { place, guess, reading });
    }
    Ok((encoding, format!("read the file as {guess}, which gives `{reading}`; --encoding changes that")))
}

fn is_gap(letter: char) -> bool {
    letter.is_ascii() && !letter.is_ascii_alphabetic()
}
