"""Building a pipeline of commands, and running it through the `hetsched` command."""

from __future__ import annotations

import functools
import json
import math
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from . import _command, _native
from ._native import InputError
from ._results import results
from ._values import FilePath, flags, to_json

GENERATED = "# Written by hetsched.Pipeline, which replaces this file on each run.\n"
SHOWN_LOG_LINES = 20
SHOWN_LOG_BYTES = 8192


@dataclass(frozen=True)
class TaskResult:
    """What became of one task. Times are seconds from the start of the run."""

    name: str
    status: str
    """`succeeded`, `failed`, `cancelled`, `up_to_date`, `restored` or `not_run`."""
    device: str | None = None
    start: float = 0.0
    end: float = 0.0
    attempts: int = 0
    reason: str | None = None
    """Why it was due."""
    error: str | None = None
    exit_code: int | None = None
    peak_memory: float | None = None
    log: Path | None = None
    gathers: list[dict[str, Any]] = field(default_factory=list)
    """With `gathers=True` in a dry run: each `template` that it gathers, with its `values`."""
    cores: int | None = None
    cpu_seconds: float | None = None


@dataclass(frozen=True)
class Run:
    """The result of `Pipeline.run`. Index it by a task's name."""

    makespan: float
    predicted_makespan: float
    tasks: list[TaskResult] = field(repr=False)
    sbatch: list[str] = field(repr=False)
    """After a dry run for Slurm, what would be submitted."""

    def rows(self) -> list[dict[str, Any]]:
        """The tasks as dicts, for `pandas.DataFrame`."""
        return [asdict(task) for task in self.tasks]

    def __getitem__(self, name: str) -> TaskResult:
        return self._by_name[name]

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def __iter__(self) -> Iterator[TaskResult]:
        return iter(self.tasks)

    @functools.cached_property
    def _by_name(self) -> dict[str, TaskResult]:
        return {task.name: task for task in self.tasks}


class RunError(RuntimeError):
    """A run did not succeed. The message has the task, the cause and the end of its log."""

    task: TaskResult | None = None
    """The first task that failed; `None` if the run itself did."""
    log: Path | None = None
    """That task's log."""
    run: Run | None = None
    """Every task's result, if the run got so far."""


class Pipeline:
    """A pipeline file, built in Python.

    Args:
        file: the TOML file that `run` writes and runs. Paths are relative to its folder, and what is up to date
            is remembered under its name. The default is `SCRIPT.hetsched.toml` in the current folder.
        **keys: the file's top-level keys, such as `params`, `params_files`, `items`, `defaults`, `resources` and `slurm`.
    """

    def __init__(self, file: FilePath | None = None, **keys: Any) -> None:
        script = Path(getattr(sys.modules.get("__main__"), "__file__", None) or "pipeline")
        self.file = Path(f"{script.stem}.hetsched.toml" if file is None else file).absolute()
        if self.file.suffix.lower() != ".toml":
            raise InputError(f"a pipeline's file must end in .toml, unlike {self.file.name}")
        self._keys = _as_written(keys)
        self._tasks: list[dict[str, Any]] = self._keys.pop("tasks", [])

    def task(self, name: str, run: Any = None, **keys: Any) -> str:
        """Adds a task with the keys of a `[[tasks]]` table, and returns its name, for another's `after`."""
        self._tasks.append(_as_written({"name": name, **keys, "run": run}))
        return name

    def save(self, path: FilePath) -> None:
        """Writes the pipeline as `.toml` or `.json`, for `hetsched run`. Its paths are written as they were given."""
        suffix = Path(path).suffix.lower()
        if suffix not in (".toml", ".json"):
            raise InputError(f"cannot write {os.fspath(path)}: its name must end in .toml or .json")
        text = self._toml() if suffix == ".toml" else json.dumps(json.loads(self._json()), indent=2) + "\n"
        Path(path).write_text(text, encoding="utf-8")

    def run(self, *targets: FilePath, dask: Any = None, slurm: bool = False, **options: Any) -> Run:
        """Runs what is not up to date: here, on Dask, or on Slurm.

        Args:
            *targets: only these tasks or outputs, and what they need.
            dask: the address of a Dask scheduler, its scheduler file, or a `distributed.Client`.
            slurm: whether to submit the tasks as batch jobs.
            **options: the other options of `hetsched run`, as in `jobs=4`, `keep_going=True`,
                `set={"quality": 30}`, `params=["more.yaml"]`,
                `cache="/shared/cache"` or `report="run.html"`.

        Raises:
            InputError: if the pipeline or an option is not valid.
            RunError: if a task fails.
        """
        if options.get("detach"):
            raise InputError("`run` waits for its tasks; to detach, `save` the pipeline and use the command")
        if dask is not None:
            address = dask.scheduler.address if hasattr(dask, "scheduler") else dask
            options = {"dask": address, "python": sys.executable, **options}
        if isinstance(options.get("gpus"), (list, tuple)):
            # The last comma tells a list of one from a count.
            options["gpus"] = "".join(f"{gpu}," for gpu in options["gpus"])
        ended = _command.supervise("run", *flags({"slurm": slurm, **options}), "--", self._write(), *targets)
        if ended.status == _command.BAD_INPUT:
            raise InputError(ended.error)
        run = _run(ended.output) if ended.output else None
        if ended.status != 0 or run is None:
            raise _failure(run, ended.error)
        return run

    def results(
        self, *targets: FilePath, sort: str | Sequence[str] = (), all: bool = False
    ) -> list[dict[str, Any]]:
        """The rows of `hetsched.results` for this pipeline's file."""
        return results(self.file, *targets, sort=sort, all=all) if self.file.exists() else []

    def _json(self) -> str:
        """The file's text, once it has passed the command's own reader."""
        text = to_json({**self._keys, "tasks": self._tasks})
        _native.Document.from_json(text)
        return text

    def _toml(self) -> str:
        return _native.json_to_toml(self._json())

    def _write(self) -> Path:
        """Brings `file` up to date, unless someone else wrote it."""
        text = self._toml()
        old = self.file.read_text(encoding="utf-8", errors="replace") if self.file.exists() else GENERATED
        if old.removeprefix(GENERATED) == text:
            return self.file
        if not old.startswith(GENERATED):
            raise InputError(
                f"will not overwrite {self.file}, which no run wrote; give the Pipeline another file"
            )
        self.file.parent.mkdir(parents=True, exist_ok=True)
        # Another process may be reading it.
        draft = self.file.with_name(f".{self.file.name}.{os.getpid()}")
        draft.write_text(GENERATED + text, encoding="utf-8")
        draft.replace(self.file)
        return self.file


def _as_written(keys: Mapping[str, Any]) -> dict[str, Any]:
    """A copy in plain values, so that generators are read once and later changes to a list do not count."""
    written: dict[str, Any] = {}
    for key, value in keys.items():
        if key == "defaults" and isinstance(value, Mapping):
            written[key] = _as_written(value)
        elif key in ("params", "when") and value is not None:
            # A parameter or a field is text, and `1e-05` must read as it does in an f-string.
            written[key] = json.loads(to_json(value), parse_float=str)
        elif key in ("items", "each") and value is not None:
            written[key] = _with_empty_cells(json.loads(to_json(_with_short_ranges(value)), parse_float=str))
        elif value is not None:
            written[key] = json.loads(to_json(value))
    return written


def _with_empty_cells(items: object) -> object:
    """Writes `None`, and the NaN that pandas reads an empty cell as, as an empty cell."""
    if isinstance(items, dict):
        return {key: _with_empty_cells(value) for key, value in items.items()}
    if isinstance(items, list):
        return [_with_empty_cells(value) for value in items]
    return "" if items is None or (isinstance(items, float) and math.isnan(items)) else items


def _with_short_ranges(items: object) -> object:
    """Writes a `range` of items by its ends. `where` takes only lists."""
    if isinstance(items, range) and items and items.step > 0:
        return {"from": items[0], "to": items[-1], "step": items.step}
    if isinstance(items, Mapping):
        return {key: value if key == "where" else _with_short_ranges(value) for key, value in items.items()}
    return items


def _run(output: dict[str, Any]) -> Run:
    known = [key.name for key in fields(TaskResult)]
    tasks = []
    for task in output["tasks"]:
        values = {key: task[key] for key in known if key in task}
        if task.get("log"):
            values["log"] = Path(task["log"])
        tasks.append(TaskResult(**values))
    return Run(output["makespan"], output["predicted_makespan"], tasks, output.get("sbatch", []))


def _failure(run: Run | None, otherwise: str) -> RunError:
    failed = [task for task in run.tasks if task.status == "failed"] if run else []
    first = min(failed, key=lambda task: task.end, default=None)
    if first is None:
        error = RunError(otherwise)
    else:
        others = f" ({len(failed) - 1} more failed too)" if len(failed) > 1 else ""
        error = RunError(f"task `{first.name}` failed: {first.error}{others}{_end_of_log(first.log)}")
        error.task, error.log = first, first.log
    error.run = run
    return error


def _end_of_log(log: Path | None) -> str:
    if log is None or not log.is_file():
        return ""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - SHOWN_LOG_BYTES))
        lines = file.read().decode(errors="replace").splitlines()[-SHOWN_LOG_LINES:]
    return f"\nlog: {log}" + "".join(f"\n  | {line}" for line in lines)
