"""Making, judging and explaining plans."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ._native import InputError
from ._planners import GraphPlan, PipelinePlan, Search
from ._problem import GraphLike, MachineLike, Options
from ._values import FilePath, plain, seconds, whole_number

LARGEST_SEED = 2**64 - 1


class PlannedTask(NamedTuple):
    """Where and when one task runs, in seconds from the start."""

    name: str
    device: str
    start: float
    end: float


class Plan:
    """A device and a time for every task. `plan` makes one, and a notebook shows it as a Gantt chart."""

    def __init__(self, planned: GraphPlan | PipelinePlan, sources: Iterable[Path]) -> None:
        self._planned, self._sources = planned, list(sources)

    @property
    def algorithm(self) -> str:
        """The planner that made it."""
        return self._planned.algorithm

    @property
    def makespan(self) -> float:
        """When the last task ends."""
        return self._planned.makespan

    @property
    def lower_bound(self) -> float:
        """A time that no plan can beat."""
        return self._planned.lower_bound()

    @property
    def optimal(self) -> bool:
        """Whether it meets its lower bound, on costs that were given and not assumed."""
        return self._planned.is_optimal()

    @functools.cached_property
    def tasks(self) -> list[PlannedTask]:
        """Every task, in the order of the input."""
        return list(map(PlannedTask._make, self._planned.tasks()))

    def rows(self) -> list[dict[str, Any]]:
        """The tasks as dicts, with their `cores` too, for `pandas.DataFrame`."""
        return [{**task._asdict(), "cores": cores} for task, cores in zip(self.tasks, self._planned.cores())]

    def save(self, path: FilePath) -> None:
        """Writes the report (`.html`), the Gantt chart (`.svg`) or the plan itself (`.json`)."""
        file, planned = Path(path), self._planned
        texts = {".html": planned.html, ".htm": planned.html, ".svg": planned.svg, ".json": planned.json}
        if file.suffix.lower() not in texts:
            raise InputError(f"cannot write {file}: its name must end in .html, .svg or .json")
        if file.resolve() in self._sources:
            raise InputError(f"will not overwrite {file}, which this plan was made from")
        file.write_text(texts[file.suffix.lower()](), encoding="utf-8")

    def _repr_svg_(self) -> str:
        return self._planned.svg()

    def __repr__(self) -> str:
        return f"<Plan by {self.algorithm}: makespan {self.makespan:g} s>"


def plan(
    graph: GraphLike,
    machine: MachineLike | None = None,
    *,
    devices: int | None = None,
    bandwidth: float | str | None = None,
    algorithm: str = "best",
    budget: float | str | None = None,
    seed: int = 0,
    format: str | None = None,
    cost: float | str | None = None,
) -> Plan:
    """Plans a graph. The arguments are the options of `hetsched plan`.

    Args:
        graph: a networkx DiGraph with `cost` on its nodes and `bytes` on its edges, a dict in the schema of a
            problem file, a path, a `Pipeline`, or arrays as `(costs, edges)` or `(costs, edges, bytes)`.
        machine: a dict or a path with `devices`. The default is the graph's own devices, or else this machine.
        devices: this many one-core CPUs, in place of `machine`.
        bandwidth: between those CPUs, such as `1e8` or `"100MB/s"`.
        algorithm: `best`, `heft`, `cpop`, `peft` or `simple`.
        budget: how long `best` may search, such as `0.2` or `"200ms"`. The default is a fixed amount of work.
        seed: of the search.
        format: of a file whose extension does not tell.
        cost: of every task, for a graph that gives no costs.

    Raises:
        InputError: if the graph, the machine or an argument is not valid, or no plan is found.
    """
    search = _search(algorithm, budget, seed)
    planned = Options(machine, devices, bandwidth, format, cost).planner(graph).plan(search)
    files = [source for source in (graph, machine) if isinstance(source, (str, os.PathLike))]
    return Plan(planned, (Path(file).resolve() for file in files))


def check(
    graph: GraphLike,
    plan: Plan | Mapping[str, Any] | Iterable[Mapping[str, Any]] | FilePath,
    machine: MachineLike | None = None,
    *,
    devices: int | None = None,
    bandwidth: float | str | None = None,
    format: str | None = None,
    cost: float | str | None = None,
) -> list[str]:
    """What is wrong with a plan from any source; an empty list if it is valid.

    `plan` is a `Plan`, a plan file or its dict, or rows or a DataFrame with `name`, `device`, `start` and
    `end`. The other arguments are as for `hetsched.plan`.
    """
    planner = Options(machine, devices, bandwidth, format, cost).planner(graph)
    if isinstance(plan, (str, os.PathLike, Mapping)):
        return planner.violations(plan)
    try:
        rows = plan.rows() if isinstance(plan, Plan) else plain(plan)
        tasks = [{**row, "name": str(row["name"])} for row in rows]
    except (TypeError, KeyError):
        raise InputError(
            "not a plan: each row must be a dict with `name`, `device`, `start` and `end`"
        ) from None
    return planner.violations({"tasks": tasks})


def explain(
    graph: GraphLike,
    machine: MachineLike | None = None,
    *,
    devices: int | None = None,
    bandwidth: float | str | None = None,
    algorithm: str = "best",
    budget: float | str | None = None,
    seed: int = 0,
    format: str | None = None,
    cost: float | str | None = None,
) -> dict[str, Any]:
    """Why a graph takes as long as it does, and what would help: the JSON of `hetsched explain`.

    The arguments are as for `hetsched.plan`.
    """
    search = _search(algorithm, budget, seed)
    return Options(machine, devices, bandwidth, format, cost).planner(graph).explain(search)


def _search(algorithm: str, budget: float | str | None, seed: int) -> Search:
    budget = None if budget is None else seconds(budget)
    return Search(str(algorithm), budget, whole_number("seed", seed, 0, LARGEST_SEED))
