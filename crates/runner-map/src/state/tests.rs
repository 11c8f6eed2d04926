use std::fs;

use super::*;

/// What the release before this record wrote for `map 'sleep 0.{}; test {} != 2' ::: 3 1 2 1` in `/`.
const JOURNAL: &[u8] = include_bytes!("../../tests/v2.journal");
/// The same items, as version 1 of the record has them after that journal and a success of `4`.
const RECORD: &[u8] = include_bytes!("../../tests/v1.items");

fn opened(file: &str, bytes: &[u8], made: u64) -> Record {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join(file), bytes).unwrap();
    let mut record = Record::open(home.path(), &Folder { path: "/".into(), made }, true).unwrap();
    record.trusts_journal = true;
    record
}

fn done(record: &Record) -> String {
    let is_done = |name: &&str| record.is_done(record.key(name.as_bytes()), 9, &[]).unwrap();
    Vec::from_iter(["1", "1 (2)", "2", "3", "4"].into_iter().filter(is_done)).join(",")
}

fn succeed(record: &Record, name: &str) {
    record.note(record.take_up(record.key(name.as_bytes()), 9).unwrap().success(&[])).unwrap();
}

#[test]
fn a_journal_and_a_stored_record_keep_their_successes_and_times() {
    let stored =
        [(opened("map.journal", JOURNAL, 0), "1,1 (2),3"), (opened("items", RECORD, 0), "1,1 (2),3,4")];
    for (record, items) in stored {
        assert_eq!(done(&record), items);
        let seconds = [b"1", b"3"].map(|name| record.take_up(record.key(name), 9).unwrap().usage.seconds);
        assert!((0.1..0.3).contains(&seconds[0]) && (0.3..0.5).contains(&seconds[1]), "{seconds:?}");
        assert!(record.typical().unwrap().seconds >= 0.1);
    }
}

#[test]
fn a_journal_counts_neither_in_a_newer_folder_nor_before_its_damage() {
    assert_eq!(done(&opened("map.journal", JOURNAL, u64::MAX)), "");
    let damaged = [JOURNAL, &[7; 64], &JOURNAL[..64]].concat();
    assert_eq!(done(&opened("map.journal", &damaged, 0)), "");
    assert_eq!(done(&opened("map.journal", &damaged[..JOURNAL.len() + 70], 0)), "1,1 (2),3");
}

#[test]
fn a_fresh_start_that_did_not_see_all_its_items_voids_what_was_done_before() {
    let home = tempfile::tempdir().unwrap();
    let open = || Record::open(home.path(), &Folder { path: "/".into(), made: 0 }, true).unwrap();
    for (name, is_finished, after) in
        [("1", true, "1"), ("2", true, "1,2"), ("3", false, "3"), ("4", true, "3,4")]
    {
        let record = open();
        record.begin_taking_up().unwrap();
        succeed(&record, name);
        if is_finished {
            record.finish_taking_up().unwrap();
        }
        assert_eq!(done(&open()), after);
    }
}
