//! Where a file goes when it must get out of the way, and what a success is worth if its inputs did not hold still.

use std::os::unix::fs::{PermissionsExt, symlink};

use nix::sys::signal::Signal;
use serde_json::json;

use super::safety::set_aside;
use super::*;

/// Says that it has begun, and goes on when told to. Both files lie outside the project.
const PAUSE: &str = "echo > $GATE/began; until [ -e $GATE/go ]; do sleep 0.01; done";

impl Folder {
    /// Runs the pipeline, and does something while a command is at its [`PAUSE`].
    fn run_and_meanwhile(&self, args: &[&str], meanwhile: impl FnOnce(&Started)) -> Ran {
        let gate = Folder::new("");
        let started = Started::new(self.command("run", args).env("GATE", gate.path("")));
        gate.await_line("began");
        meanwhile(&started);
        gate.write("go", "");
        started.wait()
    }

    fn mode(&self, path: &str) -> u32 {
        fs::metadata(self.path(path)).unwrap().permissions().mode() & 0o777
    }

    fn set_mode(&self, path: &str, mode: u32) {
        fs::set_permissions(self.path(path), fs::Permissions::from_mode(mode)).unwrap();
    }

    /// Writes other bytes of the same size, and leaves the modification time as it was.
    fn overwrite_unseen(&self, path: &str, text: &str) {
        let time = fs::metadata(self.path(path)).unwrap().modified().unwrap();
        self.write(path, text);
        fs::File::open(self.path(path)).unwrap().set_modified(time).unwrap();
    }
}

fn pausing(task: &str) -> Folder {
    Folder::with("defaults={ignore=['$GATE']}", &task.replace("PAUSE", PAUSE))
}

#[test]
fn the_result_of_another_value_is_set_aside_as_foretold_and_comes_back_from_there() {
    let folder = Folder::with(
        "params={rate=1}",
        "{name='fit', outputs=['runs/{params.rate}/score'], run='echo {params.rate} > {outputs}'},
         {name='board', inputs=['runs/*/score'], outputs=['board'], run='cat {inputs} > board'}",
    );
    folder.run(&[]).exits(0);
    folder.run(&["--set", "rate=2", "--dry-run"]).exits(0).says("would set aside `runs/1/score`");
    folder
        .run(&["--set", "rate=2", "--why"])
        .exits(0)
        .says("`rate` was 1, and is 2")
        .says("set aside `runs/1/score`");
    assert_eq!(folder.run(&["--dry-run"]).exits(0).with("restored"), "fit board");
    assert_eq!(
        [folder.run(&[]).exits(0).with("restored"), folder.read("runs/1/score")],
        ["fit board", "1\n"]
    );
}

#[test]
fn what_cannot_be_made_again_is_never_deleted() {
    let folder = Folder::new("{name='t', inputs=['raw/*'], outputs=['o'], run='cat {inputs} > o'}");
    folder.write("raw/jan", "jan");
    folder.run(&[]).exits(0);
    folder.remove("raw/jan");
    folder.write("raw/feb", "feb");
    folder.run(&[]).exits(0).says("a file that it was made from is gone");
    folder.remove("raw/feb");
    assert_eq!(folder.call("clean", &[]).exits(0).json["removed"], json!([]));
    assert_eq!(set_aside(&folder), "febjan");

    let folder = Folder::new(
        "{name='t', inputs=['raw/*'], outputs=['o'], run='cat {inputs} > o; rm {inputs}; false'}",
    );
    folder.write("raw/a", "only copy");
    folder.run(&[]).exits(1);
    assert_eq!(set_aside(&folder), "only copy");
}

#[test]
fn a_file_saved_into_an_output_folder_outlasts_failure_and_clean() {
    for code in [0, 1] {
        let folder =
            pausing(&format!("{{name='t', outputs=['d/'], run='echo made > d/made; PAUSE; exit {code}'}}"));
        folder.run_and_meanwhile(&[], |_| folder.write("d/notes", "notes")).exits(code);
        let removed = folder.call("clean", &[]).exits(0).json["removed"].clone();
        // The trace shows which of the two the command wrote.
        let expected = if code == 0 { (json!(["d/made"]), "notes") } else { (json!([]), "made\nnotes") };
        assert_eq!((removed, &*set_aside(&folder)), expected);
    }
}

#[test]
fn without_a_trace_only_being_written_again_proves_that_a_task_made_a_file() {
    let folder = Folder::new("{name='t', trace=false, outputs=['d/'], run='echo made > d/made'}");
    folder.run(&[]).exits(0);
    assert_eq!(folder.call("clean", &["--dry-run"]).json["removed"], json!([]));
    folder.run(&["--force"]).exits(0);
    assert_eq!(folder.call("clean", &[]).json["removed"], json!(["d/made"]));
    assert_eq!(set_aside(&folder), "");
}

#[test]
fn a_change_counts_though_size_and_time_are_the_same_and_so_does_the_executable_bit() {
    let folder = Folder::new("{name='t', inputs=['in'], outputs=['o'], run='cat in > o'}");
    folder.write("in", "cat");
    folder.run(&[]).exits(0);
    folder.overwrite_unseen("in", "dog");
    assert_eq!([folder.run(&[]).with("succeeded"), folder.read("o")], ["t", "dog"]);
    folder.set_mode("in", 0o755);
    assert_eq!(folder.run(&[]).with("succeeded"), "t");
    folder.overwrite_unseen("o", "owl");
    folder.call("clean", &[]).exits(0);
    assert_eq!(set_aside(&folder), "owl");
}

#[test]
fn a_success_does_not_count_if_a_file_changed_meanwhile_though_it_changed_back() {
    for reads in [
        "deps=['src'], run='PAUSE; cat src/f > o'",
        "run='PAUSE; cat src/f > o'",
        "run='PAUSE; cat src/* > o'",
    ] {
        let folder = pausing(&format!("{{name='t', outputs=['o'], {reads}}}"));
        folder.write("src/f", "main");
        let ran = folder.run_and_meanwhile(&[], |_| {
            std::thread::sleep(Duration::from_millis(20));
            folder.write("src/f", "test");
        });
        ran.exits(1).says("`src/f` changed while `t` ran, so run again");
        folder.write("src/f", "main");
        folder.run_and_meanwhile(&[], |_| {}).exits(0);
        assert_eq!(folder.read("o"), "main", "{reads}");
    }
}

#[test]
fn a_command_may_link_to_its_inputs_or_change_their_mode() {
    for command in ["ln in o", "chmod +x in; cp in o", "touch in; cp in o"] {
        let folder = Folder::new(&format!("{{name='t', inputs=['in'], outputs=['o'], run='{command}'}}"));
        folder.write("in", "text");
        folder.run(&[]).exits(0);
        assert_eq!(folder.run(&[]).exits(0).with("up_to_date"), "t", "{command}");
    }
}

#[test]
fn an_edit_in_place_that_fails_or_is_killed_is_undone() {
    let edit = "inputs=['v'], outputs=['v'], run='echo $(( $(cat v) * 10 )) > v";
    let folder = Folder::new(&format!("{{name='t', retries=1, {edit}; [ $HETSCHED_ATTEMPT = 2 ]'}}"));
    folder.write("v", "1\n");
    folder.run(&[]).exits(0);
    assert_eq!(folder.read("v"), "10\n");

    let folder = pausing(&format!("{{name='t', {edit}; PAUSE'}}"));
    folder.write("v", "1\n");
    folder.run_and_meanwhile(&[], |run| run.signal(Signal::SIGKILL));
    folder.await_watchdog();
    folder.run_and_meanwhile(&[], |_| {}).exits(0);
    assert_eq!(folder.read("v"), "10\n");
}

#[test]
fn a_failed_edit_that_is_too_large_to_undo_is_not_repeated_until_the_user_has_seen_to_it() {
    for (output, is_killed) in [("d", false), ("d", true), ("d/v", false), ("d/v", true)] {
        let folder = pausing(&format!(
            "{{name='t', retries=1, inputs=['{output}'], outputs=['{output}'], check='time', run='echo >> d/v; echo >> starts; PAUSE; [ -e ok ]'}}"
        ));
        folder.write("d/v", "");
        let file = fs::File::options().write(true).open(folder.path("d/v")).unwrap();
        match output {
            "d" => (0..1000).for_each(|number| folder.write(&format!("d/{number}"), "")),
            _ => file.set_len(257 << 20).unwrap(),
        }
        folder.run_and_meanwhile(&[], |run| {
            if is_killed {
                run.signal(Signal::SIGKILL);
            }
        });
        folder.await_watchdog();
        folder.write("ok", "");
        for args in [&[][..], &["--force"]] {
            folder.run(args).exits(1).says("has left `d/v` half edited");
        }
        folder.run(&["--dry-run"]).says("`t` would fail");
        file.set_modified(std::time::SystemTime::now()).unwrap();
        folder.run_and_meanwhile(&[], |_| {}).exits(0);
        assert_eq!(folder.read("starts"), "\n\n", "{output}, killed: {is_killed}");
    }
}

#[test]
fn kept_files_serve_only_the_manifest_that_made_them() {
    let folder = Folder::new(
        "{name='t', inputs=['in'], outputs=['o'], keep='k/', run='[ -e k/x ] || { cp in k/x; echo >> starts; }; [ -e ok ]; cp k/x o'}",
    );
    let starts = || folder.read("starts").len();
    folder.write("in", "old");
    folder.run(&[]).exits(1);
    folder.write("ok", "");
    folder.run(&[]).exits(0);
    assert_eq!(starts(), 1);
    folder.write("in", "new");
    folder.run(&[]).exits(0);
    assert_eq!((starts(), &*folder.read("o")), (2, "new"));
    folder.run(&["--force"]).exits(0);
    assert_eq!((starts(), &*set_aside(&folder)), (3, "newold"));
}

#[test]
fn nothing_becomes_more_readable_and_a_linked_folder_is_written_through() {
    let folder = Folder::with(
        "params={token=''}",
        "{name='a', outputs=['private/', 'made', 'linked/'], env={T='{params.token}'}, run='mkdir made; touch private/x made/x linked/x'}",
    );
    ["private/mine", "made/mine", "scratch/mine"].into_iter().for_each(|path| folder.write(path, "mine"));
    ["private", "made"].into_iter().for_each(|path| folder.set_mode(path, 0o700));
    symlink("scratch", folder.path("linked")).unwrap();
    folder.run(&["--set", "token=s3cr3t"]).exits(0);
    assert_eq!([folder.mode("private"), folder.mode("made")], [0o700; 2]);
    assert!(folder.path("linked").is_symlink() && folder.path("scratch/x").exists());
    assert_eq!(folder.run(&["--set", "token=s3cr3t"]).exits(0).with("up_to_date"), "a");
    assert!(!folder.run(&["--set", "token=other", "--why"]).exits(0).stderr.contains("s3cr3t"));
    let open_to_others =
        "find .hetsched -type d ! -perm -o+x -prune -o -type f -perm -o+r -exec grep -lE 's3cr3t|^mine' {} +";
    let found =
        Command::new("sh").args(["-c", open_to_others]).current_dir(folder.path("")).output().unwrap();
    assert_eq!((&*String::from_utf8_lossy(&found.stdout), &*set_aside(&folder)), ("", "mineminemine"));
}

#[test]
fn the_leftovers_of_a_neighbouring_pipeline_are_leftovers() {
    let folder = Folder::new("{name='all', inputs=['parts/*'], outputs=['all'], run='cat {inputs} > all'}");
    for (items, all) in [("'a', 'b'", "a\nb\n"), ("'a'", "a\n"), ("'a', 'b'", "a\nb\n")] {
        let task = format!(
            "{{name='one', each=[{items}], outputs=['parts/{{item}}'], run='echo {{item}} > {{outputs}}'}}"
        );
        folder.write("q.toml", &format!("tasks=[{task}]"));
        folder.run_file("q.toml").exits(0);
        folder.run(&[]).exits(0);
        assert_eq!(folder.read("all"), all);
    }
}

#[test]
fn readers_of_a_temporary_file_agree_and_a_temporary_link_is_followed_while_absent() {
    let folder = Folder::new(
        "{name='make', outputs=['t'], temp='t', run='date +%N > t'}, {name='link', inputs=['t'], outputs=['l'], temp='l', run='ln -s t l'},
         {name='a', inputs=['l'], outputs=['a'], run='cat l > a'}, {name='b', inputs=['t'], outputs=['b'], run='cat t > b'}",
    );
    folder.run(&[]).exits(0);
    assert_eq!(folder.run(&[]).exits(0).with("up_to_date"), "make link a b");
    folder.remove("b");
    folder.run(&[]).exits(0);
    assert_eq!((folder.read("a"), folder.path("t").exists()), (folder.read("b"), false));
    assert_eq!(folder.run(&[]).exits(0).with("up_to_date"), "make link a b");
}

#[test]
fn an_output_that_its_reader_makes_executable_or_links_to_is_still_its_writer_s() {
    for (top, command) in [("", "chmod +x tool; ./tool > o"), ("check='time'", "ln tool o")] {
        let tasks = format!(
            "{{name='build', outputs=['tool'], run='echo true > tool'}}, {{name='use', inputs=['tool'], outputs=['o'], run='{command}'}}"
        );
        let folder = Folder::with(top, &tasks);
        folder.run(&[]).exits(0);
        assert_eq!(folder.run(&[]).exits(0).with("up_to_date"), "build use", "{command}");
    }
}

#[test]
fn a_task_that_only_follows_a_renamed_one_is_restored_once() {
    let tasks = |name| {
        format!(
            "{{name='{name}', outputs=['a'], run='touch a'}}, {{name='next', after='{name}', outputs=['b'], run='touch b'}}"
        )
    };
    let folder = Folder::new(&tasks("old"));
    folder.run(&[]).exits(0);
    folder.describe(&tasks("new"));
    assert_eq!(folder.run(&[]).exits(0).with("restored"), "new next");
    assert_eq!(folder.run(&[]).exits(0).with("up_to_date"), "new next");
}

#[test]
fn a_checkpoint_whose_manifest_the_journal_has_lost_is_not_resumed() {
    let run = "[ -s state ] || cp in state; cp state out";
    let folder = Folder::new(&format!(
        "{{ name = 't', inputs = ['in'], keep = ['state'], outputs = ['out'], run = '{run}' }}"
    ));
    folder.write("in", "old");
    folder.run(&[]).exits(0);
    folder.write("in", "new");
    folder.remove(".hetsched/p.toml.journal");
    folder.run(&[]).exits(0);
    assert_eq!(folder.read("out"), "new");
}

/// Kills a run once its task has begun, and has then, after `meanwhile`, done its work.
fn kill_after_the_work(folder: &Folder, meanwhile: impl FnOnce()) {
    let started = folder.start(&[]);
    folder.await_line("began");
    meanwhile();
    folder.write("work", "");
    folder.await_line("worked");
    drop(started);
    folder.await_watchdog();
    folder.write("end", "");
}

fn around(work: &str) -> String {
    let until = |sign: &str| format!("until [ -e {sign} ]; do sleep 0.01; done");
    format!("echo >> began; {}; {work}; echo >> worked; {}", until("work"), until("end"))
}

#[test]
fn a_killed_task_resumes_unless_its_input_was_edited_meanwhile_even_if_that_is_undone() {
    for (is_edited, expected) in [(false, "first\nresumed\n"), (true, "first\n")] {
        let run = around("if [ -e k ]; then echo resumed >> k; else cp in k; fi; cp k out");
        let folder =
            Folder::new(&format!("{{name='t', inputs=['in'], keep=['k'], outputs=['out'], run='{run}'}}"));
        folder.write("in", "first\n");
        kill_after_the_work(&folder, || {
            if is_edited {
                folder.write("in", "other\n");
            }
        });
        if is_edited {
            folder.write("in", "first\n");
        }
        folder.run(&[]).exits(0);
        assert_eq!(folder.read("out"), expected);
    }
}

#[test]
fn what_a_killed_task_left_in_its_folder_is_set_aside_under_a_new_name_of_the_pipeline() {
    let run = around("echo line >> out/a");
    let folder = Folder::new(&format!("{{name='t', outputs=['out/'], run='{run}'}}"));
    kill_after_the_work(&folder, || {});
    fs::rename(folder.path("p.toml"), folder.path("q.toml")).unwrap();
    folder.run_file("q.toml").exits(0);
    assert_eq!(folder.read("out/a"), "line\n");
}
