"""The end of the transport that is beside hetsched.

It turns lines of JSON into calls on a Dask client and back; `protocol.rs` describes the lines.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import shutil
import sys
import time
import uuid
from collections import defaultdict
from typing import Any, NoReturn

try:
    import distributed
except ImportError as error:
    sys.exit(f"{error}; install Dask with `{sys.executable} -m pip install distributed`")

Json = dict[str, Any]

OLDEST_DASK = (2023, 5)
CONNECT_SECONDS = 5
ANSWER_SECONDS = 60
STOP_SECONDS = 10
POLL_SECONDS = 0.25
# Only the long list of workers says which are paused. Fetching it takes at most this share of the time.
LISTING_SHARE = 0.01
# A closed client raises RuntimeError, and until Python 3.11 asyncio's timeout is no OSError.
NO_ANSWER = (OSError, RuntimeError, asyncio.TimeoutError)
INSTALL = """
import sys, types
if name not in sys.modules:
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(worker_source, "worker.py", "exec"), vars(module))
    module.run = module.Run(subcommand, greeting)
"""
UNINSTALL = """
import sys
if module := sys.modules.pop(name, None):
    module.run.close()
"""


class Bridge:
    """One run's view of the cluster."""

    def __init__(self, client: Any, settings: Json) -> None:
        self.client = client
        self.settings = settings
        self.copy_of_program: str | None = None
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
            if self.underway.pop(ended["id"], None):
                say({"ended": ended})
        for key in event[1].keys() & {"began", "warning"}:
            say({key: event[1][key]})

    def end(self, number: int, how: object) -> None:
        if self.underway.pop(number, None):
            say({"ended": {"id": number, "exit": how}})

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
                [f"{self.module}.run.execute({json.dumps(assignment)!r})" for assignment in batch],
                key=[f"{self.name}-{assignment['id']}" for assignment in batch],
                workers=[worker],
                resources=batch[0]["resources"],
                priority=max(assignment["priority"] for assignment in batch),
            )
            self.underway.update(
                (assignment["id"], (worker, future)) for assignment, future in zip(batch, futures)
            )

    async def stop(self, worker: str, ids: list[int], how: str) -> None:
        answer = (await self.call(f"run.stop({ids}, {how!r})", [worker], STOP_SECONDS))[worker]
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

    async def find_program(self, workers: list[str]) -> Json:
        """Has each start hetsched: from our path, from its own PATH, or else from a copy in the shared folder."""

        async def failures(programs: list[str], workers: list[str]) -> Json:
            expression = f"run.find_program({programs!r})"
            answers = await self.call(expression, workers, ANSWER_SECONDS, is_slow=True) if workers else {}
            return {address: cause for address, cause in answers.items() if cause}

        lacking = list(await failures([self.settings["run"]["program"], "hetsched"], workers))
        if not lacking:
            return {}
        try:
            self.copy_of_program = self.copy_of_program or await asyncio.to_thread(self.copy_program)
        except OSError as error:
            return dict.fromkeys(lacking, f"it lacks hetsched, which cannot be copied for it: {error}")
        cure = (
            "it must see the pipeline's folder at the same path, or have this version of hetsched on its PATH"
        )
        failed = await failures([self.copy_of_program], lacking)
        return {address: f"{cause}; {cure}" for address, cause in failed.items()}

    def copy_program(self) -> str:
        folder = self.settings["run"]["folder"]
        shutil.rmtree(folder, ignore_errors=True)
        # Under a new name, since a network file system remembers what it has not found.
        copy = os.path.join(folder, self.name, "hetsched")
        os.makedirs(os.path.dirname(copy))
        shutil.copy(self.settings["run"]["program"], copy)
        return copy

    async def welcome(self, addresses: set[str]) -> None:
        listed = await self.list_workers()
        new = [address for address in listed if address in addresses]
        if not new:
            return
        names = {key: self.settings[key] for key in ("worker_source", "subcommand", "greeting")}
        names["name"] = self.name
        failures = await self.client.run(exec, INSTALL, names, workers=new, on_error="return")
        if self.settings["run"]:
            failures |= await self.find_program([address for address in new if not failures.get(address)])
        with_gpus = [address for address in new if listed[address]["resources"].get("GPU")]
        gpus = await self.call("find_gpus()", with_gpus, ANSWER_SECONDS) if with_gpus else {}
        await self.read_cards(with_gpus)
        for address in new:
            worker = {key: listed[address][key] for key in ("host", "nthreads", "memory_limit", "resources")}
            worker |= {"address": address, "name": str(listed[address]["name"])}
            worker["paused"] = is_paused(listed[address])
            if failure := failures.get(address):
                worker["failure"] = failure if isinstance(failure, str) else repr(failure)
            elif isinstance(gpus.get(address), Exception):
                worker["failure"] = repr(gpus[address])
            else:
                worker["gpus"] = gpus.get(address)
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
        reader = asyncio.StreamReader()
        rest = b""
        loop = asyncio.get_running_loop()
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
        while chunk := await reader.read(1 << 20):
            *lines, rest = (rest + chunk).split(b"\n")
            self.on_requests([json.loads(line) for line in lines])
        if self.workers:
            closing = self.client.run(exec, UNINSTALL, {"name": self.name}, on_error="ignore")
            with contextlib.suppress(*NO_ANSWER):
                await asyncio.wait_for(closing, STOP_SECONDS)
        if self.settings["run"]:
            shutil.rmtree(self.settings["run"]["folder"], ignore_errors=True)


def is_paused(worker: Json) -> bool:
    return worker["status"] in ("paused", "closing_gracefully")


def say(message: Json) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(1, json.dumps(message).encode() + b"\n")


def fail(message: str) -> NoReturn:
    say({"failed": message})
    os._exit(1)


async def run(settings: Json) -> None:
    address = settings["address"]
    where = {"scheduler_file": address} if os.path.isfile(address) else {"address": address}
    connect: Any = distributed.Client
    try:
        client = connect(**where, asynchronous=True, timeout=CONNECT_SECONDS, name="hetsched")
        await asyncio.wait_for(client, CONNECT_SECONDS + 1)
    except Exception as error:  # noqa: BLE001 - a bad address, file or certificate can raise anything
        cause = str(error.__cause__ or error) or f"no answer in {CONNECT_SECONDS} s"
        fail(f"cannot reach a Dask scheduler at {address}: {cause}")
    bridge = Bridge(client, settings)
    tasks = [asyncio.create_task(work) for work in (bridge.serve(), bridge.follow())]
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    try:
        done.pop().result()
    except NO_ANSWER as error:
        fail(f"lost the Dask scheduler at {address} ({str(error) or 'no answer'}); run again to resume")
    # The scheduler forgets a client whose connection ends, and a polite exit takes a while.
    os._exit(0)


def main(settings: Json) -> None:
    # Dask repeats here what any task on the cluster prints.
    sys.stdout = sys.stderr
    version = getattr(distributed, "__version__", "")
    # A build from a checkout may have no number.
    if (0,) < tuple(int(part) for part in version.split(".")[:2] if part.isdigit()) < OLDEST_DASK:
        oldest = ".".join(map(str, OLDEST_DASK))
        fail(f"`{sys.executable}` has distributed {version}, and hetsched needs {oldest} or later")
    asyncio.run(run(settings))
