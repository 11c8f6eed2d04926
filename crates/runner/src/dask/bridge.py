"""The bridge between hetsched and a Dask cluster.

This file runs in two places. Beside hetsched, `main` turns lines of JSON into calls on a Dask
client and back; `protocol.rs` describes the lines. On each worker it is a module with a name unique
to the run, sent as text, so that workers need nothing installed and no function is ever pickled.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
import uuid
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NoReturn

try:
    import dask.config
    import distributed
    import psutil  # type: ignore[import-untyped, unused-ignore]
except ImportError as error:
    sys.exit(f"{error}; install Dask with `{sys.executable} -m pip install distributed`")

Json = dict[str, Any]

# On a worker.

WATCH_SECONDS = 0.1
BACKLOG = 16
# How long what a command leaves running may go on, before SIGTERM and again before SIGKILL.
LINGER_SECONDS = 1.0
LONGEST_ARGUMENT = (128 << 10) - 1
# What a nanny sets for its worker's sake, unless the user has. The thread counts would override the
# command's own OMP_NUM_THREADS, and the threshold makes malloc return to the kernel all the time.
NANNY_VARIABLES = {
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_TRIM_THRESHOLD_": "65536",
    "PYTHONHASHSEED": "6640",
}
# How a command ends when it, or a child of its shell, gets SIGKILL.
KILLED = (-9, 128 + 9)
MARK = "HETSCHED_START"
# Kills the process groups that are still listed when the worker's end of its pipe closes. A worker
# may die between starting a command and listing it, so the mark that the next command would have in
# its environment is looked for too, for long enough that one caught before its exec shows it.
WATCHDOG = """
import contextlib, glob, os, sys, time
groups, starts = set(), 0
for verb, group in map(str.split, sys.stdin):
    starts += verb == "start"
    (groups.discard if verb == "forget" else groups.add)(int(group))
for group in groups:
    with contextlib.suppress(OSError):
        os.killpg(group, 9)
mark = f"{sys.argv[1]}{starts}".encode()
for _ in range(20):
    for path in glob.glob("/proc/[0-9]*/environ"):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if mark in file.read().split(bytes(1)):
                os.killpg(os.getpgid(int(path.split("/")[2])), 9)
    time.sleep(0.05)
"""


@dataclass
class Command:
    """A running command, with every process that it starts."""

    id: int
    worker: Any
    key: object
    pid: int
    start: float
    groups: set[int] = field(default_factory=set)
    largest_sample: int = 0
    sampled_at: float = 0.0

    def send(self, number: int) -> bool:
        """Signals its process groups, and tells whether any is left."""
        found = False
        for group in list(self.groups):
            with contextlib.suppress(OSError):
                os.killpg(group, number)
                found = True
        return found

    def is_abandoned(self) -> bool:
        """Whether the worker is closing, or the scheduler has lost the client that wanted it."""
        task = self.worker.state.tasks.get(self.key)
        closing = self.worker.status.name in ("closing", "closed", "failed")
        return closing or task is None or task.state == "cancelled"


class Supervisor:
    """The commands of one run in one process, which may hold several workers."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.running: dict[int, Command] = {}
        # An assignment is claimed once: to start it, or to see that it never starts.
        self.claimed: set[int] = set()
        self.closed = False
        self.explained_kills = 0
        self.unreported: defaultdict[Any, list[Json]] = defaultdict(list)
        self.environment = users_environment()
        self.mark, self.starts = f"{uuid.uuid4().hex}-", 0
        watchdog = [sys.executable, "-I", "-S", "-c", WATCHDOG, f"{MARK}={self.mark}"]
        self.watchdog = subprocess.Popen(watchdog, stdin=subprocess.PIPE, start_new_session=True)
        threading.Thread(target=self.watch, daemon=True).start()

    def execute(self, text: str) -> None:
        """The Dask task. Its result goes back as an event, which saves fetching it."""
        worker, assignment = distributed.get_worker(), json.loads(text)
        number = assignment["id"]
        with self.lock:
            if self.closed or number in self.claimed:
                return
            self.claimed.add(number)
            start, kills_at_start = time.monotonic(), count_memory_kills()
            try:
                process = spawn(assignment, {**self.environment, MARK: f"{self.mark}{self.starts}"})
            except (OSError, ValueError) as error:
                self.report(worker, {"id": number, "exit": {"error": str(error)}})
                return
            command = Command(number, worker, worker.get_current_task(), process.pid, start, {process.pid})
            self.running[number] = command
            self.starts += 1
            self.tell_watchdog("start", process.pid)
        if not assignment["holds_core"]:
            distributed.secede()  # type: ignore[no-untyped-call, unused-ignore]
        _, status, usage = os.wait4(process.pid, 0)
        code = process.returncode = os.waitstatus_to_exitcode(status)
        for request in (signal.SIGTERM, signal.SIGKILL):
            deadline = time.monotonic() + LINGER_SECONDS
            while command.send(0) and time.monotonic() < deadline:
                time.sleep(0.01)
            command.send(request)
        with self.lock:
            del self.running[number]
            for group in command.groups:
                self.tell_watchdog("forget", group)
        # A child shares the worker's memory until it execs, and the kernel counts that as its own.
        inherited = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss + 1024
        peak = max(command.largest_sample, usage.ru_maxrss * 1024 if usage.ru_maxrss > inherited else 0)
        how: Json | str = {"code": code} if code >= 0 else {"signal": -code}
        if code in KILLED and self.explain_kill(kills_at_start):
            how = "out_of_memory"
        if command.is_abandoned():
            how = {"lost": "its worker gave it up"}
        ended = {"id": number, "exit": how, "ran": [start, time.monotonic()], "peak_memory": peak or None}
        self.report(worker, ended)

    def explain_kill(self, kills_at_start: int) -> bool:
        """Whether the kernel has since killed for memory, more often than other commands account for."""
        with self.lock:
            known = max(self.explained_kills, kills_at_start)
            if count_memory_kills() <= known:
                return False
            self.explained_kills = known + 1
            return True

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

    def track(self, command: Command, group: int) -> None:
        if group not in command.groups:
            command.groups.add(group)
            self.tell_watchdog("add", group)

    def tell_watchdog(self, verb: str, group: int) -> None:
        if self.watchdog.stdin and not self.closed:
            os.write(self.watchdog.stdin.fileno(), f"{verb} {group}\n".encode())

    def sample(self, command: Command) -> None:
        """Adds up its memory, and notes the groups that programs such as `timeout` have made."""
        total, family = 0, []
        with contextlib.suppress(psutil.Error):
            leader = psutil.Process(command.pid)
            family = [leader, *leader.children(recursive=True)]
        for process in family:
            with self.lock, contextlib.suppress(psutil.Error, OSError):
                memory = process.memory_info()
                total += memory.rss - memory.shared
                # One that has left the session is a daemon, such as a compiler cache.
                if command.id in self.running and os.getsid(process.pid) == command.pid:
                    self.track(command, os.getpgid(process.pid))
        command.largest_sample = max(command.largest_sample, total)

    def watch(self) -> None:
        while not self.closed:
            time.sleep(WATCH_SECONDS)
            self.flush()
            for command in list(self.running.values()):
                age = time.monotonic() - command.start
                if command.is_abandoned():
                    self.stop([command.id], signal.SIGKILL)
                elif age > max(WATCH_SECONDS, min(2 * command.sampled_at, command.sampled_at + 2)):
                    if not command.sampled_at:
                        command.worker.log_event(__name__, {"began": {"id": command.id, "age": age}})
                    command.sampled_at = age
                    self.sample(command)

    def stop(self, ids: list[int], signal_number: int) -> list[int]:
        """Signals the assignments that are running, and returns those that now will never start."""
        with self.lock:
            unstarted = [number for number in ids if number not in self.claimed]
            self.claimed.update(ids)
            commands = [self.running[number] for number in ids if signal_number and number in self.running]
        for command in commands:
            self.sample(command)
            command.send(signal_number)
            # A suspended process acts on SIGTERM only once it continues.
            command.send(signal.SIGCONT)
        return unstarted

    def close(self) -> None:
        """Kills what is left, and ends the watchdog."""
        with self.lock:
            self.closed = True
            self.stop(list(self.running), signal.SIGKILL)
            self.watchdog.kill()
            self.watchdog.communicate()


def count_memory_kills() -> int:
    with contextlib.suppress(OSError, IndexError), open("/proc/vmstat") as file:
        return int(file.read().split("oom_kill ")[1].split()[0])
    return 0


def users_environment() -> dict[str, str]:
    """The worker's environment, less what its nanny has added."""
    configured = dask.config.get("distributed.nanny.pre-spawn-environ", None) or {}
    added = {name: str(configured.get(name, value)) for name, value in NANNY_VARIABLES.items()}
    return {name: value for name, value in os.environ.items() if added.get(name) != value}


def spawn(assignment: Json, environment: dict[str, str]) -> subprocess.Popen[bytes]:
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | (os.O_TRUNC if assignment["attempt"] == 1 else 0)
        log = os.open(assignment["log"], flags, 0o666)
    except OSError as error:
        cause = f"cannot write {assignment['log']}: {error.strerror}"
        raise OSError(f"{cause}; every worker must see the pipeline's folder at this path") from None
    args = assignment["command"]
    try:
        if isinstance(args, str) and len(args.encode()) > LONGEST_ARGUMENT:
            script = os.path.splitext(assignment["log"])[0] + ".sh"
            with open(script, "wb") as file:
                file.write(args.encode())
            args = ["/bin/sh", script]
        return subprocess.Popen(
            args,
            shell=isinstance(args, str),
            cwd=assignment["cwd"],
            env={**environment, "PWD": assignment["cwd"], **dict(assignment["env"])},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    except OSError as error:
        action = (
            f"enter {assignment['cwd']}" if error.filename == assignment["cwd"] else f"run `{error.filename}`"
        )
        raise OSError(f"cannot {action}: {error.strerror}") from None
    finally:
        os.close(log)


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


# Beside hetsched.

OLDEST_DASK = (2023, 5)
CONNECT_SECONDS = 5
ANSWER_SECONDS = 60
STOP_SECONDS = 10
POLL_SECONDS = 0.25
# Only the long list of workers says which are paused. Fetching it takes at most this share of the time.
LISTING_SHARE = 0.01
# A closed client raises RuntimeError, and until Python 3.11 asyncio's timeout is no OSError.
NO_ANSWER = (OSError, RuntimeError, asyncio.TimeoutError)
SIGNALS = {"withdraw": 0, "ask": 15, "kill": 9}
INSTALL = """
import sys, types
if name not in sys.modules:
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, "bridge.py", "exec"), vars(module))
    module.supervisor = module.Supervisor()
"""
UNINSTALL = """
import sys
if module := sys.modules.pop(name, None):
    module.supervisor.close()
"""


class Bridge:
    """One run's view of the cluster."""

    def __init__(self, client: Any, source: str) -> None:
        self.client = client
        self.source = source
        self.name = f"hetsched_{uuid.uuid4().hex}"
        self.module = f"__import__('sys').modules['{self.name}']"
        self.workers: dict[str, Json] = {}
        # For each assignment that is not over, its worker and the future that keeps it wanted.
        self.underway: dict[int, tuple[str, Any]] = {}
        self.next_listing = 0.0
        self.stopping: set[asyncio.Task[None]] = set()
        self.reading: asyncio.Task[None] | None = None
        client.subscribe_topic(self.name, self.on_event)

    async def call(self, expression: str, workers: list[str], seconds: float, is_slow: bool = False) -> Json:
        """The value of an expression in the module on each worker, or the exception in its place."""
        # On a thread, so that a slow program does not hold up the worker's event loop.
        call = [asyncio.to_thread] * is_slow + [eval, f"{self.module}.{expression}", {}]
        request = self.client.run(*call, workers=workers, on_error="return")
        try:
            return dict(await asyncio.wait_for(request, seconds))
        except NO_ANSWER:
            return dict.fromkeys(workers, OSError("no answer"))

    def on_event(self, event: tuple[float, Json]) -> None:
        for ended in event[1].get("ended", ()):
            self.end(ended["id"], ended["exit"], ran=ended.get("ran"), peak_memory=ended.get("peak_memory"))
        if began := event[1].get("began"):
            say({"began": began})

    def end(self, number: int, how: object, **measured: object) -> None:
        if self.underway.pop(number, None):
            say({"ended": {"id": number, "exit": how, **measured}})

    def start(self, assignments: list[Json]) -> None:
        # One graph for many assignments costs the scheduler far less than one each.
        batches: defaultdict[tuple[str, str], list[Json]] = defaultdict(list)
        for assignment in assignments:
            if assignment["worker"] in self.workers:
                batches[assignment["worker"], str(assignment["resources"])].append(assignment)
        for (worker, _), batch in batches.items():
            # Not `allow_other_workers`: Dask would then ignore the resources too, and start a
            # lost command again on top of its half-written outputs. hetsched moves it instead.
            futures = self.client.map(
                eval,
                [f"{self.module}.supervisor.execute({json.dumps(assignment)!r})" for assignment in batch],
                key=[f"{self.name}-{assignment['id']}" for assignment in batch],
                workers=[worker],
                resources=batch[0]["resources"],
                priority=max(assignment["priority"] for assignment in batch),
            )
            self.underway.update(
                (assignment["id"], (worker, future)) for assignment, future in zip(batch, futures)
            )

    async def stop(self, worker: str, ids: list[int], how: str) -> None:
        answer = (await self.call(f"supervisor.stop({ids}, {SIGNALS[how]})", [worker], STOP_SECONDS))[worker]
        if not isinstance(answer, Exception):
            for number in answer:
                self.end(number, "withdrawn")
        elif how == "kill":
            for number in ids:
                self.end(number, {"lost": f"its worker could not be told to stop it: {answer}"})

    async def read_cards(self, workers: list[str]) -> None:
        if workers:
            expression = "query_cards('memory.used,memory.free')"
            answers = await self.call(expression, workers, ANSWER_SECONDS, is_slow=True)
            listed = (cards for cards in answers.values() if isinstance(cards, list))
            say({"card_memory": [card for cards in listed for card in cards]})

    def on_requests(self, requests: list[Json]) -> None:
        if any("read_cards" in request for request in requests) and (not self.reading or self.reading.done()):
            with_cards = [
                address for address, w in self.workers.items() if (w.get("gpus") or {}).get("cards")
            ]
            self.reading = asyncio.create_task(self.read_cards(with_cards))
        self.start([request["start"] for request in requests if "start" in request])
        stops: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for stop in (request["stop"] for request in requests if "stop" in request):
            if stop["id"] in self.underway:
                stops[self.underway[stop["id"]][0], stop["how"]].append(stop["id"])
        for (worker, how), ids in stops.items():
            task = asyncio.create_task(self.stop(worker, ids, how))
            self.stopping.add(task)
            task.add_done_callback(self.stopping.discard)

    async def list_workers(self) -> Json:
        start = time.monotonic()
        listed: Json = (await asyncio.wait_for(self.client.scheduler.identity(), ANSWER_SECONDS))["workers"]
        self.next_listing = start + (time.monotonic() - start) / LISTING_SHARE
        return listed

    async def note_pauses(self) -> bool:
        """Marks the workers that start no tasks for now, and tells whether that has changed."""
        changed = False
        for address, listed in (await self.list_workers()).items():
            if address in self.workers and self.workers[address]["paused"] != is_paused(listed):
                self.workers[address]["paused"] = is_paused(listed)
                changed = True
        return changed

    async def welcome(self, addresses: set[str]) -> None:
        listed = await self.list_workers()
        new = [address for address in listed if address in addresses]
        names = {"name": self.name, "source": self.source}
        failures = await self.client.run(exec, INSTALL, names, workers=new, on_error="return") if new else {}
        with_gpus = [address for address in new if listed[address]["resources"].get("GPU")]
        gpus = await self.call("find_gpus()", with_gpus, ANSWER_SECONDS) if with_gpus else {}
        await self.read_cards(with_gpus)
        for address in new:
            worker = {key: listed[address][key] for key in ("host", "nthreads", "memory_limit", "resources")}
            worker |= {"address": address, "name": str(listed[address]["name"])}
            worker["paused"] = is_paused(listed[address])
            failure = failures.get(address) or gpus.get(address)
            worker |= {"failure": repr(failure)} if isinstance(failure, Exception) else {"gpus": failure}
            self.workers[address] = worker

    async def follow(self) -> None:
        """Reports the workers whenever they change, and the assignments that Dask has lost."""
        reported = None
        while True:
            present = set(await asyncio.wait_for(self.client.nthreads(), ANSWER_SECONDS))
            if self.client.status != "running":
                raise OSError("the connection was closed")
            self.workers = {address: w for address, w in self.workers.items() if address in present}
            for number, (worker, future) in list(self.underway.items()):
                if worker not in present:
                    self.end(number, {"lost": "its worker has left the cluster"})
                elif future.status == "cancelled":
                    self.end(number, {"lost": "Dask has cancelled it"})
            if reported and not reported <= present:
                say({"workers": list(self.workers.values())})
                reported = set(self.workers)
            if new := present - self.workers.keys():
                await self.welcome(new)
            pauses_changed = time.monotonic() >= self.next_listing and await self.note_pauses()
            if pauses_changed or reported != set(self.workers):
                say({"workers": list(self.workers.values())})
                reported = set(self.workers)
            for number, (_, future) in list(self.underway.items()):
                if future.status == "error":
                    cause = await future.exception()
                    lost = isinstance(cause, distributed.KilledWorker)
                    self.end(number, {"lost" if lost else "error": f"Dask reports {cause!r}"})
            await asyncio.sleep(POLL_SECONDS)

    async def serve(self) -> None:
        """Takes requests until hetsched closes the pipe or dies, then leaves nothing behind."""
        reader, rest = asyncio.StreamReader(), b""
        loop = asyncio.get_running_loop()
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
        while chunk := await reader.read(1 << 20):
            *lines, rest = (rest + chunk).split(b"\n")
            self.on_requests([json.loads(line) for line in lines])
        if self.workers:
            closing = self.client.run(exec, UNINSTALL, {"name": self.name}, on_error="ignore")
            with contextlib.suppress(*NO_ANSWER):
                await asyncio.wait_for(closing, STOP_SECONDS)


def is_paused(worker: Json) -> bool:
    return worker["status"] in ("paused", "closing_gracefully")


def say(message: Json) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(1, json.dumps(message).encode() + b"\n")


def fail(message: str) -> NoReturn:
    say({"failed": message})
    os._exit(1)


async def run(address: str, source: str) -> None:
    where = {"scheduler_file": address} if os.path.isfile(address) else {"address": address}
    connect: Any = distributed.Client
    try:
        client = connect(**where, asynchronous=True, timeout=CONNECT_SECONDS, name="hetsched")
        await asyncio.wait_for(client, CONNECT_SECONDS + 1)
    except Exception as error:  # noqa: BLE001 - a bad address, file or certificate can raise anything
        cause = str(error.__cause__ or error) or f"no answer in {CONNECT_SECONDS} s"
        fail(f"cannot reach a Dask scheduler at {address}: {cause}")
    bridge = Bridge(client, source)
    tasks = [asyncio.create_task(work) for work in (bridge.serve(), bridge.follow())]
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    try:
        done.pop().result()
    except NO_ANSWER as error:
        fail(f"lost the Dask scheduler at {address} ({str(error) or 'no answer'}); run again to resume")
    # The scheduler forgets a client whose connection ends, and a polite exit takes a while.
    os._exit(0)


def main(address: str, source: str) -> None:
    # Dask repeats here what any task on the cluster prints.
    sys.stdout = sys.stderr
    version = getattr(distributed, "__version__", "")
    # A build from a checkout may have no number.
    if (0,) < tuple(int(part) for part in version.split(".")[:2] if part.isdigit()) < OLDEST_DASK:
        oldest = ".".join(map(str, OLDEST_DASK))
        fail(f"`{sys.executable}` has distributed {version}, and hetsched needs {oldest} or later")
    asyncio.run(run(address, source))
