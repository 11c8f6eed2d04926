//! What each GPU has to do under a plan. It is worked out once, and needs no driver.

use std::any::TypeId;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use handles::{HandleId, Handles, Index, Residence, Table, index};
use pool::raw::Position;
use rustc_hash::FxHashMap;
use taskgraph::TaskId;

use crate::buffers::Buffers;
use crate::fault::NotFetched;
use crate::location::{Buffer, BufferId, SegmentRef};
use crate::stretch::{self, Step, Stretch};

index! {
    /// A launch's place in its GPU's planned order.
    LaunchId
}

/// The `next_use` of a buffer that no later launch of the GPU uses.
pub const NEVER: LaunchId = LaunchId(u32::MAX);
/// How many launches of each type on a GPU are timed, however short.
const TYPICAL: u32 = 4;

/// What a program is made from.
pub struct Plan<'a> {
    pub handles: &'a Handles,
    pub buffers: &'a Buffers,
    pub steps: Table<Position, Step>,
    /// Whether stretches are wanted, where a driver can replay them.
    pub replays: bool,
    pub name: &'a dyn Fn(TaskId) -> String,
}

/// What a program depends on, of one GPU.
#[derive(Clone, Copy)]
pub(crate) struct Traits {
    pub budget: usize,
    /// GPUs of the same family are peers.
    pub family: Option<TypeId>,
    pub replays: bool,
}

/// A launch of any GPU.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct GpuLaunchId {
    pub gpu: u32,
    pub launch: LaunchId,
}

/// What a feeder issues at a time: one task, or a stretch of them.
#[derive(Default)]
pub struct Launch {
    pub tasks: Vec<TaskId>,
    pub stretch: Option<Stretch>,
    pub buffers: Vec<BufferUse>,
    pub needs: Vec<SegmentUse>,
    /// How many of its tasks wait for CPUs.
    pub cpu_waits: u32,
    /// Its tasks that CPUs wait for.
    pub awaited_by_cpus: Vec<TaskId>,
    /// Predecessors on the same GPU.
    pub leaders: Vec<LaunchId>,
    /// How many predecessors it has on all GPUs.
    pub predecessors: u32,
    /// Successors on this GPU and its peers, which are issued once it is.
    pub followers: Vec<GpuLaunchId>,
    /// Successors on other GPUs, which are issued once it is settled.
    pub distant_followers: Vec<GpuLaunchId>,
    /// Whether a task on a CPU or another GPU waits for it.
    pub hands_over: bool,
    /// Whether it is among the first few of its type on this GPU.
    pub is_typical: bool,
}

pub struct BufferUse {
    pub buffer: Arc<Buffer>,
    pub residence: Residence,
    /// The next launch of this GPU that uses the buffer.
    pub next_use: LaunchId,
}

/// A launch's use of a segment. Versions count from the segment's at the start of the run.
pub struct SegmentUse {
    pub segment: SegmentRef,
    /// Its buffer's place among the launch's.
    pub buffer: usize,
    /// The version that it must find, unless it overwrites the segment.
    pub reads: Option<u32>,
    /// The version that it leaves, if it writes.
    pub writes: Option<u32>,
    pub available: Available,
    /// Who wants what it writes.
    pub wanted: Wanted,
    /// Whether this is the last use of scratch memory, whose value can then be dropped.
    pub ends_scratch: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Wanted {
    /// A CPU does, or a GPU that can get it only through the host.
    pub by_host: bool,
    pub by_peer: bool,
    /// It is the run's last version of an ordinary handle.
    pub at_end: bool,
    /// It is the run's last version, and the first user in a run is a CPU.
    pub by_next_run: bool,
    /// It is the run's last version.
    pub is_last: bool,
}

/// From when a version is sure to exist, so that it can be copied ahead.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Available {
    FromTheStart,
    AfterCpuPredecessors,
    AfterAllPredecessors,
}

/// What a run does to a segment.
pub struct SegmentPlan {
    pub segment: SegmentRef,
    pub residence: Residence,
    pub writes: u32,
    /// Whether a CPU uses the value that it has at the start.
    pub starts_on_cpu: bool,
    /// The GPUs that read that value.
    pub first_readers: BTreeSet<u32>,
    /// Whether the last to use it is a GPU.
    pub ends_on_gpu: bool,
    /// The need that wrote the latest version, if a GPU did.
    writer: Option<(GpuLaunchId, usize)>,
    is_read: bool,
    /// Whether several handles may reach it.
    has_parts: bool,
    /// By GPU: the last need that uses the latest version.
    last_needs: BTreeMap<u32, (LaunchId, usize)>,
}

pub struct Program {
    /// By GPU.
    pub(crate) gpus: Vec<Traits>,
    pub(crate) launches: Vec<Table<LaunchId, Launch>>,
    pub(crate) launch_of: Table<TaskId, Option<GpuLaunchId>>,
    pub(crate) segment_plans: Vec<SegmentPlan>,
    /// By handle that a GPU uses and that is not empty: its buffer, and its bytes in the block.
    places: Table<HandleId, Option<(BufferId, Range<usize>)>>,
}

impl Program {
    pub(crate) fn for_gpus(plan: &Plan<'_>, gpus: Vec<Traits>) -> Result<Self, NotFetched> {
        let mut program = Self {
            launches: gpus.iter().map(|_| Table::default()).collect(),
            gpus,
            launch_of: Table::filled(plan.steps.len(), None),
            segment_plans: Vec::new(),
            places: Table::filled(plan.handles.regions.len(), None),
        };
        program.add_launches(plan);
        program.add_edges(&plan.steps);
        program.add_places(plan)?;
        program.add_needs(plan);
        program.add_buffers(plan);
        Ok(program)
    }

    /// Whether two GPUs are the same, or peers.
    fn are_near(&self, first: u32, second: u32) -> bool {
        let family = |gpu: u32| self.gpus[gpu as usize].family;
        first == second || (family(first).is_some() && family(first) == family(second))
    }

    pub(crate) fn place_of(&self, handle: HandleId) -> Option<&(BufferId, Range<usize>)> {
        self.places.get(handle)?.as_ref()
    }

    fn launch(&mut self, at: GpuLaunchId) -> &mut Launch {
        &mut self.launches[at.gpu as usize][at.launch]
    }

    fn add_launches(&mut self, plan: &Plan<'_>) {
        let steps = &plan.steps;
        let phases = plan.replays.then(|| stretch::phases(steps));
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for position in steps.indices() {
            let Some(gpu) = steps[position].gpu else { continue };
            let phase = phases.as_ref().map_or(0, |phases| phases[position]);
            groups.entry((gpu, phase)).or_default().push(position);
        }
        let tasks_at =
            |positions: &[Position]| Vec::from_iter(positions.iter().map(|&position| steps[position].task));
        let mut of_type = FxHashMap::<_, u32>::default();
        for ((gpu, _), group) in groups {
            let mut is_stretch = plan.replays && self.gpus[gpu].replays;
            if is_stretch
                && plan.buffers.bytes_on_gpu(plan.handles, tasks_at(&group).into_iter())
                    > self.gpus[gpu].budget
            {
                let first = (plan.name)(steps[group[0]].task);
                let count = group.len();
                tracing::warn!(
                    "the {count} GPU tasks from `{first}` on are launched one by one: their data does not fit the GPU at once"
                );
                is_stretch = false;
            }
            for members in group.chunks(if is_stretch { group.len() } else { 1 }) {
                let at =
                    GpuLaunchId { gpu: gpu as u32, launch: LaunchId::from_index(self.launches[gpu].len()) };
                let tasks = tasks_at(members);
                tasks.iter().for_each(|&task| self.launch_of[task] = Some(at));
                let seen = of_type.entry((gpu, steps[members[0]].task_type)).or_default();
                *seen += 1;
                let stretch = is_stretch.then(|| stretch::lay_out(steps, members));
                self.launches[gpu].push(Launch {
                    tasks,
                    stretch,
                    is_typical: *seen <= TYPICAL,
                    ..Launch::default()
                });
            }
        }
    }

    fn add_edges(&mut self, steps: &Table<Position, Step>) {
        let mut edges = Vec::new();
        for step in steps.iter() {
            let task = step.task;
            let Some(at) = self.launch_of[task] else { continue };
            let successors = || step.successors.iter().map(|&next| self.launch_of[steps[next].task]);
            edges.extend(successors().flatten().filter(|&next| next != at).map(|next| (at, next)));
            let is_awaited = successors().any(|next| next.is_none());
            let launch = self.launch(at);
            launch.cpu_waits += u32::from(step.waits_for_cpus);
            launch.awaited_by_cpus.extend(is_awaited.then_some(task));
            launch.hands_over |= is_awaited;
        }
        edges.sort_unstable();
        edges.dedup();
        for (from, to) in edges {
            let are_near = self.are_near(from.gpu, to.gpu);
            let leader = self.launch(from);
            if are_near {
                leader.followers.push(to);
            } else {
                leader.distant_followers.push(to);
            }
            leader.hands_over |= from.gpu != to.gpu;
            let follower = self.launch(to);
            follower.predecessors += 1;
            follower.leaders.extend((from.gpu == to.gpu).then_some(from.launch));
        }
    }

    fn add_places(&mut self, Plan { handles, buffers, steps, .. }: &Plan<'_>) -> Result<(), NotFetched> {
        let mut registered = BTreeMap::new();
        for task in steps.iter().filter(|step| step.gpu.is_some()).map(|step| step.task) {
            for handle in handles.uses(task).iter().map(|used| used.handle()) {
                let Some((piece, bytes)) = buffers.place_in_piece(handles, handle) else { continue };
                let whole = handles.parts.whole_of(handle);
                let buffer = match registered.entry((whole, piece)) {
                    Entry::Occupied(known) => *known.get(),
                    Entry::Vacant(new) => *new.insert(buffers.register(handles, whole, piece)?.id),
                };
                self.places[handle] = Some((buffer, bytes));
            }
        }
        Ok(())
    }

    fn add_needs(&mut self, Plan { handles, buffers, steps, .. }: &Plan<'_>) {
        // An earlier plan, or another graph, may have left other buffers on a GPU, which CPUs now use.
        let mut first_plan = FxHashMap::default();
        for (whole, buffer) in buffers.known() {
            first_plan.insert(buffer.id, self.segment_plans.len());
            let plan = |segment| {
                SegmentPlan::new(segment, handles.regions[whole].residence, handles.parts.has_parts(whole))
            };
            self.segment_plans.extend(SegmentRef::all(&buffer).map(plan));
        }
        let mut need_of = FxHashMap::default();
        for task in steps.iter().map(|step| step.task) {
            for used in handles.uses(task) {
                for segment in buffers.segments(handles, used.handle()) {
                    let segment_plan = first_plan[&segment.buffer.id] + segment.index;
                    let need = self.launch_of[task].map(|at| {
                        (
                            at,
                            *need_of.entry((at.gpu, at.launch, segment_plan)).or_insert_with(|| {
                                self.add_need(at, segment_plan, used.needs_value(), used.writes())
                            }),
                        )
                    });
                    self.note_use(segment_plan, need, used.needs_value(), used.writes());
                }
            }
        }
        for index in 0..self.segment_plans.len() {
            let segment_plan = &self.segment_plans[index];
            let residence = segment_plan.residence;
            let starts_on_cpu = segment_plan.starts_on_cpu;
            let only_user = segment_plan
                .last_needs
                .first_key_value()
                .filter(|_| segment_plan.last_needs.len() == 1)
                .map(|(&gpu, &need)| (gpu, need));
            match (residence, segment_plan.writer, only_user) {
                (Residence::Scratch, _, Some((gpu, (launch, need)))) => {
                    self.launch(GpuLaunchId { gpu, launch }).needs[need].ends_scratch = true
                }
                (Residence::Host | Residence::Resident, Some((writer, need)), _) => {
                    let wanted = &mut self.launch(writer).needs[need].wanted;
                    wanted.is_last = true;
                    wanted.at_end = residence == Residence::Host;
                    wanted.by_next_run = starts_on_cpu;
                }
                _ => {}
            }
        }
    }

    /// Adds a launch's first use of a segment, and returns its place among the launch's needs.
    fn add_need(&mut self, at: GpuLaunchId, segment_plan: usize, needs_value: bool, writes: bool) -> usize {
        let segment_plan = &self.segment_plans[segment_plan];
        let available = match segment_plan {
            SegmentPlan { writes: 0, .. } => Available::FromTheStart,
            // A write after reads follows the readers, and has no edge from the last writer. Nor need
            // the user of a part have one, if an overlapping handle stands between.
            SegmentPlan { writer: None, is_read, has_parts: false, .. } if !(writes && *is_read) => {
                Available::AfterCpuPredecessors
            }
            _ => Available::AfterAllPredecessors,
        };
        let segment = segment_plan.segment.clone();
        let reads = needs_value.then_some(segment_plan.writes);
        let needs = &mut self.launch(at).needs;
        needs.push(SegmentUse {
            segment,
            buffer: 0,
            reads,
            writes: None,
            available,
            wanted: Wanted::default(),
            ends_scratch: false,
        });
        needs.len() - 1
    }

    /// `need` is `None` for a CPU, which always gets the present value: its old one could otherwise land on top of the new.
    fn note_use(
        &mut self,
        segment_plan: usize,
        need: Option<(GpuLaunchId, usize)>,
        needs_value: bool,
        writes: bool,
    ) {
        if let Some((writer, written)) = self.segment_plans[segment_plan].writer {
            let reader = need.map(|(at, _)| at.gpu).filter(|&gpu| needs_value && gpu != writer.gpu);
            let is_pulled = reader.is_some();
            let is_peer = reader.is_some_and(|gpu| self.are_near(gpu, writer.gpu));
            let wanted = &mut self.launch(writer).needs[written].wanted;
            wanted.by_host |= need.is_none() || (is_pulled && !is_peer);
            wanted.by_peer |= is_peer;
            // The user may follow it only through readers, and its copy needs an event all the same.
            self.launch(writer).hands_over |= is_pulled;
        }
        let segment_plan = &mut self.segment_plans[segment_plan];
        segment_plan.starts_on_cpu |=
            need.is_none() && segment_plan.writes == 0 && segment_plan.residence != Residence::Scratch;
        if needs_value && segment_plan.writes == 0 {
            segment_plan.first_readers.extend(need.map(|(at, _)| at.gpu));
        }
        segment_plan.is_read = !writes;
        segment_plan.ends_on_gpu = need.is_some();
        if writes {
            segment_plan.writes += 1;
            segment_plan.writer = need;
            segment_plan.last_needs.clear();
        }
        if let Some((at, need)) = need {
            segment_plan.last_needs.insert(at.gpu, (at.launch, need));
            let version = segment_plan.writes;
            if writes {
                self.launch(at).needs[need].writes = Some(version);
            }
        }
    }

    fn add_buffers(&mut self, plan: &Plan<'_>) {
        let residence =
            |(whole, buffer): (HandleId, Arc<Buffer>)| (buffer.id, plan.handles.regions[whole].residence);
        let known: FxHashMap<_, _> = plan.buffers.known().into_iter().map(residence).collect();
        for launches in &mut self.launches {
            // By buffer: the nearest launch that uses it, and its place among that launch's buffers.
            let mut uses = FxHashMap::default();
            for id in launches.indices().rev() {
                let Launch { needs, buffers, .. } = &mut launches[id];
                for need in needs {
                    let buffer = &need.segment.buffer;
                    let (next_use, place) = uses.entry(buffer.id).or_insert((NEVER, 0));
                    if *next_use != id {
                        buffers.push(BufferUse {
                            buffer: buffer.clone(),
                            residence: known[&buffer.id],
                            next_use: *next_use,
                        });
                        *next_use = id;
                        *place = buffers.len() - 1;
                    }
                    need.buffer = *place;
                }
            }
        }
    }
}

impl SegmentPlan {
    fn new(segment: SegmentRef, residence: Residence, has_parts: bool) -> Self {
        Self {
            segment,
            residence,
            writes: 0,
            starts_on_cpu: false,
            first_readers: BTreeSet::new(),
            ends_on_gpu: false,
            writer: None,
            is_read: false,
            has_parts,
            last_needs: BTreeMap::new(),
        }
    }
}
