//! HEFT for a run that is under way.

use critical_path::Direction::Forward;
use taskgraph::{DeviceId, NoPlan, Options, Placement, Plan, Problem, TaskId};

use crate::board::Board;
use crate::cores::{self, Wishes};
use crate::order::highest_ready_first;
use crate::ranks::{mean_costs, ranks_with_tails};
use crate::timeline::GapSearch;

/// [`Heft`](crate::Heft) around tasks that are already placed and devices that are busy.
///
/// Unlike `Heft`, it leaves some gaps unfilled where looking for them gets slow, so its work stays about
/// proportional to the number of tasks. Methods panic on ids from another problem.
///
/// ```
/// use heft::Replan;
/// use heft::taskgraph::{DeviceId, Graph, Machine, Problem};
///
/// let mut graph = Graph::new();
/// let running = graph.task("running").cost(10.0).id();
/// let waiting = graph.task("waiting").cost(1.0).id();
/// let problem = Problem::new(graph, Machine::identical(2))?;
/// let [first, second] = [0, 1].map(DeviceId::new);
///
/// // One task has 4 s left on the first device, and the second is taken for 6 s.
/// let plan = Replan::new(&problem).placed(running, first, 0.0, 4.0).busy_until(second, 6.0).plan()?;
/// assert_eq!((plan[waiting].device, plan[waiting].start), (first, 4.0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Replan<'a> {
    problem: &'a Problem,
    placed: Vec<Option<Placement>>,
    busy_until: Vec<f64>,
    tails: Vec<f64>,
    /// The first argument that made no sense, which [`Self::plan`] reports.
    fault: Option<String>,
}

impl<'a> Replan<'a> {
    /// Starts with nothing placed and every device free.
    pub fn new(problem: &'a Problem) -> Self {
        Self {
            problem,
            placed: vec![None; problem.task_count()],
            busy_until: vec![0.0; problem.device_count()],
            tails: vec![0.0; problem.task_count()],
            fault: None,
        }
    }

    /// Keeps a task exactly there, where it holds its fewest cores, its memory, its limits and what it needs of the host.
    ///
    /// This is taken as a fact, whatever the task's cost and predecessors, and even if placed tasks together
    /// overfill a device. Such a plan does not pass [`Plan::validate`]. The start may lie before 0, which is
    /// the earliest that any other task starts. The last call for a task counts.
    pub fn placed(mut self, task: TaskId, device: DeviceId, start: f64, end: f64) -> Self {
        if !(start.is_finite() && end.is_finite() && start <= end) {
            let name = self.problem.task_name(task);
            self.fault.get_or_insert_with(|| format!("task `{name}` cannot run from {start} to {end}"));
        }
        self.placed[task.index()] = Some(Placement::new(device, start, end));
        self
    }

    /// Lets no task, unless it is [placed](Self::placed), start on this device or use it as a host before
    /// that time. The latest time given for a device counts.
    pub fn busy_until(mut self, device: DeviceId, seconds: f64) -> Self {
        if !seconds.is_finite() {
            let name = self.problem.machine()[device].name();
            self.fault.get_or_insert_with(|| format!("device `{name}` cannot be busy until {seconds}"));
        }
        self.busy_until[device.index()] = self.busy_until[device.index()].max(seconds);
        self
    }

    /// Ranks a task, and so its predecessors, as if it had one more successor that takes this long.
    /// That work is not part of the plan.
    pub fn followed_by(mut self, task: TaskId, seconds: f64) -> Self {
        if !seconds.is_finite() {
            let name = self.problem.task_name(task);
            self.fault
                .get_or_insert_with(|| format!("task `{name}` cannot be followed by {seconds} s of work"));
        }
        self.tails[task.index()] = self.tails[task.index()].max(seconds);
        self
    }

    /// Places the other tasks.
    ///
    /// # Errors
    /// If `resident` memory runs out, a time is not finite, or a placed task ends before it starts.
    pub fn plan(self) -> Result<Plan, NoPlan> {
        let problem = self.problem;
        cores::choose(problem, |wishes| {
            let mut board = self.board(wishes)?;
            let ranks =
                ranks_with_tails(problem, Forward, &mean_costs(problem, wishes), 1.0, self.tails.clone());
            let mut order = highest_ready_first(problem, Forward, &ranks);
            order.retain(|task| self.placed[task.index()].is_none());
            board.place_all(&order, &Options::new(), |board, task| board.place_best(task, |_, _| 0.0))?;
            Ok(Plan::new("heft", board.into_placements()))
        })
    }

    /// Places the other tasks in the order of a `former` plan and on its devices and cores, each in the earliest gap.
    ///
    /// This keeps what a search has found when only the times have changed. The former plan need not be valid:
    /// a task that cannot run on its device there goes where it ends first.
    ///
    /// # Errors
    /// As [`Self::plan`], and if the former plan is for another number of tasks.
    pub fn retime(self, former: &Plan) -> Result<Plan, NoPlan> {
        if former.placements().len() != self.problem.task_count() {
            return Err(NoPlan::not_found("the former plan is for another number of tasks"));
        }
        let wishes = Wishes::of(self.problem, former.placements());
        let (mut board, mut order) = (self.board(&wishes)?, former.order(self.problem));
        order.retain(|task| self.placed[task.index()].is_none());
        board.place_all(&order, &Options::new(), |board, task| {
            match board.place_on(task, former[task].device, 0.0) {
                Some(_) => Ok(()),
                None => board.place_best(task, |_, _| 0.0),
            }
        })?;
        Ok(Plan::new(former.algorithm(), board.into_placements()))
    }

    fn board(&self, wishes: &Wishes) -> Result<Board<'a>, NoPlan> {
        if let Some(fault) = &self.fault {
            return Err(NoPlan::not_found(fault.clone()));
        }
        let (problem, mut board) =
            (self.problem, Board::new(self.problem, Forward, GapSearch::Bounded, wishes));
        problem.devices().zip(&self.busy_until).for_each(|(device, &time)| board.keep_busy(device, time));
        board.impose(problem.tasks().zip(&self.placed).filter_map(|(task, &at)| Some((task, at?))));
        Ok(board)
    }
}
