//! Entries as bytes. A frame that is torn or damaged hides no other.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use crate::entry::{Digest, Entry};

const MARK: &[u8; 4] = b"hsc1";

/// An entry whose checksum holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame<'a> {
    /// All of it, as it is stored.
    pub bytes: &'a [u8],
    pub key: &'a Digest,
    body: &'a [u8],
}

pub(crate) fn encode(entry: &Entry) -> Vec<u8> {
    let lists = Vec::from_iter(entry.lists.iter().map(|(digest, _)| digest));
    let body = postcard::to_allocvec(&(entry, lists)).expect("an entry has only lists of known length");
    let length = body.len() as u64;
    [&MARK[..], &length.to_le_bytes(), &xxh3_64(&body).to_le_bytes(), &body].concat()
}

/// The whole frames of a file, in order.
pub(crate) fn frames(mut rest: &[u8]) -> impl Iterator<Item = Frame<'_>> {
    std::iter::from_fn(move || {
        while !rest.is_empty() {
            if let Some(frame) = Frame::at_start_of(rest) {
                rest = &rest[frame.bytes.len()..];
                return Some(frame);
            }
            rest = &rest[1..];
        }
        None
    })
}

impl<'a> Frame<'a> {
    fn at_start_of(bytes: &'a [u8]) -> Option<Self> {
        let (length, rest) = bytes.strip_prefix(MARK)?.split_first_chunk()?;
        let (checksum, rest) = rest.split_first_chunk()?;
        let (body, rest) = rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
        if xxh3_64(body) != u64::from_le_bytes(*checksum) {
            return None;
        }
        Some(Self { bytes: &bytes[..bytes.len() - rest.len()], key: body.first_chunk()?, body })
    }

    /// Its lists have their digests, and no bytes yet.
    pub fn entry(self) -> Option<Entry> {
        let (mut entry, lists): (Entry, Vec<Digest>) = postcard::from_bytes(self.body).ok()?;
        entry.lists = lists.into_iter().map(|digest| (digest, Arc::default())).collect();
        Some(entry)
    }
}
