//! `--pipe`: a stream, cut between lines.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3Default;

use super::lines::Stream;
use crate::Share;
use crate::error::{Error, Result};
use crate::spool::{Spool, Spooled};

/// The most that is read at once. A block may be of any size.
const PIECE: usize = 1 << 20;
/// The memory for the blocks that wait or are being worked on.
const MEMORY: usize = 32 << 20;

/// A command's standard input.
#[derive(Debug)]
pub(crate) struct Block {
    pub bytes: Spooled,
    pub hash: u64,
}

pub(super) struct Blocks {
    name: String,
    reader: BufReader<Box<dyn Read + Send>>,
    /// What was read beyond the last block.
    surplus: Cursor<Vec<u8>>,
    has_ended: bool,
    end: u8,
    share: Share,
    header: Vec<u8>,
    block: Gathered,
}

struct Gathered {
    spool: Arc<Spool>,
    bytes: Spooled,
    hash: Xxh3Default,
}

impl Gathered {
    fn push(&mut self, piece: Vec<u8>) -> Result<()> {
        self.hash.update(&piece);
        self.bytes.push(piece, &self.spool).map_err(Error::temporary)
    }
}

impl Blocks {
    pub fn open(stream: Stream, end: u8, share: Share, has_header: bool) -> Result<Self> {
        let Stream { name, mut reader } = stream;
        let mut header = Vec::new();
        if has_header {
            let read = (&mut reader).take(PIECE as u64).read_until(end, &mut header);
            if read.map_err(|cause| Error::input(&name, cause))? == PIECE {
                return Err(Error::input(&name, "its header is longer than 1 MiB"));
            }
        }
        let block =
            Gathered { spool: Spool::new(MEMORY), bytes: Spooled::default(), hash: Xxh3Default::new() };
        Ok(Self { name, reader, surplus: Cursor::default(), has_ended: false, end, share, header, block })
    }

    pub fn next_block(&mut self) -> Result<Option<Block>> {
        self.block.hash.reset();
        self.block.push(self.header.clone())?;
        match self.share {
            Share::Lines(count) => self.take_lines(count)?,
            Share::Block(size) => self.take_up_to(size)?,
            _ => {}
        }
        let block = Block { bytes: std::mem::take(&mut self.block.bytes), hash: self.block.hash.digest() };
        Ok((block.bytes.len() > self.header.len() as u64).then_some(block))
    }

    /// Takes the whole lines within `size` bytes. A line that fills the last piece is taken to its end.
    fn take_up_to(&mut self, mut size: usize) -> Result<()> {
        while size > PIECE && !self.has_ended {
            let length = PIECE.min(size - PIECE);
            let piece = self.read(length)?;
            self.block.push(piece)?;
            size -= length;
        }
        let mut piece = self.read(size)?;
        if self.has_ended {
            return self.block.push(piece);
        }
        match memchr::memrchr(self.end, &piece) {
            Some(last) => {
                self.surplus = Cursor::new(piece.split_off(last + 1));
                self.block.push(piece)
            }
            None => {
                self.block.push(piece)?;
                self.take_lines(1)
            }
        }
    }

    fn read(&mut self, length: usize) -> Result<Vec<u8>> {
        if self.has_ended {
            return Ok(Vec::new());
        }
        let mut piece = Vec::with_capacity(length);
        let read = (&mut self.surplus).chain(&mut self.reader).take(length as u64).read_to_end(&mut piece);
        self.has_ended = read.map_err(|cause| Error::input(&self.name, cause))? < length;
        Ok(piece)
    }

    fn take_lines(&mut self, mut count: usize) -> Result<()> {
        let mut piece = Vec::new();
        let mut reader = (&mut self.surplus).chain(&mut self.reader);
        while count > 0 && !self.has_ended {
            let buffer = match reader.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                buffer => buffer.map_err(|cause| Error::input(&self.name, cause))?,
            };
            self.has_ended = buffer.is_empty();
            let mut length = buffer.len();
            for at in memchr::memchr_iter(self.end, buffer) {
                count -= 1;
                if count == 0 {
                    length = at + 1;
                    break;
                }
            }
            piece.extend_from_slice(&buffer[..length]);
            reader.consume(length);
            if piece.len() >= PIECE {
                self.block.push(std::mem::take(&mut piece))?;
            }
        }
        self.block.push(piece)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(input: &[u8], share: Share, has_header: bool) -> Vec<Vec<u8>> {
        let stream = Stream::new(String::new(), Cursor::new(input.to_vec()));
        let mut blocks = Blocks::open(stream, b'\n', share, has_header).unwrap();
        std::iter::from_fn(|| blocks.next_block().unwrap()).map(|block| block.bytes.to_vec()).collect()
    }

    #[test]
    fn blocks_end_between_lines_and_each_has_the_header() {
        assert_eq!(
            cut(b"a\nbb\nlong line\nc", Share::Block(6), false),
            [&b"a\nbb\n"[..], b"long line\n", b"c"]
        );
        assert_eq!(cut(b"h\n1\n2\n3\n", Share::Lines(2), true), [&b"h\n1\n2\n"[..], b"h\n3\n"]);
        assert!(cut(b"h\n", Share::Block(6), true).is_empty());
    }

    #[test]
    fn no_byte_is_lost_whatever_the_sizes() {
        let mut random = fastrand::Rng::with_seed(2);
        for size in [1, 7, 5000, PIECE, PIECE + 1, 3 * PIECE - 5, usize::MAX] {
            let mut input = Vec::new();
            for _ in 0..40 {
                let longest = [3, 9000, PIECE / 4, PIECE + PIECE / 4][random.usize(..4)];
                input.extend(vec![random.alphabetic() as u8; random.usize(..longest)]);
                input.push(b'\n');
            }
            for share in [Share::Block(size), Share::Lines(size)] {
                let blocks = cut(&input, share, false);
                assert!(
                    blocks.concat() == input && blocks.iter().all(|block| block.ends_with(b"\n")),
                    "{share:?}"
                );
            }
        }
    }
}
