//! Commands as processes on this machine.

mod cpus;
mod family;
mod out_of_memory;
mod program;
mod spawn;
mod watchdog;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use host::Host;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::resource::{UsageWho, getrusage};
use taskgraph::{DeviceId, Machine, TaskIndex};
use topo::CpuSet;

use self::cpus::CpuPool;
use self::family::Family;
use self::out_of_memory::Kills;
use self::spawn::Spawner;
use self::watchdog::Watchdog;
use super::{Assignment, Backend, Bind, Ended, Error, Exit, Stop};

const SHELL: &str = "/bin/sh";

/// An assignment's memory is first sampled this long after its start, then at twice the age, and so on...
const FIRST_SAMPLE: Duration = Duration::from_millis(50);
/// ...up to this interval.
const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);

/// The backend for this machine. The k-th GPU of `machine` is the k-th of `host`. If the runner is
/// killed, `lock` is kept open until its commands have been killed too.
///
/// Call it after installing signal handlers, and use it on one thread.
///
/// # Errors
/// If the process that guards against orphans cannot be started.
pub fn local(
    host: &Host,
    machine: &Machine,
    bind: Bind,
    lock: Option<&File>,
) -> Result<Box<dyn Backend>, Error> {
    let mut gpus = host.gpus().iter().enumerate();
    // A file's own CPU devices all draw on one pool. This machine's may be parts of it.
    let parts = if *machine == host.machine() { host.devices() } else { &[] };
    let place = |(index, device): (usize, &taskgraph::Device)| {
        let gpu = if device.kind() == "gpu" { gpus.next() } else { None };
        let env = host.gpu_env(gpu.map(|(index, _)| index).as_slice());
        let part = parts.get(index).map(|device| &parts[device.host.unwrap_or(index)].cpus);
        let part = part.unwrap_or(host.topology().cpus());
        let near = gpu.map(|(_, gpu)| gpu.near.intersection(part)).filter(|near| !near.is_empty());
        Place {
            env: env.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            near: Some(near.unwrap_or_else(|| part.clone())).filter(|near| near != host.topology().cpus()),
        }
    };
    let places = machine.devices().iter().enumerate().map(place).collect();
    with_places(host, places, bind, lock)
}

/// A backend with one device, whose commands see the GPUs that this process was given.
///
/// # Errors
/// As for [`local`].
pub fn passing_gpus(host: &Host) -> Result<Box<dyn Backend>, Error> {
    with_places(host, vec![Place::default()], Bind::None, None)
}

fn with_places(
    host: &Host,
    places: Vec<Place>,
    bind: Bind,
    lock: Option<&File>,
) -> Result<Box<dyn Backend>, Error> {
    let prepare = || -> io::Result<Local> {
        nix::sys::prctl::set_child_subreaper(true)?;
        let (wakeups, waker) = UnixStream::pair()?;
        let handler = signal_hook::low_level::pipe::register(libc::SIGCHLD, waker)?;
        Ok(Local {
            places,
            bind,
            cpus: CpuPool::new(host.topology()),
            watchdog: Watchdog::start(lock)?,
            spawner: Spawner::new()?,
            kills: Kills::new(),
            wakeups,
            handler,
            running: Vec::new(),
            ended: Vec::new(),
        })
    };
    Ok(Box::new(prepare().map_err(Error::io("prepare to start commands"))?))
}

/// What a device means for the commands on it.
#[derive(Default)]
struct Place {
    env: Vec<(String, String)>,
    near: Option<CpuSet>,
}

struct Running {
    task: TaskIndex,
    family: Family,
    cpus: Option<CpuSet>,
    started: Instant,
    next_sample: Instant,
    /// The kernel's count of kills for memory, at its start.
    kills: u64,
}

struct Local {
    places: Vec<Place>,
    bind: Bind,
    cpus: CpuPool,
    watchdog: Watchdog,
    spawner: Spawner,
    kills: Kills,
    /// Readable after a SIGCHLD.
    wakeups: UnixStream,
    handler: signal_hook::SigId,
    running: Vec<Running>,
    ended: Vec<Ended>,
}

impl Backend for Local {
    fn start(&mut self, assignment: Assignment<'_>) {
        let place = &self.places[assignment.device.index()];
        // With several cards, it may run near any of them.
        let near_both =
            |near: CpuSet, card: &DeviceId| Some(near.union(self.places[card.index()].near.as_ref()?));
        let near = place.near.clone().and_then(|near| assignment.cards.iter().try_fold(near, near_both));
        let own = (self.bind == Bind::Core && assignment.cpu_cores > 0)
            .then(|| self.cpus.take(assignment.cpu_cores as usize, near.as_ref()));
        let near = near
            .as_ref()
            .filter(|near| self.bind != Bind::None && near.len() >= assignment.cpu_cores as usize);
        let mask = own.as_ref().filter(|own| !own.is_empty()).or(near).map(CpuSet::to_mask);
        let entry = self.watchdog.claim();
        let kills = self.kills.recent_count();
        match program::start(
            &mut self.spawner,
            &assignment,
            &place.env,
            mask.as_deref(),
            self.watchdog.entry(entry),
        ) {
            Ok(pid) => {
                let (family, started) = (Family::new(pid, entry), Instant::now());
                self.running.push(Running {
                    kills,
                    task: assignment.task,
                    family,
                    cpus: own,
                    started,
                    next_sample: started + FIRST_SAMPLE,
                });
            }
            Err(cause) => {
                self.watchdog.release(entry);
                own.inspect(|own| self.cpus.give_back(own));
                self.ended.push(Ended::new(assignment.task, Exit::Error(cause)));
            }
        }
    }

    fn stop(&mut self, task: TaskIndex, how: Stop) {
        if let Some(running) = self.running.iter_mut().find(|running| running.task == task) {
            running.family.stop(how, &mut self.watchdog);
        }
    }

    fn first_process(&self, task: TaskIndex) -> Option<u32> {
        self.running.iter().find(|running| running.task == task).map(|running| running.family.leader as u32)
    }

    fn suspend(&mut self, is_suspended: bool) {
        self.running.iter_mut().for_each(|running| running.family.suspend(is_suspended, &mut self.watchdog));
    }

    fn wait(&mut self, timeout: Duration) -> Result<Vec<Ended>, Error> {
        if self.ended.is_empty() {
            let now = Instant::now();
            let samples =
                self.running.iter().map(|running| running.next_sample.saturating_duration_since(now));
            self.sleep(samples.fold(timeout, Duration::min)).map_err(Error::io("wait for commands"))?;
        }
        let now = Instant::now();
        self.running.retain_mut(|running| {
            let Some(exit) = running.family.poll(&mut self.watchdog) else {
                if now >= running.next_sample {
                    running.family.sample(&mut self.watchdog);
                    running.next_sample = now + (now - running.started).min(SAMPLE_INTERVAL);
                }
                return true;
            };
            let exit = self.kills.explain(exit, running.kills);
            running.cpus.iter().for_each(|cpus| self.cpus.give_back(cpus));
            self.ended
                .push(Ended { peak_memory: peak_memory(&running.family), ..Ended::new(running.task, exit) });
            false
        });
        Ok(std::mem::take(&mut self.ended))
    }
}

impl Local {
    fn sleep(&mut self, timeout: Duration) -> io::Result<()> {
        // An interrupt may have been the SIGCHLD itself. Its byte then costs one idle round.
        match ppoll(&mut [PollFd::new(self.wakeups.as_fd(), PollFlags::POLLIN)], Some(timeout.into()), None) {
            Ok(0) | Err(Errno::EINTR) => Ok(()),
            Ok(_) => self.wakeups.read(&mut [0; 256]).map(drop),
            Err(errno) => Err(errno.into()),
        }
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        self.running.iter_mut().for_each(|running| running.family.stop(Stop::Kill, &mut self.watchdog));
        signal_hook::low_level::unregister(self.handler);
    }
}

fn peak_memory(family: &Family) -> Option<f64> {
    // A child shares the runner's memory until it execs, and the kernel counts that as its own.
    let runner = getrusage(UsageWho::RUSAGE_SELF).map_or(u64::MAX, |usage| usage.max_rss() as u64 * 1024);
    let counted =
        if family.largest_process > runner.saturating_add(1 << 20) { family.largest_process } else { 0 };
    Some(counted.max(family.largest_sample) as f64).filter(|&bytes| bytes > 0.0)
}
