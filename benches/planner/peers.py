"""Plans problems with SAGA or CP-SAT.

    peers.py PROBLEMS saga SCHEDULER...
    peers.py PROBLEMS cp-sat SECONDS

PROBLEMS has one `Problem` a line, in JSON. For each, this prints a line with a list of `Answer`s.
Every device runs one task at a time, and all links are equal.
"""

import json
import logging
import math
import os
import sys
import time
from collections.abc import Iterator
from itertools import combinations
from typing import TypedDict

# CP-SAT takes whole numbers, so other times are rounded up to this many parts of the first plan's length.
TICKS = 1_000_000
# With fewer workers CP-SAT leaves out some of its strategies, however few the cores are.
LEAST_WORKERS = 8


class Problem(TypedDict):
    speeds: list[float]
    costs: list[list[float | None]]  # by task and device
    edges: list[tuple[int, int, float]]  # from, to and seconds between two devices
    first_plan: list[tuple[int, float]]  # each task's device and start, each after its predecessors' ends
    order: list[int]  # the tasks by their start there


class Answer(TypedDict):
    seconds: float
    placements: list[tuple[int, float]]


def saga_plans(problem: Problem, names: list[str]) -> Iterator[Answer]:
    import saga  # type: ignore[import-not-found, import-untyped, unused-ignore]
    import saga.schedulers  # type: ignore[import-not-found, import-untyped, unused-ignore]

    logging.disable(logging.WARNING)
    speeds = problem["speeds"]
    network = saga.Network.create(
        [(str(device), speed) for device, speed in enumerate(speeds)],
        [(str(a), str(b), 1.0) for a, b in combinations(range(len(speeds)), 2)],
    )
    graph = saga.TaskGraph.create(
        [(str(task), (costs[0] or 0.0) * speeds[0]) for task, costs in enumerate(problem["costs"])],
        [(str(a), str(b), seconds) for a, b, seconds in problem["edges"]],
    )
    for name in names:
        scheduler = getattr(saga.schedulers, f"{name}Scheduler")()
        start = time.perf_counter()
        schedule = scheduler.schedule(network, graph)
        seconds = time.perf_counter() - start
        placed = {task.name: (int(task.node), task.start) for _, tasks in schedule.items() for task in tasks}
        yield {"seconds": seconds, "placements": [placed[str(task)] for task in range(len(problem["costs"]))]}


def cp_sat_plans(problem: Problem, limit: float) -> Iterator[Answer]:
    from ortools.sat.python import cp_model  # type: ignore[import-not-found, unused-ignore]

    rows = [{d: cost for d, cost in enumerate(row) if cost is not None} for row in problem["costs"]]
    times = [cost for row in rows for cost in row.values()] + [edge[2] for edge in problem["edges"]]
    length = max(start + row[device] for row, (device, start) in zip(rows, problem["first_plan"]))
    scale = 1.0 if all(seconds == int(seconds) for seconds in times) else TICKS / length
    costs = [{device: math.ceil(cost * scale) for device, cost in row.items()} for row in rows]
    edges = [(a, b, math.ceil(seconds * scale)) for a, b, seconds in problem["edges"]]

    # The first plan, timed again with the rounded costs, is the hint and the horizon.
    hinted = [device for device, _ in problem["first_plan"]]
    hinted_ends = [0] * len(costs)
    free = [0] * len(problem["speeds"])
    for task in problem["order"]:
        device = hinted[task]
        arrivals = (hinted_ends[a] + delay * (hinted[a] != device) for a, b, delay in edges if b == task)
        hinted_ends[task] = free[device] = max([free[device], *arrivals]) + costs[task][device]
    horizon = max(hinted_ends)

    model = cp_model.CpModel()
    makespan = model.new_int_var(0, horizon, "")
    model.add_hint(makespan, horizon)
    starts = [model.new_int_var(0, horizon, "") for _ in costs]
    ends = [model.new_int_var(0, horizon, "") for _ in costs]
    is_on = [{device: model.new_bool_var("") for device in row} for row in costs]
    for task, row in enumerate(costs):
        model.add_exactly_one(is_on[task].values())
        model.add(
            ends[task] == starts[task] + sum(cost * is_on[task][device] for device, cost in row.items())
        )
        model.add(makespan >= ends[task])
        model.add_hint(starts[task], hinted_ends[task] - row[hinted[task]])
        model.add_hint(ends[task], hinted_ends[task])
        for device, chosen in is_on[task].items():
            model.add_hint(chosen, device == hinted[task])
    for device in range(len(free)):
        tasks = [task for task, row in enumerate(costs) if device in row]
        model.add_no_overlap(
            model.new_optional_fixed_size_interval_var(starts[t], costs[t][device], is_on[t][device], "")
            for t in tasks
        )
        model.add(makespan >= sum(costs[task][device] * is_on[task][device] for task in tasks))
    for a, b, delay in edges:
        model.add(starts[b] >= ends[a])
        for device, sends in is_on[a].items() if delay else ():
            leaves = [~is_on[b][device]] if device in is_on[b] else []
            model.add(starts[b] >= ends[a] + delay).only_enforce_if([sends, *leaves])
    model.minimize(makespan)

    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds = limit
    solver.parameters.num_workers = max(LEAST_WORKERS, os.cpu_count() or 1)
    placements = problem["first_plan"]
    if solver.solve(model) in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        devices = [next(device for device, chosen in row.items() if solver.value(chosen)) for row in is_on]
        placements = [(device, solver.value(start) / scale) for device, start in zip(devices, starts)]
    yield {"seconds": solver.wall_time, "placements": placements}


def main() -> None:
    path, peer, *arguments = sys.argv[1:]
    with open(path, encoding="utf-8") as lines:
        for problem in map(json.loads, lines):
            if peer == "saga":
                answers = saga_plans(problem, arguments)
            else:
                answers = cp_sat_plans(problem, float(arguments[0]))
            print(json.dumps(list(answers)))


if __name__ == "__main__":
    main()
