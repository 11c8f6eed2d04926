"""The two places where a plan is made: the native module for a graph, and the command for a pipeline."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from . import _command, _native
from ._native import InputError
from ._values import FilePath, flags, to_json


class Search(NamedTuple):
    """How to look for a plan."""

    algorithm: str
    budget: float | None
    seed: int


@dataclass
class GraphPlanner:
    problem: _native.Problem
    title: str
    """What a report calls the graph."""

    def plan(self, search: Search) -> GraphPlan:
        return GraphPlan(self, self.problem.plan(*search))

    def violations(self, plan: Mapping[str, Any] | FilePath) -> list[str]:
        if isinstance(plan, Mapping):
            return self.problem.violations(to_json(plan))
        return self.problem.violations_in_file(plan)

    def explain(self, search: Search) -> dict[str, Any]:
        with self.as_file() as file:
            why: dict[str, Any] = _command.query("explain", "--format=json", file, *flags(search._asdict()))
        why["optimal"] &= not self.problem.costs_are_assumed
        return why

    @contextlib.contextmanager
    def as_file(self) -> Iterator[Path]:
        """The problem as JSON, alone in a temporary folder."""
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, self.title)
            self.problem.write(file)
            yield file


class GraphPlan:
    """Works out each part when it is asked for."""

    def __init__(self, planner: GraphPlanner, plan: _native.Plan) -> None:
        self._planner = planner
        self.algorithm, self.makespan = plan.algorithm, plan.makespan
        self.lower_bound, self.is_optimal = plan.lower_bound, plan.is_optimal
        self.tasks, self.json, self.svg = plan.tasks, plan.json, plan.svg
        self.cores = plan.cores

    def html(self) -> str:
        stored = json.loads(self.json())
        if self._planner.problem.costs_are_assumed:
            stored["lower_bound"] = 0  # A file cannot say that its costs are assumed.
        with self._planner.as_file() as file:
            plan, page = Path(f"{file}.plan"), Path(f"{file}.html")
            plan.write_text(json.dumps(stored), encoding="utf-8")
            _command.query("check", "--format=json", f"--report={page}", file, plan)
            return page.read_text(encoding="utf-8")


@dataclass
class PipelinePlanner:
    """Only the command fans tasks out, knows their learned times and keeps to `resources`."""

    pipeline: Mapping[str, Any] | FilePath
    machine: Mapping[str, Any] | FilePath | None
    options: Mapping[str, object]

    def plan(self, search: Search) -> PipelinePlan:
        # The pictures are made now, since a run changes the learned times that they rest on.
        with tempfile.TemporaryDirectory() as folder:
            chart, page = Path(folder, "plan.svg"), Path(folder, "plan.html")
            stored = self._query("plan", {**search._asdict(), "report": [chart, page]})
            return PipelinePlan(stored, chart.read_text(encoding="utf-8"), page.read_text(encoding="utf-8"))

    def violations(self, plan: Mapping[str, Any] | FilePath) -> list[str]:
        with _as_file(plan) as file:
            return list(self._query("check", {}, file)["violations"])

    def explain(self, search: Search) -> dict[str, Any]:
        return self._query("explain", search._asdict())

    def _query(self, command: str, options: Mapping[str, object], *after: FilePath) -> dict[str, Any]:
        machine = contextlib.nullcontext() if self.machine is None else _as_file(self.machine)
        # A pipeline's paths are relative to its file's folder, so a dict's are to the current one.
        with machine as machine_file, _as_file(self.pipeline, os.curdir) as file:
            words = flags({**self.options, **options, "machine": machine_file})
            try:
                return dict(_command.query(command, *words, "--", file, *after))
            except InputError as error:
                if file is self.pipeline:
                    raise
                raise InputError(str(error).removeprefix(f"{file}: ")) from None


class PipelinePlan:
    """What the command printed and drew."""

    def __init__(self, stored: dict[str, Any], svg: str, html: str) -> None:
        self._stored, self._svg, self._html = stored, svg, html
        self.algorithm: str = stored["algorithm"]
        self.makespan: float = stored["makespan"]

    def lower_bound(self) -> float:
        return float(self._stored["lower_bound"])

    def is_optimal(self) -> bool:
        return self.makespan <= self.lower_bound() and not self._stored.get("costs_are_assumed")

    def tasks(self) -> list[tuple[str, str, float, float]]:
        return [(task["name"], task["device"], task["start"], task["end"]) for task in self._stored["tasks"]]

    def cores(self) -> list[int]:
        return [task["cores"] for task in self._stored["tasks"]]

    def json(self) -> str:
        return json.dumps(self._stored)

    def svg(self) -> str:
        return self._svg

    def html(self) -> str:
        return self._html


@contextlib.contextmanager
def _as_file(content: Mapping[str, Any] | FilePath, folder: str | None = None) -> Iterator[FilePath]:
    """A path as it is, or a dict in a temporary file."""
    if not isinstance(content, Mapping):
        yield content
        return
    with tempfile.NamedTemporaryFile("w", dir=folder, prefix=".hetsched-", suffix=".json") as file:
        file.write(to_json(content))
        file.flush()
        yield file.name
