//! Templates give new indices their settings, mappings and aliases.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use shardfold_model::json::Object;
use shardfold_model::pattern::glob_matches;
use shardfold_model::{Error, ErrorKind, Result};

use crate::{IndexMetadata, IndexSpec, Metadata};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TemplateKind {
    /// `_template`: all that fit apply, in their order, unless a composable one fits.
    Legacy,
    /// `_index_template`: the one of highest priority applies.
    Composable,
    /// `_component_template`: a part of composable ones.
    Component,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Template {
    pub index_patterns: Vec<String>,
    /// The `order` or `priority`.
    pub rank: Option<i64>,
    pub composed_of: Vec<String>,
    pub spec: IndexSpec,
    pub version: Option<i64>,
    pub meta: Option<Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Templates {
    legacy: BTreeMap<String, Template>,
    composable: BTreeMap<String, Template>,
    component: BTreeMap<String, Template>,
}

impl TemplateKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Legacy => "template",
            Self::Composable => "index template",
            Self::Component => "component template",
        }
    }
}

impl Template {
    pub fn parse(kind: TemplateKind, json: &Value) -> Result<Self> {
        let mut body = Object::new(kind.name(), json)?;
        let mut template = Self { version: body.optional("version")?, ..Self::default() };
        if kind != TemplateKind::Component {
            template.index_patterns = body.required("index_patterns")?;
            if template.index_patterns.is_empty() {
                return Err(Error::new(ErrorKind::Validation, "[index_patterns] must not be empty"));
            }
        }
        if kind == TemplateKind::Composable {
            template.rank = body.optional::<u32>("priority")?.map(i64::from);
            template.composed_of = body.or("composed_of", Vec::new())?;
        }
        if kind == TemplateKind::Legacy {
            template.rank = body.optional("order")?;
            template.spec = IndexSpec::parse(&mut body)?;
        } else {
            template.meta = body.optional::<&Value>("_meta")?.cloned();
            if let Some(spec) = body.optional("template")? {
                let mut spec = Object::new("template", spec)?;
                template.spec = IndexSpec::parse(&mut spec)?;
                spec.finish()?;
            }
        }
        body.finish()?;
        Ok(template)
    }

    fn fits(&self, index: &str) -> bool {
        self.index_patterns.iter().any(|pattern| glob_matches(pattern, index))
    }

    fn rank(&self) -> i64 {
        self.rank.unwrap_or(0)
    }

    /// Whether some index name fits both. A pattern read as a name stands for its own shortest matches.
    fn overlaps(&self, other: &Self) -> bool {
        let covers = |a: &Self, b: &Self| b.index_patterns.iter().any(|pattern| a.fits(&pattern.replace('*', "")));
        covers(self, other) || covers(other, self)
    }
}

impl Metadata {
    pub fn templates(&self, kind: TemplateKind) -> &BTreeMap<String, Template> {
        match kind {
            TemplateKind::Legacy => &self.templates.legacy,
            TemplateKind::Composable => &self.templates.composable,
            TemplateKind::Component => &self.templates.component,
        }
    }

    /// Refuses a template that would make the creation of an index fail or be ambiguous.
    pub fn put_template(&mut self, kind: TemplateKind, name: &str, template: Template) -> Result<()> {
        if name.starts_with('_') || name.contains([' ', ',', '#', '*']) {
            let reason = format!("the name [{name}] must not start with '_' or contain a space, ',', '#' or '*'");
            return Err(Error::illegal_argument(reason));
        }
        if kind == TemplateKind::Composable {
            let is_rival = |other: &Template| other.rank() == template.rank() && other.overlaps(&template);
            if let Some((rival, _)) = self.templates(kind).iter().find(|(n, other)| *n != name && is_rival(other)) {
                return Err(Error::illegal_argument(format!(
                    "index template [{name}] fits the same indices as [{rival}]; give one of them a higher [priority]"
                )));
            }
        }
        self.templates_mut(kind).insert(name.to_owned(), template.clone());
        let users = self.templates.users_of(name).filter(|_| kind == TemplateKind::Component).map(|(_, user)| user);
        for affected in users.chain([&template]) {
            IndexMetadata::new(name, &self.templates.layers_of(affected)?)?;
        }
        Ok(())
    }

    pub fn delete_templates(&mut self, kind: TemplateKind, pattern: &str) -> Result<()> {
        let names: Vec<String> = self.templates(kind).keys().filter(|n| glob_matches(pattern, n)).cloned().collect();
        if names.is_empty() && pattern != "*" {
            return Err(Error::new(ErrorKind::TemplateMissing, format!("{} [{pattern}] missing", kind.name())));
        }
        for name in names {
            if let Some((user, _)) = self.templates.users_of(&name).find(|_| kind == TemplateKind::Component) {
                let reason = format!("component template [{name}] is still used by index template [{user}]");
                return Err(Error::illegal_argument(reason));
            }
            self.templates_mut(kind).remove(&name);
        }
        Ok(())
    }

    pub(crate) fn templates_mut(&mut self, kind: TemplateKind) -> &mut BTreeMap<String, Template> {
        let templates = Arc::make_mut(&mut self.templates);
        match kind {
            TemplateKind::Legacy => &mut templates.legacy,
            TemplateKind::Composable => &mut templates.composable,
            TemplateKind::Component => &mut templates.component,
        }
    }
}

impl Templates {
    /// What the templates that fit `index` ask of it, weakest first.
    pub(crate) fn layers_for(&self, index: &str) -> Result<Vec<&IndexSpec>> {
        if let Some(best) = self.composable.values().filter(|t| t.fits(index)).max_by_key(|t| t.rank()) {
            return self.layers_of(best);
        }
        let mut fitting: Vec<&Template> = self.legacy.values().filter(|template| template.fits(index)).collect();
        fitting.sort_by_key(|template| template.rank());
        Ok(fitting.into_iter().map(|template| &template.spec).collect())
    }

    fn layers_of<'a>(&'a self, template: &'a Template) -> Result<Vec<&'a IndexSpec>> {
        let component = |name| {
            let missing =
                || Error::illegal_argument(format!("component template [{name}] does not exist; put it first"));
            self.component.get(name).map(|component| &component.spec).ok_or_else(missing)
        };
        template.composed_of.iter().map(component).chain([Ok(&template.spec)]).collect()
    }

    fn users_of(&self, component: &str) -> impl Iterator<Item = (&String, &Template)> {
        self.composable.iter().filter(move |(_, template)| template.composed_of.iter().any(|name| name == component))
    }
}
