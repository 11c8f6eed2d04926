use super::*;

#[test]
fn the_starter_file_runs_and_is_never_overwritten() {
    let folder = Folder::new("");
    let init = || Started::new(&mut folder.command("init", &[])).wait();
    init().exits(2).says("already exists");
    folder.remove("p.toml");
    init().exits(0);
    folder.run(&[]).exits(0);
    assert_eq!(folder.read("out/all.txt"), "HELLO MOON\nHELLO WORLD\n");
    let schema = Command::new(env!("CARGO_BIN_EXE_hetsched")).arg("schema").output().unwrap().stdout;
    assert_eq!(folder.read("hetsched.schema.json").as_bytes(), schema);
}

#[test]
fn the_primes_example_finds_the_primes_below_a_million() {
    let folder = Folder::new("");
    folder.write("p.toml", &include_str!("../../../examples/primes.toml").replace("to = 7", "to = 0"));
    folder.run(&[]).exits(0);
    assert_eq!(folder.read("out/count.txt").trim(), "78498");
}

#[test]
fn the_readme_s_pipeline_does_what_it_shows() {
    let (folder, readme) = (Folder::new(""), include_str!("../../../../../README.md"));
    folder.write("p.toml", readme.split("```").find_map(|block| block.strip_prefix("toml")).unwrap());
    ["mon", "tue", "wed"].into_iter().for_each(|day| folder.write(&format!("logs/{day}.txt"), day));
    assert_eq!(folder.run(&[]).exits(0).with("succeeded"), "pack-mon pack-tue pack-wed sizes");
    folder.write("logs/tue.txt", "more");
    assert_eq!(folder.run(&[]).exits(0).with("succeeded"), "pack-tue sizes");
}

#[test]
fn the_video_example_is_planned_over_cpus_and_gpus() {
    let folder = Folder::new("");
    let devices = "devices = [{name='cpu0', cores=32}, {name='gpu0', kind='gpu', cores=8, memory='24GiB', host='cpu0'}]";
    folder.write("p.toml", &format!("{devices}\n{}", include_str!("../../../examples/video.toml")));
    (0..200).for_each(|n| folder.write(&format!("videos/{n}.mp4"), ""));
    let plan = Started::new(&mut folder.command("plan", &["--algorithm", "heft"])).wait().exits(0);
    assert_eq!((plan.tasks().len(), plan.most_at_once("gpu")), (601, 8));
    assert_eq!(plan.task("summarise")["end"], plan.json["makespan"]);
    assert!(!folder.path(".hetsched").exists());
}

#[test]
fn any_file_name_is_safe() {
    let folder = Folder::new(
        r#"{name='a-{stem}', each='*.in', inputs=['{item}'], outputs=['a/{stem}'], run='cat {item} > "a/{stem}"'},
           {name='b-{stem}', each='*.in', inputs=['a/{stem}'], outputs=['b/{stem}'], run=['cp', '{inputs}', 'b/{stem}']},
           {name='all', inputs=['b/{stem}'], outputs=['all'], run="cat {inputs} | awk '{n++} END {print n}' > ${OUT}", env={OUT='all'}}"#,
    );
    let names = [
        "two words",
        "it's",
        "\"q\"",
        "$(touch hit)",
        "`touch hit`",
        "a;b&c",
        "-n",
        "*",
        "[x]",
        "l1\nl2",
        "é",
        "{item}",
        "\\",
    ];
    names.iter().enumerate().for_each(|(n, name)| folder.write(&format!("{name}.in"), &format!("{n}\n")));
    folder.run(&[]).exits(0);
    names
        .iter()
        .enumerate()
        .for_each(|(n, name)| assert_eq!(folder.read(&format!("b/{name}")), format!("{n}\n")));
    assert_eq!(folder.read("all"), format!("{}\n", names.len()));
    assert!(!folder.path("hit").exists());
    assert_eq!(fs::read_dir(folder.path(".hetsched/logs/p.toml")).unwrap().count(), 2 * names.len() + 1);
}

#[test]
fn a_command_in_another_folder_still_finds_its_files() {
    let folder = Folder::new(
        "{name='t', cwd='sub', inputs=['in'], outputs=['out'], run='cat {inputs} here > {outputs}'}",
    );
    folder.write("in", "1");
    folder.write("sub/here", "2");
    folder.run(&[]).exits(0);
    assert_eq!(folder.read("out"), "12");
}

#[test]
fn a_script_in_a_file_saved_with_crlf_runs_as_written() {
    let folder = Folder::new("{name='t', run='''\r\necho a > o\r\necho b >> o\r\n'''}");
    folder.run(&[]).exits(0);
    assert_eq!(folder.read("o"), "a\nb\n");
}

#[test]
fn a_line_too_long_for_one_argument_still_runs() {
    let folder = Folder::new(&format!("{{name='t', run='echo {} | wc -w > n'}}", "word ".repeat(40_000)));
    folder.run(&[]).exits(0);
    assert_eq!(folder.read("n").trim(), "40000");
}

#[test]
fn a_failure_shows_the_command_its_status_and_its_last_lines() {
    let folder = Folder::new(
        "{name='bad', run='seq 100 200; echo oops >&2; exit 7'}, {name='next', after=['bad'], run='true'}",
    );
    let ran = folder
        .run(&[])
        .exits(1)
        .says("$ seq 100 200; echo oops")
        .says("exit status 7")
        .says("| 200\n  | oops\n");
    assert!(!ran.stderr.contains("| 101"));
    assert_eq!((&*ran.with("failed"), &*ran.with("not_run")), ("bad", "next"));
    assert!(fs::read_to_string(ran.task("bad")["log"].as_str().unwrap()).unwrap().starts_with("100\n"));
}

#[test]
fn what_cannot_start_or_makes_nothing_fails_with_the_cause() {
    let cases = [
        ("run=['no-such-program']", 1, "cannot run `no-such-program`: No such file"),
        ("run='no-such-program'", 1, "exit status 127"),
        ("run='true', cwd='nowhere'", 1, "cannot enter"),
        ("run='true', outputs=['o']", 1, "did not write its output `o`"),
        ("run='kill -SEGV $$'", 1, "SIGSEGV"),
        ("run='true', inputs=['absent']", 2, "its input `absent` is not in"),
        ("run='true', cores={min=3, max=2}", 2, "`min` is above `max`"),
        ("run={gpu='true'}", 2, "fits on no device"),
        ("cost=1", 2, "--emulate"),
    ];
    for (keys, code, message) in cases {
        Folder::new(&format!("{{name='t', {keys}}}")).run(&[]).exits(code).says(message);
    }
}

#[test]
fn keep_going_runs_all_that_does_not_depend_on_the_failure() {
    let tasks = "{name='bad', cost=9, run='false'}, {name='child', after=['bad'], run='true'}, {name='other', run='true'}";
    let args = ["--jobs", "1", "--algorithm", "heft", "--keep-going"];
    assert_eq!(Folder::new(tasks).run(&args[..4]).exits(1).with("not_run"), "child other");
    assert_eq!(Folder::new(tasks).run(&args).exits(1).with("not_run"), "child");
}

#[test]
fn retries_start_from_clean_outputs_and_then_give_up() {
    let task = |retries| {
        format!(
            "{{name='t', retries={retries}, outputs=['o'], run='echo $HETSCHED_ATTEMPT | tee -a o; [ $HETSCHED_ATTEMPT = 3 ]'}}"
        )
    };
    Folder::new(&task(1)).run(&[]).exits(1);
    let folder = Folder::new(&task(2));
    folder.run(&[]).exits(0);
    assert_eq!((&*folder.read("o"), &*folder.read(".hetsched/logs/p.toml/t.log")), ("3\n", "1\n2\n3\n"));
}

#[test]
fn an_emulation_follows_the_plan_waits_out_transfers_and_stores_nothing() {
    let folder = Folder::new("");
    folder.write(
        "p.toml",
        "devices = [{name='a'}, {name='b'}]
         network = {latency=10}
         tasks = [{name='x', cost={a=5}, run='touch hit'}, {name='y', cost={b=5}, after=['x']}]",
    );
    let ran = folder.run(&["--emulate", "--time-scale", "0.005"]).exits(0);
    assert!((number(&ran.json, "predicted_makespan") - 0.1).abs() < 1e-9);
    assert!(number(ran.task("y"), "start") - number(ran.task("x"), "end") >= 0.0499);
    assert!(number(&ran.json, "makespan") >= 0.0999);
    assert_eq!((&*ran.with("succeeded"), &ran.task("y")["device"]), ("x y", &"b".into()));
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 1);
}
