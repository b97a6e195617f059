"""Cleans up after a doctor that was killed. Runs as a script, in a session of its own.

Each line on standard input names a process group to kill or a folder to remove, or takes one
back. The input ends when the doctor does, however it dies.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import sys

if __name__ == "__main__":
    pending: set[int | str] = set()
    for line in sys.stdin:
        wanted, item = json.loads(line)
        (pending.add if wanted else pending.discard)(item)
    for item in sorted(pending, key=lambda item: isinstance(item, str)):
        if isinstance(item, str):
            shutil.rmtree(item, ignore_errors=True)
        else:
            with contextlib.suppress(OSError):
                os.killpg(item, signal.SIGKILL)
    os._exit(0)  # The doctor waits for this, and Python's shutdown is slow.
