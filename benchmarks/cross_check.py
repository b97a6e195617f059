"""What `run --cross-check` adds to a program's cold run, on a machine with a GPU.

    python benchmarks/cross_check.py [PROGRAM]

The plain and the checked run start together, each with empty caches, so it needs spare cores.
The default program needs fla-core.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from speed import cached_bytecode

EXAMPLE = Path(__file__).parents[1] / "docs/examples/wrong_gradients.py"
CHECKED = [sys.executable, "-m", "tritondoctor", "run", "--cross-check", "--"]


def cold_seconds(command: list[str]) -> float:
    with tempfile.TemporaryDirectory() as cache:
        caches = {"TRITON_CACHE_DIR": cache, "TORCHINDUCTOR_CACHE_DIR": cache}
        start = time.perf_counter()
        subprocess.run(command, env={**os.environ, **caches}, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start


def main() -> None:
    program = [sys.executable, *(sys.argv[1:] or [str(EXAMPLE)])]
    subprocess.run([sys.executable, "-c", "import torch, triton"], check=True)  # warms the bytecode
    with ThreadPoolExecutor() as pool:
        plain, checked = pool.map(cold_seconds, (program, CHECKED + program))
    print(f"plain {plain:.1f} s, checked {checked:.1f} s: it adds {checked / plain - 1:.0%}")


if __name__ == "__main__":
    with cached_bytecode():
        main()
