//! Whose file it is: nothing of the user's is lost, and no stale result is called up to date.

use std::os::unix::fs::symlink;

use nix::sys::signal::Signal;

use super::*;

/// Everything in `.hetsched/set-aside/`, sorted and end to end.
pub(super) fn set_aside(folder: &Folder) -> String {
    let mut find = Command::new("find");
    find.arg(folder.path(".hetsched/set-aside")).args(["-type", "f"]);
    let paths = String::from_utf8(find.output().unwrap().stdout).unwrap();
    let mut texts = Vec::from_iter(paths.lines().map(|path| fs::read_to_string(path).unwrap()));
    texts.sort();
    texts.concat()
}

#[test]
fn cleaning_up_after_a_failure_takes_only_what_the_attempt_wrote() {
    let folder = Folder::new(
        "{name='t', outputs=['mine', 'half', 'added', 'p.toml'], retries=1, run='echo x >> half; echo x >> added; false'}",
    );
    folder.write("mine", "untouched");
    folder.write("added", "precious");
    folder.run(&[]).exits(1);
    assert_eq!([folder.read("mine"), folder.read("added")], ["untouched", "precious"]);
    assert_eq!(["half", "p.toml"].map(|path| folder.path(path).exists()), [false, true]);
}

#[test]
fn what_a_task_edits_in_place_is_never_moved_however_it_is_named() {
    let ways =
        ["each=['a.txt']", "inputs=['d/../a.txt']", "inputs=['*.txt']", "inputs=['.']", "inputs=['alias']"];
    for way in ways {
        let folder = Folder::new(&format!(
            "{{name='t', {way}, outputs=['a.txt'], run='sed -i s/m/M/g a.txt; test -e d/ok'}}"
        ));
        folder.write("a.txt", "mine");
        folder.write("d/x", "");
        symlink("a.txt", folder.path("alias")).unwrap();
        folder.run(&[]).exits(1);
        folder.write("d/ok", "");
        folder.run(&[]).exits(0);
        assert_eq!((&*folder.read("a.txt"), &*folder.run(&[]).with("succeeded")), ("Mine", ""), "{way}");
        folder.write("a.txt", "Mine, more");
        folder.run(&[]).exits(0);
        folder.call("clean", &[]).exits(0);
        assert_eq!(folder.read("a.txt"), "Mine, More", "{way}");
    }
}

#[test]
fn old_outputs_are_out_of_the_way_and_come_back_after_a_failure_or_a_kill() {
    let task = "{name='t', inputs=['in'], outputs=['o', 'd'], run='mkdir d; cat in >> o; cp in d/$(cat in); . ./then'}";
    let folder = Folder::new(task);
    let run = |input: &str, then: &str| {
        folder.write("in", input);
        folder.write("then", then);
        folder.run(&[])
    };
    run("one", "").exits(0);
    run("two", "exit 3").exits(1);
    assert_eq!([folder.read("o"), folder.read("d/one"), folder.read("d/two")], ["one", "one", ""]);
    assert_eq!(run("three", "kill -9 $PPID; sleep 60").code, None);
    folder.write("other.toml", "tasks = [{name='x', run='true'}]");
    let mut other = Command::new(env!("CARGO_BIN_EXE_hetsched"));
    other.arg("run").arg(folder.path("other.toml"));
    eventually("the other pipeline", || other.output().unwrap().status.success());
    assert_eq!([folder.read("o"), folder.read("d/one"), set_aside(&folder)], ["one", "one", "threethreetwo"]);
    assert_eq!(run("one", "").exits(0).with("restored"), "t");
}

#[test]
fn a_file_that_a_failed_command_only_moved_into_place_is_not_deleted() {
    let folder = Folder::new("{name='t', outputs=['o'], run='mv mine o; false'}");
    folder.write("mine", "precious");
    let has_birth_times = fs::metadata(folder.path("mine")).unwrap().created().is_ok();
    folder.run(&[]).exits(1);
    assert_eq!(set_aside(&folder) == "precious", has_birth_times);
}

#[test]
fn other_tasks_outputs_in_a_folder_neither_move_nor_count_as_changes() {
    let tasks = "{name='a', inputs=['in'], outputs=['d/'], run='cp in d/a'}, {name='b', outputs=['d/sub/b'], run='echo b > {outputs}'}";
    let folder = Folder::new(tasks);
    folder.write("in", "1");
    folder.run(&[]).exits(0);
    folder.write("in", "22");
    assert_eq!(folder.run(&[]).exits(0).with("succeeded"), "a");
    assert_eq!(folder.run(&["--redo", "b"]).exits(0).with("succeeded"), "b");
    assert_eq!(
        [folder.run(&[]).with("succeeded"), folder.read("d/sub/b"), set_aside(&folder)],
        ["", "b\n", ""]
    );
}

#[test]
fn an_index_that_a_later_task_leaves_beside_its_data_stays_there() {
    let folder = Folder::new("{name='make', outputs=['d/'], run='touch d/x'}, {name='index', inputs=['d/x'], outputs=['done'], run='touch d/x.idx done'},
         {name='use', inputs=['d'], after='index', outputs=['o'], run='cp d/x.idx o'}",
    );
    folder.run(&[]).exits(0);
    assert_eq!(folder.run(&["--redo", "use"]).exits(0).with("succeeded"), "use");
}

#[test]
fn leftovers_leave_before_a_reader_starts_but_another_pipeline_s_outputs_stay() {
    let tasks = |items| {
        format!(
            "{{name='w', each={items}, outputs=['o/{{item}}/r'], run='echo {{item}} > {{outputs}}'}},
         {{name='all', inputs=['o/*'], outputs=['all'], run='ls o > all'}}"
        )
    };
    let folder = Folder::new(&tasks("['a', 'b', 'c']"));
    folder.write("q.toml", "tasks=[{name='q', outputs=['o/q'], run='touch o/q'}]");
    folder.run_file("q.toml").exits(0);
    folder.run(&[]).exits(0);
    folder.write("o/c/r", "edited");
    folder.describe(&tasks("['a']"));
    assert_eq!(folder.run(&[]).exits(0).says("set aside `o/c/r`").with("succeeded"), "all");
    assert_eq!(
        [folder.read("all"), set_aside(&folder), folder.run(&[]).with("succeeded")],
        ["a\nq\n", "a\nb\nc\nq\nb\nedited", ""]
    );
}

#[test]
fn a_pattern_of_sources_that_matches_nothing_fails_its_task_unless_it_is_optional() {
    let task = |keys: &str| format!("{{name='all', {keys}, outputs=['all'], run='cat {{inputs}} > all'}}");
    let folder = Folder::new(&task("inputs=['data/*']"));
    folder.write("data/a", "a");
    folder.run(&[]).exits(0);
    folder.describe(&task("inputs=['dta/*']"));
    folder.run(&["--dry-run"]).says("`all` would fail: its input pattern `dta/*` matches nothing");
    folder.run(&[]).exits(1).says("its input pattern `dta/*` matches nothing");
    assert_eq!(folder.read("all"), "a");
    folder.describe(&task("inputs=['dta/*'], optional=['dta/*']"));
    folder.run(&[]).exits(0);
    assert_eq!(folder.read("all"), "");
}

#[test]
fn another_pattern_that_matches_nothing_is_warned_of() {
    let folder = Folder::new(
        "{name='find', outputs=['hits/'], run='true'}, \
         {name='all', inputs=['hits/*'], deps=['lib/*'], outputs=['all'], run='touch all'}",
    );
    folder.run(&[]).exits(0).says("pattern `hits/*` matches nothing").says("pattern `lib/*` matches nothing");
}

#[test]
fn a_file_with_any_version_or_none_gets_the_same_rules() {
    for top in ["", "version=1", "version=2"] {
        let folder = Folder::with(
            top,
            "{name='write', outputs=['o'], run='echo made > o'}, {name='pipe', run='false | cat; true'}",
        );
        folder.write("o", "by hand");
        assert_eq!(folder.run(&["-k"]).exits(1).says("set aside `o`").with("failed"), "pipe");
        assert_eq!([folder.read("o"), set_aside(&folder)], ["made\n", "by hand"]);
    }
}

#[test]
fn an_output_that_another_task_has_overwritten_is_made_again() {
    let folder = Folder::new("");
    for size in ["small", "large", "small"] {
        folder.describe(&format!("{{name='t', each=['{size}'], outputs=['o'], run='echo {{item}} > o'}}"));
        folder.run(&[]).exits(0);
        assert_eq!(folder.read("o").trim(), size);
    }
}

#[test]
fn a_run_goes_by_content_and_stops_where_an_output_is_unchanged() {
    let tasks = "{name='count', inputs=['in'], outputs=['n'], run='wc -c < in > n'}, {name='read', inputs=['n'], outputs=['r'], run='cp n r'},
                 {name='follow', after='count', outputs=['f'], run='touch f'}, {name='timed', inputs=['in'], check='time', outputs=['t'], run='touch t'}";
    let (folder, large) = (Folder::new(tasks), "x".repeat(300_000));
    for (text, ran) in [
        (&*large, "count read follow timed"),
        (&large, "timed"),
        (&large.replace('x', "y"), "count follow timed"),
    ] {
        folder.write("in", text);
        assert_eq!(folder.run(&[]).exits(0).with("succeeded"), ran);
    }
}

#[test]
fn a_line_stops_at_its_first_failure_and_shell_overrides_that() {
    for (top, code) in [("", 1), ("shell=['sh', '-c']", 0), ("shell=['bash', '-o', 'pipefail', '-ec']", 1)] {
        Folder::with(top, "{name='t', run='false | cat; true'}").run(&[]).exits(code);
    }
}

#[test]
fn a_missing_input_is_named_before_any_work() {
    let tasks = "{name='a', outputs=['a'], run='touch a'}, {name='b', inputs=['a', 'nope'], run='true'}";
    let folder = Folder::new(tasks);
    folder.run(&[]).exits(2).says("its input `nope`");
    assert!(!folder.path("a").exists());
}

#[test]
fn a_renamed_file_or_one_that_gains_a_version_reruns_nothing() {
    let tasks = "{name='a', inputs=['in'], outputs=['d/'], run='cp in d/a'}, {name='b', inputs=['d/*'], outputs=['b'], run='cat {inputs} > b'}";
    let folder = Folder::new(tasks);
    folder.write("in", "1");
    folder.run(&[]).exits(0);
    folder.describe_with("version = 2", tasks);
    assert_eq!(folder.run(&[]).exits(0).with("succeeded"), "");
    folder.write("in", "1");
    fs::rename(folder.path("p.toml"), folder.path("pipeline.toml")).unwrap();
    let call = |command| {
        Started::new(
            Command::new(env!("CARGO_BIN_EXE_hetsched"))
                .args([command, "--json"])
                .current_dir(folder.path("")),
        )
        .wait()
    };
    assert_eq!(call("run").exits(0).with("up_to_date"), "a b");
    assert_eq!(call("clean").json["removed"], serde_json::json!(["b", "d/a"]));
}

#[test]
fn state_of_the_first_release_reruns_nothing_and_keeps_its_costs() {
    for top in ["", "version = 1", "version = 2"] {
        let folder = Folder::new("");
        folder.write("p.toml", &format!("{top}\n{}", include_str!("first_release/p.toml")));
        for path in ["in/a.txt", "in/b.txt", "mid/a", "mid/b", "pack/all", "list"] {
            folder.write(path, "x\n");
            let time = std::time::UNIX_EPOCH + Duration::from_secs(1_700_000_000);
            fs::File::open(folder.path(path)).unwrap().set_modified(time).unwrap();
        }
        folder.write(".hetsched/p.toml.journal", "");
        fs::write(folder.path(".hetsched/p.toml.journal"), include_bytes!("first_release/p.toml.journal"))
            .unwrap();
        for _ in 0..2 {
            assert_eq!(folder.run(&[]).exits(0).with("up_to_date"), "copy-a copy-b pack list");
        }
        assert!(number(&folder.call("plan", &[]).json, "makespan") < 1.0);
        folder.write("in/b.txt", "other");
        assert_eq!(folder.run(&[]).exits(0).with("up_to_date"), "copy-a");
    }
}

#[test]
fn a_report_never_replaces_a_file_that_the_pipeline_uses() {
    let folder = Folder::new("{name='t', inputs=['a.json', 'in/*'], outputs=['o.json'], run='touch o.json'}");
    ["a.json", "in/b.json"].into_iter().for_each(|path| folder.write(path, "mine"));
    for (command, path) in [("run", "a.json"), ("run", "o.json"), ("plan", "in/b.json")] {
        folder
            .call(command, &["--trace", folder.path(path).to_str().unwrap()])
            .exits(2)
            .says("will not overwrite");
    }
}

#[test]
fn a_batch_system_s_notice_ends_nothing_and_ctrl_z_suspends_the_commands() {
    let folder = Folder::new("{name='t', run='echo $$ > pid; until [ -e go ]; do sleep 0.01; done'}");
    let started = folder.start(&[]);
    let stat = format!("/proc/{}/stat", folder.await_line("pid").trim());
    let own = format!("/proc/{}/stat", started.child.id());
    [Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGTSTP].into_iter().for_each(|signal| started.signal(signal));
    // A shell that is starting a child shows as waiting for it, and not as stopped.
    let is_in = |path: &str, states: &[&str]| {
        states.iter().any(|state| fs::read_to_string(path).unwrap().contains(state))
    };
    eventually("both to stop", || is_in(&own, &[") T "]) && is_in(&stat, &[") T ", ") D "]));
    folder.write("go", "");
    started.signal(Signal::SIGCONT);
    started.wait().exits(0);
}

#[test]
fn without_the_lock_a_run_goes_on_beside_its_holder() {
    let folder = Folder::new("{name='t', run='true'}");
    folder.run(&[]).exits(0);
    let lock = fs::File::open(folder.path(".hetsched/lock")).unwrap();
    lock.lock().unwrap();
    let waiting = folder.start(&[]);
    waiting.await_text("which is using the folder");
    folder.call("clean", &[]).exits(2).says("another run");
    folder.call("cancel", &[]).exits(0);
    waiting.wait().exits(1);
    folder.run(&["--no-lock"]).exits(0);
}

#[test]
fn a_command_that_asks_the_terminal_fails_and_does_not_hang() {
    let folder = Folder::new("{name='t', run='read answer < /dev/tty'}");
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut command = Command::new("setsid");
    command.args(["--ctty", "--wait", env!("CARGO_BIN_EXE_hetsched"), "run"]).arg(folder.path("p.toml"));
    let mut child =
        command.stdin(terminal.slave).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("the run to end", || child.try_wait().unwrap().is_some());
    assert!(folder.read(".hetsched/logs/p.toml/t.log").contains("/dev/tty"));
}

#[test]
fn too_many_edges_are_refused_before_they_are_built() {
    let pair = |keys| {
        format!(
            "{{name='a', each={{from=1, to=20000}}, outputs=['o/{{item}}'], run='true'}},
        {{name='b', each={{from=1, to=20000}}, {keys} run='true'}}"
        )
    };
    for (top, keys) in [("", "after='a',"), ("", "inputs=['o/*'],"), ("edges=[{from='a', to='b'}]", "")] {
        Folder::with(top, &pair(keys)).run(&[]).exits(2).says("200 million dependencies");
    }
    let by_field = "{name='a', each={items='g'}, outputs=['o/{item.k}/{item.n}']}, {name='b', each={items='g'}, inputs=['o/{item.k}/*']}";
    let grid = "items={g={grid={k=['x'], n={from=1, to=15000}}}}";
    Folder::with(grid, by_field).run(&[]).exits(2).says("200 million dependencies");
    let found = "{name='s', outputs=['s.csv'], run='(echo n; seq 15000) > s.csv'}, {name='a', each={csv='s.csv'}, outputs=['o/{item.n}']},
                 {name='b', each={from=1, to=15000}, inputs=['o/*']}";
    Folder::new(found).run(&[]).exits(1).says("200 million dependencies");
}

#[test]
fn the_only_copy_of_an_input_outlasts_a_failure_and_clean() {
    for code in [0, 1] {
        let folder = Folder::new(&format!(
            "{{name='t', inputs=['raw'], outputs=['o'], run='cp raw o; rm raw; exit {code}'}}"
        ));
        folder.write("raw", "precious");
        folder.run(&[]).exits(code);
        folder.call("clean", &[]).exits(0);
        assert_eq!(folder.read("o") + &set_aside(&folder), "precious");
    }
}

#[test]
fn mistakes_in_an_entry_whose_items_come_later_are_named_before_any_work() {
    for (key, message) in [
        ("inputs=['nope']", "its input `nope`"),
        ("after='nope'", "no task `nope`"),
        ("outputs=['{item.nme}']", "`nme`"),
    ] {
        let tasks = format!(
            "{{name='split', outputs=['sh/'], run='touch sh/a'}}, {{name='use', each={{match='sh/{{name}}'}}, {key}, run='true'}}"
        );
        Folder::new(&tasks).run(&[]).exits(2).says(message);
    }
}
