//! The options of a restore.

use regex_automata::meta::Regex;
use serde_json::Value;
use shardfold_cluster::{IndexMetadata, IndexSettings, SavedIndex};
use shardfold_model::json::Object;
use shardfold_model::{Error, Result};

use crate::selection::Selection;

const MAX_RENAME_BYTES: usize = 1024;

pub struct RestoreRequest {
    pub(super) selection: Selection,
    pub(super) include_global_state: bool,
    /// Restore an index even if some of its shards are missing, which then start empty.
    pub(super) partial: bool,
    include_aliases: bool,
    index_names: Renaming,
    alias_names: Renaming,
    index_settings: IndexSettings,
    ignored_settings: Vec<String>,
}

struct Renaming(Option<(Regex, String)>);

impl RestoreRequest {
    pub fn parse(json: &Value) -> Result<Self> {
        let mut body = Object::new("restore", json)?;
        let ignored = body.or::<Vec<&str>>("ignore_index_settings", Vec::new())?;
        let request = Self {
            selection: Selection::parse(&mut body)?,
            include_global_state: body.or("include_global_state", false)?,
            partial: body.or("partial", false)?,
            include_aliases: body.or("include_aliases", true)?,
            index_names: Renaming::parse(&mut body, "rename_pattern", "rename_replacement")?,
            alias_names: Renaming::parse(&mut body, "rename_alias_pattern", "rename_alias_replacement")?,
            index_settings: body.optional("index_settings")?.map(IndexSettings::parse).transpose()?.unwrap_or_default(),
            ignored_settings: ignored.iter().flat_map(|list| list.split(',')).map(|key| key.trim().into()).collect(),
        };
        body.choice("storage_type", &[("local", ())])?;
        body.finish()?;
        Ok(request)
    }

    /// The index as this request wants it.
    pub(super) fn revive(&self, saved: &SavedIndex) -> Result<IndexMetadata> {
        let mut index = saved.revive(&self.index_names.apply(&saved.definition.name));
        index.reset_settings(&self.ignored_settings)?;
        index.change_settings(&self.index_settings)?;
        let aliases = std::mem::take(&mut index.aliases).into_iter().filter(|_| self.include_aliases);
        index.aliases = aliases.map(|(name, alias)| (self.alias_names.apply(&name), alias)).collect();
        Ok(index)
    }
}

impl Renaming {
    fn parse(body: &mut Object, pattern_key: &'static str, replacement_key: &'static str) -> Result<Self> {
        match (body.optional::<&str>(pattern_key)?, body.optional::<&str>(replacement_key)?) {
            (None, None) => Ok(Self(None)),
            (Some(pattern), Some(replacement)) if pattern.len().max(replacement.len()) <= MAX_RENAME_BYTES => {
                let refusal = |_| Error::illegal_argument(format!("[{pattern_key}] is not a regular expression"));
                let regex = Regex::new(pattern).map_err(refusal)?;
                let template = template(replacement, regex.captures_len()).ok_or_else(|| {
                    Error::illegal_argument(format!("[{replacement_key}] names a group that [{pattern_key}] lacks"))
                })?;
                Ok(Self(Some((regex, template))))
            }
            _ => Err(Error::illegal_argument(format!(
                "give both [{pattern_key}] and [{replacement_key}], each of at most {MAX_RENAME_BYTES} bytes"
            ))),
        }
    }

    /// Replaces every match.
    fn apply(&self, name: &str) -> String {
        let Some((regex, template)) = &self.0 else { return name.to_owned() };
        let (mut renamed, mut kept_from) = (String::new(), 0);
        for captures in regex.captures_iter(name) {
            let Some(matched) = captures.get_match() else { continue };
            renamed.push_str(&name[kept_from..matched.start()]);
            captures.interpolate_string_into(name, template, &mut renamed);
            kept_from = matched.end();
        }
        renamed + &name[kept_from..]
    }
}

/// Java's replacement as the library spells it. In Java `$1_old` is group 1 and then text, and a number takes as many
/// digits as still name a group.
fn template(replacement: &str, groups: usize) -> Option<String> {
    let (mut template, mut symbols) = (String::new(), replacement.chars().peekable());
    while let Some(symbol) = symbols.next() {
        match symbol {
            '\\' => template += &symbols.next()?.to_string().replace('$', "$$"),
            '$' if symbols.peek() != Some(&'{') => {
                let mut group = Some(symbols.next()?.to_digit(10)? as usize).filter(|&group| group < groups)?;
                while let Some(longer) = symbols.peek().and_then(|next| Some(group * 10 + next.to_digit(10)? as usize))
                    && longer < groups
                {
                    group = longer;
                    symbols.next();
                }
                template += &format!("${{{group}}}");
            }
            _ => template.push(symbol),
        }
    }
    Some(template)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn renamed(pattern: &str, replacement: &str, name: &str) -> Result<String> {
        let json = json!({"p": pattern, "r": replacement});
        Ok(Renaming::parse(&mut Object::new("restore", &json)?, "p", "r")?.apply(name))
    }

    #[test]
    fn a_replacement_means_what_it_does_in_java() {
        assert_eq!(renamed("(.+)", "$1_old", "logs").unwrap(), "logs_old");
        assert_eq!(renamed("(.+)-", "$12", "logs-a").unwrap(), "logs2a");
        assert_eq!(renamed("(?<day>\\d+)", "d${day}\\$", "a1b22").unwrap(), "ad1$bd22$");
        assert_eq!(renamed("^x", "$0y", "logs").unwrap(), "logs");
        assert!(renamed("(a)", "$2", "a").is_err() && renamed("(", "a", "a").is_err());
    }
}
