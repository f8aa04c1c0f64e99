//! Counts the documents that pass through this coordinator.

use std::sync::LazyLock;

use shardfold_metrics::{Counter, Family, register};
use shardfold_wire::Outcome;

use crate::{Verb, WriteResult};

static DOCUMENTS: LazyLock<Family<[(&str, &str); 1], Counter>> =
    LazyLock::new(|| register("documents", "Writes of documents, by what came of them", Family::default()));

pub(crate) fn count_writes(results: &[WriteResult]) {
    let (mut indexed, mut deleted, mut unchanged, mut rejected) = (0, 0, 0, 0);
    for result in results {
        *match &result.outcome {
            Err(_) => &mut rejected,
            Ok(applied) if applied.noop || applied.written.outcome == Outcome::NotFound => &mut unchanged,
            Ok(_) if result.verb == Verb::Delete => &mut deleted,
            Ok(_) => &mut indexed,
        } += 1;
    }
    for (result, count) in
        [("indexed", indexed), ("deleted", deleted), ("unchanged", unchanged), ("rejected", rejected)]
    {
        DOCUMENTS.get_or_create(&[("result", result)]).inc_by(count);
    }
}
