"""A graph in any of its forms, on its machine."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Union

from . import _command
from ._native import Document, InputError, Machine, Problem
from ._pipeline import Pipeline
from ._planners import GraphPlanner, PipelinePlanner
from ._values import FilePath, seconds, to_json, warn, whole_number

MOST_DEVICES = 4096
UNTITLED = "graph"
GRAPH_KEYS = ("cost", "cores", "memory", "resident", "type")


class DiGraph(Protocol):
    """What is used of a networkx graph."""

    @property
    def nodes(self) -> Any: ...
    @property
    def edges(self) -> Any: ...
    def is_directed(self) -> bool: ...


GraphLike = Union[DiGraph, Mapping[str, Any], FilePath, tuple[Any, ...], Pipeline]
MachineLike = Union[Mapping[str, Any], FilePath]


def this_machine() -> dict[str, Any]:
    """The CPUs and GPUs that this process may use, as a machine file: pass it, changed or not, as `machine`."""
    with tempfile.TemporaryDirectory() as folder:
        empty = Path(folder, "empty.json")
        empty.write_text('{"tasks": []}')
        problem = _command.query("convert", empty)
    return {key: value for key, value in problem.items() if key not in ("tasks", "edges")}


@dataclass
class Options:
    """The arguments that say how to read a graph and which machine it is for."""

    machine: MachineLike | None = None
    devices: int | None = None
    bandwidth: float | str | None = None
    format: str | None = None
    cost: float | str | None = None

    def __post_init__(self) -> None:
        if self.machine is not None and self.devices is not None:
            raise InputError("give `machine` or `devices`, but not both")
        if self.machine is not None and not isinstance(self.machine, (Mapping, str, os.PathLike)):
            raise InputError(f"`machine` must be a dict or a path, not {type(self.machine).__name__}")

    def planner(self, graph: GraphLike) -> GraphPlanner | PipelinePlanner:
        if isinstance(graph, Pipeline):
            return self._for_pipeline(graph._write())
        if isinstance(graph, (str, os.PathLike)):
            document = Document.read(graph, self.format)
            if document.is_pipeline:
                return self._for_pipeline(graph)
            return GraphPlanner(self._place(document, f"{os.fspath(graph)}: "), Path(graph).name)
        if isinstance(graph, Mapping):
            document = Document.from_json(to_json(graph))
            if document.is_pipeline:
                return self._for_pipeline(graph)
            return GraphPlanner(self._place(document), UNTITLED)
        if isinstance(graph, tuple):
            return GraphPlanner(self._from_arrays(graph), UNTITLED)
        if hasattr(graph, "is_directed"):
            return GraphPlanner(self._from_networkx(graph), UNTITLED)
        forms = "a networkx DiGraph, a dict, a path, a Pipeline or a tuple of arrays (costs, edges)"
        raise InputError(f"a graph must be {forms}, not {type(graph).__name__}")

    def _for_pipeline(self, pipeline: Mapping[str, Any] | FilePath) -> PipelinePlanner:
        options = {name: getattr(self, name) for name in ("devices", "bandwidth", "format", "cost")}
        return PipelinePlanner(pipeline, self.machine, options)

    def _chosen_machine(self, document: Document | None) -> Machine | None:
        """The machine that the arguments or the graph describe, if any."""
        if self.bandwidth is not None and self.devices is None:
            raise InputError("`bandwidth` joins the CPUs of `devices`, which is not given")
        if self.machine is not None:
            return _machine(self.machine)
        if self.devices is None:
            return document.machine() if document else None
        count = whole_number("devices", self.devices, 1, MOST_DEVICES)
        if self.bandwidth is not None:
            return Machine.identical(count, str(self.bandwidth))
        machine = Machine.identical(count, None)
        return document.with_own_network(machine) if document else machine

    def _place(self, document: Document, source: str = "") -> Problem:
        if self.cost is not None:
            document.assume_costs(seconds(self.cost))
        if document.warning:
            warn(source + document.warning.replace("`--cost`", "`cost`"))
        return document.place(
            self._chosen_machine(document) or document.with_own_network(_machine(this_machine()))
        )

    def _from_networkx(self, graph: DiGraph) -> Problem:
        if not graph.is_directed():
            raise InputError("this graph is undirected; tasks need a DiGraph")
        tasks = [
            {"name": str(node), **{key: data[key] for key in GRAPH_KEYS if key in data}}
            for node, data in graph.nodes(data=True)
        ]
        edges = [
            {"from": str(source), "to": str(target), "bytes": size}
            for source, target, size in graph.edges(data="bytes", default=0)
        ]
        document = Document.from_json(to_json({"tasks": tasks, "edges": edges}))
        if tasks and self.cost is None and not any("cost" in task for task in tasks):
            warn("no node has a `cost`, so each takes 1 s")
            document.assume_costs(1)
        return self._place(document)

    def _from_arrays(self, arrays: tuple[Any, ...]) -> Problem:
        import numpy

        if len(arrays) not in (2, 3):
            raise InputError("arrays come as (costs, edges) or (costs, edges, bytes)")
        try:
            costs, edges = numpy.asarray(arrays[0], dtype=numpy.float64), numpy.asarray(arrays[1])
            sizes = numpy.asarray(arrays[2] if len(arrays) == 3 else (), dtype=numpy.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"costs, edges and bytes must be arrays of numbers: {error}") from None
        if costs.ndim not in (1, 2):
            raise InputError(f"costs must have the shape (tasks,) or (tasks, devices), not {costs.shape}")
        if edges.size and (edges.shape[1:] != (2,) or edges.dtype.kind not in "iu"):
            raise InputError(
                f"edges must be integers of shape (edges, 2), not {edges.dtype} of shape {edges.shape}"
            )
        if len(arrays) == 3 and sizes.shape != (edges.size // 2,):
            raise InputError(
                f"bytes must have the shape ({edges.size // 2},), like the edges, not {sizes.shape}"
            )
        if self.cost is not None:
            raise InputError("`cost` is only for a graph with no costs")

        by_device = costs.ndim == 2
        implied = by_device and self.machine is None and self.devices is None
        options = Options(devices=costs.shape[1], bandwidth=self.bandwidth) if implied else self
        machine = options._chosen_machine(None) or _machine(this_machine())
        if by_device and costs.shape[1] != machine.device_count:
            raise InputError(
                f"costs has {costs.shape[1]} columns, and there are {machine.device_count} devices"
            )
        edge_bytes = edges.astype(numpy.int64, copy=False).tobytes()
        return Problem.from_arrays(machine, costs.tobytes(), by_device, edge_bytes, sizes.tobytes())


def _machine(machine: MachineLike) -> Machine:
    if isinstance(machine, (str, os.PathLike)):
        return Machine.read(machine)
    listed = Document.from_json(to_json(machine)).machine()
    if listed is None:
        raise InputError("`machine` lists no `devices`")
    return listed
