//! From the text of a query to its rows.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::arrow::temporal_conversions::timestamp_ms_to_datetime;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, displayable, execute_stream};
use futures::{StreamExt, stream};
use serde_json::Value;
use shardfold_cluster::Rights;
use shardfold_model::Result;
use shardfold_model::json::Object;

use crate::clock::Clock;
use crate::error::{Fallible, wrap};
use crate::runtime::{Backend, base_session};
use crate::syntax::{Statement, check_terms};
use crate::tables::{Catalog, SourceExec};
use crate::{History, Sql, dialect, pushdown};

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
    pub pushes_down: bool,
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
        execute_stream(plan, context.session.task_ctx())
    }

    pub(crate) async fn plan(&self, query: &Query, rights: Rights) -> Fallible<(Arc<dyn ExecutionPlan>, Arc<Context>)> {
        let mut statement = Statement::parse(&query.text, &query.params)?;
        let context = Arc::new(self.context(query, rights)?);
        let catalog = Catalog::load(&context, statement.needs()).await;
        let is_explained = statement.is_explained;
        let plan = catalog.plan(statement)?;
        check_terms(&plan)?;
        let plan = context.optimize(&dialect::expand(plan, &context, &catalog.time_columns())?).await?;
        Ok((if is_explained { explanation(&*plan)? } else { plan }, context))
    }

    fn context(&self, query: &Query, rights: Rights) -> Fallible<Context> {
        let mut session = match self.session.get() {
            Some(session) => session.clone(),
            None => {
                let session = base_session(self.backend.coordinator.reservation())?;
                self.session.get_or_init(|| session).clone()
            }
        };
        if *query.clock.zone_name != *crate::clock::UTC {
            session.config_mut().options_mut().set("datafusion.execution.time_zone", &query.clock.zone_name)?;
        }
        session.mark_start_execution();
        session.execution_props_mut().query_execution_start_time =
            timestamp_ms_to_datetime(query.clock.now).map(|now| now.and_utc());
        let (backend, history) = (self.backend.clone(), self.history.clone());
        Ok(Context { backend, history, rights, clock: query.clock.clone(), pushes_down: query.pushes_down, session })
    }
}

impl Context {
    pub async fn optimize(&self, plan: &LogicalPlan) -> Fallible<Arc<dyn ExecutionPlan>> {
        let plan = self.session.optimize(plan)?;
        let plan = if self.pushes_down { pushdown::push_aggregates(plan)? } else { plan };
        self.session.query_planner().create_physical_plan(&dialect::mend_aggregates(plan)?, &self.session).await
    }

    pub fn reserve(&self, bytes: usize) -> Fallible<shardfold_coordinator::Reservation> {
        let mut memory = self.backend.coordinator.reservation();
        memory.add(bytes).map_err(wrap)?;
        Ok(memory)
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
