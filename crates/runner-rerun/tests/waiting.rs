//! A run's steps, taken one by one.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use ledger::state::{Access, StateLoader};
use rerun::{End, Error, PipelineRun, Selection, Setup, State};
use taskgraph::TaskIndex;

const PIPELINE: &str = "tasks = [
    {name='first', outputs=['first'], run='touch first'},
    {name='reader', inputs=['first', 'large'], outputs=['reader'], run='touch reader'},
    {name='other', after='first', outputs=['other'], run='touch other'}]";

fn open(file: &Path) -> PipelineRun {
    let formats::Work::Pipeline(pipeline) = pipeline::read(file).unwrap().work else {
        panic!("it has commands")
    };
    let setup = Setup { overrides: &Default::default(), access: Access::Locked, cache: &Default::default() };
    PipelineRun::open::<Error>(pipeline, StateLoader::of(file), setup, |_| Ok(Default::default())).unwrap()
}

#[test]
fn a_task_whose_large_input_must_be_hashed_holds_up_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    for (name, text) in [("p.toml", PIPELINE), ("first", ""), ("reader", ""), ("other", "")] {
        fs::write(path(name), text).unwrap();
    }
    let large = File::create(path("large")).unwrap();
    large.set_len(1 << 20).unwrap();
    let mut run = open(&path("p.toml"));
    run.judge_first(&Selection::default(), true).unwrap();
    run.end(true, false).unwrap();

    large.set_modified(SystemTime::UNIX_EPOCH + Duration::from_millis(1)).unwrap();
    let [first, reader, other] = [0, 1, 2].map(TaskIndex::new);
    let mut run = open(&path("p.toml"));
    run.judge_first(&Selection { redo: vec!["first".into()], ..Selection::default() }, false).unwrap();
    run.begin(first, 1, "cpu", 1).unwrap();
    fs::write(path("first"), "").unwrap();
    run.succeed(first, End { accesses: None, at: None, has_begun: true }, 0.0);
    run.record_hashed();
    run.advance().unwrap();
    assert_eq!([reader, other].map(|task| run.state(task)), [State::Ready, State::Due]);

    let start = Instant::now();
    while run.is_hashing() {
        assert!(start.elapsed() < Duration::from_secs(60), "the hash does not come");
        std::thread::sleep(Duration::from_millis(1));
        run.record_hashed();
        run.advance().unwrap();
    }
    assert_eq!(run.state(reader), State::UpToDate);
}
