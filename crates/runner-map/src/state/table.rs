//! A hash table in a file, so that memory does not grow with the number of items.
//!
//! After a header come levels of buckets, each level twice as long as the one before. A key has one
//! bucket in each level, and lies in the first of those that had room. Nothing is ever moved or
//! removed, so a search ends at the first empty slot. The file has holes where nothing has been put.
//!
//! A slot is four little-endian words, the first being its key, and is written in one call. So
//! several processes may use a table without a lock: if two take the same empty slot, one's entry
//! is lost, and none is ever wrong.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

const MAGIC: &[u8; 8] = b"hsmap\0\0\0";
const VERSION: u64 = 1;
const SLOT: usize = 32;
const BUCKET: usize = 32 * SLOT;
/// With these, the header has the room of one bucket before the first level.
const LEVELS: std::ops::Range<u32> = 0..32;

pub(super) type Words = [u64; 3];

/// Where a key is, or would go.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    key: u64,
    offset: u64,
}

#[derive(Debug)]
pub(super) struct Table(File);

impl Table {
    /// Makes a table of an empty file.
    pub fn create(file: File) -> io::Result<Self> {
        file.write_all_at(&[*MAGIC, VERSION.to_le_bytes()].concat(), 0)?;
        Ok(Self(file))
    }

    pub fn open(file: File) -> io::Result<Self> {
        let mut header = [[0; 8]; 2];
        file.read_at(header.as_flattened_mut(), 0)?;
        let version = u64::from_le_bytes(header[1]);
        if header[0] != *MAGIC {
            return Err(io::Error::other("it is damaged; delete it to start afresh"));
        }
        if version > VERSION {
            return Err(io::Error::other(format!(
                "it has version {version}, and this hetsched reads up to {VERSION}"
            )));
        }
        Ok(Self(file))
    }

    /// `key` must be a good hash.
    pub fn find(&self, key: u64) -> io::Result<(Place, Option<Words>)> {
        // 0 marks an empty slot.
        let key = key.max(1);
        for level in LEVELS {
            let buckets = 1 << level;
            let start = (buckets + key % buckets) * BUCKET as u64;
            let mut bucket = [0; BUCKET];
            // What lies beyond the end of the file is empty.
            self.0.read_at(&mut bucket, start)?;
            for (index, slot) in bucket.as_chunks::<SLOT>().0.iter().enumerate() {
                let word = |at: usize| u64::from_le_bytes(slot.as_chunks().0[at]);
                let place = Place { key, offset: start + (index * SLOT) as u64 };
                match word(0) {
                    0 => return Ok((place, None)),
                    found if found == key => return Ok((place, Some([1, 2, 3].map(word)))),
                    _ => {}
                }
            }
        }
        Err(io::ErrorKind::StorageFull.into())
    }

    /// An empty place must be filled before another key is looked for.
    pub fn put(&self, place: Place, [first, second, third]: Words) -> io::Result<()> {
        self.0.write_all_at(
            [place.key, first, second, third].map(u64::to_le_bytes).as_flattened(),
            place.offset,
        )
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_hash_map_and_stays_small() {
        let mut random = fastrand::Rng::with_seed(3);
        let keys = Vec::from_iter((0..5000).map(|_| random.u64(..)));
        let table = Table::create(tempfile::tempfile().unwrap()).unwrap();
        let mut expected = HashMap::new();
        for round in 0..15_000 {
            let key = keys[random.usize(..keys.len())];
            let (place, found) = table.find(key).unwrap();
            assert_eq!(found, expected.insert(key, [round, 0, key]));
            table.put(place, [round, 0, key]).unwrap();
        }
        assert!(table.0.metadata().unwrap().len() < 4 * (SLOT * keys.len()) as u64);
        assert!(Table::open(table.0).is_ok());
    }

    #[test]
    fn a_later_version_and_another_file_are_refused() {
        let file = tempfile::tempfile().unwrap();
        assert!(Table::open(file.try_clone().unwrap()).unwrap_err().to_string().contains("damaged"));
        file.write_all_at(&[*MAGIC, 2u64.to_le_bytes()].concat(), 0).unwrap();
        assert!(Table::open(file).unwrap_err().to_string().contains("has version 2"));
    }
}
