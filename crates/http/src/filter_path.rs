//! The `filter_path` parameter: which parts of an answer come back.

use shardfold_model::pattern::glob_matches;
use shardfold_model::verbatim::Verbatim;
use shardfold_model::{Error, Result};

const MAX_SEGMENTS: usize = 256;
const ANY_DEPTH: &str = "**";

/// Each path is a list of patterns for successive keys; arrays are passed through.
pub(crate) struct FilterPath {
    includes: Vec<Vec<String>>,
    excludes: Vec<Vec<String>>,
}

/// What is left to match of a path.
type Rest<'a> = &'a [String];

impl FilterPath {
    pub(crate) fn parse(paths: &[String]) -> Result<Option<Self>> {
        let mut filter = Self { includes: Vec::new(), excludes: Vec::new() };
        for path in paths {
            match path.strip_prefix('-') {
                Some(excluded) => filter.excludes.push(segments(excluded)),
                None => filter.includes.push(segments(path)),
            }
        }
        match filter.includes.iter().chain(&filter.excludes).map(Vec::len).sum() {
            0 => Ok(None),
            1..=MAX_SEGMENTS => Ok(Some(filter)),
            _ => Err(Error::illegal_argument(format!("[filter_path] may name at most {MAX_SEGMENTS} keys"))),
        }
    }

    pub(crate) fn apply(&self, answer: &mut Verbatim) {
        for (paths, keep_matches) in [(&self.excludes, false), (&self.includes, true)] {
            if !paths.is_empty() {
                prune(answer, &paths.iter().map(Vec::as_slice).collect::<Vec<_>>(), keep_matches);
            }
        }
    }
}

/// Splits at dots, except those after a backslash.
fn segments(path: &str) -> Vec<String> {
    let mut segments = Vec::<String>::new();
    for part in path.split('.') {
        match segments.last_mut() {
            Some(last) if last.ends_with('\\') => last.replace_range(last.len() - 1.., &format!(".{part}")),
            Some(last) if last == ANY_DEPTH && part == ANY_DEPTH => {}
            _ => segments.push(part.to_owned()),
        }
    }
    segments
}

/// Returns whether to keep `value`. What is emptied goes too.
fn prune(value: &mut Verbatim, paths: &[Rest], keep_matches: bool) -> bool {
    if paths.iter().any(|rest| rest.is_empty()) {
        return keep_matches;
    }
    match value {
        _ if paths.is_empty() => !keep_matches,
        Verbatim::Object(members) if !members.is_empty() => {
            members.retain_mut(|(key, member)| prune(member, &after(paths, key), keep_matches));
            !members.is_empty()
        }
        Verbatim::Array(items) if !items.is_empty() => {
            items.retain_mut(|item| prune(item, paths, keep_matches));
            !items.is_empty()
        }
        _ => !keep_matches,
    }
}

fn after<'a>(paths: &[Rest<'a>], key: &str) -> Vec<Rest<'a>> {
    let mut next = Vec::new();
    for &path in paths {
        let rest = match path {
            [first, _, ..] if first == ANY_DEPTH => {
                next.push(path);
                &path[1..]
            }
            _ => path,
        };
        next.extend(rest.split_first().filter(|(pattern, _)| glob_matches(pattern, key)).map(|(_, rest)| rest));
    }
    // Several `**` reach the same rest in many ways.
    next.sort_unstable();
    next.dedup();
    next
}
