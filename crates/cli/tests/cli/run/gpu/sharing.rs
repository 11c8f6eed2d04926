use super::*;

#[test]
fn others_join_the_first_task_before_it_ends_as_far_as_free_memory_allows() {
    let card = || Nvml::new(1, 1000);
    let check = |cards| {
        let server = Server::new(cards);
        let _desktop = other_program(&server, 300);
        let line = "allocate 200; touch started-{item}; await_count started- 3";
        server.describe(&format!("{{name='t', each={{from=1, to=5}}, run={{gpu='{line}'}}}}"));
        let ran = server.run().exits(0);
        assert_eq!(ran.most_at_once("gpu0"), 3, "700 MiB hold three bookings of 220");
        assert!(ran.tasks().iter().all(|task| task["attempts"] == 1));
        let first = ran.tasks().iter().min_by(|a, b| number(a, "start").total_cmp(&number(b, "start")));
        assert_eq!(first.unwrap()["peak_gpu_memory"], 200 * MIB);
    };
    std::thread::scope(|scope| {
        for cards in [card(), card().with_outside_ids(), card().with_no_ids()] {
            scope.spawn(move || check(cards));
        }
    });
}

#[test]
fn a_commands_children_count_and_history_and_the_report_show_what_was_measured() {
    let server = Server::with_cards(1);
    let line = "(allocate 100 20; await end) & (allocate 150 30; await end) & wait";
    server.describe(&format!("{{name='t', run={{gpu='{line}'}}}}"));
    let run = server.start(&["run", "p.toml", "--json", "--report", "page.html"]);
    eventually("a reading", || server.queue()["runs"][0]["tasks"][0]["cards"][0]["used"] == 250 * MIB);
    server.folder.write("end", "");
    let ran = run.wait().exits(0);
    assert_eq!(ran.task("t")["peak_gpu_memory"], 250 * MIB);
    assert!((1e-6..=0.5).contains(&number(ran.task("t"), "gpu_busy")));

    let history = server.start(&["history", "p.toml", "--json"]).wait().exits(0).json;
    assert_eq!(history["types"][0]["peak_gpu_memory"], 250 * MIB);
    assert_eq!(history["types"][0]["gpu_busy"], ran.task("t")["gpu_busy"]);
    assert!(server.start(&["history", "p.toml"]).output().contains("250 MiB"));
    let page = server.folder.read("page.html");
    assert!(page.split_once("GPU use</h2>").unwrap().1.contains(">250\u{a0}MiB<"));
}

#[test]
fn a_later_run_shares_from_the_start_and_times_in_company_are_kept_apart() {
    let server = Server::with_cards(1);
    // With nothing allocated, a task never settles, so only what was learned lets the two meet.
    let line =
        "if [ {item} = 0 ]; then allocate 100; await end; else touch t{item}; await_count t 2; sleep 0.5; fi";
    let describe = |items| server.describe(&format!("{{name='t', each={items}, run={{gpu='{line}'}}}}"));
    let run = describe("[0]").start(&["run", "p.toml"]);
    eventually("a reading", || server.queue()["runs"][0]["tasks"][0]["cards"][0]["used"] == 100 * MIB);
    server.folder.write("end", "");
    run.wait().exits(0);
    assert_eq!(describe("[1, 2]").run().exits(0).most_at_once("gpu0"), 2);
    let history = server.start(&["history", "p.toml", "--json"]).wait().exits(0).json;
    assert_eq!([0, 1].map(|row| history["types"][row]["kind"].clone()), ["gpu", "gpu shared"]);
}

#[test]
fn a_task_that_fails_in_company_runs_again_alone_and_uses_no_retry() {
    let server = Server::with_cards(1);
    let small = "{name='small', type='t', cost=9, run={gpu='allocate 200; await tried'}}";
    let large = "{name='large', type='t', run={gpu='allocate 900 || { touch tried; exit 1; }'}}";
    let ran = server.describe(&format!("{small}, {large}")).run().exits(0).says("it shared its GPU");
    assert_eq!(ran.task("large")["attempts"], 2);
    assert!(number(ran.task("large"), "start") >= number(ran.task("small"), "end"));
}

#[test]
fn a_task_that_fails_alone_too_has_failed() {
    let server = Server::with_cards(1);
    let good = "{name='good', type='t', cost=9, run={gpu='allocate 200; await tried'}}";
    let bad = "{name='bad', type='t', retries=1, run={gpu='touch tried; exit 3'}}";
    let ran = server.describe(&format!("{good}, {bad}")).run().exits(1);
    assert_eq!([&ran.task("bad")["attempts"], &ran.task("bad")["exit_code"]], [3, 3]);
}

#[test]
#[ignore = "needs two CPUs"]
fn map_prints_only_the_attempt_that_had_the_card_to_itself() {
    assert!(cpus() >= 2, "each command holds a core");
    let server = Server::with_cards(1);
    let line = "echo {}; allocate {} || { touch tried; exit 1; }; await tried";
    assert_eq!(server.start(&["map", "--gpu", "-k", line, ":::", "200", "900"]).output(), "200\n900\n");
}

#[test]
fn tasks_have_a_card_each_where_sharing_is_ruled_out() {
    let card = || Nvml::new(1, 1000);
    let check = |cards, mebibytes: u64, is_measured: bool| {
        let server = Server::new(cards);
        let describe = |items| {
            let line = format!("allocate {mebibytes}; await end");
            server.describe(&format!("{{name='t', each={items}, run={{gpu='{line}'}}}}"))
        };
        // With what a first run has learned, tasks that may share do so from the start.
        let first = describe("[0]").start(&["run", "p.toml"]);
        if is_measured {
            let used = || server.queue()["runs"][0]["tasks"][0]["cards"][0]["used"].clone();
            eventually("a reading", || used() == mebibytes * MIB);
        }
        server.folder.write("end", "");
        first.wait().exits(0);
        let ran = describe("[1, 2, 3]").run().exits(0);
        (
            ran.most_at_once("gpu0"),
            ran.stderr.matches("GPU use is not measured, because NVML cannot be used").count(),
        )
    };
    let cases = [
        (card(), 10, true),
        (card(), 750, true),
        (card().exclusive(), 10, true),
        (card().broken(), 10, false),
    ];
    let found = std::thread::scope(|scope| {
        let threads =
            cases.map(|(cards, size, is_measured)| scope.spawn(move || check(cards, size, is_measured)));
        threads.map(|thread| thread.join().unwrap())
    });
    assert!(found[0].0 > 1, "small tasks share a working card");
    assert_eq!(found[1..], [(1, 0), (1, 0), (1, 1)]);
}

#[test]
fn a_task_waits_for_free_memory_and_says_who_holds_it() {
    for (cards, held, needs) in [
        (Nvml::new(1, 1000), 400, "memory={gpu='700MiB'}"),
        (Nvml::new(1, 1000), 600, "gpus=1"),
        (Nvml::new(1, 1000).exclusive(), 10, "gpus=1"),
    ] {
        let server = Server::new(cards);
        let holder = other_program(&server, held);
        let run = server
            .describe(&format!("{{name='t', {needs}, run={{gpu='touch ran'}}}}"))
            .start(&["run", "p.toml"]);
        run.await_message(&format!("process {} (sleep) has {held} MiB", holder.child.id()));
        assert!(!server.folder.path("ran").exists());
        drop(holder);
        run.wait().exits(0);
    }
}

#[test]
fn a_desktop_blocks_no_whole_card_and_a_full_card_is_passed_over() {
    for (cards, held, device) in [(1, 400, "gpu0"), (2, 900, "gpu1")] {
        let server = Server::with_cards(cards);
        let _holder = other_program(&server, held);
        let ran = server.describe("{name='t', gpus=1, run='true'}").run().exits(0);
        assert_eq!((&ran.task("t")["device"], ran.stderr.contains("waiting")), (&device.into(), false));
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn pages_that_no_process_holds_block_no_card_whose_memory_is_a_numa_node() {
    let server = Server::new(Nvml::new(1, 1000).with_no_ids());
    // The stand-in counts this memory as used, and lists no process for it.
    let pages = format!("echo {} {} 0 >$HETSCHED_TEST_NVML/processes/$$", Nvml::uuid(0), 900 * MIB);
    server.describe("{name='t', gpus=1, run='true'}");
    for (file, text) in [
        ("sys/devices/system/cpu/online", "0-1023"),
        ("sys/devices/system/node/node0/cpulist", "0-1023"),
        ("sys/devices/system/node/node1/cpulist", ""),
        ("sys/bus/pci/devices/0000:f0:00.0/class", "0x030200"),
        ("sys/bus/pci/devices/0000:f0:00.0/vendor", "0x10de"),
        ("driver/nvidia/gpus/0000:f0:00.0/numa_status", "Node: 1"),
    ] {
        fs::create_dir_all(server.folder.path(file).parent().unwrap()).unwrap();
        server.folder.write(file, text);
    }
    let start = |mounts: &str| {
        // With no list of allowed nodes, the made-up one counts.
        let line =
            format!("{pages}; mount --bind /dev/null /proc/$$/status && {mounts} && exec \"$0\" run p.toml");
        let mut command = Command::new("unshare");
        command.args([
            "--user",
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            &line,
            env!("CARGO_BIN_EXE_hetsched"),
        ]);
        server.cards.install(command.current_dir(server.folder.path(".")));
        Started::new(&mut command)
    };
    start("mount --bind sys /sys").await_message("waiting");
    start("mount --bind sys /sys && mount --bind driver /proc/driver").wait().exits(0);
}

#[test]
fn auto_makes_a_plain_command_a_gpus_and_is_only_for_gpus() {
    let server = Server::with_cards(1);
    server.folder.describe("{name='t', memory={gpu='auto'}, run='true'}");
    assert_eq!(server.run().exits(0).task("t")["device"], "gpu0");
    server.folder.describe("{name='t', memory='auto', run='true'}");
    server.run().exits(2).says("and `memory` on a GPU can be");
}
