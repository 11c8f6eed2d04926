"""Plan task graphs for CPUs and GPUs, run pipelines of commands, and place a process on its share of a machine."""

from ._native import VERSION, InputError
from ._pipeline import Pipeline, Run, RunError, TaskResult
from ._placement import Placement, bind
from ._planning import Plan, PlannedTask, check, explain, plan
from ._problem import this_machine
from ._results import results

__version__ = VERSION
__all__ = [
    "InputError",
    "Pipeline",
    "Placement",
    "Plan",
    "PlannedTask",
    "Run",
    "RunError",
    "TaskResult",
    "bind",
    "check",
    "explain",
    "plan",
    "results",
    "this_machine",
]
