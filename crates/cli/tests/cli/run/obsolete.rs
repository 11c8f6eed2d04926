//! Files that a first run in a fresh folder would not meet, or would have made otherwise.

use super::*;

const WRITER: &str = "{name='w', outputs=['made'], run='echo with > made'}";
const READER: &str = "{name='t', each=[1, 2], outputs=['o/{item}'], run='sh main.sh > {outputs}'}";

impl Folder {
    /// The project with its state, at another path.
    pub(super) fn copy(&self) -> Self {
        let copy = Self::new("");
        assert!(
            Command::new("cp").arg("-a").arg(self.path(".")).arg(copy.path("")).status().unwrap().success()
        );
        copy
    }
}

#[test]
fn a_script_does_not_find_the_output_of_a_task_that_is_gone() {
    for script in ["test -e made && echo with || echo without", "cat made || echo without"] {
        for has_read_it_before in [true, false] {
            let folder =
                Folder::new(&if has_read_it_before { format!("{WRITER}, {READER}") } else { WRITER.into() });
            folder.write("main.sh", script);
            folder.reruns("it has not run before");
            folder.describe_with("", READER);
            folder.reruns("set aside `made`");
            assert_eq!([folder.read("o/1"), folder.read("o/2")], ["without\n"; 2], "{script}");
        }
    }
}

#[test]
fn it_does_if_the_user_has_edited_or_named_that() {
    for (key, line, text) in [("", "", "mine\n"), ("deps=['made'],", "", "with\n"), ("", "made", "with\n")] {
        let folder = Folder::new(WRITER);
        folder.write("main.sh", "cat made");
        folder.run(&[]).exits(0);
        if text != "with\n" {
            folder.write("made", text);
        }
        folder.describe_with("", &format!("{{name='t', {key} outputs=['o'], run='sh main.sh {line} > o'}}"));
        folder.reruns("it has not run before");
        assert_eq!(folder.read("o"), text);
    }
}

#[test]
fn an_index_that_a_tool_has_left_does_not_outlast_its_file() {
    let tasks = |items: &str| {
        format!("{{name='t', each=[{items}], outputs=['o/{{item}}'], run='sh tool.sh > {{outputs}}'}}")
    };
    let folder = Folder::new(&tasks("1"));
    folder.write("tool.sh", "test -e genome.fai || echo $(wc -c < genome) > genome.fai; cat genome.fai");
    folder.write("genome", "ac");
    folder.reruns("it has not run before");
    folder.write("genome", "ac");
    folder.describe_with("", &tasks("1, 2"));
    assert!(!folder.run(&[]).exits(0).stderr.contains("set aside"));
    folder.write("genome", "acgt");
    folder.describe_with("", &tasks("3, 2, 1"));
    folder.run(&["-j1"]).exits(0).says("set aside `genome.fai`").says("it is an index of has changed");
    assert_eq!(["o/1", "o/2", "o/3"].map(|path| folder.read(path)), ["4\n"; 3]);
}

#[test]
fn nor_does_one_from_an_attempt_that_failed_or_was_killed() {
    for is_killed in [false, true] {
        let folder = Folder::new("{name='t', inputs=['genome'], outputs=['o'], run='sh tool.sh > o'}");
        let tool = "test -e genome.fai || echo $(wc -c < genome) > genome.fai; cat genome.fai";
        folder.write("genome", "ac");
        if is_killed {
            folder.write("tool.sh", &format!("{tool}; sleep 60"));
            let started = folder.start(&[]);
            folder.await_line("genome.fai");
            drop(started);
            folder.await_watchdog();
            folder.write("tool.sh", tool);
            folder.run(&[]).exits(0);
        } else {
            folder.write("tool.sh", &format!("{tool}; sleep 0.05; false"));
            folder.run(&[]).exits(1);
            folder.write("tool.sh", tool);
        }
        folder.write("genome", "acgt");
        folder.reruns("set aside `genome.fai`");
        assert_eq!(folder.read("o"), "4\n");
    }
}

#[test]
fn an_index_that_the_user_has_made_anew_stays() {
    let folder = Folder::new("{name='t', inputs=['genome'], outputs=['o'], run='sh tool.sh > o'}");
    folder.write("tool.sh", "cat genome.fai");
    for (index, genome) in [("2", "ac"), ("4", "acgt")] {
        folder.write("genome.fai", index);
        folder.write("genome", genome);
        folder.reruns("");
        assert_eq!(folder.read("o"), index);
    }
}

#[test]
fn so_does_one_whose_file_was_only_touched() {
    for check in ["content", "time"] {
        let folder =
            Folder::new(&format!("{{name='t', check='{check}', outputs=['o'], run='sh tool.sh > o'}}"));
        folder.write("tool.sh", "cat genome genome.fai");
        folder.write("genome.fai", "2");
        for _ in 0..2 {
            folder.write("genome", "ac");
            folder.run(&["--force"]).exits(0);
        }
    }
}

#[test]
fn any_other_file_that_is_named_after_an_input_stays() {
    let folder = Folder::new("{name='t', inputs=['data'], outputs=['o'], run='sh note.sh > o'}");
    folder.write("note.sh", "cat data >> data.notes; cat data.notes");
    folder.write("data.notes", "mine ");
    for text in ["1", "2"] {
        folder.write("data", text);
        folder.run(&[]).exits(0);
    }
    assert_eq!(folder.read("data.notes"), "mine 12");
}

#[test]
fn a_task_that_misses_a_folder_of_outputs_follows_their_writers() {
    let folder = Folder::new(
        "{name='a', outputs=['a'], run='sleep 0.2; touch a'}, {name='b', inputs=['a'], outputs=['res/b'], run='touch res/b'},
         {name='all', outputs=['all'], run='sh list.sh > all'}",
    );
    folder.write("list.sh", "ls res || true");
    folder.reruns("it has not run before");
    assert_eq!(folder.read("all"), "b\n");
}

#[test]
fn outputs_that_point_into_one_checkout_do_not_serve_another() {
    let tasks = "{name='list', inputs=['in'], outputs=['list'], run='realpath in > list'},
        {name='link', inputs=['in'], outputs=['link'], run='ln -s $(realpath in) link'},
        {name='remark', inputs=['in'], outputs=['remark'], run='echo made from $(realpath in) > remark'}";
    let shared = tempfile::tempdir().unwrap();
    let cache = ["--cache", shared.path().to_str().unwrap()];
    let [first, second] = [(); 2].map(|()| Folder::new(tasks));
    first.write("in", "1");
    second.write("in", "1");
    first.run(&cache).exits(0);
    first.is_settled();
    let ran = second.run(&cache).exits(0);
    assert_eq!([ran.with("succeeded"), ran.with("restored")], ["list link", "remark"]);

    let copy = first.copy();
    assert_eq!(copy.reruns("`$PWD` changed"), "list link");
}
