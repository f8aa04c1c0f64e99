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
         give the header's line with --header-line N, or --header-line 0 if there is none"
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
