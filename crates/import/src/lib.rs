//! Loads CSV, JSON and Parquet files, or the index of another server ([`Transfer`]), into an index.
//!
//! A file is read twice, as a stream. The first pass sees every value and settles each field's type and spelling, so
//! that an ambiguous file is refused before anything is written. The second turns rows into documents and sends them.

mod error;
mod options;
mod remote;
mod row;
mod schema;
mod server;
mod source;
mod spelling;
#[cfg(test)]
mod tests;

use std::path::Path;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Value, json};

pub use error::{Error, Result};
pub use options::{DateOrder, Decimal, FieldType, Options};
pub use remote::{Origin, Outcome, Transfer};
pub use row::{Place, Rejection};
use schema::{Existing, Schema, Survey};
pub use server::{Bulk, Endpoint, Index, Summary};
use source::Source;

/// The server's default for `index.mapping.total_fields.limit`.
const DEFAULT_FIELD_LIMIT: usize = 1000;

/// A file whose first pass is done.
pub struct Import {
    source: Source,
    schema: Schema,
    index_exists: bool,
}

impl Import {
    /// Reads the whole file and infers its types. Fields that `index` already maps keep their type.
    pub fn plan(file: &Path, options: &Options, index: Option<&Index>) -> Result<Self> {
        let mut source = Source::open(file, options)?;
        let mappings = index.map(Index::mappings).transpose()?.flatten();
        let survey = match Survey::of(&source, options) {
            Err(Error::NotUtf8(place)) if options.encoding.is_none() => {
                source = source.in_legacy_encoding(place, options)?;
                Survey::of(&source, options)?
            }
            survey => survey?,
        };
        let schema = survey.settle(&Existing::new(mappings.as_deref().unwrap_or_default()))?;
        Ok(Self { source, schema, index_exists: mappings.is_some() })
    }

    /// The mapping of the fields that the index lacks.
    pub fn mapping(&self) -> &Value {
        &self.schema.mapping
    }

    /// Choices that the user may want to overrule.
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        self.source.notes().chain(self.schema.notes.iter().map(String::as_str))
    }

    pub fn index_exists(&self) -> bool {
        self.index_exists
    }

    /// Creates or extends the index, loads the rows and refreshes. `shards` applies to a new index.
    pub fn load(&self, index: &Index, shards: Option<u32>, report: &(dyn Fn(Rejection) + Sync)) -> Result<Summary> {
        if !self.index_exists {
            index.create(&json!({"settings": self.settings(shards), "mappings": self.mapping()}))?;
        } else if self.schema.new_fields > 0 {
            index.extend_mapping(self.mapping())?;
        }
        let progress = progress_bar("Loading");
        index.load(&|rejection| progress.suspend(|| report(rejection)), |bulk| {
            self.each_document(&progress, |place, document| match document {
                Ok(document) => bulk.add(place, document),
                Err(cause) => {
                    bulk.reject(Rejection { place, cause });
                    Ok(())
                }
            })
        })
    }

    /// The second pass without a server: shows each document to `inspect` in place of sending it.
    pub fn check(&self, report: &dyn Fn(Rejection), mut inspect: impl FnMut(&[u8])) -> Result<Summary> {
        let progress = progress_bar("Checking");
        let mut summary = Summary::default();
        self.each_document(&progress, |place, document| {
            match document {
                Ok(document) => {
                    summary.loaded += 1;
                    inspect(document);
                }
                Err(cause) => {
                    summary.rejected += 1;
                    progress.suspend(|| report(Rejection { place, cause }));
                }
            }
            Ok(())
        })?;
        Ok(summary)
    }

    fn each_document(
        &self,
        progress: &ProgressBar,
        mut visit: impl FnMut(Place, Result<&[u8], String>) -> Result<()>,
    ) -> Result<()> {
        let mut document = Vec::new();
        self.source.read(progress, &mut |place, row| {
            document.clear();
            let written = row.and_then(|members| self.schema.write(members, &mut document));
            visit(place, written.map(|()| document.as_slice()))
        })
    }

    fn settings(&self, shards: Option<u32>) -> Value {
        let mut settings = json!({});
        if let Some(shards) = shards {
            settings["index.number_of_shards"] = shards.into();
        }
        if self.schema.new_fields > DEFAULT_FIELD_LIMIT {
            settings["index.mapping.total_fields.limit"] = (self.schema.new_fields + DEFAULT_FIELD_LIMIT).into();
        }
        settings
    }
}

/// Draws on stderr, and only when that is a terminal.
fn progress_bar(phase: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:8} {wide_bar} {percent:>3}%, {eta} left");
    ProgressBar::no_length()
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_message(phase)
        .with_finish(ProgressFinish::AndClear)
}
