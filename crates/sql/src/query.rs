//! From the text of a query to its rows.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::catalog::TableProvider;
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::physical_plan::{ExecutionPlan, displayable};
use futures::{StreamExt, stream};
use serde_json::Value;
use shardfold_cluster::Rights;
use shardfold_model::Result;
use shardfold_model::json::Object;

use crate::clock::Clock;
use crate::error::Fallible;
use crate::memory::QueryMemory;
use crate::runtime::Backend;
use crate::session::{Sessions, with_clock};
use crate::syntax::{Statement, check_terms};
use crate::tables::{Catalog, SourceExec};
use crate::{History, Sql, dialect, interrupt, metered};

#[derive(Debug, Clone)]
pub struct Query {
    pub(crate) text: String,
    pub(crate) clock: Clock,
    pub(crate) params: Value,
    pub(crate) pushes_down: bool,
}

/// What all the parts of one query share.
pub struct Context {
    pub backend: Backend,
    pub history: Arc<dyn History>,
    pub rights: Rights,
    pub clock: Clock,
    pub memory: QueryMemory,
    pub pushes_down: bool,
    pub sessions: Arc<Sessions>,
    /// The brief one, with the query's clock.
    pub session: SessionState,
}

impl Query {
    /// Consumes `query`, `now`, `time_zone`, `params` and `pushdown`.
    pub fn parse(options: &mut Object) -> Result<Self> {
        Ok(Self {
            text: options.required::<&str>("query")?.to_owned(),
            clock: Clock::new(options.optional("now")?, options.optional("time_zone")?)?,
            params: options.optional::<&Value>("params")?.cloned().unwrap_or_default(),
            pushes_down: options.or("pushdown", true)?,
        })
    }
}

impl Sql {
    /// Call, and read the rows, inside [`crate::runtime::compute`].
    pub(crate) async fn rows(&self, query: &Query, rights: Rights) -> Fallible<SendableRecordBatchStream> {
        let (plan, context) = self.plan(query, rights).await?;
        metered::execute(plan, &context.session, &context.memory)
    }

    pub(crate) async fn plan(&self, query: &Query, rights: Rights) -> Fallible<(Arc<dyn ExecutionPlan>, Arc<Context>)> {
        let context = Arc::new(self.context(query, rights)?);
        let mut statement = Statement::parse(&query.text, &query.params, &context.memory)?;
        let catalog = Catalog::load(&context, statement.needs()).await;
        let is_explained = statement.is_explained;
        let plan = catalog.plan(statement)?;
        check_terms(&plan, &context.memory)?;
        let plan = dialect::expand(plan, &context, &catalog.time_columns())?;
        let plan = interrupt::in_time(context.optimize(plan)).await?;
        Ok((if is_explained { explanation(&*plan)? } else { plan }, context))
    }

    fn context(&self, query: &Query, rights: Rights) -> Fallible<Context> {
        let sessions = match self.sessions.get() {
            Some(sessions) => sessions.clone(),
            None => {
                let sessions = Sessions::new(self.backend.coordinator.reservation())?;
                self.sessions.get_or_init(|| sessions.into()).clone()
            }
        };
        let (backend, history, clock) = (self.backend.clone(), self.history.clone(), query.clock.clone());
        let session = with_clock(&sessions.brief, &clock)?;
        let memory = QueryMemory::new(backend.coordinator.reservation());
        Ok(Context { backend, history, rights, clock, memory, pushes_down: query.pushes_down, sessions, session })
    }
}

impl Context {
    /// Under a name of its own, since DataFusion takes two tables of one name for the same, and runs just one of two
    /// subqueries that differ in nothing else.
    pub fn scan(&self, kind: &str, table: impl TableProvider) -> Fallible<LogicalPlanBuilder> {
        let name = self.session.execution_props().alias_generator.next(kind);
        LogicalPlanBuilder::scan(name, provider_as_source(Arc::new(table)), None)
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Context")
    }
}

fn explanation(plan: &dyn ExecutionPlan) -> Fallible<Arc<dyn ExecutionPlan>> {
    let lines = StringArray::from_iter_values(displayable(plan).indent(false).to_string().lines());
    let batch = RecordBatch::try_from_iter([("plan", Arc::new(lines) as _)])?;
    Ok(SourceExec::plan("Explain".to_owned(), batch.schema(), 1, move |_, _| {
        Ok(stream::iter([Ok(batch.clone())]).boxed())
    }))
}
