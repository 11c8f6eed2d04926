import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import hetsched
from conftest import COMMAND, DEADLINE, command, start_python

MANUAL = Path(__file__).parents[3] / "docs" / "python.md"


def test_the_command_is_the_real_binary_of_the_same_version():
    assert COMMAND.read_bytes()[:4] == b"\x7fELF"
    assert command("--version").stdout.split() == ["hetsched", hetsched.__version__]
    assert metadata.version("hetsched") == hetsched.__version__
    assert subprocess.check_output([sys.executable, "-m", "hetsched", "--version"]).startswith(b"hetsched")


def test_the_package_is_typed_and_needs_no_other():
    assert not metadata.requires("hetsched")
    assert {"py.typed", "_native.pyi"} <= {file.name for file in Path(hetsched.__file__).parent.iterdir()}
    script = (
        "import hetsched, sys; hetsched.plan({'tasks': []}); print({'numpy', 'networkx'} & set(sys.modules))"
    )
    assert start_python(script).communicate(timeout=DEADLINE)[0] == "set()\n"


def test_the_examples_of_the_manual_run():
    examples = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    assert len(examples) >= 10
    process = start_python("\n".join(examples))
    process.communicate(timeout=DEADLINE)
    assert process.returncode == 0
