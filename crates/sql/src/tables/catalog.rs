//! The tables and functions of one query, as DataFusion's planner asks for them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue, TableReference};
use datafusion::config::ConfigOptions;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion::logical_expr::{AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, ScalarUDF, TableSource, WindowUDF};
use datafusion::sql::planner::{NullOrdering, ParserOptions, PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast;
use shardfold_cluster::IndicesOptions;
use shardfold_model::{ErrorKind, Result};

use super::{IndexTable, Table, descriptions, metric, persisted};
use crate::dialect;
use crate::error::{Fallible, refusal, unwrap, wrap};
use crate::query::Context;
use crate::syntax::{Mentions, Needs, Statement, TableName, replace_keywords, resolve_names};

/// Each may cost a search before the query starts.
const MAX_TABLES: usize = 64;

pub struct Catalog {
    pub context: Arc<Context>,
    functions: Vec<Arc<ScalarUDF>>,
    planners: Vec<Arc<dyn ExprPlanner>>,
    /// An error counts only if the planner asks for that table, since the name may be that of a `WITH`.
    tables: BTreeMap<String, Result<Table>>,
}

impl Catalog {
    pub async fn load(context: &Arc<Context>, Needs { tables, mentions }: Needs) -> Self {
        let ours: Arc<dyn ExprPlanner> = Arc::new(context.clock.clone());
        let mut catalog = Self {
            context: context.clone(),
            functions: dialect::scalar_functions(&context.clock),
            planners: [ours].into_iter().chain(context.sessions.full.expr_planners().iter().cloned()).collect(),
            tables: BTreeMap::new(),
        };
        for (key, name) in tables {
            let table = match name {
                _ if catalog.tables().count() >= MAX_TABLES => {
                    Err(refusal(format!("a query may read {MAX_TABLES} tables")))
                }
                TableName::Written(written) => find(context, &key, &written, &mentions).await,
                TableName::Function(name, arguments) if name == persisted::FUNCTION => {
                    persisted::read(&catalog, arguments, &mentions).await
                }
                TableName::Function(name, _) => {
                    Err(refusal(format!("[{name}] is not a table function; the only one is [{}]", persisted::FUNCTION)))
                }
            };
            catalog.tables.insert(key, table.map_err(unwrap));
        }
        catalog
    }

    pub fn tables(&self) -> impl Iterator<Item = &Table> {
        self.tables.values().flatten()
    }

    pub fn table(&self, name: &str) -> Fallible<&Table> {
        let table = self.tables.get(name).ok_or_else(|| refusal(format!("there is no table [{name}]")))?;
        table.as_ref().map_err(|error| wrap(error.clone()))
    }

    /// The names of the columns whose conditions give the range of a `PERIOD` or an interpolation.
    pub fn time_columns(&self) -> BTreeSet<String> {
        let fields = self.tables().filter_map(|table| table.time_field.clone());
        fields.chain([dialect::DATETIME, dialect::TIME].map(str::to_owned)).collect()
    }

    pub fn plan(&self, Statement { mut query, .. }: Statement) -> Fallible<LogicalPlan> {
        resolve_names(&mut query, self, &self.context.clock)?;
        self.planner().sql_statement_to_plan(ast::Statement::Query(query))
    }

    /// The value of an expression that has no columns.
    pub fn constant(&self, mut expr: ast::Expr) -> Fallible<ScalarValue> {
        replace_keywords(&mut expr, &self.context.clock)?;
        let (text, schema) = (expr.to_string(), DFSchema::empty().into());
        let expr = self.planner().sql_to_expr(expr, &DFSchema::empty(), &mut PlannerContext::new())?;
        let expr = dialect::adjusted(expr, &DFSchema::empty(), &self.context.clock)?.data;
        match dialect::simplify(expr, &schema, &self.context)? {
            Expr::Literal(value, _) => Ok(value),
            _ => Err(refusal(format!("[{text}] must be a constant"))),
        }
    }

    fn planner(&self) -> SqlToRel<'_, Self> {
        let options = ParserOptions::new().with_map_string_types_to_utf8view(false);
        SqlToRel::new_with_options(self, ParserOptions { default_null_ordering: NullOrdering::NullsLast, ..options })
    }
}

/// An index comes before a metric of its name. Whether a forbidden index exists makes no difference.
async fn find(context: &Arc<Context>, name: &str, written: &str, mentions: &Mentions) -> Fallible<Table> {
    let options =
        IndicesOptions { rights: context.rights.clone(), allow_no_indices: false, ..IndicesOptions::default() };
    let no_index = match context.backend.coordinator.metadata.snapshot().resolve(name, &options) {
        Ok(targets) => return IndexTable::of_indices(context, name, targets, mentions),
        Err(error) => error,
    };
    if let Some(table) = metric::find(context, written, mentions).await? {
        return Ok(table);
    }
    if let Some(table) = descriptions::find(context, name, mentions).await? {
        return Ok(table);
    }
    Err(wrap(match no_index.kind {
        ErrorKind::IndexNotFound => {
            shardfold_model::Error { reason: format!("no index, alias or metric is named [{name}]"), ..no_index }
        }
        _ => no_index,
    }))
}

impl ContextProvider for Catalog {
    fn get_table_source(&self, name: TableReference) -> Fallible<Arc<dyn TableSource>> {
        Ok(provider_as_source(self.table(name.table())?.provider.clone()))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.planners
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(self.context.clock.clone()))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.functions.iter().find(|function| function.name() == name).cloned().or_else(|| {
            let function = self.context.sessions.full.scalar_functions().get(name)?;
            let function =
                function.inner().with_updated_config(self.options()).map_or_else(|| function.clone(), Arc::new);
            Some(dialect::charged(function, &self.context.memory))
        })
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        let name = if name == "approx_count_distinct" { "approx_distinct" } else { name };
        self.context.sessions.full.aggregate_functions().get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.context.sessions.full.window_functions().get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        self.context.session.config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        self.context.sessions.full.scalar_functions().keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.context.sessions.full.aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.context.sessions.full.window_functions().keys().cloned().collect()
    }
}
