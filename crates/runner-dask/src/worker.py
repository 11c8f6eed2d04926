"""The end of the transport that is inside a Dask worker.

It is sent as text, and becomes a module with a name unique to the run, so that workers need nothing
installed and no function is ever pickled. It passes assignments to `hetsched dask-worker`, which
supervises their commands, and holds a Dask task open for each so that Dask books its resources.
"""

from __future__ import annotations

import contextlib
import json
import os
import queue
import shutil
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from typing import Any

import dask.config
import distributed

Json = dict[str, Any]

WATCH_SECONDS = 0.1
GREETING_SECONDS = 20
FAREWELL_SECONDS = 5
BACKLOG = 16
# What a nanny sets for its worker's sake, unless the user has. The thread counts would override the
# command's own OMP_NUM_THREADS, and the threshold makes malloc return to the kernel all the time.
NANNY_VARIABLES = {
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_TRIM_THRESHOLD_": "65536",
    "PYTHONHASHSEED": "6640",
}


class Supervisor:
    """A running `hetsched dask-worker`. It kills its commands when its input ends, as it does if we die."""

    def __init__(self, program: str, subcommand: str, greeting: str) -> None:
        self.program = program
        self.process = subprocess.Popen(
            [program, subcommand],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=users_environment(),
            start_new_session=True,
        )
        assert self.process.stdin and self.process.stdout
        self.input = self.process.stdin
        self.output = self.process.stdout
        self.listeners: dict[int, queue.SimpleQueue[Json]] = {}
        self.is_gone = False
        timer = threading.Timer(GREETING_SECONDS, self.process.kill)
        timer.start()
        answer = self.output.readline().decode(errors="replace").strip()
        timer.cancel()
        if answer != greeting:
            self.close()
            raise OSError(f"`{program}` does not answer as {greeting}")
        threading.Thread(target=self.listen, daemon=True).start()

    def send(self, request: Json) -> None:
        # If it has gone, the end of its output says so.
        with contextlib.suppress(OSError, ValueError):
            self.input.write(json.dumps(request).encode() + b"\n")
            self.input.flush()

    def listen(self) -> None:
        with contextlib.suppress(ValueError):
            for report in map(json.loads, self.output):
                self.listeners[report["id"]].put(report)
        self.is_gone = True
        self.process.wait()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.input.close()
        try:
            self.process.wait(FAREWELL_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()


class Run:
    """The assignments of one run in one process, which may hold several workers."""

    def __init__(self, subcommand: str, greeting: str) -> None:
        self.subcommand = subcommand
        self.greeting = greeting
        self.lock = threading.RLock()
        self.supervisor: Supervisor | None = None
        # An assignment is claimed once: to start it, or to see that it never starts.
        self.claimed: set[int] = set()
        self.unreported: defaultdict[Any, list[Json]] = defaultdict(list)
        self.closed = threading.Event()
        self.cleanup = contextlib.ExitStack()
        threading.Thread(target=self.flush_often, daemon=True).start()

    def find_program(self, programs: list[str]) -> str | None:
        """Starts the first of these that is the run's own hetsched, or says why the last is not."""
        cause = None
        with self.lock:
            for program in programs:
                try:
                    self.supervisor = self.supervisor or self.start_supervisor(program)
                    return None
                except OSError as error:
                    cause = str(error)
        return cause

    def start_supervisor(self, program: str) -> Supervisor:
        try:
            return Supervisor(program, self.subcommand, self.greeting)
        except PermissionError:
            # The shared folder may be mounted with `noexec`.
            copy = os.path.join(self.cleanup.enter_context(tempfile.TemporaryDirectory()), "hetsched")
            os.chmod(shutil.copyfile(program, copy), 0o700)
            return Supervisor(copy, self.subcommand, self.greeting)

    def execute(self, text: str) -> None:
        """The Dask task. Its result goes back as an event, which saves fetching it."""
        worker = distributed.get_worker()
        key = worker.get_current_task()
        assignment = json.loads(text)
        number = assignment["id"]
        with self.lock:
            if self.closed.is_set() or number in self.claimed:
                return
            self.claimed.add(number)
            assert self.supervisor
            if self.supervisor.is_gone:
                self.supervisor = self.start_supervisor(self.supervisor.program)
            supervisor = self.supervisor
            supervisor.listeners[number] = queue.SimpleQueue()
            supervisor.send({"start": {"id": number, "order": assignment["order"]}})
        if not assignment["holds_core"]:
            distributed.secede()  # type: ignore[no-untyped-call, unused-ignore]
        ended = self.await_end(worker, key, supervisor, number)
        del supervisor.listeners[number]
        if is_abandoned(worker, key):
            ended = {"id": number, "exit": {"lost": "its worker gave it up"}}
        self.report(worker, ended)

    def await_end(self, worker: Any, key: object, supervisor: Supervisor, number: int) -> Json:
        start = time.monotonic()
        has_begun = False
        while True:
            was_gone = supervisor.is_gone
            with contextlib.suppress(queue.Empty):
                report = supervisor.listeners[number].get(timeout=WATCH_SECONDS)
                if "exit" in report:
                    return {**report, "at": time.monotonic()}
                worker.log_event(__name__, {"warning": report["warning"]})
                continue
            if was_gone:
                return {"id": number, "exit": {"lost": "its supervisor on the worker was killed"}}
            if is_abandoned(worker, key):
                self.stop([number], "kill")
            elif not has_begun:
                has_begun = True
                worker.log_event(__name__, {"began": {"id": number, "age": time.monotonic() - start}})

    def report(self, worker: Any, ended: Json) -> None:
        """Tells of an assignment's end. A worker with a backlog saves up successes, to send as one event."""
        with self.lock:
            self.unreported[worker].append(ended)
        if ended["exit"] != {"code": 0} or len(worker.state.ready) + len(worker.state.constrained) < BACKLOG:
            self.flush()

    def flush(self) -> None:
        with self.lock:
            while self.unreported:
                worker, ended = self.unreported.popitem()
                worker.log_event(__name__, {"ended": ended})

    def flush_often(self) -> None:
        while not self.closed.wait(WATCH_SECONDS):
            self.flush()

    def stop(self, ids: list[int], how: str) -> list[int]:
        """Passes the request on, and returns the assignments that now will never start."""
        with self.lock:
            unstarted = [number for number in ids if number not in self.claimed]
            self.claimed.update(ids)
            if self.supervisor:
                for number in ids:
                    self.supervisor.send({"stop": {"id": number, "how": how}})
        return unstarted

    def close(self) -> None:
        """Has what is left killed."""
        with self.lock:
            self.closed.set()
            if self.supervisor:
                self.supervisor.close()
            self.cleanup.close()


def is_abandoned(worker: Any, key: object) -> bool:
    """Whether the worker is closing, or the scheduler has lost the client that wanted the task."""
    task = worker.state.tasks.get(key)
    is_closing = worker.status.name in ("closing", "closed", "failed")
    return is_closing or task is None or task.state == "cancelled"


def users_environment() -> dict[str, str]:
    """The worker's environment, less what its nanny has added."""
    configured = dask.config.get("distributed.nanny.pre-spawn-environ", None) or {}
    added = {name: str(configured.get(name, value)) for name, value in NANNY_VARIABLES.items()}
    return {name: value for name, value in os.environ.items() if added.get(name) != value}


def query_cards(sizes: str) -> list[list[str | float]]:
    """For each card that `nvidia-smi` lists, its UUID and then these sizes in bytes."""
    cards: list[list[str | float]] = []
    with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
        query = ["nvidia-smi", f"--query-gpu=uuid,{sizes}", "--format=csv,noheader,nounits"]
        for line in subprocess.check_output(query, text=True, timeout=10).splitlines():
            name, *mebibytes = line.split(",")
            cards.append([name, *(float(size) * 2**20 for size in mebibytes)])
    return cards


def find_gpus() -> Json:
    """What this worker may use, and what `nvidia-smi` lists."""
    cards = query_cards("memory.total")
    in_bus_order = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    return {"visible": os.environ.get("CUDA_VISIBLE_DEVICES"), "in_bus_order": in_bus_order, "cards": cards}
