//! Planning never awaits, so dropping its future cannot stop it. A checkpoint after each rule of the optimisers does.

use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::common::tree_node::Transformed;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use shardfold_agg_core::limits::Limits;

use crate::error::{Fallible, refusal, wrap};

/// A query keeps one of the threads of SQL to itself while it is planned.
const MAX_PLANNING_TIME: Duration = Duration::from_secs(30);

tokio::task_local! {
    static CALLER: Limits;
    static DEADLINE: Instant;
}

#[derive(Debug)]
pub struct Checkpoint;

/// Has the checkpoints in `work` fail once `caller` is cancelled.
pub fn on_behalf_of<F: Future>(caller: Limits, work: F) -> impl Future<Output = F::Output> {
    CALLER.scope(caller, work)
}

/// Has them fail once `planning` has taken too long.
pub fn in_time<F: Future>(planning: F) -> impl Future<Output = F::Output> {
    DEADLINE.scope(Instant::now() + MAX_PLANNING_TIME, planning)
}

pub fn check() -> Fallible<()> {
    if DEADLINE.try_with(|deadline| Instant::now() > *deadline).unwrap_or(false) {
        return Err(refusal(format!("the query takes over {MAX_PLANNING_TIME:?} to plan; simplify it")));
    }
    CALLER.try_with(Limits::check).unwrap_or(Ok(())).map_err(wrap)
}

impl OptimizerRule for Checkpoint {
    fn name(&self) -> &str {
        "checkpoint"
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Fallible<Transformed<LogicalPlan>> {
        check().map(|()| Transformed::no(plan))
    }
}

impl PhysicalOptimizerRule for Checkpoint {
    fn name(&self) -> &str {
        "checkpoint"
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Fallible<Arc<dyn ExecutionPlan>> {
        check().map(|()| plan)
    }

    fn schema_check(&self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use datafusion::logical_expr::LogicalPlanBuilder;
    use shardfold_agg_core::limits::Reservation;
    use shardfold_model::ErrorKind;

    use super::*;
    use crate::error::unwrap;
    use crate::runtime::compute;
    use crate::session::Sessions;

    #[tokio::test]
    async fn planning_stops_once_its_caller_has_gone() {
        let ((begun, has_begun), (ended, has_ended)) = (tokio::sync::oneshot::channel(), std::sync::mpsc::channel());
        let endless = compute(async move {
            let session = Sessions::new(Reservation::unlimited()).unwrap().full;
            let plan = LogicalPlanBuilder::empty(true).build().unwrap();
            begun.send(()).unwrap();
            let error = std::iter::repeat_with(|| session.optimize(&plan)).find_map(Result::err).unwrap();
            ended.send(unwrap(error).kind).unwrap();
            Ok(())
        });
        tokio::select! {
            _ = endless => panic!("nothing has stopped it yet"),
            _ = has_begun => {}
        }
        assert_eq!(has_ended.recv_timeout(Duration::from_mins(2)), Ok(ErrorKind::Cancelled));
    }
}
