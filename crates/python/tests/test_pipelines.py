import json
import os
import pickle
import shutil
import signal
import subprocess
from datetime import timedelta
from pathlib import Path

import hetsched
import pandas as pd
import pytest
from conftest import DEADLINE, command, start_python, wait_until

SLURM_SCRIPT = Path(__file__).parents[2] / "cli/tests/cli/run/slurm/cluster.sh"


def squares(**keys):
    pipeline = hetsched.Pipeline("squares.toml", **keys)
    made = pipeline.task(
        "square-{item}",
        "echo $(({item} * {item})) > {outputs}",
        each=range(1, 4),
        outputs=[Path("out/{item}")],
    )
    pipeline.task(
        "all", "cat {inputs} > {outputs}", inputs=["out/{item}"], outputs=["all"], after=[made], cwd=None
    )
    return pipeline


def test_a_run_makes_its_files_and_the_next_skips_them():
    run = squares().run()
    assert Path("all").read_text().split() == ["1", "4", "9"]
    assert [row["status"] for row in run.rows()] == ["succeeded"] * 4
    assert run["all"].start >= run["square-3"].end and run["all"].attempts == 1
    assert {task.status for task in squares().run()} == {"up_to_date"}
    assert squares().run("square-2", force=True)["square-2"].status == "succeeded"


def test_an_earlier_result_is_restored_here_and_in_a_folder_that_shares_the_cache():
    def run(folder, word):
        pipeline = hetsched.Pipeline(f"{folder}/p.toml", params={"word": ""})
        pipeline.task("say", "echo {params.word} > {outputs}", outputs=["out"])
        return pipeline.run(set={"word": word}, cache=Path("shared"), cache_size="1MB")["say"]

    assert [run("first", word).status for word in ("a", "b")] == ["succeeded"] * 2
    back = run("first", "a")
    assert (back.status, back.attempts) == ("restored", 0) and "`word`" in back.reason
    assert run("second", "b").status == "restored"
    assert [Path(folder, "out").read_text() for folder in ("first", "second")] == ["a\n", "b\n"]


def test_parameters_and_grids_read_as_python_prints_them():
    pipeline = hetsched.Pipeline(params={"tag": "a b"})
    pipeline.task(
        "fit-{item.lr}",
        "echo {params.tag} > {outputs}",
        each={"grid": {"lr": [0.1, 1e-5]}},
        outputs=["{item.lr}"],
    )
    pipeline.run(set={"tag": "it's"})
    assert [Path(f"{lr}").read_text() for lr in (0.1, 1e-5)] == ["it's\n"] * 2


def test_set_gives_a_value_the_text_that_params_would():
    values = {"flag": True, "rate": 1e-5, "folder": Path("a b")}
    pipeline = hetsched.Pipeline(params=values)
    pipeline.task("echo", "echo {params.flag} {params.rate} {params.folder} > {outputs}", outputs=["out"])
    pipeline.run()
    assert Path("out").read_text() == "true 1e-05 a b\n"
    assert pipeline.run(set=values)["echo"].status == "up_to_date"


def test_the_keys_do_what_they_do_in_a_file():
    sheet = pd.DataFrame({"sample": ["007", "b", "c"], "group": ["x", "x", "y"], "lane": [1, 2, 3]})
    Path("script").touch()
    pipeline = hetsched.Pipeline(
        items={"samples": sheet},
        resources={"net": 1},
        defaults={"timeout": timedelta(minutes=1), "prefix": ["env", "MARK=+"]},
        shell=["sh", "-c"],
        check="time",
    )
    pipeline.task(
        "fetch-{item.sample}",
        "echo {item.sample}$MARK{item.lane} > {outputs.raw}",
        each={"items": "samples", "where": {"lane": range(1, 4)}},
        outputs={"raw": "{item.sample}.raw"},
        temp=["{item.sample}.raw"],
        resources={"net": 1},
        cores=0,
    )
    pipeline.task(
        "join-{item.group}",
        "cat {inputs} > {outputs}",
        each={"items": "samples", "by": "group"},
        inputs=["{item.sample}.raw"],
        deps=[Path("script")],
        outputs=["{item.group}.all"],
    )
    run = pipeline.run()
    assert Path("x.all").read_text().split() == ["007+1", "b+2"] and not Path("b.raw").exists()
    fetches = sorted((task.start, task.end) for task in run if task.name.startswith("fetch"))
    assert fetches[0][1] <= fetches[1][0] and fetches[1][1] <= fetches[2][0]


def test_a_range_is_saved_by_its_ends():
    pipeline = hetsched.Pipeline()
    pipeline.task("a", "true", each={"grid": {"up": range(0, 10**6, 7), "down": range(2, 0, -1)}})
    pipeline.save("saved.json")
    grid = json.loads(Path("saved.json").read_text())["tasks"][0]["each"]["grid"]
    assert grid == {"up": {"from": 0, "to": 999999, "step": 7}, "down": [2, 1]}


def test_a_pipeline_gets_the_plan_of_the_command_in_every_form():
    keys = {
        "resources": {"net": 1},
        "tasks": [{"name": "get", "each": "*.url", "run": "true", "resources": {"net": 1}, "cost": 5}],
    }
    for name in "abc":
        Path(f"{name}.url").touch()
    Path("p.json").write_text(json.dumps(keys))
    machine = {"devices": [{"name": "big", "cores": 8}]}
    for form in (keys, "p.json", hetsched.Pipeline(**keys)):
        plan = hetsched.plan(form, machine)
        assert (plan.makespan, len(plan.tasks), plan.tasks[0].device) == (15, 3, "big")
        assert hetsched.check(form, plan, machine) == [] != hetsched.check(form, plan.rows()[1:], machine)
        assert hetsched.explain(form, machine)["critical_path"]["length"] == 5
    assert not list(Path().glob(".hetsched-*"))
    with pytest.raises(hetsched.InputError, match="^task `a`.*`nothing`"):
        hetsched.plan({"tasks": [{"name": "a", "run": "true", "after": ["nothing"]}]})


def test_a_plan_of_guesses_is_not_optimal_and_outlives_the_run_that_mends_them():
    pipeline = hetsched.Pipeline()
    pipeline.task("quick", "true")
    plan = hetsched.plan(pipeline)
    pipeline.run()
    plan.save("plan.html")
    assert not plan.optimal and "Makespan 1 s" in Path("plan.html").read_text()
    assert hetsched.plan(pipeline).optimal


def test_gpus_are_a_key_of_a_task_and_a_list_of_one_is_no_count():
    cards = [{"name": f"gpu{n}", "kind": "gpu", "host": "cpu"} for n in range(2)]
    machine = {"devices": [{"name": "cpu", "cores": 8}, *cards]}
    pipeline = hetsched.Pipeline()
    pipeline.task("train", "true", each=[1, 2], gpus=2, cost=10)
    assert hetsched.plan(pipeline, machine).makespan == 20
    with pytest.raises(hetsched.InputError, match="4095"):
        squares().run(gpus=[4095])


@pytest.mark.parametrize("name", ["saved.toml", "saved.json"])
def test_a_saved_pipeline_is_a_file_for_the_command(name):
    squares().save(name)
    assert command("run", name).returncode == 0
    assert Path("all").read_text().split() == ["1", "4", "9"]
    assert len(hetsched.plan(name, devices=2).tasks) == len(hetsched.plan(squares()).tasks) == 4


def test_a_failure_has_its_task_its_log_and_the_rest_of_the_run():
    pipeline = hetsched.Pipeline("deep/er/p.toml")
    pipeline.task("last", "true", after=[pipeline.task("broken", "echo out of luck; exit 3", retries=1)])
    with pytest.raises(hetsched.RunError, match=r"(?s)task `broken` failed: .*3.*out of luck") as caught:
        pipeline.run()
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.task.name, error.task.exit_code, error.task.attempts) == ("broken", 3, 2)
    assert "out of luck" in error.log.read_text() and error.run["last"].status == "not_run"


@pytest.mark.parametrize(
    ("keys", "options", "cause"),
    [
        ({"ouputs": ["x"]}, {}, "task `a`: unknown key `ouputs`; did you mean `outputs`?"),
        ({"after": ["nothing"]}, {}, "`nothing`"),
        ({}, {"keep_goin": True}, "--keep-goin"),
    ],
)
def test_a_bad_pipeline_or_option_is_a_value_error(keys, options, cause):
    pipeline = hetsched.Pipeline()
    pipeline.task("a", "true", **keys)
    with pytest.raises(hetsched.InputError) as caught:
        pipeline.run(**options)
    assert cause in str(caught.value) and "Usage" not in str(caught.value)


def test_a_file_that_no_run_wrote_is_kept():
    Path("squares.toml").write_text("# mine")
    with pytest.raises(hetsched.InputError, match="will not overwrite"):
        squares().run()
    assert Path("squares.toml").read_text() == "# mine"


def test_the_interpreter_keeps_its_handlers_and_its_children():
    def handlers():
        return [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD)]

    before, child = handlers(), subprocess.Popen(["sh", "-c", "exit 7"])
    squares().run()
    assert handlers() == before and child.wait() == 7


@pytest.mark.parametrize(
    ("send", "number"), [(os.kill, signal.SIGINT), (os.killpg, signal.SIGINT), (os.kill, signal.SIGKILL)]
)
def test_commands_get_their_grace_when_the_interpreter_is_stopped(send, number):
    process = start_python(
        "import hetsched\n"
        "pipeline = hetsched.Pipeline()\n"
        "pipeline.task('wait', 'trap \"sleep 0.3; touch tidied; exit 1\" TERM; touch started; sleep 600 & wait')\n"
        "try:\n"
        "    pipeline.run(grace='30s')\n"
        "except KeyboardInterrupt:\n"
        "    print('interrupted')\n",
        start_new_session=True,
    )
    try:
        wait_until(Path("started").exists)
        send(process.pid, number)
        assert process.communicate(timeout=DEADLINE)[0] == (
            "interrupted\n" if number == signal.SIGINT else ""
        )
        wait_until(Path("tidied").exists)
    finally:
        process.kill()


def test_a_pipeline_runs_on_dask():
    distributed = pytest.importorskip("distributed")
    options = {
        "n_workers": 1,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        run = squares().run(dask=client)
    assert Path("all").read_text().split() == ["1", "4", "9"] and run["all"].device != "cpu0"


def test_a_dry_run_for_slurm_shows_the_keys_of_the_pipeline_and_the_task():
    pipeline = hetsched.Pipeline(slurm={"account": "lab"})
    pipeline.task("big", "true", cores=16, slurm={"partition": "long"})
    [line] = pipeline.run(slurm=True, dry_run=True).sbatch
    assert {"--account=lab", "--partition=long", "--cpus-per-task=16"} <= set(line.split())


@pytest.fixture
def slurm(tmp_path_factory, monkeypatch):
    """A Slurm with one node, in namespaces of its own."""
    isolated = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "true"]
    if not shutil.which("slurmd") or subprocess.run(isolated, check=False).returncode != 0:
        pytest.skip("needs root and Slurm")
    folder = tmp_path_factory.mktemp("slurm")
    start = ["sh", SLURM_SCRIPT, folder, "SchedulerParameters=batch_sched_delay=0,sched_interval=1"]
    with subprocess.Popen(start, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as cluster:
        assert cluster.stdout.readline() == "ready\n"
        monkeypatch.setenv("PATH", str(folder / "bin"), prepend=os.pathsep)
        yield


def test_a_pipeline_runs_on_slurm(slurm):
    pipeline = squares(slurm={"partition": "other", "time": "1min"})
    pipeline.task("broken", "echo in $SLURM_JOB_PARTITION; exit 3", after=["all"])
    with pytest.raises(hetsched.RunError, match="in other") as caught:
        pipeline.run(slurm=True)
    assert Path("all").read_text().split() == ["1", "4", "9"]
    assert (caught.value.task.device, caught.value.task.exit_code) == ("slurm", 3)


def test_tables_are_joined_and_a_settings_file_chooses_the_steps():
    Path("config.yaml").write_text("rate: 1e-5\nplot: no\n")
    Path("mates").write_text("")
    lanes = [
        {"sample": "a", "lane": 1, "mates": "mates"},
        {"sample": "b", "lane": 1, "mates": None},
        {"sample": "a", "lane": 2, "mates": float("nan")},
    ]
    pipeline = hetsched.Pipeline(
        params_files=[Path("config.yaml")],
        params={"ks": range(2)},
        items={"samples": [{"sample": "a", "soil": "wet"}, {"sample": "b", "soil": "dry"}], "lanes": lanes},
    )
    read = "{item.sample}{item.lane}"
    mates = ["{item.mates}"]
    pipeline.task(
        "read", "touch {outputs}", each={"items": "lanes"}, inputs=mates, optional=mates, outputs=[read]
    )
    pipeline.task(
        "pool-{item.soil}",
        "echo {inputs} {params.rate} {params.ks} > {outputs}",
        each={"items": "samples", "by": "soil"},
        inputs=[read],
        outputs=["{item.soil}"],
    )
    pipeline.task("plot", "false", when={"params.plot": True})
    assert pipeline.run(dry_run=True, gathers=True)["pool-wet"].gathers == [
        {"template": read, "values": ["a1", "a2"]}
    ]
    assert "plot" not in pipeline.run()
    assert Path("wet").read_text() == "a1 a2 1e-5 0 1\n"
    with pytest.raises(hetsched.InputError, match="did you mean `optional`"):
        pipeline.task("t", "true", optinal=[])
        pipeline.run()


def test_results_go_into_pandas_with_numbers_as_numbers():
    sweep = hetsched.Pipeline("sweep.toml", params={"epochs": 1})
    sweep.task(
        "fit-{item.id}",
        """echo '{"val": {"loss": {item.loss} }, "epochs": {params.epochs} }' > {outputs}""",
        each=[{"id": "007", "lr": 1e-5, "loss": "0.5"}, {"id": "8", "lr": 2, "loss": "NaN"}],
        metrics=["{item.id}.json"],
    )
    assert sweep.results() == []
    sweep.run()
    sweep.run(set={"epochs": 2})
    table = pd.DataFrame(sweep.results(sort=["val.loss", "-params.epochs"]))
    assert list(table["id"]) == ["007", "007", "8", "8"]
    assert list(table["lr"]) == [1e-5, 1e-5, 2, 2]
    assert list(table["params.epochs"]) == list(table["metrics.epochs"]) == [2, 1, 2, 1]
    assert list(table["current"]) == [True, False, True, False]
    assert table["val.loss"].min() == 0.5 and table["val.loss"].isna().sum() == 2
    assert len(hetsched.results("sweep.toml", "fit-8")) == 2
    with pytest.raises(hetsched.InputError, match="there is no column `los`"):
        sweep.results(sort="los")
