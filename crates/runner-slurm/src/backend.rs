//! The run's side: tasks go into pools, and what the pools report comes back as ends and news.

use std::io;
use std::time::{Duration, Instant};

use backend::{Assignment, Backend, BatchBackend, BatchTask, Ended, Error, Exit, News, Order, Stop};
use rustc_hash::{FxHashMap, FxHashSet};
use taskgraph::{CPU, GPU, TaskIndex};

use crate::caller::Caller;
use crate::cluster::{Cluster, summary};
use crate::earlier::{EarlierJobs, Orphan};
use crate::ending::Ending;
use crate::exits::{ended, instant};
use crate::folder::PoolFolder;
use crate::pool::{Outcome, Over, Pool, Update, listing};
use crate::records::{Task, now};
use crate::request::{JobRequest, for_launchers};
use crate::setbacks::{CutOff, Setbacks};
use crate::vacancy::Returns;

/// The seconds between looks at the jobs' files: from the first while things happen, to the second when they do not.
const LOOK_SECONDS: [f64; 2] = [0.02, 1.0];
const LOOK_GROWTH: f64 = 1.1;
/// On a slow file system, looking takes at most this share of the time.
const LOOK_SHARE: f64 = 0.1;
/// For how many seconds a job is waited for after its task should have been killed, and Slurm at the end of a run.
const KILL_PATIENCE: f64 = 30.0;
const LAST_CALLS_PATIENCE: Duration = Duration::from_secs(15);
/// A change in a queue's wait is news if it is by this factor, and this many seconds.
const NOTABLE_WAIT: (f64, f64) = (1.5, 5.0);

/// A task that has been handed over, and has not been reported.
#[derive(Debug)]
struct Tracked {
    task: TaskIndex,
    states_memory: bool,
    /// Whether its job was over before this run.
    is_past: bool,
}

/// The backend. Tasks go by name, which a later run knows too.
#[derive(Debug)]
pub struct SlurmBackend {
    cluster: Cluster,
    caller: Caller,
    pools: Vec<Pool>,
    tracked: FxHashMap<String, Tracked>,
    names: FxHashMap<TaskIndex, String>,
    orphans: FxHashMap<String, Orphan>,
    setbacks: FxHashMap<String, Setbacks>,
    returns: Returns,
    to_withdraw: FxHashSet<String>,
    to_stop: FxHashSet<String>,
    give_up_at: Option<f64>,
    /// By pool, the tasks that were last reported. By the next call, the run has recorded them.
    reported: FxHashMap<usize, Vec<u64>>,
    reported_waits: Vec<(String, f64)>,
    /// The topics of the notices that the user has heard.
    told: FxHashSet<String>,
    next_look: f64,
    look_interval: f64,
    ended: Vec<(Ended, Option<(usize, u64)>)>,
    news: Vec<News>,
}

impl SlurmBackend {
    /// One that goes on with what an earlier run has left.
    pub fn new(cluster: Cluster, EarlierJobs { pools, orphans }: EarlierJobs) -> Self {
        let mut caller = Caller::new(&cluster.rules, now());
        if !pools.is_empty() {
            caller.list_soon();
        }
        Self {
            reported_waits: cluster.queue_waits(),
            cluster,
            caller,
            pools,
            tracked: FxHashMap::default(),
            names: FxHashMap::default(),
            orphans,
            setbacks: FxHashMap::default(),
            returns: Returns::default(),
            to_withdraw: FxHashSet::default(),
            to_stop: FxHashSet::default(),
            give_up_at: None,
            reported: FxHashMap::default(),
            told: FxHashSet::default(),
            next_look: 0.0,
            look_interval: LOOK_SECONDS[0],
            ended: Vec::new(),
            news: Vec::new(),
        }
    }

    fn track(&mut self, task: TaskIndex, described: &BatchTask<'_>, is_past: bool) {
        let states_memory = described.stated_bytes.is_some();
        self.tracked.insert(described.name.into(), Tracked { task, states_memory, is_past });
        self.names.insert(task, described.name.into());
        self.look_soon();
    }

    fn look_soon(&mut self) {
        self.look_interval = LOOK_SECONDS[0];
        self.next_look = self.next_look.min(now() + self.look_interval);
    }

    /// A pool that has a job for the task at once, or else the one that is just right.
    fn pool_for(&mut self, request: JobRequest) -> io::Result<usize> {
        let ready = || {
            self.pools.iter().position(|pool| pool.request.serves(&request) && pool.jobs.has_takers(now()))
        };
        if let Some(index) = ready().or_else(|| self.pools.iter().position(|pool| pool.request == request)) {
            return Ok(index);
        }
        // It ends up in the jobs' names, which must differ from those of all the user's other jobs.
        let name = format!("{:012x}", fastrand::u64(..1 << 48));
        let pool = Pool::new(self.cluster.folder.join(name), request);
        pool.create()?;
        self.pools.push(pool);
        Ok(self.pools.len() - 1)
    }

    fn settle(&mut self) -> io::Result<()> {
        self.reported.drain().try_for_each(|(pool, offsets)| self.pools[pool].settle(&offsets))
    }

    fn step(&mut self, timeout: Duration) -> io::Result<()> {
        self.settle()?;
        if !self.to_withdraw.is_empty() {
            for pool in &mut self.pools {
                pool.withdraw(|name| self.to_withdraw.contains(name))?;
                pool.stop(|name| self.to_stop.contains(name));
            }
            self.to_withdraw.clear();
            self.to_stop.clear();
        }
        self.take_updates();
        let until_look = Duration::from_secs_f64((self.next_look - now()).clamp(0.0, LOOK_SECONDS[1]));
        self.caller.hear(
            &mut self.pools,
            &self.cluster.rules,
            if self.ended.is_empty() { timeout.min(until_look) } else { Duration::ZERO },
        )?;
        if now() >= self.next_look {
            self.look()?;
        }
        self.take_updates();
        Ok(())
    }

    /// Reads what the jobs have written, and does what follows.
    fn look(&mut self) -> io::Result<()> {
        let start = now();
        let rules = &self.cluster.rules;
        let gives_up = self.give_up_at.take_if(|at| start > *at).is_some();
        for pool in &mut self.pools {
            pool.read_events();
            listing::close_ended(pool, start)?;
            pool.release(rules.pack, start)?;
            pool.cancel_spare(start);
            if gives_up {
                listing::give_up_cancelled(pool, start);
            }
        }
        self.caller.call(&mut self.pools, rules, start)?;
        self.report_waits();
        self.look_interval = (self.look_interval * LOOK_GROWTH).min(LOOK_SECONDS[1]);
        self.next_look = start + self.look_interval.max((now() - start) / LOOK_SHARE);
        Ok(())
    }

    fn report_waits(&mut self) {
        let mut waits = self.cluster.queue_waits();
        for pool in self.pools.iter().filter(|pool| pool.has_tasks()) {
            let of_kind = waits.iter_mut().filter(|(kind, _)| kind == kind_of(pool));
            of_kind.for_each(|(_, seconds)| *seconds = seconds.max(pool.jobs.wait_so_far(now())));
        }
        let (factor, seconds) = NOTABLE_WAIT;
        let differs = |(old, new): (&(String, f64), &(String, f64))| {
            old.1.max(new.1) > old.1.min(new.1) * factor + seconds
        };
        if self.reported_waits.iter().zip(&waits).any(differs) {
            self.reported_waits.clone_from(&waits);
            self.news.push(News::QueueWaits(waits));
        }
    }

    fn take_updates(&mut self) {
        for index in 0..self.pools.len() {
            for update in std::mem::take(&mut self.pools[index].updates) {
                if !matches!(update, Update::Notice { .. }) {
                    self.look_interval = LOOK_SECONDS[0];
                }
                match update {
                    Update::Notice { topic, text } => {
                        if self.told.insert(topic) {
                            self.news.push(News::Warning(text));
                        }
                    }
                    Update::Began { name, at } => self.began(&name, at),
                    Update::Ended(over) => self.end(index, over),
                    Update::Waited(seconds) => {
                        self.cluster.waits.add(kind_of(&self.pools[index]), now(), seconds)
                    }
                }
            }
        }
    }

    fn began(&mut self, name: &str, at: f64) {
        if let Some(tracked) = self.tracked.get(name) {
            self.news.push(News::Began { task: tracked.task, at: instant(at) });
        } else if let Some(orphan) = self.orphans.get_mut(name) {
            orphan.began = Some(at);
        }
    }

    fn end(&mut self, pool: usize, mut over: Over) {
        let Some(Tracked { task, states_memory, is_past }) = self.tracked.remove(&over.task.name) else {
            if let Some(orphan) = self.orphans.get_mut(&over.task.name) {
                orphan.over = Some(over);
            }
            return;
        };
        self.names.remove(&task);
        match over.outcome {
            Outcome::NeverBegan => self.returns.note(&over.task.name),
            // Whoever cancels a job and then starts a run wants its task done.
            Outcome::CutOff { ending: Ending::Cancelled, .. } if is_past => over.outcome = Outcome::Stopped,
            _ => {}
        }
        let judge = |cut_off: CutOff<'_>| {
            self.setbacks.entry(over.task.name).or_default().add(cut_off, &self.cluster.rules.partitions)
        };
        let ended = ended(task, over.outcome, &self.pools[pool].request, states_memory, judge);
        self.ended.push((ended, over.offset.map(|offset| (pool, offset))));
    }
}

fn kind_of(pool: &Pool) -> &'static str {
    if pool.request.gpus > 0 { GPU } else { CPU }
}

impl Backend for SlurmBackend {
    fn start(&mut self, assignment: Assignment<'_>) {
        let described = assignment.batch.expect("a backend with a queue is briefed");
        let minimum = self.setbacks.get(described.name).map(|setbacks| setbacks.minimum).unwrap_or_default();
        let pool = match self.pool_for(self.cluster.request(described, minimum)) {
            Ok(pool) => pool,
            Err(cause) => {
                let cause = format!("cannot write to {}: {cause}", self.cluster.folder.display());
                return self.ended.push((Ended::new(assignment.task, Exit::Error(cause)), None));
            }
        };
        let mut order = Order::from(&assignment);
        order.env.splice(..0, for_launchers(described.cpu_cores));
        let task = Task {
            summary: summary(described),
            vacant: self.returns.to_watch(described.name, order.outputs()),
            order,
            timeout: described.spec.timeout,
            grace: self.cluster.grace.as_secs_f64(),
        };
        self.pools[pool].backlog.add(described.urgency, task);
        self.track(assignment.task, described, false);
    }

    /// The job's own supervisor kills what does not end when asked.
    fn stop(&mut self, task: TaskIndex, how: Stop) {
        self.withdraw(task);
        self.to_stop.extend(self.names.get(&task).cloned());
        if how == Stop::Kill {
            self.give_up_at.get_or_insert(now() + KILL_PATIENCE);
        }
    }

    fn wait(&mut self, timeout: Duration) -> Result<Vec<Ended>, Error> {
        self.step(timeout).map_err(Error::file("write to", &self.cluster.folder))?;
        let mut ended = Vec::new();
        for (end, place) in self.ended.drain(..) {
            ended.push(end);
            if let Some((pool, offset)) = place {
                self.reported.entry(pool).or_default().push(offset);
            }
        }
        Ok(ended)
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn as_batch(&mut self) -> Option<&mut dyn BatchBackend> {
        Some(self)
    }

    fn withdraw(&mut self, task: TaskIndex) {
        self.to_withdraw.extend(self.names.get(&task).cloned());
        self.look_soon();
    }

    fn news(&mut self) -> Vec<News> {
        self.news.extend(self.caller.warnings.drain(..).map(News::Warning));
        std::mem::take(&mut self.news)
    }
}

impl BatchBackend for SlurmBackend {
    fn adopt(&mut self, task: TaskIndex, described: &BatchTask<'_>) -> Option<String> {
        let Orphan { pool, receipt, began, is_past, over } = self.orphans.remove(described.name)?;
        self.track(task, described, is_past);
        if let Some(at) = began {
            self.began(described.name, at);
        }
        if let Some(over) = over {
            self.end(pool, over);
        }
        Some(receipt)
    }
}

/// Pools that hold an earlier run's tasks, which this one did not want, stay for the next.
impl Drop for SlurmBackend {
    fn drop(&mut self) {
        // Like a kill, this leaves the jobs to the next run.
        if std::thread::panicking() {
            return;
        }
        let _ = self.settle();
        self.cluster.waits.write(&self.cluster.folder);
        let kept = FxHashSet::from_iter(self.orphans.values().map(|orphan| orphan.pool));
        for (index, pool) in self.pools.iter_mut().enumerate() {
            pool.read_events();
            if pool.has_tasks() && !kept.contains(&index) {
                pool.jobs.cancel_all();
            } else {
                pool.jobs.cancel_pending();
            }
        }
        self.caller.cancel(&mut self.pools, now());
        let start = Instant::now();
        while !self.caller.is_idle() && start.elapsed() < LAST_CALLS_PATIENCE {
            let patience = LAST_CALLS_PATIENCE.saturating_sub(start.elapsed());
            let _ = self.caller.hear(&mut self.pools, &self.cluster.rules, patience);
        }
        for (index, pool) in self.pools.iter().enumerate() {
            if !kept.contains(&index) && !pool.has_tasks() {
                PoolFolder::remove(pool.path());
            }
        }
    }
}
