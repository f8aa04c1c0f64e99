//! Turns a file of any format into rows, as often as asked.

mod delimited;
mod encoding;
mod json;
mod layout;
mod parquet;
mod records;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use indicatif::ProgressBar;

use crate::row::Row;
use crate::{Error, Options, Place, Result};
use layout::Layout;

pub const MAX_ROW_BYTES: usize = 32 << 20;
/// How much text shows a file's format and layout.
const SAMPLE_BYTES: u64 = 1 << 20;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const PARQUET_MAGIC: &[u8] = b"PAR1\x15";
/// ZIP, which `.xlsx` and `.ods` are, and `.xls`.
const ARCHIVE_MAGICS: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];

type Visit<'a> = dyn FnMut(Place, Row) -> Result<()> + 'a;

pub struct Source {
    input: Input,
    extension: String,
    format: Format,
    skipped_lines: BTreeSet<Place>,
    encoding_note: Option<String>,
}

enum Format {
    Delimited(Layout),
    Json(json::Framing),
    Parquet,
}

struct Input {
    file: File,
    /// Both passes stop here, so that they see the same rows of a file that is still growing.
    length: u64,
    gzipped: bool,
    encoding: Option<&'static Encoding>,
}

impl Source {
    pub fn open(path: &Path, options: &Options) -> Result<Self> {
        let encoding = options.encoding.as_deref().map(encoding::named).transpose()?;
        let mut input = Input::open(path, encoding).map_err(|cause| Error::Open { path: path.into(), cause })?;
        let name = path.to_string_lossy().to_lowercase();
        let extension = name.trim_end_matches(".gz").rsplit('.').next().unwrap_or_default().to_owned();
        let start = head(input.bytes(&ProgressBar::hidden())?, PARQUET_MAGIC.len() as u64)?;
        let format = if extension == "parquet" || start == PARQUET_MAGIC {
            if input.gzipped {
                // Parquet is read from its end, which a compressed stream cannot do.
                let unpacked = spool(input.bytes(&ProgressBar::hidden())?)?;
                input = Input::new(unpacked, None)?;
            }
            Format::Parquet
        } else if ARCHIVE_MAGICS.iter().any(|magic| start.starts_with(magic)) {
            return Err(Error::Archive);
        } else {
            input.encoding = input.encoding.or(encoding::unmarked_utf16(&start));
            Format::of_text(&input, &extension, options)?
        };
        let skipped_lines = options.skipped_lines.iter().flatten().copied().map(Place::Line).collect();
        Ok(Self { input, extension, format, skipped_lines, encoding_note: None })
    }

    /// The same file, now that `place` has turned out not to be UTF-8.
    pub fn in_legacy_encoding(mut self, place: Place, options: &Options) -> Result<Self> {
        let (encoding, note) = encoding::legacy(self.input.text(&ProgressBar::hidden())?, place)?;
        self.input.encoding = Some(encoding);
        let format = Format::of_text(&self.input, &self.extension, options)?;
        Ok(Self { format, encoding_note: Some(note), ..self })
    }

    pub fn read(&self, progress: &ProgressBar, visit: &mut Visit) -> Result<()> {
        let visit: &mut Visit =
            &mut |place, row| if self.skipped_lines.contains(&place) { Ok(()) } else { visit(place, row) };
        match &self.format {
            Format::Delimited(layout) => delimited::read(self.input.text(progress)?, layout, visit),
            Format::Json(framing) => json::read(self.input.text(progress)?, *framing, visit),
            Format::Parquet => parquet::read(self.input.file.try_clone()?, progress, visit),
        }
    }

    /// Spreadsheets write semicolons where the comma is the decimal mark.
    pub fn is_semicolon_separated(&self) -> bool {
        matches!(&self.format, Format::Delimited(layout) if layout.delimiter == b';')
    }

    pub fn notes(&self) -> impl Iterator<Item = &str> {
        let layout_note = match &self.format {
            Format::Delimited(layout) => layout.note.as_deref(),
            _ => None,
        };
        self.encoding_note.as_deref().into_iter().chain(layout_note)
    }
}

impl Format {
    fn of_text(input: &Input, extension: &str, options: &Options) -> Result<Self> {
        let sample = head(input.text(&ProgressBar::hidden())?, SAMPLE_BYTES)?;
        if sample.iter().take(4).any(|&byte| byte == 0) {
            return Err(Error::NotUtf8(Place::Line(1)));
        }
        let is_json = match extension {
            _ if options.delimiter.is_some() => false,
            "csv" | "tsv" => false,
            "json" | "jsonl" | "ndjson" => true,
            _ => matches!(sample.trim_ascii_start().first(), Some(b'{' | b'[')),
        };
        Ok(match is_json {
            true => Self::Json(json::Framing::of(&sample)?),
            false => Self::Delimited(Layout::of(&sample, options, if extension == "tsv" { b'\t' } else { b',' })?),
        })
    }
}

impl Input {
    fn open(path: &Path, encoding: Option<&'static Encoding>) -> io::Result<Self> {
        let file = File::open(path)?;
        // A pipe can be read only once.
        Self::new(if file.metadata()?.is_file() { file } else { spool(file)? }, encoding)
    }

    fn new(mut file: File, encoding: Option<&'static Encoding>) -> io::Result<Self> {
        file.rewind()?;
        let gzipped = head(&file, GZIP_MAGIC.len() as u64)? == GZIP_MAGIC;
        Ok(Self { length: file.metadata()?.len(), file, gzipped, encoding })
    }

    fn bytes(&self, progress: &ProgressBar) -> io::Result<Box<dyn Read + '_>> {
        (&self.file).rewind()?;
        progress.set_length(self.length);
        let stored = progress.wrap_read((&self.file).take(self.length));
        Ok(if self.gzipped { Box::new(MultiGzDecoder::new(stored)) } else { Box::new(stored) })
    }

    fn text(&self, progress: &ProgressBar) -> io::Result<impl BufRead + '_> {
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(self.encoding)
            .bom_override(true)
            .strip_bom(true)
            .utf8_passthru(true)
            .build(self.bytes(progress)?);
        Ok(BufReader::with_capacity(1 << 16, decoded))
    }
}

/// Takes off blanks, the byte-order mark of a file that was joined to another, and DOS's end-of-file mark.
fn trim(text: &str) -> &str {
    text.trim_matches(|letter: char| letter.is_whitespace() || matches!(letter, '\u{feff}' | '\x1a'))
}

fn utf8(bytes: &[u8], place: Place) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| Error::NotUtf8(place))
}

fn head(reader: impl Read, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn spool(mut reader: impl Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut reader, &mut file)?;
    Ok(file)
}
