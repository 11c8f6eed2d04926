use super::*;

fn run(pid: u32, holds: &[&str], awaits: &[&str]) -> QueuedRun {
    let cards =
        holds.iter().map(|&card| CardBooking { card: card.into(), ..CardBooking::default() }).collect();
    let waiting = Waiting { cards: awaits.iter().map(|&card| card.into()).collect(), ..Waiting::default() };
    let tasks = vec![Booking { cards, ..Booking::default() }];
    QueuedRun { pid, tasks, waiting: Some(waiting), seen: wall_clock(), ..QueuedRun::default() }
}

#[test]
fn a_card_is_its_holders_and_then_the_earliest_waiters_until_they_leave() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = Folder::at(temporary.path());
    let locked = folder.lock().unwrap().unwrap();
    let [mut first, second, mut third] = [(); 3].map(|()| folder.join(&locked).unwrap());
    first.publish(&locked, &run(1, &["a", "b", "c", "d"], &[])).unwrap();
    first.publish(&locked, &run(1, &[], &["a", "b"])).unwrap();
    third.publish(&locked, &run(3, &["b"], &["c"])).unwrap();
    let claimants = |locked: &Locked| {
        let others = second.others(locked).unwrap();
        ["a", "b", "c"].map(|card| others.claimant(card).map(|run| run.pid))
    };
    assert_eq!(claimants(&locked), [Some(1), Some(3), None]);
    drop((locked, first, third));
    assert_eq!(claimants(&folder.lock().unwrap().unwrap()), [None; 3]);
    drop(second);
    assert_eq!(std::fs::read_dir(temporary.path()).unwrap().count(), 0);
}

#[test]
fn a_suspended_run_keeps_its_cards_but_not_its_turn() {
    let others =
        Others { earlier: vec![run(1, &["a"], &["b"])], now: wall_clock() + 60.0, later: Vec::new() };
    assert_eq!(["a", "b"].map(|card| others.claimant(card).is_some()), [true, false]);
}

#[test]
fn an_entry_of_the_first_version_is_read_whatever_keys_a_later_one_adds() {
    let text =
        r#"{"version":1,"pid":7,"new":0,"tasks":[{"task":"t","cards":[{"card":"GPU-a","booked":9}]}]}"#;
    assert!(serde_json::from_str::<QueuedRun>(text).unwrap().holds("GPU-a"));
}
