//! Whether a program will load the library. The tracer and the library both compile this file.

/// How much of a program's file [`classify`] looks at.
pub const HEAD_BYTES: usize = 4096;

/// How many scripts the kernel lets be each other's interpreter.
pub const MOST_INTERPRETERS: usize = 5;

/// The search path of a process that has no `PATH`.
pub const DEFAULT_PATH: &str = "/bin:/usr/bin";

/// What can be seen of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sight {
    /// It loads the library.
    Seen,
    /// It is linked statically. It gets the variables all the same, for the programs that it starts.
    Static,
    /// It cannot be seen, and must not get the variables. The loader of a program for another machine would
    /// complain of them. Go calls the kernel itself, and its container runtimes would pass them to a place
    /// where the library is not.
    Closed,
}

pub enum Class<'a> {
    Program(Sight),
    /// The path of its interpreter.
    Script(&'a [u8]),
}

#[cfg(target_arch = "x86_64")]
const MACHINE: usize = 62;
#[cfg(not(target_arch = "x86_64"))]
const MACHINE: usize = 183;

/// Whether the program with this name or path has a server start its commands, where no trace can follow.
pub fn hands_work_over(program: &[u8]) -> bool {
    const NAMES: [&[u8]; 7] = [b"bsub", b"qsub", b"rsh", b"sbatch", b"srun", b"ssh", b"systemd-run"];
    program.rsplit(|&byte| byte == b'/').next().is_some_and(|name| NAMES.contains(&name))
}

/// Judges a file by its mode and its first bytes.
pub fn classify(mode: u32, head: &[u8]) -> Class<'_> {
    const SETS_IDS: u32 = 0o6000;
    if let Some(line) = head.strip_prefix(b"#!") {
        let mut words = line.split(|byte| b" \t\n".contains(byte));
        return Class::Script(words.find(|word| !word.is_empty()).unwrap_or_default());
    }
    if !head.starts_with(b"\x7fELF") {
        // The caller falls back on a shell, or the kernel on an interpreter that was registered for it.
        return Class::Program(Sight::Seen);
    }
    if mode & SETS_IDS != 0 {
        return Class::Program(Sight::Closed);
    }
    Class::Program(sight_of_elf(head).unwrap_or(Sight::Closed))
}

fn sight_of_elf(head: &[u8]) -> Option<Sight> {
    const CLASS_64: usize = 2;
    const INTERPRETER: usize = 3;
    const NOTE: usize = 4;
    if number(head, 4, 1)? != CLASS_64 || number(head, 18, 2)? != MACHINE {
        return None;
    }
    let segments = head.get(number(head, 32, 8)?..)?;
    let segment_bytes = number(head, 54, 2)?;
    let mut sight = Sight::Static;
    for index in 0..number(head, 56, 2)? {
        let segment = segments.get(index * segment_bytes..)?;
        match number(segment, 0, 4)? {
            INTERPRETER => sight = Sight::Seen,
            NOTE => {
                let notes = head.get(number(segment, 8, 8)?..).unwrap_or_default();
                let mut words = notes.chunks(4).take(number(segment, 32, 8)? / 4);
                if words.any(|word| word == b"Go\0\0") {
                    return Some(Sight::Closed);
                }
            }
            _ => {}
        }
    }
    Some(sight)
}

fn number(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    let digits = bytes.get(at..)?.get(..width)?;
    Some(digits.iter().rev().fold(0, |number, &digit| number << 8 | usize::from(digit)))
}
