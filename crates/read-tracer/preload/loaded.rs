//! The program and libraries of this process, and their symbols.
//!
//! `dlsym` would do, but before glibc 2.34 it is in a library that many programs do not load, and it
//! allocates, which deadlocks when the hook was called by an allocator that is starting up.

use core::ffi::{c_char, c_int, c_void};
use core::iter::successors;

use crate::bytes;

unsafe extern "C" {
    fn dl_iterate_phdr(
        visit: extern "C" fn(&Object, usize, *mut c_void) -> c_int,
        with: *mut c_void,
    ) -> c_int;
}

/// The start of a `struct dl_phdr_info`.
#[repr(C)]
pub struct Object {
    base: usize,
    path: *const c_char,
    segments: *const Segment,
    segment_count: u16,
}

#[repr(C)]
struct Segment {
    kind: u32,
    flags: u32,
    offset: usize,
    address: usize,
    physical_address: usize,
    file_bytes: usize,
    memory_bytes: usize,
    alignment: usize,
}

#[repr(C)]
struct Symbol {
    name: u32,
    info: u8,
    other: u8,
    section: u16,
    value: usize,
    size: usize,
}

/// Visits the objects in the order in which symbols are looked up.
pub fn for_each(mut visit: &mut dyn FnMut(&Object)) {
    extern "C" fn each(object: &Object, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: it points to the argument of `for_each`, which nothing else uses meanwhile.
        unsafe { (*visit.cast::<&mut dyn FnMut(&Object)>())(object) };
        0
    }
    // SAFETY: the callback gets its own argument back, and an object that lasts for the call.
    unsafe { dl_iterate_phdr(each, (&raw mut visit).cast()) };
}

impl Object {
    pub fn path(&self) -> &[u8] {
        // SAFETY: the loader keeps the name while the object is loaded.
        unsafe { bytes::of(self.path) }
    }

    fn segments(&self) -> &[Segment] {
        // SAFETY: the loader gives that many.
        unsafe { core::slice::from_raw_parts(self.segments, self.segment_count.into()) }
    }

    pub fn contains(&self, address: usize) -> bool {
        const LOAD: u32 = 1;
        let offset = address.wrapping_sub(self.base);
        let mut loaded = self.segments().iter().filter(|segment| segment.kind == LOAD);
        loaded.any(|segment| offset.wrapping_sub(segment.address) < segment.memory_bytes)
    }

    pub fn symbols(&self) -> Option<Symbols> {
        const DYNAMIC: u32 = 2;
        let dynamic = self.segments().iter().find(|segment| segment.kind == DYNAMIC)?;
        let mut symbols =
            Symbols { base: self.base, table: 0, names: 0, versions: 0, needed: 0, gnu_hash: 0, old_hash: 0 };
        let mut entry = self.base.wrapping_add(dynamic.address) as *const [usize; 2];
        loop {
            // SAFETY: the section is loaded, and ends with a tag of 0.
            let [tag, value] = unsafe { entry.read() };
            // glibc has added the base to these, and musl has not.
            let address = if self.contains(value) { value } else { self.base.wrapping_add(value) };
            match tag {
                0 => return (symbols.table != 0 && symbols.names != 0).then_some(symbols),
                4 => symbols.old_hash = address,
                5 => symbols.names = address,
                6 => symbols.table = address,
                0x6fff_fef5 => symbols.gnu_hash = address,
                0x6fff_fff0 => symbols.versions = address,
                0x6fff_fffe => symbols.needed = address,
                _ => {}
            }
            entry = entry.wrapping_add(1);
        }
    }
}

/// A symbol's name, hashed at compile time: every traced process looks up some dozens.
pub struct Name {
    text: &'static [u8],
    hash: u32,
}

impl Name {
    pub const fn new(text: &'static str) -> Self {
        let text = text.as_bytes();
        let mut hash = 5381_u32;
        let mut index = 0;
        while index < text.len() {
            hash = hash.wrapping_mul(33).wrapping_add(text[index] as u32);
            index += 1;
        }
        Self { text, hash }
    }
}

/// The addresses of an object's tables, or 0 for those that it lacks.
pub struct Symbols {
    base: usize,
    table: usize,
    names: usize,
    versions: usize,
    needed: usize,
    gnu_hash: usize,
    old_hash: usize,
}

impl Symbols {
    /// The address of the default version of a function that the object defines.
    pub fn find(&self, name: &Name) -> Option<usize> {
        self.find_version(name, false)
    }

    /// That of a version which it keeps for older programs.
    pub fn find_old(&self, name: &Name) -> Option<usize> {
        self.find_version(name, true)
    }

    /// Whether the object uses a symbol with this version from any library.
    pub fn needs(&self, version: &[u8]) -> bool {
        // SAFETY: each entry of the table is four words, and says where the next of its list is.
        let word = |entry: usize, index: usize| unsafe { (entry as *const u32).add(index).read() as usize };
        let next = |&entry: &usize| (word(entry, 3) != 0).then(|| entry + word(entry, 3));
        let libraries = successors((self.needed != 0).then_some(self.needed), next);
        let mut versions = libraries.flat_map(|library| successors(Some(library + word(library, 2)), next));
        // SAFETY: a version's entry has the offset of a string.
        versions.any(|entry| unsafe { bytes::of((self.names + word(entry, 2)) as *const c_char) } == version)
    }

    fn find_version(&self, &Name { text: name, hash }: &Name, wants_old: bool) -> Option<usize> {
        // SAFETY: only words of the hash tables are read, at the places that their own counts give.
        let word = |table: usize, index: usize| unsafe { (table as *const u32).add(index).read() };
        if self.gnu_hash == 0 {
            let count = if self.old_hash == 0 { 0 } else { word(self.old_hash, 1) };
            return (0..count as usize).find_map(|index| self.function(index, name, wants_old));
        }
        let bucket_count = word(self.gnu_hash, 0);
        let first_hashed = word(self.gnu_hash, 1) as usize;
        let buckets = 4 + 2 * word(self.gnu_hash, 2) as usize;
        let chains = buckets + bucket_count as usize;
        let mut index = word(self.gnu_hash, buckets + hash.checked_rem(bucket_count)? as usize) as usize;
        while index != 0 {
            let link = word(self.gnu_hash, chains + index.checked_sub(first_hashed)?);
            if link | 1 == hash | 1
                && let Some(address) = self.function(index, name, wants_old)
            {
                return Some(address);
            }
            index = if link & 1 == 0 { index + 1 } else { 0 };
        }
        None
    }

    fn function(&self, index: usize, name: &[u8], wants_old: bool) -> Option<usize> {
        const FUNCTION: u8 = 2;
        const NOT_DEFAULT: u16 = 0x8000;
        // SAFETY: the index comes from the object's own hash table, and the name's offset from its symbol.
        unsafe {
            let symbol = &*(self.table as *const Symbol).add(index);
            let is_old =
                self.versions != 0 && (self.versions as *const u16).add(index).read() & NOT_DEFAULT != 0;
            let is_defined = symbol.section != 0 && symbol.info & 0xf == FUNCTION && is_old == wants_old;
            let own_name = (self.names + symbol.name as usize) as *const u8;
            // Each byte is read only if those before it were not NUL.
            let is_named =
                name.iter().chain(&[0]).enumerate().all(|(at, &byte)| own_name.add(at).read() == byte);
            (is_defined && is_named).then(|| self.base.wrapping_add(symbol.value))
        }
    }
}
