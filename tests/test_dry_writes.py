"""Which tensors a dry run takes for a kernel's outputs."""

import json
import subprocess
import sys

from .support.downloads import NEWEST_TRITON, release
from .support.environment import ROOT


def test_a_kernels_outputs_are_those_named_so():
    path = f"{release('triton', NEWEST_TRITON)}:{ROOT}"
    command = [sys.executable, ROOT / "tests/programs/ways_to_write.py"]
    found = json.loads(subprocess.check_output(command, env={"PYTHONPATH": path}))
    assert len(found) == 9 and found == {name: ["out"] for name in found}
