"""Submits commands to Dask directly: direct.py SCHEDULER_FILE map|graph|priorities TASKS_FILE."""

import json
import subprocess
import sys
from functools import partial
from typing import Any

import distributed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer


def run(command: str, cwd: str, *_after: None) -> None:
    subprocess.run(command, shell=True, cwd=cwd, check=True)


def main(scheduler_file: str, way: str, tasks_file: str) -> None:
    with open(tasks_file, encoding="utf-8") as file:
        work = json.load(file)
    tasks, cwd = work["tasks"], work["cwd"]
    connect: Any = distributed.Client
    with connect(scheduler_file=scheduler_file) as client:
        if way == "map":
            start = partial(subprocess.check_call, cwd=cwd)
            client.gather(client.map(start, [task["run"] for task in tasks], pure=False))
        else:
            graph = {task["name"]: (partial(run, task["run"], cwd), *task["after"]) for task in tasks}
            ranks = {task["name"]: task["rank"] for task in tasks}
            # One graph in one call. Each task's priority travels as an annotation of its layer.
            annotations = {"priority": ranks.get} if way == "priorities" else None
            layer = MaterializedLayer(graph, annotations=annotations)
            client.get(HighLevelGraph({"all": layer}, {"all": set()}), list(graph))


if __name__ == "__main__":
    main(*sys.argv[1:])
