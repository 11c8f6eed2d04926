//! Gathering against SQLite, on random sheets and pipelines.

use std::fmt::Write as _;
use std::io::{Seek, Write};
use std::process::Command;

use fastrand::Rng;

use crate::{display, expand, invocation};

/// A set, as a pipeline and as SQL spell it. Rows have their place in a column that the other side lacks.
struct Set {
    keys: String,
    unfiltered: String,
    filter: &'static str,
}

struct Case {
    sheets: [String; 2],
    tasks: String,
    /// Prints each gathering task's command, or `refused`.
    sql: String,
}

fn sheet(name: &str, columns: &[&str], rows: &[Vec<String>], sql: &mut String) -> String {
    writeln!(sql, "CREATE TEMP TABLE {name} ({} TEXT);", columns.join(" TEXT, ")).unwrap();
    let mut text = format!("{name}.csv:{}\n", columns.join(","));
    for row in rows {
        writeln!(text, "{}", row[..columns.len()].join(",")).unwrap();
        writeln!(sql, "INSERT INTO {name} VALUES ('{}');", row[..columns.len()].join("', '")).unwrap();
    }
    text
}

/// Samples and their lanes. Now and then a sample has no lane, a lane no sample, or a lane another batch.
fn sheets(random: &mut Rng, have_batch: bool, sql: &mut String) -> [String; 2] {
    let mut samples = Vec::new();
    let mut lanes = Vec::new();
    for sample in 0..random.usize(2..7) {
        let batch = random.u8(..2);
        if sample == 0 || random.u8(..30) > 0 {
            samples.push(vec![format!("s{sample}"), format!("g{}", random.u8(..3)), format!("b{batch}")]);
        }
        for lane in 0..if sample == 0 || random.u8(..30) > 0 { random.u8(1..4) } else { 0 } {
            let kind = ["pe", "se", ""][random.usize(..3)];
            let batch = if random.u8(..40) == 0 { 9 } else { batch };
            lanes.push(vec![format!("s{sample}"), lane.to_string(), kind.into(), format!("b{batch}")]);
        }
    }
    random.shuffle(&mut samples);
    random.shuffle(&mut lanes);
    let spare = usize::from(!have_batch);
    [
        sheet("samples", &["sample", "cond", "batch"][..3 - spare], &samples, sql),
        sheet("lanes", &["sample", "lane", "kind", "batch"][..4 - spare], &lanes, sql),
    ]
}

fn case(random: &mut Rng) -> Case {
    let mut sql = String::new();
    let have_batch = random.bool();
    let sheets = sheets(random, have_batch, &mut sql);
    let batch = if have_batch { ", batch" } else { "" };
    let mut faults = Vec::new();

    let mut writer =
        Set { keys: "csv='lanes.csv', fill={kind='pe'}".into(), unfiltered: String::new(), filter: "1" };
    let mut columns =
        format!("lanes.rowid * 10 AS place, sample, lane, iif(kind = '', 'pe', kind) AS kind{batch}");
    let mut from = "lanes".to_owned();
    let mut template = "{item.sample}-{item.lane}".to_owned();
    let mut path = "sample || '-' || lane".to_owned();
    if random.bool() {
        writer.keys += ", join='samples'";
        columns += ", cond";
        from += " NATURAL JOIN samples";
        faults.push(
            "(SELECT count(*) FROM lanes) > (SELECT count(*) FROM lanes NATURAL JOIN samples)".to_owned(),
        );
    }
    let has_grid = random.bool();
    if has_grid {
        writer.keys += ", grid={k=[1, 2]}";
        columns = columns.replace("* 10", "* 10 + k") + ", k";
        from += ", (SELECT '1' AS k UNION SELECT '2')";
        template += "-{item.k}";
        path += " || '-' || k";
    }
    writer.unfiltered = format!("SELECT {columns} FROM {from}");
    let mut kinds = vec!["{not='x'}"];
    match random.u8(..4) {
        0 => kinds = vec!["'se'", "'pe'"],
        1 => {
            kinds = vec!["'pe'"];
            writer.filter = "kind = 'pe'";
        }
        _ => {}
    }
    let mut tasks = String::new();
    for (number, kind) in kinds.iter().enumerate() {
        let each = format!("{{{}, where={{kind={kind}}}}}", writer.keys);
        write!(tasks, "{{name='w{number}', each={each}, outputs=['{template}']}},").unwrap();
    }

    let mut reader = Set {
        keys: "items='samples'".into(),
        unfiltered: "SELECT rowid * 10 AS turn, * FROM samples".into(),
        filter: "1",
    };
    let by_k = has_grid && random.bool();
    if by_k {
        reader.keys += ", grid={k=[2, 1]}";
        reader.unfiltered =
            "SELECT samples.rowid * 10 - k AS turn, * FROM samples, (SELECT '1' AS k UNION SELECT '2')"
                .into();
    }
    if random.bool() {
        reader.keys += ", where={cond={not='g0'}}";
        reader.filter = "cond <> 'g0'";
    }
    let (each, task) = match random.u8(..4) {
        0 => {
            reader = Set { keys: String::new(), unfiltered: "SELECT 0 AS turn".into(), filter: "1" };
            (String::new(), "turn")
        }
        1 => (format!("each={{{}}},", reader.keys), "turn"),
        2 if by_k => (format!("each={{{}, by=['cond', 'k']}},", reader.keys), "cond || k"),
        _ => (format!("each={{{}, by='cond'}},", reader.keys), "cond"),
    };
    write!(tasks, "{{name='r', {each} inputs=['{template}'], run='{{inputs}} / {{item.kind}}'}}]").unwrap();
    tasks += "\nitems={samples={csv='samples.csv'}}";

    for (name, set) in [("w", &writer), ("r", &reader)] {
        writeln!(sql, "CREATE TEMP TABLE all_{name} AS {};", set.unfiltered).unwrap();
        writeln!(sql, "CREATE TEMP TABLE {name} AS SELECT * FROM all_{name} WHERE {};", set.filter).unwrap();
    }
    if !each.is_empty() {
        faults.push("EXISTS (SELECT turn FROM r EXCEPT SELECT turn FROM r NATURAL JOIN all_w)".into());
        faults.push(format!("EXISTS (SELECT {task} FROM r EXCEPT SELECT {task} FROM r NATURAL JOIN w)"));
        if have_batch {
            faults.push("EXISTS (SELECT 1 FROM r JOIN w USING (sample) WHERE r.batch <> w.batch)".into());
        }
    }
    faults.push("0".into());
    writeln!(
        sql,
        "SELECT 'refused' WHERE {};
         SELECT task, {path}, kind FROM (SELECT {task} AS task, min(turn) AS first FROM r GROUP BY 1)
           JOIN (SELECT DISTINCT {task} AS task, w.* FROM r NATURAL JOIN w) USING (task) ORDER BY first, place;
         SELECT 'end';",
        faults.join(" OR ")
    )
    .unwrap();
    for table in ["samples", "lanes", "w", "r", "all_w", "all_r"] {
        writeln!(sql, "DROP TABLE {table};").unwrap();
    }
    Case { sheets, tasks, sql }
}

fn ask_sqlite(cases: &[Case]) -> String {
    let mut script = tempfile::tempfile().unwrap();
    cases.iter().for_each(|case| script.write_all(case.sql.as_bytes()).unwrap());
    script.rewind().unwrap();
    let output = Command::new("sqlite3").args(["-batch", "-bail", "-list"]).stdin(script).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs sqlite3"]
fn gathers_have_the_rows_and_the_order_that_sql_gives() {
    let mut random = Rng::with_seed(28);
    let cases = Vec::from_iter((0..600).map(|_| case(&mut random)));
    let answers = ask_sqlite(&cases);
    assert_eq!(answers.matches("end\n").count(), cases.len());
    let mut refused = 0;
    for (case, answer) in cases.iter().zip(answers.split("end\n")) {
        let context = format!("{}\n{}\n{}\n{answer}", case.sheets[0], case.sheets[1], case.tasks);
        let expanded = expand(&[&case.sheets[0], &case.sheets[1]], &case.tasks);
        assert_eq!(
            expanded.is_err(),
            answer.starts_with("refused"),
            "{context}{:?}",
            expanded.as_ref().err()
        );
        let Ok((mut workflow, _folder)) = expanded else {
            refused += 1;
            continue;
        };
        let rows = Vec::from_iter(answer.lines().map(|line| Vec::from_iter(line.split('|'))));
        let column = |rows: &[Vec<&str>], at: usize| Vec::from_iter(rows.iter().map(|row| row[at])).join(" ");
        let expected = rows
            .chunk_by(|a, b| a[0] == b[0])
            .map(|rows| format!("{} / {}", column(rows, 1), column(rows, 2)));
        let readers = Vec::from_iter(workflow.tasks().filter(|&task| !workflow.spec(task).run.is_empty()));
        let found = readers.iter().map(|task| display(&invocation(&mut workflow, task.index()).written));
        // With no `each` and no writer there is a task, and SQL has no row for it.
        assert_eq!(Vec::from_iter(found.filter(|line| line != " /")), Vec::from_iter(expected), "{context}");
    }
    assert!((60..300).contains(&refused), "{refused} of the cases were refused");
}
