"""Plans problems with SAGA or CP-SAT.

    peers.py PROBLEMS saga SCHEDULER...
    peers.py PROBLEMS cp-sat SECONDS

PROBLEMS has one `Problem` a line, in JSON. For each, this prints a line with a list of `Answer`s.
All links are equal. For SAGA, every device runs one task at a time.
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
# Proofs take longer with more parts, so a problem of a few tasks gets fewer.
FEW_TASKS, FEW_TICKS = 12, 5000
# With fewer workers CP-SAT leaves out some of its strategies, however few the cores are.
LEAST_WORKERS = 8


class Mode(TypedDict):
    """One way to run a task."""

    device: int
    cores: int
    seconds: float
    holds: list[tuple[int, int]]  # a position in `capacities`, and how much


class Problem(TypedDict):
    speeds: list[float]
    capacities: list[int]  # of cores, memory and named limits
    modes: list[list[Mode]]  # by task
    edges: list[tuple[int, int, float]]  # from, to and seconds between two devices
    first_plan: list[tuple[int, float]]  # each task's mode and start
    order: list[int]  # the tasks by their start there


class Answer(TypedDict):
    seconds: float
    is_optimal: bool
    placements: list[tuple[int, int, float]]  # device, cores and start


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
        [(str(task), modes[0]["seconds"] * speeds[0]) for task, modes in enumerate(problem["modes"])],
        [(str(a), str(b), seconds) for a, b, seconds in problem["edges"]],
    )
    for name in names:
        scheduler = getattr(saga.schedulers, f"{name}Scheduler")()
        start = time.perf_counter()
        schedule = scheduler.schedule(network, graph)
        seconds = time.perf_counter() - start
        placed = {task.name: (int(task.node), 1, task.start) for _, own in schedule.items() for task in own}
        placements = [placed[str(task)] for task in range(len(problem["modes"]))]
        yield {"seconds": seconds, "is_optimal": False, "placements": placements}


def hinted_ends(problem: Problem, costs: list[list[int]], edges: list[tuple[int, int, int]]) -> list[int]:
    """The first plan, timed again with rounded costs. Tasks that it keeps apart on a resource stay apart."""
    first = [modes[mode] for modes, (mode, _) in zip(problem["modes"], problem["first_plan"])]
    ends = [0] * len(costs)
    holders: list[list[tuple[float, int]]] = [[] for _ in problem["capacities"]]
    for task in problem["order"]:
        mode, start = problem["first_plan"][task]
        device = first[task]["device"]
        waits = [ends[a] + delay * (first[a]["device"] != device) for a, b, delay in edges if b == task]
        for resource, _ in first[task]["holds"]:
            waits += [ends[other] for end, other in holders[resource] if end <= start]
            holders[resource].append((start + first[task]["seconds"], task))
        ends[task] = max(waits, default=0) + costs[task][mode]
    return ends


def cp_sat_plans(problem: Problem, limit: float) -> Iterator[Answer]:
    from ortools.sat.python import cp_model  # type: ignore[import-not-found, unused-ignore]

    modes = problem["modes"]
    times = [mode["seconds"] for row in modes for mode in row] + [edge[2] for edge in problem["edges"]]
    length = max(start + row[mode]["seconds"] for row, (mode, start) in zip(modes, problem["first_plan"]))
    ticks = FEW_TICKS if len(modes) <= FEW_TASKS else TICKS
    scale = 1.0 if all(seconds == int(seconds) for seconds in times) else ticks / length
    costs = [[math.ceil(mode["seconds"] * scale) for mode in row] for row in modes]
    edges = [(a, b, math.ceil(seconds * scale)) for a, b, seconds in problem["edges"]]
    hints = hinted_ends(problem, costs, edges)
    horizon = max(hints)

    model = cp_model.CpModel()
    makespan = model.new_int_var(0, horizon, "")
    model.add_hint(makespan, horizon)
    starts = [model.new_int_var(0, horizon, "") for _ in costs]
    ends = [model.new_int_var(0, horizon, "") for _ in costs]
    is_chosen = [[model.new_bool_var("") for _ in row] for row in costs]
    holders: list[list[tuple[int, int, int]]] = [[] for _ in problem["capacities"]]
    for task, (row, (hinted, _)) in enumerate(zip(costs, problem["first_plan"])):
        model.add_exactly_one(is_chosen[task])
        model.add(ends[task] == starts[task] + sum(cost * flag for cost, flag in zip(row, is_chosen[task])))
        model.add(makespan >= ends[task])
        model.add_hint(starts[task], hints[task] - row[hinted])
        model.add_hint(ends[task], hints[task])
        for mode, flag in enumerate(is_chosen[task]):
            model.add_hint(flag, mode == hinted)
            for resource, amount in modes[task][mode]["holds"]:
                holders[resource].append((task, mode, amount))
    for capacity, held in zip(problem["capacities"], holders):
        spans = [
            model.new_optional_fixed_size_interval_var(starts[t], costs[t][m], is_chosen[t][m], "")
            for t, m, _ in held
        ]
        if capacity == 1:
            model.add_no_overlap(spans)
        else:
            model.add_cumulative(spans, [amount for *_, amount in held], capacity)
        model.add(capacity * makespan >= sum(amount * costs[t][m] * is_chosen[t][m] for t, m, amount in held))
    for a, b, delay in edges:
        model.add(starts[b] >= ends[a])
        for way, sends in zip(modes[a], is_chosen[a]) if delay else ():
            leaves = [~flag for to, flag in zip(modes[b], is_chosen[b]) if to["device"] == way["device"]]
            model.add(starts[b] >= ends[a] + delay).only_enforce_if([sends, *leaves])
    model.minimize(makespan)

    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds = limit
    solver.parameters.num_workers = max(LEAST_WORKERS, os.cpu_count() or 1)
    status, plan = solver.solve(model), problem["first_plan"]
    if status in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        chosen = [next(mode for mode, flag in enumerate(row) if solver.value(flag)) for row in is_chosen]
        plan = [(mode, solver.value(start) / scale) for mode, start in zip(chosen, starts)]
    placements = [(row[mode]["device"], row[mode]["cores"], start) for row, (mode, start) in zip(modes, plan)]
    yield {"seconds": solver.wall_time, "is_optimal": status == cp_model.OPTIMAL, "placements": placements}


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
