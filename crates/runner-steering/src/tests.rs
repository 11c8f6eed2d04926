use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::call::Call;
use crate::lines::{self, Reader};
use crate::*;

fn running() -> (tempfile::TempDir, Desk, Presence) {
    let folder = tempfile::tempdir().unwrap();
    let desk = Desk::of(&folder.path().join("p.toml"));
    let presence = Presence::new(&desk, desk.reserve().unwrap(), false).unwrap();
    presence.enter(Phase::Running);
    (folder, desk, presence)
}

#[test]
fn a_request_is_heard_once_and_answers_outlast_the_run() {
    let (_folder, desk, presence) = running();
    let mut call = Call::new(&desk.runs()[0], &Request::Watch).unwrap().unwrap();
    let (request, mut caller) = presence.calls().pop().unwrap();
    assert_eq!(request, Request::Watch);
    assert!(presence.calls().is_empty());
    assert_eq!(call.answers(), Some(Vec::new()));
    assert!(caller.is_there());
    call.hang_up();
    assert!(!caller.is_there());
    caller.answer(&Answer::Joined(2));
    drop((caller, presence));
    assert_eq!(call.answers(), Some(vec![Answer::Joined(2)]));
    assert_eq!(call.answers(), None);
}

#[test]
fn a_request_whose_caller_has_died_is_not_obeyed() {
    let (_folder, desk, presence) = running();
    let ask = desk.runs()[0].folder.join("calls/1.ask");
    fs::write(ask, serde_json::to_vec(&Request::Cancel(Vec::new())).unwrap()).unwrap();
    assert!(presence.calls().is_empty());
}

#[test]
fn a_run_that_left_no_end_was_killed() {
    let (_folder, desk, presence) = running();
    drop(presence);
    assert!(wait(&desk).unwrap_err().to_string().contains("was killed"));
    assert!(cancel(&desk, &[], &|_| Vec::new(), &|_| {}).unwrap_err().to_string().contains("was killed"));
}

#[test]
fn the_desk_is_made_private_again_and_a_link_in_its_place_is_not_followed() {
    let (folder, desk, _presence) = running();
    let place = desk.runs()[0].folder.parent().unwrap().to_owned();
    fs::set_permissions(&place, fs::Permissions::from_mode(0o777)).unwrap();
    desk.reserve().unwrap();
    assert_eq!(fs::metadata(&place).unwrap().permissions().mode() & 0o777, 0o700);
    fs::rename(&place, folder.path().join("elsewhere")).unwrap();
    std::os::unix::fs::symlink("../elsewhere", &place).unwrap();
    assert!(desk.runs().is_empty());
    assert!(desk.reserve().unwrap_err().to_string().contains("not yours"));
}

#[test]
fn a_line_counts_once_all_its_bytes_have_arrived() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut reader = Reader::new(file.path().into());
    fs::write(&file, b"1\n\0\0\0\n4\n").unwrap();
    assert_eq!(reader.read::<u32>(), [1]);
    fs::write(&file, b"1\n222\n4\n5").unwrap();
    assert_eq!(reader.read::<u32>(), [222, 4]);
    lines::append(file.path(), b"5\n").unwrap();
    assert_eq!(reader.read::<u32>(), [55]);
}
