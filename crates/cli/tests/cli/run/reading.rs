//! What a command reads without saying so.

use super::*;

impl Folder {
    /// The tasks that a run starts, which must give this reason. The next run must find all up to date.
    #[track_caller]
    pub(super) fn reruns(&self, reason: &str) -> String {
        let ran = self.run(&["--why"]).exits(0).says(reason).with("succeeded");
        self.is_settled();
        ran
    }

    #[track_caller]
    pub(super) fn is_settled(&self) {
        let ran = self.run(&["--why"]).exits(0);
        assert!(ran.tasks().iter().all(|task| task["status"] == "up_to_date"), "{}", ran.stderr);
    }
}

#[test]
fn a_file_that_the_command_names_counts_even_without_a_trace() {
    let folder =
        Folder::new("{name='t', trace=false, outputs=['o'], run='sh main.sh extra > o; echo ran >> log'}");
    folder.write("main.sh", ". ./lib.sh");
    folder.write("lib.sh", "echo 1");
    folder.reruns("it has not run before");
    folder.write("lib.sh", "echo 2");
    folder.is_settled();
    folder.write("main.sh", ". ./lib.sh; echo more");
    folder.reruns("`main.sh` changed");
    folder.write("extra", "");
    folder.reruns("`extra` is new");
}

#[test]
fn a_variable_that_the_command_names_counts_unless_it_is_ignored() {
    let folder =
        Folder::new("{name='t', ignore=['$TOKEN'], outputs=['o'], run='echo $SEED $TOKEN $TMPDIR > o'}");
    let run = |seed: &str, other: &str| {
        let mut command = folder.command("run", &["--why"]);
        Started::new(command.env("SEED", seed).env("TOKEN", other).env("TMPDIR", folder.path(other)))
            .wait()
            .exits(0)
    };
    ["a/x", "b/x"].into_iter().for_each(|path| folder.write(path, ""));
    run("1", "a");
    assert_eq!(run("1", "b").with("up_to_date"), "t");
    assert_eq!(run("2", "b").says("`$SEED` changed").with("succeeded"), "t");
    assert_eq!(run("1", "b").with("restored"), "t");
}

#[test]
fn files_that_are_read_looked_for_or_listed_count() {
    let folder = Folder::new("{name='t', ignore=['*.log'], outputs=['o'], run='sh main.sh > o'}");
    folder.write("main.sh", "cd src; . ./lib.sh; cat local.cfg run.log 2> /dev/null; ls ../data");
    ["src/lib.sh", "src/run.log", "data/a"].into_iter().for_each(|path| folder.write(path, ""));
    folder.reruns("it has not run before");
    ["src/unread.sh", "src/run.log", "data/a", "notes"]
        .into_iter()
        .for_each(|path| folder.write(path, "other"));
    folder.is_settled();
    for (path, reason) in [("src/lib.sh", "changed"), ("src/local.cfg", "is new"), ("data/b", "is new")] {
        folder.write(path, "true");
        folder.reruns(&format!("`{path}` {reason}"));
    }
    folder.remove("data/a");
    folder.reruns("`data/a` is gone");
}

#[test]
fn a_file_that_is_only_tested_for_counts_by_being_there() {
    let folder = Folder::new("{name='t', outputs=['o'], run='sh main.sh > o'}");
    folder.write("main.sh", "test -d scratch || mkdir scratch; test -e set/quick && echo quick || echo full");
    ["scratch/old", "set/other", "target"].into_iter().for_each(|path| folder.write(path, ""));
    folder.reruns("it has not run before");
    folder.write("set/quick", "");
    folder.reruns("`set/quick` is new");
    assert_eq!(folder.read("o"), "quick\n");
    folder.write("set/quick", "other bytes");
    std::fs::remove_dir_all(folder.path("scratch")).unwrap();
    folder.is_settled();

    folder.remove("set/quick");
    std::os::unix::fs::symlink("../target", folder.path("set/quick")).unwrap();
    folder.is_settled();
    folder.remove("target");
    assert_eq!(folder.run(&["--why"]).exits(0).says("`set/quick` is gone").with("restored"), "t");
    assert_eq!(folder.read("o"), "full\n");
}

#[test]
fn a_file_that_the_command_consumes_counts_when_it_comes_again() {
    for script in ["test -e in && echo yes > o; rm in", "cat in > o; rm in"] {
        let folder = Folder::new("{name='t', cache=false, outputs=['o'], run='sh main.sh'}");
        folder.write("main.sh", script);
        for reason in ["it has not run before", "`in` is new"] {
            folder.write("in", "yes");
            folder.reruns(reason);
        }
    }
}

#[test]
fn a_file_that_a_later_task_leaves_does_not_make_due_one_that_looked_for_it() {
    let folder = Folder::new(
        "{name='a', outputs=['a'], run='sh look.sh > a'}, {name='b', inputs=['a'], outputs=['b'], run='sh index.sh > b'}",
    );
    folder.write("look.sh", "test -e data.index || echo none");
    folder.write("index.sh", "echo > data.index");
    assert_eq!(folder.reruns("it has not run before"), "a b");
}

#[test]
fn the_files_that_sqlite_keeps_beside_a_log_are_no_sources() {
    let folder =
        Folder::with("params = {x = 1}", "{name='t', outputs=['o'], run='sh log.sh {params.x} > o'}");
    let transaction = "test -e log.db-wal; true <> log.db-journal; echo $1 1<> log.db; rm log.db-journal";
    folder.write("log.sh", &format!("{transaction}; echo $1"));
    folder.reruns("it has not run before");
    folder.write("log.db-wal", "a viewer's");
    folder.is_settled();
    folder.run(&["--set", "x=2"]).exits(0);
    assert_eq!(folder.run(&[]).exits(0).with("restored"), "t");
}

#[test]
fn a_link_that_the_command_names_in_its_own_output_folder_is_no_input() {
    let folder = Folder::new("{name='t', inputs=['in'], outputs=['d/'], run='ln -s ../in d/link'}");
    folder.write("in", "1");
    folder.reruns("it has not run before");
}

#[test]
fn a_task_that_tests_for_another_s_output_follows_it() {
    let reader = "{name='reader', outputs=['o'], run='sh main.sh > o'}";
    let writer = "{name='writer', outputs=['made'], run='sh wait.sh; touch made'}";
    let folder = Folder::new(&format!("{reader}, {writer}"));
    folder.write("main.sh", "test -e made && echo with || echo without");
    folder.write("wait.sh", "sleep 0.3");
    folder.reruns("it has not run before");
    assert_eq!(folder.read("o"), "with\n");
}

#[test]
fn what_tasks_write_besides_their_outputs_keeps_none_of_them_due() {
    for trace in [true, false] {
        let folder = Folder::new(&format!(
            "{{name='t', each=[1, 2, 3], trace={trace}, deps=['src'], outputs=['o/{{item}}'], run='sh src/log.sh shared.log; touch {{outputs}}'}}"
        ));
        folder.write(
            "src/log.sh",
            "echo line >> $1; mkdir -p src/__pycache__; date +%N > src/__pycache__/x.pyc",
        );
        folder.reruns("it has not run before");
        folder.run(&["--redo", "t[2]"]).exits(0);
        folder.is_settled();
    }
    let folder = Folder::new("{name='t', inputs=['d'], outputs=['o'], run='sh index.sh; touch o'}");
    folder.write("d/data", "");
    folder.write("index.sh", "date +%N > d/index");
    folder.reruns("it has not run before");
    folder.write("d/data", "other");
    folder.reruns("`d/data` changed");
}

#[test]
fn a_read_of_another_task_s_output_is_an_edge_and_a_reader_that_raced_runs_again() {
    for script in ["cat made", "cat made || true"] {
        let folder = Folder::new(
            "{name='read', cost=9, outputs=['o'], run='sh read.sh > o'}, {name='make', inputs=['in'], outputs=['made'], run='sleep 0.2; cp in made'}",
        );
        folder.write("read.sh", script);
        for text in ["one", "two"] {
            folder.write("in", text);
            assert_eq!([folder.reruns(""), folder.read("o")], ["read make", text]);
        }
        folder.remove("made");
        assert_eq!(folder.run(&["read"]).exits(0).with("succeeded"), "make");
    }
}

#[test]
fn a_read_of_a_later_task_s_output_closes_no_cycle() {
    let folder = Folder::new(
        "{name='a', outputs=['a'], run='cat b > /dev/null || true; date +%N > a'}, {name='b', inputs=['a'], outputs=['b'], run='cp a b'}",
    );
    folder.reruns("it has not run before");
    folder.run(&["--force"]).exits(0);
    folder.is_settled();
}

#[test]
fn many_tasks_store_their_common_reads_once() {
    let folder = Folder::new(
        "{name='t', each={from=1, to=30}, outputs=['o/{item}'], run='sh main.sh {item} > {outputs}'}",
    );
    folder.write("main.sh", "cat lib/*");
    (0..200).for_each(|number| folder.write(&format!("lib/{number}"), &number.to_string()));
    folder.reruns("it has not run before");
    let size = fs::metadata(folder.path(".hetsched/p.toml.journal")).unwrap().len();
    assert!(size < 3 * 200 * 50 + 30 * 500, "{size}");
    folder.write("lib/7", "seven");
    assert_eq!(folder.reruns("`lib/7` changed").split(' ').count(), 30);
}

#[test]
fn an_edit_that_is_undone_among_many_quick_tasks_is_found_when_the_run_ends() {
    let folder = Folder::new(
        "{name='a', outputs=['a'], run='cat lib/* > a'}, {name='b', inputs=['a'], outputs=['b'], run='echo > began; until [ -e go ]; do sleep 0.01; done; cat lib/* > b'}",
    );
    (0..100).for_each(|number| folder.write(&format!("lib/{number}"), "main"));
    let started = folder.start(&[]);
    folder.await_line("began");
    folder.write("lib/7", "test");
    folder.write("go", "");
    started.wait().exits(1).says("`lib/7` changed while `b` ran, so run again");
    folder.write("lib/7", "main");
    assert_eq!(
        [folder.reruns("`lib/7` changed while it ran"), folder.read("b")],
        ["b".into(), "main".repeat(100)]
    );
}

#[test]
fn so_is_one_that_is_undone_after_a_kill_and_then_no_other_task_runs_again() {
    for inputs in ["", "'lib',"] {
        let folder = Folder::new(&format!(
            "{{name='a', inputs=[{inputs}], outputs=['a'], run='cat lib/* > a'}},
             {{name='b', inputs=[{inputs} 'a'], outputs=['b'], run='sh gate.sh b; cat lib/* > b'}},
             {{name='c', inputs=['b'], outputs=['c'], run='sh gate.sh c; cp b c'}}"
        ));
        folder.write("gate.sh", "echo > began-$1; until [ -e go-$1 ]; do sleep 0.01; done");
        (0..100).for_each(|number| folder.write(&format!("lib/{number}"), "main"));
        let kill_at_c = |args: &[&str], meanwhile: &str| {
            let started = folder.start(args);
            folder.await_line("began-b");
            if !meanwhile.is_empty() {
                folder.write("lib/7", meanwhile);
            }
            folder.write("go-b", "");
            folder.await_line("began-c");
            drop(started);
            folder.await_watchdog();
            folder.write("go-c", "");
        };
        kill_at_c(&[], "");
        assert_eq!(folder.reruns(""), "c");
        ["began-b", "began-c", "go-b", "go-c"].into_iter().for_each(|sign| folder.remove(sign));
        kill_at_c(&["--force"], "test");
        folder.write("lib/7", "main");
        folder.reruns("`lib/7` changed");
        assert_eq!(folder.read("c"), "main".repeat(100));
    }
}

#[test]
fn a_change_in_the_first_moments_of_a_command_is_not_taken_for_one_before_it() {
    for (script, changed) in [("read seen < lib/1; echo $seen > $1", "lib/1"), ("echo lib/* > $1", "lib/2")] {
        for _ in 0..10 {
            let folder = Folder::new(
                "{name='t', each=['a', 'b', 'c'], outputs=['{item}'], run=['sh', 'main.sh', '{item}']}",
            );
            folder.write("main.sh", script);
            folder.write("lib/1", "old\n");
            let started = folder.start(&["--jobs", "1"]);
            // The change must follow the read at once, so this does not sleep.
            let start = Instant::now();
            while folder.read("b").is_empty() {
                assert!(start.elapsed() < DEADLINE);
                std::thread::yield_now();
            }
            folder.write(changed, "new\n");
            started.wait();
            folder.run(&[]).exits(0);
            let expected = if changed == "lib/1" { "new\n" } else { "lib/1 lib/2\n" };
            assert_eq!(["a", "b", "c"].map(|output| folder.read(output)), [expected; 3]);
        }
    }
}

#[test]
fn what_is_removed_moved_or_linked_anew_under_a_command_makes_it_due() {
    let cases = [
        ("cat d/*", "rm d/b", "a\n"),
        ("ls d", "rm d/b", "a\n"),
        ("ls d", "mv d/b d/c", "a\nc\n"),
        ("cat d/b || echo none", "rm d/b", "none\n"),
        ("cat link/a", "ln -sfn e link", "e\n"),
        ("ls link", "ln -sfn e link", "a\n"),
        ("cat d/a", "mv d old; mv e d", "e\n"),
    ];
    for (read, change, expected) in cases {
        let folder = Folder::new("{name='t', outputs=['o'], ignore=['go', 'began'], run='sh main.sh > o'}");
        folder.write("main.sh", &format!("{read}; echo > began; until [ -e go ]; do sleep 0.01; done"));
        folder.write("d/a", "a\n");
        folder.write("d/b", "b\n");
        folder.write("e/a", "e\n");
        std::os::unix::fs::symlink("d", folder.path("link")).unwrap();
        let started = folder.start(&[]);
        folder.await_line("began");
        assert!(
            Command::new("sh").args(["-ec", change]).current_dir(folder.path("")).status().unwrap().success()
        );
        folder.write("go", "");
        started.wait();
        folder.reruns("");
        assert_eq!(folder.read("o"), expected, "{read}, {change}");
    }
}

#[test]
fn what_a_command_removes_itself_does_not() {
    for script in ["cat d/*; rm d/a", "ls d; rm d/a", "cat d/a; mv d e", "ls d; echo > d/c; rm d/c"] {
        let folder = Folder::new("{name='t', outputs=['o'], run='sh main.sh > o'}");
        folder.write("main.sh", script);
        folder.write("d/a", "a\n");
        folder.reruns("");
    }
}

#[test]
fn a_listing_that_came_before_an_output_does_not_count_as_having_it() {
    let folder = Folder::new(
        "{name='list', cost=9, outputs=['names'], run='sh main.sh > names'},
         {name='make', outputs=['d/x', 'd/y'], optional=['d/y'], run='echo > d/x'}",
    );
    folder.write("main.sh", "ls d");
    fs::create_dir(folder.path("d")).unwrap();
    folder.run(&["--jobs", "1"]).exits(0);
    assert_eq!(folder.read("names"), "x\n");
    folder.is_settled();
}

#[test]
fn a_result_that_read_through_another_task_s_link_is_not_restored_once_the_target_differs() {
    let folder = Folder::new(
        "{name='copy', inputs=['source'], outputs=['copy'], run='cp source copy'},
         {name='link', inputs=['copy'], outputs=['link'], run='ln -s copy link'},
         {name='reader', outputs=['read'], run='sh read.sh > read'}",
    );
    folder.write("read.sh", "cat link || true");
    let shared = tempfile::tempdir().unwrap();
    for text in ["old", "new"] {
        folder.write("source", text);
        folder.run(&["--cache", shared.path().to_str().unwrap()]).exits(0);
        assert_eq!(folder.read("read"), text);
        ["copy", "link", "read"].into_iter().for_each(|output| folder.remove(output));
    }
}

#[test]
fn a_new_name_counts_for_a_pattern_that_stands_in_no_script() {
    let folder = Folder::new("{name='t', outputs=['r/o'], run='cat *.csv $(cat pattern.list) > r/o'}");
    folder.write("pattern.list", "*.dat");
    ["a.csv", "x.dat"].into_iter().for_each(|path| folder.write(path, "1"));
    folder.reruns("it has not run before");
    folder.write("y.dat", "2");
    assert_eq!([folder.reruns("`y.dat` is new"), folder.read("r/o")], ["t", "112"]);
}

#[test]
#[ignore = "needs make"]
fn the_sources_of_objects_that_were_built_by_hand_count() {
    let folder = Folder::new("{name='t', outputs=['app'], run='make'}");
    folder.write("Makefile", "app: $(subst .c,.o,$(wildcard *.c))\n\tcat $^ > $@\n%.o: %.c\n\tcp $< $@\n");
    ["a.c", "b.c", "a.o", "b.o"].into_iter().for_each(|path| folder.write(path, "1"));
    folder.reruns("it has not run before");
    folder.is_settled();
    for (path, whole) in [("a.c", "21"), ("b.c", "22")] {
        folder.write(path, "2");
        assert_eq!([folder.reruns(&format!("`{path}` changed")), folder.read("app")], ["t", whole]);
    }
}

#[test]
fn what_went_into_a_file_that_a_task_left_and_builds_on_still_counts() {
    let folder = Folder::new("{name='t', outputs=['o'], run='sh build.sh'}");
    let build = "for x in a b; do [ $x.o -nt $x.c ] || { sleep 0.02; cat $x.c > $x.o; }; done; cat fail || cat a.o b.o > o";
    folder.write("build.sh", build);
    ["a.c", "b.c", "fail"].into_iter().for_each(|path| folder.write(path, "1"));
    folder.run(&[]).exits(1);
    folder.remove("fail");
    folder.reruns("its last attempt did not succeed");
    for (path, text, whole) in [("a.c", "2", "21"), ("b.c", "3", "23"), ("a.c", "4", "43")] {
        folder.write(path, text);
        assert_eq!([folder.reruns(&format!("`{path}` changed")), folder.read("o")], ["t", whole]);
    }
}

#[test]
fn a_task_whose_unlisted_file_another_reads_is_not_restored_without_it() {
    let tasks = "{name='a', inputs=['in'], outputs=['model'], run='cat in > model; cat in > vocab'},
                 {name='b', inputs=['model'], outputs=['o'], run='cat model vocab > o'}";
    let shared = Folder::new("");
    let cache = shared.path("cache");
    let args = ["--cache", cache.to_str().unwrap()];
    for texts in [&["1", "2", "1"][..], &["1"]] {
        let folder = Folder::new(tasks);
        for text in texts {
            folder.write("in", text);
            folder.run(&args).exits(0);
            assert_eq!(folder.read("o"), text.repeat(2));
        }
    }
}

#[test]
fn a_task_that_lists_the_folder_it_writes_to_gathers_items_that_come_and_go() {
    let folder = Folder::new(
        "{name='c-{stem}', each='in/*', outputs=['r/{stem}.res'], run='cat {item} > {outputs}'},
         {name='g', inputs=['r/a.res'], outputs=['r/sum'], run='cat r/*.res > r/sum; ls > /dev/null'}",
    );
    folder.write("in/a", "1");
    folder.reruns("it has not run before");
    folder.write("in/c", "3");
    assert_eq!([folder.reruns("`r/c.res` is new"), folder.read("r/sum")], ["c-c g", "13"]);
    folder.write("run2.log", "");
    folder.is_settled();
    folder.write("in/a", "2");
    folder.remove("in/c");
    folder.reruns("set aside `r/c.res`");
    assert_eq!(folder.read("r/sum"), "2");
}

#[test]
fn a_temporary_file_comes_back_for_a_reader_that_nobody_listed() {
    let folder = Folder::new(
        "{name='a', outputs=['t'], temp='t', run='echo t > t'}, {name='b', inputs=['t'], outputs=['b'], run='cp t b'},
         {name='c', after='b', outputs=['c'], run='sh c.sh > c'}",
    );
    folder.write("c.sh", "cat t");
    folder.reruns("");
    assert_eq!((&*folder.read("c"), folder.path("t").exists()), ("t\n", false));
}
