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
    fn read(id: u32) -> Option<Self> {
        let status = crate::sysfs::text(format!("/proc/{id}/stat"))?;
        let (head, tail) = status.rsplit_once(") ")?;
        // The fields after the command's name start at the third.
        let field = |number: usize| tail.split(' ').nth(number - 3);
        let name = head.split_once(" (")?.1.into();
        Some(Self { id, name, parent: field(4)?.parse().ok()?, start_time: field(22)?.parse().ok()? })
    }

    /// Ids are reused, but not within one tick of the clock.
    pub fn identity(&self) -> String {
        format!("{}.{}", self.id, self.start_time)
    }

    /// A variable as the process was started with it. Another user's cannot be read.
    pub fn variable(&self, name: &str) -> Option<String> {
        let environment = crate::sysfs::text(format!("/proc/{}/environ", self.id))?;
        environment.split('\0').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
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
