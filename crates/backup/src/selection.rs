//! Which indices a snapshot or a restore covers.

use std::sync::Arc;

use shardfold_cluster::{IndexMetadata, IndicesOptions, Metadata};
use shardfold_model::Result;
use shardfold_model::json::Object;

pub(crate) struct Selection {
    expression: String,
    options: IndicesOptions,
}

impl Selection {
    /// Consumes `indices`, `ignore_unavailable`, `allow_no_indices` and `expand_wildcards`.
    pub fn parse(body: &mut Object) -> Result<Self> {
        let mut options = IndicesOptions {
            ignore_unavailable: body.or("ignore_unavailable", false)?,
            allow_no_indices: body.or("allow_no_indices", true)?,
            expand_hidden: true,
            ..IndicesOptions::default()
        };
        if let Some(states) = body.optional::<Vec<&str>>("expand_wildcards")? {
            options.expand_wildcards(states.iter().flat_map(|list| list.split(',')))?;
        }
        let lists = body.or::<Vec<&str>>("indices", Vec::new())?;
        let parts: Vec<&str> = lists.iter().flat_map(|list| list.split(',')).map(str::trim).collect();
        let all = parts.first().filter(|first| first.starts_with('-')).map_or("", |_| "*,");
        Ok(Self { expression: format!("{all}{}", parts.join(",")), options })
    }

    pub fn resolve(&self, metadata: &Metadata) -> Result<Vec<Arc<IndexMetadata>>> {
        Ok(metadata.resolve(&self.expression, &self.options)?.into_iter().map(|target| target.index).collect())
    }
}
