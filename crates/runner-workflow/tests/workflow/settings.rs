//! Parameters that are lists and tables, `when`, and needs from placeholders.

use pipeline::PerKind;
use workflow::TaskIndex;

use crate::{assert_refused, commands, expand, shape};

const CONFIG: &str = "c.yaml:rates: [0.10, 1e-5]\nn: 2\ntrim: no\nreads: {a: x.fq, b: y z.fq}\n\
                      models: [{name: s, depth: 1}]\ntrain: {depth: 3, fast: on}\ncontrasts: {tu: [t, u]}";

fn with_settings(tasks: &str) -> String {
    format!("{tasks}]\nparams_files=['c.yaml']")
}

#[test]
fn a_parameter_may_stand_for_a_list_a_table_or_a_number() {
    let cases = [
        ("each='{params.rates}', run='{item}'", "0.10|1e-5"),
        ("each=[0, '{params.rates}'], run='{item}'", "0|0.10|1e-5"),
        (
            "each={grid={r='{params.rates}', s={from=2, to='{params.n}'}}}, run='{item.r}/{item.s}'",
            "0.10/2|1e-5/2",
        ),
        ("each='{params.reads}', run=['{item.key}', '{item.value}']", "a x.fq|b 'y z.fq'"),
        ("each='{params.contrasts}', run='{item.key}:{item.value.0}/{item.value.1}'", "tu:t/u"),
        ("each='{params.models}', run='{item.name}{item.depth}'", "s1"),
        ("run=['{params.rates}', '{params.train.depth}', '{params.rates.1}']", "0.10 1e-5 3 1e-5"),
        ("outputs={a='{params.rates}.n', b='z'}, run='{outputs.a}:{outputs.b}'", "0.10.n 1e-5.n:z"),
    ];
    for (keys, expected) in cases {
        assert_eq!(commands(&[CONFIG], &with_settings(&format!("{{name='t', {keys}}}"))).join("|"), expected);
    }
}

#[test]
fn a_task_knows_the_keys_that_it_reads_by_itself() {
    let (mut workflow, _folder) =
        expand(&[CONFIG], &with_settings("{name='a', params=['train']}, {name='b'}")).unwrap();
    let [a, b] = [0, 1].map(TaskIndex::new);
    assert_eq!(
        workflow.keys_read(a),
        [("train.depth".into(), "3".into()), ("train.fast".into(), "on".into())]
    );
    let file = workflow.files.find("c.yaml");
    assert!(
        workflow.disk().inputs(a).is_read_by_key(file) && !workflow.disk().inputs(b).is_read_by_key(file)
    );
}

#[test]
fn an_entry_that_when_takes_out_is_neither_waited_for_nor_read() {
    let trim = "{name='trim-{item.s}', each=[{s=1}], when={'params.trim'=true}, outputs=['{item.s}.t']}";
    let tasks = format!(
        "{trim}, {{name='z', after=['trim-1', 'trim-*'], inputs=['{{item.s}}.t'], optional=['{{item.s}}.t'], run='cat {{inputs}}'}}"
    );
    assert_eq!(shape(&[CONFIG, "1.t"], &with_settings(&tasks)), "z");
    assert_eq!(commands(&[CONFIG, "1.t"], &with_settings(&tasks)), ["cat"]);
    let tasks = format!("{trim}, {{name='z', each=[{{s=1}}], inputs=['{{item.s}}.t']}}");
    assert_refused(&[CONFIG, "1.t"], &with_settings(&tasks), "that entry's `when` does not hold");
}

#[test]
fn needs_may_be_placeholders() {
    let tasks = "{name='t', cores='{item.c}', each=[{c=1}, {c=4}], memory={cpu='{params.n}GB'}, timeout='{item.c}min'}";
    let (workflow, _folder) = expand(&[CONFIG], &with_settings(tasks)).unwrap();
    let spec = workflow.spec(TaskIndex::new(1));
    assert_eq!(spec.cores, Some(PerKind::Plain(4)));
    assert_eq!(spec.memory, Some(PerKind::Table(vec![("cpu".into(), 2e9)])));
    assert_eq!(spec.timeout, Some(240.0));
    assert_eq!(workflow.spec(TaskIndex::new(0)).cores, Some(PerKind::Plain(1)));
}

#[test]
fn mistakes_are_named() {
    let cases = [
        ("run='{params.train}'", "holds a table; name one of its keys"),
        ("run='{params.train.dept}'", "did you mean `train.depth`?"),
        ("cwd='{params.rates}'", "is a list, and one value is needed"),
        ("each={from=1, to='{params.trim}'}", "`to` is `no`, and must be a whole number"),
        ("each={csv='s.csv'}, cores='{item.c}'", "in row 3 of s.csv"),
        ("outputs=['c.yaml']", "no task may write it"),
    ];
    for (keys, message) in cases {
        assert_refused(
            &[CONFIG, "s.csv:c\n1\nmany"],
            &with_settings(&format!("{{name='t', {keys}}}")),
            message,
        );
    }
}
