"""Plans the graph in the file it is given, once for each line such as `arrays heft`, and prints seconds and makespan."""

import itertools
import json
import logging
import sys
import time
from collections.abc import Callable
from pathlib import Path

import hetsched
import networkx as nx
import numpy as np
from saga import Network, TaskGraph
from saga.schedulers.heft import HeftScheduler


def contenders(file: Path) -> dict[str, Callable[[str], float]]:
    given = json.loads(file.read_text())
    costs, edges, sizes, devices = given["costs"], given["edges"], given["sizes"], given["devices"]
    arrays = (np.array(costs), np.array(edges), np.array(sizes))
    graph = nx.DiGraph()
    graph.add_nodes_from((str(task), {"cost": cost}) for task, cost in enumerate(costs))
    graph.add_edges_from((str(a), str(b), {"bytes": size}) for (a, b), size in zip(edges, sizes))

    names = [f"d{device}" for device in range(devices)]
    network = Network.create(
        [(name, 1.0) for name in names], [(a, b, 1.0) for a, b in itertools.combinations(names, 2)]
    )

    def saga(_: str) -> float:
        return float(HeftScheduler().schedule(network, TaskGraph.from_nx(graph, "cost", "bytes")).makespan)

    return {
        "arrays": lambda algorithm: (
            hetsched.plan(arrays, devices=devices, bandwidth=1, algorithm=algorithm).makespan
        ),
        "networkx": lambda algorithm: (
            hetsched.plan(graph, devices=devices, bandwidth=1, algorithm=algorithm).makespan
        ),
        "saga": saga,
    }


def main() -> None:
    logging.disable(logging.WARNING)  # SAGA warns of every graph with several sources.
    plan = contenders(Path(sys.argv[1]))
    for line in sys.stdin:
        contender, algorithm = line.split()
        start = time.perf_counter()
        makespan = plan[contender](algorithm)
        print(json.dumps([time.perf_counter() - start, makespan]), flush=True)


if __name__ == "__main__":
    main()
