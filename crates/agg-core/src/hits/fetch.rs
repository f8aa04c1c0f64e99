//! What a hit shows.

use serde_json::{Map, Value};
use shardfold_model::json::Object;
use shardfold_model::source_filter::SourceFilter;
use shardfold_model::{Error, Result};

use super::Highlight;

/// Each pattern is tried on every field of every index.
const MAX_PATTERNS: usize = 1024;

/// What to load for a hit, from the top-level request or a `top_hits`.
#[derive(Debug, Clone)]
pub struct FetchOptions {
    pub source: SourceFilter,
    pub fields: Vec<FieldRequest>,
    pub docvalue_fields: Vec<FieldRequest>,
    /// Patterns for fields that are mapped with `store`.
    pub stored_fields: Vec<String>,
    pub highlight: Vec<Highlight>,
    /// False if `stored_fields` is `_none_`, which hides `_id` and `_routing`.
    pub identity: bool,
    pub version: bool,
    pub seq_no_primary_term: bool,
}

/// One item of `fields` or `docvalue_fields`.
#[derive(Debug, Clone)]
pub struct FieldRequest {
    pub pattern: String,
    pub format: Option<String>,
}

impl FetchOptions {
    pub const NOTHING: Self = Self {
        source: SourceFilter::Nothing,
        fields: Vec::new(),
        docvalue_fields: Vec::new(),
        stored_fields: Vec::new(),
        highlight: Vec::new(),
        identity: false,
        version: false,
        seq_no_primary_term: false,
    };

    /// Consumes the keys that say what a hit shows.
    pub fn parse(options: &mut Object) -> Result<Self> {
        if options.or("explain", false)? {
            return Err(Error::parsing(format!("[{}] does not support [explain]; leave it out", options.name())));
        }
        if options.optional::<&Map<_, _>>("script_fields")?.is_some_and(|scripts| !scripts.is_empty()) {
            let reason = format!("[{}] does not support [script_fields]; ask for [fields] instead", options.name());
            return Err(Error::parsing(reason));
        }
        let source = options.optional::<&Value>("_source")?.map(SourceFilter::parse).transpose()?;
        let fields = FieldRequest::parse_list(options, "fields")?;
        let docvalue_fields = FieldRequest::parse_list(options, "docvalue_fields")?;
        let stored = options.optional::<Vec<String>>("stored_fields")?;
        check_patterns(fields.len().max(docvalue_fields.len()).max(stored.iter().flatten().count()))?;
        let stores = |name: &str| stored.iter().flatten().any(|field| field == name);

        let identity = !stores("_none_");
        let wants_source = source.as_ref().is_some_and(|source| *source != SourceFilter::Nothing);
        if !identity && (wants_source || !fields.is_empty() || stored.iter().flatten().count() > 1) {
            let reason = "[stored_fields] cannot be [_none_] while [_source], [fields] or stored fields are asked for";
            return Err(Error::illegal_argument(reason));
        }
        // Naming stored fields turns the source off, unless it is one of them.
        let default_source =
            if stored.is_none() || stores("_source") { SourceFilter::Everything } else { SourceFilter::Nothing };
        Ok(Self {
            source: source.unwrap_or(default_source),
            fields,
            docvalue_fields,
            stored_fields: stored.filter(|_| identity).unwrap_or_default(),
            highlight: options.optional("highlight")?.map_or(Ok(Vec::new()), Highlight::parse_all)?,
            identity,
            version: options.or("version", false)?,
            seq_no_primary_term: options.or("seq_no_primary_term", false)?,
        })
    }
}

impl FieldRequest {
    fn parse_list(options: &mut Object, key: &'static str) -> Result<Vec<Self>> {
        options.or::<Vec<&Value>>(key, Vec::new())?.into_iter().map(|item| Self::parse(key, item)).collect()
    }

    fn parse(key: &str, item: &Value) -> Result<Self> {
        if let Some(pattern) = item.as_str() {
            return Ok(Self { pattern: pattern.to_owned(), format: None });
        }
        let mut item = Object::new(key, item)?;
        let pattern = item.required("field")?;
        // Old clients spell the default format out.
        let format = item.optional::<String>("format")?.filter(|format| format != "use_field_mapping");
        item.finish()?;
        Ok(Self { pattern, format })
    }
}

pub(super) fn check_patterns(count: usize) -> Result<()> {
    if count <= MAX_PATTERNS {
        return Ok(());
    }
    let reason = format!("a list of fields for hits may have at most {MAX_PATTERNS} items; use wildcards");
    Err(Error::illegal_argument(reason))
}
