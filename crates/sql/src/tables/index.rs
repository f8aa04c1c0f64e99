//! Some indices as one table, with a row for each document.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field as ArrowField, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;
use serde_json::Value;
use shardfold_cluster::Target;
use shardfold_model::mapping::{Field, FieldType, Mapping};

use super::{Kind, Table, TableColumn, scan};
use crate::dialect::DATETIME;
use crate::error::{Fallible, refusal};
use crate::pushdown::{all_of, condition};
use crate::query::Context;
use crate::syntax::Mentions;

#[derive(Debug, Clone)]
pub struct IndexTable {
    pub context: Arc<Context>,
    pub name: String,
    pub targets: Arc<[Target]>,
    pub columns: Arc<[TableColumn]>,
    pub schema: Arc<DFSchema>,
    /// The query that all its documents match.
    pub scope: Option<Value>,
}

impl IndexTable {
    pub fn new(context: &Arc<Context>, name: &str, targets: Vec<Target>, columns: Vec<TableColumn>) -> Fallible<Self> {
        let field = |column: &TableColumn| ArrowField::new(&column.name, column.kind.data_type(&context.clock), true);
        let schema = DFSchema::try_from(Schema::new(columns.iter().map(field).collect_vec()))?.into();
        let (targets, columns) = (targets.into(), columns.into());
        Ok(Self { context: context.clone(), name: name.to_owned(), targets, columns, schema, scope: None })
    }

    /// Multi-fields, aliases, `_id`, `_index` and `datetime` are columns only if the query mentions them.
    pub fn of_indices(
        context: &Arc<Context>,
        name: &str,
        targets: Vec<Target>,
        mentions: &Mentions,
    ) -> Fallible<Table> {
        let (mut plain, mut extra) = (BTreeMap::new(), BTreeMap::new());
        for mapping in mappings(&targets) {
            let own = mapping.fields().map(|field| (field.path.as_str(), field));
            for (name, field) in own.chain(mapping.aliases()).filter(|(_, field)| is_column(field)) {
                let parent = name.rsplit_once('.').and_then(|(parent, _)| mapping.definition_of(parent));
                let is_multi_field = parent.is_some_and(|json| json.get("fields").is_some());
                let columns = if is_multi_field || name != field.path { &mut extra } else { &mut plain };
                add(columns, TableColumn::of_field(name, field));
            }
        }
        ["_id", "_index"].into_iter().for_each(|name| add(&mut extra, TableColumn::new(name, Kind::Label)));
        let time_field = time_field(&targets).filter(|_| !plain.contains_key(DATETIME));
        if let Some(column) = time_field.as_ref().and_then(|field| plain.get(field)) {
            extra
                .entry(DATETIME.to_owned())
                .or_insert_with(|| TableColumn { name: DATETIME.to_owned(), ..column.clone() });
        }

        let (mentioned, is_only_shown, mut hidden) = (mentions.all(), mentions.only_shown(), Vec::new());
        for (name, column) in extra {
            if !plain.contains_key(&name) {
                if !mentioned.contains(&name.to_ascii_lowercase()) {
                    continue;
                }
                hidden.push(name);
            }
            add(&mut plain, column);
        }
        let shown = |column: TableColumn| TableColumn { shows_lists: is_only_shown(&column.name), ..column };
        let table = Self::new(context, name, targets, plain.into_values().map(shown).collect())?;
        Ok(Table { hidden, time_field, ..Table::new(table) })
    }

    pub fn column(&self, name: &str) -> Option<&TableColumn> {
        self.schema.index_of_column_by_name(None, name).map(|place| &self.columns[place])
    }

    /// As each index that has it defines it.
    pub fn fields_of<'a>(&'a self, column: &'a TableColumn) -> impl Iterator<Item = &'a Field> {
        mappings(&self.targets).filter_map(|mapping| mapping.field(&column.field))
    }

    /// For a condition that was found fit to push down.
    pub fn query_of(&self, expr: &Expr) -> Fallible<Value> {
        condition(self, expr).ok_or_else(|| refusal(format!("cannot push down [{expr}]")))
    }
}

fn mappings(targets: &[Target]) -> impl Iterator<Item = &Mapping> {
    targets.iter().map(|target| &*target.index.definition.mapping)
}

fn is_column(field: &Field) -> bool {
    field.nested_path.is_none() && field.field_type != FieldType::Sketch
}

fn add(columns: &mut BTreeMap<String, TableColumn>, column: TableColumn) {
    match columns.get_mut(&column.name) {
        Some(known) => known.widen(&column),
        None => _ = columns.insert(column.name.clone(), column),
    }
}

/// If the indices that have one agree on it.
fn time_field(targets: &[Target]) -> Option<String> {
    targets.iter().filter_map(|target| target.index.definition.time_field.clone()).all_equal_value().ok()
}

#[async_trait]
impl TableProvider for IndexTable {
    fn schema(&self) -> SchemaRef {
        self.schema.inner().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, conditions: &[&Expr]) -> Fallible<Vec<TableProviderFilterPushDown>> {
        let support = |expr: &&Expr| match self.context.pushes_down && condition(self, expr).is_some() {
            true => TableProviderFilterPushDown::Exact,
            false => TableProviderFilterPushDown::Unsupported,
        };
        Ok(conditions.iter().map(support).collect())
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&[usize]>,
        conditions: &[Expr],
        limit: Option<usize>,
    ) -> Fallible<Arc<dyn ExecutionPlan>> {
        let places = projection.map_or_else(|| (0..self.columns.len()).collect(), <[_]>::to_vec);
        let queries = self.scope.clone().map(Ok).into_iter().chain(conditions.iter().map(|expr| self.query_of(expr)));
        scan::plan(self, &places, all_of(queries.collect::<Fallible<_>>()?), limit)
    }
}
