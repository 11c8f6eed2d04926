//! Sets as tables, and gathers as joins.

use workflow::TaskIndex;

use crate::{assert_refused, commands, display, expand, invocation, open, shape};

const PLANTS: &str = "p.csv:plant,soil\nfern,wet\ncactus,dry\nmoss,wet\n";
const LANES: &str = "l.csv:plant,lane,second\nmoss,1,\nfern,1,f2\ncactus,1,\nfern,2,\n";
const READ: &str = "{name='read', each={items='l'}, outputs=['{item.plant}{item.lane}']}";
const SETS: &str = "]\nitems={p={csv='p.csv'}, l={csv='l.csv'}}";

#[test]
fn the_keys_of_a_set_apply_in_their_order() {
    let cases = [
        ("{items='l', join='p', where={soil='wet'}}", "{item.plant}{item.lane}", "moss1 fern1 fern2"),
        ("{items='p', join={items='l', on='plant'}}", "{item.plant}{item.lane}", "fern1 fern2 cactus1 moss1"),
        (
            "{items='p', grid={k=[1, 2]}, where={k={not=1}, soil='wet'}}",
            "{item.plant}{item.k}",
            "fern2 moss2",
        ),
        (
            "{grid={k=[1, 2]}, join={items='p', on=[]}, where={soil='dry'}}",
            "{item.k}{item.plant}",
            "1cactus 2cactus",
        ),
        ("{from=1, to=2, grid={k=['a', 'b']}}", "{item}{item.k}", "1a 1b 2a 2b"),
        ("{items='l', fill={second='-', kit='x'}, where={lane=1}}", "{item.second}{item.kit}", "-x f2x -x"),
        ("{items='l', where={second={not=''}}}", "{item.plant}", "fern"),
        ("{items='l', join='p', by='plant'}", "{item.soil}", "wet wet dry"),
    ];
    for (each, words, expected) in cases {
        let found = commands(&[PLANTS, LANES], &format!("{{name='t', each={each}, run='{words}'}}{SETS}"));
        assert_eq!(found.join(" "), expected, "{each}");
    }
}

#[test]
fn a_group_of_one_sheet_gathers_its_own_rows_of_another_with_their_labels() {
    let tasks = format!(
        "{READ}, {{name='pool', each={{items='p', by='soil'}}, inputs=['{{item.plant}}{{item.lane}}'],
                   run='{{item.soil}}: {{inputs}}: {{item.plant}}: {{item.lane}}'}}{SETS}"
    );
    let expected = ["wet: moss1 fern1 fern2: moss fern fern: 1 1 2", "dry: cactus1: cactus: 1"];
    assert_eq!(commands(&[PLANTS, LANES], &tasks), expected);
}

#[test]
fn files_of_several_writers_are_in_the_sheet_s_order_and_so_is_any_column() {
    let writer = |soil| {
        format!(
            "{{name='{soil}', each={{csv='p.csv', where={{soil='{soil}'}}}}, outputs=['{{item.plant}}/']}}"
        )
    };
    let tasks = format!(
        "{}, {}, {{name='all', inputs=['{{item.plant}}/n'], run='{{inputs}} {{item.soil}}'}}",
        writer("dry"),
        writer("wet")
    );
    assert_eq!(commands(&[PLANTS], &tasks), ["fern/n cactus/n moss/n wet dry wet"]);
}

#[test]
fn a_gather_that_would_lose_a_row_or_mislabel_a_file_is_refused() {
    let pool = |rest: &str| format!("{READ}, {{name='pool', each={{items='p', by='soil'}}, {rest}}}{SETS}");
    let gather = pool("inputs=['{item.plant}{item.lane}']");
    assert_refused(
        &[PLANTS, "l.csv:plant,lane\nfern,1\ncactus,1"],
        &gather,
        "row 4 of p.csv has no partner in l.csv",
    );
    let lanes = "l.csv:plant,lane,soil\nfern,1,wet\nfern,2,dry\ncactus,1,dry\nmoss,1,wet";
    let contradiction = "`soil` is `wet` in row 2 of p.csv, but `dry` in row 3 of l.csv";
    assert_refused(&[PLANTS, lanes], &gather, contradiction);
    assert_refused(
        &[PLANTS, lanes],
        &format!("{{name='t', each={{items='p', join='l'}}}}{SETS}"),
        contradiction,
    );

    let cases = [
        (
            pool("inputs=['{item.plant}{item.lane}', '{item.plant}.fa'], run='{item.plant}'"),
            "could follow the files of",
        ),
        (
            pool("outputs=['{item.plant}']"),
            "`plant` is `fern` in row 2 of p.csv, but `moss` in row 4 of p.csv",
        ),
        (pool("inputs=['{item.plant}{item.lane}'], run='{item.lame}'"), "did you mean `lane`?"),
        (pool("run='{item.Soil (%)}{item.#}'"), "no column `#`"),
        (
            format!(
                "{{name='m', each={{items='l', by='plant'}}, outputs=['{{item.plant}}']}},
                     {{name='t', inputs=['{{item.plant}}'], run='{{item.lane}}'}}{SETS}"
            ),
            "row 3 of l.csv and row 5 of l.csv differ",
        ),
        (
            format!("{READ}, {{name='t', inputs=['*1'], run='{{item.plant}}'}}{SETS}"),
            "neither its `each` nor a field",
        ),
        (
            format!(
                "{{name='w', each={{items='l', where={{lane=2}}}}, outputs=['{{item.plant}}{{item.lane}}']}},
                     {{name='t', each={{items='p'}}, inputs=['{{item.plant}}{{item.lane}}']}}{SETS}"
            ),
            "gathers nothing for row 3 of p.csv",
        ),
        (
            "{name='t', each={items='a'}}]\nitems={a={items='b'}, b={from=1, to=2, join='a'}}".into(),
            "in a circle",
        ),
    ];
    for (tasks, message) in cases {
        assert_refused(&[PLANTS, LANES], &tasks, message);
    }
}

#[test]
fn values_that_only_look_alike_are_refused_unless_they_are_exact() {
    let sheet = ["s.csv:id,tissue,site\na,liver,Z\u{fc}rich\n#c,x,y\nb,Liver,Zu\u{308}rich\n"];
    let tasks = |keys: &str| format!("{{name='t', each={{csv='s.csv', {keys}}}, run='{{item.id}}'}}");
    assert_refused(&sheet, &tasks("by='site'"), "`site` is ");
    assert_refused(&sheet, &tasks("where={tissue='liver'}"), "`tissue` is `Liver` in row 4");
    assert_refused(&sheet, &tasks("where={tissue={not='liver'}}, exact='site'"), "exact = \"tissue\"");
    assert_refused(&["s.csv:id,site\na,Bern\nb,Bern\u{200b}"], &tasks("by='site'"), "in row 3");
    assert_eq!(commands(&sheet, &tasks("where={tissue=['liver', 'Liver']}")), ["a", "b"]);
    assert_eq!(commands(&sheet, &tasks("where={tissue='liver'}, exact='Tissue'")), ["a"]);
    assert_eq!(commands(&sheet, &tasks("by='site', exact=['site']")), ["a", "b"]);
}

#[test]
fn skipped_rows_are_mentioned() {
    let (mut workflow, _folder) = expand(&["s.csv:id\na\n#c\n"], "{name='t', each={csv='s.csv'}}").unwrap();
    assert!(workflow.warnings.take().concat().starts_with("s.csv: 1 row that begins with # is skipped"));
}

#[test]
fn an_optional_path_with_an_empty_cell_is_left_out() {
    let tasks = format!(
        "{{name='t', each={{items='l', where={{lane=1}}}}, inputs=['p.csv', '{{item.second}}'], outputs={{o='o/{{item.second}}'}},
           optional=['{{item.second}}', 'o/{{item.second}}'], run='{{inputs}}:{{outputs.o}}'}}{SETS}"
    );
    let (mut workflow, folder) = expand(&[PLANTS, LANES], &tasks).unwrap();
    // A path that a cell spells is meant to be there.
    let fern = TaskIndex::new(1);
    assert!(workflow.disk().inputs(fern).unmade_input().is_some());
    assert!(!workflow.outputs(fern)[0].is_required() && !workflow.always_runs(fern));
    let all = Vec::from_iter(workflow.tasks());
    let mut again = open(workflow.spelled_out(&all).unwrap(), folder.path()).unwrap();
    for workflow in [&mut workflow, &mut again] {
        assert_eq!(display(&invocation(workflow, 0).written), "p.csv:");
        assert!(display(&invocation(workflow, 1).written).ends_with(":o/f2"));
    }
    assert_refused(&[], "{name='t', inputs=['a'], optional=['b']}", "`optional` has `b`, which is no input");
}

#[test]
fn labels_stay_in_step_with_optional_files_that_are_absent_or_whose_task_failed() {
    let tasks = "{name='w', each={csv='p.csv'}, outputs=['{item.plant}.n']},
                 {name='all', inputs=['{item.plant}.n'], optional=['{item.plant}.n'], run='{inputs} {item.soil}'}";
    let (mut workflow, _folder) = expand(&[PLANTS, "cactus.n", "moss.n"], tasks).unwrap();
    assert!(workflow[TaskIndex::new(3)].before.iter().all(|edge| edge.is_optional));
    assert_eq!(display(&invocation(&mut workflow, 3).written), "cactus.n moss.n dry wet");
    let spelled = workflow.spelled_out(&[TaskIndex::new(3)]).unwrap().tasks.remove(0);
    assert_eq!((spelled.inputs.len(), display(&spelled.run[0].1)), (3, "{inputs} wet dry wet".into()));
    workflow.disk().leave_out_outputs_of(TaskIndex::new(1));
    assert_eq!(display(&invocation(&mut workflow, 3).written), "moss.n wet");
}

#[test]
fn a_join_waits_for_a_sheet_that_a_task_writes() {
    let tasks =
        format!("{{name='t', each={{items='l', join='p'}}}}, {{name='make', outputs=['p.csv']}}{SETS}");
    assert_eq!(shape(&[LANES], &tasks), "t<make make");
}

#[test]
fn an_optional_file_that_a_cell_names_must_be_there() {
    let tasks = "{name='t', each=[{mates='b.fq'}, {mates='b'}], inputs=['data/{item.mates}'], optional=['data/{item.mates}']}";
    let (mut workflow, _folder) = expand(&[], tasks).unwrap();
    assert_eq!(
        [0, 1].map(|task| workflow.disk().inputs(TaskIndex::new(task)).unmade_input().is_some()),
        [true, false]
    );
}

#[test]
fn sheets_that_miss_each_other_by_a_spelling_are_refused_and_other_misfits_are_mentioned() {
    let tasks = |rename: &str, field: &str| {
        let path = format!("['{{item.{field}}}{{item.lane}}']");
        format!(
            "{{name='w', each={{csv='l.csv'{rename}}}, outputs={path}}}, {{name='r', each={{csv='s.csv'}}, inputs={path}, run='{{inputs}}'}}"
        )
    };
    let samples = "s.csv:sample\na\nb";
    let files = [samples, "l.csv:Sample_ID,lane\na,1\nc,2\nb,1"];
    assert_refused(&files, &tasks("", "sample_id"), "if `sample_id` is `sample`, `rename` it");
    let warnings = |tasks: &str| expand(&files, tasks).unwrap().0.warnings.take().concat();
    let unlike = tasks(", rename={sample_id='target'}", "target");
    assert_eq!(commands(&files, &unlike), ["a1 c2 b1"; 2]);
    assert!(warnings(&unlike).contains("gives each task every file"));

    let renamed = tasks(", rename={sample_id='sample'}", "sample");
    assert_eq!(commands(&files, &renamed), ["a1", "b1"]);
    assert!(warnings(&renamed).contains("leaves rows out: row 3 of l.csv has no partner in s.csv"));
    let misspelt = [samples, "l.csv:Sample_ID,lane\nc,1\na,1\nA,2\nb,1"];
    assert_refused(&misspelt, &renamed, "is `a` in row 2 of s.csv, but `A` in row 4 of l.csv");
}

#[test]
fn controls_are_labelled_sample_by_sample_or_refused() {
    let sheet = ["s.csv:sample,control,use\na,c,TRUE\nb,c,yes\ne,d,true\nc,,no\nd,,"];
    let tasks = |inputs: &str| {
        format!("{{name='w', each={{csv='s.csv'}}, outputs=['{{item.sample}}']}},
                 {{name='r', each={{csv='s.csv', fill={{all=1}}, where={{use=true}}, by='all'}}, {inputs}, run='{{inputs}}: {{item.control}}'}}")
    };
    assert_refused(&sheet, &tasks("inputs=['{item.sample}', '{item.control}']"), "could follow the files of");
    assert_eq!(
        commands(&sheet, &tasks("inputs=['{item.sample}'], deps=['{item.control}']")),
        ["a b e: c c d"]
    );
}
