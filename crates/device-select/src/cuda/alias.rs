//! A second name for a library that is loaded.
//!
//! The dynamic loader looks for a name among the loaded libraries before it searches any folder,
//! and for a symbol in a library's dependencies too. So an empty library that has the one name and
//! depends on the other is an alias. No call makes one, so its file is put together in memory.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};

use libloading::os::unix::{Library, RTLD_LAZY};

const FILE_HEADER: u64 = 64;
const SEGMENT_HEADER: u64 = 56;
const SYMBOL: u64 = 24;
/// Large enough for every processor's pages.
const ALIGNMENT: u64 = 1 << 16;

const DT_NEEDED: u64 = 1;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_STRSZ: u64 = 10;
const DT_SYMENT: u64 = 11;
const DT_SONAME: u64 = 14;

/// Does nothing if the name leads to a loaded library already, or if the system refuses.
pub(super) fn add(alias: &str, target: &str) {
    // SAFETY: with this flag nothing is loaded.
    if unsafe { Library::open(Some(alias), RTLD_LAZY | libc::RTLD_NOLOAD) }.is_ok() {
        return;
    }
    let Some(file) = image(alias, target).ok().and_then(|image| in_memory(&image)) else { return };
    // SAFETY: it has no code.
    let library = unsafe { Library::open(Some(format!("/proc/self/fd/{}", file.as_raw_fd())), RTLD_LAZY) };
    // The loader also knows it by that path, which no other file must get.
    std::mem::forget(library.map(|library| (library, file)));
}

fn in_memory(contents: &[u8]) -> Option<File> {
    // SAFETY: the name is a C string, and a descriptor that the call returns is ours alone.
    let mut file = unsafe {
        let descriptor = libc::syscall(libc::SYS_memfd_create, c"library alias".as_ptr(), libc::MFD_CLOEXEC);
        (descriptor >= 0).then(|| File::from_raw_fd(descriptor as i32))?
    };
    file.write_all(contents).ok().map(|()| file)
}

/// An ELF file: its header, three segment headers, the dynamic section, and empty tables of symbols.
fn image(alias: &str, target: &str) -> std::io::Result<Vec<u8>> {
    const SEGMENTS: u64 = 3;
    const ENTRIES: u64 = 8;
    // One bucket and one chain, both empty.
    const HASH_TABLE: [u32; 4] = [1, 1, 0, 0];
    let strings = format!("\0{alias}\0{target}\0");
    let dynamic = FILE_HEADER + SEGMENTS * SEGMENT_HEADER;
    let symbols = dynamic + 16 * ENTRIES;
    let hash = symbols + SYMBOL;
    let names = hash + size_of_val(&HASH_TABLE) as u64;
    let end = names + strings.len() as u64;

    // This program's own header says which processor and ABI the loader expects.
    let mut own = [0; FILE_HEADER as usize];
    File::open("/proc/self/exe")?.read_exact(&mut own)?;
    let mut file = [&own[..16], &libc::ET_DYN.to_ne_bytes(), &own[18..24]].concat();
    file.extend([0, FILE_HEADER, 0].map(u64::to_ne_bytes).concat());
    file.extend(&own[48..52]);
    file.extend(
        [FILE_HEADER, SEGMENT_HEADER, SEGMENTS, 0, 0, 0].map(|size| (size as u16).to_ne_bytes()).concat(),
    );

    // Without the last, the loader would make every stack executable.
    for (kind, start, size) in
        [(libc::PT_LOAD, 0, end), (libc::PT_DYNAMIC, dynamic, 16 * ENTRIES), (libc::PT_GNU_STACK, 0, 0)]
    {
        file.extend([kind, libc::PF_R | libc::PF_W].map(u32::to_ne_bytes).concat());
        file.extend([start, start, start, size, size, ALIGNMENT].map(u64::to_ne_bytes).concat());
    }
    let entries: [[u64; 2]; ENTRIES as usize] = [
        [DT_SONAME, 1],
        [DT_NEEDED, alias.len() as u64 + 2],
        [DT_HASH, hash],
        [DT_STRTAB, names],
        [DT_SYMTAB, symbols],
        [DT_STRSZ, strings.len() as u64],
        [DT_SYMENT, SYMBOL],
        [0, 0],
    ];
    file.extend(entries.as_flattened().iter().flat_map(|word| word.to_ne_bytes()));
    file.extend([0; SYMBOL as usize]);
    file.extend(HASH_TABLE.map(u32::to_ne_bytes).concat());
    file.extend(strings.as_bytes());
    Ok(file)
}
