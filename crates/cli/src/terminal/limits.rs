//! How much a plan uses its named limits.

use taskgraph::{Plan, Problem, ResourceId};

pub struct LimitUse {
    pub id: ResourceId,
    pub label: String,
    pub units: f64,
    pub tasks: usize,
    /// Units times seconds.
    pub busy: f64,
}

/// At most `most` of the limits that some task holds.
pub fn busiest_limits(problem: &Problem, plan: &Plan, most: usize) -> Vec<LimitUse> {
    let unused = |id| LimitUse {
        id,
        label: format!("limit {}", problem.resource_name(id)),
        units: problem.resource_units(id).into(),
        tasks: 0,
        busy: 0.0,
    };
    let mut limits = Vec::from_iter(problem.resources().map(unused));
    for (task, at) in problem.tasks().zip(plan.placements()) {
        for &(limit, units) in problem.holdings(task) {
            limits[limit.index()].tasks += 1;
            limits[limit.index()].busy += f64::from(units) * (at.end - at.start);
        }
    }
    limits.retain(|limit| limit.tasks > 0);
    limits.sort_by(|a, b| (b.busy / b.units).total_cmp(&(a.busy / a.units)));
    limits.truncate(most);
    limits
}
