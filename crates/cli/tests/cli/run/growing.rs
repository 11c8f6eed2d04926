//! Items found while running, temporary and kept outputs, parameters and limits.

use super::*;

#[test]
fn the_shards_example_is_right_as_its_input_grows_and_shrinks() {
    let folder = Folder::new("");
    folder.write("p.toml", include_str!("../../../examples/shards.toml"));
    let manual = include_str!("../../../README.md");
    for (copies, grows) in [(30, true), (90, true), (2, false)] {
        let (text, before) =
            (manual.repeat(copies), fs::read_dir(folder.path("out/shards")).map_or(0, Iterator::count));
        folder.write("text/a.md", &text);
        folder.run(&["--set", "text=text", "--set", "lines=200"]).exits(0);
        let words =
            text.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| word.eq_ignore_ascii_case("the"));
        assert!(
            folder.read("out/words.txt").lines().any(|line| line == format!("{} the", words.clone().count()))
        );
        let after = fs::read_dir(folder.path("out/shards")).unwrap().count();
        assert_eq!(after > before, grows, "{before} then {after}");
    }
}

const SHEET_THEN_ROWS: &str = "{name='sheet', inputs=['names'], outputs=['s.csv'], run='(echo name; cat names) > s.csv'},
    {name='hi-{item.name}', each={items='people'}, outputs=['hi/{item.name}'], run='echo {item.name} > {outputs}'},
    {name='all', inputs=['hi/{item.name}'], outputs=['all'], run='cat {inputs} > all'},
    {name='last', after='hi-*', outputs=['last'], run='ls hi > last'}";

#[test]
fn a_sheet_that_a_task_writes_gives_items_once_that_has_ended() {
    let folder = Folder::with("items={people={csv='s.csv'}}", SHEET_THEN_ROWS);
    folder.write("names", "b\na\n");
    let reason = folder.run(&["--dry-run"]).exits(0).task("hi-{item.name}")["reason"].to_string();
    assert!(reason.contains("not known yet"), "{reason}");
    folder.call("plan", &[]).exits(0).says("not known yet");
    assert_eq!(folder.run(&["hi/a"]).exits(0).with("succeeded"), "sheet hi-a");
    assert_eq!(folder.run(&[]).exits(0).with("succeeded"), "hi-b all last");
    folder.write("names", "b\na\nc\n");
    assert_eq!(folder.run(&["--dry-run"]).exits(0).with("not_run"), "sheet hi-b hi-a all last");
    assert_eq!(folder.run(&[]).exits(0).with("succeeded"), "sheet hi-c all last");
    assert_eq!([folder.read("all"), folder.read("last")], ["b\na\nc\n", "a\nb\nc\n"]);
}

const TEMPS: &str = "{name='make', each=[1, 2], outputs=['t/{item}', 'log/{item}'], temp='t/{item}', run='date +%N | tee {outputs}'},
    {name='own', each=[1, 2], inputs=['t/{item}'], outputs=['o/{item}'], run='cp {inputs} {outputs}'},
    {name='all', inputs=['t/{item}'], outputs=['all'], run='echo {params.word} | cat - {inputs} > all'}";

#[test]
fn temporary_outputs_go_once_read_and_come_back_only_for_a_reader_that_is_due() {
    let folder = Folder::with("params={word='a'}", TEMPS);
    let temps = || ["t/1", "t/2"].map(|path| folder.path(path).exists());
    assert_eq!(
        (&*folder.run(&["own"]).exits(0).with("succeeded"), temps()),
        ("make[1] make[2] own[1] own[2]", [true; 2])
    );
    assert_eq!((&*folder.run(&[]).exits(0).with("succeeded"), temps()), ("all", [false; 2]));
    assert_eq!(folder.run(&["--set", "word=b", "--dry-run"]).exits(0).with("not_run"), "make[1] make[2] all");
    assert_eq!(
        (&*folder.run(&["--set", "word=b"]).exits(0).with("succeeded"), temps()),
        ("make[1] make[2] own[1] own[2] all", [false; 2])
    );
    assert_eq!(folder.run(&["--set", "word=b"]).exits(0).with("succeeded"), "");
    assert_eq!((&*folder.run(&["t/1"]).exits(0).with("succeeded"), temps()), ("make[1]", [true, false]));
}

#[test]
fn a_group_whose_temporary_files_are_half_made_is_finished_before_a_longer_one_is_begun() {
    let group = |name: &str, cost: u32| {
        let maker = |k| {
            format!(
                "{{name='{name}{k}', cost={cost}, outputs=['{name}{k}.t'], temp=['{name}{k}.t'], run='touch {{outputs}}; echo {name} >> order'}}"
            )
        };
        let reader = format!("{{name='{name}', cost=1, inputs=['{name}1.t', '{name}2.t'], run='true'}}");
        [maker(1), maker(2), reader].join(",")
    };
    let folder = Folder::new(&[group("a", 30), group("b", 10), group("c", 20)].join(","));
    folder.run(&["b1.t"]).exits(0);
    folder.run(&["--jobs", "1"]).exits(0);
    assert_eq!(folder.read("order").replace('\n', ""), "bbaacc");
}

#[test]
fn a_kept_output_outlasts_failures_until_the_command_changes() {
    let task = "{name='t', outputs=['o'], keep='steps', run='echo {params.rate} >> steps; [ $(wc -l < steps) -ge 2 ]; cp steps o'}";
    let folder = Folder::with("params={rate=1e-3}", task);
    folder.run(&[]).exits(1);
    folder.run(&[]).exits(0);
    assert_eq!(folder.read("o"), "1e-3\n1e-3\n");
    folder.run(&["--set", "rate=2"]).exits(1).says("set aside `steps`");
    assert_eq!([folder.read("steps"), folder.read("o")], ["2\n", "1e-3\n1e-3\n"]);
}

#[test]
fn tasks_that_hold_a_limit_and_no_core_run_as_many_at_once_as_it_allows() {
    let meet = "touch at{item}; until [ $(ls at* | wc -l) -ge $N ]; do sleep 0.01; done";
    let task = format!(
        "{{name='t', each={{from=1, to=8}}, cores=0, resources={{net=1}}, env={{N='{{params.n}}'}}, run='{meet}'}}"
    );
    for (args, most) in [(&["-j", "1"][..], 3), (&["-j", "1", "--resource", "net=4", "--set", "n=4"], 4)] {
        let folder = Folder::with("resources={net=3}\nparams={n=3}", &task);
        assert_eq!(number(&folder.call("plan", &["--devices", "1"]).exits(0).json, "makespan"), 3.0);
        assert_eq!(folder.run(args).exits(0).most_at_once("cpu"), most);
    }
}

#[test]
fn a_prefix_comes_before_the_shell_and_a_file_can_list_the_inputs() {
    let task = "{name='t', prefix=['env', 'WORD={params.w}'], inputs=['*.in'], deps='script', outputs=['o'], run='echo \"$WORD\" | cat - {inputs_file} > o'}";
    let folder = Folder::with("params={w='a $b'}", task);
    ["x y.in", "z.in", "script"].into_iter().for_each(|path| folder.write(path, ""));
    folder.run(&[]).exits(0);
    assert_eq!(folder.read("o"), "a $b\nx y.in\nz.in\n");
    folder.write("script", "changed");
    assert_eq!(folder.run(&[]).exits(0).with("succeeded"), "t");
}

#[test]
fn a_converted_pipeline_runs_as_the_original_does() {
    let tasks = "{name='c-{item.n}', each={match='in/{n}.txt'}, inputs={a='{item}'}, outputs={b='mid/{item.n}'}, temp='mid/{item.n}',
                  resources={net=1}, cores=0, run='echo {params.p} | cat - {inputs.a} > {outputs.b}'},
                 {name='all', inputs={parts='mid/{item.n}'}, outputs=['all'], run='cat {inputs.parts} > all'}";
    let folder = Folder::with("params={p='{x} y'}\nresources={net=2}", tasks);
    ["wh?t", "st*r", "{item}"].into_iter().for_each(|name| folder.write(&format!("in/{name}.txt"), name));
    folder.call("convert", &["-o", folder.path("c.toml").to_str().unwrap()]).exits(0);
    fs::rename(folder.path("c.toml"), folder.path("p.toml")).unwrap();
    assert_eq!(folder.run(&[]).exits(0).with("succeeded"), "c-st*r c-wh?t c-{item} all");
    assert_eq!(
        (&*folder.read("all"), folder.path("mid/st*r").exists()),
        ("{x} y\nst*r{x} y\nwh?t{x} y\n{item}", false)
    );
}

#[test]
fn a_task_that_uses_far_more_memory_than_it_states_is_warned_of_and_books_it() {
    let folder = Folder::new(
        "{name='t', each=[1, 2], memory='1MB', run='dd if=/dev/zero of=/dev/null bs=100M count=1'}",
    );
    folder.run(&[]).exits(0).says("MiB of memory and states 1 MiB");
    assert_eq!(folder.run(&["--memory", "150MB"]).exits(0).most_at_once("cpu"), 1);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_kill_for_memory_is_told_apart_and_the_retry_books_more() {
    // The kernel's count of such kills is replaced by a file that the command adds to, and cgroups are hidden.
    let folder = Folder::new(
        "{name='large', memory='100MB', retries=1, run='echo oom_kill $HETSCHED_ATTEMPT > count; kill -9 $$'},
         {name='other', memory='100MB', run='kill -9 $$'}",
    );
    folder.write("count", "oom_kill 0\n");
    let error = |task: &str| {
        let mut command = Command::new("unshare");
        command.args(["--user", "--map-root-user", "--mount", "sh", "-c"]).current_dir(folder.path(""));
        command.arg("mount -t tmpfs none /sys/fs/cgroup && mount --bind count /proc/vmstat && exec \"$0\" run p.toml $1 --json");
        let ran = Started::new(command.args([env!("CARGO_BIN_EXE_hetsched"), task])).wait().exits(1);
        ran.task(task)["error"].clone()
    };
    assert_eq!(
        ["large", "other"].map(error),
        ["killed by the kernel for lack of memory", "killed by signal 9 (SIGKILL)"]
    );
    // Two kills have made its 100 MB into 400.
    let together = |memory| folder.run(&["--dry-run", "--memory", memory]).exits(0).most_at_once("cpu");
    assert_eq!(["490MB", "510MB"].map(together), [1, cpus().min(2)]);
}
