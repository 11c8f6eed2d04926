//! A pool with its real folder. The tests play Slurm and the jobs.

use super::*;
use crate::slurm::client::{Fault, Listed};
use crate::slurm::store::{Event, TaskExit};

const PACK: f64 = 600.0;
const FIRST: JobKey = JobKey { submission: 0, element: 0 };

struct Fixture {
    _folder: tempfile::TempDir,
    pool: Pool,
    name: String,
}

impl Fixture {
    /// Tasks `0`, `1` and so on, each more urgent than the last.
    fn new(tasks: usize, expected_seconds: Option<f64>, is_packed: bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let pool =
            Pool::new(folder.path().join("p"), Request { is_packed, minutes: 4, ..Request::default() });
        pool.create().unwrap();
        let mut fixture = Self { _folder: folder, pool, name: String::new() };
        (0..tasks).for_each(|number| fixture.add(number, expected_seconds));
        fixture
    }

    fn add(&mut self, number: usize, expected_seconds: Option<f64>) {
        let summary = Summary { name: number.to_string(), expected_seconds, ..Summary::default() };
        self.pool.add(number as f64, Task { summary, ..Task::default() });
    }

    fn submit(&mut self, jobs: u32, answer: Result<u64, Fault>) {
        let window = if self.pool.request.is_packed { PACK } else { 0.0 };
        let (draft, _) = self.pool.draft(jobs, window, u64::MAX, "hetsched".as_ref(), 0.0);
        self.name = draft.name.clone();
        let number = self.pool.submitting(draft).unwrap();
        self.pool.release(PACK, 0.0).unwrap();
        self.pool.submitted(number, &answer).unwrap();
    }

    fn tell(&mut self, events: impl IntoIterator<Item = Event>) {
        events.into_iter().for_each(|event| self.pool.store.add_event(FIRST, event).unwrap());
        self.pool.read_events();
    }

    /// The first job starts, and begins the first task.
    fn begin(&mut self) {
        assert!(self.pool.store.claim(0, Some(FIRST)).unwrap());
        self.tell([
            Event::Arrived { at: 0.0, id: "7".into(), mebibytes: None },
            Event::Began { task: 0, at: 0.0 },
        ]);
    }

    fn end(&mut self, exit: TaskExit, seconds: f64) {
        self.tell([Event::Ended {
            task: 0,
            result: TaskResult { exit, seconds, peak_memory: None, accesses: None, is_in_cgroup: true },
        }]);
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
        self.pool.listed(&listed.iter().map(|job| ((&*job.name, 0), job)).collect()).unwrap();
    }

    fn ended(&mut self) -> String {
        ended(&mut self.pool)
    }

    fn queued(&self) -> Vec<String> {
        self.pool.store.tasks_from(0).unwrap().map(|(_, task)| task.summary.name).collect()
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
    Vec::from_iter(pool.take_updates().into_iter().filter_map(describe)).join(" ")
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
        assert!(fixture.ended().is_empty() && fixture.pool.awaits_listing());
        fixture.list(Some((state, "None")));
        assert_eq!(fixture.ended(), expected);
    }
}

#[test]
fn a_task_is_not_lost_with_a_job_that_died_just_after_claiming_it() {
    let mut fixture = Fixture::new(2, None, true);
    fixture.submit(1, Ok(7));
    assert!(fixture.pool.store.claim(0, Some(FIRST)).unwrap());
    fixture.list(Some(("RUNNING", "None")));
    assert_eq!(fixture.ended(), "");
    fixture.list(Some(("NODE_FAIL", "None")));
    assert_eq!(fixture.ended(), "1:NeverBegan");
}

#[test]
fn after_an_unanswered_submission_the_listing_decides_and_a_job_given_up_cannot_start() {
    let mut fixture = Fixture::new(1, None, true);
    fixture.submit(1, Err(Fault::NoAnswer(String::new())));
    fixture.list(Some(("PENDING", "Priority")));
    assert!(fixture.pool.shortage(PACK, 0.0).is_none());
    fixture.list(None);
    assert_eq!(fixture.pool.shortage(PACK, 0.0).unwrap().jobs, 1);
    assert!(fixture.pool.store.add_event(FIRST, Event::Left).is_err());
}

#[test]
fn tasks_fail_if_their_jobs_are_refused_can_never_start_or_keep_dying() {
    let mut fixture = Fixture::new(1, None, true);
    fixture.submit(1, Err(Fault::Refused(String::new())));
    assert_eq!(fixture.ended(), "0:Refused");

    fixture.add(1, None);
    fixture.submit(1, Ok(7));
    fixture.list(Some(("PENDING", "PartitionTimeLimit")));
    assert_eq!(
        (fixture.ended(), fixture.pool.due_cancellations(100.0).0),
        ("1:Refused".into(), vec!["7".into()])
    );

    fixture.add(2, None);
    for expected in ["", "", "2:Refused"] {
        fixture.submit(1, Ok(7));
        fixture.list(Some(("FAILED", "NonZeroExitCode")));
        assert_eq!(fixture.ended(), expected);
    }
}

#[test]
fn a_later_run_finds_each_end_until_it_is_settled_despite_a_half_written_line() {
    let mut fixture = Fixture::new(2, None, true);
    fixture.submit(1, Ok(7));
    fixture.begin();
    fixture.end(TaskExit::Code(0), 1.0);
    let folder = fixture.pool.folder().to_owned();
    let ledger = std::fs::File::options().append(true).open(folder.join("notes"));
    io::Write::write_all(&mut ledger.unwrap(), b"{\"sett").unwrap();

    let mut later = Pool::load(&folder, 0.0).unwrap().unwrap();
    later.take_over().unwrap();
    assert_eq!((ended(&mut later), later.job_count()), ("1:Ran 0:NeverBegan".into(), 1));
    later.settle(&[0]).unwrap();
    assert_eq!(ended(&mut Pool::load(&folder, 0.0).unwrap().unwrap()), "");
}

#[test]
fn the_jobs_of_a_copied_folder_are_not_the_copys() {
    let fixture = Fixture::new(0, None, true);
    let copy = fixture.pool.folder().with_file_name("copy");
    std::fs::create_dir(&copy).unwrap();
    std::fs::copy(fixture.pool.folder().join("pool.json"), copy.join("pool.json")).unwrap();
    assert!(Pool::load(&copy, 0.0).unwrap().is_none());
}
