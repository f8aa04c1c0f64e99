//! Errors, each of which says what to do about it.

use std::io;
use std::path::PathBuf;

use crate::Place;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What stops an import. A bad row does not: it is a [`Rejection`](crate::Rejection).
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot open {}: {cause}", path.display())]
    Open { path: PathBuf, cause: io::Error },
    #[error("cannot read the file: {0}")]
    Read(io::Error),
    #[error("cannot read the Parquet file: {0}")]
    Parquet(String),
    #[error("the file holds no rows")]
    NoRows,
    #[error("the file is a workbook or a ZIP archive; save the sheet as CSV, or unpack the archive")]
    Archive,
    #[error(
        "{place} is not UTF-8 text; pass --encoding {guess} if it should read `{reading}`, \
         or name another (Western Europe's is windows-1252, Central Europe's windows-1250)"
    )]
    AmbiguousEncoding { place: Place, guess: &'static str, reading: String },
    #[error("line {line} looks like {what}; pass --skip-lines {line} to leave it out, or --skip-lines none to load it")]
    AmbiguousRow { line: u64, what: &'static str },
    #[error("{0} is not UTF-8 text; name the file's encoding, such as --encoding windows-1252 or --encoding utf-16le")]
    NotUtf8(Place),
    #[error("`{0}` is not a known encoding; examples are windows-1252, iso-8859-2, shift_jis and utf-16le")]
    UnknownEncoding(String),
    #[error("{0} starts a row of more than {limit} MiB", limit = crate::source::MAX_ROW_BYTES >> 20)]
    RowTooLong(Place),
    #[error("{0} and many lines near it open a quote that is never closed")]
    BrokenQuotes(Place),
    #[error("{0} brings the file past {limit} different fields", limit = crate::schema::MAX_FIELDS)]
    TooManyFields(Place),
    #[error("{0} has a field whose full name is longer than {limit} bytes", limit = crate::schema::MAX_PATH_BYTES)]
    NameTooLong(Place),
    #[error("the file is the body of a bulk request; send it to the server's /_bulk endpoint as it is")]
    BulkBody,
    #[error("both {0:?} and {1:?} split the file into equal rows; choose one with --delimiter")]
    AmbiguousDelimiter(char, char),
    #[error(
        "line {line} should name the columns, but holds the value `{value}`; \
         give the header's line with --header-line N, or --header-line 0 if there is none; \
         for a single column with decimal commas, pass --delimiter ';'"
    )]
    AmbiguousHeader { line: u64, value: String },
    #[error(
        "{place}: `{value}` in `{field}` may have the day or the month first; pass --date-order dmy, mdy or ymd, \
         or --type '{field}=keyword' if it is no date"
    )]
    AmbiguousDate { place: Place, field: String, value: String },
    #[error(
        "{place}: `{value}` in `{field}` may have a decimal mark or a thousands separator; \
         pass --decimal point (1,234.5) or --decimal comma (1.234,5)"
    )]
    AmbiguousNumber { place: Place, field: String, value: String },
    #[error("--type names `{0}`, which is not a field of the file")]
    UnknownField(String),
    #[error("--type cannot change `{0}`, which the index already maps as another type")]
    FieldAlreadyMapped(String),
    #[error("`{0}` is not the name of one index")]
    IndexName(String),
    #[error(
        "--url must look like http://HOST:PORT or https://HOST:PORT; give credentials with --user or --api-key-file"
    )]
    Url,
    #[error("no answer from {url} ({cause}); start a server with `shardfold serve`, or name another with --url")]
    Unreachable { url: String, cause: String },
    #[error("the server refused to {action} (status {status}): {reason}")]
    Refused { action: &'static str, status: u16, reason: String },
    #[error("{url} does not answer like a shardfold or OpenSearch server; check --url")]
    UnexpectedAnswer { url: String },
    #[error("an answer is longer than {limit} MiB", limit = crate::server::MAX_ANSWER_BYTES >> 20)]
    AnswerTooLong,
    #[error(
        "the source must look like http://HOST:PORT/INDEX or https://HOST:PORT/INDEX; \
         give its credentials with --source-user or --source-api-key-file"
    )]
    SourceUrl,
    #[error("cannot read from the source: {0}")]
    Source(String),
    #[error("the source's name stands for {} indices; import each by its own name: {}", .0.len(), .0.join(", "))]
    SeveralSources(Vec<String>),
    #[error("the source index has _source disabled, so its documents cannot be read back; load them from their origin")]
    SourceDisabled,
    #[error("the source's mapping cannot be carried over: {0}")]
    Mapping(#[from] shardfold_model::Error),
    #[error(
        "the target holds documents that are not from this source, and copying could overwrite them; \
         name a new or an empty index"
    )]
    TargetInUse,
    #[error(
        "the target's record of an earlier import has format version {found}, and this build reads version {known}; \
         run the build that wrote it"
    )]
    CheckpointFormat { found: u64, known: u64 },
    #[error("{0}; run the same command again to resume")]
    Resumable(Box<Error>),
    #[error("loading was cancelled")]
    Cancelled,
    #[error("the import stopped after at least {loaded} rows were stored: {cause}")]
    Interrupted { loaded: u64, cause: Box<Error> },
}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        Self::Read(cause)
    }
}

impl From<csv::Error> for Error {
    fn from(cause: csv::Error) -> Self {
        Self::Read(cause.into())
    }
}

impl From<parquet::errors::ParquetError> for Error {
    fn from(cause: parquet::errors::ParquetError) -> Self {
        Self::Parquet(cause.to_string())
    }
}
