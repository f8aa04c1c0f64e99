//! Checks mapping JSON and merges it into a definition.
//!
//! A definition has no defaults, and dotted names only in flat objects. It keeps fields in the order of their
//! declaration, and gives plain objects no `type`.

use serde_json::{Map, Value, json};

use super::{child_path, layout, mapper_error, options};
use crate::json::{FromJson, Object, excerpt};
use crate::{Error, Result};

const MAX_MULTI_FIELD_DEPTH: usize = 3;
/// For `_meta` and dynamic templates, which are kept as they are given and must be readable once saved.
const MAX_VERBATIM_DEPTH: usize = 50;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum OnConflict {
    Refuse,
    Replace,
}

pub(super) fn merge(
    root: &mut Map<String, Value>,
    addition: &Value,
    on_conflict: OnConflict,
    depth_limit: usize,
) -> Result<()> {
    Merger { on_conflict, depth_limit }.root(root, addition).map_err(|error| match error.kind {
        crate::ErrorKind::Parsing => mapper_error(error.reason),
        _ => error,
    })
}

/// As `GET _mapping` shows it: fields in the order of their names, and a type on objects without any.
pub(super) fn presented(definition: &Map<String, Value>) -> Value {
    let mut shown = definition.clone();
    for key in ["properties", "fields"] {
        let Some(Value::Object(children)) = shown.get_mut(key) else { continue };
        children.sort_keys();
        for child in children.values_mut() {
            let Value::Object(options) = child else { continue };
            if !options.contains_key("type") && !options.contains_key("properties") {
                options.shift_insert(0, "type".to_owned(), "object".into());
            }
            *child = presented(options);
        }
    }
    Value::Object(shown)
}

/// The type of a checked definition.
pub(super) fn type_of(definition: &Map<String, Value>) -> &str {
    definition.get("type").and_then(Value::as_str).unwrap_or("object")
}

/// Whether an object has `subobjects: false`.
pub(super) fn is_flat(object: &Map<String, Value>) -> bool {
    object.contains_key("subobjects")
}

/// The name in `object` that `path` starts with, and the rest of the path.
fn first_step<'a>(object: &Map<String, Value>, path: &'a str) -> (&'a str, Option<&'a str>) {
    path.split_once('.').filter(|_| !is_flat(object)).map_or((path, None), |(name, rest)| (name, Some(rest)))
}

/// The definition of the field or multi-field at `path` below `parent`.
pub(super) fn find<'a>(parent: &'a Map<String, Value>, path: &str) -> Option<&'a Value> {
    let children = parent.get("properties").or(parent.get("fields"))?;
    children.get(path).or_else(|| {
        path.match_indices('.').find_map(|(dot, _)| find(children.get(&path[..dot])?.as_object()?, &path[dot + 1..]))
    })
}

struct Merger {
    on_conflict: OnConflict,
    depth_limit: usize,
}

impl Merger {
    fn root(&self, root: &mut Map<String, Value>, addition: &Value) -> Result<()> {
        if addition.get("_doc").is_some() {
            return Err(Error::illegal_argument("Types cannot be provided in put mapping requests"));
        }
        if let Some(key) =
            ["_meta", "dynamic_templates"].into_iter().find(|key| nesting(&addition[key]) > MAX_VERBATIM_DEPTH)
        {
            return Err(mapper_error(format!("[{key}] may nest at most [{MAX_VERBATIM_DEPTH}] levels deep")));
        }
        let mut given = Object::new("mappings", addition)?;
        given.ignore(&["_field_names"]);
        for key in ["date_detection", "numeric_detection"] {
            set(root, key, given.optional::<bool>(key)?);
        }
        set(root, "dynamic_date_formats", given.optional::<Vec<&str>>("dynamic_date_formats")?);
        if let Some(meta) = given.optional::<&Map<_, _>>("_meta")? {
            let merged = section(root, "_meta");
            if self.on_conflict == OnConflict::Refuse {
                merged.clear();
            }
            merged.extend(meta.clone());
        }
        if let Some(templates) = given.optional::<Vec<&Value>>("dynamic_templates")? {
            self.dynamic_templates(root, &templates);
        }
        self.switch(root, &mut given, "_routing", "required", true)?;
        self.switch(root, &mut given, "_source", "enabled", false)?;
        let is_new = !root.contains_key("properties");
        self.object(root, given, "", 0, is_new)
    }

    fn dynamic_templates(&self, root: &mut Map<String, Value>, added: &[&Value]) {
        let name = |template: &Value| template.as_object().and_then(|entries| entries.keys().next().cloned());
        let kept = root.get("dynamic_templates").and_then(Value::as_array);
        let mut templates = kept.filter(|_| self.on_conflict == OnConflict::Replace).cloned().unwrap_or_default();
        let inherited = templates.len();
        for &template in added {
            match templates[..inherited].iter_mut().find(|old| name(old) == name(template)) {
                Some(old) => *old = template.clone(),
                None => templates.push(template.clone()),
            }
        }
        set(root, "dynamic_templates", Some(templates));
    }

    /// A section such as `"_routing": {"required": true}`, which a definition has only with its `unusual` value.
    fn switch(
        &self,
        root: &mut Map<String, Value>,
        given: &mut Object,
        name: &'static str,
        option: &'static str,
        unusual: bool,
    ) -> Result<()> {
        let Some(value) = given.optional::<&Value>(name)? else { return Ok(()) };
        let mut options = Object::new(name, value)?;
        let is_unusual = options.or(option, !unusual)? == unusual;
        options.finish()?;
        if is_unusual != root.contains_key(name)
            && root.contains_key("properties")
            && self.on_conflict == OnConflict::Refuse
        {
            return Err(Error::illegal_argument(format!(
                "Cannot update parameter [{option}] of [{name}]; load a new index"
            )));
        }
        root.shift_remove(name);
        set(root, name, is_unusual.then(|| json!({option: unusual})));
        Ok(())
    }

    fn object(
        &self,
        object: &mut Map<String, Value>,
        mut given: Object,
        path: &str,
        depth: usize,
        is_new: bool,
    ) -> Result<()> {
        if let Some(dynamic) = given.optional::<String>("dynamic")? {
            let dynamic = dynamic.to_ascii_lowercase();
            if !matches!(dynamic.as_str(), "true" | "false" | "strict") {
                return Err(mapper_error(format!("[dynamic] must be [true], [false] or [strict], not [{dynamic}]")));
            }
            set(object, "dynamic", Some(dynamic));
        }
        if let Some(enabled) = given.optional::<bool>("enabled")? {
            if enabled == object.contains_key("enabled") && !is_new && self.on_conflict == OnConflict::Refuse {
                let name = given.name();
                return Err(Error::illegal_argument(format!("the [enabled] parameter can't be updated for [{name}]")));
            }
            object.shift_remove("enabled");
            set(object, "enabled", (!enabled).then_some(false));
        }
        if let Some(subobjects) = given.optional::<bool>("subobjects")?.filter(|given| *given == is_flat(object)) {
            if object.contains_key("properties") {
                let name = given.name();
                return Err(Error::illegal_argument(format!("[subobjects] can't be updated once [{name}] has fields")));
            }
            object.shift_remove("subobjects");
            set(object, "subobjects", (!subobjects).then_some(false));
        }
        let properties = given.optional::<&Map<_, _>>("properties")?;
        given.finish()?;
        for (name, definition) in properties.into_iter().flatten() {
            self.property(object, path, name, definition, depth + 1)?;
        }
        Ok(())
    }

    fn property(
        &self,
        parent: &mut Map<String, Value>,
        parent_path: &str,
        name: &str,
        given: &Value,
        depth: usize,
    ) -> Result<()> {
        let (name, inner) = first_step(parent, name);
        let path = child_path(parent_path, name);
        check_name(name, &path)?;
        let type_name = match inner {
            Some(_) => None,
            None => Object::new(&path, given)?.optional::<&str>("type")?,
        };
        if is_flat(parent) && matches!(type_name, None | Some("object" | "nested")) {
            return Err(mapper_error(format!(
                "[{path}] cannot be an object, since its parent has [subobjects: false]"
            )));
        }
        let siblings = section(parent, "properties");
        let Some(wanted) = self.make_room(siblings, name, &path, type_name)? else {
            return self.leaf(section(siblings, name), &path, given, 0);
        };
        if depth >= self.depth_limit {
            return Err(Error::illegal_argument(format!(
                "Limit of mapping depth [{}] has been exceeded due to object field [{path}]; flatten it, or map an \
                 object above it with [enabled: false]",
                self.depth_limit
            )));
        }
        let is_new = !siblings.contains_key(name);
        let object = section(siblings, name);
        set(object, "type", (wanted == "nested").then_some("nested"));
        if let Some(inner) = inner {
            return self.property(object, &path, inner, given, depth + 1);
        }
        let mut options = Object::new(&path, given)?;
        options.ignore(&["type"]);
        for key in ["include_in_parent", "include_in_root"] {
            if options.or(key, false)? {
                return Err(mapper_error(format!("[{key}] on [{path}] is not supported; use [copy_to] on its fields")));
            }
        }
        self.object(object, options, &path, depth, is_new)
    }

    /// Deals with a field of the same name and another type. Gives the type wanted if it is that of an object.
    fn make_room<'a>(
        &self,
        siblings: &mut Map<String, Value>,
        name: &str,
        path: &str,
        type_name: Option<&'a str>,
    ) -> Result<Option<&'a str>> {
        let existing = siblings.get(name).and_then(Value::as_object).map(type_of);
        let wanted = type_name.unwrap_or(if existing == Some("nested") { "nested" } else { "object" });
        match (existing.filter(|existing| *existing != wanted), self.on_conflict) {
            (None, _) => {}
            (Some(_), OnConflict::Replace) => drop(siblings.shift_remove(name)),
            (Some(existing), OnConflict::Refuse) => {
                return Err(Error::illegal_argument(format!(
                    "mapper [{path}] cannot be changed from type [{existing}] to [{wanted}]; add a new field or load a \
                     new index"
                )));
            }
        }
        Ok(Some(wanted).filter(|wanted| matches!(*wanted, "object" | "nested")))
    }

    fn leaf(&self, leaf: &mut Map<String, Value>, path: &str, given: &Value, depth: usize) -> Result<()> {
        let mut reader = Object::new(path, given)?;
        let checked =
            options::checked(path, reader.required("type")?, <&Map<_, _>>::from_json(given).unwrap_or(&Map::new()))?;
        let mut old = std::mem::replace(leaf, checked);
        if !old.is_empty() && self.on_conflict == OnConflict::Refuse {
            options::check_update(path, &old, leaf)?;
            set(leaf, "fields", old.shift_remove("fields"));
        }
        for (name, multi_field) in reader.optional::<&Map<_, _>>("fields")?.into_iter().flatten() {
            let path = child_path(path, name);
            check_name(name, &path)?;
            if depth == MAX_MULTI_FIELD_DEPTH {
                return Err(mapper_error(format!("multi-fields may nest at most [{depth}] deep, unlike [{path}]")));
            }
            let type_name = Object::new(&path, multi_field)?.required::<&str>("type")?;
            if name.contains('.')
                || matches!(type_name, "object" | "nested" | "alias" | "join" | "sketch")
                || multi_field.get("copy_to").is_some()
            {
                return Err(mapper_error(format!(
                    "the multi-field [{path}] needs a name without dots, the type of a plain value and no [copy_to], \
                     but is {}",
                    excerpt(multi_field)
                )));
            }
            let siblings = section(leaf, "fields");
            self.make_room(siblings, name, &path, Some(type_name))?;
            self.leaf(section(siblings, name), &path, multi_field, depth + 1)?;
        }
        Ok(())
    }
}

fn check_name(name: &str, path: &str) -> Result<()> {
    if name.trim().is_empty() || name.contains('\0') {
        return Err(Error::illegal_argument(format!(
            "a field name cannot be empty or hold a NUL character, as in [{path}]"
        )));
    }
    if layout::is_reserved(path) {
        return Err(mapper_error(format!("Field [{path}] is a metadata field and cannot be mapped; rename it")));
    }
    Ok(())
}

fn nesting(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(nesting).max().unwrap_or(0),
        Value::Object(entries) => 1 + entries.values().map(nesting).max().unwrap_or(0),
        _ => 0,
    }
}

fn set(object: &mut Map<String, Value>, key: &str, value: Option<impl Into<Value>>) {
    object.extend(value.map(|value| (key.to_owned(), value.into())));
}

/// The object under `key`, added if it is missing.
fn section<'a>(parent: &'a mut Map<String, Value>, key: &str) -> &'a mut Map<String, Value> {
    let section = parent.entry(key).or_insert_with(|| Value::Object(Map::new()));
    section.as_object_mut().expect("a definition has only objects under these keys")
}

/// The properties of `object` that lie on `paths`.
pub(super) fn pruned(object: &Map<String, Value>, paths: &[&str]) -> Map<String, Value> {
    let prune = |(name, property): (&String, &Value)| {
        let rests = paths.iter().filter_map(|path| path.strip_prefix(name));
        let below: Vec<&str> =
            rests.filter_map(|rest| rest.strip_prefix('.').or(rest.is_empty().then_some(""))).collect();
        let mut property = property.as_object().filter(|_| !below.is_empty())?.clone();
        property.remove("copy_to");
        if property.contains_key("properties") {
            property.insert("properties".to_owned(), pruned(&property, &below).into());
        }
        Some((name.clone(), property.into()))
    };
    object.get("properties").and_then(Value::as_object).into_iter().flatten().filter_map(prune).collect()
}
