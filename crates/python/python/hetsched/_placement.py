"""Binding this process to its rank's share of the machine."""

from __future__ import annotations

import contextlib
import os
import sys
from dataclasses import dataclass

from . import _command, _native
from ._values import flags


@dataclass(frozen=True)
class Placement:
    """One rank's share of its host."""

    rank: int
    """Its number on this host."""
    cpus: tuple[int, ...]
    numa_nodes: tuple[int, ...]
    gpus: tuple[str, ...]
    """The PCI addresses of the GPUs that it is near."""
    threads: int
    """How many threads it should run."""


_bound: Placement | None = None


def bind(policy: str = "compact") -> Placement:
    """Binds this process to the cores and memory that `hetsched launch` would give its rank.

    The rank comes from torchrun, srun or mpirun; a process that none of them started gets the whole machine.
    It sets `OMP_NUM_THREADS`, and PyTorch's thread count if that is imported. Every GPU stays visible.
    A second call changes nothing, and returns the same share.

    Raises:
        InputError: if the policy or the launcher's variables are not valid.
    """
    global _bound
    if sys.platform != "linux":
        raise NotImplementedError("binding needs Linux")
    if _bound is None:
        _bound = _apply(_share(policy))
    return _bound


def _share(policy: str) -> Placement:
    # The command looks at the GPUs, so that this process has not started their driver when it forks.
    alone = None if _native.has_launcher() else 1
    share = _command.query("launch", *flags({"dry_run": True, "policy": policy, "ranks": alone}))["ranks"][0]
    ranges = [[int(end) for end in part.split("-")] for part in share["cpus"].split(",")]
    cpus = tuple(cpu for ends in ranges for cpu in range(ends[0], ends[-1] + 1))
    return Placement(share["rank"], cpus, tuple(share["numa_nodes"]), tuple(share["gpus"]), share["threads"])


def _apply(share: Placement) -> Placement:
    _native.prefer_local_memory(list(share.cpus))
    os.sched_setaffinity(0, share.cpus)
    if os.sched_getaffinity(0) != set(share.cpus):
        raise OSError(f"the system granted only CPUs {sorted(os.sched_getaffinity(0))} of {list(share.cpus)}")
    # A binding is a thread's, and libraries such as NumPy start threads when they are imported.
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), share.cpus)
    os.environ["OMP_NUM_THREADS"] = str(share.threads)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(share.threads)
    return share
