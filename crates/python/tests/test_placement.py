import json
import os
import subprocess
import sys

import hetsched
import pytest
from conftest import COMMAND, DEADLINE, start_python

SCRIPT = """
import json, os, sys, threading, time, types
import hetsched

early = threading.Thread(target=time.sleep, args=[600], daemon=True)
early.start()
torch_threads = []
sys.modules["torch"] = types.SimpleNamespace(set_num_threads=torch_threads.append)
share = hetsched.bind()
assert hetsched.bind() == share
assert os.sched_getaffinity(0) == os.sched_getaffinity(early.native_id) == set(share.cpus)
assert torch_threads == [share.threads] == [int(os.environ["OMP_NUM_THREADS"])]
print(json.dumps(share.cpus))
"""
PRINT_CPUS = "import os; print(sorted(os.sched_getaffinity(0)))"


def bound_cpus(variables):
    return json.loads(start_python(SCRIPT, env={**os.environ, **variables}).communicate(timeout=DEADLINE)[0])


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
@pytest.mark.parametrize(
    ("rank", "size"), [("LOCAL_RANK", "LOCAL_WORLD_SIZE"), ("SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE")]
)
def test_each_rank_gets_the_cpus_that_launch_gives_it(rank, size):
    shares = []
    for number in "01":
        variables = {rank: number, size: "2"}
        launch = [COMMAND, "launch", "--", sys.executable, "-c", PRINT_CPUS]
        shares.append(bound_cpus(variables))
        assert shares[-1] == json.loads(subprocess.check_output(launch, env={**os.environ, **variables}))
    assert not set(shares[0]) & set(shares[1])


def test_a_process_with_no_launcher_keeps_the_whole_machine():
    assert set(bound_cpus({})) == os.sched_getaffinity(0)


def test_a_rank_out_of_range_is_a_value_error(monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "2")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    with pytest.raises(ValueError, match="LOCAL_RANK"):
        hetsched.bind()
