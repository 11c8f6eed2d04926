//! What goes first: the results that save least time per byte.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::entry::Digest;

/// A file in a store.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Object {
    pub bytes: u64,
    /// When it entered, in seconds since 1970.
    pub since: u64,
}

/// An entry in a store.
#[derive(Clone, Debug)]
pub(crate) struct Record {
    /// Of the entry itself.
    pub bytes: u64,
    pub seconds: f32,
    /// Those of its files that the store holds. The others are current outputs, or gone.
    pub objects: Vec<Digest>,
    pub lists: Vec<Digest>,
}

/// Which entries and files are to go.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Eviction {
    pub records: FxHashSet<usize>,
    pub objects: FxHashSet<Digest>,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Goal {
    /// Free this many bytes.
    Bytes(u64),
    /// The same, but spare the entries that hold no file.
    BytesOfFiles(u64),
    /// Free all files of results that entered no later than this.
    EnteredBy(u64),
}

pub(crate) fn choose(objects: &FxHashMap<Digest, Object>, records: &[Record], goal: Goal) -> Eviction {
    let mut users = FxHashMap::<Digest, usize>::default();
    for id in records.iter().flat_map(|record| &record.objects) {
        *users.entry(*id).or_default() += 1;
    }
    let mut eviction = Eviction::default();
    let is_wanted = |freed: u64, newest: Option<u64>| match goal {
        Goal::Bytes(bytes) => freed < bytes,
        Goal::BytesOfFiles(bytes) => freed < bytes && newest.is_some(),
        Goal::EnteredBy(time) => newest.is_some_and(|newest| newest <= time),
    };

    // A file that no entry names, such as a failed attempt's, saves no time at all.
    let mut unused: Vec<_> = objects.iter().filter(|(id, _)| !users.contains_key(*id)).collect();
    unused.sort_by_key(|(_, object)| object.since);
    for (id, object) in unused {
        if is_wanted(eviction.bytes, Some(object.since)) {
            eviction.objects.insert(*id);
            eviction.bytes += object.bytes;
        }
    }

    let worth = |record: &Record| {
        let bytes = record.bytes + record.objects.iter().map(|id| objects[id].bytes).sum::<u64>();
        f64::from(record.seconds) / bytes as f64
    };
    let mut order: Vec<_> = records.iter().map(worth).zip(0..).collect();
    order.sort_by(|a, b| a.0.total_cmp(&b.0));
    for (_, index) in order {
        let record: &Record = &records[index];
        if !is_wanted(eviction.bytes, record.objects.iter().map(|id| objects[id].since).max()) {
            continue;
        }
        eviction.records.insert(index);
        eviction.bytes += record.bytes;
        for id in &record.objects {
            let count = users.entry(*id).or_default();
            *count -= 1;
            if *count == 0 {
                eviction.objects.insert(*id);
                eviction.bytes += objects[id].bytes;
            }
        }
    }
    eviction
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Objects are `(bytes, since)`, and records `(seconds, objects)`. Gives the objects and records that go.
    fn evicted(objects: &[(u64, u64)], records: &[(f32, &[u8])], goal: Goal) -> (Vec<u8>, Vec<usize>) {
        let objects = (0..).zip(objects).map(|(id, &(bytes, since))| ([id; 32], Object { bytes, since }));
        let record = |&(seconds, ids): &(f32, &[u8])| Record {
            bytes: 1,
            seconds,
            lists: Vec::new(),
            objects: ids.iter().map(|&id| [id; 32]).collect(),
        };
        let eviction = choose(&objects.collect(), &Vec::from_iter(records.iter().map(record)), goal);
        let mut objects = Vec::from_iter(eviction.objects.iter().map(|id| id[0]));
        let mut records = Vec::from_iter(eviction.records);
        objects.sort();
        records.sort();
        (objects, records)
    }

    #[test]
    fn unused_files_go_first_and_then_what_saves_least_time_per_byte() {
        let objects = [(1000, 0), (10, 0), (100, 0), (5, 9)];
        let records: [(f32, &[u8]); 3] = [(100.0, &[0]), (2.0, &[1]), (5.0, &[2])];
        assert_eq!(evicted(&objects, &records, Goal::Bytes(5)), (vec![3], vec![]));
        assert_eq!(evicted(&objects, &records, Goal::Bytes(6)), (vec![2, 3], vec![2]));
        assert_eq!(evicted(&objects, &records, Goal::Bytes(200)), (vec![0, 2, 3], vec![0, 2]));
    }

    #[test]
    fn a_file_stays_while_an_entry_that_stays_names_it() {
        let records: [(f32, &[u8]); 2] = [(1.0, &[0, 1]), (99.0, &[1])];
        assert_eq!(evicted(&[(10, 0), (10, 0)], &records, Goal::Bytes(5)), (vec![0], vec![0]));
    }

    #[test]
    fn the_entries_of_current_outputs_go_only_for_the_size() {
        let objects = [(10, 5), (10, 7)];
        let records: [(f32, &[u8]); 3] = [(0.0, &[]), (1.0, &[0]), (1.0, &[1])];
        assert_eq!(evicted(&objects, &records, Goal::EnteredBy(6)), (vec![0], vec![1]));
        assert_eq!(evicted(&objects, &records, Goal::BytesOfFiles(99)), (vec![0, 1], vec![1, 2]));
        assert_eq!(evicted(&objects, &records, Goal::Bytes(99)), (vec![0, 1], vec![0, 1, 2]));
    }
}
