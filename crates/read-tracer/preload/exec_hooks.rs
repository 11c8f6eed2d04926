//! Hooks for the calls that start programs. They pass tracing on, or record that they could not.

use core::arch::naked_asm;
use core::ffi::{c_char, c_int, c_uint, c_void};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::environment::{self, Environment};
use crate::inspect::Program;
use crate::layout::VARIABLE;
use crate::program::{Sight, hands_work_over};
use crate::sys::CURRENT_FOLDER as HERE;
use crate::{bytes, library_hooks, next, note, settings};

type Text = *const c_char;
type Texts = *const Text;
type Opaque = *mut c_void;

const E2BIG: c_int = 7;
/// Linux takes no single argument of 128 KiB or more.
const LONGEST_ARGUMENT: usize = (128 << 10) - 1;

/// Calls `start` with the environment that the program should get.
fn start_traced(program: Program, own: Environment, start: impl Fn(Environment) -> c_int) -> c_int {
    let Some(settings) = settings::get() else { return start(own) };
    library_hooks::note_opened();
    let sight = program.inspect();
    // Another tracer, inside this one, takes over what it starts.
    let given = own.get(VARIABLE);
    let is_lost = given.is_some_and(|value| value != settings.value()) || !settings.is_reachable();
    if sight.is_some_and(|sight| is_lost || sight != Sight::Seen || hands_work_over(program.name())) {
        note::unseen(program.name());
    }
    // After `vfork` this is the parent's memory, and the parent is in a folder of its own.
    note::forget_current_folder();
    if is_lost || given.is_some() || sight == Some(Sight::Closed) {
        return start(own);
    }
    match own.with_tracing(settings, &start) {
        // `posix_spawn` returns its error.
        Some(result) if result != E2BIG && (result != -1 || next::errno() != E2BIG) => result,
        _ => {
            note::unseen(program.name());
            start(own)
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execve(path: Text, args: Texts, own: Environment) -> c_int {
    // SAFETY: only the environment differs from what the caller gave, as in each hook below.
    let start = |given| unsafe { next!(execve(path => Text, args => Texts, given => Environment) -> c_int) };
    start_traced(Program::At(HERE, path), own, start)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvpe(name: Text, args: Texts, own: Environment) -> c_int {
    // SAFETY: as in `execve`.
    let start = |given| unsafe { next!(execvpe(name => Text, args => Texts, given => Environment) -> c_int) };
    start_traced(Program::Searched(name), own, start)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fexecve(file: c_int, args: Texts, own: Environment) -> c_int {
    // SAFETY: as in `execve`.
    let start =
        |given| unsafe { next!(fexecve(file => c_int, args => Texts, given => Environment) -> c_int) };
    start_traced(Program::Open(file), own, start)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execveat(at: c_int, path: Text, args: Texts, own: Environment, flags: c_int) -> c_int {
    // SAFETY: as in `execve`.
    let start = |given| unsafe {
        next!(execveat(at => c_int, path => Text, args => Texts, given => Environment, flags => c_int) -> c_int)
    };
    let program = Program::At(at, path);
    start_traced(if program.name().is_empty() { Program::Open(at) } else { program }, own, start)
}

/// Whether this process has asked `posix_spawn` to change folders. Where a relative path then leads is not known here.
static SPAWNS_ELSEWHERE: AtomicBool = AtomicBool::new(false);

hooks! {
    [posix_spawn_file_actions_addchdir posix_spawn_file_actions_addchdir_np] (actions: Opaque, path: Text) -> c_int
        => SPAWNS_ELSEWHERE.store(true, Relaxed);
    [posix_spawn_file_actions_addfchdir posix_spawn_file_actions_addfchdir_np] (actions: Opaque, folder: c_int) -> c_int
        => SPAWNS_ELSEWHERE.store(true, Relaxed);
    [posix_spawn_file_actions_addopen] (actions: Opaque, number: c_int, path: Text, flags: c_int, mode: c_uint) -> c_int
        => opened_for_child(bytes::of(path), flags);
}

fn may_lead_elsewhere(path: &[u8]) -> bool {
    SPAWNS_ELSEWHERE.load(Relaxed) && !path.starts_with(b"/")
}

fn opened_for_child(path: &[u8], flags: c_int) {
    if may_lead_elsewhere(path) {
        note::unseen(b"posix_spawn");
    } else {
        note::opened(HERE, path, flags);
    }
}

macro_rules! spawn_hook {
    ($name:ident, $program:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            id: Opaque,
            path: Text,
            actions: Opaque,
            options: Opaque,
            args: Texts,
            own: Environment,
        ) -> c_int {
            // SAFETY: as in `execve`.
            let start = |given| unsafe {
                next!($name(id => Opaque, path => Text, actions => Opaque, options => Opaque, args => Texts,
                    given => Environment) -> c_int)
            };
            let program: Program = $program(path);
            if program.name().contains(&b'/') && may_lead_elsewhere(program.name()) {
                note::unseen(program.name());
            }
            start_traced(program, own, start)
        }
    };
}

spawn_hook!(posix_spawn, |path| Program::At(HERE, path));
spawn_hook!(posix_spawnp, Program::Searched);

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(path: Text, args: Texts) -> c_int {
    // SAFETY: this is how the function is defined.
    unsafe { execve(path, args, environment::current()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(name: Text, args: Texts) -> c_int {
    // SAFETY: this is how the function is defined.
    unsafe { execvpe(name, args, environment::current()) }
}

/// `execle`, whose environment comes after the null that ends the arguments.
unsafe extern "C" fn execve_after_args(path: Text, args: Texts) -> c_int {
    // SAFETY: the caller has given both the null and the environment.
    unsafe {
        let count = (0..).take_while(|&index| !args.add(index).read().is_null()).count();
        execve(path, args, args.add(count + 1).cast::<Environment>().read())
    }
}

/// Defines a variadic hook. It stores the arguments that came in registers just below those that came on the
/// stack, which makes one list of all, and calls the function with that.
macro_rules! list_hook {
    ($name:ident, $with_list:ident) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name(path: Text) -> c_int {
            #[cfg(target_arch = "x86_64")]
            naked_asm!(
                "pop rax", "push r9", "push r8", "push rcx", "push rdx", "push rsi", "mov rsi, rsp", "push rax",
                "call {}", "pop rcx", "add rsp, 40", "push rcx", "ret",
                sym $with_list
            );
            #[cfg(target_arch = "aarch64")]
            naked_asm!(
                "stp x29, x30, [sp, -80]!", "str x1, [sp, 24]", "stp x2, x3, [sp, 32]", "stp x4, x5, [sp, 48]",
                "stp x6, x7, [sp, 64]", "add x1, sp, 24", "bl {}", "ldp x29, x30, [sp], 80", "ret",
                sym $with_list
            );
        }
    };
}

list_hook!(execl, execv);
list_hook!(execlp, execvp);
list_hook!(execle, execve_after_args);

#[unsafe(no_mangle)]
unsafe extern "C" fn system(line: Text) -> c_int {
    // SAFETY: only the line differs from what the caller gave.
    unsafe { with_traced_line(line, |line| next!(system(line => Text) -> c_int)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn popen(line: Text, mode: Text) -> Opaque {
    // SAFETY: only the line differs from what the caller gave.
    unsafe { with_traced_line(line, |line| next!(popen(line => Text, mode => Text) -> Opaque)) }
}

/// The C library starts the shell of `system` and `popen` past the hooks, with an environment that other threads
/// are using. So that shell is given a line that sets the variables and starts the real one.
unsafe fn with_traced_line<T>(line: Text, run: impl Fn(Text) -> T) -> T {
    const MOST_BYTES_AROUND: usize = 512;
    let Some(settings) = settings::get() else { return run(line) };
    // SAFETY: both functions take a string or null.
    let text = unsafe { bytes::of(line) };
    if text.is_empty() {
        return run(line);
    }
    let len = MOST_BYTES_AROUND + text.len() + 3 * text.iter().filter(|&&byte| byte == b'\'').count();
    let can_trace =
        len <= LONGEST_ARGUMENT && environment::current().get(VARIABLE).is_none() && settings.is_reachable();
    let run_traced = |space: &mut [u8]| {
        let mut free = space.iter_mut();
        let mut push = |parts: &[&[u8]]| {
            parts.iter().copied().flatten().zip(&mut free).for_each(|(from, to)| *to = *from);
        };
        push(&[b"export ", settings.entry]);
        for (name, added) in environment::additions(settings) {
            let name = name.as_bytes();
            push(&[b" ", name, b"=\"${", name, b"+$", name, b":}", added, b"\""]);
        }
        push(&[b"; exec /bin/sh -c '"]);
        for piece in text.split_inclusive(|&byte| byte == b'\'') {
            push(&[piece, if piece.ends_with(b"'") { b"\\''" } else { b"" }]);
        }
        push(&[b"' sh\0"]);
        run(space.as_ptr().cast())
    };
    if can_trace && let Some(result) = bytes::with_space(len, run_traced) {
        return result;
    }
    note::unseen(b"/bin/sh");
    run(line)
}
