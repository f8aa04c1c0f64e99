//! A definition compiled for look-ups: by path for searches, and key by key for documents.

use std::collections::BTreeMap;
use std::ops::Range;

use hashbrown::HashMap;
use serde_json::{Map, Value};

use super::definition::{is_flat, type_of};
use super::{Field, FieldType, MappingSettings, child_path, mapper_error};
use crate::Result;
use crate::json::FromJson;

const METADATA_FIELDS: &[&str] = &[
    crate::index::ARRIVAL_FIELD,
    "_data_stream_timestamp",
    "_field_names",
    "_id",
    "_ignored",
    "_index",
    "_nested_path",
    "_primary_term",
    "_routing",
    "_seq_no",
    "_source",
    "_version",
];

#[derive(Debug, Clone)]
pub(crate) struct Layout {
    pub root: Scope,
    /// In declared order after the internal fields, each followed by its multi-fields.
    pub fields: Vec<Field>,
    /// The fields that users declared, in the order of their paths.
    pub mapped: Vec<usize>,
    /// Whether each is nested.
    pub objects: BTreeMap<String, bool>,
    pub aliases: BTreeMap<String, String>,
    pub join: Option<Join>,
    by_path: HashMap<String, usize>,
}

/// An object, and what each of its keys means.
#[derive(Debug, Clone, Default)]
pub(crate) struct Scope {
    pub path: String,
    pub nested: bool,
    pub disabled: bool,
    /// Whether a dot in a key is part of a name.
    pub flat: bool,
    pub dynamic: Dynamic,
    /// Each with a number of its own, below the number of children.
    pub children: HashMap<Box<str>, (usize, Node)>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Dynamic {
    #[default]
    Add,
    Ignore,
    Refuse,
}

#[derive(Debug, Clone)]
pub(crate) enum Node {
    Leaf(Leaf),
    Object(Scope),
    Join,
    DocCount,
    /// Says what it is instead of a field.
    ReadOnly(&'static str),
}

#[derive(Debug, Clone)]
pub(crate) struct Leaf {
    /// The field and its multi-fields.
    pub fields: Range<usize>,
    pub copy_to: Vec<String>,
}

#[derive(Debug, Clone)]
pub(crate) struct Join {
    pub field: usize,
    relations: Vec<Relation>,
}

#[derive(Debug, Clone)]
pub(crate) struct Relation {
    pub parent: String,
    pub children: Vec<String>,
    /// The field `JOIN#PARENT`.
    pub id_field: usize,
}

pub(super) fn is_reserved(path: &str) -> bool {
    path == "_doc_count" || METADATA_FIELDS.contains(&path)
}

impl Layout {
    pub const DOC_COUNT: usize = 0;
    pub const IGNORED: usize = 1;

    pub fn field(&self, path: &str) -> Option<&Field> {
        self.by_path.get(path).map(|&index| &self.fields[index])
    }

    /// What the limit on fields counts.
    pub fn size(&self) -> usize {
        let relations = self.join.as_ref().map_or(0, |join| join.relations.len());
        self.mapped.len() + self.objects.len() + self.aliases.len() + relations
    }

    pub(super) fn compile(definition: &Map<String, Value>, settings: &MappingSettings) -> Result<Self> {
        let layout = Self {
            root: Scope::default(),
            fields: Vec::new(),
            mapped: Vec::new(),
            objects: BTreeMap::new(),
            aliases: BTreeMap::new(),
            join: None,
            by_path: HashMap::new(),
        };
        let mut compiler = Compiler { layout, settings, copies: Vec::new() };
        compiler.add(Field::new("_doc_count", FieldType::Long))?;
        compiler.add(Field::new("_ignored", FieldType::Keyword))?;
        let mut root = compiler.scope(String::new(), definition, Dynamic::default(), None)?;
        root.add("_doc_count", Node::DocCount);
        for name in METADATA_FIELDS {
            root.add(name, Node::ReadOnly("a metadata field"));
        }
        compiler.check_copies()?;
        compiler.resolve_aliases()?;
        compiler.check_sketch_fields()?;
        let mut layout = Self { root, ..compiler.layout };
        layout.mapped.sort_by_key(|&index| &layout.fields[index].path);
        Ok(layout)
    }

    /// The path of the innermost nested object around `path`, which need not be mapped.
    fn nested_path_of<'a>(&self, path: &'a str) -> Option<&'a str> {
        path.rmatch_indices('.').map(|(dot, _)| &path[..dot]).find(|parent| self.objects.get(*parent) == Some(&true))
    }
}

impl Scope {
    fn add(&mut self, name: &str, node: Node) {
        self.children.insert(name.into(), (self.children.len(), node));
    }
}

impl Join {
    pub fn with_parent(&self, name: &str) -> Option<&Relation> {
        self.relations.iter().find(|relation| relation.parent == name)
    }

    pub fn with_child(&self, name: &str) -> Option<&Relation> {
        self.relations.iter().find(|relation| relation.children.iter().any(|child| child == name))
    }
}

struct Compiler<'a> {
    layout: Layout,
    settings: &'a MappingSettings,
    /// The source and the target of each `copy_to`.
    copies: Vec<(String, String)>,
}

impl Compiler<'_> {
    fn scope(
        &mut self,
        path: String,
        definition: &Map<String, Value>,
        inherited: Dynamic,
        outer_nested_path: Option<&str>,
    ) -> Result<Scope> {
        let dynamic = match definition.get("dynamic").and_then(Value::as_str) {
            Some("true") => Dynamic::Add,
            Some("false") => Dynamic::Ignore,
            Some(_) => Dynamic::Refuse,
            None => inherited,
        };
        let (nested, disabled) = (type_of(definition) == "nested", definition.contains_key("enabled"));
        let mut scope = Scope {
            path: path.clone(),
            nested,
            disabled,
            flat: is_flat(definition),
            dynamic,
            children: HashMap::new(),
        };
        let nested_path = if nested { Some(path.as_str()) } else { outer_nested_path };
        for (name, child) in children(definition, "properties") {
            let path = child_path(&path, name);
            let node = match type_of(child) {
                type_name @ ("object" | "nested") => {
                    self.layout.objects.insert(path.clone(), type_name == "nested");
                    Node::Object(self.scope(path, child, dynamic, nested_path)?)
                }
                "alias" => {
                    let target = child.get("path").and_then(Value::as_str).unwrap_or_default();
                    self.layout.aliases.insert(path, target.to_owned());
                    Node::ReadOnly("a field alias")
                }
                "join" => self.join(&path, child, nested_path)?,
                _ => {
                    let copy_to = child.get("copy_to").and_then(Vec::<String>::from_json).unwrap_or_default();
                    self.copies.extend(copy_to.iter().map(|target| (path.clone(), target.clone())));
                    Node::Leaf(Leaf { fields: self.fields(&path, child, nested_path)?, copy_to })
                }
            };
            scope.add(name, node);
        }
        Ok(scope)
    }

    fn fields(
        &mut self,
        path: &str,
        definition: &Map<String, Value>,
        nested_path: Option<&str>,
    ) -> Result<Range<usize>> {
        let field_type = FieldType::from_name(type_of(definition))
            .ok_or_else(|| mapper_error(format!("the field [{path}] has an unknown type")))?;
        let field = Field::compile(path, field_type, definition, self.settings)?;
        let first = self.add(Field { nested_path: nested_path.map(str::to_owned), ..field })?;
        self.layout.mapped.push(first);
        for (name, multi_field) in children(definition, "fields") {
            self.fields(&child_path(path, name), multi_field, nested_path)?;
        }
        Ok(first..self.layout.fields.len())
    }

    fn join(&mut self, path: &str, definition: &Map<String, Value>, nested_path: Option<&str>) -> Result<Node> {
        if self.layout.join.is_some() || nested_path.is_some() {
            return Err(mapper_error(format!(
                "cannot add the join field [{path}]: an index may have only one, outside nested objects"
            )));
        }
        let mut join = Join { field: self.fields(path, definition, None)?.start, relations: Vec::new() };
        let mut seen = hashbrown::HashSet::new();
        for (parent, children) in definition.get("relations").and_then(Value::as_object).into_iter().flatten() {
            let children = Vec::<String>::from_json(children).unwrap_or_default();
            if let Some(child) = children.iter().find(|&child| child == parent || !seen.insert(child.clone())) {
                return Err(mapper_error(format!(
                    "[{child}] in the join field [{path}] needs one parent, other than itself"
                )));
            }
            let id_field = self.add(Field::new(format!("{path}#{parent}"), FieldType::Keyword))?;
            join.relations.push(Relation { parent: parent.clone(), children, id_field });
        }
        self.layout.join = Some(join);
        Ok(Node::Join)
    }

    fn add(&mut self, field: Field) -> Result<usize> {
        let index = self.layout.fields.len();
        if self.layout.by_path.insert(field.path.clone(), index).is_some() {
            return Err(mapper_error(format!("Field [{}] is defined more than once", field.path)));
        }
        self.layout.fields.push(field);
        Ok(index)
    }

    fn check_copies(&self) -> Result<()> {
        let layout = &self.layout;
        for (source, target) in &self.copies {
            let is_multi_field = target.rsplit_once('.').is_some_and(|(parent, _)| layout.by_path.contains_key(parent));
            let is_join = layout.field(target).is_some_and(|field| field.field_type == FieldType::Join);
            let is_no_field = layout.objects.contains_key(target) || layout.aliases.contains_key(target);
            let in_reach = layout.nested_path_of(target).is_none_or(|nested| source.starts_with(&format!("{nested}.")));
            if is_multi_field || is_join || is_no_field || is_reserved(target) || !in_reach {
                return Err(mapper_error(format!(
                    "Cannot copy from [{source}] to [{target}]: the target must be a plain field, in the same nested \
                     object or one around it"
                )));
            }
        }
        Ok(())
    }

    fn check_sketch_fields(&self) -> Result<()> {
        for field in &self.layout.fields {
            let sketch = field.sketch_field.as_ref().and_then(|path| self.layout.field(path));
            let is_unfit =
                |sketch: &&Field| sketch.field_type != FieldType::Sketch || sketch.nested_path != field.nested_path;
            if let Some(sketch) = sketch.filter(is_unfit) {
                return Err(mapper_error(format!(
                    "[sketch_field] of [{}] names [{}], which must be a sketch in the same nested object",
                    field.path, sketch.path
                )));
            }
        }
        Ok(())
    }

    fn resolve_aliases(&mut self) -> Result<()> {
        let layout = &mut self.layout;
        for (path, target) in &layout.aliases {
            let is_concrete = !layout.aliases.contains_key(target) && !is_reserved(target);
            let index = layout.by_path.get(target).copied();
            let index = index.filter(|_| is_concrete && layout.nested_path_of(path) == layout.nested_path_of(target));
            let index = index.ok_or_else(|| {
                mapper_error(format!(
                    "Invalid [path] value [{target}] for field alias [{path}]: it must be a mapped field, not an alias \
                     or an object, in the same nested object"
                ))
            })?;
            layout.by_path.insert(path.clone(), index);
        }
        Ok(())
    }
}

fn children<'a>(
    definition: &'a Map<String, Value>,
    key: &str,
) -> impl Iterator<Item = (&'a String, &'a Map<String, Value>)> {
    let entries = definition.get(key).and_then(Value::as_object).into_iter().flatten();
    entries.filter_map(|(name, child)| Some((name, child.as_object()?)))
}
