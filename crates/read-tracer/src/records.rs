//! Reading a log. A command can write anything into it, so nothing in it is trusted.

use crate::layout::{FIRST_RECORD, FIRST_TIER, Head, WORD, kind, table_bytes};

/// The bytes of a log, up to its end.
pub(crate) struct Log(pub Vec<u8>);

/// What a process did. Paths are absolute.
pub(crate) enum Event<'a> {
    /// One of the kinds of record whose bytes are a path.
    Used(u8, &'a [u8]),
    Moved {
        from: &'a [u8],
        to: &'a [u8],
    },
    Unseen(&'a [u8]),
}

impl Log {
    pub fn has_losses(&self) -> bool {
        self.0[WORD..FIRST_RECORD] != [0; WORD]
    }

    /// Visits the events in the order in which they happened.
    pub fn for_each(&self, mut visit: impl FnMut(Event<'_>)) {
        let mut path = Vec::new();
        let mut other = Vec::new();
        let mut offset = FIRST_RECORD;
        while let Some((head, bytes)) = self.record(offset) {
            match head.kind {
                kind::UNFINISHED | kind::FOLDER | kind::NAME => {}
                kind::UNSEEN => visit(Event::Unseen(bytes)),
                kind::MOVED => {
                    let name =
                        |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize);
                    if let Some(from) = name(0).and_then(|from| self.path(from, &mut path))
                        && let Some(to) = name(4).and_then(|to| self.path(to, &mut other))
                    {
                        visit(Event::Moved { from, to });
                    }
                }
                kind => {
                    if let Some(path) = self.path(offset, &mut path) {
                        visit(Event::Used(kind, path));
                    }
                }
            }
            offset += head.record_bytes();
            if offset >= FIRST_TIER && offset.is_power_of_two() {
                offset += table_bytes(offset);
            }
        }
    }

    fn record(&self, offset: usize) -> Option<(Head, &[u8])> {
        let (word, rest) = self.0.get(offset..)?.split_first_chunk()?;
        let head = Head::decode(u64::from_le_bytes(*word));
        Some((head, rest.get(..head.len.into())?))
    }

    /// The absolute path of the record at `offset`.
    fn path<'a>(&self, offset: usize, path: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        let (head, name) = self.record(offset)?;
        path.clear();
        if head.folder != 0 {
            path.extend_from_slice(self.record(head.folder as usize)?.1.get(WORD..)?);
            path.push(b'/');
        }
        path.extend_from_slice(name);
        path.starts_with(b"/").then_some(path)
    }
}
