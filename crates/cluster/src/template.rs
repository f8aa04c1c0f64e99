//! Templates give new indices their settings, mappings and aliases.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use shardfold_model::json::Object;
use shardfold_model::pattern::glob_matches;
use shardfold_model::{Error, ErrorKind, Result};

use crate::{IndexSpec, Metadata};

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
            self.templates.compose(affected)?.mapping()?;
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

    fn templates_mut(&mut self, kind: TemplateKind) -> &mut BTreeMap<String, Template> {
        let templates = Arc::make_mut(&mut self.templates);
        match kind {
            TemplateKind::Legacy => &mut templates.legacy,
            TemplateKind::Composable => &mut templates.composable,
            TemplateKind::Component => &mut templates.component,
        }
    }
}

impl Templates {
    /// `request` on top of the templates that fit `index`.
    pub(crate) fn apply(&self, index: &str, request: &IndexSpec) -> Result<IndexSpec> {
        let mut spec = IndexSpec::default();
        if let Some(best) = self.composable.values().filter(|t| t.fits(index)).max_by_key(|t| t.rank()) {
            spec = self.compose(best)?;
        } else {
            let mut fitting: Vec<&Template> = self.legacy.values().filter(|template| template.fits(index)).collect();
            fitting.sort_by_key(|template| template.rank());
            fitting.iter().for_each(|template| overlay(&mut spec, &template.spec));
        }
        overlay(&mut spec, request);
        Ok(spec)
    }

    fn compose(&self, template: &Template) -> Result<IndexSpec> {
        let mut spec = IndexSpec::default();
        for name in &template.composed_of {
            let missing = || Error::illegal_argument(format!("component template [{name}] does not exist; put it first"));
            overlay(&mut spec, &self.component.get(name).ok_or_else(missing)?.spec);
        }
        overlay(&mut spec, &template.spec);
        Ok(spec)
    }

    fn users_of(&self, component: &str) -> impl Iterator<Item = (&String, &Template)> {
        self.composable.iter().filter(move |(_, template)| template.composed_of.iter().any(|name| name == component))
    }
}

fn overlay(base: &mut IndexSpec, top: &IndexSpec) {
    base.settings.overlay(&top.settings);
    base.aliases.extend(top.aliases.clone());
    overlay_object(&mut base.mappings, &top.mappings);
}

/// Objects merge, while a later definition of a field or of a dynamic template replaces the earlier one.
fn overlay_object(base: &mut Map<String, Value>, top: &Map<String, Value>) {
    for (key, value) in top {
        match (key.as_str(), base.get_mut(key), value) {
            ("properties", Some(Value::Object(fields)), Value::Object(more)) => overlay_fields(fields, more),
            ("_meta", Some(Value::Object(meta)), Value::Object(more)) => meta.extend(more.clone()),
            ("dynamic_templates", Some(Value::Array(rules)), Value::Array(more)) => {
                let name = |rule: &Value| rule.as_object().and_then(|rule| rule.keys().next().cloned());
                rules.retain(|rule| more.iter().all(|newer| name(newer) != name(rule)));
                rules.splice(..0, more.iter().cloned());
            }
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}

fn overlay_fields(base: &mut Map<String, Value>, top: &Map<String, Value>) {
    let is_object = |field: &Map<_, Value>| field.get("type").is_none_or(|kind| kind == "object" || kind == "nested");
    for (name, field) in top {
        match (base.get_mut(name), field) {
            (Some(Value::Object(old)), Value::Object(new)) if is_object(old) && is_object(new) => {
                overlay_object(old, new);
            }
            _ => drop(base.insert(name.clone(), field.clone())),
        }
    }
}
