//! How many commands run, in which order, and when they stop.

use super::*;

#[test]
fn jobs_is_a_number_of_commands_whatever_the_cpus_and_each_has_a_slot_of_its_own() {
    let count = std::thread::available_parallelism().unwrap().get() as u32 + 3;
    let line = format!("mkdir {{%}}; wait_for {count}; echo {{%}}");
    for jobs in [&*count.to_string(), "0", "+3", "400%", &format!("{count} --cores 2")] {
        Folder::new().feed(&format!("-k -j {jobs}"), &line, numbers(count)).gives(&numbers(count));
    }
    let line = "mkdir {%}; [ {%} -le 3 ]; sleep 0.01; rmdir {%}";
    Folder::new().feed("-j3", line, numbers(20)).gives("");
}

#[test]
fn more_commands_than_have_room_for_their_pipes_wait() {
    let ran = Folder::new().script("ulimit -n 100; seq 60 | map -k -j60 'sleep 0.1; echo'");
    ran.exits(0).prints(&numbers(60)).says("only 12 commands run at a time");
}

#[test]
fn long_items_start_first_the_second_time_but_one_at_a_time_keeps_the_order() {
    let folder = Folder::new();
    let line = "echo {} >> order; sleep {}";
    let items = "::: 0 0.0 0.00 0.000 0.0000 1";
    let place_of_longest = |options| {
        folder.write("order", "");
        folder.run(options, line, items).gives("");
        folder.read("order").lines().position(|item| item == "1").unwrap()
    };
    assert_eq!(place_of_longest("-j1"), 5);
    assert_eq!(place_of_longest("-j1"), 5);
    let ran = folder.run("-j2 --json", line, items).exits(0);
    let document: serde_json::Value = serde_json::from_slice(&ran.output).unwrap();
    let starts = Vec::from_iter((0..6).map(|at| document["tasks"][at]["start"].as_f64().unwrap()));
    assert!(starts.iter().filter(|&&start| start < starts[5]).count() < 2, "{starts:?}");
}

#[test]
fn halting_soon_lets_running_commands_end_and_halting_now_stops_them() {
    let line =
        "case {} in slow) wait_for bad; sleep 0.3; wait_for go;; bad) touch bad; false;; esac; echo {}";
    let folder = Folder::new();
    folder
        .run("-j2 --halt now,fail=1", line, "::: slow bad last")
        .exits(1)
        .prints("")
        .says("1 stopped, 1 not run");
    folder.write("go", "");
    folder.run("-j1 --halt soon,fail=2", line, "::: bad a bad last").exits(1).prints("a\n");
    folder.run("-j1 --halt now,success=1", line, "::: bad a last").exits(0).prints("a\n");
    let line = "case {} in slow) wait_for ended;; bad) false;; esac; echo {}";
    let started =
        Started::new(&mut folder.map("-j2 --halt soon,fail=1 --joblog log", line, "::: slow bad last"));
    eventually("the failure", || folder.read("log").lines().count() == 2);
    folder.write("ended", "");
    started.wait().exits(1).prints("slow\n");
}

#[test]
fn a_delay_lies_between_any_two_starts() {
    let ran = Folder::new().run("-j0 --delay 0.1 --json", "true", "::: a b c").exits(0);
    let document: serde_json::Value = serde_json::from_slice(&ran.output).unwrap();
    let start = |at: usize| document["tasks"][at]["start"].as_f64().unwrap();
    assert!(start(1) >= 0.1 && start(2) >= 0.2, "{document}");
}

#[test]
fn a_line_stops_at_its_first_failure_but_may_end_in_head() {
    let folder = Folder::new();
    folder.run("", "echo {}; seq 300000 | head -n 1", "::: a").gives("a\n1\n");
    folder
        .run("", "seq 300000 | head -n 1; echo", "::: a")
        .exits(1)
        .prints("1\n")
        .says("a pipe closed early");
    for line in ["false; echo {} | cat", "false {} | cat", "exit 141; echo {} | cat", "seq 300000 | false"] {
        folder.run("", line, "::: a").exits(1).prints("");
    }
    folder.run("--timeout 0.05", "wait_for", "::: never").exits(1).says("timed out");
}

#[test]
fn exported_functions_and_quoted_words_work_as_they_do_at_a_prompt() {
    let folder = Folder::new();
    folder.script("touch() { echo \"own $1\"; }; export -f touch; map touch ::: a").gives("own a\n");
    folder.script("map -q printf '<%s>' '$x; {.}' \"it's\" ::: 'a b.c'").gives("<$x; a b><it's>");
}
