"""`python -m hetsched` is the command, for where the scripts folder is not on the path."""

import os
import signal
import subprocess
import sys

from ._command import binary

if __name__ == "__main__":
    if sys.platform == "win32":
        sys.exit(subprocess.call([binary(), *sys.argv[1:]]))
    # Python ignores these two, and a program that it becomes would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(binary(), ["hetsched", *sys.argv[1:]])
