//! The parameters of a request, from its path and its query string.

use std::str::FromStr;
use std::time::Duration;

use axum::extract::{FromRequestParts, Query, RawPathParams};
use axum::http::request::Parts;
use shardfold_cluster::{IndicesOptions, Right, Rights};
use shardfold_coordinator::Wait;
use shardfold_model::date::parse_duration;
use shardfold_model::json::choose;
use shardfold_model::pattern::glob_matches;
use shardfold_model::source_filter::SourceFilter;
use shardfold_model::{Error, Result};
use shardfold_wire::RefreshPolicy;

use crate::answer::Failure;
use crate::routes::rights_of;

/// Every endpoint takes these; they shape the answer after its handler has run.
const COMMON: &[&str] = &["pretty", "filter_path", "human", "error_trace"];

/// Parameters are consumed one by one; [`Params::finish`] refuses the rest.
pub(crate) struct Params {
    given: Vec<(String, String)>,
    known: Vec<&'static str>,
    rights: Rights,
    /// What the route asks of each index.
    need: Right,
}

/// The `{name}` of a path: names and wildcards, each of which excludes if it starts with `-`.
pub(crate) struct Names(Vec<String>);

impl Params {
    pub(crate) fn of_query(parts: &Parts) -> Result<Self> {
        let Query(given) =
            Query::try_from_uri(&parts.uri).map_err(|error| Error::illegal_argument(error.body_text()))?;
        let need = parts.extensions.get().copied().unwrap_or(Right::Admin);
        Ok(Self { given, known: Vec::new(), rights: rights_of(&parts.extensions)?.clone(), need })
    }

    /// What the caller may do.
    pub(crate) fn rights(&self) -> Rights {
        self.rights.clone()
    }

    /// The last value given, where the path counts as last.
    pub(crate) fn text(&mut self, name: &'static str) -> Option<String> {
        self.known.push(name);
        self.given.extract_if(.., |(key, _)| key == name).last().map(|(_, value)| value)
    }

    /// The `{index}` of the path, or the empty expression, which means all indices.
    pub(crate) fn index(&mut self) -> String {
        self.text("index").unwrap_or_default()
    }

    pub(crate) fn names(&mut self) -> Names {
        self.names_in("name")
    }

    pub(crate) fn names_in(&mut self, parameter: &'static str) -> Names {
        Names(self.list(parameter).filter(|names| names != &["_all"]).unwrap_or_default())
    }

    pub(crate) fn list(&mut self, name: &'static str) -> Option<Vec<String>> {
        Some(self.text(name)?.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect())
    }

    pub(crate) fn number<T: FromStr>(&mut self, name: &'static str) -> Result<Option<T>> {
        self.read(name, |text| {
            text.parse().map_err(|_| Error::illegal_argument(format!("[{text}] is not a number in its range")))
        })
    }

    /// A flag without a value is true.
    pub(crate) fn optional_flag(&mut self, name: &'static str) -> Result<Option<bool>> {
        self.read(
            name,
            |text| if text.is_empty() { Ok(true) } else { choose(text, &[("true", true), ("false", false)]) },
        )
    }

    pub(crate) fn flag(&mut self, name: &'static str) -> Result<bool> {
        Ok(self.optional_flag(name)?.unwrap_or(false))
    }

    pub(crate) fn choice<T: Copy>(&mut self, name: &'static str, choices: &[(&str, T)]) -> Result<Option<T>> {
        self.read(name, |text| choose(text, choices))
    }

    /// A negative duration such as `-1` counts as absent.
    pub(crate) fn duration(&mut self, name: &'static str) -> Result<Option<Duration>> {
        let millis = self.read(name, |text| match text {
            "-1" => Ok(-1),
            "0" => Ok(0),
            _ => parse_duration(text),
        })?;
        Ok(millis.and_then(|millis| millis.try_into().ok()).map(Duration::from_millis))
    }

    /// Consumes `ignore_unavailable`, `allow_no_indices` and `expand_wildcards`, and adds the caller's rights.
    pub(crate) fn indices_options(&mut self) -> Result<IndicesOptions> {
        let mut options = IndicesOptions {
            ignore_unavailable: self.flag("ignore_unavailable")?,
            allow_no_indices: self.optional_flag("allow_no_indices")?.unwrap_or(true),
            rights: self.rights(),
            need: self.need,
            ..IndicesOptions::default()
        };
        self.read("expand_wildcards", |states| options.expand_wildcards(states.split(',')))?;
        self.ignore(&["ignore_throttled"]);
        Ok(options)
    }

    pub(crate) fn refresh(&mut self) -> Result<Option<RefreshPolicy>> {
        const POLICIES: &[(&str, RefreshPolicy)] = &[
            ("true", RefreshPolicy::Immediate),
            ("false", RefreshPolicy::None),
            ("wait_for", RefreshPolicy::WaitFor),
            ("", RefreshPolicy::Immediate),
        ];
        self.choice("refresh", POLICIES)
    }

    /// Consumes `timeout` and `wait_for_active_shards`.
    pub(crate) fn wait(&mut self) -> Result<Wait> {
        let timeout = self.duration("timeout")?.unwrap_or(Wait::default().timeout);
        Ok(Wait { timeout, active_shards: self.read("wait_for_active_shards", str::parse)? })
    }

    /// Consumes `_source`, `_source_includes` and `_source_excludes`.
    pub(crate) fn source_filter(&mut self) -> Option<SourceFilter> {
        let (source, includes, excludes) =
            (self.list("_source"), self.list("_source_includes"), self.list("_source_excludes"));
        let source = match source.as_deref() {
            Some([only]) if only == "false" => return Some(SourceFilter::Nothing),
            Some([only]) if only == "true" => Some(Vec::new()),
            _ => source,
        };
        match (includes.or(source), excludes) {
            (None, None) => None,
            (Some(includes), None) if includes.is_empty() => Some(SourceFilter::Everything),
            (includes, excludes) => Some(SourceFilter::Paths {
                includes: includes.unwrap_or_default(),
                excludes: excludes.unwrap_or_default(),
            }),
        }
    }

    /// Accepts parameters that cannot change an answer.
    pub(crate) fn ignore(&mut self, names: &[&'static str]) {
        self.known.extend(names);
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        let is_unknown = |name: &str| !self.known.contains(&name) && !COMMON.contains(&name);
        let Some((unknown, _)) = self.given.iter().find(|(name, _)| is_unknown(name)) else { return Ok(()) };
        self.known.extend(COMMON);
        self.known.sort_unstable();
        self.known.dedup();
        let known = self.known.join(", ");
        Err(Error::illegal_argument(format!("the parameter [{unknown}] is not supported here; these are: [{known}]")))
    }

    /// The one parameter of a path that takes no others.
    pub(crate) fn only(mut self, name: &'static str) -> Result<String> {
        let text = self.text(name).unwrap_or_default();
        self.finish().map(|()| text)
    }

    /// Also accepts the parameters about waiting for other nodes and copies.
    pub(crate) fn finish_administrative(mut self) -> Result<()> {
        self.ignore(&["cluster_manager_timeout", "local", "master_timeout", "timeout", "wait_for_active_shards"]);
        self.finish()
    }

    fn read<T>(&mut self, name: &'static str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        let refusal = |error| Error::illegal_argument(format!("the parameter [{name}] has a bad value: {error}"));
        self.text(name).map(|text| parse(&text).map_err(refusal)).transpose()
    }
}

impl Names {
    pub(crate) fn is_everything(&self) -> bool {
        self.0.is_empty()
    }

    /// The last pattern that fits decides.
    pub(crate) fn contains(&self, name: &str) -> bool {
        let fitting = self.0.iter().rfind(|pattern| glob_matches(pattern.trim_start_matches('-'), name));
        fitting.map_or(self.is_everything(), |pattern| !pattern.starts_with('-'))
    }

    /// Those that name one thing, which has to exist.
    pub(crate) fn exact(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .map(String::as_str)
            .filter(|name| !name.contains('*') && !name.starts_with('-') && self.contains(name))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Params {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        let mut params = Self::of_query(parts)?;
        let path = RawPathParams::from_request_parts(parts, state).await;
        let path = path.map_err(|error| Error::illegal_argument(error.body_text()))?;
        params.given.extend(path.iter().map(|(name, value)| (name.to_owned(), value.to_owned())));
        Ok(params)
    }
}
