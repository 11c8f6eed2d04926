//! A pool with its real folder. The tests play Slurm and the jobs.

use super::listing::FENCE_SECONDS;
use super::*;
use crate::client::Listed;
use crate::partitions::Partitions;
use crate::pending::LASTING;
use crate::records::{Event, JobOrder, Task, TaskExit, TaskResult};

const PACK: f64 = 600.0;
const FIRST: JobKey = JobKey { submission: 0, element: 0 };

struct Fixture {
    _folder: tempfile::TempDir,
    pool: Pool,
    name: String,
    now: f64,
}

impl Fixture {
    /// Tasks `0`, `1` and so on, each more urgent than the last.
    fn new(tasks: usize, expected_seconds: Option<f64>, is_packed: bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let pool =
            Pool::new(folder.path().join("p"), JobRequest { is_packed, minutes: 4, ..JobRequest::default() });
        pool.create().unwrap();
        let mut fixture = Self { _folder: folder, pool, name: String::new(), now: 0.0 };
        (0..tasks).for_each(|number| fixture.add(number, expected_seconds));
        fixture
    }

    fn add(&mut self, number: usize, expected_seconds: Option<f64>) {
        let summary = Summary { name: number.to_string(), expected_seconds, ..Summary::default() };
        self.pool.backlog.add(number as f64, Task { summary, ..Task::default() });
    }

    /// Gives the submission's minutes.
    fn submit(&mut self, jobs: usize, answer: Result<u64, &str>) -> u64 {
        let window = if self.pool.request.is_packed { PACK } else { 0.0 };
        let shortage = Shortage { jobs, window, urgency: 0.0 };
        let submission = Draft::new(&self.pool, shortage, None, "hetsched".as_ref(), self.now).submission;
        self.name = submission.name.clone();
        let minutes = submission.minutes;
        let number = self.pool.submitting(submission).unwrap();
        self.pool.release(PACK, self.now).unwrap();
        self.pool.submitted(number, answer.map_err(Fault::of).as_ref().copied(), self.now).unwrap();
        minutes
    }

    fn tell(&mut self, events: impl IntoIterator<Item = Event>) {
        events.into_iter().for_each(|event| self.pool.folder.add_event(FIRST, event).unwrap());
        self.pool.read_events();
    }

    /// The first job starts, and begins the first task.
    fn begin(&mut self) {
        assert!(self.pool.folder.claim(0, Some(FIRST)).unwrap());
        self.tell([
            Event::Arrived { at: 0.0, id: "7".into(), mebibytes: None },
            Event::Began { task: 0, at: 0.0 },
        ]);
    }

    fn end(&mut self, exit: TaskExit, seconds: f64) {
        self.tell([Event::Ended { task: 0, result: TaskResult { seconds, ..TaskResult::new(exit) } }]);
    }

    /// A listing with the first job of the last submission in this state, or without it.
    fn list(&mut self, state: Option<(&str, &str)>) {
        let listed = state.map(|(state, reason)| Listed {
            name: self.name.clone(),
            id: 7,
            element: 0,
            state: state.into(),
            reason: reason.into(),
        });
        listing::hear(&mut self.pool, &listing::by_name(listed.as_slice()), &Partitions::default(), self.now)
            .unwrap();
    }

    fn ended(&mut self) -> String {
        ended(&mut self.pool)
    }

    fn queued(&self) -> Vec<String> {
        self.pool.folder.tasks_from(0).unwrap().map(|(_, task)| task.summary.name).collect()
    }
}

/// As `name:Outcome`, without the outcome's fields.
fn ended(pool: &mut Pool) -> String {
    let describe = |update| match update {
        Update::Ended(Over { task, outcome: Outcome::CutOff { ending, .. }, .. }) => {
            Some(format!("{}:{ending:?}", task.name))
        }
        Update::Ended(Over { task, outcome, .. }) => {
            Some(format!("{}:{outcome:?}", task.name).split([' ', '(']).next()?.into())
        }
        _ => None,
    };
    Vec::from_iter(std::mem::take(&mut pool.updates).into_iter().filter_map(describe)).join(" ")
}

#[test]
fn long_tasks_get_a_job_each_and_an_urgent_latecomer_goes_before_those_without_one() {
    let mut fixture = Fixture::new(5, Some(3600.0), false);
    assert_eq!(fixture.pool.shortage(PACK, 0.0).unwrap().jobs, 5);
    fixture.submit(2, Ok(7));
    fixture.add(9, Some(3600.0));
    fixture.submit(2, Ok(8));
    assert_eq!(fixture.queued(), ["4", "3", "9", "2"]);
    assert_eq!(fixture.pool.shortage(PACK, 0.0).unwrap().jobs, 2);
}

#[test]
fn unknown_tasks_get_more_jobs_only_as_they_prove_long() {
    let mut fixture = Fixture::new(10_000, None, true);
    assert_eq!(fixture.pool.shortage(PACK, 0.0).unwrap().jobs, 4);
    fixture.submit(4, Ok(7));
    fixture.begin();
    assert_eq!(fixture.pool.shortage(PACK, 300.0).unwrap().jobs, 5000 - 4);
    fixture.end(TaskExit::Code(0), 1.0);
    assert_eq!(fixture.pool.shortage(PACK, 1.0).unwrap().jobs, 17 - 4);
}

#[test]
fn a_killed_command_is_judged_by_how_its_job_ends() {
    for (state, expected) in
        [("OUT_OF_MEMORY", "0:Memory"), ("COMPLETED", "0:Ran"), ("PREEMPTED", "0:Preempted")]
    {
        let mut fixture = Fixture::new(1, None, true);
        fixture.submit(1, Ok(7));
        fixture.begin();
        fixture.end(TaskExit::Signal(9), 1.0);
        fixture.tell([Event::Left]);
        fixture.list(Some(("COMPLETING", "None")));
        assert!(fixture.ended().is_empty() && fixture.pool.jobs.await_listing());
        fixture.list(Some((state, "None")));
        assert_eq!(fixture.ended(), expected);
    }
}

#[test]
fn a_task_is_not_lost_with_a_job_that_died_just_after_claiming_it() {
    let mut fixture = Fixture::new(2, None, true);
    fixture.submit(1, Ok(7));
    assert!(fixture.pool.folder.claim(0, Some(FIRST)).unwrap());
    fixture.list(Some(("RUNNING", "None")));
    assert_eq!(fixture.ended(), "");
    fixture.list(Some(("NODE_FAIL", "None")));
    assert_eq!(fixture.ended(), "1:NeverBegan");
}

#[test]
fn after_an_unanswered_submission_the_listing_decides_and_a_job_given_up_cannot_start() {
    let mut fixture = Fixture::new(1, None, true);
    fixture.submit(1, Err("Socket timed out"));
    fixture.list(Some(("PENDING", "Priority")));
    assert!(fixture.pool.shortage(PACK, 9.0).is_none());
    fixture.list(None);
    assert_eq!(fixture.pool.shortage(PACK, 9.0).unwrap().jobs, 1);
    assert!(fixture.pool.folder.add_event(FIRST, Event::Left).is_err());
}

#[test]
fn tasks_fail_only_when_a_refusal_or_a_silence_has_been_repeated() {
    for (complaint, tries) in [("Access/permission denied", 3), ("Unexpected message received", 10)] {
        let mut fixture = Fixture::new(1, None, true);
        for _ in 0..tries {
            assert_eq!(fixture.ended(), "");
            assert!(fixture.pool.shortage(PACK, fixture.now).is_some());
            fixture.submit(1, Err(complaint));
            fixture.list(None);
            assert!(fixture.pool.shortage(PACK, fixture.now).is_none());
            fixture.now += 60.0;
        }
        assert_eq!(fixture.ended(), "0:Refused");
    }
}

#[test]
fn a_job_that_is_too_long_loses_its_time_for_packing_and_then_half_of_what_was_guessed() {
    let too_long = Err("QOSMaxWallDurationPerJobLimit");
    for (is_time_guessed, expected) in [(true, [70, 60, 30, 15]), (false, [70, 60, 60, 60])] {
        let mut fixture = Fixture::new(1, None, true);
        fixture.pool.request.minutes = 60;
        fixture.pool.request.is_time_guessed = is_time_guessed;
        assert_eq!([(); 4].map(|()| fixture.submit(1, too_long)), expected);
        assert_eq!(fixture.ended(), if is_time_guessed { "" } else { "0:Refused" });
    }
    // A site may also accept the job, and never start it.
    let mut fixture = Fixture::new(1, None, true);
    assert_eq!(fixture.submit(1, Ok(7)), 14);
    fixture.list(Some(("PENDING", "QOSMaxWallDurationPerJobLimit")));
    assert_eq!(fixture.pool.due_cancellations(100.0), [["7"]]);
    assert_eq!((fixture.submit(1, Ok(8)), fixture.ended()), (4, String::new()));
}

#[test]
fn a_pending_job_is_given_up_only_for_one_poor_reason_that_has_lasted() {
    let mut fixture = Fixture::new(1, None, true);
    fixture.submit(1, Ok(7));
    for reason in ["InvalidAccount", "Priority", "JobHeldAdmin", "JobHeldAdmin", "InvalidAccount"] {
        fixture.list(Some(("PENDING", reason)));
        let is_told =
            matches!(&fixture.pool.updates[..], [Update::Notice { text, .. }] if text.contains(reason));
        assert_eq!(is_told, reason != "Priority");
        assert_eq!(fixture.ended(), "");
        fixture.now += LASTING;
    }
    // A later job, whose `sbatch` has yet to answer, does not keep the task waiting.
    let shortage = Shortage { jobs: 1, window: PACK, urgency: 0.0 };
    let later = Draft::new(&fixture.pool, shortage, None, "hetsched".as_ref(), fixture.now);
    fixture.pool.submitting(later.submission).unwrap();
    fixture.list(Some(("PENDING", "InvalidAccount")));
    assert_eq!(fixture.ended(), "0:Refused");
    assert_eq!(fixture.pool.due_cancellations(fixture.now).last().unwrap(), &["7"]);
}

#[test]
fn jobs_that_end_before_they_start_are_submitted_three_times() {
    for state in ["FAILED", "CANCELLED", "NODE_FAIL"] {
        let mut fixture = Fixture::new(1, None, true);
        for expected in ["", "", "0:Refused"] {
            fixture.submit(4, Ok(7));
            fixture.list(Some((state, "None")));
            assert_eq!(fixture.ended(), expected);
        }
    }
}

#[test]
fn the_task_of_a_job_that_slurm_has_given_up_is_held_until_the_job_has_left_or_had_time_to() {
    for is_alive in [true, false] {
        let mut fixture = Fixture::new(1, None, true);
        fixture.submit(1, Ok(7));
        fixture.begin();
        assert_eq!(fixture.pool.folder.order(FIRST), JobOrder::Work);
        fixture.list(Some(("NODE_FAIL", "None")));
        assert_eq!((fixture.ended(), fixture.pool.folder.order(FIRST)), (String::new(), JobOrder::Kill));
        if is_alive {
            fixture.tell([Event::Left]);
        } else {
            fixture.now += FENCE_SECONDS;
        }
        listing::close_ended(&mut fixture.pool, fixture.now).unwrap();
        assert_eq!(fixture.ended(), "0:NodeLost");
    }
}

#[test]
fn a_job_whose_folder_has_gone_kills_its_command() {
    let mut fixture = Fixture::new(1, None, true);
    fixture.submit(1, Ok(7));
    PoolFolder::remove(fixture.pool.path());
    assert_eq!(fixture.pool.folder.order(FIRST), JobOrder::Kill);
}

#[test]
fn a_pool_of_version_1_is_adopted() {
    let folder = tempfile::tempdir().unwrap();
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/v1-pool");
    for entry in std::fs::read_dir(sample).unwrap().map(Result::unwrap) {
        let text = std::fs::read_to_string(entry.path()).unwrap();
        let here = serde_json::to_string(folder.path()).unwrap();
        std::fs::write(folder.path().join(entry.file_name()), text.replace("\"/POOL\"", &here)).unwrap();
    }
    let mut pool = Pool::load(folder.path(), 0.0).unwrap().unwrap();
    assert_eq!(ended(&mut pool), "quick:Ran");
    assert_eq!(Vec::from_iter(pool.jobs.running().map(|(task, _)| &task.name)), ["slow"]);
}

#[test]
fn a_later_run_finds_each_end_until_it_is_settled_despite_a_half_written_line() {
    let mut fixture = Fixture::new(2, None, true);
    fixture.submit(1, Ok(7));
    fixture.begin();
    fixture.end(TaskExit::Code(0), 1.0);
    let folder = fixture.pool.path().to_owned();
    let ledger = std::fs::File::options().append(true).open(folder.join("notes"));
    io::Write::write_all(&mut ledger.unwrap(), b"{\"sett").unwrap();

    let mut later = Pool::load(&folder, 0.0).unwrap().unwrap();
    later.take_over().unwrap();
    assert_eq!((ended(&mut later), later.jobs.count()), ("1:Ran 0:NeverBegan".into(), 1));
    later.settle(&[0]).unwrap();
    assert_eq!(ended(&mut Pool::load(&folder, 0.0).unwrap().unwrap()), "");
}

#[test]
fn the_jobs_of_a_copied_folder_are_not_the_copys() {
    let fixture = Fixture::new(0, None, true);
    let copy = fixture.pool.path().with_file_name("copy");
    std::fs::create_dir(&copy).unwrap();
    std::fs::copy(fixture.pool.path().join("pool.json"), copy.join("pool.json")).unwrap();
    assert!(Pool::load(&copy, 0.0).unwrap().is_none());
}
