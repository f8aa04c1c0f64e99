//! Why a script was refused or failed, and where.

use shardfold_model::ErrorKind;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Boxed, so that the result of every step of a script stays small.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.cause)]
pub struct Error(Box<Located>);

#[derive(Debug)]
struct Located {
    cause: Cause,
    position: Option<usize>,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("{0}")]
    Compile(String),
    #[error("{0}")]
    Runtime(String),
    /// The [`crate::Supervisor`] ended the run.
    #[error(transparent)]
    Stopped(shardfold_model::Error),
}

impl Error {
    pub fn cause(&self) -> &Cause {
        &self.0.cause
    }

    /// Bytes from the start of the source.
    pub fn position(&self) -> Option<usize> {
        self.0.position
    }

    /// The error as the API reports it, quoting the place in `source`.
    pub fn report(self, source: &str) -> shardfold_model::Error {
        self.report_in("script", source)
    }

    /// Likewise, for a `source` that users know as `what`.
    pub fn report_in(self, what: &str, source: &str) -> shardfold_model::Error {
        const QUOTED_CHARS: usize = 30;
        let (stage, message) = match self.0.cause {
            Cause::Compile(message) => ("compile", message),
            Cause::Runtime(message) => ("runtime", message),
            Cause::Stopped(error) => return error,
        };
        let place = match self.0.position.and_then(|position| source.split_at_checked(position)) {
            Some((before, after)) => {
                let quoted: String = after.chars().take(QUOTED_CHARS).collect();
                format!(" at position {} of the {what}, near [{quoted}]", before.chars().count())
            }
            None => format!(" in the {what}"),
        };
        shardfold_model::Error::new(ErrorKind::Script, format!("{stage} error{place}: {message}"))
    }

    #[cold]
    pub(crate) fn compile(position: usize, message: impl Into<String>) -> Self {
        Self::from(Cause::Compile(message.into())).at(position)
    }

    #[cold]
    pub fn runtime(message: impl Into<String>) -> Self {
        Cause::Runtime(message.into()).into()
    }

    /// Keeps the innermost position.
    #[cold]
    pub(crate) fn at(mut self, position: usize) -> Self {
        self.0.position.get_or_insert(position);
        self
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self(Box::new(Located { cause, position: None }))
    }
}
