//! A backend whose commands end as a script says, so that an hour's run takes no time.

use std::collections::VecDeque;
use std::time::Duration;

use backend::{Assignment, Backend, BatchBackend, BatchTask, Ended, Error, Exit, News, Stop};
use taskgraph::TaskIndex;

use super::fake_clock::{Clock, tenths};

/// What becomes of one attempt.
#[derive(Clone, Debug)]
pub struct Fate {
    /// The seconds before its command begins, on a remote backend.
    pub delay: f64,
    pub seconds: f64,
    pub exit: Exit,
    /// How it ends when it is asked to, if it does.
    pub when_asked: Option<Exit>,
}

pub fn fate(seconds: f64, exit: Exit) -> Fate {
    Fate { delay: 0.0, seconds, exit, when_asked: Some(Exit::Signal(15)) }
}

pub fn success(seconds: f64) -> Fate {
    fate(seconds, Exit::Code(0))
}

struct Running {
    task: TaskIndex,
    fate: Fate,
    /// Until it has begun.
    begins: Option<f64>,
    ends: f64,
}

pub struct FakeBackend<'a> {
    clock: &'a Clock,
    /// By task.
    fates: Vec<VecDeque<Fate>>,
    pub is_remote: bool,
    pub is_batch: bool,
    /// The tasks that an earlier run has left running, with their receipts.
    pub orphans: Vec<(usize, &'static str)>,
    pub coming_news: VecDeque<(f64, News)>,
    pub fails_at: f64,
    running: Vec<Running>,
    news: Vec<News>,
    suspended_at: f64,
    /// `(task, device, bytes of RAM)` of each assignment.
    pub started: Vec<(usize, usize, f64)>,
    pub stops: Vec<(Stop, f64)>,
}

impl<'a> FakeBackend<'a> {
    pub fn new(clock: &'a Clock, fates: impl IntoIterator<Item = Vec<Fate>>) -> Self {
        Self {
            clock,
            fates: fates.into_iter().map(VecDeque::from).collect(),
            is_remote: false,
            is_batch: false,
            orphans: Vec::new(),
            coming_news: VecDeque::new(),
            fails_at: f64::INFINITY,
            running: Vec::new(),
            news: Vec::new(),
            suspended_at: 0.0,
            started: Vec::new(),
            stops: Vec::new(),
        }
    }

    fn begin(&mut self, task: TaskIndex) {
        let fate = self.fates[task.index()].pop_front().expect("the script has a fate for each attempt");
        let begins = self.clock.seconds.get() + fate.delay;
        self.running.push(Running {
            task,
            begins: self.is_remote.then_some(begins),
            ends: begins + fate.seconds,
            fate,
        });
    }

    fn end_now(&mut self, task: TaskIndex, exit: impl Fn(&Running) -> Option<Exit>) {
        let running = self.running.iter_mut().find(|running| running.task == task).unwrap();
        if let Some(exit) = exit(running) {
            running.fate.exit = exit;
            running.ends = self.clock.seconds.get();
        }
    }
}

impl Backend for FakeBackend<'_> {
    fn start(&mut self, assignment: Assignment<'_>) {
        assert_eq!(assignment.batch.is_some(), self.is_batch);
        self.started.push((assignment.task.index(), assignment.device.index(), assignment.needs.memory));
        self.begin(assignment.task);
    }

    fn stop(&mut self, task: TaskIndex, how: Stop) {
        self.stops.push((how, tenths(self.clock.seconds.get())));
        self.end_now(task, |running| match how {
            Stop::Ask => running.fate.when_asked.clone(),
            Stop::Kill => Some(Exit::Signal(9)),
        });
    }

    fn wait(&mut self, timeout: Duration) -> Result<Vec<Ended>, Error> {
        // A real clock moves on even in the shortest wait.
        let latest = self.clock.seconds.get() + timeout.as_secs_f64() + 1e-6;
        let now = self.running.iter().map(|running| running.ends).fold(latest, f64::min);
        assert!(now < 10_000.0, "the run hangs");
        self.clock.seconds.set(now);
        if now >= self.fails_at {
            return Err(Error::Cluster("the scheduler has gone".into()));
        }
        for running in &mut self.running {
            if let Some(at) = running.begins.take_if(|at| *at <= now) {
                self.news.push(News::Began { task: running.task, at: self.clock.at(at) });
            }
        }
        while self.coming_news.front().is_some_and(|(at, _)| *at <= now) {
            self.news.extend(self.coming_news.pop_front().map(|(_, news)| news));
        }
        let ended = self.running.extract_if(.., |running| running.ends <= now);
        Ok(ended.map(|running| Ended::new(running.task, running.fate.exit)).collect())
    }

    fn news(&mut self) -> Vec<News> {
        std::mem::take(&mut self.news)
    }

    fn suspend(&mut self, is_suspended: bool) {
        let now = self.clock.seconds.get();
        if is_suspended {
            self.suspended_at = now;
        }
        for running in &mut self.running {
            running.ends += now - self.suspended_at;
        }
    }

    fn is_remote(&self) -> bool {
        self.is_remote
    }

    fn withdraw(&mut self, task: TaskIndex) {
        self.end_now(task, |running| running.begins.map(|_| Exit::Withdrawn));
    }

    fn as_batch(&mut self) -> Option<&mut dyn BatchBackend> {
        if self.is_batch { Some(self) } else { None }
    }
}

impl BatchBackend for FakeBackend<'_> {
    fn adopt(&mut self, task: TaskIndex, _: &BatchTask<'_>) -> Option<String> {
        let position = self.orphans.iter().position(|&(orphan, _)| orphan == task.index())?;
        self.begin(task);
        Some(self.orphans.remove(position).1.into())
    }
}
