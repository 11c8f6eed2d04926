use formats::{Document, Error, read};
use serde_json::json;
use taskgraph::{DeviceId, Link, TaskId};

use crate::{DIAMOND, outline, problem, sample, sample_text};

const FILES: [&str; 3] =
    ["diamond_task_connectivity.csv", "diamond_task_exe_time.csv", "diamond_resource_BW.csv"];

fn read_changed(change: impl Fn(String) -> String) -> Result<Document, Error> {
    let folder = tempfile::tempdir().unwrap();
    FILES
        .iter()
        .for_each(|name| std::fs::write(folder.path().join(name), change(sample_text(name))).unwrap());
    read(folder.path().join(FILES[0]))
}

fn continental(text: String) -> String {
    text.replace(',', ";").replace('.', ",")
}

#[test]
fn three_matrices_are_matched_by_position() {
    assert_eq!(outline(read(sample(FILES[0]))), DIAMOND);
    let (problem, [slow, fast]) = (problem(read(sample(FILES[0]))), [0, 1].map(DeviceId::new));
    assert_eq!((problem.machine()[fast].name(), problem.cost(TaskId::new(1), fast)), ("fast", Some(1.75)));
    assert_eq!(problem.link(slow, fast), Link::new(50.0).with_latency(0.25));
    assert_eq!(problem.link(fast, slow), Link::new(12.5).with_latency(2.0));
}

#[test]
fn files_are_read_as_spreadsheets_save_them() {
    let changes: [fn(String) -> String; 15] = [
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")),
        continental,
        |text| text.lines().map(|line| line.replacen(',', ",,", 2) + "\n").collect(),
        |text| format!("sep=;\nCosts, as measured\n\n{}", continental(text)),
        |text| format!("Costs, as measured, 2025\n{text}"),
        |text| format!("# seconds, bytes, and so on, by task, by device, 2025\n\n{text}"),
        |text| text.replace(',', "\t"),
        |text| text.replace(',', " , "),
        |text| text.replace('\n', "\n\n,,,,\n"),
        |text| format!("Costs; measured,,,,\nExported,2025-01-01\n,,,,\n{text}\nSource: the lab\n"),
        |text| text.replace('\n', ",,\n"),
        |text| text.lines().map(|line| format!(",{line}\n")).collect(),
        |text| {
            text.lines()
                .map(|line| format!("\"{}\"\n", line.replace(',', "\",\"").replace('.', ",")))
                .collect()
        },
        |text| text[text.find(',').unwrap()..].to_owned(),
        |text| text.replace(",0,", ",,").replace(",0\n", ",\n").replace("Startup", "STARTUP"),
    ];
    let clean = json!(problem(read(sample(FILES[0]))));
    for (case, change) in changes.into_iter().enumerate() {
        assert_eq!(json!(problem(read_changed(change))), clean, "change {case}");
    }
}

#[test]
fn a_mark_before_three_digits_follows_the_rest_of_the_file() {
    assert!(outline(read_changed(|text| text.replace("3.5", "3.125"))).contains("left=3.125"));
    assert!(outline(read_changed(|text| continental(text.replace("3.5", "3.125")))).contains("left=3.125"));
    assert!(
        outline(read_changed(|text| text.replace("3.5", "3.125").replace(',', ";"))).contains("left=3.125")
    );
    let error = read_changed(|text| continental(text).replace("2000", "2.000")).unwrap_err();
    assert!(error.message().contains("`2.000`, which could be thousands or decimals"), "{error}");
}

#[test]
fn faults_name_their_file_line_and_cause() {
    let cases = [
        ("3.5", "soon", 1, 3, "the value under `slow` is `soon`"),
        ("3.5", "", 1, 3, "no value under `slow`"),
        ("T_2,4,2\n", "\r\n\r\nT_2,-4,2\n", 1, 6, "negative"),
        ("T_3,1,0.5\n", "", 1, 4, "ends after 3 rows, but there are 4 tasks"),
        ("T_3,1,0.5\n", "T_3,1,0.5\nT_4,1,1\n", 1, 6, "one row too many"),
        ("left,0,0,0,30", "left,0,0,30", 0, 3, "3 values, but there are 4 columns"),
        ("left,0,0,0,30", "left,0,0,0,0,30", 0, 3, "5 values"),
        ("T,split,left,right,join", "0,1,2,3,4", 0, 1, "must hold labels"),
        ("P_0,0,50", "P_0,0,0", 2, 2, "the bandwidth to `fast` must be above 0"),
    ];
    for (old, new, file, line, cause) in cases {
        let error = read_changed(|text| text.replace(old, new)).unwrap_err();
        let place = error.path().unwrap().ends_with(FILES[file]) && error.line() == Some(line);
        assert!(place && error.message().contains(cause), "{error}\nwanted line {line}: {cause}");
    }
    assert!(read(sample(FILES[1])).unwrap_err().message().contains("name NAME_task_connectivity.csv"));
}

#[test]
fn repeated_labels_give_way_to_numbers() {
    let document = read_changed(|text| text.replace("right", "left")).unwrap();
    assert!(document.warning.as_ref().unwrap().contains("t0, t1"));
    assert!(outline(Ok(document)).starts_with("t0=2 t1=3.5"));
}

#[test]
fn sorted_rows_and_columns_are_matched_by_label() {
    let numbered = |text: String| {
        let names = [
            ("split", "T0"),
            ("left", "T1"),
            ("right", "T2"),
            ("join", "T3"),
            ("slow", "P0"),
            ("fast", "p 1"),
        ];
        names.into_iter().fold(text, |text, (name, number)| text.replace(name, number))
    };
    let upside_down = |text: String| {
        let (header, rows) = text.split_once('\n').unwrap();
        [header].into_iter().chain(rows.lines().rev()).map(|line| format!("{line}\n")).collect::<String>()
    };
    let devices_swapped = |text: String| match text.contains("Startup") {
        true => text
            .lines()
            .map(|line| line.split(',').collect::<Vec<_>>())
            .map(|cells| format!("{},{},{}\n", cells[0], cells[2], cells[1]))
            .collect(),
        false => text,
    };
    let sorted = read_changed(|text| devices_swapped(upside_down(numbered(text)))).unwrap();
    assert_eq!(sorted.warning, None);
    assert_eq!(json!(problem(Ok(sorted))), json!(problem(read_changed(numbered))));
}

#[test]
fn labels_that_match_no_names_and_are_out_of_order_get_a_warning() {
    let document = read_changed(|text| text.replace("T_0", "T_9")).unwrap();
    assert!(document.warning.unwrap().contains("by position"));
    assert_eq!(read(sample(FILES[0])).unwrap().warning, None);
}

#[test]
fn on_another_machine_a_task_takes_its_mean_cost() {
    let mut document = read(sample(FILES[0])).unwrap();
    document.machine = None;
    assert!(outline(Ok(document)).starts_with("split=1.5 left=2.625"));
}
