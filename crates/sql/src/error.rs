//! Carries our errors through DataFusion, and gives its own a kind.

use datafusion::error::DataFusionError;
use shardfold_model::{Error, ErrorKind};

/// The result of code that DataFusion calls, or that mostly calls DataFusion.
pub type Fallible<T> = Result<T, DataFusionError>;

pub fn wrap(error: impl Into<Error>) -> DataFusionError {
    DataFusionError::External(Box::new(error.into()))
}

pub fn refusal(reason: impl Into<String>) -> DataFusionError {
    wrap(Error::illegal_argument(reason))
}

pub fn unwrap(error: impl Into<DataFusionError>) -> Error {
    let error = error.into();
    let root = error.find_root();
    let kind = match root {
        DataFusionError::External(cause) => match cause.downcast_ref::<Error>() {
            Some(ours) => return ours.clone(),
            None => ErrorKind::IllegalArgument,
        },
        DataFusionError::SQL(cause, _) => return Error::parsing(cause.to_string()),
        DataFusionError::NotImplemented(what) => return Error::illegal_argument(format!("not supported: {what}")),
        DataFusionError::ResourcesExhausted(_) => {
            let reason = "the query needs more memory than is free; narrow it, add a LIMIT, or raise --memory";
            return Error::new(ErrorKind::MemoryBudget, reason);
        }
        DataFusionError::Internal(_) | DataFusionError::ExecutionJoin(_) => ErrorKind::Internal,
        _ => ErrorKind::IllegalArgument,
    };
    Error::new(kind, root.message())
}
