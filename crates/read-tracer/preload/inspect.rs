//! Looking at a program that is about to start.

use core::ffi::{c_char, c_int};

use crate::layout::kind;
use crate::next::ENOENT;
use crate::program::{Class, DEFAULT_PATH, HEAD_BYTES, MOST_INTERPRETERS, Sight, classify};
use crate::sys::{self, File, Status};
use crate::{bytes, environment, note};

/// How a call names its program.
#[derive(Clone, Copy)]
pub enum Program {
    /// By a path, relative to an open folder.
    At(c_int, *const c_char),
    /// By a path, or by a name to look for on `PATH`.
    Searched(*const c_char),
    Open(c_int),
}

impl Program {
    /// Records it as read, and tells what can be seen of it. `None` if there is no such program.
    #[inline(never)]
    pub fn inspect(self) -> Option<Sight> {
        match self {
            Self::At(folder, path) => inspect_file(folder, path, MOST_INTERPRETERS),
            Self::Open(descriptor) => {
                let mut space = [0; _];
                Self::At(sys::CURRENT_FOLDER, bytes::path_of_descriptor(descriptor, &mut space)).inspect()
            }
            Self::Searched(name) if self.name().contains(&b'/') => {
                Self::At(sys::CURRENT_FOLDER, name).inspect()
            }
            Self::Searched(_) => {
                let folders = environment::current().get("PATH").unwrap_or(DEFAULT_PATH.as_bytes());
                let mut space = [0; sys::PATH_BYTES];
                folders.split(|&byte| byte == b':').find_map(|folder| {
                    let folder = if folder.is_empty() { b"." } else { folder };
                    let path = bytes::join(&mut &mut space[..], &[folder, b"/", self.name()])?;
                    Self::At(sys::CURRENT_FOLDER, path.as_ptr().cast()).inspect()
                })
            }
        }
    }

    pub fn name(&self) -> &[u8] {
        match *self {
            // SAFETY: the call that is being made takes a string.
            Self::At(_, name) | Self::Searched(name) => unsafe { bytes::of(name) },
            Self::Open(_) => b"a program with no name",
        }
    }
}

fn inspect_file(folder: c_int, path: *const c_char, interpreters: usize) -> Option<Sight> {
    const LONGEST_FIRST_LINE: usize = 256;
    let status = Status::of(folder, path);
    if matches!(status, Err(ENOENT)) {
        // SAFETY: not to be found, it must have been read as a string.
        note::tested(folder, unsafe { bytes::of(path) }, false);
    }
    let status = status.ok().filter(Status::is_executable_file)?;
    // SAFETY: the kernel has just read it as a string.
    note::path(kind::READ, folder, unsafe { bytes::of(path) });
    let Some(file) = File::open(folder, path, sys::O_RDONLY) else { return Some(Sight::Closed) };
    let mut interpreter = [0; LONGEST_FIRST_LINE];
    let sight = read_class(&file, status.mode(), &mut interpreter);
    drop(file);
    sight.or_else(|| {
        inspect_file(sys::CURRENT_FOLDER, interpreter.as_ptr().cast(), interpreters.checked_sub(1)?)
    })
}

/// `None` for a script, whose interpreter's path is then written.
#[inline(never)]
fn read_class(file: &File, mode: u32, mut interpreter: &mut [u8]) -> Option<Sight> {
    match classify(mode, file.read_start(&mut [0; HEAD_BYTES])) {
        Class::Program(sight) => Some(sight),
        Class::Script(path) => bytes::join(&mut interpreter, &[path]).and(None),
    }
}
