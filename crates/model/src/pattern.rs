//! Wildcards and Lucene's regular expressions.

use crate::Result;

/// Whether `text` fits `pattern`, in which only `*` is special. For names of indices, fields and settings.
pub fn glob_matches(pattern: &str, text: &str) -> bool {
    todo!("{pattern}{text}")
}

/// A pattern that a whole term must match.
#[derive(Debug, Clone)]
pub struct TermPattern;

impl TermPattern {
    pub fn regexp(lucene_syntax: &str, case_insensitive: bool) -> Result<Self> {
        todo!("{lucene_syntax}{case_insensitive}")
    }

    pub fn matches(&self, term: &str) -> bool {
        todo!("{term}")
    }
}
