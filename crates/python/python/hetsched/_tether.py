"""A script that becomes a program which gets SIGTERM when its parent ends: `_tether.py PARENT PROGRAM...`.

Doing this between fork and exec, with `preexec_fn`, could deadlock a parent that has threads.
"""

import ctypes
import os
import signal
import sys

PR_SET_PDEATHSIG = 1

if __name__ == "__main__":
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGTERM))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    if os.getppid() == int(sys.argv[1]):
        os.execv(sys.argv[2], sys.argv[2:])
