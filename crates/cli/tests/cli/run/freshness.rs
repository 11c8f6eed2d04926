//! Ways for a result to go stale that random histories do not reach: folders as items, links and temporary files.

use std::os::unix::fs::symlink;

use super::*;

impl Folder {
    /// The tasks that a successful run ran. The next must run none.
    #[track_caller]
    fn settle(&self, args: &[&str]) -> String {
        let ran = self.run(args).exits(0).with("succeeded");
        assert_eq!(self.run(args).exits(0).with("succeeded"), "");
        ran
    }
}

#[test]
fn a_task_runs_again_when_one_that_it_only_follows_is_gone() {
    let tasks = |items| {
        format!(
            "{{name='a', each={items}, outputs=['o/{{item}}'], run='touch {{outputs}}'}},
        {{name='sum', after='a', outputs=['sum'], run='touch sum'}}"
        )
    };
    let folder = Folder::new(&tasks("[1, 2]"));
    folder.settle(&[]);
    folder.describe(&tasks("[1]"));
    assert_eq!(folder.settle(&[]), "sum");
}

#[test]
fn the_files_of_an_item_that_is_a_folder_count() {
    let tasks = "{name='w', inputs=['in'], outputs=['s/a/made'], run='sleep 0.1; cp in s/a/made'},
        {name='c-{stem}', each='s/*', cost=9, outputs=['{item}/out'], run='cat {item}/made {item}/mine > {outputs}; date +%N > {item}/log'}";
    let folder = Folder::new(tasks);
    ["in", "s/a/mine"].into_iter().for_each(|path| folder.write(path, "1"));
    folder.settle(&[]);
    for (path, ran, out) in [("s/a/mine", "c-a", "122"), ("in", "w c-a", "2222")] {
        folder.write(path, "22");
        assert_eq!([folder.settle(&[]), folder.read("s/a/out")], [ran, out]);
    }
}

#[test]
fn a_shard_that_is_a_folder_goes_though_a_later_task_wrote_there() {
    let folder = Folder::new("{name='split', inputs=['list'], outputs=['sh/'], run='for x in $(cat list); do mkdir -p sh/$x; echo $x > sh/$x/in; done'},
        {name='c-{stem}', each='sh/*', inputs=['{item}/in'], outputs=['{item}/out'], run='cp {inputs} {outputs}'},
        {name='merge', inputs=['sh/*/out'], outputs=['all'], run='cat sh/*/out > all'}");
    for list in ["a\nb\n", "a\n", "a\nc\n", "a\nb\n"] {
        folder.write("list", list);
        folder.settle(&[]);
        assert_eq!(folder.read("all"), list);
    }
}

#[test]
fn the_folder_that_was_made_for_an_item_goes_with_it() {
    let tasks = |items| {
        format!("{{name='a', each={items}, outputs=['o/{{item}}/x'], run='[ {{item}} != 3 ]; touch {{outputs}}'}},
        {{name='b-{{stem}}', each='o/*', outputs=['b/{{stem}}'], run='cp {{item}}/x {{outputs}}'}},
        {{name='list', inputs=['o/*'], outputs=['list'], run='ls o > list'}}")
    };
    let folder = Folder::new(&tasks("[1, 2, 3]"));
    folder.run(&["--keep-going"]).exits(1);
    folder.describe(&tasks("[1]"));
    assert_eq!([folder.settle(&[]), folder.read("list")], ["list", "1\n"]);
}

#[test]
fn an_item_found_while_running_is_an_input_however_the_command_spells_it() {
    for (each, part) in [("{match='sh/{n}'}", "{item.n}"), ("'sh/*'", "{stem}")] {
        let folder = Folder::new(&format!(
            "{{name='split', inputs=['in'], outputs=['sh/'], temp='sh/', run='mkdir sh/a; cp in sh/a/x'}},
            {{name='c', each={each}, outputs=['c/{part}'], run='cp sh/{part}/x {{outputs}}'}}"
        ));
        for text in ["1", "22", "22"] {
            folder.write("in", text);
            assert_eq!([folder.settle(&[]), folder.read("c/a")], ["split c[sh/a]", text]);
            _ = (text == "22").then(|| folder.remove("c/a"));
        }
    }
}

#[test]
fn a_source_that_is_edited_during_the_run_makes_the_task_due() {
    let folder = Folder::new(
        "{name='t', inputs=['d'], outputs=['d/out'], run='cp d/in d/out; until [ -e go ]; do sleep 0.01; done'}",
    );
    folder.write("d/in", "1\n");
    let started = folder.start(&[]);
    folder.await_line("d/out");
    folder.write("d/in", "22\n");
    folder.write("go", "");
    started.wait().exits(1).says("`d/in` changed while `t` ran, so run again");
    assert_eq!([folder.settle(&[]), folder.read("d/out")], ["t", "22\n"]);
}

#[test]
fn a_link_that_is_pointed_at_a_twin_in_size_and_time_is_a_change() {
    let folder = Folder::new("{name='t', inputs=['current'], outputs=['o'], run='cat current > o'}");
    for name in ["a", "b"] {
        folder.write(name, name);
        fs::File::open(folder.path(name)).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        let _ = fs::remove_file(folder.path("current"));
        symlink(name, folder.path("current")).unwrap();
        assert_eq!([folder.settle(&[]), folder.read("o")], ["t", name]);
    }
}

#[test]
fn a_link_that_a_task_makes_carries_order_and_keeps_a_temporary_file() {
    let tasks = "{name='make', outputs=['t'], temp='t', run='echo t > t'}, {name='stage', inputs=['t'], outputs=['l'], run='ln -s t l'},
        {name='here', outputs=['here'], run='ln -s d here'}, {name='slow', outputs=['d/x'], run='sleep 0.3; echo x > d/x'},
        {name='use', inputs=['l', 'here/x'], outputs=['o'], run='cat {inputs} > o'}";
    let folder = Folder::new(tasks);
    folder.write("d/other", "");
    folder.settle(&[]);
    assert_eq!((&*folder.read("o"), folder.path("t").exists()), ("t\nx\n", true));
}

#[test]
fn a_lasting_output_that_changes_when_a_temporary_one_is_remade_is_read_again() {
    let folder = Folder::new("{name='split', outputs=['train', 'test'], temp='train', run='date +%N | tee train > test'},
        {name='fit', inputs=['train'], outputs=['model'], run='cp train model'},
        {name='copy', inputs=['test'], outputs=['copy'], run='cp test copy'}, {name='last', inputs=['copy'], outputs=['last'], run='cp copy last'}");
    folder.settle(&[]);
    folder.remove("model");
    assert_eq!(
        [folder.settle(&[]), folder.read("last")],
        ["split fit copy last".into(), folder.read("model")]
    );
}

#[test]
fn touch_accepts_absent_temporary_files_and_a_temporary_sheet_stays() {
    let folder = Folder::new("{name='sheet', outputs=['s.csv', 't'], temp=['s.csv', 't'], run='(echo n; echo a) | tee t > s.csv'},
        {name='c-{item.n}', each={csv='s.csv'}, outputs=['c/{item.n}'], run='touch {outputs}'}, {name='b', inputs=['t'], outputs=['b'], run='cp t b'}");
    folder.settle(&[]);
    fs::remove_dir_all(folder.path(".hetsched")).unwrap();
    folder.run(&["--touch"]).exits(0);
    assert_eq!(folder.settle(&[]), "");
    folder.remove("b");
    assert_eq!([folder.settle(&[]), folder.read("b")], ["sheet b", "n\na\n"]);
}

#[test]
fn a_kept_output_is_not_handed_to_a_task_with_another_name() {
    let task = "{name='train-{params.lr}', outputs=['model'], keep='k', run='[ -e k ] || echo {params.lr} > k; cp k model'}";
    let folder = Folder::with("params={lr=1}", task);
    for lr in ["1", "2", "1"] {
        folder.settle(&["--set", &format!("lr={lr}")]);
        assert_eq!(folder.read("model").trim(), lr);
    }
}

#[test]
fn editing_a_file_in_another_task_s_folder_is_refused() {
    let tasks = "{name='make', outputs=['d/'], run='sleep 0.1; echo a > d/x'}, {name='fix', inputs=['d/x'], outputs=['d/x'], run='echo b >> d/x'}";
    Folder::new(tasks).run(&[]).exits(2).says("it edits `d/x`, which lies in an output of `make`");
}

#[test]
fn an_empty_folder_in_an_output_counts_and_an_old_file_makes_way_for_a_folder() {
    let tasks = |output| {
        format!(
            "{{name='tree', inputs=['list'], outputs=['t/'], run='cd t; xargs mkdir < ../list'}},
        {{name='ls', inputs=['t'], outputs=['{output}'], run='ls t > {{outputs}}'}}"
        )
    };
    let folder = Folder::new("");
    for (list, output) in [("a\nb\n", "o"), ("a\n", "o"), ("a\n", "o/x")] {
        folder.describe(&tasks(output));
        folder.write("list", list);
        folder.settle(&[]);
        assert_eq!(folder.read(output), list);
    }
}

#[test]
fn a_large_temporary_folder_is_seen_anew_after_its_writer() {
    let folder = Folder::new(
        "{name='make', inputs=['n'], outputs=['d/'], temp='d/', run='cd d; seq $(cat ../n) | xargs touch'},
        {name='count', inputs=['d'], outputs=['o'], run='ls d | wc -l > o'}",
    );
    for count in ["300\n", "301\n"] {
        folder.write("n", count);
        assert_eq!([folder.settle(&[]), folder.read("o")], ["make count", count]);
    }
    folder.remove("o");
    assert_eq!([folder.settle(&[]), folder.read("o")], ["make count", "301\n"]);
}
