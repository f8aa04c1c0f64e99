//! How DataFusion is set up. It knows no file format, table function or catalog.

use std::sync::Arc;

use datafusion::arrow::temporal_conversions::timestamp_ms_to_datetime;
use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults};
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::optimizer::Optimizer;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::push_down_limit::PushDownLimit;
use datafusion::optimizer::replace_distinct_aggregate::ReplaceDistinctWithAggregate;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::prelude::SessionConfig;
use shardfold_coordinator::Reservation;

use crate::clock::Clock;
use crate::dialect::percentile;
use crate::error::Fallible;
use crate::interrupt::Checkpoint;
use crate::runtime::environment;

/// It would turn `COUNT(DISTINCT x)` into groups of `x`, which the shards count much faster themselves.
const UNWANTED_RULE: &str = "single_distinct_aggregation_to_group_by";

/// What every query starts from.
pub struct Sessions {
    /// Has every function and every rule of the optimisers.
    pub full: SessionState,
    /// Has just what brings an aggregate, its conditions and its limit together, and so is cheap to copy and to run.
    pub brief: SessionState,
}

impl Sessions {
    pub fn new(memory: Reservation) -> Fallible<Self> {
        let mut config =
            SessionConfig::new().with_create_default_catalog_and_schema(false).with_round_robin_repartition(false);
        config.options_mut().execution.sort_spill_reservation_bytes = 0;
        config.options_mut().execution.skip_physical_aggregate_schema_check = true;
        let environment = environment(memory)?;

        let rules = Optimizer::new().rules.into_iter().filter(|rule| rule.name() != UNWANTED_RULE);
        let rules = rules.flat_map(|rule| [rule, Arc::new(Checkpoint)]);
        let physical_rules = PhysicalOptimizer::new().rules.into_iter().flat_map(|rule| [rule, Arc::new(Checkpoint)]);
        let aggregates = SessionStateDefaults::default_aggregate_functions().into_iter().chain([percentile()]);
        let full = SessionStateBuilder::new()
            .with_config(config.clone())
            .with_runtime_env(environment.clone())
            .with_optimizer_rules(rules.collect())
            .with_physical_optimizer_rules(physical_rules.collect())
            .with_expr_planners(SessionStateDefaults::default_expr_planners())
            .with_scalar_functions(SessionStateDefaults::default_scalar_functions())
            .with_aggregate_functions(aggregates.collect())
            .with_window_functions(SessionStateDefaults::default_window_functions());

        config.options_mut().optimizer.max_passes = 1;
        let brief = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(environment)
            .with_optimizer_rules(vec![
                Arc::new(SimplifyExpressions::new()),
                Arc::new(ReplaceDistinctWithAggregate::new()),
                Arc::new(PushDownLimit::new()),
                Arc::new(PushDownFilter::new()),
            ])
            .with_physical_optimizer_rules(Vec::new())
            // `DISTINCT ON` becomes this.
            .with_aggregate_functions(vec![first_value_udaf()]);
        Ok(Self { full: full.build(), brief: brief.build() })
    }
}

/// A copy of `session` for one query.
pub fn with_clock(session: &SessionState, clock: &Clock) -> Fallible<SessionState> {
    let mut session = session.clone();
    session.config_mut().options_mut().set("datafusion.execution.time_zone", &clock.zone_name)?;
    session.mark_start_execution();
    session.execution_props_mut().query_execution_start_time =
        timestamp_ms_to_datetime(clock.now).map(|now| now.and_utc());
    Ok(session)
}
