import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest

COMMAND = Path(sysconfig.get_path("scripts"), "hetsched")
DEADLINE = 60


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*arguments):
    return subprocess.run(
        [COMMAND, *arguments], capture_output=True, text=True, timeout=DEADLINE, check=False
    )


def start_python(source, **options):
    # A shell starts its background jobs with SIGINT ignored, and Python would leave it so.
    hear_ctrl_c = "import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
    Path("script.py").write_text(hear_ctrl_c + source)
    return subprocess.Popen([sys.executable, "script.py"], stdout=subprocess.PIPE, text=True, **options)


def wait_until(condition):
    end = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < end, "it did not happen in time"
        time.sleep(0.02)
