mod fake_backend;
mod fake_clock;
mod fake_source;

use backend::{Exit, News, Stop};
use pipeline::PerKind;
use taskgraph::Status::{Cancelled, Failed, Succeeded};
use taskgraph::{Device, DeviceId, Machine};

use self::fake_backend::{FakeBackend, Fate, fate, success};
use self::fake_clock::{Clock, tenths};
use self::fake_source::FakeSource;
use super::*;
use crate::events::Cause;
use crate::model::Lesson;
use crate::source::{Halt, Round};

const POLICY: Policy = Policy { keep_going: false, grace: Duration::from_secs(5) };

fn cpus(cores: u32) -> Machine {
    Machine::new().with_device(Device::cpu("cpu").with_cores(cores).with_memory(8e9))
}

fn run_with(
    machine: Machine,
    policy: Policy,
    clock: &Clock,
    source: &mut FakeSource<'_>,
    backend: &mut FakeBackend<'_>,
) -> State {
    source.advance(Round { is_halted: false, has_due: false }).unwrap();
    let model = Model::new(machine.into(), [], &StoredProfiles::default());
    let schedule = Schedule::first(source, &model, Planner::default()).unwrap();
    let mut state = State::new(model, schedule, None, policy);
    rounds::run(&mut state, &mut World::new(source, backend, clock, &mut |_| {}));
    state
}

fn run(cores: u32, clock: &Clock, source: &mut FakeSource<'_>, backend: &mut FakeBackend<'_>) -> State {
    run_with(cpus(cores), POLICY, clock, source, backend)
}

fn error_of(state: State) -> String {
    state.error.expect("the run ends with an error").to_string()
}

#[test]
fn a_task_starts_when_its_predecessor_has_ended_and_each_time_is_learned() {
    let clock = Clock::new();
    let mut source = FakeSource::new(&clock, 2);
    source.tasks[1].after = Some(0);
    run(2, &clock, &mut source, &mut FakeBackend::new(&clock, [vec![success(3.0)], vec![success(4.0)]]));
    assert_eq!(source.history(1), [(Succeeded, 3.0, 7.0)]);
    let seconds = source.lessons.iter().map(|lesson| match lesson {
        Lesson::Measured(measurement) => tenths(measurement.seconds.into()),
        _ => panic!("{lesson:?}"),
    });
    assert_eq!(Vec::from_iter(seconds), [3.0, 4.0]);
}

#[test]
fn a_failure_is_retried_as_often_as_stated_and_then_halts_the_run_unless_it_keeps_going() {
    for keep_going in [false, true] {
        let clock = Clock::new();
        let mut source = FakeSource::new(&clock, 3);
        source.tasks[0].spec.retries = 1;
        source.tasks[2].after = Some(1);
        let fates = [vec![fate(1.0, Exit::Code(3)); 2], vec![success(9.0)], vec![success(1.0)]];
        run_with(
            cpus(2),
            Policy { keep_going, ..POLICY },
            &clock,
            &mut source,
            &mut FakeBackend::new(&clock, fates),
        );
        assert_eq!(source.history(0), [(Failed, 0.0, 1.0), (Failed, 1.0, 2.0)]);
        assert_eq!(source.history(1), [(Succeeded, 0.0, 9.0)]);
        assert_eq!(source.history(2).len(), usize::from(keep_going));
    }
}

#[test]
fn a_command_that_outlasts_its_timeout_is_asked_to_end_and_killed_after_the_grace_time() {
    let clock = Clock::new();
    let mut source = FakeSource::new(&clock, 1);
    source.tasks[0].spec.timeout = Some(10.0);
    let mut backend = FakeBackend::new(&clock, [vec![Fate { when_asked: None, ..success(99.0) }]]);
    run(1, &clock, &mut source, &mut backend);
    assert_eq!(backend.stops, [(Stop::Ask, 10.0), (Stop::Kill, 15.0)]);
    assert_eq!(source.tasks[0].attempts[0].failure.as_ref().unwrap().cause, Cause::Timeout(10.0));
}

#[test]
fn a_timeout_counts_neither_the_wait_on_a_remote_device_nor_time_suspended() {
    for is_remote in [true, false] {
        let clock = Clock::new();
        let mut source = FakeSource::new(&clock, 1);
        source.tasks[0].spec.timeout = Some(10.0);
        clock.suspension.set((!is_remote).then_some((2.0, 60.0)));
        let delay = if is_remote { 60.0 } else { 0.0 };
        let mut backend = FakeBackend::new(&clock, [vec![Fate { delay, ..success(8.0) }]]);
        backend.is_remote = is_remote;
        run(1, &clock, &mut source, &mut backend);
        assert_eq!(source.history(0), [(Succeeded, delay, delay + 8.0)]);
        assert_eq!(tenths(clock.seconds.get()), 68.0);
    }
}

#[test]
fn a_command_that_exits_with_0_when_interrupted_has_not_succeeded_and_a_second_interrupt_kills() {
    let mut clock = Clock::new();
    clock.interrupts = vec![1.0, 2.0];
    let mut source = FakeSource::new(&clock, 3);
    source.tasks[2].after = Some(0);
    let polite = Fate { when_asked: Some(Exit::Code(0)), ..success(9.0) };
    let deaf = Fate { when_asked: None, ..success(9.0) };
    let mut backend = FakeBackend::new(&clock, [vec![polite], vec![deaf]]);
    assert!(run(2, &clock, &mut source, &mut backend).is_interrupted);
    assert_eq!([0, 1].map(|task| source.history(task)), [[(Cancelled, 0.0, 1.0)], [(Cancelled, 0.0, 2.0)]]);
    assert_eq!(backend.started.len(), 2);
    assert!(source.lessons.is_empty());
}

#[test]
fn losses_and_displacements_use_no_retries_but_a_task_that_is_lost_three_times_fails() {
    let lost = fate(1.0, Exit::Lost("its worker left".into()));
    let displaced = fate(1.0, Exit::Displaced("preempted".into()));
    let unlucky = [vec![displaced; 4], vec![lost.clone(); 2], vec![success(1.0)]].concat();
    for (fates, last) in [(unlucky, (Succeeded, 6.0, 7.0)), (vec![lost; 3], (Failed, 2.0, 3.0))] {
        let clock = Clock::new();
        let mut source = FakeSource::new(&clock, 1);
        run(1, &clock, &mut source, &mut FakeBackend::new(&clock, [fates]));
        assert_eq!(source.history(0).last(), Some(&last));
    }
}

#[test]
fn a_task_that_is_killed_for_memory_books_twice_as_much_for_its_retry() {
    let clock = Clock::new();
    let mut source = FakeSource::new(&clock, 1);
    source.tasks[0].spec.retries = 1;
    source.tasks[0].spec.memory = Some(PerKind::Plain(1e9));
    let mut backend = FakeBackend::new(&clock, [vec![fate(1.0, Exit::OutOfMemory), success(1.0)]]);
    run(1, &clock, &mut source, &mut backend);
    assert_eq!(backend.started, [(0, 0, 1e9), (0, 0, 2e9)]);
}

fn two_workers() -> Machine {
    ["a", "b"].map(Device::cpu).into_iter().collect()
}

fn leaving(absent: &[usize]) -> News {
    News::Devices { machine: two_workers(), absent: absent.iter().copied().map(DeviceId::new).collect() }
}

#[test]
fn the_task_of_a_lost_node_moves_to_one_that_is_left() {
    let clock = Clock::new();
    let mut source = FakeSource::new(&clock, 1);
    let mut backend = FakeBackend::new(&clock, [vec![fate(2.0, Exit::Lost("gone".into())), success(1.0)]]);
    backend.is_remote = true;
    backend.coming_news.push_back((2.0, leaving(&[0])));
    run_with(two_workers(), POLICY, &clock, &mut source, &mut backend);
    assert_eq!(backend.started, [(0, 0, 0.0), (0, 1, 0.0)]);
    assert_eq!(source.history(0)[1], (Succeeded, 2.0, 3.0));
}

#[test]
fn a_run_without_workers_waits_two_minutes_for_one() {
    for (comes_back, is_in_time) in [(100.0, true), (200.0, false)] {
        let clock = Clock::new();
        let mut source = FakeSource::new(&clock, 1);
        let mut backend =
            FakeBackend::new(&clock, [vec![fate(2.0, Exit::Lost("gone".into())), success(1.0)]]);
        backend.is_remote = true;
        backend.coming_news.extend([(2.0, leaving(&[0, 1])), (comes_back, leaving(&[0]))]);
        let state = run_with(two_workers(), POLICY, &clock, &mut source, &mut backend);
        if is_in_time {
            assert_eq!(source.history(0)[1].0, Succeeded);
        } else {
            assert_eq!(error_of(state), "no worker is left; add workers, and run again to resume");
            assert_eq!(clock.seconds.get().round(), 122.0);
        }
    }
}

#[test]
fn a_reply_that_comes_after_the_timeout_is_no_success() {
    let clock = Clock::new();
    let mut source = FakeSource::new(&clock, 1);
    source.tasks[0].spec.timeout = Some(10.0);
    let mut backend = FakeBackend::new(&clock, [vec![Fate { when_asked: None, ..success(12.0) }]]);
    backend.is_remote = true;
    run(1, &clock, &mut source, &mut backend);
    assert_eq!(source.history(0), [(Failed, 0.0, 12.0)]);
}

#[test]
fn a_backend_that_fails_leaves_its_tasks_unfinished() {
    let clock = Clock::new();
    let mut source = FakeSource::new(&clock, 1);
    let mut backend = FakeBackend::new(&clock, [vec![success(9.0)]]);
    backend.fails_at = 4.0;
    assert_eq!(error_of(run(1, &clock, &mut source, &mut backend)), "the scheduler has gone");
    assert_eq!(source.history(0), [(Cancelled, 0.0, 4.0)]);
}

#[test]
fn an_earlier_runs_attempt_is_awaited_if_it_is_current_and_otherwise_stopped_before_the_next_starts() {
    let clock = Clock::new();
    let mut source = FakeSource::new(&clock, 2);
    let outdated = Fate { when_asked: None, ..success(3.0) };
    let mut backend = FakeBackend::new(&clock, [vec![success(2.0)], vec![outdated, success(1.0)]]);
    backend.is_remote = true;
    backend.is_batch = true;
    backend.orphans = vec![(0, "current"), (1, "old")];
    run(2, &clock, &mut source, &mut backend);
    assert_eq!([0, 1].map(|task| source.history(task)), [[(Succeeded, 0.0, 2.0)], [(Succeeded, 3.0, 4.0)]]);
    assert_eq!((backend.started.len(), backend.stops.len()), (1, 1));
}

#[test]
fn a_failure_takes_back_what_still_waits_in_a_queue() {
    let clock = Clock::new();
    let mut source = FakeSource::new(&clock, 2);
    let queued = Fate { delay: 500.0, ..success(1.0) };
    let mut backend = FakeBackend::new(&clock, [vec![fate(1.0, Exit::Code(1))], vec![queued]]);
    backend.is_remote = true;
    backend.is_batch = true;
    run(2, &clock, &mut source, &mut backend);
    assert_eq!((source.history(1), tenths(clock.seconds.get())), (Vec::new(), 1.0));
}

#[test]
fn a_task_that_arrives_during_the_run_starts_then_unless_the_source_is_paused() {
    for (paused_until, start) in [(0.0, 5.0), (8.0, 8.0)] {
        let clock = Clock::new();
        let mut source = FakeSource::new(&clock, 2);
        source.tasks[1].arrives = 5.0;
        source.paused_until = paused_until;
        run(2, &clock, &mut source, &mut FakeBackend::new(&clock, vec![vec![success(1.0)]; 2]));
        assert_eq!(source.tasks[1].attempts[0].start.round(), start);
    }
}

#[test]
fn the_longest_task_starts_first_unless_the_source_keeps_its_order() {
    for (keeps_order, first) in [(false, 2), (true, 0)] {
        let clock = Clock::new();
        let mut source = FakeSource::new(&clock, 3);
        source.keeps_order = keeps_order;
        let costs = [1.0, 2.0, 3.0];
        for (task, cost) in source.tasks.iter_mut().zip(costs) {
            task.spec.cost = Some(PerKind::Plain(cost));
        }
        let mut backend = FakeBackend::new(&clock, costs.map(|cost| vec![success(cost)]));
        run(2, &clock, &mut source, &mut backend);
        let at_once = Vec::from_iter(backend.started[..2].iter().map(|&(task, ..)| task));
        assert!(at_once.contains(&first) && at_once.contains(&1), "{at_once:?}");
    }
}

#[test]
fn a_source_can_end_the_run_soon_or_now() {
    for (halt, other) in [(Halt::Soon, (Succeeded, 0.0, 9.0)), (Halt::Now, (Cancelled, 0.0, 1.0))] {
        let clock = Clock::new();
        let mut source = FakeSource::new(&clock, 3);
        source.keeps_order = true;
        source.on_failure = Some(halt);
        let mut backend = FakeBackend::new(&clock, [vec![fate(1.0, Exit::Code(1))], vec![success(9.0)]]);
        let state =
            run_with(cpus(2), Policy { keep_going: true, ..POLICY }, &clock, &mut source, &mut backend);
        assert_eq!((source.history(1), backend.started.len(), state.is_interrupted), (vec![other], 2, false));
    }
}
