//! Turns a file of any format into rows, as often as asked.

mod delimited;
mod json;
mod layout;
mod parquet;
mod records;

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

type Visit<'a> = dyn FnMut(Place, Row) -> Result<()> + 'a;

pub struct Source {
    input: Input,
    format: Format,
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
        let encoding = options.encoding.as_deref().map(encoding_named).transpose()?;
        let mut input = Input::open(path, encoding).map_err(|cause| Error::Open { path: path.into(), cause })?;
        let hidden = ProgressBar::hidden();
        let name = path.to_string_lossy().to_lowercase();
        let extension = name.trim_end_matches(".gz").rsplit('.').next().unwrap_or_default();
        if extension == "parquet" || head(input.bytes(&hidden)?, PARQUET_MAGIC.len() as u64)? == PARQUET_MAGIC {
            if input.gzipped {
                // Parquet is read from its end, which a compressed stream cannot do.
                let unpacked = spool(input.bytes(&hidden)?)?;
                input = Input::new(unpacked, None)?;
            }
            return Ok(Self { input, format: Format::Parquet });
        }

        let sample = head(input.text(&hidden)?, SAMPLE_BYTES)?;
        if sample.iter().take(4).any(|&byte| byte == 0) {
            return Err(Error::NotUtf8(Place::Line(1)));
        }
        let is_json = match extension {
            _ if options.delimiter.is_some() => false,
            "csv" | "tsv" => false,
            "json" | "jsonl" | "ndjson" => true,
            _ => matches!(sample.trim_ascii_start().first(), Some(b'{' | b'[')),
        };
        let format = match is_json {
            true => Format::Json(json::Framing::of(&sample)?),
            false => Format::Delimited(Layout::of(&sample, options, if extension == "tsv" { b'\t' } else { b',' })?),
        };
        Ok(Self { input, format })
    }

    pub fn read(&self, progress: &ProgressBar, visit: &mut Visit) -> Result<()> {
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

    pub fn note(&self) -> Option<&str> {
        match &self.format {
            Format::Delimited(layout) => layout.note.as_deref(),
            _ => None,
        }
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

fn encoding_named(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| Error::UnknownEncoding(label.to_owned()))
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
