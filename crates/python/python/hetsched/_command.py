"""Calling the `hetsched` command that came in the same wheel."""

from __future__ import annotations

import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ._native import InputError
from ._values import FilePath, warn

FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130
KEPT_LINES = 200


@functools.cache
def binary() -> str:
    from importlib import metadata  # Slow to import, and planning does not need it.

    name = "hetsched.exe" if sys.platform == "win32" else "hetsched"
    recorded = [Path(file.locate()) for file in metadata.files("hetsched") or [] if file.name == name]
    # `pip install --target` moves the scripts after recording them.
    for path in [*recorded, Path(__file__).parent.parent / "bin" / name]:
        if path.is_file():
            return str(path.resolve())
    raise FileNotFoundError(
        "the hetsched command is missing from this installation; install the package again"
    )


def query(*arguments: FilePath) -> Any:
    """The JSON of a command that starts nothing else. Its warnings become Python's."""
    ended = subprocess.run(
        [binary(), "--json", *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    lines = ended.stderr.splitlines(keepends=True)
    for line in lines:
        if line.startswith("warning: "):
            warn(line.removeprefix("warning: ").strip())
    if ended.returncode == INTERRUPTED:
        raise KeyboardInterrupt
    if ended.returncode not in (0, FAILED, BAD_INPUT):
        raise RuntimeError(error_message(lines, ended.returncode))
    # `check` fails on a plan that is not valid, and prints why.
    if not ended.stdout:
        raise InputError(error_message(lines, ended.returncode))
    return json.loads(ended.stdout)


class Ended(NamedTuple):
    status: int
    output: Any
    """The JSON that it printed, if any."""
    error: str


def supervise(*arguments: FilePath) -> Ended:
    """Runs a command that starts others, and copies its progress to `sys.stderr`, where a notebook shows it.

    The command has a session of its own, so it hears of each Ctrl-C exactly once, from here: the first asks its
    tasks to stop, and the second kills them.
    """
    command = [binary(), "--json", *arguments]
    if sys.platform == "linux":
        command = [
            sys.executable,
            "-I",
            "-S",
            Path(__file__).with_name("_tether.py"),
            str(os.getpid()),
            *command,
        ]
    lines: deque[str] = deque(maxlen=KEPT_LINES)
    interruption: BaseException | None = None
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        ) as process:
            while process.returncode is None:
                try:
                    for line in process.stderr or ():
                        lines.append(line)
                        if interruption is None:
                            print(line, end="", file=sys.stderr)
                    process.wait()
                except BaseException as error:  # noqa: BLE001 - it is raised again once the tasks have ended
                    interruption = interruption or error
                    process.send_signal(signal.SIGINT)
        if interruption is not None:
            raise interruption
        output.seek(0)
        printed = output.read()
    return Ended(
        process.returncode, json.loads(printed) if printed else None, error_message(lines, process.returncode)
    )


def error_message(lines: Iterable[str], status: int) -> str:
    """The command's last error, without the advice that is only for a command line."""
    _, found, message = ("\n" + "".join(lines)).rpartition("\nerror: ")
    if not found:
        return f"hetsched ended with status {status}"
    return message.partition("\n\nUsage: ")[0].partition("\n\nFor more information")[0].rstrip()
