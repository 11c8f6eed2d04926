//! The three variables that carry tracing from a process to its children.
//!
//! A process takes them out of its environment before its program can see them, and the hooks put them into
//! that of each program that it starts. So a command that prints, stores or forwards its environment does as
//! it would untraced, and one that clears it is still traced.

use core::ffi::c_char;

use crate::bytes;
use crate::layout::{PRELOAD, SANITIZER, VARIABLE};
use crate::settings::Settings;

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
}

/// A list of `NAME=value` strings that ends in null, or null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Environment(*mut *mut c_char);

pub fn current() -> Environment {
    // SAFETY: as for `getenv`, no other thread may be changing it.
    Environment(unsafe { environ })
}

/// The variables that are lists, each with what tracing adds to its end.
pub fn additions(settings: &Settings) -> [(&'static str, &'static [u8]); 2] {
    [(PRELOAD, settings.library), (SANITIZER[0], SANITIZER[1].as_bytes())]
}

fn value_of<'a>(entry: *const c_char, name: &str) -> Option<&'a [u8]> {
    // SAFETY: entries are strings, and each byte is read only if those before it were not NUL.
    unsafe {
        let wanted = name.bytes().chain([b'=']);
        let is_named = wanted.enumerate().all(|(index, byte)| entry.cast::<u8>().add(index).read() == byte);
        is_named.then(|| bytes::of(entry.add(name.len() + 1)))
    }
}

impl Environment {
    fn entries<'a>(self) -> &'a [*mut c_char] {
        if self.0.is_null() {
            return &[];
        }
        // SAFETY: the list ends in null, and lasts as long as the call that it was given to.
        unsafe {
            let len = (0..).take_while(|&index| !self.0.add(index).read().is_null()).count();
            core::slice::from_raw_parts(self.0, len)
        }
    }

    pub fn get<'a>(self, name: &str) -> Option<&'a [u8]> {
        self.entries().iter().find_map(|&entry| value_of(entry, name))
    }

    /// Lends a copy that has the variables. `None` if there is no memory for one.
    pub fn with_tracing<T>(self, settings: &Settings, work: impl FnOnce(Self) -> T) -> Option<T> {
        let additions = additions(settings);
        let list_bytes = (self.entries().len() + 4) * size_of::<usize>();
        let text_bytes = |&(name, added): &(&str, &[u8])| {
            name.len() + self.get(name).map_or(0, <[u8]>::len) + added.len() + 3
        };
        bytes::with_space(list_bytes + additions.iter().map(text_bytes).sum::<usize>(), |space| {
            let (list, mut text) = space.split_at_mut(list_bytes);
            let mut slots = list.chunks_exact_mut(size_of::<usize>());
            let mut push = |entry: *const u8| {
                if let Some(slot) = slots.next() {
                    slot.copy_from_slice(&(entry as usize).to_ne_bytes());
                }
            };
            let mut missing = additions.map(Some);
            for &entry in self.entries() {
                let extended = missing.iter_mut().find_map(|addition| {
                    value_of(entry, addition.as_ref()?.0)?;
                    // SAFETY: entries are strings.
                    bytes::join(&mut text, &[unsafe { bytes::of(entry) }, b":", addition.take()?.1])
                });
                push(extended.map_or(entry.cast(), <[u8]>::as_ptr));
            }
            for (name, added) in missing.into_iter().flatten() {
                if let Some(entry) = bytes::join(&mut text, &[name.as_bytes(), b"=", added]) {
                    push(entry.as_ptr());
                }
            }
            push(settings.entry.as_ptr());
            push(core::ptr::null());
            work(Self(list.as_mut_ptr().cast()))
        })
    }
}

/// Undoes [`Environment::with_tracing`] in place, since `main` is given the same list.
pub fn hide(settings: &Settings) {
    let list = current();
    let len = list.entries().len();
    let mut kept = 0;
    // SAFETY: this runs before `main`. The list and its strings are writable, and all indices are inside them.
    unsafe {
        for index in 0..len {
            let entry = list.0.add(index).replace(core::ptr::null_mut());
            let mut is_ours = value_of(entry, VARIABLE).is_some();
            for (name, added) in additions(settings) {
                match value_of(entry, name).and_then(|value| value.strip_suffix(added)) {
                    Some([]) => is_ours = true,
                    Some([own @ .., b':']) => entry.add(name.len() + 1 + own.len()).write(0),
                    _ => {}
                }
            }
            if !is_ours {
                list.0.add(kept).write(entry);
                kept += 1;
            }
        }
    }
}
