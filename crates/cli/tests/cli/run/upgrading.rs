//! State that the second release stored, under either of its sets of rules.

use std::time::UNIX_EPOCH;

use serde_json::json;

use super::safety::set_aside;
use super::*;

const ALL: &str = "copy-a copy-b pack list last";
const FILES: [(&str, &str); 6] = [
    ("in/a.txt", "x\n"),
    ("in/b.txt", "x\n"),
    ("list.sh", "echo x\n"),
    ("pack/all", "x\nx\n"),
    ("list", "x\n"),
    ("last", "x\n"),
];

/// The folder as that release left it. Without `has_old_times`, it is as after a checkout.
fn stored(rules: u32, has_old_times: bool) -> Folder {
    let folder = Folder::new("");
    folder.write("p.toml", &format!("version = {rules}\n{}", include_str!("second_release/p.toml")));
    for (path, text) in FILES {
        folder.write(path, text);
        if has_old_times {
            let time = UNIX_EPOCH + Duration::from_secs(1_700_000_000);
            fs::File::open(folder.path(path)).unwrap().set_modified(time).unwrap();
        }
    }
    std::os::unix::fs::symlink("in/a.txt", folder.path("alias")).unwrap();
    let (journal, ledger): (&[u8], &[u8]) = match rules {
        1 => {
            (include_bytes!("second_release/rules1.journal"), include_bytes!("second_release/rules1.ledger"))
        }
        _ => {
            (include_bytes!("second_release/rules2.journal"), include_bytes!("second_release/rules2.ledger"))
        }
    };
    fs::create_dir(folder.path(".hetsched")).unwrap();
    fs::write(folder.path(".hetsched/p.toml.journal"), journal).unwrap();
    fs::write(folder.path(".hetsched/ledger"), ledger).unwrap();
    folder
}

#[test]
fn nothing_reruns_or_is_set_aside_and_costs_stay() {
    for (rules, has_old_times) in [(1, true), (2, true), (2, false)] {
        let folder = stored(rules, has_old_times);
        assert_eq!(folder.call("status", &[]).exits(0).with("up_to_date"), ALL);
        for _ in 0..2 {
            assert_eq!(folder.run(&[]).exits(0).with("up_to_date"), ALL, "{rules} {has_old_times}");
        }
        assert_eq!(set_aside(&folder), "");
        assert_eq!(folder.call("history", &[]).json["types"][0]["runs"], json!(2));
        folder.write("in/b.txt", "other\n");
        folder.run(&[]).exits(0);
        assert_eq!(folder.read("pack/all"), "x\nother\n");
    }
}

#[test]
fn only_outputs_of_the_new_rules_are_ever_deleted() {
    for (rules, removed) in [(1, json!([])), (2, json!(["last", "list"]))] {
        assert_eq!(stored(rules, true).call("clean", &[]).exits(0).json["removed"], removed);
        let folder = stored(rules, true);
        folder.run(&["--redo", "last"]).exits(0);
        assert_eq!(set_aside(&folder), if rules == 1 { "x\n" } else { "" });
    }
}

#[test]
fn a_named_file_that_is_newer_than_the_result_makes_its_task_due() {
    let folder = stored(2, true);
    folder.write("list.sh", "echo y\n");
    // The samples were made at the time that their journal has, which this machine's clock need not have reached.
    let later = UNIX_EPOCH + Duration::from_secs(4_000_000_000);
    fs::File::open(folder.path("list.sh")).unwrap().set_modified(later).unwrap();
    assert_eq!(folder.run(&["--why"]).exits(0).says("`list.sh` changed").with("succeeded"), "list last");
    assert_eq!([folder.read("list"), folder.run(&[]).with("up_to_date")], ["y\n", ALL]);
}
