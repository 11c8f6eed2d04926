//! `--resume`.

use super::*;

#[test]
fn only_what_has_not_succeeded_runs_again() {
    let folder = Folder::new();
    let line = "echo {}; [ {} != b ] || [ -e go ]";
    folder.run("-k", line, "::: a b c").exits(1).prints("a\nb\nc\n").says("2 succeeded, 1 failed");
    // Its result is to come from a later map.
    folder.run("--resume", line, "::: a b c").exits(1).prints("").says("b\n");
    folder.write("go", "");
    folder.run("--resume --dry-run", line, "::: a b").gives("echo b; [ b != b ] || [ -e go ]\n");
    folder.run("-k --resume", line, "::: a b c d a").gives("b\nd\na\n");
    folder.run("-k --resume", line, "::: a b c d a").exits(0).prints("").says("5 items: 5 done before");
    folder.run("-k", line, "::: a b").gives("a\nb\n");
    folder.run("--resume --joblog new", line, "::: c").gives("c\n");
}

#[test]
fn after_a_kill_the_items_whose_output_still_waited_run_again() {
    let folder = Folder::new();
    let line = "[ {} != 2 ] || wait_for go; echo {}; touch {}.done";
    let started = Started::new(&mut folder.map("-j2 -k --joblog log", line, "::: 1 2 3 4 5"));
    folder.await_file("5.done");
    eventually("the first to be noted", || folder.read("log").lines().count() == 2);
    started.await_output("1\n");
    drop(started);
    folder.write("go", "");
    folder.run("-k --resume", line, "::: 1 2 3 4 5").gives("2\n3\n4\n5\n");
}

#[test]
fn a_fresh_start_that_is_cut_short_is_resumed_whatever_was_done_before() {
    let folder = Folder::new();
    let line = "[ {} != 2 ] || [ ! -e stop ]; echo {}";
    folder.run("-k", line, "::: 1 2 3").exits(0);
    folder.write("stop", "");
    folder.run("-j1 --halt soon,fail=1", line, "::: 1 2 3").exits(1).prints("1\n");
    fs::remove_file(folder.path("stop")).unwrap();
    folder.run("-k --resume", line, "::: 1 2 3").gives("2\n3\n");
}

#[test]
fn an_item_is_not_done_once_its_file_or_folder_has_changed() {
    let folder = Folder::new();
    ["a", "b", "d/e/f"].into_iter().for_each(|file| folder.write(file, "1"));
    let resume = || folder.run("-k --resume --quiet", "echo", "::: a b d");
    resume().gives("a\nb\nd\n");
    resume().gives("");
    ["b", "d/e/f"].into_iter().for_each(|file| folder.write(file, "22"));
    resume().gives("b\nd\n");
    let many = format!("{}b\n", numbers(100));
    for (content, printed) in [(None, "101\n"), (None, ""), (Some("333"), "101\n")] {
        content.inspect(|content| folder.write("b", content));
        folder.feed("-j1 -X --resume --quiet", "echo {} | wc -w", &many).gives(printed);
    }
}

#[test]
fn an_item_that_edits_or_moves_its_own_file_is_done_once() {
    let folder = Folder::new();
    folder.write("a", "1\n");
    for line in ["echo 2 >> {}", "mv {} b"] {
        for _ in 0..2 {
            folder.run("--resume --quiet", line, "::: a").gives("");
        }
    }
    assert_eq!(folder.read("b"), "1\n2\n");
}

#[test]
fn a_block_is_known_by_its_content_and_an_item_also_by_the_number_that_it_uses() {
    let folder = Folder::new();
    folder.feed("--pipe -N1 -k --resume", "cat", "a\nb\n").gives("a\nb\n");
    folder.feed("--pipe -N1 -k --resume", "cat", "a\nc\nb\na\n").gives("c\na\n");
    folder.run("-k --resume", "echo {#}{}", "::: a b").gives("1a\n2b\n");
    folder.run("-k --resume", "echo {#}{}", "::: a c b").gives("2c\n3b\n");
}

#[test]
fn a_record_that_cannot_be_kept_stops_only_a_map_that_needs_it() {
    let folder = Folder::new();
    folder.write("../state", "a file");
    folder.run("", "echo", "::: a").exits(0).prints("a\n").says("--resume will not know");
    folder.run("--resume", "echo", "::: a").exits(1).prints("").says("cannot keep the record");
}

#[test]
fn results_that_are_collected_in_order_stay_so_across_a_stop() {
    let folder = Folder::new();
    let line = "case {} in 1) wait_for go;; 3) [ -e go ];; esac; echo {}";
    folder.run("-j2 -k --resume --halt now,fail=1", line, "::: 0 1 2 3").exits(1).prints("0\n");
    folder.write("go", "");
    folder.run("-k --resume", line, "::: 0 1 2 3").gives("1\n2\n3\n");
}

#[test]
fn a_result_stays_its_items_though_that_has_left_the_list() {
    let folder = Folder::new();
    folder.write("x.png", "A");
    folder.write("x.gif", "B");
    folder.run("", "mv {} {.}.jpg", "::: x.png x.gif").exits(1);
    folder.run("--resume", "mv {} {.}.jpg", "::: x.gif").exits(1).says("would overwrite `x.jpg`");
    assert_eq!(folder.read("x.jpg"), "A");
    fs::remove_file(folder.path("x.jpg")).unwrap();
    folder.run("--resume", "mv {} {.}.jpg", "::: x.gif").gives("");
}
