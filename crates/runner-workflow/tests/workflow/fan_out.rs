use std::path::Path;

use pipeline::{Pipeline, TaskSpec};
use workflow::{Invocation, TaskIndex, post_order};

use crate::{commands, display, expand, invocation, open, shape};

#[test]
fn a_task_fans_out_over_a_list_a_range_or_a_pattern() {
    let tasks = "{name='l', each=['x', 2]}, {name='r{item}', each={from=-1, to=4, step=2}}, {name='g-{stem}', each='v/*.mp4'}";
    assert_eq!(shape(&["v/b.mp4", "v/a.mp4", "v/c.txt"], tasks), "l[x] l[2] r-1 r1 r3 g-a g-b");
}

#[test]
fn a_task_follows_the_matching_item_or_all_of_them() {
    let first = "{name='a{item}', type='first', each=[1, 2]}";
    assert_eq!(
        shape(&[], &format!("{first}, {{name='b{{item}}', each=[1, 2], after=['a{{item}}']}}")),
        "a1 a2 b1<a1 b2<a2"
    );
    for all in ["a{item}", "a*", "first"] {
        assert_eq!(shape(&[], &format!("{first}, {{name='z', after=['{all}']}}")), "a1 a2 z<a1,a2");
    }
    let plain = "{name='a', each=[1, 2]}, {name='b', each=[2], after=['a[{item}]']}, {name='z', after=['a']}";
    assert_eq!(shape(&[], plain), "a[1] a[2] b[2]<a[2] z<a[1],a[2]");
}

#[test]
fn a_reader_follows_the_writer_however_it_names_the_file() {
    let writers =
        "{name='w{item}', each=[1, 2], outputs=['o/{item}.txt']}, {name='d', outputs=['frames/x/']}";
    let cases = [
        ("./o//2.txt", "w2"),
        ("o/{item}.txt", "w1,w2"),
        ("o/*.txt", "w1,w2"),
        ("o", "w1,w2"),
        ("frames/x/1.png", "d"),
        ("frames/x/*.png", "d"),
        ("frames/*/*.png", "d"),
    ];
    for (input, before) in cases {
        let tasks = format!("{{name='r', inputs=['{input}']}}, {writers}");
        assert_eq!(shape(&[], &tasks), format!("r<{before} w1 w2 d"), "{input}");
    }
}

#[test]
fn a_pattern_gives_the_same_items_before_and_after_a_run() {
    let tasks = "{name='w', outputs=['made.txt']}, {name='{stem}', each='*.txt', inputs=['{item}'], outputs=['{stem}.new.txt']}";
    assert_eq!(shape(&["a.txt"], tasks), "w a made<w");
    assert_eq!(shape(&["a.txt", "made.txt", "a.new.txt", "made.new.txt"], tasks), "w a made<w");
}

#[test]
fn a_pattern_leaves_out_what_tasks_below_it_make_but_not_what_they_edit() {
    let tasks = "{name='n{stem}', each='*.txt', inputs=['{item}'], outputs=['{stem}.n']},
                 {name='m{stem}', each='*.n', outputs=['{stem}.m.txt']},
                 {name='sum', inputs=['*.n'], outputs=['total.txt']}";
    assert_eq!(shape(&["a.txt"], tasks), "na ma sum<na");
    assert_eq!(shape(&["a.txt", "a.n", "a.m.txt", "total.txt"], tasks), "na ma sum<na");
    let tasks = "{name='keep', each='*.txt', run='cp {item} old'},
                 {name='edit', each='*.txt', after=['keep'], outputs=['{item}']}";
    assert_eq!(shape(&["a.txt"], tasks), "keep[a.txt] edit[a.txt]<keep[a.txt]");
}

#[test]
fn wildcards_in_an_item_are_only_text() {
    let task = "{name='t', each=['[a]'], inputs=['{item}/*.png'], run=['ls', '{inputs}']}";
    assert_eq!(commands(&["[a]/x.png", "a/y.png"], task), ["ls '[a]/x.png'"]);
}

#[test]
fn a_task_that_is_spelled_out_keeps_its_command() {
    let tasks = "{name='t', each=['{stem} *'], env={A='{{cores}}'}, outputs={o='{item}'},
                  run='echo {item} {{item}} {{{item}}} ${item} {cores}>{outputs.o}'}";
    let (mut workflow, folder) = expand(&[], tasks).unwrap();
    let mut again = open(workflow.spelled_out(&[TaskIndex::new(0)]).unwrap(), folder.path()).unwrap();
    let [before, after] = [&mut workflow, &mut again].map(|flow| {
        let Invocation { written, env, .. } = invocation(flow, 0);
        std::process::Command::new("sh")
            .args(["-c", &display(&written)])
            .current_dir(&folder)
            .status()
            .unwrap();
        let path = folder.path().join("{stem} *");
        (
            std::fs::read_to_string(&path).unwrap(),
            std::fs::remove_file(path).is_ok(),
            env,
            flow.name(TaskIndex::new(0)).to_owned(),
        )
    });
    assert_eq!(before.0, "{stem} * {item} {{item}} 3\n");
    assert_eq!(before, after);
}

const SHEET: &str = "s.csv:sample,lane,group\na,1,x\na,2,x\nb,1,y\n007,1,x\n";

#[test]
fn items_have_fields_from_sheets_grids_tables_and_paths() {
    let cases = [
        ("{csv='s.csv', where={lane=1}}", "{item.sample}{item.group}", "ax by 007x"),
        ("{csv='s.csv', by=['group', 'lane']}", "{item.group}{item.lane}", "x1 x2 y1"),
        (
            "{grid={lr=[0.10, 1e-5], seed={from=1, to=2}}}",
            "{item.lr}/{item.seed}",
            "0.10/1 0.10/2 1e-5/1 1e-5/2",
        ),
        ("[{a='p', b=1}, {b=2, a='q'}]", "{item.a}{item.b}", "p1 q2"),
        ("{match='r/{s}/{s}_{lane}.fq'}", "{item.s}+{item.lane}", "a_b+1"),
    ];
    for (each, words, expected) in cases {
        let found = commands(
            &[SHEET, "r/a_b/a_b_1.fq", "r/c/d_1.fq"],
            &format!("{{name='t', each={each}, run='{words}'}}"),
        );
        assert_eq!(found.join(" "), expected);
    }
}

#[test]
fn a_field_that_is_not_fixed_gathers_the_values_that_agree() {
    let tasks = "{name='map', each={items='s'}, outputs=['{item.sample}_{item.lane}']},
        {name='merge-{item.sample}', each={items='s', by='sample'}, inputs=['{item.sample}_{item.lane}'], outputs=['{item.sample}'], run='{inputs}'},
        {name='call', each={items='s', by='group'}, inputs=['{item.sample}'], run='{inputs}'},
        {name='all', inputs={raw='raw/{item.lane}.{item.group}', ref='ref'}, deps='x', run='{inputs.raw}: {inputs}'},
        {name='last', each={items='s', by='group', where={group='y'}}, after='merge-{item.sample}'}]
        items = {s={csv='s.csv'}}";
    let all = "raw/1.x raw/2.x raw/1.y";
    assert_eq!(
        commands(&[SHEET], tasks),
        ["a_1 a_2", "b_1", "007_1", "a 007", "b", &format!("{all}: {all} ref")]
    );
    assert!(shape(&[SHEET], tasks).ends_with(" all last[y]<merge-b"));
}

#[test]
fn mistakes_in_items_and_parameters_name_the_file_the_row_and_the_nearest_name() {
    let cases = [
        (
            "{name='t', each={csv='s.csv'}, run='{item.sampel}'}",
            "no column `sampel` in s.csv; did you mean `sample`?",
        ),
        ("{name='t', each={csv='s.csv', by='grup'}}", "no column `grup` in s.csv; did you mean `group`?"),
        ("{name='t', each={csv='e.csv'}, inputs=['{item.b}.fq']}", "`b` is empty in row 3 of e.csv"),
        (
            "{name='{item.sample}', each={csv='s.csv'}}",
            "row 2 of s.csv and row 3 of s.csv both give this name",
        ),
        ("{name='t', each={csv='s.csv'}, outputs=['{item.group}']}", "(row 2 of s.csv and row 3 of s.csv)"),
        (
            "{name='t', run='{params.qualty}'}]\nparams={quality=1}",
            "no parameter `qualty`; did you mean `quality`?",
        ),
        (
            "{name='t', each={items='sample'}}]\nitems={samples=[1]}",
            "no set `sample`; did you mean `samples`?",
        ),
        ("{name='t', each={csv='no.csv'}}", "cannot read the sheet no.csv"),
        ("{name='t', inputs={a='x'}, run='{inputs.b}'}", "no input called `b`"),
        (
            "{name='t', inputs=['{item.a}']}]\nitems={p=[{a=1}], q=[{a=2}]}",
            "from the set `p` or from the set `q`",
        ),
        ("{name='t', each={grid={a={from=1, to=9999}, b={from=1, to=9999}}}}", "the limit is 20 million"),
        ("{name='t', each={csv='s.csv'}, outputs=['{sample}']}", "did you mean {item.sample}?"),
        ("{name='t', outputs=['.']}", "holds the pipeline file"),
        ("{name='t', resources={net=1}, run='true'}", "gives a limit for `net`"),
    ];
    for (tasks, message) in cases {
        let error = expand(&[SHEET, "e.csv:a,b\n1,2\n3,\n"], tasks).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn what_only_a_file_s_identity_shows_is_an_error() {
    let cases = [
        ("{name='a', outputs=['o']}, {name='b', outputs=['d/../o']}", "also written by `a`"),
        ("{name='a', inputs=['.'], outputs=['o']}, {name='b', inputs=['o'], outputs=['p']}", "cycle"),
        ("{name='a', outputs=['{sample}']}", "{sample} is no placeholder"),
    ];
    for (tasks, message) in cases {
        assert!(expand(&["d/x"], tasks).unwrap_err().contains(message));
    }
}

#[test]
fn items_that_lie_in_an_output_wait_for_it_wherever_its_task_stands() {
    let (split, work) =
        ("{name='split', outputs=['s/']}", "{name='w{stem}', each='s/*', outputs=['o/{stem}.n']}");
    let rest = "{name='sum', inputs=['o/*.n']}, {name='apart', inputs=['o/*.txt']}";
    assert_eq!(shape(&[], &format!("{split}, {work}, {rest}")), "split w{stem}<split sum<w{stem} apart");
    assert_eq!(shape(&["s/old"], &format!("{work}, {split}")), "w{stem}<split split");
}

#[test]
fn mistakes_are_named() {
    let cases = [
        (
            "{name='decode', run='x'}, {name='b', after=['decod']}",
            "task `b`: there is no task `decod`; did you mean `decode`?",
        ),
        ("{name='{stem}', each=['a/x', 'b/x']}", "items `a/x` and `b/x` both give this name"),
        ("{name='t', each=[1, 2], outputs=['same']}", "its output `same` is also written by `t[1]`"),
        ("{name='t', run='touch {item}'}", "it uses {item} but has no `each`"),
        ("{name='t', outputs=['{cores}']}", "{cores} works only in `run` and `env`"),
        ("{name='t', each='none/*'}", "finds no file like `none/*`"),
        ("{name='t', each={from=0, to=9000000000000000000}}", "the limit is 20 million tasks"),
        (
            "{name='a', each={from=1, to=20000}}, {name='b', each={from=1, to=20000}, after=['a']}",
            "200 million",
        ),
        (
            "{name='a', after=['c'], run='x'}, {name='b', after=['a']}, {name='c', after=['b']}",
            "a -> b -> c -> a",
        ),
    ];
    for (tasks, message) in cases {
        let error = expand(&[], tasks).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_long_chain_is_sorted_on_a_small_stack() {
    let sort = || {
        let mut pipeline = Pipeline::default();
        pipeline.tasks.extend((0..50_000).map(|n| TaskSpec::new(n.to_string())));
        (1..50_000).for_each(|n| pipeline.tasks[n - 1].after.push(n.to_string()));
        let workflow = open(pipeline, Path::new(".")).unwrap();
        post_order(workflow.tasks(), |task| workflow.predecessors(task)).first().map(|task| task.index())
    };
    assert_eq!(
        std::thread::Builder::new().stack_size(256 << 10).spawn(sort).unwrap().join().unwrap(),
        Some(49_999)
    );
}

#[test]
fn without_outputs_the_temporary_paths_are_the_command_s() {
    let tasks =
        "{name='a', temp=['t'], run='{outputs}'}, {name='b', outputs=['o'], temp=['u'], run='{outputs}'}";
    assert_eq!(commands(&[], tasks), ["t", "o"]);
}
