//! The processes above this one, as Linux shows them. Elsewhere there are none.

use super::LocalRank;
use super::variables::Environment;

pub(super) struct Process {
    pub id: u32,
    pub name: String,
    parent: u32,
    start_time: u64,
}

impl Process {
    #[cfg(target_os = "linux")]
    fn read(id: u32) -> Option<Self> {
        let stat = procfs::process::Process::new(id as i32).ok()?.stat().ok()?;
        Some(Self { id, name: stat.comm, parent: stat.ppid as u32, start_time: stat.starttime })
    }

    #[cfg(not(target_os = "linux"))]
    fn read(_: u32) -> Option<Self> {
        None
    }

    /// Ids are reused, but not within one tick of the clock.
    pub fn identity(&self) -> String {
        format!("{}.{}", self.id, self.start_time)
    }

    /// A variable as the process was started with it. Another user's cannot be read.
    #[cfg(target_os = "linux")]
    pub fn variable(&self, name: &str) -> Option<String> {
        let environment = procfs::process::Process::new(self.id as i32).ok()?.environ().ok()?;
        Some(environment.get(std::ffi::OsStr::new(name))?.to_string_lossy().into())
    }

    #[cfg(not(target_os = "linux"))]
    pub fn variable(&self, _: &str) -> Option<String> {
        None
    }
}

/// The parent, its parent, and so on.
pub(super) fn ancestors() -> impl Iterator<Item = Process> {
    std::iter::successors(Process::read(std::process::id()), |process| Process::read(process.parent)).skip(1)
}

/// The process that started the ranks. Those between it and this one, such as wrapper scripts,
/// were given the same rank.
pub(super) fn launcher_of(local: LocalRank, environment: Environment) -> Option<Process> {
    let own = environment.get(local.variable);
    ancestors().find(|process| process.variable(local.variable) != own)
}
