//! Who may read a file. A copy in a shared cache gets no reader that the original lacks.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::Path;

use crate::confine::parents;
use crate::os;

const READ: u32 = 0o4;
const ENTER: u32 = 0o1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Readers {
    Owner,
    Group(u32),
    All,
}

impl Readers {
    /// Those who may read a file or list a folder, if they can get to it.
    pub fn of(metadata: &Metadata) -> Self {
        Self::with_right(metadata, READ)
    }

    /// Those who can get through the folders that `path` names. The folders above the project do not count:
    /// to name a shared cache is to let others in that far.
    pub fn reaching(root: &Path, path: &str) -> Self {
        let folders = parents(path).filter(|folder| !folder.is_empty());
        let found = folders.filter_map(|folder| fs::metadata(root.join(folder)).ok());
        found.map(|metadata| Self::with_right(&metadata, ENTER)).fold(Self::All, Self::and)
    }

    fn with_right(metadata: &Metadata, right: u32) -> Self {
        let details = os::details(metadata);
        if details.mode & (right << 3) == 0 {
            Self::Owner
        } else if details.mode & right == 0 {
            Self::Group(details.group)
        } else {
            Self::All
        }
    }

    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::All, narrower) | (narrower, Self::All) => narrower,
            _ if self == other => self,
            _ => Self::Owner,
        }
    }

    pub fn include(self, others: Self) -> bool {
        self.and(others) == others
    }

    /// Lets them read a file that only its owner can so far.
    pub fn admit(self, file: &File) -> io::Result<()> {
        let mode = match self {
            Self::All => 0o644,
            Self::Group(group) if os::set_group(file, group).is_ok() => 0o640,
            Self::Group(_) | Self::Owner => return Ok(()),
        };
        file.set_permissions(os::permissions(mode)?)
    }
}
