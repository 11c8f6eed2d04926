use super::*;

#[test]
fn a_task_gets_the_best_linked_cards_in_the_plan_and_in_the_run() {
    let server = Server::new(Nvml::new(4, 1000).with_nvlink(1, 3));
    server.describe("{name='t', gpus=2, run='echo $CUDA_VISIBLE_DEVICES > cards'}");
    let plan = server.start(&["plan", "p.toml", "--json"]).wait().exits(0);
    assert_eq!(plan.json["gpus"]["t"], serde_json::json!(["gpu1", "gpu3"]));
    assert_eq!(server.run().exits(0).task("t")["gpus"], plan.json["gpus"]["t"]);
    assert_eq!(server.folder.read("cards"), "2,0\n", "their places on the bus");
}

#[test]
fn no_other_task_is_on_any_of_its_cards() {
    let server = Server::with_cards(3);
    // `mkdir` fails if another task holds the same card.
    let line = "cards=$(echo $CUDA_VISIBLE_DEVICES | tr , \" \"); mkdir $cards; sleep 0.05; rmdir $cards";
    server.describe(&format!(
        "{{name='wide', each=[1, 2, 3], gpus=2, run='{line}'}}, {{name='one', each=[1, 2, 3, 4], gpus=1, run='{line}'}}"
    ));
    server.run().exits(0);
}

#[test]
fn plans_and_emulations_keep_to_the_cards_of_one_host() {
    let folder = Folder::new("");
    let devices =
        "devices = [{name='a', cores=4}, {name='b', cores=4}, {name='b0', kind='gpu', cores=8, host='b'},
        {name='a0', kind='gpu', cores=8, host='a'}, {name='a1', kind='gpu', cores=8, host='a'}]";
    for command in [", run='true'", ""] {
        folder.write(
            "p.toml",
            &format!("{devices}\ntasks = [{{name='t', each=[1, 2, 3], gpus=2, cost=10{command}}}]"),
        );
        let plan = Started::new(&mut folder.command("plan", &[])).wait().exits(0);
        assert_eq!(number(&plan.json, "makespan"), 30.0);
        assert_eq!(plan.json["gpus"]["t[1]"], serde_json::json!(["a0", "a1"]));
        let emulated = folder.run(&["--emulate", "--time-scale", "0.001"]).exits(0);
        assert_eq!((emulated.most_at_once("a"), emulated.most_at_once("b")), (1, 0));
    }
}

#[test]
fn too_many_cards_are_an_error_and_cores_point_to_gpus() {
    let server = Server::with_cards(2);
    server.describe("{name='t', gpus=3, run='true'}").run().exits(2).says("no host has more than 2");
    server.describe("{name='t', cores={gpu=2}, run={gpu='true'}}").run().exits(0).says("write `gpus = 2`");
}
