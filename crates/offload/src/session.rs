//! The GPU side of a run, as the CPU side sees it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, mpsc};

use handles::{Handles, Residence};
use pool::raw::Hold;
use taskgraph::TaskId;

use crate::buffers::Buffers;
use crate::calls::Bodies;
use crate::fault::NotFetched;
use crate::gpu::Gpu;
use crate::location::SegmentRef;
use crate::lock;
use crate::mail::{LentRun, Mailboxes, Message, RunMessage};
use crate::pieces::bring_home;
use crate::program::{Plan, Program, SegmentPlan};
use crate::run::{Downloads, Run, RunId};

impl Program {
    /// The plan numbers its GPUs by their places among these.
    pub fn new(plan: &Plan<'_>, gpus: &[&Gpu]) -> Result<Self, NotFetched> {
        Self::for_gpus(plan, gpus.iter().map(|gpu| gpu.traits).collect())
    }
}

/// Whether a segment's first users can have its value only from its region.
fn must_start_at_home(plan: &SegmentPlan, gpus: &[&Gpu]) -> bool {
    let location = plan.segment.location();
    if location.is_lost || (plan.starts_on_cpu && (location.source.is_some() || location.spill.is_some())) {
        return true;
    }
    let Some(source) = &location.source else { return false };
    let Some(holder) = gpus.iter().find(|gpu| location.is_on(&gpu.holder())) else { return true };
    let reaches = |&reader: &u32| {
        let reader = gpus[reader as usize];
        location.is_on(&reader.holder())
            || (reader.traits.family.is_some() && reader.traits.family == source.feeder.family())
    };
    holder.is_ruined() || !plan.first_readers.iter().all(reaches)
}

pub struct Session {
    id: RunId,
    program: Arc<Program>,
    tested: Option<Vec<SegmentRef>>,
    mailboxes: Mailboxes,
    /// From `start` until `finish`.
    loans: Mutex<Option<mpsc::Receiver<()>>>,
}

impl Session {
    /// Puts a graph's data where the tasks of its program expect it. The GPUs are the program's.
    pub fn prepare(
        program: Arc<Program>,
        gpus: &[&Gpu],
        handles: &Handles,
        buffers: &Buffers,
        downloads: Downloads,
    ) -> Result<Self, NotFetched> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let wanted = program.segment_plans.iter().filter(|plan| must_start_at_home(plan, gpus));
        bring_home(wanted.map(|plan| plan.segment.clone()))?;
        let tested = match downloads {
            Downloads::Ordinary => None,
            Downloads::InLoop(tested) => Some(buffers.segments(handles, tested)),
        };
        let id = RunId(NEXT_ID.fetch_add(1, Relaxed));
        let mailboxes = gpus.iter().map(|gpu| gpu.mailbox.clone()).collect();
        Ok(Self { id, program, tested, mailboxes, loans: Mutex::default() })
    }

    /// Comes before any `ready`, and starts the tasks that wait for no CPU.
    ///
    /// # Safety
    ///
    /// The caller has a hold on the run. It and its graph's bodies stay valid until [`finish`](Self::finish) has returned.
    pub unsafe fn start(&self, run: &dyn Run, bodies: &Bodies<'_>) {
        let (loan, loans) = mpsc::channel();
        *lock(&self.loans) = Some(loans);
        let lent = LentRun {
            id: self.id,
            // SAFETY: only lifetimes change, and `finish` waits until every feeder has let go.
            run: unsafe { std::mem::transmute::<&dyn Run, &'static dyn Run>(run) },
            // SAFETY: as for the run.
            bodies: unsafe { std::mem::transmute::<&Bodies<'_>, &'static Bodies<'static>>(bodies) },
            program: self.program.clone(),
            mailboxes: self.mailboxes.clone(),
            tested: self.tested.clone(),
            _loan: loan,
        };
        self.tell_all(|gpu| Message::Begin(lent.clone(), gpu));
        drop(lent);
        // SAFETY: the caller's hold.
        self.tell_all(|_| Message::About(self.id, RunMessage::Start(unsafe { run.hold() })));
    }

    /// The task's predecessors on CPUs have finished. The hold is released once it has ended or been given up.
    pub fn ready(&self, task: TaskId, hold: Hold) {
        let at = self.program.launch_of[task].expect("the task is planned on a GPU");
        self.mailboxes[at.gpu as usize].post(Message::About(self.id, RunMessage::Ready(at.launch, hold)));
    }

    /// Has the feeders notice that the run is stopping.
    pub fn stop(&self) {
        self.tell_all(|_| Message::Look);
    }

    /// Waits until the feeders have let go of a run that has ended, and notes the versions that it left.
    pub fn finish(&self, was_stopped: bool) {
        let Some(loans) = lock(&self.loans).take() else { return };
        if loans.try_recv() == Err(mpsc::TryRecvError::Empty) {
            self.tell_all(|_| Message::About(self.id, RunMessage::Finish));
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

    /// Posts to each GPU that has work.
    fn tell_all(&self, message: impl Fn(usize) -> Message) {
        for (gpu, mailbox) in self.mailboxes.iter().enumerate() {
            if !self.program.launches[gpu].is_empty() {
                mailbox.post(message(gpu));
            }
        }
    }
}
