//! The GPU side of a run, as the CPU side sees it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, mpsc};

use taskgraph::TaskId;

use super::buffers::{Buffers, bring_home, cannot_fetch};
use super::location::SegmentRef;
use super::mail::{Mailbox, Mailboxes, Message, RunMessage};
use super::program::{Program, SegmentUse};
use super::{Gpus, lock};
use crate::Error;
use crate::graph::Tasks;
use crate::graph::data::Residence;
use crate::layout::Layout;
use crate::plan::Plan;
use crate::run::{Run, RunMode};
use pool::raw::Hold;

/// What follows from a plan. It is reset when the plan changes.
#[derive(Default)]
pub(crate) struct Cache(Option<(Arc<Program>, Basis)>);

/// What else a program depends on.
#[derive(PartialEq)]
struct Basis {
    replays: bool,
    changes_to_shared_buffers: u64,
}

impl Cache {
    fn program(&mut self, tasks: &Tasks<'_>, layout: &Layout, plan: &Plan) -> Result<Arc<Program>, Error> {
        let present = || Basis {
            replays: tasks.gpu.replays,
            changes_to_shared_buffers: tasks
                .shared
                .iter()
                .map(|shared| shared.buffer.on_gpus.changes())
                .sum(),
        };
        if let Some((program, basis)) = &self.0
            && *basis == present()
        {
            return Ok(program.clone());
        }
        if tasks.gpu.was_captured.swap(false, Relaxed) && tasks.gpu.replays {
            tracing::warn!(
                "GPU tasks are launched one by one: their graph or its executor has changed, and they will be captured again"
            );
        }
        let program = Arc::new(Program::new(tasks, layout, &plan.schedule)?);
        self.0 = Some((program.clone(), present()));
        Ok(program)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct RunId(u64);

/// Which of a run's last versions go home with it.
#[derive(Clone)]
pub(super) enum Downloads {
    Ordinary,
    /// Only those that the next run needs on a CPU, and these segments, which the loop tests.
    InLoop(Vec<SegmentRef>),
}

impl Downloads {
    pub fn include(&self, need: &SegmentUse) -> bool {
        let is_tested = |tested: &SegmentRef| {
            tested.buffer.id == need.segment.buffer.id && tested.index == need.segment.index
        };
        need.wanted.by_cpu
            || match self {
                Self::Ordinary => need.wanted.at_end,
                Self::InLoop(tested) => {
                    need.wanted.by_next_run || (need.wanted.is_last && tested.iter().any(is_tested))
                }
            }
    }
}

/// A run, lent to a feeder until it drops this.
pub(super) struct LentRun {
    pub id: RunId,
    pub program: Arc<Program>,
    pub downloads: Downloads,
    pub run: &'static Run<'static, 'static>,
    /// Nothing is sent. The session waits for all of these to go.
    _loan: mpsc::Sender<()>,
}

pub(crate) struct Session {
    id: RunId,
    program: Arc<Program>,
    downloads: Downloads,
    mailboxes: Mailboxes,
    /// From `start` until `finish`.
    loans: Mutex<Option<mpsc::Receiver<()>>>,
}

impl Session {
    /// Puts the graph's data where its tasks expect it. There is a session if the plan uses a GPU.
    pub fn prepare(
        gpus: &Gpus,
        tasks: &Tasks<'_>,
        layout: &Layout,
        plan: Option<&Plan>,
        mode: RunMode,
        cache: &mut Cache,
    ) -> Result<Option<Self>, Error> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let Some(plan) = plan.filter(|plan| plan.uses_gpus) else {
            return tasks.keep_to_host().map(|()| None);
        };
        if gpus.mailboxes.iter().any(|mailbox| mailbox.is_this_thread()) {
            return Err(Error::Graph(
                "a GPU body cannot run a graph that uses a GPU; do that in a CPU task".into(),
            ));
        }
        let program = cache.program(tasks, layout, plan)?;

        let wanted = program.segment_plans.iter().filter(|segment_plan| {
            let location = segment_plan.segment.location();
            let is_foreign =
                location.source.is_some() && !gpus.mailboxes.iter().any(|mailbox| location.is_on(mailbox));
            location.is_lost
                || is_foreign
                || (segment_plan.starts_on_cpu && (location.source.is_some() || location.spill.is_some()))
        });
        bring_home(wanted.map(|segment_plan| segment_plan.segment.clone())).map_err(cannot_fetch)?;

        let downloads = match mode {
            RunMode::Alone | RunMode::Submitted => Downloads::Ordinary,
            RunMode::InLoop { tested, .. } => Downloads::InLoop(Buffers::segments(tasks, tested)),
        };
        let id = RunId(NEXT_ID.fetch_add(1, Relaxed));
        let program = program.clone();
        let mailboxes = gpus.mailboxes.clone();
        Ok(Some(Self { id, program, downloads, mailboxes, loans: Mutex::default() }))
    }

    /// Comes before any `ready`, and starts the tasks that wait for no CPU.
    ///
    /// # Safety
    ///
    /// The caller has a hold on the run, which stays valid until [`finish`](Self::finish) has returned.
    pub unsafe fn start(&self, run: &Run<'_, '_>) {
        // SAFETY: only lifetimes change, and `finish` waits until every feeder has let go.
        let lent = unsafe { std::mem::transmute::<&Run<'_, '_>, &'static Run<'static, 'static>>(run) };
        let (loan, loans) = mpsc::channel();
        *lock(&self.loans) = Some(loans);
        let id = self.id;
        let program = &self.program;
        let downloads = &self.downloads;
        self.tell_all(|| {
            Message::Begin(LentRun {
                id,
                program: program.clone(),
                downloads: downloads.clone(),
                run: lent,
                _loan: loan.clone(),
            })
        });
        // SAFETY: the caller's hold.
        self.tell_all(|| Message::About(id, RunMessage::Start(unsafe { Hold::another(run) })));
    }

    /// The task's predecessors on CPUs have finished. The hold is released once it has ended or been given up.
    pub fn ready(&self, task: TaskId, hold: Hold) {
        let at = self.program.launch_of[task].expect("the task is planned on a GPU");
        self.mailboxes[at.gpu as usize].post(Message::About(self.id, RunMessage::Ready(at.launch, hold)));
    }

    /// Has the feeders notice that the run is stopping.
    pub fn stop(&self) {
        self.tell_all(|| Message::Look);
    }

    /// Waits until the feeders have let go of a run that has ended, and notes the versions that it left.
    pub fn finish(&self, was_stopped: bool) {
        let Some(loans) = lock(&self.loans).take() else { return };
        if loans.try_recv() == Err(mpsc::TryRecvError::Empty) {
            self.tell_all(|| Message::About(self.id, RunMessage::Finish));
            _ = loans.recv();
        }
        for segment_plan in &self.program.segment_plans {
            let segment = &segment_plan.segment;
            let mut location = segment_plan.segment.location();
            let planned = segment.version.load(Relaxed) + u64::from(segment_plan.writes);
            // After a stop, the host may have any version, or half of one. So it gets a number that no copy has.
            let version = location
                .source
                .as_ref()
                .map_or(planned + u64::from(was_stopped && segment_plan.writes > 0), |source| source.version);
            segment.version.store(version, Relaxed);
            if segment_plan.ends_on_gpu && !was_stopped {
                segment.version_on_gpus.store(version, Relaxed);
            }
            // The run's own failure has told of what it lost.
            location.is_lost &= !was_stopped;
            if segment_plan.residence == Residence::Scratch {
                location.spill = None;
                if !location.is_busy {
                    location.source = None;
                }
            }
        }
    }

    fn tell_all(&self, message: impl Fn() -> Message) {
        let busy =
            self.mailboxes.iter().zip(&self.program.launches).filter(|(_, launches)| !launches.is_empty());
        busy.for_each(|(mailbox, _): (&Arc<Mailbox>, _)| mailbox.post(message()));
    }
}
