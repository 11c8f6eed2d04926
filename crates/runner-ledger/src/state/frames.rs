//! Records of any length. Each is a marker, its length in four bytes, its fields in postcard's encoding, and
//! their XXH3 hash. After damage, the next marker with a right hash is the next record.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// No UTF-8 text holds these bytes.
const MARKER: [u8; 2] = [0xF8, 0xFE];

/// Adds a record to `bytes`.
pub(super) fn encode(record: &impl Serialize, bytes: &mut Vec<u8>) {
    let fields = postcard::to_allocvec(record).expect("every field can be encoded");
    bytes.extend(MARKER);
    bytes.extend((fields.len() as u32).to_le_bytes());
    bytes.extend_from_slice(&fields);
    bytes.extend(xxh3_64(&fields).to_le_bytes());
}

/// A whole record, and where its bytes are.
pub(super) struct Frame<T> {
    pub record: T,
    pub start: usize,
    pub end: usize,
}

/// The whole records in `bytes`.
pub(super) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> impl Iterator<Item = Frame<T>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        while start < bytes.len() {
            if let Some((record, rest)) = first(&bytes[start..]) {
                let frame = Frame { record, start, end: bytes.len() - rest.len() };
                start = frame.end;
                return Some(frame);
            }
            start += 1;
        }
        None
    })
}

/// The record that `bytes` begin with, and what follows it.
fn first<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<(T, &'a [u8])> {
    let (length, rest) = bytes.strip_prefix(&MARKER)?.split_first_chunk()?;
    let (fields, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    let (hash, rest) = rest.split_first_chunk()?;
    if u64::from_le_bytes(*hash) != xxh3_64(fields) {
        return None;
    }
    Some((postcard::from_bytes(fields).ok()?, rest))
}
