import json
import random
import signal
import threading
import time
from pathlib import Path

import hetsched
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from conftest import DEADLINE, command, start_python

FORK = {
    "tasks": [{"name": "a", "cost": 2}, {"name": "b", "cost": 3}, {"name": "c", "cost": 4}],
    "edges": [{"from": "a", "to": "b", "bytes": 100}, {"from": "a", "to": "c", "bytes": 100}],
}


def random_arrays(seed, tasks):
    draw = random.Random(seed)
    costs = np.array([draw.uniform(1, 20) for _ in range(tasks)])
    edges = np.array([(draw.randrange(task), task) for task in range(1, tasks) for _ in range(2)])
    return costs, edges, np.array([draw.uniform(0, 10) for _ in edges])


@pytest.mark.parametrize("algorithm", ["best", "heft", "cpop", "peft", "simple"])
def test_every_form_of_a_graph_gets_the_plan_of_the_command(algorithm):
    costs, edges, sizes = arrays = random_arrays(1, 25)
    graph = nx.MultiDiGraph()
    graph.add_nodes_from((task, {"cost": cost, "colour": object()}) for task, cost in enumerate(costs))
    graph.add_edges_from((*ends, {"bytes": size}) for ends, size in zip(edges, sizes))
    table = {
        "tasks": [{"name": str(task), "cost": cost} for task, cost in enumerate(costs)],
        "edges": [{"from": str(a), "to": str(b), "bytes": size} for (a, b), size in zip(edges, sizes)],
    }
    Path("g.json").write_text(json.dumps(table))
    options = ["--devices=3", "--bandwidth=2", f"--algorithm={algorithm}", "--seed=7", "--json"]
    expected = json.loads(command("plan", "g.json", *options).stdout)
    for form in (arrays, graph, table, "g.json", Path("g.json")):
        plan = hetsched.plan(form, devices=3, bandwidth=2, algorithm=algorithm, seed=7)
        assert plan.rows() == expected["tasks"]
        assert (plan.makespan, plan.lower_bound) == (expected["makespan"], expected["lower_bound"])
        assert hetsched.check(form, plan, devices=3, bandwidth=2) == []


def test_chosen_cores_are_in_the_rows_and_pass_the_check():
    problem = {
        "devices": [{"name": "big", "cores": 8}],
        "tasks": [{"name": "t", "cost": 8, "cores": "auto", "serial": 0}],
    }
    plan = hetsched.plan(problem)
    assert plan.rows() == [{"name": "t", "device": "big", "start": 0, "end": 1, "cores": 8}]
    assert hetsched.check(problem, plan) == []


def test_arrays_may_have_any_layout_and_no_edges():
    costs = np.asfortranarray([[1, 9], [9, 2], [np.inf, 3]], dtype=">f4")
    assert [task.device for task in hetsched.plan((costs, [])).tasks] == ["d0", "d1", "d1"]
    chain = np.array([[0, 1], [1, 2]], dtype=np.uint8).T
    assert hetsched.plan((costs, chain)).makespan == 6


def test_the_machine_comes_from_the_arguments_the_graph_or_this_one():
    own = {**FORK, "devices": [{"name": "own"}], "network": {"bandwidth": 1}}
    Path("m.toml").write_text("devices = [{ name = 'filed', speed = 2 }]")
    assert hetsched.plan(own).tasks[0].device == "own"
    assert hetsched.plan(own, "m.toml").makespan == 4.5
    assert hetsched.plan(own, devices=2).makespan == 9
    assert hetsched.plan(own, devices=2, bandwidth="1GB/s").makespan == 6
    assert hetsched.plan(FORK).tasks[0].device == hetsched.this_machine()["devices"][0]["name"] == "cpu0"


def test_a_plan_is_drawn_and_saved():
    plan = hetsched.plan(FORK, devices=2, algorithm="simple")
    assert "<title>c: 2 s to 6 s</title>" in plan._repr_svg_()
    for name in ("-a plan.html", "plan.svg", "plan.json"):
        plan.save(name)
    assert "planned by simple" in Path("-a plan.html").read_text()
    assert Path("plan.svg").read_text() == plan._repr_svg_()
    assert hetsched.check(FORK, "plan.json", devices=2) == []


def test_a_plan_is_not_saved_over_its_graph():
    Path("g.json").write_text(json.dumps(FORK))
    with pytest.raises(hetsched.InputError, match="will not overwrite"):
        hetsched.plan("g.json", devices=2).save("./g.json")
    assert json.loads(Path("g.json").read_text()) == FORK


def test_check_and_explain_say_what_is_wrong_and_what_would_help():
    rows = hetsched.plan(FORK, devices=2).rows()
    rows[1].update(start=0, end=3)
    assert any("`b`" in violation for violation in hetsched.check(FORK, rows, devices=2))
    assert hetsched.check(FORK, pd.DataFrame(rows), devices=2) == hetsched.check(FORK, rows, devices=2)
    why = hetsched.explain(FORK, devices=1)
    assert (why["makespan"], why["critical_path"]["length"]) == (9, 6)


def test_a_graph_with_no_costs_gets_a_warning_and_is_never_optimal():
    Path("g.dot").write_text("digraph { a -> b }")
    with pytest.warns(UserWarning, match="g.dot: the file gives no costs") as caught:
        assert not hetsched.plan("g.dot", devices=1).optimal
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="no node has a `cost`"):
        assert not hetsched.plan(nx.path_graph(2, nx.DiGraph), devices=1).optimal
    plan = hetsched.plan("g.dot", devices=1, cost="1min")
    plan.save("plan.html")
    assert plan.makespan == 120 and "optimal" not in Path("plan.html").read_text()
    assert not hetsched.explain("g.dot", devices=1, cost=1)["optimal"]


@pytest.mark.parametrize(
    "text",
    [
        "[[tasks]]\nname = 'a'\ncots = 1",
        "tasks = [{ name = 'a', after = ['b'] }, { name = 'b', after = ['a'] }]",
        "tasks = [{ name = 'a', cost.gpu = 1 }]",
        "tasks = [{ name = 'a', run = 'true', after = ['nothing'] }]",
        "devices = [{ name = 'd', memory = 3 }]\ntasks = [{ name = 'a', resident = 2 }, { name = 'b', resident = 2 }]",
        None,
    ],
)
def test_a_bad_file_gets_the_message_of_the_command(text):
    if text:
        Path("bad.toml").write_text(text)
    with pytest.raises(ValueError) as caught:
        hetsched.plan("bad.toml")
    assert command("plan", "bad.toml").stderr == f"error: {caught.value}\n"


@pytest.mark.parametrize(
    ("graph", "options", "cause"),
    [
        ({"tasks": [{"name": "a", "cots": 1}]}, {}, "task `a`: unknown key `cots`; did you mean `cost`?"),
        ({"tasks": [{"name": "a", "cost": float("nan")}]}, {}, "not a finite number"),
        ({"tasks": [{"name": "a", "cost": object()}]}, {}, "type object"),
        ({"tasks": [{"name": "\ud800"}]}, {}, "hex escape"),
        (nx.path_graph(2), {}, "undirected"),
        (3, {}, "not int"),
        (([1, -1], []), {}, "task `1`"),
        (([1, np.nan], []), {}, "task `1`"),
        (([[np.inf, np.inf]], []), {}, "task `0`"),
        (([1, 1], [[0, 2]]), {}, "edge 0 names task 2"),
        (([1, 1], [[-1, 0]]), {}, "edge 0 names task -1"),
        (([1, 1], [[0, 1], [1, 0]]), {}, "wait for each other"),
        (([1, 1], [[0, 0.5]]), {}, "integers"),
        (([1, 1], [[0, 1]], [1, 2]), {}, "shape (1,)"),
        (([[1, 1]], []), {"devices": 3}, "2 columns"),
        ((["soon"], []), {}, "arrays of numbers"),
        (FORK, {"devices": 0}, "from 1 to 4096"),
        (FORK, {"devices": 2, "machine": {}}, "not both"),
        (FORK, {"machine": {"tasks": []}}, "lists no `devices`"),
        (FORK, {"machine": 4}, "a dict or a path"),
        (FORK, {"algorithm": "fastest"}, "choose from best"),
        (FORK, {"budget": -1}, "negative"),
        (FORK, {"seed": -1}, "`seed`"),
    ],
)
def test_bad_input_is_a_value_error_that_names_its_cause(graph, options, cause):
    with pytest.raises(hetsched.InputError) as caught:
        hetsched.plan(graph, **options)
    assert isinstance(caught.value, ValueError) and cause in str(caught.value)


def test_other_threads_run_while_a_plan_is_made():
    arrays = random_arrays(2, 400)
    planner = threading.Thread(target=lambda: hetsched.plan(arrays, devices=7, bandwidth=1, budget=1))
    planner.start()
    turns = 0
    while planner.is_alive():
        turns += 1
        time.sleep(0.001)
    assert turns > 20


def test_ctrl_c_ends_a_long_search():
    process = start_python(
        "import hetsched, numpy as np\n"
        "draw = np.random.default_rng(1)\n"
        "edges = np.array([(draw.integers(task), task) for task in range(1, 500)])\n"
        "try:\n"
        "    print('planning', flush=True)\n"
        "    hetsched.plan((draw.random((500, 7)), edges, draw.random(499)), bandwidth=1, budget='1h')\n"
        "except KeyboardInterrupt:\n"
        "    print('interrupted')\n"
    )
    try:
        assert process.stdout.readline() == "planning\n"
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=DEADLINE)[0] == "interrupted\n"
    finally:
        process.kill()
