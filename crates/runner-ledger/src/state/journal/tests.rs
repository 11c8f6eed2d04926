use std::fs;
use std::path::PathBuf;

use super::*;
use crate::state::manifest::{Content, Fact, Reads};
use crate::state::old::{FirstSuccess, SecondSuccess};

const MEASURED: Measurement = Measurement {
    task: 1,
    task_type: 21,
    kind: 22,
    command: 23,
    seconds: 1.5,
    peak_memory: 4096.0,
    input_bytes: 24,
    output_bytes: 25,
    cores: Some(4),
    cpu_seconds: Some(5.5),
};
const OLD_MEASURED: Measurement = Measurement { cores: None, cpu_seconds: None, ..MEASURED };

fn entry(last: Last) -> Entry {
    Entry { last, command: 5, log_offset: 6, is_forced: false }
}

fn modules() -> List {
    let content = Content::Bytes { size: 1, hash: [2; 32], is_executable: true };
    List::new(vec![Fact { name: "util.py".into(), content }])
}

fn success() -> Arc<Success> {
    let inputs = vec![Fact { name: "in".into(), content: Content::Attributes([3; 16]) }];
    let reads = Reads { traced: vec![modules().digest()], is_complete: true, ..Reads::default() };
    let manifest = Manifest { recipe: [4; 32], inputs, reads };
    Arc::new(Success { serial: 11, execution: 12, files: 14, followed: 15, disturbed_by: None, manifest })
}

fn succeeded(task: u64) -> Record {
    Record::Success(task, entry(Last::Succeeded), success())
}

fn story() -> Vec<Record> {
    vec![
        Record::Task(1, entry(Last::Started)),
        Record::Measured(MEASURED),
        Record::List(modules().bytes().clone()),
        succeeded(1),
        Record::Task(2, entry(Last::Started)),
        Record::Task(3, entry(Last::Due)),
        succeeded(4),
    ]
}

fn encode(records: &[Record]) -> Vec<u8> {
    let mut bytes = Header { version: VERSION, pipeline: 7 }.encode();
    records.iter().for_each(|record| frames::encode(record, &mut bytes));
    bytes
}

fn last(history: &History, task: u64) -> Option<Last> {
    history.entry(task).map(|entry| entry.last)
}

fn stored(bytes: &[u8]) -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("p.journal");
    fs::write(&path, bytes).unwrap();
    (folder, path)
}

fn append(path: &Path, records: &[Record]) -> History {
    let (mut file, _) = History::read(path).unwrap().open(path, 7).unwrap();
    file.append(&encode(records)[old::SIZE..]).unwrap();
    History::read(path).unwrap()
}

#[test]
fn journals_of_versions_1_and_2_open_and_are_whole_once_rewritten() {
    let first = FirstSuccess { serial: 4, inputs: 12, output_bytes: 13, output_time: 14 };
    let second = SecondSuccess { serial: 11, by_time: 12, by_content: 13, files: 14, followed: 15 };
    let samples: [(&[u8], _); 2] = [
        (include_bytes!("../../../tests/v1.journal"), OldSuccess::First(first)),
        (include_bytes!("../../../tests/v2.journal"), OldSuccess::Second(second)),
    ];
    for (bytes, success) in samples {
        let (_folder, path) = stored(bytes);
        for history in [History::read(&path).unwrap(), append(&path, &[])] {
            let lasts = [1, 2, 3, 5].map(|task| last(&history, task));
            assert_eq!(lasts, [Some(Last::Succeeded), Some(Last::Started), Some(Last::Due), None]);
            assert_eq!(history.old_success(1), Some(success));
            assert_eq!((history.measurements, history.damaged), (vec![OLD_MEASURED], false));
        }
        assert_eq!(History::read(&path).unwrap().header.version, VERSION);
    }
}

#[test]
fn journals_of_versions_3_and_4_open_and_are_whole_once_rewritten() {
    let samples: [(&[u8], _); 2] = [
        (include_bytes!("../../../tests/v3.journal"), OLD_MEASURED),
        (include_bytes!("../../../tests/v4.journal"), MEASURED),
    ];
    for (bytes, measured) in samples {
        let (_folder, path) = stored(bytes);
        for history in [History::read(&path).unwrap(), append(&path, &[])] {
            assert_eq!(history.success(1), Some(&success()));
            assert_eq!(history.list(&modules().digest()), Some(&modules()));
            assert_eq!((last(&history, 2), history.measurements), (Some(Last::Started), vec![measured]));
        }
    }
}

#[test]
fn a_journal_cut_at_any_byte_keeps_its_whole_records_and_takes_more() {
    let bytes = encode(&story());
    let with_success = encode(&story()[..4]).len();
    for length in 0..=bytes.len() {
        let (_folder, path) = stored(&bytes[..length]);
        let history = append(&path, &[Record::Task(9, entry(Last::Started))]);
        assert_eq!(last(&history, 1) == Some(Last::Succeeded), length >= with_success);
        assert_eq!((last(&history, 9), history.damaged), (Some(Last::Started), false));
    }
}

#[test]
fn no_success_is_believed_from_before_a_damaged_byte() {
    for at in encode(&story()[..4]).len()..encode(&story()[..5]).len() {
        let mut bytes = encode(&story());
        bytes[at] ^= 1;
        let (_folder, path) = stored(&bytes);
        assert!(History::read(&path).unwrap().damaged);
        let repaired = append(&path, &[]);
        assert_eq!((last(&repaired, 1), last(&repaired, 4)), (Some(Last::Due), Some(Last::Succeeded)));
        assert_eq!((repaired.measurements, repaired.damaged), (vec![MEASURED], false));
    }
}

#[test]
fn a_later_version_is_refused() {
    let (_folder, path) = stored(&Header { version: 5, pipeline: 0 }.encode());
    assert!(History::read(&path).unwrap_err().to_string().contains("has version 5"));
}

#[test]
fn compaction_keeps_the_successes_their_lists_and_the_latest_measurements() {
    let (_folder, path) = stored(&encode(&story()));
    for round in 0..400 {
        let measured = Record::Measured(Measurement { seconds: round as f32, ..MEASURED });
        append(&path, &[succeeded(2), measured, succeeded(1)]);
    }
    let history = History::read(&path).unwrap();
    assert!(history.length < FEW_BYTES + 1000 && history.measurements.len() < 400);
    assert_eq!(history.measurements.last().unwrap().seconds, 399.0);
    assert_eq!((history.success(2), history.lists().count()), (Some(&success()), 1));
}
