use super::*;

/// Starts a `map` whose one command notes its name in `order`, and ends when there is a file `end-NAME`.
fn named_map(server: &Server, options: &str, name: &str) -> Started {
    let line = "echo {} >> order; touch began-{}; await end-{}";
    server.start(&Vec::from_iter(["map"].into_iter().chain(options.split(' ')).chain([line, ":::", name])))
}

#[test]
fn runs_take_a_card_in_order_of_arrival_and_a_killed_one_leaves_no_booking() {
    let server = Server::with_cards(1);
    let first = named_map(&server, "--gpu", "a");
    server.await_file("began-a");
    let waiting = ["b", "c", "d"].map(|name| {
        server.folder.write(&format!("end-{name}"), "");
        let run = named_map(&server, "--gpu", name);
        run.await_message(&format!("waiting for gpu0, behind process {}", first.child.id()));
        run
    });
    let queue = server.queue();
    assert_eq!(queue["runs"][0]["tasks"][0]["cards"][0]["card"], Nvml::uuid(0));
    assert_eq!(
        [1, 2, 3].map(|at| number(&queue["runs"][at], "pid") as u32),
        waiting.each_ref().map(|run| run.child.id())
    );
    assert_eq!(server.start(&["queue"]).output().matches("waits for a GPU").count(), 3);
    drop(first);
    waiting.into_iter().for_each(|run| _ = run.wait().exits(0));
    assert_eq!(server.folder.read("order"), "a\nb\nc\nd\n");
    assert_eq!(server.queue()["runs"], serde_json::json!([]));
}

#[test]
fn a_second_run_takes_the_other_card() {
    let server = Server::with_cards(2);
    let line = "touch card-$CUDA_VISIBLE_DEVICES; await_count card- 2 # {}";
    let runs = ["a", "b"].map(|name| server.start(&["map", "--gpu", line, ":::", name]));
    runs.into_iter().for_each(|run| _ = run.wait().exits(0));
}

#[test]
fn a_run_inside_a_task_uses_that_tasks_card_even_if_its_environment_is_cleared() {
    for prefix in ["", "env -u HETSCHED_BOOKING -u HETSCHED_QUEUE -u CUDA_VISIBLE_DEVICES"] {
        let server = Server::with_cards(2);
        let inner = "$HETSCHED map --gpu \"printenv CUDA_VISIBLE_DEVICES #\" ::: 1 2 3 > inner";
        let line = format!("allocate 900; printenv CUDA_VISIBLE_DEVICES > outer; {prefix} {inner}");
        server.describe(&format!("{{name='t', gpus=1, cores={{host=2}}, run='{line}'}}"));
        server.start(&["run", "p.toml", "--jobs", "2"]).wait().exits(0);
        assert_eq!(server.folder.read("inner"), server.folder.read("outer").repeat(3));
    }
}

#[test]
fn with_share_runs_take_turns_for_cores_and_a_run_inside_does_not_wait() {
    let (server, all) = (Server::with_cards(1), cpus().to_string());
    let first = named_map(&server, &format!("--share --cores {all}"), "a");
    server.await_file("began-a");
    let line = "$HETSCHED map --share touch ::: {}";
    let second = server.start(&["map", "--share", "--cores", &all, line, ":::", "inside"]);
    second.await_message("waiting for cores or RAM");
    server.start(&["map", "true", ":::", "unshared"]).wait().exits(0);
    assert!(!server.folder.path("inside").exists());
    server.folder.write("end-a", "");
    [first, second].into_iter().for_each(|run| _ = run.wait().exits(0));
    assert!(server.folder.path("inside").exists());
}
