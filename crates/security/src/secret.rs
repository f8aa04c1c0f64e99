//! Text that must not reach a log or an answer.

use std::fmt;
use std::path::Path;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use shardfold_model::{Error, Result};

#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// From the file if there is one, or else from the environment variable, if that is set.
    pub fn find(file: Option<&Path>, variable: &str) -> Result<Option<Self>> {
        match file {
            Some(path) => Self::read(path).map(Some),
            None => match std::env::var_os(variable).map(|value| value.into_string()).transpose() {
                Ok(text) => Ok(text.map(Self)),
                Err(_) => Err(Error::illegal_argument(format!("{variable} is not UTF-8"))),
            },
        }
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Without the file's last line break.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        Ok(Self::new(read_text(path)?.trim_end_matches(['\r', '\n'])))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("<secret>")
    }
}

/// `BYTES` from a cryptographic generator, as text that fits in a URL.
pub(crate) fn random_text<const BYTES: usize>() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; BYTES]>())
}

pub(crate) fn read_text(path: &Path) -> Result<String> {
    std::fs::read_to_string(path)
        .map_err(|error| Error::illegal_argument(format!("cannot read {}: {error}", path.display())))
}
