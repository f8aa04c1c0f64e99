//! The `highlight` of a request.

use std::sync::Arc;

use serde_json::{Map, Value};
use shardfold_model::json::Object;
use shardfold_model::query::Query;
use shardfold_model::{Error, Result};

use super::fetch::check_patterns;

/// One member of `highlight.fields`, with the options that it inherits.
#[derive(Debug, Clone)]
pub struct Highlight {
    pub pattern: String,
    pub pre_tag: Arc<str>,
    pub post_tag: Arc<str>,
    /// In characters. 0 gives single sentences.
    pub fragment_size: usize,
    /// 0 gives every value that has a match, whole.
    pub number_of_fragments: usize,
    pub no_match_size: usize,
    pub require_field_match: bool,
    pub is_ordered_by_score: bool,
    pub escapes_html: bool,
    /// Takes the place of the search's query.
    pub query: Option<Arc<Query>>,
}

impl Highlight {
    pub(super) fn parse_all(json: &Value) -> Result<Vec<Self>> {
        let mut options = Object::new("highlight", json)?;
        let defaults = Self {
            pattern: String::new(),
            pre_tag: "<em>".into(),
            post_tag: "</em>".into(),
            fragment_size: 100,
            number_of_fragments: 5,
            no_match_size: 0,
            require_field_match: true,
            is_ordered_by_score: false,
            escapes_html: options.choice("encoder", &[("default", false), ("html", true)])?.unwrap_or(false),
            query: None,
        };
        let fields: Vec<&Map<String, Value>> = options.or("fields", Vec::new())?;
        check_patterns(fields.iter().map(|fields| fields.len()).sum())?;
        let shared = defaults.overridden("", options)?;
        let own =
            |(pattern, json): (&String, &Value)| shared.overridden(pattern, Object::new("highlight field", json)?);
        fields.into_iter().flatten().map(own).collect()
    }

    fn overridden(&self, pattern: &str, mut options: Object) -> Result<Self> {
        let (pre_tag, post_tag) = (first_tag(&mut options, "pre_tags")?, first_tag(&mut options, "post_tags")?);
        if pre_tag.is_some() && post_tag.is_none() {
            return Err(Error::parsing(format!("[{}] has [pre_tags], and so requires [post_tags]", options.name())));
        }
        options.choice("type", &[("unified", ())])?;
        let by_score = options.choice("order", &[("none", false), ("score", true)])?;
        let query = options.optional("highlight_query")?.map(Query::parse).transpose()?;
        let overridden = Self {
            pattern: pattern.to_owned(),
            pre_tag: pre_tag.unwrap_or_else(|| self.pre_tag.clone()),
            post_tag: post_tag.unwrap_or_else(|| self.post_tag.clone()),
            fragment_size: options.or("fragment_size", self.fragment_size)?,
            number_of_fragments: options.or("number_of_fragments", self.number_of_fragments)?,
            no_match_size: options.or("no_match_size", self.no_match_size)?,
            require_field_match: options.or("require_field_match", self.require_field_match)?,
            is_ordered_by_score: by_score.unwrap_or(self.is_ordered_by_score),
            escapes_html: self.escapes_html,
            query: query.map(Arc::new).or_else(|| self.query.clone()),
        };
        options.finish().map(|()| overridden)
    }
}

/// OpenSearch's unified highlighter uses no other.
fn first_tag(options: &mut Object, key: &'static str) -> Result<Option<Arc<str>>> {
    match options.optional::<Vec<&str>>(key)?.as_deref() {
        None => Ok(None),
        Some([]) => Err(Error::parsing(format!("[{}] needs a tag in [{key}]", options.name()))),
        Some([first, ..]) => Ok(Some((*first).into())),
    }
}
