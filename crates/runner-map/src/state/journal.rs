//! Taking over what `map` once kept in a journal of version 2.
//!
//! Each record of that is eight little-endian words: a tag, a task's key, five fields, and the XXH3
//! hash of those seven. It is read as a stream, as it may be longer than memory.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek};

use xxhash_rust::xxh3::xxh3_64;

use super::record::{Entry, FROM_JOURNAL, NOT_DONE, TYPICAL, Usage};
use super::table::Table;

const MEASURED: u8 = 4;
const STARTED: u8 = 5;
const FAILED: u8 = 6;
const DUE: u8 = 7;
const SUCCEEDED: u8 = 8;
const OUT_OF_MEMORY: u8 = 10;

pub(super) fn import(journal: &File, table: &Table) -> io::Result<()> {
    // A damaged record with whole ones after it may have been a start, so no success before it is believed.
    let mut believed_from = 0;
    let mut next = 0;
    for_each_whole(journal, |position, _| {
        if position != next {
            believed_from = position;
        }
        next = position + 1;
        Ok(())
    })?;
    let update = |key, change: &dyn Fn(&mut Entry)| {
        let (place, entry) = Entry::find(table, key)?;
        let mut entry = entry.unwrap_or_default();
        change(&mut entry);
        entry.put(table, place)
    };
    for_each_whole(journal, |position, [tag, key, first, second, third]| match tag as u8 {
        SUCCEEDED if position >= believed_from => {
            update(key, &|entry| *entry = Entry { stamp: FROM_JOURNAL, time: second, ..*entry })
        }
        STARTED | FAILED | DUE => update(key, &|entry| entry.stamp = NOT_DONE),
        OUT_OF_MEMORY => update(key, &|entry| entry.usage.bytes = first as f32),
        MEASURED => {
            let usage =
                Usage { seconds: f32::from_bits(third as u32), bytes: f32::from_bits((third >> 32) as u32) };
            update(key, &|entry| entry.usage = usage)?;
            update(TYPICAL, &|entry| {
                entry.usage = Usage { bytes: usage.bytes.max(entry.usage.bytes), ..usage }
            })
        }
        _ => Ok(()),
    })
}

/// Gives the position and the first words of each record that is not damaged.
fn for_each_whole(
    mut journal: &File,
    mut take: impl FnMut(u64, [u64; 5]) -> io::Result<()>,
) -> io::Result<()> {
    journal.rewind()?;
    let mut reader = BufReader::new(journal);
    let mut words = [[0; 8]; 8];
    for position in 0.. {
        match reader.read_exact(words.as_flattened_mut()) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => break,
            read => read?,
        }
        if xxh3_64(words[..7].as_flattened()) == u64::from_le_bytes(words[7]) {
            take(position, std::array::from_fn(|at| u64::from_le_bytes(words[at])))?;
        }
    }
    Ok(())
}
